//! Claude Code, as of 2.1.50 and 2.1.358.
//!
//! No one field tells success: an API failure has the subtype `success`, and SIGINT exits 0.

use std::path::Path;

use chrono_tz::Tz;
use serde_json::Value;

use super::output::{Run, dollars, event, said, string, tokens, used};
use super::{
    Access, Agent, Billing, Class, CloudLogin, Footprint, Invocation, Mode, Provider, Reader,
    Readiness, Reply, Request, SettingsFile, Signal, Span, Stream, Usage, Variable, Window, limit,
    refusal,
};
use crate::domain::{Time, text};

const ACCOUNT: &str = "CLAUDE_CONFIG_DIR";

const STATE: &str = ".claude.json";

const SWITCHES: &[&str] = &[
    // A background command keeps the process alive after its result.
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS",
    // All worktrees of a repository share one memory, the user's checkout among them.
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY",
    // `@/some/file` in a prompt would paste that file in.
    "CLAUDE_CODE_DISABLE_FILE_MENTIONS",
    // It would answer a 403 by trying older models.
    "CLAUDE_CODE_NO_MODEL_FALLBACK",
];

const METERED: &[&str] = &[
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "CLAUDE_CODE_USE_ANTHROPIC_AWS",
    "CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD",
    "CLAUDE_CODE_USE_BEDROCK",
    "CLAUDE_CODE_USE_FOUNDRY",
    "CLAUDE_CODE_USE_MANTLE",
    "CLAUDE_CODE_USE_VERTEX",
];

/// What an enclosing Claude Code exports, and the switch that makes it sleep through a limit.
const DISRUPTIVE: &[&str] = &[
    "CLAUDECODE",
    "CLAUDE_CODE_CHILD_SESSION",
    "CLAUDE_CODE_ENTRYPOINT",
    "CLAUDE_CODE_RETRY_WATCHDOG",
    "CLAUDE_CODE_SESSION_ID",
    "CLAUDE_CODE_SSE_PORT",
];

pub struct Claude;

