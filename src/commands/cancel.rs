//! Ending a queued or running task as canceled, keeping its work.

use std::time::{Duration, Instant};

use crate::domain::config::Config;
use crate::domain::event::{Event, Verdict};
use crate::domain::task::State;
use crate::engine;
use crate::error::{Error, ErrorKind, Result};
use crate::system::store::{Home, QueueFile};
use crate::workspace::salvage;

/// How long a running task may take to commit its work.
const PATIENCE: Duration = Duration::from_secs(30);

/// A running task is waited for. One that starts or is requeued meanwhile is followed there.
pub fn cancel(home: &Home, config: &Config, file: &QueueFile) -> Result<QueueFile> {
    let mut file = file.clone();
    loop {
        match cancel_where_it_is(home, config, &file) {
            Err(error) if error.kind == ErrorKind::Outdated => {
                file = home.locate(&file.id)?.ok_or(error)?
            }
            canceled => return canceled,
        }
    }
}

fn cancel_where_it_is(home: &Home, config: &Config, file: &QueueFile) -> Result<QueueFile> {
    let (id, ended) = (&file.id, Event::Ended(Verdict::canceled()));
    match file.state {
        State::Todo => home.transition(file, ended, State::Failed),
        State::Doing if home.engine()?.is_some() => stop_running(home, file),
        State::Doing => {
            // Its engine died, and its work can reach its branch only while the attempt is open.
            let _engine = engine::take_home(home, false)?;
            file.refuse_moved()?;
            home.record(id, Event::Crashed)?;
            salvage::all_slots(home, config)?;
            home.transition(file, ended, State::Failed)
        }
        State::Draft | State::Recurring | State::Done | State::Failed | State::Landed => {
            let error =
                Error::usage(format!("{id} is in {}/, so there is nothing to cancel", file.state));
            Err(error.hint(format!("cq rm {}", id.argument())))
        }
    }
}

/// Leaving `doing/` is what cancels it. The engine commits its work and journals the end.
fn stop_running(home: &Home, file: &QueueFile) -> Result<QueueFile> {
    let (moved, started) = (home.shift(file, State::Failed)?, Instant::now());
    while home.history(&file.id)?.is_open()
        && home.engine()?.is_some()
        && started.elapsed() < PATIENCE
    {
        std::thread::sleep(Duration::from_millis(20));
    }
    Ok(moved)
}
