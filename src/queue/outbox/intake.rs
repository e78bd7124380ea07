//! Deciding on a proposed task. A run and the engine ask the same question here.

use std::collections::HashMap;

use crate::domain::config::{Config, Resolved};
use crate::domain::follow_up::{self, FollowUp, MAX_DEPTH};
use crate::domain::task::{State, Task, TaskId, TaskKind};
use crate::error::Result;
use crate::system::store::Home;

pub struct Intake<'a> {
    pub home: &'a Home,
    pub config: &'a Config,
    pub parent: &'a Resolved,
    /// The parent's own.
    pub depth: usize,
    /// The parent and those that led to it. A task may repeat these, up to the cap.
    lineage: Vec<TaskId>,
    /// By likeness; read when first needed.
    known: Option<HashMap<String, TaskId>>,
}

pub enum Considered {
    Known(TaskId),
    New(Box<FollowUp>),
}

impl<'a> Intake<'a> {
    pub fn new(
        home: &'a Home,
        config: &'a Config,
        id: &TaskId,
        parent: &'a Resolved,
    ) -> Result<Self> {
        let mut origin = home.history(id)?.origin;
        let depth = origin.as_ref().map_or(0, |origin| origin.depth);
        let mut lineage = vec![id.clone()];
        while let Some(step) = origin.filter(|_| lineage.len() <= MAX_DEPTH + 1) {
            origin = home.history(&step.parent)?.origin;
            lineage.push(step.parent);
        }
        Ok(Self { home, config, parent, depth, lineage, known: None })
    }

    /// A chosen id alone says what the work is, and is never used twice.
    pub fn consider(&mut self, text: &str, chosen: Option<&TaskId>) -> Result<Considered> {
        let follow_up = follow_up::derive(self.config, self.parent, text)?;
        let twin = match chosen {
            Some(id) => self.home.is_taken(id)?.then(|| id.clone()),
            None => {
                let likeness = self.likeness(&follow_up.resolved);
                self.known()?.get(&likeness).cloned()
            }
        };
        Ok(twin.map_or_else(|| Considered::New(Box::new(follow_up)), Considered::Known))
    }

    /// Counts `follow_up` as known work from now on.
    pub fn accept(&mut self, follow_up: &FollowUp, id: &TaskId) -> Result<()> {
        let likeness = self.likeness(&follow_up.resolved);
        self.known()?.insert(likeness, id.clone());
        Ok(())
    }

    fn likeness(&self, task: &Resolved) -> String {
        follow_up::likeness(self.parent.task.keys.kind, task)
    }

    /// Work that is yet to run or awaits the user. What has landed may be needed again.
    fn known(&mut self) -> Result<&mut HashMap<String, TaskId>> {
        if self.known.is_none() {
            let mut known = HashMap::new();
            for state in State::ALL.iter().filter(|state| **state != State::Landed) {
                for file in self.home.list(*state)?.tasks {
                    let task =
                        file.text().and_then(|text| self.config.resolve(Task::parse(&text)?));
                    let Ok(task) = task else { continue };
                    let is_over = *state == State::Done && task.task.keys.kind != TaskKind::Change;
                    if !is_over && !self.lineage.contains(&file.id) {
                        known.insert(self.likeness(&task), file.id);
                    }
                }
            }
            self.known = Some(known);
        }
        Ok(self.known.get_or_insert_default())
    }
}
