//! Power and services, on a machine made of stand-in programs in a temporary folder.

mod power;
mod services;

use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use chrono_tz::Tz;
use cq::domain::Time;
use cq::system::host::Host;
use tempfile::TempDir;

pub struct Machine {
    pub host: Host,
    _root: TempDir,
}

impl Machine {
    pub fn with(programs: &[&str]) -> Self {
        let folder = TempDir::new().unwrap();
        let root = folder.path().canonicalize().unwrap();
        let (programs_folder, user) = (root.join("bin").into(), Some("alice".into()));
        let host =
            Host { programs: programs_folder, root, zone: Tz::Europe__Berlin, uid: 501, user };
        let machine = Self { host, _root: folder };
        programs.iter().for_each(|program| machine.link(&format!("bin/{program}")));
        machine
    }

    fn link(&self, name: &str) {
        let stand_in = concat!(env!("CARGO_MANIFEST_DIR"), "/test-fixtures/host/stand-in");
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::os::unix::fs::symlink(stand_in, self.path(name)).unwrap();
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.host.root.join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
    }

    /// Empty if there is no such file.
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    /// The calls to `program` since this was last asked.
    fn calls(&self, program: &str) -> Vec<String> {
        let calls = self.read("bin/calls");
        self.write("bin/calls", "");
        calls.lines().filter_map(|call| Some(call.strip_prefix(program)?.trim().into())).collect()
    }
}

pub fn at(text: &str) -> Time {
    format!("{text}:00Z").parse().unwrap()
}

#[track_caller]
pub fn eventually(mut is_so: impl FnMut() -> bool) {
    let started = Instant::now();
    while !is_so() {
        assert!(started.elapsed() < Duration::from_secs(60), "it never happened");
        std::thread::sleep(Duration::from_millis(10));
    }
}
