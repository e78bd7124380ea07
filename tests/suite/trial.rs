//! The trial merge at the end of a night.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::world::{World, assert_has, assert_matches, read};

/// A verify that counts its runs, and fails if both `x` and `y` exist.
pub const PAIR_CLASHES: &str = "verify = 'echo $PWD >>$FAKE_DIR/verified; \
    if [ -e x ] && [ -e y ]; then echo x and y disagree; exit 1; fi; sh check.sh'";

/// How often verify ran outside the lanes.
pub fn runs(world: &World) -> usize {
    read(&world.fake().join("verified")).lines().filter(|dir| !dir.contains("/check-")).count()
}

/// Queues a task for each id, whose agent runs the script beside it.
pub fn queue(world: &World, tasks: &[(&str, &str)]) {
    for (id, step) in tasks {
        let (id, after) = id.split_once(" after ").unwrap_or((id, ""));
        world.queue(id, &format!("---\nafter: [{after}]\n---\nTask {id}"));
        world.step(id, step);
    }
}

fn night(world: &World) -> Value {
    world.json(&["night"])["integration"][0].clone()
}

#[test]
fn a_clashing_pair_among_sixteen_is_named_in_twelve_runs() {
    let world = World::with(PAIR_CLASHES);
    (1..=16).for_each(|n| world.queue(&format!("t{n}"), "Task"));
    world.step("t4", "touch x");
    world.step("t11", "touch y");

    let trial = night(&world);

    assert_matches(&trial["left_out"][0], json!({"id": "t11", "reason": "verify", "with": ["t4"]}));
    assert_eq!(trial["merged"].as_array().unwrap().len(), 15);
    assert!(runs(&world) <= 12, "{} runs", runs(&world));
    let files = world.git(&["diff", "--name-only", "main", trial["branch"].as_str().unwrap()]);
    assert_eq!((files.lines().count(), files.lines().last()), (15, Some("x")));
    assert_has(&world.report(), "x and y disagree");

    let before = runs(&world);
    let landing = world.cq(&["land", "--all", "--json"]).exits(1).json();
    assert_eq!((&landing["landed"], runs(&world)), (&trial["merged"], before));
}

#[test]
fn a_conflict_takes_the_child_along() {
    let world = World::new();
    let tasks = [
        ("a", "echo a >README.md"),
        ("b", "echo b >README.md"),
        ("c after b", "touch c"),
        ("d", "touch d"),
    ];
    queue(&world, &tasks);

    let trial = night(&world);

    assert_eq!(trial["merged"], json!(["a", "d"]));
    assert_matches(
        &trial["left_out"][0],
        json!({"id": "b", "reason": "conflict", "with": ["a"], "detail": "README.md"}),
    );
    assert_matches(&trial["left_out"][1], json!({"id": "c", "parent": "b"}));
    assert_has(&world.report(), "**Ready to land:** `a`, `d`.");
}

#[test]
fn only_a_new_set_or_base_is_verified_again_and_is_news() {
    let world = World::with(PAIR_CLASHES);
    queue(&world, &[("a", "touch x"), ("b", "touch b")]);
    let first = night(&world);
    assert_eq!((night(&world), runs(&world)), (Value::Null, 1));

    world.queue("s", "---\nkind: script\n---\ntrue");
    assert_eq!((&night(&world)["merged"], runs(&world)), (&first["merged"], 1));

    world.commit(&[("y", "")]);
    assert_matches(&night(&world)["left_out"][0], json!({"id": "a", "with": []}));
}

#[test]
fn a_tasks_own_verify_counts_too() {
    let world = World::new();
    world.queue("a", "---\nverify: test ! -e b.txt\n---\nTask");
    world.queue("b", "Task");
    assert_matches(&night(&world)["left_out"][0], json!({"id": "b", "with": ["a"]}));
}

#[test]
fn a_red_base_is_fine_once_repaired_and_is_named_otherwise() {
    let world = World::with(PAIR_CLASHES);
    world.commit(&[("broken", "")]);
    queue(&world, &[("a", "rm broken"), ("b", "touch x"), ("c", "touch y")]);
    let trial = night(&world);
    assert_eq!(
        (&trial["merged"], &trial["left_out"][0]["with"]),
        (&json!(["a", "b"]), &json!(["b"]))
    );

    world.commit(&[("check.sh", "exit 3\n")]);
    let trial = night(&world);
    assert_matches(&trial, json!({"merged": [], "left_out": []}));
    assert_has(trial["problem"].as_str().unwrap(), "main is red by itself (verify exited with 3)");
}

#[test]
fn what_passes_only_with_a_stale_cache_is_found_and_never_lands() {
    let world = World::with(
        "verify = 'mkdir -p target; [ ! -e source ] || cp source target/built; [ -e target/built ]'",
    );
    world.commit(&[("source", "1"), (".gitignore", "target\n")]);
    queue(&world, &[("a", "touch a"), ("b", "rm source"), ("c", "touch c")]);

    let trial = night(&world);

    assert_eq!(world.task("b")["outcome"], "pass");
    assert_matches(&trial["left_out"][0], json!({"id": "b", "reason": "verify", "with": []}));
    world.cq(&["land", "b"]).exits(1);
    world.cq(&["land", "c"]).exits(0);
    world.cq(&["land", "b"]).exits(1);
}

#[test]
fn an_interrupt_ends_the_trial_and_landing_works_meanwhile() {
    let world = World::with(
        "verify = 'case $PWD in */trial) touch $FAKE_DIR/gates/trial.reached; sleep 100;; esac'",
    );
    queue(&world, &[("a", "touch a"), ("b", "touch b")]);
    let mut night = world.spawn(&["night"]);
    world.wait_at("trial");

    assert_eq!(world.json(&["land", "--all"])["landed"], json!(["a", "b"]));
    night.signal(Signal::INT);

    assert_eq!(night.wait(), Some(0));
    assert_matches(&world.json(&["report"]), json!({"integration": [], "warnings": []}));
}
