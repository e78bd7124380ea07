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
    /// The names of the branches that the change is for, and was made or checked for.
    pub bases: &'a [&'a str],
    pub tip: &'a CommitId,
    /// Its commits that neither the base nor any recorded start has, oldest first.
    pub commits: &'a [Logged],
}

impl BranchNow<'_> {
    /// All that the branch has of other work. If no one commit has just that, it is a stand-in.
    pub fn start(&self) -> Result<CommitId> {
        let (repo, recorded) = (self.repo, &self.recorded.start);
        let has_recorded = repo.has_commit(recorded) && repo.is_built_on(self.tip, recorded)?;
        let own = self.own_work()?;
        let mut of_parents = Vec::new();
        for parent in &self.history.past_parents {
            of_parents.extend(self.newest_among(repo.former_tips(&parent.branch())?, &own));
        }
        // Without this, what the user has dropped from the base would count as the task's.
        let mut dropped = Vec::new();
        for base in self.bases {
            dropped.extend(self.newest_among(repo.former_base_tips(base)?, &own));
        }

        let mut start = has_recorded.then(|| recorded.clone());
        for other in self
            .shared_with_base(has_recorded)?
            .iter()
            .chain(dropped)
            .chain(of_parents.iter().copied())
        {
            if !(has_recorded && self.was_there_when_last_seen(other)?) {
                start = Some(start.map_or(Ok(other.clone()), |start| self.joined(start, other))?);
            }
        }
        match start {
            Some(start) if !has_recorded && of_parents.is_empty() => {
                self.with_copied_parents(start)
            }
            start => Ok(start.unwrap_or_else(|| recorded.clone())),
        }
    }

    /// The recorded start already accounts for such a commit. A published branch can have commits in
    /// its history whose files it has since dropped, and those must not become its start.
    fn was_there_when_last_seen(&self, commit: &CommitId) -> Result<bool> {
        let (repo, Some(seen)) = (self.repo, self.history.last_seen_tip()) else {
            return Ok(false);
        };
        Ok(repo.has_commit(seen)
            && repo.contains(self.tip, seen)?
            && repo.contains(seen, commit)?)
    }

    /// The newest commits that the branch shares with the base and with its upstream.
    fn shared_with_base(&self, has_recorded: bool) -> Result<Vec<CommitId>> {
        let mut shared = Vec::new();
        for base_tip in tips_of(self.repo, self.bases)? {
            let Some(common) = self.repo.merge_base(&base_tip, self.tip)? else { continue };
            // The user may have merged the task only to try it, and can take that back.
            let gained = || self.repo.commits_beyond(&common, &[&self.recorded.start]);
            if !has_recorded || (common != *self.tip && self.own_among(&gained()?)?.is_empty()) {
                shared.push(common);
            }
        }
        Ok(shared)
    }

    /// Those that name the task, that cq saw as its tip, or that the user has made of those.
    fn own_among<'c>(&self, commits: &'c [Logged]) -> Result<HashSet<&'c CommitId>> {
        let (repo, mut own) = (self.repo, HashSet::new());
        let seen = self.history.work().map(|(_, seen)| seen);
        let former_tips = repo.former_tips(&self.recorded.branch)?;
        let is_reworded = |commit: &Logged| match (seen, commit.parents.as_slice()) {
            (Some(seen), [parent]) if former_tips.contains(&commit.id) => {
                edits_a_file_of(repo, (parent, &commit.id), (&self.recorded.start, seen))
            }
            _ => Ok(false),
        };
        for commit in commits {
            if names_task(commit, self.id) || seen == Some(&commit.id) || is_reworded(commit)? {
                own.insert(&commit.id);
            }
        }
        Ok(own)
    }

    /// The task's own commits on the branch, and all that come after one.
    fn own_work(&self) -> Result<HashSet<&CommitId>> {
        let mut own = self.own_among(self.commits)?;
        for commit in self.commits {
            if commit.parents.iter().any(|parent| own.contains(parent)) {
                own.insert(&commit.id);
            }
        }
        Ok(own)
    }

    /// The newest commit of the branch that is among `wanted`, and is neither its tip nor its `own`.
    fn newest_among(&self, wanted: Vec<CommitId>, own: &HashSet<&CommitId>) -> Option<&CommitId> {
        let wanted: HashSet<CommitId> = wanted.into_iter().collect();
        let mut ids = self.commits.iter().map(|commit| &commit.id);
        ids.rfind(|id| wanted.contains(*id) && !own.contains(id) && *id != self.tip)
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

    /// `start` with the changes of the task's parents, if a rebase or a squash has copied those into
    /// the branch. What the user has altered in the copies is then part of the task's change.
    fn with_copied_parents(&self, start: CommitId) -> Result<CommitId> {
        let (repo, base, on_parents) = (self.repo, self.recorded.since(), &self.recorded.start);
        let is_a_parents =
            |commit: &&Logged| self.history.past_parents.iter().any(|id| names_task(commit, id));
        let copy = self
            .commits
            .iter()
            .rfind(|commit| is_a_parents(commit) && !names_task(commit, self.id));
        if base != on_parents
            && repo.has_commit(base)
            && repo.has_commit(on_parents)
            && let Merge::Clean { tree } = repo.apply(&start, base, on_parents)?
            && tree != repo.tree_of(&start)?
            && (copy.is_some() || repo.has_change(self.tip, base, on_parents)?)
        {
            return repo.stand_in_on(&tree, &[&start]);
        }
        Ok(copy.map_or(start, |copy| copy.id.clone()))
    }
}

