//! The queue's folders. A task is in exactly one, and moves by a rename that replaces nothing.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::ErrorKind as IoKind;
use std::path::{Path, PathBuf};

use super::{Home, Lock, cache, durable, files};
use crate::domain::event::Event;
use crate::domain::settings::{Problem, nearest};
use crate::domain::task::{State, TaskId};
use crate::domain::text;
use crate::error::{Context, Error, ErrorKind, Result};

/// The most tasks that one unfinished folder may hold.
pub const MAX_UNFINISHED: usize = 50_000;
const COUNTER: &str = "last-number.json";

/// Where two files share an id, the one in the earlier folder is the task.
const PRECEDENCE: [State; 7] = [
    State::Doing,
    State::Done,
    State::Draft,
    State::Recurring,
    State::Todo,
    State::Failed,
    State::Landed,
];

#[derive(Debug, Clone, PartialEq)]
pub struct QueueFile {
    pub id: TaskId,
    pub state: State,
    pub path: PathBuf,
}

#[derive(Default)]
pub struct Listing {
    /// Unsorted.
    pub tasks: Vec<QueueFile>,
    /// Files that may have been meant as tasks, but are not Markdown.
    pub strangers: Vec<PathBuf>,
}

impl QueueFile {
    /// Fails as [`ErrorKind::Outdated`] if the task is no longer in this folder.
    pub fn refuse_moved(&self) -> Result<()> {
        if self.path.exists() {
            return Ok(());
        }
        let message = format!("{} has just left {}/", self.id, self.state);
        Err(Error::new(ErrorKind::Outdated, message)
            .hint(format!("cq show {}", self.id.argument())))
    }

    pub fn text(&self) -> Result<String, Problem> {
        // Opening a pipe would wait for ever.
        if !self.path.is_file() {
            return Err("it is not a file".to_owned().into());
        }
        let file = File::open(&self.path).map_err(|error| format!("it cannot be read: {error}"))?;
        Ok(files::read_task(file).map_err(|error| error.message)?)
    }
}

impl Home {
    pub fn folder(&self, state: State) -> PathBuf {
        self.root.join("queue").join(state.word())
    }

    pub fn task_file(&self, state: State, id: &TaskId) -> QueueFile {
        QueueFile {
            id: id.clone(),
            state,
            path: self.folder(state).join(format!("{}.md", id.as_str())),
        }
    }

    pub fn list(&self, state: State) -> Result<Listing> {
        let dir = self.folder(state);
        let mut listing = Listing::default();
        let entries = match fs::read_dir(&dir) {
            Err(error) if error.kind() == IoKind::NotFound => return Ok(listing),
            entries => entries.context(|| format!("cannot list {}", dir.display()))?,
        };
        for entry in entries {
            let name = entry?.file_name();
            let spelt = name.to_string_lossy();
            let (stem, extension) = spelt.rsplit_once('.').unwrap_or((&spelt, ""));
            let is_one_of =
                |known: &[&str]| known.iter().any(|known| extension.eq_ignore_ascii_case(known));
            // Editors' backups, locks and swap files fail one test or the other.
            match TaskId::new(stem) {
                Ok(_) if stem.starts_with("~$") => {}
                Ok(id) if is_one_of(&["md", "markdown"]) => {
                    listing.tasks.push(QueueFile { id, state, path: dir.join(&name) })
                }
                Ok(_) if is_one_of(&["txt", "rtf", "docx", ""]) => {
                    listing.strangers.push(dir.join(&name))
                }
                Ok(_) | Err(_) => {}
            }
            if listing.tasks.len() > MAX_UNFINISHED && !state.is_finished() {
                return Err(Error::usage(format!(
                    "{} is over the limit of {MAX_UNFINISHED} tasks",
                    dir.display()
                )));
            }
        }
        Ok(listing)
    }

    /// How many tasks a finished folder holds, or `most` if more.
    pub fn count(&self, state: State, most: usize) -> usize {
        let is_task = |entry: &fs::DirEntry| {
            entry.path().extension().is_some_and(|extension| extension == "md")
        };
        fs::read_dir(self.folder(state))
            .into_iter()
            .flatten()
            .flatten()
            .filter(is_task)
            .take(most)
            .count()
    }

    /// The task with exactly this id, without listing the finished ones, which cq itself named.
    pub fn locate(&self, id: &TaskId) -> Result<Option<QueueFile>> {
        let mut as_named = PRECEDENCE.iter().map(|state| self.task_file(*state, id));
        if let Some(file) = as_named.find(|file| file.path.exists()) {
            return Ok(Some(file));
        }
        for state in State::UNFINISHED {
            if let Some(file) = self.list(state)?.tasks.into_iter().find(|file| file.id == *id) {
                return Ok(Some(file));
            }
        }
        Ok(None)
    }

