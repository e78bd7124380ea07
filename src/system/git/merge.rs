//! Applying one change to another commit, and fast-forwarding the user's branch.

use std::fs;
use std::path::Component;

use super::Repo;
use super::program::{Git, fields, lossy, path_of};
use crate::domain::text;
use crate::error::{Context, Error, Result};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Merge {
    Clean {
        tree: String,
    },
    /// The tree holds conflict markers.
    Conflict {
        tree: String,
        paths: Vec<String>,
    },
}

impl Repo {
    /// Applies just the change `start..tip` to `onto`, under the merge attributes of `onto`.
    pub fn apply(&self, onto: &str, start: &str, tip: &str) -> Result<Merge> {
        let (onto, start, tip) = (self.tree_id(onto)?, self.tree_id(start)?, self.tree_id(tip)?);
        if onto == start {
            return Ok(Merge::Clean { tree: tip.to_string() });
        }
        if tip == start || tip == onto {
            return Ok(Merge::Clean { tree: onto.to_string() });
        }
        if let Some(tree) = self.merge_disjoint(start, onto, tip)? {
            return Ok(Merge::Clean { tree: tree.to_string() });
        }
        // git 2.39 has neither `--merge-base` nor `--attr-source`. Stand-in commits give it the
        // base, and a work tree of nothing but attributes files gives it the rules.
        let base = self.stand_in(start, None)?;
        let sides = [self.stand_in(onto, Some(base))?, self.stand_in(tip, Some(base))?];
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
        let (tree, paths) = (printed.next(), printed.collect());
        match (output.code, tree) {
            (Some(0), Some(tree)) => Ok(Merge::Clean { tree }),
            (Some(1), Some(tree)) => Ok(Merge::Conflict { tree, paths }),
            _ => output
                .success()
                .and(Err(Error::failed("git printed no tree")))
                .context(|| "cannot merge"),
        }
    }

    /// Whether the change `start..tip` is in `base`, by a merge or in other commits.
    pub fn holds_change(&self, base: &str, start: &str, tip: &str) -> Result<bool> {
        const LOOKS_BACK: usize = 500;
        if self.contains(base, tip)? {
            return Ok(true);
        }
        let (files, base_tree) = (self.changed_files(start, tip)?, self.tree_id(base)?);
        for file in &files {
            if self.entry(base_tree, &file.path)? == file.old {
                return Ok(false);
            }
        }
        if let Merge::Clean { tree } = self.apply(base, start, tip)? {
            return Ok(!files.is_empty() && tree == base_tree.to_string());
        }
        // Later commits may have rewritten the very lines that a squash brought.
        let mut history = self.raw.revwalk()?;
        history.push(self.id(base)?)?;
        history.hide(self.id(start)?)?;
        'commits: for commit in history.take(LOOKS_BACK) {
            let tree = self.raw.find_commit(commit?)?.tree_id();
            for file in &files {
                if self.entry(tree, &file.path)? != file.new {
                    continue 'commits;
                }
            }
            return Ok(true);
        }
        Ok(false)
    }

    /// Fast-forwards the user's branch, and their files if it is checked out. Changes nothing if
    /// that would overwrite a file of theirs, tracked, untracked or ignored.
    pub fn advance(&self, branch: &str, from: &str, to: &str) -> Result<()> {
        if self.branch_tip(branch)?.as_deref() != Some(from) {
            return Err(Error::failed(format!("`{branch}` has moved")).hint("try again"));
        }
        if !self.contains(to, from)? {
            return Err(Error::failed(format!("{to} is not ahead of `{branch}`")));
        }
        let Some(holder) = self.holder_of(branch)? else {
            return self.move_branch(branch, Some(from), to);
        };
        let dir = text::shell_word(&holder.dir.to_string_lossy());
        if holder.is_rebasing {
            return Err(Error::failed(format!("`{branch}` is being rebased in {dir}"))
                .hint(format!("finish that first: git -C {dir} status")));
        }
        let merged = Git::in_dir(&holder.dir)
            .env("GIT_REFLOG_ACTION", "cq")
            .config([format!("branch.{branch}.mergeOptions=")])
            .args(["merge", "--quiet", "--ff-only", "--no-autostash", "--no-overwrite-ignore", to])
            .run();
        merged.map(drop).context(|| format!("cannot advance `{branch}` in {dir}"))
    }
}
