//! Landing, and noticing what was merged without cq.

use std::path::Path;

use serde_json::json;

use crate::trial::{PAIR_CLASHES, queue, runs};
use crate::world::{Output, World, assert_has, assert_matches, read, skip, write};

pub fn after_night(settings: &str, tasks: &[(&str, &str)]) -> World {
    let world = World::with(settings);
    queue(&world, tasks);
    world.cq(&["night"]).exits(0);
    world
}

pub fn files(world: &World, revision: &str) -> String {
    let all = world.git(&["ls-tree", "--name-only", revision]);
    all.lines()
        .filter(|name| !["README.md", "check.sh"].contains(name))
        .collect::<Vec<_>>()
        .join(" ")
}

pub fn open(world: &World, id: &str) -> String {
    world.cq(&["open", id]).exits(0).stdout.trim_end().to_owned()
}

#[test]
fn landing_leaves_uncommitted_work_alone_and_can_be_undone() {
    let world =
        after_night(PAIR_CLASHES, &[("b", "touch b"), ("a after b", "touch a"), ("c", "touch c")]);
    let before = world.git(&["rev-parse", "main"]);
    write(&world.repo.join("staged"), "mine\n");
    world.git(&["add", "staged"]);
    write(&world.repo.join("README.md"), "Half an edit\n");

    let landing = world.json(&["land", "--all"]);

    assert_eq!((&landing["landed"], runs(&world)), (&json!(["b", "a", "c"]), 1));
    assert_eq!(files(&world, "main"), "a b c");
    assert_eq!(world.git(&["status", "--porcelain"]), " M README.md\nA  staged");
    assert_eq!(world.git(&["log", "-1", "--format=%an: %s"]), "Test User: Task c");
    assert_eq!(
        world.git(&["log", "--format=%s", &format!("{before}..")]),
        "Task c\nTask a\nTask b"
    );
    assert_eq!(world.task("a")["state"], "landed");
    assert_has(&world.cq(&["land", "c"]).exits(0).stdout, "c has landed already");

    let undo = landing["moved"][0]["undo"].as_str().unwrap();
    Output::of(world.command("sh").args(["-c", undo])).exits(0);
    assert_eq!(world.git(&["rev-parse", "main"]), before);
    assert_eq!(read(&world.repo.join("README.md")), "Half an edit\n");
    assert_has(&world.cq(&["land", "c"]).exits(0).stdout, "Landed c on main");
    assert_eq!(files(&world, "main"), "c");
}

#[test]
fn a_file_in_the_way_blocks_the_landing_and_is_named() {
    let world = after_night("", &[("a", "echo theirs >notes.txt"), ("b", "touch b")]);
    write(&world.repo.join("notes.txt"), "mine\n");

    assert_has(&world.cq(&["land", "--all"]).exits(1).stderr, "notes.txt");

    assert_eq!(
        (files(&world, "main"), read(&world.repo.join("notes.txt"))),
        ("".into(), "mine\n".into())
    );
    assert_eq!(
        (&world.task("a")["state"], files(&world, "auto/a")),
        (&json!("done"), "notes.txt".into())
    );
}

#[test]
fn a_moved_base_and_the_users_own_commits_are_verified() {
    let world = after_night(PAIR_CLASHES, &[("a", "touch x"), ("b", "touch b")]);
    world.commit(&[("y", "")]);
    let refused = world.cq(&["land", "a"]).exits(1).stderr;
    assert_has(&refused, "fails verify together with main as it is now; `cq retry a`");
    assert_has(&refused, "x and y disagree");

    let dir = open(&world, "b");
    write(&Path::new(&dir).join("broken"), "my mistake");
    assert_has(&world.cq(&["land", "b"]).exits(1).stderr, "has uncommitted edits");
    world.git(&["-C", &dir, "add", "-A"]);
    world.git(&["-C", &dir, "commit", "-qm", "Mine"]);
    assert_has(&world.cq(&["land", "b"]).exits(1).stderr, "my mistake");
    world.git(&["-C", &dir, "mv", "broken", "mended"]);
    world.git(&["-C", &dir, "commit", "-qm", "Mine again"]);

    world.git(&["switch", "-qc", "elsewhere"]);
    assert_has(&world.cq(&["land", "b"]).exits(0).stdout, "Landed b on main");
    assert_eq!((files(&world, "main"), files(&world, "HEAD")), ("b mended y".into(), "y".into()));
    assert!(!Path::new(&dir).exists());
}

