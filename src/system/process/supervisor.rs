//! The supervisor: a second cq, in a session of its own, between cq and one command. It ends the
//! command's whole tree when the command exits, when cq asks, or when cq dies.

use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use rustix::io::Errno;
use rustix::process::{Pid, WaitOptions, setsid, wait};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGTERM};

use super::Ending;
use super::order::{Order, Report};
use super::output::readable;
use super::own::not_started;
use super::process_list::{self, Mark, ProcessIdentity};
use super::process_tree::ProcessTree;
use super::sandbox::Enforcer;

pub fn supervise() -> io::Result<()> {
    setsid()?;
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let order = match Order::receive(&socket) {
        // It was a spare, and cq has ended without needing it.
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(()),
        order => order?,
    };
    process_list::become_ancestor(order.mark)?;
    let own =
        ProcessIdentity::of(std::process::id()).ok_or(io::Error::other("cannot list processes"))?;
    let mut tree = ProcessTree::new(own, order.mark);
    let alarm = Alarm::new()?;
    let keep_descendants = order.keep_descendants;
    let enforcer = Enforcer::default();
    let report = |ending, has_remains| {
        let report = Report { ending, has_remains, blocked: enforcer.blocked() };
        let line = serde_json::to_string(&report).expect("a report is JSON");
        // If cq has gone, the socket says so at the next wait.
        (&socket).write_all(format!("{line}\n").as_bytes()).ok();
    };
    let mut children = match start(order, &enforcer) {
        Ok(command) => Children { command, ending: None },
        Err(why) => {
            report(Ending::NotStarted(why), false);
            return Ok(());
        }
    };

    let mut has_reported = false;
    loop {
        let may_have_more = children.reap();
        if let Some(ending) = children.ending.take() {
            let has_remains = keep_descendants
                && may_have_more
                && (process_list::POLL.is_none() || !tree.look()?.is_empty());
            report(ending, has_remains);
            has_reported = true;
            if !has_remains {
                break;
            }
        }
        let is_alone = !may_have_more || process_list::POLL.is_some() && tree.look()?.is_empty();
        if has_reported && is_alone || alarm.wait_beside(&socket)? {
            break;
        }
    }
    tree.end(|| children.reap())?;
    children.reap();
    enforcer.clear_up();
    if !has_reported {
        report(children.ending.unwrap_or(Ending::Signalled(libc::SIGKILL)), false);
    }
    Ok(())
}

fn start(order: Order<'static>, enforcer: &Enforcer) -> Result<Pid, String> {
    if !Path::new(&order.dir).is_dir() {
        return Err(format!("its folder {} does not exist", order.dir.display()));
    }
    let mut command = Command::new(&order.program);
    command.args(&*order.args).current_dir(&order.dir).stdin(Stdio::piped());
    command.env_clear().envs(order.env.iter()).env(Mark::VARIABLE, order.mark.0.to_string());
    let spawned = match order.sandbox {
        Some(sandbox) => enforcer.spawn(&mut command, sandbox.into_owned())?,
        None => command.spawn(),
    };
    let mut child: Child =
        spawned.map_err(|error| not_started(&order.program.to_string_lossy(), &error).message)?;
    if let Some(mut stdin) = child.stdin.take().filter(|_| !order.stdin.is_empty()) {
        // A command is free to exit without reading its input.
        thread::spawn(move || stdin.write_all(&order.stdin).ok());
    }
    Ok(Pid::from_child(&child))
}

struct Children {
    command: Pid,
    ending: Option<Ending>,
}

impl Children {
    /// Collects the dead, noting how the command ended. False if no descendant can be left.
    fn reap(&mut self) -> bool {
        loop {
            match wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) if pid == self.command => {
                    let signalled = status.terminating_signal().map(Ending::Signalled);
                    self.ending = status.exit_status().map(Ending::Exited).or(signalled);
                }
                Ok(Some(_)) | Err(Errno::INTR) => {}
                Ok(None) => return true,
                Err(_) => return process_list::POLL.is_some(),
            }
        }
    }
}

/// Signals, as something that can be polled.
struct Alarm {
    bell: UnixStream,
    is_told_to_end: Arc<AtomicBool>,
}

impl Alarm {
    fn new() -> io::Result<Self> {
        let (bell, ringer) = UnixStream::pair()?;
        let is_told_to_end = Arc::default();
        for signal in [SIGTERM, SIGINT, SIGHUP] {
            signal_hook::flag::register(signal, Arc::clone(&is_told_to_end))?;
            signal_hook::low_level::pipe::register(signal, ringer.try_clone()?)?;
        }
        signal_hook::low_level::pipe::register(SIGCHLD, ringer)?;
        Ok(Self { bell, is_told_to_end })
    }

    /// Waits for anything to happen. True if it is time to end the job.
    fn wait_beside(&self, socket: &UnixStream) -> io::Result<bool> {
        let [has_rung, is_closed] =
            readable([Some(self.bell.as_fd()), Some(socket.as_fd())], process_list::POLL)?;
        let is_broken = has_rung && (&self.bell).read(&mut [0; 256])? == 0;
        Ok(is_closed || is_broken || self.is_told_to_end.load(Ordering::SeqCst))
    }
}
