//! A task's branch, checked out on demand in a worktree that is the user's own.

use std::path::PathBuf;

use super::tasks;
use crate::domain::config::Config;
use crate::domain::event::Change;
use crate::domain::history::History;
use crate::domain::task::TaskId;
use crate::error::{Error, Result};
use crate::system::git::Repo;
use crate::system::store::{Home, QueueFile, files};

/// The repository that a task changed, and where in it.
pub fn work<'a>(config: &Config, id: &TaskId, history: &'a History) -> Result<(Repo, &'a Change)> {
    let missing =
        || Error::usage(format!("{id} has no branch")).hint(format!("cq show {}", id.argument()));
    let (change, _) = history.work().ok_or_else(missing)?;
    // The project knows where the repository is now, if it has moved.
    let project =
        history.start.as_ref().and_then(|start| config.projects.get(start.project.as_ref()?));
    let path = project.map_or(&change.repository, |project| &project.keys.path);
    Ok((Repo::open(&files::expand(path))?, change))
}

pub fn open(home: &Home, config: &Config, file: &QueueFile) -> Result<PathBuf> {
    tasks::refuse_running(file, "its branch is in use")?;
    let history = home.history(&file.id)?;
    let (repo, change) = work(config, &file.id, &history)?;
    if let Some(path) = repo.checked_out_at(&change.branch)?.filter(|path| path.exists()) {
        return Ok(path);
    }
    let path = home.worktrees().join(".open").join(change.branch.trim_start_matches("auto/"));
    files::create_dir(path.parent().expect("it is in the home"))?;
    repo.add_checkout(&path, &change.branch).map(|()| path)
}
