//! Renames that change only letter case, such as `Button.txt` to `button.txt`. On a disk that
//! ignores case, as a Mac's does by default, git sees no change at all.

use std::collections::{HashMap, HashSet};

use super::Repo;
use super::files::Files;
use super::program::{fields, lossy};
use super::trees::Difference;
use crate::error::Result;
use crate::system::process::{Captured, Input};

pub(super) const EXACT_CASE: &str = "core.ignoreCase=false";

impl Files {
    /// Asks the disk, since `core.ignoreCase` describes the user's checkout, which may be on another.
    pub fn ignores_case(&self) -> bool {
        self.dir.join(".GIT").exists()
    }

    /// Takes out of `new` the files that are only another spelling of a tracked one, unless they
    /// were renamed. Gives the tracked spellings that those renames have replaced.
    pub fn respelt(&self, new: &mut Vec<Vec<u8>>) -> Result<Vec<Vec<u8>>> {
        if new.is_empty() || !self.ignores_case() {
            return Ok(Vec::new());
        }
        let listed = self.git().args(["ls-files", "-z"]).run()?.stdout;
        let by_folded: HashMap<String, &[u8]> =
            fields(&listed).map(|it| (folded(it), it)).collect();
        let tracked: HashSet<&[u8]> = fields(&listed).flat_map(prefixes).collect();
        let mut replaced = Vec::new();
        new.retain(|path| {
            let Some(old) = by_folded.get(&folded(path)) else { return true };
            // A commit with both `Docs/a` and `docs/b` is checked out into one folder.
            let is_rename = first_difference(path, old).is_some_and(|it| !tracked.contains(it));
            replaced.extend(is_rename.then(|| old.to_vec()));
            is_rename
        });
        Ok(replaced)
    }

    /// Takes out of `new`, which was listed by exact case, what the user's own git would ignore.
    pub fn drop_ignored_in_any_case(&self, repo: &Repo, new: &mut Vec<Vec<u8>>) -> Result<()> {
        let setting = repo.setting("core.ignoreCase")?.map(git2::Config::parse_bool).transpose()?;
        if new.is_empty() || setting != Some(true) {
            return Ok(());
        }
        // A leading colon would be pathspec magic.
        let asked: Vec<u8> =
            new.iter().flat_map(|path| [b"./", &path[..], b"\0"].concat()).collect();
        let git = self.git().config(["core.ignoreCase=true"]).input(Input::Bytes(&asked));
        let ignored = match git.args(["check-ignore", "-z", "--stdin", "--no-index"]).output()? {
            Captured { code: Some(1), .. } => return Ok(()),
            output => output.success()?.stdout,
        };
        let ignored: HashSet<&[u8]> =
            fields(&ignored).map(|path| path.strip_prefix(b"./").unwrap_or(path)).collect();
        new.retain(|path| !ignored.contains(&path[..]));
        Ok(())
    }
}

/// The files and folders, as they are spelt now, that `changes` give another spelling. A checkout
/// would write into them and leave the old spelling, so they have to be deleted first.
pub(super) fn outdated_spellings(changes: &[Difference]) -> Vec<&[u8]> {
    let added = changes.iter().filter(|it| it.old.is_none());
    let added: HashMap<String, &[u8]> = added.map(|it| (folded(&it.path), &it.path[..])).collect();
    let deleted = changes.iter().filter(|it| it.new.is_none());
    deleted.filter_map(|it| first_difference(&it.path, added.get(&folded(&it.path))?)).collect()
}

fn folded(path: &[u8]) -> String {
    lossy(path).to_lowercase()
}

/// `a`, `a/b` and `a/b/c` for `a/b/c`.
fn prefixes(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    let slashes = path.iter().enumerate().filter(|(_, byte)| **byte == b'/');
    slashes.map(|(at, _)| &path[..at]).chain([path])
}

/// `path` up to its first part that `other` spells differently.
fn first_difference<'a>(path: &'a [u8], other: &[u8]) -> Option<&'a [u8]> {
    prefixes(path).zip(prefixes(other)).find(|(ours, theirs)| ours != theirs).map(|(ours, _)| ours)
}
