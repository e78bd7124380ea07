//! A verdict holds only for the files and settings that it is about, and git says what has landed.

use serde_json::{Value, json};

use crate::land::{after_night, files, open};
use crate::trial::queue;
use crate::world::{World, assert_has, assert_matches, write};

/// Commits on the task's branch as the user would, after `cq open`.
pub fn commit_on(world: &World, id: &str, script: &str) {
    let script =
        format!("cd '{}'; {script}; git add -A; git commit -qm 'By hand'", open(world, id));
    crate::world::Output::of(world.command("sh").args(["-ec", &script])).exits(0);
}

fn left_out(world: &World, args: &[&str]) -> Value {
    world.cq(&[args, &["--json"]].concat()).json()["left_out"][0].clone()
}

fn set(world: &World, key: &str, value: &str) {
    world.cq(&["config", "set", &format!("projects.shop.{key}"), value]).exits(0);
}

#[test]
fn a_commit_after_the_pass_gets_every_check_before_it_lands() {
    let world = World::with("verify = 'sh tests/test_price.sh'");
    world.commit(&[
        ("price.sh", "echo 5\n"),
        ("tests/test_price.sh", "[ \"$(sh price.sh)\" = 5 ]\n"),
    ]);
    queue(&world, &[("a", "touch a")]);
    world.cq(&["night"]).exits(0);
    commit_on(&world, "a", "sed -i.old s/5/6/ price.sh tests/test_price.sh; rm *.old tests/*.old");
    assert_matches(&world.task("a"), json!({"standing": "moved", "outcome": null, "evidence": []}));

    assert_matches(&left_out(&world, &["land", "--all"]), json!({"id": "a", "reason": "review"}));

    assert_matches(&world.task("a"), json!({"outcome": "review", "flags": ["tests-edited"]}));
    assert_eq!((files(&world, "main").as_str(), world.calls("a")), ("price.sh tests", 1));
}

#[test]
fn naming_a_task_does_not_accept_a_flag_that_the_user_has_not_seen() {
    let world = after_night("protect = ['z']", &[("a", "touch a")]);
    commit_on(&world, "a", "touch z");

    assert_has(&world.cq(&["land", "a"]).exits(1).stderr, "it was checked again, and needs a look");

    world.cq(&["land", "a"]).exits(0);
    assert_eq!(files(&world, "main"), "a z");
}

#[test]
fn a_failed_task_that_was_mended_by_hand_passes_with_no_agent() {
    let world = World::with("max_fixes = 0");
    queue(
        &world,
        &[("a", "touch a broken"), ("b", "touch b broken"), ("c", "touch c; give_up why")],
    );
    world.cq(&["night"]).exits(1);
    ["a", "b"].iter().for_each(|id| commit_on(&world, id, "rm broken"));
    commit_on(&world, "c", "touch first-step");

    assert_matches(&world.json(&["check", "a"]), json!({"state": "done", "outcome": "pass"}));
    let landing = world.json(&["land", "--all"]);

    assert_eq!(
        (&landing["landed"], &landing["left_out"][0]["id"]),
        (&json!(["a", "b"]), &json!("c"))
    );
    world.cq(&["land", "c"]).exits(0);
    assert_eq!(["a", "b", "c"].map(|id| world.calls(id)), [1, 1, 1]);
}

#[test]
fn a_night_checks_a_moved_task_again_and_asks_only_the_judge() {
    let world = World::with("judge = 'always'");
    let met =
        json!({"criteria": [{"criterion": "It is there", "evidence": "The diff", "met": true}]});
    world.step("any.ask", &format!("answer '{met}'"));
    world.queue("a", "Task");
    world.cq(&["night"]).exits(0);
    commit_on(&world, "a", "touch mine");

    assert_has(&world.cq(&["night"]).exits(0).stderr, "a was checked again: PASS");

    assert_eq!((world.calls("a"), world.calls("a.ask")), (1, 2));
    assert_has(&world.recorded("a.ask.2.prompt"), "mine");
    assert_eq!(world.task("a")["checked_tree"], world.git(&["rev-parse", "auto/a^{tree}"]));
}

