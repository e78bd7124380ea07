//! An agent's last message: its status line, and the commit message drawn from the rest.

use super::event::Status;
use super::pull_request::without_closing_keywords;
use super::task::TaskId;
use super::{checks, text};

/// The most of a message or a script's output that is kept as a task's result.
pub const MAX_BYTES: usize = 64 * 1024;

/// Starts the last line of every commit that cq makes for a task.
const TRAILER: &str = "CQ-Task: ";

/// Splits a message into its summary and its status. Only the last line counts, so a quotation
/// of the instructions is no status.
pub fn read(message: &str) -> (String, Status) {
    let message = text::plain(message);
    let ending = message.trim_end().trim_end_matches("\n```").trim_end();
    let (before, last) = ending.rsplit_once('\n').unwrap_or(("", ending));
    // Models dress the line in bold or code marks, or run it on after their last sentence.
    let marked = last.to_ascii_lowercase().rfind("cq-status").map(|at| last.split_at(at));
    let is_dress = |c: char| "*_`:#> ".contains(c);
    let status = marked.and_then(|(lead, line)| {
        let lead = lead.trim_end_matches(is_dress);
        let rest = line["cq-status".len()..].trim_matches(is_dress);
        let (word, why) =
            rest.split_at(rest.find(|c: char| !c.is_alphabetic()).unwrap_or(rest.len()));
        let why = why.trim_matches(|c: char| is_dress(c) || "-–—.".contains(c));
        let status = match word.to_ascii_lowercase().as_str() {
            _ if !lead.is_empty() && !lead.ends_with(['.', '!']) => return None,
            "done" if why.is_empty() => Status::Done,
            "blocked" if why.starts_with("<why") => return None,
            "blocked" => Status::Blocked(text::one_line(why, 500)),
            _ => return None,
        };
        Some((lead, status))
    });
    let (summary, status) = match status {
        Some((lead, status)) if ending.len() < message.trim_end().len() => {
            (format!("{}\n{lead}", before.trim_end().trim_end_matches("```")), status)
        }
        Some((lead, status)) => (format!("{before}\n{lead}"), status),
        None => (message.clone(), Status::Missing),
    };
    (text::abridge(summary.trim(), MAX_BYTES), status)
}

/// An agent that removes a secret often quotes it, so the message is masked as a report is.
pub fn commit_message(id: &TaskId, title: &str, summary: Option<&str>) -> String {
    let body = summary.map(|summary| {
        let summary = without_closing_keywords(summary).replace(TRAILER, "CQ-Task ");
        format!("{}\n\n", text::clip(&without_secrets(&summary), 4000))
    });
    let subject = text::one_line(&without_secrets(title), 72);
    format!("{subject}\n\n{}{TRAILER}{id}\n", body.unwrap_or_default())
}

/// Leaves long names and digests alone, unless the text is known to hold a secret.
pub fn without_secrets(text: &str) -> String {
    if checks::mask_tokens(text) == text { text.to_owned() } else { checks::mask(text) }
}

/// The tasks that a commit's message names as cq does. A squash may have indented the line.
pub fn tasks_named(message: &str) -> impl Iterator<Item = &str> {
    message.lines().filter_map(|line| line.trim().strip_prefix(TRAILER))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_last_line_is_a_status() {
        let blocked = Status::Blocked("no key".into());
        for (message, summary, status) in [
            ("Added it.\n\nCQ-STATUS: done\n", "Added it.", Status::Done),
            ("Added it.\r\n**CQ-STATUS:** Done.", "Added it.", Status::Done),
            ("Added it. CQ-STATUS: done", "Added it.", Status::Done),
            ("Added it.\n```\nCQ-STATUS: done\n```", "Added it.", Status::Done),
            ("`cq-status: blocked - no key`", "", blocked),
            (
                "CQ-STATUS: done\nWaiting for the job",
                "CQ-STATUS: done\nWaiting for the job",
                Status::Missing,
            ),
            ("Then I will say CQ-STATUS: done", "Then I will say CQ-STATUS: done", Status::Missing),
            ("CQ-STATUS: done soon", "CQ-STATUS: done soon", Status::Missing),
        ] {
            assert_eq!(read(message), (summary.into(), status), "{message}");
        }
    }
}
