//! What the daemon keeps up whether or not a batch is running: the config, the timer and wakes.

use std::sync::Arc;

use crate::domain::config::Config;
use crate::domain::schedule::Admission;
use crate::domain::timer::{self, Timer};
use crate::domain::when::TimeOfDay;
use crate::domain::{Time, notice};
use crate::error::Result;
use crate::flows::control::{self, Request};
use crate::flows::schedule::{self, Wakes};
use crate::flows::{config, notify};
use crate::system::host;
use crate::system::store::Home;
use crate::system::store::files::{self, Stamp};

pub struct Clock<'a> {
    home: &'a Home,
    pub config: Arc<Config>,
    config_stamp: Option<Option<Stamp>>,
    pub timer: Timer,
    /// Cron has no finer grain, so the timer is asked once a minute.
    minute: Option<i64>,
    wakes: Wakes,
}

impl<'a> Clock<'a> {
    pub fn new(home: &'a Home, config: Arc<Config>) -> Result<Self> {
        let (timer, wakes) = (schedule::timer(home)?, Wakes::unknown(home));
        Ok(Self { home, config, config_stamp: None, timer, minute: None, wakes })
    }

    /// Posts the request for a night that is due. Says whether anything has changed.
    pub fn tick(&mut self, now: Time) -> Result<bool> {
        let stamp = Some(files::stamp(&self.home.config_file()));
        let is_config_new = self.config_stamp != stamp && !self.is_config_being_saved();
        if is_config_new {
            self.config_stamp = stamp;
            self.reload()?;
        }
        let minute = Some(now.timestamp() / 60);
        if self.minute == minute && !is_config_new {
            return Ok(false);
        }
        let mut timer = self.timer.clone();
        let begins = timer.tick(&self.config, now, host::zone());
        let has_moved = self.keep(timer)?;
        self.minute = minute;
        if has_moved {
            // The timer was saved first: after a crash here the night is open, and is not begun twice.
            begins.map(|from| control::post(self.home, &Request::Night { from })).transpose()?;
            schedule::tell_of_missed(self.home, &self.config)?;
        }
        Ok(is_config_new || has_moved)
    }

    /// An editor that saves in place empties the file first, and an empty config is a valid one.
    fn is_config_being_saved(&self) -> bool {
        let Ok(file) = self.home.config_file().metadata() else { return false };
        let age = file.modified().ok().and_then(|time| time.elapsed().ok());
        file.len() == 0 && age.is_some_and(|age| age.as_secs() < 5)
    }

    fn reload(&mut self) -> Result<()> {
        match self.home.config() {
            Ok(config) => {
                self.config = Arc::new(config);
                config::keep_as_good(self.home)?;
                notify::forget(self.home, "config").map(drop)
            }
            Err(error) => {
                let message =
                    notice::plain("the config is broken", config::fallen_back(error).with_remedy());
                notify::once(self.home, &self.config, "config", "broken", &message)
            }
        }
    }

    pub fn charge(&mut self, admission: &Admission) -> Result<()> {
        let mut timer = self.timer.clone();
        timer.charge(admission);
        self.keep(timer).map(drop)
    }

    fn keep(&mut self, timer: Timer) -> Result<bool> {
        let is_new = timer != self.timer;
        if is_new {
            schedule::save_timer(self.home, &timer)?;
            self.timer = timer;
        }
        Ok(is_new)
    }

    /// Wakes the machine for the next night and for `work`, and once a day in any case, so that
    /// one wake that fails does not end them all.
    pub fn wake_for(&mut self, work: impl IntoIterator<Item = Time>, now: Time) {
        let (zone, is_paused) = (host::zone(), control::is_paused(self.home));
        let noon: TimeOfDay = "12:00".parse().expect("it is a time of day");
        let work = work.into_iter().chain(timer::next_night(&self.config, now, zone));
        let times = work.filter(|_| !is_paused).chain([noon.next_after(now, zone)]);
        self.wakes.want(self.config.schedule.wake, times);
    }

    pub fn cancel_wakes(&mut self) {
        self.wakes.want(self.config.schedule.wake, []);
    }
}
