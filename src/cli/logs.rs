//! `cq logs`.

use std::collections::HashMap;
use std::process::ExitCode;
use std::time::Duration;

use clap::Args;

use super::{Context, output};
use crate::domain::task::State;
use crate::error::Result;
use crate::views::logs::{self, Form};

/// Show what a task's agent and commands printed
#[derive(Args)]
#[command(after_help = "Examples:\n  cq logs 3 --follow\n  cq logs 3 --prompts")]
pub struct Logs {
    /// A task's id, or an unambiguous start of it
    id: String,
    /// Keep printing until the task ends
    #[arg(long, short)]
    follow: bool,
    /// The agent's output as it was printed, not as a conversation
    #[arg(long)]
    raw: bool,
    /// Each prompt as it was sent, too
    #[arg(long)]
    prompts: bool,
}

impl Logs {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        let home = cx.home()?;
        let id = home.find(&self.id)?.id;
        if cx.json {
            let described = |file: logs::LogFile| serde_json::json!({"name": file.name, "bytes": file.bytes, "path": file.path});
            return cx.print(
                &logs::list(&home, &id)?.into_iter().map(described).collect::<Vec<_>>(),
                |_| String::new(),
            );
        }
        let form = if self.raw { Form::Raw } else { Form::Conversation };
        let mut offsets: HashMap<String, u64> = HashMap::new();
        loop {
            let is_live = |state| matches!(state, State::Todo | State::Doing);
            let goes_on = self.follow
                && home.engine()?.is_some()
                && home.locate(&id)?.is_some_and(|file| is_live(file.state));
            for file in
                logs::list(&home, &id)?.into_iter().filter(|file| self.prompts || !file.is_prompt())
            {
                let offset = offsets.entry(file.name.clone()).or_default();
                if *offset == 0 && file.bytes > 0 {
                    output::result(
                        &console::style(format!("── {} ──", file.name)).bold().to_string(),
                    );
                }
                while *offset < file.bytes {
                    let (text, next) = file.read(*offset, form)?;
                    let end = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
                    if !output::stream(&format!("{text}{end}")) || next == *offset {
                        return Ok(ExitCode::SUCCESS);
                    }
                    *offset = next;
                }
            }
            if !goes_on {
                break;
            }
            std::thread::sleep(Duration::from_millis(100));
        }
        if offsets.values().all(|offset| *offset == 0) {
            output::progress(&format!(
                "{id} has printed nothing yet; `cq show {}` says where it stands.",
                id.argument()
            ));
        }
        Ok(ExitCode::SUCCESS)
    }
}
