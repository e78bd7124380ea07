//! A folder where commands and agents run, with its environment, ports and sandbox.

use std::ffi::OsString;
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tempfile::TempDir;

use crate::domain::config::Config;
use crate::domain::event::Step;
use crate::domain::provider::Stream;
use crate::domain::secrets::Secrets;
use crate::domain::settings::{Settings, Shell};
use crate::domain::text;
use crate::error::{Error, ErrorKind, Result};
use crate::system::git::Repo;
use crate::system::process::{
    self, Ending, Env, Finished, Flow, Job, Place, Remains, Role, Sandbox, Stop,
};
use crate::system::store::{Home, files};

/// What all the sites of one task share.
pub struct Surroundings {
    pub home: Home,
    pub settings: Settings,
    pub secrets: Secrets,
    pub stop: Stop,
    /// The user's checkouts, their git folder, and the home.
    pub protected: Vec<PathBuf>,
    /// The ignored files that each slot gets from the user's checkout.
    pub copies: Vec<PathBuf>,
    pub search_path: OsString,
    /// Set for every process, such as `CQ_TASK`.
    pub variables: Vec<(&'static str, OsString)>,
    /// The folders of a slot that Python must import from; found after the first setup.
    pub python_roots: OnceLock<Vec<PathBuf>>,
    min_free_mb: usize,
}

impl Surroundings {
    /// Fails if the settings ask for a sandbox and this machine has none that works.
    pub fn new(
        home: &Home,
        config: &Config,
        settings: &Settings,
        repo: Option<&Repo>,
        stop: &Stop,
    ) -> Result<Self> {
        static SELF_TEST: OnceLock<Result<()>> = OnceLock::new();
        if settings.sandbox {
            SELF_TEST.get_or_init(|| Sandbox::self_test(&registry(home))).clone()?;
        }
        let mut protected = repo.map(Repo::checkouts).transpose()?.unwrap_or_default();
        protected.extend(repo.map(|repo| repo.common_dir().to_owned()));
        protected.push(home.root().to_owned());
        Ok(Self {
            home: home.clone(),
            settings: settings.clone(),
            secrets: secrets(config, settings),
            stop: stop.clone(),
            protected,
            copies: repo
                .map(|repo| repo.ignored_files(&settings.copy))
                .transpose()?
                .unwrap_or_default(),
            search_path: home.search_path(settings.project.as_deref())?,
            variables: vec![("CQ_BIN", process::own_program()?.into())],
            python_roots: OnceLock::new(),
            min_free_mb: config.night.min_free_mb,
        })
    }
}

/// Where live jobs are recorded, so that the next engine can end what a dead one left.
pub fn registry(home: &Home) -> PathBuf {
    home.state("jobs")
}

/// Whatever in the environment, the config or a task must reach no log or report.
pub fn secrets(config: &Config, settings: &Settings) -> Secrets {
    let inherited: Vec<(String, String)> = std::env::vars_os()
        .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()))
        .collect();
    let own = inherited.iter().map(|(name, value)| (name, value)).chain(&settings.env);
    let (variables, literal) = config.secret_sources();
    Secrets::new(variables.chain(own.map(|(name, value)| (name.as_str(), value.as_str()))), literal)
}

pub struct Site {
    pub around: Arc<Surroundings>,
    dir: PathBuf,
    scratch: TempDir,
    /// `CQ_SLOT`.
    number: usize,
    ports: Ports,
}

/// One process to run at a site.
pub struct Launch<'a> {
    pub program: &'a Path,
    pub args: &'a [String],
    pub env: Env,
    pub stdin: &'a str,
    pub timeout: Duration,
    pub idle_timeout: Option<Duration>,
    pub log: &'a Path,
    /// Writable besides the site and the user's `writable`.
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

