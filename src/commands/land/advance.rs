//! Verifying a set's changes together, and moving the base to them: one commit for each task.

use std::collections::HashMap;

use super::record::LandingRecord;
use super::{Advance, Landing, Obstacle, Selection, admit};
use crate::changes::clean_commits::CleanCommits;
use crate::changes::merge_set::MergeSet;
use crate::changes::merge_verifier::{MergeContext, MergePurpose, MergeVerifier};
use crate::changes::settle;
use crate::changes::standing::Standings;
use crate::commands::command_line;
use crate::domain::checks::{self, Hazard};
use crate::domain::event::Landed;
use crate::domain::object_id::CommitId;
use crate::domain::standing::Standing;
use crate::domain::task::TaskId;
use crate::error::{Error, ErrorKind, Result};
use crate::system::git::{Base, Basis};
use crate::system::store::Home;

/// The commits of the member at a place in the set.
type TaskCommits = (usize, CleanCommits);

pub fn land(
    context: &MergeContext<'_>,
    standings: &mut Standings<'_>,
    set: &mut MergeSet<'_>,
    selection: &Selection,
    landing: &mut Landing,
) -> Result<()> {
    while !set.members.is_empty() {
        let from = set.repo.branch_tip(&set.base)?.ok_or_else(|| {
            Error::failed(format!("its base `{}` is not a local branch", set.base))
                .hint("check that branch out once, or set the project's `base`")
        })?;
        let upstream = upstream_built_on(standings, set, &from)?;
        let onto = upstream.as_ref().map_or(&from, |upstream| &upstream.commit).clone();
        for (child, parent) in lacking_parents(standings, set, &onto)? {
            let message = format!(
                "it is built on {parent}, which has landed upstream but is not in your {}; pull first",
                set.base
            );
            landing.refuse(&child, Obstacle::Parent, message);
        }
        admit::drop_decided(standings, set, landing)?;
        let steps = verified_steps(context, set, &onto, landing)?;
        if refuse_hazards(set, &onto, &steps, selection, landing)? {
            admit::drop_decided(standings, set, landing)?;
            continue;
        }
        let notes = upstream.map(|upstream| {
            format!("{} was behind {}, and was brought up to it first", set.base, upstream.name)
        });
        return move_base(context.home, set, (from, onto), steps, Vec::from_iter(notes), landing);
    }
    Ok(())
}

/// The upstream, if the local branch is simply behind it and lacks what a task started from.
fn upstream_built_on(
    standings: &mut Standings<'_>,
    set: &MergeSet<'_>,
    local: &CommitId,
) -> Result<Option<Base>> {
    let newest = set.repo.base(&set.base, Basis::Newest)?;
    if newest.commit == *local {
        return Ok(None);
    } else if !lacking_parents(standings, set, local)?.is_empty() {
        return Ok(Some(newest));
    }
    for at in 0..set.members.len() {
        if let Some(shared) = set.repo.merge_base(&newest.commit, set.change(at).tip)?
            && !set.repo.contains(local, &shared)?
        {
            return Ok(Some(newest));
        }
    }
    Ok(None)
}

/// Each member with a parent that has landed but is not in `commit`, and that parent.
fn lacking_parents(
    standings: &mut Standings<'_>,
    set: &MergeSet<'_>,
    commit: &CommitId,
) -> Result<Vec<(TaskId, TaskId)>> {
    let (mut is_there, mut lacking) = (HashMap::new(), Vec::new());
    for task in &set.members {
        for id in task.parents() {
            let Some(parent) = standings
                .by_id(id)?
                .filter(|it| matches!(it.found.standing, Standing::Landed(Some(_))))
            else {
                continue;
            };
            if !is_there.contains_key(id) {
                is_there.insert(id, standings.has_landed_in(&parent, &set.repo, commit)?);
            }
            lacking.extend((!is_there[id]).then(|| (task.id().clone(), id.clone())));
        }
    }
    Ok(lacking)
}

fn verified_steps(
    context: &MergeContext<'_>,
    set: &MergeSet<'_>,
    onto: &CommitId,
    landing: &mut Landing,
) -> Result<Vec<TaskCommits>> {
    let mut verifier = MergeVerifier::new(context, set, onto, MergePurpose::Landing)?;
    let (found, clashes) = verifier.bisect()?;
    clashes.into_iter().for_each(|clash| landing.refuse_clash(&set.base, clash));
    if let Some(failure) = &found.red_base {
        return Err(Error::failed(verifier.describe_red_base(failure)));
    }
    let commits = verifier.combine(&found.kept)?.map_err(|_| changed_meanwhile())?;
    Ok(found.kept.iter().copied().zip(commits.into_iter().cloned()).collect())
}

