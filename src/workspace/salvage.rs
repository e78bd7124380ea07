//! Saving what an interrupted run left in a slot, before anything can clean it away.

use std::path::Path;

use super::commit::{self, TaskBranch};
use crate::domain::config::Config;
use crate::domain::history::History;
use crate::domain::task::{State, TaskId};
use crate::error::{Context, Error, Result};
use crate::queue::projects;
use crate::system::git::{Repo, Worktree};
use crate::system::store::Home;
use crate::system::store::slots::{self, Occupant, SlotRecord};

/// Salvages every slot that agents work in. One that cannot be saved stays as it is, and is named.
pub fn all_slots(home: &Home, config: &Config) -> Result<Vec<String>> {
    let mut notes = Vec::new();
    for found in home.slots()?.iter().filter(|found| slots::work_lane(&found.path).is_some()) {
        let saved = slot(home, config, &found.project, &found.path);
        notes.extend(saved.unwrap_or_else(|error| Some(error.with_remedy())));
    }
    Ok(notes)
}

/// Puts the slot's work on its task's branch if that can take it, and otherwise under a ref. Says
/// what it did, if the user should know.
pub fn slot(home: &Home, config: &Config, project: &str, path: &Path) -> Result<Option<String>> {
    let record = SlotRecord::read(path)?;
    if !record.may_hold_work() {
        return Ok(None);
    }
    let whose = record.occupant.as_ref().map_or("a task".into(), |it| it.task.to_string());
    let note = match path.exists() {
        true => save(home, config, project, path)
            .context(|| format!("cannot save the work of {whose} in {}", path.display()))?,
        false => None,
    };
    // The agent may have changed what setup made, so that is not used again.
    SlotRecord { is_building: record.is_building, ..SlotRecord::default() }.write(path)?;
    Ok(note)
}

fn save(home: &Home, config: &Config, project: &str, path: &Path) -> Result<Option<String>> {
    let repo = open_repository(config, project, path)?;
    let slot = Worktree::open(&repo, path)?;
    // Whoever held the slot until now may have saved its work.
    let occupant = match SlotRecord::read(path)? {
        SlotRecord { occupant: Some(occupant), .. } => occupant,
        SlotRecord { is_damaged: true, .. } => guess_occupant(home, config, project, &repo, &slot)?,
        SlotRecord { .. } => return Ok(None),
    };
    let (id, mut journal) = (&occupant.task, home.journal(&occupant.task)?);
    let began_at = occupant.commit.clone().or(journal.last_seen_tip().cloned()).or(slot.commit()?);
    if slot.is_new() && !began_at.as_ref().map_or(Ok(false), |it| slot.assume_commit(it))? {
        return Ok(None);
    }
    // The crash may have been a power cut.
    repo.remove_empty_objects()?;
    let who = repo.preflight()?;
    let takes_it = match &journal.change {
        Some(change) => journal.is_open() && repo.checked_out_at(&change.branch)?.is_none(),
        None => false,
    };
    let mut note = None;
    if takes_it {
        TaskBranch { repo: &repo, who: &who, id, journal: &mut journal }
            .commit_slot(&slot, &occupant, None)?;
    } else {
        let tree = commit::snapshot(&repo, &slot, &occupant)?.tree;
        let parent = began_at.filter(|commit| repo.has_commit(commit));
        if parent.as_ref().map(|commit| repo.tree_of(commit)).transpose()?.as_ref() != Some(&tree) {
            let message = format!("Unsaved work of {id}\n");
            let saved =
                repo.commit(&who.unsigned(), &tree, parent.as_ref().as_slice(), &message)?;
            let name = commit::save(&repo, &id.branch(), &saved.id)?;
            note = Some(format!("unsaved work of {id} was kept as {name}"));
        }
    }
    slot.detach().map(|()| note)
}

/// The project knows where the repository is now, if it has moved.
fn open_repository(config: &Config, project: &str, slot: &Path) -> Result<Repo> {
    match (config.projects.get(project), SlotRecord::read(slot)?.occupant) {
        (Some(project), _) => projects::open(project),
        (None, Some(occupant)) => Repo::open(&occupant.repository),
        (None, None) => Err(Error::failed(format!("there is no project called {project}"))),
    }
}

/// For a slot whose record is damaged. Its HEAD is on the branch of the task that was using it.
fn guess_occupant(
    home: &Home,
    config: &Config,
    project: &str,
    repo: &Repo,
    slot: &Worktree,
) -> Result<Occupant> {
    let (branch, lane) = (slot.branch()?, slots::work_lane(slot.path()));
    let was_here = |history: History| {
        let ran_here = |start: &crate::domain::event::Start| {
            start.project.as_deref() == Some(project) && Some(start.lane) == lane
        };
        history.start.as_ref().is_some_and(ran_here) && history.change.map(|it| it.branch) == branch
    };
    let mut task = None;
    for state in [State::Doing, State::Todo, State::Failed] {
        for file in home.list(state)?.tasks {
            if task.is_none() && branch.is_some() && was_here(home.history(&file.id)?) {
                task = Some(file.id);
            }
        }
    }
    let settings = config.projects.get(project).map_or(&config.defaults, |it| &it.settings);
    Ok(Occupant {
        task: task.unwrap_or_else(|| TaskId::new("unknown-task").expect("it is a plain word")),
        repository: repo.root().to_owned(),
        commit: None,
        cache: settings.cache.clone(),
        // What setup made cannot be told from the agent's files now, so all of it is saved.
        provided: Vec::new(),
        watched: Default::default(),
        rewritten: None,
    })
}
