//! What a pull request says. Words from a task or an agent stay in code blocks, where GitHub
//! renders no markup and notifies nobody.

pub mod feedback;
#[cfg(test)]
mod tests;

use std::sync::LazyLock;

use regex::Regex;

use super::object_id::CommitId;
use super::outcome::Outcome;
use super::text::{self, code, count};
use super::view::TaskView;

/// Together well under GitHub's 65,536 characters, even if every fence is as long as its content.
const SECTION_BYTES: usize = 6_000;
const WIDTH: usize = 100;

pub struct Description<'a> {
    pub task: &'a TaskView,
    pub text: &'a str,
    pub closes: Option<usize>,
    /// The pull request's head, which has moved past the task's commit if people added to it.
    pub head: &'a CommitId,
    /// The pull requests, or else the branches, that this one is built on.
    pub parents: &'a [String],
    pub redact: &'a dyn Fn(&str) -> String,
}

impl Description<'_> {
    pub fn title(&self) -> String {
        // A zero-width space keeps `@name` from being a mention.
        match (self.redact)(text::without_cut_word(&self.task.title)) {
            title if title.is_empty() => self.task.id.to_string(),
            title => without_closing_keywords(&title).replace('@', "@\u{200b}"),
        }
    }

    pub fn body(&self) -> String {
        let task = self.task;
        let block = |content: &str| {
            let content = without_closing_keywords(&(self.redact)(&text::plain(content)));
            text::fenced("text", &text::abridge(&wrapped(&content), SECTION_BYTES))
        };
        let flags: Vec<String> = task.flags.iter().map(|flag| code(flag.word())).collect();
        let commit = task.commit.as_ref().unwrap_or(self.head).short();
        let mut blocks = vec![match task.outcome {
            Some(Outcome::Pass) => format!("**PASS**: cq saw the verify command pass on {commit}."),
            _ => format!("**REVIEW** ({}): a person must look at {commit}.", flags.join(", ")),
        }];
        if commit != self.head.short() {
            blocks.push("cq has not verified the commits that were added after that one.".into());
        }
        if !self.parents.is_empty() {
            blocks.push(format!("Built on {}.", self.parents.join(", ")));
        }
        blocks.extend(self.closes.map(|issue| format!("Closes #{issue}")));
        blocks.extend(task.summary.iter().map(|it| format!("## Hand-over\n\n{}", block(it))));
        blocks.push(format!("## Evidence\n\n{}", block(&self.evidence())));
        blocks.push(format!("## Task\n\n{}", block(self.text)));
        let body = blocks.join("\n\n");
        format!("{body}{}", seal(&body))
    }

    fn evidence(&self) -> String {
        let task = self.task;
        let findings = task.findings.iter();
        let mut lines: Vec<String> = task.reason.iter().chain(&task.evidence).cloned().collect();
        lines.extend(findings.map(|it| format!("{}:{}: {}", it.path, it.line, it.message)));
        let run = [
            Some(format!("task {}", task.id)),
            task.provider.clone(),
            task.model.clone(),
            task.fix_rounds.map(|rounds| count(rounds, "fix round")),
            task.diffstat.map(|diffstat| diffstat.to_string()),
        ];
        lines.push(run.into_iter().flatten().collect::<Vec<_>>().join(" · "));
        lines.join("\n")
    }
}

fn seal(body: &str) -> String {
    format!("\n\n<!-- cq {} -->", text::digest([body]))
}

/// Whether a body is still as cq wrote it, so that replacing it loses nobody's words.
pub fn is_unedited(body: &str) -> bool {
    body.rfind("\n\n<!-- cq ").is_some_and(|at| body[at..].trim_end() == seal(&body[..at]))
}

/// Makes `fixes #12` into `fixes issue #12`, which closes nothing. A code block is no protection,
/// since a squash merge can make the body a commit message.
pub fn without_closing_keywords(text: &str) -> String {
    static KEYWORD: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(
            r"(?i-u)\b(close[sd]?|fix(?:e[sd])?|resolve[sd]?)\b[:\s]*((?:[\w.-]+/[\w.-]+)?#\d|gh-\d|https?://[!-~]+/(?:issues|pull)/\d)",
        )
        .expect("the pattern is valid")
    });
    // Most commit messages name no issue, and then the pattern is never compiled.
    let lower = text.to_lowercase();
    if !["#", "gh-", "://"].iter().any(|mark| lower.contains(mark)) {
        return text.to_owned();
    }
    KEYWORD.replace_all(text, "$1 issue $2").into_owned()
}

/// GitHub does not wrap the lines of a code block.
fn wrapped(text: &str) -> String {
    let (mut out, mut column) = (String::new(), 0);
    for word in text.split_inclusive([' ', '\n']) {
        let width = word.trim_end().chars().count();
        if column > 0 && width > 0 && column + width > WIDTH {
            out.truncate(out.trim_end_matches(' ').len());
            out.push('\n');
            column = 0;
        }
        out.push_str(word);
        column = if word.ends_with('\n') { 0 } else { column + width + 1 };
    }
    out
}
