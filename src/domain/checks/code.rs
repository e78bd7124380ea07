//! Source text as tokens, so that comments, layout and quoting do not count as changes.
//!
//! This is no parser: it reads any text, and at worst misreads the rest of a line or string.

use std::ops::Range;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Language {
    Python,
    Ruby,
    Shell,
    JavaScript,
    Rust,
    Go,
    /// C, C++, and the JVM and .NET languages.
    CFamily,
}

impl Language {
    pub fn of(path: &str, text: &str) -> Option<Self> {
        let shebang = text.strip_prefix("#!").and_then(|rest| rest.lines().next()).unwrap_or("");
        Some(match super::paths::extension(path) {
            "py" => Self::Python,
            "rb" => Self::Ruby,
            "sh" | "bash" | "zsh" | "bats" => Self::Shell,
            "js" | "mjs" | "cjs" | "jsx" | "ts" | "mts" | "cts" | "tsx" => Self::JavaScript,
            "rs" => Self::Rust,
            "go" => Self::Go,
            "c" | "h" | "cc" | "cpp" | "cxx" | "hpp" | "java" | "kt" | "scala" | "cs" | "swift"
            | "php" => Self::CFamily,
            _ if shebang.contains("python") => Self::Python,
            _ if shebang.contains("node") => Self::JavaScript,
            _ if shebang.contains("sh") => Self::Shell,
            _ => return None,
        })
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Kind {
    Word,
    Number,
    /// A string, without its quotes.
    Text,
    Symbol,
}

#[derive(Debug, Clone, Copy)]
pub struct Token<'a> {
    pub kind: Kind,
    pub text: &'a str,
    /// From 0, as are all lines within the checks.
    pub line: usize,
    pub start: usize,
    /// For an opening bracket, the index of its partner; otherwise the token's own.
    pub close: usize,
}

pub struct Code<'a> {
    pub source: &'a str,
    pub tokens: Vec<Token<'a>>,
}

/// Comments that Go acts on.
const DIRECTIVES: [&str; 4] = ["//go:build", "// +build", "// Output:", "// Unordered output:"];
const PAIRS: [&str; 10] = ["==", "!=", "<=", ">=", "&&", "||", ":=", "=>", "->", "::"];

impl<'a> Code<'a> {
    pub fn new(source: &'a str, language: Language) -> Self {
        let mut tokens: Vec<Token<'a>> = Vec::new();
        let mut open = Vec::new();
        let (mut start, mut line) = (0, 0);
        while start < source.len() {
            let rest = &source[start..];
            let (length, token) = next(rest, language, tokens.last());
            if let Some((kind, text)) = token {
                let close = tokens.len();
                tokens.push(Token { kind, text, line, start, close });
                match (kind, text) {
                    (Kind::Symbol, "(" | "[" | "{") => open.push(close),
                    (Kind::Symbol, ")" | "]" | "}") => {
                        tokens[open.pop().unwrap_or(close)].close = close;
                    }
                    _ => {}
                }
            }
            line += rest[..length].bytes().filter(|&byte| byte == b'\n').count();
            start += length;
        }
        Self { source, tokens }
    }

    /// The word or symbol at `at`; empty for a string or past either end.
    pub fn at(&self, at: usize) -> &'a str {
        self.tokens.get(at).filter(|token| token.kind != Kind::Text).map_or("", |token| token.text)
    }

    pub fn before(&self, at: usize) -> &'a str {
        self.at(at.wrapping_sub(1))
    }

    pub fn reads(&self, at: usize, words: &[&str]) -> bool {
        words.iter().enumerate().all(|(offset, word)| self.at(at + offset) == *word)
    }

    /// The index after the token at `at`, or after the brackets that it opens.
    pub fn after(&self, at: usize) -> usize {
        self.tokens.get(at).map_or(self.tokens.len(), |token| token.close + 1)
    }

    pub fn starts_line(&self, at: usize) -> bool {
        at == 0 || self.tokens.get(at).is_none_or(|token| self.tokens[at - 1].line < token.line)
    }

    /// The indentation of a token that starts its line.
    pub fn indent(&self, at: usize) -> usize {
        let before = &self.source[..self.tokens[at].start];
        before.len() - before.trim_end_matches([' ', '\t']).len()
    }

    /// The tokens that begin on `lines`.
    pub fn on_lines(&self, lines: Range<usize>) -> Range<usize> {
        let first = |line| self.tokens.partition_point(|token| token.line < line);
        first(lines.start)..first(lines.end)
    }

    /// The names and literals in `range`.
    pub fn terms(&self, range: Range<usize>) -> impl Iterator<Item = &'a str> {
        self.tokens[range].iter().filter(|token| token.kind != Kind::Symbol).map(|token| token.text)
    }

    /// `range` without the punctuation that formatters add and remove.
    pub fn key(&self, range: Range<usize>) -> Vec<&'a str> {
        let layout = |at: &usize| matches!(self.at(*at), "(" | ")" | "{" | "}" | "," | ";" | "\\");
        range.filter(|at| !layout(at)).map(|at| self.tokens[at].text).collect()
    }
}

