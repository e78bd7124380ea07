//! Putting right what an engine that died left behind.

use chrono::Utc;

use crate::domain::config::Config;
use crate::domain::event::Event;
use crate::domain::task::State;
use crate::domain::when;
use crate::error::Result;

use crate::system::host;
use crate::system::store::{Home, QueueFile};
use crate::workspace::salvage;

/// Commits work left in slots and empties `doing/`. Gives notes for the report.
pub fn after_crash(home: &Home, config: &Config) -> Result<Vec<String>> {
    let mut notes = Vec::new();
    // The tasks come first, so that the time since the crash is not counted as work.
    for file in home.list(State::Doing)?.tasks {
        notes.extend(reconcile(home, &file)?);
    }
    notes.extend(salvage::all_slots(home, config)?);
    Ok(notes)
}

/// Moves a file in `doing/` that no lane is running to where its journal says it belongs.
pub fn reconcile(home: &Home, file: &QueueFile) -> Result<Option<String>> {
    let history = home.history(&file.id)?;
    if !history.is_open() {
        let to = history
            .verdict
            .as_ref()
            .filter(|_| history.retry.is_none())
            .map_or(State::Todo, |verdict| verdict.folder());
        return home.shift(file, to).map(|_| None);
    }
    home.transition(file, Event::Crashed, State::Todo)?;
    let now = Utc::now();
    let last = history.spans.last().map_or(now, |span| span.to);
    let (id, when) = (&file.id, when::describe(last, now, host::zone()));
    let gap = crate::domain::text::duration((now - last).to_std().unwrap_or_default());
    Ok(Some(format!(
        "cq was killed while running {id}, last heard of at {when} ({gap} ago); it was requeued with its work kept"
    )))
}
