//! Each thing outside the process, with one owner.

pub mod host;
pub mod process;
