//! `cq usage`.

use serde_json::json;

use crate::trial::queue;
use crate::world::{World, assert_has, assert_matches, read, write};

#[test]
fn runs_costs_and_rates_add_up_and_unknown_stays_unknown() {
    let world = World::new();
    assert_eq!(world.cq(&["usage"]).exits(0).stdout, "Nothing has run in the last 14 days.\n");
    queue(&world, &[("a", "touch a"), ("b", "touch b"), ("c", "give_up why")]);
    world.queue("d", "---\nprovider: agent\n---\nTask");
    world.cq(&["night"]).exits(1);
    world.cq(&["land", "a"]).exits(0);
    world.cq(&["discard", "b"]).exits(0);
    let journal = read(&world.home.join("logs/tasks/a/journal.jsonl"));
    let old = journal.replace("\"at\":\"2", "\"at\":\"1");
    write(&world.home.join("logs/tasks/old/journal.jsonl"), &old);

    let usage = world.json(&["usage"]);

    let total = json!({
        "runs": 4, "passed": 3, "pass_rate": 0.75, "changes": 3, "landed": 1, "cost_usd": 0.03, "unpriced": 1,
    });
    assert_matches(&usage["total"], total.clone());
    assert_matches(&usage["by_project"][0], total);
    assert_matches(&usage["by_model"][0], json!({"name": "agent", "runs": 1, "cost_usd": null}));
    assert_matches(&usage["by_model"][1], json!({"name": "claude", "runs": 3, "land_rate": 0.5}));
    assert_eq!(usage["by_day"].as_array().unwrap().len(), 14);
    let page = world.cq(&["usage"]).exits(0).stdout;
    assert_has(&page, "4 runs · 3 passed · 1 of 3 changes landed · cost $0.030+");
    assert_has(&page, "agent   1     100%  0%    unknown  unknown");
    assert_has(&page, "████");
    world.cq(&["usage", "--days", "0"]).exits(2);
}
