//! The morning: what awaits the user, and what each task changed.

use crate::changes::branch;
use crate::changes::settle::{self, Scope};
use crate::changes::standing::Standings;
use crate::domain::config::Config;

use crate::domain::outcome::Outcome;
use crate::domain::standing::Standing;
use crate::domain::task::{State, TaskKind};
use crate::domain::view::TaskView;
use crate::domain::view::diff::Diff;
use crate::error::{Error, Result};
use crate::queue::{board, overview, projects, secrets};
use crate::system::git::Repo;
use crate::system::store::{Home, QueueFile};

use super::tasks;

/// What `cq review` goes through: failed and blocked tasks, reviews, passes, then drafts.
pub fn awaiting(home: &Home, config: &Config) -> Result<Vec<TaskView>> {
    let mut standings = Standings::new(home, config);
    settle::all(&mut standings, Scope::All)?;
    let mut tasks = tasks::finished(&mut standings, &[State::Failed, State::Done])?;
    let mut drafts = home.list(State::Draft)?.tasks;
    drafts.sort_by(|a, b| a.id.cmp(&b.id));
    for draft in drafts {
        tasks.push(overview::view(&board::load(home, config, &draft)?, None));
    }
    tasks.retain(|task| urgency(task).is_some());
    tasks.sort_by_key(urgency);
    for task in &mut tasks {
        task.output = task.output.take().or(task.clash.as_ref().and_then(|it| it.detail.clone()));
    }
    Ok(tasks)
}

/// Lower comes first; `None` if the task does not need the user.
pub fn urgency(task: &TaskView) -> Option<u8> {
    match (task.state, task.outcome) {
        (State::Draft, _) => Some(3),
        (State::Landed, _) => None,
        (_, Some(Outcome::Blocked | Outcome::Fail)) => Some(0),
        (_, Some(Outcome::Review)) => Some(1),
        (State::Done, Some(Outcome::Pass)) => {
            (task.kind == TaskKind::Change && task.branch.is_some()).then_some(2)
        }
        (_, None) if task.needs_check() => Some(1),
        (_, Some(Outcome::Pass | Outcome::Canceled | Outcome::Discarded) | None) => None,
    }
}

/// A task's own change as its branch has it now, with what the checks flagged first.
pub fn diff(home: &Home, config: &Config, file: &QueueFile) -> Result<Diff> {
    let item = board::load(home, config, file)?;
    let (change, _) = item.history.work().ok_or_else(|| branch::missing(&file.id))?;
    let repo = Repo::open(&projects::repository_path(config, &item.history, change))?;
    let finished =
        file.state.is_finished().then(|| Standings::new(home, config).of(file)).transpose()?;
    let (start, tip) = match finished.as_ref().and_then(|task| task.found.work.clone()) {
        Some(work) => (work.start, work.tip),
        None => branch::read_item(&repo, config, &item, change)?
            .or_last_seen(&item.history)
            .expect("it has work"),
    };
    let is_current = finished.is_some_and(|task| task.found.standing != Standing::Moved);
    let findings =
        item.history.verdict.as_ref().filter(|_| is_current).map_or(&[][..], |it| &it.findings);
    if !repo.has_commit(&tip) {
        let message = format!("{}: its branch is gone, and git has pruned its commits", file.id);
        return Err(Error::failed(message).hint(format!("cq retry {}", file.id.argument())));
    }
    let settings = item.resolved.as_ref().map_or(&config.defaults, |resolved| &resolved.settings);
    let patch = repo.patch(&start, &tip)?;
    let patch = secrets::known(config, settings).redact(&patch);
    Ok(Diff::new(file.id.clone(), (start, tip), &patch, findings))
}
