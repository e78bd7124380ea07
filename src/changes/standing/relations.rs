//! The part of a task's standing that depends on others: its parents, and what it clashes with.

use std::collections::HashSet;
use std::rc::Rc;

use super::{FinishedTask, Standings};
use crate::domain::event::Clashed;
use crate::domain::night::{Clash, LeftOut};
use crate::domain::schedule::{Reason, Waiting};
use crate::domain::standing::Standing;
use crate::domain::task::{State, TaskId};
use crate::domain::text;
use crate::error::Result;
use crate::queue::projects;
use crate::system::store::QueueFile;

/// What a task's parent means for it.
enum Parent {
    Landed,
    Done(Rc<FinishedTask>),
    /// It cannot land, for this reason, so neither can its child.
    InTheWay(String),
}

impl Standings<'_> {
    /// Parents are worked out first, with a stack of its own since a chain can be thousands long.
    pub(super) fn add_with_ancestors(&mut self, file: &QueueFile) -> Result<()> {
        let (mut pending, mut entered) =
            (vec![self.alone(file)?], HashSet::from([file.id.clone()]));
        while let Some(task) = pending.last().cloned() {
            let mut unknown = None;
            for id in task.parents().iter().filter(|_| task.found.state == State::Done) {
                if unknown.is_none() && !self.related.contains_key(id) && entered.insert(id.clone())
                {
                    unknown = self.finished_file(id)?;
                }
            }
            match unknown {
                Some(parent) => pending.push(self.alone(&parent)?),
                None => {
                    let whole = self.with_relations(&task)?;
                    self.related.insert(task.id().clone(), whole);
                    pending.pop();
                }
            }
        }
        Ok(())
    }

    fn with_relations(&mut self, alone: &Rc<FinishedTask>) -> Result<Rc<FinishedTask>> {
        if alone.found.state != State::Done || alone.found.work.is_none() {
            return Ok(Rc::clone(alone));
        }
        let (mut task, mut unlanded) = (FinishedTask::clone(alone), Vec::new());
        for id in alone.parents() {
            let waiting = match self.parent(id, alone)? {
                Parent::Landed => None,
                Parent::InTheWay(why) => Some(Waiting::new(
                    Reason::Dependency,
                    format!("it is built on {id}, which {why}"),
                )),
                Parent::Done(parent) => {
                    unlanded.push(Rc::clone(&parent));
                    parent.found.waiting.clone()
                }
            };
            task.found.waiting = task.found.waiting.take().or(waiting);
        }
        if task.found.waiting.is_none()
            && let Some(clash) = self.clash(alone, &unlanded)?
        {
            if clash.reason == Clash::Conflict
                && let Some(commit) = self.landed_with_a_child(alone)?
            {
                (task.found.standing, task.found.state) =
                    (Standing::Landed(Some(commit)), State::Landed);
                return Ok(Rc::new(task));
            }
            if task.found.verdict_holds {
                task.found.standing = Standing::Clashing;
            }
            task.found.clash = Some(clash);
        }
        Ok(Rc::new(task))
    }

    fn parent(&mut self, id: &TaskId, task: &FinishedTask) -> Result<Parent> {
        let (child, retry) = (task.id(), format!("`cq retry {}`", id.argument()));
        let do_without = format!("drop it from `after`, then `cq retry {}`", child.argument());
        if let Some(parent) = self.related.get(id).cloned() {
            return Ok(match (parent.found.state, &task.place) {
                (State::Landed, Some(place)) if !self.has_landed_on(&parent, place)? => {
                    Parent::InTheWay(format!(
                        "has landed, but not on {}; merge it there, or {do_without}",
                        place.base
                    ))
                }
                (State::Landed, _) => Parent::Landed,
                (State::Done, _) => Parent::Done(parent),
                _ => Parent::InTheWay(format!("was discarded or failed; {retry}, or {do_without}")),
            });
        }
        Ok(match self.home.locate(id)? {
            Some(file) => Parent::InTheWay(format!("is in {}/ again", file.state)),
            None => match self.home.history(id)? {
                // `gc` takes the journal too, and only once no unlanded task needs it.
                past if past.attempts == 0 || past.landed.is_some() => Parent::Landed,
                _ => Parent::InTheWay(format!("was removed; {do_without}")),
            },
        })
    }

    fn clash(
        &mut self,
        task: &FinishedTask,
        unlanded_parents: &[Rc<FinishedTask>],
    ) -> Result<Option<LeftOut>> {
        let id = task.id().clone();
        for parent in unlanded_parents {
            if let Some(theirs) = &parent.found.clash {
                let parent = theirs.parent.clone().or(Some(theirs.id.clone()));
                return Ok(Some(LeftOut { id, parent, detail: None, ..theirs.clone() }));
            }
        }
        let Some((place, change)) = task.change() else { return Ok(None) };
        let base = self.bases.tip(place, projects::basis(task.settings(self.config)))?;
        let mut recorded = None;
        if let Some(clash) = task.history().clash.as_ref().filter(|_| task.found.verdict_holds) {
            let is_about_the_base = clash.left_out.with.is_empty();
            match self.unlanded_rivals(task, clash)? {
                Some(1..) => return Ok(Some(clash.left_out.clone())),
                Some(0) if is_about_the_base && clash.onto != base => {}
                Some(0) => recorded = Some(LeftOut { with: Vec::new(), ..clash.left_out.clone() }),
                None => {}
            }
        }
        if !unlanded_parents.is_empty() {
            return Ok(recorded);
        }
        // A merge writes objects, which a command that may only read the repository cannot.
        let fork = change.fork_from(&place.repo, &base)?;
        let paths = place.repo.conflicts(&base, &fork, change.tip).unwrap_or_default();
        if paths.is_empty() {
            return Ok(recorded.filter(|clash| clash.reason == Clash::Verify));
        }
        let detail = Some(text::clip(&paths.join(", "), 2000));
        Ok(Some(LeftOut { id, reason: Clash::Conflict, with: Vec::new(), detail, parent: None }))
    }

    /// How many of the tasks that it clashed with have yet to land. `None` if the clash no longer
    /// applies, since one of them has been changed or rejected.
    fn unlanded_rivals(&mut self, task: &FinishedTask, clash: &Clashed) -> Result<Option<usize>> {
        let mut unlanded = 0;
        for (id, tree) in &clash.trees {
            let Some(file) = self.finished_file(id)? else { return Ok(None) };
            let other = self.alone(&file)?;
            match (other.found.state, other.change()) {
                (State::Landed, _) => {}
                (State::Done, Some((place, change)))
                    if place.repo.tree_of(change.tip)? == *tree =>
                {
                    unlanded += usize::from(id != task.id());
                }
                _ => return Ok(None),
            }
        }
        Ok(Some(unlanded))
    }
}
