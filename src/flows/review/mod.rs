//! The morning: what awaits the user, and what they can do with it.

mod bench;
mod chat;
mod land;
mod outside;
mod pile;
mod send_back;
pub mod trial;

pub use chat::{Chatted, chat, has_conversation};
pub use land::{Advance, Landing, Obstacle, Refused, Selection, land};
pub use outside::{Fetch, notice_merges};
pub use send_back::{discard, retry};

use super::stack::Piece;
use super::{board, checkout, projects, site};
use crate::domain::config::Config;
use crate::domain::outcome::Outcome;
use crate::domain::task::{State, TaskKind};
use crate::domain::view::TaskView;
pub use crate::domain::view::diff::Diff;
use crate::error::Result;
use crate::system::store::{Home, QueueFile};

/// What `cq review` goes through: failed and blocked tasks, reviews, passes, then drafts. A task
/// that the trial merge left out says so in its notes.
pub fn awaiting(home: &Home, config: &Config) -> Result<Vec<TaskView>> {
    notice_merges(home, config, Fetch::No)?;
    let mut tasks = board::finished(home, config, &[State::Failed, State::Done, State::Draft])?;
    tasks.retain(|task| urgency(task).is_some());
    tasks.sort_by_key(urgency);
    for left_out in trial::clashes(home)? {
        if let Some(task) = tasks.iter_mut().find(|task| task.id == left_out.id) {
            task.notes.push(format!("in the trial merge it {}", left_out.cause("the base")));
            task.output = task.output.take().or(left_out.detail);
        }
    }
    Ok(tasks)
}

/// Lower comes first; `None` if the task does not need the user.
pub fn urgency(task: &TaskView) -> Option<u8> {
    match (task.state, task.outcome) {
        (State::Draft, _) => Some(3),
        (_, Some(Outcome::Blocked | Outcome::Fail)) => Some(0),
        (_, Some(Outcome::Review)) => Some(1),
        (_, Some(Outcome::Pass)) => {
            (task.kind == TaskKind::Change && task.branch.is_some()).then_some(2)
        }
        (_, Some(Outcome::Canceled | Outcome::Discarded) | None) => None,
    }
}

/// A task's own change as its branch has it now, with what the checks flagged first.
pub fn diff(home: &Home, config: &Config, file: &QueueFile) -> Result<Diff> {
    let item = board::load(home, config, file)?;
    let (repo, _) = checkout::work(config, &file.id, &item.history)?;
    let piece = Piece::of(home, &repo, &file.id)?.ok_or_else(|| checkout::no_branch(&file.id))?;
    let settings = item.resolved.as_ref().map_or(&config.defaults, |resolved| &resolved.settings);
    // A base that is gone takes nothing from what the task changed.
    let start = match projects::base(&repo, settings) {
        Ok(base) if !repo.contains(&base.commit, &piece.tip)? => {
            piece.start(&repo, &base.commit)?
        }
        Ok(_) | Err(_) => piece.change.start.clone(),
    };
    let patch = repo.patch(&start, &piece.tip)?;
    let findings = item.history.verdict.map(|verdict| verdict.findings).unwrap_or_default();
    let patch = site::secrets(config, settings).redact(&patch);
    Ok(Diff::new(file.id.clone(), (start, piece.tip), &patch, &findings))
}
