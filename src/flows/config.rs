//! The settings in force, fit to be shown.

use serde_json::Value as Json;

use crate::domain::config::Config;
use crate::domain::secrets::{Secrets, is_secret_name};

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
        Json::Array(items) => items.iter_mut().for_each(|item| mask(item, secrets, false)),
        Json::Object(table) => {
            table.iter_mut().for_each(|(key, value)| mask(value, secrets, is_secret_name(key)))
        }
        Json::Null | Json::Bool(_) | Json::Number(_) | Json::String(_) => {}
    }
}
