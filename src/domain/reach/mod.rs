//! What a run may reach, and what it was refused. `docs/security.md` is the user's view of this.

mod address;
pub mod git_settings;
pub mod package_settings;
mod refusal;
mod service;
pub mod symptoms;
pub mod variables;

pub use address::{Address, addresses_in};
pub use refusal::{Grantee, Refusal};
pub use service::{KnownService, Service};

use super::settings::words;

words! {
    /// Which steps get the logins that fetch private packages and private git dependencies.
    pub enum PackageLogins {
        None = "none",
        Setup = "setup",
        All = "all",
    }
}

words! {
    /// A group of the sandbox's rules that a system may be unable to enforce. The limit on writes
    /// is not among them: without that there is no sandbox.
    pub enum Protection {
        Reads = "reads",
        Modes = "modes",
        Services = "services",
        AgentSettings = "agent-settings",
        Processes = "processes",
    }
}

impl Protection {
    /// What a run can do without it, to follow "a run can".
    pub fn gap(self) -> &'static str {
        match self {
            Self::Reads => "read your credentials and other projects",
            Self::Modes => "change the modes of your files",
            Self::Services => "reach running services, and hosts outside `network`",
            Self::AgentSettings => "change the agent's settings and hooks",
            Self::Processes => "look into your other processes",
        }
    }
}
