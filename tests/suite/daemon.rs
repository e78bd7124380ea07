//! The real daemon: what it starts, when, and how other commands reach it.

use std::fs;

use chrono::{TimeDelta, Timelike, Utc};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::world::{Background, World, assert_has, assert_matches, read, wait_for, write};

/// A daily cron line whose last firing was this many hours ago.
pub fn fired_ago(hours: i64) -> String {
    let time = Utc::now() - TimeDelta::hours(hours);
    format!("{} {} * * *", time.minute(), time.hour())
}

/// With the next night half a day away.
pub fn by_day(more: &str) -> World {
    World::with(&format!("{more}\n[schedule]\nnight = '{}'", fired_ago(12)))
}

pub fn start(world: &World) -> Background {
    let daemon = world.spawn(&["daemon"]);
    let (live, card) = (world.home.join("state/live.json"), world.home.join("state/engine.json"));
    let pid = format!("\"pid\":{},", daemon.0.id());
    wait_for("the daemon", || {
        live.exists() && fs::read_to_string(&card).is_ok_and(|it| it.contains(&pid))
    });
    daemon
}

/// As if the daemon had last looked at the clock this many hours ago.
pub fn set_timer(world: &World, line: &str, hours: i64) {
    let timer =
        json!({"v": 1, "state": {"line": line, "since": Utc::now() - TimeDelta::hours(hours)}});
    write(&world.home.join("state/timer.json"), &timer.to_string());
}

pub fn warnings(world: &World) -> String {
    world.json(&["status"])["warnings"].to_string()
}

fn nights(world: &World) -> usize {
    fs::read_dir(world.home.join("logs/nights")).map_or(0, Iterator::count)
}

fn script(world: &World, id: &str, keys: &str, body: &str) {
    world.queue(id, &format!("---\nkind: script\nproject: none\n{keys}\n---\n{body}\n"));
}

#[test]
fn timed_tasks_start_by_day_and_share_a_report_while_plain_ones_wait() {
    let world = by_day("");
    script(&world, "plain", "", "true");
    let mut daemon = start(&world);
    for id in ["one", "two"] {
        world.json(&["add", "--id", id, "--kind", "script", "--in", "1s", "true"]);
        world.wait_until_in("done", id);
    }
    wait_for("the reason", || world.task("plain")["waiting"]["reason"] == "night");
    assert!(world.task("plain")["waiting"]["until"].is_string());
    assert_eq!(world.json(&["night", "--dry-run"])[0]["waiting"], Value::Null);
    assert_eq!(nights(&world), 1);

    let second = world.cq(&["daemon"]).exits(4);
    assert_eq!((second.stdout.as_str(), second.stderr.as_str()), ("", ""));
    daemon.signal(Signal::TERM);
    assert_eq!(daemon.wait(), Some(0));
}

#[test]
fn night_and_run_are_handed_over_and_exit_as_they_would_alone() {
    let world = by_day("");
    let _daemon = start(&world);
    assert_has(&world.cq(&["night"]).exits(0).stderr, "Handed to the daemon");
    script(&world, "good", "", "true");
    script(&world, "bad", "", "false");
    script(&world, "held", "after: [bad]", "true");
    assert_has(&world.cq(&["run", "good"]).exits(0).stderr, "good PASS");
    world.cq(&["run", "held"]).exits(3);
    assert_eq!(world.task("bad")["state"], "todo");
    let night = world.cq(&["night", "--json"]).exits(1);
    assert_matches(&night.json()["tasks"][0], json!({"id": "bad", "outcome": "fail"}));
    assert_has(&night.stderr, "bad FAIL");
}

#[test]
fn a_night_reaches_a_running_batch_and_run_does_not_wait_for_the_rest() {
    let world = by_day("");
    world.step("slow", "gate slow; echo x >x");
    world.queue("slow", "---\nat: 2020-01-01 10:00\n---\nBe slow\n");
    script(&world, "plain", "", "true");
    let _daemon = start(&world);
    world.wait_at("slow");
    script(&world, "named", "", "true");
    world.cq(&["run", "named"]).exits(0);
    let mut night = world.spawn(&["night"]);
    world.wait_until_in("done", "plain");
    world.open("slow");
    assert_eq!(night.wait(), Some(0));
    let report = world.json(&["report"]);
    let ids: Vec<_> = report["tasks"].as_array().unwrap().iter().map(|task| &task["id"]).collect();
    assert_eq!((json!(ids), nights(&world)), (json!(["slow", "plain"]), 2));
}

#[test]
fn a_late_start_catches_up_once_and_a_restart_carries_the_night_on() {
    let line = fired_ago(1);
    let world = World::with(&format!("[schedule]\nnight = '{line}'"));
    set_timer(&world, &line, 60);
    world.step("a.1", "echo kept >kept; gate a");
    world.queue("a", "Do it\n");
    let daemon = start(&world);
    world.wait_at("a");
    drop(daemon);
    let _daemon = start(&world);
    world.wait_until_in("done", "a");
    assert_eq!(world.git(&["show", "auto/a:kept"]), "kept");
    script(&world, "added-late", "", "true");
    world.wait_until_in("done", "added-late");
    assert_has(&world.report(), "2 nights were missed");
    assert_eq!((nights(&world), warnings(&world).as_str()), (1, "[]"));
}

#[test]
fn always_starts_tasks_as_they_arrive_and_a_broken_config_changes_nothing() {
    let world = by_day("");
    script(&world, "a", "", "true");
    script(&world, "later", "at: 2099-01-01 10:00", "true");
    let _daemon = start(&world);
    world.cq(&["config", "set", "schedule.night", "always"]).exits(0);
    world.wait_until_in("done", "a");
    wait_for("the batch to end", || world.json(&["report"])["progress"] == "ended");

    let config = world.home.join("config/cq.toml");
    let good = read(&config);
    write(&config, "[night\n");
    script(&world, "b", "", "true");
    world.wait_until_in("done", "b");
    assert_has(&warnings(&world), "the last good config stays in force");
    write(&config, &good);
    assert_eq!((nights(&world), warnings(&world).as_str()), (1, "[]"));
}

#[test]
fn the_daemon_waits_for_a_plain_night_and_for_a_pause() {
    let world = by_day("");
    world.step("a", "gate a; echo x >x");
    world.queue("a", "Do it\n");
    let mut night = world.spawn(&["night"]);
    world.wait_at("a");
    let _daemon = world.spawn(&["daemon"]);
    wait_for("the daemon", || {
        read(&world.root.join("background.log")).contains("the daemon waits")
    });
    world.open("a");
    assert_eq!(night.wait(), Some(0));
    world.json(&["pause"]);
    script(&world, "due", "at: 2020-01-01 10:00", "true");
    wait_for("the daemon's turn", || world.json(&["status"])["engine"]["is_daemon"] == true);
    assert_eq!(world.task("due")["waiting"]["reason"], "paused");
    world.json(&["resume"]);
    world.wait_until_in("done", "due");
}

#[test]
fn a_timed_task_resumes_by_itself_after_a_limit() {
    let world = by_day("");
    world.step("a.1", "limit 2");
    world.queue("a", "---\nat: 2020-01-01 10:00\n---\nDo it\n");
    let _daemon = start(&world);
    world.wait_until_in("done", "a");
    assert_eq!(world.calls("a"), 2);
}
