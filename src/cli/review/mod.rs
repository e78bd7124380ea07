//! `cq review`: one task at a time, and one key for each thing to do with it.
//!
//! Actions run on the ordinary screen, so what they print, such as how to undo a landing, stays.

mod page;
mod screen;

use std::io::IsTerminal;
use std::process::{Command, ExitCode};
use std::time::{Duration, Instant};

use clap::Args;
use console::{Key, Style};

use self::screen::Screen;
use super::{Context, chat, editor, land, output, send_back};
use crate::changes::merge_verifier::MergeContext;
use crate::commands::check::Checker;
use crate::commands::land::Selection;
use crate::commands::pull_requests;
use crate::commands::{self, open};
use crate::domain::config::Config;
use crate::domain::event::Retry;
use crate::domain::task::{State, TaskId};
use crate::domain::text;
use crate::domain::view::TaskView;
use crate::error::{Error, Result};
use crate::queue::tasks;
use crate::system::process::{self, Stop};
use crate::system::store::Home;
use crate::views::{self, review};

/// Go through what awaits you, with a key each to land, retry or discard
///
/// Failed and blocked tasks come first, then those to review, passes and drafts. The left arrow
/// goes back. Without a terminal, they are listed with the command for each.
#[derive(Args)]
#[command(after_help = "Examples:\n  cq review\n  cq review 3")]
pub struct Review {
    /// The task to start at
    id: Option<String>,
}

impl Review {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        let (home, config) = cx.open()?;
        let tasks = review::awaiting(&home, &config)?;
        let first = self.id.map(|name| home.find(&name)).transpose()?.map(|file| {
            tasks.iter().position(|task| task.id == file.id).ok_or_else(|| {
                Error::usage(format!("{} does not await you", file.id))
                    .hint(format!("cq show {}", file.id.argument()))
            })
        });
        let first = first.transpose()?.unwrap_or(0);
        let has_terminal = output::is_interactive() && std::io::stdout().is_terminal();
        if cx.json || tasks.is_empty() || !has_terminal {
            return cx.print(&tasks, |tasks| listing(tasks));
        }
        let left = go_through(&home, &config, tasks, first)?;
        output::result(&match left {
            0 => "Nothing more awaits you.".into(),
            left => format!("{} left; `cq review` carries on.", text::count(left, "task")),
        });
        Ok(ExitCode::SUCCESS)
    }
}

fn listing(tasks: &[TaskView]) -> String {
    if tasks.is_empty() {
        return "Nothing awaits you.".into();
    }
    let cells = |task: &TaskView| {
        let next = task.next_command().unwrap_or_default();
        [task.id.to_string(), task.label().into(), text::one_line(&task.title, 50), next]
    };
    let mut lines = vec![output::table(["ID", "STATE", "TITLE", "NEXT"], tasks.iter().map(cells))];
    for task in tasks {
        let why_unchecked = task.reason.iter().filter(|_| task.outcome.is_none());
        let cautions = task
            .waiting
            .iter()
            .map(|waiting| &waiting.detail)
            .chain(why_unchecked)
            .chain(&task.notes);
        lines.extend(
            cautions.map(|caution| format!("{}: {}", task.id, text::one_line(caution, 400))),
        );
    }
    lines.join("\n")
}

