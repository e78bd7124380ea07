//! The system's list of processes, and how to tell that one belongs to a job.

#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
mod platform;

pub use platform::{POLL, all, become_ancestor, boot, find, has_mark};
use serde::{Deserialize, Serialize};

/// One process for as long as the machine is up. A pid alone is reused.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ProcessIdentity {
    pub pid: u32,
    /// In the platform's own unit.
    pub started: u64,
}

/// A process that is still running; zombies are left out.
#[derive(Debug, Clone, Copy)]
pub struct Process {
    pub id: ProcessIdentity,
    pub parent: u32,
    pub session: u32,
}

/// A random number that every process of one job inherits.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Mark(pub u64);

impl ProcessIdentity {
    pub fn of(pid: u32) -> Option<Self> {
        find(pid).map(|process| process.id)
    }

    pub fn is_alive(self) -> bool {
        Self::of(self.pid) == Some(self)
    }
}

impl Mark {
    pub const VARIABLE: &str = "CQ_JOB";

    /// From 2^61 up to 2^62: also valid as a resource limit, and never a real one.
    pub fn random() -> Self {
        let (high, low) = uuid::Uuid::new_v4().as_u64_pair();
        Self((high ^ low) >> 3 | 1 << 61)
    }

    fn assignment(self) -> String {
        format!("{}={}", Self::VARIABLE, self.0)
    }
}
