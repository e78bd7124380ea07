//! Whole nights on each real CLI.

use std::fs;

use chrono::{DateTime, Utc};
use serde_json::{Value, json};

use super::{Real, done, structured};
use crate::world::{assert_has, assert_matches, fixture, read};

const BREAK: &str = "echo 'error: the cart is empty' >broken; echo second >second.txt";

/// How that CLI's own service refuses a request at a limit that resets in two hours.
fn limit(cli: &str) -> Value {
    let service = if cli == "opencode" { "codex" } else { cli };
    let scenario = read(&fixture(&format!("providers/scenarios/{service}-limit.json")));
    let mut limit = serde_json::from_str::<Value>(&scenario).unwrap()[0].take();
    if cli == "opencode" {
        limit["headers"]["retry-after"] = "7200".into();
    }
    limit
}

#[test]
fn claude_edits_sleeps_resumes_fixes_and_is_judged() {
    let Some(mut real) = Real::with(&["claude"], "model = 'claude-sonnet-4-6'") else { return };
    real.world.env.push(("ANTHROPIC_API_KEY".into(), "sk-ant-api03-dummy".into()));
    let world = &real.world;
    world.queue("a", "Add a health check\n\n## Acceptance Criteria\n\n- It says ok\n");
    let brief_limit = limit("claude").to_string().replace("now+7200", "now+3");
    let grade = json!({"criterion": "It says ok", "evidence": "health.txt", "met": true});
    real.play(json!([
        {"write": {"path": "health.txt", "content": "ok\n"}},
        serde_json::from_str::<Value>(&brief_limit).unwrap(),
        {"shell": format!("{BREAK}; echo stray >{}/stray", world.repo.display())},
        done("Added the check."),
        {"shell": "rm broken"},
        done("Added the check, and mended the cart."),
        structured(json!({"criteria": [grade]})),
        {"text": "Graded."},
    ]));

    world.cq(&["night"]).exits(0);

    // Five replies in the conversation and the judge's, each at $0.0045.
    let summary = "Added the check, and mended the cart.";
    assert_matches(
        &world.task("a"),
        json!({"outcome": "pass", "fix_rounds": 1, "summary": summary, "cost_usd": 0.027}),
    );
    assert_eq!(world.git(&["diff", "--name-only", "main", "auto/a"]), "health.txt\nsecond.txt");
    assert_eq!(world.git(&["status", "--porcelain"]), "");
    let requests = real.requests();
    let said = |n: usize| requests[n]["body"]["messages"].to_string();
    for earlier in [
        "Add a health check",
        "health.txt",
        "You were interrupted",
        "Added the check.",
        "error: the cart is empty",
    ] {
        assert_has(&said(5), earlier);
    }
    let session = |n: usize| &requests[n]["headers"]["x-claude-code-session-id"];
    assert!(session(0).is_string() && (1..=5).all(|n| session(n) == session(0)));
    assert_ne!(session(6), session(0));
    assert_has(&said(6), "+ok");
    assert!(requests.iter().all(|request| request["headers"].get("x-api-key").is_none()));
    let time = |n: usize| requests[n]["time"].as_f64().unwrap();
    assert!(time(2) >= time(1).floor() + 3.0, "it resumed before the reset");
    assert_has(&world.report(), "weekly window 40% used");
}

