use super::*;

const CONFIG: &str = r#"
[projects.shop]
path = "/shop"
verify = "make test"
writable = ["/cache"]
[projects.lab]
path = "/lab"
sandbox = false
writable = ["/cache", "/data"]
pr = true
[providers.codex]
kind = "codex"
"#;

fn child(parent_keys: &str, text: &str) -> Result<FollowUp, String> {
    let config = Config::parse(CONFIG).unwrap();
    let parent = Task::parse(&format!("---\nproject: shop\n{parent_keys}\n---\nParent")).unwrap();
    derive(&config, &config.resolve(parent).unwrap(), text).map_err(|problem| problem.message)
}

#[test]
fn settings_are_inherited_unless_they_describe_the_parent_alone() {
    let particular = "may_change_tests: tests/\nquiet: true\nnotify: never\nverify: make one\n\
                      setup: none\nagent_timeout: 5s\nmodel: opus";
    for (kind, kept) in [
        ("change", "setup: none\nagent_timeout: 5s\nmodel: opus"),
        ("answer", "verify: make one\nagent_timeout: 5s\nmodel: opus"),
        ("script", "verify: make one\nmodel: opus"),
    ] {
        let made = child(&format!("kind: {kind}\n{particular}"), "Child").unwrap();
        assert_eq!(made.text, format!("---\nproject: shop\n{kept}\n---\nChild\n"));
    }
    let made = child("kind: script\nmodel: opus", "---\nprovider: codex\n---\nChild").unwrap();
    assert_eq!(made.resolved.settings.model, None);
}

#[test]
fn no_spelling_of_a_closed_key_gets_through() {
    for (text, key) in [
        ("---\nMay-Change-Tests: '*'\n---\nChild", "may_change_tests"),
        ("Child\n\n## Test Command\n\ntrue", "verify"),
        ("---\nsandbox: false\n---\nChild", "sandbox"),
        ("---\nenv: {A: b}\n---\nChild", "env"),
        ("---\ncron: '@daily'\n---\nChild", "cron"),
        ("---\nkind: answer\ndir: /etc\n---\nChild", "dir"),
        ("---\ncloses: 4\n---\nChild", "closes"),
    ] {
        for kind in ["kind: change", "kind: script"] {
            let why = child(kind, text).unwrap_err();
            assert!(why.contains(&format!("may not set `{key}`")), "{why}");
        }
    }
    assert!(child("", "Child\n\n## Model\n\nopus").unwrap_err().contains("`model`"));
    assert_eq!(
        child("", "---\nkind: script\n---\nls").unwrap_err(),
        "an agent may not add a script"
    );
    assert!(child("kind: script\nfollow_ups: off", "Child").unwrap_err().contains("is off"));
}

#[test]
fn another_project_gives_no_more_rights() {
    let parent = "permissions: [Read, Bash]\nfollow_ups: todo\nbase: next";
    let made = child(parent, "Child\n\n## Project\n\nlab").unwrap();
    let Settings { sandbox, writable, permissions, pr, base, .. } = made.resolved.settings;
    assert_eq!((sandbox, writable, pr, base), (true, vec!["/cache".into()], false, None));
    assert_eq!(permissions, Permissions::Allow(vec!["Read".into(), "Bash".into()]));
    assert_eq!(made.narrowed, ["sandbox", "writable", "permissions", "pr"]);
    assert!(made.is_draft);
}

#[test]
fn it_goes_where_follow_ups_says() {
    for (parent, is_draft) in [
        ("", true),
        ("follow_ups: todo", false),
        ("kind: script", false),
        ("kind: script\nfollow_ups: draft", true),
    ] {
        assert_eq!(child(parent, "Child").unwrap().is_draft, is_draft, "{parent}");
    }
}

#[test]
fn an_agent_repeats_a_title_and_a_script_a_whole_text() {
    let of = |asker, text| likeness(asker, &child("", text).unwrap().resolved);
    assert_eq!(
        of(TaskKind::Change, "Fix the cart\n\nA"),
        of(TaskKind::Change, "# fix the Cart.\nB")
    );
    assert_ne!(
        of(TaskKind::Script, "Fix the cart\n\nA"),
        of(TaskKind::Script, "Fix the cart\n\nB")
    );
}
