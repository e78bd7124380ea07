//! Writing a parcel into the home: its projects, then its drafts, then their links.

use std::collections::HashMap;
use std::path::PathBuf;

use super::{Import, Imported, no_project};
use crate::domain::import::{Draft, MAX_DRAFTS, Parcel, Project};
use crate::domain::settings::{Entry, Table};
use crate::domain::task::{State, TaskId};
use crate::domain::text;
use crate::error::{Context, Error, ErrorKind, Result};
use crate::queue::projects;
use crate::queue::tasks::{self, NewTask};
use crate::system::git::Repo;
use crate::system::store::{QueueFile, durable, files};
use crate::views;

/// Where a task runs.
#[derive(Clone)]
enum Destination {
    Project(String),
    /// A folder that is no repository, or none at all: an `answer` can still run there.
    Folder(Option<String>),
}

enum Written {
    /// With the file that marks it as not yet linked.
    New(QueueFile, PathBuf),
    Before(TaskId),
}

impl Import<'_> {
    pub(super) fn unpack(mut self, parcel: Parcel) -> Result<Imported> {
        let Parcel { mut drafts, projects, night, notes } = parcel;
        if drafts.len() > MAX_DRAFTS {
            return Err(Error::usage(format!("that is over the limit of {MAX_DRAFTS} tasks"))
                .hint("import them in parts"));
        }
        let _importing = self.home.lock("import")?;
        notes.iter().for_each(|note| self.note(note));
        let mut places = Vec::new();
        for project in projects {
            places.push((self.find_or_register(&project)?, project));
        }
        night.iter().try_for_each(|entry| self.set_night(entry))?;

        let (mut ids, mut added, mut refusal) = (HashMap::new(), Vec::new(), None);
        for draft in &mut drafts {
            let id = match self.place(draft, &places).and_then(|place| self.write(draft, place)) {
                Ok(Written::Before(id)) => {
                    self.done.already.push(id.clone());
                    id
                }
                Ok(Written::New(file, unlinked)) => {
                    draft.notes.iter().for_each(|note| self.note(&format!("{}: {note}", file.id)));
                    added.push((file.clone(), draft.after.clone(), unlinked));
                    file.id
                }
                Err(error) if error.kind == ErrorKind::Usage => {
                    self.note(&format!("{}: not imported: {}", draft.label, error.with_remedy()));
                    refusal.get_or_insert(Err(error).context(|| &draft.label));
                    continue;
                }
                Err(error) => return Err(error),
            };
            ids.extend(draft.name.clone().map(|name| (name, id)));
        }
        if let Some(refusal) = refusal.filter(|_| added.is_empty() && self.done.already.is_empty())
        {
            return refusal;
        }
        for (file, after, unlinked) in added {
            self.link(&file, &after, &ids);
            files::remove(&unlinked)?;
            self.done.tasks.push(views::tasks::one(self.home, &self.config, &file)?);
        }
        Ok(self.done)
    }

    /// Registers a project that is new. One that cq has keeps all its settings.
    fn find_or_register(&mut self, project: &Project) -> Result<Option<Destination>> {
        let path = project.path.as_deref().map(files::expand);
        let Some(path) = path.filter(|path| path.is_absolute() && path.is_dir()) else {
            let written = project.path.as_deref().unwrap_or("none is named");
            let name = format!("the project {}", project.name);
            self.note(&format!(
                "left out: {}, as its folder is not here: {written}",
                name.trim_end()
            ));
            return Ok(None);
        };
        let Some(repo) = Repo::containing(&path)? else {
            return Ok(Some(Destination::Folder(project.path.clone())));
        };
        let is_free = |name: &&String| !name.is_empty() && self.config.project(name).is_err();
        let aliases: Vec<&String> = project.aliases.iter().filter(is_free).collect();
        let mut entries = project.settings.clone();
        let Some(known) = projects::find(&self.config, &repo).cloned() else {
            let name = Some(slug::slugify(&project.name)).filter(|name| is_free(&name));
            entries.extend((!aliases.is_empty()).then(|| Entry::list("aliases", aliases)));
            return Ok(Some(Destination::Project(self.register(
                &repo,
                name.as_deref(),
                &entries,
            )?)));
        };
        let differs = |entry: &&Entry| {
            let mut changed = known.settings.clone();
            changed.try_set(entry).is_ok() && changed != known.settings
        };
        let mut kept: Vec<&str> =
            entries.iter().filter(differs).map(|it| it.key.as_str()).collect();
        kept.extend(aliases.first().map(|_| "aliases"));
        if !kept.is_empty() {
            let (name, kept) = (&known.name, kept.join("`, `"));
            self.note(&format!(
                "left out: `{kept}`, as {name} is registered already; `cq config set` changes them"
            ));
        }
        Ok(Some(Destination::Project(known.name)))
    }

    fn set_night(&mut self, entry: &Entry) -> Result<()> {
        let mut night = self.config.night.clone();
        match night.try_set(entry) {
            Err(problem) => self.note(&format!("left out: {problem}")),
            Ok(_) if night == self.config.night => {}
            Ok(_) => {
                let mut is_set = false;
                self.config = self.home.edit_config(|draft| {
                    let table = draft.document().get("night");
                    is_set = table.is_some_and(|table| table.get(&entry.key).is_some());
                    if !is_set {
                        draft.set(&["night", &entry.key], &entry.value)?;
                    }
                    Ok(())
                })?;
                let (key, value) = (&entry.key, entry.value.text().unwrap_or_default());
                self.note(&match is_set {
                    true => format!("left out: `night.{key} = {value}`, as you have set your own"),
                    false => format!("`night.{key}` is now {value}, for all projects"),
                });
            }
        }
        Ok(())
    }

    fn place(
        &mut self,
        draft: &Draft,
        places: &[(Option<Destination>, Project)],
    ) -> Result<Destination> {
        let name = draft.project.as_deref();
        let described = places.iter().find(|(_, it)| name.is_some_and(|name| it.answers_to(name)));
        if let Some((Some(place), _)) = described {
            return Ok(place.clone());
        }
        if let Some(Ok(project)) = name.map(|name| self.config.project(name)) {
            return Ok(Destination::Project(project.name.clone()));
        }
        // A task that was meant for one project is put in another only when the user says so.
        if name.is_some() && self.target.project.is_none() {
            return Err(Error::usage("its project is not on this machine")
                .hint("name another with --project"));
        }
        match self.own_project()? {
            Some(project) => Ok(Destination::Project(project)),
            None if draft.has("kind") => Ok(Destination::Folder(None)),
            None => Err(no_project()),
        }
    }

    fn write(&mut self, draft: &mut Draft, place: Destination) -> Result<Written> {
        let (project, dir) = match place {
            Destination::Project(project) => (project, None),
            Destination::Folder(dir) => ("none".into(), dir),
        };
        let mark = self.home.state("imported").join(text::digest([&project, &draft.identity]));
        let unlinked = mark.with_extension("unlinked");
        if let Some(file) =
            durable::read::<TaskId>(&mark)?.map(|id| self.home.locate(&id)).transpose()?.flatten()
        {
            // An import that was killed may have left it without its links.
            let is_unfinished = unlinked.exists() && file.state == State::Draft;
            return Ok(if is_unfinished {
                Written::New(file, unlinked)
            } else {
                Written::Before(file.id)
            });
        }
        if let Some(dir) = dir {
            if !draft.has("kind") {
                draft.set("kind", "answer");
            }
            draft.notes.push(format!("{dir} is no git repository, so it works there in place"));
            draft.set("dir", dir);
        }
        let id = draft.name.as_deref().and_then(|name| TaskId::new(name).ok());
        let is_free = id.as_ref().map(|id| self.home.is_taken(id)).transpose()? == Some(false);
        let new = NewTask {
            text: &draft.text().map_err(Error::usage)?,
            keys: vec![Entry::text("project", project)],
            id: draft.name.as_deref().filter(|_| is_free),
            is_draft: true,
            cwd: self.target.cwd,
            ..NewTask::default()
        };
        // The mark is on disk before the task, so that an import that is killed never doubles it.
        let mark_first = &mut |id: &TaskId| {
            if !draft.after.is_empty() {
                files::save(&unlinked, b"")?;
            }
            durable::write(&mark, id)
        };
        let file = tasks::add_announced(self.home, &mut self.config, new, mark_first)?.file;
        Ok(Written::New(file, unlinked))
    }

    /// A name that was not imported, such as a task that is done, must not come to mean one of cq's.
    fn link(&mut self, file: &QueueFile, after: &[String], ids: &HashMap<String, TaskId>) {
        let (known, unknown): (Vec<_>, Vec<_>) = after.iter().partition(|it| ids.contains_key(*it));
        for name in unknown {
            self.note(&format!("{}: left out: `after: {name}`, which was not imported", file.id));
        }
        if known.is_empty() {
            return;
        }
        let after = Entry::list("after", known.into_iter().map(|name| ids[name].as_str()));
        if let Err(error) = tasks::set_keys(self.home, &self.config, file, &[after]) {
            self.note(&format!("{}: left out: `after`, as {error}", file.id));
        }
    }
}
