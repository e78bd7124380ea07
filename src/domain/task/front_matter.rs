//! The YAML block at the top of a task: read into entries, and edited line by line so that the
//! user's comments and layout stay.

use std::collections::BTreeSet;

use saphyr_parser::{Event, Parser, ScalarStyle};

use crate::domain::settings::{Entry, Problem, Value};

const MAX_BYTES: usize = 256 * 1024;
const MAX_DEPTH: usize = 8;

/// A task's text in its two parts.
pub struct Parts<'a> {
    pub yaml: &'a str,
    pub body: &'a str,
    /// How many lines of the file come before `yaml`.
    lines_before_yaml: usize,
    pub lines_before_body: usize,
}

pub fn split(text: &str) -> Result<Parts<'_>, Problem> {
    let start = text.trim_start();
    let Some(("---", rest)) = start.split_once('\n').map(|(first, rest)| (first.trim_end(), rest))
    else {
        return Ok(Parts { yaml: "", body: text, lines_before_yaml: 0, lines_before_body: 0 });
    };
    let lines_before_yaml = text[..text.len() - rest.len()].matches('\n').count();
    let mut length = 0;
    for (index, line) in rest.split_inclusive('\n').enumerate() {
        if matches!(line.trim_end(), "---" | "...") {
            let (yaml, body) = (&rest[..length], &rest[length + line.len()..]);
            let lines_before_body = lines_before_yaml + index + 1;
            return Ok(Parts { yaml, body, lines_before_yaml, lines_before_body });
        }
        length += line.len();
    }
    let message = "the front matter that starts here has no closing `---`".into();
    Err(Problem { line: Some(lines_before_yaml), message })
}

impl Parts<'_> {
    pub fn entries(&self) -> Result<Vec<Entry>, Problem> {
        if self.yaml.len() > MAX_BYTES {
            return Err(
                format!("the front matter is over the limit of {} KiB", MAX_BYTES / 1024).into()
            );
        }
        // Text copied from a web page has no-break spaces, which YAML takes for letters.
        let text = self.yaml.replace(":\u{a0}", ": ");
        let mut yaml =
            Yaml { events: Parser::new_from_str(&text), offset: self.lines_before_yaml, line: 1 };
        let value = yaml.value(0)?;
        // The end of the document, then that of the text.
        if yaml.value(0)?.or(yaml.value(0)?).is_some() {
            return Err(yaml.problem("front matter must be one YAML document".into()));
        }
        match value {
            Some(Value::Map(entries)) => Ok(entries),
            None => Ok(Vec::new()),
            Some(Value::Text(text)) if text.is_empty() => Ok(Vec::new()),
            Some(Value::Text(_) | Value::List(_)) => Err(Problem {
                line: Some(self.lines_before_yaml + 1),
                message: "front matter must be lines of `key: value`".into(),
            }),
        }
    }
}

struct Yaml<'a> {
    events: Parser<'a, saphyr_parser::StrInput<'a>>,
    offset: usize,
    line: usize,
}

impl Yaml<'_> {
    /// The next value, or `None` where the enclosing list, map or document ends.
    fn value(&mut self, depth: usize) -> Result<Option<Value>, Problem> {
        const QUOTE: &str =
            "put quotes round a value that holds `: ` or starts with `*`, `@` or a backtick";
        if depth > MAX_DEPTH {
            return Err(
                self.problem(format!("front matter nests past the limit of {MAX_DEPTH} levels"))
            );
        }
        while let Some(next) = self.events.next() {
            let (event, span) = next.map_err(|error| {
                self.line = error.marker().line();
                self.problem(format!("front matter is not valid YAML ({}); {QUOTE}", error.info()))
            })?;
            self.line = span.start.line();
            return Ok(Some(match event {
                Event::Nothing | Event::StreamStart | Event::DocumentStart(_) => continue,
                Event::StreamEnd | Event::DocumentEnd | Event::SequenceEnd | Event::MappingEnd => {
                    break;
                }
                Event::Alias(_) => {
                    return Err(self.problem(format!("aliases are not read; {QUOTE}")));
                }
                // A leading `!` makes a YAML tag, which would silently invert a shell command.
                Event::Scalar(.., Some(_)) => {
                    return Err(
                        self.problem("put quotes round a value that starts with `!`".into())
                    );
                }
                Event::Scalar(text, ScalarStyle::Plain, ..) if matches!(&*text, "~" | "null") => {
                    Value::Text(String::new())
                }
                Event::Scalar(text, ..) => Value::Text(text.into_owned()),
                Event::SequenceStart(..) => Value::List(
                    std::iter::from_fn(|| self.value(depth + 1).transpose())
                        .collect::<Result<_, _>>()?,
                ),
                Event::MappingStart(..) => Value::Map(self.entries(depth + 1)?),
            }));
        }
        Ok(None)
    }

    fn entries(&mut self, depth: usize) -> Result<Vec<Entry>, Problem> {
        let mut entries = Vec::new();
        let mut seen = BTreeSet::new();
        while let Some(key) = self.value(depth)? {
            let key =
                key.text().map_err(|_| self.problem("a key must be a word".into()))?.to_owned();
            let line = Some(self.offset + self.line);
            let value = self.value(depth)?.unwrap_or(Value::Text(String::new()));
            let entry = Entry { key, line, value };
            // Variables, one level down, differ by case; settings do not.
            if !seen.insert(if depth == 1 { entry.name() } else { entry.key.clone() }) {
                return Err(entry.problem(format!("`{}` is set twice", entry.key)));
            }
            entries.push(entry);
        }
        Ok(entries)
    }

    fn problem(&self, message: String) -> Problem {
        Problem { line: Some(self.offset + self.line), message }
    }
}

