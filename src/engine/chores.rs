//! What a batch does besides running tasks. A chore that fails is a warning, never an outcome.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use chrono::Utc;

use super::Engine;
use crate::attempt::lane::LaneEvent;
use crate::attempt::{self, Recheck};
use crate::changes::merge_verifier::TRIAL_SLOT;
use crate::changes::settle::{self, Scope};
use crate::changes::standing::{FinishedTask, Standings};
use crate::changes::{merge_set, stack};
use crate::domain::config::Config;
use crate::domain::night::NightEvent;
use crate::domain::schedule::Link;
use crate::domain::task::{State, TaskId};
use crate::domain::view::report::Report;
use crate::error::{ErrorKind, Result};
use crate::queue::client::Request;
use crate::queue::overview::Overview;
use crate::system::store::Home;

/// The work of the layers above that a batch calls for.
pub struct Chores {
    pub follow_up_pull_requests: ListChores,
    pub publish: ListChores,
    /// Told whether a night has just ended, and whether the engine is the daemon.
    pub collect_garbage: fn(&Home, &Config, bool, bool),
    /// For the night with this stamp.
    pub build_report: fn(&Home, &Config, &str, &Overview) -> Result<Report>,
}

/// One chore for each task, so that one's trouble does not hold up the next.
type ListChores = for<'a> fn(&'a Home, &'a Config) -> Result<Vec<Chore<'a>>>;

pub struct Chore<'a> {
    /// Such as `publishing 003-prices`.
    pub activity: String,
    /// Gives a note for the report.
    pub work: Box<dyn FnOnce() -> Result<String> + 'a>,
}

