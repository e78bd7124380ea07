//! What a push would disclose. A push sends history, so every commit that is not yet on the
//! remote is looked at, and not only the change that they add up to.

use super::origin::Origin;
use crate::domain::change::{Content, FileChange};
use crate::domain::checks::{self, Rules};
use crate::domain::event::Verdict;
use crate::domain::outcome::{Flag, Outcome};
use crate::domain::pull_request::short;
use crate::domain::settings::Globs;
use crate::domain::view::Item;
use crate::error::{Error, Result};
use crate::flows::stack::Piece;
use crate::system::git::{Logged, Merge, Repo};
use crate::system::store::Home;

pub fn refuse_flagged(item: &Item) -> Result<()> {
    if item.history.verdict.as_ref().is_some_and(|verdict| verdict.flags.contains(&Flag::Secret)) {
        return Err(secret(item, "is flagged `secret`"));
    }
    Ok(())
}

/// Refuses a branch that would send a secret, or anything but the work of the task and of the
/// parents that have been pushed.
pub fn check(home: &Home, origin: &Origin<'_>, item: &Item, piece: &Piece) -> Result<()> {
    let (repo, history) = (&origin.repo, &item.history);
    let (mut public, mut parents) = (vec![origin.base_tip()?], Vec::new());
    public.extend(history.pushed.clone());
    for id in history.footings.iter().flat_map(|footing| &footing.parents) {
        let parent = home.history(id)?;
        let is_discarded = |verdict: Verdict| verdict.outcome == Outcome::Discarded;
        if let Some(pushed) = parent.pushed.filter(|_| !parent.verdict.is_some_and(is_discarded)) {
            public.push(pushed);
            parents.extend(Piece::of(home, repo, id)?);
        }
    }
    let public: Vec<&str> = public.iter().map(String::as_str).collect();
    let local_base = repo.branch_tip(&origin.base)?;
    let mut borrowed = Vec::new();
    for start in history.footings.iter().map(|footing| &footing.start).chain(&local_base) {
        // A start that has been pruned is in no branch's history.
        if repo.tree_of(start).is_ok() {
            borrowed.extend(repo.commits_beyond(start, &public)?);
        }
    }
    for commit in repo.commits_beyond(&piece.tip, &public)? {
        if borrowed.contains(&commit) && !only_stacks(repo, &commit, &parents)? {
            let is_users = local_base.as_ref().map(|base| repo.contains(base, &commit.id));
            return Err(foreign(origin, item, &commit, is_users.transpose()? == Some(true)));
        }
        if let Some(place) = secret_in(repo, &commit)? {
            return Err(secret(item, &format!("has a secret in {place} of {}", short(&commit.id))));
        }
    }
    Ok(())
}

/// Whether cq made this commit to put a parent's change under the task. The commits that a merge
/// brings in are judged by themselves.
fn only_stacks(repo: &Repo, commit: &Logged, parents: &[Piece]) -> Result<bool> {
    for Piece { change, tip, .. } in parents {
        let is_it = match commit.parents.as_slice() {
            [onto] => {
                repo.apply(onto, &change.start, tip)?
                    == Merge::Clean { tree: repo.tree_of(&commit.id)? }
            }
            _ => commit.message.starts_with(&format!("Merge {}: ", change.branch)),
        };
        if is_it {
            return Ok(true);
        }
    }
    Ok(false)
}

fn secret_in(repo: &Repo, commit: &Logged) -> Result<Option<String>> {
    let (path, new) = ("the message".into(), Content::Text(commit.message.clone()));
    let mut changes = vec![FileChange { path, old: Content::Absent, new }];
    if let Some((first, others)) = commit.parents.split_first() {
        let mut own = repo.changes(first, &commit.id)?;
        // A merge answers only for the files that it took from none of its parents.
        for other in others {
            let differing = repo.changes(other, &commit.id)?.into_iter().map(|file| file.path);
            let differing: std::collections::HashSet<String> = differing.collect();
            own.retain(|file| differing.contains(&file.path));
        }
        changes.extend(own);
    }
    let none = &Globs::default();
    let rules = Rules { tests: none, may_change_tests: none, protect: none, verify: "" };
    let findings = checks::inspect(&changes, &rules, &|_| None).findings;
    Ok(findings.into_iter().find(|found| found.flag == Flag::Secret).map(|found| found.path))
}

fn secret(item: &Item, how: &str) -> Error {
    Error::failed(format!("{} {how}, so neither it nor anything built on it is pushed", item.id))
        .hint(format!("start it over: cq retry {} --fresh", item.id.argument()))
}

fn foreign(origin: &Origin<'_>, item: &Item, commit: &Logged, is_users: bool) -> Error {
    let (id, commit) = (&item.id, short(&commit.id));
    let start_over = format!("cq retry {} --fresh", id.argument());
    if is_users {
        let base = &origin.base;
        Error::failed(format!("{id} is built on {commit} of `{base}`, which you have not pushed"))
            .hint(format!("{}; or, with `pr` set, {start_over}", origin.how_to_push_base()))
    } else {
        Error::failed(format!(
            "{id} is built on {commit}, which has since been dropped or replaced"
        ))
        .hint(start_over)
    }
}
