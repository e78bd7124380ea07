//! Putting finished changes on top of a commit. Only a task's own change, `start..tip`, is ever
//! applied, so that rejected work never rides in on a child.

use crate::domain::event::Change;
use crate::domain::task::TaskId;
use crate::error::Result;
use crate::system::git::{Identity, Merge, Repo};
use crate::system::store::Home;

/// A task's change as its branch has it now, with any commits that the user has added.
#[derive(Debug, Clone)]
pub struct Piece {
    pub id: TaskId,
    pub title: String,
    pub change: Change,
    pub tip: String,
}

pub enum Combined {
    /// The commit that it was put on, if it adds nothing to that.
    Commit(String),
    Conflict(Vec<String>),
}

impl Piece {
    /// `None` if the task changed nothing in this repository.
    pub fn of(home: &Home, repo: &Repo, id: &TaskId) -> Result<Option<Self>> {
        let history = home.history(id)?;
        let Some((change, seen_tip)) = history.work().filter(|(change, _)| is_in(change, repo))
        else {
            return Ok(None);
        };
        Ok(Some(Self {
            id: id.clone(),
            title: history.start.as_ref().map(|start| start.title.clone()).unwrap_or_default(),
            tip: repo.branch_tip(&change.branch)?.unwrap_or_else(|| seen_tip.to_owned()),
            change: change.clone(),
        }))
    }

    /// Keeps the task's own commits where their history is already there: by a fast-forward, or
    /// else a merge. Otherwise the change arrives as one new commit.
    pub fn put_on(&self, repo: &Repo, who: &Identity, onto: &str) -> Result<Combined> {
        let Self { id, title, change, tip } = self;
        if repo.contains(onto, tip)? {
            return Ok(Combined::Commit(onto.into()));
        }
        let tree = match repo.apply(onto, &change.start, tip)? {
            Merge::Clean { tree } => tree,
            Merge::Conflict { paths, .. } => return Ok(Combined::Conflict(paths)),
        };
        let commit = if tree == repo.tree_of(onto)? {
            onto.into()
        } else if !repo.contains(onto, &change.start)? {
            repo.commit(who, &tree, &[onto], &format!("{title}\n\nCQ-Task: {id}\n"))?.id
        } else if repo.contains(tip, onto)? && tree == repo.tree_of(tip)? {
            tip.clone()
        } else {
            repo.commit(who, &tree, &[onto, tip], &format!("Merge {}: {title}\n", change.branch))?
                .id
        };
        Ok(Combined::Commit(commit))
    }
}

/// Whether a change was made in this repository, which may since have moved.
pub fn is_in(change: &Change, repo: &Repo) -> bool {
    repo.root() == std::path::Path::new(&change.repository)
        || (!std::path::Path::new(&change.repository).exists()
            && repo.tree_of(&change.start).is_ok())
}

/// The changes of `ids` and of all that they were built on, parents first, without landed ones.
pub fn with_ancestors(home: &Home, repo: &Repo, ids: &[TaskId]) -> Result<Vec<Piece>> {
    use crate::domain::task::State;
    let mut pieces: Vec<Piece> = Vec::new();
    let mut seen = std::collections::HashSet::new();
    for id in ids {
        let parents =
            Piece::of(home, repo, id)?.map(|piece| piece.change.parents).unwrap_or_default();
        for id in parents.iter().chain([id]) {
            // A task that `gc` has taken out of the queue had landed.
            let is_unlanded = || {
                Ok::<_, crate::error::Error>(
                    home.locate(id)?.is_some_and(|file| file.state != State::Landed),
                )
            };
            if seen.insert(id.clone()) && is_unlanded()? {
                pieces.extend(Piece::of(home, repo, id)?);
            }
        }
    }
    Ok(pieces)
}
