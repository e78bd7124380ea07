//! `cq chat`.

use std::process::ExitCode;

use clap::Args;

use super::{Context, output};
use crate::commands::chat::{self, Chatted};
use crate::error::Result;

/// Carry a task's conversation on yourself; what is edited goes on its branch
#[derive(Args)]
#[command(after_help = "Example:\n  cq chat 3")]
pub struct Chat {
    /// A task's id, or an unambiguous start of it
    id: String,
}

impl Chat {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        let (home, config) = cx.open()?;
        let file = home.find(&self.id)?;
        let chat = chat::chat(&home, &config, &file, &mut output::progress)?;
        cx.print(&chat, chatted)?;
        Ok(ExitCode::from(u8::from(chat.exit_code != Some(0))))
    }
}

pub fn chatted(Chatted { id, branch, commit, .. }: &Chatted) -> String {
    match commit {
        None => format!("{branch} is as it was."),
        Some(commit) => format!(
            "{branch} is now at {}. `cq check {1}` checks it again, and so does `cq land {1}`.",
            commit.short(),
            id.argument()
        ),
    }
}
