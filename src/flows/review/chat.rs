//! Carrying a task's conversation on at the terminal. What is edited there goes on its branch.

use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use serde::Serialize;

use crate::domain::config::Config;
use crate::domain::history::{History, Session};
use crate::domain::provider::{self, Provider};
use crate::domain::settings::Settings;
use crate::domain::task::TaskId;
use crate::domain::{hand_over, text};
use crate::error::{Error, ErrorKind, Result};
use crate::flows::site::Surroundings;
use crate::flows::slot::{Name, Slot};
use crate::flows::{agent, attempt, board, checkout, control, tasks};
use crate::system::git::{Keep, Repo};
use crate::system::process::{self, Stop};
use crate::system::store::{Home, QueueFile};

#[derive(Debug, Serialize)]
pub struct Chatted {
    pub id: TaskId,
    pub branch: String,
    /// The branch's new tip, if it moved.
    pub commit: Option<String>,
    /// `None` if a signal ended the agent.
    pub exit_code: Option<i32>,
}

struct Chat<'a> {
    home: &'a Home,
    id: &'a TaskId,
    provider: Provider,
    session: &'a str,
    repo: Repo,
    branch: &'a str,
    message: String,
    progress: &'a mut dyn FnMut(&str),
}

fn resumable<'a>(config: &'a Config, history: &'a History) -> Option<(&'a Session, &'a Provider)> {
    let session = history.session.as_ref()?;
    let provider = config.providers.get(&session.provider)?;
    provider.kind.agent().keeps_sessions().then_some((session, provider))
}

/// Whether [`chat`] has anything to resume.
pub fn has_conversation(config: &Config, history: &History) -> bool {
    history.change.is_some() && resumable(config, history).is_some()
}

pub fn chat(
    home: &Home,
    config: &Config,
    file: &QueueFile,
    progress: &mut dyn FnMut(&str),
) -> Result<Chatted> {
    tasks::refuse_running(file, "its conversation is in use")?;
    let (id, item) = (&file.id, board::load(home, config, file)?);
    let History { start, change, .. } = &item.history;
    let known = resumable(config, &item.history);
    let (Some((session, provider)), Some(start), Some(change)) = (known, start, change) else {
        return Err(Error::usage(format!("{id} has no conversation about a change to resume"))
            .hint(format!("cq retry {} --note \"…\"", id.argument())));
    };
    let repo = checkout::repository(config, &item.history, change)?;
    let branch = &change.branch;
    // An agent that asked a question before any edit has left no branch.
    let before = match repo.branch_tip(branch)? {
        Some(tip) => tip,
        None => {
            let tip = item.history.work().map_or(change.start.as_str(), |(_, tip)| tip);
            repo.move_branch(branch, None, tip).map(|()| tip.to_owned())?
        }
    };
    let message = hand_over::commit_message(id, &format!("Follow up: {}", start.title), None);
    let (provider, session) = (agent::expanded(provider), &session.id);
    let mut chat = Chat { home, id, provider, session, repo, branch, message, progress };
    let exit_code = if chat.provider.kind.agent().resumes_anywhere() {
        chat.in_checkout()?
    } else {
        let project = start.project.as_deref().unwrap_or_default();
        let settings = &config.project(project).map_err(Error::usage)?.settings;
        chat.in_slot(config, settings, start.lane, &before)?
    };
    let commit = chat.repo.branch_tip(branch)?.filter(|tip| *tip != before);
    if let Some(commit) = commit.clone().filter(|_| item.history.work().is_none()) {
        let diffstat = chat.repo.diffstat(&change.start, &commit)?;
        let event =
            crate::domain::event::Event::Committed { commit, own: false, whole: true, diffstat };
        home.record(id, event)?;
    }
    Ok(Chatted { id: id.clone(), branch: branch.clone(), commit, exit_code })
}

