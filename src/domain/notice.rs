//! The words of cq's own notifications, short enough for a phone's screen.

use super::channel::Message;
use super::event::Verdict;
use super::outcome::Outcome;
use super::task::TaskId;
use super::text;
use super::view::TaskView;
use super::view::report::Report;

const MOST_LINES: usize = 10;

pub fn plain(title: &str, message: String) -> Message {
    Message { title: format!("cq: {title}"), message, url: None }
}

/// `result` is a script's output or an agent's hand-over.
pub fn task(id: &TaskId, title: &str, verdict: &Verdict, result: Option<&str>) -> Message {
    let result = result.map(|result| text::abridge(result, 800));
    let lines = [Some(title.to_owned()), verdict.reason.clone(), result];
    let lines: Vec<String> = lines.into_iter().flatten().filter(|line| !line.is_empty()).collect();
    plain(&format!("{} {id}", verdict.outcome.word().to_uppercase()), lines.join("\n"))
}

/// The night's headline, then what needs the user before what went well.
pub fn summary(report: &Report, is_muted: impl Fn(&TaskId) -> bool) -> Message {
    let mut tasks: Vec<&TaskView> =
        report.tasks.iter().filter(|task| !is_muted(&task.id)).collect();
    tasks.sort_by_key(|task| (task.outcome == Some(Outcome::Pass), task.outcome.is_none()));
    let line = |task: &&TaskView| {
        let waits = task.waiting.as_ref().map(|waiting| &waiting.detail);
        let why = task.reason.as_ref().or(waits).unwrap_or(&task.title);
        let standing = task.outcome.map_or("waits", Outcome::word).to_uppercase();
        format!("{standing} {}: {}", task.id, text::one_line(why, 120))
    };
    let warnings = report.warnings.iter().map(|warning| text::one_line(warning, 200));
    let mut lines: Vec<String> = warnings.chain(tasks.iter().map(line)).collect();
    let more = lines.len().checked_sub(MOST_LINES).filter(|more| *more > 0);
    lines.truncate(MOST_LINES);
    lines.push(
        more.map_or("Run `cq report`.".into(), |more| format!("{more} more in `cq report`.")),
    );
    plain(&report.headline(), lines.join("\n"))
}
