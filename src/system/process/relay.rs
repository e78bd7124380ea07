//! How a job has cq do, outside the sandbox, one of a few things that need the user's files.
//!
//! The job sends a request and its three standard streams over a socket, and gets an exit code.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::{env, thread};

use rustix::io::{FdFlags, fcntl_setfd};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use serde::{Deserialize, Serialize};

use super::output::readable;
use super::own::not_started;

/// The first arguments that make cq git's credential helper, and its ssh.
pub const GIT_CREDENTIAL: &str = "__git-credential";
pub const GIT_SSH: &str = "__git-ssh";
const MOST_REQUEST_BYTES: u64 = 8 << 20;

#[derive(Debug, Serialize, Deserialize)]
pub enum Relayed {
    /// One of the commands that a run may use, such as `cq add`, by its arguments.
    Cq(Vec<String>),
    GitCredential,
    GitSsh {
        args: Vec<String>,
        protocol: Option<String>,
    },
}

pub struct Streams {
    pub stdin: File,
    pub stdout: File,
    pub stderr: File,
}

impl Streams {
    /// Runs `command` on them to its end, and gives its exit code.
    pub fn run(&self, command: &mut Command) -> crate::error::Result<u8> {
        command
            .stdin(self.stdin.try_clone()?)
            .stdout(self.stdout.try_clone()?)
            .stderr(self.stderr.try_clone()?);
        let status = command
            .status()
            .map_err(|error| not_started(&command.get_program().to_string_lossy(), &error))?;
        Ok(status.code().and_then(|code| code.try_into().ok()).unwrap_or(1))
    }
}

/// Takes requests until it is dropped.
pub struct Relay {
    socket: PathBuf,
    _open: UnixStream,
}

impl Relay {
    /// Holds the socket's path in a job.
    pub const VARIABLE: &str = "CQ_RELAY";
    /// Set in the cq that answers [`Relayed::Cq`].
    pub const ANSWERING: &str = "CQ_RELAYED";

    pub fn listen(
        socket: &Path,
        answer: impl Fn(Relayed, Streams) -> u8 + Send + Sync + 'static,
    ) -> io::Result<Self> {
        let (listener, answer) = (UnixListener::bind(socket)?, Arc::new(answer));
        let (open, closed) = UnixStream::pair()?;
        thread::Builder::new().spawn(move || -> io::Result<()> {
            while let [is_called, false] =
                readable([Some(listener.as_fd()), Some(closed.as_fd())], None)?
            {
                if is_called {
                    let (caller, answer) = (listener.accept()?.0, Arc::clone(&answer));
                    // A caller that gets no code says so itself.
                    thread::Builder::new().spawn(move || serve(&caller, &*answer).ok())?;
                }
            }
            Ok(())
        })?;
        Ok(Self { socket: socket.to_owned(), _open: open })
    }

    /// Whether this process is in a job that has a relay.
    pub fn is_offered() -> bool {
        env::var_os(Self::VARIABLE).is_some()
    }

    pub fn is_answering() -> bool {
        env::var_os(Self::ANSWERING).is_some()
    }

    /// Has this process's own command line run outside the sandbox, with `input` on its stdin.
    pub fn rerun_outside(input: &str) -> io::Result<u8> {
        let mut file = tempfile::tempfile()?;
        file.write_all(input.as_bytes())?;
        io::Seek::rewind(&mut file)?;
        let args = env::args_os().skip(1).map(|arg| arg.to_string_lossy().into_owned());
        Self::ask(&Relayed::Cq(args.collect()), file.as_fd())
    }

    /// Has the request answered on this process's own stdout and stderr.
    fn ask(request: &Relayed, stdin: BorrowedFd<'_>) -> io::Result<u8> {
        let socket = env::var_os(Self::VARIABLE);
        let missing = || io::Error::other(format!("{} is not set", Self::VARIABLE));
        let mut socket = UnixStream::connect(socket.ok_or_else(missing)?)?;
        let (stdout, stderr) = (io::stdout(), io::stderr());
        let streams = [stdin, stdout.as_fd(), stderr.as_fd()];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(3))];
        let mut rights = SendAncillaryBuffer::new(&mut space);
        rights.push(SendAncillaryMessage::ScmRights(&streams));
        sendmsg(&socket, &[IoSlice::new(b" ")], &mut rights, SendFlags::empty())?;
        writeln!(socket, "{}", serde_json::to_string(request)?)?;
        let mut code = [0];
        socket.read_exact(&mut code)?;
        Ok(code[0])
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        // It is in a scratch folder, which the job may have emptied.
        fs::remove_file(&self.socket).ok();
    }
}

fn serve(mut caller: &UnixStream, answer: &dyn Fn(Relayed, Streams) -> u8) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(3))];
    let mut rights = RecvAncillaryBuffer::new(&mut space);
    #[cfg(target_os = "linux")]
    let flags = RecvFlags::CMSG_CLOEXEC;
    #[cfg(not(target_os = "linux"))]
    let flags = RecvFlags::empty();
    recvmsg(caller, &mut [IoSliceMut::new(&mut [0])], &mut rights, flags)?;
    let mut streams = Vec::new();
    if let Some(RecvAncillaryMessage::ScmRights(received)) = rights.drain().next() {
        for stream in received {
            // Another lane's job would keep the pipe open. macOS has no flag to do this at once.
            fcntl_setfd(&stream, FdFlags::CLOEXEC)?;
            streams.push(File::from(stream));
        }
    }
    let [stdin, stdout, stderr] = streams.try_into().map_err(|_| io::ErrorKind::InvalidData)?;
    let mut line = String::new();
    BufReader::new(caller.take(MOST_REQUEST_BYTES)).read_line(&mut line)?;
    caller.write_all(&[answer(serde_json::from_str(&line)?, Streams { stdin, stdout, stderr })])
}

/// git also asks its helper to store and to erase a login, and a job may do neither.
pub(super) fn git_credential(args: &[String]) -> io::Result<u8> {
    if args == ["get"] { Relay::ask(&Relayed::GitCredential, io::stdin().as_fd()) } else { Ok(0) }
}

pub(super) fn git_ssh(args: Vec<String>) -> io::Result<u8> {
    let protocol = env::var("GIT_PROTOCOL").ok();
    Relay::ask(&Relayed::GitSsh { args, protocol }, io::stdin().as_fd())
}
