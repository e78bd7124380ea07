//! When a task's outbox is emptied: after its end is journaled, and before its file leaves
//! `doing/`. An engine that dies in between therefore leaves the next one a sign.

use super::Engine;
use crate::domain::task::State;
use crate::domain::view::Item;
use crate::error::Result;
use crate::queue::{board, outbox};

const MOST_WARNINGS: usize = 5;

impl Engine<'_> {
    pub fn empty_outbox(&mut self, item: &Item) -> Result<()> {
        let applied = outbox::apply(self.home, &self.config, item)?;
        let is_quiet = item.resolved.as_ref().is_ok_and(|resolved| resolved.settings.quiet);
        for line in applied.notes.iter().map(|note| format!("{} {note}", item.id)) {
            // A quiet task has no section of its own in the report.
            if is_quiet { self.record.note(line)? } else { self.record.say(&line) }
        }
        if is_quiet && !applied.notes.is_empty() {
            // A new task may name it, in which case its result must be kept.
            self.board = self.board.reread(self.home, &self.config)?;
        }
        let more = applied.refusals.len().saturating_sub(MOST_WARNINGS);
        let more = (more > 0).then(|| format!("{more} more of its requests were refused"));
        let mut refusals = applied.refusals.into_iter().take(MOST_WARNINGS).chain(more);
        refusals.try_for_each(|refusal| self.record.warn(format!("{}: {refusal}", item.id)))
    }

    pub fn empty_outboxes_after_crash(&mut self) -> Result<()> {
        for file in self.home.list(State::Doing)?.tasks {
            self.empty_outbox(&board::load(self.home, &self.config, &file)?)?;
        }
        Ok(())
    }
}