/// `text` with each of `changes` set in its front matter; an empty value removes the key.
pub fn with_keys(text: &str, changes: &[Entry]) -> Result<String, Problem> {
    let parts = split(text)?;
    let entries = parts.entries()?;
    let changes = &merged(&entries, changes);
    let is_changed = |entry: &Entry| changes.iter().any(|change| change.name() == entry.name());
    let added: String = changes
        .iter()
        .filter(|change| change.value != Value::Text(String::new()))
        .map(render_entry)
        .collect();
    let mut edited = String::new();
    let mut starts = entries.iter().peekable();
    let mut is_dropped = false;
    for (index, line) in parts.yaml.split_inclusive('\n').enumerate() {
        let number = Some(parts.lines_before_yaml + index + 1);
        if let Some(entry) = starts.next_if(|entry| entry.line == number) {
            is_dropped = is_changed(entry);
        }
        if !is_dropped || line.starts_with('#') {
            edited.push_str(line);
        }
    }
    edited.push_str(&added);
    // A layout that lines cannot be added to, such as `{…}` or an indented one, is written anew.
    let kept = entries.iter().filter(|entry| !is_changed(entry));
    let anew: String = kept.map(render_entry).chain([added]).collect();
    let reads_right = Parts { yaml: &edited, ..parts }
        .entries()
        .is_ok_and(|read| read.iter().map(render_entry).collect::<String>() == anew);
    let yaml = if reads_right { edited } else { anew };
    let newline = if parts.body.ends_with('\n') { "" } else { "\n" };
    if yaml.is_empty() && !parts.body.trim_start().starts_with("---") {
        return Ok(format!("{}{newline}", parts.body));
    }
    Ok(format!("---\n{yaml}---\n{}{newline}", parts.body))
}

/// `text` with its front matter as it is, and another body.
pub fn with_body(text: &str, body: &str) -> Result<String, Problem> {
    with_keys(&format!("---\n{}---\n{body}", split(text)?.yaml), &[])
}

/// Whether the front matter has `key`.
pub fn sets(text: &str, key: &str) -> Result<bool, Problem> {
    Ok(split(text)?.entries()?.iter().any(|entry| entry.name() == key))
}

/// One change for each key: the last, except that variables add to those already set.
fn merged(entries: &[Entry], changes: &[Entry]) -> Vec<Entry> {
    let mut merged: Vec<Entry> = Vec::new();
    for mut change in changes.iter().cloned() {
        let earlier = merged.iter().chain(entries).find(|entry| entry.name() == change.name());
        if let (Some(Value::Map(old)), Value::Map(new)) =
            (earlier.map(|entry| &entry.value), &mut change.value)
        {
            let kept: Vec<Entry> = old
                .iter()
                .filter(|old| new.iter().all(|new| new.key != old.key))
                .cloned()
                .collect();
            new.splice(..0, kept);
        }
        merged.retain(|entry| entry.name() != change.name());
        merged.push(change);
    }
    merged
}

/// A task whose text is exactly `body`, even if that looks like front matter itself.
pub fn compose(keys: &[Entry], body: &str) -> String {
    format!("---\n{}---\n{}\n", keys.iter().map(render_entry).collect::<String>(), body.trim_end())
}

fn render_entry(entry: &Entry) -> String {
    format!("{}: {}\n", render_text(&entry.key), render(&entry.value))
}

fn render(value: &Value) -> String {
    match value {
        Value::Text(text) => render_text(text),
        Value::List(items) => {
            format!("[{}]", items.iter().map(render).collect::<Vec<_>>().join(", "))
        }
        Value::Map(entries) => {
            let pairs: Vec<_> =
                entries.iter().map(|entry| render_entry(entry).trim_end().to_owned()).collect();
            format!("{{{}}}", pairs.join(", "))
        }
    }
}

fn render_text(text: &str) -> String {
    let is_plain = text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.ends_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || " -_./".contains(c))
        && text != "null";
    // A JSON string is a YAML string.
    if is_plain { text.to_owned() } else { serde_json::json!(text).to_string() }
}
