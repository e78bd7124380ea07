//! `cq add`, and the flags for a task's keys that it shares with `cq edit`.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use chrono::{SecondsFormat, Utc};
use clap::Args;

use super::{Context, editor, init, output};
use crate::domain::config::Config;
use crate::domain::schedule::Reason;
use crate::domain::settings::{Entry, Setting, Value};
use crate::domain::task::{self, State, TaskKind};
use crate::domain::view::TaskView;
use crate::domain::{text, when};
use crate::error::{Context as _, Error, Result};
use crate::flows::board;
use crate::flows::tasks::{self, Added, NewTask};
use crate::system::host;
use crate::system::store::{Home, files};

/// Queue a task
///
/// The first task in a repository registers it, and detects its base, setup and test command.
#[derive(Args)]
#[command(after_help = "\
Examples:
  cq add \"Add GET /health returning 200\"
  cq add --file task.md --after 001
  cq add --kind script --cron \"0 7 * * 1-5\" \"npm audit\"")]
pub struct Add {
    /// What is to be done; `-` reads it from stdin, and nothing opens your editor
    text: Vec<String>,
    /// Read the task from a Markdown file
    #[arg(long, short, conflicts_with = "text")]
    file: Option<PathBuf>,
    /// Its id [default: the next number and its title]
    #[arg(long)]
    id: Option<String>,
    /// Keep it in draft/ until `cq approve`
    #[arg(long)]
    draft: bool,
    #[command(flatten)]
    keys: Keys,
}

#[derive(Args)]
pub struct Keys {
    /// A registered project [default: the repository you are in]
    #[arg(long)]
    project: Option<String>,
    /// change, answer or script
    #[arg(long)]
    kind: Option<TaskKind>,
    /// Tasks that must be done first; in one project, this one starts from their work
    #[arg(long, value_name = "IDS", value_delimiter = ',')]
    after: Vec<String>,
    /// Tasks that must end first, and whose results this one is given
    #[arg(long, value_name = "IDS", value_delimiter = ',')]
    inputs: Vec<String>,
    /// Its earliest start, such as 02:00 or "2027-01-05 14:30"
    #[arg(long, value_name = "TIME", group = "when")]
    at: Option<String>,
    /// Its earliest start from now, such as 90m
    #[arg(long = "in", value_name = "DURATION", group = "when")]
    delay: Option<String>,
    /// Let the daemon start it at once, without waiting for the night
    #[arg(long, group = "when")]
    now: bool,
    /// Repeat it on a crontab schedule, such as "0 3 * * 1"
    #[arg(long, value_name = "LINE", group = "when")]
    cron: Option<String>,
    /// The command that must pass, or "none"
    #[arg(long, value_name = "COMMAND")]
    verify: Option<String>,
    /// The agent that runs it
    #[arg(long)]
    provider: Option<String>,
    /// The model that the agent uses
    #[arg(long)]
    model: Option<String>,
    /// Any other key or setting; an empty value removes it
    #[arg(long, value_name = "KEY=VALUE", value_parser = task::parse_assignment)]
    set: Vec<Entry>,
}

impl Keys {
    pub fn entries(self) -> Result<Vec<Entry>> {
        let (now, zone) = (Utc::now(), host::zone());
        let at = match (self.at, self.delay) {
            (Some(at), _) => Some(
                when::parse_start(&at, now, zone)
                    .map_err(|why| Error::usage(format!("--at {why}")))?,
            ),
            (_, Some(delay)) => Some(
                now + std::time::Duration::read(&Value::Text(delay))
                    .map_err(|why| Error::usage(format!("--in {why}")))?,
            ),
            (None, None) => self.now.then_some(now),
        };
        let texts = [
            ("project", self.project),
            ("kind", self.kind.map(|kind| kind.to_string())),
            ("at", at.map(|at| at.with_timezone(&zone).to_rfc3339_opts(SecondsFormat::Secs, true))),
            ("cron", self.cron),
            ("verify", self.verify),
            ("provider", self.provider),
            ("model", self.model),
        ];
        let mut entries: Vec<Entry> =
            texts.into_iter().filter_map(|(key, text)| Some(Entry::text(key, text?))).collect();
        for (key, ids) in [("after", self.after), ("inputs", self.inputs)]
            .into_iter()
            .filter(|(_, ids)| !ids.is_empty())
        {
            let ids: Vec<&str> =
                ids.iter().map(|id| id.trim()).filter(|id| !id.is_empty()).collect();
            entries.push(if ids.is_empty() { Entry::text(key, "") } else { Entry::list(key, ids) });
        }
        entries.extend(self.set);
        Ok(entries)
    }
}

