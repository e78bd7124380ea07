//! `cq land`, `discard`, `retry` and `chat`.

use std::process::ExitCode;

use clap::Args;

use super::edit::find_all;
use super::{Context, output};
use crate::domain::config::Config;
use crate::domain::event;
use crate::domain::task::{State, TaskId};
use crate::domain::text;
use crate::domain::view::TaskView;
use crate::error::{Error, Result};
use crate::flows::board::{self, Overview};
use crate::flows::review::{self, Chatted, Landing, Selection};
use crate::system::process::{self, Stop};
use crate::system::store::{Home, QueueFile};

/// Verify finished changes on their base as it is now, and move the base to them
///
/// Your uncommitted work is left alone. Exits 1 if something that you asked for did not land.
#[derive(Args)]
#[command(after_help = "Examples:\n  cq land 3 4\n  cq land --all")]
pub struct Land {
    /// Ids, or unambiguous starts of them
    #[arg(required_unless_present = "all")]
    ids: Vec<String>,
    /// Every task that passed; one that needs review lands only by its id
    #[arg(long, conflicts_with = "ids")]
    all: bool,
}

impl Land {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        let (home, config) = cx.open()?;
        let ids = find_all(&home, &self.ids)?.into_iter().map(|file| file.id).collect();
        let selection = if self.all { Selection::All } else { Selection::Ids(ids) };
        let stop = Stop::default();
        let interrupt = stop.clone();
        process::on_interrupt(move || interrupt.request())?;
        let landing = review::land(&home, &config, selection, &stop, &mut output::progress)?;
        if !cx.json && !landing.is_complete && landing.moved.is_empty() {
            return Err(Error::failed(format!("nothing landed\n{}", landed(&landing))));
        }
        cx.print(&landing, landed)?;
        Ok(ExitCode::from(u8::from(!landing.is_complete)))
    }
}

pub fn landed(landing: &Landing) -> String {
    let mut lines = Vec::new();
    for moved in &landing.moved {
        let (branch, project, to) = (&moved.branch, &moved.project, &moved.to[..7]);
        lines.push(format!("Landed {} on {branch} of {project}, now at {to}", names(&moved.tasks)));
        lines.extend(moved.notes.iter().map(|note| format!("  Note: {note}")));
        lines.push(format!("  To undo: {}", moved.undo));
    }
    lines.extend(landing.already.iter().map(|id| format!("{id} has landed already")));
    for alike in landing.left_out.chunk_by(|a, b| a.message == b.message) {
        let (refused, ids) = (&alike[0], Vec::from_iter(alike.iter().map(|one| one.id.clone())));
        lines.push(format!("Left out {}: {}", names(&ids), refused.message));
        let detail = refused.detail.iter().flat_map(|detail| detail.lines());
        lines.extend(detail.map(|line| format!("    {line}")));
    }
    if lines.is_empty() {
        "Nothing is ready to land.".into()
    } else {
        text::plain(&lines.join("\n"))
    }
}

fn names(ids: &[TaskId]) -> String {
    ids.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
}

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
    let task = board::task(home, config, &review::discard(home, config, file)?)?;
    let kept = task.branch.as_ref().map(|branch| format!("; its work stays on {branch}"));
    let (id, kept, argument) = (&task.id, kept.unwrap_or_default(), task.id.argument());
    let mut lines = vec![format!("Discarded {id}{kept}. `cq retry {argument}` brings it back.")];
    let mut others = board::finished(home, config, &[State::Done])?;
    others.retain(|other| other.waiting.is_some());
    others.extend(Overview::read(home, config)?.tasks());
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
    let mut rivals = Vec::new();
    for clash in review::trial::clashes(home)?.into_iter().filter(|clash| clash.id == file.id) {
        rivals.extend(clash.with);
    }
    rivals.retain(|id| home.task_file(State::Done, id).path.exists());
    let task = board::task(home, config, &review::retry(home, config, file, asked)?)?;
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

/// With `--json`, one id gives a task and several an array.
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
    match (tasks.as_slice(), names.len()) {
        ([task], 1) => cx.print(task, |_| String::new()),
        _ => cx.print(&tasks, |_| String::new()),
    }
}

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
        let chat = review::chat(&home, &config, &file, &mut output::progress)?;
        cx.print(&chat, |chat| chatted(chat, file.state))?;
        Ok(ExitCode::from(u8::from(chat.exit_code != Some(0))))
    }
}

pub fn chatted(Chatted { id, branch, commit, .. }: &Chatted, state: State) -> String {
    let command = if state == State::Done { "land" } else { "retry" };
    match commit {
        None => format!("{branch} is as it was."),
        Some(commit) => format!(
            "{branch} is now at {}, which `cq {command} {}` will verify.",
            &commit[..7],
            id.argument()
        ),
    }
}
