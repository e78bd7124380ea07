//! Runs, tokens, cost, and pass and land rates, by day, project and model.

use std::collections::BTreeMap;

use chrono::NaiveDate;
use chrono_tz::Tz;
use serde::Serialize;

use crate::domain::Time;
use crate::domain::event::{Event, Start, Step};
use crate::domain::history::Record;
use crate::domain::outcome::Outcome;
use crate::domain::provider::Usage;

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct UsageView {
    pub total: Tally,
    /// Every day of the period, oldest first, as `2027-01-31`.
    pub by_day: Vec<Row>,
    pub by_project: Vec<Row>,
    pub by_model: Vec<Row>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Row {
    pub name: String,
    #[serde(flatten)]
    pub tally: Tally,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
pub struct Tally {
    /// Attempts that reached a verdict of their own; a cancel is none.
    pub runs: usize,
    pub passed: usize,
    /// Runs that left a change to land, and how many of those have landed since.
    pub changes: usize,
    pub landed: usize,
    pub pass_rate: Option<f64>,
    pub land_rate: Option<f64>,
    #[serde(flatten)]
    pub usage: Usage,
    /// Calls that reported no cost, which `cost_usd` therefore lacks.
    pub unpriced: usize,
}

impl Tally {
    fn add(&mut self, other: &Self) {
        self.runs += other.runs;
        self.passed += other.passed;
        self.changes += other.changes;
        self.landed += other.landed;
        self.usage += other.usage;
        self.unpriced += other.unpriced;
        let rate = |part: usize, whole: usize| (whole > 0).then(|| part as f64 / whole as f64);
        self.pass_rate = rate(self.passed, self.runs);
        self.land_rate = rate(self.landed, self.changes);
    }
}

/// One call or one run, and where it counts.
#[derive(Debug, Clone)]
pub struct Entry {
    at: Time,
    project: Option<String>,
    model: Option<String>,
    tally: Tally,
}

/// The calls and runs in one task's journal. A landing counts towards the run that it lands.
pub fn entries(journal: &str) -> Vec<Entry> {
    let (mut entries, mut start) = (Vec::<Entry>::new(), None::<Start>);
    let (mut model, mut last_run, mut has_work) = (None, None, false);
    for line in journal.lines() {
        // Most of a journal is of no interest here, and the kind of a line is near its start.
        let kind = line.split_once("\"event\":\"").and_then(|(_, rest)| rest.split_once('"'));
        let kind = kind.map_or("", |(kind, _)| kind);
        has_work |= kind == "committed" && !line.contains("\"files\":0,");
        let is_wanted = matches!(kind, "started" | "spent" | "ended" | "landed" | "reopened");
        let record = is_wanted.then(|| serde_json::from_str::<Record<Event>>(line).ok()).flatten();
        let Some(Record { at, event, .. }) = record else { continue };
        let project = start.as_ref().and_then(|start| start.project.clone());
        if let Event::Started(new) = event {
            model = new.provider.as_ref().map(|provider| model_name(provider, &new.model));
            start = Some(new);
        } else if let Event::Spent(spend) = event {
            let name = Some(model_name(&spend.provider, &spend.model));
            if matches!(spend.step, Step::Agent | Step::Fix) {
                model.clone_from(&name);
            }
            let unpriced = usize::from(spend.usage.cost_usd.is_none());
            let tally = Tally { usage: spend.usage, unpriced, ..Tally::default() };
            entries.push(Entry { at, project, model: name, tally });
        } else if let Event::Ended(verdict) = event {
            let (passed, is_usable) = match verdict.outcome {
                Outcome::Pass => (1, true),
                Outcome::Review => (0, true),
                Outcome::Blocked | Outcome::Fail => (0, false),
                Outcome::Canceled | Outcome::Discarded => continue,
            };
            let changes = usize::from(is_usable && has_work);
            let tally = Tally { runs: 1, passed, changes, ..Tally::default() };
            last_run = Some(entries.len());
            entries.push(Entry { at, project, model: model.clone(), tally });
        } else if let Some(run) = last_run {
            let has_landed = matches!(event, Event::Landed(_));
            entries[run].tally.changes |= usize::from(has_landed);
            entries[run].tally.landed = usize::from(has_landed);
        }
    }
    entries
}

fn model_name(provider: &str, model: &Option<String>) -> String {
    model.as_ref().map_or_else(|| provider.into(), |model| format!("{provider}/{model}"))
}

impl UsageView {
    /// The `days` days that start with `first`, in the user's zone.
    pub fn new(entries: &[Entry], first: NaiveDate, days: usize, zone: Tz) -> Self {
        let mut by_day: BTreeMap<NaiveDate, Tally> =
            first.iter_days().take(days).map(|day| (day, Tally::default())).collect();
        let [mut by_project, mut by_model]: [BTreeMap<&str, Tally>; 2] = Default::default();
        let mut total = Tally::default();
        for Entry { at, project, model, tally } in entries {
            let Some(day) = by_day.get_mut(&at.with_timezone(&zone).date_naive()) else { continue };
            day.add(tally);
            total.add(tally);
            by_project.entry(project.as_deref().unwrap_or("(none)")).or_default().add(tally);
            by_model.entry(model.as_deref().unwrap_or("(script)")).or_default().add(tally);
        }
        fn rows(tallies: BTreeMap<impl ToString, Tally>) -> Vec<Row> {
            tallies.into_iter().map(|(name, tally)| Row { name: name.to_string(), tally }).collect()
        }
        Self { total, by_day: rows(by_day), by_project: rows(by_project), by_model: rows(by_model) }
    }
}
