//! A task's change as the commits that others are to see: one for all that cq and the agent did,
//! and then any that people made on its branch. Conflicts, retries and removed secrets leave no
//! trace in them.

use std::collections::{BTreeSet, HashSet};

use super::change_start;
use crate::domain::event::Change;
use crate::domain::history::History;
use crate::domain::object_id::{CommitId, TreeId};
use crate::domain::settings::Globs;
use crate::domain::task::TaskId;
use crate::domain::{checks, hand_over};
use crate::error::Result;
use crate::system::git::{Identity, Logged, Merge, NewCommit, Repo};
use crate::workspace::commit;

/// The message of a merge that takes nothing from its second parent.
pub const KEEPS_PUBLISHED: &str = "Keep the published commits that this branch has replaced\n";
const CO_AUTHOR: &str = "Co-authored-by: ";

/// A task's change as its branch has it now: the difference from `start` to `tip`.
#[derive(Clone, Copy)]
pub struct TaskChange<'a> {
    pub id: &'a TaskId,
    pub history: &'a History,
    pub recorded: &'a Change,
    pub start: &'a CommitId,
    pub tip: &'a CommitId,
}

/// New commits are not on disk until [`Repo::flush_commits`].
#[derive(Clone)]
pub struct CleanCommits {
    /// Oldest first. None if the change adds nothing.
    pub commits: Vec<CommitId>,
    pub tip: CommitId,
    /// Why some have no signature, if the user signs their commits.
    pub unsigned: Option<String>,
}

/// One commit to be made, and the one on the branch that it stands for.
struct PlannedCommit<'a> {
    tree: TreeId,
    message: String,
    original: Option<&'a Logged>,
}

