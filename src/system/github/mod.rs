//! GitHub's REST API through octocrab, as blocking calls on one repository.

mod address;
mod checks;
mod client;
mod issues;
mod pulls;
mod reviews;

pub use address::Address;
pub use client::GitHub;
pub use pulls::{Proposal, Pull};
