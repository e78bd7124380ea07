//! The loop: look at the world, decide, start what can start, wait for something to happen.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use chrono::Utc;

use super::lanes::{Lane, StopCause};
use super::record::{Pace, Record};
use super::tell::Tally;
use super::{Engine, Message, Plan, Progress, Summary, recover};
use crate::domain::Time;
use crate::domain::config::{Config, Nightly};
use crate::domain::night::{Idle, IdleCause, NightEvent};
use crate::domain::schedule::{
    self, Account, Admission, Claim, Conditions, Decision, Hold, Reason, Waiting,
};
use crate::domain::task::{State, TaskId};
use crate::domain::view::report::Report;
use crate::domain::{text, timer, when};
use crate::error::{Error, ErrorKind, Result};
use crate::flows::attempt::Ground;
use crate::flows::board::Board;
use crate::flows::control::{self, Request};
use crate::flows::{recurring, report};
use crate::system::host;
use crate::system::store::Home;
use crate::system::store::files::{self, Stamp};

const TICK: Duration = Duration::from_millis(100);
const RESCAN: Duration = Duration::from_millis(500);

pub struct Batch<'a> {
    pub engine: &'a Engine,
    pub home: &'a Home,
    pub config: Arc<Config>,
    config_stamp: Option<Stamp>,
    pub admission: Admission,
    pub conditions: Conditions,
    pub board: Board,
    pub scan: Pace,
    /// Whether the board may be out of date because of something that this loop did.
    pub is_stale: bool,
    pub decision: Decision,
    pub lanes: BTreeMap<TaskId, Lane>,
    pub grounds: BTreeMap<Option<String>, Arc<Ground>>,
    pub record: Record<'a>,
    pub has_failures: bool,
    pub tally: Tally,
    /// With none, the daemon started this batch for what was due, and waits for the rest itself.
    requests: Vec<Request>,
    /// Set when cq cannot write its own files: running tasks finish, and nothing more starts.
    pub breakdown: Option<Error>,
    /// A batch that began paused ends at once; one that is paused later waits to be resumed.
    began_paused: bool,
    is_night_new: bool,
    idle_since: Option<(IdleCause, Time)>,
    clocks: (Instant, Time),
}

