//! The types of settings that are particular to cq: commands, globs and permissions.

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use serde_json::{Value as Json, json};

use super::{Setting, Value};

/// A user's shell command. Written as several lines or a list, every one must succeed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Shell(String);

impl Shell {
    pub fn new(text: &str) -> Self {
        let lines: Vec<&str> = text
            .lines()
            .map(str::trim)
            .filter(|line| !line.is_empty() && !line.starts_with('#'))
            .collect();
        match lines.as_slice() {
            [only] => Self((*only).to_owned()),
            lines if lines.iter().any(|line| spans_lines(line)) => {
                Self(format!("set -e\n{}", text.trim().trim_start_matches("set -e\n")))
            }
            // `set -e` would not do here: it lets `build && test` fail unnoticed.
            lines => Self(lines.iter().map(|line| grouped(line)).collect::<Vec<_>>().join(" && ")),
        }
    }

    /// The text for `sh -c`.
    pub fn script(&self) -> &str {
        &self.0
    }

    /// Whether the user opted out of this step with `"none"`.
    pub fn is_none(&self) -> bool {
        self.0.eq_ignore_ascii_case("none")
    }
}

/// Whether a line is only part of a command, which makes the whole text a script.
fn spans_lines(line: &str) -> bool {
    let first = line.split([' ', ';']).next().unwrap_or(line);
    ["\\", "|", "&&", "{", "("].iter().any(|end| line.ends_with(end))
        || ["fi", "done", "esac", "}", ")"].contains(&first)
        || line.contains("<<")
        || shlex::split(line).is_none()
}

fn grouped(line: &str) -> String {
    let binds_loosely = line.contains([';', '#']) || line.contains("||") || line.ends_with('&');
    if binds_loosely { format!("{{ {line}\n}}") } else { line.to_owned() }
}

impl Setting for Shell {
    fn read(value: &Value) -> Result<Self, String> {
        let shell = match value {
            Value::List(_) => Self::new(&Vec::<String>::read(value)?.join("\n")),
            Value::Text(_) | Value::Map(_) => Self::new(value.text()?),
        };
        // An empty script exits 0, which would pass every task.
        if shell.0.is_empty() { Err("holds no command".into()) } else { Ok(shell) }
    }

    fn show(&self) -> Json {
        json!(self.0)
    }
}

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
    fn every_line_of_a_command_must_succeed() {
        assert_eq!(Shell::new("a && b\n# why\nc\n").script(), "a && b && c");
        assert_eq!(Shell::new("a\nb || c").script(), "a && { b || c\n}");
        assert_eq!(Shell::new("if a; then\n b\nfi").script(), "set -e\nif a; then\n b\nfi");
        assert_eq!(Shell::read(&Value::Text("# soon".into())), Err("holds no command".into()));
    }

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
