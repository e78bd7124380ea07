//! The one way to put work on a task's branch: from an agent's round, a salvaged slot, a chat, or
//! a verify that reformats.

use std::collections::HashSet;

use super::slot::edited_files;
use crate::domain::change::Edit;
use crate::domain::event::Event;
use crate::domain::hand_over;
use crate::domain::history::History;
use crate::domain::object_id::{CommitId, TreeId};
use crate::domain::task::TaskId;
use crate::error::{Error, Result};
use crate::system::git::{Identity, Keep, Merge, Remarks, Repo, WorkSnapshot, Worktree};
use crate::system::store::slots::Occupant;
use crate::system::store::{self, Journal};

/// A task's branch, and the journal that each of its new tips is written to.
pub struct TaskBranch<'a> {
    pub repo: &'a Repo,
    pub who: &'a Identity,
    pub id: &'a TaskId,
    pub journal: &'a mut Journal<History>,
}

/// Files as somebody has left them.
pub struct NewWork<'a> {
    pub snapshot: WorkSnapshot,
    /// The branch's tip when they began.
    pub began_at: &'a CommitId,
    /// A new hand-over for the commit's message.
    pub summary: Option<&'a str>,
    pub made_in: MadeIn<'a>,
}

#[derive(Clone, Copy)]
pub enum MadeIn<'a> {
    Slot(&'a Worktree),
    /// A worktree of the user's that has the branch checked out, and these very files.
    UserWorktree,
    /// No worktree that the branch was ever checked out in.
    Elsewhere,
}

impl TaskBranch<'_> {
    /// Commits what an agent has left in its slot, and gives the branch's tip.
    pub fn commit_slot(
        &mut self,
        slot: &Worktree,
        occupant: &Occupant,
        summary: Option<&str>,
    ) -> Result<CommitId> {
        let last_seen = self.journal.last_seen_tip().cloned().ok_or_else(no_branch)?;
        self.commit(NewWork {
            snapshot: snapshot(self.repo, slot, occupant)?,
            began_at: occupant.commit.as_ref().unwrap_or(&last_seen),
            summary,
            made_in: MadeIn::Slot(slot),
        })
    }

    /// An attempt keeps to one commit, by amending its own. Gives the branch's tip.
    pub fn commit(&mut self, work: NewWork<'_>) -> Result<CommitId> {
        let (repo, change) = (self.repo, self.journal.change.clone().ok_or_else(no_branch)?);
        let WorkSnapshot { mut tree, remarks: Remarks { mut notes, incomplete } } = work.snapshot;
        let found = repo.branch_tip(&change.branch)?;
        let mut tip = work.began_at.clone();
        if let Some(found) = found.as_ref().filter(|found| **found != tip) {
            if self.is_to_be_built_on(found, work.began_at, work.made_in)? {
                let (Merge::Clean { tree: both } | Merge::Conflict { tree: both, .. }) =
                    repo.apply(found, work.began_at, &tree)?;
                (tip, tree) = (found.clone(), both);
            } else if !repo.contains(found, work.began_at)? {
                // Without the sandbox, an agent can put the branch anywhere.
                save(repo, &change.branch, found)?;
            }
        }
        let parent = match self.may_amend(&tip, &change.branch)? {
            true => repo.logged(&tip)?.parents.into_iter().next().unwrap_or(change.start.clone()),
            false => tip.clone(),
        };
        let commit = if tree == repo.tree_of(&parent)? {
            parent.clone()
        } else if work.summary.is_none() && tree == repo.tree_of(&tip)? {
            tip
        } else {
            let made = repo.commit(self.who, &tree, &[&parent], &self.message(work.summary))?;
            notes.extend(made.unsigned.map(|why| format!("the commit is unsigned: {why}")));
            made.id
        };
        notes.into_iter().try_for_each(|text| self.journal.append(Event::Noted { text }))?;
        self.journal.append(Event::Committed {
            commit: commit.clone(),
            own: commit != parent,
            whole: !incomplete,
            diffstat: repo.diffstat(&change.start, &commit)?,
        })?;
        match work.made_in {
            _ if found.as_ref() == Some(&commit) => {}
            MadeIn::UserWorktree => {
                repo.move_branch_in_use(&change.branch, found.as_ref(), &commit)?
            }
            MadeIn::Slot(_) | MadeIn::Elsewhere => {
                repo.move_branch(&change.branch, found.as_ref(), &commit)?
            }
        }
        Ok(commit)
    }

    /// Whether `found`, to which the branch has moved during the work, is a commit of the user's or
    /// of a cq that was killed. An agent's own are left out: the files that it left are all its work.
    fn is_to_be_built_on(
        &self,
        found: &CommitId,
        began_at: &CommitId,
        made_in: MadeIn<'_>,
    ) -> Result<bool> {
        let is_the_agents = match made_in {
            MadeIn::Slot(slot) => slot.has_made(found)?,
            MadeIn::UserWorktree | MadeIn::Elsewhere => false,
        };
        let is_cqs = self.journal.attempt.commits.contains(found);
        Ok(is_cqs || (!is_the_agents && self.repo.contains(found, began_at)?))
    }

    fn may_amend(&self, tip: &CommitId, branch: &str) -> Result<bool> {
        Ok(self.journal.is_open()
            && self.journal.attempt.commits.contains(tip)
            && !self.repo.remote_tips(branch)?.contains(tip))
    }

    fn message(&self, summary: Option<&str>) -> String {
        let title = self.journal.start.as_ref().map_or("", |start| &start.title);
        if self.journal.is_open() {
            hand_over::commit_message(
                self.id,
                title,
                summary.or(self.journal.attempt.summary.as_deref()),
            )
        } else {
            hand_over::commit_message(self.id, &format!("Follow up: {title}"), None)
        }
    }
}

impl<'a> NewWork<'a> {
    /// Work that is whole, and has no hand-over.
    pub fn of(tree: TreeId, began_at: &'a CommitId, made_in: MadeIn<'a>) -> Self {
        let snapshot = WorkSnapshot { tree, remarks: Remarks::default() };
        Self { snapshot, began_at, summary: None, made_in }
    }
}

fn no_branch() -> Error {
    Error::failed("the task has no branch")
}

/// The slot's files, less whatever setup made or rewrote and the agent then left alone.
pub(super) fn snapshot(repo: &Repo, slot: &Worktree, occupant: &Occupant) -> Result<WorkSnapshot> {
    let Occupant { cache, provided, watched, rewritten, .. } = occupant;
    let edited: HashSet<String> = edited_files(slot.path(), watched).into_iter().collect();
    let paths = provided.iter().filter(|path| !edited.contains(*path)).cloned().collect();
    let mut snapshot = slot.snapshot(&Keep { patterns: cache.clone(), paths })?;
    if let Some((checked_out, after_setup)) = rewritten {
        let by_agent = repo.changed_paths(after_setup, &snapshot.tree)?;
        let edits: Vec<Edit> = by_agent.into_iter().map(Edit::Take).collect();
        snapshot.tree = repo.mix_trees(checked_out, &snapshot.tree, &edits)?;
    }
    Ok(snapshot)
}

/// Keeps a commit that `branch` cannot hold or is about to lose, and gives its ref.
pub fn save(repo: &Repo, branch: &str, commit: &CommitId) -> Result<String> {
    let folder = format!("saved/{branch}/");
    if let Some((name, _)) = repo.kept(&folder)?.into_iter().find(|(_, saved)| saved == commit) {
        return Ok(format!("refs/cq/{name}"));
    }
    repo.keep(&format!("{folder}{}-{}", store::stamp(chrono::Utc::now()), &commit[..8]), commit)
}
