//! Where a task's change starts: the base plus its parents' unlanded changes, and its branch.

use super::{Finish, Run};
use crate::domain::event::{Change, Event};
use crate::domain::schedule::Reason;
use crate::domain::task::{State, TaskId};
use crate::error::Result;
use crate::flows::projects;
use crate::flows::stack::{self, Combined};
use crate::system::git::{Identity, Merge, Repo};

pub struct Footing {
    pub base: String,
    pub start: String,
    pub parents: Vec<TaskId>,
}

impl Run<'_> {
    /// The base as it is now, with `after` and `also` on top.
    pub(super) fn footing(
        &mut self,
        repo: &Repo,
        who: &Identity,
        also: Option<&TaskId>,
    ) -> Result<Footing, Finish> {
        let (home, base) = (&self.job.home, self.base(repo)?);
        let wanted: Vec<TaskId> = also.into_iter().chain(&self.job.after).cloned().collect();
        let mut footing = Footing { base: base.name, start: base.commit, parents: Vec::new() };
        if let Some(parent) = self.landed_elsewhere(repo, &footing.start)? {
            let detail = format!(
                "its parent {parent} has landed, but {} lacks it; push the base",
                footing.base
            );
            return Err(Finish::hold_task(Reason::Dependency, detail));
        }
        for piece in stack::with_ancestors(home, repo, &wanted)? {
            let parent = &piece.id;
            let hold = |detail| Finish::hold_task(Reason::Dependency, detail);
            if home.locate(parent)?.is_none_or(|file| file.state != State::Done) {
                return Err(hold(format!(
                    "its parents were built on {parent}, which is no longer done"
                )));
            }
            footing.start = match piece.put_on(repo, who, &footing.start)? {
                Combined::Commit(commit) => commit,
                Combined::Conflict(paths) => {
                    let others =
                        footing.parents.iter().map(|id| format!(" and {id}")).collect::<String>();
                    let (base, paths, retry) = (&footing.base, paths.join(", "), parent.argument());
                    return Err(hold(format!(
                        "its parent {parent} conflicts with {base}{others} in {paths}; `cq retry {retry}`"
                    )));
                }
            };
            footing.parents.push(piece.id);
        }
        Ok(footing)
    }

    /// A parent that landed on the local base, when the task starts from the upstream.
    fn landed_elsewhere(&self, repo: &Repo, upstream: &str) -> Result<Option<&TaskId>> {
        let settings = &self.resolved.settings;
        for parent in self.job.after.iter().filter(|_| settings.push || settings.pr) {
            let history = self.job.home.history(parent)?;
            let Some(commit) = history.landed_at.and(history.landed_in) else { continue };
            let local = repo.branch_tip(&projects::base_name(repo, settings)?)?;
            // The commit may be of another project's repository.
            let is_local =
                local.is_some_and(|local| repo.contains(&local, &commit).unwrap_or(false));
            if is_local && !repo.contains(upstream, &commit)? {
                return Ok(Some(parent));
            }
        }
        Ok(None)
    }

    /// The recorded change and its branch's tip, if the branch holds any work.
    pub(super) fn existing_work(&self, repo: &Repo) -> Result<Option<(Change, String)>> {
        let Some(change) = self.journal.change.as_ref().filter(|change| stack::is_in(change, repo))
        else {
            return Ok(None);
        };
        Ok(match repo.branch_tip(&change.branch)? {
            Some(tip) if !repo.contains(&change.start, &tip)? => Some((change.clone(), tip)),
            Some(_) | None => None,
        })
    }

    /// Starts the task's branch at `footing`. A branch of that name that is not this task's is
    /// left alone.
    pub(super) fn branch_from(&mut self, repo: &Repo, footing: Footing) -> Result<Change> {
        if self.journal.work().is_some() && self.journal.session.is_some() {
            self.note("its branch was gone, so it started over".into())?;
            self.journal.append(Event::SessionLost)?;
        }
        self.drop_empty_branch(repo)?;
        let wanted = self.id.branch();
        let mut branch = wanted.clone();
        for n in 2.. {
            if repo.branch_tip(&branch)?.is_none()
                && repo.branches(&format!("{branch}/"))?.is_empty()
            {
                break;
            }
            branch = format!("{wanted}-{n}");
        }
        let change = footing.into_change(repo, branch, Vec::new());
        self.journal.commit(Event::Branched(change.clone()))?;
        repo.move_branch(&change.branch, None, &change.start)?;
        Ok(change)
    }

    /// Brings earlier work onto a new footing by a merge, which rewrites nothing. Conflicts are
    /// committed with their markers, for the agent to resolve.
    pub(super) fn bring_onto(
        &mut self,
        repo: &Repo,
        who: &Identity,
        old: Change,
        tip: &str,
        footing: Footing,
    ) -> Result<Change> {
        if repo.tree_of(&footing.start)? == repo.tree_of(&old.start)? {
            return Ok(old);
        }
        let (tree, conflicts) = match repo.apply(&footing.start, &old.start, tip)? {
            Merge::Clean { tree } => (tree, old.conflicts),
            Merge::Conflict { tree, paths } => (tree, paths),
        };
        let message = format!("Merge {} into {}\n", footing.base, old.branch);
        let merge = repo.commit(who, &tree, &[tip, &footing.start], &message)?.id;
        // The branch moves first: with the new start and the old tip, the change would undo the base.
        repo.move_branch(&old.branch, Some(tip), &merge)?;
        let change = footing.into_change(repo, old.branch, conflicts);
        self.journal.commit(Event::Branched(change.clone()))?;
        let diffstat = repo.diffstat(&change.start, &merge)?;
        self.journal.append(Event::Committed {
            commit: merge,
            own: false,
            whole: true,
            diffstat,
        })?;
        Ok(change)
    }

    /// A branch with nothing on it is only clutter.
    pub(super) fn drop_empty_branch(&self, repo: &Repo) -> Result<()> {
        match self.journal.change.as_ref().filter(|change| stack::is_in(change, repo)) {
            Some(Change { branch, .. })
                if self.existing_work(repo)?.is_none()
                    && repo.checked_out_at(branch)?.is_none() =>
            {
                repo.delete_branch(branch)
            }
            Some(_) | None => Ok(()),
        }
    }
}

impl Footing {
    fn into_change(self, repo: &Repo, branch: String, conflicts: Vec<String>) -> Change {
        let Self { base, start, parents } = self;
        Change {
            repository: repo.root().to_string_lossy().into_owned(),
            branch,
            base,
            start,
            parents,
            conflicts,
        }
    }
}
