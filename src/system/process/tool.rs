//! cq's own calls to trusted tools such as git: short, captured and bounded in time.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, Signal, kill_process_group};

use super::own::not_started;
use crate::domain::text;
use crate::error::{Context, Error, ErrorKind, Result};

pub enum Input<'a> {
    None,
    Bytes(&'a [u8]),
    /// An empty, locked file as stdin, so that the lock outlives cq for as long as the tool does.
    Lock(&'a File),
}

#[derive(Debug)]
pub struct Captured {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

impl Captured {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.stdout).trim_end().to_owned()
    }

    /// Turns any exit but 0 into an error in the tool's own words.
    pub fn success(self) -> Result<Self> {
        if self.code == Some(0) {
            return Ok(self);
        }
        let full = self.stderr.contains("No space left on device");
        let kind = if full { ErrorKind::DiskFull } else { ErrorKind::Failed };
        let said = text::one_line(text::tail(self.stderr.trim(), 2000), 600);
        Err(Error::new(
            kind,
            match self.code {
                _ if !said.is_empty() => said,
                Some(code) => format!("it exited with {code}"),
                None => "a signal ended it".into(),
            },
        ))
    }
}

pub const SHELL: &str = "/bin/sh";

/// Whether [`SHELL`] finds the syntax of `text` whole. Nothing in it is run.
pub fn is_valid_shell(text: &str) -> Result<bool> {
    let input = Input::Bytes(text.as_bytes());
    Ok(capture(Command::new(SHELL).arg("-n"), input, Duration::from_secs(30))?.code == Some(0))
}

/// Runs `command` in a process group of its own, where the terminal's Ctrl-C cannot reach it.
/// A missing program is [`ErrorKind::NotInstalled`].
pub fn capture(command: &mut Command, input: Input<'_>, timeout: Duration) -> Result<Captured> {
    let program = command.get_program().to_string_lossy().into_owned();
    let (stdin, bytes) = match input {
        Input::None => (Stdio::null(), &[][..]),
        Input::Bytes(bytes) => (Stdio::piped(), bytes),
        Input::Lock(file) => (file.try_clone()?.into(), &[][..]),
    };
    command.stdin(stdin).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
    let mut child = command.spawn().map_err(|error| not_started(&program, &error))?;
    let stdin = child.stdin.take();
    std::thread::scope(|scope| {
        if let Some(mut stdin) = stdin {
            // A tool that exits without reading its input says why by its exit code.
            scope.spawn(move || stdin.write_all(bytes).ok());
        }
        let captured = collect(&mut child, timeout);
        if captured.is_err() {
            // Both fail only if it has already gone.
            kill_process_group(Pid::from_child(&child), Signal::KILL).ok();
            child.wait().ok();
        }
        captured.context(|| format!("`{program}`"))
    })
}

/// Reads until the tool exits: a daemon that it started may hold the pipes open for ever.
fn collect(child: &mut Child, timeout: Duration) -> Result<Captured> {
    let started = Instant::now();
    let pipes = [child.stdout.take().map(OwnedFd::from), child.stderr.take().map(OwnedFd::from)];
    let mut pipes = pipes.map(|pipe| pipe.map(File::from));
    let mut output = [Vec::new(), Vec::new()];
    let mut pause = Duration::from_micros(20);
    let status = loop {
        let status = child.try_wait()?;
        let is_open = pipes.iter().any(Option::is_some);
        let patience = if status.is_some() { Duration::ZERO } else { Duration::from_millis(50) };
        let has_read = is_open && read_ready(&mut pipes, &mut output, patience)?;
        match status {
            Some(status) if !has_read => break status,
            _ if started.elapsed() > timeout => {
                return Err(Error::failed(format!("timed out after {}", text::duration(timeout))));
            }
            None if !is_open => {
                std::thread::sleep(pause);
                pause = (pause * 3 / 2).min(Duration::from_millis(50));
            }
            _ => {}
        }
    };
    let [stdout, stderr] = output;
    Ok(Captured { code: status.code(), stdout, stderr: String::from_utf8_lossy(&stderr).into() })
}

fn read_ready(
    pipes: &mut [Option<File>; 2],
    output: &mut [Vec<u8>; 2],
    patience: Duration,
) -> Result<bool> {
    let mut polled: Vec<PollFd<'_>> =
        pipes.iter().flatten().map(|pipe| PollFd::new(pipe, PollFlags::IN)).collect();
    let patience = Timespec::try_from(patience).expect("a few milliseconds fit");
    rustix::io::retry_on_intr(|| poll(&mut polled, Some(&patience)))
        .map_err(std::io::Error::from)?;
    let ready: Vec<bool> = polled.iter().map(|pipe| !pipe.revents().is_empty()).collect();
    let open = pipes.iter_mut().zip(output).filter(|(pipe, _)| pipe.is_some());
    for ((pipe, output), _) in open.zip(&ready).filter(|(_, ready)| **ready) {
        let mut chunk = [0; 32 * 1024];
        match pipe.as_mut().expect("closed pipes were filtered out").read(&mut chunk)? {
            0 => *pipe = None,
            read => output.extend_from_slice(&chunk[..read]),
        }
    }
    Ok(ready.contains(&true))
}
