//! A slot's record under the repository's `worktrees/`: what makes its folder a git worktree.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use git2::WorktreeAddOptions;

use super::refs::BRANCHES;
use super::{Repo, disk};
use crate::domain::text;
use crate::error::{Context, Error, Result};
use crate::system::store::run_files;

const PREFIX: &str = "cq-slot-";

pub(super) fn is_slot(git_dir: &Path) -> bool {
    git_dir.file_name().is_some_and(|name| name.as_bytes().starts_with(PREFIX.as_bytes()))
}

/// Named after the slot's path, since two homes can share a repository.
fn name(dir: &Path) -> String {
    format!("{PREFIX}{}", text::digest([dir.as_os_str().as_bytes()]))
}

pub(super) fn git_dir(repo: &Repo, dir: &Path) -> PathBuf {
    repo.common_dir().join("worktrees").join(name(dir))
}

/// The one spelling of a path that may not exist yet. Creates the folders above it.
pub(super) fn located(path: &Path) -> Result<PathBuf> {
    let path = std::path::absolute(path)?;
    let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else {
        return Err(Error::failed(format!("{} cannot hold a worktree", path.display())));
    };
    fs::create_dir_all(parent).context(|| format!("cannot create {}", parent.display()))?;
    Ok(parent.canonicalize()?.join(name))
}

/// Written last, so it also says that the record is whole.
fn back_link(dir: &Path) -> Vec<u8> {
    [dir.as_os_str().as_bytes(), b"/.git\n"].concat()
}

pub(super) fn is_whole(git_dir: &Path, dir: &Path) -> bool {
    fs::read(git_dir.join("gitdir")).is_ok_and(|link| link == back_link(dir))
        && git_dir.join("HEAD").metadata().is_ok_and(|head| head.len() > 0)
}

/// Opens the record of the slot at `dir`, whose lock the caller holds, making it anew if it is
/// missing or broken. Touches nothing in `dir`.
pub(super) fn open(repo: &Repo, dir: &Path, scratch: &Path) -> Result<Repo> {
    let git_dir = git_dir(repo, dir);
    disk::remove_locks(&git_dir)?;
    let sound = Repo::open_git_dir(&git_dir).ok().filter(|record| {
        is_whole(&git_dir, dir)
            && record.common_dir() == repo.common_dir()
            && record.alias("HEAD").is_ok()
    });
    let record = match sound {
        Some(record) => record,
        None => repo.exclusively(|| create(repo, dir, scratch))?,
    };
    share_keys(repo.common_dir(), &git_dir)?;
    Ok(record)
}

/// libgit2 can only add a worktree in a new folder, on a branch, with that branch's files. So it
/// gets a scratch folder and a branch with no files, and the record is then pointed at `dir`.
fn create(repo: &Repo, dir: &Path, scratch: &Path) -> Result<Repo> {
    let (name, git_dir) = (name(dir), git_dir(repo, dir));
    run_files::remove(&git_dir)?;
    run_files::remove(scratch)?;
    let empty = repo.stand_in(repo.raw.treebuilder(None)?.write()?, &[])?;
    let full = format!("{BRANCHES}{name}");
    let branch = repo.retrying(&full, || repo.raw.reference(&full, empty, true, "cq"))?;
    let mut options = WorktreeAddOptions::new();
    let added = repo.raw.worktree(&name, scratch, Some(options.reference(Some(&branch))));
    let record = added.map_err(Error::from).and_then(|_| Repo::open_git_dir(&git_dir));
    let record = record.and_then(|record| {
        record.detach_at(repo.target("HEAD")?.unwrap_or(empty)).map(|()| record)
    });
    repo.delete_ref(&full)?;
    run_files::remove(scratch)?;
    let record = record?;
    fs::write(git_dir.join("gitdir"), back_link(dir))?;
    Ok(record)
}

/// git-crypt looks for its keys in a worktree's own git folder.
pub(super) fn share_keys(common_dir: &Path, git_dir: &Path) -> Result<()> {
    let (keys, link) = (common_dir.join("git-crypt"), git_dir.join("git-crypt"));
    if keys.is_dir() && !link.is_dir() {
        run_files::remove(&link)?;
        std::os::unix::fs::symlink(keys, link)?;
    }
    Ok(())
}

impl Repo {
    pub(super) fn detach_at(&self, commit: git2::Oid) -> Result<()> {
        if self.raw.find_reference("HEAD").is_ok_and(|head| head.target() == Some(commit)) {
            return Ok(());
        }
        self.retrying("HEAD", || self.raw.reference("HEAD", commit, true, "cq").map(drop))
    }
}
