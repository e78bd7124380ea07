//! The folder that a run has for its `HOME`: its own caches, and what cq puts there for each step.
//!
//! The run can write there, so no link in it is ever followed.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Component, Path, PathBuf};

use crate::error::{Context, Result};
use crate::system::store::{cache, files, run_files, slots};

#[derive(Debug, Clone, PartialEq)]
pub enum Furnishing {
    Link(PathBuf),
    File(String),
    /// A file to which the run may add.
    FileStart(String),
}

/// Puts `wanted` in `home`, and takes out what was put there for an earlier step.
pub fn furnish(home: &Path, wanted: &BTreeMap<PathBuf, Furnishing>) -> Result<()> {
    let is_link = |path: &Path| matches!(wanted.get(path), Some(Furnishing::Link(_)));
    let has_room =
        |(path, _): &(&PathBuf, _)| is_plain(path) && !path.ancestors().skip(1).any(is_link);
    let wanted: BTreeMap<&PathBuf, &Furnishing> = wanted.iter().filter(has_room).collect();
    let names: BTreeSet<PathBuf> =
        wanted.keys().map(|path| path.to_string_lossy().as_ref().into()).collect();

    let list = slots::list_of_furniture(home);
    let earlier: Option<BTreeSet<PathBuf>> = cache::read(&list)?;
    if earlier.as_ref() != Some(&names) {
        match &earlier {
            // Without the list, a login could be left in it.
            None => run_files::remove(home)?,
            Some(earlier) => {
                for path in earlier.difference(&names).filter(|path| is_plain(path)) {
                    run_files::remove(&make_folders(home, path)?)?;
                }
            }
        }
        cache::write(&list, &names)?;
    }
    for (path, furnishing) in wanted {
        put(&make_folders(home, path)?, furnishing)?;
    }
    Ok(())
}

fn is_plain(path: &Path) -> bool {
    path.components().all(|part| matches!(part, Component::Normal(_)))
}

/// Gives the whole path, once all that is above it is a real folder.
fn make_folders(home: &Path, relative: &Path) -> Result<PathBuf> {
    let mut path = home.to_owned();
    for part in relative {
        if !path.symlink_metadata().is_ok_and(|found| found.is_dir()) {
            run_files::remove(&path)?;
            files::create_dir(&path)?;
        }
        // A run may have taken its own rights to it away.
        run_files::unprotect(&path)?;
        path.push(part);
    }
    Ok(path)
}

fn put(path: &Path, furnishing: &Furnishing) -> Result<()> {
    match furnishing {
        Furnishing::FileStart(start) if is_file_with_start(path, start) => Ok(()),
        Furnishing::File(content) | Furnishing::FileStart(content) => {
            run_files::ensure(path, content.as_bytes())
        }
        Furnishing::Link(target) if fs::read_link(path).is_ok_and(|now| now == *target) => Ok(()),
        Furnishing::Link(target) => {
            run_files::remove(path)?;
            symlink(target, path).context(|| format!("cannot link {}", path.display()))
        }
    }
}

fn is_file_with_start(path: &Path, start: &str) -> bool {
    path.symlink_metadata().is_ok_and(|found| found.is_file())
        && files::read_part(path, 0, start.len() as u64)
            .is_ok_and(|(found, _)| found == start.as_bytes())
}
