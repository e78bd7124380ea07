//! Lanes' calls to providers: whether one may be made, what it may spend, and what it showed.

use std::collections::BTreeMap;

use chrono::Utc;

use super::batch::Batch;
use super::lanes::Lane;
use crate::domain::Time;
use crate::domain::event::Route;
use crate::domain::provider::{Class, Reply};
use crate::domain::schedule::{self, Call};
use crate::domain::task::TaskId;
use crate::error::Result;
use crate::flows::attempt::Permit;
use crate::flows::{control, providers};

/// A smaller share of the night's budget is not worth a call.
const LEAST_SHARE_USD: f64 = 0.01;

impl Batch<'_> {
    /// Answers each lane that asks to call. The shares of calls in flight never add up to more
    /// than the night has left, so a lane may have to wait for another's call to end.
    pub fn answer_lanes(&mut self) {
        let asking = self.lanes.iter().filter(|(_, lane)| lane.asking.is_some());
        for id in asking.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            let over_budget = self.admission.over_budget(&self.config);
            let shares: Vec<f64> = self.lanes.values().filter_map(|lane| lane.share_usd).collect();
            let left = self.admission.budget_left(&self.config);
            let free = left.map(|left| left - shares.iter().sum::<f64>());
            let is_taken = !shares.is_empty() && free.is_some_and(|free| free < LEAST_SHARE_USD);
            if is_taken && over_budget.is_none() && !self.lanes[&id].stop.is_requested() {
                continue;
            }
            let budget_usd = free.map(|free| {
                let sharers = self.most_lanes().saturating_sub(shares.len()).max(1);
                (free / sharers as f64).max(free.min(LEAST_SHARE_USD))
            });
            let snapshot =
                self.board.snapshot(&self.config, &self.conditions, &self.admission, &[]);
            let Some(lane) = self.lanes.get_mut(&id) else { continue };
            let Some((route, answer)) = lane.asking.take() else { continue };
            let route = over_budget
                .map_or_else(|| schedule::route(&snapshot, &route, true, Utc::now()), Err);
            lane.share_usd = budget_usd.filter(|_| route.is_ok());
            // The lane is blocked on this answer, so it is there to take it.
            drop(answer.send(route.map(|route| Permit { route, budget_usd })));
        }
    }

    /// How many agents the running and queued tasks could keep busy at once.
    fn most_lanes(&self) -> usize {
        let queued = self.board.candidates.iter().filter_map(|one| one.needs.as_ref().ok());
        let all = self.lanes.values().map(|lane| &lane.needs).chain(queued);
        let mut projects = BTreeMap::new();
        for needs in all.filter(|needs| needs.route.is_some()) {
            let lanes: &mut usize = projects.entry(&needs.project).or_default();
            *lanes += usize::from(needs.project.is_none() || *lanes < needs.parallel);
        }
        projects.values().sum::<usize>().min(self.config.night.jobs.get())
    }

    pub fn account_for(&mut self, id: &TaskId, route: &Route, reply: &Reply) -> Result<()> {
        let name = &route.provider;
        self.admission.spent_usd += reply.usage.cost_usd.unwrap_or(0.0);
        let Some(provider) = self.config.providers.get(name) else { return Ok(()) };
        let uses_it = |lane: &Lane| {
            lane.shown.claim.route.as_ref().is_some_and(|other| other.provider == *name)
        };
        let call = Call {
            provider,
            model: route.model.as_deref().or(provider.model.as_deref()),
            reply,
            was_alone: !self.lanes.iter().any(|(other, lane)| other != id && uses_it(lane)),
            remedy: &providers::login_remedy(name, provider),
        };
        let account = self.conditions.accounts.entry(name.clone()).or_default();
        let before = account.clone();
        account.record(&call, Utc::now());
        let trouble = account.block.as_ref().map(|block| format!("It {}", block.why));
        if *account != before {
            self.is_stale = true;
            control::save_conditions(self.home, &self.conditions)?;
        }
        if trouble.is_some() || reply.class == Class::Done {
            self.tell_of_provider(name, trouble)?;
        }
        Ok(())
    }

    /// A blocked provider is tried again in time, or once [`providers::unblock`] has been called.
    pub fn lift_blocks(&mut self, now: Time) -> Result<()> {
        for (name, account) in &mut self.conditions.accounts {
            let Some(block) = &account.block else { continue };
            let stored = control::conditions(self.home)?.accounts.remove(name);
            if block.until <= now || stored.is_some_and(|stored| stored.block.is_none()) {
                account.block = None;
            }
        }
        Ok(())
    }
}
