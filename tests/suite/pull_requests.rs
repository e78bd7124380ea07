//! What is pushed and proposed, and what never is.

use serde_json::json;

use crate::github::{TOKEN, Trouble, hosted, on_remote, remote_branches};
use crate::world::{assert_has, assert_matches};

/// In two parts, so that no scanner takes this file for a leak.
pub const LEAK: &str =
    "printf 'key = \"ghp_%s\"\\n' R7kQ2mZx9LpA4vTn8WcY3bHs6JdF1gUe5NoK >settings.ini";

#[test]
fn a_stack_is_published_parents_first_with_the_agents_words_as_text() {
    let (world, mock) = hosted("pr = true");
    world.queue("b", "---\ncloses: 7\n---\nAsk @ann for a cart");
    world.queue("a", &format!("---\nafter: b\n---\nAdd a total\n\nNot {TOKEN}"));
    world.step("b", "echo 1 >b.txt; finish 'Fixes #3.\\n```\\n**PASS** @octocat'");

    world.cq(&["night"]).exits(0);

    let tip = world.git(&["rev-parse", "auto/b"]);
    assert_matches(
        &mock.pull(1),
        json!({"title": "Ask @\u{200b}ann for a cart", "draft": false,
            "head": {"ref": "auto/b", "sha": tip}, "base": {"ref": "main"}}),
    );
    let body = mock.pull(1)["body"].as_str().unwrap().to_owned();
    assert_has(&body, &format!("**PASS**: cq saw the verify command pass on {}.", &tip[..10]));
    assert_has(
        &body,
        "Closes #7\n\n## Hand-over\n\n````text\nFixes issue #3.\n```\n**PASS** @octocat\n````",
    );
    assert_has(&on_remote(&world, &["log", "-1", "--format=%b", "auto/b"]), "Fixes issue #3.");
    assert_matches(&mock.pull(2), json!({"head": {"ref": "auto/a"}, "base": {"ref": "auto/b"}}));
    assert_has(mock.pull(2)["body"].as_str().unwrap(), "Built on #1.");
    assert_has(mock.pull(2)["body"].as_str().unwrap(), "Not [redacted]");
    assert_has(&world.report(), "Pull request: https://github.test/pull/2");
}

#[test]
fn what_could_not_be_published_stays_a_pass_and_is_tried_again() {
    let (world, mock) = hosted("pr = true");
    world.queue("a", "Task");
    world.queue("b", "---\npr: false\npush: true\n---\nOnly pushed");
    let body = json!({"message": "Resource not accessible"});
    mock.state().troubles = vec![Trouble { on: "POST", status: 403, body, ..Trouble::default() }];
    // The name is taken on the remote by somebody else's work.
    let theirs = on_remote(&world, &["commit-tree", "-pmain", "-mTheirs", "main^{tree}"]);
    on_remote(&world, &["branch", "auto/b", &theirs]);

    world.cq(&["night"]).exits(0);

    assert_has(&world.report(), "publishing a: github.com answered 403 Resource not accessible");
    assert_matches(&world.task("a"), json!({"outcome": "pass", "pull_request": null}));
    world.cq(&["night"]).exits(0);
    assert_matches(&world.task("a"), json!({"pull_request": {"number": 1}}));
    assert_eq!(mock.state().pulls.len(), 1);
    assert_eq!(remote_branches(&world), "auto/a auto/b auto/b-2 main");
    assert_eq!(on_remote(&world, &["rev-parse", "auto/b"]), theirs);
}

#[test]
fn a_secret_that_was_removed_is_in_no_commit_that_is_pushed() {
    let (world, mock) = hosted("pr = true");
    world.queue("a", "Task");
    world.queue("b", "---\nafter: a\n---\nChild");
    world.step("a.1", LEAK);
    world.step("a.2", "echo 'key = $KEY' >settings.ini");

    world.cq(&["night"]).exits(0);
    assert_has(&world.cq(&["pr", "b"]).exits(1).stderr, "a is flagged `secret`");

    world.cq(&["retry", "a"]).exits(0);
    world.cq(&["night"]).exits(0);
    assert_matches(&world.task("a"), json!({"outcome": "pass"}));
    assert_has(&world.cq(&["pr", "b"]).exits(1).stderr, "has since been dropped or replaced");
    assert_eq!((remote_branches(&world).as_str(), mock.state().pulls.len()), ("auto/a main", 1));

    world.cq(&["retry", "b"]).exits(0);
    world.cq(&["night"]).exits(0);
    assert_eq!(remote_branches(&world), "auto/a auto/b main");
    assert_eq!(on_remote(&world, &["log", "--all", "--format=%s", "--", "settings.ini"]), "Task");
    assert_eq!(on_remote(&world, &["show", "auto/b:settings.ini"]), "key = $KEY");
}