    /// Every task, by id.
    pub fn all_tasks(&self) -> Result<HashMap<TaskId, QueueFile>> {
        let mut all = HashMap::new();
        for state in PRECEDENCE.into_iter().rev() {
            all.extend(self.list(state)?.tasks.into_iter().map(|file| (file.id.clone(), file)));
        }
        Ok(all)
    }

    /// The task that a user means by `name`: its id, its file's name, or an unambiguous start.
    pub fn find(&self, name: &str) -> Result<QueueFile> {
        let exact = TaskId::new(name).ok().map(|id| self.locate(&id)).transpose()?.flatten();
        match exact {
            Some(file) => Ok(file),
            None => Self::find_among(name, &self.all_tasks()?).cloned(),
        }
    }

    pub fn find_among<'a>(
        name: &str,
        all: &'a HashMap<TaskId, QueueFile>,
    ) -> Result<&'a QueueFile> {
        let stem = name.strip_suffix(".md").or(name.strip_suffix(".MD")).unwrap_or(name);
        let stem = stem.strip_prefix("auto/").unwrap_or(stem);
        if let Some(file) = TaskId::new(stem).ok().and_then(|id| all.get(&id)) {
            return Ok(file);
        }
        let starts = |id: &TaskId| {
            id.as_str().get(..stem.len()).is_some_and(|start| start.eq_ignore_ascii_case(stem))
        };
        let number = stem.parse::<u64>().ok();
        let tests: [&dyn Fn(&TaskId) -> bool; 2] =
            [&|id| number.is_some() && id.number() == number, &starts];
        let matching = |test: &&dyn Fn(&TaskId) -> bool| {
            all.values().filter(|file| test(&file.id)).collect::<Vec<_>>()
        };
        let mut found = tests
            .iter()
            .map(matching)
            .find(|found| !found.is_empty() && !stem.is_empty())
            .unwrap_or_default();
        found.sort_by(|a, b| a.id.cmp(&b.id));
        let name = text::one_line(name, 100);
        match found.as_slice() {
            [only] => Ok(only),
            // A recurring task's copies all start as it does.
            [first, rest @ ..]
                if first.state == State::Recurring
                    && rest.iter().all(|copy| copy.id.as_str().starts_with(first.id.as_str())) =>
            {
                Ok(first)
            }
            [] => {
                let near = nearest(stem, all.keys().take(2000).map(TaskId::as_str))
                    .map(|id| format!("did you mean {id}? "));
                let hint = format!("{}`cq list --all` names them", near.unwrap_or_default());
                Err(Error::new(ErrorKind::NotFound, format!("no task is called `{name}`"))
                    .hint(hint))
            }
            several => {
                let ids: Vec<String> =
                    several.iter().take(6).map(|file| file.id.to_string()).collect();
                Err(Error::usage(format!(
                    "`{name}` could mean any of {} tasks: {}",
                    several.len(),
                    ids.join(", ")
                )))
            }
        }
    }

    /// Whether any task, present or past, has had this id.
    pub fn is_taken(&self, id: &TaskId) -> Result<bool> {
        let is_retired = || self.retired().map(|ids| ids.contains(id));
        Ok(self.task_logs(id).exists() || self.locate(id)?.is_some() || is_retired()?)
    }

    fn retired(&self) -> Result<Vec<TaskId>> {
        Ok(cache::read(&self.state("retired.json"))?.unwrap_or_default())
    }

    /// Keeps these ids taken after their tasks have gone.
    pub fn retire(&self, ids: &[&TaskId]) -> Result<()> {
        let _editing = self.lock("queue")?;
        let mut retired = self.retired()?;
        retired.extend(ids.iter().copied().cloned());
        let counter = self.state(COUNTER);
        let in_use = self.all_tasks()?.keys().filter_map(TaskId::number).max();
        let last =
            retired.iter().filter_map(TaskId::number).chain(in_use).chain(cache::read(&counter)?);
        cache::write(&counter, &last.max().unwrap_or(0))?;
        durable::write(&self.state("retired.json"), &retired)
    }

    /// The highest number that has been given out or is queued.
    pub fn last_number(&self) -> Result<u64> {
        let last = cache::read::<u64>(&self.state(COUNTER))?;
        let mut number = last.unwrap_or(0);
        for state in State::ALL.iter().filter(|state| last.is_none() || !state.is_finished()) {
            number = self
                .list(*state)?
                .tasks
                .iter()
                .filter_map(|file| file.id.number())
                .fold(number, u64::max);
        }
        Ok(number)
    }

    /// A numbered id that has never been given out, and sorts behind the queued ones.
    pub fn allot_id(&self, title: &str) -> Result<TaskId> {
        let _editing = self.lock("queue")?;
        let mut number = self.last_number()?;
        let id = loop {
            number += 1;
            let id = TaskId::numbered(number, title);
            if !self.task_logs(&id).exists()
                && State::FINISHED.iter().all(|state| !self.task_file(*state, &id).path.exists())
            {
                break id;
            }
        };
        cache::write(&self.state(COUNTER), &number)?;
        Ok(id)
    }

    pub fn create_task(&self, state: State, id: &TaskId, text: &str) -> Result<QueueFile> {
        let file = self.task_file(state, id);
        if files::create(&file.path, text.as_bytes())? {
            Ok(file)
        } else {
            Err(Error::usage(format!("{id} already exists")))
        }
    }

    /// Waits until no other command or engine is moving a task.
    pub fn lock_moves(&self) -> Result<Moves<'_>> {
        Ok(Moves { home: self, _lock: self.lock("moves")? })
    }

    /// [`Moves::transition`], for a caller with only one move to make.
    pub fn transition(&self, file: &QueueFile, event: Event, to: State) -> Result<QueueFile> {
        self.lock_moves()?.transition(file, event, to)
    }

    /// [`Moves::shift`], for a caller with only one move to make.
    pub fn shift(&self, file: &QueueFile, to: State) -> Result<QueueFile> {
        self.lock_moves()?.shift(file, to)
    }

    /// Keeps a second file with a task's id: as a draft if it is yet to run, else among the logs.
    fn set_aside(&self, file: &QueueFile) -> Result<()> {
        if file.state.is_finished() {
            return self.put_away(file).map(drop);
        }
        let copy = file.id.suffixed(&format!("copy-{}", super::stamp(chrono::Utc::now())));
        rename(&file.path, &self.task_file(State::Draft, &copy).path)
    }

    /// Takes a task out of the queue, keeping its text among its logs.
    pub fn put_away(&self, file: &QueueFile) -> Result<PathBuf> {
        let logs = self.task_logs(&file.id);
        let kept = (1..)
            .map(|n| logs.join(format!("removed-{n}.md")))
            .find(|path| !path.exists())
            .expect("numbers do not run out");
        rename(&file.path, &kept).map(|()| kept)
    }

    /// The lines of `queue/order`: ids that go first.
    pub fn order(&self) -> Result<Vec<String>> {
        // A slip in this file must not cost the night.
        let bytes = files::read(&self.root.join("queue/order"))?.unwrap_or_default();
        let text = encoding_rs::UTF_8.decode(&bytes).0.replace('\r', "\n");
        Ok(text
            .lines()
            .map(str::trim)
            .filter(|line| !line.is_empty() && !line.starts_with('#'))
            .map(Into::into)
            .collect())
    }

    pub fn set_order(&self, ids: &[TaskId]) -> Result<()> {
        let lines: String = ids.iter().map(|id| format!("{}\n", id.as_str())).collect();
        files::save(&self.root.join("queue/order"), lines.as_bytes())
    }
}

