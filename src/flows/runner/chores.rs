//! What a batch does besides running tasks. A chore that fails is a warning, never an outcome.

use super::batch::Batch;
use crate::error::{ErrorKind, Result};
use crate::flows::gc;
use crate::flows::pull_requests::{self, Origins};
use crate::flows::review::{self, Fetch};
use crate::system::store::QueueFile;

impl Batch<'_> {
    /// Once for each night, before its first task starts.
    pub fn before_night(&mut self) -> Result<()> {
        let watched = pull_requests::watched(self.home);
        self.for_each_task("following up", watched, pull_requests::follow_up)?;
        self.chore("looking for merged changes", |batch| {
            for id in review::notice_merges(batch.home, &batch.config, Fetch::Yes)? {
                batch.record.say(&format!("{id} was merged outside cq"));
            }
            Ok(())
        })
    }

    /// When the last lane has ended, before the report is final.
    pub fn after_batch(&mut self) -> Result<()> {
        let unpublished = pull_requests::unpublished(self.home, &self.config);
        self.for_each_task("publishing", unpublished, pull_requests::publish)?;
        self.chore("the trial merge", Self::trial_merges)
    }

    /// A chore for each of `files`, so that one's trouble does not hold up the next.
    fn for_each_task(
        &mut self,
        activity: &str,
        files: Result<Vec<QueueFile>>,
        work: fn(&mut Origins<'_>, &QueueFile) -> Result<String>,
    ) -> Result<()> {
        let (home, config) = (self.home, self.config.clone());
        let files = match files {
            Ok(files) => files,
            Err(error) => return self.chore(activity, |_| Err(error)),
        };
        let (engine, mut origins) = (self.engine, Origins::new(home, &config));
        files.iter().take_while(|_| !engine.is_interrupted()).try_for_each(|file| {
            self.chore(&format!("{activity} {}", file.id), |batch| {
                batch.record.note(work(&mut origins, file)?)
            })
        })
    }

    /// After the report is final, to which nothing that goes wrong here is worth adding.
    pub fn tidy(&self) {
        if self.has_begun_a_night() || (self.admission.timed && gc::is_overdue(self.home)) {
            match gc::collect(self.home, &self.config, gc::Mode::Automatic) {
                Ok(done) => {
                    done.problems.iter().for_each(|problem| tracing::warn!("gc: {problem}"))
                }
                Err(error) => tracing::warn!("gc: {error}"),
            }
        }
    }

    /// Shows `activity` while `work` runs, and turns its error into a warning in the report.
    fn chore(&mut self, activity: &str, work: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        self.record.activity = Some(activity.into());
        let done = self.publish().and_then(|()| work(self));
        self.record.activity = None;
        match done {
            Err(error) if error.kind != ErrorKind::DiskFull => {
                self.record.warn(format!("{activity}: {}", error.with_remedy()))
            }
            done => done,
        }
    }
}
