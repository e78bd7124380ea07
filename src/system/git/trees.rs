//! Reading commits, trees and blobs. Paths stay bytes until they leave this folder.

use std::collections::BTreeMap;

use git2::{Blob, Oid, Tree, TreeEntry};

use super::program::{lossy, path_of};
use super::{Repo, found};
use crate::domain::object_id::{CommitId, TreeId, TreeIsh};
use crate::domain::settings::Globs;
use crate::domain::text;
use crate::error::{Context, Error, Result};

pub(super) const FOLDER: i32 = 0o040_000;
pub(super) const FILE: i32 = 0o100_644;
pub(super) const LINK: i32 = 0o120_000;
pub(super) const SUBMODULE: i32 = 0o160_000;
pub(super) const MAX_TEXT: usize = 8 << 20;
pub(super) const ATTRIBUTES: &[u8] = b".gitattributes";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Entry {
    pub mode: i32,
    pub id: Oid,
}

impl Entry {
    pub fn of(entry: &TreeEntry<'_>) -> Self {
        Self { mode: entry.filemode(), id: entry.id() }
    }

    pub fn is_file(self) -> bool {
        ![FOLDER, LINK, SUBMODULE].contains(&self.mode)
    }
}

pub(super) struct Difference {
    pub path: Vec<u8>,
    pub old: Option<Entry>,
    pub new: Option<Entry>,
}

#[derive(Default)]
pub(super) struct Differences {
    /// Everything but folders, in path order.
    pub files: Vec<Difference>,
    /// The new side's trees that differ from the old side's.
    pub trees: Vec<Oid>,
}

impl Repo {
    pub fn tree_of(&self, commit: &CommitId) -> Result<TreeId> {
        Ok(TreeId::new(self.tree_id(commit)?))
    }

    /// Whether `ancestor` is `commit` or in its history.
    pub fn contains(&self, commit: &CommitId, ancestor: &CommitId) -> Result<bool> {
        let (commit, ancestor) = (self.id(commit)?, self.id(ancestor)?);
        Ok(commit == ancestor || self.raw.graph_descendant_of(commit, ancestor)?)
    }

    pub fn merge_base(&self, a: &CommitId, b: &CommitId) -> Result<Option<CommitId>> {
        Ok(found(self.raw.merge_base(self.id(a)?, self.id(b)?))?.map(CommitId::new))
    }

    /// `None` unless the path is a plain file of at most 8 MiB.
    pub fn read(&self, commit: &impl TreeIsh, path: &str) -> Result<Option<String>> {
        let entry = self.entry(self.tree_id(commit)?, path.as_bytes())?;
        let Some(entry) = entry.filter(|entry| entry.is_file()) else { return Ok(None) };
        Ok(self.blob(entry.id, MAX_TEXT)?.map(|blob| lossy(blob.content())))
    }

    /// Whether `path` is in `commit`, or lies behind a link or a submodule that is.
    pub fn may_hold(&self, commit: &impl TreeIsh, path: &str) -> Result<bool> {
        let tree = self.tree_id(commit)?;
        for (end, _) in path.match_indices('/') {
            match self.entry(tree, &path.as_bytes()[..end])? {
                Some(entry) if entry.mode == FOLDER => {}
                entry => return Ok(entry.is_some_and(|entry| !entry.is_file())),
            }
        }
        Ok(self.entry(tree, path.as_bytes())?.is_some())
    }

    /// Whether the user's checkout ignores `path`.
    pub fn ignores(&self, path: &str) -> Result<bool> {
        Ok(self.raw.is_path_ignored(path)?)
    }

    pub fn paths(&self, commit: &impl TreeIsh) -> Result<Vec<String>> {
        let files = self.select(self.tree_id(commit)?, |entry| entry.filemode() != FOLDER)?;
        Ok(files.iter().map(|(path, _)| lossy(path)).collect())
    }

    /// Changes whenever a file that matches `globs` does.
    pub fn digest_of(&self, commit: &impl TreeIsh, globs: &Globs) -> Result<String> {
        let files = self.select(self.tree_id(commit)?, |entry| entry.filemode() != FOLDER)?;
        let matching = files.iter().filter(|(path, _)| globs.matches(&lossy(path)));
        Ok(text::digest(matching.flat_map(|(path, entry)| [path, entry.id.as_bytes()])))
    }

    pub(super) fn id(&self, hex: &str) -> Result<Oid> {
        let id = Oid::from_str_ext(hex, self.raw.object_format()).ok();
        // libgit2 pads a short id with zeros.
        id.filter(|id| id.as_bytes().len() * 2 == hex.len())
            .ok_or_else(|| Error::failed(format!("`{hex}` is not a full object id")))
    }

    /// The tree of a commit, or the tree itself.
    pub(super) fn tree_id(&self, hex: &str) -> Result<Oid> {
        let id = self.id(hex)?;
        let object = self.fetching(id, || self.raw.find_object(id, None))?;
        Ok(object.as_commit().map_or(id, git2::Commit::tree_id))
    }

