//! The state of one run, which every step of it works on.

use std::path::PathBuf;
use std::sync::{Arc, mpsc};

use super::lane::{Assignment, Baseline, CallRequest, Finish, LaneEvent, Permit};
use crate::domain::config::Resolved;
use crate::domain::event::{Event, Route, Step};
use crate::domain::history::History;
use crate::domain::object_id::CommitId;
use crate::domain::reach::{Grantee, Refusal};
use crate::domain::receipt::Receipt;
use crate::domain::schedule::{Reason, Waiting};
use crate::domain::task::TaskId;
use crate::error::Result;
use crate::queue::outbox;
use crate::system::git::{Identity, Repo};
use crate::system::store::Journal;
use crate::system::store::slots::SlotName;
use crate::workspace::run_env::RunEnv;
use crate::workspace::slot::Slot;
use crate::workspace::verifier::Verifier;

pub struct Run<'a> {
    pub job: &'a Assignment,
    pub tell: &'a dyn Fn(LaneEvent),
    pub id: &'a TaskId,
    pub resolved: &'a Resolved,
    pub journal: Journal<History>,
    /// Whether anything has been spent in this run.
    pub has_prompted: bool,
    /// What the journal's attempt has spent that does not count against `budget_usd`.
    pub spent_before_usd: f64,
}

/// What a change is made and checked with.
pub struct Workspace {
    pub repo: Repo,
    pub who: Identity,
    pub env: Arc<RunEnv>,
    /// `None` for `verify = "none"`, as is `baseline`.
    pub verifier: Option<Verifier>,
    pub baseline: Option<Baseline>,
    /// Whether this run has verified the base itself, rather than relying on an earlier result.
    pub is_baseline_fresh: bool,
    /// The agent's slot, opened when it is first needed.
    pub work: Option<Slot>,
    /// The last verify of this run that passed.
    pub last_pass: Option<Receipt>,
}

/// The change that is being checked: the difference from `start` to `tip`.
pub struct Examined {
    pub start: CommitId,
    pub tip: CommitId,
}

impl<'a> Run<'a> {
    pub fn new(job: &'a Assignment, tell: &'a dyn Fn(LaneEvent)) -> Result<Self> {
        let resolved = job.item.resolved.as_ref().expect("only valid tasks are started");
        let (id, journal) = (&job.item.id, job.home.journal(&job.item.id)?);
        Ok(Self { job, tell, id, resolved, journal, has_prompted: false, spent_before_usd: 0.0 })
    }

    pub fn run_env(&self, repo: Option<&Repo>) -> Result<Arc<RunEnv>> {
        let Assignment { home, config, stop, .. } = self.job;
        let mut env = RunEnv::new(home, config, &self.resolved.settings, repo, stop)?;
        env.variables.push(("CQ_TASK", self.id.as_str().into()));
        // A task's own list replaces its project's.
        let Resolved { task, .. } = self.resolved;
        if env.grantee.is_none() || Refusal::KEYS.iter().any(|key| task.sets(key)) {
            env.grantee = Some(Grantee::Task(self.id.clone()));
        }
        Ok(Arc::new(env))
    }

    /// `check_slot` is where verify is to run.
    pub fn workspace(&self, repo: Repo, check_slot: SlotName) -> Result<Workspace> {
        let (who, env) = (self.identity(&repo)?, self.run_env(Some(&repo))?);
        let verifier = Verifier::new(&env, &repo, check_slot)?;
        Ok(Workspace {
            repo,
            who,
            env,
            verifier,
            baseline: None,
            is_baseline_fresh: false,
            work: None,
            last_pass: None,
        })
    }

    /// The first task of a night also mends what a power cut may have left in the repository.
    pub fn identity(&self, repo: &Repo) -> Result<Identity> {
        let find = || repo.remove_empty_objects().and_then(|_| repo.preflight());
        self.job.project_cache.identity.get_or_init(find).clone()
    }

    /// Enters a step, and gives its log, whose name sorts behind all earlier ones.
    pub fn begin(&mut self, step: Step) -> Result<PathBuf, Finish> {
        if self.job.stop.is_requested() {
            return Err(Finish::Stopped);
        }
        self.journal.append(Event::Step { step })?;
        (self.tell)(LaneEvent::Step(step));
        Ok(self.log(step))
    }

    pub fn begin_setup(&mut self) -> Result<PathBuf, Finish> {
        match self.resolved.settings.setup {
            Some(_) => self.begin(Step::Setup),
            None => Ok(self.log(Step::Setup)),
        }
    }

    pub fn log(&self, step: Step) -> PathBuf {
        self.job.home.task_logs(self.id).join(format!("{:03}-{step}.log", self.journal.spans.len()))
    }

    pub fn outbox(&self) -> PathBuf {
        outbox::folder(&self.job.home, self.id)
    }

    pub fn note(&mut self, text: String) -> Result<()> {
        self.journal.append(Event::Noted { text })
    }

    pub fn may_call(&self, route: &Route) -> Result<Permit, Waiting> {
        let (answer, answered) = mpsc::channel();
        let request = CallRequest { route: route.clone(), budget_usd: self.budget_left(), answer };
        (self.tell)(LaneEvent::MayCall(request));
        answered.recv().unwrap_or_else(|_| Err(Waiting::new(Reason::Night, "the night has ended")))
    }

    pub fn budget_left(&self) -> Option<f64> {
        let spent = self.journal.attempt.usage.cost_usd.unwrap_or(0.0) - self.spent_before_usd;
        self.resolved.settings.budget_usd.map(|budget| ((budget - spent) * 1e9).round() / 1e9)
    }

    pub fn is_budget_spent(&self) -> bool {
        self.budget_left().is_some_and(|left| left <= 0.0)
    }
}
