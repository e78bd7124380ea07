//! `cq gc`, and the same chore after each night.

use std::fs;

use crate::recurring::{backdate, size};
use crate::world::{World, assert_has, read, write};

/// Such as `branch auto/a`, sorted. Scratch folders are the machine's, not this world's.
fn gc(world: &World, args: &[&str]) -> Vec<String> {
    let collected = world.json(&[&["gc"], args].concat());
    assert_eq!(collected["problems"], serde_json::json!([]));
    let home = format!("{}/", world.home.display());
    let line = |one: &serde_json::Value| {
        format!(
            "{} {}",
            one["kind"].as_str().unwrap(),
            one["name"].as_str().unwrap().replace(&home, "")
        )
    };
    let mut lines: Vec<String> =
        collected["removed"].as_array().unwrap().iter().map(line).collect();
    lines.retain(|line| !line.starts_with("file /tmp/"));
    lines.sort();
    lines
}

fn branches(world: &World) -> Vec<String> {
    world
        .git(&["branch", "--list", "auto/*", "--format=%(refname:short)"])
        .lines()
        .map(Into::into)
        .collect()
}

#[test]
fn only_what_is_spent_goes_and_no_id_comes_back() {
    let world = World::with("[night]\nkeep = 0");
    world.commit(&[(".gitignore", "target\n")]);
    world.step("failed", "echo x >x; give_up stuck");
    for id in ["landed", "extended", "unlanded", "failed", "discarded"] {
        world.queue(id, "Do it\n");
    }
    for id in ["named", "007-script"] {
        world.queue(id, "---\nkind: script\nproject: none\n---\ntrue\n");
    }
    world.queue("waiter", "---\ninputs: [named]\nenabled: false\n---\nDo it\n");
    world.cq(&["night"]).exits(1);
    let opened = world.cq(&["open", "landed"]).exits(0).stdout;
    write(&std::path::Path::new(opened.trim()).join("target/built"), "");
    world.cq(&["land", "landed", "extended"]).exits(0);
    world.cq(&["discard", "discarded"]).exits(0);
    let own =
        world.git(&["commit-tree", "-m", "Mine", "-p", "auto/extended", "auto/extended^{tree}"]);
    world.git(&["branch", "-f", "auto/extended", &own]);
    world.git(&["update-ref", "refs/cq/saved/auto/landed/1", "HEAD"]);
    world.git(&["update-ref", "refs/cq/saved/auto/failed/1", "HEAD"]);
    write(&world.home.join("artifacts/007-script/plan.md"), "kept");

    let expected = [
        "branch auto/discarded",
        "branch auto/landed",
        "checkout worktrees/.open/landed",
        "ref refs/cq/saved/auto/landed/1",
        "task 007-script",
        "task discarded",
        "task landed",
    ];
    assert_eq!(gc(&world, &["--dry-run"]), expected);
    assert_eq!(gc(&world, &[]), expected);
    assert_eq!(gc(&world, &[]), [""; 0]);
    assert_eq!(world.git(&["rev-parse", "auto/extended"]), own);
    assert_eq!(read(&world.home.join("artifacts/007-script/plan.md")), "kept");
    assert_has(&world.cq(&["add", "--id", "landed", "Again"]).exits(2).stderr, "has been used");
    assert_eq!(world.json(&["add", "Script"])["id"], "008-script");
}

#[test]
fn a_night_gives_a_discarded_task_a_week() {
    let world = World::new();
    world.queue("a", "Do it\n");
    world.json(&["night"]);
    world.cq(&["discard", "a"]).exits(0);
    world.queue("b", "---\nkind: script\nproject: none\n---\ntrue\n");
    world.json(&["night"]);
    assert!(branches(&world).contains(&"auto/a".into()));
    backdate(&world.home.join("logs/tasks/a/journal.jsonl"), 8);
    world.json(&["night"]);
    assert!(!branches(&world).contains(&"auto/a".into()));
}

#[test]
fn weeks_of_nights_stay_bounded() {
    let world = World::with("sandbox = false\n[night]\nkeep = 3");
    let foreign = ["auto/night-20200101-220000", "auto/night-owl"];
    foreign.iter().for_each(|branch| drop(world.git(&["branch", branch])));
    let (mut files, mut taken_up) = (Vec::new(), String::new());
    for night in 1..=14 {
        let id = format!("t{night}");
        world.queue(&id, "Do it\n");
        let report = world.json(&["night"]);
        if night == 1 {
            taken_up = report["integration"][0]["branch"].as_str().unwrap().into();
            let own = world.git(&["commit-tree", "-m", "Mine", "-p", &taken_up, "HEAD^{tree}"]);
            world.git(&["branch", "-f", &taken_up, &own]);
        }
        world.cq(&["land", &id]).exits(0);
        files.push((
            size(&world.home.join("logs")).0,
            size(&world.home.join("queue")).0,
            branches(&world).len(),
        ));
    }
    assert_eq!(files[13], files[6]);
    let left = branches(&world);
    assert!(
        foreign.iter().chain([&taken_up.as_str()]).all(|kept| left.contains(&(*kept).into())),
        "{left:?}"
    );
}

#[test]
fn idle_slots_go_but_not_one_with_work_or_in_use() {
    let world = World::new();
    world.queue("a", "Do it\n");
    world.json(&["night"]);
    assert_eq!(gc(&world, &[]), [""; 0]);
    let slot = |name: &str| world.home.join("worktrees/shop").join(name);
    ["trial.json", "trial.state"].iter().for_each(|name| backdate(&slot(name), 15));
    assert_eq!(gc(&world, &[]), ["slot worktrees/shop/trial"]);

    world.step("b.1", "echo unsaved >unsaved; gate b");
    world.queue("b", "Do it\n");
    let night = world.spawn(&["night"]);
    world.wait_at("b");
    world.cq(&["config", "set", "night.max_slot_gb", "0"]).exits(0);
    assert_eq!(gc(&world, &[]), [""; 0]);
    drop(night);
    gc(&world, &[]);
    assert_eq!(read(&slot("work-1/unsaved")), "unsaved\n");

    world.json(&["night"]);
    world.configure("");
    assert!(gc(&world, &[]).contains(&"slot worktrees/shop/work-1".into()));
    assert_eq!(fs::read_dir(slot("")).unwrap().count(), 0);
    assert_eq!(world.git(&["worktree", "list"]).lines().count(), 1);
    assert_eq!(world.git(&["show", "auto/b:unsaved"]), "unsaved");
}

#[test]
fn old_caches_and_a_dead_cqs_scratch_folder_go() {
    let world = World::new();
    let mut ended = world.command("true").spawn().unwrap();
    ended.wait().unwrap();
    let scratch =
        |pid| tempfile::Builder::new().prefix(&format!("cq-{pid}-")).tempdir_in("/tmp").unwrap();
    let (dead, live) = (scratch(ended.id()), scratch(std::process::id()));
    let [old, new] = ["old", "new"].map(|name| world.home.join("state/baselines").join(name));
    [&old, &new].iter().for_each(|path| write(path, ""));
    [dead.path(), live.path(), &old].iter().for_each(|path| backdate(path, 31));
    assert_eq!(gc(&world, &[]), ["file state/baselines/old"]);
    assert_eq!((dead.path().exists(), live.path().exists()), (false, true));
}
