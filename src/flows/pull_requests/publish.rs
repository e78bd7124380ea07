//! Pushing a finished change and opening its pull request, parents first.

use super::origin::{Origin, Origins, resolved};
use super::{branch, outgoing};
use crate::domain::config::{Config, Resolved};
use crate::domain::event::{Change, Event, PullRequest};
use crate::domain::outcome::Outcome;
use crate::domain::pull_request::{self, Description};
use crate::domain::task::State;
use crate::domain::view::{Item, TaskView};
use crate::domain::{checks, text};
use crate::error::{Error, Result};
use crate::flows::stack::Piece;
use crate::flows::{board, site};
use crate::system::git::Repo;
use crate::system::github::{Proposal, Pull};
use crate::system::host;
use crate::system::store::{Home, QueueFile};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Reach {
    Private,
    Branch,
    PullRequest,
}

/// Pushes the task and opens or updates its pull request, whatever its settings say. The same is
/// first done for each unlanded task that it is built on.
pub fn open(home: &Home, config: &Config, file: &QueueFile) -> Result<PullRequest> {
    publish_stack(&mut Origins::new(home, config), file, Reach::PullRequest)?;
    Ok(home.history(&file.id)?.pull_request.expect("it was just recorded"))
}

/// The tasks in `done/` that ask to be published and are not, at their present tip.
pub fn unpublished(home: &Home, config: &Config) -> Result<Vec<QueueFile>> {
    let mut files = Vec::new();
    for file in home.list(State::Done)?.tasks {
        let item = board::load(home, config, &file)?;
        let Some((change, seen)) = item.history.work().filter(|_| asked(&item) > Reach::Private)
        else {
            continue;
        };
        // A repository that cannot be read is reported by the attempt to publish.
        let tip =
            Repo::open(change.repository.as_ref()).and_then(|it| it.branch_tip(&change.branch));
        if !is_published(&item, tip.ok().flatten().as_deref().unwrap_or(seen), asked(&item)) {
            files.push(file);
        }
    }
    files.sort_by(|a, b| a.id.cmp(&b.id));
    Ok(files)
}

/// Publishes a task as far as its settings ask, and says what was done.
pub fn publish(origins: &mut Origins<'_>, file: &QueueFile) -> Result<String> {
    publish_stack(origins, file, Reach::Private)?;
    let history = origins.home.history(&file.id)?;
    Ok(match history.pull_request {
        Some(pull) => format!("{} is pull request {}", file.id, pull.url),
        None => format!("{} was pushed as {}", file.id, history.pushed_as.unwrap_or_default()),
    })
}

/// An open pull request is kept up to date, however it came about.
fn asked(item: &Item) -> Reach {
    match item.resolved.as_ref().map(|resolved| &resolved.settings) {
        _ if item.history.pull_request.is_some() => Reach::PullRequest,
        Ok(settings) if settings.pr => Reach::PullRequest,
        Ok(settings) if settings.push => Reach::Branch,
        Ok(_) | Err(_) => Reach::Private,
    }
}

fn is_published(item: &Item, tip: &str, reach: Reach) -> bool {
    let history = &item.history;
    history.pushed.as_deref() == Some(tip)
        && (reach < Reach::PullRequest || history.described.as_deref() == Some(tip))
}

fn publish_stack(origins: &mut Origins<'_>, file: &QueueFile, least: Reach) -> Result<()> {
    let (home, config) = (origins.home, origins.config);
    let _publishing = home.lock_for_editing("publishing")?;
    let item = board::load(home, config, file)?;
    let change = finished_change(&item)?.clone();
    let mut stack = unlanded_parents(home, config, &item, &change)?;
    stack.push(item);
    for member in &stack {
        outgoing::refuse_flagged(member)?;
        if asked(member).max(least) == Reach::Private {
            let (id, parent) = (&file.id, &member.id);
            return Err(Error::usage(format!(
                "{id} is built on {parent}, which has no `push` or `pr`"
            ))
            .hint(format!("to publish both: cq pr {}", id.argument())));
        }
    }
    for member in &stack {
        let origin = origins.of(member, finished_change(member)?)?;
        let reach = asked(member).max(least);
        let piece = Piece::of(home, &origin.repo, &member.id)?
            .ok_or_else(|| Error::usage(format!("{} was made in another repository", member.id)))?;
        let is_insisted = member.id == file.id && least == Reach::PullRequest;
        if is_insisted || !is_published(member, &piece.tip, reach) {
            publish_one(origins, &origin, member, piece, reach)?;
        }
    }
    Ok(())
}

