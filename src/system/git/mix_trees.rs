//! Trees that mix two commits.

use std::collections::{BTreeMap, BTreeSet};

use git2::Oid;

use super::Repo;
use super::program::{lossy, path_of};
use super::trees::{Difference, Entry, FILE, FOLDER, SUBMODULE};
use crate::domain::change::Edit;
use crate::domain::object_id::{TreeId, TreeIsh};
use crate::error::{Context, Result};

/// What each path is to become; `None` deletes it.
type Placements<'a> = BTreeMap<&'a [u8], Option<Entry>>;

impl Repo {
    /// The tree of `onto` with `edits`. Paths are as [`Repo::changes`] shows them.
    pub fn mix_trees(
        &self,
        onto: &impl TreeIsh,
        other: &impl TreeIsh,
        edits: &[Edit],
    ) -> Result<TreeId> {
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
        let mixed = self.place(Some(tree), placements).context(|| "cannot build the tree")?;
        Ok(TreeId::new(mixed))
    }

    /// The files of the change `start..tip`, if `onto` has each of them as `start` had, and neither
    /// side can have moved a folder that the other writes to. Merging is then only copying them,
    /// which needs no git. This reads nothing else of `onto`, however far that has moved.
    pub(super) fn untouched_by(
        &self,
        onto: Oid,
        start: Oid,
        tip: Oid,
    ) -> Result<Option<Vec<Difference>>> {
        let files = self.differences(Some(start), tip)?.files;
        let mut folders = BTreeSet::new();
        for file in &files {
            if self.entry(onto, &file.path)? != file.old {
                return Ok(None);
            }
            let above = path_of(&file.path).ancestors().skip(1);
            folders.extend(
                above.map(|it| it.as_os_str().as_encoded_bytes()).filter(|it| !it.is_empty()),
            );
        }
        for folder in folders {
            let [ours, before, theirs] = [onto, start, tip].map(|tree| self.entry(tree, folder));
            let (ours, before, theirs) = (ours?, before?, theirs?);
            let is_folder = |side: Option<Entry>| side.is_some_and(|it| it.mode == FOLDER);
            let is_in_both =
                is_folder(ours) && is_folder(theirs) && before.is_none_or(|it| it.mode == FOLDER);
            if ours != before && !is_in_both {
                return Ok(None);
            }
        }
        Ok(Some(files))
    }

    /// `onto` with the new side of each of `files`.
    pub(super) fn with_files(&self, onto: Oid, files: &[Difference]) -> Result<Oid> {
        self.place(Some(onto), files.iter().map(|file| (&file.path[..], file.new)).collect())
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
