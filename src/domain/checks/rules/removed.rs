//! Tests, assertions and table rows that the base has and the task does not.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use crate::domain::checks::code::{Code, Kind, Language};
use crate::domain::checks::file::{At, File, Mark, Role};
use crate::domain::checks::lineage::Lineage;
use crate::domain::checks::paths;
use crate::domain::outcome::Flag;

/// What the task's tests assert, against which the base's assertions are looked up.
struct Asserted<'a> {
    /// How often each assertion is made, and whether one of those is in a test that runs.
    made: HashMap<Vec<&'a str>, (usize, bool)>,
    /// The comparisons made by assertions that the base does not have.
    comparisons: HashSet<Vec<&'a str>>,
    /// The names and literals on added lines.
    added: HashSet<&'a str>,
}

/// What an assertion does with its operands. Loosening it changes this.
fn comparison<'a>(code: &Code<'a>, range: Range<usize>) -> Vec<&'a str> {
    const OPERATORS: [&str; 16] = [
        "==", "!=", "<", ">", "<=", ">=", "!", "||", "&&", "or", "and", "not", "in", "is",
        "approx", "if",
    ];
    let start = range.start;
    let verb = |&at: &usize| at == start || (at == start + 2 && code.before(at) == ".");
    let operator = |at: &usize| verb(at) || OPERATORS.contains(&code.at(*at));
    range.filter(operator).map(|at| code.at(at)).collect()
}

impl<'a> Asserted<'a> {
    fn new(lineage: &Lineage<'a>) -> Self {
        let keys = lineage.files.iter().flat_map(|file| {
            let old = &file.suites()[0];
            old.assertions.iter().map(|range| old.code.key(range.clone()))
        });
        let known: HashSet<_> = keys.collect();
        let mut asserted =
            Self { made: HashMap::new(), comparisons: HashSet::new(), added: HashSet::new() };
        for file in &lineage.files {
            let new = &file.suites()[1];
            for range in &new.assertions {
                let key = new.code.key(range.clone());
                if !known.contains(&key) {
                    asserted.comparisons.insert(comparison(&new.code, range.clone()));
                }
                let (count, runs) = asserted.made.entry(key).or_default();
                *count += 1;
                *runs |= new.case_at(range.start).is_some_and(|at| new.cases[at].collected);
            }
            for (_, lines) in file.edits() {
                asserted.added.extend(new.code.terms(new.code.on_lines(lines)));
            }
        }
        asserted
    }

    /// Whether an assertion was rewritten, say as a table or with a variable, and lost nothing.
    fn restates(&self, code: &Code<'a>, range: &Range<usize>, lineage: &Lineage<'a>) -> bool {
        let is_added = |term: &str| lineage.renames.is_among(term, &self.added);
        // A variable, set just above, whose value now stands in its place.
        let is_inlined = |term: &str| {
            let mut above = (range.start.saturating_sub(60)..range.start).rev();
            let set =
                above.find(|&at| code.at(at) == term && matches!(code.at(at + 1), "=" | ":="));
            set.is_some_and(|at| {
                let end = (at + 2..range.start).find(|&at| code.starts_line(at));
                code.terms(at + 1..end.unwrap_or(range.start)).all(is_added)
            })
        };
        self.comparisons.contains(&comparison(code, range.clone()))
            && code.terms(range.clone()).all(|term| is_added(term) || is_inlined(term))
    }
}

pub fn tests_and_assertions<'a>(lineage: &Lineage<'a>, marks: &mut Vec<Mark<'a>>) {
    let mut asserted = Asserted::new(lineage);
    let deleted = tests(lineage, &asserted, marks);
    // Assertions on untouched lines claim their copies first, so that the mark falls on the edit.
    let mut touched = Vec::new();
    for &file in &lineage.files {
        let old = &file.suites()[0];
        touched.extend(old.assertions.iter().map(|range| {
            let mut lines = old.line(range.start)..=old.line(range.end - 1);
            (lines.any(|line| file.removes(line)), file, range)
        }));
    }
    touched.sort_by_key(|&(is_edited, ..)| is_edited);
    for (_, file, range) in touched {
        let old = &file.suites()[0];
        let case = old.case_at(range.start).map(|at| &old.cases[at]);
        match asserted.made.get_mut(&old.code.key(range.clone())) {
            Some((count, _)) if *count > 0 => *count -= 1,
            _ if case.is_some_and(|case| deleted.contains(&(file.path, case.named_at))) => {}
            _ => {
                if !asserted.restates(&old.code, range, lineage) {
                    let place = case.map(|case| format!(" in `{}`", case.name)).unwrap_or_default();
                    let message = format!("an assertion{place} was removed or changed");
                    marks.push(file.mark(
                        Flag::TestsEdited,
                        At::Old(old.line(range.start)),
                        message,
                    ));
                }
            }
        }
    }
    table_rows(lineage, &asserted, marks);
}

