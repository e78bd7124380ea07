//! The providers' gates, for a command that calls a model outside the engine.

use chrono::Utc;

use super::board::Board;
use super::{engine_state, providers};
use crate::domain::config::Config;
use crate::domain::event::Route;
use crate::domain::provider::{Class, Reply};
use crate::domain::schedule::{self, Admission, Waiting};
use crate::error::Result;
use crate::system::store::Home;

/// The wanted provider or its fallback, or else why their gates are closed.
pub fn open_route(home: &Home, config: &Config, wanted: &Route) -> Result<Result<Route, Waiting>> {
    let (conditions, admission) = (engine_state::conditions(home)?, Admission::unbounded());
    let board = Board { unready: providers::unready(home, config), ..Board::default() };
    let snapshot = board.snapshot(config, &conditions, &admission, &[]);
    Ok(schedule::route(&snapshot, wanted, true, Utc::now()))
}

/// A limit that this call met closes the gate for the night too. An engine finds out for itself.
pub fn learn_from(home: &Home, config: &Config, route: &Route, reply: &Reply) -> Result<()> {
    if home.engine()?.is_some() || !matches!(reply.class, Class::Done | Class::Limit { .. }) {
        return Ok(());
    }
    let (provider, mut conditions) =
        (&config.providers[&route.provider], engine_state::conditions(home)?);
    let model = route.model.as_deref().or(provider.model.as_deref());
    let call = schedule::Call { provider, model, reply, was_alone: true, remedy: "" };
    conditions.accounts.entry(route.provider.clone()).or_default().record(&call, Utc::now());
    engine_state::save_conditions(home, &conditions)
}

/// Lets a provider be tried again at once, by a running night too, as a person has seen to it.
pub fn unblock(home: &Home, name: &str) -> Result<()> {
    let mut conditions = engine_state::conditions(home)?;
    match conditions.accounts.get_mut(name).and_then(|account| account.block.take()) {
        Some(_) => engine_state::save_conditions(home, &conditions),
        None => Ok(()),
    }
}
