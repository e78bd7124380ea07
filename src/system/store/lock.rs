//! The one kind of lock. It is the kernel's, so a dead process never leaves one held.

use std::fs::{File, TryLockError};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, Instant};

use super::{Home, files};
use crate::domain::text;
use crate::error::{Context, Error, Result};

/// Long enough to outlast [`Lock::is_held`], which holds the lock for an instant.
const MOMENT: Duration = Duration::from_millis(200);

/// Held until it is dropped, and until every process that was given [`Lock::file`] has ended.
pub struct Lock(File);

impl Lock {
    /// Waits for as long as it takes.
    pub fn wait(path: &Path) -> Result<Self> {
        let file = open(path)?;
        file.lock().context(|| format!("cannot lock {}", path.display()))?;
        Ok(Self(file))
    }

    /// Fails if another process keeps it for longer than `patience`.
    pub fn wait_up_to(path: &Path, patience: Duration) -> Result<Self> {
        Self::poll(path, patience)?.ok_or_else(|| {
            let (path, waited) = (path.display(), text::duration(patience));
            Error::failed(format!("another process has held {path} for {waited}"))
        })
    }

    /// `None` if another process keeps it.
    pub fn try_take(path: &Path) -> Result<Option<Self>> {
        Self::poll(path, MOMENT)
    }

    pub fn is_held(path: &Path) -> Result<bool> {
        match files::open(path)?.map(|file| file.try_lock_shared()) {
            None | Some(Ok(())) => Ok(false),
            Some(Err(TryLockError::WouldBlock)) => Ok(true),
            Some(Err(TryLockError::Error(error))) => Err(error.into()),
        }
    }

    pub fn file(&self) -> &File {
        &self.0
    }

    fn poll(path: &Path, patience: Duration) -> Result<Option<Self>> {
        let started = Instant::now();
        loop {
            let file = open(path)?;
            match file.try_lock() {
                // The last holder may have deleted the file that was just locked.
                Ok(()) if file.metadata()?.nlink() > 0 => return Ok(Some(Self(file))),
                Err(TryLockError::Error(error)) => {
                    return Err(error).context(|| format!("cannot lock {}", path.display()));
                }
                _ if started.elapsed() > patience => return Ok(None),
                _ => {
                    let pause = started.elapsed() / 8;
                    let (least, most) = (Duration::from_micros(200), Duration::from_millis(20));
                    std::thread::sleep(pause.clamp(least, most));
                }
            }
        }
    }
}

/// A folder can be locked too, which needs no file of its own.
fn open(path: &Path) -> Result<File> {
    let is_folder = path.is_dir();
    let opened = File::options().read(true).append(!is_folder).create(!is_folder).open(path);
    opened.context(|| format!("cannot open {}", path.display()))
}

impl Home {
    /// Waits until no other command is changing the thing called `name`.
    pub fn lock(&self, name: &str) -> Result<Lock> {
        files::create_dir(&self.state(""))?;
        Lock::wait(&self.state(&format!("{name}.lock")))
    }
}
