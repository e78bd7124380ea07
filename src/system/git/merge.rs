//! Applying one change to another commit, and moving the user's own branch.

use std::fs;
use std::path::Component;

use super::Repo;
use super::program::{Git, fields, lossy, path_of};
use crate::domain::object_id::{CommitId, TreeId, TreeIsh};
use crate::domain::text;
use crate::error::{Context, Error, Result};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Merge {
    Clean {
        tree: TreeId,
    },
    /// The tree holds conflict markers.
    Conflict {
        tree: TreeId,
        paths: Vec<String>,
    },
}

impl Repo {
    /// Applies just the change `start..tip` to `onto`, under the merge attributes of `onto`.
    pub fn apply(
        &self,
        onto: &impl TreeIsh,
        start: &impl TreeIsh,
        tip: &impl TreeIsh,
    ) -> Result<Merge> {
        let (onto, start, tip) = (self.tree_id(onto)?, self.tree_id(start)?, self.tree_id(tip)?);
        if onto == start {
            return Ok(Merge::Clean { tree: TreeId::new(tip) });
        }
        if tip == start || tip == onto {
            return Ok(Merge::Clean { tree: TreeId::new(onto) });
        }
        if let Some(files) = self.untouched_by(onto, start, tip)? {
            return Ok(Merge::Clean { tree: TreeId::new(self.with_files(onto, &files)?) });
        }
        // git 2.39 has neither `--merge-base` nor `--attr-source`. Stand-in commits give it the
        // base, and a work tree of nothing but attributes files gives it the rules.
        let base = self.stand_in(start, &[])?;
        let sides = [self.stand_in(onto, &[base])?, self.stand_in(tip, &[base])?];
        let scratch = tempfile::tempdir()?;
        for (path, content) in self.attributes(onto)? {
            if path_of(&path).components().all(|part| matches!(part, Component::Normal(_))) {
                let file = scratch.path().join(path_of(&path));
                fs::create_dir_all(file.parent().expect("it was joined to a folder"))?;
                fs::write(file, content)?;
            }
        }
        let output = Git::in_dir(scratch.path())
            .env("GIT_DIR", self.raw.path())
            .env("GIT_WORK_TREE", scratch.path())
            .env("GIT_INDEX_FILE", scratch.path().join(".git"))
            .args(["merge-tree", "--write-tree", "-z", "--name-only", "--no-messages"])
            .args(sides.map(|side| side.to_string()))
            .output()?;
        let mut printed = fields(&output.stdout).map(lossy);
        let (tree, paths) = (printed.next().map(TreeId::new), printed.collect());
        match (output.code, tree) {
            (Some(0), Some(tree)) => Ok(Merge::Clean { tree }),
            (Some(1), Some(tree)) => Ok(Merge::Conflict { tree, paths }),
            _ => output
                .success()
                .and(Err(Error::failed("git printed no tree")))
                .context(|| "cannot merge"),
        }
    }

    /// Whether applying the change `start..tip` to `commit` would add nothing.
    pub fn has_change(&self, commit: &CommitId, start: &CommitId, tip: &CommitId) -> Result<bool> {
        let (tree, mut has_same_files) = (self.tree_id(commit)?, true);
        for file in self.changed_files(start, tip)? {
            has_same_files = has_same_files && self.entry(tree, &file.path)? == file.new;
        }
        Ok(has_same_files
            || self.apply(commit, start, tip)? == (Merge::Clean { tree: TreeId::new(tree) }))
    }

    /// The files in which [`Repo::apply`] would conflict. It usually writes nothing to find out.
    pub fn conflicts(
        &self,
        onto: &CommitId,
        start: &CommitId,
        tip: &CommitId,
    ) -> Result<Vec<String>> {
        let trees = (self.tree_id(onto)?, self.tree_id(start)?, self.tree_id(tip)?);
        if trees.0 == trees.1 || self.untouched_by(trees.0, trees.1, trees.2)?.is_some() {
            return Ok(Vec::new());
        }
        Ok(match self.apply(onto, start, tip)? {
            Merge::Clean { .. } => Vec::new(),
            Merge::Conflict { paths, .. } => paths,
        })
    }

    /// Fast-forwards the user's branch, and their files if it is checked out. Changes nothing if
    /// that would overwrite a file of theirs, tracked, untracked or ignored.
    pub fn advance(&self, branch: &str, from: &CommitId, to: &CommitId) -> Result<()> {
        if !self.contains(to, from)? {
            return Err(Error::failed(format!("{to} is not ahead of `{branch}`")));
        }
        let merge =
            ["merge", "--quiet", "--ff-only", "--no-autostash", "--no-overwrite-ignore", to];
        self.move_users_branch(branch, from, to, &merge)
            .context(|| format!("cannot advance `{branch}`"))
    }

    /// The reverse of [`Repo::advance`], with the same care. What the user has staged stays staged.
    pub fn rewind(&self, branch: &str, from: &CommitId, to: &CommitId) -> Result<()> {
        let switch = ["switch", "--quiet", "--no-track", "--no-overwrite-ignore", "-C", branch, to];
        self.move_users_branch(branch, from, to, &switch)
            .context(|| format!("cannot move `{branch}` back"))
    }

    /// `command` is the git command that does it in a checkout of the branch.
    fn move_users_branch(
        &self,
        branch: &str,
        from: &CommitId,
        to: &CommitId,
        command: &[&str],
    ) -> Result<()> {
        if self.branch_tip(branch)?.as_ref() != Some(from) {
            return Err(Error::failed("it has just moved").hint("try again"));
        }
        let Some(user) = self.holder_of(branch)? else {
            return self.move_branch(branch, Some(from), to);
        };
        let dir = text::shell_word(&user.dir.to_string_lossy());
        let under_way = match Self::open(&user.dir)?.raw.state() {
            _ if user.is_rebasing => Some("it is being rebased"),
            git2::RepositoryState::Clean => None,
            _ => Some("a merge or another git operation is under way"),
        };
        if let Some(what) = under_way {
            return Err(Error::failed(format!("{what} in {dir}"))
                .hint(format!("finish that first: git -C {dir} status")));
        }
        let moved = Git::in_dir(&user.dir)
            .env("GIT_REFLOG_ACTION", "cq")
            .config([format!("branch.{branch}.mergeOptions=")])
            .args(command)
            .run();
        moved.map(drop).context(|| format!("in {dir}"))
    }
}
