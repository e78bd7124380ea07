//! A run's surroundings: its environment, and what the real sandbox lets it write.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use crate::world::skip;
use cq::system::process::{
    Ending, Enforced, Env, Finished, Job, KnownPaths, Place, Role, Sandbox, environment_from,
};

use crate::process::{Bench, CQ, sh};

/// A user's home with a checkout, and cq's home with one slot. `~` in any text stands for it.
struct Machine {
    bench: Bench,
    slot: PathBuf,
    scratch: PathBuf,
    protected: [PathBuf; 2],
    known_paths: KnownPaths,
}

impl Machine {
    fn new() -> Self {
        let bench = Bench::new();
        let at = |path| bench.dir.join(path);
        let (slot, scratch, protected) = (at(".cq/slot"), at("scratch"), [at("shop"), at(".cq")]);
        for folder in [&slot, &scratch, &at("shop/.git/hooks")] {
            fs::create_dir_all(folder).unwrap();
        }
        Self { bench, slot, scratch, protected, known_paths: KnownPaths::default() }
    }

    fn expand(&self, text: &str) -> String {
        text.replace('~', self.bench.dir.to_str().unwrap())
    }

    fn path(&self, path: &str) -> PathBuf {
        self.expand(path).into()
    }

    fn write(&self, path: &str, text: &str) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), self.expand(text)).unwrap();
    }

    fn place<'a>(&'a self, search_path: &'a OsStr) -> Place<'a> {
        Place {
            dir: &self.slot,
            scratch: &self.scratch,
            home: None,
            protected: &self.protected,
            search_path,
            known_paths: &self.known_paths,
        }
    }

    fn env(&self, role: Role, search_path: &str, inherited: &[(&str, &str)]) -> Env {
        let inherited = inherited.iter().chain(&[("HOME", "~")]);
        let inherited = inherited.map(|(name, value)| (name.into(), self.expand(value).into()));
        environment_from(inherited.collect(), role, &self.place(self.expand(search_path).as_ref()))
    }

    fn value(&self, env: &Env, name: &str) -> Option<String> {
        Some(env.get(OsStr::new(name))?.to_str()?.replace(&self.expand("~"), "~"))
    }

    fn sandbox(&self, search_path: &str, writable: &[PathBuf]) -> Sandbox {
        let env = self.env(Role::Command, search_path, &[]);
        Sandbox::new(&self.place(search_path.as_ref()), &env, writable, &[]).unwrap()
    }

    fn run(&self, sandbox: &Sandbox, script: &str) -> Finished {
        let env = &self.env(Role::Command, "/usr/bin:/bin", &[]);
        let job = Job { dir: &self.slot, env, sandbox: Some(sandbox), ..self.bench.job() };
        sh(job, &self.expand(script))
    }

    #[track_caller]
    fn check(&self, sandbox: &Sandbox, allowed: &[&str], refused: &[&str]) {
        for (scripts, is_allowed) in [(allowed, true), (refused, false)] {
            for script in scripts {
                let Finished { ending, tail, .. } = self.run(sandbox, script);
                assert_eq!(ending == Ending::Exited(0), is_allowed, "{script}: {ending:?} {tail}");
            }
        }
    }
}

/// A machine whose sandbox works. The test is skipped on any other.
fn sandboxed() -> Option<Machine> {
    let machine = Machine::new();
    match Enforced::test(Path::new(CQ), Path::new(CQ), &machine.bench.registry) {
        Err(error) if error.message.contains("there is no sandbox") => {
            skip(&format!("{error}"));
            None
        }
        tested => Some(tested.map(|_| machine).unwrap()),
    }
}

