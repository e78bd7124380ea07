//! The proxy for `network`. A connection names only an address, and a request to a proxy names
//! its host.

use std::ffi::OsStr;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::process::Command;
use std::sync::Arc;
use std::thread;

use hyper_util::client::proxy::matcher::Matcher;
use url::{Position, Url};

use super::rules::{Blocked, Sandbox, SharedObservations};
use crate::domain::reach::{Address, variables};

const MOST_HEAD_BYTES: u64 = 64 << 10;

struct Proxy {
    allowed: Vec<Address>,
    /// The user's own proxies.
    upstream: Matcher,
    seen: SharedObservations,
}

/// Serves until the supervisor exits, and points `command` and `sandbox` at itself.
pub fn start(
    command: &mut Command,
    sandbox: &mut Sandbox,
    seen: SharedObservations,
) -> io::Result<()> {
    let value = |name: &str| {
        let spellings = [name.to_lowercase(), name.into()];
        let find =
            |wanted: &String| command.get_envs().find(|it| it.0 == OsStr::new(wanted))?.1?.to_str();
        spellings.iter().find_map(find).unwrap_or_default().to_owned()
    };
    let upstream = Matcher::builder()
        .all(value("ALL_PROXY"))
        .http(value("HTTP_PROXY"))
        .https(value("HTTPS_PROXY"))
        .no(value("NO_PROXY"))
        .build_lossy();
    let names = command.get_envs().map(|(name, _)| name.to_string_lossy().into_owned());
    let own: Vec<String> = names.filter(|name| variables::is_proxy(&name.to_uppercase())).collect();

    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let address = listener.local_addr()?;
    let usual = ["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"];
    for name in own.iter().map(String::as_str).chain(usual) {
        command.env(name, format!("http://{address}"));
    }
    command.envs(["NO_PROXY", "no_proxy"].map(|name| (name, "localhost,127.0.0.1,::1")));
    command.env("NODE_USE_ENV_PROXY", "1");

    let allowed =
        sandbox.addresses.iter().chain(sandbox.network.iter().flatten()).cloned().collect();
    sandbox.addresses.push(address.into());
    let proxy = Arc::new(Proxy { allowed, upstream, seen });
    let accept = move || {
        for client in listener.incoming().flatten() {
            let proxy = Arc::clone(&proxy);
            // A client whose connection breaks says so itself.
            thread::Builder::new().spawn(move || proxy.serve(&client).ok()).ok();
        }
    };
    thread::Builder::new().spawn(accept).map(drop)
}

impl Proxy {
    fn serve(&self, mut client: &TcpStream) -> io::Result<()> {
        let mut from_client = BufReader::new(client);
        let mut head = String::new();
        let mut limited = from_client.by_ref().take(MOST_HEAD_BYTES);
        while limited.read_line(&mut head)? > "\r\n".len() {}
        let (first_line, headers) = head.split_once("\r\n").ok_or(io::ErrorKind::InvalidData)?;
        let [method, target, version] = first_line.splitn(3, ' ').collect::<Vec<_>>()[..] else {
            return Err(io::ErrorKind::InvalidData.into());
        };
        let is_tunnel = method == "CONNECT";
        let url = if is_tunnel { format!("https://{target}") } else { target.into() };
        let address = Address::of_url(&url).ok_or(io::ErrorKind::InvalidData)?;
        if !self.allowed.iter().any(|allowed| allowed.covers(&address)) {
            self.seen.note(Blocked::Host(Address::new(address.host(), None)));
            return answer(
                client,
                "403 Forbidden",
                &format!("{} is not in cq's `network`", address.host()),
            );
        }

        let upstream = self.upstream.intercept(&url.parse().map_err(io::Error::other)?);
        let next = upstream.as_ref().and_then(|proxy| Address::of_url(&proxy.uri().to_string()));
        let next = next.unwrap_or(address);
        let mut server = match TcpStream::connect((next.host(), next.port.unwrap_or_default())) {
            Ok(server) => server,
            Err(error) => return answer(client, "502 Bad Gateway", &format!("{next}: {error}")),
        };
        if is_tunnel && upstream.is_none() {
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
        } else {
            let parsed = Url::parse(&url).map_err(io::Error::other)?;
            let target = if upstream.is_some() { target } else { &parsed[Position::BeforePath..] };
            let mut lines = vec![format!("{method} {target} {version}")];
            let login = upstream.as_ref().and_then(|proxy| proxy.basic_auth()?.to_str().ok());
            lines.extend(login.map(|login| format!("Proxy-Authorization: {login}")));
            // The next request on this connection could be for another host.
            lines.extend((!is_tunnel).then(|| "Connection: close".into()));
            let is_ours = |line: &&str| {
                ["proxy-", "connection:"].iter().any(|it| line.to_lowercase().starts_with(it))
            };
            lines.extend(headers.lines().filter(|line| !is_ours(line)).map(Into::into));
            server.write_all((lines.join("\r\n") + "\r\n").as_bytes())?;
        }
        thread::scope(|scope| {
            scope.spawn(|| pass_on(from_client, &server));
            pass_on(&server, client)
        })
    }
}

fn pass_on(mut from: impl Read, mut to: &TcpStream) -> io::Result<()> {
    let copied = io::copy(&mut from, &mut to);
    to.shutdown(Shutdown::Write).and(copied.map(drop))
}

fn answer(mut client: &TcpStream, status: &str, why: &str) -> io::Result<()> {
    write!(
        client,
        "HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{why}",
        why.len()
    )
}
