//! Flushes and removals that hold up against whatever a run or a crash left behind.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind as IoKind};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::error::{Context, Result};

/// How long cq waits for another cq to let go of a repository or a slot.
pub(super) const LOCK_WAIT: Duration = Duration::from_secs(60);
/// git holds a ref's lock for milliseconds.
const STALE_AFTER: Duration = Duration::from_secs(2);

/// Waits for one of git's `.lock` files to go, and removes it once no live git could hold it.
pub(super) fn outwait(lock: &Path) -> Result<()> {
    let started = Instant::now();
    while let Some(held) = existing(fs::symlink_metadata(lock))? {
        let age = held.modified()?.elapsed().unwrap_or(Duration::ZERO);
        if age.max(started.elapsed()) > STALE_AFTER {
            return remove(lock);
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    Ok(())
}

/// git's `.lock` files directly in a git folder and in its reftable.
pub(super) fn git_locks(git_dir: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = children(git_dir)?;
    paths.extend(children(&git_dir.join("reftable"))?);
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "lock"));
    Ok(paths)
}

/// For a git folder in which no live git can be at work.
pub(super) fn remove_locks(git_dir: &Path) -> Result<()> {
    git_locks(git_dir)?.iter().try_for_each(|lock| remove(lock))
}

/// Makes those of `paths` that exist survive a power cut.
pub(super) fn flush(paths: &[PathBuf]) -> Result<()> {
    // A Mac allows 256 open files by default, for all lanes together.
    for batch in paths.chunks(16) {
        let mut files = Vec::new();
        for path in batch {
            files.extend(existing(File::open(path))?);
        }
        // Starts every write before waiting for any, so that they share one journal commit.
        #[cfg(target_os = "linux")]
        for file in &files {
            rustix::fs::fadvise(file, 0, None, rustix::fs::Advice::DontNeed)
                .map_err(io::Error::from)?;
        }
        // On a Mac only `sync_all` empties the drive's cache, slowly; once is enough.
        let Some((last, others)) = files.split_last() else { continue };
        for file in others {
            rustix::fs::fsync(file).map_err(io::Error::from)?;
        }
        last.sync_all()?;
    }
    Ok(())
}

pub(super) fn existing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(error) if matches!(error.kind(), IoKind::NotFound | IoKind::NotADirectory) => Ok(None),
        Err(error) => Err(error),
    }
}

pub(super) fn is_folder(path: &Path) -> bool {
    fs::symlink_metadata(path).is_ok_and(|found| found.is_dir())
}

pub(super) fn children(dir: &Path) -> io::Result<Vec<PathBuf>> {
    existing(fs::read_dir(dir))?.into_iter().flatten().map(|entry| Ok(entry?.path())).collect()
}

/// Removes whatever is at `path`, read-only folders included. Follows no link.
pub(super) fn remove(path: &Path) -> Result<()> {
    let removed = existing(fs::symlink_metadata(path)).and_then(|found| match found {
        None => Ok(()),
        Some(found) if found.is_dir() => fs::remove_dir_all(path)
            .or_else(|_| unprotect_all(path).and_then(|()| fs::remove_dir_all(path))),
        Some(_) => fs::remove_file(path),
    });
    existing(removed).map(drop).context(|| format!("cannot remove {}", path.display()))
}

/// Gives the owner full use of a folder, or reading of a file. Returns whether it is a folder.
pub(super) fn unprotect(path: &Path) -> io::Result<bool> {
    let Some(found) = existing(fs::symlink_metadata(path))? else { return Ok(false) };
    let needed = if found.is_dir() { 0o700 } else { 0o400 };
    if !found.is_symlink() && found.mode() & needed != needed {
        fs::set_permissions(path, Permissions::from_mode(found.mode() | needed))?;
    }
    Ok(found.is_dir())
}

pub(super) fn unprotect_all(root: &Path) -> io::Result<()> {
    let mut pending = vec![root.to_owned()];
    while let Some(path) = pending.pop() {
        if unprotect(&path)? {
            pending.extend(children(&path)?);
        }
    }
    Ok(())
}

/// Makes `path` a plain file holding `content`, touching nothing if it already is.
pub(super) fn ensure_file(path: &Path, content: &[u8]) -> Result<()> {
    let is_likely = |found: fs::Metadata| found.is_file() && found.len() == content.len() as u64;
    if fs::symlink_metadata(path).is_ok_and(is_likely) && fs::read(path).is_ok_and(|c| c == content)
    {
        return Ok(());
    }
    remove(path)?;
    fs::write(path, content).context(|| format!("cannot write {}", path.display()))
}
