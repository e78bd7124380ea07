//! Retrying and discarding. Neither drops a commit: that is left to `gc`.

use super::trial;
use crate::domain::config::Config;
use crate::domain::event::{Event, Retry, Verdict};
use crate::domain::history::History;
use crate::domain::outcome::Outcome;
use crate::domain::task::{State, TaskId};
use crate::domain::text;
use crate::error::{Error, Result};
use crate::flows::{checkout, tasks};
use crate::system::git::Repo;
use crate::system::store::{Home, QueueFile};

/// Ends a finished task as discarded. Its branch stays, and whatever is built on it is held.
pub fn discard(home: &Home, config: &Config, file: &QueueFile) -> Result<QueueFile> {
    tasks::refuse_running(file, "it cannot be discarded")?;
    let (id, history) = (&file.id, home.history(&file.id)?);
    match file.state {
        State::Done | State::Failed => {}
        State::Todo if history.attempts > 0 => {}
        State::Landed => return Err(refusal(file, "has landed; revert it with git", "show")),
        State::Draft | State::Todo | State::Doing | State::Recurring => {
            return Err(refusal(file, "has no work to discard", "rm"));
        }
    }
    let verdict = Verdict::because(Outcome::Discarded, "you discarded it");
    let discarded = home.transition(file, Event::Ended(verdict), State::Failed)?;
    // A task can be discarded even if its repository is gone.
    if let Ok((repo, change)) = checkout::work(config, id, &history) {
        checkout::release(home, &repo, &change.branch)?;
    }
    Ok(discarded)
}

/// Queues a finished task again: on its branch and in its conversation, unless `fresh`.
pub fn retry(home: &Home, config: &Config, file: &QueueFile, retry: Retry) -> Result<QueueFile> {
    tasks::refuse_running(file, "it cannot be retried")?;
    let (id, history) = (&file.id, home.history(&file.id)?);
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
    if history.work().is_some() {
        let (repo, change) = checkout::work(config, id, &history)?;
        checkout::refuse_edited(home, &repo, &change.branch)?;
        checkout::release(home, &repo, &change.branch)?;
        if retry.fresh {
            set_aside(&repo, &change.branch, &history)?;
        } else if let Some(clash) = clash_with_base(home, id)? {
            retry.note = Some(retry.note.map_or(clash.clone(), |own| format!("{own}\n\n{clash}")));
        }
    }
    home.transition(file, Event::Retried(retry), State::Todo)
}

fn refusal(file: &QueueFile, why: &str, command: &str) -> Error {
    Error::usage(format!("{} {why}", file.id)).hint(format!("cq {command} {}", file.id.argument()))
}

/// Keeps the tip under `refs/cq/saved/`, and frees the branch's name unless others know it.
fn set_aside(repo: &Repo, branch: &str, history: &History) -> Result<()> {
    let Some(tip) = repo.branch_tip(branch)? else { return Ok(()) };
    crate::flows::stack::save(repo, branch, &tip)?;
    if history.pushed.is_none() && repo.checked_out_at(branch)?.is_none() {
        repo.delete_branch(branch)?;
    }
    Ok(())
}

/// What the trial merge saw, once all that the task clashes with is in the base that it will get.
fn clash_with_base(home: &Home, id: &TaskId) -> Result<Option<String>> {
    let has_landed = |other: &TaskId| home.task_file(State::Landed, other).path.exists();
    let clash = trial::clashes(home)?.into_iter().find(|clash| clash.id == *id);
    Ok(clash.filter(|clash| clash.with.iter().all(has_landed)).and_then(|clash| {
        let (cause, detail) = (clash.cause("the base"), text::fenced("text", &clash.detail?));
        Some(format!("This change {cause}, which it is now on top of. Make both work.\n\n{detail}"))
    }))
}
