//! What the command line and the page show, as data. Both read the same models.

pub mod activity;
pub mod logs;
pub mod pulse;
pub mod report;
pub mod review;
pub mod status;
pub mod tasks;
pub mod timeline;
pub mod usage;