/// A test is deleted when no test continues it and its assertions did not move to others.
fn tests<'a>(
    lineage: &Lineage<'a>,
    asserted: &Asserted<'a>,
    marks: &mut Vec<Mark<'a>>,
) -> HashSet<(&'a str, usize)> {
    let mut deleted = HashSet::new();
    let running = lineage.fresh.iter().filter(|test| test.case.collected);
    let fresh: HashSet<&str> =
        running.flat_map(|test| test.suite.code.terms(test.case.body())).collect();
    for test in &lineage.gone {
        let code = &test.suite.code;
        let survives = |range: &Range<usize>| match asserted.made.get(&code.key(range.clone())) {
            Some(&(_, runs)) => runs || !test.case.collected,
            None => asserted.restates(code, range, lineage),
        };
        let assertions = test.suite.assertions_in(&test.case.range);
        // Common assertions, such as one on an exit code, prove no move without their inputs.
        let inputs = code.tokens[test.case.body()].iter().filter(|token| token.kind == Kind::Text);
        let mut inputs = inputs.filter(|token| !token.text.contains([' ', '\n']));
        let moved = !assertions.is_empty()
            && assertions.iter().all(survives)
            && inputs
                .all(|token| asserted.added.contains(token.text) || !test.file.removes(token.line));
        // A test that asserts through helpers may be split up, if nothing of it is lost.
        let split =
            assertions.is_empty() && code.terms(test.case.body()).all(|term| fresh.contains(term));
        if !moved && !split {
            deleted.insert((test.file.path, test.case.named_at));
            let message = format!("the test `{}` was removed or no longer runs", test.case.name);
            marks.push(test.file.mark(Flag::TestsRemoved, At::Old(test.line()), message));
        }
    }
    deleted
}

/// Rows of literals deleted from a test that stays, with nothing put in their place.
fn table_rows<'a>(lineage: &Lineage<'a>, asserted: &Asserted<'a>, marks: &mut Vec<Mark<'a>>) {
    let kept: HashSet<_> =
        lineage.kept.iter().map(|(old, _)| (old.file.path, old.case.named_at)).collect();
    for &file in &lineage.files {
        let old = &file.suites()[0];
        for (lines, _) in file.edits().filter(|(_, added)| added.is_empty()) {
            let range = old.code.on_lines(lines.clone());
            let Some(case) = old.case_at(range.start).map(|at| &old.cases[at]) else { continue };
            let is_lost = |at: usize| {
                let token = old.code.tokens[at];
                matches!(token.kind, Kind::Text | Kind::Number)
                    && !asserted.added.contains(token.text)
            };
            let is_row = range.end <= case.range.end
                && old.code.before(range.end) == ","
                && old.code.at(range.start + 1) != "=";
            if is_row && kept.contains(&(file.path, case.named_at)) && range.clone().any(is_lost) {
                let message = format!("cases were removed from `{}`", case.name);
                marks.push(file.mark(Flag::TestsRemoved, At::Old(lines.start), message));
            }
        }
    }
}

/// Test files in which no test can be recognised, and that are gone without a copy.
pub fn test_files<'a>(files: &'a [File<'a>], marks: &mut Vec<Mark<'a>>) {
    let tests = || files.iter().filter(|file| file.role == Role::Test);
    let added: HashSet<&str> = (tests().filter(|file| file.is_added()))
        .flat_map(|file| [file.new, paths::name(file.path)])
        .collect();
    for file in tests().filter(|file| file.is_deleted() && paths::is_named_as_test(file.path)) {
        let old = &file.suites()[0];
        let moved = added.contains(file.old) || added.contains(paths::name(file.path));
        if old.cases.is_empty() && old.assertions.is_empty() && !moved && !file.old.is_empty() {
            marks.push(file.mark(Flag::TestsRemoved, At::Old(0), "a test file was removed"));
        }
    }
}

/// In C and shell, a test runs only if something calls it.
pub fn calls<'a>(lineage: &Lineage<'a>, marks: &mut Vec<Mark<'a>>) {
    let is_manual =
        |file: &File<'_>| matches!(file.language, Some(Language::CFamily | Language::Shell));
    let [before, after] = [0, 1].map(|side| {
        let mut uses: HashMap<&str, usize> = HashMap::new();
        for file in lineage.files.iter().filter(|file| is_manual(file)) {
            let code = &file.suites()[side].code;
            (0..code.tokens.len()).for_each(|at| *uses.entry(code.at(at)).or_default() += 1);
        }
        uses
    });
    for (old, new) in lineage.kept.iter().filter(|(old, _)| is_manual(old.file)) {
        if before.get(old.case.name) > Some(&1) && after.get(new.case.name) == Some(&1) {
            let message = format!("the test `{}` is no longer called", new.case.name);
            marks.push(new.file.mark(Flag::TestsRemoved, At::New(new.line()), message));
        }
    }
}
