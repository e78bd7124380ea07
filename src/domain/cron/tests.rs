//! Cron lines against recorded cases, and against a clock read minute by minute.

use chrono::{DateTime, Datelike, Timelike};
use proptest::prelude::*;
use proptest::sample::{select, subsequence};

use super::*;

const MINUTE: TimeDelta = TimeDelta::minutes(1);

fn at(text: &str) -> Time {
    DateTime::parse_from_rfc3339(text).unwrap().to_utc()
}

#[test]
fn every_recorded_case_holds() {
    let rows: Vec<&str> = include_str!("../../../test-fixtures/cron-cases.tsv").lines().collect();
    assert_eq!(rows.len(), 58);
    for row in &rows[1..] {
        let cells: Vec<&str> = row.split('\t').collect();
        let cron = cells[0].parse::<Cron>();
        if cells[3] == "ERROR" {
            assert!(cron.is_err(), "{row}");
            continue;
        }
        let (cron, zone, after) = (cron.unwrap(), cells[1].parse().unwrap(), at(cells[2]));
        let expected: Vec<Time> = cells[3..6].iter().map(|cell| at(cell)).collect();
        assert_eq!(cron.upcoming(after, zone).take(3).collect::<Vec<_>>(), expected, "{row}");
        assert_eq!(
            cron.due(after, expected[2], zone),
            Some(Due { latest: expected[2], missed: 2 })
        );
        assert_eq!(cron.to_string(), cells[0]);
    }
}

#[test]
fn an_error_names_the_field_and_the_fix() {
    for (line, error) in [
        ("0 22-5 * * *", "has `22-5` as its hour: a range runs upwards, so write 22-23,0-5"),
        ("60 2 * * *", "has `60` as its minute: use 0 to 59"),
        ("0 2 L * *", "has `l` as its day: use 1 to 31"),
        ("*/0 * * * *", "has `*/0` as its minute: a step is a number from 1 up"),
        ("0 0 30 2 *", "never fires: no month in `0 0 30 2 *` has such a day"),
    ] {
        assert_eq!(line.parse::<Cron>(), Err(error.into()));
    }
}

#[test]
fn a_year_off_gives_the_latest_firing_and_a_capped_count() {
    let (since, now) = (at("2027-01-01T00:00:00Z"), at("2028-01-03T12:34:56.7Z"));
    for (line, latest) in
        [("* * * * *", "2028-01-03T12:34:00Z"), ("* 3 * 6 *", "2027-06-30T01:59:00Z")]
    {
        let due = line.parse::<Cron>().unwrap().due(since, now, Tz::Europe__Berlin);
        assert_eq!(due, Some(Due { latest: at(latest), missed: MOST_MISSED }));
    }
}

/// What a cron daemon does: it looks at the wall clock every minute.
fn watched(
    is_match: impl Fn(NaiveDateTime) -> bool,
    is_wildcard: bool,
    from: Time,
    minutes: i32,
    zone: Tz,
) -> Vec<Time> {
    let wall = |time: Time| time.with_timezone(&zone).naive_local();
    let mut furthest = wall(from);
    let mut fires = |time: Time| {
        let mut is_passed = false;
        while furthest < wall(time) {
            furthest += MINUTE;
            is_passed |= is_match(furthest);
        }
        if is_wildcard { is_match(wall(time)) } else { is_passed }
    };
    (1..=minutes).map(|minute| from + MINUTE * minute).filter(|time| fires(*time)).collect()
}

/// A field as text, and the numbers that it stands for.
fn field(first: u32, last: u32) -> impl Strategy<Value = (String, Vec<u32>)> {
    let all: Vec<u32> = (first..=last).collect();
    let list = |numbers: Vec<u32>| {
        (numbers.iter().map(u32::to_string).collect::<Vec<_>>().join(","), numbers)
    };
    prop_oneof![
        Just(("*".into(), all.clone())),
        (2..9_usize).prop_map(move |n| (format!("*/{n}"), (first..=last).step_by(n).collect())),
        (first..first + 4, 0..4_u32)
            .prop_map(|(a, n)| (format!("{a}-{}", a + n), (a..=a + n).collect())),
        subsequence(all, 1..6).prop_map(list),
    ]
}

