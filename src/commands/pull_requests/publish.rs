//! Pushing a finished change and opening its pull request, parents first.

use std::rc::Rc;

use super::branch::PublishedBranch;
use super::origin::{Origin, Origins, resolved};
use super::outgoing;
use crate::changes::merge_verifier::MergeContext;
use crate::changes::standing::{FinishedTask, Standings};
use crate::changes::{settle, stack};
use crate::commands::check::Checker;
use crate::domain::config::{Config, Resolved};
use crate::domain::event::{Event, PullRequest};
use crate::domain::object_id::CommitId;
use crate::domain::outcome::Outcome;
use crate::domain::pull_request::{self, Description};
use crate::domain::task::{State, TaskId};
use crate::domain::view::Item;
use crate::domain::{checks, text};
use crate::error::{Error, Result};
use crate::queue::{board, secrets};
use crate::system::github::{Proposal, Pull};
use crate::system::store::{Home, QueueFile};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Publicity {
    Private,
    Branch,
    PullRequest,
}

/// Pushes the task and opens or updates its pull request, whatever its settings say. The same is
/// first done for each unlanded task that it is built on.
pub fn open(context: &MergeContext<'_>, config: &Config, file: &QueueFile) -> Result<PullRequest> {
    let (home, mut checker) = (context.home, Checker::new(context, config));
    settle::one(home, config, file)?;
    for task in with_unlanded_parents(&mut Standings::new(home, config), &file.id)? {
        if task.needs_check() {
            checker.check(&task)?;
        }
    }
    publish_stack(&mut Origins::new(home, config), &file.id, Publicity::PullRequest)?;
    Ok(home.history(&file.id)?.pull_request.expect("it was just recorded"))
}

/// The tasks in `done/` that ask to be published and are not, at their present tip.
pub fn unpublished(home: &Home, config: &Config) -> Result<Vec<QueueFile>> {
    let (mut standings, mut files) = (Standings::new(home, config), Vec::new());
    for file in home.list(State::Done)?.tasks {
        // Most homes publish nothing, and then git need not be asked.
        if asked(&board::load(home, config, &file)?) == Publicity::Private {
            continue;
        }
        let task = standings.of(&file)?;
        let work = task.found.work.as_ref().filter(|_| task.found.state == State::Done);
        files.extend(
            work.filter(|work| !is_published(&task.item, &work.tip, asked(&task.item)))
                .map(|_| file),
        );
    }
    files.sort_by(|a, b| a.id.cmp(&b.id));
    Ok(files)
}

/// Publishes a task as far as its settings ask, and says what was done.
pub fn publish(origins: &mut Origins<'_>, file: &QueueFile) -> Result<String> {
    publish_stack(origins, &file.id, Publicity::Private)?;
    let history = origins.home.history(&file.id)?;
    Ok(match history.pull_request {
        Some(pull) => format!("{} is pull request {}", file.id, pull.url),
        None => format!("{} was pushed as {}", file.id, history.pushed_as.unwrap_or_default()),
    })
}

/// An open pull request is kept up to date, however it came about.
fn asked(item: &Item) -> Publicity {
    match item.resolved.as_ref().map(|resolved| &resolved.settings) {
        _ if item.history.pull_request.is_some() => Publicity::PullRequest,
        Ok(settings) if settings.pr => Publicity::PullRequest,
        Ok(settings) if settings.push => Publicity::Branch,
        Ok(_) | Err(_) => Publicity::Private,
    }
}

fn is_published(item: &Item, tip: &CommitId, reach: Publicity) -> bool {
    let history = &item.history;
    history.pushed.as_ref() == Some(tip)
        && (reach < Publicity::PullRequest || history.described.as_ref() == Some(tip))
}

fn publish_stack(origins: &mut Origins<'_>, id: &TaskId, least: Publicity) -> Result<()> {
    let (home, config) = (origins.home, origins.config);
    let _publishing = home.lock("publishing")?;
    let stack = with_unlanded_parents(&mut Standings::new(home, config), id)?;
    for task in &stack {
        refuse_unchecked(task)?;
        outgoing::refuse_flagged(&task.item)?;
        if asked(&task.item).max(least) == Publicity::Private {
            return Err(Error::usage(format!(
                "{id} is built on {}, which has no `push` or `pr`",
                task.id()
            ))
            .hint(format!("to publish both: cq pr {}", id.argument())));
        }
    }
    for task in &stack {
        let ((_, change), reach) = (task.require_change()?, asked(&task.item).max(least));
        let is_insisted = task.id() == id && least == Publicity::PullRequest;
        if is_insisted || !is_published(&task.item, change.tip, reach) {
            let origin = origins.of(&task.item, change.recorded)?;
            publish_one(origins, &origin, task, reach)?;
        }
    }
    Ok(())
}

fn publish_one(
    origins: &Origins<'_>,
    origin: &Origin<'_>,
    task: &FinishedTask,
    reach: Publicity,
) -> Result<()> {
    let (home, item) = (origins.home, &*task.item);
    let recorded = item.history.pull_request.as_ref();
    let known = recorded.map(|pull| origin.github_with_token()?.pull(pull.number)).transpose()?;
    if let Some(pull) = known.as_ref().filter(|pull| !pull.is_open()) {
        return Err(Error::failed(format!("{} is no longer open", pull.html_url))
            .hint("reopen it, or let the next night take note"));
    }
    let mut branch = PublishedBranch::read(origins, origin, item)?;
    let name = branch.push()?;
    if reach < Publicity::PullRequest {
        return Ok(());
    }
    let proposal = proposal(origins, origin, task, &branch, name)?;
    let github = origin.github_with_token()?;
    let pull = known.map_or_else(|| github.propose(proposal.clone()), Ok)?;
    let body = pull.body.as_deref().unwrap_or_default();
    if body != proposal.body && pull_request::is_unedited(body) {
        github.set_body(pull.number, &proposal.body)?;
    }
    retarget(origins, origin, item, &pull)?;
    home.record(
        &item.id,
        Event::PullRequest(PullRequest { number: pull.number, url: pull.html_url }),
    )
}

