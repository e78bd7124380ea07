//! The one error type. `Err` means that cq could not do its job; a failed task is an outcome.

use std::{fmt, io};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A message is lower case with no final period, and names the task, file or key.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
    /// What to do next, usually a command to paste.
    pub hint: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ErrorKind {
    /// The user's arguments, task or config cannot be used.
    Usage,
    /// The task, night or other thing that the user named does not exist.
    NotFound,
    /// A program that cq needs is not on this machine.
    NotInstalled,
    /// A project's `path` leads to no repository.
    NoRepository,
    /// Another engine holds the home.
    Busy,
    /// Another command changed the task first.
    Outdated,
    /// The user, or the end of the night, stopped it.
    Interrupted,
    /// One of cq's own files cannot be understood.
    Damaged,
    DiskFull,
    Failed,
}

impl Error {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), hint: None }
    }

    pub fn usage(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Usage, message)
    }

    pub fn failed(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Failed, message)
    }

    pub fn interrupted() -> Self {
        Self::new(ErrorKind::Interrupted, "it was interrupted")
    }

    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }

    /// The message and its hint on one line, for reports and logs.
    pub fn with_remedy(&self) -> String {
        match &self.hint {
            Some(hint) => format!("{}; {hint}", self.message),
            None => self.message.clone(),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        let kind = match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => ErrorKind::DiskFull,
            _ => ErrorKind::Failed,
        };
        Self::new(kind, error.to_string())
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::failed(error.to_string())
    }
}

pub trait Context<T> {
    /// Puts what was being done in front of the cause, keeping its kind and hint.
    fn context<S: fmt::Display>(self, doing: impl FnOnce() -> S) -> Result<T>;
}

impl<T, E: Into<Error>> Context<T> for Result<T, E> {
    fn context<S: fmt::Display>(self, doing: impl FnOnce() -> S) -> Result<T> {
        self.map_err(|cause| {
            let cause = cause.into();
            Error { message: format!("{}: {}", doing(), cause.message), ..cause }
        })
    }
}
