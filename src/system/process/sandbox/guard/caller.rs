//! A thread that is waiting in a system call, and what its arguments stand for.

use std::ffi::{OsStr, OsString};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use rustix::fs::{Mode, OFlags};

use super::calls::{LastLink, Operand};

pub struct Caller {
    thread: u32,
    pub args: [u64; 6],
}

/// A file that a call is about, with links resolved.
pub struct Target {
    pub path: PathBuf,
    pub exists: bool,
}

/// A `sockaddr`.
pub struct SocketAddress(Vec<u8>);

impl Caller {
    pub fn new(thread: u32, args: [u64; 6]) -> Self {
        Self { thread, args }
    }

    fn own(&self, entry: &str) -> PathBuf {
        format!("/proc/{}/{entry}", self.thread).into()
    }

    fn descriptor(&self, position: usize) -> PathBuf {
        match self.args[position] as i32 {
            libc::AT_FDCWD => self.own("cwd"),
            number => self.own(&format!("fd/{number}")),
        }
    }

    /// Up to `most` bytes from where an argument points; fewer if its memory ends.
    pub fn memory(&self, position: usize, most: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; most];
        let here = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: most };
        let there = libc::iovec { iov_base: self.args[position] as *mut _, iov_len: most };
        // SAFETY: only `bytes` is written, and it is as long as is said.
        let read = unsafe { libc::process_vm_readv(self.thread as i32, &here, 1, &there, 1, 0) };
        bytes.truncate(usize::try_from(read).map_err(|_| io::Error::last_os_error())?);
        Ok(bytes)
    }

    /// The path as the call gives it.
    pub fn written_path(&self, operand: &Operand) -> io::Result<PathBuf> {
        let Some(position) = operand.path else { return Ok(PathBuf::new()) };
        let mut bytes = self.memory(position, libc::PATH_MAX as usize)?;
        bytes.truncate(bytes.iter().position(|byte| *byte == 0).unwrap_or(bytes.len()));
        Ok(OsString::from_vec(bytes).into())
    }

    pub fn target(&self, operand: &Operand) -> io::Result<Target> {
        let follows = match operand.link {
            LastLink::Followed => true,
            LastLink::Kept => false,
            LastLink::ByFlags(at) => self.args[at] as i32 & libc::AT_SYMLINK_NOFOLLOW == 0,
        };
        self.resolve(operand.at, &self.written_path(operand)?, follows)
    }

    /// `path` as this caller sees it, starting from the descriptor in the argument `at`.
    pub fn resolve(&self, at: Option<usize>, path: &Path, follows: bool) -> io::Result<Target> {
        let start = || at.map_or_else(|| self.own("cwd"), |at| self.descriptor(at));
        if path.as_os_str().is_empty() {
            return find(&start(), true);
        }
        // Opened by the guard, these would lead to the guard's own files.
        for (shortcut, entry) in
            [("/proc/self", ""), ("/proc/thread-self", ""), ("/dev/fd", "fd"), ("/", "root")]
        {
            if let Ok(rest) = path.strip_prefix(shortcut) {
                return find(&self.own(entry).join(rest), follows);
            }
        }
        find(&start().join(path), follows)
    }

    /// The address given to `connect` or `bind`.
    pub fn socket_address(&self) -> io::Result<SocketAddress> {
        let length = (self.args[2] as u32 as usize).min(size_of::<libc::sockaddr_storage>());
        self.memory(1, length).map(SocketAddress)
    }

    /// The inode of the socket that the call is on, by which the kernel lists it.
    pub fn socket(&self) -> io::Result<u32> {
        Ok(fs::metadata(self.descriptor(0))?.ino() as u32)
    }

    pub fn is_tcp(&self) -> io::Result<bool> {
        let mut name = [0; 32];
        rustix::fs::getxattr(self.descriptor(0), "system.sockprotoname", &mut name)?;
        Ok(name.starts_with(b"TCP") || name.starts_with(b"MPTCP"))
    }

    /// In a network of its own making, as a browser's sandbox is, every server is the run's.
    pub fn has_own_network(&self) -> io::Result<bool> {
        Ok(fs::read_link(self.own("ns/net"))? != fs::read_link("/proc/thread-self/ns/net")?)
    }
}

fn find(path: &Path, follows: bool) -> io::Result<Target> {
    let real = |path: &Path, more: OFlags| -> io::Result<PathBuf> {
        let handle = rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC | more, Mode::empty())?;
        fs::read_link(format!("/proc/self/fd/{}", handle.as_raw_fd()))
    };
    let missing = match real(path, if follows { OFlags::empty() } else { OFlags::NOFOLLOW }) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => error,
        found => return found.map(|path| Target { path, exists: true }),
    };
    let Some((folder, name)) = path.parent().zip(path.file_name()) else { return Err(missing) };
    // Writing through a link that leads nowhere makes the file that it names.
    match fs::read_link(path) {
        Ok(named) => find(&folder.join(named), true),
        Err(_) => Ok(Target { path: real(folder, OFlags::empty())?.join(name), exists: false }),
    }
}

impl SocketAddress {
    fn field<const N: usize>(&self, offset: usize) -> Option<[u8; N]> {
        self.0.get(offset..offset + N)?.try_into().ok()
    }

    fn family(&self) -> Option<i32> {
        self.field(0).map(|bytes| u16::from_ne_bytes(bytes).into())
    }

    pub fn is_unix(&self) -> bool {
        self.family() == Some(libc::AF_UNIX)
    }

    pub fn internet(&self) -> Option<SocketAddr> {
        let ip = match self.family()? {
            libc::AF_INET => Ipv4Addr::from(self.field::<4>(4)?).into(),
            libc::AF_INET6 => Ipv6Addr::from(self.field::<16>(8)?).to_canonical(),
            _ => return None,
        };
        Some(SocketAddr::new(ip, u16::from_be_bytes(self.field(2)?)))
    }

    pub fn path(&self) -> Option<&Path> {
        let path = self.0.get(2..).filter(|_| self.is_unix())?.split(|byte| *byte == 0).next()?;
        (!path.is_empty()).then(|| Path::new(OsStr::from_bytes(path)))
    }

    pub fn abstract_name(&self) -> Option<&[u8]> {
        self.0.get(2..).filter(|_| self.is_unix())?.strip_prefix(&[0])
    }
}
