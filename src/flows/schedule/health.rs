//! What stands between this home and a night every night.

use std::path::PathBuf;

use chrono::{TimeDelta, Utc};

use crate::domain::Time;
use crate::domain::config::Config;
use crate::domain::settings::words;
use crate::error::{Error, Result};
use crate::flows::daemon;
use crate::system::host::{self, Host, Service};
use crate::system::store::{Home, files};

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

pub fn set_trouble(home: &Home, trouble: Trouble, error: &Error) -> Result<()> {
    tracing::warn!("{error}");
    files::write_state(&trouble.file(home), &(Utc::now(), &error.message, &error.hint))
}

/// The trouble as it was last found, if that was after `since`.
pub fn trouble(home: &Home, trouble: Trouble, since: Time) -> Result<Option<Error>> {
    let found: Option<(Time, String, Option<String>)> = files::read_state(&trouble.file(home))?;
    let recent = found.filter(|(at, ..)| *at > since);
    Ok(recent.map(|(_, message, hint)| Error { hint, ..Error::failed(message) }))
}

/// What the home's own files show, which is quick enough for `cq status`.
pub fn warnings(home: &Home, config: &Config) -> Result<Vec<Error>> {
    let now = Utc::now();
    let mut found = Vec::from_iter(super::missed(home, config)?.map(|missed| {
        Error::failed(missed.describe(now, host::zone())).hint("`cq night` runs the queue now")
    }));
    let restart = "`cq schedule install` starts it again";
    match daemon::running(home)? {
        None if super::is_installed(home) => {
            found.push(Error::failed("the daemon is installed but not running").hint(restart));
        }
        Some(daemon) if daemon.version != env!("CARGO_PKG_VERSION") => {
            let message = format!("the daemon is still cq {}", daemon.version);
            found.push(Error::failed(message).hint(restart));
        }
        Some(_) | None => {}
    }
    for kind in Trouble::ALL {
        found.extend(trouble(home, *kind, now - TimeDelta::days(1))?);
    }
    Ok(found)
}

/// [`warnings`], and what the system says of the service.
pub fn problems(home: &Home, config: &Config) -> Vec<Error> {
    let mut found = warnings(home, config).unwrap_or_else(|error| vec![error]);
    if super::is_installed(home) {
        let services = Service::current(home.root()).map(|own| Host::current().services(&own));
        let lost =
            Error::failed("the system no longer starts the daemon").hint("cq schedule install");
        match services {
            Ok(services) if services.iter().any(|service| service.is_loaded) => {}
            Ok(_) => found.push(lost),
            Err(error) => found.push(error),
        }
    }
    found
}
