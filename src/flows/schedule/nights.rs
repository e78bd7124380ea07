//! The night timer on disk, and the nights that did not happen.

use std::path::PathBuf;

use chrono::Utc;

use crate::domain::config::Config;
use crate::domain::timer::{Missed, Timer};
use crate::domain::{Time, notice, text};
use crate::error::Result;
use crate::flows::notify;
use crate::system::host;
use crate::system::store::{Home, files};

fn timer_file(home: &Home) -> PathBuf {
    home.state("timer.json")
}

fn seen_file(home: &Home) -> PathBuf {
    home.state("night-seen.json")
}

pub fn timer(home: &Home) -> Result<Timer> {
    Ok(files::read_state(&timer_file(home))?.unwrap_or_default())
}

pub fn save_timer(home: &Home, timer: &Timer) -> Result<()> {
    files::write_state(&timer_file(home), timer)
}

/// Nights are owed from now on, even if the daemon never starts.
pub(super) fn start_afresh(home: &Home, config: &Config) -> Result<()> {
    let mut timer = Timer::default();
    timer.tick(config, Utc::now(), host::zone());
    save_timer(home, &timer)
}

pub(super) fn forget(home: &Home) -> Result<()> {
    files::remove(&timer_file(home))
}

/// Notes that a night is running now, whoever started it, which settles the missed ones.
pub fn see_night(home: &Home) -> Result<()> {
    files::write_state(&seen_file(home), &Utc::now())
}

/// The scheduled nights that have not happened since the last one that did.
pub fn missed(home: &Home, config: &Config) -> Result<Option<Missed>> {
    let mut timer = timer(home)?;
    if super::is_installed(home) {
        // The daemon may not be there to notice.
        timer.tick(config, Utc::now(), host::zone());
    }
    let Some(missed) = timer.missed else { return Ok(None) };
    let seen: Option<Time> = files::read_state(&seen_file(home))?;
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
