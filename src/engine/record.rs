//! What a batch leaves for people: its journal, trace, live status and report.
//!
//! The night's files appear with its first news, so a batch with none leaves nothing behind.

use std::time::{Duration, Instant};

use chrono::Utc;

use super::Engine;
use super::throttle::Throttle;
use crate::domain::config::Config;
use crate::domain::night::{NightEvent, NightHistory};
use crate::domain::secrets::Secrets;
use crate::domain::text;
use crate::domain::view::report::Report;
use crate::domain::view::status::Live;
use crate::error::Result;
use crate::queue::client::Progress;
use crate::queue::overview::Overview;
use crate::queue::{engine_state, nights, secrets};
use crate::system::store::{self, Home, Journal, files};
use crate::system::{host, trace};

pub struct NightRecord<'a> {
    home: &'a Home,
    secrets: Secrets,
    joins: Option<String>,
    night: Option<(String, Journal<NightHistory>)>,
    observe: &'a mut dyn FnMut(Progress<'_>),
    /// What the batch is doing besides tasks.
    pub activity: Option<String>,
    pub has_news: bool,
    pub is_report_due: bool,
    published: (Live, Throttle),
    reported: Throttle,
}

impl<'a> NightRecord<'a> {
    pub fn new(home: &'a Home, config: &Config, observe: &'a mut dyn FnMut(Progress<'_>)) -> Self {
        Self {
            home,
            secrets: secrets::known(config, &config.defaults),
            joins: None,
            night: None,
            observe,
            activity: None,
            has_news: false,
            is_report_due: false,
            published: Default::default(),
            reported: Throttle::default(),
        }
    }

    /// Starts a batch's record. `joins` is an earlier night to add to, instead of beginning a report.
    pub fn open(&mut self, config: &Config, joins: Option<String>) {
        (self.secrets, self.joins) = (secrets::known(config, &config.defaults), joins);
    }

    pub fn close(&mut self) {
        (self.joins, self.night, self.is_report_due) = (None, None, false);
    }

    pub fn has_begun(&self) -> bool {
        self.night.is_some()
    }

    pub fn begin(&mut self) -> Result<&mut Journal<NightHistory>> {
        if self.night.is_none() {
            let night = self.joins.take().map_or_else(|| new_stamp(self.home), Ok)?;
            let mut journal = self.home.night_journal(&night)?;
            journal.append(NightEvent::Began)?;
            trace::send_to(&self.home.trace_file(&night), self.secrets.clone())?;
            nights::set_latest(self.home, &night)?;
            tracing::info!("cq {} begins", env!("CARGO_PKG_VERSION"));
            self.night = Some((night, journal));
        }
        Ok(&mut self.night.as_mut().expect("it was just begun").1)
    }

    /// The night's stamp, which begins its record.
    pub fn stamp(&mut self) -> Result<String> {
        self.begin()?;
        Ok(self.night.as_ref().expect("it was just begun").0.clone())
    }

    pub fn append(&mut self, event: NightEvent) -> Result<()> {
        self.is_report_due |= !matches!(event, NightEvent::Took { .. });
        self.begin()?.append(event)
    }

    /// For the top of the report. The same warning is given once.
    pub fn warn(&mut self, text: String) -> Result<()> {
        let text = self.secrets.redact(&text).into_owned();
        if self.begin()?.warnings.contains(&text) {
            return Ok(());
        }
        self.say(&format!("warning: {text}"));
        self.append(NightEvent::Warned { text })
    }

    /// For the foot of the report.
    pub fn note(&mut self, text: String) -> Result<()> {
        if self.begin()?.notes.contains(&text) {
            return Ok(());
        }
        self.say(&text);
        self.append(NightEvent::Noted { text })
    }

    pub fn say(&mut self, line: &str) {
        let line = text::one_line(&self.secrets.redact(line), 500);
        tracing::info!("{line}");
        (self.observe)(Progress::Line(&line));
    }

    pub fn step(&mut self, line: &str) {
        tracing::info!("{line}");
        (self.observe)(Progress::Step(line));
    }
}

/// Now, or for nights that begin within a second of each other, the next second after the last.
fn new_stamp(home: &Home) -> Result<String> {
    let (now, latest) = (Utc::now(), nights::latest(home)?);
    let stamps = || (0..).map(|late| store::stamp(now + Duration::from_secs(late)));
    let taken = stamps().take(60).position(|stamp| Some(stamp) == latest).unwrap_or(0);
    Ok(stamps()
        .skip(taken)
        .find(|stamp| !home.night_file(stamp).exists())
        .expect("seconds do not run out"))
}

impl Engine<'_> {
    fn live(&self) -> Live {
        Live {
            night: self.record.night.as_ref().map(|(night, _)| night.clone()).unwrap_or_default(),
            admission: self.admission.clone(),
            running: self.lanes.values().map(|lane| lane.shown.clone()).collect(),
            wake: self.decision.wake.clone(),
            activity: self.record.activity.clone(),
        }
    }

    pub fn publish(&mut self) -> Result<()> {
        let (live, started) = (self.live(), Instant::now());
        self.record.has_news = false;
        self.set_wakes();
        (self.record.observe)(Progress::Live(&live));
        if live != self.record.published.0 {
            engine_state::publish(self.home, Some(&live))?;
            self.record.published.0 = live;
            self.record.published.1.done(started);
        }
        Ok(())
    }

    /// A night that reaches a running batch gets a report of its own, with the running tasks.
    pub fn start_new_report(&mut self) -> Result<()> {
        if self.record.has_begun() {
            self.record.append(NightEvent::Ended)?;
            self.write_report(None)?;
        }
        self.record.close();
        let running = self.lanes.iter().filter(|(_, lane)| !lane.is_quiet());
        running
            .map(|(id, _)| id.clone())
            .try_for_each(|id| self.record.append(NightEvent::Took { id }))
    }

    pub fn refresh_views(&mut self) -> Result<()> {
        if self.record.has_news && self.record.published.1.is_due(Duration::from_millis(100)) {
            self.publish()?;
        }
        if self.record.is_report_due && self.record.reported.is_due(Duration::ZERO) {
            self.write_report(Some(self.live()))?;
        }
        Ok(())
    }

    /// With no `live`, the queue is shown as it will be once the engine has gone.
    pub fn write_report(&mut self, live: Option<Live>) -> Result<Option<Report>> {
        let Some((night, _)) = &self.record.night else { return Ok(None) };
        let started = Instant::now();
        let overview = Overview::new(
            self.board.reread(self.home, &self.config)?,
            &self.config,
            self.conditions.clone(),
            None,
            live,
        );
        let report = (self.chores.build_report)(self.home, &self.config, night, &overview)?;
        files::replace(&self.home.report_file(night), report.markdown(host::zone()).as_bytes())?;
        self.record.is_report_due = false;
        self.record.reported.done(started);
        Ok(Some(report))
    }
}
