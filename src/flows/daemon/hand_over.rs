//! `cq night` and `cq run` where the daemon is the engine: post the request, and follow it.

use std::path::PathBuf;
use std::time::Duration;

use chrono::Utc;
use serde::{Deserialize, Serialize};

use crate::domain::Time;
use crate::domain::config::Config;
use crate::domain::task::{State, TaskId};
use crate::domain::view::status::Live;
use crate::error::{Error, Result};
use crate::flows::control::{self, Request};
use crate::flows::report;
use crate::flows::runner::{Progress, Summary};
use crate::system::store::{Home, files};

/// Answers are kept for followers that are slow to look.
const KEPT: usize = 20;

/// How a batch of the daemon's ended.
#[derive(Default, Serialize, Deserialize)]
struct Answer {
    at: Time,
    requests: Vec<Request>,
    night: Option<String>,
    has_failures: bool,
    is_short: bool,
    error: Option<String>,
}

fn answers_file(home: &Home) -> PathBuf {
    home.state("answers.json")
}

fn answers(home: &Home) -> Result<Vec<Answer>> {
    Ok(files::read_state(&answers_file(home))?.unwrap_or_default())
}

pub(super) fn answer(home: &Home, ended: &Result<Summary>) -> Result<()> {
    let answer = match ended {
        Ok(summary) if summary.requests.is_empty() => return Ok(()),
        Ok(Summary { report, has_failures, is_short, requests }) => Answer {
            requests: requests.clone(),
            night: report.as_ref().map(|report| report.night.clone()),
            has_failures: *has_failures,
            is_short: *is_short,
            ..Answer::default()
        },
        Err(error) => Answer { error: Some(error.with_remedy()), ..Answer::default() },
    };
    let mut all = answers(home)?;
    all.drain(..all.len().saturating_sub(KEPT));
    all.push(Answer { at: Utc::now(), ..answer });
    files::write_state(&answers_file(home), &all)
}

/// Gives what the request would have given in an engine of its own.
pub fn hand_over(
    home: &Home,
    config: &Config,
    request: Request,
    observe: &mut dyn FnMut(Progress<'_>),
) -> Result<Summary> {
    let (daemon, mut trace, posted) = (home.engine()?, Trace::at_end(home)?, Utc::now());
    let file = control::post(home, &request)?;
    let answer = loop {
        std::thread::sleep(Duration::from_millis(50));
        let (is_gone, live) = (home.engine()? != daemon, control::live(home)?.unwrap_or_default());
        let is_ours = |one: &Answer| {
            one.at > posted && (one.error.is_some() || one.requests.contains(&request))
        };
        let mut answer = answers(home)?.into_iter().find(is_ours);
        if let Request::Run { id } = &request {
            answer = for_task(home, id, &live, answer)?;
        }
        trace.show(home, observe)?;
        observe(Progress::Live(&live));
        match answer {
            Some(answer) => break answer,
            None if is_gone => {
                break Answer { error: Some("it has stopped".into()), ..Answer::default() };
            }
            None => {}
        }
    };
    files::remove(&file)?;
    if let Some(error) = answer.error {
        return Err(
            Error::failed(format!("the daemon could not finish: {error}")).hint("cq status")
        );
    }
    let report = answer.night.map(|night| report::read(home, config, Some(&night))).transpose()?;
    let (has_failures, is_short) = (answer.has_failures, answer.is_short);
    Ok(Summary { report, has_failures, is_short, requests: vec![request] })
}

/// `cq run` answers for its own task, and does not wait for the rest of a night.
fn for_task(
    home: &Home,
    id: &TaskId,
    live: &Live,
    batch: Option<Answer>,
) -> Result<Option<Answer>> {
    let state = home.locate(id)?.map(|file| file.state);
    if state.is_some_and(State::is_finished) && live.running.iter().all(|lane| lane.claim.id != *id)
    {
        let (night, has_failures) = (report::latest(home)?, state == Some(State::Failed));
        return Ok(Some(Answer { night, has_failures, ..Answer::default() }));
    }
    let (has_failures, is_short) = (state == Some(State::Failed), state == Some(State::Todo));
    Ok(batch.map(|batch| Answer { has_failures, is_short, ..batch }))
}

/// How far the latest night's trace has been shown.
struct Trace {
    night: Option<String>,
    offset: usize,
}

impl Trace {
    fn at_end(home: &Home) -> Result<Self> {
        let night = report::latest(home)?;
        let file = night.as_ref().and_then(|night| home.trace_file(night).metadata().ok());
        Ok(Self { night, offset: file.map_or(0, |file| file.len() as usize) })
    }

    fn show(&mut self, home: &Home, observe: &mut dyn FnMut(Progress<'_>)) -> Result<()> {
        let Some(night) = report::latest(home)? else { return Ok(()) };
        if self.night.replace(night.clone()).as_ref() != Some(&night) {
            self.offset = 0;
        }
        let (bytes, _) = files::read_part(&home.trace_file(&night), self.offset as i64, 1 << 20)?;
        for line in
            bytes.split_inclusive(|byte| *byte == b'\n').filter(|line| line.ends_with(b"\n"))
        {
            self.offset += line.len();
            if let Some((_, said)) = String::from_utf8_lossy(line).split_once(" INFO ") {
                observe(Progress::Line(said.trim_end()));
            }
        }
        Ok(())
    }
}
