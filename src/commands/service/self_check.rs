//! The check that ends an install. The daemon makes it itself, since a service has another
//! environment, login session and set of permissions than the user's shell.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::commands::providers;
use crate::domain::config::{Config, Project};
use crate::error::{Context, Error, Result};
use crate::system::git::Repo;
use crate::system::store::{Home, cache, files};

/// Longer than a provider's own probe may take.
const PATIENCE: Duration = Duration::from_secs(75);

#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum SelfCheck {
    Asked,
    /// With what is being tried: macOS holds a read of some folders until a dialog is answered.
    Trying(String),
    Done {
        version: String,
        problems: Vec<String>,
    },
}

fn file(home: &Home) -> PathBuf {
    home.state("self-check.json")
}

pub(super) fn ask(home: &Home) -> Result<()> {
    cache::write(&file(home), &SelfCheck::Asked)
}

/// Makes the check, if an install has asked for one.
pub fn answer(home: &Home, config: &Config) -> Result<()> {
    if cache::read(&file(home))? != Some(SelfCheck::Asked) {
        return Ok(());
    }
    let trying = |what: &str| cache::write(&file(home), &SelfCheck::Trying(what.into()));
    let mut problems = Vec::new();
    for project in config.projects.values() {
        trying(&project.keys.path)?;
        let reached = reach(project).context(|| format!("the project {}", project.name));
        problems.extend(reached.err().map(|error| error.with_remedy()));
    }
    trying("the providers' logins")?;
    let mut used: BTreeSet<_> =
        config.projects.values().map(|one| &one.settings.provider).collect();
    used.extend(used.is_empty().then_some(&config.defaults.provider));
    let checked = providers::check_all(home, config, &Vec::from_iter(used.into_iter().cloned()));
    problems
        .extend(checked.into_iter().filter(|one| !one.readiness.may_work()).map(|one| one.detail));
    let version = env!("CARGO_PKG_VERSION").into();
    cache::write(&file(home), &SelfCheck::Done { version, problems })
}

fn reach(project: &Project) -> Result<()> {
    Repo::open(&files::expand(&project.keys.path))?.preflight().map(drop)
}

/// What the daemon could not reach. It has `patience` to come up.
pub(super) fn outcome(home: &Home, patience: Duration) -> Result<Vec<String>> {
    let started = Instant::now();
    loop {
        match cache::read(&file(home))? {
            Some(SelfCheck::Done { version, problems }) if version == env!("CARGO_PKG_VERSION") => {
                return Ok(problems);
            }
            Some(SelfCheck::Done { version, .. }) => {
                return Err(Error::failed(format!(
                    "the service started cq {version}, not this one"
                )));
            }
            Some(SelfCheck::Trying(what)) if started.elapsed() > patience + PATIENCE => {
                return Err(Error::failed(format!("the daemon hangs on reaching {what}")).hint(
                    "on a Mac, answer the dialog, or keep repositories out of Desktop, Documents and Downloads",
                ));
            }
            Some(SelfCheck::Asked) | None if started.elapsed() > patience => {
                return Err(Error::failed(
                    "the service is installed, but its daemon did not start",
                ));
            }
            Some(SelfCheck::Asked | SelfCheck::Trying(_)) | None => {
                std::thread::sleep(Duration::from_millis(50))
            }
        }
    }
}
