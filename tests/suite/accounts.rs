//! `cq provider`, and what an unready provider does to its tasks.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::world::{World, assert_has, assert_matches, read, write};

/// Puts a shell script on the world's PATH, in the place of whatever had that name.
pub fn install(world: &World, name: &str, script: &str) {
    let (draft, path) = (world.root.join("script"), world.root.join("bin").join(name));
    write(&draft, &format!("#!/bin/sh\n{script}\n"));
    fs::set_permissions(&draft, PermissionsExt::from_mode(0o755)).unwrap();
    fs::rename(draft, path).unwrap();
}

/// A Claude Code that has no login, and says what it was asked in `$FAKE_DIR/probes`.
pub const ONLY_KEYS: &str = r#"echo "$*" >>"$FAKE_DIR/probes"
[ "$1" != --version ] || { echo '2.1.50 (Claude Code)'; exit; }
[ -z "$ANTHROPIC_API_KEY" ] || { echo '{"loggedIn":true}'; exit; }
echo '{"loggedIn":false}'; exit 1"#;

fn provider(world: &World, args: &str) -> crate::world::Output {
    world.cq(&["provider"].into_iter().chain(args.split(' ')).collect::<Vec<_>>())
}

#[test]
fn edits_keep_comments_and_print_no_secret() {
    let world = World::unregistered();
    let file = world.home.join("config/cq.toml");
    let original = "# Mine.\n[providers.claude]\nmodel = \"opus\" # the best\n";
    write(&file, original);

    let printed = [
        "add work --kind claude --config-dir acct --set env.MY_TOKEN=hunter2hunter2",
        "edit WORK --set args=[--api-key,hunter3] --json",
        "edit claude --model sonnet --fallback work",
        "disable work",
        "show work",
        "list --json",
    ]
    .map(|args| provider(&world, args).exits(0));

    assert!(printed.iter().all(|out| !(out.stdout.clone() + &out.stderr).contains("hunter")));
    assert_has(&read(&file), "# Mine.\n[providers.claude]\nmodel = \"sonnet\" # the best\n");
    let settings = json!({"config_dir": world.repo.join("acct"), "env": {"MY_TOKEN": "[hidden]"}});
    assert_matches(
        &printed[5].json()[1],
        json!({"name": "work", "readiness": "off", "is_default": false, "settings": settings}),
    );
    for args in ["enable work", "edit claude --model opus --unset fallback", "rm work"] {
        provider(&world, args).exits(0);
    }
    assert_eq!(read(&file), original);
}

#[test]
fn a_bad_edit_is_refused_and_changes_nothing() {
    let world = World::with("[providers.claude]\nfallback = 'agent'");
    let before = read(&world.home.join("config/cq.toml"));
    for (args, cause) in [
        ("add Claude", "a provider is already called claude"),
        ("add work", "add --kind"),
        ("add work --kind cursor", "must be one of claude, codex"),
        ("add work --kind command", "needs the `path`"),
        ("add ../work --kind claude", "may hold only letters"),
        ("edit agent --fallback claude", "makes a cycle: agent → claude → agent"),
        ("edit agent --fallback codex", "unknown provider `codex`"),
        ("edit agent --set modle=x", "did you mean `model`"),
        ("edit agent --set reserve=10", "is a share"),
        ("edit agent --unset model", "agent does not set `model`"),
        ("edit agent", "no change was given"),
        ("default claud", "did you mean `claude`"),
        ("show nobody", "unknown provider `nobody`"),
    ] {
        assert_has(&provider(&world, args).exits(2).stderr, cause);
    }
    assert_eq!(read(&world.home.join("config/cq.toml")), before);
}

#[test]
fn one_that_is_in_use_is_not_removed() {
    let world = World::with(
        "provider = 'agent'\njudge_provider = 'agent'\n[providers.claude]\nfallback = 'agent'",
    );
    world.queue("a", "---\nprovider: Agent\n---\nTask");
    world.queue("b", "Task");
    assert_has(
        &provider(&world, "rm agent").exits(2).stderr,
        "agent is in use by project shop, the judge of shop, the `fallback` of claude, task a\n",
    );
    assert_has(&provider(&world, "rm claude").exits(2).stderr, "in use by the default `provider`");
    provider(&world, "default agent").exits(0);
    assert_matches(&world.json(&["provider", "show", "agent"]), json!({"is_default": true}));
}