impl TaskChange<'_> {
    /// The change on top of `onto`, or else the files in conflict.
    pub fn put_on(
        &self,
        repo: &Repo,
        who: &Identity,
        onto: &CommitId,
    ) -> Result<Result<CleanCommits, Vec<String>>> {
        match repo.apply(onto, &self.fork_from(repo, onto)?, self.tip)? {
            Merge::Clean { tree } => self.rebuild(repo, who, &[onto], &tree).map(Ok),
            Merge::Conflict { paths, .. } => Ok(Err(paths)),
        }
    }

    /// Where the part of the change that `onto` lacks begins.
    pub fn fork_from(&self, repo: &Repo, onto: &CommitId) -> Result<CommitId> {
        let merged = change_start::merged_part(repo, self.history, (self.start, self.tip), onto)?;
        Ok(merged.unwrap_or_else(|| self.start.clone()))
    }

    /// Replaces the branch's commits with clean ones that have the same files, and gives its new
    /// tip. What has been published stays, so that the branch only ever gains commits there.
    pub fn tidy_branch(&self, repo: &Repo, who: &Identity) -> Result<CommitId> {
        let parents = match self.published_tip(repo)? {
            Some(published) if repo.contains(&published, self.start)? => vec![published],
            Some(published) if !repo.contains(self.start, &published)? => {
                vec![published, self.start.clone()]
            }
            Some(_) | None => vec![self.start.clone()],
        };
        if let [parent] = parents.as_slice()
            && self.is_harmless_work_by_hand(repo, parent)?
        {
            return Ok(self.tip.clone());
        }
        let clean = self.rebuild(repo, who, &Vec::from_iter(&parents), &repo.tree_of(self.tip)?)?;
        if clean.tip != *self.tip {
            repo.flush_commits(&clean.commits)?;
            commit::save(repo, &self.recorded.branch, self.tip)?;
            repo.move_branch(&self.recorded.branch, Some(self.tip), &clean.tip)?;
        }
        Ok(clean.tip)
    }

    /// People's commits keep their ids unless a commit after `parent` is a merge, or adds a secret or
    /// conflict markers.
    fn is_harmless_work_by_hand(&self, repo: &Repo, parent: &CommitId) -> Result<bool> {
        let (commits, mut last) = (repo.commits_beyond(self.tip, &[parent])?, parent);
        if commits.iter().all(is_by_cq) {
            return Ok(false);
        }
        for commit in &commits {
            if commit.parents != [last.clone()]
                || hand_over::without_secrets(&commit.message) != commit.message
                || adds_hazard(repo, self.history, last, &commit.tree)?
            {
                return Ok(false);
            }
            last = &commit.id;
        }
        Ok(true)
    }

    /// The newest commit of the branch that cq or the user has pushed.
    fn published_tip(&self, repo: &Repo) -> Result<Option<CommitId>> {
        let name = self.history.pushed_as.as_ref().unwrap_or(&self.recorded.branch);
        let mut newest: Option<CommitId> = None;
        for pushed in self.history.pushed.iter().cloned().chain(repo.remote_tips(name)?) {
            if repo.has_commit(&pushed)
                && repo.contains(self.tip, &pushed)?
                && newest.as_ref().map_or(Ok(true), |older| repo.contains(&pushed, older))?
            {
                newest = Some(pushed);
            }
        }
        Ok(newest)
    }

    /// Commits on `parents` that end in `tree`. One that would be the same as on the branch is reused.
    fn rebuild(
        &self,
        repo: &Repo,
        who: &Identity,
        parents: &[&CommitId],
        tree: &TreeId,
    ) -> Result<CleanCommits> {
        let on_branch = self.commits(repo, parents)?;
        let mut plan = self.plan(repo, &on_branch, parents, tree)?;
        if parents.len() == 1 && plan[0].tree == repo.tree_of(parents[0])? {
            plan.remove(0);
        }
        let mut clean =
            CleanCommits { commits: Vec::new(), tip: parents[0].clone(), unsigned: None };
        let (mut parents, mut who) =
            (Vec::from_iter(parents.iter().copied().cloned()), who.clone());
        for PlannedCommit { tree, message, original } in plan {
            let is_as_wanted = |commit: &&Logged| {
                (&commit.parents, &commit.tree, &commit.message) == (&parents, &tree, &message)
                    && (commit.is_signed || !who.signs())
            };
            clean.tip = match original.filter(is_as_wanted) {
                Some(same) => same.id.clone(),
                None => {
                    let (parents, written_as) =
                        (&Vec::from_iter(&parents), original.map(|it| &it.id));
                    let made = repo.draft_commit(
                        &who,
                        &NewCommit { tree: &tree, parents, message: &message, written_as },
                    )?;
                    if made.unsigned.is_some() {
                        // A signer that hangs would cost its timeout for each commit.
                        (clean.unsigned, who) = (made.unsigned, who.unsigned());
                    }
                    made.id
                }
            };
            clean.commits.push(clean.tip.clone());
            parents = vec![clean.tip.clone()];
        }
        Ok(clean)
    }

    /// The commits of the branch that are not merges and that `parents` lack, oldest first.
    fn commits(&self, repo: &Repo, parents: &[&CommitId]) -> Result<Vec<Logged>> {
        let tip = repo.logged(self.tip)?;
        // The usual branch needs no walk, which would cost more the further the base has moved.
        if tip.parents == [self.start.clone()] && !parents.contains(&self.tip) {
            return Ok(vec![tip]);
        }
        let starts = self.history.starts.iter().chain([self.start]);
        let mut commits =
            repo.commits_beyond(self.tip, &Vec::from_iter(starts.chain(parents.iter().copied())))?;
        let mut wanted = HashSet::from([self.tip]);
        for commit in commits.iter().rev() {
            let followed = if commit.message == KEEPS_PUBLISHED { 1 } else { usize::MAX };
            if wanted.contains(&commit.id) {
                wanted.extend(commit.parents.iter().take(followed));
            }
        }
        let wanted: HashSet<CommitId> = wanted.into_iter().cloned().collect();
        commits.retain(|commit| commit.parents.len() == 1 && wanted.contains(&commit.id));
        Ok(commits)
    }

    /// cq's commit comes first. People's own stay apart if they can, and otherwise join it.
    fn plan<'c>(
        &self,
        repo: &Repo,
        on_branch: &'c [Logged],
        parents: &[&CommitId],
        tree: &TreeId,
    ) -> Result<Vec<PlannedCommit<'c>>> {
        let (by_cq, by_hand): (Vec<&Logged>, Vec<&Logged>) =
            on_branch.iter().partition(|it| is_by_cq(it));
        let base = parents.last().expect("a task's commit has a parent");
        if by_hand.is_empty() {
            return Ok(vec![self.task_commit(tree.clone(), &by_cq, &[])]);
        }
        let mut edited_by_cq = HashSet::new();
        for commit in &by_cq {
            edited_by_cq.extend(repo.changed_paths(&commit.parents[0], &commit.id)?);
        }
        // What is left must be cq's own work, and never the reverse of something that the base has.
        if let Some((rest, own)) = take_apart(repo, self.history, base, tree, &by_hand)?
            && repo.changed_paths(*base, &rest)?.iter().all(|path| edited_by_cq.contains(path))
        {
            let is_joined =
                |commit: &&Logged| own.iter().all(|apart| apart.original != Some(commit));
            let joined: Vec<&Logged> = by_hand.iter().copied().filter(is_joined).collect();
            return Ok([self.task_commit(rest, &by_cq, &joined)].into_iter().chain(own).collect());
        }
        Ok(vec![match (by_cq.as_slice(), by_hand.as_slice()) {
            // The user has squashed the branch into a commit of their own.
            ([], [only]) => self.task_commit(tree.clone(), &[only], &[]),
            _ => self.task_commit(tree.clone(), &by_cq, &by_hand),
        }])
    }

    fn task_commit<'c>(
        &self,
        tree: TreeId,
        by_cq: &[&'c Logged],
        joined: &[&Logged],
    ) -> PlannedCommit<'c> {
        // The user may have reworded a branch's only commit.
        let original = by_cq.first().copied().filter(|_| by_cq.len() == 1);
        let mut message = match original {
            Some(commit) => hand_over::without_secrets(&commit.message),
            None => {
                let title = self.history.start.as_ref().map_or("", |start| &start.title);
                hand_over::commit_message(self.id, title, self.history.attempt.summary.as_deref())
            }
        };
        let lines = by_cq.iter().flat_map(|commit| commit.message.lines());
        let credited = lines.filter_map(|line| line.strip_prefix(CO_AUTHOR));
        let authors: BTreeSet<&str> =
            joined.iter().map(|commit| commit.author.as_str()).chain(credited).collect();
        for author in
            authors.into_iter().filter(|it| by_cq.first().is_none_or(|own| own.author != *it))
        {
            let line = format!("{CO_AUTHOR}{author}\n");
            if !message.contains(&line) {
                message += &line;
            }
        }
        PlannedCommit { tree, message, original }
    }
}