#[test]
fn a_conflict_that_the_user_resolved_on_the_branch_lands() {
    let world = after_night("", &[("a", "echo agent >README.md")]);
    world.commit(&[("README.md", "user\n"), ("other", "")]);
    assert_has(&world.cq(&["land", "a"]).exits(1).stderr, "conflicts with main");
    world.git(&["-C", &open(&world, "a"), "merge", "-q", "-Xours", "--no-edit", "main"]);

    assert_eq!(world.cq(&["diff", "a", "--stat"]).stdout, "+1 -1  README.md\n");
    world.cq(&["land", "a"]).exits(0);
    assert_eq!(read(&world.repo.join("README.md")), "agent\n");
}

#[test]
fn a_review_and_what_is_built_on_it_land_only_by_name() {
    let world = after_night(
        "protect = ['a']",
        &[("a", "touch a"), ("b after a", "touch b"), ("c", "touch c")],
    );

    let landing = world.json(&["land", "--all"]);
    assert_eq!(landing["landed"], json!(["c"]));
    assert_matches(&landing["left_out"][0], json!({"id": "a", "reason": "review"}));
    assert_matches(&landing["left_out"][1], json!({"id": "b", "reason": "parent"}));

    assert_has(&world.cq(&["land", "b"]).exits(1).stderr, "`cq land a b`");
    assert_eq!(world.json(&["land", "b", "a"])["landed"], json!(["a", "b"]));
}

#[test]
fn without_verify_only_a_name_lands_and_with_pull_requests_nothing_does() {
    let world = after_night("verify = 'none'", &[("a", "touch a"), ("b", "touch b")]);
    assert_eq!(world.json(&["land", "--all"])["landed"], json!([]));
    assert_has(&world.cq(&["land", "a"]).exits(0).stdout, "nothing verified this");

    world.cq(&["config", "set", "projects.shop.pr", "true"]).exits(0);
    assert_has(&world.cq(&["land", "b"]).exits(1).stderr, "`cq pr b`");
    assert_eq!(files(&world, "main"), "a");
}

#[test]
fn a_base_behind_the_upstream_that_the_task_started_from_is_brought_up() {
    let world = World::new();
    world.commit(&[("theirs", "")]);
    world.git(&["clone", "-q", "--bare", ".", "../origin.git"]);
    world.git(&["remote", "add", "origin", "../origin.git"]);
    world.git(&["fetch", "-q"]);
    world.git(&["reset", "-q", "--hard", "HEAD~"]);
    queue(&world, &[("a", "touch a"), ("b", "touch b")]);
    world.cq(&["night"]).exits(0);

    assert_has(&world.cq(&["land", "a"]).exits(0).stdout, "main was behind origin/main");
    assert_eq!(world.git(&["rev-parse", "main"]), world.git(&["rev-parse", "auto/a"]));

    world.git(&["push", "-q", "../origin.git", "auto/b:main"]);
    assert_has(&world.cq(&["night"]).exits(0).stderr, "b was merged outside cq");
}

#[test]
fn merges_and_squashes_made_outside_are_noticed() {
    let tasks =
        [("a", "touch a"), ("b", "echo 1 >b"), ("c", "echo 1 >c"), ("d after c", "touch d")];
    let world = after_night("", &tasks);
    world.git(&["merge", "-q", "auto/a"]);
    for branch in ["auto/b", "auto/c"] {
        world.git(&["merge", "-q", "--squash", branch]);
        world.commit(&[]);
    }
    world.commit(&[("c", "rewritten\n")]);
    assert_eq!(world.task("a")["state"], "landed");

    world.report();

    assert!(world.home.join("queue/landed/a.md").exists());

    let states = ["a", "b", "c", "d"].map(|id| world.task(id)["state"].clone());
    assert_eq!(states, ["landed", "landed", "landed", "done"]);
    world.cq(&["land", "d"]).exits(0);
    assert_eq!(read(&world.repo.join("c")), "rewritten\n");
}

#[test]
fn the_commits_of_a_landing_are_signed() {
    let world = after_night("", &[("a", "touch a")]);
    if !world.offer("ssh-keygen") {
        return skip("there is no ssh-keygen");
    }
    world.commit(&[("other", "")]);
    let key = world.root.join("key").display().to_string();
    Output::of(world.command("ssh-keygen").args(["-q", "-t", "ed25519", "-N", "", "-f", &key]))
        .exits(0);
    for (name, value) in
        [("gpg.format", "ssh"), ("user.signingKey", &key), ("commit.gpgSign", "true")]
    {
        world.git(&["config", name, value]);
    }
    world.cq(&["land", "a"]).exits(0);
    assert_has(&world.git(&["cat-file", "commit", "main"]), "BEGIN SSH SIGNATURE");
}