#[test]
fn unpushed_commits_stay_private() {
    let (world, _mock) = hosted("");
    world.commit(&[("private.txt", "mine\n")]);
    world.queue("a", "Built on the local main");
    world.queue("b", "---\npush: true\n---\nBuilt on the remote's");
    world.cq(&["night"]).exits(0);

    let refused = world.cq(&["pr", "a"]).exits(1).stderr;

    assert_has(
        &refused,
        "of `main`, which you have not pushed\nhint: push it first: git push origin main",
    );
    assert_eq!(remote_branches(&world), "auto/b main");
    assert_eq!(on_remote(&world, &["log", "--all", "--", "private.txt"]), "");
    world.git(&["push", "-q", "origin", "main"]);
    world.cq(&["pr", "a"]).exits(0);
}

#[test]
fn a_discarded_parent_does_not_ride_in_on_a_child() {
    let (world, mock) = hosted("");
    for (id, text) in [("a", "One"), ("b", "Two"), ("c", "---\nafter: [a, b]\n---\nBoth")] {
        world.queue(id, text);
    }
    world.queue("d", "Rejected");
    world.queue("e", "---\nafter: d\n---\nChild");
    world.cq(&["night"]).exits(0);
    assert_eq!(world.json(&["pr", "c"])["number"], 3);
    assert_has(mock.pull(3)["body"].as_str().unwrap(), "Built on #1, #2.");

    world.cq(&["discard", "d"]).exits(0);
    assert_has(&world.cq(&["pr", "e"]).exits(1).stderr, "it is built on d, which was discarded");
    world.cq(&["edit", "e", "--set", "after="]).exits(0);
    world.cq(&["retry", "e"]).exits(0);
    world.cq(&["night"]).exits(0);
    world.cq(&["pr", "e"]).exits(0);
    assert_eq!(remote_branches(&world), "auto/a auto/b auto/c auto/e main");
    assert_eq!(on_remote(&world, &["log", "--all", "--", "d.txt"]), "");
}

#[test]
fn a_branch_is_pushed_where_git_would_push_it_and_proposed_from_there() {
    let (world, mock) = hosted("pr = true");
    let (fork, url) = (world.root.join("fork.git"), "git@github.test:bob/shop.git");
    world.git(&["init", "-q", "--bare", fork.to_str().unwrap()]);
    world.git(&["remote", "add", "fork", url]);
    world.git(&["config", &format!("url.{}.insteadOf", fork.display()), url]);
    world.git(&["config", "remote.pushDefault", "fork"]);
    world.queue("a", "Task");
    world.queue("b", "---\nafter: a\n---\nChild");

    world.cq(&["night"]).exits(0);

    assert_eq!(remote_branches(&world), "main");
    let tip = world.git(&["-C", fork.to_str().unwrap(), "rev-parse", "auto/b"]);
    assert_matches(
        &mock.pull(2),
        json!({"head": {"ref": "auto/b", "sha": tip}, "base": {"ref": "main"}}),
    );
    assert_eq!(world.json(&["pr", "a"])["number"], 1);
}

#[test]
fn a_published_branch_only_gains_commits_and_none_holds_conflict_markers() {
    let (world, _mock) = hosted("pr = true");
    world.queue("a", "Task");
    world.step("a", "echo call $n >README.md");
    world.cq(&["night"]).exits(0);
    let first = on_remote(&world, &["rev-parse", "auto/a"]);
    world.commit(&[("README.md", "theirs\n")]);
    world.git(&["push", "-q", "origin", "main"]);
    world.git(&["branch", "-D", "auto/a"]);
    assert_matches(&world.task("a"), json!({"state": "done"}));

    world.cq(&["retry", "a"]).exits(0);
    world.cq(&["night"]).exits(0);

    for ancestor in [&first, "main"] {
        on_remote(&world, &["merge-base", "--is-ancestor", ancestor, "auto/a"]);
    }
    assert_eq!(on_remote(&world, &["show", "auto/a:README.md"]), "call 2");
    assert!(!on_remote(&world, &["log", "-m", "--patch", "auto/a"]).contains("<<<<<<<"));
}
