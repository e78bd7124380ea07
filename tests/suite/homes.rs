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

/// `homes/write-with-repository.sh` says what is in it.
fn version_1_with_repository() -> World {
    let world = World::unregistered();
    [&world.home, &world.repo].iter().for_each(|dir| std::fs::remove_dir_all(dir).unwrap());
    let unpack = r#"tar -xzf "$1"; grep -rlI /tmp/cq-fixture cq shop | while read -r file; do
        sed "s|/tmp/cq-fixture|$PWD|g" "$file" >edited; cat edited >"$file"; done"#;
    let mut command = std::process::Command::new("sh");
    command.args(["-ec", unpack, "sh"]).arg(fixture("homes/1-with-repository.tar.gz"));
    Output::of(command.current_dir(&world.root)).exits(0);
    world
}

fn standings(world: &World) -> String {
    let tasks = world.json(&["list", "--all"]);
    let line = |task: &serde_json::Value| {
        ["id", "state", "standing", "outcome"]
            .map(|key| task[key].as_str().unwrap_or("-"))
            .join(" ")
    };
    tasks.as_array().unwrap().iter().map(line).collect::<Vec<_>>().join("\n")
}

#[test]
fn tasks_of_version_1_stand_as_git_has_them() {
    let world = version_1_with_repository();
    insta::assert_snapshot!(standings(&world));
}

#[test]
fn passes_of_version_1_are_checked_again_and_land_clean() {
    let world = version_1_with_repository();
    let before = world.git(&["rev-parse", "main"]);
    assert_has(&world.git(&["log", "-m", "--patch", "auto/conflicted"]), "<<<<<<<");
    world.cq(&["config", "set", "projects.shop.protect", "['guarded', 'child']"]).exits(0);

    let landing = world.cq(&["land", "--all", "--json"]).exits(1).json();

    assert_eq!(landing["landed"], json!(["conflicted", "left", "passed", "undone"]));
    let left_out = landing["left_out"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| format!("{} {}", it["id"], it["reason"]));
    assert_eq!(
        left_out.collect::<Vec<_>>().join(", ").replace('"', ""),
        "child review, moved failed, review review, right verify"
    );
    let range = format!("{before}..main");
    assert_eq!(world.git(&["rev-list", "--count", &range]), "4");
    assert!(!world.git(&["log", "-m", "--patch", &range]).contains("<<<<<<<"));
    assert_eq!(std::fs::read_dir(world.fake().join("calls")).unwrap().count(), 0);
}

#[test]
fn tasks_of_version_1_are_retried_and_landed_with_their_work() {
    let world = version_1_with_repository();
    world.step("any", "rm -f broken y; touch $name.again");
    world
        .cq(&["retry", "failed", "blocked", "discarded", "canceled", "moved", "right", "review"])
        .exits(0);

    world.cq(&["night"]).exits(0);
    world.cq(&["land", "--all"]).exits(0);
    world.cq(&["land", "review"]).exits(0);

    assert_has(&world.recorded("retried.1.prompt"), "Once more");
    let files = crate::land::files(&world, "main");
    for kept in "half failed blocked discarded moved guarded retried passed child undone merged x"
        .split(' ')
    {
        assert!(files.split(' ').any(|file| file == kept), "{kept} is not in {files}");
    }
    let unlanded = standings(&world)
        .lines()
        .filter(|line| !line.contains(" landed "))
        .collect::<Vec<_>>()
        .join(", ");
    assert_eq!(unlanded, "draft draft - -, weekly recurring - -, answer done passed pass");
    assert_eq!(world.git(&["fsck", "--no-dangling"]), "");
}
