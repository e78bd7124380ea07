//! All that is known of each provider, fit to be shown.

use serde::Serialize;
use serde_json::Value as Json;

use super::edit::users;
use super::{Checked, check_all};
use crate::domain::config::Config;
use crate::domain::provider::Kind;
use crate::error::{Error, Result};

use crate::system::store::Home;
use crate::views;
use crate::views::status::{self, ProviderStatus};

#[derive(Serialize)]
pub struct ProviderView {
    #[serde(flatten)]
    pub checked: Checked,
    pub kind: Kind,
    pub is_default: bool,
    /// The settings and tasks that name it.
    pub used_by: Vec<String>,
    /// What nights have learnt of its account.
    #[serde(flatten)]
    pub status: ProviderStatus,
    /// With secrets masked.
    pub settings: Json,
}

/// Checks the providers in `names`, or all of them if it is empty.
pub fn views(home: &Home, config: &Config, names: &[String]) -> Result<Vec<ProviderView>> {
    let known = names.iter().map(|name| config.provider_name(name).map_err(Error::usage));
    let known: Vec<String> = known.collect::<Result<_>>()?;
    let overview = views::tasks::overview(home, config)?;
    let mut statuses = status::read(home, config, &overview)?.providers;
    statuses.retain(|name, _| known.is_empty() || known.contains(name));
    let checks = check_all(home, config, &statuses.keys().cloned().collect::<Vec<_>>());
    let mut shown = crate::commands::config::shown(config);
    let view = |((name, status), checked): ((String, _), _)| ProviderView {
        checked,
        kind: config.providers[&name].kind,
        is_default: config.provider_name(&config.defaults.provider).as_ref() == Ok(&name),
        used_by: users(config, &overview.board, &name),
        status,
        settings: shown["providers"][&name].take(),
    };
    Ok(statuses.into_iter().zip(checks).map(view).collect())
}

impl ProviderView {
    /// Whether it is unready although something depends on it.
    pub fn is_missed(&self) -> bool {
        !self.checked.readiness.may_work() && !self.used_by.is_empty()
    }
}
