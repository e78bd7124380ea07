//! `cq report` and `cq open`.

use std::process::ExitCode;

use clap::Args;

use super::{Context, output};
use crate::error::Result;
use crate::system::host;
use crate::views::report;

/// Show the last night's report
#[derive(Args)]
#[command(after_help = "Examples:\n  cq report\n  cq report 20270105 --json")]
pub struct Report {
    /// An earlier night, by the start of its stamp, such as 20270105
    night: Option<String>,
}

impl Report {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        let (home, config) = cx.open()?;
        cx.print(&report::read(&home, &config, self.night.as_deref())?, |report| {
            output::markdown(&report.markdown(host::zone()))
        })
    }
}

/// Check a task's branch out, and print the folder
#[derive(Args)]
#[command(after_help = "Example:\n  cd \"$(cq open 3)\"")]
pub struct Open {
    /// A task's id, or an unambiguous start of it
    id: String,
}

impl Open {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        let (home, config) = cx.open()?;
        let file = home.find(&self.id)?;
        let path =
            crate::commands::open::open(&home, &config, &file)?.to_string_lossy().into_owned();
        cx.print(&serde_json::json!({"id": file.id, "path": path}), |_| path.clone())
    }
}
