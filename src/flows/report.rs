//! A night's report, built from its journal and its tasks' as they stand now.

use std::collections::{BTreeMap, HashSet};

use super::board::{self, Overview};
use super::{review, stack};
use crate::domain::config::Config;
use crate::domain::outcome::Outcome;
use crate::domain::provider::Usage;
use crate::domain::task::{State, TaskId};
use crate::domain::view::TaskView;
use crate::domain::view::report::{Progress, ProviderUse, Report};
use crate::error::{Error, ErrorKind, Result};
use crate::system::host;
use crate::system::store::{Home, files};

/// The stamp of the latest night. Stamps are in local time, so they need not sort.
pub fn latest(home: &Home) -> Result<Option<String>> {
    let noted = files::read_state::<String>(&home.state("last-night.json"))?;
    match noted.filter(|night| home.night_file(night).exists()) {
        Some(night) => Ok(Some(night)),
        None => Ok(home.nights()?.pop()),
    }
}

/// The latest night, if it was killed a short while ago: whoever carries on adds to its report.
pub fn cut_short(home: &Home) -> Result<Option<String>> {
    let Some(night) = latest(home)? else { return Ok(None) };
    let record = home.night_journal(&night)?;
    let is_recent = chrono::Utc::now() - record.latest < chrono::TimeDelta::hours(12);
    Ok((!record.has_ended && is_recent).then_some(night))
}

pub fn set_latest(home: &Home, night: &str) -> Result<()> {
    files::write_state(&home.state("last-night.json"), &night)
}

/// The latest night's report, or that of the last night whose stamp starts with `night`.
pub fn read(home: &Home, config: &Config, night: Option<&str>) -> Result<Report> {
    let found = match night {
        Some(start) => home.nights()?.into_iter().rfind(|night| night.starts_with(start)),
        None => latest(home)?,
    };
    let missed = super::schedule::missed(home, config)?.filter(|_| night.is_none());
    let missed = missed.map(|missed| missed.describe(chrono::Utc::now(), host::zone()));
    let message = match night {
        Some(night) => format!("no night's stamp starts with {night}"),
        None => missed.clone().unwrap_or("no night has run yet".into()),
    };
    let night = found.ok_or_else(|| Error::new(ErrorKind::NotFound, message).hint("cq night"))?;
    review::notice_merges(home, config, review::Fetch::No)?;
    let mut report = build(home, config, &night, &Overview::read(home, config)?)?;
    report.warnings.splice(..0, missed);
    Ok(report)
}

pub fn build(home: &Home, config: &Config, night: &str, overview: &Overview) -> Result<Report> {
    let record = home.night_journal(night)?.into_state();
    let is_running = overview.live.night == night && !record.has_ended;
    let ended = if is_running { chrono::Utc::now() } else { record.latest };
    let mut unfinished: BTreeMap<TaskId, (usize, TaskView)> = overview
        .tasks()
        .into_iter()
        .enumerate()
        .map(|(at, task)| (task.id.clone(), (at, task)))
        .collect();
    let drafts = unfinished.values().filter(|(_, task)| task.state == State::Draft).count();

    let (mut tasks, mut taken) = (Vec::new(), HashSet::new());
    let mut providers: BTreeMap<String, ProviderUse> = BTreeMap::new();
    let mut total = Usage::default();
    for id in record.took.iter().filter(|id| taken.insert(*id)) {
        let item = State::FINISHED
            .iter()
            .map(|state| home.task_file(*state, id))
            .find(|file| file.path.exists());
        let item = item.map(|file| board::load(home, config, &file)).transpose()?;
        let history =
            item.as_ref().map_or_else(|| home.history(id), |item| Ok(item.history.clone()))?;
        for (_, spend) in history.spends.iter().filter(|(at, _)| record.includes(*at)) {
            let used = providers.entry(spend.provider.clone()).or_default();
            used.usage += spend.usage;
            used.unpriced += usize::from(spend.usage.cost_usd.is_none());
            used.billed.extend(spend.billing.filter(|billing| !used.billed.contains(billing)));
            total += spend.usage;
        }
        let hold = item.as_ref().map(|item| stack::hold(home, item)).transpose()?.flatten();
        let finished = item.map(|item| TaskView::new(&item, hold, ended, host::zone()));
        tasks.extend(finished.or_else(|| unfinished.remove(id).map(|(_, task)| task)));
    }
    let mut waiting: Vec<_> =
        unfinished.into_values().filter(|(_, task)| task.state == State::Todo).collect();
    waiting.sort_by_key(|(at, _)| *at);
    tasks.extend(waiting.into_iter().map(|(_, task)| task));
    for (name, used) in &mut providers {
        used.windows = overview
            .conditions
            .accounts
            .get(name)
            .map(|account| account.windows.clone())
            .unwrap_or_default();
        used.windows.retain(|window| window.resets_at > ended);
    }
    let mut earlier = 0;
    for file in home.list(State::Done)?.tasks.iter().filter(|file| !taken.contains(&file.id)) {
        earlier += usize::from(home.history(&file.id)?.work().is_some());
    }
    let progress = match (is_running, record.has_ended) {
        (true, _) => Progress::Running,
        (false, true) => Progress::Ended,
        (false, false) => Progress::CutShort,
    };
    Ok(Report {
        tasks,
        cost_usd: total.cost_usd,
        integration: record.integrations.clone(),
        night: night.into(),
        began: record.began,
        ended,
        progress,
        warnings: record.warnings.clone(),
        notes: record.notes.clone(),
        idle: record.idle.clone(),
        providers,
        earlier,
        unanswered: unanswered(home, &taken)?,
        drafts,
    })
}

/// Those among the latest in `failed/` that failed or asked a question in another night.
fn unanswered(home: &Home, tonight: &HashSet<&TaskId>) -> Result<Vec<TaskId>> {
    const LATEST: usize = 20;
    let mut ids: Vec<TaskId> =
        home.list(State::Failed)?.tasks.into_iter().map(|file| file.id).collect();
    ids.retain(|id| !tonight.contains(id));
    ids.sort_unstable_by(|a, b| b.cmp(a));
    let mut unanswered = Vec::new();
    for id in ids.into_iter().take(LATEST) {
        let outcome = home.history(&id)?.verdict.map(|verdict| verdict.outcome);
        unanswered.extend(matches!(outcome, Some(Outcome::Fail | Outcome::Blocked)).then_some(id));
    }
    Ok(unanswered)
}

pub fn write(home: &Home, report: &Report) -> Result<()> {
    files::replace(&home.report_file(&report.night), report.markdown(host::zone()).as_bytes())
}
