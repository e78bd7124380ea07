//! A project's remote and its API, each reached once for all the tasks that share them.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::rc::Rc;

use crate::domain::config::{Config, Project, Resolved};
use crate::domain::event::Change;
use crate::domain::object_id::CommitId;
use crate::domain::text;
use crate::domain::view::Item;
use crate::error::{Error, Result};
use crate::queue::projects;
use crate::system::git::{Basis, Remote, Repo};
use crate::system::github::{Address, GitHub};
use crate::system::store::Home;

pub struct Origins<'a> {
    pub(super) home: &'a Home,
    pub(super) config: &'a Config,
    opened: HashMap<(String, String), Rc<Origin<'a>>>,
}

pub struct Origin<'a> {
    pub repo: Repo,
    /// The one that the base follows, and where pull requests are opened.
    pub remote: Remote,
    /// The base branch, as the remote names it.
    pub base: String,
    home: &'a Home,
    pub(super) project: &'a Project,
    base_tip: OnceCell<Result<CommitId>>,
    github: OnceCell<Result<GitHub>>,
}

impl<'a> Origins<'a> {
    pub fn new(home: &'a Home, config: &'a Config) -> Self {
        Self { home, config, opened: HashMap::new() }
    }

    pub(super) fn of(&mut self, item: &Item, change: &Change) -> Result<Rc<Origin<'a>>> {
        let name = resolved(item)?.settings.project.clone().unwrap_or_default();
        let project = self.config.project(&name).map_err(Error::usage)?;
        let key = (name, change.base_name().to_owned());
        if !self.opened.contains_key(&key) {
            let origin = Origin::open(self.home, project, change.base_name())?;
            self.opened.insert(key.clone(), Rc::new(origin));
        }
        Ok(Rc::clone(&self.opened[&key]))
    }
}

pub(super) fn resolved(item: &Item) -> Result<&Resolved> {
    item.resolved.as_ref().map_err(|problem| {
        Error::usage(format!("{}: {problem}", item.id))
            .hint(format!("cq edit {}", item.id.argument()))
    })
}

impl<'a> Origin<'a> {
    pub fn open(home: &'a Home, project: &'a Project, base: &str) -> Result<Self> {
        let repo = projects::open(project)?;
        let remote = repo.remote_for(base)?.ok_or_else(|| {
            Error::usage(format!("{} has no remote", project.name))
                .hint("add one in its repository: git remote add origin URL")
        })?;
        let base = repo.base(base, Basis::Upstream)?.name;
        let base = base.strip_prefix(&format!("{}/", remote.name)).unwrap_or(&base).to_owned();
        let (base_tip, github) = Default::default();
        Ok(Self { repo, remote, base, home, project, base_tip, github })
    }

    /// Where the base stands on the remote now.
    pub fn base_tip(&self) -> Result<CommitId> {
        let Self { repo, remote, base, .. } = self;
        let fetch = || {
            repo.fetch_branch(&remote.name, base)?.ok_or_else(|| {
                Error::failed(format!("{} has no branch `{base}`", remote.name))
                    .hint(self.how_to_push_base())
            })
        };
        self.base_tip.get_or_init(fetch).clone()
    }

    /// Where the task's branch goes: to its open pull request, or else where `git push` would send it.
    pub fn push_remote(&self, item: &Item, branch: &str) -> Result<Remote> {
        let history = &item.history;
        let chosen = match history.pull_request.as_ref().map(|_| &history.pushed_to) {
            Some(Some(name)) => self.repo.remote(name.clone())?,
            Some(None) => None,
            None => self.repo.push_remote(branch, &self.base)?,
        };
        Ok(chosen.unwrap_or_else(|| self.remote.clone()))
    }

    /// The owner of `remote`, if that is a fork of the repository that takes the pull requests.
    pub fn fork_owner(&self, remote: &Remote) -> Result<Option<String>> {
        if *remote == self.remote {
            return Ok(None);
        }
        let owner = Address::of(&remote.url, self.project.keys.github_api.as_deref())?.owner;
        Ok((!owner.eq_ignore_ascii_case(&self.github()?.address.owner)).then_some(owner))
    }

    pub fn how_to_push_base(&self) -> String {
        let [remote, base] = [&self.remote.name, &self.base].map(|word| text::shell_word(word));
        format!("push it first: git push {remote} {base}")
    }

    /// Without a token, it can still read a public repository.
    pub fn github(&self) -> Result<&GitHub> {
        let connect = || {
            let address = Address::of(&self.remote.url, self.project.keys.github_api.as_deref())?;
            GitHub::connect(address, &self.home.search_path(Some(&self.project.name))?)
        };
        self.github.get_or_init(connect).as_ref().map_err(Clone::clone)
    }

    pub fn github_with_token(&self) -> Result<&GitHub> {
        let github = self.github()?;
        if !github.has_token {
            return Err(Error::usage(format!("there is no token for {}", github.address.host))
                .hint(github.address.how_to_log_in()));
        }
        Ok(github)
    }
}
