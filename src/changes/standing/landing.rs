//! Whether a task's change is in the history of its base, or of that base's upstream.

use std::collections::HashSet;
use std::rc::Rc;

use super::bases::BaseCopies;
use super::{FinishedTask, LandingPlace, Standings};
use crate::changes::change_start;
use crate::domain::event::Change;
use crate::domain::object_id::CommitId;
use crate::domain::standing::{Standing, Work};
use crate::domain::task::State;
use crate::domain::view::Item;
use crate::error::Result;
use crate::queue::projects::settings_of;
use crate::system::git::{BaseHistory, FoundChange, Repo, SoughtChange};
use crate::system::store::files;

impl Standings<'_> {
    /// [`Standing::Landed`], if the landing that cq knows of is still there.
    pub(super) fn recorded_landing(
        &mut self,
        item: &Item,
        place: &LandingPlace,
        change: &Change,
    ) -> Result<Option<Standing>> {
        let (history, repo) = (&item.history, &place.repo);
        let Some(landed) = &history.landed else {
            let was_moved_by_hand =
                item.state == State::Landed && !history.was_undone && history.gone.is_none();
            return Ok(was_moved_by_hand.then_some(Standing::Landed(None)));
        };
        let Some(commit) = &landed.commit else { return Ok(Some(Standing::Landed(None))) };
        for name in item.history.base_names(&place.base) {
            if self
                .bases
                .history(repo, name, BaseCopies::LocalAndUpstream)?
                .contains(repo, commit)?
            {
                return Ok(Some(Standing::Landed(Some(commit.clone()))));
            }
        }
        for name in item.history.base_names(&place.base) {
            for amended in repo.amendments_of(name, commit)? {
                let base = self.bases.history(repo, name, BaseCopies::LocalAndUpstream)?;
                if let Some(commit) = find_commit(base, repo, change.since(), &amended)? {
                    return Ok(Some(Standing::Landed(Some(commit))));
                }
            }
        }
        // The commit may not have been fetched yet, so its absence proves nothing.
        let may_be_unfetched = landed.is_by_pull_request() || repo.is_shallow();
        Ok((may_be_unfetched && !repo.has_commit(commit)).then_some(Standing::Landed(None)))
    }

    /// The commit of the base that has `work`, however it got there.
    pub(super) fn find_landing(
        &mut self,
        item: &Item,
        place: &LandingPlace,
        work: &Work,
        is_branch_lost: bool,
    ) -> Result<Option<CommitId>> {
        // With pull requests, a local merge is only the user trying the change out.
        let by_pull_request = settings_of(self.config, item).is_some_and(|settings| settings.pr);
        let reach = match by_pull_request && item.history.landed.is_none() {
            true => BaseCopies::Upstream,
            false => BaseCopies::LocalAndUpstream,
        };
        for name in item.history.base_names(&place.base) {
            let history = self.bases.history(&place.repo, name, reach)?;
            if let Some(commit) = search(history, &place.repo, item, work, is_branch_lost)? {
                return Ok(Some(commit));
            }
        }
        Ok(None)
    }

    /// Whether `commit` has the change of a task that has landed, perhaps on another branch.
    pub fn has_landed_in(
        &mut self,
        task: &FinishedTask,
        repo: &Repo,
        commit: &CommitId,
    ) -> Result<bool> {
        has_landing(&mut BaseHistory::new(repo, vec![commit.clone()])?, repo, task)
    }

    /// The same for the base at `place`, here or upstream. What only the forge or the user says is believed.
    pub(super) fn has_landed_on(
        &mut self,
        task: &FinishedTask,
        place: &LandingPlace,
    ) -> Result<bool> {
        let history = self.bases.history(&place.repo, &place.base, BaseCopies::LocalAndUpstream)?;
        Ok(task.found.standing == Standing::Landed(None)
            || has_landing(history, &place.repo, task)?)
    }

    /// The commit that has `task` squashed together with a task built on it, whose edits hide its own.
    pub(super) fn landed_with_a_child(&mut self, task: &FinishedTask) -> Result<Option<CommitId>> {
        let Some((place, change)) = task.change() else { return Ok(None) };
        for child in self.newly_landed_in(task.file.state)?.iter() {
            let (Standing::Landed(Some(commit)), Some(work)) =
                (&child.found.standing, &child.found.work)
            else {
                continue;
            };
            let repo = &place.repo;
            if [commit, &work.start, &work.tip].iter().all(|it| repo.has_commit(it))
                && repo.contains(&work.start, change.tip)?
                && repo.has_change(commit, change.start, &work.tip)?
            {
                return Ok(Some(commit.clone()));
            }
        }
        Ok(None)
    }

    /// The tasks in `folder` that are in their base by another commit than their journal says.
    fn newly_landed_in(&mut self, folder: State) -> Result<Rc<[Rc<FinishedTask>]>> {
        if !self.newly_landed.contains_key(&folder) {
            let files = self.home.list(folder)?.tasks;
            let mut tasks =
                files.iter().map(|file| self.alone(file)).collect::<Result<Vec<_>>>()?;
            tasks.retain(|task| task.is_newly_landed());
            self.newly_landed.insert(folder, tasks.into());
        }
        Ok(Rc::clone(&self.newly_landed[&folder]))
    }

    /// Whether `commit` is in the history of a project's branch, here or upstream. Nothing can leave
    /// the base of a project that has been removed.
    pub fn is_in_base(&mut self, project: &str, base: &str, commit: &CommitId) -> Result<bool> {
        let Some(project) = self.config.projects.get(project) else { return Ok(true) };
        let repo = self.bases.open(files::expand(&project.keys.path))?;
        self.bases.history(&repo, base, BaseCopies::LocalAndUpstream)?.contains(&repo, commit)
    }
}

