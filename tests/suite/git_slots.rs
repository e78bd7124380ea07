//! Slots: whatever a run or a crash did to one, no edit is lost and a reset is a fresh clone.

use std::fs;

use cq::domain::object_id::TreeId;
use cq::system::git::{Keep, Repo, Worktree};

use crate::git::{Case, assert_says, sh};

const NOTHING: &Keep = &Keep { patterns: Vec::new(), paths: Vec::new() };
const LIST: &str = "find . -path ./.git -prune -o -print | sort | tr '\\n' ' '; cat hello.txt";
const PRISTINE: &str = ". ./docs ./docs/guide.txt ./hello.txt ./src ./src/lines.txt hello";

/// The snapshot's difference from `main`, as in `M hello.txt, A new.txt`.
#[track_caller]
fn saved(case: &Case, slot: &Worktree, leave_out: &Keep) -> String {
    let tree = slot.snapshot(leave_out).unwrap().tree;
    let changes = case.sh(&format!("git diff --no-renames --name-status main {tree}"));
    changes.replace('\t', " ").replace('\n', ", ")
}

#[test]
fn edits_are_saved_and_undone_whatever_the_run_did_to_git() {
    let case = Case::plain();
    case.sh("echo '*.log' >.git/info/exclude");
    let base = case.id("main");
    let slot = case.slot("work");
    let edited = "M hello.txt";
    for (script, expected) in [
        ("echo HELLO >hello.txt", edited),
        (
            "echo x >hello.txt; git commit -qam x; git checkout -qb other; echo y >y",
            "M hello.txt, A y",
        ),
        ("git update-index --skip-worktree hello.txt; echo x >hello.txt", edited),
        ("git update-index --assume-unchanged hello.txt; echo x >hello.txt", edited),
        ("echo junk >$(git rev-parse --git-path index); echo x >hello.txt", edited),
        (
            "touch $(git rev-parse --git-path index.lock --git-path HEAD.lock); echo x >hello.txt",
            edited,
        ),
        ("git rm -rq --cached .; echo x >hello.txt", edited),
        ("rm .git; echo x >hello.txt", edited),
        ("rm .git; git init -q; echo x >hello.txt", edited),
        ("echo 'gitdir: ../../plain/.git' >.git; echo x >hello.txt", edited),
        ("rm -r $(git rev-parse --git-dir); echo x >hello.txt", edited),
        ("touch a.log b.log; git add -f a.log", "A a.log"),
        ("git init -q src; echo x >src/x", "A src/x"),
        ("mkdir -p a/b empty; echo x >a/b/x; chmod 0 a/b/x a/b; chmod 500 a src", "A a/b/x"),
        ("rm hello.txt; mkdir hello.txt; touch hello.txt/x", "D hello.txt, A hello.txt/x"),
        ("rm -r docs; touch docs", "A docs, D docs/guide.txt"),
        ("mv docs moved; ln -s moved docs", "A docs, D docs/guide.txt, A moved/guide.txt"),
        ("git init -q a; git init -q a/b; touch a/x a/x.log a/b/y", "A a/b/y, A a/x"),
    ] {
        sh(slot.path(), script);
        assert_eq!(saved(&case, &slot, NOTHING), expected, "{script}");
        slot.reset(&base, NOTHING).unwrap();
        assert_eq!(sh(slot.path(), LIST), PRISTINE, "{script}");
        // A check slot is reset with no snapshot before it.
        sh(slot.path(), &script.replace("other", "another"));
        slot.reset(&base, NOTHING).unwrap();
        assert_eq!(sh(slot.path(), LIST), PRISTINE, "{script}");
        assert_eq!(sh(slot.path(), "git status -sb"), "## HEAD (no branch)", "{script}");
    }
    assert_eq!(case.sh("git status -s; git rev-parse HEAD; git fsck --no-dangling"), *base);
}

