//! cq runs a queue of coding tasks unattended. `docs/architecture.md` is the map of this crate;
//! its modules are layers, and imports point down only. The library is not a stable interface.

pub mod cli;
pub mod domain;
pub mod error;
pub mod flows;
pub mod system;
pub mod web;
