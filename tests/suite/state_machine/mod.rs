//! Seeded random sequences of what users do, in cq and in git. After every step, cq's promises are
//! checked against git itself.

mod actions;
mod promises;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;

use serde_json::Value;

use crate::web::Ui;
use crate::world::{World, write};

const STEPS: usize = 40;

/// A world, and all that its user knows without asking cq.
pub struct Machine {
    world: World,
    ui: Ui,
    random: fastrand::Rng,
    settings: Settings,
    /// `cq list --all` after the last step, which is what the user chooses from.
    tasks: Vec<Value>,
    added: usize,
    /// Counts the user's own commits, to name their files.
    commits: usize,
    /// Every undo command that a landing has printed.
    undos: Vec<String>,
    /// By task, the lines of work that `gc` may take since the user has started it over.
    started_over: BTreeMap<String, BTreeSet<String>>,
    /// The lines of work that the user has thrown away.
    given_up: BTreeSet<String>,
    /// The tasks on whose branches the user has committed.
    edited: BTreeSet<String>,
    /// The user's files whose commits they have dropped from the base.
    dropped: BTreeSet<String>,
    trace: Vec<String>,
}

#[derive(Default)]
struct Settings {
    is_on_release: bool,
    /// Verify also fails on a file called `sloppy`.
    is_strict: bool,
    is_guarded: bool,
}

/// Fails on `broken`, and on `x` together with `y`. It records each tree that it has passed.
const CHECK: &str = r#"if [ -e broken ] || { [ -e x ] && [ -e y ]; }; then exit 1; fi
if [ "$1" = strict ] && [ -e sloppy ]; then exit 1; fi
echo "$1 $(git rev-parse 'HEAD^{tree}')" >>"$FAKE_DIR/passed"
"#;
const UNCOMMITTED: &str = "Half an edit\n";

impl Machine {
    fn new(seed: u64) -> Self {
        let world = World::new();
        world.commit(&[("check.sh", CHECK), ("shared.txt", "first\n")]);
        world.git(&["branch", "release"]);
        write(&world.repo.join("README.md"), UNCOMMITTED);
        ["passed", "work"].iter().for_each(|log| write(&world.fake().join(log), ""));
        let machine = Self {
            ui: Ui::start(&world),
            world,
            random: fastrand::Rng::with_seed(seed),
            settings: Settings::default(),
            tasks: Vec::new(),
            added: 0,
            commits: 0,
            undos: Vec::new(),
            started_over: BTreeMap::new(),
            given_up: BTreeSet::new(),
            edited: BTreeSet::new(),
            dropped: BTreeSet::new(),
            trace: vec![format!("seed {seed}")],
        };
        machine.write_config();
        machine
    }

    fn write_config(&self) {
        let Settings { is_guarded, .. } = self.settings;
        let (repo, base, verify) = (&self.world.repo, self.base(), self.verify_mode());
        let protect = if is_guarded { "['guarded/**']" } else { "[]" };
        self.world.configure(&format!(
            "[night]\nmax_failures = 100\n[projects.shop]\npath = {repo:?}\nbase = '{base}'\n\
             verify = 'sh check.sh {verify}'\nprotect = {protect}\nmax_fixes = 1\nparallel = 2"
        ));
    }

    fn base(&self) -> &'static str {
        if self.settings.is_on_release { "release" } else { "main" }
    }

    fn verify_mode(&self) -> &'static str {
        if self.settings.is_strict { "strict" } else { "plain" }
    }

    /// Looking at a task settles it, so half of the steps are two actions with no look between.
    fn step(&mut self) {
        for _ in 0..self.random.usize(1..=2) {
            self.act();
        }
        self.check_promises();
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        println!("{}", self.trace.join("\n"));
    }
}

#[test]
fn the_promises_hold_whatever_the_user_does() {
    let seeds = std::env::var("CQ_STATE_MACHINE_SEEDS").unwrap_or("0..6".into());
    let (first, end) = seeds.split_once("..").expect("seeds are written as 0..6");
    let seeds = Mutex::new(first.parse::<u64>().unwrap()..end.parse().unwrap());
    let work_through_seeds = || {
        let run = |seed: u64| {
            let mut machine = Machine::new(seed);
            (0..STEPS).for_each(|_| machine.step());
        };
        let next = std::iter::from_fn(|| seeds.lock().unwrap().next());
        next.filter(|seed| std::panic::catch_unwind(|| run(*seed)).is_err()).collect::<Vec<_>>()
    };
    let failed = std::thread::scope(|scope| {
        let threads = [(); 3].map(|()| scope.spawn(work_through_seeds));
        threads.map(|thread| thread.join().unwrap()).concat()
    });
    assert_eq!(failed, [0; 0], "these seeds failed");
}
