//! A job's output on its way from two pipes to the caller and the log, in bounded memory.

use std::borrow::Cow;
use std::fs::{self, File};
use std::io::{self, BufRead, BufWriter, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{ioctl_fionread, retry_on_intr};

use crate::domain::secrets::Secrets;
use crate::domain::text;

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;
const LONGEST_LINE: usize = 4 * MIB;
/// Read beyond the cut, so that a secret lying across it is still recognised.
const OVERHANG: usize = 64 * KIB;

/// Waits until any of `sources` can be read or is closed, and says which.
pub fn readable<const N: usize>(
    sources: [Option<BorrowedFd<'_>>; N],
    patience: Option<Duration>,
) -> io::Result<[bool; N]> {
    let mut polled: Vec<PollFd<'_>> =
        sources.iter().flatten().map(|source| PollFd::new(source, PollFlags::IN)).collect();
    let patience = patience.map(Timespec::try_from).transpose().map_err(io::Error::other)?;
    retry_on_intr(|| poll(&mut polled, patience.as_ref()))?;
    let mut ready = polled.iter().map(|source| !source.revents().is_empty());
    Ok(sources.map(|source| source.is_some() && ready.next() == Some(true)))
}

/// One pipe, as redacted lines.
pub struct Lines<'a> {
    pipe: Option<File>,
    secrets: &'a Secrets,
    chunk: Vec<u8>,
    line: Vec<u8>,
}

impl<'a> Lines<'a> {
    pub fn new(pipe: Option<impl Into<OwnedFd>>, secrets: &'a Secrets) -> Self {
        let pipe = pipe.map(|pipe| File::from(pipe.into()));
        Self { pipe, secrets, chunk: vec![0; 64 * KIB], line: Vec::new() }
    }

    pub fn source(&self) -> Option<BorrowedFd<'_>> {
        self.pipe.as_ref().map(AsFd::as_fd)
    }

    /// Reads once from a pipe that is ready, and returns how many bytes came.
    pub fn read(&mut self, on_line: &mut dyn FnMut(&str)) -> io::Result<usize> {
        let Some(pipe) = &mut self.pipe else { return Ok(0) };
        let count = pipe.read(&mut self.chunk)?;
        if count == 0 {
            self.pipe = None;
        }
        let mut rest = &self.chunk[..count];
        while !rest.is_empty() {
            let from = rest;
            let piece = &from[..rest.skip_until(b'\n')?];
            let room = LONGEST_LINE + OVERHANG - self.line.len();
            self.line.extend_from_slice(&piece[..piece.len().min(room)]);
            if piece.ends_with(b"\n") {
                deliver(&mut self.line, self.secrets, on_line);
            }
        }
        Ok(count)
    }

    /// Reads what has been written so far and no more, since a writer may live on.
    pub fn finish(mut self, on_line: &mut dyn FnMut(&str)) -> io::Result<Option<File>> {
        let mut waiting = self.source().map_or(Ok(0), ioctl_fionread)?;
        while waiting > 0 && self.pipe.is_some() {
            waiting = waiting.saturating_sub(self.read(on_line)? as u64);
        }
        if !self.line.is_empty() {
            deliver(&mut self.line, self.secrets, on_line);
        }
        Ok(self.pipe)
    }
}

fn deliver(line: &mut Vec<u8>, secrets: &Secrets, on_line: &mut dyn FnMut(&str)) {
    let bytes = line.strip_suffix(b"\n").unwrap_or(line);
    let bytes = bytes.strip_suffix(b"\r").unwrap_or(bytes);
    let text = str::from_utf8(bytes).map_or_else(|_| lossy(bytes).into(), Cow::Borrowed);
    let text = secrets.redact(&text);
    on_line(&text[..text.floor_char_boundary(LONGEST_LINE)]);
    line.clear();
}

/// Stops past the cut, since each bad byte becomes three.
fn lossy(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        if text.len() > LONGEST_LINE + OVERHANG {
            break;
        }
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().first().map(|_| char::REPLACEMENT_CHARACTER));
    }
    text
}

/// Both ends of the output, twice: at length in the log file, and in short for the caller.
pub struct Transcript {
    log: Ends<BufWriter<File>>,
    excerpt: Ends<Vec<u8>>,
    /// The first failure to write the log.
    failure: Option<io::Error>,
}

impl Transcript {
    pub fn open(log: &Path) -> io::Result<Self> {
        log.parent().map_or(Ok(()), fs::create_dir_all)?;
        let file = File::options().create(true).append(true).open(log)?;
        Ok(Self {
            log: Ends::new(BufWriter::with_capacity(64 * KIB, file), 8 * MIB, 2 * MIB),
            excerpt: Ends::new(Vec::new(), 32 * KIB, 224 * KIB),
            failure: None,
        })
    }

    pub fn push(&mut self, line: &str) {
        let pushed = self.log.push(line).and(self.excerpt.push(line));
        self.failure = self.failure.take().or(pushed.err());
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.failure.take().map_or_else(|| self.log.out.flush(), Err)
    }

    pub fn finish(mut self) -> io::Result<String> {
        self.flush()?;
        self.log.finish()?;
        Ok(String::from_utf8_lossy(&self.excerpt.finish()?).into_owned())
    }
}

/// Writes the first lines as they come and the last ones at the finish. It only ever appends, so
/// a reader can follow it.
struct Ends<W> {
    out: W,
    room: usize,
    /// At least the last `keep` bytes of what found no room.
    end: String,
    keep: usize,
    overflow: u64,
}

impl<W: Write> Ends<W> {
    fn new(out: W, room: usize, keep: usize) -> Self {
        Self { out, room, end: String::new(), keep, overflow: 0 }
    }

    fn push(&mut self, line: &str) -> io::Result<()> {
        if self.overflow == 0 && line.len() < self.room {
            self.room -= line.len() + 1;
            self.out.write_all(line.as_bytes())?;
            return self.out.write_all(b"\n");
        }
        self.overflow += line.len() as u64 + 1;
        let line = text::tail(line, self.keep);
        if self.end.len() + line.len() >= self.keep * 3 / 2 {
            let wanted = text::tail(&self.end, self.keep - line.len()).len();
            self.end.drain(..self.end.len() - wanted);
        }
        self.end.push_str(line);
        self.end.push('\n');
        Ok(())
    }

    fn finish(mut self) -> io::Result<W> {
        let mut end = text::tail(&self.end, self.keep);
        if (end.len() as u64) < self.overflow {
            let whole_lines = end.split_once('\n').map(|(_, rest)| rest);
            end = whole_lines.filter(|rest| rest.len() >= end.len() / 2).unwrap_or(end);
            writeln!(self.out, "[… {} bytes left out …]", self.overflow - end.len() as u64)?;
        }
        self.out.write_all(end.as_bytes())?;
        self.out.flush()?;
        Ok(self.out)
    }
}
