//! Recurring tasks: each firing queues one copy, and missed firings make one catch-up.

use std::path::PathBuf;

use chrono::TimeZone;
use serde::{Deserialize, Serialize};

use super::board::{Board, BoardEntry};
use crate::domain::cron::{self, Due};
use crate::domain::event::{Event, Firing, Input, Origin};
use crate::domain::history::History;
use crate::domain::settings::Entry as Key;
use crate::domain::task::{self, State, TaskId};
use crate::domain::{Time, text};
use crate::error::Result;

use crate::system::host;
use crate::system::store::{self, Home, QueueFile, cache, files};

/// What is remembered of a recurring task. It outlives the history of a quiet one's copies.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Cursor {
    cron: String,
    /// Firings up to here have been dealt with.
    since: Option<Time>,
    last_copy: Option<TaskId>,
    last_result: Option<Input>,
}

#[derive(Default)]
pub struct Fired {
    pub has_queued: bool,
    pub notes: Vec<String>,
}

fn cursor_file(home: &Home, id: &TaskId) -> PathBuf {
    home.state("recurring").join(text::digest([id.as_str()]))
}

fn cursor(home: &Home, id: &TaskId) -> Result<Cursor> {
    Ok(cache::read(&cursor_file(home, id))?.unwrap_or_default())
}

/// The firings that have come since the task was last fired, or else last saved.
pub fn due(home: &Home, entry: &BoardEntry, now: Time) -> Result<Option<Due>> {
    let Some(cron) =
        entry.item.resolved.as_ref().ok().and_then(|resolved| resolved.task.keys.cron.as_ref())
    else {
        return Ok(None);
    };
    let cursor = cursor(home, &entry.file.id)?;
    let saved =
        || entry.file.path.metadata().and_then(|file| file.modified()).map_or(now, Time::from);
    let mut since = cursor.since.filter(|_| cursor.cron == cron.to_string()).unwrap_or_else(saved);
    if cron::is_from_a_wrong_clock(since, now) {
        since = now - chrono::TimeDelta::days(1);
    }
    Ok(cron.due(since, now, host::zone()))
}

pub fn fire_due(home: &Home, board: &Board, now: Time) -> Result<Fired> {
    let mut fired = Fired::default();
    for entry in &board.entries {
        let Ok(resolved) = &entry.item.resolved else { continue };
        let (id, keys) = (&entry.file.id, &resolved.task.keys);
        let Some(cron) = keys.cron.as_ref() else { continue };
        if files::stamp(&entry.file.path) != entry.stamp {
            continue;
        }
        if entry.file.state == State::Todo {
            home.shift(&entry.file, State::Recurring)?;
            fired.has_queued = true;
        }
        let Some(due) = due(home, entry, now)?.filter(|_| entry.file.state == State::Recurring)
        else {
            continue;
        };
        let last_copy = cursor(home, id)?.last_copy;
        let is_busy = board.entries.iter().any(|other| Some(&other.file.id) == last_copy.as_ref());
        if keys.enabled && !is_busy {
            fire(home, &entry.file, due.latest)?;
            fired.has_queued = true;
            let missed = || {
                format!(
                    "{id} missed {}, and ran once to catch up",
                    text::count(due.missed, "firing")
                )
            };
            fired.notes.extend((due.missed > 0 && !resolved.settings.quiet).then(missed));
        } else if keys.enabled && !resolved.settings.quiet {
            fired.notes.push(format!("{id} skipped a firing, since its last copy is unfinished"));
        }
        let cursor =
            Cursor { cron: cron.to_string(), since: Some(due.latest), ..cursor(home, id)? };
        cache::write(&cursor_file(home, id), &cursor)?;
    }
    Ok(fired)
}

/// Queues the copy for the firing at `time`. Its id comes from that time, so that firing again
/// after a crash makes no second copy.
pub fn fire(home: &Home, file: &QueueFile, time: Time) -> Result<TaskId> {
    let (zone, mut cursor) = (host::zone(), cursor(home, &file.id)?);
    let local = time.with_timezone(&zone);
    // When clocks go back, an hour's stamps come round twice.
    let is_repeat = zone.from_local_datetime(&local.naive_local()).earliest() != Some(local);
    let id =
        file.id.suffixed(&format!("{}{}", store::stamp(time), if is_repeat { "b" } else { "" }));
    if home.locate(&id)?.is_none() && home.history(&id)?.attempts == 0 {
        let keys = [
            Key::text("cron", ""),
            Key::text("enabled", ""),
            Key::text("at", local.to_rfc3339_opts(chrono::SecondsFormat::Secs, true)),
        ];
        let firing = Firing { previous: cursor.last_result.clone() };
        let depth = home.history(&file.id)?.origin.map_or(0, |origin| origin.depth);
        home.record(
            &id,
            Event::Queued(Origin { parent: file.id.clone(), depth, firing: Some(firing) }),
        )?;
        home.create_task(State::Todo, &id, &task::with_keys(&file.text()?, &keys)?)?;
    }
    cursor.last_copy = Some(id.clone());
    cache::write(&cursor_file(home, &file.id), &cursor).map(|()| id)
}

/// Keeps a copy's result for the next firing.
pub fn remember(home: &Home, id: &TaskId, history: &History) -> Result<()> {
    let Some(Origin { parent, firing: Some(_), .. }) = &history.origin else { return Ok(()) };
    let cursor = Cursor { last_result: Some(history.as_input(id)), ..cursor(home, parent)? };
    cache::write(&cursor_file(home, parent), &cursor)
}