impl Engine<'_> {
    /// Once for each request, before its first task starts.
    pub(super) fn do_opening_chores(&mut self) -> Result<()> {
        let requests = std::mem::take(&mut self.batch.new_requests);
        if requests.iter().any(|request| matches!(request, Request::Night { .. })) {
            self.tell_of_the_past()?;
            self.do_each("following up", self.chores.follow_up_pull_requests)?;
            self.chore("looking for merged changes", |engine| {
                engine.fetch_bases()?;
                engine.settle(Scope::All)
            })?;
            // Queued tasks may be waiting for one that the user has mended.
            self.check_again(State::Failed, attempt::may_pass_unasked)?;
        } else if !requests.is_empty() {
            self.chore("looking for merged changes", |engine| engine.settle(Scope::All))?;
        }
        if requests.is_empty() { Ok(()) } else { self.check_changed_parents() }
    }

    /// Nothing is built on a parent whose verdict no longer holds.
    fn check_changed_parents(&mut self) -> Result<()> {
        let (home, config) = (self.home, Arc::clone(&self.config));
        self.board = self.board.reread(home, &config)?;
        let admitted = self
            .board
            .candidates
            .iter()
            .filter(|task| self.admission.all || self.admission.forced.contains(&task.id));
        let links =
            admitted.filter_map(|task| task.needs.as_ref().ok()).flat_map(|needs| &needs.after);
        let id_of =
            |link: &Link| if let Link::Found { id, .. } = link { Some(id.clone()) } else { None };
        let named: Vec<TaskId> = links.filter_map(id_of).collect();
        let mut parents = stack::unlanded_ancestry(&mut Standings::new(home, &config), &named)?;
        parents.retain(|task| !task.found.verdict_holds);
        if parents.is_empty() {
            return Ok(());
        }
        self.check_again(State::Done, |task| {
            can_be_checked(task) && parents.iter().any(|it| it.id() == task.id())
        })
    }

    /// When the last lane has ended, before the report is final.
    pub(super) fn do_closing_chores(&mut self) -> Result<()> {
        // Whoever typed `cq run` is waiting for one task, and not for other checks or a cold build.
        let has_time = self.admission.all || (self.daemon.is_some() && self.record.has_begun());
        if has_time {
            self.chore("looking for merged changes", |engine| engine.settle(Scope::WithoutFailed))?;
            self.check_again(State::Done, can_be_checked)?;
        }
        self.do_each("publishing", self.chores.publish)?;
        if has_time { self.chore("the trial merge", Self::trial_merges) } else { Ok(()) }
    }

    pub(super) fn is_past_stop(&self) -> bool {
        self.admission.all && self.admission.stop.is_some_and(|stop| stop <= Utc::now())
    }

    fn fetch_bases(&self) -> Result<()> {
        let tasks = Standings::new(self.home, &self.config).in_folder(State::Done)?;
        for set in merge_set::gather(&self.config, &tasks).sets {
            if let Err(error) = set.repo.fetch(&set.base) {
                tracing::warn!("{error}");
            }
        }
        Ok(())
    }

    fn settle(&mut self, scope: Scope) -> Result<()> {
        let config = Arc::clone(&self.config);
        for settled in settle::all(&mut Standings::new(self.home, &config), scope)? {
            self.is_stale = true;
            let line = format!("{} {}", settled.id, settled.news);
            // A merge is no surprise to whoever made it, so it is not worth a report.
            if settled.state == State::Landed {
                self.record.say(&line)
            } else {
                self.record.note(line)?
            }
        }
        Ok(())
    }

    /// Checks the wanted tasks in `folder` again, parents first.
    fn check_again(
        &mut self,
        folder: State,
        is_wanted: impl Fn(&FinishedTask) -> bool,
    ) -> Result<()> {
        let (home, config) = (self.home, Arc::clone(&self.config));
        let mut tasks = Vec::new();
        self.chore("looking for changed work", |_| {
            tasks = Standings::new(home, &config).in_folder(folder)?;
            Ok(())
        })?;
        tasks.retain(|task| is_wanted(task));
        stack::sort_parents_first(&mut tasks);
        for task in tasks {
            if self.is_interrupted() || self.is_past_stop() {
                break;
            }
            self.chore(&format!("checking {} again", task.id()), |engine| {
                // Its parent may just have failed, or the user may have dealt with it.
                let now = Standings::new(home, &config).by_id(task.id())?;
                now.filter(|task| is_wanted(task))
                    .map_or(Ok(()), |task| engine.check_one_again(&task))
            })?;
        }
        Ok(())
    }

    fn check_one_again(&mut self, task: &Rc<FinishedTask>) -> Result<()> {
        let (id, project) = (task.id(), task.history().project().map(Into::into));
        let project_cache = Arc::clone(self.batch.project_caches.entry(project).or_default());
        let (home, config, stop) = (self.home, Arc::clone(&self.config), self.interrupt.clone());
        let engine = RefCell::new(&mut *self);
        let tell = &|event| {
            let engine = &mut **engine.borrow_mut();
            let heard = match event {
                LaneEvent::Step(step) => {
                    engine.record.step(&format!("{id}: {step}"));
                    Ok(())
                }
                LaneEvent::Said(_) => Ok(()),
                LaneEvent::MayCall(request) => {
                    engine.answer(request, |it, share| it.batch.chore_share_usd = share)
                }
                LaneEvent::Called(route, reply) => {
                    let share_usd = engine.batch.chore_share_usd.take();
                    engine.account_for(id, &route, &reply, share_usd)
                }
            };
            engine.keep_first_error(heard);
        };
        let checked =
            Recheck { home, config, stop, slot: TRIAL_SLOT, project_cache, tell }.run(task);
        self.batch.chore_share_usd = None;
        let verdict = checked?;
        self.batch.has_failures |= !verdict.outcome.is_usable();
        self.record.append(NightEvent::Took { id: id.clone() })?;
        self.record.say(&format!("{id} was checked again: {}", verdict.headline()));
        self.is_stale = true;
        Ok(())
    }

    fn do_each(&mut self, activity: &str, list: ListChores) -> Result<()> {
        let config = Arc::clone(&self.config);
        let chores = match list(self.home, &config) {
            Ok(chores) => chores,
            Err(error) => return self.chore(activity, |_| Err(error)),
        };
        for Chore { activity, work } in chores {
            if !self.is_interrupted() {
                self.chore(&activity, |engine| engine.record.note(work()?))?;
            }
        }
        Ok(())
    }

    /// Shows `activity` while `work` runs, and turns its error into a warning in the report.
    fn chore(&mut self, activity: &str, work: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        self.record.activity = Some(activity.into());
        let done = self.publish().and_then(|()| work(self));
        self.record.activity = None;
        match done {
            Err(error) if error.kind == ErrorKind::Interrupted => Ok(()),
            Err(error) if error.kind != ErrorKind::DiskFull => {
                self.record.warn(format!("{activity}: {}", error.with_remedy()))
            }
            done => done,
        }
    }
}

fn can_be_checked(task: &FinishedTask) -> bool {
    task.needs_check() && task.found.waiting.is_none() && task.found.clash.is_none()
}
