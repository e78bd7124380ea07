//! cq's own index of a folder, and the copy of it that a run's git commands see.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use git2::{Index, IndexTime, ObjectFormat};
use sha1::Sha1;
use sha2::{Digest, Sha256};

use super::Repo;
use super::files::Files;
use super::letter_case::EXACT_CASE;
use super::program::path_of;
use super::trees::{Entry, MAX_TEXT};
use crate::domain::object_id::TreeId;
use crate::domain::text;
use crate::error::Result;
use crate::system::store::run_files;

/// Keeps a command line well under the system's limit.
const ARGUMENT_BYTES: usize = 200_000;
/// The index of about 500 files, past which starting git is quicker than libgit2.
const SMALL_INDEX: u64 = 50_000;

impl Files {
    pub fn index(&self) -> PathBuf {
        self.state.join("cq-index")
    }

    /// Notes that the index, as it is now, holds this commit or tree.
    pub fn note_staged(&self, id: &str) -> Result<()> {
        let note = self.state.join("cq-staged");
        run_files::remove(&note)?;
        Ok(std::os::unix::fs::symlink(format!("{id}{}", self.index_stamp()?), note)?)
    }

    /// What the index holds, unless it has been written since that was noted.
    pub fn staged(&self) -> Option<String> {
        let noted = fs::read_link(self.state.join("cq-staged")).ok()?;
        Some(noted.to_str()?.strip_suffix(&self.index_stamp().ok()?)?.to_owned())
    }

    fn index_stamp(&self) -> Result<String> {
        let index = fs::metadata(self.index())?;
        let stamp =
            format!("{} {} {}.{}", index.ino(), index.len(), index.ctime(), index.ctime_nsec());
        // A link of under 60 bytes takes no block on ext4, and freeing a block is slow.
        Ok(format!(" {}", &text::digest([stamp])[..16]))
    }

    /// Gives a run's own git commands a copy of cq's index, with the time that git judges it by.
    pub fn show_index(&self, repo: &Repo) -> Result<()> {
        if self.is_index_shown() {
            return Ok(());
        }
        let (copy, shown) = (self.git_dir.join("index.lock"), self.git_dir.join("index"));
        run_files::remove(&copy)?;
        let (mut bytes, mut file) = (fs::read(self.index())?, File::create_new(&copy)?);
        match repo.raw.object_format() {
            ObjectFormat::Sha1 => add_checksum::<Sha1>(&mut bytes),
            _ => add_checksum::<Sha256>(&mut bytes),
        }
        file.write_all(&bytes)?;
        file.set_modified(fs::metadata(self.index())?.modified()?)?;
        // Renaming over a file would make ext4 write the new one out at once.
        run_files::remove(&shown)?;
        Ok(fs::rename(copy, shown)?)
    }

    /// False once either cq or a run has written its index.
    pub fn is_index_shown(&self) -> bool {
        let stamp = |index: PathBuf| {
            fs::metadata(index).ok().map(|it| (it.len(), it.mtime(), it.mtime_nsec()))
        };
        stamp(self.index()).is_some_and(|own| stamp(self.git_dir.join("index")) == Some(own))
    }

    /// Makes the files of a first checkout two seconds older. Otherwise every git command would
    /// hash them all again until the second in which they were written had passed. Only for a
    /// folder that was empty, where no build output can be newer than its source.
    pub fn backdate(&self, repo: &Repo) -> Result<()> {
        let then = SystemTime::now() - Duration::from_secs(2);
        let mut index = Index::open_ext(&self.index(), repo.raw.object_format())?;
        let entries: Vec<_> = index.iter().collect();
        for mut entry in entries {
            if (Entry { mode: entry.mode.cast_signed(), id: entry.id }).is_file() {
                let file = File::open(self.dir.join(path_of(&entry.path)))?;
                file.set_modified(then)?;
                (entry.mtime, entry.ctime) = times_of(&file.metadata()?);
                index.add(&entry)?;
            }
        }
        Ok(index.write()?)
    }

