//! The worktrees that cq checks out for the user: committing what was done there, and letting go.

use std::path::Path;

use super::refs::BRANCHES;
use super::{Identity, Repo};
use crate::error::{Context, Error, Result};

impl Repo {
    /// Fails, changing nothing, if that would overwrite a file in this checkout.
    pub fn switch_to(&self, branch: &str) -> Result<()> {
        let git = self.git().args(["switch", "--quiet", "--no-guess", "--no-overwrite-ignore"]);
        let switched = git.args(["--", branch]).run().map(drop);
        switched.context(|| format!("cannot check out `{branch}` in {}", self.root().display()))
    }

    /// Commits every edit in this checkout, provided that it is still simply on `branch`.
    pub fn commit_all(&self, who: &Identity, branch: &str, message: &str) -> Result<()> {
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
        let tree = self.git().args(["write-tree"]).run()?.text();
        if tree != self.tree_of(&tip)? {
            let commit = self.commit(who, &tree, &[&tip], message)?.id;
            self.git().args(["update-ref", "-m", "cq", &full, &commit, &tip]).run()?;
        }
        Ok(())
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
