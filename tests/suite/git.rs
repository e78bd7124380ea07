//! Refs, objects, merges and remotes, against real repositories; and the rig that makes them.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;

use crate::world::skip;
use cq::domain::change::{Content, Diffstat, Edit, FileChange};
use cq::domain::object_id::{CommitId, TreeId};
use cq::domain::settings::Globs;
use cq::system::git::{Base, Basis, Keep, Merge, Remote, Repo, Worktree, is_dirty};
use tempfile::TempDir;

/// One case of `make-odd-repos.sh`, in a temporary folder.
pub struct Case {
    _temp: TempDir,
    pub top: PathBuf,
    pub dir: PathBuf,
    pub support: PathBuf,
}

impl Case {
    /// `None`, after saying so, if this machine lacks a tool that the case needs.
    pub fn build(name: &str) -> Option<Self> {
        let temp = TempDir::new().unwrap();
        let top = temp.path().canonicalize().unwrap();
        let said = sh(&top, &format!("bash '{ODD_REPOS}' . {name}"));
        if said.starts_with("skipped") {
            skip(&said);
            return None;
        }
        let (dir, support) = (top.join(name), top.join(".support").join(name));
        Some(Self { _temp: temp, top, dir, support })
    }

    pub fn plain() -> Self {
        Self::build("plain").unwrap()
    }

    pub fn repo(&self) -> Repo {
        Repo::open(&self.dir).unwrap()
    }

    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        sh(&self.dir, script)
    }

    #[track_caller]
    pub fn id(&self, revision: &str) -> CommitId {
        CommitId::new(self.sh(&format!("git rev-parse '{revision}'")))
    }

    /// Runs `script`, and commits the result on the current branch.
    #[track_caller]
    pub fn commit(&self, script: &str) -> CommitId {
        self.sh(&format!("{script}\ngit add -A; git commit -qm edit"));
        self.id("HEAD")
    }

    /// A slot with `main` checked out.
    pub fn slot(&self, name: &str) -> Worktree {
        let slot = Worktree::open(&self.repo(), &self.top.join("slots").join(name)).unwrap();
        slot.reset(&self.id("main"), &Keep::default()).unwrap();
        slot
    }

    fn with_origin(self) -> Self {
        self.sh("git init -q --bare -b main ../origin.git; git remote add origin ../origin.git
                 git push -qu origin main");
        self
    }
}

pub const ODD_REPOS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/test-fixtures/make-odd-repos.sh");

