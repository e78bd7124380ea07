//! The guard: a thread of the supervisor that judges the system calls that Landlock cannot.
//!
//! A seccomp filter holds such a call until the guard has answered. The caller could change its
//! arguments in between, which an accident does not do.

mod caller;
mod calls;
mod connections;
mod files;
mod filter;
mod listeners;
mod locality;

use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::{io, mem, thread};

use rustix::event::{PollFd, PollFlags, poll};

use self::caller::Caller;
use self::calls::Call;
use self::connections::Connections;
pub use self::listeners::listening_ports;
use super::rules::{Sandbox, SharedObservations};

enum Answer {
    Allow,
    /// The call fails with this error number.
    Fail(i32),
}

/// Holds this thread's calls, and those of all that it starts, for whoever has the result.
/// `None` if the sandbox has no rule that needs it.
pub fn intercept(sandbox: &Sandbox) -> io::Result<Option<OwnedFd>> {
    let calls = calls::watched(sandbox);
    (!calls.is_empty()).then(|| filter::install(&calls)).transpose()
}

/// Answers the calls until the last process of the job has gone.
pub fn start(held: OwnedFd, sandbox: Sandbox, seen: SharedObservations) -> io::Result<()> {
    thread::Builder::new().spawn(move || answer_all(&held, &sandbox, &seen)).map(drop)
}

fn answer_all(held: &OwnedFd, sandbox: &Sandbox, seen: &SharedObservations) -> io::Result<()> {
    let calls = calls::watched(sandbox);
    let mut connections = Connections::new(sandbox, seen);
    while let Some(request) = next(held)? {
        let caller = Caller::new(request.pid, request.data.args);
        let call = calls.iter().find(|(number, _)| *number == i64::from(request.data.nr));
        let judged = match call.map(|(_, call)| call) {
            Some(Call::Connect) => connections.judge(&caller),
            Some(Call::Listen) => connections.adopt(&caller),
            Some(Call::Bind) => caller.socket_address().and_then(|address| match address.path() {
                Some(path) => {
                    files::note_made(sandbox, seen, caller.resolve(None, path, false)?);
                    connections.adopt(&caller)
                }
                None if address.is_unix() => connections.adopt(&caller),
                None => Ok(Answer::Allow),
            }),
            Some(Call::File(call) | Call::EveryOpen(call)) => {
                files::judge(sandbox, seen, &caller, call)
            }
            None => Ok(Answer::Allow),
        };
        let answer = judged.unwrap_or_else(|error| match (error.raw_os_error(), call) {
            // The kernel will find the same fault in the call, and name it better.
            (
                Some(
                    libc::EFAULT
                    | libc::EBADF
                    | libc::ENOENT
                    | libc::ENOTDIR
                    | libc::ELOOP
                    | libc::ENAMETOOLONG,
                ),
                _,
            ) => Answer::Allow,
            (_, Some((_, Call::Connect))) => Answer::Fail(libc::EACCES),
            // It runs as another user, or the path leads through a folder that it cannot enter.
            (_, _) => Answer::Allow,
        });
        reply(held, request.id, &answer);
    }
    Ok(())
}

/// `None` once no process is left that could call.
fn next(held: &OwnedFd) -> io::Result<Option<libc::seccomp_notif>> {
    loop {
        let mut polled = [PollFd::from_borrowed_fd(held.as_fd(), PollFlags::IN)];
        rustix::io::retry_on_intr(|| poll(&mut polled, None))?;
        if polled[0].revents().contains(PollFlags::HUP) {
            return Ok(None);
        }
        // SAFETY: all zeros is a valid value, and the one that the kernel asks for.
        let mut request: libc::seccomp_notif = unsafe { mem::zeroed() };
        // SAFETY: this ioctl fills a structure of that type. It fails if the caller has died.
        if unsafe {
            libc::ioctl(held.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &raw mut request)
        } == 0
        {
            return Ok(Some(request));
        }
    }
}

fn reply(held: &OwnedFd, id: u64, answer: &Answer) {
    let (error, flags) = match answer {
        Answer::Allow => (0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
        Answer::Fail(number) => (-number, 0),
    };
    let mut response = libc::seccomp_notif_resp { id, val: 0, error, flags };
    // SAFETY: this ioctl reads a structure of that type. It fails only if the caller has died.
    unsafe { libc::ioctl(held.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &raw mut response) };
}
