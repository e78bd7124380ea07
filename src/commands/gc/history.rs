//! Finished tasks: their branches once they have landed, and the tasks themselves once old.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::rc::Rc;
use std::time::Duration;

use super::{DAY, GcMode, RemovalKind, Sweep, age};
use crate::changes::branch;
use crate::changes::settle::{self, Scope};
use crate::changes::standing::{FinishedTask, Standings};
use crate::domain::history::History;
use crate::domain::object_id::CommitId;
use crate::domain::outcome::Outcome;
use crate::domain::settings::Globs;
use crate::domain::standing::Standing;
use crate::domain::task::{State, Task, TaskId};
use crate::error::{Error, ErrorKind, Result};
use crate::queue::{nights, projects};
use crate::system::git::Repo;
use crate::system::store::{Home, QueueFile, files};
use crate::workspace::user_worktree;

/// How long a discarded task, or what was saved of a settled one, can be had back.
const GRACE: Duration = Duration::from_hours(7 * 24);

/// A task that is finished, or that was removed from the queue and has only its logs.
struct PastTask {
    id: TaskId,
    file: Option<QueueFile>,
    age: Duration,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Fate {
    Landed,
    Discarded,
    Undecided,
}

impl Fate {
    /// `task` is `None` if it has been removed from the queue.
    fn of(task: Option<&FinishedTask>) -> Self {
        let Some(task) = task else { return Self::Undecided };
        match &task.found.standing {
            Standing::Landed(commit) if commit.is_some() || task.history().landed.is_some() => {
                Self::Landed
            }
            // A repository that has gone for good would otherwise keep its tasks for ever.
            Standing::Unknown(error)
                if error.kind == ErrorKind::NoRepository && task.history().landed.is_some() =>
            {
                Self::Landed
            }
            // Until it has been settled, its file does not say how long ago that was.
            Standing::Gone(_) if task.file.state == State::Failed => Self::Discarded,
            Standing::Failed if task.outcome() == Some(Outcome::Discarded) => Self::Discarded,
            _ => Self::Undecided,
        }
    }
}

impl PastTask {
    fn is_in(&self, state: State) -> bool {
        self.file.as_ref().is_some_and(|file| file.state == state)
    }
}

impl Sweep<'_> {
    pub(super) fn tasks(&mut self, repos: &[(String, Repo)]) -> Result<()> {
        let (home, mut standings) = (self.home, Standings::new(self.home, self.config));
        if self.mode != GcMode::DryRun {
            settle::all(&mut standings, Scope::WithoutFailed)?;
        }
        let all = home.all_tasks()?;
        let mut in_git = HashSet::new();
        for (_, repo) in repos {
            in_git.extend(repo.branches("auto/")?.into_iter().map(|(branch, _)| branch));
            let saved = repo.kept("saved/")?;
            in_git.extend(saved.iter().filter_map(|(name, _)| {
                Some(name["saved/".len()..].rsplit_once('/')?.0.to_owned())
            }));
        }
        let opened = files::names(&home.worktrees().join(".open"))?;
        in_git.extend(opened.iter().map(|name| format!("auto/{name}")));

        let mut needed = None;
        let mut spare = Vec::new();
        for (place, past) in past(home, &all)?.into_iter().enumerate() {
            let is_old = place >= self.config.night.keep;
            let is_past_grace = self.mode != GcMode::Automatic || past.age > GRACE;
            // In the usual case no journal is read.
            let may_have_refs_to_remove = (past.is_in(State::Landed)
                && in_git.contains(&past.id.branch()))
                || (past.is_in(State::Failed) && is_past_grace);
            if !is_old && !may_have_refs_to_remove {
                continue;
            }
            let history = home.history(&past.id)?;
            let task = past.file.as_ref().map(|file| standings.of(file)).transpose()?;
            let (task, fate) = (task.as_deref(), Fate::of(task.as_deref()));
            if task.is_some_and(|task| task.found.state == State::Done && task.found.work.is_some())
            {
                continue;
            }
            let why = if fate == Fate::Discarded { "discarded" } else { "beyond `night.keep`" };
            let mut goes = if fate == Fate::Discarded { is_past_grace } else { is_old };
            if goes {
                let needed = match &mut needed {
                    Some(needed) => needed,
                    unread => unread.insert(self.needed(&all)?),
                };
                goes = !needed.contains(&past.id);
            }
            if goes || fate == Fate::Landed {
                let is_clear = self.attempt(|sweep| {
                    // A retry must come wholly before this, or after it.
                    let _moves = home.lock_moves()?;
                    let is_as_read = past.file.as_ref().is_none_or(|file| file.path.exists())
                        && task.is_none_or(|task| *task.history() == history)
                        && home.history(&past.id)? == history;
                    Ok(is_as_read && sweep.clear_git(task, &history, is_past_grace)?)
                });
                let repo = task.and_then(|task| Some(Rc::clone(&task.place.as_ref()?.repo)));
                spare.extend((goes && is_clear == Some(true)).then_some((
                    past,
                    why,
                    repo,
                    history.origin,
                )));
            }
        }
        // A recurring task's copies are named after their time, which does not come again.
        let named = spare
            .iter()
            .filter(|(.., origin)| origin.as_ref().is_none_or(|it| it.firing.is_none()));
        if self.mode != GcMode::DryRun && !spare.is_empty() {
            home.retire(&Vec::from_iter(named.map(|(past, ..)| &past.id)))?;
        }
        for (PastTask { id, file, .. }, why, repo, _) in spare {
            self.remove(RemovalKind::Task, id.as_str(), why, || {
                // The file goes first: if a retry has just moved it, its journal must stay.
                file.map(|file| home.put_away(&file)).transpose()?;
                repo.map(|repo| branch::forget_landed(&repo, &id)).transpose()?;
                files::remove(&home.task_logs(&id))
            });
        }
        Ok(())
    }

