//! `cq edit`, `move`, `rm` and `approve`.

use std::process::ExitCode;

use clap::Args;

use super::add::{self, Keys};
use super::{Context, editor, output};
use crate::domain::task::State;
use crate::domain::text;
use crate::error::{Error, Result};

use crate::queue::tasks::{self, Position};
use crate::system::store::{Home, QueueFile};
use crate::views;

/// Change a task, by flags or in your editor
#[derive(Args)]
#[command(after_help = "Examples:\n  cq edit 3\n  cq edit 3 --model opus --set max_fixes=4")]
pub struct Edit {
    /// A task's id, or an unambiguous start of it
    id: String,
    #[command(flatten)]
    keys: Keys,
}

impl Edit {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        let (home, config) = cx.open()?;
        let (file, keys) = (home.find(&self.id)?, self.keys.entries()?);
        tasks::refuse_running(&file, "its text is fixed")?;
        let file = match keys.as_slice() {
            [] => {
                editor::edit(&home, &format!("{}.md", file.id.as_str()), &file.text()?, |text| {
                    tasks::rewrite(&home, &config, &file, text)
                })?
            }
            keys => tasks::set_keys(&home, &config, &file, keys)?,
        };
        cx.print(&views::tasks::one(&home, &config, &file)?, |task| format!("Saved {}", task.id))
    }
}

/// Change a task's place in the queue; by default it goes first
#[derive(Args)]
#[command(after_help = "Examples:\n  cq move 7\n  cq move 7 --before 3")]
pub struct Move {
    /// A task's id, or an unambiguous start of it
    id: String,
    /// Put it just before this task
    #[arg(long, value_name = "ID", group = "place")]
    before: Option<String>,
    /// Put it just behind this task, without depending on it
    #[arg(long, alias = "after", value_name = "ID", group = "place")]
    behind: Option<String>,
    /// Put it last
    #[arg(long, group = "place")]
    last: bool,
}

impl Move {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        let (home, config) = cx.open()?;
        let id = home.find(&self.id)?.id;
        let other = self
            .before
            .as_ref()
            .or(self.behind.as_ref())
            .map(|other| home.find(other))
            .transpose()?;
        let position = match &other {
            Some(other) if self.before.is_some() => Position::Before(&other.id),
            Some(other) => Position::After(&other.id),
            None if self.last => Position::Last,
            None => Position::First,
        };
        tasks::reorder(&home, &config, &id, &position)?;
        cx.print(&views::tasks::overview(&home, &config)?.tasks(), |tasks| {
            let place = tasks
                .iter()
                .filter(|task| task.state == State::Todo)
                .take_while(|task| task.id != id)
                .count();
            format!("{id} is now number {} in the queue", place + 1)
        })
    }
}

/// Take tasks out of the queue; their branches and logs stay
#[derive(Args)]
#[command(after_help = "Example:\n  cq rm 3 4")]
pub struct Rm {
    /// Ids, or unambiguous starts of them
    #[arg(required = true)]
    ids: Vec<String>,
}

impl Rm {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        let (home, config) = cx.open()?;
        let files = find_all(&home, &self.ids)?;
        files.iter().try_for_each(|file| tasks::refuse_running(file, "it cannot be removed"))?;
        let (mut removed, mut lines) = (Vec::new(), Vec::new());
        for file in &files {
            let task = views::tasks::one(&home, &config, file)?;
            let kept = tasks::remove(&home, file)?;
            let branch = task
                .branch
                .as_ref()
                .map(|branch| format!(", and its work on {branch}"))
                .unwrap_or_default();
            lines.push(text::plain(&format!(
                "Removed {}; its text is kept in {}{branch}",
                task.id,
                kept.display()
            )));
            removed.push(task);
        }
        for task in views::tasks::overview(&home, &config)?.tasks() {
            if let Some(parent) =
                files.iter().find(|file| task.after.iter().any(|name| name == file.id.as_str()))
            {
                output::warn(&format!(
                    "{} needs {}, and will wait; `cq edit {}`",
                    task.id,
                    parent.id,
                    task.id.argument()
                ));
            }
        }
        cx.print(&removed, |_| lines.join("\n"))
    }
}

/// Queue drafts
#[derive(Args)]
#[command(after_help = "Examples:\n  cq approve 5 6\n  cq approve --all")]
pub struct Approve {
    /// Ids, or unambiguous starts of them
    #[arg(required_unless_present = "all")]
    ids: Vec<String>,
    /// Every draft
    #[arg(long, conflicts_with = "ids")]
    all: bool,
}

impl Approve {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        let (home, config) = cx.open()?;
        let mut files =
            if self.all { home.list(State::Draft)?.tasks } else { find_all(&home, &self.ids)? };
        if files.is_empty() {
            return Err(Error::usage("there are no drafts"));
        }
        files.sort_by(|a, b| a.id.cmp(&b.id));
        files.iter().try_for_each(|file| tasks::approve(&home, &config, file).map(drop))?;
        let mut approved = views::tasks::overview(&home, &config)?.tasks();
        approved.retain(|task| files.binary_search_by(|file| file.id.cmp(&task.id)).is_ok());
        cx.print(&approved, |tasks| {
            tasks.iter().map(add::queued_line).collect::<Vec<_>>().join("\n")
        })
    }
}

/// Every name is resolved before anything is done to any.
pub fn find_all(home: &Home, names: &[String]) -> Result<Vec<QueueFile>> {
    let mut files: Vec<QueueFile> = Vec::new();
    for name in names {
        let file = home.find(name)?;
        if !files.contains(&file) {
            files.push(file);
        }
    }
    Ok(files)
}
