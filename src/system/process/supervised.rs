//! A supervisor as cq holds it: starting one, giving it its job, and seeing it gone.

use std::borrow::Cow;
use std::io::{self, BufRead, BufReader};
use std::net::Shutdown;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use super::job::Job;
use super::order::{ARGUMENT, Order, Report};
use super::output::readable;
use super::process_list::Mark;
use super::process_tree::{GRACE, LAST_WAIT};
use super::registry::JobRecord;
use crate::error::{Context, Result};

/// A supervisor that takes longer than this to end its job is itself stuck.
pub const PATIENCE: Duration = GRACE.saturating_add(LAST_WAIT).saturating_mul(2);

/// Started while the last job ran, with its program, so that the next need not wait for one. It
/// exits when cq does.
static SPARE: Mutex<Option<(PathBuf, Supervisor)>> = Mutex::new(None);

/// However this is dropped, no process of the job is left.
pub struct Supervisor {
    pub process: Child,
    pub socket: UnixStream,
    record: Option<JobRecord>,
}

impl Supervisor {
    fn spawn(program: &Path) -> Result<Self> {
        let (socket, theirs) = UnixStream::pair()?;
        let process = Command::new(program)
            .arg0("cq")
            .arg(ARGUMENT)
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .context(|| format!("cannot start {} as a supervisor", program.display()))?;
        Ok(Self { process, socket, record: None })
    }

    pub fn start(job: &Job<'_>) -> Result<Self> {
        let spare = || SPARE.lock().unwrap_or_else(PoisonError::into_inner);
        // One that has spoken before it had a job has died.
        let is_fit = |(program, it): &(PathBuf, Self)| {
            program == job.supervisor && it.has_spoken(Duration::ZERO).is_ok_and(|has| !has)
        };
        let ready = spare().take().filter(is_fit);
        let mut supervisor = ready.map_or_else(|| Self::spawn(job.supervisor), |(_, it)| Ok(it))?;
        let mark = Mark::random();
        let record = JobRecord::write(job.registry, supervisor.process.id(), mark, job.env)
            .context(|| format!("cannot record the job in {}", job.registry.display()))?;
        supervisor.record = Some(record);
        let order = Order {
            mark,
            keep_descendants: job.keep_descendants,
            dir: job.dir.into(),
            program: job.program.into(),
            args: job.args.into(),
            env: Cow::Borrowed(job.env),
            sandbox: job.sandbox.map(Cow::Borrowed),
            stdin: job.stdin.into(),
        };
        order.send(&supervisor.socket).context(|| "the supervisor did not take its job")?;
        let mut spare = spare();
        if spare.is_none() {
            // If that fails, the next job will say so.
            *spare = Self::spawn(job.supervisor).ok().map(|it| (job.supervisor.into(), it));
        }
        Ok(supervisor)
    }

    pub fn has_spoken(&self, patience: Duration) -> io::Result<bool> {
        Ok(readable([Some(self.socket.as_fd())], Some(patience))? == [true])
    }

    /// `None` once it has exited, however it did.
    pub fn report(&self) -> Option<Report> {
        let mut line = String::new();
        BufReader::new(&self.socket).read_line(&mut line).ok()?;
        serde_json::from_str(&line).ok()
    }

    pub fn dismiss(&self) {
        // It fails only if the supervisor has gone already.
        self.socket.shutdown(Shutdown::Write).ok();
    }

    pub fn close(&mut self) -> io::Result<ExitStatus> {
        self.dismiss();
        loop {
            if !self.has_spoken(PATIENCE)? {
                self.process.kill()?;
                break;
            }
            if self.report().is_none() {
                break;
            }
        }
        let status = self.process.wait()?;
        if let Some(record) = self.record.take() {
            if !status.success() {
                record.end_processes()?;
            }
            record.remove()?;
        }
        Ok(status)
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        if let Err(error) = self.close() {
            tracing::warn!("cannot end a job: {error}");
        }
    }
}
