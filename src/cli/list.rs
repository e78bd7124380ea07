//! `cq list` and `cq show`.

use std::collections::{HashMap, HashSet};
use std::process::ExitCode;

use clap::Args;

use super::{Context, output};
use crate::changes::standing::Standings;
use crate::domain::task::State;
use crate::domain::task::Task;
use crate::domain::text;
use crate::domain::view::{TaskView, report};
use crate::error::Result;
use crate::queue::overview::Overview;
use crate::system::process::Relay;
use crate::views;

/// List the unfinished tasks in the order that they will run
#[derive(Args)]
#[command(after_help = "Examples:\n  cq list\n  cq list --all --json\n  cq list --tree")]
pub struct List {
    /// Finished tasks too
    #[arg(long, short)]
    all: bool,
    /// Draw each task under those that it waits for
    #[arg(long)]
    tree: bool,
    /// Only this project's tasks
    #[arg(long)]
    project: Option<String>,
}

impl List {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        let (home, config) = cx.open()?;
        let overview = views::tasks::overview(&home, &config)?;
        let mut tasks = overview.tasks();
        if self.all {
            tasks.extend(views::tasks::finished(
                &mut Standings::new(&home, &config),
                &State::FINISHED,
            )?);
        }
        if let Some(name) = &self.project {
            let project = config.project(name).map_err(crate::error::Error::usage)?;
            tasks.retain(|task| task.project.as_ref() == Some(&project.name));
        }
        warn_of_strangers(&overview);
        cx.print(&tasks, |tasks| match tasks.as_slice() {
            [] if self.all => "There are no tasks. Queue one with `cq add \"…\"`.".into(),
            [] => "Nothing is queued. `cq add \"…\"` queues a task, and `cq list --all` shows finished ones.".into(),
            tasks if self.tree => listing(tree(tasks)),
            tasks => listing(tasks.iter().map(|task| (String::new(), task)).collect()),
        })
    }
}

pub fn warn_of_strangers(overview: &Overview) {
    for path in overview.board.strangers.iter().take(5) {
        output::warn(&format!(
            "{} is passed over, since a task's file name ends in .md",
            text::one_line(&path.to_string_lossy(), 300)
        ));
    }
}

/// A row for each task, after the given start of its line, and then why those that wait do.
pub fn listing(rows: Vec<(String, &TaskView)>) -> String {
    let has_projects = rows.iter().any(|(_, task)| task.project != rows[0].1.project);
    let cells = |(lead, task): &(String, &TaskView)| {
        [
            format!("{lead}{}", task.id),
            task.label().into(),
            task.waiting
                .as_ref()
                .map(|waiting| waiting.reason.word())
                .or(task.clash.as_ref().map(|_| "clash"))
                .unwrap_or_default()
                .into(),
            task.project.clone().filter(|_| has_projects).unwrap_or_default(),
            task.group.clone().unwrap_or_default(),
            task.title.clone(),
        ]
    };
    let table = output::table(
        ["ID", "STATE", "WAITS", "PROJECT", "GROUP", "TITLE"],
        rows.iter().map(cells),
    );
    let reasons = waits(rows.iter().map(|(_, task)| *task));
    if reasons.is_empty() { table } else { format!("{table}\n\n{}", reasons.join("\n")) }
}

/// A line for each reason to wait, with the tasks that share it.
pub fn waits<'a>(tasks: impl IntoIterator<Item = &'a TaskView>) -> Vec<String> {
    let mut groups: Vec<(String, Vec<&TaskView>)> = Vec::new();
    let mut places: HashMap<String, usize> = HashMap::new();
    for task in tasks {
        let Some(why) = task.waiting.as_ref().map(output::waiting) else { continue };
        let place = *places.entry(why.clone()).or_insert(groups.len());
        groups.extend((place == groups.len()).then(|| (why, Vec::new())));
        groups[place].1.push(task);
    }
    let line = |(why, tasks): (String, Vec<&TaskView>)| match tasks.len() {
        1 => format!("{} waits ({why})", tasks[0].id),
        n => format!("{} and {} wait ({why})", tasks[0].id, text::count(n - 1, "other")),
    };
    groups.into_iter().map(line).collect()
}

/// Each task once, under the last of its parents; any other parents are named beside it.
pub fn tree(tasks: &[TaskView]) -> Vec<(String, &TaskView)> {
    const DEEPEST: usize = 24;
    let index: HashMap<&str, usize> =
        tasks.iter().enumerate().map(|(at, task)| (task.id.as_str(), at)).collect();
    let parents = |task: &TaskView| -> Vec<usize> {
        task.after
            .iter()
            .chain(&task.inputs)
            .filter_map(|name| index.get(name.as_str()).copied())
            .collect()
    };
    let mut children = vec![Vec::new(); tasks.len()];
    for (at, task) in tasks.iter().enumerate() {
        parents(task).into_iter().max().into_iter().for_each(|parent| children[parent].push(at));
    }
    let (mut rows, mut drawn) = (Vec::new(), HashSet::new());
    // Tasks on a cycle have no root, so they are drawn after the rest.
    let roots = (0..tasks.len()).filter(|at| parents(&tasks[*at]).is_empty()).chain(0..tasks.len());
    for root in roots {
        let mut pending = vec![(root, String::new(), "")];
        while let Some((at, indent, branch)) = pending.pop() {
            if !drawn.insert(at) {
                continue;
            }
            let mut others = parents(&tasks[at]);
            others.sort_unstable();
            others.pop();
            let also: String =
                others.iter().map(|other| format!("(+{}) ", tasks[*other].id)).collect();
            rows.push((format!("{indent}{branch}{also}"), &tasks[at]));
            let step = match branch {
                "├─ " => "│  ",
                "" => "",
                _ => "   ",
            };
            let below = if indent.chars().count() < 3 * DEEPEST {
                format!("{indent}{step}")
            } else {
                indent
            };
            let last = children[at].last();
            pending.extend(children[at].iter().rev().map(|child| {
                (*child, below.clone(), if Some(child) == last { "└─ " } else { "├─ " })
            }));
        }
    }
    rows
}

pub fn firings(task: &TaskView) -> String {
    task.next_firings.iter().map(|time| output::time(*time)).collect::<Vec<_>>().join(", ")
}

/// Show a task: how it ended or why it waits, and its text
#[derive(Args)]
#[command(after_help = "Example:\n  cq show 3 --json")]
pub struct Show {
    /// A task's id, or an unambiguous start of it
    id: String,
}

impl Show {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        let (home, config) = cx.open()?;
        let file = home.find(&self.id)?;
        cx.print(&views::tasks::one(&home, &config, &file)?, |task| {
            let mut blocks = vec![output::markdown(&report::task_section(task))];
            blocks.extend(
                task.waiting
                    .as_ref()
                    .map(|waiting| format!("It waits ({})", output::waiting(waiting))),
            );
            blocks.extend(
                (!task.next_firings.is_empty()).then(|| format!("Next at {}", firings(task))),
            );
            blocks.push(
                console::style(text::one_line(&file.path.to_string_lossy(), 1000))
                    .dim()
                    .to_string(),
            );
            // Its `env` may hold a secret, which is not for another task's run.
            let for_reader = |text: String| match Relay::is_answering() {
                true => Task::parse(&text).ok().map(|task| task.body),
                false => Some(text),
            };
            blocks.extend(file.text().ok().and_then(for_reader).map(|text| text::plain(&text)));
            blocks.join("\n\n")
        })
    }
}
