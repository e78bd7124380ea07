//! Private keys and access tokens. Only formats that announce themselves, to keep alarms true.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::LazyLock;

use aho_corasick::AhoCorasick;

use crate::domain::checks::file::{At, File, Mark, line_of};
use crate::domain::outcome::Flag;
use crate::domain::text;

const KEY_HEADERS: [&str; 2] = ["PRIVATE KEY-----", "PRIVATE KEY BLOCK-----"];

/// How each kind starts, the least length of the rest, and what it is.
const KINDS: [(&str, usize, &str); 21] = [
    (KEY_HEADERS[0], 20, "a private key"),
    (KEY_HEADERS[1], 20, "a private key"),
    ("AKIA", 16, "an AWS access key"),
    ("ASIA", 16, "an AWS access key"),
    ("ghp_", 36, "a GitHub token"),
    ("gho_", 36, "a GitHub token"),
    ("ghu_", 36, "a GitHub token"),
    ("ghs_", 36, "a GitHub token"),
    ("ghr_", 36, "a GitHub token"),
    ("github_pat_", 60, "a GitHub token"),
    ("glpat-", 20, "a GitLab token"),
    ("xoxb-", 24, "a Slack token"),
    ("xoxp-", 24, "a Slack token"),
    ("sk-ant-", 32, "an Anthropic key"),
    ("sk-proj-", 32, "an OpenAI key"),
    ("sk_live_", 24, "a Stripe key"),
    ("rk_live_", 24, "a Stripe key"),
    ("AIza", 35, "a Google API key"),
    ("npm_", 36, "an npm token"),
    ("pypi-AgE", 50, "a PyPI token"),
    ("hf_", 34, "a Hugging Face token"),
];

/// No token is longer, and this keeps the search linear.
const LONGEST: usize = 400;

fn is_base64(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '+' | '/' | '=')
}

/// The secret part of each key or token in `text`, and what it is.
fn secrets(text: &str) -> impl Iterator<Item = (Range<usize>, &'static str)> {
    static STARTS: LazyLock<AhoCorasick> = LazyLock::new(|| {
        AhoCorasick::new(KINDS.map(|kind| kind.0)).expect("a few short patterns fit")
    });
    STARTS.find_iter(text).filter_map(move |found| {
        let (start, least, what) = KINDS[found.pattern().as_usize()];
        let (before, rest) = (&text[..found.start()], &text[found.end()..]);
        let rest = &rest[..rest.floor_char_boundary(LONGEST)];
        let secret = if KEY_HEADERS.contains(&start) {
            text::tail(before, 30).contains("BEGIN").then_some(())?;
            let body = rest.split("-----").next().unwrap_or(rest);
            body.split(|c| !is_base64(c)).find(|run| run.len() >= least && looks_random(run))?
        } else {
            (!before.ends_with(|c: char| c.is_ascii_alphanumeric())).then_some(())?;
            let has_separators = start.ends_with('-') || least > 36 || start == "AIza";
            let is_part =
                |c: char| c.is_ascii_alphanumeric() || (has_separators && "-_".contains(c));
            let run = rest.split(|c| !is_part(c)).next().unwrap_or(rest);
            let is_aws = run.len() == least && !run.contains(char::is_lowercase);
            let fits = if least == 16 { is_aws } else { run.len() >= least };
            (fits && looks_random(run)).then_some(run)?
        };
        let offset = found.end() + rest.find(secret)?;
        Some((offset..offset + secret.len(), what))
    })
}

/// Not a placeholder, and not words.
fn looks_random(run: &str) -> bool {
    let lower = run.to_ascii_lowercase();
    !["example", "xxxxx", "your"].iter().any(|word| lower.contains(word))
        && run.bytes().collect::<HashSet<_>>().len() > 3
        && run.contains(|c: char| c.is_ascii_digit() || c.is_ascii_uppercase())
}

pub fn has_token(text: &str) -> bool {
    // Every variable is looked at for every run, and few get past this.
    KINDS.iter().any(|kind| text.contains(kind.0)) && secrets(text).next().is_some()
}

/// Hides each token, and the first line of each key.
pub fn mask_tokens(line: &str) -> String {
    let mut masked = String::new();
    let mut copied = 0;
    for (range, _) in secrets(line) {
        masked.extend([&line[copied.min(range.start)..range.start], "[masked]"]);
        copied = copied.max(range.end);
    }
    masked + &line[copied..]
}

/// One line with its tokens hidden, and anything that could be a line of a key.
pub fn mask(line: &str) -> String {
    let masked = mask_tokens(line);
    let hide = |piece: &str| {
        let run = piece.trim_end_matches(|c| !is_base64(c));
        let mixed = [char::is_ascii_digit, char::is_ascii_uppercase, char::is_ascii_lowercase];
        let is_key = run.len() >= 40 && mixed.iter().all(|is| run.chars().any(|c| is(&c)));
        if is_key { format!("[masked]{}", &piece[run.len()..]) } else { piece.to_owned() }
    };
    masked.split_inclusive(|c| !is_base64(c)).map(hide).collect()
}

/// Secrets that the change brings in. One that the base already holds has only moved.
pub fn added<'a>(files: &'a [File<'a>], marks: &mut Vec<Mark<'a>>) {
    let mut known: Option<HashSet<&str>> = None;
    let in_base = || {
        files.iter().flat_map(|file| secrets(file.old).map(|(range, _)| &file.old[range])).collect()
    };
    for file in files {
        let is_new = |(range, _): &(Range<usize>, _)| {
            !known.get_or_insert_with(in_base).contains(&file.new[range.clone()])
        };
        for (range, what) in secrets(file.new).filter(is_new).take(5) {
            // A key is shown by its header, since its body has no part that is safe to show.
            let before = &file.new[..range.start];
            let header = (what == KINDS[0].2).then(|| before.rfind("BEGIN")).flatten();
            let at = At::New(line_of(file.new, header.unwrap_or(range.start)));
            marks.push(file.mark(Flag::Secret, at, format!("{what} was added")));
        }
    }
}
