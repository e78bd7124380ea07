//! Carrying out the requests of a task that has ended.
//!
//! Doing it again after a crash adds nothing twice: a task is then known work, an artifact
//! replaces itself, and a notification's request goes as soon as it is spooled.

use std::collections::HashMap;
use std::path::Path;

use super::intake::{Considered, Intake};
use super::{Proposal, Request, Tally, content_of};
use crate::domain::config::Config;
use crate::domain::event::{Event, Origin};
use crate::domain::outcome::Outcome;
use crate::domain::secrets::Secrets;
use crate::domain::settings::Entry;
use crate::domain::task::{self, Task, TaskId, TaskKind};
use crate::domain::view::Item;
use crate::domain::{follow_up, text};
use crate::error::{Context, Error, ErrorKind, Result};
use crate::queue::tasks::{self, NewTask};
use crate::queue::{artifacts, notify, secrets};
use crate::system::store::{Home, files};

/// Each line reads after the task's id.
#[derive(Default)]
pub struct Applied {
    /// These are in the task's journal too.
    pub notes: Vec<String>,
    pub refusals: Vec<String>,
}

/// Empties the outbox of `item`, unless its attempt is still open.
pub fn apply(home: &Home, config: &Config, item: &Item) -> Result<Applied> {
    let dir = super::folder(home, &item.id);
    let (Ok(found), Ok(parent)) = (dir.symlink_metadata(), &item.resolved) else {
        return Ok(Applied::default());
    };
    let mut journal = home.journal(&item.id)?;
    let Some(outcome) = journal.verdict.as_ref().map(|verdict| verdict.outcome) else {
        return Ok(Applied::default());
    };
    let requests = match found.is_dir() {
        true => super::read(&dir),
        false => Err(Error::usage("the outbox is not a folder")),
    };
    let requests = requests.unwrap_or_else(|error| vec![(dir.clone(), Err(error))]);
    let mut applied = Applied::default();
    if !requests.is_empty() {
        let mut clerk = Clerk {
            id: &item.id,
            intake: Intake::new(home, config, &item.id, parent)?,
            secrets: secrets::known(config, &parent.settings),
            outcome,
            occasion: format!("{} {:?}", item.id.as_str(), journal.ended_at),
            tally: Tally::default(),
            added: 0,
            ids: HashMap::new(),
        };
        for (path, request) in requests {
            match request.and_then(|request| clerk.carry_out(&path, request)) {
                Ok(note) => applied.notes.extend(note),
                Err(error) if error.kind == ErrorKind::DiskFull => return Err(error),
                Err(error) => applied.refusals.push(text::one_line(&error.message, 400)),
            }
        }
    }
    for note in &applied.notes {
        journal.append(Event::Noted { text: format!("it {note}") })?;
    }
    applied.refusals.extend(files::remove(&dir).err().map(|error| error.message));
    Ok(applied)
}

struct Clerk<'a> {
    id: &'a TaskId,
    intake: Intake<'a>,
    secrets: Secrets,
    outcome: Outcome,
    occasion: String,
    tally: Tally,
    added: usize,
    /// The tasks that proposals became, by what the run called them.
    ids: HashMap<String, TaskId>,
}

impl Clerk<'_> {
    fn carry_out(&mut self, path: &Path, request: Request) -> Result<Option<String>> {
        let Intake { home, config, .. } = self.intake;
        match request {
            Request::Add(proposal) => {
                let text = self.secrets.redact(&proposal.text).into_owned();
                let task = Task::parse(&text).context(|| "a task was not added")?;
                let added = self.add(&Proposal { text, ..proposal }, &task);
                added.context(|| format!("“{}” was not added", task.title))
            }
            Request::Notify(mut message) => {
                self.tally.notify()?;
                for words in [&mut message.title, &mut message.message] {
                    *words = self.secrets.redact(words).into_owned();
                }
                notify::post(home, config, &message)?;
                files::remove(path).map(|()| None)
            }
            Request::Publish(label) => {
                let doing = || format!("{} was not published", label.name);
                let content =
                    super::open(&content_of(path), artifacts::MAX_BYTES).context(doing)?;
                self.tally.publish(&content).context(doing)?;
                let kept =
                    artifacts::publish(home, content, &label, Some(self.id), &self.occasion)?;
                Ok(Some(format!(
                    "published “{}”: `cq artifacts open {}`",
                    kept.label.title, kept.id
                )))
            }
        }
    }

    fn add(&mut self, proposal: &Proposal, task: &Task) -> Result<Option<String>> {
        let is_script = self.intake.parent.task.keys.kind == TaskKind::Script;
        let needs_a_look = match self.outcome {
            Outcome::Pass => false,
            Outcome::Review => true,
            Outcome::Fail if is_script => false,
            Outcome::Fail | Outcome::Blocked | Outcome::Canceled | Outcome::Discarded => {
                return Ok(Some(format!(
                    "did not pass, so its follow-up “{}” was dropped",
                    task.title
                )));
            }
        };
        let text = task::with_keys(&proposal.text, &self.real_links(task))?;
        let chosen = proposal.is_id_chosen.then_some(&proposal.id);
        let earlier = self.added;
        self.added += 1;
        let follow_up = match self.intake.consider(&text, chosen)? {
            Considered::New(follow_up) => follow_up,
            Considered::Known(id) => {
                self.ids.insert(proposal.id.as_str().into(), id);
                return Ok(None);
            }
        };
        if let Some(why) = follow_up::cap(self.intake.depth, earlier) {
            return Err(Error::usage(why));
        }
        let is_draft = proposal.is_draft || follow_up.is_draft || needs_a_look;
        let origin = Origin { parent: self.id.clone(), depth: self.intake.depth + 1, firing: None };
        let new = NewTask {
            text: &follow_up.text,
            id: chosen.map(TaskId::as_str),
            is_draft,
            origin: Some(origin),
            ..NewTask::default()
        };
        let id = tasks::add(self.intake.home, &mut self.intake.config.clone(), new)?.file.id;
        self.intake.accept(&follow_up, &id)?;
        let mut note = format!("{} `{id}`", if is_draft { "drafted" } else { "queued" });
        if !follow_up.narrowed.is_empty() {
            note += &format!(", held to its own `{}`", follow_up.narrowed.join("`, `"));
        }
        self.ids.insert(proposal.id.as_str().into(), id);
        Ok(Some(note))
    }

    /// `after` and `inputs` again, where a proposal did not get the id that the run expected.
    fn real_links(&self, task: &Task) -> Vec<Entry> {
        let relink = |(key, names): (&str, &Vec<String>)| {
            let real = |name: &String| {
                self.ids.get(name).cloned().map_or_else(|| name.clone(), Into::into)
            };
            let ids: Vec<String> = names.iter().map(real).collect();
            (ids != *names).then(|| Entry::list(key, ids))
        };
        [("after", &task.keys.after), ("inputs", &task.keys.inputs)]
            .into_iter()
            .filter_map(relink)
            .collect()
    }
}
