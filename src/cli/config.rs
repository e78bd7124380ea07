//! `cq config`.

use std::process::ExitCode;

use clap::{Args, Subcommand};
use serde_json::Value as Json;

use super::{Context, editor};
use crate::commands::config;
use crate::domain::settings::{Settings, Table};
use crate::domain::task;
use crate::error::{Error, Result};

/// Show or change settings
#[derive(Args)]
#[command(after_help = "\
Examples:
  cq config
  cq config get projects.shop.verify
  cq config set night.until 07:00
  cq config set model opus              a bare setting goes under [defaults]")]
pub struct ConfigCommand {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Subcommand)]
enum Action {
    /// Print every setting in force, with secrets masked (the default)
    Show,
    /// Print one setting or table
    Get { key: String },
    /// Change one setting, keeping the file's comments
    Set {
        key: String,
        #[arg(allow_hyphen_values = true)]
        value: String,
    },
    /// Remove a setting or a whole table from the file
    Unset { key: String },
    /// Open the file in your editor; an invalid edit changes nothing
    Edit,
    /// Print where the file is
    Path,
}

impl ConfigCommand {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        let home = cx.home()?;
        let get = |path: &[&str]| {
            let shown = config::shown(&home.config()?);
            let found = path.iter().try_fold(&shown, |table, key| table.get(key)).cloned();
            found.ok_or_else(|| {
                Error::usage(format!("there is no setting `{}`", path.join("."))).hint("cq config")
            })
        };
        match self.action.unwrap_or(Action::Show) {
            Action::Show => cx.print(&get(&[])?, as_toml),
            Action::Get { key } => cx.print(&get(&parts(&key))?, as_toml),
            Action::Set { key, value } => {
                let path = parts(&key);
                let entry = task::parse_assignment(&format!("{}={value}", path[path.len() - 1]))
                    .map_err(Error::usage)?;
                home.edit_config(|draft| Ok(draft.set(&path, &entry.value)?))?;
                let now = get(&path).unwrap_or(Json::Null);
                cx.print(&now, |now| format!("{} = {now}", path.join(".")))
            }
            Action::Unset { key } => {
                let unset = || Error::usage(format!("the file does not set `{key}`"));
                home.edit_config(|draft| {
                    draft.remove(&parts(&key))?.then_some(()).ok_or_else(unset)
                })?;
                cx.print(&get(&parts(&key)).unwrap_or(Json::Null), |_| format!("Removed {key}"))
            }
            Action::Edit => {
                let saved = editor::edit(&home, "cq.toml", &home.config_text()?, |text| {
                    home.save_config(text)
                })?;
                cx.print(&config::shown(&saved), |_| "Saved the config".into())
            }
            Action::Path => cx.print(&home.config_file().to_string_lossy(), ToString::to_string),
        }
    }
}

fn parts(key: &str) -> Vec<&str> {
    let parts: Vec<&str> = key.split('.').collect();
    Settings::KEYS.contains(&parts[0]).then_some("defaults").into_iter().chain(parts).collect()
}

/// TOML has no null, so what is not set is left out.
pub fn as_toml(value: &Json) -> String {
    fn without_nulls(value: &Json) -> Json {
        match value {
            Json::Object(table) => table
                .iter()
                .filter(|(_, value)| !value.is_null())
                .map(|(key, value)| (key.clone(), without_nulls(value)))
                .collect(),
            Json::Array(items) => items.iter().map(without_nulls).collect(),
            value => value.clone(),
        }
    }
    crate::domain::text::plain(&match value {
        Json::Null => String::new(),
        Json::String(text) => text.clone(),
        Json::Object(_) => {
            toml::to_string(&without_nulls(value)).expect("a table without nulls is TOML")
        }
        value => value.to_string(),
    })
}
