//! Trees that mix two commits.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use git2::Oid;

use super::Repo;
use super::program::{lossy, path_of};
use super::trees::{Difference, Entry, FILE, FOLDER, SUBMODULE};
use crate::domain::change::Edit;
use crate::error::{Context, Result};

/// What each path is to become; `None` deletes it.
type Placements<'a> = BTreeMap<&'a [u8], Option<Entry>>;

impl Repo {
    /// The tree of `onto` with `edits`. Paths are as [`Repo::changes`] shows them.
    pub fn graft(&self, onto: &str, other: &str, edits: &[Edit]) -> Result<String> {
        let tree = self.tree_id(onto)?;
        let differences = self.changed_files(onto, other)?;
        let mut shown_as = BTreeMap::<String, Vec<&Difference>>::new();
        for file in &differences {
            shown_as.entry(lossy(&file.path)).or_default().push(file);
        }
        let mut placements = Placements::new();
        for edit in edits {
            match edit {
                Edit::Take(path) => {
                    let files = shown_as.get(path).into_iter().flatten();
                    placements.extend(files.map(|file| (&file.path[..], file.new)));
                }
                Edit::Write { path, text } => {
                    let (path, like) = match shown_as.get(path).and_then(|files| files.first()) {
                        Some(file) => (&file.path[..], file.old.or(file.new)),
                        None => (path.as_bytes(), self.entry(tree, path.as_bytes())?),
                    };
                    let mode = like.filter(|it| it.is_file()).map_or(FILE, |it| it.mode);
                    let id = self.raw.blob(text.as_bytes())?;
                    placements.insert(path, Some(Entry { mode, id }));
                }
            }
        }
        let grafted = self.place(Some(tree), placements).context(|| "cannot build the tree")?;
        Ok(grafted.to_string())
    }

    /// The merge of two sides that deleted nothing, and so renamed nothing, and that wrote
    /// different files. It is then just both, which needs no git. `None` in any other case.
    pub(super) fn merge_disjoint(&self, start: Oid, onto: Oid, tip: Oid) -> Result<Option<Oid>> {
        let ours = self.differences(Some(start), onto)?.files;
        let theirs = self.differences(Some(start), tip)?.files;
        if ours.iter().chain(&theirs).any(|file| file.new.is_none()) {
            return Ok(None);
        }
        let paths: BTreeSet<&Path> =
            ours.iter().chain(&theirs).map(|it| path_of(&it.path)).collect();
        let is_inside_another =
            |path: &&Path| path.ancestors().skip(1).any(|it| paths.contains(it));
        if paths.len() < ours.len() + theirs.len() || paths.iter().any(is_inside_another) {
            return Ok(None);
        }
        self.place(Some(onto), theirs.iter().map(|file| (&file.path[..], file.new)).collect())
            .map(Some)
    }

    /// Unlike libgit2's tree updates, this lets a file and a folder take each other's place.
    fn place(&self, tree: Option<Oid>, placements: Placements<'_>) -> Result<Oid> {
        let tree = tree.map(|id| self.tree(id)).transpose()?;
        let mut builder = self.raw.treebuilder(tree.as_ref())?;
        let (mut here, mut below) = (Placements::new(), BTreeMap::<_, Placements<'_>>::new());
        for (path, entry) in placements {
            match path.iter().position(|byte| *byte == b'/') {
                Some(at) => below.entry(&path[..at]).or_default().insert(&path[at + 1..], entry),
                None => here.insert(path, entry),
            };
        }
        let names: BTreeSet<&[u8]> = here.keys().chain(below.keys()).copied().collect();
        for name in names {
            let old = builder.get(path_of(name))?.map(|entry| Entry::of(&entry));
            let (old_folder, old_file) =
                (old.filter(|it| it.mode == FOLDER), old.filter(|it| it.mode != FOLDER));
            let folder = match below.remove(name) {
                Some(inner) => {
                    let id = self.place(old_folder.map(|it| it.id), inner)?;
                    (!self.tree(id)?.is_empty()).then_some(Entry { mode: FOLDER, id })
                }
                None => old_folder,
            };
            match here.get(name).map_or(folder.or(old_file), |file| file.or(folder)) {
                Some(Entry { mode, id }) => {
                    if mode != SUBMODULE {
                        // libgit2 insists on the object, which a partial clone has yet to fetch.
                        self.size(id)?;
                    }
                    builder.insert(path_of(name), id, mode)?;
                }
                None if old.is_some() => builder.remove(path_of(name))?,
                None => {}
            }
        }
        Ok(builder.write()?)
    }
}