/// `commit` itself, or its copy after a rebase.
fn find_commit(
    base: &mut BaseHistory,
    repo: &Repo,
    since: &CommitId,
    commit: &CommitId,
) -> Result<Option<CommitId>> {
    let parent = repo
        .has_commit(commit)
        .then(|| repo.logged(commit))
        .transpose()?
        .and_then(|it| it.parents.into_iter().next());
    let Some(start) = &parent else { return Ok(None) };
    let found = base.find(repo, &SoughtChange { since, start, tip: commit })?;
    Ok(found.map(|(FoundChange::Merged(commit) | FoundChange::Copied(commit))| commit))
}

fn has_landing(history: &mut BaseHistory, repo: &Repo, task: &FinishedTask) -> Result<bool> {
    if let Standing::Landed(Some(landing)) = &task.found.standing
        && history.contains(repo, landing)?
    {
        return Ok(true);
    }
    let Some(work) = &task.found.work else { return Ok(true) };
    Ok(search(history, repo, &task.item, work, true)?.is_some())
}

fn search(
    base: &mut BaseHistory,
    repo: &Repo,
    item: &Item,
    work: &Work,
    is_branch_lost: bool,
) -> Result<Option<CommitId>> {
    let history = &item.history;
    let since = history.change.as_ref().expect("the task has a change").since();
    let sought = SoughtChange { since, start: &work.start, tip: &work.tip };
    let is_readable = repo.has_commit(&work.start) && repo.has_commit(&work.tip);
    let found = if is_readable { base.find(repo, &sought)? } else { None };
    if let Some(FoundChange::Copied(commit)) = &found
        && let Some(merged) =
            change_start::merged_part(repo, history, (&work.start, &work.tip), commit)?
        && !repo.has_change(commit, &merged, &work.tip)?
        && base.find(repo, &SoughtChange { start: &merged, ..sought })?.is_none()
    {
        // The rest of the branch takes back some of the part that was merged.
        return Ok(None);
    }
    let named = base.naming(repo, since, &item.id)?;
    let has_passed = history.verdict.as_ref().is_some_and(|verdict| verdict.outcome.is_usable());
    let landing = history.landed.as_ref().and_then(|landed| landed.commit.as_ref());
    Ok(match (found, named) {
        (Some(FoundChange::Merged(commit)), _) => Some(commit),
        // A failed task's small change can match by chance, so its `CQ-Task` line is needed too.
        (Some(FoundChange::Copied(commit)), named) => {
            Some(commit).filter(|_| has_passed || named.is_some() || history.landed.is_some())
        }
        // The user has amended or rebased the landing. If its last commits were only dropped, the
        // one that names the task is still an ancestor of theirs.
        (None, Some(named)) => match landing {
            Some(landing) if repo.has_commit(landing) && repo.contains(landing, &named)? => None,
            Some(_) => Some(named),
            None if !is_readable => Some(named).filter(|_| is_branch_lost),
            None if (is_branch_lost || has_passed)
                && is_reworked_copy(repo, &named, work, is_branch_lost)? =>
            {
                Some(named)
            }
            None => None,
        },
        (None, None) => None,
    })
}

/// Whether `named` is all of `work` with a conflict resolved, and not another attempt at the task.
/// A pick keeps the time of writing. A squash does not, and counts once the user deletes the branch.
fn is_reworked_copy(
    repo: &Repo,
    named: &CommitId,
    work: &Work,
    is_branch_lost: bool,
) -> Result<bool> {
    let (named, tip) = (repo.logged(named)?, repo.logged(&work.tip)?);
    let Some(parent) = named.parents.first() else { return Ok(false) };
    let is_picked = tip.parents == [work.start.clone()]
        && named.written_at == tip.written_at
        && named.committed_at > tip.committed_at
        && named.message.starts_with(tip.message.trim_end());
    let (theirs, ours) =
        (repo.changed_paths(parent, &named.id)?, repo.changed_paths(&work.start, &work.tip)?);
    Ok((is_picked || is_branch_lost)
        && HashSet::<&String>::from_iter(&theirs).is_superset(&ours.iter().collect()))
}
