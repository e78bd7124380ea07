//! What the nights left: results and what is done with them, logs, usage and artifacts.

use serde::Deserialize;
use serde_json::{Value as Json, json};

use crate::domain::event::{PullRequest, Retry};
use crate::domain::task::{State, TaskId, TaskKind};
use crate::domain::text;
use crate::domain::view::TaskView;
use crate::domain::view::report::Report;
use crate::error::{Error, ErrorKind, Result};
use crate::flows::activity::{self, Page, Seen};
use crate::flows::artifacts::Artifact;
use crate::flows::logs::{Form, LogFile};
use crate::flows::review::{self, Diff, Fetch, Landing, Selection};
use crate::flows::timeline::Timeline;
use crate::flows::usage::UsageView;
use crate::flows::{self, pull_requests};
use crate::system::process::Stop;
use crate::system::store::files;
use crate::web::call::Call;
use crate::web::preview;
use crate::web::prose::Prose;

pub fn detail(call: &Call) -> Result<Json> {
    let file = call.file()?;
    let (task, history) = (call.view(&file)?, call.home.history(&file.id)?);
    let read = if task.kind == TaskKind::Script { Prose::verbatim } else { Prose::read };
    let can_chat = file.state != State::Doing && review::has_conversation(&call.config, &history);
    let root = call.home.root();
    let elsewhere = (root != files::expand("~/.cq"))
        .then(|| format!(" --home {}", text::shell_word(&root.to_string_lossy())));
    Ok(json!({
        "text": file.text().map_or_else(|problem| problem.to_string(), |text| text::abridge(&text, 200_000)),
        "hand_over": task.summary.as_deref().map(read),
        "chat": can_chat.then(|| format!("cq chat {}{}", file.id.argument(), elsewhere.unwrap_or_default())),
        "unread": Seen::read(&call.home)?.lacks(&task),
        "task": task,
    }))
}

pub fn diff(call: &Call) -> Result<Diff> {
    review::diff(&call.home, &call.config, &call.file()?)
}

pub fn logs(call: &Call) -> Result<Vec<LogFile>> {
    flows::logs::list(&call.home, &call.file()?.id)
}

pub fn log(call: &Call) -> Result<Json> {
    #[derive(Deserialize)]
    struct Query {
        #[serde(default)]
        offset: u64,
        bytes: Option<u64>,
        form: Option<Form>,
    }
    let (Query { offset, bytes, form }, name) = (call.query()?, call.segment("name"));
    let missing = || Error::new(ErrorKind::NotFound, format!("the task has no log `{name}`"));
    let file = logs(call)?.into_iter().find(|file| file.name == name).ok_or_else(missing)?;
    let from = file.line_start(offset)?;
    let (text, next) =
        file.read_up_to(from, bytes.unwrap_or(u64::MAX), form.unwrap_or(Form::Raw))?;
    Ok(json!({"text": text, "from": from, "next": next}))
}

pub fn land(call: &Call) -> Result<Landing> {
    land_these(call, Selection::Ids(vec![call.file()?.id]))
}

pub fn land_all(call: &Call) -> Result<Landing> {
    land_these(call, Selection::All)
}

fn land_these(call: &Call, selection: Selection) -> Result<Landing> {
    review::land(&call.home, &call.config, selection, &Stop::default(), &mut |_| ())
}

pub fn notice_merges(call: &Call) -> Result<Vec<TaskId>> {
    review::notice_merges(&call.home, &call.config, Fetch::No)
}

pub fn retry(call: &Call) -> Result<TaskView> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Asked {
        note: Option<String>,
        #[serde(default)]
        fresh: bool,
    }
    let Asked { note, fresh } = call.body()?;
    call.view(&review::retry(&call.home, &call.config, &call.file()?, Retry { note, fresh })?)
}

pub fn discard(call: &Call) -> Result<TaskView> {
    call.view(&review::discard(&call.home, &call.config, &call.file()?)?)
}

pub fn pull_request(call: &Call) -> Result<PullRequest> {
    pull_requests::open(&call.home, &call.config, &call.file()?)
}

pub fn report(call: &Call) -> Result<Report> {
    #[derive(Deserialize)]
    struct Query {
        night: Option<String>,
    }
    flows::report::read(&call.home, &call.config, call.query::<Query>()?.night.as_deref())
}

pub fn timeline(call: &Call) -> Result<Option<Timeline>> {
    flows::timeline::latest(&call.home)
}

pub fn runs(call: &Call) -> Result<Page> {
    activity::page(&call.home, &call.config, &call.query()?)
}

pub fn mark_read(call: &Call) -> Result<()> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Which {
        id: Option<TaskId>,
    }
    activity::mark_read(&call.home, call.body::<Which>()?.id)
}

pub fn usage(call: &Call) -> Result<UsageView> {
    #[derive(Deserialize)]
    struct Query {
        days: Option<usize>,
    }
    flows::usage::read(&call.home, call.query::<Query>()?.days.unwrap_or(30))
}

pub fn artifacts(call: &Call) -> Result<Json> {
    #[derive(Deserialize)]
    struct Query {
        limit: Option<usize>,
    }
    let all = flows::artifacts::list(&call.home)?;
    let with_address = |artifact: &Artifact| {
        let mut shown = json!(artifact);
        shown["url"] = preview::address(&call.token, artifact).into();
        shown
    };
    let page = all.iter().take(call.query::<Query>()?.limit.unwrap_or(usize::MAX));
    Ok(json!({"artifacts": page.map(with_address).collect::<Vec<_>>(), "total": all.len()}))
}

pub fn delete_artifact(call: &Call) -> Result<Artifact> {
    let artifact = flows::artifacts::find(&call.home, call.segment("id"))?;
    flows::artifacts::delete(&call.home, &artifact).map(|()| artifact)
}
