//! The seccomp filter that holds calls for the guard. No crate builds one that notifies without
//! a C library.

use std::io;
use std::mem::offset_of;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

use libc::{
    BPF_ABS, BPF_JEQ, BPF_JMP, BPF_JSET, BPF_K, BPF_LD, BPF_RET, BPF_W, SECCOMP_RET_ALLOW,
    SECCOMP_RET_ERRNO, SECCOMP_RET_USER_NOTIF, seccomp_data, sock_filter,
};

use super::calls::{Call, FileCall};

/// `AUDIT_ARCH_*`. On any other processor no call is held, which the self-test then finds.
const ARCHITECTURE: u32 = if cfg!(target_arch = "x86_64") { 0xC000_003E } else { 0xC000_00B7 };
pub const WRITE_FLAGS: i32 = libc::O_WRONLY | libc::O_RDWR | libc::O_CREAT | libc::O_TRUNC;
/// `SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP`: the guard and the caller hand one core back and forth.
const SYNC_WAKE_UP: libc::c_ulong = 1;

/// Fails with `EBUSY` inside another such filter, since a process can have only one listener.
pub fn install(calls: &[(i64, Call)]) -> io::Result<OwnedFd> {
    let mut program = program(calls);
    let length = u16::try_from(program.len()).expect("the tables are short");
    let program = libc::sock_fprog { len: length, filter: program.as_mut_ptr() };
    // Without the second, a signal makes a held call fail. Without the third, older kernels slow
    // the whole job down against Spectre.
    let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER
        | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
        | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    // SAFETY: the program outlives the call, which copies it.
    let made = unsafe {
        libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &raw const program)
    };
    if made < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the result is a new descriptor that nothing else owns.
    let held = unsafe { OwnedFd::from_raw_fd(made as i32) };
    // SAFETY: it takes a number. Before Linux 6.6 it fails, which costs only time.
    unsafe { libc::ioctl(held.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, SYNC_WAKE_UP) };
    Ok(held)
}

fn program(calls: &[(i64, Call)]) -> Vec<sock_filter> {
    let (allow, hold) = (finish(SECCOMP_RET_ALLOW), finish(SECCOMP_RET_USER_NOTIF));
    let mut program = vec![load(offset_of!(seccomp_data, arch))];
    program.extend([sock_filter { jt: 1, ..unless_equal(ARCHITECTURE, 0) }, allow]);
    program.push(load(offset_of!(seccomp_data, nr)));
    for (number, call) in calls {
        match call {
            Call::File(FileCall::Open(_, flags)) => program.extend([
                unless_equal(*number as u32, 4),
                load_argument(*flags),
                instruction(BPF_JMP | BPF_JSET | BPF_K, WRITE_FLAGS as u32, 1),
                hold,
                allow,
            ]),
            Call::File(_) | Call::EveryOpen(_) | Call::Connect | Call::Listen | Call::Bind => {
                program.extend([unless_equal(*number as u32, 1), hold]);
            }
        }
    }
    // The guard cannot read the arguments of a process that has made itself undumpable, as
    // ssh-agent does. So that request succeeds, and does nothing.
    program.extend([
        unless_equal(libc::SYS_prctl as u32, 5),
        load_argument(0),
        unless_equal(libc::PR_SET_DUMPABLE as u32, 3),
        load_argument(1),
        unless_equal(0, 1),
        finish(SECCOMP_RET_ERRNO),
        allow,
    ]);
    program
}

fn instruction(code: u32, value: u32, skip_if_false: u8) -> sock_filter {
    sock_filter { code: code as u16, jt: 0, jf: skip_if_false, k: value }
}

fn load(offset: usize) -> sock_filter {
    instruction(BPF_LD | BPF_W | BPF_ABS, offset as u32, 0)
}

/// Its lower half, which comes first on both processors.
fn load_argument(position: usize) -> sock_filter {
    load(offset_of!(seccomp_data, args) + position * size_of::<u64>())
}

fn unless_equal(value: u32, skip: u8) -> sock_filter {
    instruction(BPF_JMP | BPF_JEQ | BPF_K, value, skip)
}

fn finish(action: u32) -> sock_filter {
    instruction(BPF_RET | BPF_K, action, 0)
}
