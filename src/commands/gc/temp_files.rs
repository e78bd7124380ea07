//! Small things that cq can do without: old caches and records of landings, the service's log, and leaked scratch folders.

use super::{DAY, RemovalKind, Sweep, age};
use crate::error::Result;
use crate::system::process;
use crate::system::store::files;

const LONGEST_LOG: u64 = 1 << 20;

impl Sweep<'_> {
    pub(super) fn temp_files(&mut self) -> Result<()> {
        for folder in ["baselines", "edits", "landings"].map(|name| self.home.state(name)) {
            for path in files::names(&folder)?.into_iter().map(|name| folder.join(name)) {
                if age(&path).is_some_and(|age| age > DAY * 30) {
                    self.remove_path(&path, "a month old");
                }
            }
        }
        let log = self.home.logs().join("daemon.log");
        if log.metadata().is_ok_and(|log| log.len() > LONGEST_LOG) {
            // The service has it open for appending, so it is emptied in place.
            let empty = || Ok(std::fs::File::options().write(true).open(&log)?.set_len(0)?);
            self.remove(RemovalKind::File, &log.to_string_lossy(), "over 1 MiB", empty);
        }
        // A process that seems dead may be alive in another container that shares the folder.
        for path in process::leaked_scratch()?.iter().filter(|path| age(path) > Some(DAY)) {
            self.remove_path(path, "left by a cq that died");
        }
        Ok(())
    }
}
