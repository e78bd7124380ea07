//! Keeping a task's branch and its twin on the remote in step. Neither side's commits are ever
//! overwritten.

use super::origin::{Origin, Origins};
use super::outgoing;
use crate::changes::branch::{self, BranchContent};
use crate::changes::clean_commits::{KEEPS_PUBLISHED, TaskChange};
use crate::domain::event::{Change, Event};
use crate::domain::object_id::CommitId;
use crate::domain::text;
use crate::domain::view::Item;
use crate::error::{Error, Result};
use crate::system::git::{Merge, Remote};
use crate::system::store::Home;
use crate::workspace::commit;

/// A task's branch as it is here, and the remote that it is published on.
pub struct PublishedBranch<'a> {
    home: &'a Home,
    origin: &'a Origin<'a>,
    item: &'a Item,
    recorded: &'a Change,
    pub remote: Remote,
    start: CommitId,
    pub tip: CommitId,
    /// False if the user has deleted it here, so that only the journal follows its tip.
    is_here: bool,
}

impl<'a> PublishedBranch<'a> {
    pub fn read(origins: &Origins<'a>, origin: &'a Origin<'a>, item: &'a Item) -> Result<Self> {
        let home = origins.home;
        let (repo, history) = (&origin.repo, &item.history);
        let elsewhere = || Error::usage(format!("{} was made in another repository", item.id));
        let (recorded, _) = history.work().ok_or_else(elsewhere)?;
        let content = branch::read_item(repo, origins.config, item, recorded)?;
        let is_here = matches!(content, BranchContent::Holds { .. });
        let (start, tip) = content.or_last_seen(history).ok_or_else(elsewhere)?;
        let remote = origin.push_remote(item, &recorded.branch)?;
        Ok(Self { home, origin, item, recorded, remote, start, tip, is_here })
    }

