//! Checking finished tasks again when the user asks, outside any night.

use std::collections::HashMap;
use std::sync::Arc;

use crate::attempt::lane::{CallRequest, LaneEvent, Permit, ProjectCache};
use crate::attempt::{self, Recheck};
use crate::changes::merge_verifier::{MergeContext, slot_for_commands};
use crate::changes::settle;
use crate::changes::standing::{FinishedTask, Standings};
use crate::domain::config::Config;
use crate::domain::event::Verdict;
use crate::domain::schedule::{Reason, Waiting};
use crate::error::{Error, Result};
use crate::queue::gates;
use crate::system::store::QueueFile;

/// Tasks that are checked by one of these share what it learns of their base.
pub struct Checker<'a> {
    pub context: &'a MergeContext<'a>,
    config: Arc<Config>,
    project_caches: HashMap<Option<String>, Arc<ProjectCache>>,
}

impl<'a> Checker<'a> {
    pub fn new(context: &'a MergeContext<'a>, config: &Config) -> Self {
        Self { context, config: Arc::new(config.clone()), project_caches: HashMap::new() }
    }

    /// Checks the task whether or not it needs that, and gives its file as it is then.
    pub fn check_file(&mut self, file: &QueueFile) -> Result<QueueFile> {
        let (home, id) = (self.context.home, &file.id);
        if !file.state.is_finished() {
            let message = format!("{id} is in {}/, so it has nothing to check yet", file.state);
            return Err(Error::usage(message).hint(format!("cq show {}", id.argument())));
        }
        let file = settle::one(home, &self.config, file)?;
        let task = Standings::new(home, &self.config).of(&file)?;
        Ok(home.task_file(self.check(&task)?.folder(), id))
    }

    pub fn check(&mut self, task: &FinishedTask) -> Result<Verdict> {
        let MergeContext { home, stop, progress } = *self.context;
        let (id, config) = (task.id(), &self.config);
        attempt::refuse_uncheckable(task)?;
        progress(&format!("{id}: checking it again"));
        let tell = &|event| match event {
            LaneEvent::Step(step) => progress(&format!("{id}: {step}")),
            LaneEvent::Said(_) => {}
            LaneEvent::MayCall(CallRequest { route, answer, .. }) => {
                let route = gates::open_route(home, config, &route).unwrap_or_else(|error| {
                    Err(Waiting::new(Reason::Provider, error.with_remedy()))
                });
                // The caller is about to wait for this answer, so it is there to take it.
                drop(answer.send(route.map(|route| Permit { route, budget_usd: None })));
            }
            LaneEvent::Called(route, reply) => {
                if let Err(error) = gates::learn_from(home, config, &route, &reply) {
                    tracing::warn!("{error}");
                }
            }
        };
        let project = task.history().project().map(Into::into);
        Recheck {
            home,
            config: Arc::clone(config),
            stop: stop.clone(),
            slot: slot_for_commands(home)?,
            project_cache: Arc::clone(self.project_caches.entry(project).or_default()),
            tell,
        }
        .run(task)
    }
}
