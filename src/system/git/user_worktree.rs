//! The worktrees that cq checks out for the user: staging what was done there, and letting go.

use std::path::Path;

use super::Repo;
use super::refs::BRANCHES;
use crate::domain::object_id::{CommitId, TreeId};
use crate::error::{Context, Error, Result};

impl Repo {
    /// Fails, changing nothing, if that would overwrite a file in this checkout.
    pub fn switch_to(&self, branch: &str) -> Result<()> {
        let git = self.git().args(["switch", "--quiet", "--no-guess", "--no-overwrite-ignore"]);
        let switched = git.args(["--", branch]).run().map(drop);
        switched.context(|| format!("cannot check out `{branch}` in {}", self.root().display()))
    }

    /// Stages every edit in this checkout, provided that it is still simply on `branch`. Gives the
    /// branch's tip, and the tree that is staged.
    pub fn stage_all(&self, branch: &str) -> Result<(CommitId, TreeId)> {
        let full = format!("{BRANCHES}{branch}");
        let is_simple = self.alias("HEAD")?.as_ref() == Some(&full)
            && self.raw.state() == git2::RepositoryState::Clean
            && self.git().args(["ls-files", "--unmerged"]).run()?.stdout.is_empty();
        let Some(tip) = self.branch_tip(branch)?.filter(|_| is_simple) else {
            let dir = self.root().display();
            return Err(Error::failed(format!("{dir} has left `{branch}` or is in mid-merge"))
                .hint("its edits are still there; commit them yourself"));
        };
        self.git().args(["add", "--all"]).run()?;
        Ok((tip, TreeId::new(self.git().args(["write-tree"]).run()?.text())))
    }

    /// Removes a checkout that has no edits. One with ignored files or submodules, which may be
    /// the user's only copy, stays and is detached from its branch.
    pub fn let_go(&self, dir: &Path) -> Result<()> {
        let checkout = Self::open(dir)?;
        let others = checkout.git().args(["ls-files", "--others", "--directory"]).run()?;
        let is_bare = others.stdout.is_empty() && !dir.join(".gitmodules").exists();
        let git = if is_bare {
            self.git().args(["worktree", "remove", "--"]).args([dir])
        } else {
            checkout.git().args(["switch", "--quiet", "--detach"])
        };
        self.exclusively(|| git.run().map(drop))
            .context(|| format!("cannot release {}", dir.display()))
    }
}
