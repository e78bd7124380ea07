//! The user's own work trees. cq reads them and adds one on request, but cleans none.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::files::Files;
use super::program::{Git, assignment, fields, path_of};
use super::refs::BRANCHES;
use super::{Keep, Repo, record};
use crate::error::{Context, Error, Result};
use crate::system::process::{Captured, Input};
use crate::system::store::run_files;

struct UserCheckout {
    dir: PathBuf,
    git_dir: PathBuf,
}

/// The checkout that is using a branch.
pub(super) struct BranchUser {
    pub dir: PathBuf,
    pub is_rebasing: bool,
}

impl Repo {
    /// The main work tree and the linked ones, without cq's slots.
    pub fn checkouts(&self) -> Result<Vec<PathBuf>> {
        Ok(self.registered()?.into_iter().filter_map(|it| it.dir.canonicalize().ok()).collect())
    }

    /// The user's work tree that has `branch` checked out, or is rebasing it.
    pub fn checked_out_at(&self, branch: &str) -> Result<Option<PathBuf>> {
        Ok(self.holder_of(branch)?.map(|holder| holder.dir))
    }

    pub(super) fn holder_of(&self, branch: &str) -> Result<Option<BranchUser>> {
        let full = format!("{BRANCHES}{branch}");
        for UserCheckout { dir, git_dir } in self.registered()? {
            // A locked worktree may be on a drive that is not plugged in.
            if !dir.exists() && !git_dir.join("locked").exists() {
                continue;
            }
            let is_rebasing =
                ["rebase-merge/head-name", "rebase-apply/head-name"].iter().any(|file| {
                    fs::read_to_string(git_dir.join(file)).is_ok_and(|it| it.trim() == full)
                });
            let head = if git_dir == self.raw.path() {
                self.alias("HEAD")?
            } else {
                Self::open_git_dir(&git_dir)?.alias("HEAD")?
            };
            if is_rebasing || head.as_ref() == Some(&full) {
                return Ok(Some(BranchUser {
                    dir: dir.canonicalize().unwrap_or(dir),
                    is_rebasing,
                }));
            }
        }
        Ok(None)
    }

    fn registered(&self) -> Result<Vec<UserCheckout>> {
        let main = if self.raw.is_worktree() { &Self::open(self.common_dir())? } else { self };
        let mut checkouts = Vec::new();
        if !main.raw.is_bare() {
            // Nothing leads back from a separate git folder to its work tree.
            let dir =
                if main.root().join(".git").exists() { main.root() } else { main.common_dir() };
            checkouts.push(UserCheckout { dir: dir.into(), git_dir: main.raw.path().into() });
        }
        let mut records = run_files::children(&self.common_dir().join("worktrees"))?;
        records.retain(|git_dir| !record::is_slot(git_dir));
        records.sort();
        for git_dir in records {
            let Some(link) = run_files::existing(fs::read(git_dir.join("gitdir")))? else {
                continue;
            };
            let mut dir = git_dir.join(path_of(link.trim_ascii_end()));
            dir.pop();
            checkouts.push(UserCheckout { dir, git_dir });
        }
        Ok(checkouts)
    }

    /// The ignored files in the user's checkout that match `patterns` or its `.worktreeinclude`.
    pub fn ignored_files(&self, patterns: &[String]) -> Result<Vec<PathBuf>> {
        let list = Some(self.root().join(".worktreeinclude")).filter(|list| list.is_file());
        if self.raw.is_bare() || (patterns.is_empty() && list.is_none()) {
            return Ok(Vec::new());
        }
        let matching = self
            .git()
            .args(["ls-files", "-z", "--others", "--ignored"])
            .args(patterns.iter().map(|it| assignment("--exclude", it.trim_start_matches("./"))))
            .args(list.map(|list| assignment("--exclude-from", list)))
            .run()?;
        // A trailing slash marks another repository, and a leading colon would be pathspec magic.
        let files = fields(&matching.stdout).filter(|path| !path.ends_with(b"/"));
        let files: Vec<u8> = files.flat_map(|path| [b"./", path, b"\0"].concat()).collect();
        let git = self.git().args(["check-ignore", "-z", "--stdin", "--no-index"]);
        let ignored = match git.input(Input::Bytes(&files)).output()? {
            Captured { code: Some(1), .. } => return Ok(Vec::new()),
            output => output.success()?,
        };
        let paths = fields(&ignored.stdout).map(|path| path.strip_prefix(b"./").unwrap_or(path));
        Ok(paths.map(|path| path_of(path).into()).collect())
    }

    /// Checks `branch` out in a new worktree that belongs to the user.
    pub fn add_checkout(&self, path: &Path, branch: &str) -> Result<()> {
        let doing = || format!("cannot check out `{branch}` in {}", path.display());
        let tip = self.branch_tip(branch)?.ok_or_else(|| Error::failed("there is no such branch"));
        let (tip, path) = (tip.context(doing)?, record::located(path)?);
        self.exclusively(|| {
            // git refuses a path whose earlier worktree was deleted by hand.
            for stale in self.registered()?.iter().filter(|it| it.dir == path && !path.exists()) {
                run_files::remove(&stale.git_dir)?;
            }
            let git = self.git().args(["worktree", "add", "--quiet", "--no-checkout", "--"]);
            git.args([path.as_os_str(), branch.as_ref()]).run()
        })
        .context(doing)?;
        let added = Self::open(&path)?;
        record::share_keys(self.common_dir(), added.raw.path())?;
        added.git().args(["read-tree", "--reset", "-u", &*tip]).run().context(doing)?;
        let files = Files::new(&path, added.raw.path(), added.raw.path(), self);
        files.fill_submodules(&added, &tip, &Keep::default()).context(doing)
    }
}

/// Whether `dir` holds uncommitted changes or untracked files; false outside git.
pub fn is_dirty(dir: &Path) -> Result<bool> {
    if Repo::containing(dir)?.is_none_or(|repo| repo.raw.is_bare()) {
        return Ok(false);
    }
    let status = Git::in_dir(dir).args(["status", "--porcelain", "--untracked-files=normal", "."]);
    Ok(!status.run().context(|| format!("cannot inspect {}", dir.display()))?.stdout.is_empty())
}

/// The content of a `.git` file that leads to `git_dir`.
pub(super) fn link_to(git_dir: &Path) -> Vec<u8> {
    [b"gitdir: ", git_dir.as_os_str().as_bytes(), b"\n"].concat()
}
