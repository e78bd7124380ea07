//! The one engine: recover, decide, start, record.
//!
//! `night`, `run`, `daemon` and `demo` differ only in the [`Plan`] that they give it. One loop
//! owns all scheduling state; lanes are threads that report to it over a channel.

mod batch;
mod calls;
mod chores;
mod lanes;
mod outbox;
mod record;
mod recover;
mod tell;
mod trial;

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};

use super::attempt::{Finish, Tiding};
use super::board::Board;
use super::control::{self, Request};
use super::notify::Courier;
use super::schedule::Wakes;
use super::site;
use crate::domain::config::Config;
use crate::domain::schedule::Admission;
use crate::domain::task::TaskId;
use crate::domain::view::report::Report;
use crate::domain::view::status::Live;
use crate::error::Result;
use crate::system::process::{self, Stop};
use crate::system::store::{EngineLock, Home};

pub struct Engine {
    home: Home,
    sender: Sender<Message>,
    messages: Receiver<Message>,
    interrupt: Stop,
    _lock: EngineLock,
    /// Dropped after the lock, so that a slow channel does not keep the home.
    _courier: Courier,
}

enum Message {
    Lane(TaskId, Tiding),
    Finished(TaskId, Finish),
    Interrupted,
}

/// One batch of work.
pub struct Plan {
    pub config: Arc<Config>,
    /// What the batch takes before `requests` widen it.
    pub admission: Admission,
    pub requests: Vec<Request>,
    /// An earlier night to add to, instead of beginning a report.
    pub joins: Option<String>,
    /// What has been read of the queue with this config, so that it is not parsed again.
    pub board: Board,
}

impl Plan {
    pub fn new(config: Config, request: Request) -> Self {
        Self {
            config: Arc::new(config),
            admission: Admission::default(),
            requests: vec![request],
            joins: None,
            board: Board::default(),
        }
    }
}

/// What a batch shows while it runs.
pub enum Progress<'a> {
    /// Something happened, in a line that is also in the trace.
    Line(&'a str),
    /// A task has entered a step; a live display shows this by itself.
    Step(&'a str),
    Live(&'a Live),
}

pub struct Summary {
    /// `None` if there was nothing to tell.
    pub report: Option<Report>,
    pub has_failures: bool,
    /// Due work is left for lack of a provider, a working base or time.
    pub is_short: bool,
    /// Those that it began with, and those that reached it.
    pub requests: Vec<Request>,
}

impl Engine {
    /// Takes the home, and ends whatever an engine that died left running.
    pub fn start(home: &Home, is_daemon: bool) -> Result<Self> {
        let started = chrono::Utc::now();
        let lock = home.lock_as_engine(is_daemon)?;
        control::publish(home, None)?;
        control::drop_requests(home, started)?;
        process::sweep(&site::registry(home))?;
        let (sender, messages) = mpsc::channel();
        Ok(Self {
            home: home.clone(),
            sender,
            messages,
            interrupt: Stop::default(),
            _lock: lock,
            _courier: Courier::start(home)?,
        })
    }

    /// From now on the first Ctrl-C or SIGTERM ends the batch in good order.
    pub fn catch_signals(&self) -> Result<()> {
        let (interrupt, sender) = (self.interrupt.clone(), self.sender.clone());
        process::on_interrupt(move || {
            interrupt.request();
            // The engine may be gone already.
            sender.send(Message::Interrupted).ok();
        })
    }

    /// Ends the batch as a signal would.
    pub fn interrupt(&self) {
        self.interrupt.request();
    }

    pub fn is_interrupted(&self) -> bool {
        self.interrupt.is_requested()
    }

    pub fn run(&self, plan: Plan, observe: &mut dyn FnMut(Progress<'_>)) -> Result<Summary> {
        // The daemon has more to wake the machine for, and does so itself.
        let (how, sets_wakes) = (plan.config.schedule.wake, !plan.admission.timed);
        let mut wakes = Wakes::none(&self.home, how);
        let mut observe = |progress: Progress<'_>| {
            if let (Progress::Live(live), true) = (&progress, sets_wakes) {
                wakes.want(how, live.wake.as_ref().and_then(|wake| wake.until));
            }
            observe(progress);
        };
        let summary = batch::Batch::new(self, plan, &mut observe).and_then(batch::Batch::run);
        wakes.want(how, []);
        control::publish(&self.home, None)?;
        summary
    }
}
