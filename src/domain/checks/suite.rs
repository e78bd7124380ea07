//! The tests and assertions that one version of a file declares.

use std::ops::Range;

use super::code::{Code, Kind, Language};
use super::paths;

/// All ranges are of tokens, in order and without overlap.
pub struct Suite<'a> {
    pub code: Code<'a>,
    pub cases: Vec<Case<'a>>,
    pub assertions: Vec<Range<usize>>,
    /// Rust's test modules.
    pub modules: Vec<Module<'a>>,
}

pub struct Case<'a> {
    pub name: &'a str,
    /// The enclosing class, if any.
    pub scope: &'a str,
    /// The index of the name. What follows it is the body.
    pub named_at: usize,
    /// With its decorators or attributes.
    pub range: Range<usize>,
    /// Whether a runner would find it by the usual naming conventions.
    pub collected: bool,
}

pub struct Module<'a> {
    pub name: &'a str,
    /// With its attributes.
    pub range: Range<usize>,
    /// Not when it is declared as `mod name;`.
    pub has_body: bool,
}

impl<'a> Suite<'a> {
    /// With `inline`, the file is Rust source, and only its test modules and functions count.
    pub fn new(path: &str, text: &'a str, language: Option<Language>, inline: bool) -> Self {
        let code = language.map_or_else(|| Code::new("", Language::Shell), |l| Code::new(text, l));
        let mut suite =
            Self { code, cases: Vec::new(), assertions: Vec::new(), modules: Vec::new() };
        let Some(language) = language else { return suite };
        suite.cases = cases(&suite.code, language);
        if language == Language::Rust {
            suite.modules = modules(&suite.code);
        } else if !paths::is_collected(path) {
            suite.cases.iter_mut().for_each(|case| case.collected = false);
        }
        let mut assertions = assertions(&suite.code, language);
        assertions.retain(|range| !inline || suite.is_test_code(range.start));
        Self { assertions, ..suite }
    }

    /// The index of the case that holds the token at `at`.
    pub fn case_at(&self, at: usize) -> Option<usize> {
        let next = self.cases.partition_point(|case| case.range.end <= at);
        self.cases.get(next).filter(|case| case.range.contains(&at)).map(|_| next)
    }

    pub fn module_at(&self, at: usize) -> Option<&Module<'a>> {
        let next = self.modules.partition_point(|module| module.range.end <= at);
        self.modules.get(next).filter(|module| module.range.contains(&at))
    }

    pub fn is_test_code(&self, at: usize) -> bool {
        self.case_at(at).is_some() || self.module_at(at).is_some()
    }

    pub fn assertions_in(&self, range: &Range<usize>) -> &[Range<usize>] {
        let first = |at| self.assertions.partition_point(|assertion| assertion.start < at);
        &self.assertions[first(range.start)..first(range.end)]
    }

    pub fn line(&self, at: usize) -> usize {
        self.code.tokens[at].line
    }

    /// The bytes of the source that a range of Rust items covers.
    pub fn span(&self, range: &Range<usize>) -> Range<usize> {
        let last = self.code.tokens[range.end - 1];
        let end = self.code.source.ceil_char_boundary(last.start + last.text.len());
        self.code.tokens[range.start].start..end
    }
}

impl Case<'_> {
    pub fn body(&self) -> Range<usize> {
        self.named_at + 1..self.range.end
    }
}

fn cases<'a>(code: &Code<'a>, language: Language) -> Vec<Case<'a>> {
    if matches!(language, Language::Python | Language::Ruby) {
        return indented_cases(code, language);
    }
    let mut cases = Vec::new();
    let mut at = 0;
    while at < code.tokens.len() {
        let found = match language {
            Language::JavaScript => called_case(code, at),
            Language::Go => go_case(code, at),
            Language::Rust => rust_case(code, at),
            Language::CFamily | Language::Shell | Language::Python | Language::Ruby => {
                braced_case(code, at)
            }
        };
        let Some((named_at, end)) = found else {
            at += 1;
            continue;
        };
        let name = code.tokens[named_at].text;
        cases.push(Case { name, scope: "", named_at, range: at..end, collected: true });
        at = end;
    }
    cases
}

/// How far a declaration is searched for its name or body.
const HEADER: usize = 60;

/// The end of the `{ … }` that follows `at`, unless the declaration has none.
fn body_end(code: &Code<'_>, at: usize) -> Option<usize> {
    let header = std::iter::successors(Some(at), |&at| Some(code.after(at))).take(HEADER);
    let open = header.take_while(|&at| code.at(at) != ";").find(|&at| code.at(at) == "{")?;
    Some(code.after(open))
}

