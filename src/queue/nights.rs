//! Which night is the latest, the timer that starts them, and the nights that did not happen.

use std::path::PathBuf;

use chrono::Utc;

use super::notify;
use crate::domain::config::Config;
use crate::domain::timer::{Missed, Timer};
use crate::domain::{Time, notice, text};
use crate::error::Result;

use crate::system::host;
use crate::system::store::{Home, cache, files};

/// The stamp of the latest night. Stamps are in local time, so they need not sort.
pub fn latest(home: &Home) -> Result<Option<String>> {
    let noted = cache::read::<String>(&home.state("last-night.json"))?;
    match noted.filter(|night| home.night_file(night).exists()) {
        Some(night) => Ok(Some(night)),
        None => Ok(home.nights()?.pop()),
    }
}

/// The latest night, if it was killed a short while ago: whoever carries on adds to its report.
pub fn cut_short(home: &Home) -> Result<Option<String>> {
    let Some(night) = latest(home)? else { return Ok(None) };
    let record = home.night_journal(&night)?;
    let is_recent = chrono::Utc::now() - record.latest < chrono::TimeDelta::hours(12);
    Ok((!record.has_ended && is_recent).then_some(night))
}

pub fn set_latest(home: &Home, night: &str) -> Result<()> {
    cache::write(&home.state("last-night.json"), &night)
}

/// Where `cq schedule install` notes the kind of service that it has installed.
pub fn service_file(home: &Home) -> PathBuf {
    home.state("installed.json")
}

/// Whether nights are expected of this home, found without asking the system.
pub fn are_scheduled(home: &Home) -> bool {
    service_file(home).exists()
}

/// The times at which cq has asked for the machine to be woken.
pub fn wakes_file(home: &Home) -> PathBuf {
    home.state("wakes.json")
}

fn timer_file(home: &Home) -> PathBuf {
    home.state("timer.json")
}

fn seen_file(home: &Home) -> PathBuf {
    home.state("night-seen.json")
}

pub fn timer(home: &Home) -> Result<Timer> {
    Ok(cache::read(&timer_file(home))?.unwrap_or_default())
}

pub fn save_timer(home: &Home, timer: &Timer) -> Result<()> {
    cache::write(&timer_file(home), timer)
}

/// Nights are owed from now on, even if the daemon never starts.
pub fn restart_timer(home: &Home, config: &Config) -> Result<()> {
    let mut timer = Timer::default();
    timer.tick(config, Utc::now(), host::zone());
    save_timer(home, &timer)
}

pub fn forget_timer(home: &Home) -> Result<()> {
    files::remove(&timer_file(home))
}

/// Notes that a night is running now, whoever started it, which settles the missed ones.
pub fn see_night(home: &Home) -> Result<()> {
    cache::write(&seen_file(home), &Utc::now())
}

/// The scheduled nights that have not happened since the last one that did.
pub fn missed(home: &Home, config: &Config) -> Result<Option<Missed>> {
    let mut timer = timer(home)?;
    if are_scheduled(home) {
        // The daemon may not be there to notice.
        timer.tick(config, Utc::now(), host::zone());
    }
    let Some(missed) = timer.missed else { return Ok(None) };
    let seen: Option<Time> = cache::read(&seen_file(home))?;
    Ok(Some(missed).filter(|missed| Some(missed.latest) > seen))
}

/// [`missed`], with a notification the first time that any engine finds it.
pub fn tell_of_missed(home: &Home, config: &Config) -> Result<Option<Missed>> {
    let Some(missed) = missed(home, config)? else { return Ok(None) };
    let text = text::sentence(&missed.describe(Utc::now(), host::zone()));
    let message = notice::plain("a night was missed", text);
    notify::once(home, config, "missed", &missed.latest.to_rfc3339(), &message)?;
    Ok(Some(missed))
}