#[test]
fn rewording_a_commit_keeps_the_verdict_and_lands_with_the_new_words() {
    let world = after_night("", &[("a", "touch a")]);
    world.git(&[
        "-C",
        &open(&world, "a"),
        "commit",
        "-q",
        "--amend",
        "-m",
        "Better words\n\nCQ-Task: a",
    ]);
    assert_matches(&world.task("a"), json!({"standing": "passed"}));
    world.cq(&["land", "a"]).exits(0);
    assert_eq!(world.git(&["log", "-1", "--format=%s"]), "Better words");
}

#[test]
fn a_verdict_holds_only_for_its_settings() {
    let world = after_night("", &[("a", "touch a"), ("b", "touch b")]);
    set(&world, "max_fixes", "5");
    assert_eq!(world.task("a")["standing"], "passed");

    set(&world, "verify", "sh check.sh && [ ! -e a ]");
    let reason = "the setting `verify` changed after it was checked";
    assert_matches(
        &world.task("a"),
        json!({"standing": "stale", "outcome": null, "reason": reason}),
    );
    set(&world, "verify", "sh check.sh");
    assert_eq!(world.task("a")["standing"], "passed");

    set(&world, "verify", "sh check.sh && [ ! -e a ]");
    assert_matches(&left_out(&world, &["land", "--all"]), json!({"id": "a", "reason": "failed"}));
    assert_eq!(
        (files(&world, "main").as_str(), &world.task("a")["state"]),
        ("b", &json!("failed"))
    );
}

#[test]
fn a_task_is_shown_on_the_base_that_it_would_land_on() {
    let world = World::new();
    world.git(&["branch", "release"]);
    world.commit(&[("only-on-main", "")]);
    queue(&world, &[("a", "touch a")]);
    world.cq(&["night"]).exits(0);

    set(&world, "base", "release");

    assert_matches(&world.task("a"), json!({"standing": "stale", "base": "release"}));
    world.cq(&["land", "--all"]).exits(0);
    assert_eq!([files(&world, "release"), files(&world, "main")], ["a", "only-on-main"]);
    set(&world, "base", "main");
    assert_matches(&world.task("a"), json!({"standing": "landed", "base": "release"}));
}

#[test]
fn a_deleted_branch_rejects_its_task_even_once_git_has_pruned_it() {
    for is_pruned in [false, true] {
        let world =
            after_night("", &[("a", "touch a"), ("b", "touch b"), ("c after a", "touch c")]);
        let trial = world.git(&["branch", "--list", "--format=%(refname:short)", "auto/night-*"]);
        world.git(&["branch", "-D", "auto/a", "auto/c", &trial]);
        if is_pruned {
            std::fs::remove_dir_all(world.home.join("worktrees")).unwrap();
            std::fs::remove_dir_all(world.repo.join(".git/worktrees")).unwrap();
            world.git(&["reflog", "expire", "--expire=now", "--all"]);
            world.git(&["gc", "-q", "--prune=now"]);
        }

        let said = world.cq(&["land", "--all"]).exits(0).stdout;

        assert_has(&said, "Left out a: its branch auto/a was deleted, so it is rejected");
        assert_eq!(files(&world, "main"), "b");
        assert_matches(
            &world.task("a"),
            json!({"state": "failed", "standing": "gone", "branch": null}),
        );
        world.cq(&["retry", "a"]).exits(0);
        world.cq(&["run", "a"]).exits(0);
        world.cq(&["land", "a"]).exits(0);
    }
}

