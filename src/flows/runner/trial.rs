//! When a batch makes a trial merge, and when the result is news.

use super::batch::Batch;
use crate::domain::night::NightEvent;
use crate::error::{ErrorKind, Result};
use crate::flows::review::trial::{self, Inputs, Means, Pile, Trial};
use crate::flows::review::{self, Fetch};

impl Batch<'_> {
    pub(super) fn trial_merges(&mut self) -> Result<()> {
        // Whoever typed `cq run` is waiting for one task, and not for a cold build.
        let is_daemons_news = self.admission.timed && self.record.has_begun();
        if !self.admission.all && !is_daemons_news {
            return Ok(());
        }
        let config = self.config.clone();
        review::notice_merges(self.home, &config, Fetch::No)?;
        let gathered = trial::piles(self.home, &config)?;
        for (id, error) in gathered.lost.iter().take(5) {
            if self.record.has_begun() {
                self.record.note(format!("The trial merge lacks {id}: {}", error.with_remedy()))?;
            }
        }
        for pile in &gathered.piles {
            match self.trial_merge(pile) {
                Err(_) if self.engine.is_interrupted() => break,
                Err(error) if error.kind != ErrorKind::DiskFull => {
                    let (project, why) = (&pile.project.name, error.with_remedy());
                    self.record.warn(format!("the trial merge of {project}: {why}"))?
                }
                done => done?,
            }
        }
        Ok(())
    }

    fn trial_merge(&mut self, pile: &Pile<'_>) -> Result<()> {
        let (home, is_night, inputs) = (self.home, self.admission.all, Inputs::of(pile)?);
        let last = Trial::last(home, pile)?;
        let is_covered = last.as_ref().is_some_and(|last| last.covers(&inputs));
        let same = last.filter(|last| last.is_of(&inputs) && last.is_whole(pile));
        // A red base may have been red only for a night, so a night with other news tries it again.
        let is_settled = |same: &Trial| {
            same.integration.problem.is_none() || !is_night || !self.record.has_begun()
        };
        let mut trial = match same.filter(is_settled) {
            Some(_) if !self.record.has_begun() => return Ok(()),
            Some(same) => same,
            None if is_covered && !is_night => return Ok(()),
            None if is_night && self.admission.stop.is_some_and(|at| at <= chrono::Utc::now()) => {
                return self.record.note("`night.until` left no time for the trial merge".into());
            }
            None => {
                let (config, stop) = (&self.config, &self.engine.interrupt);
                let progress = &mut |line: &str| self.record.step(line);
                Trial::run(&mut Means { home, config, stop, progress }, pile, inputs)?
            }
        };
        trial.keep(home, pile, &self.record.stamp()?)?;
        for left_out in &trial.integration.left_out {
            self.record.say(&format!(
                "trial merge: {} {}",
                left_out.id,
                left_out.cause(&pile.base)
            ));
        }
        self.record.append(NightEvent::Integrated(trial.integration))
    }
}