/// The task and all that it is built on that has yet to land, parents first. Fails if one of those
/// is no longer done, since its work would ride in on the child.
fn with_unlanded_parents(
    standings: &mut Standings<'_>,
    id: &TaskId,
) -> Result<Vec<Rc<FinishedTask>>> {
    let refuse = |why: &str| {
        Error::usage(format!("{id} {why}, so there is nothing to publish"))
            .hint(format!("cq show {}", id.argument()))
    };
    let task = standings.by_id(id)?.ok_or_else(|| refuse("has not finished"))?;
    match (task.found.state, &task.found.work, &task.found.waiting) {
        (_, None, _) => return Err(refuse("changed nothing")),
        (State::Done, _, Some(waiting)) => {
            return Err(Error::failed(format!("{id} is held: {}", waiting.detail)));
        }
        (State::Done, ..) => {}
        _ if task.needs_check() => {}
        (state, ..) => return Err(refuse(&format!("is in {state}/, not done/"))),
    }
    let mut tasks = stack::unlanded_ancestry(standings, task.parents())?;
    tasks.push(task);
    Ok(tasks)
}

fn refuse_unchecked(task: &FinishedTask) -> Result<()> {
    let id = task.id();
    task.require_change()?;
    if task.found.verdict_holds {
        return Ok(());
    }
    let why = task.found.news().unwrap_or_default();
    Err(Error::failed(format!("{id} is not published, since {why}"))
        .hint(format!("cq pr {}", id.argument())))
}

/// The branch to merge into, which is the last unlanded parent's, and what to call each parent.
fn target_and_parents(
    origins: &Origins<'_>,
    origin: &Origin<'_>,
    item: &Item,
) -> Result<(String, Vec<String>)> {
    let (mut target, mut names) = (origin.base.clone(), Vec::new());
    for parent in item.history.change.iter().flat_map(|change| &change.parents) {
        let (history, has_landed) = (origins.home.history(parent)?, has_landed(origins, parent)?);
        // A pull request can only be aimed at a branch of the repository that takes it.
        let is_beside_base = history.pushed_to.is_none_or(|remote| remote == origin.remote.name);
        if let Some(branch) = history.pushed_as.filter(|_| !has_landed) {
            let number = history.pull_request.map(|pull| format!("#{}", pull.number));
            names.push(number.unwrap_or_else(|| text::code(&branch)));
            if is_beside_base {
                target = branch;
            }
        }
    }
    Ok((target, names))
}

/// One that has been removed from the queue has only its journal to say so.
fn has_landed(origins: &Origins<'_>, id: &TaskId) -> Result<bool> {
    match Standings::new(origins.home, origins.config).by_id(id)? {
        Some(task) => Ok(task.found.state == State::Landed),
        None => Ok(origins.home.history(id)?.landed.is_some()),
    }
}

/// Aims a stacked pull request past a parent that has landed, whose branch leads nowhere now. A
/// base that a person chose stays, and so does one that holds work which has been replaced.
pub(super) fn retarget(
    origins: &Origins<'_>,
    origin: &Origin<'_>,
    item: &Item,
    pull: &Pull,
) -> Result<()> {
    let (target, _) = target_and_parents(origins, origin, item)?;
    let (Some(change), true) = (&item.history.change, pull.base.branch.starts_with("auto/")) else {
        return Ok(());
    };
    for id in &change.parents {
        let parent = origins.home.history(id)?;
        let is_same_work = || {
            parent.pushed.as_ref().map_or(Ok(false), |tip| origin.repo.contains(&change.start, tip))
        };
        if parent.attempts > 0 && !has_landed(origins, id)? && !is_same_work()? {
            return Ok(());
        }
    }
    if pull.base.branch != target {
        origin.github_with_token()?.set_base(pull.number, &target)?;
    }
    Ok(())
}

fn proposal(
    origins: &Origins<'_>,
    origin: &Origin<'_>,
    finished: &FinishedTask,
    branch: &PublishedBranch<'_>,
    name: String,
) -> Result<Proposal> {
    let item = &*finished.item;
    let Resolved { task, settings, .. } = resolved(item)?;
    let (base, parents) = target_and_parents(origins, origin, item)?;
    let mut view = finished.view();
    // Tidying the branch gives the same files another commit.
    if view.checked_tree == Some(origin.repo.tree_of(&branch.tip)?) {
        view.commit = Some(branch.tip.clone());
    }
    let head =
        origin.fork_owner(&branch.remote)?.map_or(name.clone(), |owner| format!("{owner}:{name}"));
    let secrets = secrets::known(origins.config, settings);
    let description = Description {
        task: &view,
        text: &task.body,
        closes: task.keys.closes,
        head: &branch.tip,
        parents: &parents,
        redact: &|text| checks::mask(&secrets.redact(text)),
    };
    let (title, body) = (description.title(), description.body());
    Ok(Proposal { title, body, head, base, draft: view.outcome != Some(Outcome::Pass) })
}
