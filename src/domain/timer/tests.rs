use std::collections::BTreeSet;

use proptest::prelude::*;

use super::*;

const ZONE: Tz = Tz::Europe__Berlin;

fn config(night: &str, more: &str) -> Config {
    Config::parse(&format!("[schedule]\nnight = '{night}'\n[night]\n{more}")).unwrap()
}

/// A wall time in January 2027, such as `05 22:00`.
fn at(wall: &str) -> Time {
    format!("2027-01-{}:00+01:00", wall.replace(' ', "T")).parse().unwrap()
}

fn started(config: &Config, now: Time) -> Timer {
    let mut timer = Timer::default();
    timer.tick(config, now, ZONE);
    timer
}

#[test]
fn a_night_begins_only_inside_its_window() {
    let cases = [
        ("", "05 21:59", None, None),
        ("", "05 22:00", Some("05 22:00"), None),
        ("", "06 05:59", Some("05 22:00"), None),
        ("", "06 06:00", None, Some(("05 22:00", 1))),
        ("until = '01:00'", "06 01:30", None, Some(("05 22:00", 1))),
        ("", "08 09:00", None, Some(("07 22:00", 3))),
        ("", "08 23:00", Some("08 22:00"), Some(("07 22:00", 3))),
    ];
    for (more, now, begins, missed) in cases {
        let config = config("0 22 * * *", more);
        let mut timer = started(&config, at("05 12:00"));
        assert_eq!(timer.tick(&config, at(now), ZONE), begins.map(at), "{now}");
        let missed = missed.map(|(latest, count)| Missed { latest: at(latest), count });
        assert_eq!(timer.missed, missed, "{now}");
        assert_eq!(timer.admission(&config, at(now), ZONE).all, begins.is_some(), "{now}");
        assert_eq!(timer.tick(&config, at(now), ZONE), None, "{now}");
    }
}

#[test]
fn a_first_start_or_a_new_line_owes_nothing() {
    let mut timer = started(&config("0 22 * * *", ""), at("05 23:00"));
    assert_eq!(timer.tick(&config("0 22 * * *", ""), at("05 23:01"), ZONE), None);
    assert_eq!(timer.tick(&config("0 1 * * *", ""), at("06 02:00"), ZONE), None);
    assert_eq!(timer.missed, None);
}

#[test]
fn an_open_night_ends_at_its_stop() {
    let config = config("0 22 * * *", "until = '05:00'");
    let mut timer = started(&config, at("05 12:00"));
    timer.tick(&config, at("05 22:00"), ZONE);
    let end = Some(at("06 05:00"));
    let Admission { deadline, stop, next_night, .. } =
        timer.admission(&config, at("06 01:00"), ZONE);
    assert_eq!((deadline, stop, next_night), (end, end, Some(at("06 22:00"))));
}

#[test]
fn always_is_open_all_day_and_misses_nothing() {
    let (config, mut timer) = (config("always", "until = '07:00'"), Timer::default());
    assert_eq!(timer.tick(&config, at("05 12:00"), ZONE), Some(at("05 12:00")));
    assert_eq!(timer.tick(&config, at("09 15:00"), ZONE), Some(at("09 00:00")));
    let open = Admission { timed: true, ..Admission::unbounded() };
    assert_eq!((timer.admission(&config, at("09 23:00"), ZONE), timer.missed), (open, None));
}

#[test]
fn a_clock_that_was_weeks_ahead_loses_no_night() {
    let config = config("0 22 * * *", "");
    let mut timer = started(&config, at("28 12:00"));
    timer.tick(&config, at("05 12:00"), ZONE);
    assert_eq!(timer.tick(&config, at("05 22:00"), ZONE), Some(at("05 22:00")));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 4, ..crate::domain::seeded() })]

    #[test]
    fn a_year_of_sleeps_restarts_and_clock_changes_doubles_and_loses_no_night(
        line in prop::sample::select(vec!["0 22 * * *", "30 2 * * *", "0 0 * * 1-5", "0 1,13 * * *"]),
        zone in prop::sample::select(vec![ZONE, Tz::America__Santiago, Tz::Australia__Lord_Howe]),
        // Minutes between ticks: awake, asleep or off, and the clock set back.
        steps in prop::collection::vec(
            prop_oneof![40 => 1..300_i64, 3 => 300..5000_i64, 2 => -600..0_i64], 2500),
    ) {
        let (config, start) = (config(line, ""), at("01 12:00"));
        let (mut timer, mut now, mut furthest) = (Timer::default(), start, start);
        timer.tick(&config, now, zone);
        let (mut begun, mut missed) = (BTreeSet::new(), 0);
        for minutes in steps {
            now = (now + TimeDelta::minutes(minutes)).max(furthest - TimeDelta::hours(20));
            furthest = furthest.max(now);
            timer = serde_json::from_str(&serde_json::to_string(&timer).unwrap()).unwrap();
            if let Some(from) = timer.tick(&config, now, zone) {
                prop_assert!(begun.insert(from), "{from} began twice");
                prop_assert!(from <= now && now < from + TimeDelta::hours(8), "{from} at {now}");
            }
            if let Some(lost) = timer.missed.take() {
                prop_assert!(!begun.contains(&lost.latest));
                missed += lost.count;
            }
        }
        prop_assert!(furthest - start > TimeDelta::days(365));
        let cron: Cron = line.parse().unwrap();
        let firings: BTreeSet<_> = cron.upcoming(start, zone).take_while(|at| *at <= furthest).collect();
        prop_assert!(begun.is_subset(&firings) && missed > 0);
        prop_assert_eq!(begun.len() + missed, firings.len());
    }
}
