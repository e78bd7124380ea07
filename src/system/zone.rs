//! The user's time zone by name, since `chrono::Local` (0.4.46) misplaces clock changes.

use std::sync::OnceLock;

use chrono::{Local, Offset, Utc};
use chrono_tz::{TZ_VARIANTS, Tz};

/// `TZ`, else the system's zone.
pub fn zone() -> Tz {
    static ZONE: OnceLock<Tz> = OnceLock::new();
    *ZONE.get_or_init(|| {
        let name = std::env::var("TZ").ok().or_else(|| iana_time_zone::get_timezone().ok());
        name.and_then(|name| named(&name)).or_else(like_local).unwrap_or(Tz::UTC)
    })
}

/// `TZ` may also be written `:Europe/Berlin`, or as the path of the zone's file.
fn named(name: &str) -> Option<Tz> {
    name.trim_start_matches(':').rsplit("zoneinfo/").next()?.parse().ok()
}

/// For a rule such as `CET-1CEST` or a copied zone file: a zone that agrees for the next year.
fn like_local() -> Option<Tz> {
    let now = Utc::now();
    let days = (0..366).map(|days| now + chrono::Days::new(days));
    let local: Vec<_> = days.map(|day| day.with_timezone(&Local).fixed_offset()).collect();
    let agrees =
        |zone: &Tz| local.iter().all(|day| day.with_timezone(zone).offset().fix() == *day.offset());
    std::iter::once(Tz::UTC).chain(TZ_VARIANTS).find(agrees)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_name_is_read() {
        for name in ["Europe/Berlin", ":Europe/Berlin", ":/usr/share/zoneinfo/Europe/Berlin"] {
            assert_eq!(named(name), Some(Tz::Europe__Berlin), "{name}");
        }
        assert_eq!(named(":/etc/localtime"), None);
    }
}
