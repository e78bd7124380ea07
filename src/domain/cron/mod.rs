//! Cron lines as crontab reads them.
//!
//! The `cron` crate walks wall-clock times. It numbers weekdays from 1, requires both day fields
//! and mishandles daylight saving, so it is given plain lists of numbers and never sees a zone.

mod field;
#[cfg(test)]
mod tests;

use std::fmt;
use std::str::FromStr;

use chrono::{LocalResult, NaiveDateTime, Offset, TimeDelta, TimeZone};
use chrono_tz::Tz;
use cron::Schedule;

use super::settings::{Setting, Value};
use super::{Time, text, when};

/// [`Due::missed`] counts no further.
pub const MOST_MISSED: usize = 999;

#[derive(Debug, Clone, PartialEq)]
pub struct Cron {
    typed: String,
    /// Two when either day field is enough.
    schedules: Vec<Schedule>,
    /// A wildcard minute or hour keeps its pace through a clock change; a fixed time fires once.
    is_wildcard: bool,
}

/// The firings of some span of time.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Due {
    pub latest: Time,
    /// How many came before the latest, up to [`MOST_MISSED`].
    pub missed: usize,
}

/// Whether a cursor is so far ahead that waiting for the clock to reach it would lose firings.
pub fn is_from_a_wrong_clock(since: Time, now: Time) -> bool {
    since - now > TimeDelta::days(1)
}

impl Cron {
    /// The first firing strictly after `after`.
    pub fn next_after(&self, after: Time, zone: Tz) -> Option<Time> {
        // Just before the clocks go back, earlier wall times are still to come.
        let offset = |time: Time| time.with_timezone(&zone).offset().fix().local_minus_utc();
        let least = offset(after).min(offset(after.checked_add_signed(TimeDelta::hours(3))?));
        let mut wall = after.naive_utc().checked_add_signed(TimeDelta::seconds(least.into()))?;
        let mut repeated: Option<Time> = None;
        loop {
            wall = self.next_wall(wall)?;
            let first = match zone.from_local_datetime(&wall) {
                LocalResult::None if self.is_wildcard => continue,
                LocalResult::Ambiguous(first, second) if self.is_wildcard => {
                    repeated = repeated.or(Some(second.to_utc()).filter(|time| *time > after));
                    first.to_utc()
                }
                _ => when::first_instant(wall, zone),
            };
            if first > after {
                return Some(repeated.map_or(first, |second| second.min(first)));
            }
        }
    }

    /// The firings after `since`, up to and including `now`. A caller that never moves `since`
    /// back gets each firing once, even when the clock is set back.
    pub fn due(&self, since: Time, now: Time, zone: Tz) -> Option<Due> {
        let following = |time| self.next_after(time, zone).filter(|next| *next <= now);
        let mut due = Due { latest: following(since)?, missed: 0 };
        while due.missed < MOST_MISSED {
            let Some(latest) = following(due.latest) else { return Some(due) };
            due = Due { latest, missed: due.missed + 1 };
        }
        // Too many to walk through, so halve the span that may hold a later one.
        let mut end = now;
        while end - due.latest >= TimeDelta::seconds(1) {
            let middle = due.latest + (end - due.latest) / 2;
            match following(middle) {
                Some(later) => due.latest = later,
                None => end = middle,
            }
        }
        Some(due)
    }

    /// The firings after `after`, in order.
    pub fn upcoming(&self, after: Time, zone: Tz) -> impl Iterator<Item = Time> {
        std::iter::successors(self.next_after(after, zone), move |at| self.next_after(*at, zone))
    }

    fn next_wall(&self, wall: NaiveDateTime) -> Option<NaiveDateTime> {
        let next = |schedule: &Schedule| schedule.after(&wall.and_utc()).next();
        self.schedules.iter().filter_map(next).min().map(|time| time.naive_utc())
    }
}

impl FromStr for Cron {
    type Err = String;

    fn from_str(typed: &str) -> Result<Self, String> {
        let typed = typed.trim();
        let shown = || text::one_line(typed, 60);
        let lower = typed.to_lowercase();
        let line = match lower.as_str() {
            "@hourly" => "0 * * * *",
            "@daily" | "@midnight" => "0 0 * * *",
            "@weekly" => "0 0 * * 0",
            "@monthly" => "0 0 1 * *",
            "@yearly" | "@annually" => "0 0 1 1 *",
            line => line,
        };
        let [minute, hour, day, month, weekday] = line.split_whitespace().collect::<Vec<_>>()[..]
        else {
            return Err(format!(
                "must be five fields (minute hour day month weekday) such as \"0 2 * * *\", or \
                 @hourly, @daily, @weekly, @monthly or @yearly, not `{}`",
                shown()
            ));
        };
        let (minutes, hours) = (field::MINUTE.list(minute)?, field::HOUR.list(hour)?);
        let (days, months) = (field::DAY.list(day)?, field::MONTH.list(month)?);
        let weekdays = field::WEEKDAY.list(weekday)?;
        let schedule = |days: &str, weekdays: &str| -> Schedule {
            let line = format!("0 {minutes} {hours} {days} {months} {weekdays}");
            line.parse().expect("every number is within its field's range")
        };
        let mut schedules = if day.starts_with('*') || weekday.starts_with('*') {
            vec![schedule(&days, &weekdays)]
        } else {
            vec![schedule(&days, "*"), schedule("*", &weekdays)]
        };
        schedules.retain(|schedule| schedule.after(&Time::UNIX_EPOCH).next().is_some());
        if schedules.is_empty() {
            return Err(format!("never fires: no month in `{}` has such a day", shown()));
        }
        let is_wildcard = minute.starts_with('*') || hour.starts_with('*');
        Ok(Self { typed: typed.into(), schedules, is_wildcard })
    }
}

impl fmt::Display for Cron {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.typed)
    }
}

impl Setting for Cron {
    fn read(value: &Value) -> Result<Self, String> {
        value.text()?.parse()
    }

    fn show(&self) -> serde_json::Value {
        self.typed.as_str().into()
    }
}
