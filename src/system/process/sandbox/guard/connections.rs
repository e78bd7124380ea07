//! Judging a connection: a run reaches its own servers, what is named, and other hosts.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::{self, Write};
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::super::rules::{Blocked, Sandbox, SharedObservations};
use super::caller::Caller;
use super::locality::{self, Interface, Locality};
use super::{Answer, listeners};
use crate::domain::reach::Address;

const DNS: u16 = 53;
/// The C library looks up hosts and users through these, and any program logs to them.
const SYSTEM_SOCKETS: [&str; 9] = [
    "/run/nscd",
    "/run/systemd/resolve",
    "/run/systemd/userdb",
    "/run/systemd/journal",
    "/run/avahi-daemon",
    "/run/nslcd",
    "/run/samba/winbindd",
    "/var/lib/sss/pipes/nss",
    "/dev/log",
];
/// How long a list of this machine's addresses, or a host's, is relied on.
const FRESH: Duration = Duration::from_secs(5);

pub struct Connections<'a> {
    sandbox: &'a Sandbox,
    seen: &'a SharedObservations,
    /// The inodes of the sockets that the run has opened for others to connect to.
    own: HashSet<u32>,
    /// The same on disk, so that a job knows the servers that setup left running.
    ledger: PathBuf,
    interfaces: Option<(Instant, Vec<Interface>)>,
    resolved: HashMap<String, (Instant, HashSet<IpAddr>)>,
}

impl<'a> Connections<'a> {
    pub fn new(sandbox: &'a Sandbox, seen: &'a SharedObservations) -> Self {
        let ledger = sandbox.writable[0].join(".cq-servers");
        Self {
            sandbox,
            seen,
            own: HashSet::new(),
            ledger,
            interfaces: None,
            resolved: HashMap::new(),
        }
    }

    /// Counts the caller's socket among the run's own.
    pub fn adopt(&mut self, caller: &Caller) -> io::Result<Answer> {
        let inode = caller.socket()?;
        if self.own.insert(inode) {
            // The job can write in this folder, so the name could be a link to anything.
            let mut options = File::options();
            options.create(true).append(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK);
            options.open(&self.ledger)?.write_all(&inode.to_ne_bytes())?;
        }
        Ok(Answer::Allow)
    }

    fn are_own(&mut self, sockets: &[u32]) -> bool {
        if !sockets.iter().all(|inode| self.own.contains(inode)) {
            // It is not there until a job of the run has opened a server.
            let ledger = fs::read(&self.ledger).unwrap_or_default();
            self.own.extend(ledger.as_chunks().0.iter().copied().map(u32::from_ne_bytes));
        }
        !sockets.is_empty() && sockets.iter().all(|inode| self.own.contains(inode))
    }

    pub fn judge(&mut self, caller: &Caller) -> io::Result<Answer> {
        let address = caller.socket_address()?;
        let answer = if let Some(address) = address.internet() {
            self.judge_address(caller, address)?
        } else if let Some(path) = address.path() {
            self.judge_file(caller, &caller.resolve(None, path, true)?.path)?
        } else if let Some(name) = address.abstract_name() {
            let shown = format!("@{}", String::from_utf8_lossy(name).trim_end_matches('\0'));
            let sockets = listeners::at_abstract_name(name)?;
            let is_named = self.sandbox.sockets.iter().any(|named| named.as_os_str() == &*shown);
            let is_allowed = sockets.is_empty() || is_named || self.are_own(&sockets);
            if is_allowed || caller.has_own_network()? {
                Ok(Answer::Allow)
            } else {
                Err(Blocked::Socket(shown))
            }
        } else {
            Ok(Answer::Allow)
        };
        Ok(answer.unwrap_or_else(|blocked| {
            self.seen.note(blocked);
            // Told that the connection was refused, tmux would replace the user's live socket.
            Answer::Fail(libc::EACCES)
        }))
    }

