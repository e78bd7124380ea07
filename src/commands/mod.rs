//! What the user can ask for. The command line and the dashboard both call these.

pub mod allow;
pub mod baseline;
pub mod cancel;
pub mod chat;
pub mod check;
pub mod command_line;
pub mod config;
pub mod demo;
pub mod doctor;
pub mod gc;
pub mod import;
pub mod land;
pub mod night;
pub mod open;
pub mod plan;
pub mod providers;
pub mod pull_requests;
pub mod send_back;
pub mod service;
