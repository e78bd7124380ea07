//! Combining a pile's changes on a commit and verifying them, for the trial merge and for landing.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use super::pile::Pile;
use super::trial::Trial;
use crate::domain::config::Config;
use crate::domain::night::{Clash, LeftOut};
use crate::domain::settings::Settings;
use crate::domain::sift::{self, Outcast, Sifted, Test};
use crate::domain::task::TaskId;
use crate::domain::{checks, text};
use crate::error::{Error, Result};
use crate::flows::attempt::aims_at_checkout;
use crate::flows::site::Surroundings;
use crate::flows::slot::{Name, Slot};
use crate::flows::stack::Combined;
use crate::flows::verified::Memory;
use crate::system::git::Identity;
use crate::system::process::{Ending, Stop};
use crate::system::store::{Home, files};

/// What the trial merge and a landing both work with.
pub struct Means<'a> {
    pub home: &'a Home,
    pub config: &'a Config,
    pub stop: &'a Stop,
    pub progress: &'a mut dyn FnMut(&str),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// Only a verify without caches vouches for a set.
    Trial,
    /// Any pass does, unless these files or one of the changes have failed without caches.
    Landing,
}

pub struct Bench<'a, 'm> {
    means: &'a mut Means<'m>,
    pile: &'a Pile<'a>,
    onto: &'a str,
    purpose: Purpose,
    who: Identity,
    /// The tasks that the last trial saw fail.
    suspects: Vec<TaskId>,
    /// By the commit that a member was put on, and that member's place.
    combined: HashMap<(String, usize), Combined>,
    runs: usize,
}

impl<'a, 'm> Bench<'a, 'm> {
    pub fn new(
        means: &'a mut Means<'m>,
        pile: &'a Pile<'a>,
        onto: &'a str,
        purpose: Purpose,
    ) -> Result<Self> {
        let who = pile.repo.preflight()?;
        let left_out = Trial::last(means.home, pile)?.map(|trial| trial.integration.left_out);
        let failed = left_out.into_iter().flatten().filter(|one| one.reason == Clash::Verify);
        let suspects = failed.map(|one| one.id).collect();
        Ok(Self { means, pile, onto, purpose, who, suspects, combined: HashMap::new(), runs: 0 })
    }

    pub fn identity(&self) -> &Identity {
        &self.who
    }

    pub fn sift(&mut self) -> Result<Sifted> {
        let mut repairs = Vec::new();
        for (at, member) in self.pile.members.iter().enumerate() {
            let start = self.memory(&member.settings, &member.piece.change.start)?;
            repairs.extend(start.green()?.is_none().then_some(at));
        }
        sift::sift(&self.pile.ancestors(), &repairs, &mut |set, test| self.probe(set, test))
    }

    pub fn left_out(&self, outcast: Outcast) -> LeftOut {
        let id = |at: usize| self.pile.members[at].file.id.clone();
        let Outcast { change, reason, with, detail, parent } = outcast;
        let with = self.pile.ids(&with);
        LeftOut { id: id(change), reason, with, detail, parent: parent.map(id) }
    }

    /// The commits are unsigned, since most are thrown away.
    pub fn combine(&mut self, set: &[usize]) -> Result<Combined> {
        let mut commit = self.onto.to_owned();
        for &at in set {
            let key = (commit, at);
            if !self.combined.contains_key(&key) {
                let piece = &self.pile.members[at].piece;
                let made = piece.put_on(&self.pile.repo, &self.who.unsigned(), &key.0)?;
                self.combined.insert(key.clone(), made);
            }
            match self.combined[&key].clone() {
                Combined::Commit(next) => commit = next,
                conflict @ Combined::Conflict(_) => return Ok(conflict),
            }
        }
        Ok(Combined::Commit(commit))
    }

