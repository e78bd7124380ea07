//! `cq pr`.

use std::process::ExitCode;

use clap::Args;

use super::Context;
use crate::domain::text;
use crate::error::Result;
use crate::flows::pull_requests;

/// Push a finished task's branch, and open or update its pull request
#[derive(Args)]
#[command(after_help = "Example:\n  cq pr 3\n\n\
    The unlanded tasks that it is built on get their pull requests first.")]
pub struct Pr {
    /// A task's id, or an unambiguous start of it
    id: String,
}

impl Pr {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        let (home, config) = cx.open()?;
        let pull = pull_requests::open(&home, &config, &home.find(&self.id)?)?;
        cx.print(&pull, |pull| text::plain(&pull.url))
    }
}
