//! `cq discard` and `cq retry`.

use std::process::ExitCode;

use clap::Args;

use super::edit::find_all;
use super::land::names;
use super::{Context, output};
use crate::changes::standing::Standings;
use crate::commands::send_back;
use crate::domain::config::Config;
use crate::domain::event;
use crate::domain::task::{State, TaskId};
use crate::domain::text;
use crate::domain::view::TaskView;
use crate::error::Result;
use crate::system::store::{Home, QueueFile};
use crate::views;

/// Reject finished tasks; their branches stay until `cq gc`
#[derive(Args)]
#[command(after_help = "Example:\n  cq discard 3")]
pub struct Discard {
    /// Ids, or unambiguous starts of them
    #[arg(required = true)]
    ids: Vec<String>,
}

impl Discard {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        each(cx, &self.ids, discard)
    }
}

/// Gives the task as it now stands, and what to tell the user.
pub fn discard(home: &Home, config: &Config, file: &QueueFile) -> Result<(TaskView, String)> {
    let task = views::tasks::one(home, config, &send_back::discard(home, config, file)?)?;
    let kept = task.branch.as_ref().map(|branch| format!("; its work stays on {branch}"));
    let (id, kept, argument) = (&task.id, kept.unwrap_or_default(), task.id.argument());
    let mut lines = vec![format!("Discarded {id}{kept}. `cq retry {argument}` brings it back.")];
    let mut others = views::tasks::finished(&mut Standings::new(home, config), &[State::Done])?;
    others.retain(|other| other.waiting.is_some());
    others.extend(views::tasks::overview(home, config)?.tasks());
    let mut held = vec![id.clone()];
    let needs = |other: &TaskView, held: &[TaskId]| {
        held.iter().any(|id| other.after.iter().any(|name| name == id.as_str()))
    };
    while let Some(at) = others.iter().position(|other| needs(other, &held)) {
        held.push(others.remove(at).id);
    }
    lines.extend((held.len() > 1).then(|| format!("  Held until then: {}", names(&held[1..]))));
    let pull_request = task.pull_request.as_ref();
    lines.extend(
        pull_request.map(|pull| format!("  Its pull request is left as it is: {}", pull.url)),
    );
    Ok((task, text::plain(&lines.join("\n"))))
}

/// Send finished tasks back to the agent, on the same branch and in the same conversation
///
/// The work is first brought onto the base as it then is, and the agent resolves any conflict.
#[derive(Args)]
#[command(
    after_help = "Examples:\n  cq retry 3 --note \"Use the existing helper\"\n  cq retry 3 --fresh"
)]
pub struct Retry {
    /// Ids, or unambiguous starts of them
    #[arg(required = true)]
    ids: Vec<String>,
    /// What the agent should do differently, or the answer to its question
    #[arg(long, short = 'm', value_name = "TEXT", allow_hyphen_values = true)]
    note: Option<String>,
    /// Start over, keeping the old work under refs/cq/saved/ until `cq gc`
    #[arg(long)]
    fresh: bool,
}

impl Retry {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        let asked = event::Retry { note: self.note, fresh: self.fresh };
        each(cx, &self.ids, |home, config, file| retry(home, config, file, asked.clone()))
    }
}

pub fn retry(
    home: &Home,
    config: &Config,
    file: &QueueFile,
    asked: event::Retry,
) -> Result<(TaskView, String)> {
    let (is_fresh, argument) = (asked.fresh, file.id.argument());
    let rivals =
        views::tasks::one(home, config, file)?.clash.map(|clash| clash.with).unwrap_or_default();
    let task = views::tasks::one(home, config, &send_back::retry(home, config, file, asked)?)?;
    let how = if is_fresh { "to start over" } else { "again" };
    let mut lines = vec![format!("Queued {} {how}. `cq run {argument}` starts it now.", task.id)];
    if let Some(branch) = task.branch.as_ref().filter(|_| is_fresh) {
        lines.push(format!("  Its old work is kept under refs/cq/saved/{branch}/"));
    }
    if !rivals.is_empty() {
        lines.push(format!("  Land {} before it runs, or it will clash again.", names(&rivals)));
    }
    lines.extend(task.waiting.as_ref().map(|why| format!("  It waits ({})", output::waiting(why))));
    Ok((task, text::plain(&lines.join("\n"))))
}

fn each(
    cx: &Context,
    names: &[String],
    act: impl Fn(&Home, &Config, &QueueFile) -> Result<(TaskView, String)>,
) -> Result<ExitCode> {
    let (home, config) = cx.open()?;
    let mut tasks = Vec::new();
    for file in find_all(&home, names)? {
        let (task, told) = act(&home, &config, &file)?;
        output::result(if cx.json { "" } else { &told });
        tasks.push(task);
    }
    cx.print_tasks_as_json(&tasks, names.len())
}
