//! The sandbox: what a job may read, write and connect to. It guards against accidents, not
//! attackers; see `docs/security.md`.
//!
//! On Linux, Landlock limits reads and writes, and the guard judges what Landlock cannot see.
//! On macOS one Seatbelt profile does both.

pub(super) mod command_wrapper;
mod grants;
#[cfg(target_os = "linux")]
mod guard;
#[cfg(target_os = "linux")]
mod landlock;
mod proxy;
mod rules;
#[cfg(any(target_os = "macos", test))]
mod seatbelt;
pub(super) mod self_test;

use std::io;
use std::process::{Child, Command};

pub use command_wrapper::CommandWrapper;
pub use grants::CACHE_VARIABLES;
#[cfg(target_os = "linux")]
pub use guard::listening_ports;
use rules::SharedObservations;
pub use rules::{Blocked, Sandbox, TOOLS_IN_HOME, resolve};
#[cfg(target_os = "macos")]
pub use seatbelt::listening_ports;
pub use self_test::Enforced;

/// A sandbox at work round one command, as its supervisor holds it.
#[derive(Default)]
pub(super) struct Enforcer(SharedObservations);

impl Enforcer {
    /// The outer error is the sandbox's, and the inner one the command's.
    pub fn spawn(
        &self,
        command: &mut Command,
        mut sandbox: Sandbox,
    ) -> Result<io::Result<Child>, String> {
        if sandbox.network.is_some() {
            proxy::start(command, &mut sandbox, self.0.clone())
                .map_err(|error| format!("cannot start the proxy for `network`: {error}"))?;
        }
        self.confine(command, sandbox)
    }

    #[cfg(target_os = "linux")]
    fn confine(
        &self,
        command: &mut Command,
        sandbox: Sandbox,
    ) -> Result<io::Result<Child>, String> {
        // Both bind one thread and what it starts, so the supervisor itself stays out of reach.
        let confined = || {
            landlock::confine(&sandbox)?;
            let calls =
                guard::intercept(&sandbox).map_err(|error| format!("cannot watch it: {error}"))?;
            Ok::<_, String>((calls, command.spawn()))
        };
        let (calls, spawned) = std::thread::scope(|scope| scope.spawn(confined).join())
            .map_err(|_| "the sandbox panicked")??;
        if let Some(calls) = calls {
            guard::start(calls, sandbox, self.0.clone()).map_err(|error| error.to_string())?;
        }
        Ok(spawned)
    }

    #[cfg(target_os = "macos")]
    fn confine(
        &self,
        command: &mut Command,
        sandbox: Sandbox,
    ) -> Result<io::Result<Child>, String> {
        seatbelt::spawn(command, &sandbox)
    }

    pub fn blocked(&self) -> Vec<Blocked> {
        self.0.lock().blocked.clone()
    }

    /// Removes what the job made in shared temporary folders. Call it once the job has gone.
    pub fn clear_up(&self) {
        // Children sort after their folder. One that holds anything else is not the job's alone.
        for (path, is_whole) in self.0.lock().made.iter().rev() {
            let remove_folder =
                if *is_whole { std::fs::remove_dir_all } else { std::fs::remove_dir };
            std::fs::remove_file(path).or_else(|_| remove_folder(path)).ok();
        }
    }
}