impl Add {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        let (home, config) = cx.open()?;
        let (keys, cwd) = (self.keys.entries()?, std::env::current_dir()?);
        let add = |text: &str| {
            let mut config = config.clone();
            let new = NewTask {
                text,
                keys: keys.clone(),
                id: self.id.as_deref(),
                is_draft: self.draft,
                cwd: Some(&cwd),
                origin: None,
            };
            tasks::add(&home, &mut config, new).map(|added| (added, config))
        };
        let (added, config) = match given_text(&self.text, self.file.as_deref())? {
            Some(text) => add(&text)?,
            None if output::is_interactive() => editor::edit(&home, "task.md", "", add)?,
            None => {
                return Err(Error::usage("no task was given").hint("cq add \"what is to be done\""));
            }
        };
        announce(cx, &home, &config, &added)
    }
}

/// Text from a command line's words, a file, or stdin for `-`.
pub fn given_text(words: &[String], file: Option<&Path>) -> Result<Option<String>> {
    let source: Box<dyn Read> =
        match (words, file) {
            ([], None) => return Ok(None),
            ([dash], _) if dash == "-" => Box::new(std::io::stdin()),
            (_, Some(path)) if path == Path::new("-") => Box::new(std::io::stdin()),
            (_, Some(path)) => Box::new(std::fs::File::open(path).map_err(|error| {
                Error::usage(format!("cannot read {}: {error}", path.display()))
            })?),
            (words, None) => Box::new(std::io::Cursor::new(words.join(" "))),
        };
    files::read_task(source)
        .map(Some)
        .context(|| file.map_or("the text".into(), |path| path.display().to_string()))
}

fn announce(cx: &Context, home: &Home, config: &Config, added: &Added) -> Result<ExitCode> {
    if let Some(registered) = &added.registered {
        output::progress(&init::describe(registered));
    }
    let task = board::task(home, config, &added.file)?;
    cx.print(&task, queued_line)?;
    if let Some(waiting) = task
        .waiting
        .as_ref()
        .filter(|waiting| waiting.reason.needs_a_person() || waiting.reason == Reason::Paused)
    {
        output::warn(&format!("it will wait: {}", waiting.detail));
    } else if let Some(name) = &task.provider {
        super::provider::warn_of_login(home, config, name)?;
    }
    if let Some(registered) = added.registered.as_ref().filter(|_| !cx.json) {
        init::offer_trial(home, config, registered)?;
    }
    Ok(ExitCode::SUCCESS)
}

pub fn queued_line(task: &TaskView) -> String {
    let project = task
        .project
        .as_ref()
        .map(|project| format!(" for {}", text::one_line(project, 100)))
        .unwrap_or_default();
    let start = task
        .waiting
        .as_ref()
        .filter(|waiting| waiting.reason == Reason::Time)
        .and_then(|waiting| waiting.until);
    match task.state {
        State::Draft => {
            format!("Drafted {}{project}; `cq approve {}` queues it", task.id, task.id.argument())
        }
        State::Recurring => {
            format!("Scheduled {}{project}; next at {}", task.id, super::list::firings(task))
        }
        _ => format!(
            "Queued {}{project}{}",
            task.id,
            start.map(|at| format!(", not before {}", output::time(at))).unwrap_or_default()
        ),
    }
}
