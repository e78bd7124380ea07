//! One call to an agent CLI, whether a round of a conversation or a side call.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use chrono::Utc;

use super::run_dir::{Access, Launch, Ran, RunDir};
use crate::domain::event::Step;
use crate::domain::judge::Answer;
use crate::domain::provider::{
    Class, Invocation, Mode, Provider, Reply, Request, Signal, Stream, Window,
};
use crate::domain::text;
use crate::error::{Error, Result};
use crate::queue::providers::program;
use crate::system::host;
use crate::system::process::{Ending, Env, Flow, Role};
use crate::system::store::files;

pub struct AgentCall<'a> {
    pub step: Step,
    pub provider: &'a Provider,
    pub model: Option<&'a str>,
    pub effort: Option<&'a str>,
    pub prompt: &'a str,
    pub mode: Mode<'a>,
    pub budget_usd: Option<f64>,
    /// The prompt is kept as `<this>.prompt.md`, and the output as `<this>.<kind>.log`.
    pub log_stem: &'a Path,
    /// Where `cq add` and its kin write during this call.
    pub outbox: Option<&'a Path>,
}

pub struct Called {
    pub reply: Reply,
    pub ran: Ran,
}

impl Called {
    /// A side call's answer, or why there is none.
    pub fn answer<T: Answer>(&self) -> Result<T, String> {
        match (&self.reply.class, &self.reply.structured) {
            (Class::Done, Some(answer)) => {
                T::deserialize(answer).map_err(|error| format!("its answer was malformed: {error}"))
            }
            (Class::Done, None) => Err("its answer was not JSON".into()),
            _ if self.reply.text.trim().is_empty() => Err(self.ran.describe()),
            _ => Err(text::one_line(&self.reply.text, 300)),
        }
    }
}

/// `provider` with `~` expanded.
pub fn expanded(provider: &Provider) -> Provider {
    let expand = |path: &Option<String>| {
        path.as_ref().map(|path| files::expand(path).to_string_lossy().into_owned())
    };
    Provider {
        path: expand(&provider.path),
        config_dir: expand(&provider.config_dir),
        ..provider.clone()
    }
}

/// What goes on top of the inherited environment.
pub fn own_variables(provider: &Provider, invocation: &Invocation) -> Env {
    let variables = provider.env.iter().chain(&invocation.env);
    variables.map(|(name, value)| (name.into(), value.into())).collect()
}

/// Tells a run where its outbox is, and lets it write there.
pub fn offer_outbox(dir: &RunDir, outbox: &Path, launch: &mut Launch<'_>) -> Result<()> {
    files::create_dir(outbox)?;
    launch.env.insert("CQ_OUTBOX".into(), outbox.into());
    launch.env.insert("CQ_HOME".into(), dir.env.home.root().into());
    launch.grants.push(outbox.to_owned());
    Ok(())
}

