//! Undoing a landing. It moves only the base, and only if that is still where the landing left it.

use serde::Serialize;

use super::record::LandingRecord;
use crate::changes::settle;
use crate::changes::standing::Standings;
use crate::domain::config::Config;
use crate::domain::object_id::CommitId;
use crate::domain::task::{State, TaskId};
use crate::domain::text;
use crate::error::{Error, ErrorKind, Result};
use crate::queue::projects;
use crate::system::git::Repo;
use crate::system::store::Home;

#[derive(Debug, Serialize)]
pub struct Undone {
    /// The landing's name.
    pub id: String,
    pub project: String,
    pub branch: String,
    pub from: CommitId,
    pub to: CommitId,
    /// Those that await the user again.
    pub tasks: Vec<TaskId>,
    /// The ref that keeps the landed commits, if some task has since been removed or started over.
    pub kept: Option<String>,
}

/// `name` is a landing's, or that of a task in it. With none, it is the latest landing.
pub fn undo(home: &Home, config: &Config, name: Option<&str>) -> Result<Undone> {
    let _alone = home.lock("landing")?;
    let all = LandingRecord::all(home)?;
    let (id, record) = find(home, &all, name)?;
    if record.is_undone {
        return Err(Error::failed(format!("the landing {id} has been undone already")));
    }
    let repo = projects::open(config.project(&record.project).map_err(Error::usage)?)?;
    let mut record = record.clone();
    if repo.branch_tip(&record.branch)?.is_none()
        && let Some(name) = repo.renamed_to(&record.branch)?
    {
        record.branch = name;
    }
    let record = &record;
    refuse_built_on(&repo, record, &all)?;
    refuse_pushed(&repo, record)?;

    let (mut standings, mut files) = (Standings::new(home, config), Vec::new());
    for task in &record.tasks {
        let task = standings.by_id(task)?.filter(|task| task.found.standing.is_landed());
        let can_return = task
            .as_ref()
            .and_then(|task| task.change())
            .is_some_and(|(_, it)| repo.has_commit(it.tip));
        files.extend(task.filter(|_| can_return).map(|task| task.file.clone()));
    }
    let is_any_lost = files.len() < record.tasks.len();
    let kept = is_any_lost.then(|| repo.keep(&format!("undone/{id}"), &record.to)).transpose()?;
    repo.rewind(&record.branch, &record.to, &record.from)?;
    LandingRecord { is_undone: true, ..record.clone() }.write(home, id)?;

    settle::these(&mut Standings::new(home, config), &files)?;
    let is_back = |id: &TaskId| !home.task_file(State::Landed, id).path.exists();
    let LandingRecord { project, branch, from, to, .. } = record.clone();
    let tasks = files.into_iter().map(|file| file.id).filter(is_back).collect();
    Ok(Undone { id: id.clone(), project, branch, from: to, to: from, tasks, kept })
}

fn find<'a>(
    home: &Home,
    all: &'a [(String, LandingRecord)],
    name: Option<&str>,
) -> Result<&'a (String, LandingRecord)> {
    let missing = |message: String| Error::new(ErrorKind::NotFound, message);
    let Some(name) = name else {
        return all
            .iter()
            .find(|(_, record)| !record.is_undone)
            .ok_or_else(|| missing("there is no landing to undo".into()));
    };
    if let Some(named) = all.iter().find(|(id, _)| id == name) {
        return Ok(named);
    }
    let id = match home.find(name) {
        Err(error) if error.kind == ErrorKind::NotFound => {
            return Err(missing(format!(
                "no landing or task is called `{}`",
                text::one_line(name, 100)
            )));
        }
        found => found?.id,
    };
    let with_task = all.iter().find(|(_, record)| record.tasks.contains(&id));
    with_task.ok_or_else(|| {
        missing(format!("cq has no landing of {id} on record"))
            .hint(format!("cq show {}", id.argument()))
    })
}

fn refuse_built_on(
    repo: &Repo,
    record: &LandingRecord,
    all: &[(String, LandingRecord)],
) -> Result<()> {
    let LandingRecord { branch, to, .. } = record;
    let tip = repo
        .branch_tip(branch)?
        .ok_or_else(|| Error::failed(format!("there is no longer a branch {branch}")))?;
    if tip == *to {
        return Ok(());
    }
    if !repo.has_commit(to) || !repo.contains(&tip, to)? {
        return Err(Error::failed(format!(
            "{branch} no longer has that landing's commit {}, so nothing was changed",
            to.short()
        ))
        .hint("if it was rebased, revert it with git; `cq undo TASK` names another landing"));
    }
    let is_on_top = |(_, later): &&(String, LandingRecord)| {
        !later.is_undone
            && (&later.project, &later.branch, &later.to) == (&record.project, branch, &tip)
    };
    let hint = match all.iter().find(is_on_top) {
        Some((later, _)) => format!("undo the later landing first: cq undo {later}"),
        None => how_to_revert(record),
    };
    Err(Error::failed(format!(
        "{branch} has gained commits since that landing, so nothing was changed"
    ))
    .hint(hint))
}

/// Moving the branch back would not take the commits off the remote, and a pull would return them.
fn refuse_pushed(repo: &Repo, record: &LandingRecord) -> Result<()> {
    let Some(first) = repo.commits_beyond(&record.to, &[&record.onto])?.into_iter().next() else {
        return Ok(());
    };
    // A task's own branch can be at the very commit that landed.
    for (name, tip) in repo.remote_branches()?.iter().filter(|(name, _)| !name.contains("/auto/")) {
        if repo.contains(tip, &first.id)? {
            return Err(Error::failed(format!(
                "that landing is in {name}, so nothing was changed"
            ))
            .hint(how_to_revert(record)));
        }
    }
    Ok(())
}

fn how_to_revert(LandingRecord { branch, onto, to, .. }: &LandingRecord) -> String {
    format!(
        "to take its changes out with new commits, on {branch}: git revert {}..{}",
        onto.short(),
        to.short()
    )
}
