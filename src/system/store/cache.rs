//! Stored values that cq can work out again. Writing is quick, and a damaged value is forgotten.

use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{durable, files};
use crate::error::{ErrorKind, Result};

pub fn read<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    match durable::read(path) {
        Err(error) if error.kind == ErrorKind::Damaged => Ok(None),
        read => read,
    }
}

pub fn write<T: Serialize>(path: &Path, value: &T) -> Result<()> {
    files::replace(path, &durable::encode(value)?)
}
