//! Moving finished tasks to the folders that their standing says: a merged one to `landed/`, an
//! undone one back to `done/`, and one whose branch is gone to `failed/`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::rc::Rc;

use super::branch;
use super::clean_commits::TaskChange;
use super::standing::{FinishedTask, Standings};
use crate::domain::config::Config;
use crate::domain::event::{Event, Landed};
use crate::domain::object_id::CommitId;
use crate::domain::standing::Standing;
use crate::domain::task::{State, TaskId};
use crate::error::{ErrorKind, Result};
use crate::system::git::Repo;
use crate::system::store::{Home, Moves, QueueFile, cache};
use crate::workspace::{commit, user_worktree};

/// `failed/` only grows, so commands that must stay quick leave it out.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    WithoutFailed,
    All,
}

/// A task that was moved, and why.
pub struct Settled {
    pub id: TaskId,
    pub state: State,
    /// To follow its id, such as `was merged outside cq`.
    pub news: String,
}

/// By project and base branch, commits whose history holds every landing on that branch. While the
/// branch still has them, nothing has been undone and `landed/` need not be read.
type LandedTips = BTreeMap<String, BTreeMap<String, Vec<CommitId>>>;

/// Settles every task. Afterwards `standings` is up to date.
pub fn all(standings: &mut Standings<'_>, scope: Scope) -> Result<Vec<Settled>> {
    let home = standings.home;
    let mut tasks = standings.in_folder(State::Done)?;
    if scope == Scope::All {
        tasks.extend(standings.in_folder(State::Failed)?);
    }
    let lost = lost_tips(standings)?;
    if lost.is_some() {
        tasks.extend(standings.in_folder(State::Landed)?);
    }
    let settled = move_to_their_folders(standings, &tasks)?;
    // Only now may a lost tip be forgotten, and not while git cannot answer for some landed task.
    if let Some(mut lost) = lost {
        let is_unknown = |task: &Rc<FinishedTask>| matches!(&task.found.standing, Standing::Unknown(error) if error.kind != ErrorKind::NoRepository);
        if tasks.iter().filter(|task| task.file.state == State::Landed).any(is_unknown) {
            lost.clear();
        }
        let landed = tasks.iter().filter(|task| task.found.standing.is_landed());
        if let Err(error) = update_landed_tips(home, landed.map(AsRef::as_ref), Some(&lost)) {
            tracing::warn!("{error}");
        }
    }
    Ok(settled)
}

/// Settles one task, and gives its file as it is then. An unfinished one is left as it is.
pub fn one(home: &Home, config: &Config, file: &QueueFile) -> Result<QueueFile> {
    if !file.state.is_finished() {
        return Ok(file.clone());
    }
    these(&mut Standings::new(home, config), std::slice::from_ref(file))?;
    Ok(home.locate(&file.id)?.unwrap_or_else(|| file.clone()))
}

/// Settles these finished tasks. Afterwards `standings` is up to date.
pub fn these(standings: &mut Standings<'_>, files: &[QueueFile]) -> Result<Vec<Settled>> {
    let mut tasks = files.iter().map(|file| standings.of(file)).collect::<Result<Vec<_>>>()?;
    // A parent that was squashed with its child is found only while the child is unsettled.
    let mut pending = Vec::from_iter(tasks.iter().filter(|task| task.is_newly_landed()).cloned());
    while let Some(task) = pending.pop() {
        for id in task.parents() {
            let parent = standings
                .by_id(id)?
                .filter(|it| it.is_newly_landed() && tasks.iter().all(|known| known.id() != id));
            pending.extend(parent.clone());
            tasks.extend(parent);
        }
    }
    move_to_their_folders(standings, &tasks)
}

fn move_to_their_folders(
    standings: &mut Standings<'_>,
    tasks: &[Rc<FinishedTask>],
) -> Result<Vec<Settled>> {
    note_landing(
        standings.home,
        tasks.iter().map(AsRef::as_ref).filter(|task| task.is_newly_landed()),
    )?;
    let mut settled = Vec::new();
    for task in tasks {
        settled.extend(move_to_its_folder(standings.home, task)?);
    }
    if !settled.is_empty() {
        *standings = Standings::new(standings.home, standings.config);
    }
    Ok(settled)
}