    /// Removes what a landed or discarded task has in its repository. Says whether nothing of the
    /// task is left there.
    fn clear_git(
        &mut self,
        task: Option<&FinishedTask>,
        history: &History,
        is_past_grace: bool,
    ) -> Result<bool> {
        let Some(change) = &history.change else { return Ok(true) };
        let (branch, fate) = (&change.branch, Fate::of(task));
        let repo = match Repo::open(&projects::repository_path(self.config, history, change)) {
            // It may be on a drive that is not plugged in.
            Err(error) if error.kind == ErrorKind::NoRepository => return Ok(fate == Fate::Landed),
            repo => repo?,
        };
        // A branch that has the name of a task that is gone holds other work.
        let is_gone = task.is_some_and(|task| matches!(task.found.standing, Standing::Gone(_)));
        let tip = repo.branch_tip(branch)?.filter(|_| !is_gone);
        let saved = repo.kept(&format!("saved/{branch}/"))?;
        if fate == Fate::Undecided {
            return Ok(tip.is_none() && saved.is_empty());
        }
        let why = if fate == Fate::Landed { "landed" } else { "discarded" };
        let seen = history.tip.as_ref().map_or(&change.start, |(tip, _)| tip);
        if tip.as_ref().is_some_and(|tip| tip != seen) {
            return Ok(false);
        }
        if let Some(task) =
            task.filter(|_| fate == Fate::Landed && tip.is_some() && self.mode != GcMode::DryRun)
        {
            // If the landing is ever undone, the branch is made again from this.
            branch::keep_landed(&repo, task.id(), &change.start, seen)?;
        }
        let was_opened = self.clear_checkout(&repo, history, branch, seen, why)?;
        let is_free = was_opened || repo.checked_out_at(branch)?.is_none();
        let mut is_clear = tip.is_none()
            || (is_free
                && self
                    .remove(RemovalKind::Branch, branch, why, || repo.delete_branch(branch, seen)));
        for (name, _) in saved {
            is_clear &= is_past_grace
                && self.remove(RemovalKind::Ref, &format!("refs/cq/{name}"), why, || {
                    repo.forget(&name)
                });
        }
        Ok(is_clear)
    }

