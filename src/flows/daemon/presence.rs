//! One daemon for each home, whether it is the engine or is waiting for a plain night to end.

use std::fs::File;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use chrono::Utc;
use serde::{Deserialize, Serialize};

use crate::domain::Time;
use crate::error::{Error, Result};
use crate::system::store::{Home, files};

const LOCK: &str = "daemon";
/// Time enough to commit running work.
const PATIENCE: Duration = Duration::from_secs(90);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Daemon {
    pub pid: u32,
    pub version: String,
    pub since: Time,
}

/// Held by the daemon. It stops when its card is removed, alone or with the whole home.
pub struct Presence {
    card: PathBuf,
    _lock: File,
}

fn card(home: &Home) -> PathBuf {
    home.state("daemon.json")
}

impl Presence {
    /// `None` if the home has a daemon already.
    pub fn claim(home: &Home) -> Result<Option<Self>> {
        let Some(lock) = home.try_lock(LOCK)? else { return Ok(None) };
        let version = env!("CARGO_PKG_VERSION").into();
        let own = Daemon { pid: std::process::id(), version, since: Utc::now() };
        files::write_state(&card(home), &own)?;
        Ok(Some(Self { card: card(home), _lock: lock }))
    }

    pub(super) fn is_dismissed(&self) -> bool {
        !self.card.exists()
    }
}

pub fn running(home: &Home) -> Result<Option<Daemon>> {
    if home.is_locked(LOCK)? { files::read_state(&card(home)) } else { Ok(None) }
}

/// Asks `daemon` to requeue its work and exit, and waits for that. A successor is left alone.
pub fn stop(home: &Home, daemon: &Daemon) -> Result<()> {
    if running(home)?.as_ref() != Some(daemon) {
        return Ok(());
    }
    files::remove(&card(home))?;
    let started = Instant::now();
    while home.is_locked(LOCK)? && !card(home).exists() {
        if started.elapsed() > PATIENCE {
            return Err(
                Error::failed("the daemon has not stopped").hint(format!("kill {}", daemon.pid))
            );
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    Ok(())
}
