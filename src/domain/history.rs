//! A task's journal folded into its present state. An attempt resumes from this alone.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Time;
use super::change::Diffstat;
use super::event::{
    Change, Clashed, Event, Input, Landed, Origin, PullRequest, Purpose, Requeue, Retry, Round,
    Spend, Start, Status, Step, Verdict,
};
use super::object_id::{CommitId, TreeId};
use super::outcome::{Flag, Outcome};
use super::provider::Usage;
use super::task::TaskId;

pub const FORMAT_VERSION: u32 = 1;

/// One line of a journal.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Record<E> {
    pub v: u32,
    pub at: Time,
    #[serde(flatten)]
    pub event: E,
}

/// State that is built from a journal's events.
pub trait Fold: Default {
    type Event: Serialize + serde::de::DeserializeOwned;

    fn apply(&mut self, at: Time, event: Self::Event);

    /// A line that a crash tore is passed over, wherever it stands.
    fn from_journal(journal: &[u8]) -> Self {
        let mut state = Self::default();
        for line in journal.split(|byte| *byte == b'\n') {
            if let Ok(record) = serde_json::from_slice::<Record<Self::Event>>(line) {
                state.apply(record.at, record.event);
            }
        }
        state
    }
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct History {
    pub origin: Option<Origin>,
    pub attempts: usize,
    pub start: Option<Start>,
    pub change: Option<Change>,
    /// Every start that the branch has had, since each may still be in its history.
    pub starts: Vec<CommitId>,
    /// Every task that the branch has been built on.
    pub past_parents: Vec<TaskId>,
    /// The commit, file and line of each secret that a verdict has flagged.
    pub secret_lines: BTreeSet<(CommitId, String, usize)>,
    /// The branch's tip when cq last looked, and the change up to it.
    pub tip: Option<(CommitId, Diffstat)>,
    pub session: Option<Session>,
    /// The user has edited the task since the agent last answered.
    pub is_text_unseen: bool,
    /// The latest attempt, open or ended.
    pub attempt: Attempt,
    /// How the latest attempt ended; `None` while it is open.
    pub verdict: Option<Verdict>,
    /// The start and tip of the branch when the latest verdict was given.
    pub ended_on: Option<(CommitId, CommitId)>,
    /// The same for the last time that the agent gave up, and that edits could not be committed.
    pub blocked_on: Option<(CommitId, CommitId)>,
    pub incomplete_on: Option<(CommitId, CommitId)>,
    /// What the user asked of the next attempt.
    pub retry: Option<Retry>,
    pub spends: Vec<(Time, Spend)>,
    pub spans: Vec<Span>,
    pub ended_at: Option<Time>,
    /// These three are what cq last found. Only `changes::standing` can say whether they still hold.
    pub landed: Option<Landed>,
    pub gone: Option<String>,
    pub clash: Option<Clashed>,
    /// It has landed before, and that was undone.
    pub was_undone: bool,
    pub pushed: Option<CommitId>,
    /// The branch's name on the remote.
    pub pushed_as: Option<String>,
    pub pushed_to: Option<String>,
    pub pull_request: Option<PullRequest>,
    /// The commit that the pull request's body describes.
    pub described: Option<CommitId>,
    /// The head commits, and the review comments, that have been handed to the agent.
    pub followed_up: Vec<String>,
    pub comments_seen: Vec<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Session {
    pub provider: String,
    pub id: String,
    pub used: Usage,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Attempt {
    /// How the attempt before this one ended, and what the user then asked.
    pub previous: Option<Verdict>,
    pub note: Option<String>,
    pub asked: Vec<Purpose>,
    /// What each fix round was told, oldest first.
    pub failures: Vec<String>,
    pub open: Option<Round>,
    /// Whether the open round has been sent before.
    pub is_sent: bool,
    pub summary: Option<String>,
    pub status: Option<Status>,
    /// The commits that cq made in this attempt, and so may amend.
    pub commits: Vec<CommitId>,
    pub red_trees: Vec<TreeId>,
    /// How many of those the agent has been asked to fix; a run can stop before it asks.
    pub red_trees_told: usize,
    pub stalls: usize,
    pub sessions_lost: usize,
    pub usage: Usage,
    pub worked: Duration,
    pub notes: Vec<String>,
    pub requeued: Option<Requeue>,
}

/// A stretch of time spent on one step.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Span {
    pub step: Step,
    pub lane: usize,
    pub from: Time,
    /// The last sign of life so far.
    pub to: Time,
    #[serde(skip)]
    is_open: bool,
}

impl Attempt {
    pub fn times_asked(&self, purpose: Purpose) -> usize {
        self.asked.iter().filter(|asked| **asked == purpose).count()
    }

    /// The hand-over once the open round has answered with `summary`. An explanation of removed
    /// tests is added to the earlier hand-over; any other answer replaces it.
    pub fn summary_with(&self, summary: &str) -> Option<String> {
        match (&self.summary, self.open.as_ref().map(|round| round.purpose)) {
            (earlier, _) if summary.is_empty() => earlier.clone(),
            (Some(earlier), Some(Purpose::Restore)) if earlier != summary => {
                Some(format!("{earlier}\n\n{summary}"))
            }
            _ => Some(summary.to_owned()),
        }
    }

    pub fn fix_rounds(&self) -> usize {
        self.times_asked(Purpose::Fix)
    }
}

impl History {
    pub fn is_open(&self) -> bool {
        self.attempts > 0 && self.verdict.is_none()
    }

    /// Over all attempts.
    pub fn usage(&self) -> Usage {
        self.spends.iter().fold(Usage::default(), |mut sum, (_, spend)| {
            sum += spend.usage;
            sum
        })
    }

    /// The branch and its tip, if cq has seen work on it.
    pub fn work(&self) -> Option<(&Change, &CommitId)> {
        let (change, (tip, _)) = (self.change.as_ref()?, self.tip.as_ref()?);
        (*tip != change.start).then_some((change, tip))
    }

    /// The branch's tip when cq last looked.
    pub fn last_seen_tip(&self) -> Option<&CommitId> {
        self.tip.as_ref().map(|(tip, _)| tip).or(self.change.as_ref().map(|change| &change.start))
    }

    /// Whether that tip differs from the branch's start in any file.
    pub fn has_change(&self) -> bool {
        self.work().is_some() && self.tip.as_ref().is_some_and(|(_, diffstat)| diffstat.files > 0)
    }

    /// The project that it last ran in.
    pub fn project(&self) -> Option<&str> {
        self.start.as_ref()?.project.as_deref()
    }

    /// How the task ended, for another task to read.
    pub fn as_input(&self, id: &TaskId) -> Input {
        let reason = self.verdict.as_ref().and_then(|verdict| verdict.reason.as_deref());
        let result: Vec<&str> = self.attempt.summary.as_deref().into_iter().chain(reason).collect();
        Input {
            name: id.to_string(),
            provider: self.start.as_ref().and_then(|start| start.provider.clone()),
            outcome: Some(
                self.verdict.as_ref().map_or(Outcome::Canceled, |verdict| verdict.outcome),
            ),
            result: result.join("\n\n"),
        }
    }

    fn begin_attempt(&mut self) {
        let retry = self.retry.take().unwrap_or_default();
        let starts_over = retry.fresh || self.landed.is_some();
        if starts_over {
            (self.change, self.tip, self.session, self.landed) = Default::default();
            (self.ended_on, self.blocked_on, self.incomplete_on) = Default::default();
            (self.pushed, self.pushed_as, self.pull_request, self.described) = Default::default();
            (self.starts, self.past_parents, self.followed_up, self.comments_seen) =
                Default::default();
        }
        (self.gone, self.clash, self.was_undone) = Default::default();
        let previous = self.verdict.take().filter(|_| !starts_over);
        // Its pull request may be closed. If it is not, publishing finds it again.
        if previous.as_ref().is_some_and(|verdict| verdict.outcome == Outcome::Discarded) {
            (self.pull_request, self.described) = (None, None);
        }
        let summary = self.attempt.summary.take().filter(|_| !starts_over);
        self.attempt = Attempt { previous, summary, note: retry.note, ..Attempt::default() };
        self.attempts += 1;
        self.ended_at = None;
    }

    /// The branches that the change landed on, is for `now`, and was made or checked for.
    pub fn base_names<'a>(&'a self, now: &'a str) -> Vec<&'a str> {
        let landed_on = self.landed.as_ref().and_then(|landed| landed.base.as_deref());
        let about = self.verdict.as_ref().and_then(|verdict| verdict.about.as_ref());
        let made_for = self.change.as_ref().map(Change::base_name);
        let mut names = Vec::new();
        for name in [landed_on, Some(now), made_for, about.map(|about| about.base.as_str())] {
            names.extend(name.filter(|name| !names.contains(name)));
        }
        names
    }

    fn end(&mut self, at: Time, verdict: Verdict) {
        self.ended_on = self.work().map(|(change, tip)| (change.start.clone(), tip.clone()));
        if verdict.outcome == Outcome::Blocked {
            self.blocked_on = self.ended_on.clone();
        }
        if let Some(about) = &verdict.about {
            let secrets = verdict.findings.iter().filter(|found| found.flag == Flag::Secret);
            self.secret_lines
                .extend(secrets.map(|it| (about.commit.clone(), it.path.clone(), it.line)));
        }
        (self.verdict, self.ended_at, self.clash) = (Some(verdict), Some(at), None);
        // The pull request still gives the last verdict.
        self.described = None;
    }

    /// Time counts up to the last event of a run, so the gap after a crash is never counted.
    fn track_time(&mut self, at: Time, event: &Event) {
        if let Some(span) = self.spans.last_mut().filter(|span| span.is_open) {
            let is_after_crash = matches!(event, Event::Started(_) | Event::Crashed);
            if !is_after_crash {
                self.attempt.worked += (at - span.to).to_std().unwrap_or_default();
                span.to = at;
            }
            span.is_open = !is_after_crash
                && !matches!(
                    event,
                    Event::Step { .. } | Event::Requeued(_) | Event::Ended(_) | Event::Rechecked(_)
                );
        }
        let (step, lane) = match (event, &self.start) {
            (Event::Started(start), _) => (Step::Prepare, start.lane),
            (Event::Step { step }, Some(start)) => (*step, start.lane),
            _ => return,
        };
        self.spans.push(Span { step, lane, from: at, to: at, is_open: true });
    }
}

impl Fold for History {
    type Event = Event;

    fn apply(&mut self, at: Time, event: Event) {
        self.track_time(at, &event);
        let attempt = &mut self.attempt;
        match event {
            Event::Queued(origin) => self.origin = Some(origin),
            Event::Started(start) => {
                if !self.is_open() {
                    self.begin_attempt();
                }
                self.attempt.requeued = None;
                self.is_text_unseen |=
                    self.start.as_ref().is_some_and(|last| last.text != start.text);
                self.start = Some(start);
            }
            Event::Branched(change) => {
                // What was committed on another start is not this attempt's to amend.
                attempt.commits.clear();
                self.starts.push(change.start.clone());
                self.past_parents.extend(change.parents.iter().cloned());
                (self.change, self.tip) = (Some(change), None);
            }
            Event::Asked(round) => {
                attempt.asked.push(round.purpose);
                if round.purpose == Purpose::Fix {
                    attempt.failures.push(round.request.clone());
                    attempt.red_trees_told = attempt.red_trees.len();
                }
                (attempt.open, attempt.is_sent) = (Some(round), false);
            }
            Event::Prompted => attempt.is_sent = true,
            Event::Session { provider, id } => {
                let same = self.session.take().filter(|session| session.id == id);
                let used = same.map(|session| session.used).unwrap_or_default();
                self.session = Some(Session { provider, id, used });
            }
            Event::SessionLost => {
                attempt.sessions_lost += 1;
                self.session = None;
            }
            Event::Stalled => attempt.stalls += 1,
            Event::Spent(spend) => {
                attempt.usage += spend.usage;
                let is_conversation = matches!(spend.step, Step::Agent | Step::Fix);
                if let Some(session) = self
                    .session
                    .as_mut()
                    .filter(|one| is_conversation && one.provider == spend.provider)
                {
                    session.used += spend.usage;
                }
                self.spends.push((at, spend));
            }
            Event::Committed { commit, own, whole, diffstat } => {
                if !whole {
                    self.incomplete_on =
                        self.change.as_ref().map(|it| (it.start.clone(), commit.clone()));
                }
                attempt.commits.extend(own.then(|| commit.clone()));
                self.tip = Some((commit, diffstat));
            }
            Event::Answered { summary, status } => {
                attempt.summary = attempt.summary_with(&summary);
                (attempt.status, attempt.open) = (Some(status), None);
                self.is_text_unseen = false;
            }
            Event::Verified { tree, passed } => attempt.red_trees.extend((!passed).then_some(tree)),
            Event::Noted { text } if !attempt.notes.contains(&text) => attempt.notes.push(text),
            Event::Requeued(requeue) => attempt.requeued = Some(requeue),
            Event::Ended(verdict) | Event::Rechecked(verdict) => self.end(at, verdict),
            Event::Retried(retry) => {
                // A task that was moved to `failed/` by hand still has its attempt open.
                if self.is_open() {
                    self.verdict = Some(Verdict::new(Outcome::Canceled));
                }
                self.retry = Some(retry);
            }
            Event::Landed(landed) => {
                (self.landed, self.gone, self.clash) = (Some(landed), None, None)
            }
            Event::Gone { reason } => (self.landed, self.gone) = (None, Some(reason)),
            Event::Reopened => {
                self.was_undone |= self.landed.take().is_some();
                self.gone = None;
            }
            Event::Clashed(clash) => self.clash = Some(clash),
            Event::ClashSettled => self.clash = None,
            Event::Pushed { commit, branch, remote } => {
                (self.pushed, self.pushed_as, self.pushed_to) =
                    (Some(commit), Some(branch), remote);
            }
            Event::PullRequest(pull_request) => {
                (self.pull_request, self.described) = (Some(pull_request), self.pushed.clone());
            }
            Event::FollowedUp { head, comments } => {
                self.followed_up.push(head);
                self.comments_seen.extend(comments);
            }
            Event::Step { .. } | Event::Noted { .. } | Event::Crashed | Event::Unknown => {}
        }
    }
}
