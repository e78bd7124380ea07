//! What must be true after every step. Nothing here trusts cq for more than the claim being checked.

use std::collections::BTreeSet;
use std::fs;

use serde_json::{Value, json};

use super::{Machine, UNCOMMITTED};
use crate::world::{Output, read};

/// The start of the token that `LEAK` writes, and of a conflict.
const HAZARDS: [&str; 2] = ["+key = \"ghp_", "+<<<<<<< "];

impl Machine {
    pub(super) fn check_promises(&mut self) {
        self.tasks = self.world.json(&["list", "--all"]).as_array().unwrap().clone();
        let standing = |task: &Value| {
            format!("{}:{}/{}", task["id"], task["state"], task["standing"]).replace('"', "")
        };
        self.trace
            .push(format!("  = {}", self.tasks.iter().map(standing).collect::<Vec<_>>().join(" ")));
        let history = self.world.git(&[
            "log",
            "main",
            "release",
            "--format=",
            "--patch",
            "--diff-merges=first-parent",
        ]);
        for task in &self.tasks {
            if task["state"] == "done" && task["outcome"] == "pass" {
                self.check_pass(task);
            }
            self.check_landed(task, &history);
        }
        self.check_base(&history);
        self.check_no_work_is_lost();
        self.check_views_agree();
        assert_eq!(self.world.git(&["status", "--porcelain"]), " M README.md");
        assert_eq!(read(&self.world.repo.join("README.md")), UNCOMMITTED);
    }

    /// The branch has the files that were checked, and they would pass under today's settings.
    fn check_pass(&self, task: &Value) {
        // An undone task whose branch `gc` has taken gets it back only when it is settled.
        let has_branch = !self
            .world
            .home
            .join(format!("queue/landed/{}.md", task["id"].as_str().unwrap()))
            .exists()
            || !self.world.git(&["branch", "--list", task["branch"].as_str().unwrap()]).is_empty();
        let [branch, start] = [if has_branch { "branch" } else { "commit" }, "start"]
            .map(|key| task[key].as_str().unwrap());
        assert_eq!(
            task["checked_tree"],
            self.world.git(&["rev-parse", &format!("{branch}^{{tree}}")]),
            "{task:#}"
        );
        assert_eq!(task["base"], self.base(), "{task:#}");
        let patch = self.world.git(&["diff", "--no-renames", start, branch]);
        let adds = |path: &str| patch.contains(&format!(" b/{path}\nnew file"));
        let is_wrong = adds("broken")
            || (self.settings.is_strict && adds("sloppy"))
            || (self.settings.is_guarded && patch.contains(" b/guarded/"))
            || HAZARDS.iter().any(|hazard| patch.contains(hazard));
        assert!(!is_wrong, "{task:#}\n{patch}");
    }

    fn check_landed(&self, task: &Value, history: &str) {
        let id = task["id"].as_str().unwrap();
        let is_in_base = history.contains(&format!("\n+{id}."));
        if task["state"] == "landed" {
            assert!(is_in_base, "the base lacks {task:#}");
        } else if !self.edited.contains(id) && !self.started_over.contains_key(id) {
            assert!(!is_in_base, "the base has {task:#}");
        }
    }

    fn check_base(&self, history: &str) {
        for hazard in HAZARDS {
            assert!(!history.contains(hazard), "the base's history has `{hazard}`");
        }
        let on_main = self.world.git(&["log", "main", "--format=", "--name-only", "--", "mine"]);
        assert_eq!(
            on_main.lines().find(|file| self.dropped.contains(*file)),
            None,
            "a dropped commit is back"
        );
    }

    /// `landing` is what `cq land` printed, and `before` is where the base stood.
    pub(super) fn check_landing(&self, before: &str, landing: &Value, is_all: bool) {
        let (world, base) = (&self.world, self.base());
        let Some(moved) = landing["moved"].get(0) else {
            return assert_eq!(world.git(&["rev-parse", base]), before);
        };
        assert_eq!(
            [&moved["branch"], &moved["from"], &moved["to"]],
            [base, before, &world.git(&["rev-parse", base])]
        );
        let verified = format!(
            "{} {}",
            self.verify_mode(),
            world.git(&["rev-parse", &format!("{base}^{{tree}}")])
        );
        assert!(
            read(&world.fake().join("passed")).contains(&verified),
            "verify never passed on what landed"
        );
        let range = format!("{before}..{base}");
        assert_eq!(world.git(&["rev-list", "--merges", &range]), "");
        let messages = world.git(&["log", "--format=%B", &range]);
        for id in landing["landed"].as_array().unwrap().iter().map(|id| id.as_str().unwrap()) {
            let commits = messages.lines().filter(|line| *line == format!("CQ-Task: {id}")).count();
            assert!(
                commits == 1 || (commits == 0 && self.edited.contains(id)),
                "{id} in:\n{messages}"
            );
            let outcome = &world.task(id)["outcome"];
            assert!(
                outcome == "pass" || (outcome == "review" && !is_all),
                "{id} landed as {outcome}"
            );
        }
    }

    /// Every line that an agent or the user has written for a task.
    pub(super) fn work_of(&self, id: &str) -> BTreeSet<String> {
        let all = read(&self.world.fake().join("work"));
        all.lines().filter(|line| line.starts_with(&format!("{id}."))).map(Into::into).collect()
    }

    /// Each line is at the tip of some ref, or in the slot of a night that was killed.
    fn check_no_work_is_lost(&self) {
        let world = &self.world;
        let refs = world.git(&["for-each-ref", "--format=%(refname)"]);
        // The trial merge's branch is not where work is kept.
        let refs = refs.lines().filter(|name| !name.contains("/night-"));
        let mut found = Output::of(
            world.command("git").args(["grep", "-h", ""]).args(refs).args(["--", "work"]),
        )
        .stdout;
        for slot in ["work-1", "work-2"].map(|slot| world.home.join("worktrees/shop").join(slot)) {
            if fs::read_to_string(slot.with_extension("json"))
                .is_ok_and(|it| it.contains("\"occupant\":{"))
            {
                found.extend(
                    fs::read_dir(slot.join("work"))
                        .into_iter()
                        .flatten()
                        .map(|file| read(&file.unwrap().path())),
                );
            }
        }
        let (found, all): (BTreeSet<&str>, _) =
            (found.lines().collect(), read(&world.fake().join("work")));
        let lost: Vec<&str> = all
            .lines()
            .filter(|line| !found.contains(line) && !self.given_up.contains(*line))
            .collect();
        assert_eq!(lost, [""; 0], "this work is on no ref");
    }

    /// The report comes last, since it settles the tasks.
    fn check_views_agree(&mut self) {
        let gist = |task: &Value| {
            json!(
                ["id", "state", "standing", "outcome", "flags", "commit", "base"]
                    .map(|key| &task[key])
            )
        };
        let listed: Vec<Value> = self.tasks.iter().map(gist).collect();
        assert_eq!(
            Vec::from_iter(self.ui.get("tasks?all=true").as_array().unwrap().iter().map(gist)),
            listed
        );
        if let Some(task) = self.random.choice(&self.tasks) {
            assert_eq!(gist(&self.world.task(task["id"].as_str().unwrap())), gist(task));
        }
        let report = self.world.cq(&["report", "--json"]);
        if !report.stderr.contains("no night has run yet") {
            for task in report.exits(0).json()["tasks"].as_array().unwrap() {
                assert!(listed.contains(&gist(task)), "the report has {}", gist(task));
            }
        }
    }
}
