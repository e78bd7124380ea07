//! What `cq review` shows of one task: the evidence, the hand-over, and then the change.

use std::time::Duration;

use console::Style;

use super::screen::Page;
use crate::cli::diff::{self, Line};
use crate::cli::output;
use crate::domain::config::Config;
use crate::domain::task::{State, TaskKind};
use crate::domain::text;
use crate::domain::view::TaskView;
use crate::system::store::Home;
use crate::views::review;

/// `place` is such as `2/7`.
pub fn of(home: &Home, config: &Config, task: &TaskView, place: &str) -> Page {
    let flags = task.flags_in_brackets();
    let (standing, title) = (task.label().to_uppercase(), text::one_line(&task.title, 200));
    let head = (output::tone(&standing).bold(), format!("{place}  {standing}{flags}  {title}"));
    let mut body = facts(task);
    let mut section = |title: &str, lines: Vec<Line>| {
        body.extend([(Style::new(), String::new()), (Style::new().underlined(), title.into())]);
        body.extend(lines);
    };
    let file = home.task_file(task.state, &task.id);
    if task.state == State::Draft {
        // A draft that was written by hand may have another extension.
        let file = home.locate(&task.id).ok().flatten().unwrap_or(file.clone());
        section("Task", lines(Style::new(), &file.text().unwrap_or_else(|why| why.to_string())));
    }
    if let Some(summary) = &task.summary {
        section("Hand-over", lines(Style::new(), summary));
    }
    if let Some(output) = &task.output {
        section("What failed", lines(Style::new().dim(), output));
    }
    match task.branch.as_ref().map(|_| review::diff(home, config, &file)) {
        Some(Ok(mut diff)) => {
            // Of git's heading, a reader needs only the name and what became of the file.
            let is_noise = |line: &String| {
                ["index ", "--- ", "+++ ", "diff "].iter().any(|start| line.starts_with(start))
            };
            for file in &mut diff.files {
                file.header.retain(|line| !is_noise(line));
                file.header.insert(0, format!("── {}", file.path));
            }
            if diff.files.len() > 1 {
                section("Files", diff::stat(&diff));
            }
            section("Change", diff::lines(&diff));
        }
        Some(Err(error)) => section("Change", lines(Style::new().red(), &error.with_remedy())),
        None => {}
    }
    Page { head, body, keys: keys(config, task), news: Vec::new(), top: 0 }
}

pub fn lines(style: Style, text: &str) -> Vec<Line> {
    text::plain(text).trim_end().lines().map(|line| (style.clone(), line.to_owned())).collect()
}

fn facts(task: &TaskView) -> Vec<Line> {
    let mut run = vec![task.id.to_string()];
    run.extend([&task.project, &task.provider, &task.model].into_iter().flatten().cloned());
    run.extend(task.parent.as_ref().map(|parent| format!("made by {parent}")));
    run.extend(task.seconds.map(|seconds| text::duration(Duration::from_secs_f64(seconds))));
    run.extend(task.fix_rounds.filter(|n| *n > 0).map(|n| text::count(n, "fix round")));
    run.extend(task.cost_usd.map(|usd| text::cost(Some(usd))));
    let mut facts = lines(Style::new().dim(), &run.join(" · "));
    if let (Some(branch), Some(base), Some(size)) = (&task.branch, &task.base, task.diffstat) {
        facts.extend(lines(Style::new().dim(), &format!("{branch} on {base} · {size}")));
    }
    facts.extend(task.pull_request.iter().flat_map(|pull| lines(Style::new().dim(), &pull.url)));
    facts.extend(lines(Style::new(), &task.evidence.join(" · ")));
    let waits = task.waiting.iter().map(|waiting| &waiting.detail);
    let cautions = task.reason.iter().chain(waits).chain(&task.notes);
    facts
        .extend(cautions.flat_map(|caution| lines(Style::new().yellow(), &format!("! {caution}"))));
    facts
}

fn keys(config: &Config, task: &TaskView) -> Vec<(char, &'static str)> {
    let (is_draft, has_branch) = (task.state == State::Draft, task.branch.is_some());
    let may_land =
        (task.state == State::Done || task.needs_check()) && has_branch && task.waiting.is_none();
    let provider = task.provider.as_ref().and_then(|name| config.providers.get(name));
    let has_session = provider.is_some_and(|provider| provider.kind.agent().keeps_sessions());
    let offered = [
        ('a', "approve", is_draft),
        ('e', "edit", is_draft),
        ('d', "remove", is_draft),
        ('v', "check again", task.needs_check()),
        ('l', "land", may_land),
        ('p', "pull request", may_land),
        ('r', "retry", !is_draft),
        ('d', "discard", !is_draft),
        ('o', "open", has_branch),
        ('c', "chat", !is_draft && has_session && task.kind == TaskKind::Change),
        ('s', "skip", true),
        ('q', "quit", true),
    ];
    offered.into_iter().filter(|(.., is_on)| *is_on).map(|(key, what, _)| (key, what)).collect()
}
