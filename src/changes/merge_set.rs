//! Finished changes, gathered by the branch that they are for, with parents first.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;

use super::clean_commits::TaskChange;
use super::stack;
use super::standing::{FinishedTask, Standings};
use crate::domain::config::{Config, Project};
use crate::domain::outcome::Outcome;
use crate::domain::settings::Settings;
use crate::domain::task::{State, TaskId};
use crate::domain::verdict::CheckSettings;
use crate::error::{Error, Result};
use crate::system::git::Repo;

pub struct MergeSet<'a> {
    pub config: &'a Config,
    pub project: &'a Project,
    pub repo: Rc<Repo>,
    /// The branch's name, such as `main`.
    pub base: String,
    /// Passes come before reviews, so that of two that clash the review is left out.
    pub members: Vec<Rc<FinishedTask>>,
}

#[derive(Default)]
pub struct Gathered<'a> {
    pub sets: Vec<MergeSet<'a>>,
    /// Changes whose project or repository is not to be found.
    pub lost: Vec<(TaskId, Error)>,
}

/// Passes over tasks that changed nothing.
pub fn gather<'a>(config: &'a Config, tasks: &[Rc<FinishedTask>]) -> Gathered<'a> {
    let (mut sets, mut lost) = (BTreeMap::<_, MergeSet<'a>>::new(), Vec::new());
    for task in tasks.iter().filter(|task| task.found.work.is_some()) {
        match task.project(config).and_then(|project| Ok((project, task.require_change()?.0))) {
            Ok((project, place)) => {
                let (repo, base) = (Rc::clone(&place.repo), place.base.clone());
                let set = sets.entry((&project.name, base.clone()));
                let set =
                    set.or_insert(MergeSet { config, project, repo, base, members: Vec::new() });
                set.members.push(Rc::clone(task));
            }
            Err(error) => lost.push((task.id().clone(), error)),
        }
    }
    sets.values_mut().for_each(MergeSet::order);
    Gathered { sets: sets.into_values().collect(), lost }
}

impl MergeSet<'_> {
    fn order(&mut self) {
        self.members.sort_by(|a, b| a.id().cmp(b.id()));
        stack::sort_parents_first(&mut self.members);
        let mut needs_review = HashSet::new();
        for task in &self.members {
            if task.outcome() != Some(Outcome::Pass)
                || task.parents().iter().any(|id| needs_review.contains(id))
            {
                needs_review.insert(task.id().clone());
            }
        }
        self.members.sort_by_key(|task| needs_review.contains(task.id()));
    }

    /// Takes out each member with a parent that is neither here nor landed, and says why.
    pub fn drop_orphans(
        &mut self,
        standings: &mut Standings<'_>,
        was_left_out: impl Fn(&TaskId) -> bool,
    ) -> Result<Vec<(TaskId, String)>> {
        let (mut here, mut dropped) = (HashSet::new(), Vec::new());
        let tried: HashSet<&TaskId> = self.members.iter().map(|task| task.id()).collect();
        for task in &self.members {
            let mut why = task.found.waiting.as_ref().map(|waiting| waiting.detail.clone());
            for id in task.parents().iter().filter(|id| !here.contains(*id)) {
                if why.is_none()
                    && standings.by_id(id)?.is_some_and(|it| it.found.state == State::Done)
                {
                    let both = format!("{} {}", id.argument(), task.id().argument());
                    let is_out = was_left_out(id) || tried.contains(id);
                    let state = if is_out {
                        "was left out".into()
                    } else {
                        format!("has not landed; `cq land {both}`")
                    };
                    why = Some(format!("it is built on {id}, which {state}"));
                }
            }
            match why {
                Some(why) => dropped.push((task.id().clone(), why)),
                None => drop(here.insert(task.id().clone())),
            }
        }
        self.members.retain(|task| here.contains(task.id()));
        Ok(dropped)
    }

    /// For each member, the places of those that it is built on directly.
    pub fn parents(&self) -> Vec<Vec<usize>> {
        let (mut places, mut all) = (HashMap::new(), Vec::new());
        for (at, task) in self.members.iter().enumerate() {
            all.push(task.parents().iter().filter_map(|id| places.get(id).copied()).collect());
            places.insert(task.id(), at);
        }
        all
    }

    pub fn change(&self, place: usize) -> TaskChange<'_> {
        self.members[place].change().expect("every member has a change").1
    }

    pub fn ids(&self, places: &[usize]) -> Vec<TaskId> {
        places.iter().map(|at| self.members[*at].id().clone()).collect()
    }

    /// The project's settings, and then those of each of these members that verifies differently.
    pub fn settings_to_verify_with(&self, places: &[usize]) -> Vec<&Settings> {
        let own = places.iter().map(|at| self.members[*at].settings(self.config));
        let mut distinct: Vec<&Settings> = Vec::new();
        for settings in [&self.project.settings].into_iter().chain(own) {
            let is_known = |known: &&Settings| {
                *known == settings
                    || CheckSettings::of_verify(known) == CheckSettings::of_verify(settings)
            };
            if settings.verify_command().is_some() && !distinct.iter().any(is_known) {
                distinct.push(settings);
            }
        }
        distinct
    }
}
