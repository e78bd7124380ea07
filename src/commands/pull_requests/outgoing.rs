//! What a push would disclose. A push sends history, so every commit that is not yet on the
//! remote is looked at, and not only the change that they add up to.

use std::collections::HashSet;

use super::origin::Origin;
use crate::changes::clean_commits::TaskChange;
use crate::domain::change::{Content, FileChange};
use crate::domain::checks::{self, Hazard};
use crate::domain::object_id::CommitId;
use crate::domain::outcome::{Flag, Outcome};

use crate::domain::standing::Work;
use crate::domain::task::TaskId;
use crate::domain::view::Item;
use crate::error::{Error, Result};
use crate::system::git::{Logged, Merge, Repo};
use crate::system::store::Home;

pub fn refuse_flagged(item: &Item) -> Result<()> {
    if item.history.verdict.as_ref().is_some_and(|verdict| verdict.flags.contains(&Flag::Secret)) {
        let retry = format!("cq retry {} --note \"remove the secret\"", item.id.argument());
        return Err(not_pushed(&item.id, "is flagged `secret`").hint(retry));
    }
    Ok(())
}

/// Whether a commit that would be sent adds a secret or conflict markers, if only for a while.
pub fn has_hazard_in_history(
    home: &Home,
    origin: &Origin<'_>,
    change: &TaskChange<'_>,
) -> Result<bool> {
    let (public, _) = published(home, origin, change)?;
    for commit in origin.repo.commits_beyond(change.tip, &Vec::from_iter(&public))? {
        if hazard_in(origin, &commit)?.is_some() {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Refuses a branch that would send a secret or conflict markers, or anything but the work of the
/// task and of the parents that have been pushed.
pub fn check(home: &Home, origin: &Origin<'_>, change: &TaskChange<'_>) -> Result<()> {
    let (repo, id) = (&origin.repo, change.id);
    let (public, parents) = published(home, origin, change)?;
    let (public, local_base) = (Vec::from_iter(&public), repo.branch_tip(&origin.base)?);
    let mut borrowed = Vec::new();
    // A start that has been pruned is in no branch's history.
    for start in change.history.starts.iter().chain(&local_base).filter(|it| repo.has_commit(it)) {
        borrowed.extend(repo.commits_beyond(start, &public)?);
    }
    for commit in repo.commits_beyond(change.tip, &public)? {
        if borrowed.contains(&commit) && !only_stacks(repo, &commit, &parents)? {
            let is_users = local_base.as_ref().map(|base| repo.contains(base, &commit.id));
            return Err(foreign(origin, id, &commit, is_users.transpose()? == Some(true)));
        }
        if let Some(hazard) = hazard_in(origin, &commit)? {
            let start_over = format!("start it over: cq retry {} --fresh", id.argument());
            return Err(
                not_pushed(id, &format!("has {hazard} of {}", commit.id.short())).hint(start_over)
            );
        }
    }
    Ok(())
}

/// The tips whose history the remote has already, and the work of the parents among them.
fn published(
    home: &Home,
    origin: &Origin<'_>,
    change: &TaskChange<'_>,
) -> Result<(Vec<CommitId>, Vec<Work>)> {
    let (mut public, mut parents) = (vec![origin.base_tip()?], Vec::new());
    public.extend(change.history.pushed.clone());
    let (mut pending, mut seen) = (change.history.past_parents.clone(), HashSet::new());
    while let Some(id) = pending.pop() {
        if !seen.insert(id.clone()) {
            continue;
        }
        let parent = home.history(&id)?;
        let is_discarded =
            parent.verdict.as_ref().is_some_and(|it| it.outcome == Outcome::Discarded);
        if let Some(pushed) = parent.pushed.clone().filter(|_| !is_discarded) {
            public.push(pushed);
            parents.extend(Work::last_seen(&parent));
        }
        pending.extend(parent.past_parents);
    }
    Ok((public, parents))
}

/// Whether cq made this commit to put a parent's change under the task. The commits that a merge
/// brings in are judged by themselves.
fn only_stacks(repo: &Repo, commit: &Logged, parents: &[Work]) -> Result<bool> {
    for Work { branch, start, tip, .. } in parents {
        let is_it = match commit.parents.as_slice() {
            [onto] => {
                repo.apply(onto, start, tip)? == Merge::Clean { tree: repo.tree_of(&commit.id)? }
            }
            _ => commit.message.starts_with(&format!("Merge {branch}: ")),
        };
        if is_it {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Such as `a secret in config.py`.
fn hazard_in(origin: &Origin<'_>, commit: &Logged) -> Result<Option<String>> {
    let repo = &origin.repo;
    let (path, new) = ("the message".into(), Content::Text(commit.message.clone()));
    let mut changes = vec![FileChange { path, old: Content::Absent, new }];
    if let Some((first, others)) = commit.parents.split_first() {
        let mut own = repo.changes(first, &commit.id)?;
        // A merge answers only for the files that it took from none of its parents.
        for other in others {
            let differing = repo.changes(other, &commit.id)?.into_iter().map(|file| file.path);
            let differing: HashSet<String> = differing.collect();
            own.retain(|file| differing.contains(&file.path));
        }
        changes.extend(own);
    }
    let hazard = checks::added_hazard(&changes, &origin.project.settings.may_change_tests);
    Ok(hazard.map(|hazard| match hazard {
        Hazard::Secret(path) => format!("a secret in {path}"),
        Hazard::ConflictMarkers(path) => format!("conflict markers in {path}"),
    }))
}

fn not_pushed(id: &TaskId, why: &str) -> Error {
    Error::failed(format!("{id} {why}, so neither it nor anything built on it is pushed"))
}

fn foreign(origin: &Origin<'_>, id: &TaskId, commit: &Logged, is_users: bool) -> Error {
    let commit = commit.id.short();
    let retry = format!("cq retry {}", id.argument());
    if is_users {
        let base = &origin.base;
        Error::failed(format!("{id} is built on {commit} of `{base}`, which you have not pushed"))
            .hint(format!("{}; or, with `pr` set, {retry}", origin.how_to_push_base()))
    } else {
        Error::failed(format!(
            "{id} is built on {commit}, which has since been dropped or replaced"
        ))
        .hint(retry)
    }
}
