//! What a task's branch holds. Between two commands the user may have added to it, rebased it,
//! renamed it, deleted it, or given its name to other work, so git is asked each time.

use super::change_start::{self, BranchNow, names_task};
use crate::domain::config::Config;
use crate::domain::event::{Change, Event};
use crate::domain::history::History;
use crate::domain::object_id::CommitId;
use crate::domain::task::TaskId;
use crate::domain::view::Item;
use crate::error::{Error, Result};
use crate::queue::projects;
use crate::system::git::Repo;
use crate::system::store::Journal;
use crate::workspace::commit;

pub enum BranchContent {
    /// The task's change is the difference between these two.
    Holds { start: CommitId, tip: CommitId },
    /// Why it does not hold the task's work, as a sentence about the task.
    Lost(String),
}

impl BranchContent {
    /// The start and tip of the work, wherever it is now.
    pub fn or_last_seen(self, history: &History) -> Option<(CommitId, CommitId)> {
        match self {
            Self::Holds { start, tip } => Some((start, tip)),
            Self::Lost(_) => {
                history.work().map(|(change, tip)| (change.start.clone(), tip.clone()))
            }
        }
    }
}

/// [`read`], for a task in any folder, against the base that its settings name now.
pub fn read_item(
    repo: &Repo,
    config: &Config,
    item: &Item,
    change: &Change,
) -> Result<BranchContent> {
    let settings = projects::settings_of(config, item);
    let base = settings
        .map_or_else(|| Ok(change.base_name().into()), |it| projects::base_name(repo, it))?;
    read(repo, &item.id, &item.history, change, &base)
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
            Some(name) => format!("its branch {branch} was renamed to {name}"),
            None => format!("its branch {branch} was deleted"),
        }));
    };
    let seen = history.last_seen_tip().unwrap_or(&change.start);
    if tip == *seen {
        let start = change_start::without_merged_work(repo, change, base, change.start.clone())?;
        return Ok(BranchContent::Holds { start, tip });
    }
    let bases = &history.base_names(base);
    let base_tips = change_start::tips_of(repo, bases)?;
    let known: Vec<&CommitId> = history.starts.iter().chain(&base_tips).collect();
    let commits = repo.commits_beyond(&tip, &known)?;
    let start =
        BranchNow { repo, id, history, recorded: change, bases, tip: &tip, commits: &commits }
            .start()?;
    let is_the_tasks = (repo.has_commit(seen) && repo.contains(&tip, seen)?)
        || commits.iter().any(|commit| names_task(commit, id))
        || (!commits.is_empty() && was_rewritten(repo, change, seen, (&start, &tip))?);
    Ok(match is_the_tasks {
        true => BranchContent::Holds {
            start: change_start::without_merged_work(repo, change, base, start)?,
            tip,
        },
        false => BranchContent::Lost(format!("its branch {branch} no longer holds its work")),
    })
}

/// Whether the user has squashed or redone the task's commits under a message of their own: it is
/// the same branch by its reflog, and still changes a file that the task did.
fn was_rewritten(
    repo: &Repo,
    change: &Change,
    seen: &CommitId,
    (start, tip): (&CommitId, &CommitId),
) -> Result<bool> {
    Ok(repo.former_tips(&change.branch)?.contains(seen)
        && change_start::edits_a_file_of(repo, (start, tip), (&change.start, seen))?)
}

/// Brings the journal up to what [`read`] found.
pub fn record(
    repo: &Repo,
    journal: &mut Journal<History>,
    start: &CommitId,
    tip: &CommitId,
) -> Result<()> {
    if let Some(change) = journal.change.clone().filter(|change| change.start != *start) {
        if !repo.contains(tip, start)? {
            // No branch holds a stand-in, so git would prune it.
            repo.flush_commits([start])?;
            commit::save(repo, &change.branch, start)?;
        }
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

/// Keeps a landed task's work after its branch has gone, in case the landing is undone.
pub fn keep_landed(repo: &Repo, id: &TaskId, start: &CommitId, tip: &CommitId) -> Result<()> {
    let [tip_ref, start_ref] = landed_refs(id);
    repo.keep(&tip_ref, tip)?;
    // A stand-in is not in the tip's history.
    if repo.has_commit(start) && !repo.contains(tip, start)? {
        repo.flush_commits([start])?;
        repo.keep(&start_ref, start)?;
    }
    Ok(())
}

pub fn forget_landed(repo: &Repo, id: &TaskId) -> Result<()> {
    landed_refs(id).iter().try_for_each(|name| repo.forget(name))
}

fn landed_refs(id: &TaskId) -> [String; 2] {
    ["landed", "landed-start"].map(|folder| format!("{folder}/{}", id.branch()))
}

pub fn missing(id: &TaskId) -> Error {
    Error::usage(format!("{id} has no branch")).hint(format!("cq show {}", id.argument()))
}
