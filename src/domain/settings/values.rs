//! The types of settings that are particular to cq: globs and permissions.

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use serde_json::{Value as Json, json};

use super::{Setting, Value};

/// Patterns for paths in a repository, read as in `.gitignore`: one without a slash matches at
/// any depth, and one that matches a folder matches all that is in it.
#[derive(Debug, Clone, Default)]
pub struct Globs {
    patterns: Vec<String>,
    set: GlobSet,
}

impl Globs {
    pub fn new(patterns: impl IntoIterator<Item = impl Into<String>>) -> Result<Self, String> {
        let patterns: Vec<String> = patterns.into_iter().map(Into::into).collect();
        let mut set = GlobSetBuilder::new();
        for pattern in &patterns {
            let bare = pattern.trim_end_matches('/');
            let depth = if bare.contains('/') { "" } else { "**/" };
            let path = format!("{depth}{}", bare.trim_start_matches("./").trim_start_matches('/'));
            let glob = GlobBuilder::new(&path).literal_separator(true).build();
            set.add(glob.map_err(|error| format!("has a bad glob `{pattern}`: {}", error.kind()))?);
        }
        let set = set.build().map_err(|error| format!("has a bad glob: {error}"))?;
        Ok(Self { patterns, set })
    }

    pub fn matches(&self, path: &str) -> bool {
        let folders = path.match_indices('/').map(|(at, _)| &path[..at]);
        folders.chain([path]).any(|part| self.set.is_match(part))
    }

    pub fn is_empty(&self) -> bool {
        self.patterns.is_empty()
    }

    pub fn patterns(&self) -> &[String] {
        &self.patterns
    }
}

impl PartialEq for Globs {
    fn eq(&self, other: &Self) -> bool {
        self.patterns == other.patterns
    }
}

impl Setting for Globs {
    fn read(value: &Value) -> Result<Self, String> {
        Self::new(Vec::<String>::read(value)?)
    }

    fn show(&self) -> Json {
        json!(self.patterns)
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Permissions {
    /// Edit, run commands and read the web.
    Default,
    ReadOnly,
    /// The provider's own allow list, passed on intact.
    Allow(Vec<String>),
}

impl Setting for Permissions {
    fn read(value: &Value) -> Result<Self, String> {
        let rules = Vec::<String>::read(value)?;
        Ok(match rules.join(",").to_lowercase().as_str() {
            "default" => Self::Default,
            "read-only" | "readonly" | "read_only" => Self::ReadOnly,
            _ => Self::Allow(rules),
        })
    }

    fn show(&self) -> Json {
        match self {
            Self::Default => json!("default"),
            Self::ReadOnly => json!("read-only"),
            Self::Allow(rules) => json!(rules),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn globs_read_as_in_gitignore() {
        let globs = Globs::new(["*.lock", "docs/", "/top.txt", "src/*.rs"]).unwrap();
        for path in ["a/b.lock", "docs/a/b.md", "top.txt", "src/a.rs"] {
            assert!(globs.matches(path), "{path}");
        }
        for path in ["a/top.txt", "src/a/b.rs", "docs.md"] {
            assert!(!globs.matches(path), "{path}");
        }
    }
}
