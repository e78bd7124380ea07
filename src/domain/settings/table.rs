//! Keys and values as the user wrote them, and the typed tables that they are applied to.
//!
//! TOML, front matter and `--set` all become the same untyped entries, so one piece of code
//! checks them, and layering is applying entries in order.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use serde_json::{Value as Json, json};

/// Every scalar stays text until a key gives it a type, so `verify: true` is a command.
#[derive(Debug, Clone, PartialEq)]
pub enum Value {
    Text(String),
    List(Vec<Value>),
    Map(Vec<Entry>),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Entry {
    pub key: String,
    /// Counted from 1; `None` when the entry came from no file.
    pub line: Option<usize>,
    pub value: Value,
}

impl Entry {
    pub fn text(key: &str, text: impl Into<String>) -> Self {
        Self { key: key.into(), line: None, value: Value::Text(text.into()) }
    }

    pub fn list(key: &str, items: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let items = items.into_iter().map(|item| Value::Text(item.into())).collect();
        Self { key: key.into(), line: None, value: Value::List(items) }
    }

    pub fn from_json(table: &serde_json::Map<String, Json>) -> Vec<Self> {
        let entry = |(key, value): (&String, &Json)| Self {
            key: key.clone(),
            line: None,
            value: value.into(),
        };
        table.iter().map(entry).collect()
    }

    /// The key as cq spells it, whatever its case and separators.
    pub fn name(&self) -> String {
        self.key.trim().to_lowercase().replace(['-', ' '], "_")
    }

    pub fn problem(&self, message: impl Into<String>) -> Problem {
        Problem { line: self.line, message: message.into() }
    }

    pub fn unknown<'a>(&self, known: impl IntoIterator<Item = &'a str>) -> Problem {
        let suggestion = nearest(&self.name(), known).map(|key| format!("; did you mean `{key}`?"));
        self.problem(format!("unknown key `{}`{}", self.key, suggestion.unwrap_or_default()))
    }
}

/// The candidate most like `word`, if any is like it at all.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let scored = candidates.into_iter().map(|key| (strsim::jaro_winkler(word, key), key));
    scored.filter(|(score, _)| *score > 0.6).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, key)| key)
}

/// Why a file cannot be used, and where.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Problem {
    pub line: Option<usize>,
    pub message: String,
}

impl From<String> for Problem {
    fn from(message: String) -> Self {
        Self { line: None, message }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(f, "line {line}: {}", self.message),
            None => f.write_str(&self.message),
        }
    }
}

impl From<Problem> for crate::error::Error {
    fn from(problem: Problem) -> Self {
        Self::usage(problem.to_string())
    }
}

/// A type that a key can have.
pub trait Setting: Sized {
    fn read(value: &Value) -> Result<Self, String>;
    fn show(&self) -> Json;

    /// Takes a higher layer's value.
    fn overlay(&mut self, higher: Self) {
        *self = higher;
    }
}

/// A struct declared with [`table!`].
pub trait Table: Default {
    const KEYS: &[&str];

    /// Returns false, changing nothing, if the key is not one of this table's.
    fn try_set(&mut self, entry: &Entry) -> Result<bool, Problem>;
    fn show(&self) -> serde_json::Map<String, Json>;

    fn apply(&mut self, entries: &[Entry]) -> Result<(), Problem> {
        for entry in entries {
            if !self.try_set(entry)? {
                return Err(entry.unknown(Self::KEYS.iter().copied()));
            }
        }
        Ok(())
    }

    fn from_entries(entries: &[Entry]) -> Result<Self, Problem> {
        let mut table = Self::default();
        table.apply(entries)?;
        Ok(table)
    }
}