    /// Removes the worktree that `cq open` made, if nothing in it is the user's.
    fn clear_checkout(
        &mut self,
        repo: &Repo,
        history: &History,
        branch: &str,
        tip: &CommitId,
        why: &str,
    ) -> Result<bool> {
        let path = user_worktree::path(self.home, branch);
        if !path.join(".git").exists() {
            return Ok(false);
        }
        let _no_chat = user_worktree::claim(self.home, branch)?;
        let project = history
            .start
            .as_ref()
            .and_then(|start| self.config.projects.get(start.project.as_ref()?));
        let cache = &project.map_or(&self.config.defaults, |project| &project.settings).cache;
        let cache = Globs::new(cache.iter().map(String::as_str)).map_err(Error::usage)?;
        let had_branch = repo.checked_out_at(branch)?.is_some_and(|at| at == path);
        let is_gone = Repo::open(&path)?.holds_only(tip, &cache)?
            && self.remove(RemovalKind::Checkout, &path.to_string_lossy(), why, || {
                repo.remove_checkout(&path)
            });
        Ok(is_gone && had_branch)
    }

    /// The tasks that unfinished or unlanded ones name or are built on.
    fn needed(&self, all: &HashMap<TaskId, QueueFile>) -> Result<BTreeSet<TaskId>> {
        let (home, mut needed) = (self.home, BTreeSet::new());
        if let Some(night) = nights::latest(home)?.filter(|_| self.mode == GcMode::Automatic) {
            needed.extend(home.night_journal(&night)?.into_state().took);
        }
        for file in all.values().filter(|file| file.state != State::Landed) {
            let history = home.history(&file.id)?;
            let is_discarded =
                history.verdict.as_ref().is_some_and(|it| it.outcome == Outcome::Discarded);
            if file.state.is_finished() && (history.work().is_none() || is_discarded) {
                continue;
            }
            needed.extend(history.change.into_iter().flat_map(|change| change.parents));
            let text = file.text().unwrap_or_default();
            match Task::parse(&text) {
                Ok(Task { keys, .. }) => {
                    let find = |name: &String| Some(Home::find_among(name, all).ok()?.id.clone());
                    needed.extend(keys.after.iter().chain(&keys.inputs).filter_map(find));
                }
                // It will be mended, and may name any task that it mentions.
                Err(_) => {
                    needed.extend(all.keys().filter(|id| text.contains(id.as_str())).cloned())
                }
            }
        }
        Ok(needed)
    }
}

/// Newest first.
fn past(home: &Home, all: &HashMap<TaskId, QueueFile>) -> Result<Vec<PastTask>> {
    let logged = files::names(&home.logs().join("tasks"))?;
    let mut files: BTreeMap<TaskId, Option<&QueueFile>> =
        logged.iter().filter_map(|name| Some((TaskId::new(name).ok()?, None))).collect();
    files.extend(all.iter().map(|(id, file)| (id.clone(), Some(file))));
    let dated = |(id, file): (TaskId, Option<&QueueFile>)| {
        let logs = home.task_logs(&id);
        let age = age(&logs.join("journal.jsonl"))
            .or_else(|| age(file.map_or(&logs, |file| &file.path)))?;
        // A task's journal can be written a moment before its file.
        let is_past = file.map_or(age > DAY, |file| file.state.is_finished());
        is_past.then(|| PastTask { id, file: file.cloned(), age })
    };
    let mut past: Vec<PastTask> = files.into_iter().rev().filter_map(dated).collect();
    past.sort_by_key(|past| past.age);
    Ok(past)
}