#[test]
fn only_the_slot_and_what_was_granted_can_be_written() {
    let Some(machine) = sandboxed() else { return };
    machine.write("~/shop/file", "mine");
    machine.write("~/bin/cargo", "");
    let mut sandbox = machine.sandbox("~/bin", &[machine.path("~/state/agent")]);
    let allowed = [
        "mkdir a b && echo > a/f && ln a/f b/f && mv a b/ && rm -r b",
        r#"echo > "$TMPDIR/f" && echo > /dev/null && echo > /dev/stdout && cat ~/shop/file"#,
        "echo > ~/state/agent/f && echo > ~/.cargo/registry/f && echo > ~/.cargo/.package-cache",
        "sleep 300 & kill $!",
    ];
    let refused = [
        "echo > ~/shop/file",
        "rm -f ~/shop/file",
        "mv ~/shop/file .",
        "ln -s ~/shop/file link; echo > link",
        "echo > ~/shop/.git/hooks/pre-commit",
        "mkdir ~/.cq/other",
        "echo > ~/.cargo/config.toml",
        "mkdir ~/.npm",
    ];
    machine.check(&sandbox, &allowed, &refused);
    assert_eq!(fs::read_to_string(machine.path("~/shop/file")).unwrap(), "mine");
    sandbox.make_read_only();
    machine.check(&sandbox, &[r#"echo > "$TMPDIR/f""#], &["echo > f"]);
}

#[test]
fn a_default_that_holds_the_checkout_is_dropped_unless_asked_for() {
    let Some(mut machine) = sandboxed() else { return };
    machine.write("~/.cache/shop/file", "");
    machine.protected[0] = machine.path("~/.cache/shop");
    let sandbox = machine.sandbox("", &[]);
    assert!(sandbox.dropped.contains(&machine.path("~/.cache")));
    machine.check(&sandbox, &[], &["echo > ~/.cache/f"]);
    machine.check(&machine.sandbox("", &[machine.path("~/.cache")]), &["echo > ~/.cache/f"], &[]);
}

#[test]
fn nothing_inherited_leads_to_the_checkout() {
    let machine = Machine::new();
    machine.write("~/envs/shop/pyvenv.cfg", "");
    machine.write("~/envs/shop/lib/python3.12/site-packages/shop.pth", "~/shop/src\n");
    machine.write("~/envs/tools/pyvenv.cfg", "");
    std::os::unix::fs::symlink(machine.path("~/shop"), machine.path("~/link")).unwrap();
    let cases = [
        ("GIT_DIR", "/x/.git", None),
        ("CQ_TASK", "outer", None),
        ("VIRTUAL_ENV", "~/envs/active", None),
        ("PYTHONPATH", "/x", None),
        ("CARGO_TARGET_DIR", "/x/target", None),
        ("PROJECT_ROOT", "~/link", None),
        ("CFLAGS", "-O2 -I~/shop/include", None),
        ("DATABASE_URL", "sqlite://~/shop/db", None),
        ("LD_LIBRARY_PATH", "/opt/lib:~/shop/build", Some("/opt/lib")),
        ("NEIGHBOUR", "~/shop-docs", Some("~/shop-docs")),
        ("MIRROR", "/mnt~/shop", Some("/mnt~/shop")),
        ("EMPTY", "", Some("")),
        ("GRADLE_OPTS", "-Xmx1g", Some("-Xmx1g -Dorg.gradle.daemon=false")),
        ("PWD", "~/shop", Some("~/.cq/slot")),
        ("TMPDIR", "/x", Some("~/scratch")),
        ("CI", "false", Some("true")),
        ("PATH", "/x", Some("~/envs/tools/bin:node_modules/.bin:/bin")),
    ];
    let inherited = cases.map(|(name, value, _)| (name, value));
    let search_path = "~/shop/bin:~/envs/active/bin:~/envs/shop/bin:~/envs/tools/bin:\
                       node_modules/.bin:/bin";
    let env = machine.env(Role::Command, search_path, &inherited);
    for (name, _, expected) in cases {
        assert_eq!(machine.value(&env, name).as_deref(), expected, "{name}");
    }
    assert_eq!(machine.value(&machine.env(Role::Agent, "", &inherited), "CI"), None);
}

#[test]
fn cargo_is_pinned_only_where_its_config_leads_out() {
    let machine = Machine::new();
    let pins = || {
        let env = machine.env(Role::Command, "", &[]);
        ["CARGO_TARGET_DIR", "CARGO_BUILD_BUILD_DIR"].map(|name| machine.value(&env, name))
    };
    assert_eq!(pins(), [None, None]);
    machine.write("~/.cargo/config.toml", "build.target-dir = 'shared'");
    assert_eq!(pins(), [Some("target".into()), None]);
    machine.write("~/.cq/slot/Cargo.toml", "");
    assert_eq!(pins(), [Some("~/.cq/slot/target".into()), None]);
    machine.write("~/.cq/slot/.cargo/config.toml", "build.target-dir = 'out'");
    assert_eq!(pins(), [None, None]);
    machine.write("~/.cq/slot/api/.cargo/config", "build.build-dir = '{cargo-cache-home}/all'");
    assert_eq!(pins(), [None, Some("{workspace-root}/target".into())]);
}

#[test]
fn pnpm_is_told_its_store() {
    let machine = Machine::new();
    machine.write("~/store", "echo ~/packages/v10");
    fs::create_dir(machine.path("~/bin")).unwrap();
    // `pnpm store path` then runs the script above.
    std::os::unix::fs::symlink("/bin/sh", machine.path("~/bin/pnpm")).unwrap();
    let store = || machine.value(&machine.env(Role::Agent, "~/bin", &[]), "npm_config_store_dir");
    assert_eq!(store(), None);
    machine.write("~/.cq/slot/web/pnpm-lock.yaml", "");
    assert_eq!(store().as_deref(), Some("~/packages"));
}