impl Agent for Claude {
    fn program(&self) -> Option<&'static str> {
        Some("claude")
    }

    fn invoke(&self, request: &Request<'_>) -> Invocation {
        let headless = ["-p", "--output-format", "stream-json", "--verbose"];
        let mut run = Invocation::new(request.provider, ACCOUNT, &headless);
        for switch in SWITCHES {
            run.set(switch, "1");
        }
        // The repository's settings would run its hooks unasked. Leaving them out drops its
        // `CLAUDE.md` too, which an added directory brings back.
        run.push(&["--setting-sources", "user"]);
        if request.access() != Access::Nothing {
            run.push(&["--add-dir", &request.dir.to_string_lossy()]);
            run.set("CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD", "1");
        }
        if request.sandboxed {
            run.push(&["--settings", r#"{"sandbox":{"enabled":false}}"#]);
        }
        permit(&mut run, request.access());
        offer_mcp(&mut run, request);
        if let Some(wrapper) = request.command_wrapper {
            run.set("CLAUDE_CODE_SHELL_PREFIX", &wrapper.to_string_lossy());
        }
        // Its own file tools do not go through the wrapper. `//` starts an absolute path.
        if let Some(folder) = request.folder.filter(|_| request.sandboxed).map(Path::display) {
            let rules =
                [format!("Edit(/{folder}/**)"), format!("Read(/{folder}/.credentials.json)")];
            run.push(&["--disallowedTools", &rules[0], &rules[1]]);
        }
        match request.mode {
            Mode::Start { id, .. } => run.push(&["--session-id", id]),
            Mode::Resume { id, .. } => run.push(&["--resume", id]),
            Mode::Ask { schema, .. } => {
                run.push(&["--no-session-persistence", "--json-schema", &schema.to_string()]);
            }
        }
        run.option("--model", request.model());
        run.option("--effort", request.effort);
        // It refuses a budget of zero.
        let budget = request.budget_usd.map(|left| format!("{:.4}", left.max(0.0001)));
        run.option("--max-budget-usd", budget.as_deref());
        run.push(&request.provider.args);
        run.stdin = request.prose();
        run
    }

    fn reader(&self, request: &Request<'_>, zone: Tz) -> Box<dyn Reader> {
        Box::new(Events {
            run: Run::new(request, zone),
            allow_paid: request.provider.allow_paid,
            result: None,
            error: None,
            limit: None,
            aborted: None,
            unbilled: Usage::default(),
            message_id: String::new(),
            windows: Vec::new(),
            billing: None,
            model: None,
        })
    }

    fn withholds(&self, variable: &str, allow_paid: bool) -> bool {
        DISRUPTIVE.contains(&variable) || (!allow_paid && METERED.contains(&variable))
    }

    fn footprint(&self) -> Footprint {
        Footprint {
            account: (ACCOUNT, ""),
            folder: ".claude",
            logins: ".credentials.json",
            state: "projects sessions session-env shell-snapshots todos tasks plans file-history \
                paste-cache backups cache debug statsig telemetry",
            instructions: "settings.json settings.local.json keybindings.json .claude.json \
                CLAUDE.md rules hooks commands agents skills plugins output-styles workflows local",
            upkeep: "FOLDER/plugins FOLDER.lock /.claude.json",
            settings: "settings.json .claude.json ~/.claude.json",
            variables: "ANTHROPIC_ CLAUDE_CODE_",
            hosts: "*.anthropic.com claude.ai *.claude.com",
            commands_read: Some("shell-snapshots session-env"),
            uses_keychain: true,
            ..Footprint::default()
        }
    }

    fn cloud_login(&self, variable: Variable<'_>) -> Option<CloudLogin> {
        let uses = |back_ends: &[&str]| {
            let switches =
                back_ends.iter().filter_map(|it| variable(&format!("CLAUDE_CODE_USE_{it}")));
            switches.into_iter().any(|value| !["", "0", "false"].contains(&&*value))
        };
        if uses(&["BEDROCK", "MANTLE", "ANTHROPIC_AWS"]) {
            let hosts = "*.amazonaws.com *.api.aws";
            return Some(CloudLogin {
                variables: "AWS_",
                reads: ".aws",
                writes: ".aws/sso/cache",
                hosts,
            });
        }
        uses(&["VERTEX", "ANTHROPIC_GOOGLE_CLOUD"]).then_some(CloudLogin::GOOGLE)
    }

    fn own_copy(&self, settings: &[SettingsFile]) -> Option<(&'static str, String)> {
        let mut state = settings.iter().rfind(|file| file.path.ends_with(STATE))?.parsed.clone();
        // These hold the tokens of MCP servers, and what was done in other projects.
        state.as_object_mut()?.retain(|key, _| !["mcpServers", "projects"].contains(&key.as_str()));
        Some((STATE, state.to_string()))
    }

    fn resumes_anywhere(&self) -> bool {
        true
    }

    fn chat(&self, provider: &Provider, _: &Path, session: &str) -> Option<Invocation> {
        Some(Invocation::new(provider, ACCOUNT, &["--resume", session]))
    }

    fn probe(&self, provider: &Provider) -> Option<Invocation> {
        Some(Invocation::new(provider, ACCOUNT, &["auth", "status"]))
    }

    fn readiness(&self, _: Option<i32>, stdout: &str, _: &str) -> Readiness {
        match event(stdout).and_then(|status| status["loggedIn"].as_bool()) {
            Some(true) => Readiness::Ready,
            Some(false) => Readiness::NotLoggedIn,
            None => Readiness::Unknown,
        }
    }

    fn login(&self, provider: &Provider) -> Option<Invocation> {
        Some(Invocation::new(provider, ACCOUNT, &["auth", "login"]))
    }

    fn sandbox_caveat(&self, version: &[u32]) -> Option<&'static str> {
        (cfg!(target_os = "linux") && version < [2, 1, 358].as_slice()).then_some(
            "Claude Code 2.1.50 cannot refresh its login in the sandbox, and 2.1.358 can; \
             run `claude update`, or use a token from `claude setup-token`",
        )
    }

    fn transcript(&self, line: &str) -> Vec<Signal> {
        event(line).as_ref().map(activity).unwrap_or_default()
    }
}

