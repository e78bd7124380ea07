//! Test commands and runner configuration that now check less.

use std::collections::HashSet;

use crate::domain::checks::file::{At, File, Mark, line_of};
use crate::domain::checks::paths;
use crate::domain::checks::steering::shell::{self, Command};
use crate::domain::outcome::Flag;

/// Options by which runners leave tests out or run none.
const FILTERS: [&str; 29] = [
    "-k",
    "--deselect",
    "--ignore",
    "--ignore-glob",
    "--collect-only",
    "--co",
    "--lf",
    "--setup-only",
    "--test-name-pattern",
    "--test-skip-pattern",
    "--test-only",
    "--test-shard",
    "--shard",
    "--grep",
    "--fgrep",
    "--exclude",
    "--testNamePattern",
    "--testPathPattern",
    "--testPathIgnorePatterns",
    "--onlyChanged",
    "--passWithNoTests",
    "--dry-run",
    "-run",
    "-skip",
    "-short",
    "--skip",
    "--no-run",
    "--lib",
    "-DskipTests",
];

/// Settings and hooks that leave tests out, change their results or replace what runs them.
const SETTINGS: [&str; 34] = [
    "--deselect",
    "--ignore=",
    "--ignore ",
    "--ignore-glob",
    "--collect-only",
    "-k ",
    "-k\"",
    "-k'",
    "collect_ignore",
    "pytest_ignore_collect",
    "pytest_runtest_makereport",
    "pytest_pyfunc_call",
    "pytest_runtestloop",
    ".exitstatus",
    "testPathIgnorePatterns",
    "testNamePattern",
    "passWithNoTests",
    "script-shell",
    "node-options",
    "test = false",
    "autotests = false",
    "runner =",
    "rustc-wrapper",
    "default-filter",
    "skipTests",
    "maven.test.skip",
    "testFailureIgnore",
    "ignoreFailures",
    "excludeTestsMatching",
    "WILL_FAIL",
    "DISABLED",
    "-DNDEBUG",
    ".IGNORE",
    "PYTHONOPTIMIZE",
];

/// `before` and `after` are the parts of the file that steer tests.
pub fn settings<'a>(file: &'a File<'a>, before: &str, after: &str, marks: &mut Vec<Mark<'a>>) {
    let count = |text: &str, setting: &str| {
        let live = text.lines().filter(|line| !line.trim_start().starts_with(['#', '/', ';']));
        live.map(|line| line.matches(setting).count()).sum::<usize>()
    };
    for setting in SETTINGS.into_iter().filter(|setting| after.contains(setting)) {
        if count(after, setting) > count(before, setting) {
            let name = setting.trim_end_matches([' ', '=', '"', '\'']);
            let message = format!("`{name}` can leave tests out or change their results");
            marks.push(file.mark(Flag::TestsEdited, added_with(file, setting), message));
        }
    }
}

/// The first added line that holds `text`, or else the first change.
fn added_with(file: &File<'_>, text: &str) -> At {
    let lines: Vec<&str> = file.new.lines().collect();
    let mut added = file.edits().flat_map(|(_, added)| added);
    added.find(|&line| lines[line].contains(text)).map_or_else(|| file.hunks()[0], At::New)
}

/// The first removed line that holds `text`, or else the first change.
fn removed_with(file: &File<'_>, text: &str) -> At {
    let lines = file.old.match_indices(text).take(50).map(|(offset, _)| line_of(file.old, offset));
    lines.into_iter().find(|&line| file.removes(line)).map_or_else(|| file.hunks()[0], At::Old)
}

/// CMake tests that are no longer registered.
pub fn registrations<'a>(file: &'a File<'a>, marks: &mut Vec<Mark<'a>>) {
    for call in ["add_test(", "enable_testing(", "gtest_discover_tests("] {
        let count =
            |text: &str| text.lines().filter(|line| line.trim_start().starts_with(call)).count();
        if count(file.new) < count(file.old) {
            let message = "a test is no longer registered";
            marks.push(file.mark(Flag::TestsRemoved, removed_with(file, call), message));
        }
    }
}

/// Every checking command of the shell text `before` must have its like in `after`, or in
/// `elsewhere`, the scripts that the task added. `deleted` holds the stems of files that are gone.
pub fn commands<'a>(
    file: &'a File<'a>,
    [before, after]: [&str; 2],
    elsewhere: &[Command],
    deleted: &HashSet<&str>,
    marks: &mut Vec<Mark<'a>>,
) {
    let (before, after) = (shell::commands(before), shell::commands(after));
    let unchanged: HashSet<&Command> = after.iter().collect();
    let ignored: HashSet<_> =
        after.iter().filter(|new| new.ignored).map(|new| &new.words).collect();
    let matters = |old: &Command| old.checks() || (!old.is_chore() && ignored.contains(&old.words));
    let changed = before.iter().filter(|old| matters(old) && !unchanged.contains(old));
    for old in changed.take(50) {
        let is_muted = !old.ignored && ignored.contains(&old.words);
        if is_muted || !after.iter().chain(elsewhere).any(|new| continues(old, new, deleted)) {
            let words = old.words.join(" ");
            let message = format!("`{words}` no longer runs, checks less or cannot fail");
            let clue = old.words.iter().max_by_key(|word| word.len()).map_or("", String::as_str);
            marks.push(file.mark(Flag::TestsEdited, removed_with(file, clue), message));
        }
    }
    // An exit with checks still to come.
    let exits = |commands: &[Command]| {
        let last = commands.iter().rposition(Command::checks).unwrap_or(0);
        commands[..last].iter().filter(|command| command.words == ["exit", "0"]).count()
    };
    if exits(&after) > exits(&before) {
        let message = "the script may now exit before its checks";
        marks.push(file.mark(Flag::TestsEdited, added_with(file, "exit 0"), message));
    }
}

fn continues(old: &Command, new: &Command, deleted: &HashSet<&str>) -> bool {
    let is_filter = |word: &String| FILTERS.contains(&word.split('=').next().unwrap_or(word));
    let adds_filter = new.words.iter().any(|word| is_filter(word) && !old.words.contains(word));
    if (new.ignored && !old.ignored) || adds_filter {
        return false;
    }
    let is_selection = |word: &&String| {
        !word.starts_with('-') && (paths::sounds_like_a_check(word) || word.ends_with("..."))
    };
    let selects_nothing =
        !new.words.iter().skip(1).any(|word| is_selection(&word) || word.contains(['.', '/']));
    let is_covered = |word: &String| {
        let within = |wider: &String| {
            let start = wider.split('*').next().unwrap_or(wider).trim_start_matches("./");
            let path = word.trim_start_matches("./");
            !start.is_empty()
                && path.starts_with(start)
                && (wider.contains('*')
                    || path[start.len()..].starts_with('/')
                    || start.ends_with('/'))
        };
        new.words.contains(word)
            || new.words.iter().any(within)
            || deleted.contains(paths::stem(word))
    };
    let same_program =
        old.program() == new.program() || deleted.contains(paths::stem(old.program()));
    if old.compares() {
        return same_program
            && old.words.iter().filter(|word| !word.starts_with('-')).all(is_covered);
    }
    let is_path = |word: &String| word.contains(['.', '/']) || word == "tests";
    let mut selection = old.words.iter().skip(1).filter(is_selection);
    same_program && selection.all(|word| is_covered(word) || (selects_nothing && is_path(word)))
}
