//! Each thing outside the process, with one owner.

pub mod git;
pub mod host;
pub mod process;
