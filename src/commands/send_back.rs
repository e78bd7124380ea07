//! Retrying and discarding. Neither drops a commit: that is left to `gc`.

use crate::changes::branch::{self, BranchContent};
use crate::changes::settle;
use crate::changes::standing::Standings;
use crate::domain::config::Config;
use crate::domain::event::{Change, Event, Retry, Verdict};

use crate::domain::outcome::Outcome;
use crate::domain::task::{State, TaskId};
use crate::domain::text;
use crate::domain::view::Item;
use crate::error::{Error, Result};
use crate::queue::{board, projects, tasks};
use crate::system::git::Repo;
use crate::system::store::{Home, QueueFile};
use crate::workspace::{commit, user_worktree};

/// Ends a finished task as discarded. Its branch stays, and whatever is built on it is held.
pub fn discard(home: &Home, config: &Config, file: &QueueFile) -> Result<QueueFile> {
    tasks::refuse_running(file, "it cannot be discarded")?;
    let file = &settle::one(home, config, file)?;
    let history = home.history(&file.id)?;
    match file.state {
        State::Done | State::Failed => {}
        State::Todo if history.attempts > 0 => {}
        State::Landed => {
            return Err(refusal(file, "has landed; undo that, or revert it with git", "undo"));
        }
        State::Draft | State::Todo | State::Doing | State::Recurring => {
            return Err(refusal(file, "has no work to discard", "rm"));
        }
    }
    let verdict = Verdict::because(Outcome::Discarded, "you discarded it");
    let discarded = home.transition(file, Event::Ended(verdict), State::Failed)?;
    // A task can be discarded even if its repository is gone.
    if let Some((change, _)) = history.work()
        && let Ok(repo) = Repo::open(&projects::repository_path(config, &history, change))
    {
        user_worktree::release(home, &repo, &change.branch)?;
    }
    Ok(discarded)
}

/// Queues a finished task again: on its branch and in its conversation, unless `fresh`.
pub fn retry(home: &Home, config: &Config, file: &QueueFile, retry: Retry) -> Result<QueueFile> {
    tasks::refuse_running(file, "it cannot be retried")?;
    let file = &settle::one(home, config, file)?;
    let (id, item) = (&file.id, board::load(home, config, file)?);
    let history = &item.history;
    match file.state {
        State::Done | State::Failed => {}
        // It has not started again yet, so what was asked can still change.
        State::Todo if history.verdict.is_some() => {}
        State::Landed if retry.fresh => {}
        State::Landed => return Err(refusal(file, "has landed", "retry --fresh")),
        State::Draft => return Err(refusal(file, "is a draft", "approve")),
        State::Todo | State::Doing | State::Recurring => {
            return Err(refusal(file, "is queued already", "run"));
        }
    }
    let asked = history.retry.clone().unwrap_or_default();
    let note = retry.note.filter(|note| !note.trim().is_empty()).or(asked.note);
    let mut retry = Retry { note, fresh: retry.fresh || asked.fresh };
    if let Some((change, _)) = history.work() {
        let repo = Repo::open(&projects::repository_path(config, history, change))?;
        user_worktree::refuse_edited(home, &repo, &change.branch)?;
        user_worktree::release(home, &repo, &change.branch)?;
        if retry.fresh {
            set_aside(&repo, config, &item, change)?;
        } else if let Some(clash) = clash_with_base(home, config, id)? {
            retry.note = Some(retry.note.map_or(clash.clone(), |own| format!("{own}\n\n{clash}")));
        }
    }
    home.transition(file, Event::Retried(retry), State::Todo)
}

fn refusal(file: &QueueFile, why: &str, command: &str) -> Error {
    Error::usage(format!("{} {why}", file.id)).hint(format!("cq {command} {}", file.id.argument()))
}

/// Keeps the work under `refs/cq/saved/`, and frees the branch's name unless others know it.
fn set_aside(repo: &Repo, config: &Config, item: &Item, change: &Change) -> Result<()> {
    let (id, history, branch) = (&item.id, &item.history, &change.branch);
    match branch::read_item(repo, config, item, change)? {
        BranchContent::Holds { tip, .. } => {
            commit::save(repo, branch, &tip)?;
            if history.pushed.is_none() && repo.checked_out_at(branch)?.is_none() {
                repo.delete_branch(branch, &tip)?;
            }
        }
        // Any branch of that name is the user's now.
        BranchContent::Lost(_) => {
            let last_seen = history.last_seen_tip().filter(|tip| repo.has_commit(tip));
            last_seen.map(|tip| commit::save(repo, branch, tip)).transpose()?;
        }
    }
    branch::forget_landed(repo, id)
}

/// What to tell the agent of a clash, once all that the task clashed with is in the base.
fn clash_with_base(home: &Home, config: &Config, id: &TaskId) -> Result<Option<String>> {
    let Some(task) = Standings::new(home, config).by_id(id)? else { return Ok(None) };
    let Some(now) = &task.found.clash else { return Ok(None) };
    // The record names the tasks, which have become part of the base since.
    let recorded =
        task.history().clash.as_ref().map(|it| &it.left_out).filter(|it| it.reason == now.reason);
    let (Some(recorded), Some(detail), true) = (recorded, &now.detail, now.with.is_empty()) else {
        return Ok(None);
    };
    let (cause, detail) = (recorded.cause("the base"), text::fenced("text", detail));
    Ok(Some(format!("This change {cause}, which it is now on top of. Make both work.\n\n{detail}")))
}
