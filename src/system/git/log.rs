//! Listing commits.

use git2::Sort;

use super::program::lossy;
use super::{Repo, found};
use crate::domain::object_id::{CommitId, TreeId};
use crate::error::Result;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Logged {
    pub id: CommitId,
    pub tree: TreeId,
    pub parents: Vec<CommitId>,
    /// Such as `Ann <ann@example.com>`.
    pub author: String,
    pub message: String,
    pub is_signed: bool,
    /// These two are in seconds since 1970.
    pub written_at: i64,
    pub committed_at: i64,
}

impl Repo {
    /// Whether the commit is here. One that no ref holds may have been pruned.
    pub fn has_commit(&self, commit: &CommitId) -> bool {
        self.id(commit).is_ok_and(|id| self.raw.find_commit(id).is_ok())
    }

    pub fn logged(&self, commit: &CommitId) -> Result<Logged> {
        let commit = self.raw.find_commit(self.id(commit)?)?;
        let author = commit.author();
        Ok(Logged {
            id: CommitId::new(commit.id()),
            tree: TreeId::new(commit.tree_id()),
            parents: commit.parent_ids().map(CommitId::new).collect(),
            author: format!("{} <{}>", lossy(author.name_bytes()), lossy(author.email_bytes())),
            message: lossy(commit.message_bytes()),
            written_at: author.when().seconds(),
            committed_at: commit.time().seconds(),
            is_signed: ["gpgsig", "gpgsig-sha256"]
                .iter()
                .any(|field| commit.header_field_bytes(*field).is_ok()),
        })
    }

    /// The history of `tip` less that of `known`, oldest first. Any of `known` may have been pruned.
    pub fn commits_beyond(&self, tip: &CommitId, known: &[&CommitId]) -> Result<Vec<Logged>> {
        let mut walk = self.raw.revwalk()?;
        walk.set_sorting(Sort::TOPOLOGICAL | Sort::REVERSE)?;
        walk.push(self.id(tip)?)?;
        for commit in known {
            if let Some(commit) = found(self.raw.find_commit(self.id(commit)?))? {
                walk.hide(commit.id())?;
            }
        }
        walk.map(|id| self.logged(&CommitId::new(id?))).collect()
    }
}
