//! A file for each live job, so that the next cq can end what a killed one left. It is written
//! before the command can start, and removed after the last of its processes has gone.

use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::io::{self, ErrorKind::NotFound};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use super::Env;
use super::process_list::{self, Mark, ProcessIdentity};
use super::process_tree::{GRACE, ProcessTree};
use crate::error::{Context, Error, Result};

const EXTENSION: &str = "job";

#[derive(Serialize, Deserialize)]
pub struct JobRecord {
    boot: String,
    owner: ProcessIdentity,
    supervisor: ProcessIdentity,
    mark: Mark,
    scratch: Option<String>,
    #[serde(skip)]
    path: PathBuf,
}

/// A private temporary folder. Its path is short, since that of a socket in it is limited.
pub fn scratch() -> Result<TempDir> {
    let private = Permissions::from_mode(0o700);
    let make = |parent| {
        tempfile::Builder::new()
            .prefix(&own_prefix())
            .permissions(private.clone())
            .tempdir_in(parent)
    };
    // A cq inside another's sandbox may have only its `TMPDIR` to write to.
    make("/tmp".into())
        .or_else(|_| make(std::env::temp_dir()))
        .context(|| "cannot make a temporary folder")
}

/// This user's [`scratch`] folders whose cq is no longer there.
pub fn leaked_scratch() -> Result<Vec<PathBuf>> {
    let has_died = |name: &OsStr| {
        let (pid, random) = name.to_str()?.strip_prefix("cq-")?.split_once('-')?;
        let is_random =
            random.len() == 6 && random.bytes().all(|byte| byte.is_ascii_alphanumeric());
        Some(is_random && ProcessIdentity::of(pid.parse().ok()?).is_none())
    };
    let is_own =
        |found: fs::Metadata| found.is_dir() && found.uid() == rustix::process::getuid().as_raw();
    let entries = fs::read_dir("/tmp").context(|| "cannot list /tmp")?.flatten();
    let leaked = entries
        .filter(|it| has_died(&it.file_name()) == Some(true) && it.metadata().is_ok_and(is_own));
    Ok(leaked.map(|entry| entry.path()).collect())
}

fn own_prefix() -> String {
    format!("cq-{}-", std::process::id())
}

/// Ends every job whose cq has died, and returns how many of them still had a process.
pub fn sweep(registry: &Path) -> Result<usize> {
    let doing = || format!("cannot clear the jobs recorded in {}", registry.display());
    let Some(entries) = unless_absent(fs::read_dir(registry)).context(doing)? else { return Ok(0) };
    let mut ended = 0;
    for entry in entries {
        let path = entry.context(doing)?.path();
        if path.extension() == Some(EXTENSION.as_ref()) {
            ended += usize::from(sweep_one(&path).context(doing)?);
        }
    }
    Ok(ended)
}

fn sweep_one(path: &Path) -> io::Result<bool> {
    let Some(bytes) = unless_absent(fs::read(path))? else { return Ok(false) };
    let mut was_alive = false;
    // A torn record is from before its command could start, or from before a loss of power.
    if let Ok(record) = serde_json::from_slice::<JobRecord>(&bytes) {
        if record.boot == process_list::boot()? {
            if record.owner.is_alive() {
                return Ok(false);
            }
            // A supervisor that lives is ending its job already.
            was_alive = record.supervisor.is_alive();
            let deadline = Instant::now() + GRACE * 2;
            while record.supervisor.is_alive() && Instant::now() < deadline {
                thread::sleep(Duration::from_millis(5));
            }
            was_alive |= record.end_processes()?;
        }
        if let Some(scratch) = &record.scratch
            && let Err(error) = unless_absent(fs::remove_dir_all(scratch))
        {
            tracing::warn!("cannot remove {scratch}: {error}");
        }
    }
    unless_absent(fs::remove_file(path))?;
    Ok(was_alive)
}

impl JobRecord {
    pub fn write(registry: &Path, supervisor: u32, mark: Mark, env: &Env) -> Result<Self> {
        let identity =
            |pid| ProcessIdentity::of(pid).ok_or(Error::failed("the supervisor did not start"));
        let is_own = |path: &&str| {
            path.strip_prefix(&format!("/tmp/{}", own_prefix())).is_some_and(|it| !it.contains('/'))
        };
        let temp = env.get(OsStr::new("TMPDIR")).and_then(|path| path.to_str());
        let record = Self {
            boot: process_list::boot()?,
            owner: identity(std::process::id())?,
            supervisor: identity(supervisor)?,
            mark,
            scratch: temp.filter(is_own).map(str::to_owned),
            path: registry.join(format!("{}.{EXTENSION}", mark.0)),
        };
        fs::create_dir_all(registry)?;
        fs::write(&record.path, serde_json::to_vec(&record)?)?;
        Ok(record)
    }

    /// Does the work of a supervisor that could not. Says whether there was any.
    pub fn end_processes(&self) -> io::Result<bool> {
        ProcessTree::new(self.supervisor, self.mark).end(|| true)
    }

    pub fn remove(self) -> io::Result<()> {
        unless_absent(fs::remove_file(self.path)).map(drop)
    }
}

fn unless_absent<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == NotFound => Ok(None),
        result => result.map(Some),
    }
}