impl Site {
    /// With no `dir`, the site is an empty temporary folder.
    pub fn new(around: &Arc<Surroundings>, dir: Option<&Path>, number: usize) -> Result<Self> {
        let scratch = process::scratch()?;
        let dir = dir.map_or_else(|| scratch.path().join("work"), Path::to_owned);
        if dir.starts_with(scratch.path()) {
            files::create_dir(&dir)?;
        }
        Ok(Self { around: Arc::clone(around), ports: Ports::claim(&dir)?, dir, scratch, number })
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    pub fn scratch(&self) -> &Path {
        self.scratch.path()
    }

    fn place(&self) -> Place<'_> {
        let Surroundings { protected, search_path, .. } = &*self.around;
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
            self.around.settings.env.iter().filter(|(name, value)| !is_shared_target(name, value))
        {
            let fill = |value: String, (own, with): &(&str, String)| {
                value.replace(&format!("${{{own}}}"), with).replace(&format!("${own}"), with)
            };
            env.insert(name.into(), own.iter().fold(value.clone(), fill).into());
        }
        if let Some(roots) = self.around.python_roots.get().filter(|roots| !roots.is_empty()) {
            let own = env.remove(&OsString::from("PYTHONPATH"));
            let paths = own
                .iter()
                .flat_map(std::env::split_paths)
                .chain(roots.iter().map(|root| self.dir.join(root)));
            env.extend(std::env::join_paths(paths).ok().map(|paths| ("PYTHONPATH".into(), paths)));
        }
        env.extend(own.map(|(name, value)| (name.into(), value.into())));
        env.extend(self.around.variables.iter().map(|(name, value)| (name.into(), value.clone())));
        env
    }

    pub fn sandbox(&self, env: &Env, grants: &[PathBuf]) -> Result<Option<Sandbox>> {
        let settings = &self.around.settings;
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
        let Surroundings { home, secrets, stop, min_free_mb, .. } = &*self.around;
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

    /// Runs the user's `setup` or `verify`: the only text that ever meets a shell.
    pub fn shell(&self, step: Step, command: &Shell, log: &Path) -> Result<Ran> {
        let settings = &self.around.settings;
        let (timeout, access) = match step {
            Step::Setup => (settings.setup_timeout, Access::WriteAndStay),
            _ => (settings.verify_timeout, Access::Write),
        };
        let launch = Launch {
            program: Path::new("/bin/sh"),
            args: &["-c".into(), command.script().into()],
            env: self.environment(Role::Command, |_| true),
            stdin: "",
            timeout,
            idle_timeout: None,
            log,
            grants: Vec::new(),
            access,
        };
        self.run(step, &launch, &mut |_, _| Flow::Continue)
    }
}

impl Ran {
    pub fn passed(&self) -> bool {
        self.ending == Ending::Exited(0)
    }

    /// The shell's own codes for a command that is missing or cannot be run.
    pub fn could_not_start(&self) -> bool {
        matches!(self.ending, Ending::NotStarted(_) | Ending::Exited(126 | 127))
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

/// A range of free ports. Listening on the one after it claims it, between processes too.
struct Ports {
    first: u16,
    _claim: TcpListener,
}

impl Ports {
    const SIZE: u16 = 10;
    /// Below the ports that the system hands out by itself.
    const LOWEST: u16 = 20_000;
    const RANGES: u16 = 1000;

    /// The search starts from `dir`, so that a slot usually keeps its ports.
    fn claim(dir: &Path) -> Result<Self> {
        let seed = dir
            .as_os_str()
            .as_encoded_bytes()
            .iter()
            .fold(0_u16, |seed, byte| seed.wrapping_mul(31) ^ u16::from(*byte));
        let listen = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port));
        let free = (0..Self::RANGES).find_map(|step| {
            let first =
                Self::LOWEST + (seed % Self::RANGES + step) % Self::RANGES * (Self::SIZE + 1);
            let claim = listen(first + Self::SIZE).ok()?;
            (first..first + Self::SIZE)
                .all(|port| listen(port).is_ok())
                .then_some(Self { first, _claim: claim })
        });
        free.ok_or_else(|| Error::failed("no range of ports is free for CQ_PORT"))
    }
}
