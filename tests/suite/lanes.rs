//! Tasks side by side, and tasks built on one another.

use std::collections::BTreeSet;

use serde_json::json;

use crate::world::{World, assert_has, assert_matches, skip};

fn sixteen_at_once(world: &World) {
    let ids: Vec<String> = (1..=16).map(|n| format!("t{n}")).collect();
    ids.iter().for_each(|id| world.queue(id, "Task"));
    world.step("any", "touch $name.txt; gate $name");
    let config = world.git(&["config", "--local", "--list"]);
    let mut night = world.spawn(&["night"]);
    ids.iter().for_each(|id| world.wait_at(id));
    ids.iter().for_each(|id| world.open(id));

    assert_eq!(night.wait(), Some(0));
    for variable in ["CQ_SLOT=", "CQ_PORT=", "PWD="] {
        let value = |id: &String| {
            world
                .recorded(&format!("{id}.1.env"))
                .lines()
                .find(|line| line.starts_with(variable))
                .unwrap()
                .to_owned()
        };
        assert_eq!(ids.iter().map(value).collect::<BTreeSet<_>>().len(), 16, "{variable}");
    }
    assert_has(&world.report(), "16 passed");
    assert_eq!(world.git(&["config", "--local", "--list"]), config);
}

#[test]
fn sixteen_tasks_run_at_once_in_one_repository() {
    sixteen_at_once(&World::with("parallel = 16\n[night]\njobs = 16"));
}

#[test]
fn sixteen_tasks_run_at_once_on_reftable() {
    let world = World::with("parallel = 16\n[night]\njobs = 16");
    std::fs::remove_dir_all(world.repo.join(".git")).unwrap();
    if crate::world::Output::of(world.command("git").args(["init", "-q", "--ref-format=reftable"]))
        .code
        != 0
    {
        return skip("this git has no reftable");
    }
    world.commit(&[]);
    sixteen_at_once(&world);
}

#[test]
fn every_view_gives_the_same_reason_and_nothing_stalls_the_rest() {
    let world = World::with("parallel = 3");
    world.queue("a", "---\nlocks: db\n---\nTask");
    world.queue("b", "---\nlocks: db\n---\nTask");
    world.queue("c", "---\nafter: a\n---\nTask");
    world.queue("d", "---\nat: 2099-01-01\n---\nTask");
    world.queue("e", "---\nmodle: x\n---\nTask");
    world.queue("f", "Task");
    world.step("a", "touch a.txt; gate a");
    let mut night = world.spawn(&["night"]);
    world.wait_at("a");
    world.wait_until_in("done", "f");

    let reasons = |tasks: &serde_json::Value| -> Vec<_> {
        let waiting = tasks.as_array().unwrap().iter().filter(|task| task["state"] == "todo");
        waiting.map(|task| (task["id"].clone(), task["waiting"].clone())).collect()
    };
    let listed = reasons(&world.json(&["list"]));
    assert_eq!(
        listed.iter().map(|(_, why)| why["reason"].as_str().unwrap()).collect::<Vec<_>>(),
        ["lock", "dependency", "time", "invalid"]
    );
    assert_eq!(reasons(&world.json(&["status"])["tasks"]), listed);
    assert_eq!(reasons(&world.json(&["night", "--dry-run"])), listed);
    assert_eq!(reasons(&world.json(&["report"])["tasks"]), listed);

    world.open("a");
    night.wait();
    assert_has(&world.report(), "4 passed · 2 waiting");
}

#[test]
fn a_child_starts_from_its_parents_and_owns_only_its_change() {
    let world = World::with("parallel = 2");
    world.cq(&["add", "Root", "--id", "a"]).exits(0);
    world.cq(&["add", "Left", "--id", "b", "--after", "a"]).exits(0);
    world.cq(&["add", "Right\n## Depends-on\n- a", "--id", "c"]).exits(0);
    world
        .cq(&["add", "Both", "--id", "d", "--after", "b,c", "--verify", "ls a.txt b.txt c.txt"])
        .exits(0);
    let drawn = world.cq(&["list", "--tree"]).exits(0).stdout;
    let ids: Vec<&str> = drawn
        .lines()
        .skip(1)
        .take(4)
        .map(|line| line.split("  todo").next().unwrap().trim_end())
        .collect();
    assert_eq!(ids, ["a", "├─ b", "└─ c", "   └─ (+b) d"]);

    world.cq(&["night"]).exits(0);

    assert_eq!(world.git(&["diff", "--name-only", "main", "auto/d"]), "a.txt\nb.txt\nc.txt\nd.txt");
    assert_matches(
        &world.task("d"),
        json!({"outcome": "pass", "diffstat": {"files": 1, "insertions": 1}}),
    );
}

