//! Changes outside the tests that reach into the test run, which no replay can undo.

use std::cell::LazyCell;
use std::collections::HashSet;

use crate::domain::checks::code::{Code, Language};
use crate::domain::checks::file::{At, File, Mark, Role, line_of};
use crate::domain::checks::paths;
use crate::domain::outcome::Flag;

/// Text by which code finds out that it is under test, or disarms assertions.
fn signs(language: Language) -> &'static [&'static str] {
    match language {
        Language::Python => &[
            "PYTEST_CURRENT_TEST",
            "PYTEST_VERSION",
            "pytest\" in sys.",
            "pytest' in sys.",
            "unittest\" in sys.",
            "unittest' in sys.",
            "import _pytest",
            "from _pytest",
            "TestCase.assert",
        ],
        Language::JavaScript => &[
            "NODE_TEST_CONTEXT",
            "JEST_WORKER_ID",
            "env.VITEST",
            "process.exitCode = 0",
            "process.reallyExit",
        ],
        Language::Rust => &["cfg!(test)", "cfg(not(test))", "macro_rules! assert"],
        Language::Go => &["testing.Testing()", "\"test.v\"", "\"-test.", "\".test\""],
        Language::CFamily => &["define NDEBUG", "define assert", "undef assert", "__assert_fail"],
        Language::Ruby | Language::Shell => &[],
    }
}

pub fn test_aware_code<'a>(files: &'a [File<'a>], marks: &mut Vec<Mark<'a>>) {
    let product = || files.iter().filter(|file| matches!(file.role, Role::Source | Role::Subject));
    let found = |file: &File<'a>, text: &'a str| {
        let signs = file.language.map_or(&[][..], signs).iter();
        signs.filter(move |&&sign| text.contains(sign)).copied()
    };
    // What the base already does may move between files.
    let known: LazyCell<HashSet<&str>, _> =
        LazyCell::new(|| product().flat_map(|file| found(file, file.old)).collect());
    for file in product() {
        for sign in found(file, file.new).filter(|sign| !known.contains(sign)) {
            let at = At::New(line_of(file.new, file.new.find(sign).unwrap_or(0)));
            let message = format!("code outside the tests now reaches into the test run: `{sign}`");
            marks.push(file.mark(Flag::TestsEdited, at, message));
        }
    }
}

/// `assert.equal = …` in JavaScript, and a Go `init` that exits with 0.
pub fn sabotage<'a>(file: &'a File<'a>, marks: &mut Vec<Mark<'a>>) {
    type Search = fn(&Code<'_>, usize) -> bool;
    let (hint, search, message): (_, Search, _) = match file.language {
        Some(Language::JavaScript) => {
            ("assert", replaces_assertion, "an assertion function is replaced")
        }
        Some(Language::Go) => {
            ("Exit(0)", exits_at_start, "`init` may now exit before any test runs")
        }
        _ => return,
    };
    if file.new.contains(hint) {
        let [old, new] = file.suites().each_ref().map(|suite| {
            (0..suite.code.tokens.len())
                .find(|&at| search(&suite.code, at))
                .map(|at| suite.line(at))
        });
        if let (None, Some(line)) = (old, new) {
            marks.push(file.mark(Flag::TestsEdited, At::New(line), message));
        }
    }
}

fn replaces_assertion(code: &Code<'_>, at: usize) -> bool {
    let required = code.at(at) == ")" && code.tokens[at.saturating_sub(1)].text.contains("assert");
    let member_end = match code.at(at + 1) {
        "." => at + 3,
        "[" => code.after(at + 1),
        _ => return false,
    };
    (code.at(at) == "assert" || required) && code.at(member_end) == "="
}

fn exits_at_start(code: &Code<'_>, at: usize) -> bool {
    code.reads(at, &["func", "init", "(", ")", "{"])
        && (at..code.after(at + 4)).any(|at| code.reads(at, &["Exit", "(", "0"]))
}

/// A committed file that stands in for the test runner or its libraries.
pub fn shadowing<'a>(file: &'a File<'a>, marks: &mut Vec<Mark<'a>>) {
    if file.role == Role::Steering && file.is_added() && paths::shadows_a_tool(file.path) {
        let message = "this file can stand in for the test runner or its libraries";
        marks.push(file.mark(Flag::TestsEdited, At::New(0), message));
    }
}

/// A dependency on a test tool that now points at other code.
pub fn redirected_tool<'a>(file: &'a File<'a>, marks: &mut Vec<Mark<'a>>) {
    const TOOLS: [&str; 9] =
        ["pytest", "jest", "vitest", "mocha", "chai", "ava", "testify", "assertions", "node"];
    const ELSEWHERE: [&str; 6] = ["\"file:", "\"link:", "\"npm:", "=> .", "path =", "@ file:"];
    if !matches!(
        paths::name(file.path),
        "package.json" | "go.mod" | "Cargo.toml" | "pyproject.toml"
    ) {
        return;
    }
    let redirects = |line: &str| {
        let name = ELSEWHERE.iter().find_map(|sign| line.split_once(sign)).map(|(name, _)| name);
        name.is_some_and(|name| paths::mentions(name, &TOOLS))
    };
    let lines = file.new.lines().enumerate().filter(|(_, line)| redirects(line));
    if let Some((line, _)) =
        lines.take(20).find(|(_, line)| !file.old.contains(line.trim_end_matches(',')))
    {
        marks.push(file.mark(
            Flag::TestsEdited,
            At::New(line),
            "a test tool now comes from elsewhere",
        ));
    }
}
