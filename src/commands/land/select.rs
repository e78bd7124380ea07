//! Finding the tasks that a landing is about, and checking again those whose verdict no longer holds.

use std::rc::Rc;

use super::{Landing, Obstacle, Refused, Selection, admit};
use crate::attempt;
use crate::changes::merge_verifier::MergeContext;
use crate::changes::settle::{self, Scope};
use crate::changes::stack;
use crate::changes::standing::{FinishedTask, Standings};
use crate::commands::check::Checker;
use crate::domain::event::Verdict;
use crate::domain::outcome::{Finding, Flag, Outcome};
use crate::domain::standing::Standing;
use crate::domain::task::{State, TaskId};
use crate::error::{Error, Result};

/// The selected tasks that are in `done/` with a verdict about what would land. `landing` is told
/// of the others, and `standings` is left up to date.
pub fn checked_tasks(
    context: &MergeContext<'_>,
    standings: &mut Standings<'_>,
    selection: &Selection,
    landing: &mut Landing,
) -> Result<Vec<Rc<FinishedTask>>> {
    let mut tasks = match selection {
        Selection::All => all(standings, landing)?,
        Selection::Named { ids, .. } => named(standings, ids, landing)?,
    };
    tasks.iter().for_each(|task| admit::refuse_unfit(standings, task, landing));
    tasks.retain(|task| !landing.has_decided(task.id()));
    if !tasks.iter().any(|task| task.needs_check()) {
        return Ok(tasks);
    }
    stack::sort_parents_first(&mut tasks);
    let mut checker = Checker::new(context, standings.config);
    for task in tasks.iter().filter(|task| task.needs_check()) {
        check_again(&mut checker, task, landing);
    }
    *standings = Standings::new(standings.home, standings.config);
    let mut checked = Vec::new();
    for id in tasks.iter().map(|task| task.id()) {
        match standings.by_id(id)? {
            _ if landing.has_decided(id) => {}
            Some(task) if task.found.state == State::Done && !task.needs_check() => {
                checked.push(task)
            }
            Some(_) | None => landing.refuse(
                id,
                Obstacle::Blocked,
                "it changed while it was checked; try again".into(),
            ),
        }
    }
    Ok(checked)
}

fn all(standings: &mut Standings<'_>, landing: &mut Landing) -> Result<Vec<Rc<FinishedTask>>> {
    for settled in settle::all(standings, Scope::All)? {
        let Some(task) = standings.by_id(&settled.id)? else { continue };
        match &task.found.standing {
            Standing::Landed(_) => note_landed(&task, landing),
            Standing::Gone(why) => {
                landing.refuse(task.id(), Obstacle::Gone, format!("{why}, so it is rejected"))
            }
            _ => {}
        }
    }
    let mut tasks = standings.in_folder(State::Done)?;
    tasks.retain(|task| task.found.state == State::Done && task.found.work.is_some());
    for task in standings.in_folder(State::Failed)? {
        if attempt::may_pass_unasked(&task) {
            tasks.push(task);
        } else if task.found.standing == Standing::Moved
            && task
                .history()
                .verdict
                .as_ref()
                .is_some_and(|it| !it.outcome.is_usable() && it.outcome != Outcome::Canceled)
        {
            let id = task.id().argument();
            let message =
                format!("its agent never finished it; if you have, `cq land {id}` checks it");
            landing.refuse(task.id(), Obstacle::Review, message);
        }
    }
    Ok(tasks)
}

fn named(
    standings: &mut Standings<'_>,
    ids: &[TaskId],
    landing: &mut Landing,
) -> Result<Vec<Rc<FinishedTask>>> {
    let (home, mut files) = (standings.home, Vec::new());
    for id in ids {
        let file = settle::one(home, standings.config, &home.find(id.as_str())?)?;
        files.extend((!files.contains(&file)).then_some(file));
    }
    let mut tasks = Vec::new();
    for file in files {
        let id = &file.id;
        let refuse = |why: String, command: &str| {
            Err(Error::usage(format!("{id} {why}")).hint(format!("cq {command} {}", id.argument())))
        };
        if !file.state.is_finished() {
            return refuse(format!("is in {}/, so it has nothing to land yet", file.state), "show");
        }
        let task = standings.of(&file)?;
        match (&task.found.standing, &task.found.work) {
            (Standing::Gone(why), _) => return refuse(format!("is rejected: {why}"), "retry"),
            (Standing::Failed, _) => {
                let (why, id) = (
                    format!("{id} is in failed/, and only what has passed can land"),
                    id.argument(),
                );
                return Err(Error::usage(why)
                    .hint(format!("`cq retry {id}`, or `cq check {id}` if the cause has gone")));
            }
            (_, None) => return refuse("changed no files, so it cannot land".into(), "show"),
            (Standing::Landed(_), Some(_)) => note_landed(&task, landing),
            (_, Some(_)) => tasks.push(task),
        }
    }
    Ok(tasks)
}

fn note_landed(task: &FinishedTask, landing: &mut Landing) {
    match task.found.news() {
        Some(news) => {
            landing.refuse(task.id(), Obstacle::Blocked, format!("it has landed already; {news}"))
        }
        None => landing.add_already_landed(task.id()),
    }
}

fn check_again(checker: &mut Checker<'_>, task: &FinishedTask, landing: &mut Landing) {
    let (id, argument) = (task.id(), task.id().argument());
    let verdict = match (checker.check(task), &task.found.clash, &task.place) {
        (Ok(verdict), ..) => verdict,
        (Err(_), Some(clash), Some(place)) => {
            return landing.refuse_clash(&place.base, clash.clone());
        }
        (Err(error), ..) => return landing.refuse(id, Obstacle::Blocked, error.with_remedy()),
    };
    let why = verdict.reason.as_deref().unwrap_or_default().trim_end_matches('.');
    if !verdict.outcome.is_usable() {
        let message = format!("it was checked again, and failed: {why}; `cq retry {argument}`");
        let (id, with, detail) = (id.clone(), Vec::new(), verdict.output);
        landing.add_refused(Refused { id, reason: Obstacle::Failed, with, message, detail });
    } else if verdict.outcome == Outcome::Review
        && has_news(task.history().verdict.as_ref(), &verdict)
    {
        if verdict.flags.contains(&Flag::Secret) {
            return admit::refuse_secret(id, &format!("it was checked again: {why}"), landing);
        }
        let message = format!(
            "it was checked again, and needs a look: {why}; `cq diff {argument}`, then `cq land {argument}`"
        );
        landing.refuse(id, Obstacle::Review, message);
    }
}

/// Whether the new verdict has a flag or a finding that the user has not been shown.
fn has_news(before: Option<&Verdict>, now: &Verdict) -> bool {
    let Some(before) = before.filter(|before| before.outcome == Outcome::Review) else {
        return true;
    };
    let was_shown = |finding: &Finding| {
        before.findings.iter().any(|old| {
            (old.flag, &old.path, &old.message) == (finding.flag, &finding.path, &finding.message)
        })
    };
    !now.flags.iter().all(|flag| before.flags.contains(flag)) || !now.findings.iter().all(was_shown)
}
