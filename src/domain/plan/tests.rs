use super::*;

fn task(key: &str, description: &str, after: &[&str]) -> Value {
    json!({
        "key": key, "title": format!("Do {key}"), "description": description, "after": after,
        "files": [{"path": "a.js", "is_new": false}, {"path": "b.js", "is_new": true}],
        "acceptance_criteria": ["It\nworks"],
    })
}

fn check(tasks: Vec<Value>) -> Result<Outline, String> {
    let concerns = json!([{"kind": "other", "message": "It is\ndone already"}]);
    Plan::deserialize(json!({"tasks": tasks, "concerns": concerns})).unwrap().check(3)
}

#[test]
fn parts_come_behind_those_that_they_wait_for() {
    let described = "First.\n\n## Test Command\ntrue\n\nModel\n---\n\nCart";
    let parts = check(vec![task("b", "Then.", &["a"]), task("a", described, &[])]).unwrap().parts;
    assert_eq!(
        parts[0].body,
        "# Do a\n\nFirst.\n\n**Test Command**\n\ntrue\n\n**Model**\n\nCart\n\n\
         ## Files\n\n- `a.js`\n- `b.js` (new)\n\n## Acceptance Criteria\n\n- It works\n"
    );
    assert_eq!((&parts[0].after, &parts[1].after), (&vec![], &vec![0]));
}

#[test]
fn a_plan_with_any_fault_is_refused_whole() {
    let good = |key| task(key, "Text", &[]);
    for (tasks, why) in [
        (vec![], "it has no tasks; It is done already"),
        (["a", "b", "c", "d"].map(good).into(), "it has 4 tasks, and the limit is 3"),
        (vec![good("a"), good("a")], "two tasks are called `a`"),
        (vec![task("a", "Text", &["z"])], "`a` comes after `z`, which is not in it"),
        (vec![task("a", "Text", &["b"]), task("b", "Text", &["a"])], "`a` waits on a cycle"),
        (vec![task("a", " ", &[])], "`a` lacks a title, a description or acceptance criteria"),
        (vec![task("a", "```\nopen", &[])], "`a` is broken Markdown"),
        (vec![task("a", &"x".repeat(70_000), &[])], "`a` is over the limit of 64 KiB"),
    ] {
        assert_eq!(check(tasks), Err(why.into()));
    }
}

proptest::proptest! {
    #![proptest_config(crate::domain::seeded())]

    #[test]
    fn no_text_sets_a_key(text in "(#|## |> |- |---|===|```|Model|Test Command|sandbox: off|x|é|\n|\n\n){1,14}") {
        for part in check(vec![task("a", &text, &[])]).iter().flat_map(|outline| &outline.parts) {
            let task = Task::parse(&part.body).unwrap();
            proptest::prop_assert_eq!((task.overrides, task.keys), (vec![], TaskKeys::default()));
        }
    }
}
