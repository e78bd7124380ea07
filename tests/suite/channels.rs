//! Notifications, sent to stand-in programs and to servers on loopback.

pub mod servers;
mod spool;

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use cq::domain::channel::{Channel, ChannelKind, Message};
use cq::error::ErrorKind;
use cq::system::notify::{Notifier, send};
use serde_json::{Value as Json, json};

use crate::host::Machine;

const LINK: &str = "https://example.com/pull/1";

fn message(title: &str, message: &str) -> Message {
    Message { title: title.into(), message: message.into(), url: Some(LINK.into()) }
}

fn to(kind: ChannelKind, url: String) -> Channel {
    Channel { kind, url: Some(url), ..Channel::default() }
}

/// A server that answers each request with the next status, and repeats the request's first line.
pub struct Hook {
    pub channel: Channel,
    requests: Receiver<(String, Json)>,
}

impl Hook {
    pub fn answering(statuses: impl IntoIterator<Item = u16, IntoIter: Send + 'static>) -> Self {
        let (listener, webhook) = Self::listening();
        let (sender, requests) = channel();
        let statuses = statuses.into_iter();
        std::thread::spawn(move || {
            for status in statuses {
                let stream = listener.accept().unwrap().0;
                let request = Self::read(&stream);
                let said = request.0.lines().next().unwrap().to_owned();
                sender.send(request).unwrap();
                Self::answer(stream, status, &said);
            }
        });
        Self { channel: webhook, requests }
    }

    fn listening() -> (TcpListener, Channel) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/hooks/SECRET?key=HIDDEN", listener.local_addr().unwrap());
        (listener, to(ChannelKind::Webhook, url))
    }

    fn read(stream: &TcpStream) -> (String, Json) {
        let (mut reader, mut head) = (BufReader::new(stream), String::new());
        while reader.read_line(&mut head).unwrap() > 2 {}
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
        let body = serde_json::from_reader(reader.take(length.parse().unwrap())).unwrap();
        (head, body)
    }

    fn answer(mut stream: TcpStream, status: u16, said: &str) {
        let head = format!(
            "HTTP/1.1 {status} X\r\nlocation: /elsewhere\r\ncontent-length: {}",
            said.len()
        );
        stream.write_all(format!("{head}\r\n\r\n{said}").as_bytes()).unwrap();
    }

    /// The titles received since this was last asked.
    pub fn titles(&self) -> Vec<String> {
        self.requests.try_iter().map(|(_, body)| body["title"].as_str().unwrap().into()).collect()
    }
}

#[test]
fn a_webhook_gets_its_template_filled_in() {
    let hook = Hook::answering([200]);
    let template = Some(r#"{"text": "{{title}}: {{ message }} {{url}}"}"#.into());
    let channel = Channel { template, token: Some("tk".into()), ..hook.channel };
    send(&channel, &message("\x1b[31m\"夜\"", "a\\b\n{{url}}")).unwrap();
    let (head, body) = hook.requests.recv().unwrap();
    assert!(head.starts_with("POST /hooks/SECRET?key=HIDDEN "));
    assert!(head.contains("authorization: Bearer tk\r\n") && head.contains("application/json"));
    assert_eq!(body, json!({"text": format!("\"夜\": a\\b\n{{{{url}}}} {LINK}")}));
}

#[test]
fn pushover_gets_its_keys_and_no_more_than_it_takes() {
    let hook = Hook::answering([200]);
    let (token, user) = (Some("app".into()), Some("me".into()));
    let channel = Channel { kind: ChannelKind::Pushover, token, user, ..hook.channel };
    send(&channel, &message("Night", &"é".repeat(5000))).unwrap();
    let text = "é".repeat(1023) + "…";
    let expected =
        json!({"token": "app", "user": "me", "title": "Night", "message": text, "url": LINK});
    assert_eq!(hook.requests.recv().unwrap().1, expected);
}

#[test]
fn an_error_says_what_the_server_said_but_no_secret() {
    let hook = Hook::answering([404, 503, 302]);
    for (kind, status) in [
        (ErrorKind::Usage, "404 Not Found"),
        (ErrorKind::Failed, "503 Service Unavailable"),
        (ErrorKind::Usage, "302 Found"),
    ] {
        let error = send(&hook.channel, &message("a", "b")).unwrap_err();
        let said = format!(
            "cannot notify webhook (127.0.0.1): it answered {status} POST /hooks/[redacted]?key=[redacted] HTTP/1.1"
        );
        assert_eq!((error.kind, error.message), (kind, said));
    }
}

#[test]
fn a_silent_server_times_out() {
    let (listener, webhook) = Hook::listening();
    let email = to(ChannelKind::Email, format!("smtp://{}", listener.local_addr().unwrap()));
    let email = Channel { to: vec!["me@example.com".into()], ..email };
    let notifier = Notifier { timeout: Duration::from_millis(100), ..Notifier::current() };
    for (channel, label) in [(webhook, "webhook"), (email, "email")] {
        let error = notifier.send(&channel, &message("a", "b")).unwrap_err();
        assert_eq!(
            error.message,
            format!("cannot notify {label} (127.0.0.1): the server did not answer in time")
        );
    }
}

#[test]
fn the_desktop_gets_text_as_arguments() {
    let text = r#"" & (do shell script "x") <b>\n"#;
    let escaped = r#"" &amp; (do shell script "x") &lt;b&gt;\\n"#;
    for (program, body) in [("osascript", text), ("notify-send", escaped)] {
        let machine = Machine::with(&[program]);
        let notifier = Notifier { host: machine.host.clone(), ..Notifier::current() };
        notifier.send(&Channel::default(), &message("-e title", text)).unwrap();
        let arguments = machine.read("bin/arguments");
        assert!(
            arguments.ends_with(&format!("\0--\0-e title\0{body}\n\n{LINK}\0")),
            "{arguments:?}"
        );
    }
}
