//! Dates and times as people write them. A text with two readings is refused, never guessed at.

#[cfg(test)]
mod tests;

use std::fmt;
use std::str::FromStr;

use chrono::format::{Parsed, StrftimeItems, parse, parse_and_remainder};
use chrono::{
    Datelike, Days, FixedOffset, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta, TimeZone, Timelike,
};
use chrono_tz::Tz;

use super::settings::{Setting, Value};
use super::{Time, text};

const MONTH_FIRST: &str = "%m/%d/%Y";
const DAY_FIRST: &str = "%d/%m/%Y";
const DATES: [&str; 11] = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%d.%m.%Y",
    "%d %B %Y",
    "%d-%B-%Y",
    "%B %d %Y",
    "%A %d %B %Y",
    "%A %B %d %Y",
    MONTH_FIRST,
    DAY_FIRST,
];
const TIMES: [&str; 5] = ["%I:%M:%S%.f %p", "%I:%M %p", "%I %p", "%H:%M:%S%.f", "%H:%M"];

/// A day and a time, in the user's zone unless it came with an offset.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct When {
    wall: NaiveDateTime,
    offset: Option<FixedOffset>,
}

impl When {
    pub fn instant(&self, zone: Tz) -> Time {
        match self.offset {
            Some(offset) => (self.wall - offset).and_utc(),
            None => first_instant(self.wall, zone),
        }
    }

    /// Reads what follows a date: nothing, a time, or a time and an offset.
    fn on(date: NaiveDate, rest: &str) -> Option<Self> {
        if rest.is_empty() {
            return Some(Self { wall: date.into(), offset: None });
        }
        let rest = [" at ", " ", "t"].iter().find_map(|gap| rest.strip_prefix(gap))?;
        let (time, rest) = time_of_day(rest)?;
        let offset = match rest.trim() {
            "" => None,
            "utc" | "gmt" => FixedOffset::east_opt(0),
            offset => {
                let mut parsed = Parsed::new();
                parse(&mut parsed, offset, StrftimeItems::new("%#z")).ok()?;
                Some(parsed.to_fixed_offset().ok()?)
            }
        };
        Some(Self { wall: date.and_time(time), offset })
    }
}

impl FromStr for When {
    type Err = String;

    fn from_str(typed: &str) -> Result<Self, String> {
        let line = tidy(typed);
        let shown = || text::one_line(typed, 60);
        let read = |format: &str| {
            let (date, rest) = NaiveDate::parse_and_remainder(&line, format).ok()?;
            // A two-digit year would be taken for the first century.
            Self::on(date, rest).filter(|_| (1970..=9999).contains(&date.year()))
        };
        if let (Some(one), Some(other)) = (read(MONTH_FIRST), read(DAY_FIRST))
            && one != other
        {
            let (one, other) = (one.wall.date(), other.wall.date());
            return Err(format!("is ambiguous as `{}`; write {one} or {other}", shown()));
        }
        DATES.into_iter().find_map(read).ok_or_else(|| match typed.parse::<TimeOfDay>() {
            Ok(time) => format!("needs a day as well as a time, such as `2027-01-05 {time}`"),
            Err(_) => format!("must be a date such as `2027-01-05 02:00`, not `{}`", shown()),
        })
    }
}

impl Setting for When {
    fn read(value: &Value) -> Result<Self, String> {
        value.text()?.parse()
    }

    fn show(&self) -> serde_json::Value {
        let offset = self.offset.map(|offset| offset.to_string()).unwrap_or_default();
        format!("{}T{}{offset}", self.wall.date(), self.wall.time()).into()
    }
}

/// Reads `--at`: any [`When`], the next `02:00` or `2am`, or `today` or `tomorrow` with a time.
/// An error reads after the option's name.
pub fn parse_start(text: &str, now: Time, zone: Tz) -> Result<Time, String> {
    if let Ok(time) = text.parse::<TimeOfDay>() {
        return Ok(time.next_after(now, zone));
    }
    let line = tidy(text);
    let today = now.with_timezone(&zone).date_naive();
    for (word, date) in [("today", today), ("tomorrow", today + Days::new(1))] {
        if let Some(rest) = line.strip_prefix(word) {
            let when = When::on(date, rest).map(|when| when.instant(zone));
            return when.ok_or_else(|| format!("must be a time such as `{word} 9:30`"));
        }
    }
    text.parse::<When>().map(|when| when.instant(zone))
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TimeOfDay(NaiveTime);

impl TimeOfDay {
    /// Comes once a day, whatever the clocks do.
    pub fn next_after(self, after: Time, zone: Tz) -> Time {
        let days = after.with_timezone(&zone).date_naive().iter_days();
        let mut instants = days.map(|day| first_instant(day.and_time(self.0), zone));
        instants.find(|instant| *instant > after).unwrap_or(Time::MAX_UTC)
    }
}

impl FromStr for TimeOfDay {
    type Err = String;

    fn from_str(typed: &str) -> Result<Self, String> {
        match time_of_day(&tidy(typed)) {
            Some((time, "")) => Ok(Self(time)),
            _ => Err(format!(
                "must be a time of day such as 07:00 or 7am, not `{}`",
                text::one_line(typed, 60)
            )),
        }
    }
}

impl fmt::Display for TimeOfDay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.format(if self.0.second() == 0 { "%H:%M" } else { "%H:%M:%S" }).fmt(f)
    }
}

impl Setting for TimeOfDay {
    fn read(value: &Value) -> Result<Self, String> {
        value.text()?.parse()
    }

    fn show(&self) -> serde_json::Value {
        self.to_string().into()
    }
}

/// `02:00`, `tomorrow 02:00`, `Tue 5 Jan 02:00`; with the year when it is months away in another.
pub fn describe(time: Time, now: Time, zone: Tz) -> String {
    let (time, now) = (time.with_timezone(&zone), now.with_timezone(&zone));
    let format = match (time.date_naive() - now.date_naive()).num_days() {
        0 => "%H:%M",
        1 => "tomorrow %H:%M",
        -1 => "yesterday %H:%M",
        days if days.abs() > 90 && time.year() != now.year() => "%a %-d %b %Y %H:%M",
        _ => "%a %-d %b %H:%M",
    };
    time.format(format).to_string()
}

/// When the clock first shows `wall`, or jumps past it.
pub(super) fn first_instant(wall: NaiveDateTime, zone: Tz) -> Time {
    let minute = wall - TimeDelta::seconds(wall.second().into());
    let later = (1..).map(|minutes| minute + TimeDelta::minutes(minutes));
    let mut walls = std::iter::once(wall).chain(later);
    let instant = walls.find_map(|wall| zone.from_local_datetime(&wall).earliest());
    instant.expect("every gap in a clock ends").to_utc()
}

/// Lower case with single spaces, and without commas or the dots of `a.m.`.
fn tidy(typed: &str) -> String {
    let line = typed.to_lowercase().replace(',', " ").replace("a.m.", "am").replace("p.m.", "pm");
    line.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// The time that `text` starts with, and the rest.
fn time_of_day(text: &str) -> Option<(NaiveTime, &str)> {
    TIMES.into_iter().find_map(|format| {
        let mut parsed = Parsed::new();
        let rest = parse_and_remainder(&mut parsed, text, StrftimeItems::new(format)).ok()?;
        if parsed.minute().is_none() {
            parsed.set_minute(0).ok()?;
        }
        Some((parsed.to_naive_time().ok()?, rest))
    })
}
