//! Processes as `sysinfo` lists them.

use std::io;
use std::time::Duration;

use sysinfo::{Pid, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

use super::{Mark, Process, ProcessIdentity};

/// macOS gives orphans to launchd, so descendants must be seen while their parents live.
pub const POLL: Option<Duration> = Some(Duration::from_millis(500));

/// macOS has no subreaper, and the variable is the only mark.
pub fn become_ancestor(_: Mark) -> io::Result<()> {
    Ok(())
}

/// Start times are by the calendar here, so they tell boots apart by themselves.
pub fn boot() -> io::Result<String> {
    Ok(String::new())
}

pub fn all() -> io::Result<Vec<Process>> {
    let system = look(ProcessesToUpdate::All, ProcessRefreshKind::nothing())?;
    Ok(system.processes().values().filter_map(describe).collect())
}

pub fn find(pid: u32) -> Option<Process> {
    let pid = Pid::from_u32(pid);
    describe(
        look(ProcessesToUpdate::Some(&[pid]), ProcessRefreshKind::nothing()).ok()?.process(pid)?,
    )
}

/// The environment of Apple's own programs, such as `/bin/sleep`, is hidden.
pub fn has_mark(pid: u32, mark: Mark) -> bool {
    let (pid, assignment) = (Pid::from_u32(pid), mark.assignment());
    let details = ProcessRefreshKind::nothing().with_environ(UpdateKind::Always);
    let Ok(system) = look(ProcessesToUpdate::Some(&[pid]), details) else { return false };
    system.process(pid).is_some_and(|it| it.environ().iter().any(|entry| *entry == *assignment))
}

fn look(which: ProcessesToUpdate<'_>, details: ProcessRefreshKind) -> io::Result<System> {
    let mut system = System::new().map_err(|error| io::Error::other(error.to_string()))?;
    system.refresh_processes_specifics(which, true, details);
    Ok(system)
}

fn describe(process: &sysinfo::Process) -> Option<Process> {
    (process.status() != ProcessStatus::Zombie).then(|| Process {
        id: ProcessIdentity { pid: process.pid().as_u32(), started: process.start_time() },
        parent: process.parent().map_or(0, Pid::as_u32),
        session: process.session_id().map_or(0, Pid::as_u32),
    })
}
