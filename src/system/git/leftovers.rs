//! Telling what cq may throw away from what the user has taken up.

use std::path::Path;

use super::Repo;
use super::program::{fields, lossy};
use super::refs::BRANCHES;
use crate::domain::object_id::CommitId;
use crate::domain::settings::Globs;
use crate::error::{Context, Result};

impl Repo {
    /// Whether the branch is where cq itself last put it, going by its reflog.
    pub fn is_as_cq_left(&self, branch: &str) -> Result<bool> {
        let full = format!("{BRANCHES}{branch}");
        let (tip, log) = (self.target(&full)?, self.raw.reflog(&full)?);
        Ok(log.get(0).is_some_and(|last| {
            let is_cqs = matches!(last.message_bytes(), Some(b"cq" | b"cq: created"));
            is_cqs && Some(last.id_new()) == tip
        }))
    }

    /// Whether this checkout holds nothing but `tip` and what matches `cache`.
    pub fn holds_only(&self, tip: &CommitId, cache: &Globs) -> Result<bool> {
        let others = self.git().args(["ls-files", "-z", "--others", "--directory"]).run()?;
        Ok(fields(&others.stdout).all(|path| cache.matches(lossy(path).trim_end_matches('/')))
            && self.target("HEAD")? == Some(self.id(tip)?)
            && !self.root().join(".gitmodules").exists()
            && !super::is_dirty(self.root())?)
    }

    /// git refuses one that has edits.
    pub fn remove_checkout(&self, dir: &Path) -> Result<()> {
        self.exclusively(|| {
            self.git().args(["worktree", "remove", "--"]).args([dir]).run().map(drop)
        })
        .context(|| format!("cannot remove {}", dir.display()))
    }
}
