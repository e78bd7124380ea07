//! A power cut can leave a loose object's file empty. git then takes the object to exist, and never
//! writes it again, so every later commit that holds the same content would be corrupt.

use std::path::PathBuf;

use git2::Oid;

use super::Repo;
use crate::error::Result;
use crate::system::store::run_files;

impl Repo {
    /// Deletes every such file, and says whether there was one. git writes an object under another
    /// name first, so an empty one is never the work of a git that is still running.
    pub fn remove_empty_objects(&self) -> Result<bool> {
        let is_hex = |path: &PathBuf| {
            let name = path.file_name().unwrap_or_default().as_encoded_bytes();
            name.iter().all(u8::is_ascii_hexdigit)
        };
        let mut was_any = false;
        for folder in run_files::children(&self.common_dir().join("objects"))? {
            let files = if is_hex(&folder) { run_files::children(&folder)? } else { Vec::new() };
            for file in files.iter().filter(|file| is_hex(file) && is_empty(file)) {
                run_files::remove(file)?;
                was_any = true;
            }
        }
        Ok(was_any)
    }

    /// Whether one of the objects that the tree `new` adds to `old` is empty on disk.
    pub(super) fn adds_empty_object(&self, old: Oid, new: Oid) -> Result<bool> {
        Ok(self.objects_added(Some(old), new)?.iter().any(|id| is_empty(&self.loose_file(*id))))
    }

    /// Where the object is unless it has been packed.
    pub(super) fn loose_file(&self, id: Oid) -> PathBuf {
        let hex = id.to_string();
        self.common_dir().join("objects").join(&hex[..2]).join(&hex[2..])
    }
}

fn is_empty(file: &std::path::Path) -> bool {
    file.metadata().is_ok_and(|found| found.len() == 0)
}
