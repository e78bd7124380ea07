//! Putting a commit's files in a folder that runs write to: a slot, or a submodule inside one.
//! git is given the git folder, the work tree and an index of cq's own, so nothing that a run did
//! to `.git`, HEAD or the index it sees can steer cq.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::checkouts::link_to;
use super::program::{Git, assignment, fields, lossy, path_of};
use super::submodules::Source;
use super::trees::{ATTRIBUTES, Difference, FOLDER, SUBMODULE};
use super::{Repo, disk};
use crate::domain::settings::Globs;
use crate::error::{Error, ErrorKind, Result};
use crate::system::process::Input;

/// Overrides of the user's config, for a whole checkout whose every edit is noticed and saved.
const SETTINGS: [&str; 8] = [
    "core.sparseCheckout=false",
    "index.sparse=false",
    "core.splitIndex=false",
    "core.untrackedCache=false",
    "core.ignoreStat=false",
    "core.trustCtime=true",
    "core.checkStat=default",
    "core.safecrlf=false",
];

/// What a git command that a run left unfinished, or its own settings, leave in the git folder.
const LEFTOVERS: [&str; 11] = [
    "BISECT_LOG",
    "BISECT_START",
    "CHERRY_PICK_HEAD",
    "MERGE_HEAD",
    "MERGE_MSG",
    "REVERT_HEAD",
    "config.worktree",
    "info",
    "rebase-apply",
    "rebase-merge",
    "sequencer",
];

/// Untracked paths that a reset spares and a snapshot leaves out.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Keep {
    /// In the style of gitignore. A folder that holds tracked files is source, whatever its name.
    pub patterns: Vec<String>,
    /// Literal, from the root, as [`super::Worktree::untracked`] gives them.
    pub paths: Vec<String>,
}

impl Keep {
    pub(super) fn globs(&self) -> Result<Globs> {
        Globs::new(&self.patterns).map_err(|cause| Error::usage(format!("`cache` {cause}")))
    }

    /// Exclude rules for `git clean -x`, of which the last match wins.
    fn rules(&self, tracked_folders: &[&Path]) -> Result<Vec<String>> {
        let globs = self.globs()?;
        let folders = tracked_folders.iter().map(|folder| folder.to_string_lossy());
        let sources =
            folders.filter(|it| globs.matches(it)).map(|it| format!("!{}/", literal(&it)));
        let patterns = self.patterns.iter().map(|it| match it.strip_prefix("./") {
            Some(rest) if rest.trim_end_matches('/').contains('/') => rest.to_owned(),
            Some(rest) => format!("/{rest}"),
            None => it.clone(),
        });
        Ok(patterns.chain(sources).chain(self.paths.iter().map(|path| literal(path))).collect())
    }
}

/// A gitignore rule for just this path.
fn literal(path: &str) -> String {
    let mut rule = String::from("/");
    for character in path.chars() {
        match character {
            '*' | '?' | '[' | '\\' | ' ' => rule.extend(['\\', character]),
            char::REPLACEMENT_CHARACTER => rule.push('*'),
            _ => rule.push(character),
        }
    }
    rule
}

pub(super) struct Files {
    pub dir: PathBuf,
    pub git_dir: PathBuf,
    /// Holds cq's index, and a note of the commit while its checkout is whole.
    pub state: PathBuf,
    pub source: Source,
    pub settings: Vec<OsString>,
    pub lock: Option<Arc<File>>,
}

impl Files {
    pub fn new(dir: &Path, git_dir: &Path, state: &Path, repo: &Repo) -> Self {
        // `git worktree add` would copy this file, which may define filters or line endings.
        let inherited = Some(repo.raw.path().join("config.worktree")).filter(|it| it.is_file());
        Self {
            dir: dir.into(),
            git_dir: git_dir.into(),
            state: state.into(),
            source: Source::of(repo),
            settings: inherited.iter().map(|file| assignment("include.path", file)).collect(),
            lock: None,
        }
    }

    pub fn index(&self) -> PathBuf {
        self.state.join("cq-index")
    }