/// An edit and a limit, a refused login, then a failed verify and its fix: one conversation.
fn outlasts_a_limit_and_a_401(cli: &str, states_reset: bool) {
    let config = format!("provider = '{cli}'\n[night]\nmax_hours = 0.2");
    let Some(real) = Real::with(&[cli], &config) else { return };
    let world = &real.world;
    world.queue("a", "Add a health check");

    real.play(json!([{"write": {"path": "health.txt", "content": "ok\n"}}, limit(cli)]));
    world.cq(&["night"]).exits(3);
    let task = world.task("a");
    assert_matches(&task, json!({"state": "todo", "waiting": {"reason": "limit"}}));
    let until: DateTime<Utc> = serde_json::from_value(task["waiting"]["until"].clone()).unwrap();
    assert_eq!((until - Utc::now()).num_minutes() > 100, states_reset, "{until}");
    assert_eq!(world.git(&["show", "auto/a:health.txt"]), "ok");

    // With the gate forgotten, the reset has as good as come.
    fs::remove_file(world.home.join("state/conditions.json")).unwrap();
    let error = json!({"type": "authentication_error", "code": 401, "message": "Invalid token"});
    real.play(json!([{"error": {"status": 401, "body": {"type": "error", "error": error}}}]));
    world.cq(&["night"]).exits(3);
    let task = world.task("a");
    assert_matches(&task, json!({"state": "todo", "waiting": {"reason": "provider"}}));
    assert_has(task["waiting"]["detail"].as_str().unwrap(), "refused the login");

    real.play(json!([
        {"shell": format!("{BREAK}; echo stray >{}/stray", world.repo.display())},
        done("Added the check."),
        {"shell": "rm broken"},
        done("Mended the cart."),
    ]));
    world.cq(&["night"]).exits(0);
    assert_matches(&world.task("a"), json!({"outcome": "pass", "fix_rounds": 1, "provider": cli}));
    assert_eq!(world.git(&["diff", "--name-only", "main", "auto/a"]), "health.txt\nsecond.txt");
    assert_eq!(world.git(&["status", "--porcelain"]), "");
    let last = real.requests().pop().unwrap()["body"].to_string();
    for earlier in ["health.txt", "You were interrupted", "Added the check.", "the cart is empty"] {
        assert_has(&last, earlier);
    }
    assert!(!last.contains("An earlier session began"), "the conversation was started anew");
    let report = world.json(&["report"]);
    // Codex states tokens only when a turn completes, so the first night's are counted now.
    let tokens = if cli == "codex" { 500 } else { 400 };
    assert_matches(&report["providers"][cli]["usage"], json!({"output_tokens": tokens}));
}

#[test]
fn claude_outlasts_a_limit_and_a_401() {
    outlasts_a_limit_and_a_401("claude", true);
}

#[test]
fn codex_outlasts_a_limit_and_a_401() {
    outlasts_a_limit_and_a_401("codex", true);
}

#[test]
fn opencode_outlasts_a_limit_and_a_401() {
    outlasts_a_limit_and_a_401("opencode", false);
}

#[test]
fn gemini_outlasts_a_limit_and_a_401() {
    outlasts_a_limit_and_a_401("gemini", true);
}

#[test]
fn a_task_starts_on_claude_and_finishes_on_codex() {
    let config = "model = 'opus'\n[providers.claude]\nfallback = 'codex'\nfallback_model = 'gpt-x'";
    let Some(real) = Real::with(&["claude", "codex"], config) else { return };
    let world = &real.world;
    world.queue("a", "Add a health check");
    real.play(json!([
        {"write": {"path": "health.txt", "content": "written by the first\n"}},
        limit("claude"),
        {"shell": "cp health.txt copy.txt"},
        done("Finished it."),
    ]));

    world.cq(&["night"]).exits(0);

    assert_matches(&world.task("a"), json!({"outcome": "pass", "provider": "codex"}));
    assert_eq!(world.git(&["show", "auto/a:copy.txt"]), "written by the first");
    assert_eq!(world.git(&["rev-list", "--count", "main..auto/a"]), "1");
    let requests = real.requests();
    let model = |request: &Value| request["body"]["model"].as_str().unwrap().to_owned();
    let models: Vec<String> = requests.iter().map(model).collect();
    assert_has(&models[1], "opus");
    assert_eq!(models[2..], ["gpt-x", "gpt-x"]);
    assert_has(&requests[2]["body"].to_string(), "+written by the first");
}