/// `it("name", …)`, `test.skip("name", …)`, `test.each(table)("name", …)`.
fn called_case(code: &Code<'_>, at: usize) -> Option<(usize, usize)> {
    let declares = matches!(code.at(at), "it" | "test" | "specify" | "xit" | "xtest" | "fit");
    (declares && code.before(at) != ".").then_some(())?;
    let mut open = at + 1;
    while code.at(open) == "." {
        open = if code.at(open + 1) == "each" { code.after(open + 2) } else { open + 2 };
    }
    let named = code.at(open) == "(" && code.tokens.get(open + 1)?.kind == Kind::Text;
    (named && code.at(open + 2) == ",").then(|| (open + 1, code.after(open).max(open + 2)))
}

fn go_case(code: &Code<'_>, at: usize) -> Option<(usize, usize)> {
    (code.at(at) == "func" && code.starts_line(at)).then_some(())?;
    let named_at = if code.at(at + 1) == "(" { code.after(at + 1) } else { at + 1 };
    let name = code.at(named_at);
    let rest = ["Test", "Example", "Fuzz"].iter().find_map(|start| name.strip_prefix(start))?;
    (name != "TestMain" && !rest.starts_with(char::is_lowercase)).then_some(())?;
    Some((named_at, body_end(code, named_at)?))
}

/// The end of the attributes that start at `at`, if they are the first on their item.
fn attributes_end(code: &Code<'_>, at: usize) -> Option<usize> {
    code.reads(at, &["#", "["]).then_some(())?;
    let ends = std::iter::successors(Some(at), |&at| {
        code.reads(at, &["#", "["]).then(|| code.after(at + 1))
    });
    ends.take(HEADER).last()
}

fn rust_case(code: &Code<'_>, at: usize) -> Option<(usize, usize)> {
    let item = attributes_end(code, at)?;
    let is_test = |at: usize| {
        matches!(code.at(at), "test" | "rstest" | "test_case" | "wasm_bindgen_test")
            && matches!(code.before(at), "[" | "::")
    };
    (at..item).take(HEADER * 4).any(is_test).then_some(())?;
    let named_at = (item..item + 8).find(|&at| code.at(at) == "fn")? + 1;
    Some((named_at, body_end(code, named_at)?))
}

fn modules<'a>(code: &Code<'a>) -> Vec<Module<'a>> {
    let mut modules = Vec::new();
    let mut at = 0;
    while at < code.tokens.len() {
        let item = attributes_end(code, at).unwrap_or(at);
        let keyword = item + usize::from(code.at(item) == "pub");
        let name = code.at(keyword + 1);
        let for_tests = || {
            let gated = |at| code.at(at) == "test" && code.at(at.wrapping_sub(2)) != "not";
            matches!(name, "test" | "tests") || (at..item).any(gated)
        };
        if code.at(keyword) == "mod" && for_tests() {
            let end = code.after(keyword + 2);
            modules.push(Module { name, range: at..end, has_body: code.at(keyword + 2) == "{" });
            at = end;
        } else {
            at = item.max(at + 1);
        }
    }
    modules
}

/// `void test_x() {`, `test_x() {`, `@Test void x() {`, `[Fact] void X() {`, `TEST(Suite, x) {`.
fn braced_case(code: &Code<'_>, at: usize) -> Option<(usize, usize)> {
    let word = code.at(at);
    let named_at = if matches!(word, "TEST" | "TEST_F" | "TEST_P") && code.at(at + 1) == "(" {
        code.after(at + 1).checked_sub(2).filter(|&name| name > at)?
    } else if code.reads(at, &["TEST_CASE", "("]) || code.reads(at, &["@", "test"]) {
        at + 2
    } else if matches!(word, "@" | "[")
        && matches!(
            code.at(at + 1),
            "Test" | "ParameterizedTest" | "Fact" | "Theory" | "TestMethod"
        )
    {
        let is_name = |&at: &usize| code.at(at + 1) == "(" && !matches!(code.before(at), "@" | "[");
        (at + 2..at + HEADER).find(is_name)?
    } else {
        let defined = code.at(at + 1) == "(" && code.at(code.after(at + 1)) == "{";
        (word.starts_with("test") && defined).then_some(at)?
    };
    Some((named_at, body_end(code, named_at)?))
}

/// The index of the next token that starts a line outside brackets.
fn next_statement(code: &Code<'_>, mut at: usize) -> usize {
    loop {
        at = code.after(at);
        if at >= code.tokens.len() || (code.starts_line(at) && code.before(at) != "\\") {
            return at;
        }
    }
}