/// On a newer base, a change can bring back a secret that was removed there. Says whether any member
/// was refused for adding that or conflict markers.
fn refuse_hazards(
    set: &MergeSet<'_>,
    onto: &CommitId,
    steps: &[TaskCommits],
    selection: &Selection,
    landing: &mut Landing,
) -> Result<bool> {
    let (mut parent, mut has_refused) = (onto, false);
    for (at, step) in steps {
        let task = &set.members[*at];
        for commit in &step.commits {
            let changes = set.repo.changes(std::mem::replace(&mut parent, commit), commit)?;
            let fixtures = &task.settings(set.config).may_change_tests;
            match checks::added_hazard(&changes, fixtures) {
                Some(Hazard::ConflictMarkers(path)) => {
                    let message = format!(
                        "it would add conflict markers to {path}; `cq retry {}`",
                        task.id().argument()
                    );
                    landing.refuse(task.id(), Obstacle::Conflict, message);
                }
                Some(Hazard::Secret(path)) if !selection.allows_secret() => {
                    admit::refuse_secret(
                        task.id(),
                        &format!("it would add a secret to {path}"),
                        landing,
                    );
                }
                Some(Hazard::Secret(_)) | None => continue,
            }
            has_refused = true;
        }
    }
    Ok(has_refused)
}

/// The base is at `from`, and `steps` are on top of `onto`.
fn move_base(
    home: &Home,
    set: &MergeSet<'_>,
    (from, onto): (CommitId, CommitId),
    steps: Vec<TaskCommits>,
    mut notes: Vec<String>,
    landing: &mut Landing,
) -> Result<()> {
    let steps = signed(set, &onto, steps, &mut notes)?;
    let Some(to) = steps.last().map(|(_, step)| step.tip.clone()) else { return Ok(()) };
    set.repo.flush_commits(steps.iter().flat_map(|(_, step)| &step.commits))?;
    let places: Vec<usize> = steps.iter().map(|(at, _)| *at).collect();
    if set.settings_to_verify_with(&places).is_empty() {
        notes.push("nothing verified this, since there is no verify command".into());
    }
    if set.project.settings.push {
        notes.push(format!(
            "tasks start from the upstream, so push {} before the next night",
            set.base
        ));
    }
    let (project, branch, tasks) = (set.project.name.clone(), set.base.clone(), set.ids(&places));
    let record = LandingRecord {
        project,
        branch,
        from,
        onto,
        to,
        tasks,
        at: chrono::Utc::now(),
        is_undone: false,
    };

    let moves = home.lock_moves()?;
    places.iter().try_for_each(|at| refuse_changed(home, set, *at))?;
    let name =
        (record.to != record.from).then(|| record.advance_branch(home, &set.repo)).transpose()?;
    // The branch has moved, so no trouble from here on may hide that. A later command notices again.
    let mut marked = vec![settle::note_landing(home, places.iter().map(|at| &*set.members[*at]))];
    for (at, step) in &steps {
        let (file, commit) = (&set.members[*at].file, Some(step.tip.clone()));
        let landed = Landed { how: "cq land".into(), commit, base: Some(set.base.clone()) };
        marked.push(settle::mark_landed(home, &moves, file, (&set.repo, set.change(*at)), landed));
    }
    notes.extend(marked.into_iter().filter_map(Result::err).map(|error| error.with_remedy()));
    let LandingRecord { project, branch, from, to, tasks, .. } = record;
    let Some(id) = name else {
        tasks.iter().for_each(|id| landing.add_already_landed(id));
        return Ok(());
    };
    tasks.iter().for_each(|id| landing.add_landed(id));
    let undo = command_line::for_pasting(home, &format!("undo {id}"))?;
    landing.moved.push(Advance { id, project, branch, from, to, tasks, undo, notes });
    Ok(())
}

/// Makes the commits again with signatures, if the user signs theirs.
fn signed(
    set: &MergeSet<'_>,
    onto: &CommitId,
    mut steps: Vec<TaskCommits>,
    notes: &mut Vec<String>,
) -> Result<Vec<TaskCommits>> {
    let (mut who, mut tip) = (set.repo.preflight()?, onto.clone());
    if !who.signs() {
        return Ok(steps);
    }
    for (at, step) in &mut steps {
        let again =
            set.change(*at).put_on(&set.repo, &who, &tip)?.map_err(|_| changed_meanwhile())?;
        if set.repo.tree_of(&again.tip)? != set.repo.tree_of(&step.tip)? {
            return Err(changed_meanwhile());
        }
        if let Some(why) = &again.unsigned {
            notes.push(format!("the new commits are unsigned: {why}"));

            who = who.unsigned();
        }
        (tip, *step) = (again.tip.clone(), again);
    }
    Ok(steps)
}

fn refuse_changed(home: &Home, set: &MergeSet<'_>, place: usize) -> Result<()> {
    let (task, change) = (&set.members[place], set.change(place));
    let is_same = task.file.refuse_moved().is_ok()
        && set.repo.branch_tip(&change.recorded.branch)?.as_ref() == Some(change.tip)
        && home.history(task.id())?.verdict == task.history().verdict;
    if is_same { Ok(()) } else { Err(changed_meanwhile()) }
}

fn changed_meanwhile() -> Error {
    Error::new(ErrorKind::Outdated, "a task changed while it was verified").hint("try again")
}
