//! Changes to the config's text that keep the user's comments and layout.

use toml_edit::{ArrayOfTables, DocumentMut, Item, TableLike};

use crate::domain::channel::Channel;
use crate::domain::settings::{Entry, Problem, Table, Value};

/// The config's text while it is being changed. Check the result with `Config::parse`.
pub struct Draft(DocumentMut);

impl Draft {
    pub fn new(text: &str) -> Result<Self, Problem> {
        let document =
            text.parse().map_err(|error: toml_edit::TomlError| error.message().to_owned())?;
        Ok(Self(document))
    }

    /// Sets the key at `path`, such as `["projects", "shop", "verify"]`, making tables as needed.
    pub fn set(&mut self, path: &[&str], value: &Value) -> Result<(), Problem> {
        let (key, tables) = path.split_last().ok_or_else(|| "no key was given".to_owned())?;
        let table = self.table(tables)?;
        let key = spelling(table, key);
        match (table.get_mut(&key), value) {
            (Some(old), Value::Map(entries)) if old.is_table_like() => {
                for entry in entries {
                    self.set(&[path, &[&entry.key]].concat(), &entry.value)?;
                }
            }
            // A list that only grows keeps the comments between its items.
            (Some(Item::Value(toml_edit::Value::Array(old))), Value::List(items))
                if starts_alike(old, items) =>
            {
                let indent = old
                    .iter()
                    .last()
                    .and_then(|last| last.decor().prefix()?.as_str()?.rsplit_once('\n'));
                let lead = indent.map_or(" ".into(), |(_, indent)| format!("\n{indent}"));
                for item in &items[old.len()..] {
                    // A comment after the last item stays on that item's line.
                    let after = old.trailing().as_str().unwrap_or_default().trim_end().to_owned();
                    let lead = if after.is_empty() || lead.starts_with('\n') {
                        after + &lead
                    } else {
                        after + "\n"
                    };
                    old.set_trailing(if lead.contains('\n') { "\n" } else { "" });
                    old.push_formatted(to_toml(&key, item).decorated(lead, ""));
                }
            }
            (Some(Item::Value(old)), value) => {
                let comments = old.decor().clone();
                *old = to_toml(&key, value);
                *old.decor_mut() = comments;
            }
            (_, value) => drop(table.insert(&key, Item::Value(to_toml(&key, value)))),
        }
        Ok(())
    }

    /// Removes a key or a whole table, and says whether it was there.
    pub fn remove(&mut self, path: &[&str]) -> Result<bool, Problem> {
        let Some((key, tables)) = path.split_last() else { return Ok(false) };
        let table = self.table(tables)?;
        Ok(table.remove(&spelling(table, key)).is_some())
    }

    /// Lets `edit` change the `[[channels]]`. If the file has none so headed, it starts from
    /// those in force.
    pub fn edit_channels(&mut self, in_force: &[Channel], edit: impl FnOnce(&mut ArrayOfTables)) {
        let key = spelling(self.0.as_table(), "channels");
        let table = |channel: &Channel| {
            let mut keys = channel.show();
            keys.retain(|_, value| !value.is_null() && *value != serde_json::json!([]));
            keys.iter()
                .map(|(key, value)| (key, to_toml(key, &value.into())))
                .collect::<toml_edit::Table>()
        };
        let mut channels = match self.0.remove(&key) {
            Some(Item::ArrayOfTables(channels)) => channels,
            _ => in_force.iter().map(table).collect(),
        };
        edit(&mut channels);
        // With no key at all, the default channel would come back.
        let none = toml_edit::value(toml_edit::Array::new());
        self.0.insert(&key, if channels.is_empty() { none } else { channels.into() });
    }

    /// Sets keys of the channel at `index`, or of a new one. An empty value removes its key.
    pub fn set_channel(&mut self, in_force: &[Channel], index: Option<usize>, keys: &[Entry]) {
        self.edit_channels(in_force, |channels| {
            let index = index.unwrap_or_else(|| {
                channels.push(toml_edit::Table::new());
                channels.len() - 1
            });
            let Some(table) = channels.get_mut(index) else { return };
            for Entry { key, value, .. } in keys {
                let key = spelling(table, key);
                match value.text() {
                    Ok("") => table.remove(&key),
                    Ok(_) | Err(_) => table.insert(&key, Item::Value(to_toml(&key, value))),
                };
            }
        });
    }

    pub fn document(&mut self) -> &mut DocumentMut {
        &mut self.0
    }

    pub fn text(&self) -> String {
        self.0.to_string()
    }

    fn table(&mut self, path: &[&str]) -> Result<&mut dyn TableLike, Problem> {
        let mut table: &mut dyn TableLike = self.0.as_table_mut();
        for name in path {
            let mut new = toml_edit::Table::new();
            new.set_implicit(true);
            let name = spelling(table, name);
            let item = table.entry(&name).or_insert(Item::Table(new));
            table = item.as_table_like_mut().ok_or_else(|| format!("`{name}` is not a table"))?;
        }
        Ok(table)
    }
}

fn starts_alike(old: &toml_edit::Array, items: &[Value]) -> bool {
    let is_same = |(old, item): (&toml_edit::Value, &Value)| matches!(item, Value::Text(text) if old.as_str() == Some(text));
    (1..=items.len()).contains(&old.len()) && old.iter().zip(items).all(is_same)
}

/// The key as the file already spells it.
fn spelling(table: &dyn TableLike, key: &str) -> String {
    let mut known = table.iter().map(|(known, _)| known);
    let other_case =
        known.find(|known| !table.contains_key(key) && known.eq_ignore_ascii_case(key));
    other_case.unwrap_or(key).to_owned()
}

fn to_toml(key: &str, value: &Value) -> toml_edit::Value {
    match value {
        Value::Text(text) => {
            // Bare only where it reads back the same, and never for a command such as `true`.
            let is_same = |bare: &toml_edit::Value| match bare {
                toml_edit::Value::Boolean(_) => !["setup", "verify"].contains(&key),
                toml_edit::Value::Integer(number) => number.value().to_string() == *text,
                toml_edit::Value::Float(number) => number.value().to_string() == *text,
                _ => false,
            };
            text.parse().ok().filter(is_same).unwrap_or_else(|| text.into())
        }
        Value::List(items) => items.iter().map(|item| item.text().unwrap_or_default()).collect(),
        Value::Map(entries) => {
            entries.iter().map(|entry| (&entry.key, to_toml(&entry.key, &entry.value))).collect()
        }
    }
}
