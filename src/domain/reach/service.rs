//! Something that is already running, and that a project names in `services`.

use std::fmt;
use std::str::FromStr;

use serde_json::{Value as Json, json};

use super::Address;
use crate::domain::provider::Variable;
use crate::domain::settings::{Setting, Value, words};

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Service {
    Known(KnownService),
    /// A Unix socket's path, or `@` and its abstract name.
    Socket(String),
    Address(Address),
}

words! {
    pub enum KnownService {
        Docker = "docker",
        SshAgent = "ssh-agent",
        Dbus = "dbus",
        Tmux = "tmux",
    }
}

impl KnownService {
    /// The variables that lead to it, which a run inherits only if it is named.
    pub fn variables(self) -> &'static [&'static str] {
        match self {
            Self::Docker => {
                &["DOCKER_HOST", "DOCKER_CONTEXT", "DOCKER_CERT_PATH", "CONTAINER_HOST"]
            }
            Self::SshAgent => &["SSH_AUTH_SOCK", "SSH_AGENT_PID"],
            Self::Dbus => &["DBUS_SESSION_BUS_ADDRESS", "DBUS_SYSTEM_BUS_ADDRESS"],
            Self::Tmux => &["TMUX", "TMUX_PANE"],
        }
    }

    /// Where it may be listening for the user with this id and these variables.
    pub fn places(self, user: u32, variable: Variable<'_>) -> Vec<Service> {
        let runtime = variable("XDG_RUNTIME_DIR").unwrap_or_else(|| format!("/run/user/{user}"));
        let usual: &[String] = match self {
            Self::Docker => &[
                "/var/run/docker.sock".into(),
                "/run/podman/podman.sock".into(),
                format!("{runtime}/docker.sock"),
                format!("{runtime}/podman/podman.sock"),
                "~/.docker/run/docker.sock".into(),
                "~/.docker/desktop/docker.sock".into(),
                "~/.colima/default/docker.sock".into(),
                "~/.orbstack/run/docker.sock".into(),
                "~/.rd/docker.sock".into(),
            ],
            Self::SshAgent => &[],
            Self::Dbus => &[format!("{runtime}/bus"), "/run/dbus/system_bus_socket".into()],
            Self::Tmux => &[format!("/tmp/tmux-{user}/default")],
        };
        let named = self.variables().iter().filter_map(|name| place_in(&variable(name)?));
        named.chain(usual.iter().cloned().map(Service::Socket)).collect()
    }
}

/// Reads `unix:///a`, `unix:path=/a,guid=1`, `unix:abstract=a`, `/a,1,0` or `tcp://host:1`.
fn place_in(value: &str) -> Option<Service> {
    let value = value.split([',', ';']).next()?;
    let path = ["unix://", "unix:path="].iter().find_map(|lead| value.strip_prefix(lead));
    match (path.unwrap_or(value), value.strip_prefix("unix:abstract=")) {
        (_, Some(name)) => Some(Service::Socket(format!("@{name}"))),
        (path, None) if path.starts_with('/') => Some(Service::Socket(path.into())),
        (url, None) => Address::of_url(url).map(Service::Address),
    }
}

impl Service {
    /// The database on this machine that `url` leads to.
    pub fn behind(url: &str) -> Option<Self> {
        const USUAL_PORTS: [(&str, u16); 4] =
            [("postgres", 5432), ("mysql", 3306), ("redis", 6379), ("mongodb", 27017)];
        let mut address = Address::of_url(url).filter(Address::is_loopback)?;
        let usual = USUAL_PORTS.iter().find(|(scheme, _)| url.starts_with(scheme));
        address.port = Some(address.port.or(usual.map(|(_, port)| *port))?);
        Some(Self::Address(address))
    }
}

impl FromStr for Service {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let path = ["unix://", "unix:"].iter().find_map(|lead| text.strip_prefix(lead));
        let path = path.unwrap_or(text);
        if ["/", "~/", "@"].iter().any(|start| path.starts_with(start)) {
            return Ok(Self::Socket(path.into()));
        }
        let word = text.to_lowercase().replace(['_', ' '], "-").replace("d-bus", "dbus");
        if let Ok(known) = word.parse() {
            return Ok(Self::Known(known));
        }
        // Without its port, a misspelt word would pass for a host.
        let address = text.parse::<Address>().ok();
        address
            .filter(|it| it.port.is_some() || text.ends_with(":*"))
            .map(Self::Address)
            .ok_or_else(|| {
                let words = KnownService::ALL.iter().map(|known| known.word());
                format!(
                    "has `{text}`; give a host and port such as localhost:5432, a socket's path, \
                     or one of {}",
                    words.collect::<Vec<_>>().join(", ")
                )
            })
    }
}

impl fmt::Display for Service {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Known(known) => known.fmt(f),
            Self::Socket(path) => f.write_str(path),
            Self::Address(address) if address.port.is_none() => write!(f, "{address}:*"),
            Self::Address(address) => address.fmt(f),
        }
    }
}

impl Setting for Vec<Service> {
    fn read(value: &Value) -> Result<Self, String> {
        Vec::<String>::read(value)?.iter().map(|text| text.parse()).collect()
    }

    fn show(&self) -> Json {
        json!(self.iter().map(ToString::to_string).collect::<Vec<_>>())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_service_is_a_word_a_socket_or_a_port() {
        for (text, expected) in [
            ("Docker", Some("docker")),
            ("ssh_agent", Some("ssh-agent")),
            ("D-Bus", Some("dbus")),
            ("127.0.0.1:5432", Some("localhost:5432")),
            ("localhost:*", Some("localhost:*")),
            ("unix:///run/a b.sock", Some("/run/a b.sock")),
            ("~/a.sock", Some("~/a.sock")),
            ("postgres", None),
            ("localhost", None),
        ] {
            let found = text.parse::<Service>().ok().map(|service| service.to_string());
            assert_eq!(found.as_deref(), expected, "{text}");
        }
    }

    #[test]
    fn a_variable_says_where_its_service_is() {
        for (value, expected) in [
            ("unix:///a/docker.sock", "/a/docker.sock"),
            ("tcp://127.0.0.1:2375", "localhost:2375"),
            ("unix:path=/a/bus,guid=1", "/a/bus"),
            ("unix:abstract=/tmp/dbus-1,guid=1", "@/tmp/dbus-1"),
            ("/tmp/tmux-1/default,42,0", "/tmp/tmux-1/default"),
        ] {
            assert_eq!(place_in(value).unwrap().to_string(), expected);
        }
    }
}
