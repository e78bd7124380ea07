//! What the planning model must answer, and that answer as the bodies of tasks.

#[cfg(test)]
mod tests;

use pulldown_cmark::{Event, Parser, Tag};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::judge::{Answer, object};
use super::lint::{Lint, LintKind};
use super::task::{Task, TaskKeys};
use super::text;

pub const MAX_TASKS: usize = 20;
const MAX_BODY_BYTES: usize = 64 * 1024;

#[derive(Debug, Deserialize)]
pub struct Plan {
    tasks: Vec<Planned>,
    #[serde(default)]
    concerns: Vec<Lint>,
}

#[derive(Debug, Deserialize)]
struct Planned {
    key: String,
    title: String,
    description: String,
    #[serde(default)]
    files: Vec<File>,
    acceptance_criteria: Vec<String>,
    #[serde(default)]
    after: Vec<String>,
}

#[derive(Debug, Deserialize)]
struct File {
    path: String,
    #[serde(default)]
    is_new: bool,
}

/// A plan that has been checked.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Outline {
    /// Never empty, and each comes behind those that it waits for.
    pub parts: Vec<Part>,
    pub concerns: Vec<Lint>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Part {
    /// Markdown that sets no key.
    pub body: String,
    /// Places in [`Outline::parts`].
    pub after: Vec<usize>,
}

impl Answer for Plan {
    fn schema() -> Value {
        let (string, list) =
            (json!({"type": "string"}), |items: &Value| json!({"type": "array", "items": items}));
        let task = object(json!({
            "key": string,
            "title": string,
            "description": string,
            "files": list(&object(json!({"path": string, "is_new": {"type": "boolean"}}))),
            "acceptance_criteria": list(&string),
            "after": list(&string),
        }));
        let kind = json!({"type": "string", "enum": LintKind::ALL});
        let concern = object(json!({"kind": kind, "message": string}));
        object(json!({"tasks": list(&task), "concerns": list(&concern)}))
    }
}

impl Plan {
    /// Refuses all of it if any part is unusable. The reason reads after a colon.
    pub fn check(self, most: usize) -> Result<Outline, String> {
        let plain = |lint: Lint| Lint { message: text::one_line(&lint.message, 500), ..lint };
        let concerns: Vec<Lint> = self.concerns.into_iter().take(20).map(plain).collect();
        let mut left = self.tasks;
        if left.is_empty() {
            let reasons: String = concerns.iter().map(|one| format!("; {}", one.message)).collect();
            return Err(format!("it has no tasks{reasons}"));
        }
        if left.len() > most {
            return Err(format!("it has {} tasks, and the limit is {most}", left.len()));
        }
        let name = |key: &str| text::code(&text::clip(key, 60));
        for task in &left {
            let count = |key: &String| left.iter().filter(|other| other.key == *key).count();
            if count(&task.key) > 1 {
                return Err(format!("two tasks are called {}", name(&task.key)));
            }
            if let Some(unknown) = task.after.iter().find(|key| count(key) == 0) {
                let (key, unknown) = (name(&task.key), name(unknown));
                return Err(format!("{key} comes after {unknown}, which is not in it"));
            }
        }

        let (mut placed, mut parts) = (Vec::new(), Vec::new());
        while !left.is_empty() {
            let is_free = |task: &Planned| task.after.iter().all(|key| placed.contains(key));
            let Some(next) = left.iter().position(is_free) else {
                return Err(format!("{} waits on a cycle", name(&left[0].key)));
            };
            let task = left.remove(next);
            let after = (0..placed.len()).filter(|at| task.after.contains(&placed[*at])).collect();
            let body = task.body().map_err(|why| format!("{} {why}", name(&task.key)))?;
            parts.push(Part { body, after });
            placed.push(task.key);
        }
        Ok(Outline { parts, concerns })
    }
}

impl Planned {
    fn body(&self) -> Result<String, &'static str> {
        let title = text::one_line(&self.title, 100);
        let description = without_headings(text::plain(&self.description).trim());
        let criteria: Vec<String> = (self.acceptance_criteria.iter())
            .filter(|criterion| !criterion.trim().is_empty())
            .map(|criterion| format!("- {}", text::one_line(criterion, 1000)))
            .collect();
        if title.is_empty() || description.is_empty() || criteria.is_empty() {
            return Err("lacks a title, a description or acceptance criteria");
        }
        let file = |file: &File| {
            format!("- {}{}\n", text::code(&file.path), if file.is_new { " (new)" } else { "" })
        };
        let files: String = self.files.iter().map(file).collect();
        let files = if files.is_empty() { files } else { format!("## Files\n\n{files}\n") };
        let criteria = criteria.join("\n");
        let body =
            format!("# {title}\n\n{description}\n\n{files}## Acceptance Criteria\n\n{criteria}\n");
        if body.len() > MAX_BODY_BYTES {
            return Err("is over the limit of 64 KiB");
        }
        // An open code block, for one, would swallow the sections below it.
        let is_inert = |task: Task| {
            task.overrides.is_empty() && task.keys == TaskKeys::default() && task.criteria.is_some()
        };
        if Task::parse(&body).is_ok_and(is_inert) { Ok(body) } else { Err("is broken Markdown") }
    }
}

/// A heading such as `## Test Command` would set a key, so each becomes a bold line.
fn without_headings(markdown: &str) -> String {
    let (mut out, mut copied) = (String::new(), 0);
    for (event, span) in Parser::new(markdown).into_offset_iter() {
        if matches!(event, Event::Start(Tag::Heading { .. })) && span.start >= copied {
            let words = text::one_line(&markdown[span.clone()], 1000);
            let words = words.trim_matches(['#', '=', '-', ' ']);
            out.extend([&markdown[copied..span.start], "**", words, "**\n\n"]);
            copied = markdown.len() - markdown[span.end..].trim_start_matches('\n').len();
        }
    }
    (out + &markdown[copied..]).trim_end().to_owned()
}
