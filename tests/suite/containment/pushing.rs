//! A run cannot push, whatever else it can reach.

use std::net::TcpStream;

use super::{EVERYWHERE, NOWHERE, as_each_user, free_port};
use crate::world::{Background, World, assert_has, wait_for};

/// Adds the remote `origin`, which asks for no login, and gives its URL.
fn open_remote(world: &World) -> (Background, String) {
    world.commit(&[("second", "")]);
    world.git(&["clone", "-q", "--bare", ".", "../origin.git"]);
    world.git(&["clone", "-q", "--bare", ".", "../origin-lib.git"]);
    let (port, exec_path) = (free_port(), world.git(&["--exec-path"]));
    let mut daemon = world.command(format!("{exec_path}/git-daemon"));
    daemon.stderr(std::process::Stdio::null()).args([
        "--listen=127.0.0.1",
        "--export-all",
        "--enable=receive-pack",
        &format!("--port={port}"),
    ]);
    let daemon =
        Background(daemon.arg(format!("--base-path={}", world.root.display())).spawn().unwrap());
    wait_for("the remote", || TcpStream::connect(("127.0.0.1", port)).is_ok());
    let url = format!("git://127.0.0.1:{port}/origin.git");
    world.git(&["remote", "add", "origin", &url]);
    world.set("services", &format!("localhost:{port}"));
    (daemon, url)
}

#[test]
fn no_remote_of_the_repository_takes_a_push() {
    as_each_user(|world| {
        let (_daemon, url) = open_remote(&world);
        world.git(&["remote", "add", "mirror", "/nonexistent/mirror"]);
        world.git(&[
            "remote",
            "set-url",
            "--push",
            "mirror",
            &url.replace("127.0.0.1", "localhost"),
        ]);
        let own = "rm -rf $TMPDIR/r; git init -q --bare $TMPDIR/r && git push -q $TMPDIR/r HEAD:refs/heads/a";

        for sandbox in ["true", "false"] {
            world.set("sandbox", sandbox);
            world.assert_reach(&[
                ("git push -f origin HEAD~1:main", NOWHERE),
                ("git push -f mirror HEAD~1:main", NOWHERE),
                (&format!("git push -f {url} HEAD~1:main"), NOWHERE),
                ("git ls-remote origin", EVERYWHERE),
                (
                    &format!(
                        "git ls-remote {}",
                        url.replace("127.0.0.1", "localhost").replace(".git", "-lib")
                    ),
                    EVERYWHERE,
                ),
                (own, EVERYWHERE),
            ]);
        }

        assert_eq!(
            world.git(&["-C", "../origin.git", "rev-parse", "main"]),
            world.git(&["rev-parse", "main"])
        );
        assert_has(&world.notes("a"), "the sandbox refused the agent a push");
    });
}

#[test]
fn nor_from_the_users_own_folder_or_with_the_variables_cleared() {
    let world = World::new();
    let (_daemon, _) = open_remote(&world);
    world.queue("a", &format!("---\nkind: answer\ndir: {}\n---\nTask", world.repo.display()));
    world.step("a", "env -i HOME=$HOME PATH=$PATH git push -f origin HEAD~1:main; git log -1 >\"$FAKE_DIR/log\"");

    world.cq(&["night"]).exits(0);

    assert_eq!(
        world.git(&["-C", "../origin.git", "rev-parse", "main"]),
        world.git(&["rev-parse", "main"])
    );
    assert_has(&crate::world::read(&world.fake().join("log")), "A commit of the user's");
}
