//! Stored values that cq can work out again. Writing is quick, and a damaged value is forgotten.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{durable, files};
use crate::error::{Context, ErrorKind, Result};

pub fn read<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    match durable::read(path) {
        Err(error) if error.kind == ErrorKind::Damaged => Ok(None),
        read => read,
    }
}

pub fn write<T: Serialize>(path: &Path, value: &T) -> Result<()> {
    files::replace(path, &durable::encode(value)?)
}

/// The same in place, which is quicker, for a file with one writer. A reader may catch it half
/// written, and so find it damaged.
pub fn overwrite<T: Serialize>(path: &Path, value: &T) -> Result<()> {
    let Ok(mut file) = File::options().write(true).open(path) else { return write(path, value) };
    let mut bytes = durable::encode(value)?;
    // Cutting the file short would be a second step, and a kill could come between the two.
    bytes.resize(bytes.len().max(file.metadata()?.len() as usize), b' ');
    file.write_all(&bytes).context(|| format!("cannot write {}", path.display()))
}
