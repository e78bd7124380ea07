//! The rounds of a conversation with an agent, for changes and answers alike.

use std::path::Path;

use super::lane::{Finish, LaneEvent, Permit};
use super::run::Run;
use crate::domain::event::{Event, Purpose, Requeue, Round, Route, Spend, Status, Step, Verdict};
use crate::domain::outcome::{Flag, Outcome};
use crate::domain::provider::{Class, Mode, Signal};
use crate::domain::schedule::Reason;
use crate::domain::settings::{FollowUps, Permissions};
use crate::domain::{hand_over, prompt, text};
use crate::error::Result;
use crate::system::process::Ending;
use crate::workspace::agent::{self, AgentCall, Called};
use crate::workspace::run_dir::RunDir;

/// How often a session that goes silent is resumed.
const MAX_STALLS: usize = 2;
/// A task up to this size is repeated on resuming, in case the agent never got to read it.
const REPEATED_TASK_BYTES: usize = 8 * 1024;

/// The values that every opening prompt has.
pub type Values<'a> = Vec<(&'static str, &'a str)>;

impl Run<'_> {
    pub(super) fn ask(&mut self, purpose: Purpose, request: String) -> Result<()> {
        self.journal.append(Event::Asked(Round { purpose, request }))
    }

    /// Opens the attempt's first round, unless it has had one.
    pub(super) fn open_attempt(&mut self) -> Result<()> {
        let attempt = &self.journal.attempt;
        if !attempt.asked.is_empty() {
            return Ok(());
        }
        let previous = attempt.previous.as_ref();
        let has_past = self.journal.work().is_some() || self.journal.session.is_some();
        if attempt.note.is_none() && !(has_past && previous.is_some()) {
            return self.ask(Purpose::Build, String::new());
        }
        let output = previous
            .and_then(|verdict| verdict.output.as_deref())
            .map(|output| text::fenced("text", output));
        let conflicts = self.journal.change.as_ref().map(|change| prompt::paths(&change.conflicts));
        let request = self.job.home.prompt(
            prompt::RETRY,
            &[
                ("outcome", previous.map_or("", |verdict| verdict.outcome.word())),
                (
                    "reason",
                    previous.and_then(|verdict| verdict.reason.as_deref()).unwrap_or_default(),
                ),
                ("output", &output.unwrap_or_default()),
                ("conflicts", &conflicts.unwrap_or_default()),
                ("task", if self.journal.is_text_unseen { &self.resolved.task.body } else { "" }),
                ("note", attempt.note.as_deref().unwrap_or_default()),
            ],
        )?;
        self.ask(Purpose::Build, request)
    }

    /// Renders the prompt that begins a session, with `more` besides the usual values.
    pub(super) fn opening(&self, template: prompt::Prompt, more: &Values<'_>) -> Result<String> {
        let (home, settings) = (&self.job.home, &self.resolved.settings);
        let follow_ups = if settings.follow_ups == FollowUps::Off { "" } else { "yes" };
        let outbox = match settings.permissions {
            // It has no shell.
            Permissions::ReadOnly => String::new(),
            Permissions::Default | Permissions::Allow(_) => {
                home.prompt(prompt::OUTBOX, &[("follow_ups", follow_ups)])?
            }
        };
        let inputs = prompt::inputs(&self.job.inputs);
        let mut values = vec![
            ("task", self.resolved.task.body.as_str()),
            ("inputs", &inputs),
            ("instructions", settings.instructions.as_deref().unwrap_or_default()),
            ("outbox", &outbox),
            ("sandboxed", if self.resolved.settings.sandbox { "yes" } else { "" }),
            ("request", self.journal.attempt.open.as_ref().map_or("", |round| &round.request)),
        ];
        values.extend(more);
        home.prompt(template, &values)
    }

    /// Whether the task may make another call now, and to whom.
    pub(super) fn permit(&self) -> Result<Permit, Finish> {
        let settings = &self.resolved.settings;
        if self.is_budget_spent() {
            return Err(self.over_budget().into());
        }
        let claimed = self.job.claim.route.as_ref().expect("a task with an agent has a route");
        let attempt = &self.journal.attempt;
        let is_last_fix = attempt.open.as_ref().is_some_and(|round| round.purpose == Purpose::Fix)
            && attempt.fix_rounds() >= settings.max_fixes;
        let stronger = settings
            .escalate
            .clone()
            .filter(|_| is_last_fix && claimed.provider == settings.provider);
        let stronger = stronger.map(|model| Route { model: Some(model), ..claimed.clone() });
        let mut why = String::new();
        for route in stronger.iter().chain([claimed]) {
            match self.may_call(route) {
                Ok(permit) if permit.route == *route => return Ok(permit),
                Ok(permit) => {
                    why = format!(
                        "{} is limited, so {} takes over",
                        route.provider, permit.route.provider
                    )
                }
                Err(waiting) => why = waiting.detail,
            }
        }
        Err(Finish::Requeued(Requeue { why, awaits: None }))
    }

    /// Sends the open round: into the task's session if this provider has one, and otherwise
    /// as part of `opening`.
    pub(super) fn send(
        &mut self,
        dir: &RunDir,
        permit: &Permit,
        opening: &dyn Fn(&Self) -> Result<String>,
    ) -> Result<Called, Finish> {
        let Round { purpose, request } =
            self.journal.attempt.open.clone().expect("a round is open");
        let keeps_sessions =
            self.job.config.providers[&permit.route.provider].kind.agent().keeps_sessions();
        let session = self
            .journal
            .session
            .clone()
            .filter(|session| keeps_sessions && session.provider == permit.route.provider);
        let (permissions, body) = (&self.resolved.settings.permissions, &self.resolved.task.body);
        let fresh_id = uuid::Uuid::new_v4().to_string();
        let (mode, prompt) = match &session {
            None => (Mode::Start { id: &fresh_id, permissions }, opening(self)?),
            Some(session) => {
                let mode = Mode::Resume { id: &session.id, permissions, used: session.used };
                let is_unseen = self.journal.is_text_unseen;
                let repeats =
                    is_unseen || (purpose == Purpose::Build && body.len() <= REPEATED_TASK_BYTES);
                let values = [
                    ("task", if repeats { body.as_str() } else { "" }),
                    ("task_changed", if is_unseen { "yes" } else { "" }),
                    ("request", &request),
                ];
                let is_new = !self.journal.attempt.is_sent && !request.is_empty();
                (
                    mode,
                    if is_new {
                        request.clone()
                    } else {
                        self.job.home.prompt(prompt::RESUME, &values)?
                    },
                )
            }
        };
        let step = if purpose == Purpose::Fix { Step::Fix } else { Step::Agent };
        let log = self.begin(step)?;
        self.journal.append(Event::Prompted)?;
        Ok(self.call(dir, permit, step, (mode, &prompt), &log)?)
    }

    /// Makes one call, and accounts for it.
    pub(super) fn call(
        &mut self,
        dir: &RunDir,
        permit: &Permit,
        step: Step,
        (mode, prompt): (Mode<'_>, &str),
        log: &Path,
    ) -> Result<Called> {
        let (job, tell, route, settings) =
            (self.job, self.tell, &permit.route, &self.resolved.settings);
        let is_side_call = matches!(mode, Mode::Ask { .. });
        let outbox = self.outbox();
        let call = AgentCall {
            step,
            provider: &job.config.providers[&route.provider],
            model: route.model.as_deref(),
            effort: settings.effort_for(&route.provider),
            prompt,
            mode,
            budget_usd: self.budget_left().into_iter().chain(permit.budget_usd).reduce(f64::min),
            log_stem: log,
            outbox: (!is_side_call).then_some(&outbox),
        };
        self.has_prompted = true;
        let called = agent::call(dir, &call, &mut |signal| {
            match signal {
                Signal::Session(id) if !is_side_call => {
                    self.journal.commit(Event::Session { provider: route.provider.clone(), id })?;
                }
                Signal::Said(line) | Signal::Used(line) => {
                    tell(LaneEvent::Said(text::one_line(&line, 200)))
                }
                Signal::Session(_) | Signal::Finished | Signal::Abort => {}
            }
            Ok(())
        })?;
        let reply = &called.reply;
        tell(LaneEvent::Called(route.clone(), Box::new(reply.clone())));
        let model = reply.model.clone().or(route.model.clone());
        let spend = Spend {
            step,
            provider: route.provider.clone(),
            model,
            usage: reply.usage,
            billing: reply.billing,
        };
        self.journal.append(Event::Spent(spend))?;
        if let Some(refused) = called.ran.refused().filter(|_| !is_side_call) {
            self.note(format!("the sandbox refused the agent {refused}"))?;
        }
        Ok(called)
    }

    /// Takes in how a call ended. The round stays open if it is to be sent again.
    pub(super) fn accept_reply(
        &mut self,
        Called { reply, ran }: Called,
        permit: &Permit,
    ) -> Result<(), Finish> {
        let attempt = &self.journal.attempt;
        let said = text::one_line(&reply.text, 300);
        let requeue = |what: &str| {
            Finish::Requeued(Requeue {
                why: format!("{} {what}: {said}", permit.route.provider),
                awaits: None,
            })
        };
        let event = match (&reply.class, &ran.ending) {
            (Class::Done, _) => {
                let (summary, status) = hand_over::read(&reply.text);
                Event::Answered { summary, status }
            }
            (_, Ending::Stopped) => return Err(Finish::Stopped),
            (Class::Limit { .. }, _) => return Err(requeue("reached a usage limit")),
            (_, Ending::TimedOut) => {
                return Err(Verdict::fail(Flag::Timeout, format!("the {}", ran.describe())).into());
            }
            (Class::Transient, _) => return Err(requeue("had an outage")),
            (Class::Auth, _) => return Err(requeue("refused the login")),
            (Class::Config, _) => return Err(requeue("could not be started")),
            (Class::UnknownModel, _) => {
                let detail = format!(
                    "{} does not know the model ({said}); `cq edit {} --model NAME`",
                    permit.route.provider,
                    self.id.argument()
                );
                return Err(Finish::hold_task(Reason::Provider, detail));
            }
            (_, Ending::Idle) if attempt.stalls < MAX_STALLS => Event::Stalled,
            (_, Ending::Idle) => {
                let idle = text::duration(self.resolved.settings.idle_timeout);
                return Err(Verdict::fail(
                    Flag::Timeout,
                    format!("the agent went silent for {idle}, {} times", MAX_STALLS + 1),
                )
                .into());
            }
            // It was the night's money that ran out, or this lane's share of it: ask again.
            (Class::Budget, _)
                if reply
                    .usage
                    .cost_usd
                    .zip(permit.budget_usd)
                    .is_some_and(|(cost, share)| cost >= share) =>
            {
                return Ok(());
            }
            (Class::Budget, _) => return Err(self.over_budget().into()),
            (Class::SessionLost, _)
                if attempt.sessions_lost < 2 && self.journal.session.is_some() =>
            {
                Event::SessionLost
            }
            (Class::SessionLost | Class::Failed, _) => {
                let said = if said.is_empty() {
                    text::one_line(text::tail(&ran.output, 300), 300)
                } else {
                    said
                };
                let reason = format!("the {}: {said}", ran.describe());
                return Err(Verdict::fail(Flag::Agent, reason.trim_end_matches([':', ' '])).into());
            }
        };
        Ok(self.journal.append(event)?)
    }

    /// Whether the agent has said that it is done. If it has said nothing, it is asked once.
    pub(super) fn is_done(&mut self) -> Result<bool, Finish> {
        let attempt = &self.journal.attempt;
        match &attempt.status {
            Some(Status::Done) => Ok(true),
            Some(Status::Blocked(why)) if why.is_empty() => {
                Err(Verdict::because(Outcome::Blocked, "the agent gave up").into())
            }
            Some(Status::Blocked(why)) => Err(Verdict::because(Outcome::Blocked, why).into()),
            Some(Status::Missing) | None if attempt.asked.last() == Some(&Purpose::Finish) => {
                Err(Verdict::fail(
                    Flag::Unfinished,
                    "the agent never ended with `CQ-STATUS: done`, even when reminded",
                )
                .into())
            }
            Some(Status::Missing) | None => {
                self.ask(Purpose::Finish, self.job.home.prompt(prompt::FINISH, &[])?)?;
                Ok(false)
            }
        }
    }

    fn over_budget(&self) -> Verdict {
        let spent = text::cost(self.journal.attempt.usage.cost_usd);
        Verdict::fail(
            Flag::Budget,
            match self.resolved.settings.budget_usd {
                Some(budget) => format!("it spent {spent}, and `budget_usd` is {budget}"),
                None => format!(
                    "the agent stopped at its own limit of turns or cost, having spent {spent}"
                ),
            },
        )
    }
}
