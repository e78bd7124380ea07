//! What the verifier saw when it ran setup and verify on one tree. A stored format.

use serde::{Deserialize, Serialize};

use super::event::Step;
use super::object_id::TreeId;
use super::settings::words;
use super::{Time, checks};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Receipt {
    pub tree: TreeId,
    /// A digest of all else that the result depends on: commands, variables, tools and copied files.
    pub conditions: String,
    /// In the order that they ran. The first that fails is the last.
    pub commands: Vec<CommandResult>,
    pub at: Time,
    /// Whether the slot had no caches.
    pub is_cold: bool,
    pub tests_passed: Option<u64>,
    /// The tracked files that a passing verify changed, so that it did not run on `tree` alone.
    pub rewritten: Vec<String>,
    /// What the sandbox refused a verify that passed all the same, perhaps by skipping tests.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refused: Option<String>,
    /// The end of what the last command printed. It is in the logs, so it is not stored again.
    #[serde(skip)]
    pub output: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CommandResult {
    /// [`Step::Setup`] or [`Step::Verify`].
    pub step: Step,
    pub command: String,
    pub ending: CommandEnding,
    /// Such as `verify exited with 1`.
    pub description: String,
    pub seconds: f64,
}

words! {
    pub enum CommandEnding {
        Passed = "passed",
        Failed = "failed",
        TimedOut = "timed-out",
        Killed = "killed",
        CouldNotStart = "could-not-start",
        /// It failed after the sandbox refused it something.
        Refused = "refused",
    }
}

impl Receipt {
    pub fn failed_command(&self) -> Option<&CommandResult> {
        self.commands.iter().find(|command| command.ending != CommandEnding::Passed)
    }

    pub fn passed(&self) -> bool {
        self.failed_command().is_none()
    }

    /// Whether setup failed or verify could not do its job, so that it says nothing of the code.
    pub fn could_not_run(&self) -> bool {
        self.failed_command().is_some_and(|failed| {
            failed.step == Step::Setup
                || matches!(failed.ending, CommandEnding::CouldNotStart | CommandEnding::Refused)
        })
    }

    /// How it ended, such as `verify exited with 1`.
    pub fn describe(&self) -> &str {
        self.commands.last().map_or("nothing ran", |command| &command.description)
    }

    /// The lines of the output that say most about a failure; `None` if nothing was printed.
    pub fn excerpt(&self, max_bytes: usize) -> Option<String> {
        Some(checks::excerpt(&self.output, max_bytes)).filter(|output| !output.trim().is_empty())
    }

    /// Whether both runs had the same files and conditions, and so should have ended alike.
    pub fn repeats(&self, other: &Self) -> bool {
        (&self.tree, &self.conditions) == (&other.tree, &other.conditions)
    }
}
