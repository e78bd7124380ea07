//! Roles that one process at a time has in a home: the engine, the daemon and the dashboard.
//!
//! The process holds a lock, and leaves a card beside it that tells others who it is.

use std::path::PathBuf;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Home, Lock, cache, files};
use crate::domain::Time;
use crate::error::{ErrorKind, Result};

/// What the process in one role says about itself.
pub trait Card: Serialize + DeserializeOwned + Default {
    const ROLE: &'static str;
}

/// The process that starts tasks: a night, a `cq run` or the daemon.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct EngineCard {
    pub is_daemon: bool,
    pub pid: u32,
    pub version: String,
}

/// The daemon, whether it is the engine or is waiting for a plain night to end.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct DaemonCard {
    pub pid: u32,
    pub version: String,
    pub since: Time,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct DashboardCard {
    pub port: u16,
}

impl Card for EngineCard {
    const ROLE: &'static str = "engine";
}

impl Card for DaemonCard {
    const ROLE: &'static str = "daemon";
}

impl Card for DashboardCard {
    const ROLE: &'static str = "ui";
}

/// Keeps a role until it is dropped.
pub struct Presence {
    card: PathBuf,
    _lock: Lock,
}

impl Presence {
    /// `None` if another process has the role.
    pub fn claim<C: Card>(home: &Home, card: &C) -> Result<Option<Self>> {
        files::create_dir(&home.state(""))?;
        let Some(lock) = Lock::try_take(&lock_file::<C>(home))? else { return Ok(None) };
        let path = card_file::<C>(home);
        match cache::write(&path, card) {
            // An engine must start on a full disk too, so that it can say that the disk is full.
            Err(error) if error.kind == ErrorKind::DiskFull => files::remove(&path)?,
            written => written?,
        }
        Ok(Some(Self { card: path, _lock: lock }))
    }

    /// The process that has the role now. Its card is blank if it has not written one.
    pub fn holder<C: Card>(home: &Home) -> Result<Option<C>> {
        if !Lock::is_held(&lock_file::<C>(home))? {
            return Ok(None);
        }
        Ok(Some(cache::read(&card_file::<C>(home))?.unwrap_or_default()))
    }

    /// Asks the process that has the role to give it up.
    pub fn dismiss<C: Card>(home: &Home) -> Result<()> {
        files::remove(&card_file::<C>(home))
    }

    /// True after [`Presence::dismiss`], and once the whole home has been deleted.
    pub fn is_dismissed(&self) -> bool {
        !self.card.exists()
    }
}

fn lock_file<C: Card>(home: &Home) -> PathBuf {
    home.state(&format!("{}.lock", C::ROLE))
}

fn card_file<C: Card>(home: &Home) -> PathBuf {
    home.state(&format!("{}.json", C::ROLE))
}

impl Home {
    /// The running engine, if there is one.
    pub fn engine(&self) -> Result<Option<EngineCard>> {
        Presence::holder(self)
    }

    pub fn daemon(&self) -> Result<Option<DaemonCard>> {
        Presence::holder(self)
    }

    /// The port on which a running cq serves this home's dashboard.
    pub fn dashboard_port(&self) -> Result<Option<u16>> {
        let card = Presence::holder::<DashboardCard>(self)?;
        Ok(card.map(|card| card.port).filter(|port| *port != 0))
    }
}
