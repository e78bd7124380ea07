//! One run of a task, on a thread of its own.
//!
//! A run can stop at any step, so each step reads what to do from the task's journal, of which
//! the run is the only writer while it lasts. Moving the task's file is left to the runner.

mod baseline;
mod change;
mod checks;
mod commit;
mod conversation;
mod errand;
mod judge;
mod start;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{self, Sender};

pub use baseline::{Ground, aims_at_checkout, is_repair};
pub use commit::{salvage, salvage_all};

use super::site::{Ran, Surroundings};
use crate::domain::config::{Config, Resolved};
use crate::domain::event::{Event, Input, Requeue, Route, Step, Verdict};
use crate::domain::history::History;
use crate::domain::outcome::Flag;
use crate::domain::provider::Reply;
use crate::domain::schedule::{Claim, Reason, Waiting};
use crate::domain::task::{TaskId, TaskKind};
use crate::domain::view::Item;
use crate::error::{Error, ErrorKind, Result};
use crate::system::git::Repo;
use crate::system::process::{Ending, Stop};
use crate::system::store::{Home, Journal};

/// All that a lane is given. Its task is fixed from here on.
pub struct Assignment {
    pub home: Home,
    pub config: Arc<Config>,
    pub item: Arc<Item>,
    pub claim: Claim,
    pub is_forced: bool,
    /// The first of the running tasks with this one's base and commands, which may be itself.
    pub leader: TaskId,
    pub after: Vec<TaskId>,
    pub inputs: Vec<Input>,
    pub ground: Arc<Ground>,
    pub stop: Stop,
    pub tell: Box<dyn Fn(Tiding) + Send>,
}

/// What a lane tells the runner.
pub enum Tiding {
    Step(Step),
    Said(String),
    /// Gates and the night's budget are shared by all lanes, so every call asks first.
    MayCall(Route, Sender<Result<Permit, Waiting>>),
    Called(Route, Box<Reply>),
}

pub struct Permit {
    /// Another than the one asked for, if that is limited and has a fallback.
    pub route: Route,
    /// This lane's share of what is left of the night's budget.
    pub budget_usd: Option<f64>,
}

/// Every way that a run ends. Steps return it as their error, to leave early.
pub enum Finish {
    Ended(Box<Verdict>),
    /// A provider's trouble, which the runner has already heard of.
    Requeued(Requeue),
    Held(Box<Held>),
    /// At the runner's request.
    Stopped,
    Broken(Error),
}

/// The task goes back to `todo/` and is not tried again this night.
pub struct Held {
    pub waiting: Waiting,
    /// Whether all tasks with the same base and commands would meet the same.
    pub is_shared: bool,
    pub repair: Option<TaskId>,
}

impl Finish {
    fn hold_task(reason: Reason, detail: String) -> Self {
        Self::Held(Box::new(Held {
            waiting: Waiting::new(reason, detail),
            is_shared: false,
            repair: None,
        }))
    }

    fn hold_all(reason: Reason, detail: String, repair: Option<TaskId>) -> Self {
        Self::Held(Box::new(Held {
            waiting: Waiting::new(reason, detail),
            is_shared: true,
            repair,
        }))
    }
}

impl From<Error> for Finish {
    fn from(error: Error) -> Self {
        Self::Broken(error)
    }
}

impl From<Verdict> for Finish {
    fn from(verdict: Verdict) -> Self {
        Self::Ended(Box::new(verdict))
    }
}

struct Run<'a> {
    job: &'a Assignment,
    id: &'a TaskId,
    resolved: &'a Resolved,
    journal: Journal<History>,
    /// Whether anything has been spent in this run.
    has_prompted: bool,
}

pub fn run(job: &Assignment) -> Finish {
    let resolved = job.item.resolved.as_ref().expect("only valid tasks are started");
    let journal = commit::salvage_lane(job).and_then(|()| job.home.journal(&job.item.id));
    let mut has_prompted = false;
    let finish = journal.map_err(Finish::from).and_then(|journal| {
        let mut run = Run { job, id: &job.item.id, resolved, journal, has_prompted };
        let verdict = match resolved.task.keys.kind {
            TaskKind::Change => change::run(&mut run),
            TaskKind::Answer | TaskKind::Script => errand::run(&mut run),
        };
        has_prompted = run.has_prompted;
        verdict
    });
    match finish.map_or_else(|finish| finish, Finish::from) {
        Finish::Broken(error) if error.kind == ErrorKind::DiskFull => Finish::Broken(error),
        Finish::Broken(error) if has_prompted => {
            Verdict::fail(Flag::Error, error.with_remedy()).into()
        }
        // Nothing was spent, and the cause is the project's, not the task's.
        Finish::Broken(error) => Finish::hold_all(Reason::Setup, error.with_remedy(), None),
        finish => finish,
    }
}

impl Run<'_> {
    fn surroundings(&self, repo: Option<&Repo>) -> Result<Arc<Surroundings>> {
        let Assignment { home, config, stop, .. } = self.job;
        let mut around = Surroundings::new(home, config, &self.resolved.settings, repo, stop)?;
        around.variables.push(("CQ_TASK", self.id.as_str().into()));
        Ok(Arc::new(around))
    }

    /// Enters a step, and gives its log, whose name sorts behind all earlier ones.
    fn begin(&mut self, step: Step) -> Result<PathBuf, Finish> {
        if self.job.stop.is_requested() {
            return Err(Finish::Stopped);
        }
        self.journal.append(Event::Step { step })?;
        (self.job.tell)(Tiding::Step(step));
        Ok(self.log(step))
    }

    fn begin_setup(&mut self) -> Result<PathBuf, Finish> {
        match self.resolved.settings.setup {
            Some(_) => self.begin(Step::Setup),
            None => Ok(self.log(Step::Setup)),
        }
    }

    fn log(&self, step: Step) -> PathBuf {
        self.job.home.task_logs(self.id).join(format!("{:03}-{step}.log", self.journal.spans.len()))
    }

    fn outbox(&self) -> PathBuf {
        super::outbox::folder(&self.job.home, self.id)
    }

    fn note(&mut self, text: String) -> Result<()> {
        self.journal.append(Event::Noted { text })
    }

    fn may_call(&self, route: &Route) -> Result<Permit, Waiting> {
        let (reply, answer) = mpsc::channel();
        (self.job.tell)(Tiding::MayCall(route.clone(), reply));
        answer.recv().unwrap_or_else(|_| Err(Waiting::new(Reason::Night, "the night has ended")))
    }
}

/// A command that the runner stopped has given no verdict.
fn unless_stopped(ran: Ran) -> Result<Ran, Finish> {
    if ran.ending == Ending::Stopped { Err(Finish::Stopped) } else { Ok(ran) }
}