/// Runs the agent in `dir`. An error from `on_signal` ends the run and is returned.
pub fn call(
    dir: &RunDir,
    call: &AgentCall<'_>,
    on_signal: &mut dyn FnMut(Signal) -> Result<()>,
) -> Result<Called> {
    let (settings, provider) = (&dir.env.settings, &expanded(call.provider));
    let agent = provider.kind.agent();
    let request = Request {
        provider,
        dir: dir.path(),
        scratch: dir.scratch(),
        prompt: call.prompt,
        model: call.model,
        effort: call.effort,
        budget_usd: call.budget_usd,
        sandboxed: settings.sandbox,
        mode: call.mode,
    };
    let invocation = agent.invoke(&request);
    for (path, content) in &invocation.files {
        files::replace(path, content.as_bytes())?;
    }
    let kept_prompt = dir.env.secrets.redact(&invocation.stdin);
    files::replace(&call.log_stem.with_extension("prompt.md"), kept_prompt.as_bytes())?;

    let mut env = dir.environment(Role::Agent, |name| provider.inherits(name));
    env.extend(own_variables(provider, &invocation));
    let user_home = std::env::home_dir().unwrap_or_default();
    let access = if request.may_write() { Access::Write } else { Access::ReadOnly };
    let mut launch = Launch {
        program: &program(provider, &dir.env.search_path).map_err(Error::failed)?,
        args: &invocation.args,
        stdin: &invocation.stdin,
        timeout: settings.agent_timeout,
        idle_timeout: Some(settings.idle_timeout),
        log: &call.log_stem.with_extension(format!("{}.log", provider.kind)),
        grants: agent.state_paths(provider, &user_home, &|name| variable(&env, name)),
        env,
        access,
    };
    if let Some(outbox) = call.outbox {
        offer_outbox(dir, outbox, &mut launch)?;
    }

    let zone =
        variable(&launch.env, "TZ").and_then(|name| name.parse().ok()).unwrap_or_else(host::zone);
    let mut reader = agent.reader(&request, zone);
    let (mut session, mut failure, mut has_finished) = (None, None, false);
    let mut on_line = |stream: Stream, line: &str| {
        let mut flow = Flow::Continue;
        for signal in reader.line(stream, line, Utc::now()) {
            match &signal {
                Signal::Session(id) => session = Some(id.clone()),
                Signal::Finished => (flow, has_finished) = (Flow::Finishing, true),
                Signal::Said(_) | Signal::Used(_) if has_finished => {
                    (flow, has_finished) = (Flow::Resumed, false)
                }
                Signal::Said(_) | Signal::Used(_) => {}
                Signal::Abort => return Flow::Abort,
            }
            if let Err(error) = on_signal(signal) {
                failure = Some(error);
                return Flow::Abort;
            }
        }
        flow
    };
    let ran = dir.run(call.step, &launch, &mut on_line)?;
    failure.map_or(Ok(()), Err)?;

    let exit = if let Ending::Exited(code) = ran.ending { Some(code) } else { None };
    let mut reply = reader.finish(exit, Utc::now());
    if let Ending::NotStarted(why) = &ran.ending {
        (reply.class, reply.text) = (Class::Config, why.clone());
    }
    // Whatever it is waiting for, the task is not the cause.
    if ran.ending == Ending::Idle && ran.output.is_empty() {
        (reply.class, reply.text) = (Class::Transient, "it printed nothing at all".into());
    }
    if let Some(session) = session.filter(|_| reply.windows.is_empty()) {
        reply.windows = recorded_windows(provider, &launch.env, &session)?;
    }
    Ok(Called { reply, ran })
}

fn variable(env: &Env, name: &str) -> Option<String> {
    env.get(OsStr::new(name)).map(|value| value.to_string_lossy().into_owned())
}

/// The allowance, for agents that state it only in their own record of the session.
fn recorded_windows(provider: &Provider, env: &Env, session: &str) -> Result<Vec<Window>> {
    /// Folders are named by date, so the newest are searched first.
    fn search(dir: &Path, suffix: &str) -> Option<PathBuf> {
        let mut names = files::names(dir).ok()?;
        names.sort();
        let found = names.iter().find(|name| name.ends_with(suffix)).map(|name| dir.join(name));
        found.or_else(|| {
            names
                .iter()
                .rev()
                .filter(|name| !name.contains('.'))
                .find_map(|name| search(&dir.join(name), suffix))
        })
    }
    let agent = provider.kind.agent();
    let record = agent.session_record(
        provider,
        &std::env::home_dir().unwrap_or_default(),
        &|name| variable(env, name),
        session,
    );
    let Some(path) = record.and_then(|(dir, suffix)| search(&dir, &suffix)) else {
        return Ok(Vec::new());
    };
    let (tail, _) = files::read_part(&path, -256 * 1024, u64::MAX)?;
    Ok(agent.windows_in(&String::from_utf8_lossy(&tail)))
}