#[test]
fn a_quick_edit_that_keeps_a_files_size_is_seen_in_a_small_and_a_large_checkout() {
    for count in [1, 1000] {
        let case = Case::plain();
        let base = case.commit(&format!("for n in $(seq {count}); do echo a >f$n; done"));
        let slot = case.slot("check");
        slot.reset(&base, NOTHING).unwrap();
        sh(slot.path(), "touch hello.txt");
        assert_eq!(slot.rewritten().unwrap(), [""; 0]);

        sh(slot.path(), "echo b >f1");

        assert_eq!(slot.rewritten().unwrap(), ["f1"], "{count}");
    }
}

#[test]
fn the_index_that_a_run_sees_has_its_checksum() {
    use sha1::Digest;
    let case = Case::plain();
    let (base, slot) = (case.id("main"), case.slot("work"));
    slot.reset(&base, NOTHING).unwrap();
    sh(slot.path(), "echo new >new");
    saved(&case, &slot, NOTHING);

    let index =
        std::fs::read(sh(slot.path(), "git rev-parse --path-format=absolute --git-path index"))
            .unwrap();

    let (content, checksum) = index.split_at(index.len() - 20);
    assert_eq!(checksum, &sha1::Sha1::digest(content)[..]);
}

#[test]
fn a_nested_repository_is_committed_as_files_and_its_config_never_runs() {
    let case = Case::build("nested-repo").unwrap();
    let slot = case.slot("work");
    sh(
        slot.path(),
        "sh make-nested.sh; cd nested; echo '* filter=f' >.gitattributes
        git config filter.f.clean \"touch $PWD/../../ran; cat\"; echo y >x.txt",
    );
    let note =
        "`nested/` is a git repository of its own: its files are committed, its history is not";
    assert_eq!(slot.snapshot(NOTHING).unwrap().remarks.notes, [note]);
    assert_eq!(saved(&case, &slot, NOTHING), "A nested/.gitattributes, A nested/x.txt");
    assert!(!case.top.join("slots/ran").exists());
}

#[test]
fn a_name_that_git_refuses_is_reported() {
    let case = Case::plain();
    let slot = case.slot("work");
    sh(slot.path(), "mkdir 'src/git~1'; touch 'src/git~1/x' kept");
    assert!(slot.snapshot(NOTHING).unwrap().remarks.incomplete);
    assert_eq!(saved(&case, &slot, NOTHING), "A kept");
}

#[test]
fn kept_paths_survive_a_reset_and_are_never_staged() {
    let case = Case::plain();
    let base = case.commit("mkdir src/target; echo a >src/target/old.rs");
    let slot = case.slot("work");
    sh(
        slot.path(),
        "mkdir made; touch made/x 'gen [1].py'; touch hello.txt; echo x >docs/guide.txt",
    );
    let made = slot.untracked().unwrap();
    assert_eq!(made, ["gen [1].py", "made/"]);
    assert_eq!(slot.rewritten().unwrap(), ["docs/guide.txt"]);

    let keep = Keep { patterns: vec!["target".into(), ".venv".into()], paths: made };
    sh(
        slot.path(),
        "mkdir -p target new/.venv src/target/.venv
        touch target/x new/.venv/x new/y src/target/.venv/x src/target/new.rs 'gen 1.py'
        echo b >src/target/old.rs; git add -A",
    );
    let expected =
        "M docs/guide.txt, A gen 1.py, A new/y, A src/target/new.rs, M src/target/old.rs";
    assert_eq!(saved(&case, &slot, &keep), expected);
    sh(slot.path(), "touch src/target/junk.o");
    slot.reset(&base, &keep).unwrap();
    let left = ["gen [1].py", "made/", "new/", "src/target/.venv/", "target/"];
    assert_eq!(slot.untracked().unwrap(), left);
}

#[test]
fn switching_gives_the_files_of_a_fresh_checkout() {
    let case = Case::plain();
    let (slot, base) = (case.slot("check"), case.id("main"));
    for script in [
        "rm -r docs hello.txt; echo file >docs; mkdir hello.txt; echo x >hello.txt/x",
        "mv src lib; ln -s lib src; touch ':(glob)*'",
        "rm -r src; chmod +x hello.txt",
        "for n in $(seq 40); do echo $n >docs/$n; done",
    ] {
        let commit = case.commit(script);
        for commit in [&commit, &base] {
            slot.switch(commit).unwrap();
            let list =
                "find . -name .git -prune -o -print | sort; git status -s; git rev-parse HEAD";
            let by_git = case.sh(&format!("git reset -q --hard {commit}; {list}"));
            assert_eq!(sh(slot.path(), list), by_git, "{script}");
        }
    }
}

