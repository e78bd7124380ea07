//! A host, with or without a port, as settings name one.

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::str::FromStr;
use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};
use url::{Host, Url};

use crate::domain::settings::{Setting, Value};

const LOCALHOST: &str = "localhost";

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Address {
    /// In lower case. Every spelling of the loopback is `localhost`, and `*.` stands for any
    /// subdomain.
    host: String,
    /// `None` for any port.
    pub port: Option<u16>,
}

impl Address {
    pub fn new(host: &str, port: Option<u16>) -> Self {
        let host = host.trim_matches(['[', ']']).trim_end_matches('.').to_lowercase();
        let host = match host.parse::<IpAddr>().map(|ip| ip.to_canonical()) {
            Ok(ip) if ip.is_loopback() || ip.is_unspecified() => LOCALHOST.into(),
            Ok(ip) => ip.to_string(),
            Err(_) if host.ends_with(".localhost") => LOCALHOST.into(),
            Err(_) => host,
        };
        Self { host, port }
    }

    pub fn of_url(url: &str) -> Option<Self> {
        let url = Url::parse(url).ok()?;
        Some(Self::new(url.host_str()?, url.port_or_known_default()))
    }

    pub fn host(&self) -> &str {
        &self.host
    }

    pub fn is_loopback(&self) -> bool {
        self.host == LOCALHOST
    }

    /// Whether this names `other`, by their spelling alone.
    pub fn covers(&self, other: &Self) -> bool {
        let is_same_host = match self.host.strip_prefix('*') {
            Some(domain) => other.host.ends_with(domain),
            None => self.host == other.host,
        };
        is_same_host && self.port.is_none_or(|port| other.port == Some(port))
    }
}

impl From<SocketAddr> for Address {
    fn from(address: SocketAddr) -> Self {
        Self::new(&address.ip().to_string(), Some(address.port()))
    }
}

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let wrong = || format!("has `{text}`, which is not a host, or a host and a port");
        if text.contains("://") {
            let url = Url::parse(text).map_err(|_| wrong())?;
            let port = url.port().or_else(|| url.port_or_known_default());
            return Ok(Self::new(url.host_str().ok_or_else(wrong)?, port));
        }
        let (host, port) = match text.rsplit_once(':') {
            _ if text.bytes().all(|byte| byte.is_ascii_digit()) => (LOCALHOST, text),
            _ if text.parse::<IpAddr>().is_ok() => return Ok(Self::new(text, None)),
            Some(("", port)) => (LOCALHOST, port),
            Some(parts) if !text.ends_with(']') => parts,
            Some(_) | None => (text, "*"),
        };
        let port = match port {
            "*" => None,
            number => Some(number.parse().ok().filter(|port| *port != 0).ok_or_else(wrong)?),
        };
        let (any_subdomain, name) = host.strip_prefix("*.").map_or(("", host), |it| ("*.", it));
        let name = Host::parse(name).map_err(|_| wrong())?.to_string();
        if !name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:[]".contains(c))
            || name.split('.').next().is_none_or(str::is_empty)
            || name.ends_with("..")
        {
            return Err(wrong());
        }
        Ok(Self::new(&format!("{any_subdomain}{name}"), port))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.host.contains(':') {
            true => write!(f, "[{}]", self.host)?,
            false => f.write_str(&self.host)?,
        }
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

impl Setting for Vec<Address> {
    fn read(value: &Value) -> Result<Self, String> {
        Vec::<String>::read(value)?.iter().map(|text| text.parse()).collect()
    }

    fn show(&self) -> Json {
        json!(self.iter().map(ToString::to_string).collect::<Vec<_>>())
    }
}

/// Where each web or proxy address in `text` leads.
pub fn addresses_in(text: &str) -> Vec<Address> {
    static URL: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?i-u)(?:https?|socks[45][ah]?)://[!$%&*+\-.0-9:=@A-Z\[\]_~]+"#)
            .expect("the pattern is valid")
    });
    if !text.contains("://") {
        return Vec::new();
    }
    URL.find_iter(text).filter_map(|url| Address::of_url(url.as_str())).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn each_spelling_gives_one_address() {
        for (text, expected) in [
            ("localhost:5432", Some("localhost:5432")),
            (" LocalHost:5432 ", Some("localhost:5432")),
            ("5432", Some("localhost:5432")),
            (":5432", Some("localhost:5432")),
            ("127.0.0.1:5432", Some("localhost:5432")),
            ("[::1]:5432", Some("localhost:5432")),
            ("[::ffff:127.0.0.1]:80", Some("localhost:80")),
            ("postgres://ann:pw@localhost:5432/shop", Some("localhost:5432")),
            ("https://Example.com/a", Some("example.com:443")),
            ("*.example.com", Some("*.example.com")),
            ("2001:db8::1", Some("[2001:db8::1]")),
            ("localhost:*", Some("localhost")),
            ("localhost:99999", None),
            ("a b", None),
            ("example.com/a", None),
            ("*", None),
            ("", None),
        ] {
            let found = text.parse::<Address>().ok().map(|address| address.to_string());
            assert_eq!(found.as_deref(), expected, "{text}");
        }
    }

    #[test]
    fn an_entry_covers_its_own_host_and_port_alone() {
        for (entry, asked, is_covered) in [
            ("example.com", "example.com:443", true),
            ("example.com", "api.example.com:443", false),
            ("example.com:80", "example.com:443", false),
            ("*.example.com", "api.example.com:443", true),
            ("*.example.com", "badexample.com:443", false),
            ("localhost:5432", "[::1]:5432", true),
        ] {
            let [entry, asked] = [entry, asked].map(|text| text.parse::<Address>().unwrap());
            assert_eq!(entry.covers(&asked), is_covered, "{entry} {asked}");
        }
    }

    #[test]
    fn addresses_are_found_in_any_settings_file() {
        let text =
            "registry=http://u:p@127.0.0.1:4873/\nindex = \"sparse+https://a.b/i\",<u>http://c</u>";
        let found: Vec<String> = addresses_in(text).iter().map(ToString::to_string).collect();
        assert_eq!(found, ["localhost:4873", "a.b:443", "c:80"]);
    }

    proptest! {
        #![proptest_config(crate::domain::seeded())]
        #[test]
        fn what_is_shown_reads_back_the_same(text in r"[a-cA1-3*.:\[\]]{0,10}") {
            if let Ok(address) = text.parse::<Address>() {
                prop_assert_eq!(address.to_string().parse(), Ok(address));
            }
        }
    }
}