    fn probe(&mut self, set: &[usize], test: Test) -> Result<Option<String>> {
        if self.means.stop.is_requested() {
            return Err(interrupted());
        }
        match (self.combine(set)?, test) {
            (Combined::Conflict(paths), Test::Applies) => {
                Ok(Some(text::clip(&paths.join(", "), 2000)))
            }
            // A part of a set that cannot be put together tells nothing about verify.
            (Combined::Commit(_), Test::Applies)
            | (Combined::Conflict(_), Test::Quick | Test::Final) => Ok(None),
            (Combined::Commit(commit), Test::Quick | Test::Final) => {
                self.verify(set, &commit, test)
            }
        }
    }

    fn verify(&mut self, set: &[usize], commit: &str, test: Test) -> Result<Option<String>> {
        let (is_trial, mut is_fresh) = (self.purpose == Purpose::Trial, false);
        for settings in self.pile.checks(set) {
            let memory = self.memory(settings, commit)?;
            let cold = memory.cold()?;
            let is_suspect =
                set.iter().any(|at| self.suspects.contains(&self.pile.members[*at].file.id));
            let is_cold = test == Test::Final && (is_trial || is_suspect || cold == Some(false));
            let is_known = match cold {
                // The base is put to this test to see whether the tools work now.
                _ if set.is_empty() && test == Test::Final => false,
                Some(passed) => passed,
                // A change's own pass, in a warm slot, is what a trial doubts.
                None => !is_cold && (!is_trial || set.is_empty()) && memory.green()?.is_some(),
            };
            if is_known {
                continue;
            }
            self.announce(set, settings, is_cold);
            // Whatever is in the caches after one cold run was built from these same files.
            let drops_caches = is_cold && !std::mem::replace(&mut is_fresh, true);
            let failure = self.run(settings, commit, &memory, drops_caches)?;
            if is_cold {
                memory.remember_cold(failure.is_none())?;
            }
            if failure.is_some() {
                return Ok(failure);
            }
        }
        Ok(None)
    }

    fn announce(&mut self, set: &[usize], settings: &Settings, is_cold: bool) {
        let with = match self.pile.ids(set).as_slice() {
            [] => "alone".into(),
            [only] => format!("with {only}"),
            several => format!("with {}", text::count(several.len(), "change")),
        };
        let (project, base) = (&self.pile.project.name, &self.pile.base);
        let command = settings.verify.as_ref().map_or("", |verify| verify.script());
        let (command, cold) = (text::one_line(command, 60), if is_cold { ", cold" } else { "" });
        (self.means.progress)(&format!("{project}: verifying {base} {with}{cold}: {command}"));
    }

    fn run(
        &mut self,
        settings: &Settings,
        commit: &str,
        memory: &Memory,
        drops_caches: bool,
    ) -> Result<Option<String>> {
        let (Means { home, config, stop, .. }, repo) = (&*self.means, &self.pile.repo);
        let command = settings.verify.as_ref().expect("checks have a command");
        let around = Arc::new(Surroundings::new(home, config, settings, Some(repo), stop)?);
        aims_at_checkout(command, &around)?;
        // With no engine about, a landing has the trial merge's slot, which the night left warm.
        let is_shared = self.purpose == Purpose::Trial || home.engine()?.is_none();
        let name = Name::Spare(if is_shared { "trial" } else { "land" });
        let mut slot = Slot::open(&around, repo.root(), name)?;
        if drops_caches {
            slot.distrust_caches();
        }
        if self.runs == 0 {
            files::remove(&self.log())?;
        }
        self.runs += 1;
        let ran = slot.verify(commit, command, &self.log())?;
        if ran.ending == Ending::Stopped {
            return Err(interrupted());
        }
        if ran.passed() {
            return memory.remember_green(&ran).map(|_| None);
        }
        let failure = format!("{}\n{}", ran.describe(), checks::excerpt(&ran.output, 2500));
        Ok(Some(failure.trim_end().into()))
    }

    pub fn log(&self) -> PathBuf {
        let what = if self.purpose == Purpose::Trial { "trial" } else { "land" };
        self.means.home.logs().join(format!("{what}-{}.log", self.pile.project.name))
    }

    fn memory(&self, settings: &Settings, commit: &str) -> Result<Memory> {
        Memory::of(self.means.home, settings, &self.pile.repo, commit)
    }
}

fn interrupted() -> Error {
    Error::failed("it was interrupted")
}
