use proptest::prelude::*;

use super::*;
use crate::domain::settings::Shell;

#[track_caller]
fn refused(text: &str, expected: &str) {
    let problem = Task::parse(text).unwrap_err().to_string();
    assert!(problem.starts_with(expected), "{problem}");
}

fn verify_of(text: &str) -> String {
    Task::parse(text).unwrap().own::<Shell>("verify").unwrap().text().to_owned()
}

#[test]
fn the_title_is_the_first_heading_or_line() {
    for (text, title) in [
        ("Fix the login\n\n# Later", "Fix the login"),
        ("\n# Fix `login`\ntext", "Fix login"),
        ("<!-- template -->\n## Project\nshop\n## Add a cart", "Add a cart"),
        ("# Model\nDescribe it", "Model"),
        ("---\ntitle: Short\n---\n# Long", "Short"),
        ("---\nkind: script\n---\n#!/bin/sh\n# Watch the feed\nls", "Watch the feed"),
    ] {
        assert_eq!(Task::parse(text).unwrap().title, title);
    }
}

#[test]
fn sections_are_other_spellings_of_keys() {
    let task = Task::parse(
        "---\nAfter: 001\n---\n# T\n## DEPENDS ON:\n- `002-b`\n- c, d\n## model\nopus\n\
         ## Acceptance criteria\n- one\n### Model\nmore\n## Notes\n```\n## Project\nx\n```",
    )
    .unwrap();
    assert_eq!(task.keys.after, ["001", "002-b", "c", "d"]);
    assert_eq!(task.own::<String>("model").as_deref(), Some("opus"));
    assert_eq!(task.own::<String>("project"), None);
    assert_eq!(task.criteria.as_deref(), Some("- one\n### Model\nmore"));
}

#[test]
fn a_test_command_is_a_command_a_line() {
    assert_eq!(verify_of("T\n## Test Command\n- `a`\n2. b *.py"), "a && b *.py");
    assert_eq!(verify_of("T\n## Test Command\nRun:\n```sh\n$ a\n# c\nb\n```"), "a && b");
    assert_eq!(verify_of("---\nverify: true\n---\nT"), "true");
}

#[test]
fn a_fault_is_named_with_its_line() {
    refused(
        "---\nmax_fixes: 1\nverfy: x\n---\nT",
        "line 3: unknown key `verfy`; did you mean `verify`?",
    );
    refused("\n---\nidle_timeout: 30\n---\nT", "line 3: `idle_timeout` must be a duration");
    refused("---\nmodel: a\nModel: b\n---\nT", "line 3: `Model` is set twice");
    refused("---\nmodel: a\nT", "line 1: the front matter that starts here has no closing");
    refused("---\nverify: ! grep x y\n---\nT", "line 2: put quotes");
    refused("---\ncron: */5 * * * *\n---\nT", "line 2: front matter is not valid YAML");
    refused("---\nmodel: a\n---\nT\n## Model\nb", "line 5: `model` is set here and also above");
    refused("T\n\n## Model\nA user has a name.", "line 3: the section `Model` must hold only");
    refused(
        &format!("---\nenv: {}{}\n---\nT", "[".repeat(40), "]".repeat(40)),
        "line 2: front matter nests",
    );
    refused(" \n", "the task is empty");
    refused("\x1b\n", "the task is empty");
    refused("---\nmodel: a\n--- # more\nverify: b\n---\nT", "line 5: front matter must be one");
}

#[test]
fn editing_keeps_comments_and_other_keys() {
    let text = "---\n# why\ncache:\n  - a\n  - b\n# which\nModel: x # fast\npush: yes\n---\nBody\n";
    let changes =
        [Entry::text("cache", ""), Entry::text("push", "no"), Entry::list("after", ["a b", "c:"])];
    assert_eq!(
        with_keys(text, &changes).unwrap(),
        "---\n# why\n# which\nModel: x # fast\npush: no\nafter: [a b, \"c:\"]\n---\nBody\n"
    );
}

#[test]
fn any_layout_of_front_matter_can_be_edited() {
    for (yaml, kept) in [
        ("  model: a\n  push: yes", "model: a\n"),
        ("# why\n{model: a, push: yes}", "model: a\n"),
        ("model: a\n\u{feff}", "model: a\n"),
        ("|", ""),
    ] {
        assert_eq!(
            with_keys(&format!("---\n{yaml}\n---\nT\n"), &[Entry::text("push", "no")]).unwrap(),
            format!("---\n{kept}push: no\n---\nT\n")
        );
    }
}

#[test]
fn a_no_break_space_hides_no_key_or_section() {
    assert_eq!(verify_of("T\n##\u{a0}Test\u{a0}Command\n-\u{a0}a"), "a");
    assert_eq!(verify_of("---\nverify:\u{a0}a\n---\nT"), "a");
}

/// Each section is looked for among the earlier ones, so keeping repeats would take quadratic time.
#[test]
fn a_repeated_section_is_kept_once() {
    let text = format!("T\n{}{}", "## Project\na\n".repeat(3), "## Model\nb\n".repeat(3));
    assert_eq!(Task::parse(&text).unwrap().overrides.len(), 2);
}

#[test]
fn ids_sort_as_numbers_and_name_branches() {
    let id = |text| TaskId::new(text).unwrap();
    assert!(id("9-b") < id("10-a"));
    assert_eq!(TaskId::numbered(7, "Fix the café's login!").as_str(), "007-fix-the-cafe-s-login");
    assert_eq!(TaskId::numbered(1, "???").as_str(), "001-task");
    assert_eq!(id("001-a.b").branch(), "auto/001-a.b");
    assert_ne!(id("a b").branch(), id("a  b").branch());
    assert_eq!((id("012-x").number(), id("2027-01-05-x").number()), (Some(12), None));
}

proptest! {
    #![proptest_config(crate::domain::seeded())]

    #[test]
    fn any_text_parses_or_names_a_line_in_it(
        pieces in prop::collection::vec(prop::sample::select(vec![
            "---\n", "\n", "verify", "after", ": ", "[", "]", "{", "}", "- ", "  ", "é", "\"", "*a", "&a",
            "## Model\n", "## Test Command\n", "```\n", "# ", "<!--", "-->", "x", "|\n", "===\n", "> ",
        ]), 0..30)
    ) {
        let text = pieces.concat();
        match Task::parse(&text) {
            Ok(task) => prop_assert!(!task.title.contains('\n') && !task.body.is_empty()),
            Err(problem) => prop_assert!(problem.line.unwrap_or(1) <= text.lines().count() + 1),
        }
    }

    #[test]
    fn a_written_value_reads_back(value in "[^\\x00]{1,30}") {
        let text = with_keys("Body", &[Entry::text("instructions", value.clone())]).unwrap();
        let task = Task::parse(&text).unwrap();
        prop_assert_eq!(&task.overrides[0].value, &Value::Text(value));
        prop_assert_eq!(task.body, "Body");
    }

    #[test]
    fn any_title_gives_a_short_id(title in ".{0,80}") {
        let id = TaskId::numbered(1, &title);
        prop_assert!(id.as_str().len() <= 44);
        prop_assert_eq!(id.branch(), format!("auto/{id}"));
    }
}
