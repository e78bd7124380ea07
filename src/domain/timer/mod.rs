//! The night timer: which scheduled night begins now, and which were missed. A stored format.
//!
//! A night is a window, from its firing until `night.max_hours` or `night.until`. It can begin
//! late, but only inside that window, so that it never runs into the working day.

#[cfg(test)]
mod tests;

use chrono::TimeDelta;
use chrono_tz::Tz;
use serde::{Deserialize, Serialize};

use super::config::{Config, Nightly};
use super::cron::{self, Cron, Due};
use super::schedule::Admission;
use super::{Time, when};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Timer {
    /// `schedule.night` as it was last seen.
    line: String,
    /// Firings up to here have been dealt with.
    since: Time,
    /// The firing of the last night that began.
    began: Option<Time>,
    pub missed: Option<Missed>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Missed {
    pub latest: Time,
    pub count: usize,
}

impl Timer {
    /// Gives the scheduled time of a night that begins now. Under `"always"` each day is one.
    pub fn tick(&mut self, config: &Config, now: Time, zone: Tz) -> Option<Time> {
        let (line, cron) = match &config.schedule.night {
            Nightly::At(cron) => (cron.to_string(), cron.clone()),
            Nightly::Always => ("always".into(), "@daily".parse::<Cron>().expect("it is a macro")),
        };
        let is_always = config.schedule.night == Nightly::Always;
        if self.line != line || cron::is_from_a_wrong_clock(self.since, now) {
            let began = is_always.then_some(now);
            *self = Self { line, since: now, began, missed: self.missed };
            return began;
        }
        let due = cron.due(self.since, now, zone)?;
        let is_open = is_always || now < end(due.latest, config, zone);
        let lost = if is_open {
            // An earlier firing whose own window is still open is caught up by this one.
            let closed = (due.latest - TimeDelta::seconds(1)).min(now - config.night.length());
            cron.due(self.since, closed, zone).filter(|_| !is_always)
        } else {
            Some(due)
        };
        let missed = lost.map(|Due { latest, missed }| Missed { latest, count: missed + 1 });
        let began = is_open.then_some(due.latest);
        *self = Self { line, since: due.latest, began, missed: missed.or(self.missed) };
        began
    }

    /// The scheduled time of the night that is open now.
    pub fn open_since(&self, config: &Config, now: Time, zone: Tz) -> Option<Time> {
        let is_always = config.schedule.night == Nightly::Always;
        self.began.filter(|began| is_always || now < end(*began, config, zone))
    }

    /// What the daemon takes now: timed tasks, and while a night is open all the others too.
    pub fn admission(&self, config: &Config, now: Time, zone: Tz) -> Admission {
        let next_night = next_night(config, now.max(self.since), zone);
        let by_day = Admission { timed: true, next_night, ..Admission::default() };
        let Some(from) = self.open_since(config, now, zone) else { return by_day };
        let bounded = Some(from).filter(|_| config.schedule.night != Nightly::Always);
        Admission {
            all: true,
            deadline: bounded.map(|from| end(from, config, zone)),
            stop: bounded.and_then(|from| Some(config.night.until?.next_after(from, zone))),

            ..by_day
        }
    }
}

pub fn next_night(config: &Config, after: Time, zone: Tz) -> Option<Time> {
    match &config.schedule.night {
        Nightly::At(cron) => cron.next_after(after, zone),
        Nightly::Always => None,
    }
}

fn end(from: Time, config: &Config, zone: Tz) -> Time {
    let longest = from + config.night.length();
    config.night.until.map_or(longest, |until| until.next_after(from, zone).min(longest))
}

impl Missed {
    pub fn describe(&self, now: Time, zone: Tz) -> String {
        let when = when::describe(self.latest, now, zone);
        let which = match self.count {
            1 => format!("the night scheduled for {when} was missed"),
            count => format!("{count} nights were missed, the last scheduled for {when}"),
        };
        format!("{which}: the machine was off or asleep, or cq's daemon was not running")
    }
}
