//! The trial merge: each project's finished changes, combined and verified together. Nothing lands.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

pub use super::bench::Means;
use super::bench::{Bench, Purpose};
pub use super::pile::Pile;
use super::pile::{self, Gathered, Member};
use crate::domain::config::Config;
use crate::domain::event::Change;
use crate::domain::night::{Integration, LeftOut};
use crate::domain::outcome::Outcome;
use crate::domain::task::{State, TaskId};
use crate::domain::text;
use crate::error::Result;
use crate::flows::stack::Combined;
use crate::flows::{projects, verified};
use crate::system::git::Basis;
use crate::system::store::{Home, files};

/// A trial's result, and all that it depends on.
#[derive(Clone, Serialize, Deserialize)]
pub struct Trial {
    inputs: Inputs,
    pub integration: Integration,
    /// What the integration's branch is to point at.
    commit: Option<String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Inputs {
    onto: String,
    /// Each change, and its tip.
    tips: Vec<(TaskId, String)>,
    commands: String,
}

/// The changes in `done/`, without those that a parent holds.
pub fn piles<'a>(home: &Home, config: &'a Config) -> Result<Gathered<'a>> {
    let mut gathered = pile::gather(home, config, &home.list(State::Done)?.tasks)?;
    gathered.piles.iter_mut().try_for_each(|pile| pile.shed_orphans(home).map(drop))?;
    gathered.piles.retain(|pile| !pile.members.is_empty());
    Ok(gathered)
}

impl Inputs {
    pub fn of(pile: &Pile<'_>) -> Result<Self> {
        let is_pr = pile.project.settings.pr;
        let basis = if is_pr { Basis::Upstream } else { Basis::Newest };
        Ok(Self::on(pile, pile.repo.base(&pile.base, basis)?.commit))
    }

    pub(super) fn on(pile: &Pile<'_>, onto: String) -> Self {
        let tip = |Member { piece, .. }: &Member| (piece.id.clone(), piece.tip.clone());
        let checks = pile.checks(&Vec::from_iter(0..pile.members.len()));
        let commands = text::digest(checks.into_iter().map(verified::commands));
        Self { onto, tips: pile.members.iter().map(tip).collect(), commands }
    }
}

impl Trial {
    pub fn last(home: &Home, pile: &Pile<'_>) -> Result<Option<Self>> {
        files::read_state(&file(home, pile))
    }

    pub fn is_of(&self, inputs: &Inputs) -> bool {
        self.inputs == *inputs
    }

    /// Whether every one of these changes was in this trial as it is now.
    pub fn covers(&self, inputs: &Inputs) -> bool {
        inputs.tips.iter().all(|tip| self.inputs.tips.contains(tip))
    }

    pub fn run(means: &mut Means<'_>, pile: &Pile<'_>, inputs: Inputs) -> Result<Self> {
        let mut bench = Bench::new(means, pile, &inputs.onto, Purpose::Trial)?;
        let sifted = bench.sift()?;
        let commit = match bench.combine(&sifted.kept)? {
            Combined::Commit(commit) => Some(commit).filter(|_| !sifted.kept.is_empty()),
            Combined::Conflict(_) => None,
        };
        let problem = match &sifted.red_base {
            Some(failure) => Some(red_base(pile, failure, &bench.log())),
            None => (commit.is_some() && pile.checks(&sifted.kept).is_empty())
                .then(|| "the changes combine, but there is no verify command".into()),
        };
        let is_usual = pile.base == projects::base_name(&pile.repo, &pile.project.settings)?;
        let integration = Integration {
            project: pile.project.name.clone(),
            base: (!is_usual).then(|| pile.base.clone()),
            branch: None,
            merged: pile.ids(&sifted.kept),
            left_out: sifted.left_out.into_iter().map(|one| bench.left_out(one)).collect(),
            problem,
        };
        Ok(Self { inputs, integration, commit })
    }

    /// Puts the result on `auto/night-<night>` and remembers it.
    pub fn keep(&mut self, home: &Home, pile: &Pile<'_>, night: &str) -> Result<()> {
        let (repo, last) = (&pile.repo, Self::last(home, pile)?);
        if let Some(commit) = &self.commit {
            let wanted = format!("auto/night-{night}");
            let numbered = (2..).map(|n| format!("{wanted}-{n}"));
            for branch in [wanted.clone()].into_iter().chain(numbered) {
                // A later batch of one night replaces its trial, unless the user has taken that up.
                let tip = repo.branch_tip(&branch)?;
                let is_ours = last.as_ref().is_some_and(|last| last.commit == tip);
                if tip.is_none() || (is_ours && repo.checked_out_at(&branch)?.is_none()) {
                    repo.move_branch(&branch, tip.as_deref(), commit)?;
                    self.integration.branch = Some(branch);
                    break;
                }
            }
        }
        files::write_state(&file(home, pile), self)
    }

    /// Whether the commit that it made is still there to be shown.
    pub fn is_whole(&self, pile: &Pile<'_>) -> bool {
        self.commit.as_ref().is_none_or(|commit| pile.repo.tree_of(commit).is_ok())
    }

    /// Those that this trial has already shown cannot join the rest of `inputs`.
    pub(super) fn rules_out(&self, inputs: &Inputs) -> Vec<LeftOut> {
        let is_among = |id: &TaskId| inputs.tips.iter().any(|(other, _)| other == id);
        let is_current = self.covers(inputs)
            && (&self.inputs.onto, &self.inputs.commands) == (&inputs.onto, &inputs.commands);
        let applies = |one: &&LeftOut| {
            is_current && is_among(&one.id) && !one.with.is_empty() && one.with.iter().all(is_among)
        };
        self.integration.left_out.iter().filter(applies).cloned().collect()
    }
}

pub(super) fn red_base(pile: &Pile<'_>, failure: &str, log: &std::path::Path) -> String {
    let how = failure.lines().next().unwrap_or_default();
    format!("{} is red by itself ({how}); see {}", pile.base, log.display())
}

/// What the latest trials left out, as far as the tasks concerned still stand as they did.
pub fn clashes(home: &Home) -> Result<Vec<LeftOut>> {
    let mut clashes = Vec::new();
    for name in files::names(&home.state("trials"))? {
        let Some(trial) = files::read_state::<Trial>(&home.state("trials").join(name))? else {
            continue;
        };
        let stands = |id: &TaskId| {
            let history = home.history(id)?;
            let is_usable = history.retry.is_none()
                && history.verdict.as_ref().is_some_and(|one| one.outcome != Outcome::Discarded);
            let is_tried = |(_, tip): (&Change, &str)| {
                trial.inputs.tips.iter().any(|tried| (&tried.0, tried.1.as_str()) == (id, tip))
            };
            Ok(is_usable && history.work().is_some_and(is_tried))
        };
        for left_out in &trial.integration.left_out {
            let concerned = left_out.with.iter().chain([&left_out.id]);
            if !concerned.map(stands).collect::<Result<Vec<bool>>>()?.contains(&false) {
                clashes.push(left_out.clone());
            }
        }
    }
    Ok(clashes)
}

fn file(home: &Home, pile: &Pile<'_>) -> PathBuf {
    home.state("trials").join(text::digest([&pile.project.name, &pile.base]))
}
