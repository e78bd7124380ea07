//! What a task's branch holds. Between two commands the user may have added to it, rebased it,
//! renamed it, deleted it, or given its name to other work, so git is asked each time.

use std::collections::HashSet;

use crate::domain::event::{Change, Event};
use crate::domain::hand_over;
use crate::domain::history::History;
use crate::domain::object_id::CommitId;
use crate::domain::task::TaskId;
use crate::error::Result;
use crate::system::git::{Logged, Repo};
use crate::system::store::Journal;

pub enum BranchContent {
    /// The task's change is the difference between these two.
    Holds { start: CommitId, tip: CommitId },
    /// Why it does not hold the task's work, as a sentence about the task.
    Lost(String),
}

/// `base` is the name of the branch that the change is for.
pub fn read(
    repo: &Repo,
    id: &TaskId,
    history: &History,
    change: &Change,
    base: &str,
) -> Result<BranchContent> {
    let branch = &change.branch;
    let Some(tip) = repo.branch_tip(branch)? else {
        return Ok(BranchContent::Lost(match repo.renamed_to(branch)? {
            Some(name) => format!("its branch was renamed to {name}, which cq leaves to you"),
            None => format!("its branch {branch} was deleted"),
        }));
    };
    let seen = history.last_seen_tip().unwrap_or(&change.start);
    // The base can have taken part of a branch only if that has several commits.
    if tip == *seen && (tip == change.start || repo.logged(&tip)?.parents == [change.start.clone()])
    {
        return Ok(BranchContent::Holds { start: change.start.clone(), tip });
    }
    let base_tips = repo.base_tips(base)?;
    let known: Vec<&CommitId> = history.starts.iter().chain(&base_tips).collect();
    let commits = repo.commits_beyond(&tip, &known)?;
    let start = start_of(repo, id, change, base, &tip, &commits)?;
    let is_the_tasks = (repo.has_commit(seen) && repo.contains(&tip, seen)?)
        || commits.iter().any(|commit| names_task(commit, id))
        || (!commits.is_empty() && was_rewritten(repo, change, seen, (&start, &tip))?);
    Ok(match is_the_tasks {
        true => BranchContent::Holds { start, tip },
        false => BranchContent::Lost(format!("its branch {branch} no longer holds its work")),
    })
}

/// Where the change begins: later than cq recorded, if the user has merged the base into the
/// branch or rebased it. `commits` are those of the branch that the base does not have now.
fn start_of(
    repo: &Repo,
    id: &TaskId,
    change: &Change,
    base: &str,
    tip: &CommitId,
    commits: &[Logged],
) -> Result<CommitId> {
    let mut shared = dropped_from_base(repo, id, base, tip, commits)?;
    if shared.is_none() {
        for base_tip in repo.base_tips(base)? {
            let Some(common) = repo.merge_base(&base_tip, tip)? else { continue };
            if shared.as_ref().map_or(Ok(true), |earlier| repo.contains(&common, earlier))? {
                shared = Some(common);
            }
        }
    }
    let recorded = &change.start;
    let has_recorded = repo.has_commit(recorded) && repo.contains(tip, recorded)?;
    Ok(match shared {
        // Once the base has the whole branch, what the two share says nothing of where it began.
        Some(shared) if has_recorded && shared == *tip => recorded.clone(),
        Some(shared) if !has_recorded || repo.contains(&shared, recorded)? => shared,
        Some(_) | None => recorded.clone(),
    })
}

/// The newest of `commits` that was once the base's tip, and came before the task's own. Without
/// this, what the user has dropped from the base would count as the task's, and land again.
fn dropped_from_base(
    repo: &Repo,
    id: &TaskId,
    base: &str,
    tip: &CommitId,
    commits: &[Logged],
) -> Result<Option<CommitId>> {
    let former: HashSet<CommitId> = repo.former_base_tips(base)?.into_iter().collect();
    let (mut after_task, mut newest) = (HashSet::new(), None);
    for commit in commits {
        if names_task(commit, id) || commit.parents.iter().any(|parent| after_task.contains(parent))
        {
            after_task.insert(&commit.id);
        } else if former.contains(&commit.id) && commit.id != *tip {
            newest = Some(commit.id.clone());
        }
    }
    Ok(newest)
}

/// Whether the user has squashed or redone the task's commits under a message of their own: it is
/// the same branch by its reflog, and still changes a file that the task did.
fn was_rewritten(
    repo: &Repo,
    change: &Change,
    seen: &CommitId,
    (start, tip): (&CommitId, &CommitId),
) -> Result<bool> {
    if !repo.has_commit(seen) || !repo.former_tips(&change.branch)?.contains(seen) {
        return Ok(false);
    }
    let before: HashSet<String> = repo.changed_paths(&change.start, seen)?.into_iter().collect();
    Ok(repo.changed_paths(start, tip)?.iter().any(|path| before.contains(path)))
}

fn names_task(commit: &Logged, id: &TaskId) -> bool {
    hand_over::tasks_named(&commit.message).any(|name| name == id.to_string())
}

/// Brings the journal up to what [`read`] found.
pub fn record(
    repo: &Repo,
    journal: &mut Journal<History>,
    start: &CommitId,
    tip: &CommitId,
) -> Result<()> {
    if let Some(change) = journal.change.clone().filter(|change| change.start != *start) {
        journal.append(Event::Branched(Change { start: start.clone(), ..change }))?;
    }
    if journal.last_seen_tip() != Some(tip) {
        let diffstat = repo.diffstat(start, tip)?;
        journal.append(Event::Committed {
            commit: tip.clone(),
            own: false,
            whole: true,
            diffstat,
        })?;
    }
    Ok(())
}

/// Gives the task a branch again, at the tip that cq last saw. Other work under the old name is
/// left alone.
pub fn restore(repo: &Repo, id: &TaskId, journal: &mut Journal<History>) -> Result<()> {
    let (Some(change), Some(tip)) = (journal.change.clone(), journal.last_seen_tip().cloned())
    else {
        return Ok(());
    };
    let mut branch = change.branch.clone();
    if !is_free(repo, &branch)? {
        branch = free_name(repo, id)?;
        journal.hold_back();
        journal.append(Event::Branched(Change { branch: branch.clone(), ..change.clone() }))?;
        record(repo, journal, &change.start, &tip)?;
        journal.release()?;
    }
    repo.move_branch(&branch, None, &tip)
}

/// `auto/<id>`, with a number if that is taken.
pub fn free_name(repo: &Repo, id: &TaskId) -> Result<String> {
    let (wanted, mut branch) = (id.branch(), id.branch());
    for number in 2.. {
        if is_free(repo, &branch)? {
            break;
        }
        branch = format!("{wanted}-{number}");
    }
    Ok(branch)
}

fn is_free(repo: &Repo, branch: &str) -> Result<bool> {
    Ok(repo.branch_tip(branch)?.is_none() && repo.branches(&format!("{branch}/"))?.is_empty())
}

/// The name under `refs/cq/` that keeps a landed task's work after its branch has gone, in case
/// the landing is undone.
pub fn landed_ref(id: &TaskId) -> String {
    format!("landed/{}", id.branch())
}
