//! Judging calls about files: modes, the frozen parts of a writable folder, and what is left in
//! shared ones.

use std::io;
use std::path::{Path, PathBuf};

use super::super::rules::{Blocked, Sandbox, SharedObservations, holds};
use super::Answer;
use super::caller::{Caller, Target};
use super::calls::FileCall;
use super::filter::WRITE_FLAGS;

pub fn judge(
    sandbox: &Sandbox,
    seen: &SharedObservations,
    caller: &Caller,
    call: &FileCall,
) -> io::Result<Answer> {
    let refuse = |target: &Target| {
        seen.note(Blocked::Write(target.path.to_string_lossy().into()));
        Ok(Answer::Fail(libc::EACCES))
    };
    let may_write = |target: &Target| !is_a_file(&target.path) || sandbox.may_write(&target.path);
    let may_remove = |target: &Target| may_write(target) && !sandbox.logins.contains(&target.path);
    let open = |operand, flags: i32| {
        if flags & WRITE_FLAGS == 0 {
            return Ok(Answer::Allow);
        }
        let target = caller.target(operand)?;
        // These fail by themselves, with an error that their caller expects.
        let fails =
            if target.exists { flags & libc::O_EXCL != 0 } else { flags & libc::O_CREAT == 0 };
        if fails {
            return Ok(Answer::Allow);
        } else if !may_write(&target) {
            return refuse(&target);
        }
        // Nothing is left of a file that is emptied, so what it holds from now on is the job's.
        let exists = target.exists && flags & libc::O_TRUNC == 0;
        note_made(sandbox, seen, Target { exists, ..target });
        Ok(Answer::Allow)
    };
    match call {
        FileCall::Open(operand, flags) => return open(operand, caller.args[*flags] as i32),
        FileCall::OpenHow(operand, how) => {
            let flags = caller.memory(*how, 4)?.try_into().unwrap_or_default();
            return open(operand, i32::from_ne_bytes(flags));
        }
        FileCall::Overwrite(operand) => return open(operand, libc::O_WRONLY | libc::O_CREAT),
        FileCall::SetMode(operand) => {
            let target = caller.target(operand)?;
            if target.exists && !may_write(&target) {
                seen.note(Blocked::Mode(target.path.to_string_lossy().into()));
                return Ok(Answer::Fail(libc::EPERM));
            }
        }
        FileCall::Create(operand) => {
            let target = caller.target(operand)?;
            if !target.exists && !may_write(&target) {
                return refuse(&target);
            }
            note_made(sandbox, seen, target);
        }
        FileCall::Remove(operand) => {
            let target = caller.target(operand)?;
            if target.exists && !may_remove(&target) {
                return refuse(&target);
            }
            seen.lock().made.remove(&target.path);
        }
        FileCall::Rename(from, to) => {
            let (from, to) = (caller.target(from)?, caller.target(to)?);
            match (may_remove(&from), may_write(&to)) {
                _ if !from.exists => {}
                (false, _) => return refuse(&from),
                (_, false) => return refuse(&to),
                (true, true) => note_moved(sandbox, seen, &from.path, &to.path),
            }
        }
        FileCall::Link(from, to) => {
            let (from, to) = (caller.target(from)?, caller.target(to)?);
            // A second name would be a way to write to it. Tools copy when they are told this.
            if holds(&sandbox.frozen, &from.path) {
                return Ok(Answer::Fail(libc::EXDEV));
            } else if !to.exists && !may_write(&to) {
                return refuse(&to);
            }
            note_made(sandbox, seen, to);
        }
        FileCall::Access(operand) => {
            let written = caller.written_path(operand)?;
            if sandbox.masked.iter().any(|path| path.file_name() == written.file_name())
                && sandbox.masked.contains(&caller.resolve(operand.at, &written, true)?.path)
            {
                return Ok(Answer::Fail(libc::ENOENT));
            }
        }
    }
    Ok(Answer::Allow)
}

/// Not a pipe, a socket or a piece of memory, which have such names as `pipe:[7]`.
fn is_a_file(path: &Path) -> bool {
    path.is_absolute() && !path.as_os_str().as_encoded_bytes().starts_with(b"/memfd:")
}

pub fn note_made(sandbox: &Sandbox, seen: &SharedObservations, target: Target) {
    if sandbox.is_agent && !target.exists && sandbox.is_shared(&target.path) {
        seen.lock().made.insert(target.path, false);
    }
}

fn note_moved(sandbox: &Sandbox, seen: &SharedObservations, from: &Path, to: &Path) {
    // Moving onto a folder fails unless that is empty, and a full one must not be taken for the job's.
    if !sandbox.is_shared(to) || to.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
        return;
    }
    let made = &mut seen.lock().made;
    if !sandbox.is_shared(from) {
        made.insert(to.to_owned(), true);
        return;
    }
    let inside = made.range(from.to_owned()..).map_while(|(path, is_whole)| {
        Some((to.join(path.strip_prefix(from).ok()?).components().collect(), *is_whole))
    });
    let moved: Vec<(PathBuf, bool)> = inside.collect();
    made.extend(moved);
}
