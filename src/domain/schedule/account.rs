//! What is known of one provider's account, and so whether its gate is open.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Reason, Waiting};
use crate::domain::provider::{Billing, Class, Provider, Reply, Span, Window};
use crate::domain::{Time, text};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Account {
    /// When each usage limit lifts, by the model that it holds; `""` holds every model.
    pub limits: BTreeMap<String, Time>,
    /// A short wait after an outage or a refused login.
    pub pause: Option<Pause>,
    /// It needs a person, though it is tried again now and then.
    pub block: Option<Pause>,
    /// Calls in a row that met an outage, a refused login, or a limit that had already reset.
    pub outages: usize,
    pub refusals: usize,
    pub stale_limits: u32,
    pub windows: Vec<Window>,
    pub billing: Option<Billing>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Pause {
    pub why: String,
    pub until: Time,
}

pub struct Call<'a> {
    pub provider: &'a Provider,
    pub model: Option<&'a str>,
    pub reply: &'a Reply,
    /// No other call to this account ran meanwhile.
    pub was_alone: bool,
    /// What to tell the user if the login is refused.
    pub remedy: &'a str,
}

fn model_key(model: Option<&str>) -> String {
    model.unwrap_or("its default model").to_lowercase()
}

impl Account {
    /// Takes in what a call showed.
    pub fn record(&mut self, call: &Call<'_>, now: Time) {
        let Call { provider, reply, was_alone, .. } = *call;
        self.billing = reply.billing.or(self.billing);
        // An API key has no allowance, whatever a subscription once used here said.
        let is_metered = reply.billing == Some(Billing::ApiKey);
        self.windows
            .retain(|old| !is_metered && reply.windows.iter().all(|new| new.span != old.span));
        self.windows.extend(&reply.windows);
        self.windows.sort_by_key(|window| window.span);
        self.limits.retain(|_, until| *until > now);
        let said = text::one_line(&reply.text, 300);
        // Lanes that meet one outage together count as one try.
        let is_new_try = self.pause.as_ref().is_none_or(|pause| pause.until <= now);
        match &reply.class {
            Class::Limit { reset, model } => {
                let until = self.end_of_limit(*reset, provider, now);
                let (named, asked) =
                    (model.as_deref().unwrap_or_default().to_lowercase(), model_key(call.model));
                // The model that was asked for is held too, whatever the agent calls it.
                for held in (!asked.contains(&named)).then_some(asked).into_iter().chain([named]) {
                    self.limits
                        .entry(held)
                        .and_modify(|known| *known = until.max(*known))
                        .or_insert(until);
                }
            }
            Class::Transient if is_new_try => {
                self.outages += 1;
                let why = format!("is not answering ({said})");
                match self.outages.checked_sub(provider.transient_retries + 1) {
                    None => self.pause = Some(Pause { why, until: now + provider.transient_sleep }),
                    Some(blocks) => self.block(why, blocks, now),
                }
            }
            Class::Auth => {
                let why = format!("refused the login or billing ({said}); {}", call.remedy);
                if self.refusals > 0 && was_alone {
                    self.block(why, self.refusals - 1, now);
                    self.refusals += 1;
                } else {
                    // Agents side by side can race to refresh one token, so one tries alone.
                    self.refusals = self.refusals.max(1);
                    let until = now + provider.transient_sleep.min(Duration::from_secs(1));
                    self.pause = Some(Pause { why, until });
                }
            }
            Class::Config => {
                self.block(format!("cannot be started as configured ({said})"), 2, now)
            }
            Class::Done | Class::Budget => {
                (self.outages, self.refusals, self.stale_limits) = (0, 0, 0);
                (self.pause, self.block) = (None, None);
            }
            Class::Transient | Class::UnknownModel | Class::SessionLost | Class::Failed => {}
        }
    }