#[test]
fn a_large_tree_is_saved_whole() {
    let case = Case::plain();
    let slot = case.slot("work");
    let script = "mkdir many; seq -f many/%0200g 1200 | xargs touch";
    sh(slot.path(), script);
    let by_git = case.sh(&format!("{script}; git add -A; git write-tree"));
    assert_eq!(*slot.snapshot(NOTHING).unwrap().tree, by_git);
}

#[test]
fn new_attributes_apply_to_files_that_did_not_change() {
    let case = Case::plain();
    let (slot, base) = (case.slot("check"), case.id("main"));
    sh(slot.path(), "touch made-by-setup");
    slot.switch(&case.commit("echo '*.txt text eol=crlf' >.gitattributes")).unwrap();
    assert_eq!(fs::read(slot.path().join("hello.txt")).unwrap(), b"hello\r\n");
    assert_eq!(slot.untracked().unwrap(), ["made-by-setup"]);
    slot.reset(&base, NOTHING).unwrap();
    assert_eq!(fs::read(slot.path().join("hello.txt")).unwrap(), b"hello\n");
}

#[test]
fn a_deleted_folder_is_never_saved_as_a_deletion_of_everything() {
    let case = Case::plain();
    let slot = case.slot("work");
    for script in ["rm -r work", "rm -r work; mkdir work", "rm -r work; ln -s ../plain work"] {
        sh(&case.top.join("slots"), script);
        assert_says(slot.snapshot(NOTHING), "was deleted");
        case.sh("touch mine");
        slot.reset(&case.id("main"), NOTHING).unwrap();
        assert_eq!(sh(slot.path(), LIST), PRISTINE);
        assert_eq!(case.sh("git status -s"), "?? mine");
    }
    assert_says(Worktree::open(&case.repo(), &case.dir), "not cq's");
}

#[test]
fn opening_heals_a_slot_and_keeps_its_edits() {
    for case in ["plain", "reftable"].into_iter().filter_map(Case::build) {
        let path = case.slot("work").path().to_owned();
        let record = sh(&path, "git rev-parse --absolute-git-dir");
        for (damage, holds_work) in [
            ("rm -r $R", true),
            ("rm $R/gitdir", true),
            (": >$R/HEAD", true),
            ("echo /elsewhere >$R/commondir", true),
            ("touch $R/HEAD.lock $R/index.lock work.state/cq-index.lock", true),
            ("echo junk >work.state/cq-index", true),
            ("rm work.state/cq-index $R/index", true),
            ("rm -r work", false),
            ("rm -r work; mkdir work", false),
            ("rm work.state/cq-commit work/docs/guide.txt", false),
            (
                "rm -r work work.state $R/*; mkdir -p work.state/scratch; git -C $R/../.. branch ${R##*/}",
                false,
            ),
        ] {
            sh(&case.top.join("slots"), &format!("R='{record}'; echo x >work/hello.txt; {damage}"));
            let slot = Worktree::open(&case.repo(), &path).unwrap();
            assert_eq!(slot.is_new(), !holds_work, "{damage}");
            if holds_work {
                assert_eq!(saved(&case, &slot, NOTHING), "M hello.txt", "{damage}");
            } else {
                assert_says(slot.snapshot(NOTHING), "no finished checkout");
            }
            slot.reset(&case.id("main"), NOTHING).unwrap();
            assert_eq!(sh(&path, &format!("git status -s; {LIST}")), PRISTINE, "{damage}");
        }
        case.slot("work").remove().unwrap();
        let left = "git fsck --no-dangling; git branch; find ../slots .git/worktrees -mindepth 1";
        assert_eq!(case.sh(left), "* main");
    }
}

