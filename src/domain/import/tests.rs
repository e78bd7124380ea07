use proptest::prelude::*;

use super::*;

#[test]
fn schedules_become_cron_lines() {
    for (schedule, expected) in [
        ("daily", Some(("0 0 * * *", true))),
        ("weekly", Some(("0 0 * * 1", true))),
        ("weekly-sun", Some(("0 0 * * 0", true))),
        ("monthly", Some(("0 0 1 * *", true))),
        ("every:6h", Some(("0 */6 * * *", true))),
        ("every:7h", Some(("0 */7 * * *", false))),
        ("every:24h", Some(("0 0 * * *", true))),
        ("every:72h", Some(("0 0 */3 * *", false))),
        ("every:0h", None),
        ("weekly-x", None),
    ] {
        let found = claude_utils::cron(schedule);
        assert_eq!(found.as_ref().map(|(line, exact)| (line.as_str(), *exact)), expected);
    }
}

#[test]
fn a_shell_config_is_only_read() {
    for (script, expected) in [
        ("VERIFY_CMD='echo $(date) \"$A\"'", Some("echo $(date) \"$A\"")),
        ("VERIFY_CMD=\"make\nmake test\" # both", Some("make\nmake test")),
        (": \"${VERIFY_CMD:=make}\"", Some("make")),
        ("T=test\nVERIFY_CMD=\"make ${T} $CI\"", Some("make test $CI")),
        ("VERIFY_CMD=\"${VERIFY_CMD:-$HOME/t}\"", Some("~/t")),
        ("# it's off\n# VERIFY_CMD=a", None),
        ("VERIFY_CMD=\"$(cat cmd)\"", None),
        ("VERIFY_CMD=a make", None),
        ("if true; then\nVERIFY_CMD=a\nfi", None),
        (&format!("A=aa\n{}VERIFY_CMD=$(A)", "A=$A$A\n".repeat(80)), None),
    ] {
        let parcel = auto_claude::read(script, &[]);
        let verify = parcel.projects[0].settings.iter().find(|entry| entry.key == "verify");
        assert_eq!(verify.map(|entry| entry.value.text().unwrap()), expected, "{script}");
    }
}

#[test]
fn only_open_boxes_are_tasks() {
    let list = "```\n- [ ] code\n```\n\n- [X] done\n  -\u{a0}[ ] left over\n\n+ [ ] loose\n\n  more\n- [ ] loose\n";
    let drafts = checklist::read(list).unwrap().drafts;
    let bodies: Vec<&str> = drafts.iter().map(|draft| draft.body.as_str()).collect();
    assert_eq!(bodies, ["left over", "loose\n\nmore", "loose"]);
    let later = checklist::read(&list.replacen("[ ] loose", "[x] loose", 1)).unwrap().drafts;
    assert_eq!(later[1].identity, drafts[2].identity);
}

proptest! {
    #![proptest_config(crate::domain::seeded())]

    #[test]
    fn no_text_sets_a_key(
        text in "(\n|\n|---|===|## |- \\[ \\] |  |> |```|<!--|-->|Test Command|Depends-on|Project|push: true|é){0,24}"
    ) {
        let listed = checklist::read(&text).map(|parcel| parcel.drafts).unwrap_or_default();
        for draft in listed.into_iter().chain([Draft::of_issue(1, "url", "Title", &text)]) {
            if let Ok(file) = draft.text() {
                let task = Task::parse(&task::with_keys(&file, &[]).unwrap()).unwrap();
                prop_assert_eq!((task.overrides, task.keys.after), (vec![], vec![]));
            }
        }
    }

    #[test]
    fn any_folder_can_be_read(text in "(\n|## |Schedule|Project|:| |=|A|\\$|\\{|\\}|:-|\"|'|`|é){0,30}") {
        let file = || [File { folder: "scheduled", stem: "a".into(), text: text.clone() }];
        prop_assert_eq!(auto_claude::read(&text, &file()).drafts.len(), 1);
        prop_assert_eq!(claude_utils::read(&file(), &file()).drafts.len(), 1);
    }
}
