//! Other tools' files, read into drafts.
//!
//! A draft has only the keys that its reader sets one by one. Its text can set none, whatever
//! front matter or sections it holds.

pub mod auto_claude;
pub mod bundle;
pub mod checklist;
pub mod claude_utils;
mod fields;
#[cfg(test)]
mod tests;

use super::settings::Entry;
use super::task::{self, Task};
use super::text;

/// The most tasks in one import.
pub const MAX_DRAFTS: usize = 1000;

/// All that one source holds.
#[derive(Debug, Default, PartialEq)]
pub struct Parcel {
    pub drafts: Vec<Draft>,
    pub projects: Vec<Project>,
    /// For `[night]`.
    pub night: Vec<Entry>,
    /// What could not be carried over.
    pub notes: Vec<String>,
}

#[derive(Debug, Default, PartialEq)]
pub struct Draft {
    /// Where it came from, in words for the user.
    pub label: String,
    /// The same whenever the same thing is imported.
    pub identity: String,
    /// Its name in the source: its id if that is free, and what `after` calls it.
    pub name: Option<String>,
    /// As the source calls them.
    pub project: Option<String>,
    pub after: Vec<String>,
    pub notes: Vec<String>,
    keys: Vec<Entry>,
    body: String,
}

/// A project that a folder describes.
#[derive(Debug, Default, PartialEq)]
pub struct Project {
    pub name: String,
    pub aliases: Vec<String>,
    pub path: Option<String>,
    pub settings: Vec<Entry>,
}

/// A file of a folder that is being imported.
pub struct File {
    pub folder: &'static str,
    pub stem: String,
    pub text: String,
}

impl Draft {
    fn new(label: impl Into<String>, identity: &[&str], text: &str) -> Self {
        let (label, identity) = (label.into(), text::digest(identity));
        let mut draft = Self { label, identity, ..Self::default() };
        if text.trim_start().starts_with("---\n") {
            draft.notes.push("its front matter is kept as text, and sets nothing".into());
        }
        let mut copied = 0;
        for heading in task::headings(text).iter().filter(|heading| heading.sets_a_key()) {
            let name = text::one_line(&heading.text, 60);
            draft.body.push_str(&text[copied..heading.span.start]);
            draft.body.push_str(&format!("{} {name} (as imported)\n", "#".repeat(heading.level)));
            draft.notes.push(format!("its section `{name}` is kept as text, and sets nothing"));
            copied = heading.span.end;
        }
        draft.body.push_str(&text[copied..]);
        draft.notes.dedup();
        draft
    }

    pub fn of_issue(number: u64, url: &str, title: &str, body: &str) -> Self {
        let title = text::one_line(title, 300);
        let body = text::plain(&body.replace("\r\n", "\n"));
        let text = format!("# {title}\n\nFrom {}\n\n{body}", text::one_line(url, 300));
        let mut draft = Self::new(format!("#{number}"), &[url], &text);
        draft.set("title", title);
        draft.set("closes", number.to_string());
        draft
    }

    /// A value that cq cannot use is left out, with a note.
    pub fn set(&mut self, key: &str, value: impl Into<String>) {
        let entry = Entry::text(key, value);
        let keys = [self.keys.as_slice(), std::slice::from_ref(&entry)].concat();
        match Task::parse(&task::compose(&keys, "Task")) {
            Ok(_) => self.keys = keys,
            Err(problem) => self.notes.push(format!("left out: {}", problem.message)),
        }
    }

    pub fn has(&self, key: &str) -> bool {
        self.keys.iter().any(|entry| entry.key == key)
    }

    /// The task's file.
    pub fn text(&self) -> Result<String, String> {
        let text = task::compose(&self.keys, &self.body);
        let task = Task::parse(&text).map_err(|problem| problem.message)?;
        // Renaming a heading can change what counts as one further down.
        if task.overrides.iter().any(|entry| !self.has(&entry.key)) || !task.keys.after.is_empty() {
            return Err("its text sets keys, which an import may not".into());
        }
        Ok(text)
    }
}
