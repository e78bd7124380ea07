//! The headings that cq reads in a task's Markdown: its title, and other spellings of its keys.

use pulldown_cmark::{Event, Parser, Tag, TagEnd};

use crate::domain::settings::{Entry, Problem};

#[derive(Default)]
pub struct Sections {
    pub title: Option<String>,
    pub entries: Vec<Entry>,
    pub criteria: Option<String>,
}

#[derive(Clone, Copy)]
enum Meaning {
    Key(&'static str),
    Criteria,
}

pub struct Heading {
    pub level: usize,
    pub text: String,
    pub span: std::ops::Range<usize>,
}

impl Heading {
    pub fn sets_a_key(&self) -> bool {
        matches!(self.meaning(), Some(Meaning::Key(_)))
    }

    fn meaning(&self) -> Option<Meaning> {
        let word: String =
            self.text.to_lowercase().chars().filter(|c| c.is_alphanumeric()).collect();
        Some(match word.as_str() {
            "project" => Meaning::Key("project"),
            "dependson" => Meaning::Key("after"),
            "testcommand" | "testcommands" => Meaning::Key("verify"),
            "model" => Meaning::Key("model"),
            "acceptancecriteria" => Meaning::Criteria,
            _ => return None,
        })
    }
}

pub fn read(body: &str, lines_before: usize) -> Result<Sections, Problem> {
    let headings = headings(body);
    let mut sections = Sections::default();
    let opening = &body[..headings.first().map_or(body.len(), |first| first.span.start)];
    sections.title = without_comments(opening)
        .lines()
        .map(str::trim)
        .find(|line| !line.is_empty())
        .map(Into::into);
    let (mut line, mut counted) = (lines_before + 1, 0);
    let mut criteria_end = 0;
    for (index, heading) in headings.iter().enumerate() {
        line += body[counted..heading.span.start].matches('\n').count();
        counted = heading.span.start;
        let until = |is_end: &dyn Fn(&&Heading) -> bool| {
            headings[index + 1..].iter().find(is_end).map_or(body.len(), |next| next.span.start)
        };
        match heading.meaning().filter(|_| heading.level > 1 || sections.title.is_some()) {
            _ if heading.span.start < criteria_end => {}
            None => sections.title = sections.title.or_else(|| Some(heading.text.clone())),
            Some(Meaning::Criteria) => {
                criteria_end = until(&|next| next.level <= heading.level);
                let text = without_comments(&body[heading.span.end..criteria_end]);
                if !text.trim().is_empty() {
                    sections.criteria.get_or_insert_default().push_str(&text);
                }
            }
            Some(Meaning::Key(key)) => {
                let items = section_items(&body[heading.span.end..until(&|_| true)]);
                let entry = entry(key, &heading.text, items)
                    .map_err(|message| Problem { line: Some(line), message })?;
                sections.entries.extend(entry.map(|entry| Entry { line: Some(line), ..entry }));
            }
        }
    }
    sections.criteria = sections.criteria.map(|text| text.trim().to_owned());
    Ok(sections)
}

fn entry(key: &str, heading: &str, items: Vec<String>) -> Result<Option<Entry>, String> {
    let is_nothing =
        |item: &str| ["none", "nothing", "n/a", "-"].contains(&item.to_lowercase().as_str());
    match (key, items.as_slice()) {
        (_, []) => Ok(None),
        ("after", [only]) if is_nothing(only) => Ok(None),
        ("after" | "verify", _) => Ok(Some(Entry::text(key, items.join("\n")))),
        ("project", [name]) => Ok(Some(Entry::text(key, name))),
        ("model", [name]) if !name.contains(' ') => Ok(Some(Entry::text(key, name))),
        _ => Err(format!(
            "the section `{heading}` must hold only the {key}'s name; if it is prose, rename the heading"
        )),
    }
}

pub fn headings(body: &str) -> Vec<Heading> {
    // A no-break space, as a Mac types after `#` with Option still held, would hide a heading.
    // Two spaces take the same bytes, so the spans hold for `body`.
    let body = &body.replace("#\u{a0}", "#  ");
    let mut headings: Vec<Heading> = Vec::new();
    let (mut depth, mut is_open) = (0, false);
    for (event, span) in Parser::new(body).into_offset_iter() {
        match event {
            // A heading inside a quote or a list is somebody else's text.
            Event::Start(Tag::Heading { level, .. }) if depth == 0 => {
                headings.push(Heading { level: level as usize, text: String::new(), span });
                is_open = true;
            }
            Event::End(TagEnd::Heading(_)) if is_open => is_open = false,
            Event::Start(_) => depth += 1,
            Event::End(_) => depth -= 1,
            Event::Text(text) | Event::Code(text) | Event::InlineHtml(text) if is_open => {
                headings.last_mut().expect("a heading is open").text.push_str(&text);
            }
            _ => {}
        }
    }
    headings
}

/// The lines of a section's code blocks or, without any, its lines less their list and code marks.
pub fn section_items(section: &str) -> Vec<String> {
    let section = &without_comments(section);
    let mut code = String::new();
    let mut in_block = false;
    for event in Parser::new(section) {
        match event {
            Event::Start(Tag::CodeBlock(_)) => in_block = true,
            Event::End(TagEnd::CodeBlock) => in_block = false,
            Event::Text(text) if in_block => code.push_str(&text),
            _ => {}
        }
    }
    let lines: Vec<&str> = match code.as_str() {
        "" => section.lines().map(unmarked).collect(),
        code => code.lines().collect(),
    };
    let filled = lines.into_iter().filter(|line| !line.trim().is_empty() && line.trim() != "---");
    filled.map(|line| line.strip_prefix("$ ").unwrap_or(line).to_owned()).collect()
}

fn unmarked(line: &str) -> &str {
    let line = line.trim();
    let is_marker = |word: &str| {
        matches!(word, "-" | "*" | "+")
            || word.strip_suffix(['.', ')']).is_some_and(|n| n.parse::<u32>().is_ok())
    };
    let item = line
        .split_once(char::is_whitespace)
        .filter(|(word, _)| is_marker(word))
        .map_or(line, |(_, item)| item.trim());
    item.strip_prefix('`').and_then(|rest| rest.strip_suffix('`')).unwrap_or(item)
}

/// Templates explain their sections in HTML comments.
fn without_comments(text: &str) -> String {
    let mut pieces = text.split("<!--");
    let mut kept = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        match piece.split_once("-->") {
            Some((_, after)) => kept.push_str(after),
            None => kept.extend(["<!--", piece]),
        }
    }
    kept
}
