//! A task's branch, checked out on demand in a worktree that is the user's own. cq lets go of it
//! when the branch is needed, but never while it holds an edit.

use std::path::PathBuf;

use crate::domain::text;
use crate::error::{Error, ErrorKind, Result};
use crate::system::git::{self, Repo};
use crate::system::store::{Home, Lock, files};

/// Wherever the branch is checked out already, or else a worktree under the home.
pub fn of_branch(home: &Home, repo: &Repo, branch: &str) -> Result<PathBuf> {
    if let Some(path) = repo.checked_out_at(branch)?.filter(|path| path.exists()) {
        return Ok(path);
    }
    let path = path(home, branch);
    if path.join(".git").exists() {
        return Repo::open(&path)?.switch_to(branch).map(|()| path);
    }
    files::create_dir(path.parent().expect("it is in the home"))?;
    repo.add_checkout(&path, branch).map(|()| path)
}

/// Fails if the branch's worktree under the home is in use, or has edits that the branch lacks.
pub fn refuse_edited(home: &Home, repo: &Repo, branch: &str) -> Result<()> {
    let Some(path) = opened(home, repo, branch)? else { return Ok(()) };
    drop(claim(home, branch)?);
    if !git::is_dirty(&path)? {
        return Ok(());
    }
    let dir = text::shell_word(&path.to_string_lossy());
    Err(Error::failed(format!("{dir} has uncommitted edits"))
        .hint(format!("commit or remove them first: git -C {dir} status")))
}

/// Frees the branch from its worktree under the home, unless that is in use or has edits.
pub fn release(home: &Home, repo: &Repo, branch: &str) -> Result<()> {
    let Some(path) = opened(home, repo, branch)? else { return Ok(()) };
    let _alone = match claim(home, branch) {
        Err(error) if error.kind == ErrorKind::Busy => return Ok(()),
        claimed => claimed?,
    };
    if !git::is_dirty(&path)? {
        repo.let_go(&path)?;
    }
    Ok(())
}

/// Keeps [`release`] away from the branch's worktree while the lock is held.
pub fn claim(home: &Home, branch: &str) -> Result<Lock> {
    let folder = home.state("chats");
    files::create_dir(&folder)?;
    Lock::try_take(&folder.join(text::digest([branch])))?.ok_or_else(|| {
        Error::new(ErrorKind::Busy, format!("`cq chat` is working on {branch}"))
            .hint("leave that conversation first")
    })
}

fn opened(home: &Home, repo: &Repo, branch: &str) -> Result<Option<PathBuf>> {
    let path = path(home, branch);
    let is_there = path.exists() && repo.checked_out_at(branch)? == path.canonicalize().ok();
    Ok(is_there.then_some(path))
}

pub fn path(home: &Home, branch: &str) -> PathBuf {
    home.worktrees().join(".open").join(branch.trim_start_matches("auto/"))
}
