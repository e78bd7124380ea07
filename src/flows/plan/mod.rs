//! Helping the user to write good tasks.

mod doubts;

pub use doubts::{doubts, doubts_in};
