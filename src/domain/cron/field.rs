//! One field of a crontab line, expanded to the list of numbers that the `cron` crate reads.

use std::collections::BTreeSet;

use chrono::{Month, Weekday};

use crate::domain::text;

#[derive(PartialEq)]
pub struct Field {
    name: &'static str,
    first: u32,
    last: u32,
}

pub const MINUTE: Field = Field { name: "minute", first: 0, last: 59 };
pub const HOUR: Field = Field { name: "hour", first: 0, last: 23 };
pub const DAY: Field = Field { name: "day", first: 1, last: 31 };
pub const MONTH: Field = Field { name: "month", first: 1, last: 12 };
/// Both 0 and 7 are Sunday.
pub const WEEKDAY: Field = Field { name: "weekday", first: 0, last: 7 };

impl Field {
    pub fn list(&self, field: &str) -> Result<String, String> {
        if field == "*" {
            return Ok(field.into());
        }
        let mut numbers = BTreeSet::new();
        for item in field.split(',') {
            let values = self.values(item).map_err(|why| {
                format!("has `{}` as its {}: {why}", text::one_line(item, 40), self.name)
            })?;
            numbers.extend(values.map(|n| if *self == WEEKDAY { n % 7 + 1 } else { n }));
        }
        Ok(numbers.iter().map(u32::to_string).collect::<Vec<_>>().join(","))
    }

    fn values(&self, item: &str) -> Result<impl Iterator<Item = u32>, String> {
        let (range, step) = item.split_once('/').map_or((item, None), |(a, b)| (a, Some(b)));
        let (start, end) = match range.split_once('-') {
            None if range == "*" => (self.first, self.last),
            None if step.is_some() => (self.number(range)?, self.last),
            None => (self.number(range)?, self.number(range)?),
            Some((start, end)) => match (self.number(start)?, self.number(end)?) {
                (start @ 1.., 0) if *self == WEEKDAY => (start, 7),
                range => range,
            },
        };
        if start > end {
            let Self { first, last, .. } = self;
            return Err(format!("a range runs upwards, so write {start}-{last},{first}-{end}"));
        }
        let step = step.map_or(Some(1), |step| step.parse().ok()).filter(|step| *step > 0);
        Ok((start..=end).step_by(step.ok_or("a step is a number from 1 up")?))
    }

    fn number(&self, word: &str) -> Result<u32, String> {
        let named = match *self {
            MONTH => word.parse().ok().map(|month: Month| month.number_from_month()),
            WEEKDAY => word.parse().ok().map(|day: Weekday| day.num_days_from_sunday()),
            _ => None,
        };
        let number = named.or(word.parse().ok()).filter(|n| (self.first..=self.last).contains(n));
        number.ok_or_else(|| format!("use {} to {}", self.first, self.last))
    }
}