    /// A stated reset is a hint: one that has passed is tried again ever more slowly.
    fn end_of_limit(&mut self, reset: Option<Time>, provider: &Provider, now: Time) -> Time {
        match reset.and_then(|reset| {
            reset.checked_add_signed(chrono::TimeDelta::from_std(provider.limit_grace).ok()?)
        }) {
            None => now + provider.limit_sleep,
            Some(until) if until > now => until,
            Some(_) => {
                let wait = provider.limit_grace.max(Duration::from_secs(1))
                    * 4_u32.pow(self.stale_limits.min(8));
                self.stale_limits += 1;
                now + wait.min(provider.limit_sleep)
            }
        }
    }

    fn block(&mut self, why: String, earlier_blocks: usize, now: Time) {
        let minutes = 5 << earlier_blocks.min(2);
        self.block = Some(Pause { why, until: now + Duration::from_mins(minutes) });
    }

    /// Forgets logins and outages, which a person may have mended, and keeps limits.
    pub fn start_afresh(&mut self) {
        (self.pause, self.block, self.outages, self.refusals) = (None, None, 0, 0);
    }

    /// Whether its next call must be the only one.
    pub fn is_on_trial(&self) -> bool {
        self.refusals > 0 || self.outages > 0
    }

    /// Why no call can be made now.
    pub fn gate(&self, name: &str, model: Option<&str>, now: Time) -> Option<Waiting> {
        if let Some(block) = &self.block {
            return Some(Waiting::new(Reason::Provider, format!("{name} {}", block.why)));
        }
        let model = model_key(model);
        let limits =
            self.limits.iter().filter(|(held, until)| **until > now && model.contains(*held));
        if let Some((held, until)) = limits.max_by_key(|(_, until)| **until) {
            let scope = if held.is_empty() { String::new() } else { format!(" for {held}") };
            return Some(
                Waiting::new(Reason::Limit, format!("{name} has reached its usage limit{scope}"))
                    .until(*until),
            );
        }
        let pause = self.pause.as_ref().filter(|pause| pause.until > now)?;
        Some(Waiting::new(Reason::Provider, format!("{name} {}", pause.why)).until(pause.until))
    }

    /// Why a task must not start now. A limit is not waited out if the reserve would then hold it.
    pub fn start_gate(
        &self,
        name: &str,
        provider: &Provider,
        model: Option<&str>,
        stop: Option<Time>,
        now: Time,
    ) -> Option<Waiting> {
        let Some(closed) = self.gate(name, model, now) else {
            return self.reserve(name, provider, stop, now);
        };
        let reset = closed.until.filter(|_| closed.reason == Reason::Limit);
        let reset = reset.filter(|reset| stop.is_none_or(|stop| *reset < stop));
        reset.and_then(|reset| self.reserve(name, provider, stop, reset)).or(Some(closed))
    }

    /// Why a task must not start now, so that the user's own allowance is left for the day.
    pub fn reserve(
        &self,
        name: &str,
        provider: &Provider,
        stop: Option<Time>,
        now: Time,
    ) -> Option<Waiting> {
        let window = |span| self.windows.iter().find(|window| window.span == span);
        let weekly =
            window(Span::Weekly).filter(|week| week.resets_at > now && provider.reserve > 0.0);
        if let Some(week) = weekly.filter(|week| week.used + provider.reserve >= 1.0 - 1e-9) {
            let (used, kept) = (week.used * 100.0, provider.reserve * 100.0);
            let detail = format!(
                "{name} has used {used:.0}% of its week, and `reserve` keeps {kept:.0}% for you"
            );
            return Some(Waiting::new(Reason::Reserve, detail).until(week.resets_at));
        }
        let opens_window = window(Span::FiveHour).is_some_and(|last| last.resets_at <= now);
        let outlasts = stop.is_some_and(|stop| now + Duration::from_hours(5) > stop);
        (opens_window && outlasts).then(|| {
            Waiting::new(
                Reason::Reserve,
                format!("a new five-hour window of {name} would outlast `night.until`"),
            )
        })
    }
}

#[cfg(test)]
mod tests;
