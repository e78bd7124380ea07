//! What cq and a supervisor say over the socket between them. cq sends one [`Order`], and closes
//! its side to have everything ended, which its death does too. The supervisor sends one
//! [`Report`], and exits when nothing is left.

use std::borrow::Cow;
use std::ffi::OsString;
use std::io::{self, Read, Write};

use serde::{Deserialize, Serialize};

use super::process_list::Mark;
use super::{Blocked, Ending, Env, Sandbox};

/// The supervisor's only argument. Its number changes with the formats here, since on macOS an
/// upgrade in mid-night makes a newer cq the supervisor of an older one.
pub const ARGUMENT: &str = "__supervise-2";

#[derive(Serialize, Deserialize)]
pub struct Order<'a> {
    pub mark: Mark,
    pub keep_descendants: bool,
    pub dir: OsString,
    pub program: OsString,
    pub args: Cow<'a, [String]>,
    pub env: Cow<'a, Env>,
    pub sandbox: Option<Cow<'a, Sandbox>>,
    pub stdin: Cow<'a, [u8]>,
}

#[derive(Serialize, Deserialize)]
pub struct Report {
    pub ending: Ending,
    /// The supervisor stays, to look after what the command left running.
    pub has_remains: bool,
    pub blocked: Vec<Blocked>,
}

impl Order<'_> {
    /// Counted bytes rather than JSON: paths, variables and input need not be text.
    pub fn send(&self, mut socket: impl Write) -> io::Result<()> {
        let bytes = postcard::to_stdvec(self).map_err(io::Error::other)?;
        socket.write_all(&[&bytes.len().to_le_bytes()[..], &bytes].concat())
    }

    pub fn receive(mut socket: impl Read) -> io::Result<Self> {
        let mut length = [0; size_of::<usize>()];
        socket.read_exact(&mut length)?;
        let mut bytes = vec![0; usize::from_le_bytes(length)];
        socket.read_exact(&mut bytes)?;
        postcard::from_bytes(&bytes).map_err(io::Error::other)
    }
}

/// For `#[serde(with)]`. By itself serde refuses a path that is not UTF-8.
pub mod any_paths {
    use std::ffi::OsString;
    use std::path::PathBuf;

    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(paths: &[PathBuf], to: S) -> Result<S::Ok, S::Error> {
        to.collect_seq(paths.iter().map(|path| path.as_os_str()))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<PathBuf>, D::Error> {
        Ok(Vec::<OsString>::deserialize(from)?.into_iter().map(PathBuf::from).collect())
    }
}
