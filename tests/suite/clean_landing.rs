//! What a landing leaves in the base's history, and taking it back.

use serde_json::json;

use crate::land::{after_night, files, open};
use crate::pull_requests::LEAK;
use crate::standing::commit_on;
use crate::trial::queue;
use crate::world::{Output, World, assert_has, assert_matches, read, write};

/// Each commit since the world's first, newest first.
fn log(world: &World) -> String {
    assert_eq!(world.git(&["rev-list", "--merges", "main"]), "");
    let all = world.git(&["log", "--format=%an: %s", "main"]);
    all.rsplit_once('\n').map_or("", |(later, _first)| later).into()
}

fn history(world: &World) -> String {
    world.git(&["log", "--patch", "main"])
}

fn retry_and_land(world: &World, id: &str) {
    world.cq(&["retry", id]).exits(0);
    world.cq(&["run", id]).exits(0);
    world.cq(&["land", id]).exits(0);
}

fn paste(world: &World, command: &str) -> Output {
    Output::of(world.command("sh").env_remove("CQ_HOME").current_dir("/").args(["-c", command]))
}

fn land_for_undo(world: &World, id: &str) -> String {
    world.json(&["land", id])["moved"][0]["undo"].as_str().unwrap().into()
}

#[test]
fn a_conflict_that_a_retry_resolved_leaves_no_trace() {
    let world = after_night("", &[("a", "echo a >README.md"), ("b", "echo b >README.md")]);
    world.cq(&["land", "a"]).exits(0);
    assert_matches(
        &world.task("b"),
        json!({"standing": "clashing", "clash": {"reason": "conflict"}}),
    );
    world.step("b.2", "grep -q '<<<<<<<' README.md && echo both >README.md");

    retry_and_land(&world, "b");

    assert_eq!(log(&world), "Test User: Task b\nTest User: Task a");
    assert_eq!(read(&world.repo.join("README.md")), "both\n");
    assert!(!history(&world).contains("<<<<<<<"));
}

#[test]
fn a_secret_lands_only_when_allowed_and_one_that_was_removed_never() {
    let world = after_night("", &[("a", LEAK), ("b", &LEAK.replace("settings", "sample"))]);
    assert_has(&world.cq(&["land", "a"]).exits(1).stderr, "it is flagged `secret`");
    world.step("a.2", "echo 'key = $KEY' >settings.ini");

    retry_and_land(&world, "a");

    assert!(!history(&world).contains("ghp_"));
    world.cq(&["land", "b", "--allow-secret"]).exits(0);
    assert_eq!(files(&world, "main"), "sample.ini settings.ini");
}

#[test]
fn a_commit_that_was_dropped_from_the_base_stays_dropped() {
    for is_retried in [true, false] {
        let world = World::new();
        world.commit(&[("mistake", "")]);
        queue(&world, &[("a", "echo $n >a")]);
        world.cq(&["night"]).exits(0);
        world.git(&["reset", "-q", "--hard", "HEAD~"]);

        if is_retried {
            retry_and_land(&world, "a")
        } else {
            drop(world.cq(&["land", "a"]).exits(0))
        }

        assert_eq!([log(&world), files(&world, "main")], ["Test User: Task a", "a"]);
    }
}

#[test]
fn commits_by_hand_keep_their_authors() {
    let world = after_night("", &[("a", "touch a"), ("b", &format!("touch b; {LEAK}"))]);
    world.commit(&[("other", "")]);
    let as_ann = "export GIT_AUTHOR_NAME=Ann GIT_AUTHOR_EMAIL=ann@example.com";
    commit_on(&world, "a", &format!("{as_ann}; echo more >a"));
    commit_on(&world, "b", &format!("{as_ann}; rm settings.ini"));

    world.cq(&["land", "--all"]).exits(0);

    assert_eq!(
        log(&world),
        "Test User: Task b\nAnn: By hand\nTest User: Task a\nTest User: A commit of the user's"
    );
    assert_has(&world.git(&["log", "-1", "--format=%b"]), "Co-authored-by: Ann <ann@example.com>");
    assert!(!history(&world).contains("ghp_"));
}

#[test]
fn conflict_markers_that_the_user_committed_do_not_land() {
    let world = after_night("", &[("a", "echo a >README.md")]);
    world.commit(&[("README.md", "user\n")]);
    commit_on(&world, "a", "git merge -q main || :");

    assert_has(&world.cq(&["land", "a"]).exits(1).stderr, "README.md holds conflict markers");

    commit_on(&world, "a", "echo both >README.md");
    world.cq(&["land", "a"]).exits(0);
    assert_eq!(read(&world.repo.join("README.md")), "both\n");
    assert!(!history(&world).contains("<<<<<<<") && !log(&world).is_empty());
}

#[test]
fn undo_moves_only_the_base_whatever_is_checked_out() {
    let world = after_night("", &[("a", "touch a")]);
    let undo = land_for_undo(&world, "a");
    world.git(&["switch", "-qc", "other"]);
    world.commit(&[("mine", "")]);

    assert_has(&paste(&world, &undo).exits(0).stdout, "Back in done/: a");

    assert_eq!([files(&world, "main"), files(&world, "other")], ["", "a mine"]);
    assert!(world.home.join("queue/done/a.md").exists());
    assert_eq!(files(&world, "auto/a"), "a");
}

#[test]
fn an_undo_that_is_pasted_too_late_changes_nothing() {
    let world = after_night("", &[("a", "touch a"), ("b", "touch b")]);
    let refuses = |undo: &str, why: &str| {
        let before = world.git(&["rev-parse", "main"]);
        assert_has(&paste(&world, undo).exits(1).stderr, why);
        assert_eq!(world.git(&["rev-parse", "main"]), before);
    };
    let first = land_for_undo(&world, "a");
    paste(&world, &first).exits(0);
    let again = land_for_undo(&world, "a");
    refuses(&first, "has been undone already");

    let second = land_for_undo(&world, "b");
    refuses(&again, "undo the later landing first");
    world.commit(&[("mine", "")]);
    refuses(&second, "main has gained commits since that landing");
    world.git(&["reset", "-q", "--hard", "HEAD~"]);
    write(&world.repo.join("b"), "edited\n");
    refuses(&second, "overwritten");
    world.git(&["checkout", "-q", "b"]);
    world.git(&["init", "-q", "--bare", "../origin.git"]);
    world.git(&["remote", "add", "origin", "../origin.git"]);
    world.git(&["push", "-q", "origin", "main:release"]);
    refuses(&second, "that landing is in origin/release");
}

#[test]
fn undo_keeps_the_commits_of_a_task_that_is_no_more() {
    let world = after_night("", &[("a", "touch a"), ("b", "touch b")]);
    world.cq(&["land", "--all"]).exits(0);
    world.cq(&["gc"]).exits(0);
    world.cq(&["rm", "b"]).exits(0);

    let undone = world.json(&["undo", "a"]);

    assert_eq!((&undone["tasks"], files(&world, "main").as_str()), (&json!(["a"]), ""));
    assert_eq!(files(&world, undone["kept"].as_str().unwrap()), "a b");
    assert!(std::path::Path::new(&open(&world, "a")).join("a").exists());
}

#[test]
fn a_landing_waits_for_a_git_operation_that_is_under_way() {
    let world = after_night("", &[("a", "touch a")]);
    world.commit(&[("mine", "")]);
    world.git(&["revert", "--no-commit", "HEAD"]);

    assert_has(&world.cq(&["land", "a"]).exits(1).stderr, "another git operation is under way");

    assert!(world.repo.join(".git/MERGE_MSG").exists());
}
