//! How other commands see and reach the engine: through files in `state/` and the queue itself.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::domain::Time;
use crate::domain::config::Config;
use crate::domain::event::{Event, Verdict};
use crate::domain::outcome::Outcome;
use crate::domain::schedule::{Conditions, Reason, Waiting};
use crate::domain::task::{State, TaskId};
use crate::domain::view::status::Live;
use crate::error::{Error, Result};
use crate::system::store::{Home, QueueFile, files};

/// Work for the engine to admit.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Request {
    /// `from` is the time that the night's hours count from.
    Night {
        from: Time,
    },
    Run {
        id: TaskId,
    },
}

/// Leaves a request for the running engine. It has been taken once the returned file is gone.
pub fn post(home: &Home, request: &Request) -> Result<std::path::PathBuf> {
    let name = format!("{}-{}.json", chrono::Utc::now().timestamp_micros(), std::process::id());
    let path = home.state("requests").join(name);
    files::write_state(&path, request).map(|()| path)
}

/// Drops the requests posted before `time`: whoever posted them has given up on their engine.
pub fn drop_requests(home: &Home, time: Time) -> Result<()> {
    let (dir, first) = (home.state("requests"), time.timestamp_micros().to_string());
    let names = files::names(&dir)?.into_iter().filter(|name| name.ends_with(".json"));
    names.filter(|name| *name < first).try_for_each(|name| files::remove(&dir.join(name)))
}

pub fn take_requests(home: &Home) -> Result<Vec<Request>> {
    let dir = home.state("requests");
    let mut names = files::names(&dir)?;
    names.retain(|name| name.ends_with(".json"));
    names.sort();
    let mut requests = Vec::new();
    for path in names.into_iter().map(|name| dir.join(name)) {
        requests.extend(files::read_state(&path)?);
        files::remove(&path)?;
    }
    Ok(requests)
}

/// Only meaningful while an engine holds the home.
pub fn live(home: &Home) -> Result<Option<Live>> {
    files::read_state(&home.state("live.json"))
}

pub fn publish(home: &Home, live: Option<&Live>) -> Result<()> {
    let path = home.state("live.json");
    live.map_or_else(|| files::remove(&path), |live| files::write_state(&path, live))
}

pub fn conditions(home: &Home) -> Result<Conditions> {
    Ok(files::read_state(&home.state("conditions.json"))?.unwrap_or_default())
}

pub fn save_conditions(home: &Home, conditions: &Conditions) -> Result<()> {
    files::write_state(&home.state("conditions.json"), conditions)
}

/// Running tasks finish; nothing new starts until [`resume`].
pub fn pause(home: &Home) -> Result<()> {
    files::save(&home.state("paused"), b"")
}

pub fn resume(home: &Home) -> Result<()> {
    files::remove(&home.state("paused"))
}

pub fn is_paused(home: &Home) -> bool {
    home.state("paused").exists()
}

/// What holds the whole queue, if anything does.
pub fn halt(home: &Home, config: &Config) -> Result<Option<Waiting>> {
    if home.is_short_of_space(config.night.min_free_mb)? {
        return Ok(Some(full_disk()));
    }
    Ok(is_paused(home).then(|| Waiting::new(Reason::Paused, "the queue is paused; `cq resume`")))
}

pub fn full_disk() -> Waiting {
    Waiting::new(Reason::Disk, "the disk is full; free some space, for one with `cq gc`")
}

pub fn canceled() -> Verdict {
    Verdict::because(Outcome::Canceled, "you canceled it")
}

/// Ends a task as canceled, keeping its work. A running one is waited for.
pub fn cancel(home: &Home, file: &QueueFile) -> Result<QueueFile> {
    const PATIENCE: Duration = Duration::from_secs(30);
    let id = &file.id;
    match file.state {
        State::Doing if home.engine()?.is_some() => {}
        State::Doing => {
            // Its engine died, and its work can reach its branch only while the attempt is open.
            let _engine = super::runner::Engine::start(home, false)?;
            home.record(id, Event::Crashed)?;
            super::attempt::salvage_all(home)?;
            return home.transition(file, Event::Ended(canceled()), State::Failed);
        }
        State::Todo => return home.transition(file, Event::Ended(canceled()), State::Failed),
        state => {
            let error = Error::usage(format!("{id} is in {state}/, so there is nothing to cancel"));
            return Err(error.hint(format!("cq rm {}", id.argument())));
        }
    }
    // Leaving `doing/` is what cancels it; the engine commits its work and journals the end.
    let moved = home.shift(file, State::Failed)?;
    let started = std::time::Instant::now();
    while home.history(id)?.is_open() && home.engine()?.is_some() && started.elapsed() < PATIENCE {
        std::thread::sleep(Duration::from_millis(20));
    }
    Ok(moved)
}

/// The queued task that `cq run` should start for `file`: itself, or a recurring task's new copy.
pub fn runnable(home: &Home, file: &QueueFile) -> Result<TaskId> {
    let refuse = |why: &str, command: &str| {
        Err(Error::usage(format!("{} {why}", file.id))
            .hint(format!("cq {command} {}", file.id.argument())))
    };
    match file.state {
        State::Todo | State::Doing => Ok(file.id.clone()),
        State::Recurring => super::recurring::fire(home, file, chrono::Utc::now()),
        State::Draft => refuse("is a draft", "approve"),
        State::Done | State::Failed => refuse("has already run", "retry"),
        State::Landed => refuse("has landed", "show"),
    }
}