    pub fn change(&self) -> TaskChange<'_> {
        let Self { item, recorded, start, tip, .. } = self;
        TaskChange { id: &item.id, history: &item.history, recorded, start, tip }
    }

    /// Brings the remote up to the task's tip, and gives the branch's name there.
    pub fn push(&mut self) -> Result<String> {
        let (home, origin) = (self.home, self.origin);
        if self.is_here && outgoing::has_hazard_in_history(home, origin, &self.change())? {
            self.tip = self.change().tidy_branch(&origin.repo, &origin.repo.preflight()?)?;
            self.record_tip()?;
        }
        outgoing::check(home, origin, &self.change())?;
        let (name, theirs) = self.twin()?;
        if let Some(theirs) = &theirs {
            self.take_in(theirs)?;
        }
        if theirs.as_ref() != Some(&self.tip) {
            origin.repo.push(&self.remote.name, &self.tip, &name)?;
        }
        self.record_push(&self.tip, &name).map(|()| name)
    }

    /// Takes in what others have pushed, and sends nothing. Says whether the two are now the same.
    pub fn pull(&mut self) -> Result<bool> {
        let (name, Some(theirs)) = self.twin()? else { return Ok(false) };
        self.take_in(&theirs)?;
        self.record_push(&theirs, &name).map(|()| self.tip == theirs)
    }

    /// Keeps the tip, which the branch is about to lose, and gives the ref.
    pub fn save_tip(&self) -> Result<String> {
        commit::save(&self.origin.repo, &self.recorded.branch, &self.tip)
    }

    fn record_tip(&self) -> Result<()> {
        branch::record(
            &self.origin.repo,
            &mut self.home.journal(&self.item.id)?,
            &self.start,
            &self.tip,
        )
    }

    fn record_push(&self, commit: &CommitId, name: &str) -> Result<()> {
        let (history, remote) = (&self.item.history, Some(self.remote.name.clone()));
        if (history.pushed.as_ref(), &history.pushed_to) == (Some(commit), &remote) {
            return Ok(());
        }
        self.home.record(
            &self.item.id,
            Event::Pushed { commit: commit.clone(), branch: name.into(), remote },
        )
    }

    /// The remote's branch for this task, and its tip. A namesake with other work on it, such as the
    /// attempt before a fresh start, is left alone.
    fn twin(&self) -> Result<(String, Option<CommitId>)> {
        let (repo, remote, history) = (&self.origin.repo, &self.remote.name, &self.item.history);
        let pushed_to = history.pushed_to.as_ref().unwrap_or(&self.origin.remote.name);
        if let Some(name) = history.pushed_as.as_ref().filter(|_| pushed_to == remote) {
            return Ok((name.clone(), repo.fetch_branch(remote, name)?));
        }
        let mut name = self.recorded.branch.clone();
        for n in 2.. {
            let Some(theirs) = repo.fetch_branch(remote, &name)? else { break };
            if repo.contains(&self.tip, &theirs)? || repo.contains(&theirs, &self.tip)? {
                return Ok((name, Some(theirs)));
            }
            name = format!("{}-{n}", self.recorded.branch);
        }
        Ok((name, None))
    }

    fn take_in(&mut self, theirs: &CommitId) -> Result<()> {
        let repo = &self.origin.repo;
        // What the user has amended or dropped here must not come back from cq's own earlier push.
        if let Some(pushed) =
            self.item.history.pushed.as_ref().filter(|pushed| repo.has_commit(pushed))
            && repo.contains(theirs, pushed)?
            && !repo.contains(&self.tip, pushed)?
        {
            let tree = repo.tree_of(&self.tip)?;
            self.move_to(
                repo.commit(&repo.preflight()?, &tree, &[&self.tip, pushed], KEEPS_PUBLISHED)?.id,
            )?;
            self.record_tip()?;
        }
        self.move_to(self.joined_with(theirs)?)
    }

    fn move_to(&mut self, tip: CommitId) -> Result<()> {
        let old = std::mem::replace(&mut self.tip, tip);
        match self.is_here {
            _ if old == self.tip => Ok(()),
            true => self.origin.repo.move_branch(&self.recorded.branch, Some(&old), &self.tip),
            false => self.record_tip(),
        }
    }

    /// The tip that has both our work and what is on the remote.
    fn joined_with(&self, theirs: &CommitId) -> Result<CommitId> {
        let (repo, ours, history) = (&self.origin.repo, &self.tip, &self.item.history);
        let there = format!(
            "{}/{}",
            self.remote.name,
            history.pushed_as.as_ref().unwrap_or(&self.recorded.branch)
        );
        let by_hand = |what: String| {
            let (id, there) = (self.item.id.argument(), text::shell_word(&there));
            Err(Error::failed(what).hint(format!("cd \"$(cq open {id})\" && git merge {there}")))
        };
        let last_pushed = history.pushed.as_ref().unwrap_or(ours);
        if repo.contains(theirs, ours)? {
            Ok(theirs.clone())
        } else if repo.contains(theirs, last_pushed)? || history.pushed.is_none() {
            if repo.contains(ours, theirs)? {
                return Ok(ours.clone());
            }
            let fork = repo.merge_base(ours, theirs)?.unwrap_or_else(|| last_pushed.clone());
            match repo.apply(ours, &fork, theirs)? {
                Merge::Clean { tree } => Ok(repo
                    .commit(
                        &repo.preflight()?,
                        &tree,
                        &[ours, theirs],
                        &format!("Merge {there}\n"),
                    )?
                    .id),
                Merge::Conflict { paths, .. } => {
                    by_hand(format!("commits on {there} conflict in {}", paths.join(", ")))
                }
            }
        } else if ours == last_pushed && repo.contains(theirs, &self.start)? {
            // Somebody rewrote the branch there. A merge would bring back what they took out.
            self.save_tip().map(|_| theirs.clone())
        } else if repo.contains(ours, theirs)? && !repo.contains(last_pushed, theirs)? {
            Ok(ours.clone())
        } else {
            by_hand(format!("{there} was rewritten while there was new work here"))
        }
    }
}
