//! One-off wakes from sleep. A record says which ones this home set, and no other is cancelled.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use std::{fs, io};

use chrono::{NaiveDateTime, SubsecRound, TimeDelta};
use serde::{Deserialize, Serialize};

use super::Host;
use crate::domain::power::Wake;
use crate::domain::{Time, when};
use crate::error::{Context, Error, Result};
use crate::system::process::{Input, capture};
use crate::system::store::files;

const OWNER: &str = "cq";
/// pmset holds 1,000 events for the whole machine. Later ones are set as these pass.
const MOST_EVENTS: usize = 16;
const ALARM: &str = "sys/class/rtc/rtc0/wakealarm";

#[derive(Default, Clone, PartialEq, Serialize, Deserialize)]
struct WakeRecord {
    version: u32,
    events: BTreeSet<Time>,
    alarm: Option<Alarm>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Alarm {
    wanted: Time,
    /// What the hardware clock then showed, which differs by its drift and zone.
    shown: i64,
}

impl Host {
    /// Makes this home's wakes equal those of `wanted` that are still to come. Every call asks
    /// the machine, and a refused `sudo` is logged by it, so call when `wanted` changes.
    pub fn sync_wakes(&self, how: Wake, wanted: &[Time], now: Time, record: &Path) -> Result<()> {
        let wanted = wanted.iter().map(|time| time.trunc_subsecs(0)).filter(|time| *time > now);
        let wanted: BTreeSet<Time> = wanted.collect();
        let how = if wanted.is_empty() { Wake::Off } else { self.waker(how) };
        let wanted_of = |tool| wanted.iter().copied().filter(move |_| how == tool);
        let mut saved = WakeRecord::read(record)?;
        if how == Wake::Pmset || !saved.events.is_empty() {
            let wanted = wanted_of(Wake::Pmset).take(MOST_EVENTS).collect();
            self.sync_events(wanted, now, &mut saved, record)?;
        }
        if how == Wake::Rtcwake || saved.alarm.is_some() {
            let alarm = self.sync_alarm(wanted_of(Wake::Rtcwake).next(), saved.alarm, now)?;
            saved.change(record, |saved| saved.alarm = alarm)?;
        }
        Ok(())
    }

    /// What `auto` means on this machine.
    pub fn waker(&self, how: Wake) -> Wake {
        let can_sleep = || {
            let states = fs::read_to_string(self.root.join("sys/power/state"));
            states.is_ok_and(|states| !states.trim().is_empty())
        };
        let can_set_alarm = || {
            self.root.join(ALARM).exists()
                && self.wake_program(Wake::Rtcwake).is_ok()
                && (self.uid == 0 || self.find("sudo").is_some())
        };
        match how {
            Wake::Auto if self.find("pmset").is_some() => Wake::Pmset,
            Wake::Auto if can_sleep() && can_set_alarm() => Wake::Rtcwake,
            Wake::Auto => Wake::Off,
            Wake::Pmset | Wake::Rtcwake | Wake::Off => how,
        }
    }

    /// The line that lets this user set and cancel wakes, and nothing else. It has no `*`, which
    /// would match further arguments.
    pub fn sudoers_line(&self, how: Wake) -> Option<String> {
        let how = self.waker(how);
        let calls = match how {
            Wake::Pmset => {
                let stamp = r"00/00/00 00\:00\:00".replace('0', "[0-9]");
                ["schedule", "schedule cancel"].map(|verb| format!("{verb} wake {stamp} {OWNER}"))
            }
            Wake::Rtcwake => [format!("-m no -t {}", "[0-9]".repeat(10)), "-m disable".into()],
            Wake::Auto | Wake::Off => return None,
        };
        let program = self.wake_program(how).ok()?;
        let is_plain =
            |name: &String| name.chars().all(|c| c.is_alphanumeric() || "._-".contains(c));
        let user = self.user.clone().filter(is_plain).unwrap_or_else(|| format!("#{}", self.uid));
        let calls = calls.map(|call| format!("{} {call}", program.display())).join(", ");
        Some(format!("{user} ALL=(root) NOPASSWD: {calls}"))
    }

    fn sync_events(
        &self,
        wanted: BTreeSet<Time>,
        now: Time,
        saved: &mut WakeRecord,
        record: &Path,
    ) -> Result<()> {
        let walls = |times: &BTreeSet<Time>| -> BTreeSet<NaiveDateTime> {
            let coming = times.iter().filter(|time| **time > now);
            coming.map(|time| time.with_timezone(&self.zone).naive_local()).collect()
        };
        let listed = self.run("pmset", &["-g", "sched"])?.lines().filter_map(owned_event).collect();
        let stale = &(&walls(&saved.events) & &listed) - &walls(&wanted);
        // Recorded first, so that a crash leaves no event that nobody will cancel.
        saved.change(record, |saved| {
            saved.events.retain(|time| *time > now);
            saved.events.extend(&wanted);
        })?;
        let missing = &walls(&wanted) - &listed;
        for (verb, walls) in [(&["schedule"][..], missing), (&["schedule", "cancel"], stale)] {
            for wall in walls {
                let stamp = wall.format("%m/%d/%y %H:%M:%S").to_string();
                self.as_root(Wake::Pmset, &[verb, &["wake", &stamp, OWNER]].concat())?;
            }
        }
        saved.change(record, |saved| saved.events = wanted)
    }

