//! What cq does, written to read from top to bottom. The command line and the page both call these.

pub mod agent;
pub mod artifacts;
pub mod attempt;
pub mod board;
pub mod checkout;
pub mod config;
pub mod control;
pub mod demo;
pub mod logs;
pub mod notify;
pub mod plan;
pub mod projects;
pub mod providers;
pub mod pull_requests;
mod python;
pub mod recurring;
pub mod report;
pub mod review;
pub mod runner;
pub mod site;
pub mod slot;
pub mod stack;
pub mod status;
pub mod tasks;
pub mod usage;
pub mod verified;
