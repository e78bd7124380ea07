//! When a batch makes a trial merge, and when the result is news.

use std::cell::RefCell;
use std::sync::Arc;

use super::Engine;
use crate::changes::merge_set::MergeSet;
use crate::changes::merge_verifier::MergeContext;
use crate::changes::standing::Standings;
use crate::changes::trial::{self, TrialInputs, TrialMerge};
use crate::domain::night::NightEvent;
use crate::error::{ErrorKind, Result};

impl Engine<'_> {
    pub(super) fn trial_merges(&mut self) -> Result<()> {
        let config = Arc::clone(&self.config);
        let gathered = trial::sets(&mut Standings::new(self.home, &config))?;
        for (id, error) in gathered.lost.iter().take(5) {
            if self.record.has_begun() {
                self.record.note(format!("The trial merge lacks {id}: {}", error.with_remedy()))?;
            }
        }
        for set in &gathered.sets {
            match self.trial_merge(set) {
                Err(_) if self.is_interrupted() => break,
                Err(error) if error.kind != ErrorKind::DiskFull => {
                    let (project, why) = (&set.project.name, error.with_remedy());
                    self.record.warn(format!("the trial merge of {project}: {why}"))?
                }
                done => done?,
            }
        }
        Ok(())
    }

    fn trial_merge(&mut self, set: &MergeSet<'_>) -> Result<()> {
        let (home, is_night, inputs) = (self.home, self.admission.all, TrialInputs::of(set)?);
        let last = TrialMerge::last(home, set)?;
        let is_covered = last.as_ref().is_some_and(|last| last.covers(&inputs));
        // A red base may have been red only for a night, so a night with other news tries it again.
        let is_final = |same: &TrialMerge| {
            same.integration.problem.is_none() || !is_night || !self.record.has_begun()
        };
        let mut trial = match last.filter(|last| last.is_of(set, &inputs) && is_final(last)) {
            Some(_) if !self.record.has_begun() => return Ok(()),
            Some(same) => same,
            None if is_covered && !is_night => return Ok(()),
            None if self.is_past_stop() => {
                return self.record.note("`night.until` left no time for the trial merge".into());
            }
            None => {
                let record = RefCell::new(&mut self.record);
                let progress = &|line: &str| record.borrow_mut().step(line);
                TrialMerge::run(
                    &MergeContext { home, stop: &self.interrupt, progress },
                    set,
                    inputs,
                )?
            }
        };
        trial.keep(home, set, &self.record.stamp()?)?;
        for left_out in &trial.integration.left_out {
            self.record.say(&format!("trial merge: {} {}", left_out.id, left_out.cause(&set.base)));
        }
        self.record.append(NightEvent::Integrated(trial.integration))
    }
}
