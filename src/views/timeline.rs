//! The latest night as stretches of time. Unlike the report, it reads a bounded number of tasks.

use std::collections::HashSet;

use serde::Serialize;

use crate::changes::standing::Standings;
use crate::domain::Time;
use crate::domain::config::Config;
use crate::domain::history::Span;
use crate::domain::night::{Idle, Integration};
use crate::domain::outcome::Outcome;
use crate::domain::provider::Usage;
use crate::domain::task::TaskId;
use crate::domain::view::report::Progress;
use crate::error::Result;
use crate::queue::{engine_state, nights};
use crate::system::store::Home;

const MOST_TASKS: usize = 200;

#[derive(Serialize)]
pub struct Timeline {
    night: String,
    began: Time,
    ended: Time,
    progress: Progress,
    /// The latest that the night took, last first.
    tasks: Vec<Worked>,
    /// How many earlier ones are left out of `tasks` and `cost_usd`.
    omitted: usize,
    cost_usd: Option<f64>,
    idle: Vec<Idle>,
    warnings: Vec<String>,
    integration: Vec<Integration>,
}

#[derive(Serialize)]
struct Worked {
    id: TaskId,
    project: Option<String>,
    outcome: Option<Outcome>,
    spans: Vec<Span>,
}

pub fn latest(home: &Home, config: &Config) -> Result<Option<Timeline>> {
    let Some(night) = nights::latest(home)? else { return Ok(None) };
    let record = home.night_journal(&night)?.into_state();
    let live = engine_state::live(home)?.filter(|live| live.night == night);
    let (progress, ended) = match (record.has_ended, &live) {
        (true, _) => (Progress::Ended, record.latest),
        (false, Some(_)) => (Progress::Running, chrono::Utc::now()),
        (false, None) => (Progress::CutShort, record.latest),
    };
    let mut taken = HashSet::new();
    let ids: Vec<&TaskId> = record.took.iter().rev().filter(|id| taken.insert(*id)).collect();
    let (mut tasks, mut used) = (Vec::new(), Usage::default());
    let mut standings = Standings::new(home, config);
    for id in ids.iter().copied().take(MOST_TASKS) {
        let finished = standings.by_id(id)?;
        let mut history = finished
            .as_ref()
            .map_or_else(|| home.history(id), |task| Ok(task.history().clone()))?;
        for (_, spend) in history.spends.iter().filter(|(at, _)| record.includes(*at)) {
            used += spend.usage;
        }
        history.spans.retain(|span| record.includes(span.from));
        let is_running = live.iter().flat_map(|live| &live.running).any(|one| one.claim.id == *id);
        if let Some(span) = history.spans.last_mut().filter(|_| is_running) {
            span.to = ended;
        }
        tasks.push(Worked {
            id: id.clone(),
            project: history.start.and_then(|start| start.project),
            outcome: finished.and_then(|task| task.view().outcome),
            spans: history.spans,
        });
    }
    Ok(Some(Timeline {
        night,
        began: record.began,
        // A night that was killed worked on after its own last word.
        ended: tasks.iter().flat_map(|task| &task.spans).map(|span| span.to).fold(ended, Time::max),
        progress,
        omitted: ids.len() - tasks.len(),
        tasks,
        cost_usd: used.cost_usd,
        idle: record.idle,
        warnings: record.warnings,
        integration: record.integrations,
    }))
}
