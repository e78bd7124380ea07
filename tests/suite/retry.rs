//! Sending work back: retry, discard and chat.

use std::path::Path;

use serde_json::json;

use crate::land::{after_night, files, open};
use crate::trial::PAIR_CLASHES;
use crate::world::{World, assert_has, assert_matches, read, write};

fn session(world: &World, call: &str) -> String {
    let args = world.recorded(&format!("{call}.args"));
    let mut rest = args.lines().skip_while(|it| !["--session-id", "--resume"].contains(it));
    rest.nth(1).unwrap().to_owned()
}

#[test]
fn a_retry_carries_on_in_the_conversation_and_resolves_a_conflict() {
    let world = after_night("", &[("a", "echo a >README.md"), ("b", "echo b >README.md")]);
    world.step("b.2", "grep -q '^<<<<<<<' README.md && echo a and b >README.md");
    let dir = open(&world, "b");
    assert_has(&world.cq(&["retry", "b", "--note", "Keep both"]).exits(0).stdout, "Land a before");
    assert!(!Path::new(&dir).exists());
    world.cq(&["land", "a"]).exits(0);

    world.cq(&["night"]).exits(0);

    assert_eq!(session(&world, "b.2"), session(&world, "b.1"));
    assert_has(&world.recorded("b.2.prompt"), "Keep both");
    assert_has(&world.recorded("b.2.prompt"), "conflict markers: `README.md`");
    world.cq(&["land", "--all"]).exits(0);
    assert_eq!(read(&world.repo.join("README.md")), "a and b\n");
}

#[test]
fn a_retry_is_told_what_the_trial_merge_saw() {
    let world = after_night(PAIR_CLASHES, &[("a", "touch x"), ("b", "touch y")]);
    world.step("b.2", "test -e x && mv y z");
    world.cq(&["land", "a"]).exits(0);
    world.cq(&["retry", "b"]).exits(0);

    world.cq(&["run", "b"]).exits(0);

    assert_has(&world.recorded("b.2.prompt"), "x and y disagree");
    assert_matches(&world.task("b"), json!({"outcome": "pass", "fix_rounds": 0}));
}

#[test]
fn a_fresh_retry_starts_over_and_keeps_the_old_tip() {
    let world = after_night("", &[("a", "touch try-$n")]);
    let old = world.git(&["rev-parse", "auto/a"]);
    world.cq(&["retry", "a", "--fresh"]).exits(0);

    world.cq(&["night"]).exits(0);

    assert_ne!(session(&world, "a.2"), session(&world, "a.1"));
    assert_eq!(files(&world, "auto/a"), "try-2");
    assert_eq!(world.git(&["for-each-ref", "--format=%(objectname)", "refs/cq/saved"]), old);
}

#[test]
fn a_discard_holds_descendants_until_a_retry() {
    let world = after_night("", &[("a", "touch a"), ("b after a", "touch b")]);
    world.queue("c", "---\nafter: b\n---\nTask");

    assert_has(&world.cq(&["discard", "a"]).exits(0).stdout, "Held until then: b, c");

    assert_matches(&world.task("a"), json!({"state": "failed", "outcome": "discarded"}));
    assert_matches(&world.task("b"), json!({"state": "done", "waiting": {"reason": "dependency"}}));
    assert_has(&world.cq(&["land", "b"]).exits(1).stderr, "`cq retry a`");
    assert_eq!(world.json(&["land", "--all"])["landed"], json!([]));
    assert_eq!(world.cq(&["night", "--json"]).json()["integration"], json!([]));
    assert_eq!((world.calls("c"), files(&world, "auto/a")), (0, "a".into()));

    world.cq(&["retry", "a"]).exits(0);
    world.cq(&["run", "a"]).exits(0);
    assert_eq!(world.json(&["land", "--all"])["landed"], json!(["a", "b"]));
}

#[test]
fn no_file_in_an_opened_worktree_is_lost() {
    let world = after_night("", &[("a", "echo .env >.gitignore")]);
    let dir = open(&world, "a");
    let (edit, ignored) = (Path::new(&dir).join("edit"), Path::new(&dir).join(".env"));
    write(&edit, "mine");
    write(&ignored, "KEY=1");

    assert_has(&world.cq(&["retry", "a", "--fresh"]).exits(1).stderr, "has uncommitted edits");
    world.cq(&["discard", "a"]).exits(0);
    assert_eq!(read(&edit), "mine");

    std::fs::remove_file(&edit).unwrap();
    world.cq(&["retry", "a"]).exits(0);
    world.cq(&["night"]).exits(0);
    assert_eq!(world.task("a")["outcome"], "pass");
    assert_eq!((open(&world, "a"), read(&ignored)), (dir, "KEY=1".into()));
}

#[test]
fn a_chat_resumes_the_session_and_its_edits_land() {
    let mut world = after_night("", &[("a", "touch a")]);
    world.step("none", "touch chatted; exit 0");
    world.env.push(("ANTHROPIC_API_KEY".into(), "dummy-key-for-a-test".into()));

    let chat = world.cq(&["chat", "a"]).exits(0);

    assert_has(&chat.stdout, "`cq check a` checks it again");
    assert_eq!(world.recorded("none.1.args"), format!("--resume\n{}\n", session(&world, "a.1")));
    assert!(!world.recorded("none.1.env").contains("ANTHROPIC_API_KEY"));
    world.cq(&["land", "a"]).exits(0);
    assert_eq!(files(&world, "main"), "a chatted");
}

#[test]
fn an_agent_that_finds_sessions_by_folder_chats_in_its_old_slot() {
    let world = after_night("", &[("a", "touch a; pwd >$FAKE_DIR/began")]);
    world.cq(&["config", "set", "providers.claude.path", "claude"]).exits(0);
    world.cq(&["config", "set", "providers.claude.kind", "gemini"]).exits(0);
    world.step("none", "pwd >chatted; exit 0");

    world.cq(&["chat", "a"]).exits(0);

    assert_eq!(world.git(&["show", "auto/a:chatted"]) + "\n", read(&world.fake().join("began")));
    world.queue("b", "---\nprovider: agent\n---\nTask");
    world.cq(&["night"]).exits(0);
}

#[test]
fn what_has_not_finished_is_refused_with_the_next_command() {
    let world = World::new();
    world.queue("a", "Task");
    for (command, hint) in
        [("retry", "run"), ("discard", "rm"), ("land", "show"), ("diff", "show"), ("chat", "retry")]
    {
        assert_has(&world.cq(&[command, "a"]).exits(2).stderr, &format!("hint: cq {hint} a"));
    }
}
