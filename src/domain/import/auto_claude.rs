//! An auto-claude folder: tasks in `queue/`, and one project in `config.sh`, which is read as
//! data and never run.

use std::collections::BTreeMap;

use super::fields::{self, Fields};
use super::{File, Parcel, Project};
use crate::domain::settings::{Entry, Settings, Table};
use crate::domain::text;

pub const CONFIG: &str = "config.sh";
pub const UNFINISHED: [&str; 3] = ["queue/doing", "queue/todo", "queue"];
pub const LEFT: [&str; 2] = ["queue/done", "queue/failed"];
/// Values can be built from one another, and so could double on every line.
const MAX_VALUE: usize = 64 * 1024;
/// How far a quotation is followed.
const MAX_LINES: usize = 50;

pub fn read(config: &str, tasks: &[File]) -> Parcel {
    let mut parcel = Parcel::default();
    let mut values = assignments(config, &mut parcel.notes);
    let mut project = Project { path: values.remove("REPO"), ..Project::default() };
    let checkout: Vec<&str> = project.path.iter().map(String::as_str).collect();
    for (name, value) in values.iter().filter(|(_, value)| !value.is_empty()) {
        let switch = || match value.as_str() {
            "1" => "true",
            "0" => "false",
            word => word,
        };
        let entry = match name.as_str() {
            "BASE_BRANCH" => Entry::text("base", value),
            "SETUP_CMD" => Entry::text("setup", fields::in_place(value, &checkout)),
            "VERIFY_CMD" => Entry::text("verify", fields::in_place(value, &checkout)),
            "MAX_FIXES" => Entry::text("max_fixes", value),
            "MAX_BUDGET_USD" if value.parse() == Ok(0.0) => continue,
            "MAX_BUDGET_USD" => Entry::text("budget_usd", value),
            "MODEL" => Entry::text("model", value),
            "PUSH_BRANCH" => Entry::text("push", switch()),
            "OPEN_PR" => Entry::text("pr", switch()),
            "MAX_HOURS" => {
                parcel.night.push(Entry::text("max_hours", value));
                continue;
            }
            _ => match timeout(name, value) {
                Some(entry) => entry,
                None => {
                    parcel.notes.push(format!("{CONFIG}: left out: {name}"));
                    continue;
                }
            },
        };
        match Settings::default().try_set(&entry) {
            Ok(_) => project.settings.push(entry),
            Err(problem) => parcel.notes.push(format!("{CONFIG}: left out: {name}, as {problem}")),
        }
    }
    for file in tasks {
        let fields = Fields::take(&file.text, &["dependson", "testcommand", "model"]);
        let mut draft = fields::draft(file, &fields, &checkout);
        // The one project has no name.
        draft.project = project.path.as_ref().map(|_| String::new());
        parcel.drafts.push(draft);
    }
    parcel.projects.push(project);
    parcel
}

/// A bare number is seconds, as for `timeout`, unless the name says otherwise.
fn timeout(name: &str, value: &str) -> Option<Entry> {
    let words: Vec<&str> = name.split('_').collect();
    let has = |any: &[&str]| words.iter().any(|word| any.contains(word));
    let key = match () {
        () if !has(&["TIMEOUT"]) || value == "0" => return None,
        () if has(&["VERIFY", "TEST"]) => "verify_timeout",
        () if has(&["SETUP"]) => "setup_timeout",
        () if has(&["IDLE"]) => "idle_timeout",
        () if has(&["TASK", "CLAUDE", "AGENT", "BUILD"]) || name == "TIMEOUT" => "agent_timeout",
        () => return None,
    };
    let unit = match value.parse::<u32>() {
        Err(_) => "",
        Ok(_) if has(&["MIN", "MINS", "MINUTES"]) => "m",
        Ok(_) if has(&["HOURS"]) => "h",
        Ok(_) => "s",
    };
    Some(Entry::text(key, format!("{value}{unit}")))
}

/// The plain assignments of a shell script, with `~` for `$HOME`.
fn assignments(script: &str, notes: &mut Vec<String>) -> BTreeMap<String, String> {
    let mut values = BTreeMap::new();
    let mut lines = script.lines().enumerate();
    let mut depth = 0_usize;
    while let Some((index, line)) = lines.next() {
        let mut line = line.trim().to_owned();
        for _ in 0..MAX_LINES {
            let is_open = shlex::split(&line).is_none();
            let Some((_, more)) = is_open.then(|| lines.next()).flatten() else { break };
            line = format!("{line}\n{more}");
        }
        let words = shlex::split(&line).unwrap_or_else(|| vec![line.clone()]);
        let count = |any: &[&str]| words.iter().filter(|word| any.contains(&word.as_str())).count();
        let is_conditional = depth > 0;
        depth = (depth + count(&["if", "case", "do", "{"]))
            .saturating_sub(count(&["fi", "esac", "done", "}"]));
        let word = match words.as_slice() {
            [] => continue,
            [word] => word.as_str(),
            [first, word] if ["export", "readonly"].contains(&first.as_str()) => word,
            [first, word] if first == ":" => word.trim_start_matches("${").trim_end_matches('}'),
            _ => "",
        };
        let is_name = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let assignment =
            word.split_once('=').map(|(name, value)| (name.trim_end_matches(':'), value));
        let place = format!("{CONFIG}, line {}", index + 1);
        let Some((name, value)) = assignment.filter(|(name, _)| is_name(name) && !is_conditional)
        else {
            notes.push(format!("{place}: left out, as it is not a plain assignment"));
            continue;
        };
        let is_literal = line.split_once('=').is_some_and(|(_, value)| value.starts_with('\''));
        match if is_literal { Some(value.to_owned()) } else { expand(value, &values) } {
            Some(value) => drop(values.insert(name.to_owned(), value)),
            None => notes.push(format!(
                "{place}: left out: {}, which only a shell could work out",
                text::one_line(name, 60)
            )),
        }
    }
    values
}

/// Fills in earlier values and `${NAME:-default}`. Any other variable stays, for a command's shell.
fn expand(value: &str, known: &BTreeMap<String, String>) -> Option<String> {
    if value.contains('`') || value.contains("$(") {
        return None;
    }
    let (mut expanded, mut rest) = (String::new(), value);
    while let Some((before, after)) = rest.split_once('$') {
        let is_end = |c: char| !c.is_ascii_alphanumeric() && c != '_';
        let (inner, next) = match after.strip_prefix('{') {
            Some(braced) => braced
                .rsplit_once('}')
                .filter(|_| braced.contains(":-"))
                .or(braced.split_once('}'))?,
            None => after.split_at(after.find(is_end).unwrap_or(after.len())),
        };
        expanded.push_str(before);
        let (name, default) = inner.split_once(":-").map_or((inner, None), |(a, b)| (a, Some(b)));
        match (known.get(name), default) {
            (Some(value), _) => expanded.push_str(value),
            _ if name == "HOME" && expanded.is_empty() => expanded.push('~'),
            (None, Some(default)) if !default.contains(":-") => {
                expanded.push_str(&expand(default, known)?)
            }
            (None, Some(_)) => return None,
            (None, None) => expanded.push_str(&format!("${}", &after[..after.len() - next.len()])),
        }
        if expanded.len() > MAX_VALUE {
            return None;
        }
        rest = next;
    }
    Some(expanded + rest)
}
