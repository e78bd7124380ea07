//! The system calls that the guard is asked about, and where each has its arguments.

use super::super::rules::Sandbox;
use crate::domain::reach::Protection;

// These are newer than `libc`'s tables, and the same on every processor.
const FCHMODAT2: i64 = 452;
const SETXATTRAT: i64 = 463;
const REMOVEXATTRAT: i64 = 466;

#[derive(Clone, Copy)]
pub enum Call {
    Connect,
    Listen,
    Bind,
    File(FileCall),
    /// Held whatever its flags are.
    EveryOpen(FileCall),
}

#[derive(Clone, Copy)]
pub enum FileCall {
    /// Its mode, owner or access list.
    SetMode(Operand),
    /// With the argument that holds its flags. It is held only if they ask to write.
    Open(Operand, usize),
    /// The same, with the flags at the start of a structure.
    OpenHow(Operand, usize),
    Overwrite(Operand),
    Create(Operand),
    Remove(Operand),
    Rename(Operand, Operand),
    Link(Operand, Operand),
    /// Asks whether it is there.
    Access(Operand),
}

/// How a call names a file: by the positions of its arguments.
#[derive(Clone, Copy)]
pub struct Operand {
    /// A descriptor: the folder that `path` starts from, or without `path` the file itself.
    pub at: Option<usize>,
    pub path: Option<usize>,
    pub link: LastLink,
}

/// What happens if the path ends in a symbolic link.
#[derive(Clone, Copy)]
pub enum LastLink {
    Followed,
    Kept,
    /// Followed unless this argument has `AT_SYMLINK_NOFOLLOW`.
    ByFlags(usize),
}

use FileCall::{Access, Create, Link, Open, OpenHow, Overwrite, Remove, Rename, SetMode};
use LastLink::{ByFlags, Followed, Kept};

const DESCRIPTOR: Operand = Operand { at: Some(0), path: None, link: Followed };

const fn path(position: usize, link: LastLink) -> Operand {
    Operand { at: None, path: Some(position), link }
}

const fn at(position: usize, link: LastLink) -> Operand {
    Operand { at: Some(position), path: Some(position + 1), link }
}

const MODES: &[(i64, FileCall)] = &[
    (libc::SYS_fchmod, SetMode(DESCRIPTOR)),
    (libc::SYS_fchmodat, SetMode(at(0, Followed))),
    (FCHMODAT2, SetMode(at(0, ByFlags(3)))),
    (libc::SYS_fchown, SetMode(DESCRIPTOR)),
    (libc::SYS_fchownat, SetMode(at(0, ByFlags(4)))),
    (libc::SYS_setxattr, SetMode(path(0, Followed))),
    (libc::SYS_lsetxattr, SetMode(path(0, Kept))),
    (libc::SYS_fsetxattr, SetMode(DESCRIPTOR)),
    (SETXATTRAT, SetMode(at(0, ByFlags(2)))),
    (libc::SYS_removexattr, SetMode(path(0, Followed))),
    (libc::SYS_lremovexattr, SetMode(path(0, Kept))),
    (libc::SYS_fremovexattr, SetMode(DESCRIPTOR)),
    (REMOVEXATTRAT, SetMode(at(0, ByFlags(2)))),
    // Landlock has covered this only since Linux 6.2.
    (libc::SYS_truncate, Overwrite(path(0, Followed))),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_chmod, SetMode(path(0, Followed))),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_chown, SetMode(path(0, Followed))),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_lchown, SetMode(path(0, Kept))),
];

const WRITES: &[(i64, FileCall)] = &[
    (libc::SYS_openat, Open(at(0, Followed), 2)),
    (libc::SYS_openat2, OpenHow(at(0, Followed), 2)),
    (libc::SYS_mkdirat, Create(at(0, Kept))),
    (libc::SYS_mknodat, Create(at(0, Kept))),
    (libc::SYS_symlinkat, Create(at(1, Kept))),
    (libc::SYS_unlinkat, Remove(at(0, Kept))),
    (libc::SYS_renameat2, Rename(at(0, Kept), at(2, Kept))),
    (libc::SYS_linkat, Link(at(0, Kept), at(2, Kept))),
];

#[cfg(target_arch = "x86_64")]
const OLDER_WRITES: &[(i64, FileCall)] = &[
    (libc::SYS_open, Open(path(0, Followed), 1)),
    (libc::SYS_creat, Overwrite(path(0, Followed))),
    (libc::SYS_mkdir, Create(path(0, Kept))),
    (libc::SYS_mknod, Create(path(0, Kept))),
    (libc::SYS_symlink, Create(path(1, Kept))),
    (libc::SYS_unlink, Remove(path(0, Kept))),
    (libc::SYS_rmdir, Remove(path(0, Kept))),
    (libc::SYS_rename, Rename(path(0, Kept), path(1, Kept))),
    (libc::SYS_renameat, Rename(at(0, Kept), at(2, Kept))),
    (libc::SYS_link, Link(path(0, Kept), path(1, Kept))),
];
/// `renameat`, which `libc` names for only some of Arm's targets.
#[cfg(not(target_arch = "x86_64"))]
const OLDER_WRITES: &[(i64, FileCall)] = &[(38, Rename(at(0, Kept), at(2, Kept)))];

const ACCESSES: &[(i64, FileCall)] = &[
    (libc::SYS_faccessat, Access(at(0, Followed))),
    (libc::SYS_faccessat2, Access(at(0, Followed))),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_access, Access(path(0, Followed))),
];

/// The calls that this sandbox's rules are about, by number. No other call waits for the guard.
pub fn watched(sandbox: &Sandbox) -> Vec<(i64, Call)> {
    let mut calls = Vec::new();
    if sandbox.has(Protection::Services) {
        calls.extend([
            (libc::SYS_connect, Call::Connect),
            (libc::SYS_listen, Call::Listen),
            (libc::SYS_bind, Call::Bind),
        ]);
    }
    let watches_writes = sandbox.is_agent && sandbox.has(Protection::AgentSettings);
    let masks = !sandbox.masked.is_empty() && sandbox.has(Protection::Modes);
    for (group, is_needed) in [
        (MODES, sandbox.has(Protection::Modes)),
        (WRITES, watches_writes),
        (OLDER_WRITES, watches_writes),
        (ACCESSES, masks),
    ] {
        calls.extend(
            group.iter().filter(|_| is_needed).map(|(number, call)| (*number, Call::File(*call))),
        );
    }
    if masks && sandbox.masks_opens {
        let opens = WRITES.iter().chain(OLDER_WRITES).filter(|(_, call)| matches!(call, Open(..)));
        calls.retain(|(_, call)| !matches!(call, Call::File(Open(..))));
        calls.extend(opens.map(|(number, call)| (*number, Call::EveryOpen(*call))));
    }
    calls
}
