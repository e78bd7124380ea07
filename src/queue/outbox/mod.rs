//! What a run asks of the engine: tasks, notifications and artifacts.
//!
//! The home is read-only to a run, so its commands leave requests in one writable folder. They
//! check what they can, for the agent's sake; the engine trusts none of that and checks again.

mod apply;
mod intake;
mod post;

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub use apply::{Applied, apply};
pub use post::{Outbox, Proposed};

use super::artifacts::{self, Label};
use crate::domain::channel::Message;
use crate::domain::task::TaskId;
use crate::domain::text;
use crate::error::{Context, Error, Result};
use crate::system::store::Home;

const MAX_REQUEST_BYTES: u64 = 256 << 10;
const MAX_ENTRIES: usize = 200;
const MAX_NOTIFICATIONS: usize = 10;
const MAX_ARTIFACTS: usize = 20;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Request {
    Add(Proposal),
    Notify(Message),
    /// The content is beside the request, in [`content_of`].
    Publish(Label),
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Proposal {
    /// What later requests call it. Unless it was chosen, it is only the likely id.
    id: TaskId,
    is_id_chosen: bool,
    text: String,
    is_draft: bool,
}

pub fn folder(home: &Home, id: &TaskId) -> PathBuf {
    home.task_logs(id).join("outbox")
}

fn content_of(request: &Path) -> PathBuf {
    request.with_extension("content")
}

/// The requests in `dir`, oldest first, each with its file.
fn read(dir: &Path) -> Result<Vec<(PathBuf, Result<Request>)>> {
    let entries = fs::read_dir(dir).context(|| format!("cannot list {}", dir.display()))?;
    let entries = entries.take(MAX_ENTRIES + 1).map(|entry| Ok(entry?.path()));
    let mut paths = entries.collect::<Result<Vec<_>>>()?;
    if paths.len() > MAX_ENTRIES {
        return Err(Error::usage(format!("the outbox is over the limit of {MAX_ENTRIES} files")));
    }
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "json"));
    paths.sort();
    let parse = |path: &Path| -> Result<Request> {
        let mut bytes = Vec::new();
        open(path, MAX_REQUEST_BYTES)?.take(MAX_REQUEST_BYTES).read_to_end(&mut bytes)?;
        Ok(serde_json::from_slice(&bytes)?)
    };
    let request = |path: PathBuf| {
        let name = text::one_line(&path.file_name().unwrap_or_default().to_string_lossy(), 60);
        let request = parse(&path).context(|| format!("{name} is not a request"));
        (path, request)
    };
    Ok(paths.into_iter().map(request).collect())
}

/// Opens a plain file of at most `most` bytes, following no link and waiting for no pipe.
fn open(path: &Path, most: u64) -> Result<File> {
    if !path.symlink_metadata()?.is_file() {
        return Err(Error::usage("it is not a plain file"));
    }
    let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
    let file = File::options().read(true).custom_flags(flags).open(path)?;
    if file.metadata()?.len() > most {
        return Err(Error::usage(format!("it is over the limit of {} KiB", most >> 10)));
    }
    Ok(file)
}

/// What one run has sent and published so far.
#[derive(Default)]
struct Tally {
    notifications: usize,
    artifacts: usize,
    bytes: u64,
}

impl Tally {
    fn notify(&mut self) -> Result<()> {
        self.notifications += 1;
        if self.notifications > MAX_NOTIFICATIONS {
            return Err(Error::usage(format!("a task may send {MAX_NOTIFICATIONS} notifications")));
        }
        Ok(())
    }

    fn publish(&mut self, content: &File) -> Result<()> {
        self.artifacts += 1;
        self.bytes += content.metadata()?.len();
        if self.artifacts > MAX_ARTIFACTS || self.bytes > artifacts::MAX_BYTES {
            return Err(Error::usage(format!(
                "a task may publish {MAX_ARTIFACTS} files, of {} MiB in all",
                artifacts::MAX_BYTES >> 20
            )));
        }
        Ok(())
    }
}
