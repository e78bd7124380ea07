//! Noticing the time in a batch when no task could run: a limit, an outage, or a sleeping machine.

use std::time::{Duration, Instant};

use super::Engine;
use crate::domain::night::{Idle, IdleCause, NightEvent};
use crate::domain::schedule::{Reason, Waiting};
use crate::domain::{Time, text, when};
use crate::error::Result;
use crate::system::host;

const SHORTEST_SLEEP: Duration = Duration::from_secs(20);

#[derive(Default)]
pub struct IdleTime {
    since: Option<(IdleCause, Time)>,
    /// Both clocks at the last turn.
    clocks: Option<(Instant, Time)>,
}

impl Engine<'_> {
    /// The monotonic clock stands still while the machine sleeps, and the wall clock does not.
    pub(super) fn notice_sleep(&mut self, now: Time) -> Result<()> {
        let last = self.batch.idle_time.clocks.replace((Instant::now(), now));
        let Some((awake, from)) = last.filter(|_| self.batch.is_open) else { return Ok(()) };
        let gap = (now - from).to_std().unwrap_or_default().saturating_sub(awake.elapsed());
        if gap < SHORTEST_SLEEP {
            return Ok(());
        }
        self.record.say(&format!("the machine slept for {}", text::duration(gap)));
        self.record.append(NightEvent::Idled(Idle { cause: IdleCause::Sleep, from, to: now }))
    }

    pub(super) fn notice_idleness(&mut self, now: Time) -> Result<()> {
        let wake = self.decision.wake.clone().filter(|_| self.lanes.is_empty());
        let cause = wake.as_ref().and_then(|wake| match wake.reason {
            Reason::Limit | Reason::Reserve => Some(IdleCause::Limit),
            Reason::Provider => Some(IdleCause::Outage),
            _ => None,
        });
        if self.batch.idle_time.since.map(|(cause, _)| cause) == cause {
            return Ok(());
        }
        self.end_idleness(now)?;
        if let (Some(cause), Some(Waiting { detail, until: Some(until), .. })) = (cause, wake) {
            self.batch.idle_time.since = Some((cause, now));
            self.record.begin()?;
            let left = text::duration((until - now).to_std().unwrap_or_default());
            let until = when::describe(until, now, host::zone());
            self.record.say(&format!("{detail}; sleeping until {until} ({left})"));
        }
        Ok(())
    }

    pub(super) fn end_idleness(&mut self, to: Time) -> Result<()> {
        let Some((cause, from)) = self.batch.idle_time.since.take() else { return Ok(()) };
        self.record.append(NightEvent::Idled(Idle { cause, from, to }))
    }
}
