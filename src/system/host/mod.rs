//! The machine that cq runs on: its zone, its power, and the service that keeps the daemon up.
//!
//! Nothing here is compiled for one system only. What a machine can do is told by the programs on
//! its search path, so that every system tests all of it against stand-ins.

mod awake;
mod battery;
mod service;
mod wake;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use chrono_tz::Tz;

pub use super::zone::zone;
pub use awake::AwakeGuard;
pub use service::{Service, ServiceKind, ServiceStatus};

use crate::domain::Time;
use crate::domain::power::{Awake, Wake};
use crate::error::{Context, Error, ErrorKind, Result};
use crate::system::process::{Captured, Input, capture};

/// A machine, as one user sees it.
#[derive(Debug, Clone)]
pub struct Host {
    /// Searched like `PATH`.
    pub programs: OsString,
    /// The folder that holds `sys/`, `run/` and the rest.
    pub root: PathBuf,
    pub zone: Tz,
    pub uid: u32,
    /// The login name, when the environment gives one.
    pub user: Option<String>,
}

impl Host {
    pub fn current() -> Self {
        Self {
            programs: std::env::var_os("PATH").unwrap_or_default(),
            root: "/".into(),
            zone: zone(),
            uid: rustix::process::getuid().as_raw(),
            user: std::env::var("LOGNAME").or_else(|_| std::env::var("USER")).ok(),
        }
    }

    pub(super) fn find(&self, program: &str) -> Option<PathBuf> {
        which::which_in_global(program, Some(&self.programs)).ok()?.next()
    }

    fn require(&self, program: &str) -> Result<PathBuf> {
        let missing =
            || Error::new(ErrorKind::NotInstalled, format!("`{program}` is not on the PATH"));
        self.find(program).ok_or_else(missing)
    }

    /// Runs a program whose exit code is the caller's to read.
    fn ask(&self, program: &str, args: &[&str], input: Input<'_>) -> Result<Captured> {
        capture(Command::new(self.require(program)?).args(args), input, Duration::from_secs(60))
    }

    /// Runs a program that must succeed, for what it prints.
    fn run(&self, program: &str, args: &[&str]) -> Result<String> {
        let output = self.ask(program, args, Input::None)?.success();
        Ok(output.context(|| format!("`{program}` failed"))?.text())
    }
}

/// [`Host::stay_awake`] on this machine.
pub fn stay_awake(how: Awake) -> Result<Option<AwakeGuard>> {
    Host::current().stay_awake(how)
}

/// [`Host::sync_wakes`] on this machine.
pub fn sync_wakes(how: Wake, wanted: &[Time], now: Time, record: &Path) -> Result<()> {
    Host::current().sync_wakes(how, wanted, now, record)
}

/// [`Host::sudoers_line`] on this machine.
pub fn sudoers_line(how: Wake) -> Option<String> {
    Host::current().sudoers_line(how)
}

/// [`Host::low_battery`] on this machine.
pub fn low_battery() -> Option<u8> {
    Host::current().low_battery()
}
