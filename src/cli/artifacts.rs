//! `cq publish` and `cq artifacts`.

use std::path::PathBuf;
use std::process::{Command, ExitCode};

use clap::{Args, Subcommand};

use super::{Context, output};
use crate::domain::text;
use crate::error::Result;
use crate::queue::artifacts::{self, Artifact, Label};
use crate::queue::outbox::Outbox;
use crate::system::process;

/// Keep a copy of a file, such as a report or a chart, among the artifacts
///
/// Inside a task, the file is copied at once and listed when the task ends.
#[derive(Args)]
#[command(after_help = "Example:\n  cq publish --file audit.html --title \"Dependency audit\"")]
pub struct Publish {
    /// The file to keep
    #[arg(long, short)]
    file: PathBuf,
    /// What it is called in lists [default: the file's name]
    #[arg(long, allow_hyphen_values = true)]
    title: Option<String>,
    /// A sentence or two about it
    #[arg(long, allow_hyphen_values = true)]
    description: Option<String>,
}

impl Publish {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        let (home, content) = (cx.home()?, artifacts::source(&self.file)?);
        let (title, about) = (self.title.unwrap_or_default(), self.description.unwrap_or_default());
        let label = Label::new(&self.file, &title, &about);
        if let Some(outbox) = Outbox::of_run(&home) {
            outbox.publish(content, &label)?;
            return cx.print(&label, |label| {
                format!("Copied {}; it is published when this task ends", label.name)
            });
        }
        let occasion = chrono::Utc::now().to_rfc3339();
        cx.print(&artifacts::publish(&home, content, &label, None, &occasion)?, |artifact| {
            format!("Published {}", artifact.id)
        })
    }
}

/// List, open or delete the files that tasks have published
#[derive(Args)]
#[command(
    after_help = "Examples:\n  cq artifacts\n  cq artifacts open audit\n  cq artifacts rm audit"
)]
pub struct Artifacts {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Subcommand)]
enum Action {
    /// List them, newest first
    #[command(alias = "ls")]
    List,
    /// Print one's path and, on a terminal, open it if it is a document or a picture
    Open {
        /// Its id, or an unambiguous start of it
        id: String,
    },
    /// Delete them for good
    #[command(alias = "delete")]
    Rm {
        /// Ids, or unambiguous starts of them
        #[arg(required = true)]
        ids: Vec<String>,
    },
}

impl Artifacts {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        let home = cx.home()?;
        match self.action.unwrap_or(Action::List) {
            Action::List => cx.print(&artifacts::list(&home)?, |all| listing(all)),
            Action::Open { id } => {
                let artifact = artifacts::find(&home, &id)?;
                if output::is_interactive() && !cx.json && artifact.is_document() {
                    let opener = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };
                    if let Err(error) =
                        process::interactive(Command::new(opener).arg(&artifact.path))
                    {
                        output::warn(&format!("cannot open it: {error}"));
                    }
                }
                cx.print(&artifact, |artifact| text::plain(&artifact.path.to_string_lossy()))
            }
            Action::Rm { ids } => {
                let found = ids.iter().map(|id| artifacts::find(&home, id));
                let found = found.collect::<Result<Vec<_>>>()?;
                found.iter().try_for_each(|artifact| artifacts::delete(&home, artifact))?;
                cx.print(&found, |found| {
                    found.iter().map(|artifact| format!("Deleted {}\n", artifact.id)).collect()
                })
            }
        }
    }
}

fn listing(all: &[Artifact]) -> String {
    if all.is_empty() {
        return "There are no artifacts. A task keeps one with `cq publish --file PATH`.".into();
    }
    let row = |artifact: &Artifact| {
        [
            artifact.id.clone(),
            output::time(artifact.published_at),
            indicatif::HumanBytes(artifact.bytes).to_string(),
            artifact.label.title.clone(),
            artifact.task.as_ref().map(ToString::to_string).unwrap_or_default(),
            artifact.label.description.clone(),
        ]
    };
    output::table(["ID", "WHEN", "SIZE", "TITLE", "TASK", "DESCRIPTION"], all.iter().map(row))
}
