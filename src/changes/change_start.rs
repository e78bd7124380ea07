//! Where a task's own change begins on its branch. It begins later than cq recorded once the user
//! has merged the base or a parent into the branch, or rebased it.

use std::collections::HashSet;

use crate::domain::event::Change;
use crate::domain::hand_over;
use crate::domain::history::History;
use crate::domain::object_id::CommitId;
use crate::domain::task::TaskId;
use crate::error::Result;
use crate::system::git::{Logged, Merge, Repo};

/// A task's branch as git has it now.
pub struct BranchNow<'a> {
    pub repo: &'a Repo,
    pub id: &'a TaskId,
    pub history: &'a History,
    pub recorded: &'a Change,
    /// The name of the branch that the change is for.
    pub base: &'a str,
    pub tip: &'a CommitId,
    /// Its commits that neither the base nor any recorded start has, oldest first.
    pub commits: &'a [Logged],
}

impl BranchNow<'_> {
    /// All that the branch has of other work. If no one commit has just that, it is a stand-in.
    pub fn start(&self) -> Result<CommitId> {
        let (repo, recorded) = (self.repo, &self.recorded.start);
        let has_recorded = repo.has_commit(recorded) && repo.is_built_on(self.tip, recorded)?;
        let former_tips: HashSet<CommitId> =
            repo.former_base_tips(self.base)?.into_iter().collect();
        let is_a_parents =
            |commit: &Logged| self.history.past_parents.iter().any(|id| names_task(commit, id));
        let of_parent = self.newest_before_own_work(is_a_parents);
        // Without this, what the user has dropped from the base would count as the task's.
        let dropped = self.newest_before_own_work(|commit| former_tips.contains(&commit.id));

        let mut start = has_recorded.then(|| recorded.clone());
        for other in self.shared_with_base(has_recorded)?.iter().chain(dropped).chain(of_parent) {
            start = Some(start.map_or(Ok(other.clone()), |start| self.joined(start, other))?);
        }
        match start {
            Some(start) if !has_recorded && of_parent.is_none() => {
                self.with_squashed_parents(start)
            }
            start => Ok(start.unwrap_or_else(|| recorded.clone())),
        }
    }

    /// The newest commits that the branch shares with the base and with its upstream.
    fn shared_with_base(&self, has_recorded: bool) -> Result<Vec<CommitId>> {
        let mut shared = Vec::new();
        for base_tip in self.repo.base_tips(self.base)? {
            // The user may have merged the task only to try it, and can take that back.
            match self.repo.merge_base(&base_tip, self.tip)? {
                Some(common)
                    if has_recorded && (common == *self.tip || self.has_own_work(&common)?) => {}
                common => shared.extend(common),
            }
        }
        Ok(shared)
    }

    fn has_own_work(&self, commit: &CommitId) -> Result<bool> {
        let gained = self.repo.commits_beyond(commit, &[&self.recorded.start])?;
        Ok(gained.iter().any(|commit| self.is_own(commit)))
    }

    fn is_own(&self, commit: &Logged) -> bool {
        names_task(commit, self.id)
            || self.history.work().is_some_and(|(_, seen)| *seen == commit.id)
    }

    fn newest_before_own_work(&self, is_wanted: impl Fn(&Logged) -> bool) -> Option<&CommitId> {
        let (mut from_own_work, mut newest) = (HashSet::new(), None);
        for commit in self.commits {
            if self.is_own(commit)
                || commit.parents.iter().any(|parent| from_own_work.contains(parent))
            {
                from_own_work.insert(&commit.id);
            } else if commit.id != *self.tip && is_wanted(commit) {
                newest = Some(&commit.id);
            }
        }
        newest
    }

    /// A commit with the files of both. If they conflict it has markers, so the change will clash.
    fn joined(&self, one: CommitId, other: &CommitId) -> Result<CommitId> {
        let repo = self.repo;
        let Some(fork) = repo.merge_base(&one, other)?.filter(|fork| fork != other) else {
            return Ok(one);
        };
        let (Merge::Clean { tree } | Merge::Conflict { tree, .. }) =
            repo.apply(other, &fork, &one)?;
        if tree == repo.tree_of(other)? {
            Ok(other.clone())
        } else {
            repo.stand_in_on(&tree, &[&one, other])
        }
    }

    /// `start` with the changes of the task's parents, if the user has squashed those into its own.
    fn with_squashed_parents(&self, start: CommitId) -> Result<CommitId> {
        let (repo, base, on_parents) = (self.repo, self.recorded.since(), &self.recorded.start);
        if base == on_parents || !repo.has_commit(base) || !repo.has_commit(on_parents) {
            return Ok(start);
        }
        match repo.apply(&start, base, on_parents)? {
            Merge::Clean { tree }
                if tree != repo.tree_of(&start)?
                    && repo.has_change(self.tip, base, on_parents)? =>
            {
                repo.stand_in_on(&tree, &[&start])
            }
            Merge::Clean { .. } | Merge::Conflict { .. } => Ok(start),
        }
    }
}

pub fn names_task(commit: &Logged, id: &TaskId) -> bool {
    hand_over::tasks_named(&commit.message).any(|name| name == id.to_string())
}
