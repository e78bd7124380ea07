//! Processes as `/proc` lists them.

use std::time::Duration;
use std::{fs, io};

use rustix::process::{Resource, Rlimit, getpid, getrlimit, set_child_subreaper, setrlimit};

use super::{Mark, Process, ProcessIdentity};

/// Orphans become the supervisor's own children, so it need not watch them being born.
pub const POLL: Option<Duration> = None;

/// Makes this process the parent of its orphaned descendants, and marks them all.
pub fn become_ancestor(mark: Mark) -> io::Result<()> {
    set_child_subreaper(Some(getpid()))?;
    rustix::thread::set_name(c"cq-supervisor")?;
    // Linux has not enforced the limit on file locks since 2.4, yet hands it down and shows it.
    // That makes it a mark that survives `env -i`. Under a hard limit the variable has to do.
    if getrlimit(Resource::Locks).maximum.is_none() {
        setrlimit(Resource::Locks, Rlimit { current: Some(mark.0), maximum: None })?;
    }
    Ok(())
}

pub fn boot() -> io::Result<String> {
    Ok(fs::read_to_string("/proc/sys/kernel/random/boot_id")?.trim().to_owned())
}

pub fn all() -> io::Result<Vec<Process>> {
    let pids = fs::read_dir("/proc")?.flatten();
    Ok(pids.filter_map(|entry| find(entry.file_name().to_str()?.parse().ok()?)).collect())
}

pub fn find(pid: u32) -> Option<Process> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    // The name before it may hold any bytes, brackets included.
    let after_name = stat.rsplit(|&byte| byte == b')').next()?;
    let fields: Vec<&str> = str::from_utf8(after_name).ok()?.split_ascii_whitespace().collect();
    let field = |number_in_manual: usize| fields.get(number_in_manual - 3).copied();
    // A process whose first thread has exited looks like a zombie while the others run on.
    if matches!(field(3)?, "Z" | "X") && matches!(field(20)?, "0" | "1") {
        return None;
    }
    Some(Process {
        id: ProcessIdentity { pid, started: field(22)?.parse().ok()? },
        parent: field(4)?.parse().ok()?,
        session: field(6)?.parse().ok()?,
    })
}

pub fn has_mark(pid: u32, mark: Mark) -> bool {
    let (number, assignment) = (mark.0.to_string(), mark.assignment());
    fs::read_to_string(format!("/proc/{pid}/limits")).is_ok_and(|limits| limits.contains(&number))
        || fs::read(format!("/proc/{pid}/environ"))
            .is_ok_and(|all| all.split(|&byte| byte == 0).any(|it| it == assignment.as_bytes()))
}