/// `EnterWorktree` needs no permission and moves the work away, so it is never among the tools.
fn permit(run: &mut Invocation, access: Access<'_>) {
    let only = |run: &mut Invocation, tools: &str| {
        run.push(&["--permission-mode", "dontAsk", "--tools", tools]);
    };
    match access {
        Access::Nothing => only(run, ""),
        Access::Files => only(run, "Read,Glob,Grep"),
        Access::FilesAndWeb => {
            only(run, "Read,Glob,Grep,WebFetch,WebSearch");
            run.push(&["--allowedTools", "WebFetch,WebSearch"]);
        }
        Access::Everything => {
            run.push(&["--permission-mode", "acceptEdits"]);
            run.push(&["--tools", "Bash,Read,Edit,Write,Glob,Grep,WebFetch,WebSearch"]);
            run.push(&["--allowedTools", "Bash,WebFetch,WebSearch"]);
        }
        Access::Rules(rules) => {
            run.push(&["--permission-mode", "dontAsk", "--disallowedTools", "EnterWorktree"]);
            run.push(&["--allowedTools", &rules.join(",")]);
        }
    }
}

/// Gives it the named servers, as the user has set them up, and no others.
fn offer_mcp(run: &mut Invocation, request: &Request<'_>) {
    run.push(&["--strict-mcp-config"]);
    run.set("ENABLE_CLAUDEAI_MCP_SERVERS", "false");
    if request.mcp().is_empty() {
        return;
    }
    let checkout = request.checkout.map(Path::to_string_lossy).unwrap_or_default();
    let mut servers = serde_json::Map::new();
    for state in request.settings.iter().map(|file| &file.parsed) {
        for table in [&state["mcpServers"], &state["projects"][&*checkout]["mcpServers"]] {
            let named = request.mcp().iter().filter_map(|name| Some((name, table.get(name)?)));
            servers.extend(named.map(|(name, server)| (name.clone(), server.clone())));
        }
    }
    if request.access() == Access::Everything {
        let tools: Vec<String> = request.mcp().iter().map(|name| format!("mcp__{name}")).collect();
        run.push(&["--allowedTools", &tools.join(",")]);
    }
    // In a file, since other users can see arguments.
    let file = request.scratch.join("mcp.json");
    run.push(&["--mcp-config", &file.to_string_lossy()]);
    run.files.push((file, serde_json::json!({"mcpServers": servers}).to_string()));
}

fn activity(event: &Value) -> Vec<Signal> {
    let blocks = event["message"]["content"].as_array().filter(|_| event["type"] == "assistant");
    let signal = |block: &Value| match string(&block["type"]) {
        "text" => said(string(&block["text"])),
        "tool_use" => Some(used(string(&block["name"]), &block["input"])),
        _ => None,
    };
    blocks.into_iter().flatten().filter_map(signal).collect()
}

