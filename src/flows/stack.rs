//! Putting finished changes on top of a commit. Only a task's own change, `start..tip`, is ever
//! applied, so that rejected work never rides in on a child.

use crate::domain::event::Change;
use crate::domain::schedule::{Reason, Waiting};
use crate::domain::task::{State, TaskId};
use crate::domain::view::Item;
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

#[derive(Clone)]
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

    /// Where the change begins as `onto` sees it: later than cq recorded, if the user has since
    /// merged or rebased the branch.
    pub fn start(&self, repo: &Repo, onto: &str) -> Result<String> {
        Ok(match repo.merge_base(onto, &self.tip)? {
            Some(shared) if repo.contains(&shared, &self.change.start)? => shared,
            Some(_) | None => self.change.start.clone(),
        })
    }

    /// Keeps the task's own commits where their history is already there: by a fast-forward, or
    /// else a merge. Otherwise the change arrives as one new commit.
    pub fn put_on(&self, repo: &Repo, who: &Identity, onto: &str) -> Result<Combined> {
        self.put_signed(repo, who, onto).map(|(combined, _)| combined)
    }

    /// As [`Piece::put_on`], and says why if a commit that should be signed is not.
    pub fn put_signed(
        &self,
        repo: &Repo,
        who: &Identity,
        onto: &str,
    ) -> Result<(Combined, Option<String>)> {
        let Self { id, title, change, tip } = self;
        let existing = |commit: &str| Ok((Combined::Commit(commit.into()), None));
        if repo.contains(onto, tip)? {
            return existing(onto);
        }
        let start = self.start(repo, onto)?;
        let tree = match repo.apply(onto, &start, tip)? {
            Merge::Clean { tree } => tree,
            Merge::Conflict { paths, .. } => return Ok((Combined::Conflict(paths), None)),
        };
        let made = if tree == repo.tree_of(onto)? {
            return existing(onto);
        } else if !repo.contains(onto, &start)? {
            repo.commit(who, &tree, &[onto], &format!("{title}\n\nCQ-Task: {id}\n"))?
        } else if repo.contains(tip, onto)? && tree == repo.tree_of(tip)? {
            return existing(tip);
        } else {
            repo.commit(who, &tree, &[onto, tip], &format!("Merge {}: {title}\n", change.branch))?
        };
        Ok((Combined::Commit(made.id), made.unsigned))
    }
}

/// A task that another is built on, and that has not landed.
pub struct Unlanded {
    pub id: TaskId,
    /// `None` if it was removed.
    pub state: Option<State>,
}

/// Those of `parents` that have not landed, with the ones that are not even done first.
pub fn unlanded<'a>(
    home: &Home,
    parents: impl IntoIterator<Item = &'a TaskId>,
) -> Result<Vec<Unlanded>> {
    let mut unlanded = Vec::new();
    for id in parents {
        let state = home.locate(id)?.map(|file| file.state);
        let has_landed = match state {
            Some(state) => state == State::Landed,
            // `gc` takes the journal too.
            None => home.history(id).map(|past| past.attempts == 0 || past.landed_at.is_some())?,
        };
        unlanded.extend((!has_landed).then(|| Unlanded { id: id.clone(), state }));
    }
    unlanded.sort_by_key(|parent| parent.state == Some(State::Done));
    Ok(unlanded)
}

impl Unlanded {
    /// Why `child` cannot land, and what to do.
    pub fn advice(&self, child: &TaskId) -> String {
        let (parent, child) = (self.id.argument(), child.argument());
        let rest = match self.state {
            Some(State::Done) => format!("has not landed; `cq land {parent} {child}`"),
            Some(State::Failed) => format!("was discarded or failed; `cq retry {parent}`"),
            Some(state) => format!("is in {state}/ again"),
            None => format!("was removed; drop it from `after`, then `cq retry {child}`"),
        };
        format!("it is built on {}, which {rest}", self.id)
    }
}

/// What keeps a task in `done/` from landing even together with its parents.
pub fn hold(home: &Home, item: &Item) -> Result<Option<Waiting>> {
    let work = item.history.work().filter(|_| item.state == State::Done);
    let parents = unlanded(home, work.iter().flat_map(|(change, _)| &change.parents))?;
    let holder = parents.first().filter(|parent| parent.state != Some(State::Done));
    Ok(holder.map(|parent| Waiting::new(Reason::Dependency, parent.advice(&item.id))))
}

/// Keeps a commit that `branch` cannot hold or is about to lose, and gives its ref.
pub fn save(repo: &Repo, branch: &str, commit: &str) -> Result<String> {
    let stamp = crate::system::store::stamp(chrono::Utc::now());
    repo.keep(&format!("saved/{branch}/{stamp}-{}", &commit[..8]), commit)
}

/// Whether a change was made in this repository, which may since have moved.
pub fn is_in(change: &Change, repo: &Repo) -> bool {
    repo.root() == std::path::Path::new(&change.repository)
        || (!std::path::Path::new(&change.repository).exists()
            && repo.tree_of(&change.start).is_ok())
}

/// The changes of `ids` and of all that they were built on, parents first, without landed ones.
pub fn with_ancestors(home: &Home, repo: &Repo, ids: &[TaskId]) -> Result<Vec<Piece>> {
    let mut pieces: Vec<Piece> = Vec::new();
    let mut seen = std::collections::HashSet::new();
    for id in ids {
        let parents =
            Piece::of(home, repo, id)?.map(|piece| piece.change.parents).unwrap_or_default();
        for id in parents.iter().chain([id]) {
            if seen.insert(id.clone()) && !unlanded(home, [id])?.is_empty() {
                pieces.extend(Piece::of(home, repo, id)?);
            }
        }
    }
    Ok(pieces)
}
