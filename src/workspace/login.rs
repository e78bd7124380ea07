//! Keeping an agent's login whole: seen from inside the sandbox, and refreshed by one run at a time.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use super::containment::{self, Account, Runner};
use super::run_dir::{Access, Launch, Ran, RunDir};
use super::run_env::RunEnv;
use crate::domain::event::Step;
use crate::domain::provider::{Invocation, Provider, Readiness, Stream};
use crate::domain::text;
use crate::error::Result;
use crate::system::process::{self, Ending, Env, Flow, Input};
use crate::system::store::Lock;

pub const HIDDEN: &str = "it has a login, but cannot use it inside the sandbox; `cq doctor` says more, \
    and `sandbox = false` runs it without one";
pub const PATIENCE: Duration = Duration::from_secs(30);

/// What goes on top of the inherited environment.
pub fn own_variables(provider: &Provider, invocation: &Invocation) -> Env {
    let given = provider
        .env
        .iter()
        .filter_map(|(name, value)| Some((name, containment::expand_own(name, value)?)));
    let variables = given.chain(invocation.env.iter().map(|(name, value)| (name, value.clone())));
    variables.map(|(name, value)| (name.into(), value.into())).collect()
}

/// The agent's own check of its login, if that fails in the sandbox and passes outside. It uses no
/// allowance, and once it has passed it is not made again.
pub fn hidden_by_sandbox(
    dir: &RunDir,
    account: &Account<'_>,
    program: &Path,
) -> Result<Option<Ran>> {
    static PASSED: Mutex<BTreeSet<(PathBuf, Option<PathBuf>)>> = Mutex::new(BTreeSet::new());
    let (provider, key) = (account.provider, (program.to_owned(), account.folder.clone()));
    let agent = provider.kind.agent();
    let Some(probe) = agent.probe(provider).filter(|_| dir.env.settings.sandbox) else {
        return Ok(None);
    };
    let mut passed = PASSED.lock().unwrap_or_else(PoisonError::into_inner);
    if passed.contains(&key) {
        return Ok(None);
    }
    let (runner, own) = (Runner::Agent(account), own_variables(provider, &probe));
    let mut env = dir.environment(runner)?;
    env.extend(own.clone());
    let launch = Launch {
        runner,
        program,
        args: &probe.args,
        env,
        stdin: "",
        timeout: PATIENCE,
        idle_timeout: None,
        log: "/dev/null".as_ref(),
        outbox: None,
        access: Access::ReadOnly,
    };
    let (mut stdout, mut stderr) = (String::new(), String::new());
    let ran = dir.run(Step::Prepare, launch, &mut |stream, line| {
        if stream == Stream::Stdout { &mut stdout } else { &mut stderr }.extend([line, "\n"]);
        Flow::Continue
    })?;
    let Ending::Exited(code) = ran.ending else { return Ok(None) };
    if agent.readiness(Some(code), stdout.trim_end(), &stderr) == Readiness::Ready {
        passed.insert(key);
        return Ok(None);
    }
    // Only the variables that it had inside, so that nothing but the sandbox differs.
    let mut outside = dir.environment(Runner::Script)?;
    let inside = dir.environment(runner)?;
    outside.retain(|name, _| inside.contains_key(name));
    let mut command = Command::new(program);
    command.args(&probe.args).current_dir(dir.scratch()).env_clear().envs(outside).envs(own);
    let said = process::capture(&mut command, Input::None, PATIENCE).ok();
    Ok(said
        .filter(|said| agent.readiness(said.code, &said.text(), &said.stderr) == Readiness::Ready)
        .map(|_| ran))
}

/// The right to refresh a login, for an agent whose processes do not take turns by themselves.
/// The second to send the same refresh token would get the user logged out.
pub struct RefreshTurn<'a> {
    account: &'a Account<'a>,
    longest_call: Duration,
    lock: Option<Lock>,
}

impl<'a> RefreshTurn<'a> {
    /// Waits while another call may be about to refresh it, or until the run is stopped.
    pub fn wait(env: &RunEnv, account: &'a Account<'a>) -> Result<Self> {
        /// Codex refreshes five minutes early.
        const MARGIN: Duration = Duration::from_mins(10);
        let mut turn =
            Self { account, longest_call: env.settings.agent_timeout + MARGIN, lock: None };
        while turn.lock.is_none() && turn.is_needed() && !env.stop.is_requested() {
            let folder =
                text::digest(account.folder.iter().map(|it| it.as_os_str().as_encoded_bytes()));
            turn.lock =
                Lock::try_take(&env.home.state(&format!("refresh-{}.lock", &folder[..12])))?;
        }
        Ok(turn)
    }

    pub fn end_if_refreshed(&mut self) {
        if self.lock.is_some() && !self.is_needed() {
            self.lock = None;
        }
    }

    fn is_needed(&self) -> bool {
        self.account.must_refresh_within(self.longest_call)
    }
}
