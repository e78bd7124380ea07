//! Dates and times as people write them.

use proptest::prelude::*;

use super::*;

const BERLIN: Tz = Tz::Europe__Berlin;

fn at(text: &str) -> Time {
    format!("{text}Z").parse().unwrap()
}

#[test]
fn every_usual_spelling_is_read() {
    let spellings: [(&str, &[&str]); 6] = [
        (
            "2027-01-05T01:00:00",
            &[
                "2027-01-05 02:00",
                "2027-01-05T02:00:00",
                " 2027-1-5  2:00 ",
                "2027/01/05 2am",
                "5 Jan 2027 2:00",
                "5 JANUARY 2027 at 2:00",
                "Jan 5, 2027 2:00 AM",
                "January 5, 2027, 2:00:00\u{202f}a.m.",
                "05.01.2027 02:00",
                "2027-01-05T01:00:00Z",
                "2027-01-05T01:00:00.000Z",
                "2027-01-05 01:00 UTC",
                "2027-01-04T20:00-05:00",
                "2027-01-05 06:30:00 +0530",
                "2027-01-05 03:00+02",
                "Tue, 5 Jan 2027 02:00:00 +0100",
                "5-Jan-2027 2:00",
            ],
        ),
        ("2027-01-04T23:00:00", &["2027-01-05", "2027/01/05", "05.01.2027", "Jan 5 2027 12am"]),
        ("2027-01-25T11:00:00", &["01/25/2027 12:00 PM", "25/01/2027 12:00"]),
        ("2027-02-01T23:00:00", &["02/02/2027"]),
        // A time that the clocks skip, and one that they repeat.
        ("2027-03-28T01:00:00", &["2027-03-28 02:30:15"]),
        ("2027-10-31T00:30:00", &["2027-10-31 02:30"]),
    ];
    for (instant, texts) in spellings {
        for text in texts {
            assert_eq!(
                text.parse::<When>().map(|when| when.instant(BERLIN)),
                Ok(at(instant)),
                "{text}"
            );
        }
    }
}

#[test]
fn what_is_unclear_is_refused_with_the_fix() {
    let error = |text: &str| text.parse::<When>().unwrap_err();
    assert_eq!(error("01/02/2027"), "is ambiguous as `01/02/2027`; write 2027-01-02 or 2027-02-01");
    assert_eq!(error("2pm"), "needs a day as well as a time, such as `2027-01-05 14:00`");
    for text in [
        "",
        "tomorrow",
        "1/2/27",
        "2027-02-30",
        "2027-01-05 25:00",
        "2027-01-05 2",
        "2027-01-05 2:00 EST",
        "2027-01-05 13:00 pm",
        "Mon 5 Jan 2027",
    ] {
        assert_eq!(error(text), format!("must be a date such as `2027-01-05 02:00`, not `{text}`"));
    }
}

#[test]
fn a_start_may_be_relative_to_now() {
    let now = at("2027-01-05T23:30:00");
    for (text, start) in [
        ("02:00", "2027-01-06T01:00:00"),
        ("2am", "2027-01-06T01:00:00"),
        ("00:30", "2027-01-06T23:30:00"),
        ("today 9:30 PM", "2027-01-06T20:30:00"),
        ("Tomorrow 9:30", "2027-01-07T08:30:00"),
        ("tomorrow at 9am", "2027-01-07T08:00:00"),
        ("2027-02-01", "2027-01-31T23:00:00"),
    ] {
        assert_eq!(parse_start(text, now, BERLIN), Ok(at(start)), "{text}");
    }
    assert_eq!(
        parse_start("tomorrow 9", now, BERLIN),
        Err("must be a time such as `tomorrow 9:30`".into())
    );
}

#[test]
fn a_time_of_day_comes_once_when_the_clocks_go_back() {
    let time: TimeOfDay = "2:30am".parse().unwrap();
    assert_eq!(time.to_string(), "02:30");
    assert_eq!(time.next_after(at("2027-10-31T00:30:00"), BERLIN), at("2027-11-01T01:30:00"));
}

#[test]
fn a_time_is_described_as_briefly_as_is_clear() {
    for (time, said) in [
        ("2027-01-02T01:00:00", "02:00"),
        ("2027-01-02T23:00:00", "tomorrow 00:00"),
        ("2027-01-01T21:00:00", "yesterday 22:00"),
        ("2027-01-05T01:00:00", "Tue 5 Jan 02:00"),
        ("2028-01-05T01:00:00", "Wed 5 Jan 2028 02:00"),
    ] {
        assert_eq!(describe(at(time), at("2027-01-02T12:00:00"), BERLIN), said);
    }
}

proptest! {
    #![proptest_config(crate::domain::seeded())]

    #[test]
    fn a_written_instant_is_read_back(seconds in 86400..4_000_000_000_i64, quarters in -48..56) {
        let time = Time::from_timestamp_secs(seconds).unwrap();
        let local = time.with_timezone(&FixedOffset::east_opt(quarters * 900).unwrap());
        for format in ["%+", "%b %-d, %Y %-I:%M:%S %p %z", "%d.%m.%Y %T%:z", "%a, %-d %B %Y %T %z"] {
            let when: When = local.format(format).to_string().parse().unwrap();
            prop_assert_eq!(when.instant(BERLIN), time);
            prop_assert_eq!(when.show().as_str().unwrap().parse(), Ok(when));
        }
    }

    #[test]
    fn no_text_panics(text in "(2027-01-05|tomorrow|9999-12-31)?([0-9]{1,7}|[ :/.+TZé-]|am|jan){0,8}") {
        if let Err(why) = parse_start(&text, at("2027-01-02T12:00:00"), BERLIN) {
            prop_assert!(why.contains('`'));
        }
    }
}
