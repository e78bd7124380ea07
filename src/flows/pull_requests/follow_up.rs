//! What has become of the pull requests: merged, closed, or in need of more work.

use super::origin::{Origin, Origins, resolved};
use super::{branch, publish};
use crate::domain::config::Config;
use crate::domain::event::{Event, Retry};
use crate::domain::outcome::Outcome;
use crate::domain::pull_request::feedback::{self, MAX_COMMENTS, MAX_FAILURES, Standing};
use crate::domain::task::State;
use crate::domain::text;
use crate::domain::view::Item;
use crate::error::{Error, Result};
use crate::flows::stack::Piece;
use crate::flows::{board, checkout, review, site};
use crate::system::github::Pull;
use crate::system::store::{Home, QueueFile};

/// How often one pull request is sent back to the agent without a person asking.
const MAX_FOLLOW_UPS: usize = 3;

/// The tasks whose pull requests were open when cq last looked. One that was sent back can be
/// waiting or have failed, and still be merged.
pub fn watched(home: &Home) -> Result<Vec<QueueFile>> {
    let mut files = Vec::new();
    for state in [State::Done, State::Failed, State::Todo] {
        for file in home.list(state)?.tasks {
            let history = home.history(&file.id)?;
            let is_over = history.verdict.is_some_and(|it| it.outcome == Outcome::Discarded)
                || history.retry.is_some_and(|retry| retry.fresh)
                || history.landed_at.is_some();
            files.extend((history.pull_request.is_some() && !is_over).then_some(file));
        }
    }
    files.sort_by(|a, b| a.id.cmp(&b.id));
    Ok(files)
}

/// Acts on the state of a [`watched`] task's pull request, and says what that is.
pub fn follow_up(origins: &mut Origins<'_>, file: &QueueFile) -> Result<String> {
    let (home, config) = (origins.home, origins.config);
    let _publishing = home.lock_for_editing("publishing")?;
    let item = board::load(home, config, file)?;
    let (Some(known), Some(change)) = (&item.history.pull_request, &item.history.change) else {
        return Err(Error::failed("it has no pull request"));
    };
    let origin = origins.of(&item, change)?;
    let pull = origin.github_with_token()?.pull(known.number)?;
    let mut piece = Piece::of(home, &origin.repo, &file.id)?
        .ok_or_else(|| Error::failed("its change was made in another repository"))?;
    let news = if pull.is_merged() {
        merged(home, &origin, &item, file, &piece, &pull)?
    } else if !pull.is_open() {
        review::discard(home, config, file)?;
        let text = format!("pull request #{} was closed without a merge", pull.number);
        home.record(&file.id, Event::Noted { text })?;
        "was closed, so the task is discarded".into()
    } else {
        publish::retarget(home, &origin, &item, &pull)?;
        let is_current = branch::pull(home, &origin, &item, &mut piece)?;
        if is_current && file.state == State::Done && piece.tip == pull.head.sha {
            send_back(home, config, &origin, &item, file, &pull)?
        } else {
            "is open, and behind the task".into()
        }
    };
    Ok(format!("Pull request #{} of {} {news}", pull.number, file.id))
}

fn merged(
    home: &Home,
    origin: &Origin<'_>,
    item: &Item,
    file: &QueueFile,
    piece: &Piece,
    pull: &Pull,
) -> Result<String> {
    // A landed task's branch is deleted in time, and may hold work that never went up.
    let is_ahead = item.history.pushed.as_ref() != Some(&piece.tip) && piece.tip != pull.head.sha;
    let kept = is_ahead.then(|| branch::set_aside(origin, item, &piece.tip)).transpose()?;
    let how = format!("pull request #{}", pull.number);
    home.transition(
        file,
        Event::Landed { how, commit: pull.merge_commit_sha.clone() },
        State::Landed,
    )?;
    checkout::release(home, &origin.repo, &piece.change.branch)?;
    let kept = kept.map(|name| format!("; its commits that were not pushed are kept as {name}"));
    Ok(format!("was merged{}", kept.unwrap_or_default()))
}

/// Queues one retry for a head commit that has failed checks or new review comments.
fn send_back(
    home: &Home,
    config: &Config,
    origin: &Origin<'_>,
    item: &Item,
    file: &QueueFile,
    pull: &Pull,
) -> Result<String> {
    let (github, history, head) = (origin.github_with_token()?, &item.history, &pull.head.sha);
    let checks = github.checks(head)?;
    let mut comments = github.review_comments(pull.number, &history.comments_seen)?;
    let headline = feedback::headline(&checks, &comments);
    let failed: Vec<_> = checks.iter().filter(|check| check.standing == Standing::Failed).collect();
    if failed.is_empty() && comments.is_empty() {
        return Ok(format!("is open, with {headline}"));
    }
    let tries = history.followed_up.len();
    if history.followed_up.contains(head) || tries >= MAX_FOLLOW_UPS {
        let (number, tries) = (pull.number, text::count(tries, "follow-up"));
        return Err(Error::failed(format!(
            "#{number} has {headline} after {tries}, so it is yours"
        ))
        .hint(format!("cq retry {} --note \"a hint\"", file.id.argument())));
    }
    comments.truncate(MAX_COMMENTS);
    let failures = failed.into_iter().take(MAX_FAILURES).map(|check| github.failure(check));
    let note = feedback::note(pull.number, &failures.collect::<Result<Vec<_>>>()?, &comments);
    let note = site::secrets(config, &resolved(item)?.settings).redact(&note).into_owned();
    review::retry(home, config, file, Retry { note: Some(note), fresh: false })?;
    let comments = comments.into_iter().map(|comment| comment.id).collect();
    home.record(&file.id, Event::FollowedUp { head: head.clone(), comments })?;
    Ok(format!("has {headline}, so the task was sent back"))
}
