//! What stands between this home and a night every night, as far as its own files show.

use std::path::PathBuf;

use chrono::{TimeDelta, Utc};

use super::nights;
use crate::domain::Time;
use crate::domain::config::Config;
use crate::domain::settings::words;
use crate::error::{Error, Result};
use crate::system::host;
use crate::system::store::{Home, cache};

words! {
    /// What an engine has found, for other commands to show.
    pub enum Trouble {
        Daemon = "daemon",
        Wake = "wake",
        Notification = "notification",
    }
}

impl Trouble {
    pub fn file(self, home: &Home) -> PathBuf {
        home.state("troubles").join(self.word())
    }
}

pub fn record(home: &Home, trouble: Trouble, error: &Error) -> Result<()> {
    tracing::warn!("{error}");
    cache::write(&trouble.file(home), &(Utc::now(), &error.message, &error.hint))
}

/// The trouble as it was last found, if that was after `since`.
pub fn since(home: &Home, trouble: Trouble, since: Time) -> Result<Option<Error>> {
    let found: Option<(Time, String, Option<String>)> = cache::read(&trouble.file(home))?;
    let recent = found.filter(|(at, ..)| *at > since);
    Ok(recent.map(|(_, message, hint)| Error { hint, ..Error::failed(message) }))
}

/// Quick enough for `cq status`.
pub fn warnings(home: &Home, config: &Config) -> Result<Vec<Error>> {
    let now = Utc::now();
    let mut found = Vec::from_iter(nights::missed(home, config)?.map(|missed| {
        Error::failed(missed.describe(now, host::zone())).hint("`cq night` runs the queue now")
    }));
    let restart = "`cq schedule install` starts it again";
    match home.daemon()? {
        None if nights::are_scheduled(home) => {
            found.push(Error::failed("the daemon is installed but not running").hint(restart));
        }
        Some(daemon) if daemon.version != env!("CARGO_PKG_VERSION") => {
            let message = format!("the daemon is still cq {}", daemon.version);
            found.push(Error::failed(message).hint(restart));
        }
        Some(_) | None => {}
    }
    for kind in Trouble::ALL {
        found.extend(since(home, *kind, now - TimeDelta::days(1))?);
    }
    Ok(found)
}
