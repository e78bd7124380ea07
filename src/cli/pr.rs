//! `cq pr`.

use std::process::ExitCode;

use clap::Args;

use super::Context;
use crate::commands::pull_requests;
use crate::domain::text;
use crate::error::Result;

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
        let file = home.find(&self.id)?;
        let pull = super::check::interruptible(&home, |context| {
            pull_requests::open(context, &config, &file)
        })?;
        cx.print(&pull, |pull| text::plain(&pull.url))
    }
}