    pub(super) fn tree(&self, id: Oid) -> Result<Tree<'_>> {
        self.fetching(id, || self.raw.find_tree(id))
    }

    pub(super) fn size(&self, id: Oid) -> Result<usize> {
        Ok(self.fetching(id, || self.raw.odb()?.read_header(id))?.0)
    }

    /// `None` if it is longer than `max`.
    pub(super) fn blob(&self, id: Oid, max: usize) -> Result<Option<Blob<'_>>> {
        Ok(if self.size(id)? > max { None } else { Some(self.raw.find_blob(id)?) })
    }

    /// In a partial clone, asking the git program for an object downloads it.
    fn fetching<T>(&self, id: Oid, read: impl Fn() -> Result<T, git2::Error>) -> Result<T> {
        if let Some(object) = found(read())? {
            return Ok(object);
        }
        let missing = || format!("object {id} is not in {}", self.root().display());
        self.git().args(["cat-file", "-t", &id.to_string()]).run().context(missing)?;
        read().context(missing)
    }

    /// `None` too for a path that no tree could hold, as commands and tasks often name.
    pub(super) fn entry(&self, tree: Oid, path: &[u8]) -> Result<Option<Entry>> {
        let parts = || path.strip_suffix(b"/").unwrap_or(path).split(|byte| *byte == b'/');
        if path.contains(&0) || parts().any(|part| matches!(part, b"" | b"." | b"..")) {
            return Ok(None);
        }
        Ok(found(self.tree(tree)?.get_path(path_of(path)))?.map(|entry| Entry::of(&entry)))
    }

    /// The wanted entries at any depth, in path order.
    pub(super) fn select(
        &self,
        tree: Oid,
        is_wanted: impl Fn(&TreeEntry<'_>) -> bool,
    ) -> Result<Vec<(Vec<u8>, Entry)>> {
        let (mut selected, mut pending) = (Vec::new(), vec![(Vec::new(), tree)]);
        while let Some((folder, id)) = pending.pop() {
            for entry in &self.tree(id)? {
                if entry.filemode() == FOLDER {
                    pending.push(([&folder, entry.name_bytes(), b"/"].concat(), entry.id()));
                }
                if is_wanted(&entry) {
                    selected.push(([&folder, entry.name_bytes()].concat(), Entry::of(&entry)));
                }
            }
        }
        selected.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(selected)
    }

    /// The path and content of each `.gitattributes` file.
    pub(super) fn attributes(&self, tree: Oid) -> Result<Vec<(Vec<u8>, Vec<u8>)>> {
        let is_wanted =
            |it: &TreeEntry<'_>| it.name_bytes() == ATTRIBUTES && Entry::of(it).is_file();
        let mut files = Vec::new();
        for (path, entry) in self.select(tree, is_wanted)? {
            files.extend(self.blob(entry.id, MAX_TEXT)?.map(|blob| (path, blob.content().into())));
        }
        Ok(files)
    }

    /// Unlike libgit2's diff, this skips the folders that are the same on both sides.
    pub(super) fn differences(&self, old: Option<Oid>, new: Oid) -> Result<Differences> {
        let mut all = Differences::default();
        let mut pending = vec![(Vec::new(), [old, Some(new)])];
        while let Some((folder, ids)) = pending.pop() {
            if ids[0] == ids[1] {
                continue;
            }
            all.trees.extend(ids[1]);
            let [old, new] = ids.map(|id| id.map(|id| self.tree(id)).transpose());
            for (name, sides) in differing_entries([old?, new?]) {
                let trees = sides.map(|side| side.filter(|it| it.mode == FOLDER).map(|it| it.id));
                pending.push(([&folder, &name, &b"/"[..]].concat(), trees));
                let [old, new] = sides.map(|side| side.filter(|it| it.mode != FOLDER));
                if old != new {
                    all.files.push(Difference { path: [&folder[..], &name].concat(), old, new });
                }
            }
        }
        all.files.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(all)
    }

    pub(super) fn changed_files(&self, from: &str, to: &str) -> Result<Vec<Difference>> {
        Ok(self.differences(Some(self.tree_id(from)?), self.tree_id(to)?)?.files)
    }
}

/// The entries of one folder that differ between its two versions, by name.
fn differing_entries(trees: [Option<Tree<'_>>; 2]) -> BTreeMap<Vec<u8>, [Option<Entry>; 2]> {
    let mut lists = trees.each_ref().map(|tree| tree.iter().flatten().peekable());
    let mut names = BTreeMap::<Vec<u8>, [Option<Entry>; 2]>::new();
    loop {
        let [old, new] = &mut lists;
        // Both lists are in git's order, so an entry that is in both heads both at some point.
        let side = match (old.peek(), new.peek()) {
            (None, None) => break,
            (Some(a), Some(b)) if a == b && Entry::of(a) == Entry::of(b) => {
                lists.iter_mut().for_each(|list| drop(list.next()));
                continue;
            }
            (Some(a), Some(b)) => usize::from(a > b),
            (old, _) => usize::from(old.is_none()),
        };
        let entry = lists[side].next().expect("it was just seen");
        names.entry(entry.name_bytes().into()).or_default()[side] = Some(Entry::of(&entry));
    }
    names.retain(|_, [old, new]| old != new);
    names
}
