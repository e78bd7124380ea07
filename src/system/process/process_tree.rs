//! The processes of one job: finding them all, and ending them and nothing else.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};
use std::{io, thread};

use rustix::process::{Pid, Signal, kill_process, test_kill_process};

use super::process_list::{self, Mark, Process, ProcessIdentity};

/// Between TERM and KILL.
pub const GRACE: Duration = Duration::from_secs(2);
/// A process that outlasts KILL by this long is stuck in the kernel, and will not run again.
pub const LAST_WAIT: Duration = Duration::from_secs(5);

pub struct ProcessTree {
    supervisor: ProcessIdentity,
    mark: Mark,
    members: BTreeSet<ProcessIdentity>,
    /// Sessions that a member started. Only its descendants can be in one.
    sessions: BTreeSet<u32>,
}

impl ProcessTree {
    pub fn new(supervisor: ProcessIdentity, mark: Mark) -> Self {
        Self { supervisor, mark, members: [supervisor].into(), sessions: BTreeSet::new() }
    }

    /// The living members, without this process and those that it has no right to signal.
    pub fn look(&mut self) -> io::Result<Vec<Process>> {
        let mut found =
            self.recognise(process_list::all()?, |pid| process_list::has_mark(pid, self.mark));
        self.members = found.iter().map(|process| process.id).collect();
        self.sessions = self.sessions_of(&found);
        found.retain(|process| {
            process.id.pid != std::process::id()
                && pid(process.id).is_some_and(|pid| test_kill_process(pid).is_ok())
        });
        Ok(found)
    }

    fn recognise(&self, mut all: Vec<Process>, has_mark: impl Fn(u32) -> bool) -> Vec<Process> {
        all.retain(|process| process.id.started >= self.supervisor.started);
        let (mut found, mut others): (Vec<_>, Vec<_>) = all.into_iter().partition(|process| {
            self.members.contains(&process.id)
                || self.sessions.contains(&process.session)
                || has_mark(process.id.pid)
        });
        loop {
            let parents: BTreeSet<u32> = found.iter().map(|process| process.id.pid).collect();
            let sessions = self.sessions_of(&found);
            found.extend(others.extract_if(.., |process| {
                parents.contains(&process.parent) || sessions.contains(&process.session)
            }));
            if found.len() == parents.len() {
                return found;
            }
        }
    }

    /// A session's number is free for reuse once it is empty, so each needs a living member.
    fn sessions_of(&self, members: &[Process]) -> BTreeSet<u32> {
        let is_ours = |member: &&Process| {
            [member.id.pid, self.supervisor.pid].contains(&member.session)
                || self.sessions.contains(&member.session)
        };
        members.iter().filter(is_ours).map(|member| member.session).collect()
    }

    /// TERM, a grace, then KILL until none is left. Says whether there was any to end.
    /// `reap` collects the caller's dead children, and says whether it may still have living ones.
    pub fn end(&mut self, mut reap: impl FnMut() -> bool) -> io::Result<bool> {
        let started = Instant::now();
        let mut asked = BTreeSet::new();
        let mut pause = Duration::from_micros(500);
        let mut empty_looks = 0;
        // One look can miss a process that forks and exits while the list is being read.
        while reap() && empty_looks < 2 && started.elapsed() < GRACE + LAST_WAIT {
            let living = self.look()?;
            empty_looks = if living.is_empty() { empty_looks + 1 } else { 0 };
            let is_first = asked.is_empty();
            let pids: BTreeSet<u32> = living.iter().map(|process| process.id.pid).collect();
            for process in &living {
                // What a process starts in order to clean up is left to it during the grace.
                let is_due = is_first || !pids.contains(&process.parent);
                if started.elapsed() >= GRACE {
                    signal(process.id, Signal::KILL);
                } else if is_due && asked.insert(process.id) {
                    signal(process.id, Signal::TERM);
                    signal(process.id, Signal::CONT);
                }
            }
            thread::sleep(pause);
            pause = (pause * 2).min(Duration::from_millis(25));
        }
        Ok(!asked.is_empty())
    }
}

fn pid(id: ProcessIdentity) -> Option<Pid> {
    Pid::from_raw(id.pid.try_into().ok()?)
}

fn signal(id: ProcessIdentity, signal: Signal) {
    if let Some(pid) = pid(id).filter(|_| id.is_alive()) {
        // It fails only if the process has just gone.
        kill_process(pid, signal).ok();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Processes are `[pid, started, parent, session]`; the supervisor was 10, started at 100.
    #[track_caller]
    fn check(all: &[[u32; 4]], marked: &[u32], expected: &[u32]) {
        let all = all.iter().map(|&[pid, started, parent, session]| Process {
            id: ProcessIdentity { pid, started: started.into() },
            parent,
            session,
        });
        let tree = ProcessTree::new(ProcessIdentity { pid: 10, started: 100 }, Mark(1));
        let found = tree.recognise(all.collect(), |pid| marked.contains(&pid));
        let found: BTreeSet<u32> = found.iter().map(|process| process.id.pid).collect();
        assert_eq!(Vec::from_iter(found), expected);
    }

    #[test]
    fn descendants_are_found_by_parent_session_or_mark() {
        let tree = [[10, 100, 9, 10], [13, 103, 1, 12], [12, 102, 10, 12], [14, 104, 1, 14]];
        check(&tree, &[], &[10, 12, 13]);
        check(&tree, &[14], &[10, 12, 13, 14]);
        check(&[[11, 101, 1, 10], [12, 102, 1, 10]], &[11], &[11, 12]);
    }

    #[test]
    fn a_reused_number_or_a_borrowed_session_proves_nothing() {
        check(&[[10, 500, 1, 10], [11, 501, 10, 10]], &[], &[]);
        check(&[[11, 501, 1, 10]], &[], &[]);
        check(&[[11, 101, 1, 1], [12, 102, 1, 1]], &[11], &[11]);
        check(&[[10, 100, 9, 5], [11, 101, 9, 5]], &[], &[10]);
    }
}