#[test]
fn a_branch_that_is_renamed_or_holds_other_work_is_the_users() {
    let world = after_night("", &[("a", "touch a"), ("b", "touch b")]);
    world.git(&["branch", "-m", "auto/a", "feature"]);
    world.git(&["switch", "-q", "--force-create", "auto/b", "main"]);
    world.commit(&[("mine", "")]);
    world.git(&["switch", "-q", "main"]);

    assert_eq!(world.json(&["land", "--all"])["landed"], json!([]));
    assert_has(world.task("a")["reason"].as_str().unwrap(), "was renamed to feature");

    world.git(&["branch", "-m", "feature", "auto/a"]);
    assert_eq!(world.json(&["land", "--all"])["landed"], json!(["a"]));
    world.cq(&["gc"]).exits(0);
    assert_eq!(files(&world, "auto/b"), "mine");
}

#[test]
fn a_branch_that_was_merged_and_deleted_has_landed() {
    let world = after_night("", &[("a", "touch a"), ("b", "touch b")]);
    world.git(&["merge", "-q", "auto/a"]);
    world.git(&["merge", "-q", "--squash", "auto/b"]);
    world.commit(&[]);
    world.git(&["branch", "-D", "auto/a", "auto/b"]);

    assert_eq!(world.json(&["land", "--all"])["already"], json!(["a", "b"]));
}

#[test]
fn a_landing_that_git_takes_back_loses_no_work_and_holds_no_child_wrongly() {
    for by_hand in [false, true] {
        let world = World::new();
        queue(&world, &[("a", "touch a")]);
        world.cq(&["run", "a"]).exits(0);
        match by_hand {
            true => drop((world.git(&["merge", "-q", "auto/a"]), world.report())),
            false => drop(world.cq(&["land", "a"]).exits(0)),
        }
        world.cq(&["gc"]).exits(0);
        assert_eq!(world.git(&["branch", "--list", "auto/a"]), "");
        world.git(&["reset", "-q", "--hard", "HEAD~"]);
        assert_matches(
            &world.task("a"),
            json!({"state": "done", "standing": "undone", "outcome": "pass"}),
        );
        queue(&world, &[("b after a", "[ -e a ] && touch b")]);

        world.cq(&["night"]).exits(0);

        assert_eq!([files(&world, "auto/a"), files(&world, "auto/b")], ["a", "a b"]);
        assert_eq!(world.json(&["land", "--all"])["landed"], json!(["a", "b"]));
    }
}

#[test]
fn a_later_edit_revert_or_rebase_does_not_undo_a_landing() {
    let world = after_night("", &[("a", "echo 1 >a"), ("b", "echo 1 >b")]);
    let root = world.git(&["rev-parse", "main"]);
    world.cq(&["land", "--all"]).exits(0);
    world.git(&["revert", "--no-edit", "HEAD"]);
    world.commit(&[("a", "edited\n")]);
    let states = || ["a", "b"].map(|id| world.task(id)["standing"].clone());
    assert_eq!(states(), ["landed", "landed"]);

    world.git(&["switch", "-qc", "other", &root]);
    world.commit(&[("other", "")]);
    world.git(&["rebase", "-q", "other", "main"]);

    assert_eq!(states(), ["landed", "landed"]);
}

#[test]
fn a_base_that_a_tool_has_turned_red_is_not_blamed_on_the_task() {
    let world = World::with("verify = 'sh $FAKE_DIR/linter'");
    let linter = world.fake().join("linter");
    write(&linter, "true");
    queue(&world, &[("a", "touch a")]);
    world.cq(&["night"]).exits(0);
    write(&linter, "echo a new rule; false");
    queue(&world, &[("b", "touch b"), ("c", "touch c")]);

    world.cq(&["night"]).exits(3);

    assert_matches(&world.task("b"), json!({"state": "todo", "waiting": {"reason": "red-base"}}));
    assert_eq!([world.calls("b"), world.calls("c")], [1, 0]);
    write(&linter, "true");
    world.cq(&["night"]).exits(0);
    assert_eq!((world.calls("b"), &world.task("b")["outcome"]), (1, &json!("pass")));
}

