//! Tasks, nights and the engine as data for JSON, and then as text.

pub mod diff;
pub mod report;
pub mod status;
pub mod usage;

use serde::Serialize;

use super::Time;
use super::change::Diffstat;
use super::config::Resolved;
use super::event::{PullRequest, Status};
use super::history::History;
use super::outcome::{Finding, Flag, Outcome, Proof};
use super::schedule::Waiting;
use super::settings::Problem;
use super::task::{State, TaskId, TaskKind};

/// All that is known of one task: its folder, its file and its journal.
#[derive(Debug, Clone)]
pub struct Item {
    pub id: TaskId,
    pub state: State,
    pub resolved: Result<Resolved, Problem>,
    pub history: History,
}

/// A task as `--json` prints it. What is unknown is `null`, never 0.
#[derive(Debug, Clone, Serialize)]
pub struct TaskView {
    pub id: TaskId,
    pub title: String,
    pub state: State,
    pub outcome: Option<Outcome>,
    pub flags: Vec<Flag>,
    pub proof: Option<Proof>,
    pub project: Option<String>,
    pub branch: Option<String>,
    pub commit: Option<String>,
    pub provider: Option<String>,
    pub fix_rounds: Option<usize>,
    pub cost_usd: Option<f64>,
    pub summary: Option<String>,
    pub waiting: Option<Waiting>,

    pub kind: TaskKind,
    pub model: Option<String>,
    pub group: Option<String>,
    pub enabled: bool,
    pub after: Vec<String>,
    pub inputs: Vec<String>,
    /// The task that queued this one.
    pub parent: Option<TaskId>,
    pub cron: Option<String>,
    pub next_firings: Vec<Time>,
    pub base: Option<String>,
    /// The commit that the task's own change is measured from.
    pub start: Option<String>,
    pub diffstat: Option<Diffstat>,
    pub reason: Option<String>,
    pub evidence: Vec<String>,
    pub findings: Vec<Finding>,
    pub output: Option<String>,
    pub notes: Vec<String>,
    pub seconds: Option<f64>,
    pub ended_at: Option<Time>,
    pub pull_request: Option<PullRequest>,
}

impl TaskView {
    pub fn new(item: &Item, waiting: Option<Waiting>, now: Time, zone: chrono_tz::Tz) -> Self {
        let Item { id, state, history, .. } = item;
        let resolved = item.resolved.as_ref().ok();
        let keys = resolved.map(|resolved| &resolved.task.keys);
        let settings = resolved.map(|resolved| &resolved.settings);
        // A task that is queued again shows what it will do; any other, what it did.
        let ran = history.start.as_ref().filter(|_| state.is_finished() || *state == State::Doing);
        let verdict = history.verdict.as_ref().filter(|_| state.is_finished());
        let attempt = (history.attempts > 0).then_some(&history.attempt);
        let kind =
            ran.map(|ran| ran.kind).or(keys.map(|keys| keys.kind)).unwrap_or(TaskKind::Change);
        let planned = settings.filter(|_| kind != TaskKind::Script && ran.is_none());
        let cron = keys.and_then(|keys| keys.cron.as_ref());
        let next = |after: &Time| cron?.next_after(*after, zone);
        let work = history.work();
        let question = attempt.and_then(|attempt| match &attempt.status {
            Some(Status::Blocked(why)) => Some(why.clone()),
            Some(Status::Done | Status::Missing) | None => None,
        });
        Self {
            id: id.clone(),
            title: resolved
                .map(|resolved| resolved.task.title.clone())
                .or(history.start.as_ref().map(|start| start.title.clone()))
                .unwrap_or_else(|| id.to_string()),
            state: *state,
            outcome: verdict.map(|verdict| verdict.outcome),
            flags: verdict.map(|verdict| verdict.flags.clone()).unwrap_or_default(),
            proof: verdict.and_then(|verdict| verdict.proof),
            project: ran
                .map_or(settings.and_then(|one| one.project.clone()), |ran| ran.project.clone()),
            branch: work.map(|(change, _)| change.branch.clone()),
            commit: work.map(|(_, tip)| tip.to_owned()),
            provider: ran
                .and_then(|ran| ran.provider.clone())
                .or(planned.map(|one| one.provider.clone())),
            fix_rounds: attempt.map(|attempt| attempt.fix_rounds()),
            cost_usd: history.usage().cost_usd,
            summary: attempt.and_then(|attempt| attempt.summary.clone()).or(question),
            waiting,
            kind,
            model: ran
                .and_then(|ran| ran.model.clone())
                .or(planned.and_then(|one| one.model.clone())),
            group: keys.and_then(|keys| keys.group.clone()),
            enabled: keys.is_none_or(|keys| keys.enabled),
            after: keys.map(|keys| keys.after.clone()).unwrap_or_default(),
            inputs: keys.map(|keys| keys.inputs.clone()).unwrap_or_default(),
            parent: history.origin.as_ref().map(|origin| origin.parent.clone()),
            cron: cron.map(ToString::to_string),
            next_firings: std::iter::successors(next(&now), next).take(3).collect(),
            base: history.change.as_ref().map(|change| change.base.clone()),
            start: work.map(|(change, _)| change.start.clone()),
            diffstat: work.and(history.tip.as_ref()).map(|(_, diffstat)| *diffstat),
            reason: verdict.and_then(|verdict| verdict.reason.clone()),
            evidence: verdict.map(|verdict| verdict.evidence.clone()).unwrap_or_default(),
            findings: verdict.map(|verdict| verdict.findings.clone()).unwrap_or_default(),
            output: verdict.and_then(|verdict| verdict.output.clone()),
            notes: history.attempt.notes.clone(),
            seconds: attempt.map(|attempt| attempt.worked.as_secs_f64()),
            ended_at: verdict.and(history.ended_at),
            pull_request: history.pull_request.clone(),
        }
    }

    /// One word for where the task stands, such as `pass` or `todo`.
    pub fn standing(&self) -> &'static str {
        match (self.state, self.outcome) {
            (State::Done | State::Failed, Some(outcome)) => outcome.word(),
            (state, _) => state.word(),
        }
    }

    /// To follow [`TaskView::standing`]; empty if there are none.
    pub fn flags_in_brackets(&self) -> String {
        let flags: Vec<&str> = self.flags.iter().map(|flag| flag.word()).collect();
        if flags.is_empty() { String::new() } else { format!(" ({})", flags.join(", ")) }
    }

    /// The command that the user most likely wants next.
    pub fn next_command(&self) -> Option<String> {
        let id = self.id.argument();
        match (self.state, self.outcome) {
            (State::Done, _) if self.waiting.is_some() => None,
            (State::Done, Some(Outcome::Pass)) => {
                self.branch.as_ref().map(|_| format!("cq land {id}"))
            }
            (State::Done, _) => self.branch.as_ref().map(|_| format!("cq diff {id}")),
            (State::Failed, Some(Outcome::Blocked)) => {
                Some(format!("cq retry {id} --note \"your answer\""))
            }
            (State::Failed, Some(Outcome::Fail)) if self.kind == TaskKind::Script => {
                Some(format!("cq logs {id}"))
            }
            (State::Failed, Some(Outcome::Fail)) => {
                Some(format!("cq retry {id} --note \"a hint\""))
            }
            (State::Draft, _) => Some(format!("cq approve {id}")),
            (State::Doing, _) => Some(format!("cq logs {id} --follow")),
            (State::Failed | State::Todo | State::Recurring | State::Landed, _) => None,
        }
    }
}
