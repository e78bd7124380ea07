//! The difference between two commits, as data.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::text;

/// One path that differs. A rename is a deletion and an addition.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FileChange {
    pub path: String,
    pub old: Content,
    pub new: Content,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Content {
    Absent,
    Text(String),
    /// A binary file, a submodule, or text past the size that cq reads.
    Opaque,
    Link(String),
}

/// One step in making a tree that mixes two commits.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Edit {
    /// Make the path as it is in the other commit, which may mean deleting it.
    Take(String),
    Write {
        path: String,
        text: String,
    },
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Diffstat {
    pub files: usize,
    pub insertions: usize,
    pub deletions: usize,
}

impl fmt::Display for Diffstat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, +{} -{}", text::count(self.files, "file"), self.insertions, self.deletions)
    }
}
