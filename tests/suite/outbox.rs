//! `cq add`, `cq notify` and `cq publish` from inside a run.

use std::fs;

use serde_json::{Value, json};

use crate::world::{World, assert_has, assert_matches, read, write};

/// Each task as `state id`.
pub fn standings(world: &World) -> Vec<String> {
    let tasks = world.json(&["list", "--all"]);
    let word = |task: &Value, key: &str| task[key].as_str().unwrap().to_owned();
    tasks
        .as_array()
        .unwrap()
        .iter()
        .map(|task| word(task, "state") + " " + &word(task, "id"))
        .collect()
}

fn script(world: &World, id: &str, body: &str) {
    world.queue(id, &format!("---\nkind: script\n---\ncq() {{ \"$CQ_BIN\" \"$@\"; }}\n{body}"));
}

#[test]
fn an_agents_follow_ups_are_drafts_and_are_kept_only_if_it_passes() {
    let world = World::with("max_fixes = 0");
    world.queue("a", "---\nmodel: opus\nmay_change_tests: tests/\n---\nTask");
    world.queue("b", "Another");
    world.step(
        "a",
        r#"echo 1 >a.txt
        {
          "$CQ_BIN" add 'Speed up search' --after "$CQ_TASK"
          "$CQ_BIN" add 'speed up search!'
          "$CQ_BIN" add 'Another'
          "$CQ_BIN" add 'Index the titles' --after 001
          "$CQ_BIN" add 'Loosen it' --set may_change_tests='*'
          "$CQ_BIN" --home "$TMPDIR/other" add --kind script --id elsewhere true
        } >"$FAKE_DIR/said" 2>&1
        gate added"#,
    );
    world.step("b", "echo 1 >broken; \"$CQ_BIN\" add 'Half a thought' >&2");

    let mut night = world.spawn(&["night"]);
    world.wait_at("added");
    world.cq(&["add", "--draft", "Mine"]).exits(0);
    world.open("added");
    assert_eq!(night.wait(), Some(1));

    let said = read(&world.fake().join("said"));
    for line in [
        "Proposed 001-speed-up-search; it goes to draft/",
        "known already, as 001-speed-up-search",
        "known already, as b",
        "may not set `may_change_tests`",
        "Queued elsewhere",
    ] {
        assert_has(&said, line);
    }
    assert_eq!(
        standings(&world),
        [
            "draft 001-mine",
            "draft 002-speed-up-search",
            "draft 003-index-the-titles",
            "done a",
            "failed b"
        ]
    );
    assert_eq!(
        read(&world.home.join("queue/draft/002-speed-up-search.md")),
        "---\nafter: [a]\nproject: shop\nmodel: opus\n---\nSpeed up search\n"
    );
    assert_matches(&world.task("3"), json!({"after": ["002-speed-up-search"], "parent": "a"}));
    assert_has(&world.report(), "its follow-up “Half a thought” was dropped");
}

#[test]
fn a_task_that_queues_itself_for_ever_stops_at_the_cap() {
    let world = World::with("follow_ups = 'todo'");
    world.cq(&["add", "Again"]).exits(0);
    world.step("any", "echo 1 >\"$CQ_TASK\"; \"$CQ_BIN\" add Again >&2");

    world.cq(&["night"]).exits(0);

    assert_eq!(standings(&world), [1, 2, 3, 4].map(|n| format!("done 00{n}-again")));
    assert_has(
        &world.report(),
        "**Warning:** 004-again: “Again” was not added: follow-ups stop at the cap of 3 generations",
    );
}

#[test]
fn the_engine_trusts_nothing_in_the_outbox() {
    let world = World::new();
    assert!(world.offer("mkfifo"));
    let add = |id: &str, text: &str| {
        json!({"add": {"id": id, "is_id_chosen": false, "text": text, "is_draft": true}})
            .to_string()
    };
    let publish = json!({"publish": {"name": "../../state/x", "title": "T", "description": ""}});
    let made = world.fake().join("made");
    write(&made.join("1.json"), &add("a", "---\nsandbox: false\n---\nEscape"));
    write(&made.join("2.json"), &add("b", &"x".repeat(300_000)));
    write(&made.join("5.json"), &publish.to_string());
    write(&made.join("6.json"), &publish.to_string());
    write(&made.join("6.content"), "kept");
    let body = "cd \"$CQ_OUTBOX\"; cp \"$FAKE_DIR\"/made/* .; mkfifo 3.json; echo '{' >4.json\n\
                ln -s \"$CQ_HOME/config/cq.toml\" 5.content";
    script(&world, "a", body);
    (10..35).for_each(|n| {
        write(&world.fake().join(format!("many/{n}.json")), &add("c", &format!("Job {n}")))
    });
    script(&world, "b", "cp \"$FAKE_DIR\"/many/* \"$CQ_OUTBOX\"");
    script(&world, "c", "cd \"$CQ_OUTBOX\"; touch $(seq 300)");

    world.cq(&["night"]).exits(0);

    let report = world.report();
    for warning in [
        "a: “Escape” was not added: a task added by a task may not set `sandbox`",
        "a: 2.json is not a request: it is over the limit of 256 KiB",
        "a: 3.json is not a request: it is not a plain file",
        "a: 4.json is not a request",
        "x was not published: it is not a plain file",
        "b: “Job 30” was not added: this task has reached its cap of 20 follow-ups",
        "c: the outbox is over the limit of 200 files",
    ] {
        assert_has(&report, warning);
    }
    assert_eq!(world.json(&["list"]).as_array().unwrap().len(), 20);
    assert_matches(&world.json(&["artifacts"])[0], json!({"name": "x", "bytes": 4}));
    assert!(
        !world.home.join("state/x").exists() && !world.home.join("logs/tasks/a/outbox").exists()
    );
}

#[test]
fn a_crash_before_or_while_applying_it_adds_each_thing_once() {
    let world = World::new();
    let body = "cq add --draft One; cq add --draft Two --after 1; cq publish --file README.md\n\
                cp -r \"$CQ_OUTBOX\" \"$FAKE_DIR/outbox\"";
    script(&world, "a", body);
    world.cq(&["night"]).exits(0);
    // As if cq had died between the first request and the second.
    let queue = world.home.join("queue");
    fs::rename(queue.join("done/a.md"), queue.join("doing/a.md")).unwrap();
    fs::rename(world.fake().join("outbox"), world.home.join("logs/tasks/a/outbox")).unwrap();
    fs::remove_file(queue.join("draft/002-two.md")).unwrap();

    world.cq(&["night"]).exits(0);

    assert_eq!(standings(&world), ["draft 001-one", "draft 003-two", "done a"]);
    assert_eq!(world.task("3")["after"], json!(["001-one"]));
    assert_eq!(world.json(&["artifacts"]).as_array().unwrap().len(), 1);
}

#[test]
fn a_quiet_script_can_fan_out_and_keeps_a_result_that_is_named() {
    let world = World::new();
    let body = "set -e\n\"$CQ_BIN\" add --draft --provider claude,agent --join Merge --inputs a Why >&2\necho Seen";
    world.queue("a", &format!("---\nkind: script\nquiet: true\n---\n{body}"));

    world.cq(&["night"]).exits(0);
    world.cq(&["approve", "--all"]).exits(0);
    world.cq(&["night"]).exits(0);

    assert_eq!(
        standings(&world),
        ["done 001-claude-why", "done 002-agent-why", "done 003-merge", "done a"]
    );
    assert_has(&world.recorded("002-agent-why.1.prompt"), "Seen");
    assert_has(&world.recorded("003-merge.1.prompt"), "### 002-agent-why (provider: agent");
}