#[test]
fn submodules_are_filled_reset_and_their_edits_rescued() {
    let case = Case::build("submodule").unwrap();
    let (repo, base, slot) = (case.repo(), case.id("main"), case.slot("work"));
    let lib = slot.path().join("vendor/lib");
    assert_eq!(sh(&lib, LIST), PRISTINE);
    assert_eq!(sh(slot.path(), "git status -s"), "");

    sh(&lib, "echo edited >hello.txt; rm .git; git init -q; git add -A
        git -c user.name=N -c user.email=n@example.com commit -qm x; echo '* filter=f' >.gitattributes
        git config filter.f.clean \"touch $PWD/../../../ran; cat\"; touch hello.txt");
    let snapshot = slot.snapshot(NOTHING).unwrap();
    assert_eq!((snapshot.tree, snapshot.remarks.incomplete), (repo.tree_of(&base).unwrap(), true));
    let patch = snapshot.remarks.notes[0].split('`').nth(3).unwrap();
    assert!(fs::read_to_string(patch).unwrap().contains("-hello\n+edited\n"));
    slot.reset(&base, NOTHING).unwrap();
    assert_eq!(sh(&lib, LIST), PRISTINE);
    assert!(!case.top.join("slots/ran").exists());

    // The newer commit is only at the submodule's true URL, which this commit no longer names.
    let bumped =
        sh(&case.support.join("lib"), "echo 2 >hello.txt; git commit -qam 2; git rev-parse HEAD");
    case.sh("git config --remove-section submodule.vendor/lib");
    let tree = sh(
        slot.path(),
        &format!(
            "git config -f .gitmodules submodule.vendor/lib.url /nowhere; git add .gitmodules
         git update-index --cacheinfo 160000,{bumped},vendor/lib; git write-tree"
        ),
    );
    let commit = repo
        .commit(&repo.preflight().unwrap().unsigned(), &TreeId::new(tree), &[&base], "Bump")
        .unwrap();
    assert_says(slot.switch(&commit.id), "transport 'file' not allowed");
    case.sh("git config protocol.file.allow always");
    slot.reset(&commit.id, NOTHING).unwrap();
    assert_eq!(sh(&lib, "cat hello.txt"), "2");
}

#[test]
fn files_written_in_a_submodule_with_no_source_are_rescued() {
    let case = Case::plain();
    case.sh(
        "git update-index --add --cacheinfo 160000,1111111111111111111111111111111111111111,sub
             git commit -qm link",
    );
    let slot = case.slot("work");
    assert!(!slot.snapshot(NOTHING).unwrap().remarks.incomplete);
    sh(slot.path(), "echo work >sub/x");
    let snapshot = slot.snapshot(NOTHING).unwrap();
    let rescued = snapshot.remarks.notes[0].split('`').nth(3).unwrap();
    assert_eq!(
        (case.sh(&format!("cat '{rescued}/x'")), snapshot.remarks.incomplete),
        ("work".into(), true)
    );
    slot.reset(&case.id("main"), NOTHING).unwrap();
    assert_eq!(sh(slot.path(), "ls -A sub"), "");
}

#[test]
fn sixteen_lanes_start_at_once() {
    for case in ["plain", "reftable"].into_iter().filter_map(Case::build) {
        let (base, who) = (case.id("main"), case.repo().preflight().unwrap().unsigned());
        let lane = |n: usize| {
            let (repo, branch) = (Repo::open(&case.dir)?, format!("auto/{n}"));
            repo.move_branch(&branch, None, &base)?;
            let slot = Worktree::open(&repo, &case.top.join(format!("slots/{n}")))?;
            slot.reset(&base, NOTHING)?;
            slot.attach(&branch)?;
            fs::write(slot.path().join("hello.txt"), n.to_string())?;
            let commit = repo.commit(&who, &slot.snapshot(NOTHING)?.tree, &[&base], "Edit")?;
            repo.move_branch(&branch, Some(&base), &commit.id)?;
            if n.is_multiple_of(2) { slot.detach() } else { slot.remove() }
        };
        std::thread::scope(|scope| {
            for n in 0..16 {
                scope.spawn(move || lane(n).unwrap());
            }
        });
        let all =
            "git fsck --no-dangling; for n in $(seq 0 15); do git show auto/$n:hello.txt; done";
        assert_eq!(case.sh(all), "0123456789101112131415");
    }
}