struct Events {
    run: Run,
    allow_paid: bool,
    /// The last one: a background task can bring a second.
    result: Option<Value>,
    /// The kind of API error that no reply has followed yet.
    error: Option<String>,
    limit: Option<Class>,
    /// Why cq asked for the run to be ended.
    aborted: Option<(Class, &'static str)>,
    /// Tokens of the requests that no result has covered.
    unbilled: Usage,
    message_id: String,
    windows: Vec<Window>,
    billing: Option<Billing>,
    model: Option<String>,
}

impl Reader for Events {
    fn line(&mut self, stream: Stream, line: &str, _: Time) -> Vec<Signal> {
        // Tool results are most of the output, and tell nothing.
        if line.starts_with(r#"{"type":"user""#) {
            return Vec::new();
        }
        let Some(event) = self.run.event(stream, line) else {
            return Vec::new();
        };
        let signal = match (string(&event["type"]), string(&event["subtype"])) {
            ("system", "init") => self.started(&event),
            ("system", "api_retry") => self.retrying(&event),
            ("rate_limit_event", _) => self.allowance(&event["rate_limit_info"]),
            ("assistant", _) => {
                self.replied(&event);
                return activity(&event);
            }
            ("result", _) => {
                self.bill(&event);
                self.result = Some(event);
                Some(Signal::Finished)
            }
            _ => None,
        };
        signal.into_iter().collect()
    }

    fn finish(mut self: Box<Self>, exit: Option<i32>, now: Time) -> Reply {
        self.run.usage += self.unbilled;
        let reply = match (self.aborted.take(), self.result.take()) {
            (Some((class, why)), _) => self.run.ended(class, why),
            (None, Some(result)) => self.verdict(&result, now),
            (None, None) => match (self.limit.take(), &self.error) {
                (Some(limit), _) => self.run.ended(limit, "the usage limit is reached"),
                (None, Some(error)) => {
                    let class = class_of(error).unwrap_or(Class::Transient);
                    self.run.ended(class, &format!("it ended while the API was failing: {error}"))
                }
                (None, None) => self.run.cut_short(self.run.session.is_some(), exit, now),
            },
        };
        Reply { windows: self.windows, billing: self.billing, model: self.model, ..reply }
    }
}

impl Events {
    fn started(&mut self, init: &Value) -> Option<Signal> {
        if init["apiKeySource"].as_str().is_some_and(|source| source != "none") {
            self.billing = Some(Billing::ApiKey);
        }
        self.model = init["model"].as_str().map(|model| text::one_line(model, 100));
        self.run.identify(init["session_id"].as_str())
    }

    fn retrying(&mut self, retry: &Value) -> Option<Signal> {
        self.error = Some(text::one_line(string(&retry["error"]), 100));
        // With the retry watchdog on, it would sleep until the reset with the lane held.
        let limit = self.limit.clone().filter(|_| retry["usage_limit"].is_object())?;
        self.abort(limit, "the usage limit is reached")
    }

    fn abort(&mut self, class: Class, why: &'static str) -> Option<Signal> {
        self.aborted.replace((class, why)).is_none().then_some(Signal::Abort)
    }

    fn allowance(&mut self, info: &Value) -> Option<Signal> {
        let reset = |window: &Value| window["resetsAt"].as_i64().and_then(limit::epoch);
        for (name, span) in [("five_hour", Span::FiveHour), ("seven_day", Span::Weekly)] {
            // 2.1.50 states only the window that is nearest to its end.
            let alone = (info["rateLimitType"] == name).then_some(info);
            let spent = alone.filter(|info| info["status"] == "rejected").map(|_| 1.0);
            if let Some(window) = info["unifiedWindows"].get(name).or(alone)
                && let (Some(used), Some(resets_at)) =
                    (window["utilization"].as_f64().or(spent), reset(window))
            {
                self.windows.retain(|known| known.span != span);
                self.windows.push(Window { span, used: used.clamp(0.0, 1.0), resets_at });
            }
        }
        let model = limit::model(string(&info["rateLimitType"]));
        let limit = Class::Limit { reset: reset(info), model };
        if info["isUsingOverage"] == true {
            self.billing = Some(Billing::Overage);
            self.limit = None;
            let why = "the allowance is used up, and paid extra usage needs `allow_paid = true`";
            return if self.allow_paid { None } else { self.abort(limit, why) };
        }
        self.billing.get_or_insert(Billing::Subscription);
        // A refusal with no reset is a passing 429.
        self.limit = (info["status"] == "rejected" && reset(info).is_some()).then_some(limit);
        None
    }

