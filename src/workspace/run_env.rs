//! What all the commands and agents of one task run with.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::OnceLock;

use super::containment::{Containment, ProjectFiles};
use crate::domain::config::Config;
use crate::domain::reach::{Grantee, Refusal};
use crate::domain::secrets::Secrets;
use crate::domain::settings::Settings;
use crate::error::Result;
use crate::queue::secrets;
use crate::system::git::Repo;
use crate::system::process::{self, KnownPaths, Stop};
use crate::system::store::Home;

pub struct RunEnv {
    pub home: Home,
    pub settings: Settings,
    pub containment: Containment,
    /// Whose settings would allow what a job is refused.
    pub grantee: Option<Grantee>,
    pub secrets: Secrets,
    pub stop: Stop,
    /// The user's checkouts, their git folder, and the home.
    pub protected: Vec<PathBuf>,
    /// The ignored files that each slot gets from the user's checkout.
    pub copies: Vec<PathBuf>,
    pub search_path: OsString,
    pub known_paths: KnownPaths,
    /// Set for every process, such as `CQ_TASK`.
    pub variables: Vec<(&'static str, OsString)>,
    /// The folders of a slot that Python must import from; found after the first setup.
    pub python_roots: OnceLock<Vec<PathBuf>>,
    /// The withheld variables that the project's tests name; found after the first verify.
    pub wanted_by_tests: OnceLock<Vec<Refusal>>,
    pub(super) min_free_mb: usize,
}

impl RunEnv {
    /// Fails if the settings ask for a sandbox and this machine has none that works.
    pub fn new(
        home: &Home,
        config: &Config,
        settings: &Settings,
        repo: Option<&Repo>,
        stop: &Stop,
    ) -> Result<Self> {
        let mut protected = repo.map(Repo::checkouts).transpose()?.unwrap_or_default();
        protected.extend(repo.map(|repo| repo.common_dir().to_owned()));
        protected.push(home.root().to_owned());
        let copies =
            repo.map(|repo| repo.ignored_files(&settings.copy)).transpose()?.unwrap_or_default();
        let project =
            ProjectFiles { checkout: repo.map(Repo::root), protected: &protected, copies: &copies };
        let secrets = secrets::known(config, settings);
        Ok(Self {
            home: home.clone(),
            settings: settings.clone(),
            containment: Containment::new(home, config, settings, &project, &secrets)?,
            grantee: settings.project.clone().map(Grantee::Project),
            secrets,
            stop: stop.clone(),
            protected,
            copies,
            search_path: home.search_path(settings.project.as_deref())?,
            variables: vec![("CQ_BIN", process::own_program()?.into())],
            python_roots: OnceLock::new(),
            known_paths: KnownPaths::default(),
            wanted_by_tests: OnceLock::new(),
            min_free_mb: config.night.min_free_mb,
        })
    }
}
