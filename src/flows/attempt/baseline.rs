//! Whether the base is fit to build on, found before anything is spent and paid for once.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, OnceLock, PoisonError};

use super::{Finish, Run, unless_stopped};
use crate::domain::event::Step;
use crate::domain::history::History;
use crate::domain::outcome::Outcome;
use crate::domain::schedule::Reason;
use crate::domain::settings::{Settings, Shell};
use crate::domain::task::{State, TaskId};
use crate::domain::{checks, text};
use crate::error::{Error, Result};
use crate::flows::projects;
use crate::flows::site::{Ran, Surroundings};
use crate::flows::slot::Slot;
use crate::flows::verified::{Green, Memory};
use crate::system::git::{Base, Identity, Repo};
use crate::system::store::{Home, files};

/// What one project's lanes find out once in a night. A lane waits here while another finds it.
#[derive(Default)]
pub struct Ground {
    identity: OnceLock<Result<Identity>>,
    fetched: Mutex<BTreeSet<String>>,
    red: Mutex<BTreeMap<String, Red>>,
}

#[derive(Clone)]
pub enum Baseline {
    Green(Green),
    Red(Red),
}

#[derive(Clone)]
pub struct Red {
    /// The one task that is tried on this base, since it may be the repair.
    pub first: TaskId,
    pub how: String,
    pub output: String,
}

impl Run<'_> {
    pub(super) fn identity(&self, repo: &Repo) -> Result<Identity> {
        self.job.ground.identity.get_or_init(|| repo.preflight()).clone()
    }

    pub(super) fn base(&mut self, repo: &Repo) -> Result<Base> {
        let settings = &self.resolved.settings;
        let name = projects::base_name(repo, settings)?;
        let mut fetched = self.job.ground.fetched.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(Err(error)) = fetched.insert(name.clone()).then(|| repo.fetch(&name)) {
            tracing::warn!("{error}");
            let cause = text::one_line(&error.message, 110);
            self.note(format!("{name} could not be fetched, so it may be stale ({cause})"))?;
        }
        // More work on an open pull request must not bring unpushed commits in either.
        let pr = settings.pr || self.journal.pull_request.is_some();
        projects::base(repo, &Settings { pr, ..settings.clone() })
    }

    pub(super) fn baseline(
        &mut self,
        check: &mut Slot,
        verify: &Shell,
        start: &str,
    ) -> Result<Baseline, Finish> {
        let memory = Memory::of(&self.job.home, &self.resolved.settings, &check.repo, start)?;
        let known = || Ok::<_, Error>(memory.green()?.map(Baseline::Green));
        if let Some(green) = known()? {
            return Ok(green);
        }
        let log = self.begin(Step::Baseline)?;
        let mut red = self.job.ground.red.lock().unwrap_or_else(PoisonError::into_inner);
        let key = memory.key();
        if let Some(found) = known()?.or_else(|| red.get(&key).cloned().map(Baseline::Red)) {
            return Ok(found);
        }
        let ran = unless_stopped(check.verify(start, verify, &log)?)?;
        if ran.passed() {
            return Ok(Baseline::Green(memory.remember_green(&ran)?));
        }
        // A task's own command may name a script that the task is to write.
        let is_tasks_own =
            self.resolved.task.own::<Shell>("verify").is_some() && verify.script().contains("./");
        if ran.step == Step::Setup
            || ran.refused.is_some()
            || (ran.could_not_start() && !is_tasks_own)
        {
            return Err(self.broken_setup(&ran));
        }
        let found = Red {
            first: self.job.leader.clone(),
            how: ran.describe(),
            output: checks::excerpt(&ran.output, 6000),
        };
        Ok(Baseline::Red(red.entry(key).or_insert(found).clone()))
    }

    /// A verified tree is a green base for whatever is built on it.
    pub(super) fn remember_green(&self, repo: &Repo, commit: &str, ran: &Ran) -> Result<Green> {
        Memory::of(&self.job.home, &self.resolved.settings, repo, commit)?.remember_green(ran)
    }

    pub(super) fn broken_setup(&self, ran: &Ran) -> Finish {
        let said = checks::cause(&ran.output);
        let said = if said.is_empty() { said } else { format!(" ({said})") };
        let detail = format!(
            "on the base, {}{said}; see `cq logs {}`, then `cq doctor`",
            ran.describe(),
            self.id.argument()
        );
        Finish::hold_all(Reason::Setup, detail, None)
    }
}

/// Whether a task that was tried on a red base left a passed change for others to build on.
pub fn is_repair(home: &Home, id: &TaskId) -> bool {
    let has_passed = |history: History| {
        history.work().is_some() && history.verdict.is_some_and(|it| it.outcome == Outcome::Pass)
    };
    home.task_file(State::Done, id).path.exists() && home.history(id).is_ok_and(has_passed)
}

/// Refuses a verify command that names the user's checkout: it would test their files, and pass
/// whatever the task did.
pub fn aims_at_checkout(verify: &Shell, around: &Surroundings) -> Result<()> {
    let user_home = std::env::home_dir().unwrap_or_default().to_string_lossy().into_owned();
    let named = [("HOME", &user_home)]
        .into_iter()
        .chain(around.settings.env.iter().map(|(name, value)| (name.as_str(), value)));
    let script = named.fold(verify.script().to_owned(), |script, (name, value)| {
        script.replace(&format!("${{{name}}}"), value).replace(&format!("${name}"), value)
    });
    let quoted = shlex::split(&script).unwrap_or_default();
    let words = script.split(|c: char| c.is_whitespace() || "\"'`;&|()<>=:".contains(c));
    let words = words.chain(quoted.iter().map(|word| word.trim_end_matches([';', ')'])));
    for path in words.map(files::expand).filter(|path| path.is_absolute()) {
        let real =
            path.ancestors().find_map(|ancestor| ancestor.canonicalize().ok()).unwrap_or_default();
        let checkout = around.protected.iter().find(|checkout| real.starts_with(checkout));
        if let Some(checkout) = checkout.filter(|_| !real.starts_with(around.home.root())) {
            let message = format!(
                "`verify` names your own checkout ({}), so it would not test the task's work",
                checkout.display()
            );
            return Err(Error::usage(message).hint("use a path relative to the repository"));
        }
    }
    Ok(())
}
