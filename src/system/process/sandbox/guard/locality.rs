//! Where an address is, as seen from this machine.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use if_addrs::IfAddr;

/// How the bridges are named that containers and virtual machines hang on.
const BRIDGES: [&str; 7] = ["docker", "br-", "podman", "cni", "lxdbr", "incusbr", "virbr"];
/// Amazon's and Alibaba's, which lie outside the link-local range that the other clouds use.
const METADATA: [IpAddr; 3] = [
    IpAddr::V6(Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254)),
    IpAddr::V6(Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x23)),
    IpAddr::V4(Ipv4Addr::new(100, 100, 100, 200)),
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Locality {
    ThisMachine,
    Container,
    /// Where a cloud hands out the machine's credentials.
    Metadata,
    Elsewhere,
}

/// One of this machine's addresses.
pub struct Interface {
    ip: IpAddr,
    /// The length of the prefix of a bridge's network.
    bridged: Option<u8>,
}

pub fn interfaces() -> io::Result<Vec<Interface>> {
    let interface = |found: if_addrs::Interface| {
        // OpenWrt names the bridge to the local network `br-lan`, and Docker adds twelve digits.
        let is_bridge = BRIDGES.iter().any(|start| found.name.starts_with(start))
            && (!found.name.starts_with("br-") || found.name.len() == 15);
        let prefix = match &found.addr {
            IfAddr::V4(address) => address.prefixlen,
            IfAddr::V6(address) => address.prefixlen,
        };
        Interface { ip: found.ip(), bridged: is_bridge.then_some(prefix) }
    };
    Ok(if_addrs::get_if_addrs()?.into_iter().map(interface).collect())
}

impl Locality {
    pub fn of(ip: IpAddr, interfaces: &[Interface]) -> Self {
        let is_on = |bridge: &Interface| {
            let differing = match (ip, bridge.ip) {
                (IpAddr::V4(a), IpAddr::V4(b)) => (a.to_bits() ^ b.to_bits()).leading_zeros(),
                (IpAddr::V6(a), IpAddr::V6(b)) => (a.to_bits() ^ b.to_bits()).leading_zeros(),
                _ => return false,
            };
            bridge.bridged.is_some_and(|prefix| differing >= prefix.into())
        };
        if ip.is_loopback() || ip.is_unspecified() || interfaces.iter().any(|own| own.ip == ip) {
            Self::ThisMachine
        } else if METADATA.contains(&ip) || matches!(ip, IpAddr::V4(ip) if ip.is_link_local()) {
            Self::Metadata
        } else if interfaces.iter().any(is_on) {
            Self::Container
        } else {
            Self::Elsewhere
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_address_is_placed() {
        let interfaces = [("192.0.2.7", None), ("172.17.0.1", Some(16))]
            .map(|(ip, bridged)| Interface { ip: ip.parse().unwrap(), bridged });
        for (ip, expected) in [
            ("127.0.0.9", Locality::ThisMachine),
            ("::", Locality::ThisMachine),
            ("192.0.2.7", Locality::ThisMachine),
            ("192.0.2.8", Locality::Elsewhere),
            ("172.17.3.2", Locality::Container),
            ("172.16.0.2", Locality::Elsewhere),
            ("169.254.1.1", Locality::Metadata),
            ("2001:db8::1", Locality::Elsewhere),
        ] {
            assert_eq!(Locality::of(ip.parse().unwrap(), &interfaces), expected, "{ip}");
        }
    }
}
