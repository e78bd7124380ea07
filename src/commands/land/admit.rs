//! The reasons for which a task may not land, short of trying it.

use std::collections::HashSet;

use super::{Landing, Obstacle, Selection};
use crate::changes::merge_set::MergeSet;
use crate::changes::standing::{FinishedTask, Standings};
use crate::domain::outcome::{Flag, Outcome};

use crate::domain::task::TaskId;
use crate::error::Result;
use crate::workspace::user_worktree;

/// What no check could change, so it is found before any is run.
pub fn refuse_unfit(standings: &Standings<'_>, task: &FinishedTask, landing: &mut Landing) {
    let (config, id, argument) = (standings.config, task.id(), task.id().argument());
    let Some((place, work)) = task.place.as_ref().zip(task.found.work.as_ref()) else { return };
    if task.settings(config).pr || task.project(config).is_ok_and(|project| project.settings.pr) {
        let message = format!(
            "it lands by pull request, so cq never moves {} here; `cq pr {argument}`",
            place.base
        );
        landing.refuse(id, Obstacle::PullRequest, message);
    } else if !work.is_on_branch {
        let message =
            format!("its branch {} is gone, so only its pull request can land it", work.branch);
        landing.refuse(id, Obstacle::Gone, message);
    } else if let Some(waiting) = &task.found.waiting.as_ref().filter(|_| !task.needs_check()) {
        landing.refuse(id, Obstacle::Parent, waiting.detail.clone());
    } else if let Err(error) =
        user_worktree::refuse_edited(standings.home, &place.repo, &work.branch)
    {
        landing.refuse(id, Obstacle::Blocked, error.with_remedy());
    }
}

/// Leaves in `set` only what may be tried.
pub fn keep_landable(
    standings: &mut Standings<'_>,
    set: &mut MergeSet<'_>,
    selection: &Selection,
    landing: &mut Landing,
) -> Result<()> {
    for (at, task) in set.members.iter().enumerate() {
        let (id, argument) = (task.id(), task.id().argument());
        let is_flagged =
            task.history().verdict.as_ref().is_some_and(|it| it.flags.contains(&Flag::Secret));
        let is_pass = task.outcome() == Some(Outcome::Pass);
        if is_flagged && !selection.allows_secret() {
            refuse_secret(id, "it is flagged `secret`", landing);
        } else if !selection.is_named()
            && (!is_pass || set.settings_to_verify_with(&[at]).is_empty())
        {
            let why = if is_pass { "nothing verifies it" } else { "it needs a look" };
            landing.refuse(
                id,
                Obstacle::Review,
                format!("{why}; `cq diff {argument}`, then `cq land {argument}`"),
            );
        }
    }
    drop_decided(standings, set, landing)?;
    if !selection.is_named() {
        refuse_known_clashes(set, landing);
    }
    drop_decided(standings, set, landing)
}

pub fn refuse_secret(id: &TaskId, why: &str, landing: &mut Landing) {
    let argument = id.argument();
    let message = format!(
        "{why}; `cq retry {argument} --note \"remove the secret\"`, or if it is harmless, `cq land {argument} --allow-secret`"
    );
    landing.refuse(id, Obstacle::Secret, message);
}

/// A clash that the trial merge has found need not be found again.
fn refuse_known_clashes(set: &MergeSet<'_>, landing: &mut Landing) {
    let here: HashSet<&TaskId> = set.members.iter().map(|task| task.id()).collect();
    for task in &set.members {
        if let Some(clash) = &task.found.clash
            && clash.with.iter().all(|rival| here.contains(rival))
        {
            landing.refuse_clash(&set.base, clash.clone());
        }
    }
}

/// Takes out what has been refused, and then refuses what is built on that.
pub fn drop_decided(
    standings: &mut Standings<'_>,
    set: &mut MergeSet<'_>,
    landing: &mut Landing,
) -> Result<()> {
    set.members.retain(|task| !landing.has_decided(task.id()));
    for (id, advice) in set.drop_orphans(standings, |parent| landing.has_decided(parent))? {
        landing.refuse(&id, Obstacle::Parent, advice);
    }
    Ok(())
}
