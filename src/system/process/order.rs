//! What cq and a supervisor say over the socket between them. cq sends one [`Order`], and closes
//! its side to have everything ended, which its death does too. The supervisor sends one
//! [`Report`], and exits when nothing is left.

use std::borrow::Cow;
use std::ffi::{OsStr, OsString};
use std::io::{self, Read, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::process_list::Mark;
use super::{Ending, Env};

/// The supervisor's only argument. Its number changes with the formats here, since on macOS an
/// upgrade in mid-night makes a newer cq the supervisor of an older one.
pub const ARGUMENT: &str = "__supervise-1";

pub struct Order<'a> {
    pub mark: Mark,
    pub keep_descendants: bool,
    pub dir: PathBuf,
    pub program: OsString,
    pub args: Vec<OsString>,
    pub env: Cow<'a, Env>,
    /// With a sandbox, all that may be written.
    pub writable: Option<Vec<PathBuf>>,
    pub stdin: Cow<'a, [u8]>,
}

#[derive(Serialize, Deserialize)]
pub struct Report {
    pub ending: Ending,
    /// The supervisor stays, to look after what the command left running.
    pub has_remains: bool,
}

impl Order<'_> {
    /// Counted bytes rather than JSON: paths, variables and input need not be text.
    pub fn send(&self, socket: impl Write) -> io::Result<()> {
        let out = &mut io::BufWriter::with_capacity(64 * 1024, socket);
        out.write_all(&self.mark.0.to_le_bytes())?;
        out.write_all(&[self.keep_descendants.into(), self.writable.is_some().into()])?;
        put(out, self.dir.as_os_str().as_bytes())?;
        put(out, self.program.as_bytes())?;
        put_all(out, self.args.iter())?;
        put_all(out, self.env.keys())?;
        put_all(out, self.env.values())?;
        put_all(out, self.writable.as_deref().unwrap_or_default().iter())?;
        put(out, &self.stdin)?;
        out.flush()
    }

    pub fn receive(socket: impl Read) -> io::Result<Self> {
        let input = &mut io::BufReader::new(socket);
        let mark = Mark(take_number(input)?);
        let mut flags = [0; 2];
        input.read_exact(&mut flags)?;
        let [keep_descendants, is_sandboxed] = flags.map(|flag| flag != 0);
        Ok(Self {
            mark,
            keep_descendants,
            dir: take(input)?.into(),
            program: take(input)?,
            args: take_all(input)?,
            env: Cow::Owned(take_all(input)?.into_iter().zip(take_all(input)?).collect()),
            writable: is_sandboxed.then_some(take_all(input)?),
            stdin: take(input)?.into_vec().into(),
        })
    }
}

fn put(out: &mut impl Write, bytes: &[u8]) -> io::Result<()> {
    out.write_all(&(bytes.len() as u64).to_le_bytes())?;
    out.write_all(bytes)
}

fn put_all(
    out: &mut impl Write,
    mut items: impl ExactSizeIterator<Item: AsRef<OsStr>>,
) -> io::Result<()> {
    out.write_all(&(items.len() as u64).to_le_bytes())?;
    items.try_for_each(|item| put(out, item.as_ref().as_bytes()))
}

fn take_number(input: &mut impl Read) -> io::Result<u64> {
    let mut bytes = [0; 8];
    input.read_exact(&mut bytes)?;
    Ok(u64::from_le_bytes(bytes))
}

fn take(input: &mut impl Read) -> io::Result<OsString> {
    let length = take_number(input)?;
    let mut bytes = Vec::new();
    if input.take(length).read_to_end(&mut bytes)? as u64 != length {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    Ok(OsString::from_vec(bytes))
}

fn take_all<T: From<OsString>>(input: &mut impl Read) -> io::Result<Vec<T>> {
    (0..take_number(input)?).map(|_| take(input).map(T::from)).collect()
}
