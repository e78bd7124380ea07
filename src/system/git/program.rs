//! The one way to run the git program: no hooks, prompts, upkeep or inherited repository.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::time::Duration;

use crate::error::{Error, ErrorKind, Result};
use crate::system::process::{Captured, Input, capture};

/// Long enough for a first checkout that downloads LFS objects.
const TIMEOUT: Duration = Duration::from_secs(30 * 60);

const INHERITED: [&str; 21] = [
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_ATTR_SOURCE",
    "GIT_AUTHOR_DATE",
    "GIT_COMMITTER_DATE",
    "GIT_COMMON_DIR",
    "GIT_CONFIG",
    "GIT_DIFF_OPTS",
    "GIT_DIR",
    "GIT_GLOB_PATHSPECS",
    "GIT_GRAFT_FILE",
    "GIT_ICASE_PATHSPECS",
    "GIT_IMPLICIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_LITERAL_PATHSPECS",
    "GIT_NAMESPACE",
    "GIT_NOGLOB_PATHSPECS",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
    "GIT_QUARANTINE_PATH",
    "GIT_SHALLOW_FILE",
    "GIT_WORK_TREE",
];

const ENVIRONMENT: [(&str, &str); 2] =
    [("GIT_NO_REPLACE_OBJECTS", "1"), ("GIT_OPTIONAL_LOCKS", "0")];
pub const WITHOUT_PROMPTS: [(&str, &str); 5] = [
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GIT_ASKPASS", ""),
    ("GCM_INTERACTIVE", "never"),
    // Makes every OpenSSH prompt fail at once, whichever ssh command the user has set.
    ("SSH_ASKPASS", "false"),
    ("SSH_ASKPASS_REQUIRE", "force"),
];

const SETTINGS: [&str; 5] = [
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "gc.auto=0",
    "maintenance.auto=false",
    "submodule.recurse=false",
];

pub(super) struct Git<'a> {
    command: Command,
    args: Vec<OsString>,
    input: Input<'a>,
    timeout: Duration,
}

impl<'a> Git<'a> {
    pub fn in_dir(dir: &Path) -> Self {
        // Found once, since a night starts it thousands of times.
        static PROGRAM: LazyLock<PathBuf> =
            LazyLock::new(|| which::which("git").unwrap_or_else(|_| "git".into()));
        let mut command = Command::new(&*PROGRAM);
        for name in INHERITED {
            command.env_remove(name);
        }
        command.current_dir(dir).envs(ENVIRONMENT).envs(WITHOUT_PROMPTS);
        Self { command, args: Vec::new(), input: Input::None, timeout: TIMEOUT }
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    /// Adds `key=value` settings for this call alone.
    pub fn config(mut self, settings: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        for setting in settings {
            self.command.arg("-c").arg(setting);
        }
        self
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.args.extend(args.into_iter().map(|arg| arg.as_ref().to_owned()));
        self
    }

    pub fn input(self, input: Input<'a>) -> Self {
        Self { input, ..self }
    }

    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// For commands whose exit code is an answer.
    pub fn output(self) -> Result<Captured> {
        let Self { mut command, args, input, timeout } = self.config(SETTINGS);
        tracing::debug!(args = ?&args[..args.len().min(8)], dir = ?command.get_current_dir(), "git");
        capture(command.args(args), input, timeout).map_err(|error| {
            match (error.kind, command.get_current_dir()) {
                (ErrorKind::NotInstalled, Some(dir)) if !dir.is_dir() => {
                    Error::failed(format!("{} was deleted", dir.display()))
                }
                (ErrorKind::NotInstalled, _) => {
                    error.hint("install git, or add its folder to PATH")
                }
                _ => error,
            }
        })
    }

    pub fn run(self) -> Result<Captured> {
        self.output()?.success()
    }
}

/// The fields of `-z` output.
pub(super) fn fields(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|byte| *byte == 0).filter(|field| !field.is_empty())
}

pub(super) fn path_of(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

pub(super) fn lossy(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

/// A `key=value` setting or `--flag=value` argument whose value need not be UTF-8.
pub(super) fn assignment(key: &str, value: impl AsRef<OsStr>) -> OsString {
    [key.as_ref(), value.as_ref()].join("=".as_ref())
}