/// The one door between folders. While it is held, no other cq moves a task, so what the holder
/// reads of a task's folder and journal stays true.
pub struct Moves<'a> {
    home: &'a Home,
    _lock: Lock,
}

impl Moves<'_> {
    /// Journals the event first, so that the next start can finish a move that a crash
    /// interrupted. Journals nothing if the task is no longer where the caller saw it.
    pub fn transition(&self, file: &QueueFile, event: Event, to: State) -> Result<QueueFile> {
        file.refuse_moved()?;
        let mut journal = self.home.journal(&file.id)?;
        match event {
            // A start that a power cut loses is simply made again.
            Event::Started(_) => journal.append(event)?,
            _ => journal.commit(event)?,
        }
        self.shift(file, to)
    }

    /// Moves a task without journaling, as the user might by hand.
    pub fn shift(&self, file: &QueueFile, to: State) -> Result<QueueFile> {
        let moved = self.home.task_file(to, &file.id);
        if moved.path == file.path {
            return Ok(moved);
        }
        file.refuse_moved()?;
        if moved.path.exists() {
            self.home.set_aside(&moved)?;
        }
        rename(&file.path, &moved.path)?;
        Ok(moved)
    }
}

fn rename(from: &Path, to: &Path) -> Result<()> {
    files::create_dir(to.parent().expect("tasks are in folders"))?;
    fs::rename(from, to).context(|| format!("cannot move {} to {}", from.display(), to.display()))
}
