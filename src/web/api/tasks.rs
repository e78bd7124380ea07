//! The queue: adding, editing, ordering and starting tasks.

use serde::Deserialize;
use serde_json::{Map, Value as Json, json};

use crate::changes::standing::Standings;
use crate::commands::cancel;
use crate::commands::import::{self, Exported, Imported, Target};
use crate::commands::plan;
use crate::domain::settings::Entry;
use crate::domain::task::{self, State, Task, TaskId};
use crate::domain::view::TaskView;
use crate::error::{Error, Result};
use crate::queue::client::{self, Request};
use crate::queue::tasks::{self, NewTask, Position};
use crate::system::host;
use crate::views;
use crate::web::call::Call;

/// The keys that have a field of their own in the page's form.
const FIELDS: [&str; 7] = ["project", "kind", "provider", "group", "after", "at", "cron"];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    text: Option<String>,
    #[serde(default)]
    keys: Map<String, Json>,
    id: Option<TaskId>,
    #[serde(default)]
    draft: bool,
}

pub fn list(call: &Call) -> Result<Vec<TaskView>> {
    #[derive(Deserialize)]
    struct Query {
        #[serde(default)]
        all: bool,
    }
    let mut tasks = views::tasks::overview(&call.home, &call.config)?.tasks();
    if call.query::<Query>()?.all {
        tasks.extend(views::tasks::finished(
            &mut Standings::new(&call.home, &call.config),
            &State::FINISHED,
        )?);
    }
    Ok(tasks)
}

pub fn add(call: &Call) -> Result<TaskView> {
    let Written { text, keys, id, draft } = call.body()?;
    let new = NewTask {
        text: &text.unwrap_or_default(),
        keys: Entry::from_json(&keys),
        id: id.as_ref().map(TaskId::as_str),
        is_draft: draft,
        ..NewTask::default()
    };
    call.view(&tasks::add(&call.home, &mut call.config.clone(), new)?.file)
}

pub fn edit(call: &Call) -> Result<TaskView> {
    let (Written { text, keys, .. }, file) = (call.body()?, call.file()?);
    let text = task::with_keys(&text.map_or_else(|| file.text(), Ok)?, &Entry::from_json(&keys))?;
    call.view(&tasks::rewrite(&call.home, &call.config, &file, &text)?)
}

/// What saving this text would come to; nothing is saved.
pub fn check(call: &Call) -> Result<Json> {
    let Written { text, keys, id, .. } = call.body()?;
    let text = task::with_keys(&text.unwrap_or_default(), &Entry::from_json(&keys))?;
    let (text, task) = tasks::check(&call.home, &call.config, id.as_ref(), &text)?;
    let firings =
        task.keys.cron.iter().flat_map(|cron| cron.upcoming(chrono::Utc::now(), host::zone()));
    Ok(json!({
        "title": task.title,
        "next_firings": firings.take(3).collect::<Vec<_>>(),
        "doubts": plan::lint_text(&call.config, &text)?,
    }))
}

/// A task's text in the pieces of the form. One that cannot be read is all body.
pub fn source(call: &Call) -> Result<Json> {
    let text = call.file()?.text()?;
    let Ok(Task { keys, .. }) = Task::parse(&text) else {
        return Ok(json!({"body": text, "front": "", "keys": {}}));
    };
    let mut written = task::split(&text)?.entries()?;
    written.retain(|entry| FIELDS.contains(&entry.name().as_str()));
    let shown = |entry: &Entry| match entry.name().as_str() {
        "after" => json!(keys.after.join(", ")),
        "at" => json!(keys.at.as_ref().map(|at| at.instant(host::zone()))),
        _ => json!(entry.value.text().ok()),
    };
    let fields: Map<_, _> = written.iter().map(|entry| (entry.name(), shown(entry))).collect();
    let rest = task::with_keys(&text, &FIELDS.map(|key| Entry::text(key, "")))?;
    let rest = task::split(&rest)?;
    Ok(json!({"body": rest.body, "front": rest.yaml, "keys": fields}))
}

pub fn remove(call: &Call) -> Result<TaskView> {
    let file = call.file()?;
    let task = call.view(&file)?;
    tasks::remove(&call.home, &file).map(|_| task)
}

pub fn approve(call: &Call) -> Result<TaskView> {
    call.view(&tasks::approve(&call.home, &call.config, &call.file()?)?)
}

pub fn reorder(call: &Call) -> Result<TaskView> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Place {
        before: Option<TaskId>,
        behind: Option<TaskId>,
        #[serde(default)]
        last: bool,
    }
    let (place, file) = (call.body::<Place>()?, call.file()?);
    let position = match (&place.before, &place.behind, place.last) {
        (None, None, false) => Position::First,
        (None, None, true) => Position::Last,
        (Some(other), None, false) => Position::Before(other),
        (None, Some(other), false) => Position::After(other),
        _ => return Err(Error::usage("give only one of `before`, `behind` and `last`")),
    };
    tasks::reorder(&call.home, &call.config, &file.id, &position)?;
    call.view(&file)
}

pub fn run(call: &Call) -> Result<Json> {
    let (request, id) = Request::run(&call.home, &call.file()?)?;
    client::submit(&call.home, &request).map(|()| json!({"id": id}))
}

pub fn cancel(call: &Call) -> Result<TaskView> {
    call.view(&cancel::cancel(&call.home, &call.config, &call.file()?)?)
}

/// The body is the file itself.
pub fn import(call: &Call) -> Result<Imported> {
    #[derive(Deserialize)]
    struct Query {
        name: Option<String>,
        project: Option<String>,
    }
    let Query { name, project } = call.query()?;
    let target = Target { project: project.as_deref(), cwd: None };
    let name = name.as_deref().unwrap_or("the file");
    import::from_reader(&call.home, &call.config, name, &call.bytes[..], target)
}

pub fn export(call: &Call) -> Result<Json> {
    let Exported { file_name, bytes, notes } =
        import::export(&call.home, &call.config, &call.file()?)?;
    Ok(json!({"file_name": file_name, "bytes": bytes, "notes": notes}))
}
