//! `cq night` and `cq run`, and the commands that steer a running engine.

use std::process::ExitCode;

use chrono::Utc;
use clap::Args;

use super::live::Display;
use super::{Context, list, output};
use crate::domain::config::Config;
use crate::domain::task::State;
use crate::domain::text;
use crate::error::{Error, Result};
use crate::flows::board::{self, Overview};
use crate::flows::control::{self, Request};
use crate::flows::recurring;
use crate::flows::runner::{Engine, Plan, Summary};
use crate::system::process;
use crate::system::store::Home;

/// Work through the queue, then write the report
///
/// Exits 0 if all went well, 1 if a task failed, 2 on bad usage or config, 3 if due work is left,
/// and 4 if another night is running. The first Ctrl-C commits and requeues; a second stops at once.
#[derive(Args)]
#[command(after_help = "Examples:\n  cq night\n  cq night --dry-run")]
pub struct Night {
    /// Show what would run and what would wait, and do nothing
    #[arg(long, short = 'n')]
    dry_run: bool,
}

impl Night {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        let (home, config) = cx.open()?;
        if self.dry_run {
            return dry_run(cx, &home, &config);
        }
        let summary = work(&home, config, Request::Night { from: Utc::now() })?;
        conclude(cx, &home, &summary)
    }
}

fn dry_run(cx: &Context, home: &Home, config: &Config) -> Result<ExitCode> {
    let overview = Overview::read(home, config)?;
    list::warn_of_strangers(&overview);
    let mut tasks = overview.tasks();
    tasks.retain(|task| task.state == State::Todo);
    let mut firing = Vec::new();
    for entry in overview.board.entries.iter().filter(|entry| entry.file.state == State::Recurring)
    {
        let is_enabled =
            entry.item.resolved.as_ref().is_ok_and(|resolved| resolved.task.keys.enabled);
        firing.extend(
            recurring::due(home, entry, Utc::now())?
                .filter(|_| is_enabled)
                .map(|_| format!("{} is due, and would fire", entry.file.id)),
        );
    }
    cx.print(&tasks, |tasks| {
        let ready = tasks.iter().filter(|task| task.waiting.is_none()).count();
        let mut blocks = Vec::from_iter(
            (!tasks.is_empty())
                .then(|| list::listing(tasks.iter().map(|task| (String::new(), task)).collect())),
        );
        blocks.extend((!firing.is_empty()).then(|| firing.join("\n")));
        blocks.push(format!(
            "{} ready to run, {} waiting. Nothing was started.",
            text::count(ready, "task"),
            tasks.len() - ready
        ));
        blocks.join("\n\n")
    })
}

/// Run tasks now, whatever their place, start time or red base
#[derive(Args)]
#[command(after_help = "Example:\n  cq run 3")]
pub struct Run {
    /// A task's id, or an unambiguous start of it
    id: String,
}

impl Run {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        let (home, config) = cx.open()?;
        let summary = work(
            &home,
            config,
            Request::Run { id: control::runnable(&home, &home.find(&self.id)?)? },
        )?;
        conclude(cx, &home, &summary)
    }
}

/// Becomes the engine, before any thread is started.
pub fn start_engine(home: &Home, is_daemon: bool) -> Result<Engine> {
    process::adopt_search_path(&home.search_path(None)?);
    let engine = Engine::start(home, is_daemon)?;
    engine.catch_signals()?;
    Ok(engine)
}

pub fn work(home: &Home, config: Config, request: Request) -> Result<Summary> {
    let engine = start_engine(home, false)?;
    let display = Display::new();
    engine.run(Plan::new(config, request), &mut |progress| display.show(progress))
}

fn conclude(cx: &Context, home: &Home, summary: &Summary) -> Result<ExitCode> {
    let nothing = serde_json::json!({"tasks": [], "cost_usd": null, "integration": []});
    match &summary.report {
        None if summary.is_short => cx.print(&nothing, |_| String::new())?,
        None => {
            cx.print(&nothing, |_| "Nothing to do. Queue a task with `cq add \"…\"`.".into())?
        }
        Some(report) => cx.print(report, |report| {
            let mut lines = list::waits(&report.tasks);
            lines.truncate(10);
            lines.push(report.headline());
            lines.push(format!(
                "Read the report with `cq report`, or in {}",
                home.report_file(&report.night).display()
            ));
            lines.join("\n")
        })?,
    };
    Ok(ExitCode::from(if summary.has_failures {
        1
    } else if summary.is_short {
        3
    } else {
        0
    }))
}

/// Stop a running or queued task; its work stays on its branch
#[derive(Args)]
#[command(after_help = "Example:\n  cq cancel 3")]
pub struct Cancel {
    /// A task's id, or an unambiguous start of it [default: the one that is running]
    id: Option<String>,
}

impl Cancel {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        let (home, config) = cx.open()?;
        let file = match (&self.id, home.list(State::Doing)?.tasks.as_slice()) {
            (Some(id), _) => home.find(id)?,
            (None, [only]) => only.clone(),
            (None, running) => {
                return Err(Error::usage(format!(
                    "{} are running, so say which task",
                    running.len()
                ))
                .hint("cq status"));
            }
        };
        cx.print(&board::task(&home, &config, &control::cancel(&home, &file)?)?, |task| {
            format!(
                "Canceled {}{}",
                task.id,
                task.branch
                    .as_ref()
                    .map(|branch| format!("; its work is on {branch}"))
                    .unwrap_or_default()
            )
        })
    }
}

/// Start nothing new until `cq resume`; running tasks finish
#[derive(Args)]
#[command(after_help = "Example:\n  cq pause")]
pub struct Pause;

impl Pause {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        control::pause(&cx.home()?)?;
        cx.print(&serde_json::json!({"paused": true}), |_| {
            "Paused. Running tasks finish; `cq resume` lets others start.".into()
        })
    }
}

/// Let tasks start again after `cq pause`
#[derive(Args)]
#[command(after_help = "Example:\n  cq resume")]
pub struct Resume;

impl Resume {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        let home = cx.home()?;
        control::resume(&home)?;
        if home.engine()?.is_none() {
            output::progress("No night is running; `cq night` starts one.");
        }
        cx.print(&serde_json::json!({"paused": false}), |_| "Resumed.".into())
    }
}