#[test]
fn every_readiness_is_told_apart_without_a_run() {
    let world = World::with(
        "[providers.codex]\n[providers.gemini]\n[providers.opencode]\n\
         [providers.off]\nkind = 'claude'\nenabled = false\n\
         [providers.plain]\nkind = 'claude'\npath = '~/.gitconfig'\n\
         [providers.nodeless]\nkind = 'claude'\npath = 'nodeless'",
    );
    install(&world, "codex", "echo 'Not logged in' >&2; exit 1");
    install(&world, "gemini", "touch \"$FAKE_DIR/calls/gemini\"");
    install(&world, "nodeless", "exec env node");

    let checked = world.json(&["provider", "check"]);

    let state = |one: &Value| format!("{} {}", one["name"], one["readiness"]).replace('"', "");
    assert_eq!(
        checked.as_array().unwrap().iter().map(state).collect::<Vec<_>>().join(", "),
        "agent ready, claude ready, codex not-logged-in, gemini unknown, nodeless invalid, \
         off off, opencode not-installed, plain invalid"
    );
    assert_eq!(fs::read_dir(world.fake().join("calls")).unwrap().count(), 0);
    assert_has(&provider(&world, "check codex").exits(1).stdout, "run `codex login`");
}

#[test]
fn probes_run_side_by_side() {
    let world = World::with("[providers.work]\nkind = 'claude'\nconfig_dir = '~/work'");
    let meet = r#"touch "$FAKE_DIR/calls/$$"
        while [ "$(ls "$FAKE_DIR/calls" | wc -l)" -lt 2 ]; do sleep 0.02; done
        echo '{"loggedIn":true}'"#;
    install(&world, "claude", meet);
    let checked = world.json(&["provider", "check", "claude", "work"]);
    assert_eq!([&checked[0]["readiness"], &checked[1]["readiness"]], ["ready", "ready"]);
}

#[test]
fn a_user_with_only_an_api_key_is_told_so_and_add_runs_no_probe() {
    let mut world = World::new();
    world.env.push(("ANTHROPIC_API_KEY".into(), "sk-ant-api03-dummy".into()));
    install(&world, "claude", ONLY_KEYS);
    let told = "claude is not logged in; ANTHROPIC_API_KEY is set, but cq withholds API keys unless \
                `allow_paid` is on; to pay by use, `cq provider edit claude --allow-paid`";

    assert_has(&provider(&world, "check").exits(1).stdout, told);
    assert_has(&world.cq(&["add", "Task"]).exits(0).stderr, told);
    assert_eq!(read(&world.fake().join("probes")), "auth status\n");

    assert_eq!(provider(&world, "edit claude --allow-paid").exits(0).stderr, "");
    assert_eq!(world.cq(&["add", "Task"]).exits(0).stderr, "");
}

#[test]
fn a_missing_provider_holds_only_its_own_tasks_until_it_is_installed() {
    let world = World::with("parallel = 2\n[providers.late]\nkind = 'command'\npath = 'late'");
    let added = world.cq(&["add", "--id", "a", "--provider", "late", "Task"]).exits(0);
    assert_has(&added.stderr, "it will wait: late is not installed");
    world.queue("b", "Task");
    world.step("b", "touch b.txt; gate b");
    let mut night = world.spawn(&["night"]);
    world.wait_at("b");
    assert_matches(&world.task("a"), json!({"waiting": {"reason": "provider"}}));

    install(&world, "late", "exec agent");

    world.wait_until_in("done", "a");
    world.open("b");
    assert_eq!(night.wait(), Some(0));
}

#[test]
fn a_program_is_found_on_the_path_saved_for_the_project() {
    let mut world = World::new();
    world.cq(&["add", "--id", "a", "Task"]).exits(0);
    fs::remove_file(world.home.join("state/path")).unwrap();
    world.env.push(("PATH".into(), world.root.join("bare").display().to_string()));

    assert_matches(&world.json(&["provider", "show", "claude"]), json!({"readiness": "ready"}));
    assert_matches(&world.task("a"), json!({"waiting": null}));
}
