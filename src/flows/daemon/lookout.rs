//! Finding out, between batches, whether one is needed. While nothing changes this costs a few
//! `stat` calls, however long the queue and the history are.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::domain::Time;
use crate::domain::config::Config;
use crate::domain::schedule::{self, Admission, Conditions, Hold, Reason};
use crate::domain::task::{State, TaskId};
use crate::error::Result;
use crate::flows::board::Board;
use crate::flows::{control, recurring};
use crate::system::host;
use crate::system::store::Home;
use crate::system::store::files::{self, Stamp};

pub struct Lookout<'a> {
    home: &'a Home,
    watched: Vec<(PathBuf, Option<Stamp>)>,
    board: (Board, Option<Arc<Config>>),
    /// A file edited in place changes no folder, so the queue is also read now and then.
    again: Instant,
    /// A file that has just appeared may not be written yet.
    has_just_changed: bool,
    /// When time alone changes the answer.
    changes_at: Option<Time>,
}

pub struct Outlook {
    /// The tasks that can start, and the recurring ones that have a firing to deal with.
    pub due: Vec<(TaskId, Option<Time>)>,
    /// When more will be due, for the machine to be awake then.
    pub coming: Vec<Time>,
}

impl<'a> Lookout<'a> {
    pub fn new(home: &'a Home) -> Self {
        let folders = [State::Todo, State::Recurring, State::Done].map(|state| home.folder(state));
        let paths = folders.into_iter().chain(["requests", "paused"].map(|name| home.state(name)));
        let watched = paths.map(|path| (path, None)).collect();
        Self {
            home,
            watched,
            has_just_changed: false,
            board: Default::default(),
            again: Instant::now(),
            changes_at: None,
        }
    }

    pub fn is_worth_a_look(&mut self, now: Time) -> bool {
        let mut has_changed = false;
        for (path, known) in &mut self.watched {
            let stamp = files::stamp(path);
            has_changed |= std::mem::replace(known, stamp) != stamp;
        }
        let had_changed = std::mem::replace(&mut self.has_just_changed, has_changed);
        has_changed
            || had_changed
            || Instant::now() >= self.again
            || self.changes_at.is_some_and(|at| at <= now)
    }

    /// The queue as it was last read, which was with the config last given to [`Self::look`].
    pub fn board(&self) -> &Board {
        &self.board.0
    }

    pub fn look_again_in(&mut self, pause: Duration) {
        (self.again, self.changes_at) = (Instant::now() + pause, None);
    }

    pub fn look(
        &mut self,
        config: &Arc<Config>,
        admission: &Admission,
        now: Time,
    ) -> Result<Outlook> {
        let (home, started) = (self.home, Instant::now());
        if self.board.1.as_ref().is_none_or(|known| !Arc::ptr_eq(known, config)) {
            self.board = (Board::default(), Some(Arc::clone(config)));
        }
        self.board.0 = self.board.0.reread(home, config)?;
        let (board, conditions) = (&self.board.0, loosened(home, now)?);
        let decision = schedule::decide(&board.snapshot(config, &conditions, admission, &[]), now);
        let mut due: Vec<_> = decision.starts.into_iter().map(|claim| (claim.id, None)).collect();

        let (mut coming, mut timed) = (Vec::new(), std::collections::HashSet::new());
        for entry in &board.entries {
            let Ok(resolved) = &entry.item.resolved else { continue };
            let (id, keys) = (&entry.file.id, &resolved.task.keys);
            timed.extend(keys.at.as_ref().map(|_| id));
            match (&keys.cron, entry.file.state) {
                (Some(_), State::Todo) => due.push((id.clone(), None)),
                (Some(cron), State::Recurring) => {
                    due.extend(
                        recurring::due(home, entry, now)?.map(|it| (id.clone(), Some(it.latest))),
                    );
                    coming.extend(cron.next_after(now, host::zone()).filter(|_| keys.enabled));
                }
                _ => {}
            }
        }
        coming.extend(decision.waits.iter().filter_map(|(id, waiting)| {
            let is_taken =
                |until: &Time| timed.contains(id) || (admission.all && admission.is_open(*until));
            waiting.until.filter(|until| *until > now && is_taken(until))
        }));
        // A fortieth of a per cent of one core.
        self.look_again_in(
            (started.elapsed() * 4000).clamp(Duration::from_secs(2), Duration::from_secs(30)),
        );
        self.changes_at = coming.iter().copied().chain(admission.deadline).min();
        Ok(Outlook { due, coming })
    }
}

/// The conditions, without the holds and blocks that have earned another try.
fn loosened(home: &Home, now: Time) -> Result<Conditions> {
    // A setup is tried at no cost. A red base costs a task, and a night's own bounds last the night.
    let is_over = |hold: &Hold| {
        let hours = if hold.waiting.reason == Reason::Setup { 1 } else { 24 };
        now > hold.since + Duration::from_hours(hours)
    };
    let known = control::conditions(home)?;
    let mut conditions = known.clone();
    conditions.holds.retain(|_, hold| !is_over(hold));
    if conditions != known {
        control::save_conditions(home, &conditions)?;
    }
    for account in conditions.accounts.values_mut() {
        account.block.take_if(|block| block.until <= now);
    }
    Ok(conditions)
}