fn publish_one(
    origins: &Origins<'_>,
    origin: &Origin<'_>,
    item: &Item,
    mut piece: Piece,
    reach: Reach,
) -> Result<()> {
    let (home, recorded) = (origins.home, item.history.pull_request.as_ref());
    let known = recorded.map(|pull| origin.github_with_token()?.pull(pull.number)).transpose()?;
    if let Some(pull) = known.as_ref().filter(|pull| !pull.is_open()) {
        return Err(Error::failed(format!("{} is no longer open", pull.html_url))
            .hint("reopen it, or let the next night take note"));
    }
    let head = branch::push(home, origin, item, &mut piece)?;
    if reach < Reach::PullRequest {
        return Ok(());
    }
    let proposal = proposal(origins, origin, item, &piece, head)?;
    let github = origin.github_with_token()?;
    let pull = known.map_or_else(|| github.propose(proposal.clone()), Ok)?;
    let body = pull.body.as_deref().unwrap_or_default();
    if body != proposal.body && pull_request::is_unedited(body) {
        github.set_body(pull.number, &proposal.body)?;
    }
    retarget(home, origin, item, &pull)?;
    home.record(
        &item.id,
        Event::PullRequest(PullRequest { number: pull.number, url: pull.html_url }),
    )
}

fn finished_change(item: &Item) -> Result<&Change> {
    let (id, history) = (&item.id, &item.history);
    let outcome = history.verdict.as_ref().map(|verdict| verdict.outcome);
    let why = match history.work() {
        _ if item.state != State::Done => format!("is in {}/, not done/", item.state),
        _ if !matches!(outcome, Some(Outcome::Pass | Outcome::Review)) => "has not passed".into(),
        None => "changed nothing".into(),
        Some((change, _)) => return Ok(change),
    };
    Err(Error::usage(format!("{id} {why}, so there is nothing to publish"))
        .hint(format!("cq show {}", id.argument())))
}

/// Fails if one of them is no longer done, since its work would ride in on the child.
fn unlanded_parents(
    home: &Home,
    config: &Config,
    item: &Item,
    change: &Change,
) -> Result<Vec<Item>> {
    let mut parents = Vec::new();
    for parent in &change.parents {
        match home.locate(parent)? {
            Some(file) if file.state == State::Done => {
                parents.push(board::load(home, config, &file)?);
            }
            Some(file) if file.state == State::Landed => {}
            None if !home.task_logs(parent).exists() => {}
            None if home.history(parent)?.landed_at.is_some() => {}
            Some(_) | None => {
                let (id, name) = (&item.id, item.id.argument());
                return Err(Error::failed(format!("{id} is built on {parent}, which is not done"))
                    .hint(format!(
                        "finish that, or drop it from `after` and `cq retry {name} --fresh`"
                    )));
            }
        }
    }
    Ok(parents)
}

/// The branch to merge into, which is the last unlanded parent's, and what to call each parent.
fn footing(home: &Home, origin: &Origin<'_>, item: &Item) -> Result<(String, Vec<String>)> {
    let (mut target, mut names) = (origin.base.clone(), Vec::new());
    for parent in item.history.change.iter().flat_map(|change| &change.parents) {
        let history = home.history(parent)?;
        if let Some(branch) = history.pushed_as.filter(|_| history.landed_at.is_none()) {
            let number = history.pull_request.map(|pull| format!("#{}", pull.number));
            names.push(number.unwrap_or_else(|| text::code(&branch)));
            target = branch;
        }
    }
    Ok((target, names))
}

/// Aims a stacked pull request past a parent that has landed, whose branch leads nowhere now. A
/// base that a person chose stays, and so does one that holds work which has been replaced.
pub(super) fn retarget(home: &Home, origin: &Origin<'_>, item: &Item, pull: &Pull) -> Result<()> {
    let (target, _) = footing(home, origin, item)?;
    let (Some(change), true) = (&item.history.change, pull.base.branch.starts_with("auto/")) else {
        return Ok(());
    };
    for id in &change.parents {
        let parent = home.history(id)?;
        let is_same_work = || {
            parent.pushed.as_ref().map_or(Ok(false), |tip| origin.repo.contains(&change.start, tip))
        };
        if parent.attempts > 0 && parent.landed_at.is_none() && !is_same_work()? {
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
    item: &Item,
    piece: &Piece,
    head: String,
) -> Result<Proposal> {
    let Resolved { task, settings, .. } = resolved(item)?;
    let (base, parents) = footing(origins.home, origin, item)?;
    let view = TaskView::new(item, None, chrono::Utc::now(), host::zone());
    let secrets = site::secrets(origins.config, settings);
    let description = Description {
        task: &view,
        text: &task.body,
        closes: task.keys.closes,
        head: &piece.tip,
        parents: &parents,
        redact: &|text| checks::mask(&secrets.redact(text)),
    };
    let (title, body) = (description.title(), description.body());
    Ok(Proposal { title, body, head, base, draft: view.outcome != Some(Outcome::Pass) })
}
