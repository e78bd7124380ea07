//! Agent CLIs: a request becomes arguments, and output lines become a reply.
//!
//! Only this module knows an agent's flags and output. A new agent is one file and one line
//! in [`Kind::agent`].

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Time;
use super::settings::{Permissions, table, words};

table! {
    /// One `[providers.NAME]`: an agent CLI and the account that it uses.
    pub struct Provider {
        /// The config fills this in from the provider's name where that is a kind.
        kind: Kind = Kind::Claude,
        path: Option<String> = None,
        config_dir: Option<String> = None,
        model: Option<String> = None,
        args: Vec<String> = Vec::new(),
        env: BTreeMap<String, String> = BTreeMap::new(),
        enabled: bool = true,
        fallback: Option<String> = None,
        fallback_model: Option<String> = None,
        allow_paid: bool = false,
        reserve: f64 = 0.1,
        limit_grace: Duration = Duration::from_secs(5),
        limit_sleep: Duration = Duration::from_mins(15),
        transient_retries: usize = 3,
        transient_sleep: Duration = Duration::from_mins(1),
    }
}

words! {
    pub enum Kind {
        Claude = "claude",
        Codex = "codex",
        Opencode = "opencode",
        Gemini = "gemini",
        Command = "command",
    }
}

/// One run of an agent.
#[derive(Debug, Clone, Copy)]
pub struct Request<'a> {
    /// With `~` already expanded in `path` and `config_dir`.
    pub provider: &'a Provider,
    pub dir: &'a Path,
    /// A private temporary folder for [`Invocation::files`].
    pub scratch: &'a Path,
    pub prompt: &'a str,
    pub model: Option<&'a str>,
    pub effort: Option<&'a str>,
    /// What is left of the task's budget.
    pub budget_usd: Option<f64>,
    /// Whether cq's sandbox surrounds this run.
    pub sandboxed: bool,
    pub mode: Mode<'a>,
}

#[derive(Debug, Clone, Copy)]
pub enum Mode<'a> {
    /// Starts a conversation. `id` is a fresh UUID, for agents that let the caller choose.
    Start { id: &'a str, permissions: &'a Permissions },
    /// Continues one; `used` is what that session has used so far, for agents that report totals.
    Resume { id: &'a str, permissions: &'a Permissions, used: Usage },
    /// A side call: one answer that follows a JSON schema, with no conversation kept.
    Ask { schema: &'a serde_json::Value, may_read_files: bool },
}

/// How to start the agent's program.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Invocation {
    pub args: Vec<String>,
    /// Set last, over the provider's own `env`.
    pub env: BTreeMap<String, String>,
    pub stdin: String,
    /// Written before it starts.
    pub files: Vec<(PathBuf, String)>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stream {
    Stdout,
    Stderr,
}

/// What a line of output tells while the agent is still running.
#[derive(Debug, Clone, PartialEq)]
pub enum Signal {
    /// The id to resume with; sent once.
    Session(String),
    /// The agent's words.
    Said(String),
    /// A tool call, as a short line such as `Bash: cargo test`.
    Used(String),
    /// The final result has arrived, so the process should now exit.
    Finished,
    /// The run must be ended now, as on paid overage; the reply says why.
    Abort,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Reply {
    pub class: Class,
    /// The agent's last message when it is done, and otherwise the error in its own words.
    pub text: String,
    /// The answer to [`Mode::Ask`].
    pub structured: Option<serde_json::Value>,
    /// This run alone.
    pub usage: Usage,
    pub windows: Vec<Window>,
    pub billing: Option<Billing>,
    /// The model that answered, where the agent names it.
    pub model: Option<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Class {
    Done,
    /// A usage limit. With `model`, such as `opus`, it holds only models whose name contains that.
    Limit {
        reset: Option<Time>,
        model: Option<String>,
    },
    Transient,
    /// Login or billing: it needs a person.
    Auth,
    /// The program refused its arguments or the model's name.
    Config,
    Budget,
    SessionLost,
    Failed,
}

/// What is unknown is `None`, never zero.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    pub cost_usd: Option<f64>,
    /// Without the cached ones.
    pub input_tokens: Option<u64>,
    /// Read from or written to the cache.
    pub cached_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
}

impl std::ops::AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        fn sum<T>(a: Option<T>, b: Option<T>, add: fn(T, T) -> T) -> Option<T> {
            a.into_iter().chain(b).reduce(add)
        }
        self.cost_usd = sum(self.cost_usd, other.cost_usd, |a, b| ((a + b) * 1e9).round() / 1e9);
        self.input_tokens = sum(self.input_tokens, other.input_tokens, u64::saturating_add);
        self.cached_tokens = sum(self.cached_tokens, other.cached_tokens, u64::saturating_add);
        self.output_tokens = sum(self.output_tokens, other.output_tokens, u64::saturating_add);
    }
}

/// How much of an allowance is used.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Window {
    pub span: Span,
    /// From 0 to 1.
    pub used: f64,
    pub resets_at: Time,
}

words! {
    pub enum Span {
        FiveHour = "five-hour",
        Weekly = "weekly",
    }
}

words! {
    pub enum Billing {
        Subscription = "subscription",
        ApiKey = "api-key",
        Overage = "overage",
    }
}