/// Takes each of `by_hand` back out of `tree`, newest first. Gives what is left, and a commit for
/// each. `None` if one does not come out cleanly, or if a tree on the way would add a secret or
/// conflict markers to `base`, as when the commit by hand is what removed them.
fn take_apart<'c>(
    repo: &Repo,
    history: &History,
    base: &CommitId,
    tree: &TreeId,
    by_hand: &[&'c Logged],
) -> Result<Option<(TreeId, Vec<PlannedCommit<'c>>)>> {
    let (mut rest, mut commits) = (tree.clone(), Vec::new());
    for commit in by_hand.iter().rev() {
        // It would add nothing to the base: the user has picked it, or it only removes the task's work.
        if repo.has_change(base, &commit.parents[0], &commit.id)? {
            continue;
        }
        if overlaps_base(repo, base, commit)? {
            return Ok(None);
        }
        let Merge::Clean { tree: without } = repo.apply(&rest, &commit.id, &commit.parents[0])?
        else {
            return Ok(None);
        };
        if without == rest {
            continue;
        }
        if adds_hazard(repo, history, base, &without)? {
            return Ok(None);
        }
        let (tree, message) =
            (std::mem::replace(&mut rest, without), hand_over::without_secrets(&commit.message));
        commits.push(PlannedCommit { tree, message, original: Some(commit) });
    }
    commits.reverse();
    Ok(Some((rest, commits)))
}

/// Whether `base` has a part of `commit` already, or conflicts with it. Taking it out of a tree
/// would then undo something of the base's.
fn overlaps_base(repo: &Repo, base: &CommitId, commit: &Logged) -> Result<bool> {
    let Some(fork) = repo.merge_base(base, &commit.id)?.filter(|fork| fork != base) else {
        return Ok(false);
    };
    let edited = repo.changed_paths(&commit.parents[0], &commit.id)?;
    let (in_conflict, lacking) =
        (repo.conflicts(base, &fork, &commit.id)?, repo.changed_paths(base, &commit.id)?);
    let lacking: HashSet<String> = lacking.into_iter().collect();
    Ok(edited.iter().any(|path| in_conflict.contains(path) || !lacking.contains(path)))
}

fn is_by_cq(commit: &Logged) -> bool {
    hand_over::tasks_named(&commit.message).next().is_some()
}

fn adds_hazard(repo: &Repo, history: &History, before: &CommitId, after: &TreeId) -> Result<bool> {
    Ok(checks::added_hazard(&repo.changes(before, after)?, &Globs::default()).is_some()
        || !repo.added_secrets(before, after, &repo.flagged_lines(history)?)?.is_empty())
}
