//! What the nights left: results and what is done with them, logs, usage and artifacts.

use serde::Deserialize;
use serde_json::{Value as Json, json};

use crate::changes::settle::{self, Scope};
use crate::changes::standing::Standings;
use crate::commands::check::Checker;
use crate::commands::land::undo::{self, Undone};
use crate::commands::land::{self, Landing, Selection};
use crate::commands::pull_requests;
use crate::commands::{chat, command_line, send_back};
use crate::domain::event::{PullRequest, Retry};
use crate::domain::task::{State, TaskId, TaskKind};
use crate::domain::text;
use crate::domain::view::TaskView;
use crate::domain::view::diff::Diff;
use crate::domain::view::report::Report;
use crate::error::{Error, ErrorKind, Result};
use crate::queue::artifacts;
use crate::queue::artifacts::Artifact;
use crate::views::activity::{self, RunsPage, Seen};
use crate::views::logs::{Form, LogFile};
use crate::views::timeline::Timeline;
use crate::views::usage::UsageView;
use crate::views::{self, review};

use crate::web::call::Call;
use crate::web::preview;
use crate::web::prose::Prose;

pub fn detail(call: &Call) -> Result<Json> {
    let file = call.file()?;
    let (task, history) = (call.view(&file)?, call.home.history(&file.id)?);
    let read = if task.kind == TaskKind::Script { Prose::verbatim } else { Prose::read };
    let can_chat = !matches!(task.state, State::Doing | State::Landed)
        && chat::has_conversation(&call.config, &history);
    Ok(json!({
        "text": file.text().map_or_else(|problem| problem.to_string(), |text| text::abridge(&text, 200_000)),
        "hand_over": task.summary.as_deref().map(read),
        "chat": can_chat.then(|| format!("cq chat {}{}", file.id.argument(), command_line::home_option(&call.home))),
        "unread": Seen::read(&call.home)?.lacks(&task),
        "task": task,
    }))
}

pub fn diff(call: &Call) -> Result<Diff> {
    review::diff(&call.home, &call.config, &call.file()?)
}

pub fn logs(call: &Call) -> Result<Vec<LogFile>> {
    views::logs::list(&call.home, &call.file()?.id)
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
    #[derive(Deserialize)]
    struct Asked {
        #[serde(default)]
        allow_secret: bool,
    }
    let Asked { allow_secret } = call.body()?;
    let selection = Selection::Named { ids: vec![call.file()?.id], allow_secret };
    call.unattended(|context| land::land(context, &call.config, &selection))
}

pub fn land_all(call: &Call) -> Result<Landing> {
    call.unattended(|context| land::land(context, &call.config, &Selection::All))
}

pub fn undo(call: &Call) -> Result<Undone> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Which {
        id: String,
    }
    undo::undo(&call.home, &call.config, Some(&call.body::<Which>()?.id))
}

pub fn check(call: &Call) -> Result<TaskView> {
    let file = call.file()?;
    call.view(&call.unattended(|context| Checker::new(context, &call.config).check_file(&file))?)
}

/// Moves every finished task to where it belongs, and gives those that have landed.
pub fn notice_merges(call: &Call) -> Result<Vec<TaskId>> {
    let settled = settle::all(&mut Standings::new(&call.home, &call.config), Scope::WithoutFailed)?;
    Ok(settled.into_iter().filter(|task| task.state == State::Landed).map(|task| task.id).collect())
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
    call.view(&send_back::retry(&call.home, &call.config, &call.file()?, Retry { note, fresh })?)
}

pub fn discard(call: &Call) -> Result<TaskView> {
    call.view(&send_back::discard(&call.home, &call.config, &call.file()?)?)
}

pub fn pull_request(call: &Call) -> Result<PullRequest> {
    let file = call.file()?;
    call.unattended(|context| pull_requests::open(context, &call.config, &file))
}

pub fn report(call: &Call) -> Result<Report> {
    #[derive(Deserialize)]
    struct Query {
        night: Option<String>,
    }
    views::report::read(&call.home, &call.config, call.query::<Query>()?.night.as_deref())
}

pub fn timeline(call: &Call) -> Result<Option<Timeline>> {
    views::timeline::latest(&call.home, &call.config)
}

pub fn runs(call: &Call) -> Result<RunsPage> {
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
    views::usage::read(&call.home, call.query::<Query>()?.days.unwrap_or(30))
}

pub fn artifacts(call: &Call) -> Result<Json> {
    #[derive(Deserialize)]
    struct Query {
        limit: Option<usize>,
    }
    let all = artifacts::list(&call.home)?;
    let with_address = |artifact: &Artifact| {
        let mut shown = json!(artifact);
        shown["url"] = preview::address(&call.token, artifact).into();
        shown
    };
    let page = all.iter().take(call.query::<Query>()?.limit.unwrap_or(usize::MAX));
    Ok(json!({"artifacts": page.map(with_address).collect::<Vec<_>>(), "total": all.len()}))
}

pub fn delete_artifact(call: &Call) -> Result<Artifact> {
    let artifact = artifacts::find(&call.home, call.segment("id"))?;
    artifacts::delete(&call.home, &artifact).map(|()| artifact)
}
