//! A GitHub on loopback for `ann/shop`, whose branches are those of a real bare repository.
//! Its fork, `bob/shop`, is `fork.git` beside that.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};

use axum::body::Body;
use axum::http::{HeaderMap, Method, Response, Uri};
use serde_json::{Value as Json, json};

use super::openapi::{self, Operation};

/// Small, so that every list of more than two takes paging.
const PAGE: usize = 2;

pub struct Mock {
    pub url: String,
    state: Arc<Mutex<State>>,
    _stop: tokio::sync::oneshot::Sender<()>,
}

#[derive(Default)]
pub struct State {
    pub pulls: Vec<Json>,
    /// Replies by path below the repository, with `HEAD` for any commit. A list is paged.
    pub data: HashMap<String, Json>,
    pub log: String,
    /// Each is used once, for the first request that starts as it says.
    pub troubles: Vec<Trouble>,
    /// Such as `POST pulls`, with the `Authorization` header.
    pub requests: Vec<(String, String)>,
    remote: PathBuf,
    /// Logs are served from another origin, as GitHub's are.
    log_url: String,
    faults: Vec<String>,
}

#[derive(Default)]
pub struct Trouble {
    pub on: &'static str,
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub body: Json,
    /// The request takes effect all the same.
    pub is_late: bool,
}

impl Mock {
    pub fn start(remote: PathBuf) -> Self {
        let listeners = [(); 2].map(|()| std::net::TcpListener::bind("127.0.0.1:0").unwrap());
        let [url, log_url] =
            listeners.each_ref().map(|it| format!("http://{}", it.local_addr().unwrap()));
        let state = Arc::new(Mutex::new(State { remote, log_url, ..State::default() }));
        let shared = Arc::clone(&state);
        let app = axum::Router::new().fallback(
            async move |method: Method, uri: Uri, headers: HeaderMap, body: String| {
                shared.lock().unwrap().serve(&method, &uri, &headers, &body)
            },
        );
        let (_stop, stopped) = tokio::sync::oneshot::channel();
        // Loaded here, so that no request waits for it.
        openapi::is_available();
        std::thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            runtime.unwrap().block_on(async {
                for listener in listeners {
                    listener.set_nonblocking(true).unwrap();
                    let listener = tokio::net::TcpListener::from_std(listener).unwrap();
                    tokio::spawn(axum::serve(listener, app.clone()).into_future());
                }
                stopped.await.unwrap_err();
            });
        });
        Self { url: format!("{url}/api/v3"), state, _stop }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn set(&self, path: &str, reply: Json) {
        self.state().data.insert(path.into(), reply);
    }

    pub fn pull(&self, number: usize) -> Json {
        self.state().pulls[number - 1].clone()
    }

    pub fn count(&self, request: &str) -> usize {
        self.state().requests.iter().filter(|(made, _)| made == request).count()
    }
}

impl Drop for Mock {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            assert_eq!(self.state().faults, [""; 0], "traffic that GitHub would not have");
        }
    }
}

impl State {
    fn serve(
        &mut self,
        method: &Method,
        uri: &Uri,
        headers: &HeaderMap,
        body: &str,
    ) -> Response<Body> {
        let path = uri.path().strip_prefix("/api/v3/repos/ann/shop/").unwrap_or(uri.path());
        let request = format!("{method} {path}");
        let token = headers.get("authorization").map_or("", |it| it.to_str().unwrap());
        self.requests.push((request.clone(), token.into()));
        if path == "/log" {
            return Response::new(self.log.clone().into());
        }
        let query = url::form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
        let query: Vec<(String, String)> = query.into_owned().collect();
        let body = if body.is_empty() { Json::Null } else { serde_json::from_str(body).unwrap() };
        let trouble = self.troubles.iter().position(|trouble| request.starts_with(trouble.on));
        let mut reply = match trouble.map(|at| self.troubles.remove(at)) {
            Some(trouble) if !trouble.is_late => trouble,
            late => {
                let reply = self.answer(method, path, &query.iter().cloned().collect(), &body);
                late.unwrap_or(reply)
            }
        };
        if openapi::is_available() {
            let path = uri.path().trim_start_matches("/api/v3");
            let checked = Operation::find(method.as_str(), path).and_then(|operation| {
                operation.check_request(&query, &body)?;
                operation.complete_reply(reply.status, &mut reply.body)
            });
            self.faults.extend(checked.err().map(|fault| format!("{request}: {fault}")));
        }
        let start = Response::builder().status(reply.status);
        let head =
            reply.headers.iter().fold(start, |head, (name, value)| head.header(*name, value));
        head.body(reply.body.as_str().map_or_else(|| reply.body.to_string(), Into::into).into())
            .unwrap()
    }

