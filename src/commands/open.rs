//! Checking a task's branch out for the user.

use std::path::PathBuf;

use crate::changes::branch::{self, BranchContent};
use crate::changes::settle;
use crate::domain::config::Config;
use crate::error::{Error, Result};
use crate::queue::{board, projects, tasks};
use crate::system::git::Repo;
use crate::system::store::{Home, QueueFile};
use crate::workspace::user_worktree;

pub fn open(home: &Home, config: &Config, file: &QueueFile) -> Result<PathBuf> {
    tasks::refuse_running(file, "its branch is in use")?;
    // An undone landing gets its branch back.
    let item = board::load(home, config, &settle::one(home, config, file)?)?;
    let (change, _) = item.history.work().ok_or_else(|| branch::missing(&item.id))?;
    let repo = Repo::open(&projects::repository_path(config, &item.history, change))?;
    match branch::read_item(&repo, config, &item, change)? {
        BranchContent::Holds { .. } => user_worktree::of_branch(home, &repo, &change.branch),
        BranchContent::Lost(why) => Err(Error::failed(format!("{}: {why}", item.id))
            .hint(format!("cq show {}", item.id.argument()))),
    }
}
