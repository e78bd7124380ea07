//! The ids of git's objects, with a type for each so that a commit is never taken for a tree.

use std::fmt;
use std::ops::Deref;

use serde::{Deserialize, Serialize};

/// A commit or a tree: either names a whole set of files.
pub trait TreeIsh: Deref<Target = str> {}

macro_rules! object_id {
    ($name:ident) => {
        /// In hexadecimal, and never shortened.
        #[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(String);

        impl $name {
            pub fn new(hex: impl ToString) -> Self {
                Self(hex.to_string())
            }

            /// Enough of it for a person to read and paste.
            pub fn short(&self) -> &str {
                &self.0[..self.0.floor_char_boundary(10)]
            }
        }

        impl Deref for $name {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&self.0)
            }
        }

        impl TreeIsh for $name {}
    };
}

object_id!(CommitId);
object_id!(TreeId);
