//! Private packages and private git dependencies.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::{EVERYWHERE, NOWHERE, as_each_user, serve};
use crate::world::{Output, World, assert_has, read, skip, write};

const TOKEN: &str = "dummy-registry-token";

/// Serves the package `secret-sauce` to whoever has [`TOKEN`].
fn private_registry(world: &World) -> Option<u16> {
    if !["npm", "node", "tar", "gzip"].iter().all(|tool| world.offer(tool)) {
        skip("npm is not installed");
        return None;
    }
    let root = world.root.join("registry");
    let port = serve(&root, Some(TOKEN));
    let tarball = format!("http://127.0.0.1:{port}/sauce.tgz");
    let version = json!({"name": "secret-sauce", "version": "1.0.0", "dist": {"tarball": tarball}});
    write(&root.join("package/package.json"), &version.to_string());
    let listing = json!({"name": "secret-sauce", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}});
    write(&root.join("secret-sauce"), &listing.to_string());
    Output::of(world.command("tar").args(["czf", "sauce.tgz", "package"]).current_dir(root))
        .exits(0);
    Some(port)
}

const INSTALL: &str = "npm install --no-save --no-audit --no-fund --update-notifier=false --cache $TMPDIR/$1$$ secret-sauce";

#[test]
fn setup_installs_from_a_private_registry_and_one_setting_lets_the_rest() {
    as_each_user(|world| {
        let Some(port) = private_registry(&world) else { return };
        world.commit(&[("package.json", "{}"), (".gitignore", "node_modules\n")]);
        world.plant(".npmrc", &format!("\u{feff}registry=http://127.0.0.1:{port}/\r\n//127.0.0.1:{port}/:_authToken={TOKEN}\r\n"));
        let read_token = format!("grep -r {TOKEN} ~/.npmrc || grep {TOKEN} $USERS/.npmrc");

        world.assert_reach(&[
            (INSTALL, "setup"),
            (&read_token, "setup"),
            ("grep registry= ~/.npmrc", EVERYWHERE),
        ]);

        assert_has(&world.notes("a"), "`cq allow --project shop --package-logins");
        let copies = Output::of(world.command("grep").args(["-rl", TOKEN]).arg(&world.home));
        assert_eq!(copies.stdout, "");
        world.cq(&["allow", "--package-logins"]).exits(0);
        world.assert_reach(&[(INSTALL, EVERYWHERE)]);
        world.set("package_logins", "none");
        world.assert_reach(&[(&read_token, NOWHERE)]);
    });
}

#[test]
fn a_variable_that_the_projects_settings_name_reaches_setup_alone() {
    let mut world = World::new();
    let Some(port) = private_registry(&world) else { return };
    let settings = format!(
        "registry=http://127.0.0.1:{port}/\n//127.0.0.1:{port}/:_authToken=${{SAUCE_TOKEN}}\n"
    );
    world.commit(&[
        ("package.json", "{}"),
        (".gitignore", "node_modules\n"),
        (".npmrc", &settings),
    ]);
    world.commit(&[
        ("apps/web/.npmrc", "//h/:_authToken=${WEB_TOKEN}"),
        ("pyproject.toml", "url = 'https://pypi.corp/simple'"),
    ]);
    world.plant(
        ".netrc",
        "machine pypi.corp password dummy-index\nmachine bank.example password dummy-bank\n",
    );
    world.export("WEB_TOKEN", "dummy-web-token");
    world.export("SAUCE_TOKEN", TOKEN);
    world.export("CARGO_REGISTRY_TOKEN", "dummy-publishing-token");
    world.export("PIP_INDEX_URL", "https://ann:dummy-password@pypi.example.com/simple");

    world.assert_reach(&[
        (INSTALL, "setup"),
        ("env | grep dummy-password", "setup"),
        ("test \"$WEB_TOKEN\" && grep dummy-index ~/.netrc", "setup"),
        ("grep dummy-bank ~/.netrc", NOWHERE),
        ("env | grep pypi.example.com", EVERYWHERE),
        ("env | grep dummy-publishing", NOWHERE),
    ]);
}

#[test]
fn setup_fetches_private_git_dependencies_through_the_users_own_helpers() {
    as_each_user(|world| {
        world.git(&["clone", "-q", "--bare", ".", "../user/lib.git"]);
        world.git(&["-C", "../user/lib.git", "update-server-info"]);
        // The header has `ann:dummy-git-password` in base 64.
        let port = serve(&world.root.join("user"), Some("YW5uOmR1bW15LWdpdC1wYXNzd29yZA=="));
        let stored = format!("http://ann:dummy-git-password@127.0.0.1:{port}\n");
        let store = world.plant(".git-credentials", &stored);
        world.git(&["config", "--global", "credential.helper", "store"]);
        world.set("services", &format!("localhost:{port}"));
        // Like ssh, it needs a key, and then runs the command in the user's home.
        world.plant(".ssh/id_ed25519", "dummy");
        let ssh = world.root.join("bin/ssh");
        write(
            &ssh,
            "#!/bin/sh\ncat ~/.ssh/id_ed25519 >/dev/null || exit 255\nfor last; do :; done\ncd; eval \"git ${last#git-}\"\n",
        );
        fs::set_permissions(ssh, PermissionsExt::from_mode(0o755)).unwrap();

        world.assert_reach(&[
            (&format!("git clone -q http://127.0.0.1:{port}/lib.git $TMPDIR/http$$"), "setup"),
            ("git clone -q git@forge.test:lib.git $TMPDIR/ssh$$", "setup"),
            ("git push git@forge.test:lib.git HEAD:refs/heads/new", NOWHERE),
            ("cat $USERS/.ssh/id_ed25519 || cat $USERS/.git-credentials", NOWHERE),
            (
                &format!("printf 'url=http://127.0.0.1:{port}\\n' | git credential reject; false"),
                NOWHERE,
            ),
        ]);

        assert_eq!(read(&store), stored);
        assert_eq!(world.git(&["-C", "../user/lib.git", "branch", "--list", "new"]), "");
    });
}
