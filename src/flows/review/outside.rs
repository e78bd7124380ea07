//! Noticing the changes that reached their base without cq: by a merge, a squash or a rebase.

use super::pile::{self, Member, Pile};
use crate::domain::config::Config;
use crate::domain::event::Event;
use crate::domain::task::{State, TaskId};
use crate::error::{ErrorKind, Result};
use crate::flows::checkout;
use crate::system::git::Basis;
use crate::system::store::Home;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fetch {
    Yes,
    No,
}

/// Moves each such task from `done/` to `landed/`, and gives their ids. A repository that cannot
/// be read is passed over: whatever next needs it says why.
pub fn notice_merges(home: &Home, config: &Config, fetch: Fetch) -> Result<Vec<TaskId>> {
    let mut landed = Vec::new();
    for pile in pile::gather(home, config, &home.list(State::Done)?.tasks)?.piles {
        if let Some(Err(error)) = (fetch == Fetch::Yes).then(|| pile.repo.fetch(&pile.base)) {
            tracing::warn!("{error}");
        }
        for member in &pile.members {
            match base_holding(&pile, member) {
                Ok(Some(commit)) => {
                    mark_landed(home, &pile, member, "merged outside cq", &commit)?;
                    landed.push(member.file.id.clone());
                }
                Ok(None) => {}
                Err(error) => tracing::warn!("{}: {error}", member.file.id),
            }
        }
    }
    Ok(landed)
}

/// The tip of the base, here or upstream, if the member's change is in it.
pub(super) fn base_holding(pile: &Pile<'_>, member: &Member) -> Result<Option<String>> {
    let Member { piece, settings, .. } = member;
    // With pull requests, a local merge is only the user trying it out.
    let local = (!settings.pr).then_some(Basis::Local);
    for basis in local.into_iter().chain([Basis::Upstream]) {
        let base = pile.repo.base(&pile.base, basis)?.commit;
        if pile.repo.holds_change(&base, &piece.start(&pile.repo, &base)?, &piece.tip)? {
            return Ok(Some(base));
        }
    }
    Ok(None)
}

pub(super) fn mark_landed(
    home: &Home,
    pile: &Pile<'_>,
    member: &Member,
    how: &str,
    commit: &str,
) -> Result<()> {
    let event = Event::Landed { how: how.into(), commit: Some(commit.into()) };
    match home.transition(&member.file, event, State::Landed) {
        // Another command noticed first.
        Err(error) if error.kind == ErrorKind::NotFound => {}
        moved => drop(moved?),
    }
    if let Err(error) = checkout::release(home, &pile.repo, &member.piece.change.branch) {
        tracing::warn!("{}: {error}", member.file.id);
    }
    Ok(())
}