/// The tips of these base branches and of their upstreams.
pub fn tips_of(repo: &Repo, bases: &[&str]) -> Result<Vec<CommitId>> {
    Ok(bases.iter().map(|base| repo.base_tips(base)).collect::<Result<Vec<_>>>()?.concat())
}

/// `start` without the task's earlier work, once the base has lost that again.
pub fn without_merged_work(
    repo: &Repo,
    change: &Change,
    base: &str,
    start: CommitId,
) -> Result<CommitId> {
    let Some((before, after)) = &change.merged_work else { return Ok(start) };
    if [before, after, &start].iter().any(|commit| !repo.has_commit(commit)) {
        return Ok(start);
    }
    for base_tip in repo.base_tips(base)? {
        if repo.contains(&base_tip, change.since())? || repo.has_change(&base_tip, before, after)? {
            return Ok(start);
        }
    }
    let (Merge::Clean { tree } | Merge::Conflict { tree, .. }) =
        repo.apply(&start, after, before)?;
    if tree == repo.tree_of(&start)? { Ok(start) } else { repo.stand_in_on(&tree, &[&start]) }
}

/// The newest commit of a branch that `onto` has, if the user has merged only a part of the branch.
pub fn merged_part(
    repo: &Repo,
    history: &History,
    (start, tip): (&CommitId, &CommitId),
    onto: &CommitId,
) -> Result<Option<CommitId>> {
    if repo.logged(tip)?.parents == [start.clone()] {
        return Ok(None);
    }
    let Some(common) = repo.merge_base(onto, tip)?.filter(|common| common != tip) else {
        return Ok(None);
    };
    let starts = Vec::from_iter(history.starts.iter().chain([start]));
    let is_own =
        repo.contains(&common, start)? && !repo.commits_beyond(&common, &starts)?.is_empty();
    Ok(is_own.then_some(common))
}

/// Whether two changes have a file in common. False if git has pruned the second.
pub fn edits_a_file_of(
    repo: &Repo,
    one: (&CommitId, &CommitId),
    other: (&CommitId, &CommitId),
) -> Result<bool> {
    if !repo.has_commit(other.0) || !repo.has_commit(other.1) {
        return Ok(false);
    }
    let paths: HashSet<String> = repo.changed_paths(other.0, other.1)?.into_iter().collect();
    Ok(repo.changed_paths(one.0, one.1)?.iter().any(|path| paths.contains(path)))
}

pub fn names_task(commit: &Logged, id: &TaskId) -> bool {
    hand_over::tasks_named(&commit.message).any(|name| name == id.to_string())
}
