//! Append-only journals: one whole line in one write, and no line ever rewritten.

use std::fs::File;
use std::io::Write;
use std::ops::Deref;
use std::path::PathBuf;

use super::{Home, files};
use crate::domain::event::Event;
use crate::domain::history::{FORMAT_VERSION, Fold, History, Record};
use crate::domain::night::NightHistory;
use crate::domain::task::TaskId;
use crate::error::{Context, Result};

/// A journal and the state that it folds to, which it dereferences to.
pub struct Journal<S> {
    path: PathBuf,
    file: Option<File>,
    state: S,
    /// A crash or a full disk cut the last line short, so the next must start afresh.
    is_torn: bool,
    /// Lines that wait for [`Journal::release`].
    held: Option<String>,
}

impl<S: Fold> Journal<S> {
    fn open(path: PathBuf) -> Result<Self> {
        let bytes = files::read(&path)?.unwrap_or_default();
        let is_torn = bytes.last().is_some_and(|last| *last != b'\n');
        Ok(Self { path, file: None, state: S::from_journal(&bytes), is_torn, held: None })
    }

    pub fn append(&mut self, event: S::Event) -> Result<()> {
        let record = Record { v: FORMAT_VERSION, at: chrono::Utc::now(), event };
        let line = serde_json::to_string(&record)? + "\n";
        match &mut self.held {
            Some(held) => held.push_str(&line),
            None => self.write(&line)?,
        }
        self.state.apply(record.at, record.event);
        Ok(())
    }

    /// From now on events change only the state in memory, until [`Journal::release`].
    pub fn hold_back(&mut self) {
        self.held.get_or_insert_default();
    }

    /// Writes all that was held back in one piece, and returns once it would survive a power cut.
    pub fn release(&mut self) -> Result<()> {
        let held = self.held.take().unwrap_or_default();
        self.write(&held).and_then(|()| self.sync())
    }

    fn write(&mut self, lines: &str) -> Result<()> {
        let line = format!("{}{lines}", if self.is_torn { "\n" } else { "" });
        let path = &self.path;
        let doing = || format!("cannot write {}", path.display());
        let file = match &mut self.file {
            Some(file) => file,
            closed => {
                files::create_dir(path.parent().expect("journals are in folders"))?;
                closed.insert(File::options().create(true).append(true).open(path).context(doing)?)
            }
        };
        self.is_torn = true;
        file.write_all(line.as_bytes()).context(doing)?;
        self.is_torn = false;
        Ok(())
    }

    fn sync(&self) -> Result<()> {
        Ok(self.file.as_ref().map_or(Ok(()), File::sync_data)?)
    }

    /// Appends, and returns once the whole journal would survive a power cut.
    pub fn commit(&mut self, event: S::Event) -> Result<()> {
        self.append(event).and_then(|()| self.sync())
    }

    pub fn into_state(self) -> S {
        self.state
    }
}

impl<S> Deref for Journal<S> {
    type Target = S;

    fn deref(&self) -> &S {
        &self.state
    }
}

impl Home {
    pub fn journal(&self, id: &TaskId) -> Result<Journal<History>> {
        Journal::open(self.task_logs(id).join("journal.jsonl"))
    }

    pub fn history(&self, id: &TaskId) -> Result<History> {
        Ok(self.journal(id)?.into_state())
    }

    /// Journals one event of a task that no lane is running.
    pub fn record(&self, id: &TaskId, event: Event) -> Result<()> {
        self.journal(id)?.commit(event)
    }

    pub fn night_file(&self, night: &str) -> PathBuf {
        self.logs().join("nights").join(format!("{night}.jsonl"))
    }

    pub fn night_journal(&self, night: &str) -> Result<Journal<NightHistory>> {
        Journal::open(self.night_file(night))
    }
}
