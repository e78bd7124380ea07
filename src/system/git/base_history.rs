//! Searching a branch's history for a change, in whatever commits it arrived: a merge, a squash, a
//! cherry-pick or a rebase. What one search reads is kept for the next, so that many searches cost
//! little more than one.

use std::collections::{BinaryHeap, HashMap, HashSet};
use std::rc::Rc;

use git2::{DiffOptions, Oid, Patch, Sort};

use super::program::lossy;
use super::trees::{Difference, Entry, MAX_TEXT};
use super::{Repo, found};
use crate::domain::hand_over;
use crate::domain::object_id::CommitId;
use crate::domain::task::TaskId;
use crate::domain::text;
use crate::error::Result;

/// How many of the newest commits are read for a copy of a change. A true merge is found at any depth.
const MOST_READ: usize = 1000;

/// The history of a base branch and of its upstream, as they were when this was made.
pub struct BaseHistory {
    tips: Vec<CommitId>,
    /// The ancestors of `tips` that have been met so far, and those whose parents have not, by date.
    met: HashSet<Oid>,
    frontier: BinaryHeap<(i64, Oid)>,
    /// For a commit, those that `tips` have gained since it.
    gained: HashMap<CommitId, Rc<HashSet<Oid>>>,
    /// The commits whose files and message are in the two maps below.
    indexed: HashSet<Oid>,
    by_path: HashMap<Vec<u8>, PathEdits>,
    by_task: HashMap<String, Vec<Oid>>,
}

/// The commits that changed one path. Comparing blobs is slow, so it waits for a search.
#[derive(Default)]
struct PathEdits {
    commits: Vec<Oid>,
    unread: Vec<(Oid, Option<Entry>, Option<Entry>)>,
    by_fingerprint: HashMap<String, HashSet<Oid>>,
}

/// A change, and the commit of the base that it was built on.
pub struct SoughtChange<'a> {
    pub since: &'a CommitId,
    pub start: &'a CommitId,
    pub tip: &'a CommitId,
}

/// How a change was found, with the commit that has it.
#[derive(Debug, Clone, PartialEq)]
pub enum FoundChange {
    /// Its own tip is in the history.
    Merged(CommitId),
    /// Other commits make the same edits.
    Copied(CommitId),
}

impl BaseHistory {
    pub fn new(repo: &Repo, tips: Vec<CommitId>) -> Result<Self> {
        let (met, frontier, gained, indexed, by_path, by_task) = Default::default();
        let mut history = Self { tips, met, frontier, gained, indexed, by_path, by_task };
        for tip in history.tips.clone() {
            history.meet(repo, repo.id(&tip)?)?;
        }
        Ok(history)
    }