    /// Returns git's words about each path that it passed over, such as `.GIT/x`.
    pub fn update_index(&self, flags: &[&str], paths: &[Vec<u8>]) -> Result<Vec<String>> {
        let longest = paths.iter().map(|path| path.len() + 9).max().unwrap_or(1);
        let mut refusals = Vec::new();
        for batch in paths.chunks((ARGUMENT_BYTES / longest).max(1)) {
            let git =
                self.git().config([EXACT_CASE]).args(["update-index"]).args(flags).args(["--"]);
            let said = git.args(batch.iter().map(|path| path_of(path))).run()?.stderr;
            // git exits with 0 after this line, which it does not translate.
            let ignored = said.lines().filter(|line| line.starts_with("Ignoring path"));
            refusals.extend(ignored.map(|line| text::one_line(line, 200)));
        }
        Ok(refusals)
    }

    /// Whether the file is byte for byte the staged one. git can still call it modified: for its
    /// mode, or because it was committed with line endings that the attributes would now convert.
    pub fn has_staged_bytes(&self, repo: &Repo, path: &[u8]) -> Result<bool> {
        let Some(staged) = self.staged() else { return Ok(false) };
        let entry = repo.entry(repo.tree_id(&staged)?, path)?.filter(|entry| entry.is_file());
        let Some(blob) = entry.map(|entry| repo.blob(entry.id, MAX_TEXT)).transpose()?.flatten()
        else {
            return Ok(false);
        };
        let file = self.dir.join(path_of(path));
        let is_as_long = |found: fs::Metadata| found.is_file() && found.len() == blob.size() as u64;
        Ok(file.symlink_metadata().is_ok_and(is_as_long)
            && fs::read(file).is_ok_and(|it| it == blob.content()))
    }

    /// False only if no tracked file can differ from the index.
    pub fn may_be_touched(&self, repo: &Repo) -> Result<bool> {
        let small = self
            .is_index_small()?
            .then(|| Index::open_ext(&self.index(), repo.raw.object_format()));
        let Some(Ok(index)) = small else {
            // It looks at many files at once.
            let git = self.git().args(["diff-files", "--name-only", "--ignore-submodules=dirty"]);
            return Ok(!git.run()?.stdout.is_empty());
        };
        let written = fs::metadata(self.index())?.modified()?;
        for entry in index.iter() {
            let Ok(file) = self.dir.join(path_of(&entry.path)).symlink_metadata() else {
                return Ok(true);
            };
            let is_as_noted = !file.is_dir()
                && (entry.mtime, entry.ctime) == times_of(&file)
                && entry.file_size == file.len() as u32;
            // A second write within the same tick of the clock would not show.
            if !is_as_noted
                || (file.modified()? >= written && !self.has_staged_bytes(repo, &entry.path)?)
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub fn is_index_small(&self) -> Result<bool> {
        Ok(fs::metadata(self.index())?.len() < SMALL_INDEX)
    }

    /// libgit2 saves a process, but rejects some names and the absent blobs of a partial clone.
    pub fn write_tree(&self, repo: &Repo) -> Result<TreeId> {
        if self.is_index_small()?
            && let Ok(mut index) = Index::open_ext(&self.index(), repo.raw.object_format())
            && let Ok(tree) = index.write_tree_to(&repo.raw)
        {
            return Ok(TreeId::new(tree));
        }
        Ok(TreeId::new(self.git().args(["write-tree"]).run()?.text()))
    }
}

/// When a file was modified and changed, as the index holds that: the low 32 bits of each number.
fn times_of(file: &fs::Metadata) -> (IndexTime, IndexTime) {
    let time = |seconds: i64, nanoseconds: i64| IndexTime::new(seconds as i32, nanoseconds as u32);
    (time(file.mtime(), file.mtime_nsec()), time(file.ctime(), file.ctime_nsec()))
}

/// cq's own index has none, since git is slow to work it out. A run's tools may insist on one.
fn add_checksum<Hash: Digest>(index: &mut [u8]) {
    let (content, checksum) =
        index.split_at_mut(index.len().saturating_sub(<Hash as Digest>::output_size()));
    checksum.iter_mut().zip(Hash::digest(content)).for_each(|(byte, right)| *byte = right);
}
