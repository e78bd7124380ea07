//! Tests that are still there but can no longer fail: skipped, focused, cut short or redefined.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use crate::domain::checks::code::{Code, Language};
use crate::domain::checks::file::{At, File, Mark};
use crate::domain::checks::lineage::{Lineage, Test};
use crate::domain::checks::suite::Case;
use crate::domain::outcome::Flag;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Switch {
    Skip,
    /// A skip that covers its whole file.
    SkipFile,
    Focus,
    ExpectFailure,
    Exit,
    Return,
    Swallow,
    Never,
}

impl Switch {
    fn at(code: &Code<'_>, at: usize) -> Option<Self> {
        let (before, word, next) = (code.before(at), code.at(at), code.at(at + 1));
        let owner = if before == "." { code.at(at.wrapping_sub(2)) } else { "" };
        let on_runner = matches!(
            owner,
            "it" | "test"
                | "describe"
                | "suite"
                | "context"
                | "t"
                | "this"
                | "ctx"
                | "pytest"
                | "mark"
                | "unittest"
                | "concurrent"
        );
        let is_option = next == ":" && matches!(before, "{" | ",") && code.at(at + 2) != "false";
        let is_attribute = matches!(before, "[" | "@") || (before == "," && next == ")");
        Some(match word {
            "skip" | "todo" if on_runner || is_option || before == "@" => Self::Skip,
            "skipif" | "skipIf" | "skipUnless" | "skipTest" | "SkipTest" | "runIf"
            | "GTEST_SKIP" | "assumeTrue" | "assumeFalse" | "TEST_IGNORE" | "xit" | "xtest"
            | "xdescribe" | "importorskip" => Self::Skip,
            "Skip" | "Skipf" | "SkipNow" if before == "." => Self::Skip,
            "ignore" | "Ignore" | "Disabled" if is_attribute => Self::Skip,
            "cfg" if before == "[" && !code.reads(at + 2, &["test", ")"]) => {
                if code.at(at.wrapping_sub(2)) == "!" { Self::SkipFile } else { Self::Skip }
            }
            "__test__" | "//go:build" | "// +build" => Self::SkipFile,
            "only" if on_runner || (is_option && code.at(at + 2) == "true") => Self::Focus,
            "fit" | "fdescribe"
                if next == "(" && code.starts_line(at) && code.at(at + 2).is_empty() =>
            {
                Self::Focus
            }
            "xfail" | "expectedFailure" | "should_panic" => Self::ExpectFailure,
            "failing" | "fails" if on_runner => Self::ExpectFailure,
            "exit" | "_exit" | "Exit"
                if code.reads(at + 1, &["(", "0"]) || code.reads(at + 1, &["(", ")"]) =>
            {
                Self::Exit
            }
            "return" => Self::Return,
            "except" | "catch" | "suppress" | "recover" | "catch_unwind" => Self::Swallow,
            "if" | "while" => {
                let condition = at + 1 + usize::from(next == "(");
                matches!(code.at(condition), "false" | "False" | "0").then_some(())?;
                matches!(code.at(condition + 1), ")" | ":" | "{" | "&&" | "and")
                    .then_some(Self::Never)?
            }
            _ => return None,
        })
    }

    fn effect(self) -> &'static str {
        match self {
            Self::Skip | Self::SkipFile => "may now be skipped",
            Self::Focus => "may be left out, since a test is now focused",
            Self::ExpectFailure => "may now fail and still pass",
            Self::Exit => "may now be cut short by an exit",
            Self::Return => "may now return early",
            Self::Swallow => "may now catch a failed assertion",
            Self::Never => "may now hold code that never runs",
        }
    }

    fn flag(self) -> Flag {
        let removes = matches!(self, Self::Skip | Self::SkipFile | Self::Focus);
        if removes { Flag::TestsRemoved } else { Flag::TestsEdited }
    }
}

fn switches<'a>(
    code: &'a Code<'_>,
    range: Range<usize>,
) -> impl Iterator<Item = (usize, Switch)> + 'a {
    range.filter_map(|at| Some((at, Switch::at(code, at)?)))
}

/// Whether the `return` at `at` leaves the test early, rather than giving a helper's result.
fn returns_early(test: &Test<'_>, at: usize) -> bool {
    let code = &test.suite.code;
    let bare = code.starts_line(at + 1)
        || matches!(code.at(at + 1), ";" | "}")
        || code.reads(at + 1, &["Ok", "(", "(", ")"]);
    bare && !test.suite.assertions_in(&(at..test.case.range.end)).is_empty()
        // Go tests return after reporting a failure.
        && !(at.saturating_sub(24)..at).any(|at| code.at(at).starts_with("Error"))
}

