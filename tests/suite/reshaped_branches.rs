//! The user merges, rebases, squashes and picks, and each task's change stays its own.

use serde_json::json;

use crate::github::{hosted, on_remote};
use crate::land::{after_night, files};
use crate::standing::commit_on;
use crate::trial::queue;
use crate::world::{Output, World, assert_has, assert_matches, read};

/// Runs in the user's checkout, and ends on `main`.
#[track_caller]
fn sh(world: &World, script: &str) {
    let script = format!("{script}\ngit switch -q main");
    Output::of(world.command("sh").args(["-ec", &script])).exits(0);
}

/// The files that each commit of `main` since `since` changes, oldest first.
fn landed_since(world: &World, since: &str) -> String {
    let log = world.git(&[
        "log",
        "--reverse",
        "--format=[%s]",
        "--name-status",
        &format!("{since}..main"),
    ]);
    log.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn stack() -> World {
    after_night("", &[("a", "echo a >a; touch junk"), ("b after a", "echo b >b")])
}

fn retry(world: &World, id: &str, step: &str) {
    world.step(id, step);
    world.cq(&["retry", id]).exits(0);
    world.cq(&["night"]).exits(0);
}

#[test]
fn the_same_lines_added_in_another_place_are_another_change() {
    let world = World::new();
    world.commit(&[("users.py", &"def one():\n  begin\n  end\n\n\n\n".repeat(2))]);
    let add_at = |line| format!("sed '{line}a\\\n  guard' users.py >new; mv new users.py");
    queue(&world, &[("a", &add_at(2)), ("b", &add_at(8))]);
    world.cq(&["night"]).exits(0);

    world.cq(&["land", "a"]).exits(0);

    assert_eq!(world.json(&["land", "--all"])["landed"], json!(["b"]));
    assert_eq!(read(&world.repo.join("users.py")).matches("guard").count(), 2);
}

#[test]
fn a_merge_that_was_only_tried_takes_nothing_out_of_the_change() {
    for merge in ["git merge -q auto/a", "git merge -q --squash auto/a; git commit -qm Try"] {
        let world = after_night("", &[("a", "touch feature")]);
        world.step("a", "touch doc");
        world.cq(&["retry", "a"]).exits(0);
        sh(&world, merge);
        world.cq(&["night"]).exits(0);
        sh(&world, "git reset -q --hard HEAD~");

        world.cq(&["land", "--all"]).exits(0);

        assert_eq!(files(&world, "main"), "doc feature", "{merge}");
    }
    let world = after_night("", &[("a", "touch feature")]);
    commit_on(&world, "a", "touch doc");
    world.git(&["merge", "-q", "auto/a~"]);
    world.report();
    sh(&world, "git reset -q --hard HEAD~");
    world.cq(&["land", "--all"]).exits(0);
    assert_eq!(files(&world, "main"), "doc feature");
}

#[test]
fn what_a_child_merged_from_the_base_is_not_its_own() {
    for (take_back, is_checked_first) in
        [("git revert --no-edit HEAD", false), ("git reset -q --hard HEAD~", true)]
    {
        let world = stack();
        world.commit(&[("mistake", "")]);
        sh(&world, "git switch -q auto/b; git merge -q --no-edit main");
        if is_checked_first {
            world.cq(&["check", "b"]).exits(0);
        }
        sh(&world, &format!("{take_back}; git gc -q --prune=now"));
        let before = world.git(&["rev-parse", "main"]);

        world.cq(&["land", "--all"]).exits(0);

        assert_eq!(landed_since(&world, &before), "[Task a] A a A junk [Task b] A b");
    }
}

#[test]
fn what_was_merged_from_one_base_is_not_the_tasks_own_on_another() {
    let world = after_night("", &[("a", "touch feature")]);
    world.git(&["branch", "release"]);
    world.commit(&[("mistake", "")]);
    sh(&world, "git switch -q auto/a; git merge -q --no-edit main");
    world.cq(&["config", "set", "base", "release"]).exits(0);
    world.cq(&["check", "a"]).exits(0);
    world.cq(&["config", "set", "base", "main"]).exits(0);
    sh(&world, "git reset -q --hard HEAD~");

    world.cq(&["land", "--all"]).exits(0);

    assert_eq!(files(&world, "main"), "feature");
}

#[test]
fn a_child_that_merged_the_base_can_be_undone_after_both_have_collected_garbage() {
    let world = stack();
    world.commit(&[("other", "")]);
    sh(&world, "git switch -q auto/b; git merge -q --no-edit main");
    world.cq(&["land", "--all"]).exits(0);
    world.cq(&["gc"]).exits(0);
    sh(&world, "git reflog expire --expire-unreachable=now --all; git gc -q --prune=now");

    world.cq(&["undo"]).exits(0);

    assert_eq!(world.json(&["land", "--all"])["landed"], json!(["a", "b"]));
    assert_eq!(files(&world, "main"), "a b junk other");
}

#[test]
fn a_parents_work_is_not_its_childs_after_a_rebase_or_a_squash() {
    for (reshape, subject) in [
        ("git rebase -q main auto/b", "Task b"),
        ("git switch -q auto/b; git reset -q --soft main~; git commit -qm Squashed", "Squashed"),
    ] {
        let world = stack();
        world.commit(&[("other", "")]);
        let before = world.git(&["rev-parse", "main"]);
        sh(&world, reshape);
        retry(&world, "a", "rm junk");

        world.cq(&["land", "--all"]).exits(0);

        assert_eq!(landed_since(&world, &before), format!("[Task a] A a [{subject}] A b"));
    }
}

#[test]
fn a_commit_by_hand_that_the_base_has_already_is_not_reversed_first() {
    let world = World::new();
    world.commit(&[("dump", "private\n"), ("kept", "")]);
    queue(&world, &[("a", "touch a")]);
    world.cq(&["night"]).exits(0);
    sh(&world, "git rm -q dump; git commit -q --amend --no-edit");
    sh(
        &world,
        "git switch -q auto/a; git rm -q dump; git commit -qm Purge; echo fixed >README.md; git commit -qam Fix",
    );
    sh(&world, "git cherry-pick auto/a");
    let before = world.git(&["rev-parse", "main"]);

    world.cq(&["land", "a"]).exits(0);

    assert_eq!(landed_since(&world, &before), "[Task a] A a");
}

#[test]
fn a_parent_that_was_squashed_with_its_child_has_landed() {
    for squash in ["git merge -q --squash auto/b", "$CQ land --all; git reset -q --soft HEAD~2"] {
        let world = after_night("", &[("a", "echo a >a"), ("b after a", "echo b >>a")]);
        sh(&world, &format!("CQ={}; {squash}; git commit -qm Both", env!("CARGO_BIN_EXE_cq")));
        assert_eq!(world.task("a")["standing"], "landed");

        world.cq(&["land", "b"]).exits(0);

        assert_eq!(world.task("a")["standing"], "landed");
    }
}

#[test]
fn a_landing_that_is_amended_or_picked_by_hand_has_landed() {
    let world = after_night("", &[("a", "touch a junk"), ("b", "echo b >README.md")]);
    world.cq(&["land", "a"]).exits(0);
    sh(&world, "git rm -q junk; git commit -q --amend -m 'Add a'");
    world.commit(&[("README.md", "mine\n")]);
    let later = "GIT_COMMITTER_DATE=\"$(($(date +%s) + 60)) +0000\"";
    sh(
        &world,
        &format!(
            "git cherry-pick auto/b || echo both >README.md; {later} git commit -qa --no-edit"
        ),
    );

    assert_eq!(["a", "b"].map(|id| world.task(id)["standing"].clone()), ["landed", "landed"]);

    world.report();
    sh(
        &world,
        "git switch -qc theirs main~3; touch theirs; git add -A; git commit -qm Theirs; git rebase -q theirs main",
    );
    assert_eq!(world.task("a")["standing"], "landed");
}

#[test]
fn commits_after_a_landing_are_named_and_never_collected() {
    let world = after_night("", &[("a", "touch a")]);
    world.cq(&["land", "a"]).exits(0);
    commit_on(&world, "a", "touch later");

    assert_has(&world.cq(&["land", "a"]).exits(1).stderr, "auto/a has changed since");
    assert_has(&world.cq(&["chat", "a"]).exits(2).stderr, "a has landed");

    world.cq(&["gc"]).exits(0);
    assert_eq!(files(&world, "auto/a"), "a later");
}

#[test]
fn a_child_lands_only_on_a_base_that_has_its_parent() {
    let (world, _mock) = hosted("");
    queue(&world, &[("a", "touch a"), ("b after a", "touch b"), ("c after a", "touch c")]);
    world.cq(&["night"]).exits(0);
    world.git(&["branch", "release"]);
    sh(
        &world,
        "git switch -q --detach; git merge -q --squash auto/a; git commit -qm Squashed; git push -q origin HEAD:main",
    );

    world.commit(&[("mine", "")]);
    assert_has(
        &world.cq(&["land", "b"]).exits(1).stderr,
        "has landed upstream but is not in your main; pull first",
    );
    sh(&world, "git reset -q --hard HEAD~");
    assert_has(&world.cq(&["land", "b"]).exits(0).stdout, "main was behind origin/main");
    assert_eq!(files(&world, "main"), "a b");

    world.cq(&["config", "set", "projects.shop.base", "release"]).exits(0);
    assert_has(
        world.task("c")["waiting"]["detail"].as_str().unwrap(),
        "has landed, but not on release",
    );
    world.cq(&["land", "c"]).exits(1);
}

#[test]
fn an_edit_to_a_pushed_branch_is_not_undone_by_cqs_own_push() {
    for edit in ["git rm -q junk; git commit -q --amend --no-edit", "git reset -q --hard HEAD~"] {
        let (world, _mock) = hosted("push = true");
        queue(&world, &[("a", "touch a")]);
        world.cq(&["night"]).exits(0);
        retry(&world, "a", "touch junk");
        let pushed = on_remote(&world, &["rev-parse", "auto/a"]);
        sh(
            &world,
            &format!(
                "git switch -q auto/a; {}",
                edit.replace("--no-edit", "--no-edit --allow-empty")
            ),
        );

        world.cq(&["night"]).exits(0);

        on_remote(&world, &["merge-base", "--is-ancestor", &pushed, "auto/a"]);
        assert_eq!(world.task("a")["standing"], "passed");
        world.cq(&["land", "--all"]).exits(0);
        assert_eq!([files(&world, "origin/auto/a"), files(&world, "main")], ["a", "a"]);
    }
}

#[test]
fn a_rejected_task_stays_rejected_when_its_branch_moves() {
    let world = after_night("", &[("a", "touch a"), ("b", "touch b")]);
    std::fs::create_dir_all(world.home.join("queue/failed")).unwrap();
    std::fs::rename(world.home.join("queue/done/a.md"), world.home.join("queue/failed/a.md"))
        .unwrap();
    world.cq(&["retry", "b"]).exits(0);
    world.cq(&["cancel", "b"]).exits(0);
    world.commit(&[("other", "")]);
    sh(&world, "git rebase -q main auto/a; git rebase -q main auto/b");

    assert_matches(&world.json(&["land", "--all"]), json!({"landed": [], "left_out": []}));
}

#[test]
fn nothing_is_built_on_a_parent_until_that_is_checked() {
    let world = after_night("", &[("a", "touch a"), ("b", "touch b")]);
    commit_on(&world, "a", "touch broken");
    commit_on(&world, "b", "touch mine");
    queue(&world, &[("c after a", "touch c"), ("d after b", "[ -e mine ] && touch d")]);

    world.cq(&["night"]).exits(1);

    assert_matches(&world.task("c"), json!({"waiting": {"reason": "dependency"}}));
    assert_eq!((world.calls("c"), &world.task("d")["outcome"]), (0, &json!("pass")));
}

#[test]
fn a_reworded_commit_that_was_tried_on_the_base_is_still_the_tasks() {
    let world = after_night("", &[("a", "touch feature")]);
    sh(&world, "git switch -q auto/a; git commit -q --amend -m 'Add the feature'");
    sh(&world, "git merge -q auto/a; git reset -q --hard ORIG_HEAD");
    commit_on(&world, "a", "touch fix");

    world.cq(&["land", "--all"]).exits(0);

    assert_eq!(files(&world, "main"), "feature fix");
}

#[test]
fn what_follows_a_merge_that_was_kept_lands_on_top_of_it() {
    let world = after_night("", &[("a", "touch a junk"), ("b", "touch b litter")]);
    world.step("a", "rm junk; echo more >a");
    world.cq(&["retry", "a"]).exits(0);
    commit_on(&world, "b", "rm litter");
    world.cq(&["check", "b"]).exits(0);
    sh(&world, "git merge -q auto/a; git merge -q --no-edit auto/b~");
    world.cq(&["night"]).exits(0);

    world.cq(&["land", "--all"]).exits(0);

    assert_eq!([files(&world, "main"), read(&world.repo.join("a"))], ["a b", "more\n"]);
}

#[test]
fn an_earlier_landing_of_a_task_is_not_its_new_work() {
    let world = after_night("", &[("a", "echo $n >a")]);
    world.cq(&["land", "a"]).exits(0);
    world.cq(&["retry", "a", "--fresh"]).exits(0);
    world.step("a", "echo $n >a; finish 'Once more.'");
    world.cq(&["night"]).exits(0);

    sh(
        &world,
        "GIT_COMMITTER_DATE=\"$(($(date +%s) + 60)) +0000\" git commit -q --amend --no-edit",
    );

    assert_eq!(world.json(&["land", "--all"])["landed"], json!(["a"]));
}

#[test]
fn a_childs_change_has_a_fixup_of_its_parent_but_not_the_parents_own_commits() {
    let world = stack();
    world.commit(&[("other", "")]);
    sh(
        &world,
        "git switch -q auto/b; echo fixed >a; git commit -qa --fixup auto/a; GIT_EDITOR=true git rebase -qi --autosquash main",
    );
    world.cq(&["land", "--all"]).exits(0);
    assert_eq!(read(&world.repo.join("a")), "fixed\n");

    let world = stack();
    commit_on(&world, "a", "touch debug");
    sh(&world, "git switch -q auto/b; git merge -q --no-edit auto/a");
    retry(&world, "a", "rm debug junk");
    world.cq(&["land", "--all"]).exits(0);
    assert_eq!(files(&world, "main"), "a b");
}

#[test]
fn a_published_branch_does_not_undo_the_work_that_it_has_dropped() {
    let (world, _mock) = hosted("push = true");
    queue(&world, &[("a", "touch a"), ("b after a", "touch b"), ("c", "touch c")]);
    world.cq(&["night"]).exits(0);
    let first_try = world.git(&["rev-parse", "auto/c"]);
    world.cq(&["retry", "b"]).exits(0);
    world.cq(&["edit", "b", "--set", "after="]).exits(0);
    world.cq(&["night"]).exits(0);
    sh(&world, &format!("{} land a; git push -q origin main", env!("CARGO_BIN_EXE_cq")));
    retry(&world, "c", "touch worse");
    sh(&world, &format!("git switch -qC auto/c {first_try}; git commit -q --amend -m 'Add c'"));
    world.cq(&["night"]).exits(0);
    let before = world.git(&["rev-parse", "main"]);

    world.cq(&["land", "--all"]).exits(0);

    assert_eq!(landed_since(&world, &before), "[Task b] A b [Add c] A c");
}
