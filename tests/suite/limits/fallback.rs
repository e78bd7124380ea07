//! Another provider or model takes over.

use serde_json::json;

use super::{THREE_DAYS, argument, assert_waits};
use crate::world::{World, assert_has, assert_matches};

#[test]
fn a_substitute_carries_on_from_the_committed_work_with_its_own_model() {
    let world =
        World::with("model = 'opus'\neffort = 'max'\n[providers.claude]\nfallback = 'agent'");
    world.queue("a", "Mend the cart");
    world.queue("b", "Task");
    world.step("a.1", "echo 'error: no cart' >broken; echo half >a.txt; finish 'Began it.'");
    world.step("a.2", &format!("echo more >>a.txt; {THREE_DAYS}"));
    world.step("a.3", "rm broken");

    world.cq(&["night"]).exits(0);

    let expected = json!({"outcome": "pass", "provider": "agent", "model": null, "fix_rounds": 1});
    assert_matches(&world.task("a"), expected);
    assert_eq!((world.calls("a"), world.calls("b")), (3, 1));
    assert_eq!(world.git(&["rev-list", "--count", "main..auto/a"]), "1");
    for part in ["Mend the cart", "+half\n+more", "Began it.", "error: no cart"] {
        assert_has(&world.recorded("a.3.prompt"), part);
    }
    for call in ["a.3.env", "b.1.env"].map(|call| world.recorded(call)) {
        assert!(!call.contains("CQ_MODEL") && !call.contains("CQ_EFFORT"), "{call}");
    }
    assert_eq!(world.json(&["report"])["tasks"].as_array().unwrap().len(), 2);
}

#[test]
fn a_chain_is_followed_past_limited_and_missing_providers() {
    let world = World::with(
        "model = 'opus'\n[providers.claude]\nfallback = 'work'\n\
         [providers.work]\nkind = 'claude'\nconfig_dir = '~/work'\nfallback = 'codex'\n\
         [providers.codex]\nfallback = 'agent'\nfallback_model = 'small'",
    );
    world.queue("a", "Task");
    world.queue("b", "---\npermissions: [Edit]\n---\nTask");
    world.step("a.1", THREE_DAYS);
    world.step("a.2", THREE_DAYS);

    world.cq(&["night"]).exits(3);

    assert_eq!(argument(&world, "a.2", "--model").as_deref(), Some("opus"));
    assert_eq!(argument(&world, "a.2", "--resume"), None);
    assert_has(&world.recorded("a.3.env"), "CQ_MODEL=small\n");
    assert_matches(&world.task("a"), json!({"outcome": "pass", "provider": "agent"}));
    // An allow list in Claude Code's terms would restrict no other agent.
    assert_waits(&world, "b", "limit", "has reached its usage limit");
    assert_eq!(world.calls("b"), 0);
}

#[test]
fn the_last_fix_round_goes_to_the_stronger_model_unless_that_is_limited() {
    let world = World::with("model = 'sonnet'\nescalate = 'opus'");
    world.queue("a", "Task");
    world.queue("b", "Task");
    world.step("any", "echo $n >broken; touch $CQ_TASK.txt");
    world.step("a.3", "rm broken");
    world.step("b.3", "limit 259200 seven_day_opus");
    world.step("b.4", "rm broken");

    world.cq(&["night"]).exits(0);

    let model = |call| argument(&world, call, "--model").unwrap();
    assert_eq!(["a.1", "a.2", "a.3"].map(model), ["sonnet", "sonnet", "opus"]);
    assert_eq!(argument(&world, "a.3", "--resume"), argument(&world, "a.1", "--session-id"));
    assert_eq!(["b.3", "b.4"].map(model), ["opus", "sonnet"]);
}
