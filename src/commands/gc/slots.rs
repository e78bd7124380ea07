//! Idle slots. A slot is only a cache, unless it is in use or holds work that is on no branch.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use chrono::Utc;

use super::{DAY, GcMode, RemovalKind, Sweep, age};
use crate::domain::Time;
use crate::error::Result;

use crate::system::git::{Repo, Worktree};
use crate::system::store::slots::{self, SlotFolder, SlotRecord};
use crate::system::store::{cache, files};

const UNUSED: Duration = Duration::from_hours(14 * 24);
/// How long a measured size stands for a slot that is in daily use.
const MEASURED: Duration = Duration::from_hours(7 * 24);

struct IdleSlot<'a> {
    path: PathBuf,
    repo: Option<&'a Repo>,
    unused_for: Duration,
}

impl Sweep<'_> {
    pub(super) fn slots(&mut self, repos: &[(String, Repo)]) -> Result<()> {
        let mut kept = Vec::new();
        let is_disk_short = self.home.is_short_of_space(self.config.night.min_free_mb)?;
        for SlotFolder { project: name, path } in self.home.slots()? {
            let project = self.config.projects.get(&name);
            let repo = repos.iter().find(|(project, _)| *project == name).map(|(_, repo)| repo);
            let slot = path.file_name().unwrap_or_default().to_string_lossy();
            let used = [SlotRecord::file(&path), path.with_added_extension("state")];
            let unused_for = used.iter().filter_map(|path| age(path)).min().unwrap_or_default();
            let lane = slot.rsplit_once('-').and_then(|(_, lane)| lane.parse::<usize>().ok());
            let why = match project {
                None => Some("its project was removed"),
                Some(_) if is_disk_short && self.mode != GcMode::Automatic => {
                    Some("the disk is full")
                }
                // A task may set a higher `parallel` of its own.
                Some(project) if lane > Some(project.settings.parallel.get()) => {
                    Some("beyond `parallel`").filter(|_| self.may_take(unused_for))
                }
                Some(_) => Some("unused for two weeks").filter(|_| unused_for > UNUSED),
            };
            let idle = IdleSlot { path, repo, unused_for };
            if !why.is_some_and(|why| self.evict(&idle, why)) {
                kept.push(idle);
            }
        }
        kept.sort_by_key(|slot| std::cmp::Reverse(slot.unused_for));
        // Nothing is measured unless there is a slot that could go.
        if kept.first().is_none_or(|oldest| !self.may_take(oldest.unused_for)) {
            return Ok(());
        }
        let sizes = self.sizes(&kept)?;
        let mut total: u64 = sizes.iter().sum();
        for (slot, size) in kept.iter().zip(sizes) {
            let is_over = total as f64 > self.config.night.max_slot_gb * 1e9;
            if is_over
                && self.may_take(slot.unused_for)
                && self.evict(slot, "beyond `night.max_slot_gb`")
            {
                total -= size;
            }
        }
        Ok(())
    }

    /// A night keeps the slots that it has just warmed.
    fn may_take(&self, unused_for: Duration) -> bool {
        self.mode != GcMode::Automatic || unused_for > DAY / 2
    }

    fn sizes(&self, slots: &[IdleSlot<'_>]) -> Result<Vec<u64>> {
        let (file, now) = (self.home.state("slot-sizes.json"), Utc::now());
        let known: BTreeMap<PathBuf, (Time, u64)> = cache::read(&file)?.unwrap_or_default();
        let trusted = if self.mode == GcMode::Automatic { MEASURED } else { Duration::ZERO };
        let size = |slot: &IdleSlot<'_>| {
            let holds = |(at, _): &(Time, u64)| *at > now - slot.unused_for.max(trusted);
            known.get(&slot.path).copied().filter(holds).unwrap_or_else(|| {
                (
                    now,
                    files::disk_use(&slot.path) + files::disk_use(&slots::private_home(&slot.path)),
                )
            })
        };
        let sizes: BTreeMap<_, _> =
            slots.iter().map(|slot| (slot.path.clone(), size(slot))).collect();
        if sizes != known && self.mode != GcMode::DryRun {
            cache::write(&file, &sizes)?;
        }
        Ok(slots.iter().map(|slot| sizes[&slot.path].1).collect())
    }

    fn evict(&mut self, slot: &IdleSlot<'_>, why: &str) -> bool {
        let path = &slot.path;
        let is_free =
            || Ok(!Worktree::is_in_use(path)? && !SlotRecord::read(path)?.may_hold_work());
        self.attempt(|_| is_free()) == Some(true)
            && self
                .remove(RemovalKind::Slot, &path.to_string_lossy(), why, || remove(path, slot.repo))
    }
}

fn remove(path: &Path, repo: Option<&Repo>) -> Result<()> {
    // With its project gone, only the slot itself leads to the repository, if that is still there.
    let found = || Repo::open(Repo::open(path).ok()?.common_dir()).ok();
    let found = repo.is_none().then(found).flatten();
    let Some(repo) = repo.or(found.as_ref()) else {
        let parts = [
            path.into(),
            SlotRecord::file(path),
            path.with_added_extension("lock"),
            path.with_added_extension("state"),
        ];
        slots::remove_private_home(path)?;
        return parts.iter().try_for_each(|part: &PathBuf| files::remove(part));
    };
    let tree = Worktree::open(repo, path)?;
    // A lane may have come and gone before the lock was had.
    if SlotRecord::read(path)?.may_hold_work() {
        let message = format!("{} holds unsaved work", path.display());
        return Err(crate::error::Error::failed(message));
    }
    slots::remove_private_home(path)?;
    files::remove(&SlotRecord::file(path))?;
    tree.remove()
}
