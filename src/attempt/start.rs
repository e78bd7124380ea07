//! Where a task's change starts: the base plus its parents' unlanded changes, and its branch.

use std::sync::PoisonError;

use super::lane::Finish;
use super::run::Run;
use crate::changes::branch::{self, BranchContent};
use crate::changes::change_start;
use crate::changes::stack::{self, Stack};
use crate::changes::standing::Standings;
use crate::domain::event::{Change, Event};
use crate::domain::object_id::CommitId;
use crate::domain::schedule::Reason;
use crate::domain::task::TaskId;
use crate::domain::text;
use crate::error::Result;
use crate::queue::projects;
use crate::system::git::{Basis, Identity, Merge, Repo};
use crate::workspace::commit;

/// The base as it is now, with the task's parents and `repair` on top.
pub fn stack(
    run: &mut Run<'_>,
    repo: &Repo,
    who: &Identity,
    repair: Option<&TaskId>,
) -> Result<Stack, Finish> {
    let (job, settings) = (run.job, &run.resolved.settings);
    let name = projects::base_name(repo, settings)?;
    let mut fetched = job.project_cache.fetched.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(Err(error)) = fetched.insert(name.clone()).then(|| repo.fetch(&name)) {
        tracing::warn!("{error}");
        let cause = text::one_line(&error.message, 110);
        run.note(format!("{name} could not be fetched, so it may be stale ({cause})"))?;
    }
    drop(fetched);
    unfetched_stack(run, repo, who, repair)
}

/// [`stack`], on the base as it was last fetched.
pub fn unfetched_stack(
    run: &Run<'_>,
    repo: &Repo,
    who: &Identity,
    repair: Option<&TaskId>,
) -> Result<Stack, Finish> {
    let (job, settings) = (run.job, &run.resolved.settings);
    let name = projects::base_name(repo, settings)?;
    // More work on an open pull request must not bring unpushed commits in either.
    let basis = if run.journal.pull_request.is_some() {
        Basis::Upstream
    } else {
        projects::basis(settings)
    };
    let wanted: Vec<TaskId> = repair.into_iter().chain(&job.after).cloned().collect();
    let standings = &mut Standings::new(&job.home, &job.config);
    stack::build(standings, repo, who, repo.base(&name, basis)?, &wanted)?
        .map_err(|why| Finish::hold_task(Reason::Dependency, why))
}

/// The tip of the task's branch, if that holds work of the task's. The journal is brought up to it.
pub fn existing_work(run: &mut Run<'_>, repo: &Repo) -> Result<Option<CommitId>> {
    let Some(change) = run.journal.change.clone() else { return Ok(None) };
    let base = projects::base_name(repo, &run.resolved.settings)?;
    match branch::read(repo, run.id, &run.journal, &change, &base)? {
        BranchContent::Holds { start, tip } if !repo.contains(&start, &tip)? => {
            branch::record(repo, &mut run.journal, &start, &tip).map(|()| Some(tip))
        }
        BranchContent::Holds { .. } => Ok(None),
        BranchContent::Lost(_) => {
            // An open pull request still shows the work, so it is carried on with.
            let has_pull_request = run.journal.pull_request.is_some();
            let tip = run.journal.work().map(|(_, tip)| tip.clone());
            let tip = tip.filter(|tip| has_pull_request && repo.has_commit(tip));
            tip.map(|tip| branch::restore(repo, run.id, &mut run.journal).map(|()| tip)).transpose()
        }
    }
}

/// Starts the task's branch at `stack`. A branch of that name that is not this task's is left alone.
pub fn new_branch(run: &mut Run<'_>, repo: &Repo, stack: Stack) -> Result<()> {
    if run.journal.work().is_some() && run.journal.session.is_some() {
        run.note("its branch was gone, so it started over".into())?;
        run.journal.append(Event::SessionLost)?;
    }
    drop_empty_branch(run, repo)?;
    let change = change_on(run, repo, stack, branch::free_name(repo, run.id)?, Vec::new())?;
    run.journal.commit(Event::Branched(change.clone()))?;
    repo.move_branch(&change.branch, None, &change.start)
}

/// Brings the work at `tip` onto `stack` by a merge. Conflicts are committed with their markers,
/// for the agent to resolve. The branch is tidied once the work has passed.
pub fn bring_onto(
    run: &mut Run<'_>,
    repo: &Repo,
    who: &Identity,
    tip: &CommitId,
    stack: Stack,
) -> Result<()> {
    let old = run.journal.change.clone().expect("a task with work has a branch");
    let (mut new_tip, mut conflicts, mut merged) =
        (tip.clone(), old.conflicts.clone(), old.merged_work.clone());
    if stack.start != old.start {
        let found = merged_work(run, repo, (&old.start, tip), &stack.start)?;
        let fork = found.as_ref().map_or(&old.start, |(_, merged)| merged).clone();
        if let Some((before, after)) = found {
            commit::save(repo, &old.branch, &after)?;
            merged = Some((before, after));
        }
        let tree = match repo.apply(&stack.start, &fork, tip)? {
            Merge::Clean { tree } => tree,
            Merge::Conflict { tree, paths } => {
                conflicts = paths;
                tree
            }
        };
        let message = format!("Merge {} into {}\n", stack.base.name, old.branch);
        new_tip = repo.commit(who, &tree, &[tip, &stack.start], &message)?.id;
        // The branch moves first: with the new start and the old tip, the change would undo the base.
        repo.move_branch(&old.branch, Some(tip), &new_tip)?;
    }
    let change = Change {
        merged_work: merged,
        ..change_on(run, repo, stack, old.branch.clone(), conflicts)?
    };
    if change == old {
        return Ok(());
    }
    run.journal.hold_back();
    run.journal.append(Event::Branched(change.clone()))?;
    branch::record(repo, &mut run.journal, &change.start, &new_tip)?;
    run.journal.release()
}

/// The start and tip of the part of the change `start..tip` that the user has merged into `base`.
fn merged_work(
    run: &Run<'_>,
    repo: &Repo,
    (start, tip): (&CommitId, &CommitId),
    base: &CommitId,
) -> Result<Option<(CommitId, CommitId)>> {
    let is_whole = repo.contains(base, tip)? || repo.has_change(base, start, tip)?;
    let merged = if is_whole {
        Some(tip.clone())
    } else {
        change_start::merged_part(repo, &run.journal, (start, tip), base)?
    };
    Ok(merged.map(|merged| (start.clone(), merged)))
}

/// A branch with nothing on it is only clutter.
pub fn drop_empty_branch(run: &Run<'_>, repo: &Repo) -> Result<()> {
    let Some(Change { branch, start, .. }) = &run.journal.change else { return Ok(()) };
    if repo.branch_tip(branch)?.as_ref() == Some(start) && repo.checked_out_at(branch)?.is_none() {
        repo.delete_branch(branch, start)?;
    }
    Ok(())
}

fn change_on(
    run: &Run<'_>,
    repo: &Repo,
    stack: Stack,
    branch: String,
    conflicts: Vec<String>,
) -> Result<Change> {
    Ok(Change {
        repository: repo.root().to_string_lossy().into_owned(),
        branch,
        base: stack.base.name,
        base_branch: Some(projects::base_name(repo, &run.resolved.settings)?),
        base_commit: Some(stack.base.commit),
        start: stack.start,
        parents: stack.parents,
        conflicts,
        merged_work: None,
    })
}
