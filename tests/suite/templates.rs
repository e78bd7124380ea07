//! The ready-made recurring tasks.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde_json::json;

use crate::outbox::standings;
use crate::world::{World, assert_has, assert_matches, read, write};

/// Every file and folder under `path`, with each file's size.
fn inventory(path: &Path) -> Vec<(PathBuf, u64)> {
    let Ok(entries) = fs::read_dir(path) else {
        return vec![(path.into(), path.symlink_metadata().unwrap().len())];
    };
    let mut all: Vec<_> = entries.flat_map(|entry| inventory(&entry.unwrap().path())).collect();
    all.push((path.into(), 0));
    all.sort();
    all
}

#[test]
fn a_watcher_queues_each_thing_once_while_its_provider_is_limited() {
    let world = World::with("[night]\nmax_hours = 0.1");
    world.commit(&[("cart.js", "// TODO(cq): round `$(totals)`\n")]);
    world.queue("a", "Task");
    world.step("a", "limit 7200");
    world.cq(&["night"]).exits(3);
    world.cq(&["add", "--template", "watcher", "--id", "w"]).exits(0);

    world.cq(&["run", "w"]).exits(0);

    let tasks = world.json(&["list"]);
    let title = "Resolve cart.js:// TODO(cq): round `$(totals)`";
    assert_matches(
        &tasks[1],
        json!({"title": title, "state": "todo", "kind": "change", "waiting": {"reason": "limit"}}),
    );
    world.cq(&["run", "w"]).exits(0);
    let before = inventory(&world.home);
    for _ in 0..3 {
        world.cq(&["run", "w"]).exits(0);
    }
    assert_eq!(inventory(&world.home), before);
    assert_eq!(standings(&world).len(), 3);
}

#[test]
fn a_monitor_gets_its_last_result_and_is_silent_until_it_notifies() {
    let world = World::unregistered();
    world.configure("[[channels]]\nkind = 'desktop'");
    let told = world.root.join("told");
    for program in ["notify-send", "osascript"].map(|name| world.root.join("bin").join(name)) {
        write(&program, &format!("#!/bin/sh\necho \"$*\" >>{}\n", told.display()));
        fs::set_permissions(program, PermissionsExt::from_mode(0o755)).unwrap();
    }
    world
        .cq(&["add", "--template", "monitor", "--id", "m", "--project", "none", "The price"])
        .exits(0);
    world.step("any", "finish 'It is 5.'");

    let first = world.cq(&["run", "m"]).exits(0);

    assert_eq!((first.stderr.as_str(), told.exists()), ("", false));
    let notify = "\"$CQ_BIN\" notify --title Dearer --message 'From 5 to 6' >&2";
    world.step(
        "any",
        &format!("if grep -q '^It is 5.' \"$call.prompt\"; then {notify}; {notify}; fi"),
    );
    world.cq(&["run", "m"]).exits(0);
    assert_eq!(read(&told).matches("From 5 to 6").count(), 1);
    assert_eq!(standings(&world), ["recurring m"]);
}

#[test]
fn a_planner_reads_the_digest_and_drafts_for_a_related_project() {
    let api = "[projects.api]\npath = '/nowhere'\npr = true";
    let world = World::with(&format!("notes = 'Speed matters'\nrelated = ['api']\n{api}"));
    world.queue("a", "---\nproject: shop\n---\nAdd payments");
    world.step("a", "give_up 'no key for the bank'");
    world.cq(&["night"]).exits(1);
    world.cq(&["add", "--template", "planner", "--id", "p", "Payments first"]).exits(0);
    world.step(
        "any",
        "\"$CQ_BIN\" plan --digest >\"$FAKE_DIR/digest\"; \"$CQ_BIN\" add --project api 'Fake the bank' >&2",
    );

    world.cq(&["run", "p"]).exits(0);

    let digest = read(&world.fake().join("digest"));
    for fact in
        ["Notes: Speed matters\n  Related: api", "- `a` (blocked, shop", "> no key for the bank"]
    {
        assert_has(&digest, fact);
    }
    assert_eq!(
        read(&world.home.join("queue/draft/001-fake-the-bank.md")),
        "---\nproject: api\nfollow_ups: draft\npr: false\n---\nFake the bank\n"
    );
    assert_has(&world.report(), "it drafted `001-fake-the-bank`, held to its own `pr`");
}