    fn tip(&self, branch: &Json) -> Option<String> {
        let (path, branch) = match branch.as_str()?.strip_prefix("bob:") {
            Some(branch) => (self.remote.with_file_name("fork.git"), branch),
            None => (self.remote.clone(), branch.as_str()?),
        };
        let (remote, name) =
            (git2::Repository::open_bare(path).unwrap(), format!("refs/heads/{branch}"));
        remote.refname_to_id(&name).ok().map(|id| id.to_string())
    }

    fn answer(
        &mut self,
        method: &Method,
        path: &str,
        query: &HashMap<String, String>,
        body: &Json,
    ) -> Trouble {
        let reply = |status, body| Trouble { status, body, ..Trouble::default() };
        for at in 0..self.pulls.len() {
            if let Some(tip) = self.tip(&self.pulls[at]["head"]["ref"]) {
                self.pulls[at]["head"]["sha"] = tip.into();
            }
        }
        let open_from = |branch: &str| -> Vec<Json> {
            let is_it = |pull: &&Json| pull["head"]["ref"] == branch && pull["state"] == "open";
            self.pulls.iter().filter(is_it).cloned().collect()
        };
        let parts: Vec<&str> = path.split('/').collect();
        match (method.as_str(), parts.as_slice()) {
            ("GET", ["pulls"]) => {
                paged(open_from(query["head"].split_once(':').unwrap().1).into(), None, query)
            }
            ("POST", ["pulls"]) => {
                let why = match (self.tip(&body["head"]), self.tip(&body["base"])) {
                    _ if !open_from(body["head"].as_str().unwrap()).is_empty() => {
                        "A pull request already exists for that branch."
                    }
                    _ if body["body"].as_str().unwrap().chars().count() > 65_536 => "too long",
                    (Some(head), Some(base)) => {
                        let number = self.pulls.len() + 1;
                        self.pulls.push(json!({
                            "number": number, "html_url": format!("https://github.test/pull/{number}"),
                            "state": "open", "merged_at": null, "merge_commit_sha": null,
                            "title": body["title"], "body": body["body"], "draft": body["draft"],
                            "head": {"ref": body["head"].as_str().unwrap().trim_start_matches("bob:"), "sha": head},
                            "base": {"ref": body["base"], "sha": base},
                        }));
                        return reply(201, self.pulls[number - 1].clone());
                    }
                    _ => "no such branch",
                };
                reply(422, invalid(why))
            }
            (_, ["pulls", number]) => {
                let pull = &mut self.pulls[number.parse::<usize>().unwrap() - 1];
                body.get("body").into_iter().for_each(|text| pull["body"] = text.clone());
                body.get("base").into_iter().for_each(|name| pull["base"]["ref"] = name.clone());
                reply(200, pull.clone())
            }
            (_, ["commits", _, what]) => {
                let field = if *what == "status" { "statuses" } else { "check_runs" };
                paged(self.list(&format!("commits/HEAD/{what}")), Some(field), query)
            }
            (_, ["pulls", _, _]) => paged(self.list(path), None, query),
            (_, ["issues"]) => {
                paged(self.list(&format!("issues?{}", query["labels"])), None, query)
            }
            (_, ["actions", "jobs", _, "logs"]) => {
                let headers = vec![("location", format!("{}/log", self.log_url))];
                Trouble { headers, ..reply(302, json!("")) }
            }
            _ => match self.data.get(path) {
                Some(data) => reply(200, data.clone()),
                None => reply(404, json!({"message": "Not Found"})),
            },
        }
    }

    fn list(&self, path: &str) -> Json {
        self.data.get(path).cloned().unwrap_or(json!([]))
    }
}

pub fn invalid(why: &str) -> Json {
    json!({"message": "Validation Failed", "errors": [{"code": "custom", "message": why}]})
}

fn paged(all: Json, field: Option<&str>, query: &HashMap<String, String>) -> Trouble {
    let (all, page) = (all.as_array().unwrap(), query["page"].parse::<usize>().unwrap());
    let items = json!(all.iter().skip((page - 1) * PAGE).take(PAGE).collect::<Vec<_>>());
    let next = ("link", format!("</next?page={}>; rel=\"next\"", page + 1));
    Trouble {
        status: 200,
        headers: (all.len() > page * PAGE).then_some(next).into_iter().collect(),
        body: field.map_or(items.clone(), |field| json!({"total_count": all.len(), field: items})),
        ..Trouble::default()
    }
}
