//! Finished changes: where each stands, and putting them on a base or on one another.

pub mod branch;
pub mod change_start;
pub mod clean_commits;
pub mod merge_set;
pub mod merge_verifier;
pub mod settle;
pub mod stack;
pub mod standing;
pub mod trial;
