//! A home written by each released format version opens, whole, in this one.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::world::{Output, World, assert_has, assert_matches, fixture};

/// `homes/1` is the demo's home after a landing, a discard, a retry and two more tasks.
#[test]
fn a_home_of_version_1_opens() {
    let world = World::unregistered();
    std::fs::remove_dir_all(&world.home).unwrap();
    Output::of(world.command("cp").arg("-R").arg(fixture("homes/1")).arg(&world.home)).exits(0);
    std::fs::set_permissions(world.home.join("config/cq.toml"), PermissionsExt::from_mode(0o600))
        .unwrap();

    let tasks = world.json(&["list", "--all"]);
    let standing = |task: &serde_json::Value| {
        format!("{} {}", task["state"].as_str().unwrap(), task["outcome"].as_str().unwrap_or("-"))
    };
    assert_eq!(
        tasks.as_array().unwrap().iter().map(standing).collect::<Vec<_>>(),
        [
            "todo -",
            "draft -",
            "recurring -",
            "landed pass",
            "done pass",
            "done pass",
            "failed discarded",
            "done pass",
            "done pass"
        ]
    );
    assert_matches(
        &world.task("2"),
        json!({
            "branch": "auto/002-format-prices", "proof": "proven", "fix_rounds": 1, "provider": "scripted",
            "diffstat": {"files": 2, "insertions": 8, "deletions": 0},
        }),
    );
    let trial = &world.json(&["report"])["integration"][0];
    assert_matches(
        &trial["left_out"][0],
        json!({"id": "007-rename-the-shop", "reason": "verify", "with": ["006-receipts"]}),
    );
    assert_has(&world.report(), "Lost to usage limits");
    assert_matches(&world.json(&["add", "Next", "--project", "shop"]), json!({"id": "010-next"}));

    // Events that this version had stopped reading would be passed over in silence.
    for journal in crate::layers::files_under(&world.home.join("logs/tasks"), "jsonl") {
        for line in crate::world::read(&journal).lines() {
            let event: cq::domain::event::Event = serde_json::from_str(line).unwrap();
            assert_ne!(event, cq::domain::event::Event::Unknown, "{line}");
        }
    }
}