#[test]
fn a_remembered_pass_ends_with_a_new_tool_or_with_time() {
    for is_tool_new in [true, false] {
        let world = World::with("verify = 'linter'");
        let (linter, rules) = (world.root.join("bin/linter"), world.fake().join("rules"));
        write(&rules, "true");
        write(&linter, "#!/bin/sh\n. $FAKE_DIR/rules\n");
        std::fs::set_permissions(&linter, std::os::unix::fs::PermissionsExt::from_mode(0o755))
            .unwrap();
        queue(&world, &[("a", "touch a")]);
        world.cq(&["night"]).exits(0);
        if is_tool_new {
            write(&linter, "#!/bin/sh\nfalse\n");
        } else {
            write(&rules, "false");
            for file in std::fs::read_dir(world.home.join("state/baselines"))
                .unwrap()
                .map(|it| it.unwrap().path())
            {
                let mut receipt: Value = serde_json::from_str(&crate::world::read(&file)).unwrap();
                receipt["state"]["at"] = json!(chrono::Utc::now() - chrono::TimeDelta::hours(13));
                write(&file, &receipt.to_string());
            }
        }

        assert_has(&world.cq(&["land", "a"]).exits(1).stderr, "main is red by itself");
    }
}

#[test]
fn a_flaky_task_stays_flaky_when_it_is_checked_again() {
    let verify =
        "verify = '[ ! -e a ] || [ -e $FAKE_DIR/once ] || { touch $FAKE_DIR/once; false; }'";
    let world = after_night(verify, &[("a", "touch a")]);
    set(&world, "protect", "['z']");

    assert_eq!(world.json(&["land", "--all"])["landed"], json!([]));

    assert_matches(&world.task("a"), json!({"standing": "review", "flags": ["flaky"]}));
}

#[test]
fn a_verify_that_only_the_task_can_meet_does_not_excuse_it() {
    let world = World::new();
    world.queue("a", "---\nverify: grep -q call a.txt\n---\nTask");
    world.cq(&["night"]).exits(0);
    commit_on(&world, "a", "echo wrong >a.txt");

    assert_matches(
        &world.cq(&["check", "a", "--json"]).exits(1).json(),
        json!({"outcome": "fail"}),
    );
}

#[test]
fn an_undone_landing_is_noticed_though_the_base_was_away_for_a_while() {
    let world = after_night("base = 'main'", &[("a", "touch a")]);
    world.cq(&["land", "a"]).exits(0);
    world.git(&["branch", "-m", "main", "trunk"]);
    world.report();
    world.cq(&["gc"]).exits(0);
    assert_eq!(
        (&world.task("a")["standing"], files(&world, "auto/a").as_str()),
        (&json!("unknown"), "a")
    );

    world.git(&["branch", "-m", "trunk", "main"]);
    world.git(&["reset", "-q", "--hard", "HEAD~"]);

    assert_eq!(world.json(&["land", "--all"])["landed"], json!(["a"]));
}

#[test]
fn a_failed_parent_that_was_merged_by_hand_holds_no_child() {
    let world = World::with("max_fixes = 0");
    queue(&world, &[("a", "touch a; give_up why"), ("b after a", "touch b")]);
    world.cq(&["night"]).exits(1);
    world.git(&["merge", "-q", "auto/a"]);

    world.cq(&["run", "b"]).exits(0);
}

#[test]
fn gc_keeps_the_rejected_parent_of_a_task_that_may_come_back() {
    let world = after_night("", &[("a", "touch a"), ("b after a", "touch b")]);
    world.git(&["branch", "-m", "auto/b", "aside"]);
    world.report();
    world.cq(&["discard", "a"]).exits(0);
    world.git(&["branch", "-m", "aside", "auto/b"]);

    world.cq(&["gc"]).exits(0);

    assert_has(&world.report(), "**Cannot land:** `b`: it is built on a, which was discarded");
}