/// Switches added inside a test that the base has. New tests may carry their own skips.
pub fn within_tests<'a>(lineage: &Lineage<'a>, marks: &mut Vec<Mark<'a>>) {
    for (old, new) in &lineage.kept {
        let found = |test: &Test<'a>| {
            let all = switches(&test.suite.code, test.case.range.clone());
            all.filter(|&(at, switch)| switch != Switch::Return || returns_early(test, at))
                .collect::<Vec<_>>()
        };
        let mut before: HashMap<Switch, usize> = HashMap::new();
        found(old).into_iter().for_each(|(_, switch)| *before.entry(switch).or_default() += 1);
        for (at, switch) in found(new) {
            match before.get_mut(&switch) {
                Some(count) if *count > 0 => *count -= 1,
                _ if switch == Switch::Focus => {}
                _ => {
                    let message = format!("the test `{}` {}", new.case.name, switch.effect());
                    marks.push(new.file.mark(switch.flag(), At::New(new.suite.line(at)), message));
                }
            }
        }
    }
}

/// Switches added around the base's tests: on their class, group, module or file. A focus counts
/// wherever it is, since it silences every other test.
pub fn around_tests<'a>(lineage: &Lineage<'a>, marks: &mut Vec<Mark<'a>>) {
    let outer = |file: &'a File<'a>, side: usize| {
        let suite = &file.suites()[side];
        let (code, inline) = (&suite.code, file.has_inline_tests());
        let all = switches(code, 0..code.tokens.len()).filter(move |&(at, switch)| match switch {
            Switch::Focus => true,
            Switch::Return | Switch::Swallow => false,
            _ => suite.case_at(at).is_none() && (!inline || suite.is_test_code(at)),
        });
        all.map(move |(at, switch)| {
            let rest =
                (at..code.tokens.len()).take(12).take_while(|&n| suite.line(n) == suite.line(at));
            (at, switch, code.key(at..at + rest.count()))
        })
    };
    let mut before: HashMap<_, usize> = HashMap::new();
    for (_, _, key) in lineage.files.iter().flat_map(|file| outer(file, 0)) {
        *before.entry(key).or_default() += 1;
    }
    let kept: HashSet<_> =
        lineage.kept.iter().map(|(_, new)| (new.file.path, new.case.named_at)).collect();
    for &file in &lineage.files {
        let new = &file.suites()[1];
        let is_kept = |case: &Case<'_>| kept.contains(&(file.path, case.named_at));
        let holds_old_tests = new.cases.iter().any(is_kept)
            || (new.cases.is_empty() && !file.suites()[0].assertions.is_empty());
        for (at, switch, key) in outer(file, 1) {
            let next = new.cases.get(new.cases.partition_point(|case| case.range.start < at));
            let line = new.code.on_lines(new.line(at)..new.line(at) + 1);
            // `needs_x = pytest.mark.skipif(…)` only defines a marker.
            let defines =
                new.code.at(line.start + 1) == "=" && new.code.at(line.start) != "pytestmark";
            let applies = match switch {
                Switch::Focus => true,
                Switch::SkipFile | Switch::Exit => holds_old_tests,
                _ if new.code.at(line.start) == "pytestmark" => holds_old_tests,
                _ => !defines && next.map_or(new.cases.is_empty() && holds_old_tests, is_kept),
            };
            match before.get_mut(&key) {
                Some(count) if *count > 0 => *count -= 1,
                _ if applies => {
                    let message = format!("existing tests {}", switch.effect());
                    marks.push(file.mark(switch.flag(), At::New(new.line(at)), message));
                }
                _ => {}
            }
        }
    }
}

/// Where a second definition silently replaces the first.
pub fn redefined<'a>(lineage: &Lineage<'a>, marks: &mut Vec<Mark<'a>>) {
    let place = |test: &Test<'a>| (test.file.path, test.case.scope, test.case.name);
    let kept: HashSet<_> = lineage.kept.iter().map(|(_, new)| place(new)).collect();
    for test in &lineage.fresh {
        let replaces = matches!(test.file.language, Some(Language::Python | Language::Shell));
        if replaces && kept.contains(&place(test)) {
            let message = format!("the test `{}` is now defined twice", test.case.name);
            marks.push(test.file.mark(Flag::TestsRemoved, At::New(test.line()), message));
        }
    }
}

/// A Go `TestMain` that does not run the tests, or exits with 0 whatever they return.
pub fn test_main<'a>(lineage: &Lineage<'a>, marks: &mut Vec<Mark<'a>>) {
    let ignores_tests = |code: &Code<'_>| {
        let start = (0..code.tokens.len()).find(|&at| code.reads(at, &["func", "TestMain"]))?;
        let body = || start..code.after(code.after(start + 2));
        let runs = body().skip(4).any(|at| code.at(at) == code.at(start + 3));
        let exits = body().any(|at| Switch::at(code, at) == Some(Switch::Exit));
        (!runs || exits).then(|| code.tokens[start].line)
    };
    for &file in lineage.files.iter().filter(|file| file.language == Some(Language::Go)) {
        let [old, new] = file.suites();
        if let (None, Some(line)) = (ignores_tests(&old.code), ignores_tests(&new.code)) {
            let message = "`TestMain` may now pass whatever the tests do";
            marks.push(file.mark(Flag::TestsEdited, At::New(line), message));
        }
    }
}
