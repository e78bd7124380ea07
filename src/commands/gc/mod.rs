//! Keeping the home and the repositories bounded. Unlanded work and artifacts are never touched,
//! and whatever cannot be shown to be spare is kept.

mod history;
mod nights;
mod slots;
mod temp_files;

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Serialize;

use crate::domain::config::Config;
use crate::domain::settings::words;
use crate::error::Result;
use crate::system::git::Repo;
use crate::system::store::{Home, files};

const DAY: Duration = Duration::from_hours(24);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum GcMode {
    /// After a night. It leaves that night's tasks, and gives a discarded one a week.
    Automatic,
    Asked,
    /// What [`GcMode::Asked`] would remove.
    DryRun,
}

words! {
    pub enum RemovalKind {
        Task = "task",
        Branch = "branch",
        Ref = "ref",
        Report = "report",
        Checkout = "checkout",
        Slot = "slot",
        File = "file",
    }
}

#[derive(Debug, Default, Serialize)]
pub struct Collected {
    pub removed: Vec<Removal>,
    /// What could not be examined or removed. The rest went ahead.
    pub problems: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Removal {
    pub kind: RemovalKind,
    pub name: String,
    pub why: String,
}

struct Sweep<'a> {
    home: &'a Home,
    config: &'a Config,
    mode: GcMode,
    collected: Collected,
}

fn last_run(home: &Home) -> PathBuf {
    home.state("collected")
}

/// Runs after each night, and daily for a daemon whose timed tasks pile up with no night between.
/// The report is final by then, so trouble goes only to the trace.
pub fn after_batch(home: &Home, config: &Config, was_night: bool, is_daemon: bool) {
    if was_night || (is_daemon && age(&last_run(home)).is_none_or(|age| age > DAY)) {
        let collected = collect(home, config, GcMode::Automatic);
        let problems = collected.map_or_else(|error| vec![error.message], |done| done.problems);
        problems.iter().for_each(|problem| tracing::warn!("gc: {problem}"));
    }
}

pub fn collect(home: &Home, config: &Config, mode: GcMode) -> Result<Collected> {
    let _alone = home.lock("gc")?;
    let mut sweep = Sweep { home, config, mode, collected: Collected::default() };
    let open = |(name, project): (&String, &crate::domain::config::Project)| {
        Some((name.clone(), sweep.attempt(|_| Repo::open(&files::expand(&project.keys.path)))?))
    };
    let repos: Vec<(String, Repo)> = config.projects.iter().filter_map(open).collect();
    sweep.attempt(|sweep| sweep.tasks(&repos));
    sweep.attempt(|sweep| sweep.nights(&repos));
    sweep.attempt(|sweep| sweep.slots(&repos));
    sweep.attempt(Sweep::temp_files);
    if mode != GcMode::DryRun {
        files::replace(&last_run(home), b"")?;
    }
    Ok(sweep.collected)
}

impl Sweep<'_> {
    fn attempt<T>(&mut self, step: impl FnOnce(&mut Self) -> Result<T>) -> Option<T> {
        step(self).map_err(|error| self.collected.problems.push(error.with_remedy())).ok()
    }

    /// The one place that tells a dry run from a real one. Says whether the thing has gone.
    fn remove(
        &mut self,
        kind: RemovalKind,
        name: &str,
        why: &str,
        remove: impl FnOnce() -> Result<()>,
    ) -> bool {
        let is_gone = self.mode == GcMode::DryRun || self.attempt(|_| remove()).is_some();
        if is_gone {
            self.collected.removed.push(Removal { kind, name: name.into(), why: why.into() });
        }
        is_gone
    }

    fn remove_path(&mut self, path: &Path, why: &str) {
        self.remove(RemovalKind::File, &path.to_string_lossy(), why, || files::remove(path));
    }
}

/// The time since it was last written; `None` if it is not there.
fn age(path: &Path) -> Option<Duration> {
    Some(path.symlink_metadata().ok()?.modified().ok()?.elapsed().unwrap_or_default())
}
