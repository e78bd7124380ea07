//! Getting a slot's work onto the task's branch, before anything can clean it away.

use std::path::Path;

use super::Assignment;
use crate::domain::change::Edit;
use crate::domain::event::Event;
use crate::domain::hand_over;
use crate::domain::history::History;
use crate::error::{Context, Error, Result};
use crate::flows::slot::{Name, Occupant, Record};
use crate::flows::stack;
use crate::system::git::{Identity, Keep, Repo, Snapshot, Worktree};
use crate::system::store::{Home, Journal, files};

pub struct Work<'a> {
    pub repo: &'a Repo,
    pub who: &'a Identity,
    pub slot: &'a Worktree,
    pub occupant: &'a Occupant,
}

impl Work<'_> {
    /// One commit per attempt: cq amends its own, and builds on anybody else's. Gives the tip.
    pub fn commit(&self, journal: &mut Journal<History>, summary: Option<&str>) -> Result<String> {
        let repo = self.repo;
        let change =
            journal.change.clone().ok_or_else(|| Error::failed("the task has no branch"))?;
        let Snapshot { tree, notes, incomplete } = self.snapshot()?;
        let found = repo.branch_tip(&change.branch)?;
        let last_seen = journal.tip.as_ref().map_or(&change.start, |(tip, _)| tip).clone();
        // Without the sandbox, an agent can delete the branch or wind it back past its start.
        let tip = match &found {
            Some(tip) if repo.contains(tip, &change.start)? => tip.clone(),
            Some(stray) => self.keep(stray).map(|_| last_seen)?,
            None => last_seen,
        };
        let is_ours = journal.attempt.commits.contains(&tip);
        let parent = if is_ours {
            repo.parent_of(&tip)?.unwrap_or_else(|| change.start.clone())
        } else {
            tip.clone()
        };

        let mut notes = notes;
        let commit = if tree == repo.tree_of(&parent)? {
            parent.clone()
        } else if summary.is_none() && tree == repo.tree_of(&tip)? {
            tip
        } else {
            let title = journal.start.as_ref().map_or("", |start| &start.title);
            let summary = summary.or(journal.attempt.summary.as_deref());
            let made = repo.commit(
                self.who,
                &tree,
                &[&parent],
                &hand_over::commit_message(&self.occupant.task, title, summary),
            )?;
            notes.extend(made.unsigned.map(|why| format!("the commit is unsigned: {why}")));
            made.id
        };
        notes.into_iter().try_for_each(|text| journal.append(Event::Noted { text }))?;
        let diffstat = repo.diffstat(&change.start, &commit)?;
        journal.append(Event::Committed {
            commit: commit.clone(),
            own: commit != parent,
            whole: !incomplete,
            diffstat,
        })?;
        if found.as_ref() != Some(&commit) {
            repo.move_branch(&change.branch, found.as_deref(), &commit)?;
        }
        Ok(commit)
    }

    /// The slot's files, less whatever setup made or rewrote.
    fn snapshot(&self) -> Result<Snapshot> {
        let Occupant { cache, provided, rewritten, .. } = self.occupant;
        let mut snapshot =
            self.slot.snapshot(&Keep { patterns: cache.clone(), paths: provided.clone() })?;
        if let Some((checked_out, after_setup)) = rewritten {
            let edited = self.repo.changes(after_setup, &snapshot.tree)?;
            let edits: Vec<Edit> = edited.into_iter().map(|file| Edit::Take(file.path)).collect();
            snapshot.tree = self.repo.graft(checked_out, &snapshot.tree, &edits)?;
        }
        Ok(snapshot)
    }

    fn keep(&self, commit: &str) -> Result<String> {
        stack::save(self.repo, &self.occupant.task.branch(), commit)
    }
}

/// Saves what an interrupted run left in a slot: on its task's branch if that can take it, and
/// otherwise under a ref. Says what it did, if the user should know.
pub fn salvage(home: &Home, path: &Path) -> Result<Option<String>> {
    let mut record = Record::read(path)?;
    let Some(occupant) = record.occupant.take() else { return Ok(None) };
    let id = &occupant.task;
    let saving = || {
        if !path.exists() {
            return Ok(None);
        }
        let repo = Repo::open(&occupant.repository)?;
        let slot = Worktree::open(&repo, path)?;
        if slot.is_new() {
            return Ok(None);
        }
        let work = Work { repo: &repo, who: &repo.preflight()?, slot: &slot, occupant: &occupant };
        let mut journal = home.journal(id)?;
        let is_free = |branch| repo.checked_out_at(branch).map(|checkout| checkout.is_none());
        let takes_it = journal.is_open()
            && journal.change.as_ref().map(|change| is_free(&change.branch)).transpose()?
                == Some(true);
        let note = if takes_it {
            work.commit(&mut journal, None).map(|_| None)?
        } else {
            let start = journal.change.as_ref().map(|change| change.start.as_str());
            let saved = repo.commit(
                &work.who.unsigned(),
                &work.snapshot()?.tree,
                start.as_slice(),
                &format!("Unsaved work of {id}\n"),
            )?;
            Some(format!("unsaved work of {id} was kept as {}", work.keep(&saved.id)?))
        };
        slot.detach()?;
        Ok::<_, Error>(note)
    };
    let note =
        saving().context(|| format!("cannot save the work of {id} in {}", path.display()))?;
    record.write(path)?;
    Ok(note)
}

/// Salvages every work slot. A slot that cannot be saved stays as it is, and is named.
pub fn salvage_all(home: &Home) -> Result<Vec<String>> {
    let mut notes = Vec::new();
    for project in files::names(&home.worktrees())?
        .into_iter()
        .map(|name| home.worktrees().join(name))
        .filter(|path| path.is_dir())
    {
        for name in files::names(&project)? {
            if let Some(slot) = name.strip_suffix(".json").filter(|slot| slot.starts_with("work-"))
            {
                notes.extend(
                    salvage(home, &project.join(slot))
                        .unwrap_or_else(|error| Some(error.with_remedy())),
                );
            }
        }
    }
    Ok(notes)
}

pub(super) fn salvage_lane(job: &Assignment) -> Result<()> {
    let slot = job
        .claim
        .project
        .as_ref()
        .map(|project| Name::Work(job.claim.lane).path(&job.home, project));
    let note = slot.map(|slot| salvage(&job.home, &slot)).transpose()?.flatten();
    note.map_or(Ok(()), |text| job.home.record(&job.item.id, Event::Noted { text }))
}
