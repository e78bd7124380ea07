//! `cq notify`.

use std::process::ExitCode;

use clap::Args;

use super::{Context, output};
use crate::domain::channel::Message;
use crate::error::{Error, Result};
use crate::queue::notify::{self, Delivery};
use crate::queue::outbox::Outbox;

/// Send a message to every notification channel
///
/// Exits 1 if no channel took the message and none will be tried again.
#[derive(Args)]
#[command(after_help = "Example:\n  cq notify --title \"Backup\" --message \"It is done\"")]
pub struct Notify {
    /// The heading
    #[arg(long, allow_hyphen_values = true, required_unless_present = "message")]
    title: Option<String>,
    /// The text
    #[arg(long, short, allow_hyphen_values = true)]
    message: Option<String>,
    /// A link to open from the notification
    #[arg(long)]
    url: Option<String>,
}

impl Notify {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        let message = Message {
            title: self.title.unwrap_or_default(),
            message: self.message.unwrap_or_default(),
            url: self.url,
        };
        let (home, config) = cx.open()?;
        if let Some(outbox) = Outbox::of_run(&home) {
            outbox.notify(&message)?;
            if config.channels.is_empty() {
                output::warn("no notification channel is configured, so nobody will see it");
            }
            return cx.print(&message, |_| "It is sent when this task ends".into());
        }
        if config.channels.is_empty() {
            return Err(Error::usage("no notification channel is configured")
                .hint("add one under [[channels]] with `cq config edit`"));
        }
        let deliveries = notify::send(&home, &config, &message)?;
        for Delivery { problem, is_kept, .. } in &deliveries {
            let retry =
                if *is_kept { "; a night or the daemon will retry for 24 hours" } else { "" };
            problem.iter().for_each(|problem| output::warn(&format!("{problem}{retry}")));
        }
        cx.print(&deliveries, |deliveries| {
            let reached = deliveries.iter().filter(|one| one.problem.is_none());
            reached.map(|one| format!("Sent to {}\n", one.channel)).collect()
        })?;
        let is_lost = deliveries.iter().all(|one| one.problem.is_some() && !one.is_kept);
        Ok(ExitCode::from(u8::from(is_lost)))
    }
}
