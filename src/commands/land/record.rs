//! What one landing did to one branch, kept so that it can be undone. A stored format.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::domain::Time;
use crate::domain::object_id::CommitId;
use crate::domain::task::TaskId;
use crate::error::Result;
use crate::system::git::Repo;
use crate::system::store::{self, Home, durable, files};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct LandingRecord {
    pub project: String,
    pub branch: String,
    pub from: CommitId,
    /// What the tasks were put on: `from`, or its upstream if that was ahead.
    pub onto: CommitId,
    pub to: CommitId,
    pub tasks: Vec<TaskId>,
    pub at: Time,
    /// The same commit may land again later, and that landing is not this one.
    pub is_undone: bool,
}

impl LandingRecord {
    /// Moves the branch, and gives the landing's name. The record is on disk first.
    pub fn advance_branch(&self, home: &Home, repo: &Repo) -> Result<String> {
        let stem = format!("{}-{}", store::stamp(self.at), self.to.short());
        let mut names = [stem.clone()].into_iter().chain((2..).map(|n| format!("{stem}-{n}")));
        let name = names.find(|name| !file(home, name).exists()).expect("numbers do not run out");
        self.write(home, &name)?;
        match repo.advance(&self.branch, &self.from, &self.to) {
            Ok(()) => Ok(name),
            Err(error) => files::remove(&file(home, &name)).and(Err(error)),
        }
    }

    pub fn write(&self, home: &Home, name: &str) -> Result<()> {
        durable::write(&file(home, name), self)
    }

    /// Each with its name, newest first. One that is damaged cannot be undone, and is left out.
    pub fn all(home: &Home) -> Result<Vec<(String, Self)>> {
        let mut all = Vec::new();
        for name in
            files::names(&folder(home))?.iter().filter_map(|name| name.strip_suffix(".json"))
        {
            match durable::read::<Self>(&file(home, name)) {
                Ok(record) => all.extend(record.map(|record| (name.to_owned(), record))),
                Err(error) => tracing::warn!("{error}"),
            }
        }
        all.sort_by_key(|(_, record)| std::cmp::Reverse(record.at));
        Ok(all)
    }
}

pub fn folder(home: &Home) -> PathBuf {
    home.state("landings")
}

fn file(home: &Home, name: &str) -> PathBuf {
    folder(home).join(format!("{name}.json"))
}
