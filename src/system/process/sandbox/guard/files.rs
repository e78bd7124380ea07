//! Judging calls about files: modes, the frozen parts of a writable folder, and what is left in
//! shared ones.

use std::io;
use std::path::{Path, PathBuf};

use super::super::rules::{Blocked, Sandbox, SharedObservations, holds};
use super::Answer;
use super::caller::{Caller, Target};
use super::calls::{FileCall, Operand};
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
    let is_anothers = |Target { path, exists }: &Target| {
        sandbox.leaves_nothing_shared && *exists && sandbox.is_shared(path) && !has_made(seen, path)
    };
    let may_write = |target: &Target| {
        !is_a_file(&target.path) || (sandbox.may_write(&target.path) && !is_anothers(target))
    };
    let may_remove = |target: &Target| may_write(target) && !sandbox.logins.contains(&target.path);
    let open = |operand, flags: i32| {
        if flags & WRITE_FLAGS == 0 {
            return mask(sandbox, caller, operand);
        }
        let target = caller.target(operand)?;
        // These fail by themselves, with an error that their caller expects.
        let fails =
            if target.exists { flags & libc::O_EXCL != 0 } else { flags & libc::O_CREAT == 0 };
        // A pipe keeps nothing, and opening a folder makes a file with no name in it.
        if fails || (is_anothers(&target) && !target.path.is_file()) {
            return Ok(Answer::Allow);
        } else if !may_write(&target) {
            return refuse(&target);
        }
        note_made(sandbox, seen, target);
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
        FileCall::Access(operand) => return mask(sandbox, caller, operand),
    }
    Ok(Answer::Allow)
}

fn mask(sandbox: &Sandbox, caller: &Caller, operand: &Operand) -> io::Result<Answer> {
    let written = caller.written_path(operand)?;
    let is_masked = sandbox.masked.iter().any(|path| path.file_name() == written.file_name())
        && sandbox.masked.contains(&caller.resolve(operand.at, &written, false)?.path);
    Ok(if is_masked { Answer::Fail(libc::ENOENT) } else { Answer::Allow })
}

/// Not a pipe, a socket, a piece of memory or a deleted file, which have such names as `pipe:[7]`.
fn is_a_file(path: &Path) -> bool {
    path.is_absolute() && !path.as_os_str().as_encoded_bytes().ends_with(b" (deleted)")
}

fn has_made(seen: &SharedObservations, path: &Path) -> bool {
    let made = &seen.lock().made;
    path.ancestors().any(|part| made.get(part).is_some_and(|is_whole| *is_whole || part == path))
}

pub fn note_made(sandbox: &Sandbox, seen: &SharedObservations, target: Target) {
    if sandbox.leaves_nothing_shared && !target.exists && sandbox.is_shared(&target.path) {
        seen.lock().made.insert(target.path, false);
    }
}

fn note_moved(sandbox: &Sandbox, seen: &SharedObservations, from: &Path, to: &Path) {
    if !sandbox.leaves_nothing_shared || !sandbox.is_shared(to) {
        return;
    }
    let made = &mut seen.lock().made;
    if !made.contains_key(from) {
        made.insert(to.to_owned(), true);
        return;
    }
    let inside = made.range(from.to_owned()..).map_while(|(path, is_whole)| {
        Some((to.join(path.strip_prefix(from).ok()?).components().collect(), *is_whole))
    });
    let moved: Vec<(PathBuf, bool)> = inside.collect();
    made.extend(moved);
}
