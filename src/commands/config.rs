//! The settings, fit to be shown, and changes made to what was shown.

use serde_json::{Map, Value as Json};

use crate::domain::config::Config;
use crate::domain::config::edit::Draft;
use crate::domain::secrets::{Secrets, is_secret_name};
use crate::domain::settings::Entry;
use crate::error::{Error, Result};
use crate::system::store::Home;

pub const MASK: &str = "[hidden]";

/// Every setting, with each secret masked.
pub fn shown(config: &Config) -> Json {
    let (variables, literal) = config.secret_sources();
    let mut all = config.show();
    mask(&mut all, &Secrets::new(variables, literal), false);
    all
}

fn mask(value: &mut Json, secrets: &Secrets, is_secret: bool) {
    match value {
        Json::String(text) if is_secret || secrets.redact(text) != text.as_str() => {
            *text = MASK.into()
        }
        // A provider's `args` can hold `--api-key VALUE` or `api_key=VALUE`.
        Json::Array(items) => {
            let mut follows_flag = false;
            for item in items {
                let word = item.as_str().unwrap_or_default();
                let assigned = word.split_once('=').map(|(name, _)| is_secret_name(name));
                let is_secret = follows_flag || assigned == Some(true);
                follows_flag = assigned.is_none() && word.starts_with('-') && is_secret_name(word);
                mask(item, secrets, is_secret);
            }
        }
        Json::Object(table) => {
            table.iter_mut().for_each(|(key, value)| mask(value, secrets, is_secret_name(key)))
        }
        Json::Null | Json::Bool(_) | Json::Number(_) | Json::String(_) => {}
    }
}

/// Whether a value that came back is one that [`shown`] hid, or a list that holds one.
fn is_masked(value: &Json) -> bool {
    value == MASK || value.as_array().is_some_and(|items| items.iter().any(is_masked))
}

/// Lays `patch` over the file: `null` removes a key, and a masked value changes nothing.
pub fn merge(home: &Home, patch: &Map<String, Json>) -> Result<Config> {
    home.edit_config(|draft| merge_at(draft, &[], patch))
}

fn merge_at(draft: &mut Draft, table: &[&str], patch: &Map<String, Json>) -> Result<()> {
    for (key, value) in patch.iter().filter(|(_, value)| !is_masked(value)) {
        let path = [table, &[key]].concat();
        match value {
            Json::Array(_) if table.is_empty() => {
                return Err(Error::usage(format!(
                    "`{key}` cannot be replaced whole; change one at a time"
                )));
            }
            Json::Null => drop(draft.remove(&path)?),
            Json::Object(inner) => merge_at(draft, &path, inner)?,
            value => draft.set(&path, &value.into())?,
        }
    }
    Ok(())
}

/// Changes the channel at `index` as [`merge`] would, or adds one.
pub fn set_channel(home: &Home, index: Option<usize>, patch: &Map<String, Json>) -> Result<Config> {
    let mut keys = Entry::from_json(patch);
    keys.retain(|entry| !is_masked(&patch[&entry.key]));
    home.edit_config(|draft| {
        draft.set_channel(&home.config()?.channels, index, &keys);
        Ok(())
    })
}

pub fn remove_channel(home: &Home, index: usize) -> Result<Config> {
    home.edit_config(|draft| {
        draft.edit_channels(&home.config()?.channels, |channels| {
            if index < channels.len() {
                channels.remove(index);
            }
        });
        Ok(())
    })
}