    /// The hardware clock has one alarm for the whole machine.
    fn sync_alarm(
        &self,
        wanted: Option<Time>,
        own: Option<Alarm>,
        now: Time,
    ) -> Result<Option<Alarm>> {
        let read = || -> Result<Option<i64>> {
            let alarm = fs::read_to_string(self.root.join(ALARM));
            Ok(alarm.context(|| "this machine has no wake alarm")?.trim().parse().ok())
        };
        let shown = read()?;
        let own = own.filter(|own| Some(own.shown) == shown);
        if own.map(|own| own.wanted) == wanted {
            return Ok(own);
        }
        let Some(wanted) = wanted else {
            return self.as_root(Wake::Rtcwake, &["-m", "disable"]).map(|()| None);
        };
        let foreign = shown.filter(|_| own.is_none()).and_then(Time::from_timestamp_secs);
        match foreign.filter(|foreign| *foreign > now) {
            // It wakes the machine in time for cq to set its own.
            Some(foreign) if foreign < wanted + TimeDelta::minutes(1) => Ok(None),
            Some(foreign) => Err(Error::failed(format!(
                "another program has set this machine's only wake alarm, for {}",
                when::describe(foreign, now, self.zone)
            ))
            .hint("to free it, run `sudo rtcwake -m disable`")),
            None => {
                self.as_root(Wake::Rtcwake, &["-m", "no", "-t", &wanted.timestamp().to_string()])?;
                let lost = || Error::failed("the hardware clock did not keep the wake alarm");
                Ok(Some(Alarm { wanted, shown: read()?.ok_or_else(lost)? }))
            }
        }
    }

    /// Debian leaves `/usr/sbin` off the `PATH` of a user, who reaches it through sudo.
    fn wake_program(&self, how: Wake) -> Result<PathBuf> {
        let in_sbin = self.root.join("usr/sbin").join(how.word());
        match self.require(how.word()) {
            Err(_) if self.uid != 0 && in_sbin.exists() => Ok(in_sbin),
            found => found,
        }
    }

    fn as_root(&self, how: Wake, args: &[&str]) -> Result<()> {
        let program = self.wake_program(how)?;
        let mut command = Command::new(&program);
        if self.uid != 0 {
            command = Command::new(self.require("sudo")?);
            command.arg("-n").arg(program);
        }
        let output = capture(command.args(args), Input::None, Duration::from_secs(30))?;
        let off = "set `wake = \"off\"` under [schedule]";
        let hint = match self.sudoers_line(how).filter(|_| self.uid != 0) {
            Some(line) => {
                format!("{off}, or run `sudo visudo -f /etc/sudoers.d/cq` and add: {line}")
            }
            None => off.into(),
        };
        let result = output.success().map(drop).map_err(|error| error.hint(hint));
        result.context(|| format!("cannot change a wake with `{how}`"))
    }
}

/// Reads ` [0]  wake at 01/15/2027 01:58:00 by 'cq'`. Older systems print a two-digit year.
fn owned_event(line: &str) -> Option<NaiveDateTime> {
    let (stamp, owner) = line.split_once(" wake at ")?.1.split_once(" by ")?;
    let formats = ["%m/%d/%y %H:%M:%S", "%m/%d/%Y %H:%M:%S"];
    let wall = formats.iter().find_map(|format| NaiveDateTime::parse_from_str(stamp, format).ok());
    wall.filter(|_| owner.starts_with(&format!("'{OWNER}'")))
}

impl WakeRecord {
    /// A damaged record is an empty one: the wakes that it named pass by themselves.
    fn read(path: &Path) -> Result<Self> {
        match fs::read(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Self::default()),
            bytes => {
                let bytes = bytes.context(|| format!("cannot read {}", path.display()))?;
                Ok(serde_json::from_slice(&bytes).unwrap_or_default())
            }
        }
    }

    fn change(&mut self, path: &Path, change: impl FnOnce(&mut Self)) -> Result<()> {
        let before = self.clone();
        change(self);
        if *self == before {
            return Ok(());
        }
        self.version = 1;
        files::replace(path, &serde_json::to_vec(self)?)
    }
}