    fn replied(&mut self, event: &Value) {
        self.error = event["error"].as_str().map(|error| text::one_line(error, 100));
        let message = &event["message"];
        // Each block of a message is an event of its own, and repeats the message's usage.
        if self.error.is_some() || message["id"] == self.message_id.as_str() {
            return;
        }
        self.message_id = text::clip(string(&message["id"]), 200);
        let usage = &message["usage"];
        // The count of output tokens is not final here.
        self.unbilled += Usage {
            input_tokens: usage["input_tokens"].as_u64(),
            cached_tokens: tokens(&[
                &usage["cache_read_input_tokens"],
                &usage["cache_creation_input_tokens"],
            ]),
            ..Usage::default()
        };
        if let Some(model) = message["model"].as_str().filter(|model| !model.starts_with('<'))
            && event["parent_tool_use_id"].is_null()
        {
            self.model = Some(text::one_line(model, 100));
        }
    }

    /// `total_cost_usd` covers the whole session in 2.1.358, and this run alone in 2.1.50.
    fn bill(&mut self, result: &Value) {
        let since_last = result["model_usage_since_last_result"].as_object();
        let mut usage = Usage::default();
        for (_, model) in since_last.or(result["modelUsage"].as_object()).into_iter().flatten() {
            usage += Usage {
                cost_usd: dollars(&model["costUSD"]),
                input_tokens: model["inputTokens"].as_u64(),
                cached_tokens: tokens(&[
                    &model["cacheReadInputTokens"],
                    &model["cacheCreationInputTokens"],
                ]),
                output_tokens: model["outputTokens"].as_u64(),
            };
        }
        if since_last.is_none() {
            self.run.usage = Usage::default();
            usage.cost_usd = dollars(&result["total_cost_usd"]);
        } else if since_last.is_some_and(serde_json::Map::is_empty) {
            usage.cost_usd = Some(0.0);
        }
        self.run.usage += usage;
        self.unbilled = Usage::default();
    }

    fn verdict(&mut self, result: &Value, now: Time) -> Reply {
        let subtype = string(&result["subtype"]);
        let words = result["result"].as_str().or(result["errors"][0].as_str()).unwrap_or(subtype);
        if let Some(command) = result["local_command"].as_str() {
            return self
                .run
                .ended(Class::Config, &format!("it ran the prompt as its own /{command} command"));
        }
        if subtype == "success" && result["is_error"] == false {
            self.run.say(result["result"].as_str().unwrap_or(""));
            return self
                .run
                .done(result.get("structured_output").filter(|it| !it.is_null()).cloned());
        }
        let class = match subtype {
            "error_max_budget_usd" | "error_max_turns" => Class::Budget,
            "error_max_structured_output_retries" => Class::Failed,
            _ => self.failure(result, words, now),
        };
        self.run.ended(class, words)
    }

    fn failure(&mut self, result: &Value, words: &str, now: Time) -> Class {
        if let Some(limit) = self.limit.take() {
            return limit;
        }
        let (error, zone) = (self.error.as_deref().unwrap_or(""), self.run.zone);
        let unworded = Class::Limit { reset: limit::reset(words, now, zone), model: None };
        limit::stated(words, now, zone)
            .or((result["api_error"] == "usage_limit_reached").then_some(unworded))
            .or_else(|| class_of(error))
            .or_else(|| refusal::classify(result["api_error_status"].as_u64(), words, now, zone))
            .unwrap_or(Class::Failed)
    }
}

fn class_of(error: &str) -> Option<Class> {
    match error {
        "authentication_failed" | "billing_error" | "oauth_org_not_allowed" => Some(Class::Auth),
        "rate_limit" | "server_error" | "overloaded" => Some(Class::Transient),
        "model_not_found" => Some(Class::UnknownModel),
        _ => None,
    }
}