pub fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// The length of what starts `rest`, and its token unless it is space or a comment.
fn next<'a>(
    rest: &'a str,
    language: Language,
    previous: Option<&Token<'_>>,
) -> (usize, Option<(Kind, &'a str)>) {
    let until = |end: &dyn Fn(char) -> bool| rest.find(end).unwrap_or(rest.len());
    let first = rest.chars().next().expect("the caller stops at the end");
    let hashes = matches!(language, Language::Python | Language::Ruby | Language::Shell);
    if first.is_whitespace() {
        return (until(&|c| !c.is_whitespace()), None);
    }
    if rest.starts_with(if hashes { "#" } else { "//" }) {
        let directive =
            DIRECTIVES.iter().find(|d| language == Language::Go && rest.starts_with(*d));
        return (until(&|c| c == '\n'), directive.map(|&text| (Kind::Word, text)));
    }
    if !hashes && rest.starts_with("/*") {
        return (rest[2..].find("*/").map_or(rest.len(), |end| end + 4), None);
    }
    if let Some((length, text)) = string(rest, language, previous) {
        return (length, Some((Kind::Text, text)));
    }
    let (kind, length) = match first {
        '0'..='9' => (Kind::Number, until(&|c| !is_word(c) && c != '.')),
        _ if is_word(first) => (Kind::Word, until(&|c| !is_word(c))),
        _ if PAIRS.iter().any(|pair| rest.starts_with(pair)) => (Kind::Symbol, 2),
        _ => (Kind::Symbol, first.len_utf8()),
    };
    (length, Some((kind, &rest[..length])))
}

/// The length and content of the string or regular expression that starts `rest`.
fn string<'a>(
    rest: &'a str,
    language: Language,
    previous: Option<&Token<'_>>,
) -> Option<(usize, &'a str)> {
    let expects_value = |token: &Token<'_>| {
        token.kind == Kind::Symbol && !matches!(token.text, ")" | "]" | "}" | "<")
    };
    let (opening, closing, escapes, multiline) = match (rest.as_bytes(), language) {
        ([b'r', b'#' | b'"', ..], Language::Rust) => {
            let hashes = rest[1..].bytes().take_while(|&byte| byte == b'#').count();
            rest[1 + hashes..].starts_with('"').then_some(())?;
            let body = &rest[hashes + 2..];
            let end = body.find(&format!("\"{}", &rest[1..=hashes])).unwrap_or(body.len());
            return Some((rest.len().min(end + 2 * hashes + 3), &body[..end]));
        }
        (
            [b'"', b'"', b'"', ..] | [b'\'', b'\'', b'\'', ..],
            Language::Python | Language::CFamily,
        ) => (3, &rest[..3], true, true),
        // A lifetime or a label, not a character.
        ([b'\'', second, ..], Language::Rust)
            if *second != b'\\' && rest.chars().nth(2) != Some('\'') =>
        {
            return None;
        }
        ([b'"', ..], Language::Rust) => (1, "\"", true, true),
        ([b'"' | b'\'', ..], _) => (1, &rest[..1], true, false),
        ([b'`', ..], Language::JavaScript | Language::Go) => {
            (1, "`", language != Language::Go, true)
        }
        ([b'/', ..], Language::JavaScript) if previous.is_none_or(expects_value) => {
            (1, "/", true, false)
        }
        _ => return None,
    };
    let body = &rest[opening..];
    let mut chars = body.char_indices();
    while let Some((at, c)) = chars.next() {
        if body[at..].starts_with(closing) {
            return Some((opening + at + closing.len(), &body[..at]));
        } else if c == '\n' && !multiline {
            return Some((opening + at, &body[..at]));
        } else if c == '\\' && escapes {
            chars.next();
        }
    }
    Some((rest.len(), body))
}
