//! Flushing git's files, and the locks that a crash leaves among them.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::error::Result;
use crate::system::store::run_files::{children, existing, remove};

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
                .map_err(std::io::Error::from)?;
        }
        // On a Mac only `sync_all` empties the drive's cache, slowly; once is enough.
        let Some((last, others)) = files.split_last() else { continue };
        for file in others {
            rustix::fs::fsync(file).map_err(std::io::Error::from)?;
        }
        last.sync_all()?;
    }
    Ok(())
}

pub(super) fn is_folder(path: &Path) -> bool {
    fs::symlink_metadata(path).is_ok_and(|found| found.is_dir())
}
