//! cq runs a queue of coding tasks unattended. `docs/architecture.md` is the map of this crate;
//! its modules are layers, and imports point down only. The library is not a stable interface.

pub mod attempt;
pub mod changes;
pub mod cli;
pub mod commands;
pub mod domain;
pub mod engine;
pub mod error;
pub mod queue;
pub mod system;
pub mod views;
pub mod web;
pub mod workspace;
