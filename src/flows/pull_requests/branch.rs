//! Keeping a task's branch and its twin on the remote in step. Neither side's commits are ever
//! overwritten.

use super::origin::Origin;
use super::outgoing;
use crate::domain::event::Event;
use crate::domain::text;
use crate::domain::view::Item;
use crate::error::{Error, Result};
use crate::flows::stack::Piece;
use crate::system::git::Merge;
use crate::system::store::Home;

/// Brings the remote up to the task's tip, and gives the branch's name there.
pub fn push(home: &Home, origin: &Origin<'_>, item: &Item, piece: &mut Piece) -> Result<String> {
    outgoing::check(home, origin, item, piece)?;
    let (branch, theirs) = twin(origin, item, piece)?;
    if let Some(theirs) = &theirs {
        take_in(origin, item, piece, theirs)?;
    }
    if theirs.as_ref() != Some(&piece.tip) {
        origin.repo.push(&origin.remote.name, &piece.tip, &branch)?;
    }
    record(home, item, &piece.tip, &branch).map(|()| branch)
}

/// Takes in what others have pushed, and sends nothing. Says whether the two are now the same.
pub fn pull(home: &Home, origin: &Origin<'_>, item: &Item, piece: &mut Piece) -> Result<bool> {
    let (branch, Some(theirs)) = twin(origin, item, piece)? else { return Ok(false) };
    take_in(origin, item, piece, &theirs)?;
    record(home, item, &theirs, &branch).map(|()| piece.tip == theirs)
}

fn record(home: &Home, item: &Item, commit: &str, branch: &str) -> Result<()> {
    if item.history.pushed.as_deref() == Some(commit) {
        return Ok(());
    }
    home.record(&item.id, Event::Pushed { commit: commit.into(), branch: branch.into() })
}

/// The remote's branch for this task, and its tip. A namesake with other work on it, such as the
/// attempt before a fresh start, is left alone.
fn twin(origin: &Origin<'_>, item: &Item, piece: &Piece) -> Result<(String, Option<String>)> {
    let Origin { repo, remote, .. } = origin;
    if let Some(branch) = &item.history.pushed_as {
        return Ok((branch.clone(), repo.fetch_branch(&remote.name, branch)?));
    }
    let mut branch = piece.change.branch.clone();
    for n in 2.. {
        let Some(theirs) = repo.fetch_branch(&remote.name, &branch)? else { break };
        if repo.contains(&piece.tip, &theirs)? || repo.contains(&theirs, &piece.tip)? {
            return Ok((branch, Some(theirs)));
        }
        branch = format!("{}-{n}", piece.change.branch);
    }
    Ok((branch, None))
}

fn take_in(origin: &Origin<'_>, item: &Item, piece: &mut Piece, theirs: &str) -> Result<()> {
    let (repo, ours, pushed) = (&origin.repo, piece.tip.as_str(), item.history.pushed.as_deref());
    let there = item.history.pushed_as.as_ref().unwrap_or(&piece.change.branch);
    let there = format!("{}/{there}", origin.remote.name);
    let by_hand = |what: String| {
        let (id, there) = (item.id.argument(), text::shell_word(&there));
        Err(Error::failed(what).hint(format!("cd \"$(cq open {id})\" && git merge {there}")))
    };
    let last = pushed.unwrap_or(ours);
    let joined = if repo.contains(theirs, ours)? {
        theirs.to_owned()
    } else if repo.contains(theirs, last)? || pushed.is_none() {
        if repo.contains(ours, theirs)? {
            return Ok(());
        }
        let fork = repo.merge_base(ours, theirs)?.unwrap_or_else(|| last.into());
        match repo.apply(ours, &fork, theirs)? {
            Merge::Clean { tree } => {
                let message = format!("Merge {there}\n");
                repo.commit(&repo.preflight()?, &tree, &[ours, theirs], &message)?.id
            }
            Merge::Conflict { paths, .. } => {
                return by_hand(format!("commits on {there} conflict in {}", paths.join(", ")));
            }
        }
    } else if ours == last && repo.contains(theirs, &piece.change.start)? {
        // Somebody rewrote the branch there. A merge would bring back what they took out.
        set_aside(origin, item, ours)?;
        theirs.to_owned()
    } else if repo.contains(ours, theirs)? && !repo.contains(last, theirs)? {
        return Ok(());
    } else {
        return by_hand(format!("{there} was rewritten while there was new work here"));
    };
    if joined != ours {
        repo.move_branch(&piece.change.branch, Some(ours), &joined)?;
        piece.tip = joined;
    }
    Ok(())
}

/// Keeps a commit that its branch is about to lose, and gives the ref.
pub fn set_aside(origin: &Origin<'_>, item: &Item, commit: &str) -> Result<String> {
    crate::flows::stack::save(&origin.repo, &item.id.branch(), commit)
}
