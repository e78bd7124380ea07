//! Files where a run has been: anything there may be a link, read-only, or gone.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind as IoKind};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use crate::error::{Context, Result};

pub fn existing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(error) if matches!(error.kind(), IoKind::NotFound | IoKind::NotADirectory) => Ok(None),
        Err(error) => Err(error),
    }
}

pub fn children(dir: &Path) -> io::Result<Vec<PathBuf>> {
    existing(fs::read_dir(dir))?.into_iter().flatten().map(|entry| Ok(entry?.path())).collect()
}

/// Removes whatever is at `path`, read-only folders included. Follows no link.
pub fn remove(path: &Path) -> Result<()> {
    let removed = existing(fs::symlink_metadata(path)).and_then(|found| match found {
        None => Ok(()),
        Some(found) if found.is_dir() => fs::remove_dir_all(path)
            .or_else(|_| unprotect_all(path).and_then(|()| fs::remove_dir_all(path))),
        Some(_) => fs::remove_file(path),
    });
    existing(removed).map(drop).context(|| format!("cannot remove {}", path.display()))
}

/// Gives the owner full use of a folder, or reading of a file. Returns whether it is a folder.
pub fn unprotect(path: &Path) -> io::Result<bool> {
    let Some(found) = existing(fs::symlink_metadata(path))? else { return Ok(false) };
    let needed = if found.is_dir() { 0o700 } else { 0o400 };
    if !found.is_symlink() && found.mode() & needed != needed {
        fs::set_permissions(path, Permissions::from_mode(found.mode() | needed))?;
    }
    Ok(found.is_dir())
}

pub fn unprotect_all(root: &Path) -> io::Result<()> {
    let mut pending = vec![root.to_owned()];
    while let Some(path) = pending.pop() {
        if unprotect(&path)? {
            pending.extend(children(&path)?);
        }
    }
    Ok(())
}

/// Makes `path` a plain file holding `content`, touching nothing if it already is.
pub fn ensure(path: &Path, content: &[u8]) -> Result<()> {
    let is_likely = |found: fs::Metadata| found.is_file() && found.len() == content.len() as u64;
    if fs::symlink_metadata(path).is_ok_and(is_likely) && fs::read(path).is_ok_and(|c| c == content)
    {
        return Ok(());
    }
    remove(path)?;
    fs::write(path, content).context(|| format!("cannot write {}", path.display()))
}
