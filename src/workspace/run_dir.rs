//! A folder where commands and agents run, with its environment, ports and sandbox.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tempfile::TempDir;

use super::ports::Ports;
use super::run_env::{RunEnv, registry};
use crate::domain::event::Step;
use crate::domain::provider::Stream;
use crate::domain::text;
use crate::error::{Error, ErrorKind, Result};
use crate::system::process::{
    self, Ending, Env, Finished, Flow, Job, Place, Remains, Role, Sandbox,
};
use crate::system::store::files;

pub struct RunDir {
    pub env: Arc<RunEnv>,
    dir: PathBuf,
    scratch: TempDir,
    /// `CQ_SLOT`.
    number: usize,
    ports: Ports,
}

/// One process to run in a [`RunDir`].
pub struct Launch<'a> {
    pub program: &'a Path,
    pub args: &'a [String],
    pub env: Env,
    pub stdin: &'a str,
    pub timeout: Duration,
    pub idle_timeout: Option<Duration>,
    pub log: &'a Path,
    /// Writable besides the folder and the user's `writable`.
    pub grants: Vec<PathBuf>,
    pub access: Access,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    ReadOnly,
    Write,
    /// What the process leaves running lives on, as a database that setup starts must.
    WriteAndStay,
}

/// How a setup, verify or script ended.
pub struct Ran {
    pub step: Step,
    pub ending: Ending,
    pub output: String,
    timeout: Duration,
    /// The folder that the sandbox refused it, if it failed.
    pub refused: Option<PathBuf>,
    pub remains: Option<Remains>,
}

impl RunDir {
    /// With no `dir`, this is an empty temporary folder.
    pub fn new(env: &Arc<RunEnv>, dir: Option<&Path>, number: usize) -> Result<Self> {
        let scratch = process::scratch()?;
        let dir = dir.map_or_else(|| scratch.path().join("work"), Path::to_owned);
        if dir.starts_with(scratch.path()) {
            files::create_dir(&dir)?;
        }
        Ok(Self { env: Arc::clone(env), ports: Ports::claim(&dir)?, dir, scratch, number })
    }

    pub fn path(&self) -> &Path {
        &self.dir
    }

    pub fn scratch(&self) -> &Path {
        self.scratch.path()
    }

    fn place(&self) -> Place<'_> {
        let RunEnv { protected, search_path, .. } = &*self.env;
        Place { dir: &self.dir, scratch: self.scratch.path(), protected, search_path }
    }

    /// The environment of a process here. Of cq's own, only what `inherits` accepts is in it.
    pub fn environment(&self, role: Role, inherits: impl Fn(&str) -> bool) -> Env {
        let mut env = process::environment(role, &self.place());
        env.retain(|name, _| inherits(&name.to_string_lossy()));
        let own = [("CQ_SLOT", self.number.to_string()), ("CQ_PORT", self.ports.first.to_string())];
        // With one target folder for all slots, cargo would run another slot's test binary.
        let is_shared_target = |name: &str, value: &str| {
            name.starts_with("CARGO_")
                && name.ends_with("_DIR")
                && value.starts_with('/')
                && !value.contains("CQ_SLOT")
        };
        for (name, value) in
            self.env.settings.env.iter().filter(|(name, value)| !is_shared_target(name, value))
        {
            let fill = |value: String, (own, with): &(&str, String)| {
                value.replace(&format!("${{{own}}}"), with).replace(&format!("${own}"), with)
            };
            env.insert(name.into(), own.iter().fold(value.clone(), fill).into());
        }
        if let Some(roots) = self.env.python_roots.get().filter(|roots| !roots.is_empty()) {
            let own = env.remove(&OsString::from("PYTHONPATH"));
            let paths = own
                .iter()
                .flat_map(std::env::split_paths)
                .chain(roots.iter().map(|root| self.dir.join(root)));
            env.extend(std::env::join_paths(paths).ok().map(|paths| ("PYTHONPATH".into(), paths)));
        }
        env.extend(own.map(|(name, value)| (name.into(), value.into())));
        env.extend(self.env.variables.iter().map(|(name, value)| (name.into(), value.clone())));
        env
    }

    pub fn sandbox(&self, env: &Env, grants: &[PathBuf]) -> Result<Option<Sandbox>> {
        let settings = &self.env.settings;
        let own = settings.writable.iter().map(|path| self.dir.join(files::expand(path)));
        let writable: Vec<PathBuf> = own.chain(grants.iter().cloned()).collect();
        settings.sandbox.then(|| Sandbox::new(&self.place(), env, &writable)).transpose()
    }

    pub fn run(
        &self,
        step: Step,
        launch: &Launch<'_>,
        on_line: &mut dyn FnMut(Stream, &str) -> Flow,
    ) -> Result<Ran> {
        let RunEnv { home, secrets, stop, min_free_mb, .. } = &*self.env;
        let sandbox = self.sandbox(&launch.env, &launch.grants)?;
        let sandbox = sandbox.map(|sandbox| {
            if launch.access == Access::ReadOnly { sandbox.read_only() } else { sandbox }
        });
        tracing::debug!(
            "{step}: {} {:?} in {}",
            launch.program.display(),
            launch.args,
            self.dir.display()
        );
        let job = Job {
            program: launch.program,
            args: launch.args,
            dir: &self.dir,
            env: &launch.env,
            stdin: launch.stdin.as_bytes(),
            sandbox: sandbox.as_ref(),
            timeout: launch.timeout,
            idle_timeout: launch.idle_timeout,
            log: launch.log,
            secrets,
            stop,
            registry: &registry(home),
            keep_descendants: launch.access == Access::WriteAndStay,
            supervisor: &process::supervisor_program()?,
        };
        let Finished { ending, tail, remains, .. } = process::run(&job, on_line)?;
        let has_failed = ending != Ending::Exited(0);
        // A step that fails on a full disk says nothing about the task.
        if has_failed && home.is_short_of_space((*min_free_mb).min(10))? {
            return Err(Error::new(ErrorKind::DiskFull, format!("{step} failed on a full disk")));
        }
        let refused =
            sandbox.filter(|_| has_failed).and_then(|sandbox| sandbox.refused_write(&tail));
        let remains = Some(remains).filter(|remains| !remains.is_empty());
        Ok(Ran { step, ending, output: tail, timeout: launch.timeout, refused, remains })
    }
}

impl Ran {
    pub fn passed(&self) -> bool {
        self.ending == Ending::Exited(0)
    }

    /// Such as `verify exited with 1`, with the remedy if the sandbox was the cause.
    pub fn describe(&self) -> String {
        let how = match &self.ending {
            Ending::Exited(code) => format!("exited with {code}"),
            Ending::Signalled(signal) => format!("was ended by signal {signal}"),
            Ending::NotStarted(why) => format!("could not start: {why}"),
            Ending::TimedOut => format!("timed out after {}", text::duration(self.timeout)),
            Ending::Idle => "went silent".into(),
            Ending::Stopped | Ending::Dismissed => "was stopped".into(),
        };
        let remedy = self.refused.as_ref().map(|path| {
            format!(
                " after the sandbox refused a write; to allow it, set `writable = [{:?}]`",
                path.to_string_lossy()
            )
        });
        format!("{} {how}{}", self.step, remedy.unwrap_or_default())
    }
}