/// Declares a struct whose fields are keys, each with its built-in default.
macro_rules! table {
    ($(#[$meta:meta])* pub struct $name:ident {
        $($(#[$doc:meta])* $key:ident: $type:ty = $default:expr,)*
    }) => {
        $(#[$meta])*
        #[derive(Debug, Clone, PartialEq)]
        pub struct $name { $($(#[$doc])* pub $key: $type,)* }

        impl Default for $name {
            fn default() -> Self {
                Self { $($key: $default,)* }
            }
        }

        impl $crate::domain::settings::Table for $name {
            const KEYS: &[&str] = &[$(stringify!($key)),*];

            fn try_set(
                &mut self,
                entry: &$crate::domain::settings::Entry,
            ) -> Result<bool, $crate::domain::settings::Problem> {
                use $crate::domain::settings::Setting;
                let wrong = |why: String| entry.problem(format!("`{}` {why}", entry.key));
                match entry.name().as_str() {
                    $(stringify!($key) => {
                        self.$key.overlay(Setting::read(&entry.value).map_err(wrong)?)
                    })*
                    _ => return Ok(false),
                }
                Ok(true)
            }

            fn show(&self) -> serde_json::Map<String, serde_json::Value> {
                use $crate::domain::settings::Setting;
                [$((stringify!($key).to_owned(), self.$key.show())),*].into_iter().collect()
            }
        }
    };
}
pub(crate) use table;

/// Declares an enum of fixed words, spelt the same in settings, JSON and text.
macro_rules! words {
    ($(#[$meta:meta])* pub enum $name:ident {
        $($(#[$doc:meta])* $variant:ident = $word:literal,)*
    }) => {
        $(#[$meta])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize)]
        pub enum $name { $($(#[$doc])* #[serde(rename = $word)] $variant,)* }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub fn word(self) -> &'static str {
                match self { $(Self::$variant => $word,)* }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.word())
            }
        }

        impl std::str::FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                let found = Self::ALL.iter().find(|one| one.word().eq_ignore_ascii_case(text.trim()));
                let choices = [$($word),*].join(", ");
                found.copied().ok_or_else(|| format!("must be one of {choices}, not `{text}`"))
            }
        }

        impl $crate::domain::settings::Setting for $name {
            fn read(value: &$crate::domain::settings::Value) -> Result<Self, String> {
                value.text()?.parse()
            }

            fn show(&self) -> serde_json::Value {
                self.word().into()
            }
        }
    };
}
pub(crate) use words;

impl Value {
    pub fn text(&self) -> Result<&str, String> {
        match self {
            Self::Text(text) if text.contains('\0') => Err("must not hold a NUL character".into()),
            Self::Text(text) => Ok(text),
            Self::List(_) | Self::Map(_) => Err("takes one value, not a list or table".into()),
        }
    }
}

/// `null` is the empty value, which unsets a key.
impl From<&Json> for Value {
    fn from(json: &Json) -> Self {
        match json {
            Json::Null => Self::Text(String::new()),
            Json::String(text) => Self::Text(text.clone()),
            Json::Bool(_) | Json::Number(_) => Self::Text(json.to_string()),
            Json::Array(items) => Self::List(items.iter().map(Self::from).collect()),
            Json::Object(table) => Self::Map(Entry::from_json(table)),
        }
    }
}

impl Setting for String {
    fn read(value: &Value) -> Result<Self, String> {
        value.text().map(|text| text.trim().to_owned())
    }

    fn show(&self) -> Json {
        json!(self)
    }
}

/// An empty value unsets what a lower layer set.
impl<T: Setting> Setting for Option<T> {
    fn read(value: &Value) -> Result<Self, String> {
        match value {
            Value::Text(text) if text.trim().is_empty() => Ok(None),
            value => T::read(value).map(Some),
        }
    }

    fn show(&self) -> Json {
        self.as_ref().map_or(Json::Null, T::show)
    }
}

impl Setting for bool {
    fn read(value: &Value) -> Result<Self, String> {
        match value.text()?.trim().to_lowercase().as_str() {
            "true" | "yes" | "on" => Ok(true),
            "false" | "no" | "off" => Ok(false),
            other => Err(format!("must be true or false, not `{other}`")),
        }
    }

    fn show(&self) -> Json {
        json!(self)
    }
}

impl Setting for usize {
    fn read(value: &Value) -> Result<Self, String> {
        let text = value.text()?.trim();
        let number =
            text.parse::<u32>().map_err(|_| format!("must be a whole number, not `{text}`"))?;
        Ok(number as usize)
    }

    fn show(&self) -> Json {
        json!(self)
    }
}

impl Setting for std::num::NonZeroUsize {
    fn read(value: &Value) -> Result<Self, String> {
        Self::new(usize::read(value)?).ok_or_else(|| "must be 1 or more".into())
    }

    fn show(&self) -> Json {
        json!(self)
    }
}

impl Setting for f64 {
    fn read(value: &Value) -> Result<Self, String> {
        let text = value.text()?.trim();
        let number = text.trim_start_matches('$').parse().ok();
        number
            .filter(|number: &f64| (0.0..=1e6).contains(number))
            .ok_or_else(|| format!("must be a number such as 2.5, not `{text}`"))
    }

    fn show(&self) -> Json {
        json!(self)
    }
}

impl Setting for Duration {
    fn read(value: &Value) -> Result<Self, String> {
        const LONGEST: Duration = Duration::from_secs(10 * 366 * 86400);
        let text = value.text()?.trim();
        // Lower case first, since humantime reads `30M` as thirty months.
        humantime::parse_duration(&text.to_lowercase())
            .ok()
            .filter(|duration| *duration <= LONGEST)
            .ok_or_else(|| format!("must be a duration such as 90s, 30m or 2h, not `{text}`"))
    }

    fn show(&self) -> Json {
        json!(humantime::format_duration(*self).to_string())
    }
}

/// A list, or one text with commas between the items.
impl Setting for Vec<String> {
    fn read(value: &Value) -> Result<Self, String> {
        match value {
            Value::List(items) => items.iter().map(|item| item.text().map(str::to_owned)).collect(),
            Value::Text(_) => Ok(split_commas(value.text()?)),
            Value::Map(_) => Err("takes a list, not a table".into()),
        }
    }

    fn show(&self) -> Json {
        json!(self)
    }
}

/// Commas inside brackets belong to their item, as in `*.{js,ts}` or `Bash(a, b)`.
fn split_commas(text: &str) -> Vec<String> {
    let mut depth = 0_usize;
    let items = text.split(|c| {
        match c {
            '{' | '(' | '[' => depth += 1,
            '}' | ')' | ']' => depth = depth.saturating_sub(1),
            _ => {}
        }
        c == '\n' || (c == ',' && depth == 0)
    });
    items.map(str::trim).filter(|item| !item.is_empty()).map(str::to_owned).collect()
}

/// Environment variables. Layers add to one another.
impl Setting for BTreeMap<String, String> {
    fn read(value: &Value) -> Result<Self, String> {
        let Value::Map(entries) = value else {
            return Err("takes a table of NAME = value".into());
        };
        let variable = |entry: &Entry| {
            if entry.key.is_empty() || entry.key.contains(['=', '\0']) {
                return Err(format!("has `{}`, which cannot name a variable", entry.key));
            }
            Ok((entry.key.clone(), entry.value.text()?.to_owned()))
        };
        entries.iter().map(variable).collect()
    }

    fn show(&self) -> Json {
        json!(self)
    }

    fn overlay(&mut self, higher: Self) {
        self.extend(higher);
    }
}