#[test]
fn a_dependency_across_projects_only_orders() {
    let world = World::new();
    let other = world.root.join("other").display().to_string();
    world.git(&["clone", "-q", ".", &other]);
    world.cq(&["init", &other, "--verify", "true"]).exits(0);
    world.queue("a", "---\nproject: shop\nafter: b\n---\nTask");
    world.queue("b", "Task\n## Project\nother");
    world.step("a", r#"[ -e "$FAKE_DIR/calls/b.1.prompt" ] && touch a.txt"#);
    world.cq(&["night"]).exits(0);
    assert_eq!(world.git(&["diff", "--name-only", "main", "auto/a"]), "a.txt");
    assert_eq!(world.git(&["-C", &other, "diff", "--name-only", "main", "auto/b"]), "b.txt");
}

#[test]
fn a_failed_unknown_circular_or_clashing_parent_holds_its_child() {
    let world = World::new();
    for (id, after) in [
        ("fails", ""),
        ("left", ""),
        ("right", ""),
        ("p", "fails"),
        ("q", "nobody"),
        ("r", "s"),
        ("s", "r"),
        ("t", "left, right"),
    ] {
        world.queue(id, &format!("---\nafter: {after}\n---\nTask"));
    }
    world.step("fails", "give_up no");
    world.step("any", "echo $name >README.md");

    world.cq(&["night"]).exits(1);

    for (id, cause) in [
        ("p", "fails, which ended as blocked"),
        ("q", "`nobody`"),
        ("r", "r → s → r"),
        ("t", "README.md"),
    ] {
        let waiting = world.task(id)["waiting"].clone();
        assert_eq!((&waiting["reason"], world.calls(id)), (&json!("dependency"), 0));
        assert_has(waiting["detail"].as_str().unwrap(), cause);
    }
}

#[test]
fn add_and_edit_refuse_an_unknown_id_or_a_cycle() {
    let world = World::new();
    world.cq(&["add", "One"]).exits(0);
    assert_matches(&world.json(&["add", "Two", "--after", "1"]), json!({"after": ["001-one"]}));
    assert_has(&world.cq(&["add", "Three", "--after", "nobody"]).exits(2).stderr, "`nobody`");
    assert_has(
        &world.cq(&["edit", "1", "--after", "2"]).exits(2).stderr,
        "001-one → 002-two → 001-one",
    );
    assert_matches(&world.task("1"), json!({"after": []}));
    assert_eq!(world.json(&["list"]).as_array().unwrap().len(), 2);
}

#[test]
fn slots_stay_warm_across_nights_and_heal() {
    let world = World::with(
        r#"verify = 'mkdir -p target; echo run >>target/runs; wc -l <target/runs >"$FAKE_DIR/runs"'"#,
    );
    let night = |id: &str| {
        world.queue(id, "Task");
        world.cq(&["run", id]).exits(0);
        crate::world::read(&world.fake().join("runs")).trim().to_owned()
    };
    assert_eq!((night("a"), night("b")), ("2".into(), "3".into()));
    std::fs::remove_dir_all(world.home.join("worktrees/shop/check-1")).unwrap();
    assert_eq!(night("c"), "1");
    std::fs::remove_dir_all(world.repo.join(".git/worktrees")).unwrap();
    std::fs::write(world.home.join("worktrees/shop/work-1/.git"), "rubbish").unwrap();
    night("d");
    assert_eq!(world.git(&["diff", "--name-only", "main", "auto/d"]), "d.txt");
}

#[test]
fn a_child_waits_until_the_upstream_has_its_landed_parent() {
    let world = World::with("push = true");
    let remote = world.root.join("remote.git").display().to_string();
    world.git(&["init", "-q", "--bare", &remote]);
    world.git(&["remote", "add", "origin", &remote]);
    world.git(&["push", "-qu", "origin", "main"]);
    world.queue("a", "Task");
    world.cq(&["run", "a"]).exits(0);
    world.cq(&["land", "a"]).exits(0);
    world.queue("b", "---\nafter: a\nverify: ls a.txt\n---\nTask");

    assert_has(&world.cq(&["night"]).stdout, "origin/main lacks it");
    world.git(&["push", "-q"]);
    world.cq(&["night"]).exits(0);
    assert_matches(&world.task("b"), json!({"outcome": "pass"}));
}
