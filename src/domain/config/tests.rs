use super::edit::Draft;
use super::*;

#[track_caller]
fn refused(text: &str, expected: &str) {
    assert_eq!(Config::parse(text).unwrap_err().to_string(), expected);
}

#[test]
fn layers_apply_from_built_in_to_task() {
    let config = Config::parse(
        "[Projects.shop]\npath = '~/shop'\nMax-Fixes = 4\nenv = { B = 'project' }\n\
         [defaults]\nmax_fixes = 3\nmodel = 'sonnet'\npush = true\nenv = { A = 'a', B = 'b' }",
    )
    .unwrap();
    let task = Task::parse("---\nproject: SHOP\nmodel: opus\nenv: {C: 3}\n---\nT").unwrap();
    let settings = config.resolve(task).unwrap().settings;
    assert_eq!(settings.project.as_deref(), Some("shop"));
    assert_eq!(
        (settings.max_fixes, settings.model.as_deref(), settings.push),
        (4, Some("opus"), true)
    );
    assert_eq!(settings.env.values().collect::<Vec<_>>(), ["a", "project", "3"]);
    assert_eq!(settings.idle_timeout, Duration::from_mins(30));
}

#[test]
fn a_fault_is_named_with_its_line() {
    refused("[night]\n\nmax_hour = 3", "line 3: unknown key `max_hour`; did you mean `max_hours`?");
    refused("verify = 'x'", "line 1: `verify` belongs under [defaults] or [projects.NAME]");
    refused("[night]\njobs = 0", "line 2: `jobs` must be 1 or more");
    refused(
        "[projects.a]\nverify = 'x'",
        "line 1: project `a` needs a `path` that starts with / or ~",
    );
    refused(
        "[defaults]\nprovider = 'zz'",
        "line 2: unknown provider `zz`; add it with `cq provider add`",
    );
    refused(
        "[providers.claude]\nfallback = 'codex'\n[providers.codex]\nfallback = 'claude'",
        "line 2: `fallback` makes a cycle: claude → codex → claude",
    );
}

#[test]
fn the_example_shows_the_built_in_defaults() {
    let live = EXAMPLE.replace("\n#| ", "\n");
    assert_ne!(live, EXAMPLE);
    assert_eq!(Config::parse(&live), Config::parse(""));
    assert_eq!(Config::parse(EXAMPLE), Config::parse(""));
}

#[test]
fn an_edit_keeps_comments() {
    let mut draft = Draft::new("# mine\n[night]\nJobs = 2 # two cores\n").unwrap();
    draft.set(&["night", "jobs"], &Value::Text("8".into())).unwrap();
    draft.set(&["projects", "a.b", "verify"], &Value::Text("true".into())).unwrap();
    assert_eq!(
        draft.text(),
        "# mine\n[night]\nJobs = 8 # two cores\n\n[projects.\"a.b\"]\nverify = \"true\"\n"
    );
}
