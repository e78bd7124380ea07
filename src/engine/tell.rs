//! The notifications of a batch: a task's end, a provider's trouble, and the night's summary.

use chrono::Utc;

use super::Engine;
use crate::domain::event::Verdict;
use crate::domain::history::History;
use crate::domain::outcome::Outcome;
use crate::domain::schedule::{Reason, Waiting};
use crate::domain::settings::Notify;
use crate::domain::task::TaskId;
use crate::domain::view::Item;
use crate::domain::view::report::Report;
use crate::domain::{notice, text};
use crate::error::Result;
use crate::queue::overview::Overview;
use crate::queue::{board, nights, notify};
use crate::system::host;

/// What the tasks that ended in this batch add up to.
#[derive(Default)]
pub struct BatchTally {
    pub has_new_work: bool,
    /// A task ended that the summary is sent for.
    is_worth_a_summary: bool,
}

impl Engine<'_> {
    pub fn tell_of_task(
        &mut self,
        item: &Item,
        history: &History,
        verdict: &Verdict,
    ) -> Result<()> {
        let Ok(resolved) = &item.resolved else { return Ok(()) };
        let (settings, task) = (&resolved.settings, &resolved.task);
        let is_on_its_own_time = self.admission.timed && task.keys.at.is_some();
        self.batch.tally.has_new_work |= history.work().is_some();
        self.batch.tally.is_worth_a_summary |=
            !is_on_its_own_time && !settings.quiet && settings.notify != Notify::Never;

        let is_failure = |outcome| matches!(outcome, Outcome::Fail | Outcome::Blocked);
        let firing = history.origin.as_ref().and_then(|origin| origin.firing.as_ref());
        let previous = firing.and_then(|firing| firing.previous.as_ref()?.outcome);
        // A watcher that fails every minute says so once.
        let is_old_news = settings.quiet && previous.is_some_and(is_failure);
        let is_wanted = match settings.notify {
            Notify::Always => verdict.outcome != Outcome::Canceled,
            Notify::Failure => is_failure(verdict.outcome) && !is_old_news,
            Notify::Never => false,
        };
        if !is_wanted {
            return Ok(());
        }
        let result = history.attempt.summary.as_deref().or(verdict.output.as_deref());
        let mut message = notice::task(&item.id, &task.title, verdict, result);
        message.url = history.pull_request.as_ref().map(|request| request.url.clone());
        notify::post(self.home, &self.config, &message)
    }

    /// `trouble` is why the provider needs a person, or `None` once it has answered.
    pub fn tell_of_provider(&self, name: &str, trouble: Option<String>) -> Result<()> {
        let topic = format!("provider {name}");
        match trouble {
            Some(why) => {
                let message = notice::plain(&format!("{name} needs you"), why);
                notify::once(self.home, &self.config, &topic, "broken", &message)
            }
            None if notify::forget(self.home, &topic)? => {
                let text = "The tasks that waited for it can run.".into();
                notify::post(
                    self.home,
                    &self.config,
                    &notice::plain(&format!("{name} works again"), text),
                )
            }
            None => Ok(()),
        }
    }

    /// At the start of a night: the nights that were missed, and under `"always"` the day before.
    pub fn tell_of_the_past(&mut self) -> Result<()> {
        let (home, now, zone) = (self.home, Utc::now(), host::zone());
        if let Some(missed) = nights::tell_of_missed(home, &self.config)? {
            self.record.note(text::sentence(&missed.describe(now, zone)))?;
        }
        nights::see_night(home)?;
        if !self.is_always() {
            return Ok(());
        }
        let day = |time: crate::domain::Time| time.with_timezone(&zone).date_naive();
        let Some(night) = nights::latest(home)? else { return Ok(()) };
        let overview = Overview::of(home, &self.config, self.board.reread(home, &self.config)?)?;
        let last = (self.chores.build_report)(home, &self.config, &night, &overview)?;
        if day(last.began) == day(now) || last.tasks.is_empty() {
            return Ok(());
        }
        notify::once(
            home,
            &self.config,
            "summary",
            &night,
            &notice::summary(&last, |id| self.is_muted(id)),
        )
    }

    /// `left` is the due work that the batch could not do.
    pub fn tell_of_batch(&self, report: Option<&Report>, left: &[(TaskId, Waiting)]) -> Result<()> {
        for (name, why) in &self.board.unready {
            let is_for_it = |id: &TaskId| {
                self.board
                    .needs(id)
                    .and_then(|it| it.route.as_ref())
                    .is_some_and(|it| it.provider == *name)
            };
            if self
                .decision
                .waits
                .iter()
                .any(|(id, waiting)| waiting.reason == Reason::Provider && is_for_it(id))
            {
                self.tell_of_provider(name, Some(why.clone()))?;
            }
        }
        let is_night = self.admission.all && !self.is_always() && !self.is_interrupted();
        let has_news =
            self.batch.tally.is_worth_a_summary || (self.has_begun_a_night() && !left.is_empty());
        let Some(report) = report.filter(|_| is_night && has_news) else { return Ok(()) };
        notify::post(self.home, &self.config, &notice::summary(report, |id| self.is_muted(id)))
    }

    fn is_muted(&self, id: &TaskId) -> bool {
        // A task that cannot be read is better named than left out.
        let file = self.home.locate(id).ok().flatten();
        let item = file.and_then(|file| board::load(self.home, &self.config, &file).ok());
        item.is_some_and(|item| {
            item.resolved.is_ok_and(|task| task.settings.notify == Notify::Never)
        })
    }
}