/// A day or so before a clock change, a new year or a leap day.
const EVES: [(Tz, &str); 9] = [
    (Tz::America__New_York, "2027-03-13T00:00:00Z"),
    (Tz::America__New_York, "2027-11-06T00:00:00Z"),
    (Tz::Europe__Berlin, "2027-10-30T00:00:00Z"),
    (Tz::America__Santiago, "2027-09-04T00:00:00Z"),
    (Tz::America__Santiago, "2027-04-03T00:00:00Z"),
    (Tz::Australia__Lord_Howe, "2027-04-02T00:00:00Z"),
    (Tz::Antarctica__Troll, "2027-10-30T00:00:00Z"),
    (Tz::Asia__Kolkata, "2027-12-30T00:00:00Z"),
    (Tz::UTC, "2028-02-27T12:00:00Z"),
];

proptest! {
    #![proptest_config(crate::domain::seeded())]

    #[test]
    fn firings_are_those_of_a_watched_clock(
        (minute, hour, day, weekday) in (field(0, 59), field(0, 23), field(1, 31), field(0, 7)),
        (zone, eve) in select(&EVES[..]),
        asked in 0..2 * 86400_i64,
    ) {
        let cron: Cron = format!("{} {} {} * {}", minute.0, hour.0, day.0, weekday.0).parse().unwrap();
        let needs_both = day.0.starts_with('*') || weekday.0.starts_with('*');
        let is_match = |wall: NaiveDateTime| {
            let on_day = day.1.contains(&wall.day());
            let on_weekday = weekday.1.iter().any(|n| n % 7 == wall.weekday().num_days_from_sunday());
            minute.1.contains(&wall.minute()) && hour.1.contains(&wall.hour())
                && if needs_both { on_day && on_weekday } else { on_day || on_weekday }
        };
        let is_wildcard = minute.0.starts_with('*') || hour.0.starts_with('*');
        let (after, end) = (at(eve) + TimeDelta::seconds(asked), at(eve) + MINUTE * 4000);
        let mut expected = watched(is_match, is_wildcard, at(eve), 4000, zone);
        expected.retain(|time| *time > after);
        expected.truncate(150);
        let found = cron.upcoming(after, zone).take_while(|time| *time <= end).take(150);
        prop_assert_eq!(found.collect::<Vec<_>>(), expected, "{}", cron);
    }

    #[test]
    fn no_line_panics(line in r"(([0-9*,/-]{1,4}|\*|sun|feb|é) ){4,6}") {
        if let Ok(cron) = line.parse::<Cron>() {
            prop_assert!(cron.next_after(at("2027-01-01T00:00:00Z"), Tz::UTC).is_some());
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 6, ..crate::domain::seeded() })]

    /// The daemon keeps one thing across restarts: the latest firing that it has dealt with.
    #[test]
    fn a_year_of_sleeps_and_clock_changes_doubles_and_loses_nothing(
        steps in proptest::collection::vec(prop_oneof![
            60 => 1..3600_i64,
            3 => 3600..3 * 86400_i64,
            4 => -6 * 3600..0_i64,
        ], 6000),
    ) {
        let (zone, start) = (Tz::Europe__Berlin, at("2027-01-01T00:00:00Z"));
        for (line, in_a_year) in [("30 2 * * *", 365), ("0 * * * *", 8760), ("0 22 * * 1-5", 261)] {
            let all: Vec<Time> = line.parse::<Cron>().unwrap().upcoming(start, zone).take(in_a_year + 1).collect();
            let end = at("2028-01-01T00:00:00Z");
            prop_assert!(all[in_a_year - 1] <= end && end < all[in_a_year]);
            let (mut cron, mut saved) = (line.parse::<Cron>().unwrap(), start);
            let (mut now, mut accounted) = (start, 0);
            for step in steps.iter().cycle() {
                now = end.min(now + TimeDelta::seconds(*step));
                if *step > 86400 {
                    (cron, saved) = (cron.to_string().parse().unwrap(), at(&saved.to_rfc3339()));
                }
                if let Some(due) = cron.due(saved, now, zone) {
                    accounted += due.missed + 1;
                    prop_assert_eq!(due.latest, all[accounted - 1]);
                    prop_assert!(due.latest <= now);
                    saved = due.latest;
                }
                prop_assert!(all[accounted] > now, "{} is overdue", all[accounted]);
                if now == end {
                    break;
                }
            }
            prop_assert_eq!(accounted, in_a_year);
        }
    }
}
