//! What differs between two commits or trees, in bounded memory.

use std::io::Read;
use std::path::Path;

use git2::Patch;

use super::Repo;
use super::program::{Git, assignment, lossy};
use super::trees::{Difference, Entry, LINK, MAX_TEXT, SUBMODULE};
use crate::domain::change::{Content, Diffstat, FileChange};
use crate::domain::object_id::TreeIsh;
use crate::error::{Context, Result};

const MAX_TOTAL_TEXT: usize = 64 << 20;
const MAX_PATCH: usize = 8 << 20;

impl Repo {
    /// Text past 8 MiB in a file, or past 64 MiB in all, is [`Content::Opaque`]. The largest files
    /// give way first, so that generated bulk cannot hide a small edit.
    pub fn changes(&self, from: &impl TreeIsh, to: &impl TreeIsh) -> Result<Vec<FileChange>> {
        let mut sized = Vec::new();
        for file in self.changed_files(from, to)? {
            let blobs = [file.old, file.new].into_iter().flatten().filter(|it| it.is_file());
            sized.push((blobs.map(|blob| self.size(blob.id)).sum::<Result<usize>>()?, file));
        }
        sized.sort_by_key(|(size, _)| *size);
        let mut room = MAX_TOTAL_TEXT;
        let mut changes = Vec::new();
        for (_, Difference { path, old, new }) in sized {
            let (old, new) = (self.content(old, &mut room)?, self.content(new, &mut room)?);
            changes.push(FileChange { path: lossy(&path), old, new });
        }
        changes.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(changes)
    }

    /// The paths of [`Repo::changes`], without reading any file.
    pub fn changed_paths(&self, from: &impl TreeIsh, to: &impl TreeIsh) -> Result<Vec<String>> {
        Ok(self.changed_files(from, to)?.iter().map(|file| lossy(&file.path)).collect())
    }

    fn content(&self, entry: Option<Entry>, room: &mut usize) -> Result<Content> {
        let Some(Entry { mode, id }) = entry else { return Ok(Content::Absent) };
        let blob = if mode == SUBMODULE { None } else { self.blob(id, MAX_TEXT.min(*room))? };
        let Some(blob) = blob.filter(|blob| !is_binary(blob.content())) else {
            return Ok(Content::Opaque);
        };
        let text = lossy(blob.content());
        *room = room.saturating_sub(text.len());
        Ok(if mode == LINK { Content::Link(text) } else { Content::Text(text) })
    }

    /// Counts a renamed file once, as git does.
    pub fn diffstat(&self, from: &impl TreeIsh, to: &impl TreeIsh) -> Result<Diffstat> {
        let files = self.changed_files(from, to)?;
        let may_rename =
            files.iter().any(|it| it.old.is_none()) && files.iter().any(|it| it.new.is_none());
        let mut sides = files.iter().flat_map(|it| [it.old, it.new]).flatten();
        if may_rename || sides.any(|side| side.mode == SUBMODULE) {
            return self.numstat(from, to);
        }
        let mut stat = Diffstat { files: files.len(), ..Diffstat::default() };
        for file in files {
            let read = |side: Option<Entry>| side.map(|it| self.blob(it.id, MAX_TEXT)).transpose();
            let blobs = [read(file.old)?, read(file.new)?];
            let texts = blobs.each_ref().map(|side| match side {
                None => Some(&[][..]),
                Some(blob) => blob.as_ref().map(git2::Blob::content).filter(|it| !is_binary(it)),
            });
            if let [Some(old), Some(new)] = texts {
                let (_, added, removed) =
                    Patch::from_buffers(old, None, new, None, None)?.line_stats()?;
                stat.insertions += added;
                stat.deletions += removed;
            }
        }
        Ok(stat)
    }

    fn numstat(&self, from: &str, to: &str) -> Result<Diffstat> {
        let mut stat = Diffstat::default();
        for line in self.diff_tree(from, to)?.args(["--numstat"]).run()?.text().lines() {
            // A binary file has dashes for counts.
            let mut counts = line.split('\t').map(|count| count.parse().unwrap_or(0));
            stat.files += 1;
            stat.insertions += counts.next().unwrap_or(0);
            stat.deletions += counts.next().unwrap_or(0);
        }
        Ok(stat)
    }

    /// A unified diff with renames found. Past 8 MiB it is cut, and its last line says so.
    pub fn patch(&self, from: &impl TreeIsh, to: &impl TreeIsh) -> Result<String> {
        let file = tempfile::NamedTempFile::new()?;
        self.write_patch(from, to, "--patch", file.path())?;
        let mut bytes = Vec::new();
        file.as_file().take(MAX_PATCH as u64 + 1).read_to_end(&mut bytes)?;
        if bytes.len() > MAX_PATCH {
            bytes.truncate(bytes.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1));
            let (from, to) = (&**from, &**to);
            bytes.extend(format!("[cut at 8 MiB; for the rest: git diff {from} {to}]\n").bytes());
        }
        Ok(lossy(&bytes))
    }

    pub(super) fn write_patch(&self, from: &str, to: &str, form: &str, file: &Path) -> Result<()> {
        let git = self.diff_tree(from, to)?.args([form.into(), assignment("--output", file)]);
        git.run().map(drop).context(|| "cannot write the diff")
    }

    fn diff_tree(&self, from: &str, to: &str) -> Result<Git<'static>> {
        let trees = [self.tree_id(from)?.to_string(), self.tree_id(to)?.to_string()];
        let git = self.git().config(["core.bigFileThreshold=8m", "core.quotePath=false"]);
        Ok(git.args(["diff-tree", "-r", "-M", "--ignore-submodules=none"]).args(trees))
    }
}

/// git's own test.
fn is_binary(content: &[u8]) -> bool {
    content[..content.len().min(8000)].contains(&0)
}
