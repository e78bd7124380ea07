//! What the last days' work used and came to, read from the tasks' journals.

use std::time::SystemTime;

use chrono::{Days, Utc};

pub use crate::domain::view::usage::UsageView;
use crate::domain::view::usage::{self, Entry};
use crate::error::{Error, Result};
use crate::system::host;
use crate::system::store::{Home, files};

pub const MOST_DAYS: usize = 3660;

/// The last `days` days, today included.
pub fn read(home: &Home, days: usize) -> Result<UsageView> {
    if !(1..=MOST_DAYS).contains(&days) {
        return Err(Error::usage(format!("the number of days must be from 1 to {MOST_DAYS}")));
    }
    let (now, zone) = (Utc::now(), host::zone());
    let first = now.with_timezone(&zone).date_naive() - Days::new(days as u64 - 1);
    // A day's margin covers any change of the clocks.
    let oldest = SystemTime::from(now - Days::new(days as u64 + 1));
    let folder = home.logs().join("tasks");
    let read_all = |names: &[String]| {
        let mut entries = Vec::<Entry>::new();
        for path in names.iter().map(|name| folder.join(name).join("journal.jsonl")) {
            if path.metadata().and_then(|file| file.modified()).is_ok_and(|at| at >= oldest) {
                let journal = files::read(&path)?.unwrap_or_default();
                entries.extend(usage::entries(&String::from_utf8_lossy(&journal)));
            }
        }
        Ok(entries)
    };
    let names = files::names(&folder)?;
    let share = names.len().div_ceil(4).max(256);
    let parts: Result<Vec<Vec<Entry>>> = std::thread::scope(|scope| {
        let threads: Vec<_> = names.chunks(share).map(|it| scope.spawn(|| read_all(it))).collect();
        threads.into_iter().map(|it| it.join().expect("reading does not panic")).collect()
    });
    Ok(UsageView::new(&Vec::from_iter(parts?.into_iter().flatten()), first, days, zone))
}
