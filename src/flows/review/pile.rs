//! Finished changes, gathered by the branch that they are for, with parents first.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use crate::domain::config::{Config, Project};
use crate::domain::outcome::Outcome;
use crate::domain::settings::Settings;
use crate::domain::task::TaskId;
use crate::error::{Error, Result};
use crate::flows::stack::{self, Piece};
use crate::flows::{board, checkout, projects};
use crate::system::git::Repo;
use crate::system::store::{Home, QueueFile};

pub struct Pile<'a> {
    pub project: &'a Project,
    pub repo: Repo,
    /// The branch's name, such as `main`.
    pub base: String,
    /// Passes come before reviews, so that of two that clash the review is left out.
    pub members: Vec<Member>,
}

pub struct Member {
    pub file: QueueFile,
    pub piece: Piece,
    pub is_pass: bool,
    pub settings: Settings,
}

#[derive(Default)]
pub struct Gathered<'a> {
    pub piles: Vec<Pile<'a>>,
    /// Changes whose project or repository is not to be found.
    pub lost: Vec<(TaskId, Error)>,
}

/// Passes over tasks that changed nothing.
pub fn gather<'a>(home: &Home, config: &'a Config, files: &[QueueFile]) -> Result<Gathered<'a>> {
    let (mut piles, mut lost) = (BTreeMap::<_, Pile<'a>>::new(), Vec::new());
    for file in files {
        if home.history(&file.id)?.work().is_none() {
            continue;
        }
        match pile_of(home, config, file) {
            Ok(mut own) => match piles.get_mut(&(&own.project.name, own.base.clone())) {
                Some(pile) => pile.members.append(&mut own.members),
                None => drop(piles.insert((&own.project.name, own.base.clone()), own)),
            },
            Err(error) => lost.push((file.id.clone(), error)),
        }
    }
    piles.values_mut().for_each(Pile::order);
    Ok(Gathered { piles: piles.into_values().collect(), lost })
}

fn pile_of<'a>(home: &Home, config: &'a Config, file: &QueueFile) -> Result<Pile<'a>> {
    let item = board::load(home, config, file)?;
    let name = item.history.start.and_then(|start| start.project).unwrap_or_default();
    let project = config.project(&name).map_err(Error::usage)?;
    let repo = projects::open(project)?;
    let piece = Piece::of(home, &repo, &file.id)?.ok_or_else(|| checkout::no_branch(&file.id))?;
    // The file may have been edited since the task ran.
    let own = item.resolved.ok().map(|resolved| resolved.settings);
    let settings = own.filter(|own| own.project.as_ref() == Some(&project.name));
    let settings = settings.unwrap_or_else(|| project.settings.clone());
    let base = projects::base_name(&repo, &settings)?;
    let is_pass = item.history.verdict.is_some_and(|verdict| verdict.outcome == Outcome::Pass);
    let members = vec![Member { file: file.clone(), piece, is_pass, settings }];
    Ok(Pile { project, repo, base, members })
}

impl Pile<'_> {
    fn order(&mut self) {
        fn place(id: &TaskId, unplaced: &mut HashMap<TaskId, Member>, placed: &mut Vec<Member>) {
            if let Some(member) = unplaced.remove(id) {
                member.piece.change.parents.iter().for_each(|id| place(id, unplaced, placed));
                placed.push(member);
            }
        }
        let mut unplaced: HashMap<TaskId, Member> =
            self.members.drain(..).map(|member| (member.file.id.clone(), member)).collect();
        let needs_review = |id: &TaskId| unplaced.get(id).is_some_and(|member| !member.is_pass);
        let keyed = unplaced.iter().map(|(id, member)| {
            (member.piece.change.parents.iter().chain([id]).any(needs_review), id.clone())
        });
        for (_, id) in keyed.collect::<BTreeSet<_>>() {
            place(&id, &mut unplaced, &mut self.members);
        }
    }

    /// Takes out each member with a parent that is neither here nor landed, and says why.
    pub fn shed_orphans(&mut self, home: &Home) -> Result<Vec<(TaskId, String)>> {
        let (mut here, mut shed) = (HashSet::new(), Vec::new());
        for Member { piece, .. } in &self.members {
            let elsewhere = piece.change.parents.iter().filter(|parent| !here.contains(*parent));
            match stack::unlanded(home, elsewhere)?.first() {
                Some(parent) => shed.push((piece.id.clone(), parent.advice(&piece.id))),
                None => drop(here.insert(piece.id.clone())),
            }
        }
        self.members.retain(|member| here.contains(&member.file.id));
        Ok(shed)
    }

    /// For each member, the places of all those that it is built on.
    pub fn ancestors(&self) -> Vec<Vec<usize>> {
        let (mut places, mut all) = (HashMap::new(), Vec::<Vec<usize>>::new());
        for (at, Member { piece, .. }) in self.members.iter().enumerate() {
            let parents = piece.change.parents.iter().filter_map(|id| places.get(id).copied());
            let line =
                parents.flat_map(|parent: usize| all[parent].iter().copied().chain([parent]));
            all.push(Vec::from_iter(line.collect::<BTreeSet<_>>()));
            places.insert(&piece.id, at);
        }
        all
    }

    pub fn ids(&self, places: &[usize]) -> Vec<TaskId> {
        places.iter().map(|at| self.members[*at].file.id.clone()).collect()
    }

    /// The project's settings, and then those of each of these members that verifies differently.
    pub fn checks(&self, places: &[usize]) -> Vec<&Settings> {
        let own = places.iter().map(|at| &self.members[*at].settings);
        let mut scripts = HashSet::new();
        let is_new = |settings: &&Settings| {
            let verify = settings.verify.as_ref().filter(|verify| !verify.is_none());
            verify.is_some_and(|verify| scripts.insert(verify.script().to_owned()))
        };
        [&self.project.settings].into_iter().chain(own).filter(is_new).collect()
    }
}
