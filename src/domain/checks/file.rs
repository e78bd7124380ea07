//! One changed file: its role, its line diff, and the places in it that rules point at.

use std::cell::OnceCell;
use std::ops::Range;

use similar::{Algorithm, DiffOp, DiffTag};

use super::code::Language;
use super::rules::secrets;
use super::suite::Suite;
use crate::domain::change::{Content, FileChange};
use crate::domain::outcome::{Finding, Flag};
use crate::domain::text;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// Tests, their data and their support code.
    Test,
    /// Runner configuration, or a script that verify calls to do its checking.
    Steering,
    /// A program under test that verify runs directly, and that may check itself.
    Subject,
    Source,
}

pub struct File<'a> {
    pub change: &'a FileChange,
    pub path: &'a str,
    /// Empty unless the content is text, as is `new`.
    pub old: &'a str,
    pub new: &'a str,
    pub role: Role,
    pub language: Option<Language>,
    ops: OnceCell<Vec<DiffOp>>,
    suites: OnceCell<[Suite<'a>; 2]>,
}

/// A line of the base's or the task's version, from 0.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum At {
    Old(usize),
    New(usize),
}

/// A finding before its hunk is drawn, which is done only for those that are shown.
pub struct Mark<'a> {
    pub flag: Flag,
    pub file: &'a File<'a>,
    pub at: At,
    pub message: String,
}

fn text_of(content: &Content) -> &str {
    match content {
        Content::Text(text) => text.trim_start_matches('\u{feff}'),
        Content::Absent | Content::Opaque | Content::Link(_) => "",
    }
}

/// The line that holds byte `offset`.
pub fn line_of(text: &str, offset: usize) -> usize {
    text[..offset].matches('\n').count()
}

impl<'a> File<'a> {
    pub fn new(change: &'a FileChange, role: Role) -> Self {
        let (path, old, new) = (change.path.as_str(), text_of(&change.old), text_of(&change.new));
        let language = Language::of(path, old).or_else(|| Language::of(path, new));
        Self {
            change,
            path,
            old,
            new,
            role,
            language,
            ops: OnceCell::new(),
            suites: OnceCell::new(),
        }
    }

    pub fn is_added(&self) -> bool {
        self.change.old == Content::Absent
    }

    pub fn is_deleted(&self) -> bool {
        self.change.new == Content::Absent
    }

    /// Whether the task's version exists but is no text that the rules can read.
    pub fn is_unreadable(&self) -> bool {
        matches!(self.change.new, Content::Opaque | Content::Link(_))
    }

