//! Carrying a task's conversation on at the terminal. What is edited there goes on its branch.

use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use serde::Serialize;

use crate::changes::branch::{self, BranchContent};
use crate::changes::settle;
use crate::domain::config::Config;
use crate::domain::history::{History, Session};
use crate::domain::object_id::CommitId;
use crate::domain::provider::{self, Provider};
use crate::domain::settings::Settings;
use crate::domain::task::{State, TaskId};
use crate::domain::text;
use crate::domain::view::Item;
use crate::error::{Error, ErrorKind, Result};
use crate::queue::board;
use crate::queue::{engine_state, projects, providers, tasks};
use crate::system::git::Repo;
use crate::system::process::{self, Stop};
use crate::system::store::slots::SlotName;
use crate::system::store::{Home, QueueFile};
use crate::workspace::commit::{MadeIn, NewWork, TaskBranch};
use crate::workspace::run_env::RunEnv;
use crate::workspace::slot::Slot;
use crate::workspace::{agent, salvage, user_worktree};

#[derive(Debug, Serialize)]
pub struct Chatted {
    pub id: TaskId,
    pub branch: String,
    /// The branch's new tip, if it moved.
    pub commit: Option<CommitId>,
    /// `None` if a signal ended the agent.
    pub exit_code: Option<i32>,
}

struct Conversation<'a> {
    home: &'a Home,
    id: &'a TaskId,
    provider: Provider,
    session: &'a str,
    repo: Repo,
    branch: &'a str,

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
    let (id, item) = (&file.id, board::load(home, config, &settle::one(home, config, file)?)?);
    if item.state == State::Landed {
        return Err(Error::usage(format!(
            "{id} has landed, so edits on its branch would go nowhere"
        ))
        .hint(format!("add a new task, or first: cq undo {}", id.argument())));
    }
    let history = &item.history;
    let known = resumable(config, history);
    let (Some((session, provider)), Some(start), Some(change)) =
        (known, &history.start, &history.change)
    else {
        return Err(Error::usage(format!("{id} has no conversation about a change to resume"))
            .hint(format!("cq retry {} --note \"…\"", id.argument())));
    };
    let repo = Repo::open(&projects::repository_path(config, history, change))?;
    let (branch, before) = &branch_to_work_on(home, &repo, config, &item)?;
    let (provider, session) = (agent::expanded(provider), &session.id);
    let mut chat = Conversation { home, id, provider, session, repo, branch, progress };
    let exit_code = if chat.provider.kind.agent().resumes_anywhere() {
        chat.in_checkout()?
    } else {
        let project = start.project.as_deref().unwrap_or_default();
        let settings = &config.project(project).map_err(Error::usage)?.settings;
        chat.in_slot(config, settings, start.lane, before)?
    };
    let commit = chat.repo.branch_tip(branch)?.filter(|tip| tip != before);
    if let Some(tip) = commit.as_ref().filter(|_| history.work().is_none()) {
        branch::record(&chat.repo, &mut home.journal(id)?, &change.start, tip)?;
    }
    Ok(Chatted { id: id.clone(), branch: branch.clone(), commit, exit_code })
}

/// The task's branch and its tip. It is made again if it has gone, as it has when the agent asked a
/// question before any edit.
fn branch_to_work_on(
    home: &Home,
    repo: &Repo,
    config: &Config,
    item: &Item,
) -> Result<(String, CommitId)> {
    let (id, history) = (&item.id, &item.history);
    let (mut journal, change) =
        (home.journal(id)?, history.change.as_ref().expect("the task has a change"));
    match branch::read_item(repo, config, item, change)? {
        BranchContent::Holds { start, tip } => branch::record(repo, &mut journal, &start, &tip)?,
        BranchContent::Lost(_) => branch::restore(repo, id, &mut journal)?,
    }
    let found = journal.change.as_ref().zip(journal.last_seen_tip());
    Ok(found
        .map(|(change, tip)| (change.branch.clone(), tip.clone()))
        .expect("the task has a change"))
}

impl Conversation<'_> {
    fn in_checkout(&mut self) -> Result<Option<i32>> {
        let dir = user_worktree::of_branch(self.home, &self.repo, self.branch)?;
        let (who, in_use) = (self.repo.preflight()?, user_worktree::claim(self.home, self.branch)?);
        let exit_code = self.converse(&dir)?;
        if !dir.starts_with(self.home.worktrees()) {
            (self.progress)("That checkout is your own, so any edits are left for you to commit.");
            return Ok(exit_code);
        }
        let (tip, tree) = Repo::open(&dir)?.stage_all(self.branch)?;
        let journal = &mut self.home.journal(self.id)?;
        TaskBranch { repo: &self.repo, who: &who, id: self.id, journal }.commit(NewWork::of(
            tree,
            &tip,
            MadeIn::UserWorktree,
        ))?;
        drop(in_use);
        user_worktree::release(self.home, &self.repo, self.branch).map(|()| exit_code)
    }

    /// For agents that find a session only from the folder that it began in.
    fn in_slot(
        &mut self,
        config: &Config,
        settings: &Settings,
        lane: usize,
        tip: &CommitId,
    ) -> Result<Option<i32>> {
        let (home, branch) = (self.home, self.branch);
        let live = engine_state::live(home)?;
        let mut claims = live.iter().flat_map(|live| &live.running).map(|running| &running.claim);
        if let Some(other) = claims.find(|it| it.project == settings.project && it.lane == lane) {
            let message = format!("{} is using the folder of this conversation", other.id);
            return Err(Error::new(ErrorKind::Busy, message).hint("try again when it has ended"));
        }
        user_worktree::refuse_edited(home, &self.repo, branch)?;
        user_worktree::release(home, &self.repo, branch)?;
        // Fails now if the user has the branch checked out, rather than after the conversation.
        self.repo.move_branch(branch, Some(tip), tip)?;
        let (who, name) = (self.repo.preflight()?, SlotName::Work(lane));
        let project = settings.project.as_deref().unwrap_or_default();
        salvage::slot(home, config, project, &name.path(home, project))?
            .inspect(|note| (self.progress)(note));
        let env = RunEnv::new(home, config, settings, Some(&self.repo), &Stop::default())?;
        let mut slot = Slot::open(&Arc::new(env), self.repo.root(), name)?;
        slot.check_out(tip)?;
        let occupant = slot.occupy(self.id, branch, tip)?;
        (self.progress)("A night cannot use this worktree until you leave the conversation.");
        let exit_code = self.converse(slot.tree.path());

        let journal = &mut home.journal(self.id)?;
        let noted = journal.attempt.notes.len();
        let tip = TaskBranch { repo: &self.repo, who: &who, id: self.id, journal }
            .commit_slot(&slot.tree, &occupant, None)?;
        journal.attempt.notes[noted..].iter().for_each(|note| (self.progress)(note));
        slot.vacate(&tip).and(exit_code)
    }

    /// The agent runs as if the user had started it, so it asks before it acts and has no sandbox.
    fn converse(&mut self, dir: &Path) -> Result<Option<i32>> {
        let Provider { kind, allow_paid, env, .. } = &self.provider;
        let invocation = kind.agent().chat(&self.provider, dir, self.session);
        let invocation = invocation.ok_or_else(|| Error::usage(format!("{kind} cannot chat")))?;
        let program = providers::program(&self.provider, &self.home.search_path(None)?);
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
