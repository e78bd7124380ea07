//! `cq diff`.

use std::process::ExitCode;

use clap::Args;
use console::Style;

use super::{Context, output};
use crate::domain::text;
use crate::domain::view;
use crate::error::Result;
use crate::views::review;

/// Show a task's own change, with flagged hunks first
#[derive(Args)]
#[command(after_help = "Examples:\n  cq diff 3\n  cq diff 3 --stat")]
pub struct Diff {
    /// A task's id, or an unambiguous start of it
    id: String,
    /// List only the files
    #[arg(long)]
    stat: bool,
}

impl Diff {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        let (home, config) = cx.open()?;
        cx.print(&review::diff(&home, &config, &home.find(&self.id)?)?, |diff| {
            let lines = if self.stat { stat(diff) } else { lines(diff) };
            let styled = lines.iter().map(|(style, line)| style.apply_to(line).to_string());
            styled.collect::<Vec<_>>().join("\n")
        })
    }
}

/// Plain text, and the style of all of it.
pub type Line = (Style, String);

pub fn stat(diff: &view::diff::Diff) -> Vec<Line> {
    let counts = diff.files.iter().map(|it| format!("+{} -{}", it.insertions, it.deletions));
    let width = counts.clone().map(|count| count.len()).max().unwrap_or(0);
    let lines = diff.files.iter().zip(counts).map(|(file, count)| match file.findings.first() {
        Some(found) => {
            (Style::new().yellow(), format!("{count:width$}  {} ({})", file.path, found.flag))
        }
        None => (Style::new(), format!("{count:width$}  {}", file.path)),
    });
    lines.collect()
}

pub fn lines(diff: &view::diff::Diff) -> Vec<Line> {
    let (mut lines, alert) = (Vec::new(), Style::new().yellow().bold());
    for file in &diff.files {
        lines.extend(file.findings.iter().map(|found| {
            let message = text::one_line(&found.message, 400);
            (alert.clone(), format!("! {}:{}: {message} ({})", file.path, found.line, found.flag))
        }));
        lines.extend(file.header.iter().map(|line| (Style::new().bold(), line.clone())));
        for hunk in &file.hunks {
            let header =
                if hunk.is_flagged { alert.clone().reverse() } else { Style::new().cyan() };
            lines.push((header, hunk.header.clone()));
            lines.extend(hunk.lines.iter().map(|line| (output::diff_style(line), line.clone())));
        }
        if file.lines_cut > 0 {
            lines.push((alert.clone(), format!("… {}", text::count(file.lines_cut, "more line"))));
        }
    }
    if diff.is_cut {
        let (start, tip) = (&diff.start[..12], &diff.tip[..12]);
        lines.push((alert, format!("Some of it is left out. For all: git diff {start} {tip}")));
    }
    lines
}
