//! What cq has seen verify do, remembered across nights by tree and commands.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::site::Ran;
use crate::domain::settings::Settings;
use crate::domain::{checks, text};
use crate::error::Result;
use crate::system::git::Repo;
use crate::system::store::{Home, files};

#[derive(Clone, Serialize, Deserialize)]
pub struct Green {
    pub tests_passed: Option<u64>,
}

/// The memory of one tree under one set of commands.
pub struct Memory(PathBuf);

/// All the settings that can change what verify says of a tree.
pub fn commands(settings: &Settings) -> String {
    let Settings { project, setup, verify, env, copy, sandbox, writable, .. } = settings;
    format!("{:?}", (project, setup, verify, env, copy, sandbox, writable))
}

impl Memory {
    pub fn of(home: &Home, settings: &Settings, repo: &Repo, commit: &str) -> Result<Self> {
        let key = text::digest([repo.tree_of(commit)?, commands(settings)]);
        Ok(Self(home.state("baselines").join(key)))
    }

    pub fn key(&self) -> String {
        self.0.to_string_lossy().into_owned()
    }

    /// A pass in any slot, however warm.
    pub fn green(&self) -> Result<Option<Green>> {
        files::read_state(&self.0)
    }

    pub fn remember_green(&self, ran: &Ran) -> Result<Green> {
        let green = Green { tests_passed: checks::tests_passed(&ran.output) };
        files::write_state(&self.0, &green).map(|()| green)
    }

    /// Whether the latest run without caches passed. No warm pass outweighs a failure here.
    pub fn cold(&self) -> Result<Option<bool>> {
        files::read_state(&self.0.with_extension("cold"))
    }

    pub fn remember_cold(&self, passed: bool) -> Result<()> {
        files::write_state(&self.0.with_extension("cold"), &passed)
    }
}
