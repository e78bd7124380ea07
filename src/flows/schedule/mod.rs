//! A night every night: the service that keeps the daemon up, and how it is getting on.

mod health;
mod nights;
mod trial;
mod wakes;

use std::path::PathBuf;
use std::time::Duration;

use chrono::{Timelike, Utc};
use serde::Serialize;

pub use health::{Trouble, problems, set_trouble, trouble, warnings};
pub use nights::{missed, save_timer, see_night, tell_of_missed, timer};
pub use trial::answer_trial;
pub use wakes::Wakes;

use super::config;
use super::daemon::{self, Daemon};
use crate::domain::Time;
use crate::domain::config::Config;
use crate::domain::power::Wake;
use crate::domain::settings::Setting;
use crate::domain::timer::{Missed, next_night};
use crate::error::{Error, Result};
use crate::system::host::{self, Host, Service, ServiceKind, ServiceStatus};
use crate::system::store::{Home, files};

#[derive(Serialize)]
pub struct Standing {
    /// `schedule.night`.
    pub night: serde_json::Value,
    pub next_night: Option<Time>,
    pub services: Vec<ServiceStatus>,
    /// The command that shows what the daemon printed.
    pub log: Option<String>,
    pub daemon: Option<Daemon>,
    pub missed: Option<Missed>,
    /// What `schedule.wake` means on this machine, and what it needs of sudo.
    pub wake: Wake,
    pub sudoers: Option<String>,
    pub problems: Vec<String>,
}

pub struct Installed {
    pub kind: ServiceKind,
    pub notes: Vec<String>,
    service: Service,
}

fn marker(home: &Home) -> PathBuf {
    home.state("installed.json")
}

/// Whether nights are expected of this home, found without asking the system.
pub fn is_installed(home: &Home) -> bool {
    marker(home).exists()
}

pub fn show(home: &Home, config: &Config) -> Result<Standing> {
    let (host, service) = (Host::current(), Service::current(home.root())?);
    let services = host.services(&service);
    Ok(Standing {
        night: config.schedule.night.show(),
        next_night: next_night(config, Utc::now(), host.zone),
        log: services.first().map(|status| service.log_command(status.kind)),
        services,
        daemon: daemon::running(home)?,
        missed: missed(home, config)?,
        wake: host.waker(config.schedule.wake),
        sudoers: host.sudoers_line(config.schedule.wake).filter(|_| host.uid != 0),
        problems: problems(home, config).iter().map(Error::with_remedy).collect(),
    })
}

/// The file that [`install`] would write, and its text.
pub fn preview(home: &Home, kind: Option<ServiceKind>) -> Result<(PathBuf, String)> {
    let kind = kind.map_or_else(|| Host::current().service_kind(), Ok)?;
    let service = Service::current(home.root())?;
    Ok((service.file(kind), service.definition(kind)?))
}

/// Variables of this shell that logins and downloads depend on, and that the config does not set.
/// A service gets none of them, since its definition is no place for a secret.
pub fn variables_left_behind(config: &crate::domain::config::Config) -> Vec<String> {
    const ENDINGS: [&str; 8] = [
        "_OAUTH_TOKEN",
        "_BASE_URL",
        "CONFIG_DIR",
        "CODEX_HOME",
        "_PROXY",
        "SSL_CERT_FILE",
        "_CA_CERTS",
        "_CA_BUNDLE",
    ];
    let configured: Vec<&str> = config.secret_sources().0.map(|(name, _)| name).collect();
    let matters =
        |name: &String| ENDINGS.iter().any(|ending| name.to_uppercase().ends_with(ending));
    let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    names.filter(matters).filter(|name| !configured.contains(&name.as_str())).collect()
}

/// Installs the service, in place of any earlier one and of any daemon that runs now.
pub fn install(home: &Home, kind: Option<ServiceKind>) -> Result<Installed> {
    let (host, service) = (Host::current(), Service::current(home.root())?);
    let kind = kind.map_or_else(|| host.service_kind(), Ok)?;
    let config = home.config()?;
    config::keep_as_good(home)?;
    home.save_search_path(None)?;
    trial::ask(home)?;
    let earlier = daemon::running(home)?;
    let notes = host.install(kind, &service)?;
    if earlier.is_none() && !is_installed(home) {
        nights::start_afresh(home, &config)?;
    }
    files::write_state(&marker(home), &kind)?;
    // Unless the service has just replaced it, it was started by cron or by hand.
    earlier.map(|earlier| daemon::stop(home, &earlier)).transpose()?;
    Ok(Installed { kind, notes, service })
}

impl Installed {
    /// Waits for the service's own daemon to come up, and gives what it cannot reach from there.
    pub fn confirm(&self, home: &Home) -> Result<Vec<String>> {
        let until_cron =
            if self.kind == ServiceKind::Crontab { 60 - Utc::now().second() } else { 0 };
        let patience = Duration::from_secs(u64::from(until_cron) + 20);
        trial::outcome(home, patience).map_err(|error| {
            let cron = if self.kind == ServiceKind::Crontab {
                "check that cron is running, and "
            } else {
                ""
            };
            let hint = format!("{cron}see `{}`", self.service.log_command(self.kind));
            Error { hint: error.hint.or(Some(hint)), ..error }
        })
    }
}

/// Removes the service, stops the daemon and cancels its wakes. Says which services there were.
pub fn uninstall(home: &Home) -> Result<Vec<ServiceKind>> {
    let kinds = Host::current().uninstall(&Service::current(home.root())?)?;
    files::remove(&marker(home))?;
    daemon::running(home)?.map(|running| daemon::stop(home, &running)).transpose()?;
    nights::forget(home)?;
    files::remove(&Trouble::Wake.file(home))?;
    host::sync_wakes(Wake::Off, &[], Utc::now(), &wakes::record(home))?;
    Ok(kinds)
}
