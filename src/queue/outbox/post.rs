//! `cq add`, `cq notify` and `cq publish` inside a run. Nothing here writes outside the outbox.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::intake::{Considered, Intake};
use super::{MAX_REQUEST_BYTES, Proposal, Request, Tally, content_of};
use crate::domain::channel::Message;
use crate::domain::config::Config;
use crate::domain::follow_up;
use crate::domain::settings::Entry;
use crate::domain::task::{self, State, Task, TaskId};
use crate::error::{Context, Error, Result};
use crate::queue::artifacts::{self, Label};
use crate::queue::board;
use crate::queue::tasks::NewTask;
use crate::system::store::{Home, files};

pub struct Outbox<'a> {
    home: &'a Home,
    task: TaskId,
    dir: PathBuf,
}

#[derive(Debug, Serialize)]
pub struct Proposed {
    /// Good for `--after` and `--inputs` in this run. Its number may yet change.
    pub id: TaskId,
    pub title: String,
    /// Where it will go; `None` if it is known work, and so is not added again.
    pub state: Option<State>,
}

impl<'a> Outbox<'a> {
    /// The outbox of the run that this process is in, if that is a run of `home`.
    pub fn of_run(home: &'a Home) -> Option<Self> {
        let task = TaskId::new(&std::env::var("CQ_TASK").ok()?).ok()?;
        let dir = super::folder(home, &task);
        (dir == Path::new(&std::env::var_os("CQ_OUTBOX")?)).then_some(Self { home, task, dir })
    }

    pub fn add(&self, config: &Config, new: &NewTask<'_>) -> Result<Proposed> {
        let parent = board::load(self.home, config, &self.home.find(self.task.as_str())?)?;
        let parent = parent.resolved.context(|| format!("the running task, {}", self.task))?;
        let mut intake = Intake::new(self.home, config, &self.task, &parent)?;
        let mut earlier = Vec::new();
        for (_, request) in self.pending()? {
            let Request::Add(proposal) = request else { continue };
            if let Ok(follow_up) = follow_up::derive(config, &parent, &proposal.text) {
                intake.accept(&follow_up, &proposal.id)?;
            }
            earlier.push(proposal.id);
        }

        let text = self.with_whole_links(&task::with_keys(new.text, &new.keys)?, &earlier)?;
        let (title, chosen) = (Task::parse(&text)?.title, new.chosen_id()?);
        let follow_up = match (intake.consider(&text, chosen.as_ref())?, &chosen) {
            (Considered::Known(id), _) => return Ok(Proposed { id, title, state: None }),
            (_, Some(id)) if earlier.contains(id) => {
                return Ok(Proposed { id: id.clone(), title, state: None });
            }
            (Considered::New(follow_up), _) => follow_up,
        };
        let is_id_chosen = chosen.is_some();
        let id = match chosen {
            Some(id) => id,
            None => {
                let last = earlier.iter().filter_map(TaskId::number).max().unwrap_or(0);
                TaskId::numbered(self.home.last_number()?.max(last) + 1, &title)
            }
        };
        let proposal = Proposal { id: id.clone(), is_id_chosen, text, is_draft: new.is_draft };
        let capped = |earlier| follow_up::cap(intake.depth, earlier);
        // The first one too many is left for the engine to refuse, so that the report tells of it.
        if earlier.len().checked_sub(1).and_then(capped).is_none() {
            self.post(&self.new_file(), &Request::Add(proposal))?;
        }
        if let Some(why) = capped(earlier.len()) {
            return Err(Error::usage(why).hint("name the rest in your result"));
        }
        let state = if new.is_draft || follow_up.is_draft { State::Draft } else { State::Todo };
        Ok(Proposed { id, title, state: Some(state) })
    }

    /// Spells out the ids in `after` and `inputs`, which may name this run's earlier proposals.
    fn with_whole_links(&self, text: &str, earlier: &[TaskId]) -> Result<String> {
        let keys = Task::parse(text)?.keys;
        if keys.after.is_empty() && keys.inputs.is_empty() {
            return Ok(text.to_owned());
        }
        let mut all = self.home.all_tasks()?;
        all.extend(earlier.iter().map(|id| (id.clone(), self.home.task_file(State::Draft, id))));
        let mut links = Vec::new();
        for (key, names) in [("after", keys.after), ("inputs", keys.inputs)] {
            let find = |name: &String| Ok(Home::find_among(name, &all)?.id.as_str());
            let ids: Vec<&str> =
                names.iter().map(find).collect::<Result<_>>().context(|| format!("`{key}`"))?;
            links.extend((ids != names).then(|| Entry::list(key, ids)));
        }
        Ok(task::with_keys(text, &links)?)
    }

    pub fn notify(&self, message: &Message) -> Result<()> {
        let request = Request::Notify(message.plain());
        let (path, mut tally) = self.place_for(|earlier| *earlier == request)?;
        tally.notify()?;
        self.post(&path, &request)
    }

    /// Copies the content now, since the run's folder will not last.
    pub fn publish(&self, content: File, label: &Label) -> Result<()> {
        let (path, mut tally) = self.place_for(|earlier| {
            matches!(earlier, Request::Publish(old) if (&old.name, &old.title) == (&label.name, &label.title))
        })?;
        tally.publish(&content)?;
        files::save_from(&content_of(&path), content.take(artifacts::MAX_BYTES))?;
        self.post(&path, &Request::Publish(label.clone()))
    }

    /// The file of the request that a new one repeats, or else a new file; and what the rest use.
    fn place_for(&self, repeats: impl Fn(&Request) -> bool) -> Result<(PathBuf, Tally)> {
        let (mut place, mut tally) = (self.new_file(), Tally::default());
        for (path, request) in self.pending()? {
            match request {
                _ if repeats(&request) => place = path,
                Request::Add(_) => {}
                Request::Notify(_) => tally.notify()?,
                Request::Publish(_) => tally.publish(&File::open(content_of(&path))?)?,
            }
        }
        Ok((place, tally))
    }

    /// What cannot be read is left for the engine to report.
    fn pending(&self) -> Result<impl Iterator<Item = (PathBuf, Request)>> {
        let requests = super::read(&self.dir)?.into_iter();
        Ok(requests.filter_map(|(path, request)| Some((path, request.ok()?))))
    }

    fn new_file(&self) -> PathBuf {
        let now = chrono::Utc::now().timestamp_micros();
        self.dir.join(format!("{now}-{}.json", std::process::id()))
    }

    fn post(&self, path: &Path, request: &Request) -> Result<()> {
        let bytes = serde_json::to_vec(request)?;
        if bytes.len() as u64 > MAX_REQUEST_BYTES {
            let limit = MAX_REQUEST_BYTES >> 10;
            return Err(Error::usage(format!("the text is over the limit of {limit} KiB")));
        }
        files::save(path, &bytes)
    }
}
