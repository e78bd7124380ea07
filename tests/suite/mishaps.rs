//! Power cuts, moved folders, restarts and races: no work is lost, and nothing is done twice.

use std::fs;

use rustix::process::Signal;
use serde_json::json;

use crate::crashes::mid_task;
use crate::world::{World, assert_has, assert_matches, read, wait_for, write};

#[test]
fn an_emptied_slot_record_and_an_empty_object_lose_nothing() {
    let (world, mut night) = mid_task();
    night.signal(Signal::KILL);
    night.wait();
    write(&world.home.join("worktrees/shop/work-1.json"), "");
    let blob = world
        .git(&["hash-object", world.home.join("worktrees/shop/work-1/half.txt").to_str().unwrap()]);
    write(&world.repo.join(".git/objects").join(&blob[..2]).join(&blob[2..]), "");

    world.cq(&["night"]).exits(0);

    assert_eq!(world.git(&["show", "auto/a:half.txt"]), "half");
    assert_eq!(world.git(&["fsck", "--no-dangling"]), "");
}

#[test]
fn a_repository_that_is_moved_during_a_task_carries_on_with_the_work() {
    let (mut world, mut night) = mid_task();
    let moved = world.root.join("moved");
    fs::rename(&world.repo, &moved).unwrap();
    world.repo = moved;
    world.open("edited");
    assert_eq!(night.wait(), Some(3));
    assert_has(
        world.task("a")["waiting"]["detail"].as_str().unwrap(),
        "correct the project's `path`",
    );

    world.cq(&["config", "set", "projects.shop.path", world.repo.to_str().unwrap()]).exits(0);
    world.cq(&["night"]).exits(0);

    assert_eq!(world.json(&["land", "--all"])["landed"], json!(["a", "b"]));
    assert_eq!(read(&world.repo.join("half.txt")), "half\n");
}

#[test]
fn a_nights_cap_holds_across_a_restart_and_a_killed_call_counts_as_its_share() {
    let world = World::with("budget_usd = 2\n[night]\nmax_cost_usd = 3");
    for id in ["a", "b", "c"] {
        world.queue(id, "Task");
    }
    world.step("a", "cost=1; touch a");
    world.step("b.1", "touch b; gate spending");
    let mut night = world.spawn(&["night"]);
    world.wait_at("spending");
    night.signal(Signal::KILL);
    night.wait();

    world.cq(&["night"]).exits(3);

    assert_eq!(["a", "b", "c"].map(|id| world.calls(id)), [1, 1, 0]);
    assert_matches(&world.task("c"), json!({"waiting": {"reason": "budget"}}));
    world.cq(&["night"]).exits(0);
}

#[test]
fn an_import_that_is_killed_and_run_again_adds_each_item_once() {
    let world = World::new();
    let items: String = (1..=150).map(|n| format!("- [ ] Item number {n}\n")).collect();
    write(&world.root.join("list.md"), &items);
    let drafts = || fs::read_dir(world.home.join("queue/draft")).map_or(0, Iterator::count);
    for _ in 0..12 {
        let (before, _import) = (drafts(), world.spawn(&["import", "../list.md"]));
        wait_for("another draft", || drafts() > before || before >= 150);
    }

    world.cq(&["import", "../list.md"]).exits(0);

    let tasks = world.json(&["list"]);
    let titles: std::collections::BTreeSet<_> =
        tasks.as_array().unwrap().iter().map(|it| it["title"].to_string()).collect();
    assert_eq!((tasks.as_array().unwrap().len(), titles.len()), (150, 150));
}

#[test]
fn a_cancel_that_races_a_start_leaves_one_ending() {
    let world = World::with("parallel = 4");
    let ids: Vec<String> = (1..=12).map(|n| format!("t{n:02}")).collect();
    ids.iter().for_each(|id| world.queue(id, "Task"));
    world.step("any", "gate never");
    let mut night = world.spawn(&["night"]);
    world.wait_at("never");

    // Each cancel frees a lane, which starts the task that is canceled next.
    std::thread::scope(|scope| {
        for some in ids.chunks(3) {
            scope.spawn(|| some.iter().for_each(|id| drop(world.cq(&["cancel", id]).exits(0))));
        }
    });

    night.wait();
    for id in &ids {
        assert_matches(&world.task(id), json!({"state": "failed", "outcome": "canceled"}));
        let journal = read(&world.home.join(format!("logs/tasks/{id}/journal.jsonl")));
        assert_eq!(journal.matches("\"event\":\"ended\"").count(), 1, "{journal}");
        assert!(journal.lines().last().unwrap().contains("\"event\":\"ended\""), "{journal}");
    }
}

#[test]
fn a_planners_slot_is_not_collected_under_it() {
    let world = World::with("[night]\nmax_slot_gb = 0.000000001");
    world.step("none.ask", "gate reading; exit 1");
    let _planning = world.spawn(&["plan", "Shared carts"]);
    world.wait_at("reading");

    assert_eq!(world.json(&["gc"])["removed"], json!([]));
}