    /// Whether this is Rust source with tests inside, which the change may have touched.
    pub fn has_inline_tests(&self) -> bool {
        // Everything after the last item that precedes the first test.
        let tail = |text: &'a str| {
            let first = ["test]", "cfg(test)"].iter().filter_map(|sign| text.find(sign)).min()?;
            let ends = ["}\n", ";\n"].iter().filter_map(|end| text[..first].rfind(end));
            Some(&text[ends.max().unwrap_or(0)..])
        };
        self.role != Role::Test
            && self.language == Some(Language::Rust)
            && tail(self.old) != tail(self.new)
    }

    /// The base's version and the task's, read as code.
    pub fn suites(&self) -> &[Suite<'a>; 2] {
        self.suites.get_or_init(|| {
            let inline = self.role != Role::Test && self.language == Some(Language::Rust);
            [self.old, self.new].map(|text| Suite::new(self.path, text, self.language, inline))
        })
    }

    fn ops(&self) -> &[DiffOp] {
        self.ops.get_or_init(|| {
            let [old, new] = [self.old, self.new].map(|text| text.lines().collect::<Vec<_>>());
            similar::capture_diff_slices(Algorithm::Myers, &old, &new)
        })
    }

    /// Each run of changed lines: those removed, and those put in their place.
    pub fn edits(&self) -> impl Iterator<Item = (Range<usize>, Range<usize>)> {
        let changed = self.ops().iter().filter(|op| op.tag() != DiffTag::Equal);
        changed.map(|op| (op.old_range(), op.new_range()))
    }

    /// Where each run of changed lines starts, those that remove something first.
    pub fn hunks(&self) -> Vec<At> {
        let start = |(old, new): (Range<usize>, Range<usize>)| {
            if old.is_empty() { At::New(new.start) } else { At::Old(old.start) }
        };
        let mut hunks: Vec<At> = self.edits().map(start).collect();
        hunks.sort_by_key(|at| matches!(at, At::New(_)));
        if hunks.is_empty() { vec![At::New(0)] } else { hunks }
    }

    fn op_of(&self, old_line: usize) -> Option<&DiffOp> {
        self.ops().get(self.ops().partition_point(|op| op.old_range().end <= old_line))
    }

    /// Whether the base's `line` was removed or changed.
    pub fn removes(&self, line: usize) -> bool {
        self.op_of(line).is_some_and(|op| op.tag() != DiffTag::Equal)
    }

    /// The line of the task's version that stands where the base's `line` stood.
    pub fn new_line(&self, line: usize) -> usize {
        self.op_of(line).map_or(0, |op| {
            let offset = line.saturating_sub(op.old_range().start);
            op.new_range().start + offset.min(op.new_range().len().saturating_sub(1))
        })
    }

    pub fn mark(&'a self, flag: Flag, at: At, message: impl Into<String>) -> Mark<'a> {
        Mark { flag, file: self, at, message: message.into() }
    }

    /// A few lines of unified diff around `at`.
    fn hunk(&self, at: At) -> String {
        let [old, new] = [self.old, self.new].map(|text| text.lines().collect::<Vec<_>>());
        let mut rows = Vec::new();
        for (tag, olds, news) in self.ops().iter().map(DiffOp::as_tag_tuple) {
            if tag == DiffTag::Equal {
                rows.extend(olds.zip(news).map(|(o, n)| (' ', [At::Old(o), At::New(n)], new[n])));
            } else {
                rows.extend(olds.map(|o| ('-', [At::Old(o); 2], old[o])));
                rows.extend(news.map(|n| ('+', [At::New(n); 2], new[n])));
            }
        }
        let Some(centre) = rows.iter().position(|row| row.1.contains(&at)) else {
            return String::new();
        };
        let last = (centre..rows.len()).take(10).rfind(|&row| rows[row].0 != ' ').unwrap_or(centre);
        let shown = rows[centre.saturating_sub(2)..rows.len().min(last + 3)].iter();
        let draw = |(sign, _, line): &(char, _, &str)| {
            format!("{sign}{}", text::clip(&text::plain(&secrets::mask(line)), 200))
        };
        shown.map(draw).collect::<Vec<_>>().join("\n")
    }
}

impl Mark<'_> {
    pub fn covers(&self, other: &Self) -> bool {
        let is_just_below = match (self.at, other.at) {
            (At::Old(line), At::Old(next)) | (At::New(line), At::New(next)) => {
                (line..line + 5).contains(&next)
            }
            (At::Old(_), At::New(_)) | (At::New(_), At::Old(_)) => false,
        };
        self.file.path == other.file.path
            && (self.at == other.at || (is_just_below && self.message == other.message))
    }

    pub fn finding(self) -> Finding {
        let Self { flag, file, at, message } = self;
        let line = match at {
            At::New(line) => line,
            At::Old(line) if file.is_deleted() => line,
            At::Old(line) => file.new_line(line).min(file.new.lines().count().saturating_sub(1)),
        };
        let hunk = match (flag, file.new.lines().nth(line)) {
            // The lines around a secret are often more of it.
            (Flag::Secret, Some(line)) => format!("+{}", text::one_line(&secrets::mask(line), 200)),
            _ => file.hunk(at),
        };
        let message = text::one_line(&secrets::mask(&message), 200);
        Finding { flag, path: file.path.into(), line: line + 1, message, hunk }
    }
}
