//! Writing commits. A commit must be on disk before a ref points at it, so that no ref can outlive
//! its objects: [`Repo::commit`] sees to that, and after [`Repo::draft_commit`] the caller must.

use std::time::Duration;

use git2::{Oid, Signature, Time};

use super::program::lossy;
use super::trees::SUBMODULE;
use super::{Identity, Repo, disk};
use crate::domain::object_id::{CommitId, TreeId};
use crate::error::{Context, Result};
use crate::system::process::Input;

const STAND_IN: &str = "Stand-in\n";
const SIGNING_TIMEOUT: Duration = Duration::from_secs(10);

pub struct NewCommit<'a> {
    pub tree: &'a TreeId,
    pub parents: &'a [&'a CommitId],
    pub message: &'a str,
    /// A commit whose author and date of writing the new one keeps.
    pub written_as: Option<&'a CommitId>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Commit {
    pub id: CommitId,
    /// Why it has no signature, if the user signs their commits.
    pub unsigned: Option<String>,
}

impl Repo {
    /// Moves no ref. A signer that fails or hangs costs the signature, never the commit.
    pub fn commit(
        &self,
        who: &Identity,
        tree: &TreeId,
        parents: &[&CommitId],
        message: &str,
    ) -> Result<Commit> {
        let made =
            self.draft_commit(who, &NewCommit { tree, parents, message, written_as: None })?;
        self.flush_commits([&made.id]).map(|()| made)
    }

    /// Like [`Repo::commit`], but does not wait for the disk. Most such commits are thrown away.
    pub fn draft_commit(&self, who: &Identity, new: &NewCommit<'_>) -> Result<Commit> {
        let tree = self.tree_id(new.tree)?;
        let parents = new.parents.iter().map(|it| self.id(it)).collect::<Result<Vec<_>>>()?;
        let message = format!("{}\n", new.message.replace('\0', "").trim_end());
        let author = match new.written_as {
            Some(original) => self.raw.find_commit(self.id(original)?)?.author().to_owned(),
            None => Signature::now(&who.author.name, &who.author.email)?,
        };
        let signed =
            who.signing.is_some().then(|| self.sign(who, &author, tree, &parents, &message));
        let id = match signed {
            Some(Ok(id)) => id,
            Some(Err(_)) | None => {
                let committer = Signature::now(&who.committer.name, &who.committer.email)?;
                self.write_commit([&author, &committer], tree, &parents, &message)
                    .context(|| "cannot commit")?
            }
        };
        let unsigned = signed.and_then(Result::err).map(|error| error.message);
        Ok(Commit { id: CommitId::new(id), unsigned })
    }

    /// Makes these commits, and the objects that each adds, survive a power cut. Neither git nor
    /// libgit2 flushes loose objects by default. Packs need nothing.
    pub fn flush_commits<'a>(&self, commits: impl IntoIterator<Item = &'a CommitId>) -> Result<()> {
        let flush = || {
            let mut files = Vec::new();
            for commit in commits {
                let commit = self.raw.find_commit(self.id(commit)?)?;
                let before = commit.parents().next().map(|parent| parent.tree_id());
                let added = self.objects_added(before, commit.tree_id())?;
                files.extend(added.into_iter().chain([commit.id()]).map(|id| self.loose_file(id)));
            }
            disk::flush(&files)
        };
        flush().context(|| "cannot write the commit to disk")
    }

    /// The blobs and trees of `new` at the paths where it differs from `old`.
    pub(super) fn objects_added(&self, old: Option<Oid>, new: Oid) -> Result<Vec<Oid>> {
        let added = self.differences(old, new)?;
        let blobs = added.files.iter().filter_map(|it| it.new).filter(|it| it.mode != SUBMODULE);
        Ok(blobs.map(|blob| blob.id).chain(added.trees).collect())
    }

    fn sign(
        &self,
        who: &Identity,
        author: &Signature<'_>,
        tree: Oid,
        parents: &[Oid],
        message: &str,
    ) -> Result<Oid> {
        let (when, minutes) = (author.when(), author.when().offset_minutes().abs());
        let date =
            format!("@{} {}{:02}{:02}", when.seconds(), when.sign(), minutes / 60, minutes % 60);
        let signed = self
            .git()
            .env("GIT_AUTHOR_NAME", lossy(author.name_bytes()))
            .env("GIT_AUTHOR_EMAIL", lossy(author.email_bytes()))
            .env("GIT_AUTHOR_DATE", date)
            .env("GIT_COMMITTER_NAME", &who.committer.name)
            .env("GIT_COMMITTER_EMAIL", &who.committer.email)
            .config(who.signing.iter().flatten())
            .config(["i18n.commitEncoding=UTF-8"])
            .args(["commit-tree", "-S", &tree.to_string()])
            .args(parents.iter().flat_map(|parent| ["-p".into(), parent.to_string()]))
            .input(Input::Bytes(message.as_bytes()))
            .timeout(SIGNING_TIMEOUT)
            .run();
        self.id(&signed.context(|| "signing failed")?.text())
    }

    /// A commit that only lets git see `tree` as one; the same input gives the same object.
    pub(super) fn stand_in(&self, tree: Oid, parents: &[Oid]) -> Result<Oid> {
        let cq = Signature::new("cq", "cq@localhost", &Time::new(1, 0))?;
        self.write_commit([&cq, &cq], tree, parents, STAND_IN)
    }

    /// A stand-in for files that no commit of a branch has, made from `parents`, which it does have.
    pub fn stand_in_on(&self, tree: &TreeId, parents: &[&CommitId]) -> Result<CommitId> {
        let parents = parents.iter().map(|it| self.id(it)).collect::<Result<Vec<_>>>()?;
        self.stand_in(self.tree_id(tree)?, &parents).map(CommitId::new)
    }

    /// Whether `tip` has `start` in its history or, if that is a stand-in, all that it was made from.
    pub fn is_built_on(&self, tip: &CommitId, start: &CommitId) -> Result<bool> {
        if self.contains(tip, start)? {
            return Ok(true);
        }
        let start = self.logged(start)?;
        let mut is_built_on = start.message == STAND_IN;
        for parent in &start.parents {
            is_built_on = is_built_on && self.is_built_on(tip, parent)?;
        }
        Ok(is_built_on)
    }

    fn write_commit(
        &self,
        [author, committer]: [&Signature<'_>; 2],
        tree: Oid,
        parents: &[Oid],
        message: &str,
    ) -> Result<Oid> {
        let parents = parents.iter().map(|id| self.raw.find_commit(*id));
        let parents = parents.collect::<Result<Vec<_>, _>>()?;
        let parents: Vec<_> = parents.iter().collect();
        Ok(self.raw.commit(None, author, committer, message, &self.tree(tree)?, &parents)?)
    }
}