/// Runs a script with none of this machine's git config, and returns what it printed.
#[track_caller]
pub fn sh(dir: &Path, script: &str) -> String {
    let output = Command::new("sh")
        .args(["-ec", script])
        .current_dir(dir)
        .env_clear()
        .env("PATH", std::env::var_os("PATH").unwrap())
        .envs([("GIT_CONFIG_NOSYSTEM", "1"), ("LC_ALL", "C"), ("HOME", "/nonexistent")])
        .output()
        .unwrap();
    assert!(output.status.success(), "{script}\n{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).trim_end().to_owned()
}

/// A lock file as a process killed long ago left it.
fn leave_lock(path: &Path) {
    File::create(path).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
}

#[track_caller]
pub fn assert_says<T>(result: cq::error::Result<T>, words: &str) {
    let said = result.err().expect("it should have been refused").with_remedy();
    assert!(said.contains(words), "`{words}` is not in: {said}");
}

#[test]
fn opens_only_the_top_of_a_repository_but_finds_it_from_below() {
    let case = Case::plain();
    assert_says(Repo::open(&case.dir.join("src")), "is not the top of a git repository");
    assert_says(Repo::open(&case.top.join("gone")), "does not exist");
    let found = Repo::containing(&case.dir.join("src")).unwrap().unwrap();
    assert_eq!(found.root().as_os_str(), case.dir);
    assert_eq!(found.common_dir().as_os_str(), case.dir.join(".git"));
    assert!(Repo::containing(&case.top).unwrap().is_none());
}

#[test]
fn branches_move_only_from_where_they_were_and_never_under_the_user() {
    let case = Case::plain();
    let (repo, first, second) = (case.repo(), case.id("main"), case.commit("echo 2 >hello.txt"));
    repo.move_branch("auto/a", None, &first).unwrap();
    assert_says(repo.move_branch("auto/a", None, &second), "already exists");
    assert_says(repo.move_branch("auto/a", Some(&second), &first), "has been moved");
    leave_lock(&case.dir.join(".git/refs/heads/auto/a.lock"));
    repo.move_branch("auto/a", Some(&first), &second).unwrap();
    assert_eq!(case.id("auto/a@{1}"), first);
    assert_eq!(repo.branches("auto/").unwrap(), [("auto/a".to_owned(), second.clone())]);

    let slot = case.slot("work");
    slot.attach("auto/a").unwrap();
    assert_eq!(sh(slot.path(), "git branch --show-current"), "auto/a");
    assert_eq!(repo.checked_out_at("auto/a").unwrap(), None);
    slot.detach().unwrap();

    case.sh("git worktree add -q ../mine auto/a");
    assert_eq!(repo.checkouts().unwrap(), [case.dir.clone(), case.top.join("mine")]);
    assert_says(repo.move_branch("auto/a", Some(&second), &first), "is checked out in");
    assert_says(repo.delete_branch("auto/a", &second), "is checked out in");
    let linked = Repo::open(&case.top.join("mine")).unwrap();
    assert_eq!(linked.checked_out_at("main").unwrap(), Some(case.dir.clone()));
    case.sh("rm -r ../mine; git pack-refs --all");
    repo.delete_branch("auto/a", &second).unwrap();
    repo.delete_branch("auto/a", &second).unwrap();
    assert_eq!(case.sh("git branch --format='%(refname:short)'"), "main");

    assert_eq!(repo.keep("saved/x", &first).unwrap(), "refs/cq/saved/x");
    assert_eq!(repo.kept("saved/").unwrap(), [("saved/x".to_owned(), first)]);
    repo.forget("saved/x").unwrap();
    assert_eq!(repo.kept("").unwrap(), []);
}

#[test]
fn refs_recover_from_a_crash_in_the_middle_of_an_update() {
    let case = Case::plain();
    case.sh("mkdir .git/refs/heads/auto; : >.git/refs/heads/auto/empty");
    case.repo().move_branch("auto/empty", None, &case.id("main")).unwrap();

    let Some(case) = Case::build("reftable") else { return };
    case.sh("printf x >.git/cq.flock");
    leave_lock(&case.dir.join(".git/reftable/tables.list.lock"));
    case.repo().move_branch("auto/a", None, &case.id("main")).unwrap();
    assert_eq!(case.id("auto/a"), case.id("main"));
}

#[test]
fn the_base_is_the_newer_of_local_and_upstream() {
    let case = Case::plain().with_origin();
    let (repo, old) = (case.repo(), case.id("main"));
    let new = case.commit("echo new >hello.txt");
    let base =
        |basis| repo.base("main", basis).map(|Base { name, commit }| (name, commit)).unwrap();
    assert_eq!(repo.default_branch().unwrap(), "main");
    assert_eq!(base(Basis::Newest), ("main".into(), new.clone()));
    assert_eq!(base(Basis::Upstream), ("origin/main".into(), old.clone()));

    case.sh("git push -q ../origin.git main; git reset -q --hard HEAD~");
    repo.fetch("main").unwrap();
    assert_eq!(base(Basis::Newest), ("origin/main".into(), new.clone()));
    assert_eq!(base(Basis::Local), ("main".into(), old));
    let diverged = case.commit("echo other >hello.txt");
    assert_eq!(base(Basis::Newest), ("main".into(), diverged));
    assert_eq!(repo.base("origin/main", Basis::Newest).unwrap().commit, new);
    assert_says(repo.base("nope", Basis::Newest), "has no branch `nope`");

    case.sh("git push -q origin main:trunk; git remote set-head origin trunk");
    assert_eq!(repo.default_branch().unwrap(), "trunk");
    assert_eq!(repo.base("trunk", Basis::Local).unwrap().name, "origin/trunk");
    case.sh("rm -rf ../origin.git");
    assert_says(repo.fetch("main"), "cannot fetch origin/main");
}

#[test]
fn pushes_are_never_forced_and_run_no_hook() {
    let case = Case::build("hooks").unwrap().with_origin();
    let (repo, old, new) = (case.repo(), case.id("main"), case.commit("echo new >hello.txt"));
    case.sh("cp .git/hooks/pre-commit .git/hooks/pre-push; rm ../.support/hooks/hooks.log");
    let origin = Remote { name: "origin".into(), url: "../origin.git".into() };
    assert_eq!(repo.remote_for("main").unwrap(), Some(origin));
    assert_eq!(repo.fetch_branch("origin", "auto/a").unwrap(), None);
    repo.push("origin", &new, "auto/a").unwrap();
    assert_says(repo.push("origin", &old, "auto/a"), "non-fast-forward");
    assert_eq!(repo.fetch_branch("origin", "auto/a").unwrap(), Some(new));
    assert!(!case.support.join("hooks.log").exists());
}

#[test]
fn a_push_brings_its_lfs_objects() {
    let Some(case) = Case::build("lfs") else { return };
    case.sh(
        "git init -q --bare ../origin.git; git remote add origin \"file://$PWD/../origin.git\"",
    );
    case.repo().push("origin", &case.id("main"), "auto/a").unwrap();
    assert_eq!(case.sh("cat ../origin.git/lfs/objects/*/*/*"), "large binary payload");
}

#[test]
fn ssh_is_told_not_to_prompt_and_the_users_command_is_kept() {
    let case = Case::plain();
    case.sh("git remote add origin ssh://127.0.0.1/repo; git config ssh.variant simple
             git config core.sshCommand 'echo \"mine $SSH_ASKPASS_REQUIRE\" >&2; false'");
    assert_says(case.repo().fetch_branch("origin", "main"), "mine force");
}

#[test]
fn changes_diffstat_and_patch_agree_with_git() {
    let case = Case::plain();
    let (repo, from) = (case.repo(), case.id("main"));
    let to = case.commit(
        "printf 'caf\\351\\n' >>hello.txt; printf '\\0' >blob; ln -s hello.txt link
         yes | head -c 8400000 >huge",
    );
    let change = |path: &str, old, new| FileChange { path: path.into(), old, new };
    let text = |text: &str| Content::Text(text.into());
    let expected = [
        change("blob", Content::Absent, Content::Opaque),
        change("hello.txt", text("hello\n"), text("hello\ncaf\u{fffd}\n")),
        change("huge", Content::Absent, Content::Opaque),
        change("link", Content::Absent, Content::Link("hello.txt".into())),
    ];
    assert_eq!(repo.changes(&from, &repo.tree_of(&to).unwrap()).unwrap(), expected);
    assert_eq!(
        repo.diffstat(&from, &to).unwrap(),
        Diffstat { files: 4, insertions: 2, deletions: 0 }
    );

    let moved = case.commit("git mv src lib; echo 10 >>lib/lines.txt");
    assert_eq!(
        repo.diffstat(&to, &moved).unwrap(),
        Diffstat { files: 1, insertions: 1, deletions: 0 }
    );
    assert_eq!(repo.patch(&to, &moved).unwrap().trim_end(), case.sh("git diff -M HEAD~ HEAD"));
    let long = case.commit("yes $(printf %099d 0) | head -c 5000000 | tee a >b");
    let patch = repo.patch(&moved, &long).unwrap();
    assert!(patch.len() < 8_400_000 && patch.lines().last().unwrap().starts_with("[cut at 8 MiB"));

    assert_eq!(repo.paths(&from).unwrap(), ["docs/guide.txt", "hello.txt", "src/lines.txt"]);
    assert_eq!(repo.read(&from, "docs/guide.txt").unwrap().unwrap(), "guide\n");
    assert_eq!(repo.read(&from, "docs").unwrap(), None);
    let digest = |commit| repo.digest_of(commit, &Globs::new(["lines.txt"]).unwrap()).unwrap();
    assert_eq!([digest(&from) == digest(&to), digest(&to) == digest(&moved)], [true, false]);
    assert_eq!(repo.logged(&to).unwrap().parents, std::slice::from_ref(&from));
    assert_eq!(repo.merge_base(&to, &from).unwrap(), Some(from.clone()));
    assert!(repo.contains(&to, &from).unwrap() && !repo.contains(&from, &to).unwrap());
}

#[test]
fn a_partial_clone_fetches_what_a_diff_needs() {
    let case = Case::build("partial-clone").unwrap();
    let changes = case.repo().changes(&case.id("main~"), &case.id("main")).unwrap();
    assert_eq!(changes[0].old, Content::Text("guide\n".into()));
}

#[test]
fn mixing_in_every_change_gives_the_other_tree() {
    let case = Case::build("non-utf8-names").unwrap_or_else(Case::plain);
    let (repo, a) = (case.repo(), case.id("main"));
    let b = case.commit(
        "rm -r hello.txt docs; mkdir hello.txt; echo in >hello.txt/x; echo file >docs
         chmod +x src/lines.txt; for name in caf* back*; do echo more >>\"$name\"; done",
    );
    for (onto, other) in [(&a, &b), (&b, &a)] {
        let changes = repo.changes(onto, other).unwrap();
        let edits: Vec<Edit> = changes.into_iter().map(|change| Edit::Take(change.path)).collect();
        assert_eq!(repo.mix_trees(onto, other, &edits).unwrap(), repo.tree_of(other).unwrap());
    }
    let write = Edit::Write { path: "src/lines.txt".into(), text: "new\n".into() };
    let tree = repo.mix_trees(&b, &a, &[write]).unwrap();
    assert_eq!(tree, repo.tree_of(&case.commit("echo new >src/lines.txt")).unwrap());
}

#[test]
fn merges_reach_gits_verdict_under_the_targets_attributes() {
    for (name, conflict) in [
        ("merge-driver", None),
        ("merge-union", None),
        ("merge-binary", Some("deps.lock")),
        ("merge-dir-rename", Some("lib/new.txt")),
    ] {
        let case = Case::build(name).unwrap();
        case.sh("rm -f .gitattributes; git rm -q --cached --ignore-unmatch .gitattributes");
        let merge = case.repo().apply(&case.id("left"), &case.id("main"), &case.id("right"));
        match merge.unwrap() {
            Merge::Conflict { paths, .. } => assert_eq!(paths, conflict.as_slice(), "{name}"),
            Merge::Clean { tree } => {
                let by_git = "git checkout -qf left; git merge -q right >&2; git write-tree";
                assert_eq!((tree, conflict), (TreeId::new(case.sh(by_git)), None), "{name}");
            }
        }
    }
}

#[test]
fn applies_only_the_tasks_own_change() {
    let case = Case::plain();
    let (repo, base) = (case.repo(), case.id("main"));
    let parent = case.commit("echo rejected >parent.txt");
    let child = case.commit("echo child >hello.txt");
    let Merge::Clean { tree } = repo.apply(&base, &parent, &child).unwrap() else { panic!() };
    assert_eq!(case.sh(&format!("git diff --name-only {base} {tree}")), "hello.txt");

    let rival = case.commit("echo rival >hello.txt");
    let Merge::Conflict { tree, paths } = repo.apply(&rival, &parent, &child).unwrap() else {
        panic!()
    };
    assert_eq!(paths, ["hello.txt"]);
    assert!(repo.read(&tree, "hello.txt").unwrap().unwrap().contains("rival\n=======\nchild\n"));
}

#[test]
fn advancing_never_overwrites_the_users_files() {
    let case = Case::plain();
    let (repo, from) = (case.repo(), case.id("main"));
    let to = case.commit("echo theirs | tee new.txt >hello.txt");
    case.sh("git reset -q --hard HEAD~; git config merge.autoStash true
             git config branch.main.mergeOptions --squash; echo mine >docs/guide.txt");
    for (script, file, undo) in [
        ("echo mine >hello.txt", "hello.txt", "git checkout -q hello.txt"),
        ("echo mine >new.txt", "new.txt", "echo new.txt >.git/info/exclude"),
        ("echo mine >new.txt", "new.txt", "rm new.txt"),
    ] {
        case.sh(script);
        assert_says(repo.advance("main", &from, &to), file);
        assert_eq!((&case.id("main"), &*case.sh(&format!("cat {file}"))), (&from, "mine"));
        case.sh(undo);
    }
    assert_says(repo.advance("main", &to, &to), "has just moved");
    repo.advance("main", &from, &to).unwrap();
    assert_eq!((&case.id("main"), &*case.sh("git status --short")), (&to, " M docs/guide.txt"));
    assert_says(repo.advance("main", &to, &from), "is not ahead");

    case.sh(&format!("git branch idle {from}"));
    repo.advance("idle", &from, &to).unwrap();
    assert_eq!(case.id("idle"), to);
    case.sh("git checkout -q .; GIT_SEQUENCE_EDITOR='echo break >' git rebase -qi HEAD~");
    assert_says(repo.advance("main", &to, &to), "is being rebased");
}

#[test]
fn a_signer_that_fails_costs_only_the_signature() {
    let Some(case) = Case::build("gpgsign-ssh") else { return };
    let (repo, base) = (case.repo(), case.id("main"));
    let (who, tree) = (repo.preflight().unwrap(), repo.tree_of(&base).unwrap());
    let state = |id: &str| case.sh(&format!("git log -1 --format='%G? %ae %s' {id}"));
    let signed = repo.commit(&who, &tree, &[&base], "Signed").unwrap();
    assert_eq!((state(&signed.id), signed.unsigned), ("G test@example.com Signed".into(), None));

    let signer = case.support.join("signer");
    fs::write(&signer, "#!/bin/sh\necho the key is locked >&2; exit 1\n").unwrap();
    fs::set_permissions(&signer, fs::Permissions::from_mode(0o755)).unwrap();
    case.sh(&format!("git config gpg.ssh.program '{}'", signer.display()));
    let plain = repo.commit(&who, &tree, &[&base], "Plain").unwrap();
    assert_eq!(state(&plain.id), "N test@example.com Plain");
    assert!(plain.unsigned.unwrap().contains("the key is locked"));
    assert_eq!(repo.commit(&who.unsigned(), &tree, &[], "Throwaway").unwrap().unsigned, None);
}

#[test]
fn the_identity_is_that_of_an_auto_branch() {
    for case in ["plain", "reftable"].into_iter().filter_map(Case::build) {
        case.sh("git config -f .git/auto.inc user.email auto@example.com
                 git config 'includeIf.onbranch:auto/**.path' auto.inc
                 git config committer.name Other");
        let repo = case.repo();
        let commit = repo
            .commit(&repo.preflight().unwrap(), &repo.tree_of(&case.id("main")).unwrap(), &[], "Hi")
            .unwrap();
        let who = case.sh(&format!("git log --format='%an %ae %cn' {}", commit.id));
        assert_eq!(who, "Test User auto@example.com Other");
        assert_eq!(case.sh("git branch --show-current"), "main");
    }
}

#[test]
fn a_locked_git_crypt_repository_is_refused() {
    let Some(case) = Case::build("git-crypt") else { return };
    case.sh("git-crypt lock");
    assert_says(case.repo().preflight(), "git-crypt unlock");
}

#[test]
fn lists_only_ignored_files_to_copy() {
    let case = Case::plain();
    case.commit("printf '.env*\\nkeys/\\n' >.gitignore; echo 'keys/*.pem' >.worktreeinclude");
    case.sh("mkdir keys; touch .env src/.env .env.other keys/a.pem keys/b.txt notes.txt");
    let listed = case.repo().ignored_files(&[".env", "notes.txt", "hello.txt"].map(String::from));
    assert_eq!(listed.unwrap(), [".env", "keys/a.pem", "src/.env"].map(PathBuf::from));
}

#[test]
fn dirtiness_is_read_without_touching_the_index() {
    let case = Case::plain();
    let before = case.sh("touch -t 200001010000 hello.txt; cksum .git/index");
    assert!(!is_dirty(&case.dir).unwrap() && !is_dirty(&case.top).unwrap());
    case.sh("touch new.txt");
    assert!(is_dirty(&case.dir).unwrap());
    assert_eq!(case.sh("cksum .git/index"), before);
}

#[test]
fn a_checkout_for_the_user_has_filters_and_submodules_working() {
    for (name, file, content) in
        [("git-crypt", "key.secret", "PLAINTEXT"), ("submodule", "vendor/lib/hello.txt", "hello")]
    {
        let Some(case) = Case::build(name) else { continue };
        let (repo, path) = (case.repo(), case.top.join("open/a"));
        repo.move_branch("auto/a", None, &case.id("main")).unwrap();
        for _ in 0..2 {
            repo.add_checkout(&path, "auto/a").unwrap();
            assert_eq!(sh(&path, &format!("cat {file}; git status --short")), content);
            assert_eq!(repo.checked_out_at("auto/a").unwrap().as_ref(), Some(&path));
            fs::remove_dir_all(&path).unwrap();
        }
    }
}
