//! The ports that a run is given as `CQ_PORT`.

use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;

use crate::error::{Error, Result};

/// A range of free ports. Listening on the one after it claims it, between processes too.
pub struct Ports {
    pub first: u16,
    _claim: TcpListener,
}

impl Ports {
    const SIZE: u16 = 10;
    /// Below the ports that the system hands out by itself.
    const LOWEST: u16 = 20_000;
    const RANGES: u16 = 1000;

    /// The search starts from `dir`, so that a slot usually keeps its ports.
    pub fn claim(dir: &Path) -> Result<Self> {
        let seed = dir
            .as_os_str()
            .as_encoded_bytes()
            .iter()
            .fold(0_u16, |seed, byte| seed.wrapping_mul(31) ^ u16::from(*byte));
        let listen = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port));
        let free = (0..Self::RANGES).find_map(|step| {
            let first =
                Self::LOWEST + (seed % Self::RANGES + step) % Self::RANGES * (Self::SIZE + 1);
            let claim = listen(first + Self::SIZE).ok()?;
            (first..first + Self::SIZE)
                .all(|port| listen(port).is_ok())
                .then_some(Self { first, _claim: claim })
        });
        free.ok_or_else(|| Error::failed("no range of ports is free for CQ_PORT"))
    }
}
