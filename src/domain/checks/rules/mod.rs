//! The diff rules. Each adds a mark wherever a person must read the change.

pub mod disabled;
pub mod inline;
pub mod narrowed;
pub mod removed;
pub mod secrets;
pub mod tampering;
