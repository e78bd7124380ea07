//! Shell text as a list of simple commands. Nothing is expanded or run.

use std::mem::take;

use crate::domain::checks::paths;

#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub struct Command {
    /// Unquoted, and without leading keywords, assignments and launchers.
    pub words: Vec<String>,
    /// Its output is captured, or piped into something that reads it.
    pub consumed: bool,
    /// Its failure is discarded, as by `|| true`.
    pub ignored: bool,
}

impl Command {
    /// The name of the program, without its folder.
    pub fn program(&self) -> &str {
        self.words.first().map_or("", |word| paths::name(word))
    }

    pub fn compares(&self) -> bool {
        matches!(self.program(), "[" | "[[" | "test" | "grep" | "diff" | "cmp")
            && !self.words[0].starts_with('.')
    }

    pub fn runs_tests(&self) -> bool {
        const RUNNERS: [&str; 12] = [
            "pytest", "unittest", "tox", "nox", "jest", "vitest", "mocha", "ava", "ctest", "rspec",
            "bats", "phpunit",
        ];
        const TOOLS: [&str; 13] = [
            "cargo", "go", "npm", "pnpm", "yarn", "bun", "node", "deno", "make", "mvn", "mvnw",
            "gradlew", "dotnet",
        ];
        let mut words = self.words.iter().take(4).map(|word| paths::name(word));
        if TOOLS.contains(&self.program()) {
            words.any(|word| matches!(word, "test" | "--test" | "nextest" | "check"))
        } else {
            !self.is_chore() && words.any(|word| RUNNERS.contains(&word))
        }
    }

    /// Whether the command's result says something about the code.
    pub fn checks(&self) -> bool {
        let named = || self.words.iter().any(|word| paths::sounds_like_a_check(word));
        self.compares() || self.runs_tests() || (!self.is_chore() && named())
    }

    pub fn is_chore(&self) -> bool {
        const CHORES: [&str; 19] = [
            "echo", "printf", "cd", "rm", "cp", "mv", "mkdir", "touch", "chmod", "export", "trap",
            "pip", "pip3", "cc", "gcc", "clang", "c++", "g++", "clang++",
        ];
        CHORES.contains(&self.program())
    }
}

/// What ends a command.
#[derive(Clone, Copy, PartialEq)]
enum End {
    Pipe,
    Or,
    Other,
}

#[derive(Default)]
struct Partial {
    words: Vec<String>,
    word: String,
    quote: Option<char>,
    redirected: bool,
}

impl Partial {
    fn end_word(&mut self) {
        self.words.extend(Some(take(&mut self.word)).filter(|word| !word.is_empty()));
    }

    fn finish(&mut self, substituted: bool) -> Command {
        self.end_word();
        let consumed = take(&mut self.redirected) || substituted;
        Command { words: without_launchers(take(&mut self.words)), consumed, ignored: false }
    }
}

pub fn commands(text: &str) -> Vec<Command> {
    let mut found: Vec<(Command, End)> = Vec::new();
    // The commands that wait for a substitution to end, with the character that ends it.
    let mut outer: Vec<(Partial, char)> = Vec::new();
    let mut now = Partial::default();
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next() {
        let closes = now.quote.is_none() && outer.last().is_some_and(|(_, end)| *end == c);
        match (c, now.quote) {
            _ if closes => {
                found.push((now.finish(true), End::Other));
                now = outer.pop().map(|(partial, _)| partial).unwrap_or_default();
                now.word.push('$');
            }
            (_, Some(quote)) if c == quote => now.quote = None,
            (_, Some('\'')) => now.word.push(c),
            ('\\', _) => now.word.extend(chars.next().filter(|&c| c != '\n')),
            ('`', _) => outer.push((take(&mut now), '`')),
            ('$', _) if chars.next_if_eq(&'(').is_some() => outer.push((take(&mut now), ')')),
            (_, Some(_)) => now.word.push(c),
            ('\'' | '"', None) => now.quote = Some(c),
            ('#', None) if now.word.is_empty() => while chars.next_if(|&c| c != '\n').is_some() {},
            ('>', None) => {
                let is_stdout = now.word != "2";
                now.word.retain(|_| is_stdout);
                now.end_word();
                while chars.next_if(|&c| matches!(c, '>' | ' ')).is_some() {}
                let duplicates = chars.next_if_eq(&'&').is_some();
                let in_target = |c: &char| !c.is_whitespace() && !";|&)`".contains(*c);
                let target: String = std::iter::from_fn(|| chars.next_if(in_target)).collect();
                now.redirected |= is_stdout && !duplicates && target != "/dev/null";
            }
            (';' | '&' | '|' | '\n' | '(' | ')', None) => {
                let end = match (c, chars.next_if(|&next| next == c && c != ')' && c != '(')) {
                    ('|', Some(_)) => End::Or,
                    ('|', None) => End::Pipe,
                    _ => End::Other,
                };
                found.push((now.finish(!outer.is_empty()), end));
            }
            _ if c.is_whitespace() => now.end_word(),
            _ => now.word.push(c),
        }
    }
    found.push((now.finish(false), End::Other));
    found.retain(|(command, _)| !command.words.is_empty());
    for at in 1..found.len() {
        let next = &found[at].0;
        let only_shows = matches!(next.program(), "tee" | "cat" | "head" | "tail");
        let succeeds = matches!(next.program(), "true" | ":") || next.words == ["exit", "0"];
        let (command, end) = &mut found[at - 1];
        command.consumed |= *end == End::Pipe && !only_shows;
        command.ignored = *end == End::Or && succeeds;
    }
    found.into_iter().map(|(command, _)| command).collect()
}

fn without_launchers(mut words: Vec<String>) -> Vec<String> {
    const LAUNCHERS: [&str; 21] = [
        "if",
        "then",
        "else",
        "elif",
        "do",
        "while",
        "!",
        "{",
        "}",
        "exec",
        "env",
        "time",
        "nice",
        "command",
        "timeout",
        "npx",
        "bunx",
        "cross-env",
        "xvfb-run",
        "c8",
        "nyc",
    ];
    let mut start = 0;
    while let Some(word) = words.get(start) {
        let runs = matches!(word.as_str(), "uv" | "poetry" | "pipenv" | "pdm" | "hatch" | "bundle")
            && words.get(start + 1).is_some_and(|next| next == "run" || next == "exec");
        let is_option = start > 0 && word.starts_with(|c: char| c == '-' || c.is_ascii_digit());
        if runs {
            start += 2;
        } else if is_option || word.contains('=') || LAUNCHERS.contains(&word.as_str()) {
            start += 1;
        } else {
            break;
        }
    }
    words.split_off(start)
}
