//! Writing to the terminal. Text from users and agents is made plain before it is styled.

use std::io::{IsTerminal, Write};

use console::{Alignment, Style, Term, measure_text_width, pad_str, style, truncate_str};
use pulldown_cmark::{Event, Parser, Tag, TagEnd};

use crate::domain::schedule::Waiting;
use crate::domain::{Time, text, when};
use crate::error::{Error, Result};
use crate::system::host;

/// Writes to stdout, and says whether anything still reads it.
pub fn stream(text: &str) -> bool {
    let mut stdout = std::io::stdout().lock();
    stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()).is_ok()
}

pub fn result(text: &str) {
    if !text.is_empty() {
        stream(&format!("{}\n", text.trim_end_matches('\n')));
    }
}

/// A night goes on after its terminal has closed, so a failed write is no error.
pub fn progress(text: &str) {
    std::io::stderr().write_all(format!("{}\n", text::plain(text)).as_bytes()).ok();
}

pub fn warn(message: &str) {
    labelled(Style::new().yellow(), "warning", message);
}

pub fn error(error: &Error) {
    labelled(Style::new().red(), "error", &error.message);
    if let Some(hint) = &error.hint {
        labelled(Style::new().cyan(), "hint", hint);
    }
}

fn labelled(colour: Style, label: &str, message: &str) {
    let line = format!(
        "{} {}\n",
        colour.bold().for_stderr().apply_to(format!("{label}:")),
        text::plain(message)
    );
    std::io::stderr().write_all(line.as_bytes()).ok();
}

/// Whether a person is there to answer.
pub fn is_interactive() -> bool {
    std::io::stdin().is_terminal() && std::io::stderr().is_terminal()
}

/// Asks a question to which Enter means yes.
pub fn confirm(question: &str) -> Result<bool> {
    write!(std::io::stderr(), "{question} [Y/n] ")?;
    let mut answer = String::new();
    let has_answered = std::io::stdin().read_line(&mut answer)? > 0;
    Ok(has_answered && matches!(answer.trim().to_lowercase().as_str(), "" | "y" | "yes"))
}

/// The colour of a word such as `pass` or `FAIL`.
pub fn tone(word: &str) -> Style {
    match word.to_lowercase().as_str() {
        "pass" | "landed" | "ready" | "ok" => Style::new().green(),
        "review" | "blocked" | "draft" => Style::new().yellow(),
        "fail" | "failed" => Style::new().red(),
        "doing" => Style::new().cyan(),
        _ => Style::new(),
    }
}

/// Aligned columns under a header. Empty columns are left out, and on a terminal rows are cut
/// to its width.
pub fn table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let plain = |cell: String| text::clip(&text::plain(&cell).replace(['\n', '\t'], " "), 400);
    let rows: Vec<[String; N]> = rows.into_iter().map(|row| row.map(plain)).collect();
    let widest =
        |column: usize| rows.iter().map(|row| measure_text_width(&row[column])).max().unwrap_or(0);
    let columns: Vec<(usize, usize)> =
        (0..N).map(|at| (at, widest(at))).filter(|(_, width)| *width > 0).collect();
    let terminal = Term::stdout().size_checked().map(|(_, width)| usize::from(width));
    let line = |cell: &dyn Fn(usize) -> String| {
        let padded = |&(at, width): &(usize, usize)| {
            pad_str(&cell(at), width.max(header[at].len()), Alignment::Left, None).into_owned()
        };
        let line = columns.iter().map(padded).collect::<Vec<_>>().join("  ");
        let line = line.trim_end();
        terminal
            .map_or_else(|| line.to_owned(), |width| truncate_str(line, width, "…").into_owned())
    };
    let body = rows.iter().map(|row| line(&|at| tone(&row[at]).apply_to(&row[at]).to_string()));
    [line(&|at| style(header[at]).dim().to_string())]
        .into_iter()
        .chain(body)
        .collect::<Vec<_>>()
        .join("\n")
}

pub fn time(time: Time) -> String {
    when::describe(time, chrono::Utc::now(), host::zone())
}

pub fn waiting(waiting: &Waiting) -> String {
    let until = waiting.until.map(|until| format!(", until {}", time(until))).unwrap_or_default();
    format!("{}: {}{until}", waiting.reason, text::one_line(&waiting.detail, 600))
}

/// cq's own Markdown as it is in a pipe, and rendered on a terminal.
pub fn markdown(page: &str) -> String {
    if !console::colors_enabled() {
        return page.to_owned();
    }
    let mut out = String::new();
    let (mut is_bold, mut is_heading, mut is_quoted, mut is_code) = (false, false, false, false);
    for event in Parser::new(page) {
        let margin = if is_quoted { style("  │ ").dim().to_string() } else { String::new() };
        let new_line = |out: &mut String| {
            out.push_str(if out.is_empty() || out.ends_with('\n') { "" } else { "\n" })
        };
        match event {
            Event::Start(Tag::Heading { .. }) => {
                new_line(&mut out);
                out.push_str(if out.is_empty() { "" } else { "\n" });
                is_heading = true;
            }
            Event::End(TagEnd::Heading(_)) => is_heading = false,
            Event::Start(Tag::Strong) => is_bold = true,
            Event::End(TagEnd::Strong) => is_bold = false,
            Event::Start(Tag::BlockQuote(_)) => is_quoted = true,
            Event::End(TagEnd::BlockQuote(_)) => is_quoted = false,
            Event::Start(Tag::CodeBlock(_)) => {
                new_line(&mut out);
                is_code = true;
            }
            Event::End(TagEnd::CodeBlock) => is_code = false,
            Event::Start(Tag::Item) => {
                new_line(&mut out);
                out.push_str(&format!("{margin}• "));
            }
            Event::Start(Tag::Paragraph) | Event::SoftBreak if !out.ends_with("• ") => {
                new_line(&mut out);
                out.push_str(&margin);
            }
            Event::Text(block) if is_code => out.extend(
                block.lines().map(|line| format!("    {}\n", diff_style(line).apply_to(line))),
            ),
            Event::Text(words) if is_bold || is_heading => {
                let colour = tone(words.split([' ', ':']).next().unwrap_or_default());
                out.push_str(&colour.bold().apply_to(text::plain(&words)).to_string());
            }
            Event::Text(words) => out.push_str(&text::plain(&words)),
            Event::Code(code) => out.push_str(&style(&code).cyan().to_string()),
            _ => {}
        }
    }
    out
}

/// The colour of one line of a unified diff.
pub fn diff_style(line: &str) -> Style {
    match line.chars().next() {
        _ if line.starts_with("diff --git") => Style::new().bold(),
        Some('+') => Style::new().green(),
        Some('-') => Style::new().red(),
        Some('@') => Style::new().cyan(),
        _ => Style::new(),
    }
}
