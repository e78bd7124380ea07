//! A warm worktree that gives a fresh clone's verdict: cleaned of all but its caches, then set up.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::python;
use super::site::{Ran, Site, Surroundings};
use crate::domain::event::Step;
use crate::domain::settings::{Globs, Shell};
use crate::domain::task::TaskId;
use crate::domain::text;
use crate::error::{Context, Error, Result};
use crate::system::git::{Keep, Repo, Worktree};
use crate::system::process::{Ending, Remains};
use crate::system::store::{Home, files};

#[derive(Debug, Clone, Copy)]
pub enum Name {
    /// Where the agent of this lane edits.
    Work(usize),
    /// Where this lane verifies; no agent touches it.
    Check(usize),
    /// For checks outside any lane, such as the trial merge.
    Spare(&'static str),
}

impl Name {
    pub fn path(self, home: &Home, project: &str) -> PathBuf {
        home.worktrees().join(project).join(match self {
            Self::Work(lane) => format!("work-{lane}"),
            Self::Check(lane) => format!("check-{lane}"),
            Self::Spare(name) => name.into(),
        })
    }

    /// `CQ_SLOT`: a lane's two slots can be busy at once, so each has its own.
    fn number(self) -> usize {
        match self {
            Self::Work(lane) => 2 * lane - 1,
            Self::Check(lane) => 2 * lane,
            Self::Spare(_) => 0,
        }
    }
}

/// What is remembered of a slot, in a file beside it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    /// Set while the slot may hold work that is on no branch.
    pub occupant: Option<Occupant>,
    /// Set while a command runs: one that was killed may have left the caches half written.
    is_building: bool,
    setup: Option<Setup>,
}

/// All that is needed to commit a slot's work, even after a crash.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Occupant {
    pub task: TaskId,
    pub repository: PathBuf,
    pub cache: Vec<String>,
    /// Untracked paths that setup made or that were copied in.
    pub provided: Vec<String>,
    /// If setup rewrote tracked files: the commit checked out, and the tree that setup left.
    pub rewritten: Option<(String, String)>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Setup {
    /// A digest of the command and its inputs.
    key: String,
    created: Vec<String>,
    /// What of that is left out of commits.
    provided: Vec<String>,
    /// False if it left a process running or rewrote tracked files, which a reset undoes.
    is_reusable: bool,
}

impl Record {
    pub fn file(slot: &Path) -> PathBuf {
        slot.with_extension("json")
    }

    pub fn read(slot: &Path) -> Result<Self> {
        Ok(files::read_state(&Self::file(slot))?.unwrap_or_default())
    }

