//! A task's branch, checked out on demand in a worktree that is the user's own. cq lets go of it
//! when the branch is needed, but never while it holds an edit.

use std::fs::{File, TryLockError};
use std::path::PathBuf;

use super::tasks;
use crate::domain::config::Config;
use crate::domain::event::Change;
use crate::domain::history::History;
use crate::domain::task::TaskId;
use crate::domain::text;
use crate::error::{Error, ErrorKind, Result};
use crate::system::git::{self, Repo};
use crate::system::store::{Home, QueueFile, files};

/// The repository that a task changed, and where in it.
pub fn work<'a>(config: &Config, id: &TaskId, history: &'a History) -> Result<(Repo, &'a Change)> {
    let (change, _) = history.work().ok_or_else(|| no_branch(id))?;
    Ok((repository(config, history, change)?, change))
}

pub fn repository(config: &Config, history: &History, change: &Change) -> Result<Repo> {
    // The project knows where the repository is now, if it has moved.
    let project =
        history.start.as_ref().and_then(|start| config.projects.get(start.project.as_ref()?));
    Repo::open(&files::expand(project.map_or(&change.repository, |project| &project.keys.path)))
}

pub fn no_branch(id: &TaskId) -> Error {
    Error::usage(format!("{id} has no branch")).hint(format!("cq show {}", id.argument()))
}

pub fn open(home: &Home, config: &Config, file: &QueueFile) -> Result<PathBuf> {
    tasks::refuse_running(file, "its branch is in use")?;
    let history = home.history(&file.id)?;
    let (repo, change) = work(config, &file.id, &history)?;
    of_branch(home, &repo, &change.branch)
}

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

/// Keeps [`release`] away from the branch's worktree while the returned file is open.
pub fn claim(home: &Home, branch: &str) -> Result<File> {
    let folder = home.state("chats");
    files::create_dir(&folder)?;
    let file = File::create(folder.join(text::digest([branch])))?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::Error(error)) => Err(error.into()),
        Err(TryLockError::WouldBlock) => {
            Err(Error::new(ErrorKind::Busy, format!("`cq chat` is working on {branch}"))
                .hint("leave that conversation first"))
        }
    }
}

fn opened(home: &Home, repo: &Repo, branch: &str) -> Result<Option<PathBuf>> {
    let path = path(home, branch);
    let is_there = path.exists() && repo.checked_out_at(branch)? == path.canonicalize().ok();
    Ok(is_there.then_some(path))
}

pub fn path(home: &Home, branch: &str) -> PathBuf {
    home.worktrees().join(".open").join(branch.trim_start_matches("auto/"))
}