fn move_to_its_folder(home: &Home, task: &FinishedTask) -> Result<Option<Settled>> {
    let (history, found) = (task.history(), &task.found);
    let recorded = history.landed.as_ref();
    let is_as_recorded = match &found.standing {
        Standing::Landed(Some(commit)) => {
            recorded.is_some_and(|it| it.commit.as_ref() == Some(commit))
        }
        Standing::Landed(None) | Standing::Unknown(_) => true,
        Standing::Gone(_) => history.gone.is_some(),
        _ => recorded.is_none() && history.gone.is_none(),
    };
    let Some((place, change)) =
        task.change().filter(|_| !is_as_recorded || found.state != task.file.state)
    else {
        return Ok(None);
    };
    let moves = home.lock_moves()?;
    let mut journal = home.journal(task.id())?;
    if task.file.refuse_moved().is_err() || *journal != *history {
        // Another command has dealt with it.
        return Ok(None);
    }
    let news = match &found.standing {
        Standing::Landed(commit) => {
            let landed = match recorded {
                // The landing has been rebased or amended.
                Some(landed) => Landed { commit: commit.clone(), ..landed.clone() },
                None => Landed {
                    how: "merged outside cq".into(),
                    commit: commit.clone(),
                    base: Some(place.base.clone()),
                },
            };
            mark_landed(home, &moves, &task.file, (&place.repo, change), landed)?;
            if task.file.state == State::Landed {
                return Ok(None);
            }
            "was merged outside cq".to_owned()
        }
        Standing::Gone(why) => {
            if place.repo.has_commit(change.tip) {
                commit::save(&place.repo, &change.recorded.branch, change.tip)?;
            }
            moves.transition(&task.file, Event::Gone { reason: why.clone() }, State::Failed)?;
            format!("is rejected: {why}")
        }
        _ => {
            let is_on_branch = found.work.as_ref().is_some_and(|work| work.is_on_branch);
            if !is_on_branch && recorded.is_some() {
                branch::restore(&place.repo, task.id(), &mut journal)?;
            }
            // The file moves first. With only the event, it would seem to have been put there by hand.
            moves.shift(&task.file, found.state)?;
            if !is_as_recorded {
                journal.commit(Event::Reopened)?;
            }
            match recorded {
                Some(_) => {
                    format!("is no longer in {}, so it is back in {}/", place.base, found.state)
                }
                None => format!("is back in {}/", found.state),
            }
        }
    };
    Ok(Some(Settled { id: task.id().clone(), state: found.state, news }))
}

/// Records that the task's change, as given, is in the base. The caller must also call
/// [`note_landing`].
pub fn mark_landed(
    home: &Home,
    moves: &Moves<'_>,
    file: &QueueFile,
    (repo, change): (&Repo, TaskChange<'_>),
    landed: Landed,
) -> Result<()> {
    file.refuse_moved()?;
    let mut journal = home.journal(&file.id)?;
    journal.hold_back();
    if repo.has_commit(change.tip) {
        branch::keep_landed(repo, &file.id, change.start, change.tip)?;
        branch::record(repo, &mut journal, change.start, change.tip)?;
    }
    journal.append(Event::Landed(landed))?;
    journal.release()?;
    moves.shift(file, State::Landed)?;
    if let Err(error) = user_worktree::release(home, repo, &change.recorded.branch) {
        tracing::warn!("{}: {error}", file.id);
    }
    Ok(())
}

/// Call once these tasks are in their base, so that undoing that will be noticed.
pub fn note_landing<'a>(
    home: &Home,
    tasks: impl IntoIterator<Item = &'a FinishedTask>,
) -> Result<()> {
    update_landed_tips(home, tasks, None)
}

/// The [`LandedTips`] that their base no longer has. `None` if there are none, and so nothing to look for.
fn lost_tips(standings: &mut Standings<'_>) -> Result<Option<Vec<CommitId>>> {
    let Some(known) = cache::read::<LandedTips>(&landed_tips_file(standings.home))? else {
        return Ok(Some(Vec::new()));
    };
    let mut lost = Vec::new();
    for (project, bases) in known {
        for (base, commit) in
            bases.iter().flat_map(|(base, all)| all.iter().map(move |it| (base, it)))
        {
            match standings.is_in_base(&project, base, commit) {
                Ok(true) => {}
                // It may be on a drive that is not plugged in.
                Err(error) if error.kind == ErrorKind::NoRepository => {}
                Ok(false) | Err(_) => lost.push(commit.clone()),
            }
        }
    }
    Ok(Some(lost).filter(|lost| !lost.is_empty()))
}

/// Adds the present tips of the bases that `landed` are on. With `lost`, all of `landed/` was read.
fn update_landed_tips<'a>(
    home: &Home,
    landed: impl IntoIterator<Item = &'a FinishedTask>,
    lost: Option<&[CommitId]>,
) -> Result<()> {
    let mut places = BTreeMap::<(&str, &str), &Repo>::new();
    for task in landed {
        let (Some(project), Some(place)) = (task.history().project(), &task.place) else {
            continue;
        };
        let landed_on = task.history().landed.as_ref().and_then(|landed| landed.base.as_deref());
        let made_for = task.history().change.as_ref().map(|change| change.base_name());
        for base in landed_on.into_iter().chain(made_for).chain([place.base.as_str()]) {
            places.insert((project, base), &place.repo);
        }
    }
    if places.is_empty() && lost.is_none() {
        return Ok(());
    }
    let _only_writer = home.lock("landed-tips")?;
    // Without the file, the next look reads all of `landed/` anyway.
    let Some(mut known) =
        cache::read::<LandedTips>(&landed_tips_file(home))?.or(lost.map(|_| LandedTips::new()))
    else {
        return Ok(());
    };
    for commits in known.values_mut().flat_map(BTreeMap::values_mut) {
        commits.retain(|commit| !lost.unwrap_or_default().contains(commit));
    }
    for ((project, base), repo) in places {
        let commits = known.entry(project.into()).or_default().entry(base.into()).or_default();
        let tips: BTreeSet<CommitId> = repo.base_tips(base)?.into_iter().collect();
        commits.retain(|old| !tips.iter().any(|tip| repo.contains(tip, old).unwrap_or(false)));
        commits.extend(tips);
    }
    cache::write(&landed_tips_file(home), &known)
}

fn landed_tips_file(home: &Home) -> PathBuf {
    home.state("landed-tips.json")
}
