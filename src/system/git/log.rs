//! Listing commits.

use super::Repo;
use super::program::lossy;
use crate::error::Result;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Logged {
    pub id: String,
    pub parents: Vec<String>,
    pub message: String,
}

impl Repo {
    /// The history of `tip` less that of `known`, of which any may have been pruned.
    pub fn commits_beyond(&self, tip: &str, known: &[&str]) -> Result<Vec<Logged>> {
        let mut walk = self.raw.revwalk()?;
        walk.push(self.id(tip)?)?;
        for commit in known {
            if let Some(commit) = super::found(self.raw.find_commit(self.id(commit)?))? {
                walk.hide(commit.id())?;
            }
        }
        walk.map(|id| {
            let commit = self.raw.find_commit(id?)?;
            Ok(Logged {
                id: commit.id().to_string(),
                parents: commit.parent_ids().map(|parent| parent.to_string()).collect(),
                message: lossy(commit.message_bytes()),
            })
        })
        .collect()
    }
}
