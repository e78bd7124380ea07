//! The commit that a task starts from: its base, with the unlanded changes of its parents on top.
//! Only a parent's own change is ever applied, so that rejected work never rides in on a child.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use super::clean_commits::TaskChange;
use super::standing::{FinishedTask, Standings};
use crate::domain::object_id::CommitId;
use crate::domain::standing::Standing;
use crate::domain::task::{State, TaskId};
use crate::error::Result;
use crate::system::git::{Base, Identity, Merge, Repo};

pub struct Stack {
    pub base: Base,
    pub start: CommitId,
    /// Those of the wanted tasks that changed this repository.
    pub parents: Vec<TaskId>,
}

/// Gives instead, as a reason for the task to wait, what is wrong with a parent.
pub fn build(
    standings: &mut Standings<'_>,
    repo: &Repo,
    who: &Identity,
    base: Base,
    wanted: &[TaskId],
) -> Result<Result<Stack, String>> {
    let mut stack = Stack { start: base.commit.clone(), base, parents: Vec::new() };
    let mut stacked: Vec<TaskId> = Vec::new();
    for (id, task) in parents_first(standings, repo, wanted)? {
        let (retry, base) = (format!("`cq retry {}`", id.argument()), &stack.base);
        let Some(task) = task else {
            return Ok(Err(format!("it is built on {id}, which has not finished")));
        };
        match (&task.found.standing, task.found.state) {
            (Standing::Landed(_), _) => {
                if wanted.contains(&id) && !standings.has_landed_in(&task, repo, &base.commit)? {
                    let remedy = match repo.branch_tip(&base.name)? {
                        Some(_) => "merge it there, or drop it from `after`",
                        None => "push the base",
                    };
                    return Ok(Err(format!(
                        "its parent {id} has landed, but {} lacks it; {remedy}",
                        base.name
                    )));
                }
            }
            (_, State::Done) if !task.found.verdict_holds => {
                return Ok(Err(format!(
                    "its parent {id} has changed since it was checked; `cq check {}`",
                    id.argument()
                )));
            }
            (_, State::Done) => {
                let (_, change) = task.require_change()?;
                stack.start = match put_on(repo, who, &change, &stack)? {
                    Ok(commit) => commit,
                    Err(paths) => {
                        let others: String =
                            stacked.iter().map(|id| format!(" and {id}")).collect();
                        let (base, paths) = (&base.name, paths.join(", "));
                        return Ok(Err(format!(
                            "its parent {id} conflicts with {base}{others} in {paths}; {retry}"
                        )));
                    }
                };
                stacked.push(id.clone());
            }
            (Standing::Gone(why), _) => {
                return Ok(Err(format!("it needs {id}, and {why}; {retry}")));
            }
            _ => return Ok(Err(format!("it is built on {id}, which is no longer done; {retry}"))),
        }
        stack.parents.extend(wanted.contains(&id).then_some(id));
    }
    Ok(Ok(stack))
}

/// A task that another is built on, and its standing unless it has gone back to the queue.
type Ancestor = (TaskId, Option<Rc<FinishedTask>>);

/// Those of `wanted` that changed `repo`, and all that the unlanded ones are built on.
fn parents_first(
    standings: &mut Standings<'_>,
    repo: &Repo,
    wanted: &[TaskId],
) -> Result<Vec<Ancestor>> {
    let (mut ordered, mut entered) = (Vec::new(), HashSet::new());
    // Each id is met twice: to queue its parents, and again once they have been placed.
    let mut pending: Vec<(TaskId, bool)> =
        wanted.iter().rev().map(|id| (id.clone(), false)).collect();
    while let Some((id, are_parents_placed)) = pending.pop() {
        let task = standings.by_id(&id)?;
        if are_parents_placed {
            ordered.push((id, task));
        } else if entered.insert(id.clone()) && has_work_in(standings, repo, &id, task.as_deref())?
        {
            let parents = task
                .iter()
                .filter(|task| task.found.state == State::Done)
                .flat_map(|task| task.parents());
            let parents: Vec<(TaskId, bool)> =
                parents.rev().map(|parent| (parent.clone(), false)).collect();
            pending.extend([(id, true)].into_iter().chain(parents));
        }
    }
    Ok(ordered)
}

