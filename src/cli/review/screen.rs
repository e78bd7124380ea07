//! A page that scrolls between a fixed head and foot, on the terminal's alternate screen.

use console::{Key, Style, Term, measure_text_width, truncate_str};

use crate::cli::diff::Line;
use crate::cli::output;
use crate::error::Result;

pub struct Page {
    pub head: Line,
    pub body: Vec<Line>,
    /// Each key with what it does.
    pub keys: Vec<(char, &'static str)>,
    /// What came of the last key.
    pub news: Vec<Line>,
    /// The first row on show.
    pub top: usize,
}

/// While one lives, the terminal's own content and cursor are put away.
pub struct Screen(Term);

impl Screen {
    pub fn enter() -> Self {
        output::stream("\x1b[?1049h\x1b[?25l");
        Self(Term::stdout())
    }

    /// Scrolls the page until a key that does not scroll is pressed.
    pub fn show(&self, page: &mut Page) -> Result<Key> {
        let (mut rows, mut wrapped_to) = (Vec::new(), 0);
        loop {
            let (height, width) = self.0.size();
            let (height, width) = (usize::from(height), usize::from(width).max(20));
            if std::mem::replace(&mut wrapped_to, width) != width {
                rows = wrap(&page.body, width);
            }
            let mut foot = wrap(&page.news, width);
            foot.truncate(height / 3);
            foot.extend(key_rows(&page.keys, width));
            let room = height.saturating_sub(foot.len() + 2).max(1);
            let last_top = rows.len().saturating_sub(room);
            page.top = page.top.min(last_top);

            let head = page.head.0.apply_to(truncate_str(&page.head.1, width, "…")).to_string();
            let body = (page.top..page.top + room).map(|at| rows.get(at).cloned());
            let more = match last_top - page.top {
                0 => String::new(),
                more => format!("── {more} more: space, b, ↑, ↓ "),
            };
            let rule: String = more.chars().chain(std::iter::repeat('─')).take(width).collect();
            let rule = Style::new().dim().apply_to(rule).to_string();
            let all = [head].into_iter().chain(body.map(Option::unwrap_or_default));
            let all = all.chain([rule]).chain(foot).enumerate();
            let frame = all.map(|(at, row)| format!("\x1b[{};1H\x1b[2K{row}", at + 1));
            output::stream(&frame.collect::<String>());

            page.top = match self.0.read_key_raw()? {
                Key::ArrowDown | Key::Enter | Key::Char('j') => page.top + 1,
                Key::ArrowUp | Key::Char('k') => page.top.saturating_sub(1),
                Key::PageDown | Key::Char(' ') => page.top + room,
                Key::PageUp | Key::Char('b') => page.top.saturating_sub(room),
                Key::Home | Key::Char('g') => 0,
                Key::End | Key::Char('G') => last_top,
                key => return Ok(key),
            };
        }
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        output::stream("\x1b[?25h\x1b[?1049l");
    }
}

fn key_rows(keys: &[(char, &str)], width: usize) -> Vec<String> {
    let mut rows: Vec<String> = Vec::new();
    for (key, what) in keys {
        let item = format!("{} {what}", Style::new().cyan().bold().apply_to(key));
        match rows.last_mut() {
            Some(row) if measure_text_width(row) + 4 + what.len() <= width => {
                row.push_str(&format!("  {item}"))
            }
            Some(_) | None => rows.push(item),
        }
    }
    rows
}

/// Breaks at a space where there is one, so that no part of a long line is out of sight.
fn wrap(lines: &[Line], width: usize) -> Vec<String> {
    let mut rows = Vec::new();
    for (style, line) in lines {
        let line = line.replace('\t', "    ");
        let (mut rest, mut indent) = (line.as_str(), "");
        loop {
            let mut used = indent.len();
            let overflow = rest.char_indices().find(|(_, c)| {
                used += measure_text_width(c.encode_utf8(&mut [0; 4]));
                used > width
            });
            let end = overflow.map_or(rest.len(), |(at, _)| {
                rest[..at].rfind(' ').filter(|space| *space > at / 2).map_or(at, |space| space + 1)
            });
            rows.push(format!("{indent}{}", style.apply_to(&rest[..end])));
            (rest, indent) = (&rest[end..], "  ");
            if rest.is_empty() {
                break;
            }
        }
    }
    rows
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_lines_wrap_by_their_width_on_screen() {
        for (line, rows) in [
            ("", &[""][..]),
            ("one two three four", &["one two ", "  three ", "  four"]),
            ("0123456789abc", &["0123456789", "  abc"]),
            ("店店店店店店", &["店店店店店", "  店"]),
        ] {
            assert_eq!(wrap(&[(Style::new(), line.into())], 10), rows);
        }
    }
}