    pub fn git(&self) -> Git<'_> {
        Git::in_dir(&self.dir)
            .env("GIT_DIR", &self.git_dir)
            .env("GIT_WORK_TREE", &self.dir)
            .env("GIT_INDEX_FILE", self.index())
            .config(&self.settings)
            .config(SETTINGS)
            .input(self.lock.as_deref().map_or(Input::None, Input::Lock))
    }

    /// A link whose target is a commit's id: unlike a file, it cannot be left half written.
    fn note(&self) -> PathBuf {
        self.state.join("cq-commit")
    }

    /// The commit last checked out in full.
    pub fn commit(&self) -> Result<Option<String>> {
        let noted = disk::existing(fs::read_link(self.note()))?;
        Ok(noted.map(|commit| commit.to_string_lossy().into_owned()))
    }

    pub fn forget_commit(&self) -> Result<()> {
        disk::remove(&self.note())
    }

    /// True also if something has made a new folder in its place.
    pub fn was_deleted(&self) -> Result<bool> {
        if !disk::unprotect(&self.dir)? {
            return Ok(true);
        }
        if self.dir.join(".git").exists() {
            return Ok(false);
        }
        // Not every file system knows when a folder was made.
        let made = fs::metadata(&self.dir)?.created().ok();
        let filled = fs::symlink_metadata(self.note()).and_then(|note| note.modified()).ok();
        let is_newer = made.zip(filled).is_some_and(|(made, filled)| made > filled);
        Ok(is_newer || disk::children(&self.dir)?.is_empty())
    }

    /// Restores the folder and its `.git` file, and clears a dead git's lock. Keeps all else.
    pub fn mend(&self) -> Result<()> {
        if self.was_deleted()? {
            self.forget_commit()?;
        }
        if !disk::is_folder(&self.dir) {
            disk::remove(&self.dir)?;
            fs::create_dir_all(&self.dir)?;
        }
        disk::remove(&self.index().with_added_extension("lock"))?;
        disk::ensure_file(&self.dir.join(".git"), &link_to(&self.git_dir))
    }

    pub fn reset(&self, repo: &Repo, commit: &str, keep: &Keep) -> Result<()> {
        let tree = repo.tree_id(commit)?;
        self.mend()?;
        for leftover in LEFTOVERS {
            disk::remove(&self.git_dir.join(leftover))?;
        }
        if self.changes_to(repo, commit)?.is_none() {
            disk::remove(&self.index())?;
        }
        self.forget_commit()?;
        let (read, outline) = std::thread::scope(|scope| {
            let read = scope.spawn(|| self.read_tree(&[commit]));
            let outline = repo.select(tree, |it| {
                [FOLDER, SUBMODULE].contains(&it.filemode()) || it.name_bytes() == ATTRIBUTES
            });
            (read.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), outline)
        });
        let outline = read.and(outline)?;
        let folders = outline.iter().filter(|(_, entry)| entry.mode == FOLDER);
        let folders: Vec<&Path> = folders.map(|(path, _)| path_of(path)).collect();
        let expected = outline.iter().map(|(path, _)| path_of(path));
        let expected = expected.chain(keep.paths.iter().map(Path::new));
        if !self.mend_folders(&folders, expected.filter(|it| it.ends_with(path_of(ATTRIBUTES))))? {
            disk::remove(&self.index())?;
            self.read_tree(&[commit])?;
        }
        let rules = keep.rules(&folders)?;
        self.persisting(|| {
            let git = self.git().args(["clean", "-ffdxq"]);
            git.args(rules.iter().map(|rule| assignment("--exclude", rule))).run().map(drop)
        })?;
        if outline.iter().any(|(_, entry)| entry.mode == SUBMODULE) {
            self.fill_submodules(repo, commit, keep)?;
        }
        self.arrive(repo, commit)
    }

    /// Undoes what git overlooks in tracked folders, given parents first: a changed mode, a
    /// repository made in one, a link to where it was moved, and a stray attributes file, which
    /// git obeys while checking out. Returns whether the checkout can stand.
    fn mend_folders<'a>(
        &self,
        folders: &[&Path],
        attributes: impl Iterator<Item = &'a Path>,
    ) -> Result<bool> {
        let attributes: HashSet<PathBuf> = attributes.map(|path| self.dir.join(path)).collect();
        let mut is_sound = true;
        let mut check_rules = |folder: &Path| {
            let rules = folder.join(path_of(ATTRIBUTES));
            if rules.exists() && !attributes.contains(&rules) {
                is_sound = false;
                return disk::remove(&rules);
            }
            Ok(())
        };
        check_rules(&self.dir)?;
        let mut are_there = true;
        for folder in folders.iter().map(|folder| self.dir.join(folder)) {
            if disk::unprotect(&folder)? {
                disk::remove(&folder.join(".git"))?;
                check_rules(&folder)?;
            } else {
                disk::remove(&folder)?;
                are_there = false;
            }
        }
        Ok(is_sound && are_there)
    }

    pub fn switch(&self, repo: &Repo, commit: &str) -> Result<()> {
        self.mend()?;
        let (from, changes) = (self.commit()?, self.changes_to(repo, commit)?);
        let is_submodule =
            |it: &Difference| [it.old, it.new].iter().flatten().any(|side| side.mode == SUBMODULE);
        match from.zip(changes) {
            Some((from, changes)) if !changes.iter().any(is_submodule) => {
                self.forget_commit()?;
                if !changes.is_empty() {
                    // Given both trees, git looks only at the files that differ between them.
                    self.read_tree(&[&from, commit])?;
                }
                self.arrive(repo, commit)
            }
            _ => {
                let paths = if self.commit()?.is_some() { self.untracked(repo)? } else { vec![] };
                self.reset(repo, commit, &Keep { patterns: Vec::new(), paths })
            }
        }
    }

    /// `None` if every file must be written again: what is there is unknown, or was converted
    /// under other attributes.
    fn changes_to(&self, repo: &Repo, commit: &str) -> Result<Option<Vec<Difference>>> {
        let Some(from) = self.commit()? else { return Ok(None) };
        // The old commit may have been pruned since.
        let changes = repo.changed_files(&from, commit).ok();
        Ok(changes.filter(|changes| !changes.iter().any(|it| it.path.ends_with(ATTRIBUTES))))
    }

    fn read_tree(&self, trees: &[&str]) -> Result<()> {
        let read = |trees| self.git().args(["read-tree", "--reset", "-u"]).args(trees).run();
        // git only warns of a file that it cannot delete; the clean that follows deals with it.
        match read(trees) {
            Err(error) if error.kind != ErrorKind::DiskFull => {
                tracing::warn!(%error, "checking out again with a new index");
                disk::unprotect_all(&self.dir)?;
                disk::remove(&self.index())?;
                disk::remove(&self.index().with_added_extension("lock"))?;
                read(&trees[trees.len() - 1..]).map(drop)
            }
            read => read.map(drop),
        }
    }

    /// Tries `step` once more after undoing any protection that a run put on its files.
    pub fn persisting<T>(&self, step: impl Fn() -> Result<T>) -> Result<T> {
        step().or_else(|error| {
            tracing::warn!(%error, "trying again with the owner's permissions restored");
            disk::unprotect_all(&self.dir)?;
            step()
        })
    }

    fn arrive(&self, repo: &Repo, commit: &str) -> Result<()> {
        self.show_index()?;
        repo.detach_at(repo.id(commit)?)?;
        Ok(std::os::unix::fs::symlink(commit, self.note())?)
    }

    /// Gives a run's own git commands a copy of cq's index, with the time that git judges it by.
    pub fn show_index(&self) -> Result<()> {
        if self.is_index_shown() {
            return Ok(());
        }
        let (copy, shown) = (self.git_dir.join("index.lock"), self.git_dir.join("index"));
        disk::remove(&copy)?;
        let (mut own, mut file) = (File::open(self.index())?, File::create_new(&copy)?);
        std::io::copy(&mut own, &mut file)?;
        file.set_modified(own.metadata()?.modified()?)?;
        // Renaming over a file would make ext4 write the new one out at once.
        disk::remove(&shown)?;
        Ok(fs::rename(copy, shown)?)
    }

    /// False once either cq or a run has written its index.
    pub fn is_index_shown(&self) -> bool {
        let stamp = |index: PathBuf| {
            fs::metadata(index).ok().map(|it| (it.len(), it.mtime(), it.mtime_nsec()))
        };
        stamp(self.index()).is_some_and(|own| stamp(self.git_dir.join("index")) == Some(own))
    }

    pub fn untracked(&self, repo: &Repo) -> Result<Vec<String>> {
        let listed = self.git().args(["ls-files", "-z", "--others", "--directory"]).run()?;
        let mut paths: Vec<String> = fields(&listed.stdout).map(lossy).collect();
        let Some(commit) = self.commit()? else { return Ok(paths) };
        for submodule in self.submodules(repo, &commit)? {
            if let Some(inner) = submodule.filled()? {
                let found = submodule.files.untracked(&inner)?;
                paths.extend(found.iter().map(|path| format!("{}/{path}", submodule.name())));
            }
        }
        Ok(paths)
    }
}
