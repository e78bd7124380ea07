//! Recurring tasks, fired by a plain night and by the daemon.

use std::fs::{self, File};
use std::path::Path;
use std::time::{Duration, SystemTime};

use serde_json::json;

use crate::daemon::{by_day, fired_ago, start};
use crate::world::{World, assert_has, assert_matches, wait_for, write};

pub fn backdate(path: &Path, days: u64) {
    let then = SystemTime::now() - Duration::from_hours(24 * days);
    File::open(path).unwrap().set_modified(then).unwrap();
}

/// A daily script that was saved three days ago, and so has three firings behind it.
fn overdue(world: &World, id: &str, keys: &str, body: &str) {
    let draft = world.root.join("draft.md");
    write(
        &draft,
        &format!(
            "---\nkind: script\nproject: none\ncron: \"{}\"\n{keys}\n---\n{body}\n",
            fired_ago(1)
        ),
    );
    backdate(&draft, 3);
    fs::create_dir_all(world.home.join("queue/recurring")).unwrap();
    fs::rename(draft, world.home.join(format!("queue/recurring/{id}.md"))).unwrap();
}

fn count(world: &World, folder: &str) -> usize {
    fs::read_dir(world.home.join(folder)).map_or(0, Iterator::count)
}

/// Files and bytes.
pub fn size(path: &Path) -> (usize, u64) {
    let Ok(entries) = fs::read_dir(path) else {
        return (1, path.metadata().map_or(0, |file| file.len()));
    };
    entries.map(|entry| size(&entry.unwrap().path())).fold((1, 0), |a, b| (a.0 + b.0, a.1 + b.1))
}

#[test]
fn missed_firings_make_one_copy_and_a_disabled_task_makes_none() {
    let world = World::new();
    overdue(&world, "audit", "", "echo checked");
    overdue(&world, "off", "enabled: false", "true");
    let report = world.json(&["night"]);
    assert_eq!(report["tasks"].as_array().unwrap().len(), 1);
    assert_matches(&report["tasks"][0], json!({"parent": "audit", "outcome": "pass"}));
    assert_eq!(report["notes"], json!(["audit missed 2 firings, and ran once to catch up"]));
    world.json(&["night"]);
    assert_eq!(count(&world, "queue/done"), 1);
    assert_eq!(world.task("audit")["next_firings"].as_array().unwrap().len(), 3);
}

#[test]
fn the_daemon_fires_a_task_and_the_next_copy_reads_its_result() {
    let world = by_day("");
    let _daemon = start(&world);
    overdue(&world, "audit", "", "if grep -q first; then echo second; else echo first; fi");
    wait_for("the copy", || count(&world, "queue/done") == 1);
    wait_for("the batch to end", || world.json(&["report"])["progress"] == "ended");
    world.cq(&["run", "audit"]).exits(0);
    assert_has(&world.report(), "second");
}

#[test]
fn a_quiet_watchers_passes_leave_the_home_no_larger() {
    let world = World::new();
    write(
        &world.home.join("queue/recurring/watch.md"),
        "---\nkind: script\nproject: none\ncron: \"@yearly\"\nquiet: true\n---\necho fine\n",
    );
    let passes = |n| (0..n).for_each(|_| drop(world.cq(&["run", "watch"]).exits(0)));
    passes(2);
    let before = size(&world.home);
    passes(24);
    assert_eq!(size(&world.home), before);
    assert_eq!((count(&world, "queue/done"), count(&world, "logs/nights")), (0, 0));
}