impl Chat<'_> {
    fn in_checkout(&mut self) -> Result<Option<i32>> {
        let dir = checkout::of_branch(self.home, &self.repo, self.branch)?;
        let (who, in_use) = (self.repo.preflight()?, checkout::claim(self.home, self.branch)?);
        let exit_code = self.converse(&dir)?;
        if !dir.starts_with(self.home.worktrees()) {
            (self.progress)("That checkout is your own, so any edits are left for you to commit.");
            return Ok(exit_code);
        }
        Repo::open(&dir)?.commit_all(&who, self.branch, &self.message)?;
        drop(in_use);
        checkout::release(self.home, &self.repo, self.branch).map(|()| exit_code)
    }

    /// For agents that find a session only from the folder that it began in.
    fn in_slot(
        &mut self,
        config: &Config,
        settings: &Settings,
        lane: usize,
        tip: &str,
    ) -> Result<Option<i32>> {
        let (home, branch) = (self.home, self.branch);
        let live = if home.engine()?.is_some() { control::live(home)? } else { None };
        let mut claims = live.iter().flat_map(|live| &live.running).map(|running| &running.claim);
        if let Some(other) = claims.find(|it| it.project == settings.project && it.lane == lane) {
            let message = format!("{} is using the folder of this conversation", other.id);
            return Err(Error::new(ErrorKind::Busy, message).hint("try again when it has ended"));
        }
        checkout::refuse_edited(home, &self.repo, branch)?;
        checkout::release(home, &self.repo, branch)?;
        // Fails now if the user has the branch checked out, rather than after the conversation.
        self.repo.move_branch(branch, Some(tip), tip)?;
        let (who, name) = (self.repo.preflight()?, Name::Work(lane));
        let project = settings.project.as_deref().unwrap_or_default();
        attempt::salvage(home, &name.path(home, project))?.inspect(|note| (self.progress)(note));
        let around = Surroundings::new(home, config, settings, Some(&self.repo), &Stop::default())?;
        let mut slot = Slot::open(&Arc::new(around), self.repo.root(), name)?;
        slot.check_out(tip)?;
        let occupant = slot.occupy(self.id, branch, &home.task_logs(self.id).join("chat.log"))?;
        (self.progress)("A night cannot use this worktree until you leave the conversation.");
        let exit_code = self.converse(slot.tree.path());

        let snapshot = slot.tree.snapshot(&Keep { patterns: occupant.cache, paths: Vec::new() })?;
        snapshot.notes.iter().for_each(|note| (self.progress)(note));
        let found = self.repo.branch_tip(branch)?;
        let mut tip = found.clone().unwrap_or_else(|| tip.to_owned());
        if snapshot.tree != self.repo.tree_of(&tip)? {
            tip = self.repo.commit(&who, &snapshot.tree, &[&tip], &self.message)?.id;
        }
        self.repo.move_branch(branch, found.as_deref(), &tip)?;
        slot.vacate(&tip).and(exit_code)
    }

    /// The agent runs as if the user had started it, so it asks before it acts and has no sandbox.
    fn converse(&mut self, dir: &Path) -> Result<Option<i32>> {
        let Provider { kind, allow_paid, env, .. } = &self.provider;
        let invocation = kind.agent().chat(&self.provider, dir, self.session);
        let invocation = invocation.ok_or_else(|| Error::usage(format!("{kind} cannot chat")))?;
        let program = agent::program(&self.provider, &self.home.search_path(None)?);
        let mut command = Command::new(program.map_err(Error::failed)?);
        for (name, _) in std::env::vars_os() {
            if provider::withheld(&name.to_string_lossy(), *kind, *allow_paid) {
                command.env_remove(name);
            }
        }
        command.args(&invocation.args).envs(env).envs(&invocation.env);
        let place = text::shell_word(&dir.to_string_lossy());
        (self.progress)(&format!("Resuming the conversation of {} in {place}", self.id));
        process::interactive(command.current_dir(dir).env("PWD", dir))
    }
}
