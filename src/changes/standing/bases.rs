//! The repositories and base branches that finished tasks are measured against, each read once.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::path::PathBuf;
use std::rc::Rc;

use super::LandingPlace;
use crate::domain::config::Config;
use crate::domain::event::Change;
use crate::domain::history::History;
use crate::domain::object_id::CommitId;
use crate::domain::settings::Settings;
use crate::error::Result;
use crate::queue::projects;
use crate::system::git::{BaseHistory, Basis, Repo};

#[derive(Default)]
pub struct Bases {
    repositories: HashMap<PathBuf, Result<Rc<Repo>>>,
    default_branches: HashMap<PathBuf, String>,
    tips: HashMap<(PathBuf, String, Basis), CommitId>,
    histories: HashMap<(PathBuf, String, BaseCopies), BaseHistory>,
}

/// Which copies of a base branch count.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum BaseCopies {
    LocalAndUpstream,
    Upstream,
}

impl Bases {
    pub fn repository(
        &mut self,
        config: &Config,
        history: &History,
        change: &Change,
    ) -> Result<Rc<Repo>> {
        self.open(projects::repository_path(config, history, change))
    }

    pub fn open(&mut self, path: PathBuf) -> Result<Rc<Repo>> {
        let open = |path: &PathBuf| Repo::open(path).map(Rc::new);
        self.repositories.entry(path).or_insert_with_key(open).clone()
    }

    /// The branch that the change would land on now. Fails if there is no such branch.
    pub fn name(
        &mut self,
        repo: &Repo,
        settings: Option<&Settings>,
        change: &Change,
    ) -> Result<String> {
        let name = match settings.map(|settings| &settings.base) {
            Some(Some(name)) => name.clone(),
            Some(None) => match self.default_branches.entry(repo.root().into()) {
                Entry::Occupied(known) => known.get().clone(),
                Entry::Vacant(place) => place.insert(repo.default_branch()?).clone(),
            },
            None => change.base_name().to_owned(),
        };
        self.tip_of(repo, &name, Basis::Newest).map(|_| name)
    }

    pub fn tip(&mut self, place: &LandingPlace, basis: Basis) -> Result<CommitId> {
        self.tip_of(&place.repo, &place.base, basis)
    }

    fn tip_of(&mut self, repo: &Repo, name: &str, basis: Basis) -> Result<CommitId> {
        Ok(match self.tips.entry((repo.root().into(), name.into(), basis)) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(place) => place.insert(repo.base(name, basis)?.commit).clone(),
        })
    }

    /// Empty if there is no such branch.
    pub fn history(
        &mut self,
        repo: &Repo,
        name: &str,
        reach: BaseCopies,
    ) -> Result<&mut BaseHistory> {
        Ok(match self.histories.entry((repo.root().into(), name.into(), reach)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => {
                let mut tips = repo.base_tips(name)?;
                if reach == BaseCopies::Upstream {
                    tips.drain(..tips.len().saturating_sub(1));
                }
                place.insert(BaseHistory::new(repo, tips)?)
            }
        })
    }
}
