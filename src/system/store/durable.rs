//! Stored values that cq could not work out again. Each is on disk before `write` returns, and a
//! damaged one is an error, so that the caller must decide what is safe to assume.

use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::files;
use crate::domain::history::FORMAT_VERSION;
use crate::error::{Error, ErrorKind, Result};

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    v: u32,
    state: T,
}

/// `None` only if there is no file. One that cannot be understood is [`ErrorKind::Damaged`].
pub fn read<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let Some(bytes) = files::read(path)? else { return Ok(None) };
    match serde_json::from_slice::<Versioned<T>>(&bytes) {
        Ok(stored) => Ok(Some(stored.state)),
        Err(why) => {
            Err(Error::new(ErrorKind::Damaged, format!("{} is damaged: {why}", path.display())))
        }
    }
}

pub fn write<T: Serialize>(path: &Path, value: &T) -> Result<()> {
    files::save(path, &encode(value)?)
}

pub(super) fn encode<T: Serialize>(state: &T) -> Result<Vec<u8>> {
    Ok(serde_json::to_vec(&Versioned { v: FORMAT_VERSION, state })?)
}
