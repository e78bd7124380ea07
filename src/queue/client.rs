//! The one way for a command to give the engine work. It leaves a request in `state/requests/`,
//! and may then follow the engine until that is answered.

use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use chrono::Utc;
use serde::{Deserialize, Serialize};

use super::{engine_state, nights, recurring};
use crate::domain::task::{State, TaskId};
use crate::domain::view::status::Live;
use crate::domain::{Time, text};
use crate::error::{Error, ErrorKind, Result};
use crate::system::process;
use crate::system::store::{Home, QueueFile, cache, files};

const PATIENCE: Duration = Duration::from_secs(20);
const POLL: Duration = Duration::from_millis(20);
/// How many answers are kept, for followers that are slow to look.
const ANSWERS_KEPT: usize = 20;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Request {
    /// `from` is the time that the night's hours count from.
    Night {
        from: Time,
    },
    Run {
        id: TaskId,
    },
}

/// How a batch of work ended.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct BatchResult {
    /// The stamp of its report; `None` if there was nothing to tell.
    pub night: Option<String>,
    pub has_failures: bool,
    /// Due work is left for lack of a provider, a working base or time.
    pub is_short: bool,
}

/// What an engine shows while it works.
pub enum Progress<'a> {
    /// Something happened, in a line that is also in the trace.
    Line(&'a str),
    /// A task has entered a step; a live display shows this by itself.
    Step(&'a str),
    Live(&'a Live),
}

#[derive(Serialize, Deserialize)]
struct BatchAnswer {
    at: Time,
    requests: Vec<Request>,
    result: Result<BatchResult, String>,
}

impl Request {
    /// For the task in `file`: itself, or a recurring task's new copy.
    pub fn run(home: &Home, file: &QueueFile) -> Result<(Self, TaskId)> {
        let refuse = |why: &str, command: &str| {
            let error = Error::usage(format!("{} {why}", file.id));
            Err(error.hint(format!("cq {command} {}", file.id.argument())))
        };
        let id = match file.state {
            State::Todo | State::Doing => file.id.clone(),
            State::Recurring => recurring::fire(home, file, Utc::now())?,
            State::Draft => return refuse("is a draft", "approve"),
            State::Done | State::Failed => return refuse("has already run", "retry"),
            State::Landed => return refuse("has landed", "show"),
        };
        Ok((Self::Run { id: id.clone() }, id))
    }
}

/// Returns once an engine has the request: the one that holds the home, or else a new one.
pub fn submit(home: &Home, request: &Request) -> Result<()> {
    let _only_submitter = home.lock("launch")?;
    if home.engine()?.is_some() {
        let (posted, began) = (post(home, request)?, Instant::now());
        while posted.exists() && home.engine()?.is_some() && began.elapsed() < PATIENCE {
            std::thread::sleep(POLL);
        }
        if !posted.exists() {
            return Ok(());
        }
        files::remove(&posted)?;
        if home.engine()?.is_some() {
            return Err(Error::new(ErrorKind::Busy, "the running night is taking no more work")
                .hint("try again when it has ended"));
        }
    }
    launch_engine(home, request)
}

fn launch_engine(home: &Home, request: &Request) -> Result<()> {
    let mut command = Command::new(process::own_program()?);
    command.current_dir(home.root()).arg("--home").arg(home.root());
    match request {
        Request::Night { .. } => command.arg("night"),
        Request::Run { id } => command.args(["run", "--", id.as_str()]),
    };
    let (log, began) = (home.logs().join("launched.log"), Instant::now());
    let engine = process::detach(&mut command, &log)?;
    // An engine drops the requests that it finds as it starts, so the next must wait for this.
    while !engine.is_finished() && engine_state::live(home)?.is_none() {
        if began.elapsed() > PATIENCE {
            return Ok(());
        }
        std::thread::sleep(POLL);
    }
    // A night that ends at once with 0 or 1 has done its work.
    if !engine.is_finished() || matches!(engine.join(), Ok(Some(0 | 1))) {
        return Ok(());
    }
    let said = files::read_text(&log)?.unwrap_or_default();
    Err(Error::usage(format!("nothing started: {}", text::one_line(&said, 400))))
}

/// Gives the request to the daemon, and shows its work until the request has been dealt with.
pub fn follow(
    home: &Home,
    request: &Request,
    observe: &mut dyn FnMut(Progress<'_>),
) -> Result<BatchResult> {
    let (daemon, mut trace, posted_at) = (home.engine()?, TraceReader::at_end(home)?, Utc::now());
    let posted = post(home, request)?;
    let result = loop {
        std::thread::sleep(Duration::from_millis(50));
        // Read before the answers, so that a daemon which answers and then stops is not missed.
        let is_gone = home.engine()? != daemon;
        let live = engine_state::live(home)?.unwrap_or_default();
        let is_ours = |answer: &BatchAnswer| {
            answer.at > posted_at && (answer.result.is_err() || answer.requests.contains(request))
        };
        let mut result = answers(home)?.into_iter().find(is_ours).map(|answer| answer.result);
        if let Request::Run { id } = request {
            result = result_of_task(home, id, &live, result)?;
        }
        trace.show(home, observe)?;
        observe(Progress::Live(&live));
        match result {
            Some(result) => break result,
            None if is_gone => break Err("it has stopped".into()),
            None => {}
        }
    };
    files::remove(&posted)?;
    result.map_err(|why| {
        Error::failed(format!("the daemon could not finish: {why}")).hint("cq status")
    })
}

/// `cq run` answers for its own task, and does not wait for the rest of a night.
fn result_of_task(
    home: &Home,
    id: &TaskId,
    live: &Live,
    of_batch: Option<Result<BatchResult, String>>,
) -> Result<Option<Result<BatchResult, String>>> {
    let state = home.locate(id)?.map(|file| file.state);
    let (has_failures, is_short) = (state == Some(State::Failed), state == Some(State::Todo));
    let is_running = live.running.iter().any(|lane| lane.claim.id == *id);
    if state.is_some_and(State::is_finished) && !is_running {
        return Ok(Some(Ok(BatchResult { night: nights::latest(home)?, has_failures, is_short })));
    }
    Ok(of_batch.map(|result| result.map(|batch| BatchResult { has_failures, is_short, ..batch })))
}

/// The request has been taken once the returned file is gone.
fn post(home: &Home, request: &Request) -> Result<PathBuf> {
    let name = format!("{}-{}.json", Utc::now().timestamp_micros(), std::process::id());
    let path = requests_folder(home).join(name);
    cache::write(&path, request).map(|()| path)
}

pub fn requests_folder(home: &Home) -> PathBuf {
    home.state("requests")
}

/// For the engine: the waiting requests, oldest first.
pub fn take_requests(home: &Home) -> Result<Vec<Request>> {
    let dir = requests_folder(home);
    let mut names = files::names(&dir)?;
    names.retain(|name| name.ends_with(".json"));
    names.sort();
    let mut requests = Vec::new();
    for path in names.into_iter().map(|name| dir.join(name)) {
        requests.extend(cache::read(&path)?);
        files::remove(&path)?;
    }
    Ok(requests)
}

/// For a new engine. Whoever posted a request before `time` has given up on the last one.
pub fn drop_requests(home: &Home, time: Time) -> Result<()> {
    let (dir, first) = (requests_folder(home), time.timestamp_micros().to_string());
    let names = files::names(&dir)?.into_iter().filter(|name| name.ends_with(".json"));
    names.filter(|name| *name < first).try_for_each(|name| files::remove(&dir.join(name)))
}

/// For the daemon: tells whoever follows one of `requests` how their batch ended.
pub fn answer(home: &Home, requests: Vec<Request>, result: &Result<BatchResult>) -> Result<()> {
    if requests.is_empty() && result.is_ok() {
        return Ok(());
    }
    let mut all = answers(home)?;
    all.drain(..all.len().saturating_sub(ANSWERS_KEPT));
    let result = result.clone().map_err(|error| error.with_remedy());
    all.push(BatchAnswer { at: Utc::now(), requests, result });
    cache::write(&answers_file(home), &all)
}

fn answers(home: &Home) -> Result<Vec<BatchAnswer>> {
    Ok(cache::read(&answers_file(home))?.unwrap_or_default())
}

fn answers_file(home: &Home) -> PathBuf {
    home.state("answers.json")
}

/// How far the latest night's trace has been shown.
struct TraceReader {
    night: Option<String>,
    offset: usize,
}

impl TraceReader {
    fn at_end(home: &Home) -> Result<Self> {
        let night = nights::latest(home)?;
        let file = night.as_ref().and_then(|night| home.trace_file(night).metadata().ok());
        Ok(Self { night, offset: file.map_or(0, |file| file.len() as usize) })
    }

    fn show(&mut self, home: &Home, observe: &mut dyn FnMut(Progress<'_>)) -> Result<()> {
        let Some(night) = nights::latest(home)? else { return Ok(()) };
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
