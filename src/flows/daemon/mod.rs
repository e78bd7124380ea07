//! The daemon: a timer that starts batches on the one engine, and is idle in between.
//!
//! Nothing that goes wrong after its start ends it. Trouble is shown by `cq status`, told once,
//! and tried again.

mod clock;
mod hand_over;
mod lookout;
mod presence;

use std::sync::Arc;
use std::time::{Duration, Instant};

use chrono::{TimeDelta, Utc};

use clock::Clock;
pub use hand_over::hand_over;
use lookout::{Lookout, Outlook};
pub use presence::{Daemon, Presence, running, stop};

use super::control::{self, Request};
use super::runner::{Engine, Plan, Progress};
use super::schedule::{self, Trouble};
use super::{config, notify, report};
use crate::domain::config::Nightly;
use crate::domain::schedule::Admission;
use crate::domain::task::{State, TaskId};
use crate::domain::view::status::Live;
use crate::domain::{Time, notice};
use crate::error::{Error, ErrorKind, Result};
use crate::system::host;
use crate::system::store::{Home, files};

const TICK: Duration = Duration::from_millis(250);
const LONGEST_REST: Duration = Duration::from_mins(5);

/// Runs until a signal or [`stop`] ends it.
pub fn run(home: &Home, presence: &Presence, observe: &mut dyn FnMut(Progress<'_>)) -> Result<()> {
    let config = Arc::new(config::in_force(home)?.0);
    let trial = (home.clone(), Arc::clone(&config));
    // The installer says so if no answer comes.
    std::thread::Builder::new().spawn(move || schedule::answer_trial(&trial.0, &trial.1).ok())?;
    let Some(engine) = take_home(home, presence, observe)? else { return Ok(()) };
    engine.catch_signals()?;
    observe(Progress::Line(concat!("the daemon has started (cq ", env!("CARGO_PKG_VERSION"), ")")));

    let (clock, lookout) = (Clock::new(home, config)?, Lookout::new(home));
    let mut watch =
        Watch { home, presence, engine: &engine, clock, lookout, shown: None, repeat: None };
    // What a daemon that was killed left in `doing/` is recovered by a batch.
    let mut must_recover = home.count(State::Doing, 1) > 0;
    while !engine.is_interrupted() && !presence.is_dismissed() {
        match watch.turn(&mut must_recover, observe) {
            Ok(true) => {}
            Ok(false) => std::thread::sleep(TICK),
            Err(error) => {
                watch.complain(&error, observe);
                std::thread::sleep(TICK * 4);
            }
        }
    }
    // A service's wakes outlast a restart or a reboot.
    if !schedule::is_installed(home) && home.root().exists() {
        watch.clock.cancel_wakes();
    }
    observe(Progress::Line("the daemon has stopped"));
    Ok(())
}

/// Waits for a plain night to end. `None` if the daemon was dismissed meanwhile.
fn take_home(
    home: &Home,
    presence: &Presence,
    observe: &mut dyn FnMut(Progress<'_>),
) -> Result<Option<Engine>> {
    let mut has_said = false;
    while !presence.is_dismissed() {
        match Engine::start(home, true) {
            Err(error) if error.kind == ErrorKind::Busy => {
                if !std::mem::replace(&mut has_said, true) {
                    observe(Progress::Line(&format!("{error}; the daemon waits for it")));
                }
                while home.engine()?.is_some() && !presence.is_dismissed() {
                    std::thread::sleep(TICK);
                }
            }
            started => return started.map(Some),
        }
    }
    Ok(None)
}

struct Watch<'a> {
    home: &'a Home,
    presence: &'a Presence,
    engine: &'a Engine,
    clock: Clock<'a>,
    lookout: Lookout<'a>,
    /// What other commands have been told that the idle daemon would take.
    shown: Option<Admission>,
    repeat: Option<Repeat>,
}

/// A batch that leaves the same tasks due is repeated ever more slowly.
struct Repeat {
    due: Vec<(TaskId, Option<Time>)>,
    rest: Duration,
    ended: Instant,
}

impl Watch<'_> {
    /// Says whether a batch ran.
    fn turn(
        &mut self,
        must_recover: &mut bool,
        observe: &mut dyn FnMut(Progress<'_>),
    ) -> Result<bool> {
        let now = Utc::now();
        let has_ticked = self.clock.tick(now)?;
        if !self.lookout.is_worth_a_look(now) && !has_ticked {
            return Ok(false);
        }
        let admission = self.clock.timer.admission(&self.clock.config, now, host::zone());
        if self.shown.as_ref() != Some(&admission) {
            control::publish(
                self.home,
                Some(&Live { admission: admission.clone(), ..Live::default() }),
            )?;
            self.shown = Some(admission.clone());
        }
        let requests = control::take_requests(self.home)?;
        let outlook = self.lookout.look(&self.clock.config, &admission, now);
        // A request is owed an answer, so its batch runs and finds the error again.
        let Outlook { due, coming } = match outlook {
            Err(_) if !requests.is_empty() => Outlook { due: Vec::new(), coming: Vec::new() },
            outlook => outlook?,
        };
        self.repeat.take_if(|repeat| repeat.due != due);
        let rest =
            self.repeat.as_ref().and_then(|last| last.rest.checked_sub(last.ended.elapsed()));
        if requests.is_empty()
            && !std::mem::take(must_recover)
            && (due.is_empty() || rest.is_some())
        {
            rest.inspect(|rest| self.lookout.look_again_in(*rest.min(&(TICK * 100))));
            self.clock.wake_for(coming, now);
            due.is_empty().then(|| self.all_is_well()).transpose()?;
            return Ok(false);
        }
        let ran = self.batch(admission, requests, &coming, observe);
        let rest = self.repeat.as_ref().map_or(TICK * 4, |last| LONGEST_REST.min(last.rest * 2));
        self.repeat = (!due.is_empty()).then(|| Repeat { due, rest, ended: Instant::now() });
        self.shown = None;
        self.lookout.look_again_in(Duration::ZERO);
        ran.map(|()| true)
    }

    fn batch(
        &mut self,
        admission: Admission,
        requests: Vec<Request>,
        coming: &[Time],
        observe: &mut dyn FnMut(Progress<'_>),
    ) -> Result<()> {
        let (config, joins) = (Arc::clone(&self.clock.config), self.report_to_join(&requests)?);
        let plan = Plan { config, admission, requests, joins, board: self.lookout.board().clone() };
        let Self { home, presence, engine, clock, .. } = self;
        let ended = engine.run(plan, &mut |progress| {
            if let Progress::Live(live) = &progress {
                let now = Utc::now();
                if let Err(error) = clock.charge(&live.admission).and_then(|()| clock.tick(now)) {
                    tracing::warn!("{error}");
                }
                let limit = live.wake.as_ref().and_then(|wake| wake.until);
                clock.wake_for(coming.iter().copied().chain(limit), now);
                if presence.is_dismissed() {
                    engine.interrupt();
                }
            }
            observe(progress);
        });
        hand_over::answer(home, &ended)?;
        ended.and_then(|_| self.all_is_well())
    }

    fn all_is_well(&self) -> Result<()> {
        if notify::forget(self.home, "daemon")? {
            files::remove(&Trouble::Daemon.file(self.home))?;
        }
        Ok(())
    }

    /// A night begins a report, and whatever runs in the day after it is added to that.
    fn report_to_join(&self, requests: &[Request]) -> Result<Option<String>> {
        let (config, now) = (&self.clock.config, Utc::now());
        let is_night = requests.iter().any(|request| matches!(request, Request::Night { .. }));
        let is_new = is_night && config.schedule.night != Nightly::Always;
        let Some(latest) = report::latest(self.home)?.filter(|_| !is_new) else { return Ok(None) };
        let earliest = self.clock.timer.open_since(config, now, host::zone());
        let began = self.home.night_journal(&latest)?.began;
        Ok((began >= earliest.unwrap_or(now - TimeDelta::days(1))).then_some(latest))
    }

    fn complain(&self, error: &Error, observe: &mut dyn FnMut(Progress<'_>)) {
        let error = Error { message: format!("the daemon cannot work: {error}"), ..error.clone() };
        let known = schedule::trouble(self.home, Trouble::Daemon, Utc::now() - TimeDelta::hours(1));
        if known.is_ok_and(|known| known.is_some_and(|known| known.message == error.message)) {
            return;
        }
        observe(Progress::Line(&error.with_remedy()));
        let message = notice::plain("the daemon needs you", error.with_remedy());
        // On a full disk, the line above is all that can be said.
        schedule::set_trouble(self.home, Trouble::Daemon, &error)
            .and_then(|()| {
                notify::once(self.home, &self.clock.config, "daemon", "broken", &message)
            })
            .ok();
    }
}