fn indented_cases<'a>(code: &Code<'a>, language: Language) -> Vec<Case<'a>> {
    let mut cases = Vec::new();
    let mut classes: Vec<(usize, &str, bool)> = Vec::new();
    let mut decorated = None;
    let mut at = 0;
    while at < code.tokens.len() {
        let indent = code.indent(at);
        classes.truncate(classes.partition_point(|class| class.0 < indent));
        let keyword = at + usize::from(code.at(at) == "async");
        let name = code.at(keyword + 1);
        let start = decorated.take().unwrap_or(at);
        let mut end = next_statement(code, at);
        let titled = language == Language::Ruby && matches!(code.at(at), "it" | "xit" | "test");
        if code.at(at) == "@" {
            decorated = Some(start);
        } else if code.at(at) == "class" {
            let collected = name.starts_with("Test") || matches!(code.at(at + 2), "(" | "<");
            classes.push((indent, name, collected));
        } else if (code.at(keyword) == "def" || titled) && keyword + 1 < end {
            while end < code.tokens.len() && code.indent(end) > indent {
                end = next_statement(code, end);
            }
            if titled || name.starts_with("test") {
                let (_, scope, collected) = classes.last().copied().unwrap_or((0, "", true));
                let (named_at, name) = (keyword + 1, code.tokens[keyword + 1].text);
                cases.push(Case { name, scope, named_at, range: start..end, collected });
            }
        }
        at = end;
    }
    cases
}

fn assertions(code: &Code<'_>, language: Language) -> Vec<Range<usize>> {
    let mut assertions = Vec::new();
    let (mut at, mut line_opens_with) = (0, "");
    // The commands of shell scripts have a rule of their own.
    while at < code.tokens.len() && language != Language::Shell {
        if code.starts_line(at) {
            line_opens_with = code.at(at);
        }
        let imports = matches!(line_opens_with, "import" | "from" | "use" | "#" | "const");
        let end = if let Some(end) = failing_condition(code, at) {
            Some(end)
        } else {
            (!imports && asserts(code, at, language)).then(|| statement_end(code, at, language))
        };
        assertions.extend(end.map(|end| at..end));
        at = end.unwrap_or(at + 1);
    }
    assertions
}

/// The end of the condition in `if got != want { t.Errorf(…) }`, whose message asserts nothing.
fn failing_condition(code: &Code<'_>, at: usize) -> Option<usize> {
    const FAILURES: [&str; 7] = ["Error", "Errorf", "Fatal", "Fatalf", "Fail", "FailNow", "fail"];
    (code.at(at) == "if").then_some(())?;
    let header = std::iter::successors(Some(at), |&at| Some(code.after(at))).take(HEADER);
    let mut opens = header.take_while(|&next| next == at || !code.starts_line(next));
    opens.find(|&open| {
        code.at(open) == "{" && code.at(open + 2) == "." && FAILURES.contains(&code.at(open + 3))
    })
}

fn asserts(code: &Code<'_>, at: usize, language: Language) -> bool {
    const STARTS: [&str; 8] = [
        "assert",
        "Assert",
        "ASSERT",
        "TEST_ASSERT",
        "EXPECT_",
        "prop_assert",
        "ck_assert",
        "mu_assert",
    ];
    const CALLS: [&str; 5] = ["expect", "check", "CHECK", "REQUIRE", "verify"];
    const ON_T: [&str; 12] = [
        "is",
        "not",
        "ok",
        "true",
        "false",
        "equal",
        "same",
        "deepEqual",
        "strictEqual",
        "throws",
        "match",
        "snapshot",
    ];
    let (word, before, next) = (code.at(at), code.before(at), code.at(at + 1));
    if matches!(before, "def" | "fn" | "func" | "function" | "define" | "void") || next == "=" {
        return false;
    }
    let is_used = word == "assert" || matches!(next, "(" | "!" | ".") || language == Language::Ruby;
    (is_used && STARTS.iter().any(|start| word.starts_with(start)))
        || (next == "(" && before != "." && CALLS.iter().any(|call| word.starts_with(call)))
        || (next == "(" && matches!(word, "raises" | "warns"))
        || (word == "should" && before == ".")
        || (word == "require" && next == "." && language == Language::Go)
        || (word == "t" && next == "." && ON_T.contains(&code.at(at + 2)))
        || word.ends_with("utput:")
}

fn statement_end(code: &Code<'_>, start: usize, language: Language) -> usize {
    let mut at = code.after(start);
    while at < code.tokens.len() && !matches!(code.at(at), ";" | ")" | "}") {
        let continued = code.at(at) == "." || matches!(code.before(at), "\\" | "." | "&&" | "||");
        let opens_block = language == Language::Python && matches!(code.at(at), ":" | "as");
        let next_context = code.at(at) == "," && matches!(code.at(start), "raises" | "warns");
        if opens_block || next_context || (code.starts_line(at) && !continued) {
            break;
        }
        at = code.after(at);
    }
    at
}
