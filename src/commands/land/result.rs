//! What came of a landing, as `--json` and the API give it.

use std::collections::HashSet;

use serde::Serialize;

use crate::domain::night::{Clash, LeftOut};
use crate::domain::object_id::CommitId;
use crate::domain::settings::words;
use crate::domain::task::TaskId;

#[derive(Debug, Default, Serialize)]
pub struct Landing {
    /// Parents first.
    pub landed: Vec<TaskId>,
    /// Those whose change the base had already.
    pub already: Vec<TaskId>,
    pub left_out: Vec<Refused>,
    pub moved: Vec<Advance>,
    /// False if something that was asked for did not land. What `--all` passes over was not asked for.
    pub is_complete: bool,
    /// Every task in one of the lists above.
    #[serde(skip)]
    decided: HashSet<TaskId>,
}

/// One branch of the user's that moved.
#[derive(Debug, Serialize)]
pub struct Advance {
    /// The landing's name, for `cq undo`.
    pub id: String,
    pub project: String,
    pub branch: String,
    pub from: CommitId,
    pub to: CommitId,
    pub tasks: Vec<TaskId>,
    /// A command that puts the branch back, or else says why it cannot.
    pub undo: String,
    pub notes: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Refused {
    pub id: TaskId,
    pub reason: Obstacle,
    pub with: Vec<TaskId>,
    /// The cause and what to do about it, to follow the task's id.
    pub message: String,
    /// The files in conflict, or the lines of verify's output that say most.
    pub detail: Option<String>,
}

words! {
    pub enum Obstacle {
        Conflict = "conflict",
        Verify = "verify",
        /// It was checked again, and failed.
        Failed = "failed",
        /// By the user's files, or by trouble with the repository.
        Blocked = "blocked",
        /// It is built on a change that has not landed.
        Parent = "parent",
        /// It lands only when it is named.
        Review = "review",
        Secret = "secret",
        /// No branch holds its work.
        Gone = "gone",
        PullRequest = "pull-request",
    }
}

impl Obstacle {
    /// Whether `cq land --all` has failed if it meets this, rather than passed the task over.
    pub fn is_trouble(self) -> bool {
        match self {
            Self::Conflict | Self::Verify | Self::Failed | Self::Blocked => true,
            Self::Parent | Self::Review | Self::Secret | Self::Gone | Self::PullRequest => false,
        }
    }
}

/// The first thing that is decided about a task stands.
impl Landing {
    pub(super) fn has_decided(&self, id: &TaskId) -> bool {
        self.decided.contains(id)
    }

    pub(super) fn add_landed(&mut self, id: &TaskId) {
        self.landed.extend(self.decided.insert(id.clone()).then(|| id.clone()));
    }

    pub(super) fn add_already_landed(&mut self, id: &TaskId) {
        self.already.extend(self.decided.insert(id.clone()).then(|| id.clone()));
    }

    pub(super) fn refuse(&mut self, id: &TaskId, reason: Obstacle, message: String) {
        self.add_refused(Refused {
            id: id.clone(),
            reason,
            with: Vec::new(),
            message,
            detail: None,
        });
    }

    pub(super) fn refuse_clash(&mut self, base: &str, clash: LeftOut) {
        let retry = clash.parent.as_ref().unwrap_or(&clash.id).argument();
        let message = format!("it {}; `cq retry {retry}`", clash.cause(base));
        let LeftOut { id, reason, with, detail, .. } = clash;
        let reason = match reason {
            Clash::Conflict => Obstacle::Conflict,
            Clash::Verify => Obstacle::Verify,
        };
        self.add_refused(Refused { id, reason, with, message, detail });
    }

    pub(super) fn add_refused(&mut self, refused: Refused) {
        self.left_out.extend(self.decided.insert(refused.id.clone()).then_some(refused));
    }
}
