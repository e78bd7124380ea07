//! The dashboard's API, through `cq ui`. The page itself is tested in `tests/browser`.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::process::Stdio;

use serde_json::{Value, json};

use crate::world::{Background, World, assert_has, assert_matches, read, wait_for, write};

pub struct Ui {
    port: u16,
    token: String,
    _process: Option<Background>,
}

struct Answer {
    status: u16,
    head: String,
    body: String,
}

impl Ui {
    pub fn start(world: &World) -> Self {
        let mut command = world.cq_command(&["ui", "--port", "0", "--no-open"]);
        let mut process =
            Background(command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap());
        let line =
            BufReader::new(process.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self { _process: Some(process), ..Self::at(&line) }
    }

    fn at(link: &str) -> Self {
        let (port, token) =
            link.trim().strip_prefix("http://127.0.0.1:").unwrap().split_once("/?token=").unwrap();
        Self { port: port.parse().unwrap(), token: token.into(), _process: None }
    }

    /// `request` is a method and a path.
    fn raw(&self, request: &str, headers: &[&str], body: &str) -> Answer {
        let mut stream = TcpStream::connect(("127.0.0.1", self.port)).unwrap();
        let headers = headers.join("\r\n");
        write!(
            stream,
            "{request} HTTP/1.0\r\n{headers}\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        )
        .unwrap();
        let mut answer = String::new();
        stream.read_to_string(&mut answer).unwrap();
        let (head, body) = answer.split_once("\r\n\r\n").unwrap();
        Answer { status: head[9..12].parse().unwrap(), head: head.into(), body: body.into() }
    }

    fn call(&self, request: &str, body: Value) -> (u16, Value) {
        let headers = ["Host: localhost", &format!("Authorization: Bearer {}", self.token)];
        let answer = self.raw(request, &headers, &body.to_string());
        (answer.status, serde_json::from_str(&answer.body).unwrap())
    }

    #[track_caller]
    pub fn send(&self, request: &str, body: Value) -> Value {
        let (status, answer) = self.call(request, body);
        assert_eq!(status, 200, "{request}: {answer}");
        answer
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.send(&format!("GET /api/{path}"), json!({}))
    }
}

fn ids(tasks: &Value) -> Vec<&str> {
    tasks.as_array().unwrap().iter().map(|task| task["id"].as_str().unwrap()).collect()
}

#[test]
fn only_this_machines_own_page_with_the_token_is_answered() {
    let world = World::new();
    let ui = Ui::start(&world);
    let (host, bearer) = ("Host: 127.0.0.1:9", &format!("Authorization: Bearer {}", ui.token)[..]);
    let in_query = format!("POST /api/pause?token={}", ui.token);
    for (request, headers, status) in [
        ("POST /api/pause", &[host][..], 401),
        ("POST /api/pause", &[host, "Authorization: Bearer "], 401),
        ("POST /api/pause", &[host, &bearer[..bearer.len() - 1]], 401),
        (&in_query, &[host], 401),
        ("POST /api/pause", &[bearer], 403),
        ("POST /api/pause", &["Host: localhost.example.test", bearer], 403),
        ("POST /api/pause", &[host, bearer, "Origin: http://127.0.0.1:8"], 403),
        ("POST /api/pause", &[host, bearer, "Origin: null"], 403),
        ("GET /", &["Host: example.test"], 403),
        ("GET /../state/ui-token", &[host], 404),
        ("GET /api/tasks/..%2Fa", &[host, bearer], 400),
        ("GET /api/tasks", &[host, bearer, "Origin: http://127.0.0.1:9"], 200),
    ] {
        assert_eq!(ui.raw(request, headers, "").status, status, "{request} {headers:?}");
    }
    assert_eq!(world.json(&["status"])["paused"], false);
    let page = ui.raw("GET /", &[host], "");
    assert_has(&page.head, "content-security-policy: default-src 'none'; script-src 'self';");
    assert!(!page.body.contains(&ui.token));
}

#[test]
fn the_token_is_private_and_lasts_and_a_browser_is_given_a_ticket_instead() {
    let world = World::new();
    let first = Ui::start(&world).token;
    let ui = Ui::start(&world);
    assert_eq!(ui.token, first);
    assert_eq!(world.home.join("state/ui-token").metadata().unwrap().mode() & 0o777, 0o600);

    for opener in ["xdg-open", "open"].map(|name| world.root.join("bin").join(name)) {
        write(
            &opener,
            "#!/bin/sh\necho \"$1\" >\"$HOME/new\"; mv \"$HOME/new\" \"$HOME/opened\"\n",
        );
        std::fs::set_permissions(opener, PermissionsExt::from_mode(0o700)).unwrap();
    }
    assert_eq!(Ui::at(&world.cq(&["ui"]).exits(0).stdout).port, ui.port);
    let opened = world.root.join("user/opened");
    wait_for("the browser", || opened.exists());
    let redeem = format!("POST /ticket/{}", read(&opened).trim().split_once("?ticket=").unwrap().1);
    assert_eq!(ui.raw("POST /ticket/guess", &["Host: localhost"], "").status, 404);
    assert_eq!(ui.raw(&redeem, &["Host: localhost"], "").body, format!("{first:?}"));
    assert_eq!(ui.raw(&redeem, &["Host: localhost"], "").status, 404);

    let taken = World::new().cq(&["ui", "--no-open", "--port", &ui.port.to_string()]).exits(4);
    assert_has(&taken.stderr, "cannot serve the dashboard on port");
}

#[test]
fn the_api_and_the_command_line_agree() {
    let world = World::new();
    let ui = Ui::start(&world);
    let before = ui.get("changes");
    ui.send("POST /api/tasks", json!({"text": "First", "id": "first"}));
    let second = ui.send("POST /api/tasks", json!({"text": "Second", "keys": {"after": ["fir"]}}));
    assert_matches(
        &second,
        json!({"id": "001-second", "after": ["first"], "waiting": {"reason": "dependency"}}),
    );
    ui.send("POST /api/tasks/first/move", json!({}));
    assert_eq!(ids(&ui.get("tasks")), ["first", "001-second"]);
    assert_eq!(ui.get("tasks"), world.json(&["list"]));
    assert_ne!(ui.get("changes")["tasks"], before["tasks"]);

    for (request, body, status, error) in [
        ("PATCH /api/tasks/first", json!({"keys": {"after": "001"}}), 400, "cycle"),
        (
            "POST /api/check",
            json!({"text": "A", "keys": {"modle": "x"}}),
            400,
            "did you mean `model`",
        ),
        ("POST /api/tasks", json!({"txet": "A"}), 400, "unknown field `txet`"),
        ("DELETE /api/tasks/fir", json!({}), 404, "no task is called `fir`"),
        ("GET /api/tasks/first/logs/..%2F..%2F..%2Fstate%2Fui-token", json!({}), 404, "has no log"),
        ("GET /api/runs?before=x", json!({}), 400, "`before`"),
    ] {
        let (got, answer) = ui.call(request, body);
        assert_eq!(got, status, "{request}");
        assert_has(answer["error"].as_str().unwrap(), error);
    }

    world.cq(&["night"]).exits(0);
    assert_eq!(ui.get("report"), world.json(&["report"]));
    assert_matches(
        &ui.get("timeline"),
        json!({"progress": "ended", "cost_usd": 0.02, "omitted": 0}),
    );
    assert_eq!(ui.send("POST /api/land", json!({}))["landed"], json!(["first", "001-second"]));
    assert_eq!(ui.get("tasks?all=true"), world.json(&["list", "--all"]));
}

#[test]
fn the_daemon_serves_the_page_and_does_without_a_port_that_is_taken() {
    let world = World::with("[ui]\ndaemon = true\nport = 0");
    let _daemon = world.spawn(&["daemon"]);
    wait_for("the daemon's page", || {
        let status = world.json(&["status"]);
        status["dashboard"].is_string() && status["engine"].is_object()
    });
    let ui = Ui::at(&world.cq(&["ui", "--no-open"]).exits(0).stdout);
    assert_has(&world.cq(&["status"]).stdout, &format!("is at http://127.0.0.1:{}/;", ui.port));
    world.queue("a", "A");
    ui.send("POST /api/tasks/a/run", json!({}));
    world.wait_until_in("done", "a");

    let other = World::with(&format!("[ui]\ndaemon = true\nport = {}", ui.port));
    let _second = other.spawn(&["daemon"]);
    wait_for("a warning, and a start all the same", || {
        let said = read(&other.root.join("background.log"));
        said.contains("cannot serve the dashboard") && said.contains("the daemon has started")
    });
}

#[test]
fn pages_of_runs_miss_and_repeat_nothing() {
    let world = World::new();
    for n in 0..25 {
        write(&world.home.join(format!("queue/{}/old-{n}.md", ["done", "failed"][n % 2])), "Old");
    }
    let ui = Ui::start(&world);
    let (mut seen, mut query) = (Vec::new(), Some(String::new()));
    while let Some(before) = query {
        let page = ui.get(&format!("runs?limit=10{before}"));
        seen.extend(ids(&page["runs"]).into_iter().map(String::from));
        query = page["next"].as_str().map(|next| format!("&before={next}"));
    }
    let mut expected: Vec<String> = (0..25).map(|n| format!("old-{n}")).collect();
    seen.sort();
    expected.sort();
    assert_eq!(seen, expected);
    assert_eq!(ids(&ui.get("runs?show=failed&search=OLD%2023")["runs"]), ["old-23"]);
}

#[test]
fn a_log_is_read_in_whole_lines_from_any_offset() {
    let world = World::new();
    world.queue("a", "A");
    write(&world.home.join("logs/tasks/a/001-verify.log"), "one\n\x1b[31mtwo\nthree\n");
    let ui = Ui::start(&world);
    for (query, text, from, next) in [
        ("", "one\ntwo\nthree\n", 0, 19),
        ("offset=6", "two\nthree\n", 4, 19),
        ("offset=4&bytes=11", "two\n", 4, 13),
        ("offset=999", "", 19, 19),
    ] {
        let piece = ui.get(&format!("tasks/a/logs/001-verify.log?{query}"));
        assert_eq!(piece, json!({"text": text, "from": from, "next": next}), "{query}");
    }
}

#[test]
fn secrets_can_be_written_but_not_read() {
    let world = World::with("env = { API_TOKEN = 'a-private-value' }");
    let (ui, file) = (Ui::start(&world), world.home.join("config/cq.toml"));
    let hook = json!({"kind": "webhook", "url": "http://127.0.0.1:9/private-path", "token": "private-token"});
    let mut shown = ui.send("POST /api/channels", hook);
    assert!(!shown.to_string().contains("private"), "{shown}");

    shown["channels"][0]["name"] = "Chat".into();
    ui.send("PATCH /api/channels/0", shown["channels"][0].clone());
    let shop = json!({"env": shown["projects"]["shop"]["env"], "model": "opus"});
    ui.send("PATCH /api/config", json!({"projects": {"shop": shop}}));
    let saved = read(&file);
    for kept in
        ["a-private-value", "/private-path", "private-token", "name = \"Chat\"", "model = \"opus\""]
    {
        assert_has(&saved, kept);
    }
    assert_eq!(ui.call("PATCH /api/config", json!({"night": {"jobs": "many"}})).0, 400);
    assert_eq!(ui.call("PATCH /api/config", json!({"channels": shown["channels"]})).0, 400);
    assert_eq!(read(&file), saved);
    assert_eq!(ui.send("DELETE /api/channels/0", json!({}))["channels"], json!([]));
}

#[test]
fn every_route_is_documented() {
    let source = |path: &str| read(&std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join(path));
    let (routes, manual) = (source("src/web/api/mod.rs"), source("docs/api.md"));
    let route = regex::Regex::new(r#""([^"]+)",\s*on\(\s*([A-Z]+)"#).unwrap();
    assert!(route.is_match(&routes));
    for found in route.captures_iter(&routes) {
        assert_has(&manual, &format!("`{} /api/{}`", &found[2], &found[1]));
    }
}