/// Across repositories, `after` only sets the order.
fn has_work_in(
    standings: &Standings<'_>,
    repo: &Repo,
    id: &TaskId,
    task: Option<&FinishedTask>,
) -> Result<bool> {
    let Some(task) = task else {
        // One that was removed after it landed is in the base. `gc` takes the journal too.
        let history = standings.home.history(id)?;
        return Ok(standings.home.locate(id)?.is_some()
            || (history.has_change() && history.landed.is_none()));
    };
    let is_here = match &task.place {
        Some(place) => place.repo.common_dir() == repo.common_dir(),
        None => task.history().change.as_ref().is_some_and(|change| repo.has_commit(&change.start)),
    };
    Ok(is_here && task.history().has_change())
}

/// `ids` and all that they are built on, as far as those are in `done/`, parents first.
pub fn unlanded_ancestry(
    standings: &mut Standings<'_>,
    ids: &[TaskId],
) -> Result<Vec<Rc<FinishedTask>>> {
    let (mut tasks, mut seen, mut pending) = (Vec::new(), HashSet::new(), ids.to_vec());
    while let Some(id) = pending.pop() {
        if let Some(task) =
            standings.by_id(&id)?.filter(|it| it.found.state == State::Done && seen.insert(id))
        {
            pending.extend(task.parents().iter().cloned());
            tasks.push(task);
        }
    }
    tasks.reverse();
    sort_parents_first(&mut tasks);
    Ok(tasks)
}

/// Keeps the parent's own commits where it can, so that a pull request on top of the parent's shows
/// only the child's. Gives the files in conflict if it does not apply.
fn put_on(
    repo: &Repo,
    who: &Identity,
    change: &TaskChange<'_>,
    stack: &Stack,
) -> Result<Result<CommitId, Vec<String>>> {
    let (onto, TaskChange { start, tip, recorded, .. }) = (&stack.start, *change);
    let is_on_this_base =
        recorded.base_commit.as_ref() == Some(&stack.base.commit) && recorded.start == *start;
    if onto == start || (is_on_this_base && repo.tree_of(onto)? == repo.tree_of(start)?) {
        return Ok(Ok(tip.clone()));
    }
    // If `onto` lacks the parent's start, a merge would bring back commits that have been dropped.
    if !repo.contains(onto, start)? {
        let put = change.put_on(repo, who, onto)?;
        repo.flush_commits(put.iter().flat_map(|clean| &clean.commits))?;
        return Ok(put.map(|clean| clean.tip));
    }
    Ok(match repo.apply(onto, start, tip)? {
        Merge::Conflict { paths, .. } => Err(paths),
        Merge::Clean { tree } if tree == repo.tree_of(onto)? => Ok(onto.clone()),
        Merge::Clean { tree } => {
            let title = change.history.start.as_ref().map_or("", |start| &start.title);
            let message = format!("Merge {}: {title}\n", recorded.branch);
            Ok(repo.commit(who, &tree, &[onto, tip], &message)?.id)
        }
    })
}

/// Puts parents before their children, and keeps the rest in order.
pub fn sort_parents_first(tasks: &mut Vec<Rc<FinishedTask>>) {
    let mut unplaced: HashMap<&TaskId, &Rc<FinishedTask>> =
        tasks.iter().map(|it| (it.id(), it)).collect();
    let mut placed = Vec::new();
    for member in &*tasks {
        let mut pending = Vec::from_iter(unplaced.remove(member.id()));
        while let Some(task) = pending.last().copied() {
            match task.parents().iter().find_map(|id| unplaced.remove(id)) {
                Some(parent) => pending.push(parent),
                None => placed.extend(pending.pop().cloned()),
            }
        }
    }
    *tasks = placed;
}