/// Gives how many tasks still await the user.
fn go_through(
    home: &Home,
    config: &Config,
    mut tasks: Vec<TaskView>,
    first: usize,
) -> Result<usize> {
    let order: Vec<TaskId> = tasks.iter().map(|task| task.id.clone()).collect();
    let (mut at, mut news, mut screen) = (first, Vec::new(), None);
    while let Some(id) = order.get(at) {
        let Some(task) = tasks.iter().find(|task| task.id == *id) else {
            at += 1;
            continue;
        };
        let mut page = page::of(home, config, task, &format!("{}/{}", at + 1, order.len()));
        page.news = std::mem::take(&mut news);
        let key = loop {
            match screen.get_or_insert_with(Screen::enter).show(&mut page)? {
                Key::CtrlC | Key::Char('\x04') => break 'q',
                Key::ArrowRight | Key::Char('n') => break 's',
                Key::ArrowLeft => break '<',
                Key::Char(key) if page.keys.iter().any(|(offered, _)| *offered == key) => {
                    break key;
                }
                _ => {}
            }
        };
        match key {
            'q' => break,
            's' => at += 1,
            '<' => {
                let awaits = |id: &TaskId| tasks.iter().any(|task| task.id == *id);
                at = order[..at].iter().rposition(awaits).unwrap_or(at);
            }
            key => {
                screen = None;
                let started = Instant::now();
                let (style, told) = match act(home, config, &task.id, key) {
                    Ok(told) => (Style::new().green(), told),
                    Err(error) => (Style::new().red(), text::plain(&error.with_remedy())),
                };
                output::result(&told);
                news = page::lines(style, &told);
                // A key pressed while waiting must not decide a task that has yet to be seen.
                if started.elapsed() > Duration::from_secs(1) && matches!(key, 'l' | 'p' | 'v') {
                    process::drop_typed_keys();
                }
                let is_published = |task: &TaskView| key == 'p' && task.pull_request.is_some();
                tasks = review::awaiting(home, config)?;
                at += usize::from(tasks.iter().any(|task| task.id == *id && is_published(task)));
            }
        }
    }
    Ok(tasks.len())
}

/// Does what `key` stands for, and gives what to tell the user.
fn act(home: &Home, config: &Config, id: &TaskId, key: char) -> Result<String> {
    let file = &home.find(id.as_str())?;
    let context = &MergeContext { home, stop: &Stop::default(), progress: &output::progress };
    Ok(match key {
        'a' => tasks::approve(home, config, file).map(|_| format!("Queued {id}"))?,
        'e' => {
            let save = |text: &str| tasks::rewrite(home, config, file, text);
            editor::edit(home, &format!("{}.md", id.as_str()), &file.text()?, save)?;
            format!("Saved {id}")
        }
        'd' if file.state == State::Draft => {
            format!("Removed {id}; its text is kept in {}", tasks::remove(home, file)?.display())
        }
        'd' => send_back::discard(home, config, file)?.1,
        'l' => {
            let landing = commands::land::land(context, config, &Selection::only(id.clone()))?;
            let told = land::landed(&landing);
            if landing.is_complete { told } else { return Err(Error::failed(told)) }
        }
        'v' => {
            let checked = Checker::new(context, config).check_file(file)?;
            format!(
                "{id} was checked again: {}",
                views::tasks::one(home, config, &checked)?.label().to_uppercase()
            )
        }
        'p' => {
            output::progress(&format!("Publishing {id}…"));
            text::plain(&format!("{id}: {}", pull_requests::open(context, config, file)?.url))
        }
        'r' => {
            output::stream(&format!("A note for {id} (Enter for none, Ctrl-D to go back):\n> "));
            let mut note = String::new();
            if std::io::stdin().read_line(&mut note)? == 0 {
                output::stream("\n");
                return Ok(String::new());
            }
            let asked = Retry { note: Some(note.trim().into()), fresh: false };
            send_back::retry(home, config, file, asked)?.1
        }
        'o' => {
            let dir = open::open(home, config, file)?;
            let place = text::plain(&dir.to_string_lossy());
            output::progress(&format!("A shell in {place}\nCommit any edits; `exit` comes back."));
            let shell = std::env::var_os("SHELL").filter(|shell| !shell.is_empty());
            process::interactive(
                Command::new(shell.unwrap_or("/bin/sh".into())).current_dir(&dir),
            )?;
            format!("{id} is checked out in {place}")
        }
        'c' => chat::chatted(&commands::chat::chat(home, config, file, &mut output::progress)?),
        other => unreachable!("no page offers `{other}`"),
    })
}