    /// Quick for a commit that is there, however many are asked about.
    pub fn contains(&mut self, repo: &Repo, commit: &CommitId) -> Result<bool> {
        let Some(sought) = found(repo.raw.find_commit(repo.id(commit)?))? else { return Ok(false) };
        while !self.met.contains(&sought.id())
            && self.frontier.peek().is_some_and(|(time, _)| *time >= sought.time().seconds())
        {
            let (_, newest) = self.frontier.pop().expect("it was just seen");
            for parent in repo.raw.find_commit(newest)?.parent_ids() {
                self.meet(repo, parent)?;
            }
        }
        if self.met.contains(&sought.id()) {
            return Ok(true);
        }
        // Dates can be wrong, so only git's own walk can say no.
        for tip in &self.tips {
            if repo.contains(tip, commit)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn meet(&mut self, repo: &Repo, id: Oid) -> Result<()> {
        // A shallow clone lacks the parents of its oldest commits.
        if !self.met.contains(&id)
            && let Some(commit) = found(repo.raw.find_commit(id))?
        {
            self.met.insert(id);
            self.frontier.push((commit.time().seconds(), id));
        }
        Ok(())
    }

    /// A later edit or revert does not hide a change that one commit brought.
    pub fn find(&mut self, repo: &Repo, sought: &SoughtChange<'_>) -> Result<Option<FoundChange>> {
        let gained = self.gained_since(repo, sought.since)?;
        if gained.contains(&repo.id(sought.tip)?) {
            return Ok(Some(FoundChange::Merged(sought.tip.clone())));
        }
        if gained.is_empty() {
            return Ok(None);
        }
        let files = repo.changed_files(sought.start, sought.tip)?;
        let was_touched = |file: &Difference| {
            let edits = self.by_path.get(&file.path);
            edits.is_some_and(|edits| edits.commits.iter().any(|commit| gained.contains(commit)))
        };
        if files.is_empty() || !files.iter().all(was_touched) {
            return Ok(None);
        }
        let mut copies: Option<Vec<Oid>> = None;
        for file in &files {
            let alike = self.commits_that_edit_alike(repo, file)?;
            let copies = copies.get_or_insert_with(|| alike.iter().copied().collect());
            copies.retain(|commit| alike.contains(commit) && gained.contains(commit));
        }
        // The same lines can be added in another place, so only a merge can confirm a copy. The change
        // may also have come in several commits, which only the tips can show.
        let mut copies: Vec<CommitId> = copies.into_iter().flatten().map(CommitId::new).collect();
        copies.sort();
        for commit in copies.iter().chain(&self.tips) {
            if repo.has_change(commit, sought.start, sought.tip)? {
                return Ok(Some(FoundChange::Copied(commit.clone())));
            }
        }
        Ok(None)
    }

    /// A commit made since `since` whose message names the task, as cq's own commits do.
    pub fn naming(
        &mut self,
        repo: &Repo,
        since: &CommitId,
        task: &TaskId,
    ) -> Result<Option<CommitId>> {
        let gained = self.gained_since(repo, since)?;
        let mut named = self.by_task.get(&task.to_string()).into_iter().flatten();
        Ok(named.find(|commit| gained.contains(commit)).map(CommitId::new))
    }

    fn gained_since(&mut self, repo: &Repo, since: &CommitId) -> Result<Rc<HashSet<Oid>>> {
        if let Some(known) = self.gained.get(since) {
            return Ok(Rc::clone(known));
        }
        let mut walk = repo.raw.revwalk()?;
        walk.set_sorting(Sort::NONE)?;
        for tip in self.tips.iter().filter(|tip| *tip != since) {
            walk.push(repo.id(tip)?)?;
        }
        if repo.has_commit(since) {
            walk.hide(repo.id(since)?)?;
        }
        let commits = walk.collect::<Result<Vec<Oid>, _>>()?;
        commits.iter().take(MOST_READ).try_for_each(|commit| self.index(repo, *commit))?;
        let gained = Rc::new(HashSet::from_iter(commits));
        self.gained.insert(since.clone(), Rc::clone(&gained));
        Ok(gained)
    }

    fn index(&mut self, repo: &Repo, id: Oid) -> Result<()> {
        if !self.indexed.insert(id) {
            return Ok(());
        }
        let commit = repo.raw.find_commit(id)?;
        for task in hand_over::tasks_named(&lossy(commit.message_bytes())) {
            self.by_task.entry(task.into()).or_default().push(id);
        }
        let Some(parent) = commit.parents().next() else { return Ok(()) };
        for file in repo.differences(Some(parent.tree_id()), commit.tree_id())?.files {
            let edits = self.by_path.entry(file.path).or_default();
            edits.commits.push(id);
            edits.unread.push((id, file.old, file.new));
        }
        Ok(())
    }

    fn commits_that_edit_alike(&mut self, repo: &Repo, file: &Difference) -> Result<HashSet<Oid>> {
        let edits = self.by_path.entry(file.path.clone()).or_default();
        for (commit, old, new) in std::mem::take(&mut edits.unread) {
            edits.by_fingerprint.entry(repo.fingerprint(old, new)?).or_default().insert(commit);
        }
        let wanted = repo.fingerprint(file.old, file.new)?;
        Ok(edits.by_fingerprint.get(&wanted).cloned().unwrap_or_default())
    }
}

impl Repo {
    /// Whether two changes make the same edits to the same files, whatever each was built on.
    pub fn is_same_change(&self, [one, other]: [(&CommitId, &CommitId); 2]) -> Result<bool> {
        let edits = |(start, tip): (&CommitId, &CommitId)| {
            let files = self.changed_files(start, tip)?.into_iter();
            files
                .map(|it| Ok((self.fingerprint(it.old, it.new)?, it.path)))
                .collect::<Result<Vec<_>>>()
        };
        Ok(edits(one)? == edits(other)?)
    }

    /// A digest of the lines that an edit removes and adds, with the line before and after each
    /// run of them, but not where in the file they are.
    fn fingerprint(&self, old: Option<Entry>, new: Option<Entry>) -> Result<String> {
        let spell = |side: Option<Entry>| side.map(|it| format!("{:o} {}", it.mode, it.id));
        let whole = || text::digest([spell(old), spell(new)].map(Option::unwrap_or_default));
        let Some((old, new)) = old.zip(new).filter(|(old, new)| old.is_file() && new.is_file())
        else {
            return Ok(whole());
        };
        let Some((before, after)) = self.blob(old.id, MAX_TEXT)?.zip(self.blob(new.id, MAX_TEXT)?)
        else {
            return Ok(whole());
        };
        let mut options = DiffOptions::new();
        options.context_lines(1).force_text(true);
        let patch =
            Patch::from_buffers(before.content(), None, after.content(), None, Some(&mut options))?;
        let mut parts = vec![format!("{:o} {:o}", old.mode, new.mode).into_bytes()];
        for hunk in 0..patch.num_hunks() {
            for line in 0..patch.num_lines_in_hunk(hunk)? {
                let line = patch.line_in_hunk(hunk, line)?;
                parts.push([&[line.origin() as u8], line.content()].concat());
            }
        }
        Ok(text::digest(parts))
    }
}
