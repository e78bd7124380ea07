//! Writing commits. Each is on disk before its id is returned, so no ref can outlive its objects.

use std::time::Duration;

use git2::{Oid, Signature, Time};

use super::trees::SUBMODULE;
use super::{Identity, Repo, disk};
use crate::error::{Context, Result};
use crate::system::process::Input;

const SIGNING_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Commit {
    pub id: String,
    /// Why it has no signature, if the user signs their commits.
    pub unsigned: Option<String>,
}

impl Repo {
    /// Moves no ref. A signer that fails or hangs costs the signature, never the commit.
    pub fn commit(
        &self,
        who: &Identity,
        tree: &str,
        parents: &[&str],
        message: &str,
    ) -> Result<Commit> {
        let tree = self.tree_id(tree)?;
        let parents = parents.iter().map(|it| self.id(it)).collect::<Result<Vec<_>>>()?;
        let message = format!("{}\n", message.replace('\0', "").trim_end());
        let signed = who.signing.as_ref().map(|it| self.sign(who, it, tree, &parents, &message));
        let id = match signed {
            Some(Ok(id)) => id,
            _ => {
                let author = Signature::now(&who.author.name, &who.author.email)?;
                let committer = Signature::now(&who.committer.name, &who.committer.email)?;
                self.write_commit([&author, &committer], tree, &parents, &message)
                    .context(|| "cannot commit")?
            }
        };
        self.flush_commit(id).context(|| "cannot write the commit to disk")?;
        let unsigned = signed.and_then(Result::err).map(|error| error.message);
        Ok(Commit { id: id.to_string(), unsigned })
    }

    fn sign(
        &self,
        who: &Identity,
        settings: &[String],
        tree: Oid,
        parents: &[Oid],
        message: &str,
    ) -> Result<Oid> {
        let signed = self
            .git()
            .env("GIT_AUTHOR_NAME", &who.author.name)
            .env("GIT_AUTHOR_EMAIL", &who.author.email)
            .env("GIT_COMMITTER_NAME", &who.committer.name)
            .env("GIT_COMMITTER_EMAIL", &who.committer.email)
            .config(settings)
            .config(["i18n.commitEncoding=UTF-8"])
            .args(["commit-tree", "-S", &tree.to_string()])
            .args(parents.iter().flat_map(|parent| ["-p".into(), parent.to_string()]))
            .input(Input::Bytes(message.as_bytes()))
            .timeout(SIGNING_TIMEOUT)
            .run();
        self.id(&signed.context(|| "signing failed")?.text())
    }

    /// A commit that only lets git see `tree` as one; the same input gives the same object.
    pub(super) fn stand_in(&self, tree: Oid, parent: Option<Oid>) -> Result<Oid> {
        let cq = Signature::new("cq", "cq@localhost", &Time::new(1, 0))?;
        self.write_commit([&cq, &cq], tree, parent.as_slice(), "Stand-in\n")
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

    /// Neither git nor libgit2 flushes loose objects by default. Packs need nothing.
    fn flush_commit(&self, id: Oid) -> Result<()> {
        let commit = self.raw.find_commit(id)?;
        let before = commit.parents().next().map(|parent| parent.tree_id());
        let added = self.differences(before, commit.tree_id())?;
        let blobs = added.files.iter().filter_map(|it| it.new).filter(|it| it.mode != SUBMODULE);
        let ids = blobs.map(|blob| blob.id).chain(added.trees).chain([id]).map(|id| id.to_string());
        let objects = self.common_dir().join("objects");
        disk::flush(&ids.map(|hex| objects.join(&hex[..2]).join(&hex[2..])).collect::<Vec<_>>())
    }
}
