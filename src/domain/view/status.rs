//! What the engine is doing now.

use serde::{Deserialize, Serialize};

use crate::domain::Time;
use crate::domain::event::Step;
use crate::domain::schedule::{Admission, Claim, Waiting};

/// The running batch, as it publishes itself in `state/` and to the terminal.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Live {
    /// The stamp of the night's report and trace; empty between batches.
    pub night: String,
    pub admission: Admission,
    pub running: Vec<Running>,
    /// What the batch is staying up for.
    pub wake: Option<Waiting>,
    /// What it is doing besides tasks, such as the trial merge.
    pub activity: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Running {
    #[serde(flatten)]
    pub claim: Claim,
    pub title: String,
    pub step: Step,
    pub since: Time,
    /// The agent's latest line.
    pub said: Option<String>,
}