impl<'a> Batch<'a> {
    pub fn new(
        engine: &'a Engine,
        plan: Plan,
        observe: &'a mut dyn FnMut(Progress<'_>),
    ) -> Result<Self> {
        let home = &engine.home;
        let joins = if plan.joins.is_some() { plan.joins } else { report::cut_short(home)? };
        let mut batch = Self {
            engine,
            home,
            record: Record::new(home, &plan.config, joins, observe),
            config: plan.config,
            config_stamp: files::stamp(&home.config_file()),
            admission: plan.admission,
            conditions: control::conditions(home)?,
            board: plan.board,
            scan: Pace::default(),
            is_stale: true,
            decision: Decision::default(),
            lanes: BTreeMap::new(),
            grounds: BTreeMap::new(),
            has_failures: false,
            tally: Tally::default(),
            requests: Vec::new(),
            breakdown: None,
            began_paused: control::is_paused(home),
            is_night_new: false,
            idle_since: None,
            clocks: (Instant::now(), Utc::now()),
        };
        plan.requests.into_iter().for_each(|request| batch.admit(request));
        Ok(batch)
    }

    pub fn run(mut self) -> Result<Summary> {
        let awake = host::stay_awake(self.config.schedule.awake);
        let opened = self.open();
        self.unless_broken(opened);
        loop {
            let turned = self.turn();
            self.unless_broken(turned);
            if self.lanes.is_empty() && !self.has_more_to_wait_for() {
                break;
            }
            let until_wake = self
                .decision
                .wake
                .as_ref()
                .and_then(|wake| (wake.until? - Utc::now()).to_std().ok());
            let first = self
                .engine
                .messages
                .recv_timeout(until_wake.map_or(TICK, |left| left.min(TICK)))
                .ok();
            for message in first.into_iter().chain(self.engine.messages.try_iter().take(1000)) {
                let handled = match message {
                    Message::Lane(id, tiding) => self.hear(&id, tiding),
                    Message::Finished(id, finish) => self.finish(&id, finish),
                    Message::Interrupted => {
                        if !self.lanes.is_empty() {
                            self.record.say("saving running work; Ctrl-C again stops at once");
                        }
                        Ok(())
                    }
                };
                self.unless_broken(handled);
            }
        }
        let problem =
            awake.map_or_else(|error| Some(error.with_remedy()), |guard| guard?.problem());
        let closed = self.close(problem);
        match self.breakdown.take().map_or(closed, Err) {
            Err(error) if error.kind == ErrorKind::DiskFull => {
                self.record.say(&format!("stopped: {error}; {}", control::full_disk().detail));
                Ok(self.summary(None, true))
            }
            closed => closed,
        }
    }

    fn summary(&self, report: Option<Report>, is_short: bool) -> Summary {
        Summary {
            report,
            has_failures: self.has_failures,
            is_short,
            requests: self.requests.clone(),
        }
    }

    /// Whether this is the daemon's, and starts tasks as they arrive.
    pub fn is_always(&self) -> bool {
        self.admission.timed && self.config.schedule.night == Nightly::Always
    }

    pub fn has_begun_a_night(&self) -> bool {
        self.requests.iter().any(|request| matches!(request, Request::Night { .. }))
    }

    /// Whether it stays for a limit to reset, a task's time to come or a pause to end.
    fn is_patient(&self) -> bool {
        !self.requests.is_empty() && !self.is_always()
    }

    fn unless_broken(&mut self, result: Result<()>) {
        if let Err(error) = result {
            tracing::error!("{error}");
            self.breakdown.get_or_insert(error);
        }
    }

    /// Widens the batch. A person's request, or a new night, tries again all that was held.
    fn admit(&mut self, request: Request) {
        self.requests.push(request.clone());
        let from = match request {
            Request::Night { from } => {
                (self.admission.all, self.admission.spent_usd) = (true, 0.0);
                self.admission.failures.clear();
                self.is_night_new = true;
                self.admission.stop =
                    self.config.night.until.map(|until| until.next_after(from, host::zone()));
                self.admission.deadline = None;
                from
            }
            Request::Run { id } => {
                self.admission.forced.insert(id);
                Utc::now()
            }
        };
        let end = [Some(from + self.config.night.length()), self.admission.stop]
            .into_iter()
            .flatten()
            .min();
        // `cq run` during a night does not lengthen the night.
        if !self.admission.all || self.admission.deadline.is_none() {
            self.admission.deadline = end;
        }
        if self.is_always() {
            (self.admission.deadline, self.admission.stop) = (None, None);
        } else if self.admission.timed {
            self.admission.next_night = timer::next_night(&self.config, Utc::now(), host::zone());
        }
        self.conditions.holds.clear();
        self.conditions.accounts.values_mut().for_each(Account::start_afresh);
        self.is_stale = true;
    }

    fn open(&mut self) -> Result<()> {
        control::save_conditions(self.home, &self.conditions)?;
        self.publish()?;
        self.empty_outboxes_after_crash()?;
        for note in recover::after_crash(self.home)? {
            self.record.note(note)?;
        }
        Ok(())
    }

    fn turn(&mut self) -> Result<()> {
        let now = Utc::now();
        self.stop_lanes(now);
        self.answer_lanes();
        self.notice_sleep(now)?;
        if self.breakdown.is_some() || self.engine.is_interrupted() {
            return Ok(());
        }
        for request in control::take_requests(self.home)? {
            if matches!(request, Request::Night { .. }) {
                self.turn_page()?;
            }
            self.admit(request);
        }
        if std::mem::take(&mut self.is_night_new) {
            self.tell_of_the_past()?;
            self.before_night()?;
        }
        let has_woken = self.decision.wake.as_ref().is_some_and(|wake| wake.until <= Some(now));
        if self.is_stale || has_woken || self.scan.is_due(RESCAN) {
            // A long queue is not read again after every task, unless a lane would stand idle.
            let rescans = !self.is_stale || self.scan.is_due(Duration::ZERO);
            if !rescans {
                self.decide_and_start(now)?;
            }
            if rescans || self.decision.starts.is_empty() {
                self.rescan(now)?;
                self.decide_and_start(now)?;
            }
            self.publish()?;
        }
        self.notice_idleness(now)?;
        self.refresh_views()
    }

    fn rescan(&mut self, now: Time) -> Result<()> {
        let started = Instant::now();
        let stamp = files::stamp(&self.home.config_file());
        if std::mem::replace(&mut self.config_stamp, stamp) != stamp {
            match self.home.config() {
                Ok(config) => (self.config, self.board) = (Arc::new(config), Board::default()),
                Err(error) => {
                    self.record.warn(format!("the last good config stays in force: {error}"))?
                }
            }
        }
        self.board = self.board.reread(self.home, &self.config)?;
        let is_stray = |entry: &&crate::flows::board::Entry| {
            entry.file.state == State::Doing && !self.lanes.contains_key(&entry.file.id)
        };
        let strays: Vec<_> =
            self.board.entries.iter().filter(is_stray).map(|entry| entry.file.clone()).collect();
        strays.iter().try_for_each(|file| recover::reconcile(self.home, file).map(drop))?;
        let fires = self.admission.timed || (self.admission.all && self.admission.is_open(now));
        let fired = if fires {
            recurring::fire_due(self.home, &self.board, now)?
        } else {
            recurring::Fired::default()
        };
        fired.notes.into_iter().try_for_each(|note| self.record.note(note))?;
        if fired.has_queued || !strays.is_empty() {
            self.board = self.board.reread(self.home, &self.config)?;
        }
        self.lift_blocks(now)?;
        self.is_stale = false;
        self.scan.done(started);
        Ok(())
    }

    pub fn claims(&self) -> Vec<Claim> {
        self.lanes.values().map(|lane| lane.shown.claim.clone()).collect()
    }

    fn decide_and_start(&mut self, now: Time) -> Result<()> {
        let running = self.claims();
        self.decision = schedule::decide(
            &self.board.snapshot(&self.config, &self.conditions, &self.admission, &running),
            now,
        );
        if !self.is_patient() {
            self.decision.wake = None;
        }
        self.decision.starts.clone().into_iter().try_for_each(|claim| self.start(claim))
    }

    fn has_more_to_wait_for(&self) -> bool {
        let is_paused = |(_, waiting): &(TaskId, Waiting)| {
            Some(waiting) == self.board.halt.as_ref() && waiting.reason == Reason::Paused
        };
        let awaits_resume = !self.began_paused
            && self.is_patient()
            && self.admission.all
            && self.admission.is_open(Utc::now())
            && self.decision.waits.iter().any(is_paused);
        let has_more = self.is_stale || self.decision.wake.is_some() || awaits_resume;
        has_more && self.breakdown.is_none() && !self.engine.is_interrupted()
    }

    fn stop_lanes(&mut self, now: Time) {
        let is_past_stop = self.admission.stop.is_some_and(|stop| now >= stop);
        for lane in self.lanes.values_mut() {
            if self.engine.is_interrupted() {
                lane.stop(StopCause::Interrupt);
            } else if is_past_stop && !(self.admission.timed && lane.is_timed()) {
                lane.stop(StopCause::Until);
            }
            if lane.has_left_doing() {
                lane.stop(StopCause::Cancel);
            }
        }
    }

    /// The monotonic clock stands still while the machine sleeps, and the wall clock does not.
    fn notice_sleep(&mut self, now: Time) -> Result<()> {
        let (awake, from) = std::mem::replace(&mut self.clocks, (Instant::now(), now));
        let gap = (now - from).to_std().unwrap_or_default().saturating_sub(awake.elapsed());
        if gap < Duration::from_secs(20) {
            return Ok(());
        }
        self.record.say(&format!("the machine slept for {}", text::duration(gap)));
        self.record.append(NightEvent::Idled(Idle { cause: IdleCause::Sleep, from, to: now }))
    }

    fn notice_idleness(&mut self, now: Time) -> Result<()> {
        let wake = self.decision.wake.clone().filter(|_| self.lanes.is_empty());
        let cause = wake.as_ref().and_then(|wake| match wake.reason {
            Reason::Limit | Reason::Reserve => Some(IdleCause::Limit),
            Reason::Provider => Some(IdleCause::Outage),
            _ => None,
        });
        if self.idle_since.map(|(cause, _)| cause) == cause {
            return Ok(());
        }
        self.end_idleness(now)?;
        if let (Some(cause), Some(Waiting { detail, until: Some(until), .. })) = (cause, wake) {
            self.idle_since = Some((cause, now));
            self.record.begin()?;
            let left = text::duration((until - now).to_std().unwrap_or_default());
            self.record.say(&format!(
                "{detail}; sleeping until {} ({left})",
                when::describe(until, now, host::zone())
            ));
        }
        Ok(())
    }

    fn end_idleness(&mut self, to: Time) -> Result<()> {
        let spell =
            self.idle_since.take().map(|(cause, from)| NightEvent::Idled(Idle { cause, from, to }));
        spell.map_or(Ok(()), |spell| self.record.append(spell))
    }

    fn close(&mut self, awake_problem: Option<String>) -> Result<Summary> {
        let now = Utc::now();
        self.end_idleness(now)?;
        let (is_asked, is_whole) =
            (!self.requests.is_empty(), self.breakdown.is_none() && !self.engine.is_interrupted());
        if is_whole && (is_asked || self.tally.has_new_work) {
            self.after_batch()?;
        }
        self.board = self.board.reread(self.home, &self.config)?;
        let decision = schedule::decide(
            &self.board.snapshot(&self.config, &self.conditions, &self.admission, &[]),
            now,
        );
        let is_ours = |id: &TaskId| self.admission.all || self.admission.forced.contains(id);
        let is_left = |(id, waiting): &&(TaskId, Waiting)| {
            is_ours(id) && (waiting.reason.is_shortfall() || !self.admission.all)
        };
        let left: Vec<(TaskId, Waiting)> = decision.waits.iter().filter(is_left).cloned().collect();
        let is_short = !left.is_empty() || decision.starts.iter().any(|claim| is_ours(&claim.id));
        let has_waits = decision.waits.iter().any(|(id, _)| is_ours(id));
        self.keep_reasons(&left, now)?;

        let is_first = self.admission.all && report::latest(self.home)?.is_none();
        if is_asked && (is_first || is_short || has_waits) {
            self.record.begin()?;
        }
        if self.record.has_begun() {
            let interrupted = self.engine.is_interrupted().then(|| {
                "The night was interrupted; running work was committed and requeued".into()
            });
            let awake = awake_problem
                .map(|problem| format!("The machine could not be kept awake: {problem}"));
            let battery =
                host::low_battery().map(|percent| format!("The battery was down to {percent}%"));
            [interrupted, awake, battery]
                .into_iter()
                .flatten()
                .try_for_each(|text| self.record.note(text))?;
            self.record.append(NightEvent::Ended)?;
        }
        let report = self.write_report(None)?;
        if self.has_begun_a_night() {
            crate::flows::schedule::see_night(self.home)?;
        }
        self.tell_of_batch(report.as_ref(), &left)?;
        if is_whole {
            self.tidy();
        }
        Ok(self.summary(report, is_short))
    }

    /// A reason that came from this night's own bounds stays on show until the next night.
    fn keep_reasons(&mut self, left: &[(TaskId, Waiting)], now: Time) -> Result<()> {
        let editions: BTreeMap<&TaskId, _> = self
            .board
            .candidates
            .iter()
            .filter_map(|one| Some((&one.id, one.needs.as_ref().ok()?)))
            .collect();
        for (id, waiting) in left.iter().filter(|_| self.admission.all) {
            let is_nights_own = matches!(
                (waiting.reason, waiting.until),
                (Reason::Night | Reason::Budget, _) | (Reason::Reserve, None)
            );
            if let Some(needs) = editions
                .get(id)
                .filter(|needs| is_nights_own && !(self.admission.timed && needs.at.is_some()))
            {
                self.conditions.holds.insert(
                    needs.edition.clone(),
                    Hold { waiting: waiting.clone(), since: now, repair: None },
                );
            }
        }
        control::save_conditions(self.home, &self.conditions)
    }
}
