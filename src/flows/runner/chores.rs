//! What a batch does besides running tasks. A chore that fails is a warning, never an outcome.

use super::batch::Batch;
use crate::error::{ErrorKind, Result};
use crate::flows::review::{self, Fetch};

impl Batch<'_> {
    /// Once for each night, before its first task starts.
    pub fn before_night(&mut self) -> Result<()> {
        self.chore("looking for merged changes", |batch| {
            for id in review::notice_merges(batch.home, &batch.config, Fetch::Yes)? {
                batch.record.say(&format!("{id} was merged outside cq"));
            }
            Ok(())
        })
    }

    /// When the last lane has ended, before the report is final.
    pub fn after_batch(&mut self) -> Result<()> {
        self.chore("the trial merge", Self::trial_merges)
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
