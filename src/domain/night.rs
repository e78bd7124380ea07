//! A night's own journal: what happened that belongs to no one task. A stored format.

use serde::{Deserialize, Serialize};

use super::Time;
use super::history::Fold;
use super::settings::words;
use super::task::TaskId;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "kebab-case")]
pub enum NightEvent {
    /// Written again when a later batch joins this night's report.
    Began,
    Took {
        id: TaskId,
    },
    Idled(Idle),
    /// Something that needs the user.
    Warned {
        text: String,
    },
    Noted {
        text: String,
    },
    Integrated(Integration),
    Ended,
    #[serde(other)]
    Unknown,
}

/// Time in which no task could run.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Idle {
    pub cause: IdleCause,
    pub from: Time,
    pub to: Time,
}

words! {
    pub enum IdleCause {
        Limit = "limit",
        Outage = "outage",
        Sleep = "sleep",
    }
}

/// The trial merge of one project's finished changes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Integration {
    pub project: String,
    /// Set for the tasks that have another base than their project's.
    #[serde(default)]
    pub base: Option<String>,
    /// `None` when nothing could be combined.
    pub branch: Option<String>,
    pub merged: Vec<TaskId>,
    pub left_out: Vec<LeftOut>,
    /// Why there is no verdict, as when the base itself is red.
    #[serde(default)]
    pub problem: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LeftOut {
    pub id: TaskId,
    pub reason: Clash,
    /// The tasks that it clashes with; none if it clashes with the base.
    pub with: Vec<TaskId>,
    /// The files in conflict, or the lines of verify's output that say most.
    #[serde(default)]
    pub detail: Option<String>,
    /// Set if it is left out only because this task, which it is built on, is.
    #[serde(default)]
    pub parent: Option<TaskId>,
}

impl LeftOut {
    /// Such as `conflicts with 003-prices`, to follow the task's id.
    pub fn cause(&self, base: &str) -> String {
        let with: Vec<String> = self.with.iter().map(ToString::to_string).collect();
        let with = if with.is_empty() { format!("{base} as it is now") } else { with.join(", ") };
        match (&self.parent, self.reason) {
            (Some(parent), _) => format!("is built on {parent}, which clashes with {with}"),
            (None, Clash::Conflict) => format!("conflicts with {with}"),
            (None, Clash::Verify) => format!("fails verify together with {with}"),
        }
    }
}

words! {
    pub enum Clash {
        Conflict = "conflict",
        Verify = "verify",
    }
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct NightHistory {
    pub began: Time,
    /// The last sign of life.
    pub latest: Time,
    pub has_ended: bool,
    /// In the order taken; a task that was taken again stands again.
    pub took: Vec<TaskId>,
    pub idle: Vec<Idle>,
    pub warnings: Vec<String>,
    pub notes: Vec<String>,
    pub integrations: Vec<Integration>,
}

impl NightHistory {
    /// A night that is running or was killed goes on past its own last word.
    pub fn includes(&self, time: Time) -> bool {
        time >= self.began && (time <= self.latest || !self.has_ended)
    }
}

impl Fold for NightHistory {
    type Event = NightEvent;

    fn apply(&mut self, at: Time, event: NightEvent) {
        if self.began == Time::default() {
            self.began = at;
        }
        self.latest = at;
        match event {
            NightEvent::Began => self.has_ended = false,
            NightEvent::Took { id } => self.took.push(id),
            NightEvent::Idled(idle) => self.idle.push(idle),
            NightEvent::Warned { text } => self.warnings.push(text),
            NightEvent::Noted { text } => self.notes.push(text),
            NightEvent::Integrated(integration) => {
                let place = (&integration.project, &integration.base);
                self.integrations.retain(|earlier| (&earlier.project, &earlier.base) != place);
                self.integrations.push(integration);
            }
            NightEvent::Ended => self.has_ended = true,
            NightEvent::Unknown => {}
        }
    }
}
