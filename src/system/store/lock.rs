//! The home's locks. They are the kernel's, so a dead process never leaves one held.

use std::fs::{File, TryLockError};
use std::io::{Read, Write};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Home, files};
use crate::error::{Context, Error, ErrorKind, Result};

/// Whoever holds this is the engine.
pub struct EngineLock {
    _file: File,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Holder {
    pub is_daemon: bool,
    pub pid: u32,
    pub version: String,
}

impl Home {
    pub fn lock_as_engine(&self, is_daemon: bool) -> Result<EngineLock> {
        if let Some(mut file) = self.try_lock("engine")? {
            let version = env!("CARGO_PKG_VERSION").into();
            let holder = Holder { is_daemon, pid: std::process::id(), version };
            // Written in place and padded, which needs no new block on a full disk.
            file.write_all(format!("{:<200}", serde_json::to_string(&holder)?).as_bytes())?;
            return Ok(EngineLock { _file: file });
        }
        let message = match self.engine()? {
            Some(Holder { is_daemon: true, pid, .. }) => {
                format!("cq's daemon (process {pid}) holds this home")
            }
            Some(Holder { pid, .. }) => {
                format!("another night (process {pid}) is running in this home")
            }
            None => "another night is running in this home".into(),
        };
        Err(Error::new(ErrorKind::Busy, message).hint("cq status"))
    }

    /// The running engine, if there is one.
    pub fn engine(&self) -> Result<Option<Holder>> {
        let Ok(mut file) = File::open(self.state("engine.lock")) else { return Ok(None) };
        match file.try_lock_shared() {
            Ok(()) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error).context(|| "cannot read the home's lock"),
            Err(TryLockError::WouldBlock) => {
                let mut text = String::new();
                file.read_to_string(&mut text)?;
                // It has the lock but has not yet said who it is.
                let starting = Holder { is_daemon: false, pid: 0, version: String::new() };
                Ok(Some(serde_json::from_str(&text).unwrap_or(starting)))
            }
        }
    }

    /// Takes the lock called `name`, unless another process keeps it.
    pub fn try_lock(&self, name: &str) -> Result<Option<File>> {
        let file = self.lock_file(name)?;
        // A command that asks who has the lock holds it for an instant.
        for _ in 0..40 {
            match file.try_lock() {
                Ok(()) => return Ok(Some(file)),
                Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(5)),
                Err(TryLockError::Error(error)) => {
                    return Err(error).context(|| "cannot lock the home");
                }
            }
        }
        Ok(None)
    }

    pub fn is_locked(&self, name: &str) -> Result<bool> {
        files::is_locked(&self.state(&format!("{name}.lock")))
    }

    /// Waits until no other command is changing the thing called `name`.
    pub fn lock_for_editing(&self, name: &str) -> Result<File> {
        let file = self.lock_file(name)?;
        file.lock().context(|| format!("cannot lock the {name}"))?;
        Ok(file)
    }

    fn lock_file(&self, name: &str) -> Result<File> {
        let path = self.state(&format!("{name}.lock"));
        files::create_dir(path.parent().expect("state files are in a folder"))?;
        File::options()
            .create(true)
            .write(true)
            .truncate(false)
            .open(&path)
            .context(|| format!("cannot open {}", path.display()))
    }
}
