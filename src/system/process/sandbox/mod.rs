//! The write sandbox: what a job may write to. It guards against accidents, not attackers; see
//! `docs/security.md`.

mod grants;
#[cfg(target_os = "linux")]
mod landlock;
mod refusal;
#[cfg(any(target_os = "macos", test))]
mod seatbelt;

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

#[cfg(target_os = "linux")]
pub(super) use self::landlock::spawn;
#[cfg(target_os = "macos")]
pub(super) use self::seatbelt::spawn;
use super::environment::path_in;
use super::{Ending, Env, Flow, Job, Place, Stop, run, scratch, supervisor_program};
use crate::domain::secrets::Secrets;
use crate::domain::text;
use crate::error::{Context, Error, Result};

/// Every path in it has its links resolved.
#[derive(Debug, Clone)]
pub struct Sandbox {
    dir: Option<PathBuf>,
    /// The scratch folder and what was asked for.
    asked: Vec<PathBuf>,
    defaults: Vec<PathBuf>,
    dropped: Vec<PathBuf>,
    home: Option<PathBuf>,
}

impl Sandbox {
    /// Allows the place's own folders, `writable`, and those of the usual temporary folders,
    /// devices and package caches that hold nothing protected.
    pub fn new(place: &Place<'_>, env: &Env, writable: &[PathBuf]) -> Result<Self> {
        let real = |path: &Path| {
            path.canonicalize().context(|| format!("cannot make {} writable", path.display()))
        };
        let mut asked = vec![real(place.scratch)?];
        for path in writable {
            if !path.exists() {
                fs::create_dir_all(path)
                    .context(|| format!("cannot create {}, which is `writable`", path.display()))?;
            }
            asked.push(real(path)?);
        }
        let home = path_in(env, "HOME").map(resolve);
        let protected: Vec<PathBuf> = place.protected.iter().map(|path| resolve(path)).collect();
        let (mut defaults, mut dropped) = (Vec::new(), Vec::new());
        for grant in grants::defaults(place.dir, env) {
            let path = resolve(&grant.path);
            // Rules can only allow, so a grant cannot leave a part out. Caches stay usable in a
            // home that is itself a checkout.
            let clashes = |root: &PathBuf| {
                root.starts_with(&path)
                    || path.starts_with(root)
                        && !home.as_ref().is_some_and(|it| it.starts_with(root))
            };
            if protected.iter().any(clashes) {
                dropped.push(path);
            } else if grant.exists_or_is_made() {
                defaults.push(path);
            }
        }
        dropped.sort();
        dropped.dedup();
        Ok(Self { dir: Some(real(place.dir)?), asked, defaults, dropped, home })
    }

    /// Takes the place's `dir` back out, with any default that holds it.
    pub fn read_only(mut self) -> Self {
        if let Some(dir) = self.dir.take() {
            self.dropped.extend(self.defaults.extract_if(.., |path| dir.starts_with(path)));
        }
        self
    }

    /// The defaults that were left out to keep something else read-only.
    pub fn dropped(&self) -> &[PathBuf] {
        &self.dropped
    }

    pub(super) fn writable(&self) -> Vec<PathBuf> {
        self.dir.iter().chain(&self.asked).chain(&self.defaults).cloned().collect()
    }

    /// What to add to `writable`, if the output of a failed step tells of a write that this sandbox
    /// refuses. Many tools shrug such a refusal off, so it means nothing in a step that passed.
    pub fn refused_write(&self, output: &str) -> Option<PathBuf> {
        let writable = self.writable();
        let paths = refusal::paths(&text::plain(output));
        let mut paths = paths.iter().rev().map(|path| resolve(path));
        paths.find_map(|path| {
            let is_allowed = writable.iter().any(|root| path.starts_with(root));
            if is_allowed { None } else { refusal::remedy(&path, self.home.as_deref()) }
        })
    }

    /// Proves that on this machine a job can write where it may, and not elsewhere.
    pub fn self_test(registry: &Path) -> Result<()> {
        Self::self_test_under(&supervisor_program()?, registry)
    }

    pub fn self_test_under(supervisor: &Path, registry: &Path) -> Result<()> {
        let root = scratch()?;
        let dir = root.path().join("inside");
        fs::create_dir(&dir)?;
        let protected = [root.path().to_owned()];
        let place =
            Place { dir: &dir, scratch: &dir, protected: &protected, search_path: "".as_ref() };
        let job = Job {
            program: "/bin/sh".as_ref(),
            args: &["-c".into(), "echo > allowed; echo > ../refused; exit 0".into()],
            dir: &dir,
            env: &Env::new(),
            stdin: &[],
            sandbox: Some(&Self::new(&place, &Env::new(), &[])?),
            timeout: Duration::from_secs(60),
            idle_timeout: None,
            log: "/dev/null".as_ref(),
            secrets: &Secrets::default(),
            stop: &Stop::default(),
            registry,
            keep_descendants: false,
            supervisor,
        };
        let finished = run(&job, &mut |_, _| Flow::Continue)?;
        let fault = match finished.ending {
            Ending::NotStarted(why) => why,
            _ if root.path().join("refused").exists() => "it let a forbidden write through".into(),
            Ending::Exited(0) if dir.join("allowed").exists() => return Ok(()),
            _ => format!("a trial command failed in it: {}", text::one_line(&finished.tail, 300)),
        };
        Err(Error::failed(format!("the sandbox does not work on this machine: {fault}"))
            .hint("to run without one, set `sandbox = false` under [defaults] in the config"))
    }
}

/// `path` with links resolved as far as it exists.
fn resolve(path: &Path) -> PathBuf {
    let real = |part: &Path| {
        let mut real = part.canonicalize().ok()?;
        real.extend(path.strip_prefix(part).ok()?);
        Some(real)
    };
    path.ancestors().find_map(real).unwrap_or_else(|| path.to_owned())
}
