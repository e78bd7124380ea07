//! Each thing outside the process, with one owner.

pub mod process;