    pub fn write(&self, slot: &Path) -> Result<()> {
        files::write_state(&Self::file(slot), self)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kept {
    Nothing,
    Caches,
    /// What setup made too, so that it need not run.
    Setup,
}

pub struct Slot {
    pub site: Site,
    pub tree: Worktree,
    pub repo: Repo,
    /// The commit that holds the work that was last done here.
    pub committed_as: Option<String>,
    name: Name,
    record: Record,
    /// What the last reset kept, while nothing has been written here since.
    untouched: Option<Kept>,
    provided: Vec<String>,
    rewritten: Option<(String, String)>,
    /// What setup left running.
    services: Option<Remains>,
    has_services: bool,
}

impl Slot {
    pub fn open(around: &Arc<Surroundings>, repository: &Path, name: Name) -> Result<Self> {
        let project = around
            .settings
            .project
            .as_deref()
            .ok_or_else(|| Error::usage("a worktree needs a project"))?;
        let path = name.path(&around.home, project);
        files::create_dir(path.parent().expect("slots are in their project's folder"))?;
        let repo = Repo::open(repository)?;
        let tree = Worktree::open(&repo, &path)?;
        let record = if tree.is_new() { Record::default() } else { Record::read(&path)? };
        if let Some(occupant) = &record.occupant {
            return Err(Error::failed(format!(
                "{} holds unsaved work of {}",
                path.display(),
                occupant.task
            )));
        }
        let site = Site::new(around, Some(&path), name.number())?;
        let (untouched, provided, rewritten, services) = Default::default();
        Ok(Self {
            site,
            tree,
            repo,
            name,
            record,
            untouched,
            provided,
            rewritten,
            services,
            has_services: false,
            committed_as: None,
        })
    }

    /// Makes the next checkout cold: no cache survives it.
    pub fn distrust_caches(&mut self) {
        self.record.is_building = true;
    }

    /// Checks `commit` out, cleaned, and says what was kept.
    fn move_to(&mut self, commit: &str) -> Result<Kept> {
        let kept = self.to_keep(commit)?;
        self.clean(commit, kept).map(|()| kept)
    }

    pub fn check_out(&mut self, commit: &str) -> Result<()> {
        self.move_to(commit).map(drop)
    }

    /// Cleans the slot early, so that preparing a commit like `commit` has little left to do.
    /// It stays at the commit that it has, since every file rewritten is one rebuilt.
    pub fn warm(&mut self, commit: &str) -> Result<()> {
        let kept = self.to_keep(commit)?;
        let current = self.tree.commit()?;
        self.clean(current.as_deref().unwrap_or(commit), kept)
    }

    fn to_keep(&self, commit: &str) -> Result<Kept> {
        let has_inputs = !self.site.around.settings.setup_inputs.is_empty();
        let key = self.setup_key(commit)?;
        let is_there = |path: &String| self.tree.path().join(path).symlink_metadata().is_ok();
        Ok(match &self.record.setup {
            _ if self.record.is_building => Kept::Nothing,
            // An installer leaves behind a dependency that the change has dropped.
            Some(last) if has_inputs && last.key != key && !matches!(self.name, Name::Work(_)) => {
                Kept::Nothing
            }
            Some(last)
                if has_inputs
                    && last.key == key
                    && last.is_reusable
                    && last.created.iter().all(is_there) =>
            {
                Kept::Setup
            }
            Some(_) | None => Kept::Caches,
        })
    }

    fn clean(&mut self, commit: &str, kept: Kept) -> Result<()> {
        self.services = None;
        let settings = &self.site.around.settings;
        if self.untouched.take() == Some(kept) {
            self.tree.switch(commit)?;
        } else {
            let patterns = if kept == Kept::Nothing { Vec::new() } else { settings.cache.clone() };
            let paths = self
                .record
                .setup
                .as_ref()
                .filter(|_| kept == Kept::Setup)
                .map(|last| last.created.clone());
            self.tree.reset(commit, &Keep { patterns, paths: paths.unwrap_or_default() })?;
        }
        self.untouched = Some(kept);
        Ok(())
    }

    fn setup(&self) -> Option<Shell> {
        self.site.around.settings.setup.clone().filter(|setup| !setup.is_none())
    }

    fn setup_key(&self, commit: &str) -> Result<String> {
        let settings = &self.site.around.settings;
        let inputs = (!settings.setup_inputs.is_empty())
            .then(|| self.repo.digest_of(commit, &settings.setup_inputs));
        let command = self.setup().map(|setup| setup.script().to_owned());
        let toolchain = self.site.around.search_path.to_string_lossy().into_owned();
        let parts =
            [command, inputs.transpose()?, Some(toolchain), Some(format!("{:?}", settings.env))];
        Ok(text::digest(parts.map(Option::unwrap_or_default)))
    }

    /// Whether setup has yet to succeed here.
    pub fn is_cold(&self) -> bool {
        self.setup().is_some() && self.record.setup.is_none()
    }

    /// Checks `commit` out and sets it up. Gives setup's run if that failed.
    pub fn prepare(&mut self, commit: &str, log: &Path) -> Result<Option<Ran>> {
        let failed = self.set_up(commit, log)?;
        let known = &self.site.around.python_roots;
        if failed.is_none() && known.get().is_none() {
            let roots = python::editable_roots(&self.site)?;
            known.get_or_init(|| roots);
        }
        Ok(failed)
    }

    fn set_up(&mut self, commit: &str, log: &Path) -> Result<Option<Ran>> {
        let kept = self.move_to(commit)?;
        (self.untouched, self.rewritten, self.has_services) = (None, None, false);
        self.provided = self.copy_ignored_files()?;
        if let Some(last) = self.record.setup.as_ref().filter(|_| kept == Kept::Setup) {
            self.provided.extend(last.provided.iter().cloned());
            return Ok(None);
        }
        self.record.setup = None;
        let Some(mut ran) =
            self.setup().map(|setup| self.build(Step::Setup, &setup, log)).transpose()?
        else {
            return Ok(None);
        };
        self.services = ran.remains.take();
        self.has_services = self.services.is_some();

        let is_work = matches!(self.name, Name::Work(_));
        let may_skip = !self.site.around.settings.setup_inputs.is_empty();
        let (mut created, mut provided, mut rewrote) = (Vec::new(), Vec::new(), false);
        if is_work || may_skip {
            created = self.tree.untracked()?;
            created.retain(|path| !self.provided.contains(path));
            provided = if is_work { self.file_by_file(&created)? } else { Vec::new() };
            self.provided.extend(provided.iter().cloned());
            rewrote = !self.tree.modified()?.is_empty();
        }
        if is_work && rewrote {
            let patterns = self.site.around.settings.cache.clone();
            let left = self.tree.snapshot(&Keep { patterns, paths: self.provided.clone() })?;
            self.rewritten = Some((commit.to_owned(), left.tree));
        }
        if ran.passed() {
            // Python would reuse stale bytecode, and its folders come back by themselves.
            created.retain(|path| !path.ends_with("__pycache__/"));
            let is_reusable = !rewrote && !self.has_services;
            self.record.setup =
                Some(Setup { key: self.setup_key(commit)?, created, provided, is_reusable });
            self.record.write(self.tree.path())?;
        }
        Ok(Some(ran).filter(|ran| !ran.passed()))
    }

    /// `created`, with each folder that git would commit given as its files, so that a file that
    /// the agent adds beside them is not taken for setup's.
    fn file_by_file(&self, created: &[String]) -> Result<Vec<String>> {
        let caches = self.caches(&[])?;
        let is_open =
            |path: &&String| path.ends_with('/') && !caches.matches(path.trim_end_matches('/'));
        let (folders, mut paths): (Vec<&String>, Vec<&String>) = created.iter().partition(is_open);
        let files = if folders.is_empty() { Vec::new() } else { self.tree.unignored()? };
        for folder in folders {
            let inside: Vec<&String> =
                files.iter().filter(|file| file.starts_with(folder)).collect();
            // An empty one is there for others to fill.
            let is_ignored =
                inside.is_empty() && !files::names(&self.tree.path().join(folder))?.is_empty();
            paths.extend(if is_ignored { vec![folder] } else { inside });
        }
        Ok(paths.into_iter().cloned().collect())
    }

    fn caches(&self, more: &[&str]) -> Result<Globs> {
        let cache = self.site.around.settings.cache.iter().map(String::as_str);
        Globs::new(cache.chain(more.iter().copied()))
            .map_err(|why| Error::usage(format!("`cache` {why}")))
    }

    /// Runs setup and then `verify` on `commit`, and gives the last of them that ran.
    pub fn verify(&mut self, commit: &str, verify: &Shell, log: &Path) -> Result<Ran> {
        let ran = match self.prepare(commit, log)? {
            Some(failed_setup) => Ok(failed_setup),
            None => self.build(Step::Verify, verify, log),
        };
        self.services = None;
        ran
    }

    fn build(&mut self, step: Step, command: &Shell, log: &Path) -> Result<Ran> {
        self.record.is_building = true;
        self.record.write(self.tree.path())?;
        let ran = self.site.shell(step, command, log)?;
        self.record.is_building = !matches!(ran.ending, Ending::Exited(_));
        self.record.write(self.tree.path())?;
        Ok(ran)
    }

    fn copy_ignored_files(&self) -> Result<Vec<String>> {
        let paths = &self.site.around.copies;
        for path in paths {
            let (from, to) = (self.repo.root().join(path), self.tree.path().join(path));
            let folder = to.parent().expect("it is inside the slot");
            let doing = || format!("cannot copy {}", from.display());
            // The commit may hold a link where the folder should be.
            let existing =
                folder.ancestors().find(|ancestor| ancestor.exists()).expect("the slot exists");
            if !existing.canonicalize().context(doing)?.starts_with(self.tree.path()) {
                return Err(Error::failed(format!(
                    "{}: its folder links outside the worktree",
                    doing()
                )));
            }
            files::create_dir(folder)?;
            files::remove(&to)?;
            std::fs::copy(&from, &to).context(doing)?;
        }
        Ok(paths.iter().map(|path| path.to_string_lossy().into_owned()).collect())
    }

    pub fn has_services(&self) -> bool {
        self.has_services
    }

    /// Lets an agent in. From now until [`Slot::vacate`], the slot is never reset uncommitted.
    pub fn occupy(&mut self, task: &TaskId, branch: &str, log: &Path) -> Result<Occupant> {
        if let Some(setup) = self.setup().filter(|_| self.has_services && self.services.is_none()) {
            // If the agent's own edits break setup, verify will say so.
            self.services = self.site.shell(Step::Setup, &setup, log)?.remains;
        }
        let occupant = Occupant {
            task: task.clone(),
            repository: self.repo.root().to_owned(),
            cache: self.site.around.settings.cache.clone(),
            provided: self.provided.clone(),
            rewritten: self.rewritten.clone(),
        };
        self.record.occupant = Some(occupant.clone());
        self.record.is_building = false;
        self.record.write(self.tree.path())?;
        self.tree.attach(branch)?;
        Ok(occupant)
    }

    /// Ends what setup left running, which lives only as long as the step that it serves.
    pub fn stop_services(&mut self) {
        self.services = None;
    }

    /// Call once the work is committed as `tip`.
    pub fn vacate(&mut self, tip: &str) -> Result<()> {
        self.tree.detach()?;
        self.committed_as = Some(tip.into());
        // The agent may have installed what the next task's lock file does not list.
        let key = self.setup_key(tip)?;
        self.record.setup.take_if(|last| last.key != key);
        self.record.occupant = None;
        self.record.write(self.tree.path())
    }

    /// The ignored paths that the agent made, which a fresh checkout lacks.
    pub fn ignored_additions(&self) -> Result<Vec<String>> {
        const LITTER: [&str; 5] =
            ["__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".DS_Store"];
        let expected = self.caches(&LITTER)?;
        let mut paths = self.tree.untracked()?;
        paths.retain(|path| {
            !self.provided.contains(path) && !expected.matches(path.trim_end_matches('/'))
        });
        Ok(paths)
    }
}
