//! The base branch and its upstream; fetching and pushing, bounded in time and never prompting.

use std::time::Duration;

use super::program::{Git, lossy};
use super::refs::BRANCHES;
use super::{Repo, found};
use crate::domain::object_id::CommitId;
use crate::error::{Context, Error, ErrorKind, Result};

const FETCH_TIMEOUT: Duration = Duration::from_secs(2 * 60);
const PUSH_TIMEOUT: Duration = Duration::from_secs(10 * 60);
const REMOTES: &str = "refs/remotes/";

/// Which of a branch and its upstream to build on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Basis {
    /// Whichever contains the other, or else the local branch.
    Newest,
    Upstream,
    Local,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Base {
    /// `main` or `origin/main`.
    pub name: String,
    pub commit: CommitId,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Remote {
    pub name: String,
    /// As configured, before any `insteadOf`.
    pub url: String,
}

struct Upstream {
    remote: String,
    /// Its full name on the remote, and here.
    there: String,
    here: String,
}

impl Repo {
    pub fn default_branch(&self) -> Result<String> {
        let remote = self.default_remote()?.unwrap_or_else(|| "origin".into());
        let tracking = format!("{REMOTES}{remote}/");
        let announced = self.alias(&format!("{tracking}HEAD"))?;
        let announced = announced.as_deref().and_then(|it| it.strip_prefix(&tracking));
        for name in announced.into_iter().chain(["main", "master"]) {
            if self.branch_tip(name)?.is_some()
                || self.target(&format!("{tracking}{name}"))?.is_some()
            {
                return Ok(name.into());
            }
        }
        let current = self.alias("HEAD")?;
        current.as_deref().and_then(|it| it.strip_prefix(BRANCHES)).map(Into::into).ok_or_else(
            || {
                Error::usage(format!("{} has no default branch", self.root().display()))
                    .hint("set the project's `base` in cq.toml")
            },
        )
    }

    /// Either side stands in for the other if that is absent. `name` may be any revision.
    pub fn base(&self, name: &str, basis: Basis) -> Result<Base> {
        let local = self.branch_tip(name)?.map(|commit| Base { name: name.into(), commit });
        let upstream = match self.upstream(name)? {
            Some(Upstream { here, .. }) => self.target(&here)?.map(|id| Base {
                name: here.trim_start_matches(REMOTES).into(),
                commit: CommitId::new(id),
            }),
            None => None,
        };
        match (local, upstream) {
            (Some(local), Some(upstream)) => {
                let is_upstream = match basis {
                    Basis::Upstream => true,
                    Basis::Local => false,
                    Basis::Newest => {
                        upstream.commit != local.commit
                            && self.contains(&upstream.commit, &local.commit)?
                    }
                };
                Ok(if is_upstream { upstream } else { local })
            }
            (Some(only), None) | (None, Some(only)) => Ok(only),
            (None, None) => match self.raw.revparse_single(name).and_then(|it| it.peel_to_commit())
            {
                Ok(commit) => Ok(Base { name: name.into(), commit: CommitId::new(commit.id()) }),
                Err(_) => {
                    let cause = format!("{} has no branch `{name}`", self.root().display());
                    Err(Error::new(ErrorKind::NotFound, cause)
                        .hint("set the project's `base` in cq.toml"))
                }
            },
        }
    }

    /// The tips of a base branch and then of its upstream, as far as they exist and differ.
    pub fn base_tips(&self, name: &str) -> Result<Vec<CommitId>> {
        let mut tips = Vec::new();
        for basis in [Basis::Local, Basis::Upstream] {
            match self.base(name, basis) {
                Err(error) if error.kind == ErrorKind::NotFound => {}
                base => tips.push(base?.commit),
            }
        }
        tips.dedup();
        Ok(tips)
    }

    /// Every commit that the reflogs show as the tip of a base branch or of its upstream.
    pub fn former_base_tips(&self, name: &str) -> Result<Vec<CommitId>> {
        let mut tips = self.former_tips(name)?;
        if let Some(upstream) = self.upstream(name)? {
            tips.extend(self.former_tips(&upstream.here)?);
        }
        Ok(tips)
    }

    /// The tips that only the user and their upstream write: HEAD and the default branch.
    pub(super) fn trusted_commits(&self) -> Result<Vec<CommitId>> {
        // Either may be absent, as in a repository with no commits.
        let base = self.default_branch().and_then(|name| self.base(&name, Basis::Newest)).ok();
        let head = self.target("HEAD")?.map(CommitId::new);
        Ok(base.map(|base| base.commit).into_iter().chain(head).collect())
    }

    /// Updates the upstream of `branch`, if it has one.
    pub fn fetch(&self, branch: &str) -> Result<()> {
        self.upstream(branch)?.map_or(Ok(()), |upstream| self.fetch_upstream(&upstream))
    }

    /// The branch's tip on the remote, now present here; `None` if the remote lacks the branch.
    pub fn fetch_branch(&self, remote: &str, branch: &str) -> Result<Option<CommitId>> {
        let upstream = Upstream::named(remote, branch);
        let git = online(|| self.git())?.timeout(FETCH_TIMEOUT);
        let listed = git.args(["ls-remote", "--", remote, &upstream.there]).run();
        let listed = listed.context(|| format!("cannot reach {remote}"))?.text();
        if !listed.lines().any(|line| line.split('\t').nth(1) == Some(&upstream.there)) {
            return Ok(None);
        }
        self.fetch_upstream(&upstream)?;
        Ok(self.target(&upstream.here)?.map(CommitId::new))
    }

    fn fetch_upstream(&self, Upstream { remote, there, here }: &Upstream) -> Result<()> {
        let fetched = online(|| self.git())?
            .args(["fetch", "--quiet", "--no-tags", "--no-prune", "--no-recurse-submodules"])
            .args(["--no-write-fetch-head", "--refmap=", "--", remote, &format!("+{there}:{here}")])
            .timeout(FETCH_TIMEOUT)
            .run();
        fetched.map(drop).context(|| format!("cannot fetch {}", here.trim_start_matches(REMOTES)))
    }

    /// The remote that `base` follows, else `origin`, else the only one.
    pub fn remote_for(&self, base: &str) -> Result<Option<Remote>> {
        let followed = self.upstream(base)?.map(|upstream| upstream.remote);
        followed.or(self.default_remote()?).map_or(Ok(None), |name| self.remote(name))
    }

    /// Where `git push` would send `branch` if it had been made from `base` by hand.
    pub fn push_remote(&self, branch: &str, base: &str) -> Result<Option<Remote>> {
        let own = [branch, base].map(|name| format!("branch.{name}.pushRemote"));
        for key in own.into_iter().chain(["remote.pushDefault".into()]) {
            if let Some(name) = self.setting(&key)? {
                let unknown =
                    Error::usage(format!("git's `{key}` is `{name}`, which is no remote"));
                return self.remote(name)?.ok_or(unknown.hint("git remote -v")).map(Some);
            }
        }
        self.remote_for(base)
    }

    pub fn remote(&self, name: String) -> Result<Option<Remote>> {
        Ok(self.setting(&format!("remote.{name}.url"))?.map(|url| Remote { name, url }))
    }

    /// The tips of the branches of this name that the remotes had when they were last seen.
    pub fn remote_tips(&self, branch: &str) -> Result<Vec<CommitId>> {
        let mut tips = Vec::new();
        for remote in self.remotes()? {
            tips.extend(self.target(&Upstream::named(&remote, branch).here)?.map(CommitId::new));
        }
        Ok(tips)
    }

    /// Never forced.
    pub fn push(&self, remote: &str, commit: &CommitId, branch: &str) -> Result<()> {
        let doing = || format!("cannot push `{branch}` to {remote}");
        let git = || online(|| self.git()).map(|git| git.timeout(PUSH_TIMEOUT));
        // The upload is normally the work of the pre-push hook.
        if self.vital_filters(self.tree_id(commit)?)?.iter().any(|(name, _)| *name == "lfs") {
            git()?.args(["lfs", "push", "--", remote, commit]).run().context(doing)?;
        }
        git()?
            .args(["push", "--quiet", "--no-follow-tags", "--no-signed", "--recurse-submodules=no"])
            .args(["--", remote, &format!("{commit}:{BRANCHES}{branch}")])
            .config(["advice.pushUpdateRejected=false"])
            .run()
            .map(drop)
            .context(doing)
    }

    fn remotes(&self) -> Result<Vec<String>> {
        Ok(self.raw.remotes()?.iter_bytes().map(lossy).collect())
    }

    fn default_remote(&self) -> Result<Option<String>> {
        let remotes = self.remotes()?;
        let is_alone = remotes.len() == 1;
        Ok(remotes.into_iter().find(|name| is_alone || name == "origin"))
    }

    /// The configured upstream, else a fetched branch called `name` or `<default remote>/name`.
    fn upstream(&self, name: &str) -> Result<Option<Upstream>> {
        if !git2::Reference::is_valid_name(&format!("{BRANCHES}{name}")) {
            return Ok(None);
        }
        let remote = self.setting(&format!("branch.{name}.remote"))?.filter(|it| it != ".");
        if let (Some(remote), Some(there)) =
            (remote, self.setting(&format!("branch.{name}.merge"))?)
            && self.remotes()?.contains(&remote)
            && let Some(here) = found(self.raw.branch_upstream_name(&format!("{BRANCHES}{name}")))?
            && here.starts_with(REMOTES.as_bytes())
        {
            return Ok(Some(Upstream { remote, there, here: lossy(&here) }));
        }
        let spelled = name.split_once('/').map(|(remote, branch)| Upstream::named(remote, branch));
        let namesake = self.default_remote()?.map(|remote| Upstream::named(&remote, name));
        for upstream in namesake.into_iter().chain(spelled) {
            if self.target(&upstream.here)?.is_some() {
                return Ok(Some(upstream));
            }
        }
        Ok(None)
    }
}

impl Upstream {
    fn named(remote: &str, branch: &str) -> Self {
        let (there, here) = (format!("{BRANCHES}{branch}"), format!("{REMOTES}{remote}/{branch}"));
        Self { remote: remote.into(), there, here }
    }
}

/// Puts ssh in batch mode, unless the user has an ssh command of their own.
pub(super) fn online<'a>(git: impl Fn() -> Git<'a>) -> Result<Git<'a>> {
    let has_own = ["GIT_SSH", "GIT_SSH_COMMAND"].iter().any(|it| std::env::var_os(it).is_some())
        || git().args(["config", "--get", "core.sshCommand"]).output()?.code == Some(0);
    Ok(if has_own { git() } else { git().env("GIT_SSH_COMMAND", "ssh -o BatchMode=yes") })
}
