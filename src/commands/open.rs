//! Checking a task's branch out for the user.

use std::path::PathBuf;

use crate::changes::settle;
use crate::domain::config::Config;
use crate::error::Result;
use crate::queue::{projects, tasks};
use crate::system::git::Repo;
use crate::system::store::{Home, QueueFile};
use crate::views::review::no_branch;
use crate::workspace::user_worktree;

pub fn open(home: &Home, config: &Config, file: &QueueFile) -> Result<PathBuf> {
    tasks::refuse_running(file, "its branch is in use")?;
    // An undone landing gets its branch back.
    settle::one(home, config, file)?;
    let history = home.history(&file.id)?;
    let (change, _) = history.work().ok_or_else(|| no_branch(&file.id))?;
    let repo = Repo::open(&projects::repository_path(config, &history, change))?;
    user_worktree::of_branch(home, &repo, &change.branch)
}
