//! A user's shell command, such as `setup` or `verify`. Written as several lines or a list, every
//! complete command in it must succeed.

use serde_json::{Value as Json, json};

use super::{Setting, Value};
use crate::domain::text;

/// `set -e` lets `build && test` fail unnoticed. This function fails in its place, and keeps `$?`.
const CHECK: &str = "cq_check_status";
const CHECK_BODY: &str = r#"set -- $? "$1"
[ $1 = 0 ] || printf 'cq: every command must succeed, and this one failed: %s\n' "$2" >&2
return $1"#;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Shell {
    /// One line, or whole commands on several lines that are now joined by `&&`.
    Line(String),
    /// Some command in it takes more than one line, or shares its line with another.
    Script(String),
}

impl Shell {
    pub fn new(text: &str) -> Self {
        let lines: Vec<&str> = text
            .lines()
            .map(str::trim)
            .filter(|line| !line.is_empty() && !line.starts_with('#'))
            .collect();
        match lines.as_slice() {
            [only] if !only.contains(';') => Self::Line((*only).to_owned()),
            lines if lines.iter().any(|line| line.contains(';') || may_span_lines(line)) => {
                Self::Script(text.trim().lines().collect::<Vec<_>>().join("\n"))
            }
            lines => {
                Self::Line(lines.iter().map(|line| grouped(line)).collect::<Vec<_>>().join(" && "))
            }
        }
    }

    /// For people and agents to read, and for the checks to follow.
    pub fn text(&self) -> &str {
        match self {
            Self::Line(text) | Self::Script(text) => text,
        }
    }

    /// The text for `sh -c`. `is_valid` says whether the shell finds a text's syntax whole, since
    /// only the shell that will run it knows where its commands end.
    pub fn script<E>(&self, is_valid: impl Fn(&str) -> Result<bool, E>) -> Result<String, E> {
        let text = match self {
            Self::Line(line) => return Ok(line.clone()),
            Self::Script(text) => text,
        };
        let (mut script, mut command) =
            (format!("set -e; {CHECK}() {{ {CHECK_BODY}; }}\n"), String::new());
        let check =
            |command: &str| format!("{CHECK} {}", text::shell_word(&text::one_line(command, 100)));
        for part in format!("{text}\n").split_inclusive(['\n', ';']) {
            script += part;
            command += part;
            let is_escaped =
                part.trim_end_matches(';').bytes().rev().take_while(|it| *it == b'\\').count() % 2
                    == 1;
            // An open quote, block or here-document, or a last `\`, would swallow the brace.
            if part.ends_with('\n') && is_valid(&format!("{{ {command}}}"))? {
                script += &format!("{}\n", check(&std::mem::take(&mut command)));
            } else if part.ends_with(';') && !is_escaped && is_valid(&format!("{{ {command}\n}}"))?
            {
                // This stays on the line, in case the `;` is in a comment.
                script += &format!(" {};", check(&command));
            }
        }
        Ok(script)
    }

    /// Whether the user opted out of this step with `"none"`.
    pub fn is_none(&self) -> bool {
        self.text().eq_ignore_ascii_case("none")
    }
}

/// Whether a line may be only part of a command. A wrong yes costs nothing but the shell's time.
fn may_span_lines(line: &str) -> bool {
    const KEYWORDS: [&str; 9] = ["if", "then", "fi", "for", "do", "done", "while", "case", "esac"];
    let mut words = line.split([' ', '\t', ';']);
    ["\\", "|", "&&"].iter().any(|end| line.ends_with(end))
        || [['(', ')'], ['{', '}']]
            .iter()
            .any(|[open, close]| line.matches(*open).count() != line.matches(*close).count())
        || line.ends_with("()")
        || words.any(|word| KEYWORDS.contains(&word))
        || line.contains("<<")
        || (line.contains('#') && line.contains(['|', '&']))
        || line.matches('`').count() % 2 == 1
        || shlex::split(line).is_none()
}

fn grouped(line: &str) -> String {
    let binds_loosely = line.replace("&&", "").replace(">&", "").contains(['#', '&']);
    if binds_loosely || line.contains("||") { format!("{{ {line}\n}}") } else { line.to_owned() }
}

impl Setting for Shell {
    fn read(value: &Value) -> Result<Self, String> {
        let shell = match value {
            Value::List(_) => Self::new(&Vec::<String>::read(value)?.join("\n")),
            Value::Text(_) | Value::Map(_) => Self::new(value.text()?),
        };
        // An empty script exits 0, which would pass every task.
        if shell.text().is_empty() { Err("holds no command".into()) } else { Ok(shell) }
    }

    fn show(&self) -> Json {
        json!(self.text())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whole_commands_are_joined_and_a_script_stays_as_it_is() {
        assert_eq!(Shell::new("a && b\n# why\nc\n").text(), "a && b && c");
        assert_eq!(Shell::new("a\nb || c").text(), "a && { b || c\n}");
        assert_eq!(Shell::new("a\nb & c").text(), "a && { b & c\n}");
        assert_eq!(
            Shell::new("if a; then\r\n b\r\nfi"),
            Shell::Script("if a; then\n b\nfi".into())
        );
        assert_eq!(Shell::read(&Value::Text("# soon".into())), Err("holds no command".into()));
    }
}