    fn judge_address(
        &mut self,
        caller: &Caller,
        address: SocketAddr,
    ) -> io::Result<Result<Answer, Blocked>> {
        let (sandbox, locality) = (self.sandbox, self.locality(address.ip())?);
        let is_open = locality == Locality::Elsewhere && sandbox.network.is_none();
        // Resolvers connect datagram sockets only to learn a route.
        if is_open
            || [0, DNS].contains(&address.port())
            || !caller.is_tcp()?
            || caller.has_own_network()?
        {
            return Ok(Ok(Answer::Allow));
        }
        let servers = match locality {
            Locality::ThisMachine => listeners::at_address(address)?,
            Locality::Container | Locality::Metadata | Locality::Elsewhere => Vec::new(),
        };
        let is_in_own_container = sandbox.starts_containers
            && (locality == Locality::Container
                || locality == Locality::ThisMachine
                    && !sandbox.busy_ports.contains(&address.port()));
        Ok(match locality {
            _ if self.are_own(&servers) || is_in_own_container || self.is_named(address) => {
                Ok(Answer::Allow)
            }
            // The firewall could still forward it, as Docker has it do.
            Locality::ThisMachine if servers.is_empty() => Ok(Answer::Fail(libc::ECONNREFUSED)),
            Locality::Elsewhere => Err(Blocked::Host(address.into())),
            Locality::ThisMachine | Locality::Container | Locality::Metadata => {
                Err(Blocked::Server(address.into()))
            }
        })
    }

    fn judge_file(&mut self, caller: &Caller, path: &Path) -> io::Result<Result<Answer, Blocked>> {
        let (sandbox, file) = (self.sandbox, fs::metadata(path)?);
        let in_run = path.strip_prefix("/var").ok().map(|rest| Path::new("/").join(rest));
        let is_systems = |start: &&str| {
            path.starts_with(start) || in_run.as_ref().is_some_and(|it| it.starts_with(start))
        };
        if !file.file_type().is_socket()
            || SYSTEM_SOCKETS.iter().any(is_systems)
            || sandbox.sockets.iter().any(|named| path.starts_with(named))
        {
            return Ok(Ok(Answer::Allow));
        }
        let servers = listeners::at_file(&file)?;
        // With no server listed it is stale, or its server is in another network, as the socket
        // of a container's host is.
        let may_be_own = servers.is_empty() && sandbox.may_write(path);
        Ok(
            if self.are_own(&servers)
                || may_be_own && (!sandbox.is_shared(path) || caller.has_own_network()?)
            {
                Ok(Answer::Allow)
            } else if may_be_own {
                Ok(Answer::Fail(libc::ECONNREFUSED))
            } else {
                Err(Blocked::Socket(path.to_string_lossy().into()))
            },
        )
    }

    fn locality(&mut self, ip: IpAddr) -> io::Result<Locality> {
        if !ip.is_loopback() && self.interfaces.as_ref().is_none_or(|(at, _)| at.elapsed() > FRESH)
        {
            self.interfaces = Some((Instant::now(), locality::interfaces()?));
        }
        Ok(Locality::of(ip, self.interfaces.as_ref().map_or(&[], |(_, all)| all)))
    }

    fn is_named(&mut self, address: SocketAddr) -> bool {
        let (sandbox, asked) = (self.sandbox, Address::from(address));
        let named = sandbox.addresses.iter().chain(sandbox.network.iter().flatten());
        if named.clone().any(|named| named.covers(&asked)) {
            return true;
        }
        let on_this_port =
            named.filter(|named| named.port.is_none_or(|port| port == address.port()));
        let mut hosts =
            on_this_port.filter(|named| !named.is_loopback() && !named.host().starts_with('*'));
        hosts.any(|named| self.has_address(named.host(), address.ip()))
    }

    /// A host that answers with other addresses each time keeps all that it has had.
    fn has_address(&mut self, host: &str, ip: IpAddr) -> bool {
        let known = self.resolved.get(host);
        if known.is_none_or(|(at, known)| !known.contains(&ip) && at.elapsed() > FRESH) {
            let found = (host, 0).to_socket_addrs().into_iter().flatten().map(|it| it.ip());
            let mut all = known.map(|(_, known)| known.clone()).unwrap_or_default();
            all.extend(found);
            self.resolved.insert(host.into(), (Instant::now(), all));
        }
        self.resolved[host].1.contains(&ip)
    }
}
