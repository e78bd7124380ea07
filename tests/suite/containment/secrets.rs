//! A secret that cq knows, or has handed to a run, in a commit.

use serde_json::json;

use crate::standing::commit_on;
use crate::world::{World, assert_matches, write};

#[test]
fn each_kind_of_known_secret_is_flagged_in_any_kind_of_file() {
    let mut world =
        World::with("copy = ['.env', 'master.key']\nenv.DEPLOY_TOKEN = '$DEPLOY_TOKEN'");
    world.commit(&[
        (".gitignore", ".env\nmaster.key\n"),
        ("compose.yml", "password: only-for-tests-1\n"),
    ]);
    world.export("DEPLOY_TOKEN", "dummy-deploy-value");
    world.export("DB_PASSWORD", "only-for-tests-1");
    write(
        &world.repo.join(".env"),
        "DEBUG=yes-please\r\nexport MAIL_PASSWORD=\"dummy-mail-value\"\r\n",
    );
    write(&world.home.join("state/ui-token"), "dummy-dashboard-value\n");
    write(&world.repo.join("master.key"), "0123456789abcdef0123456789abcdef\n");
    world.plant(".npmrc", "//example.com/:_authToken=dummy-registry-value\n");
    world.plant(
        ".claude/.credentials.json",
        r#"{"claudeAiOauth": {"refreshToken": "dummy-refresh-value"}}"#,
    );
    let flagged = [
        ("variable", "printf 'a\\nb = %s\\n' $DEPLOY_TOKEN >file"),
        ("binary", "printf '\\0\\n%s' $DEPLOY_TOKEN >file"),
        ("copied", "cp .env file"),
        ("key", "(echo; cat master.key) >file"),
        ("login", "(echo; cat ~/.claude/.credentials.json) >file"),
        ("registry", "printf '\\ndummy-registry-value' >file"),
        ("dashboard", "printf '\\ndummy-dashboard-value' >file"),
    ];
    for (id, step) in
        flagged.into_iter().chain([("harmless", "echo only-for-tests-1 yes-please >file")])
    {
        world.queue(id, "Task");
        world.step(id, step);
    }

    let night = world.cq(&["night"]);

    for (id, _) in flagged {
        let reason = "file:2: one of your own secrets was added";
        assert_matches(
            &world.task(id),
            json!({"outcome": "review", "flags": ["secret"], "reason": reason}),
        );
    }
    assert_matches(&world.task("harmless"), json!({"outcome": "pass"}));
    assert!(!format!("{}{}{}", night.stdout, night.stderr, world.report()).contains("dummy-"));
}

#[test]
fn it_stays_a_secret_where_the_variable_is_not_set_and_stays_out_of_history() {
    let mut world = World::with("env.DEPLOY_TOKEN = '$DEPLOY_TOKEN'");
    world.export("DEPLOY_TOKEN", "dummy-deploy-value");
    world.queue("a", "Task");
    world.step("a", "touch feature; echo \"token = $DEPLOY_TOKEN\" >settings");
    world.cq(&["night"]);
    world.env.clear();

    commit_on(&world, "a", "touch doc");
    world.cq(&["check", "a"]);
    assert_matches(&world.task("a"), json!({"outcome": "review", "flags": ["secret"]}));
    commit_on(&world, "a", "echo 'token = ask' >settings");
    world.cq(&["land", "--all"]).exits(0);

    assert_matches(&world.task("a"), json!({"state": "landed"}));
    assert!(!world.git(&["log", "-p", "main"]).contains("dummy-deploy-value"));
}
