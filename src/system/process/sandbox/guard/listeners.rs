//! Asking the kernel which socket a connection would reach.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::unix::fs::MetadataExt;

use netlink_packet_core::{
    NLM_F_DUMP, NLM_F_REQUEST, NetlinkHeader, NetlinkMessage, NetlinkPayload, Nla as _,
};
use netlink_packet_sock_diag::constants::{AF_INET, AF_INET6, IPPROTO_TCP};
use netlink_packet_sock_diag::unix::nlas::{Nla, UnixDiagName};
use netlink_packet_sock_diag::{SockDiagMessage, inet, unix};
use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink};

/// The TCP ports on which anything listens now.
pub fn listening_ports() -> crate::error::Result<Vec<u16>> {
    Ok(tcp(0)?.iter().map(|(address, _)| address.port()).collect())
}

/// The inodes of the sockets that would take a connection to `address`, on this machine.
pub fn at_address(address: SocketAddr) -> io::Result<Vec<u32>> {
    let (any4, any6) = (IpAddr::V4(Ipv4Addr::UNSPECIFIED), IpAddr::V6(Ipv6Addr::UNSPECIFIED));
    // In the kernel's order of preference.
    let takers: &[IpAddr] = match address.ip() {
        ip if ip == any4 => &[Ipv4Addr::LOCALHOST.into(), any4, any6],
        ip if ip == any6 => &[Ipv6Addr::LOCALHOST.into(), any6],
        ip @ IpAddr::V4(_) => &[ip, any4, any6],
        ip @ IpAddr::V6(_) => &[ip, any6],
    };
    let all = tcp(address.port())?;
    let bound_to = |ip: &IpAddr| -> Vec<u32> {
        all.iter().filter(|(own, _)| own.ip() == *ip).map(|(_, inode)| *inode).collect()
    };
    Ok(takers.iter().map(bound_to).find(|inodes| !inodes.is_empty()).unwrap_or_default())
}

/// The same for a socket's file.
pub fn at_file(file: &std::fs::Metadata) -> io::Result<Vec<u32>> {
    let device = rustix::fs::major(file.dev()) << 20 | rustix::fs::minor(file.dev());
    let on = |device: Option<u32>| {
        unix_sockets(|attribute| {
            let Nla::Vfs(_) = attribute else { return false };
            // The crate keeps the two numbers private.
            let mut numbers = [0; 8];
            attribute.emit_value(&mut numbers);
            numbers[..4] == (file.ino() as u32).to_ne_bytes()
                && device.is_none_or(|device| numbers[4..] == device.to_ne_bytes())
        })
    };
    // btrfs and overlayfs tell `stat` of another device than the one that the socket is listed on.
    let exact = on(Some(device))?;
    if exact.is_empty() { on(None) } else { Ok(exact) }
}

pub fn at_abstract_name(name: &[u8]) -> io::Result<Vec<u32>> {
    unix_sockets(
        |attribute| matches!(attribute, Nla::Name(UnixDiagName::Abstract(own)) if own == name),
    )
}

/// Each listener on `port`, or on any port for 0, with its inode.
fn tcp(port: u16) -> io::Result<Vec<(SocketAddr, u32)>> {
    let mut found = Vec::new();
    for (family, any) in [(AF_INET, inet::SocketId::new_v4()), (AF_INET6, inet::SocketId::new_v6())]
    {
        let request = inet::InetRequest {
            family,
            protocol: IPPROTO_TCP,
            extensions: inet::ExtensionFlags::empty(),
            states: inet::StateFlags::LISTEN,
            socket_id: inet::SocketId { source_port: port, ..any },
        };
        for message in dump(SockDiagMessage::InetRequest(request))? {
            if let SockDiagMessage::InetResponse(socket) = message {
                let own = &socket.header.socket_id;
                let address = SocketAddr::new(own.source_address.to_canonical(), own.source_port);
                found.push((address, socket.header.inode));
            }
        }
    }
    Ok(found)
}

/// Listeners are looked at first, since a desktop has thousands of connections.
fn unix_sockets(is_wanted: impl Fn(&Nla) -> bool) -> io::Result<Vec<u32>> {
    let mut found = Vec::new();
    for state_flags in [unix::StateFlags::LISTEN, unix::StateFlags::from_bits_retain(!0)] {
        let show_flags = unix::ShowFlags::NAME | unix::ShowFlags::VFS;
        let request = unix::UnixRequest {
            state_flags: state_flags.clone(),
            inode: 0,
            show_flags,
            cookie: [0xff; 8],
        };
        for message in dump(SockDiagMessage::UnixRequest(request))? {
            if let SockDiagMessage::UnixResponse(socket) = message
                && (state_flags == unix::StateFlags::LISTEN
                    || i32::from(socket.header.kind) == libc::SOCK_DGRAM)
                && socket.nlas.iter().any(&is_wanted)
            {
                found.push(socket.header.inode);
            }
        }
        if !found.is_empty() {
            break;
        }
    }
    Ok(found)
}

fn dump(request: SockDiagMessage) -> io::Result<Vec<SockDiagMessage>> {
    let protocol = Some(netlink::SOCK_DIAG);
    let socket = rustix::net::socket_with(
        AddressFamily::NETLINK,
        SocketType::DGRAM,
        SocketFlags::CLOEXEC,
        protocol,
    )?;
    let mut header = NetlinkHeader::default();
    header.flags = NLM_F_REQUEST | NLM_F_DUMP;
    let mut request = NetlinkMessage::new(header, request.into());
    request.finalize();
    let mut buffer = vec![0; 32 << 10];
    request.serialize(&mut buffer[..request.buffer_len()]);
    rustix::net::send(&socket, &buffer[..request.buffer_len()], SendFlags::empty())?;
    let mut messages = Vec::new();
    loop {
        let (length, _) = rustix::io::retry_on_intr(|| {
            rustix::net::recv(&socket, &mut buffer[..], RecvFlags::empty())
        })?;
        let mut rest = &buffer[..length];
        while let Some(length) = rest.first_chunk().map(|bytes| u32::from_ne_bytes(*bytes) as usize)
        {
            match NetlinkMessage::<SockDiagMessage>::deserialize(rest)
                .map(|message| message.payload)
            {
                Ok(NetlinkPayload::InnerMessage(message)) => messages.push(message),
                Ok(NetlinkPayload::Done(done)) if done.code == 0 => return Ok(messages),
                Ok(_) => return Err(io::Error::other("the kernel does not list sockets")),
                // One odd socket of another program's must not stop every connection.
                Err(_) => {}
            }
            rest = rest.get(length.max(1).next_multiple_of(4)..).unwrap_or_default();
        }
    }
}
