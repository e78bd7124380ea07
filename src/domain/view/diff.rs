//! A task's change as files and hunks: bounded, safe to print, and with what was flagged first.

use serde::Serialize;

use crate::domain::object_id::CommitId;
use crate::domain::outcome::Finding;
use crate::domain::task::TaskId;
use crate::domain::text;

const MOST_FILES: usize = 1000;
const MOST_LINES: usize = 20_000;
/// So that one generated file cannot crowd out the rest.
const MOST_LINES_OF_A_FILE: usize = 3000;
const LONGEST_LINE: usize = 1000;

#[derive(Debug, Clone, Serialize)]
pub struct Diff {
    pub id: TaskId,
    pub start: CommitId,
    pub tip: CommitId,
    pub files: Vec<FileDiff>,
    /// Whether files or lines are left out; `git diff START TIP` has them all.
    pub is_cut: bool,
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct FileDiff {
    pub path: String,
    /// git's own lines above the hunks, which tell of a new, renamed or binary file.
    pub header: Vec<String>,
    pub insertions: usize,
    pub deletions: usize,
    /// All that the checks found in this file.
    pub findings: Vec<Finding>,
    pub hunks: Vec<Hunk>,
    pub lines_cut: usize,
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct Hunk {
    /// Such as `@@ -1,4 +1,5 @@ fn main() {`.
    pub header: String,
    pub old_start: usize,
    pub new_start: usize,
    pub is_flagged: bool,
    /// Each starts with `+`, `-`, a space or a backslash.
    pub lines: Vec<String>,
}

impl Diff {
    pub fn new(
        id: TaskId,
        (start, tip): (CommitId, CommitId),
        patch: &str,
        found: &[Finding],
    ) -> Self {
        let (mut files, mut is_cut) = parse(patch);
        for file in &mut files {
            file.flag(found);
        }
        files.sort_by_key(|file| file.findings.is_empty());
        is_cut |= files.len() > MOST_FILES;
        files.truncate(MOST_FILES);
        let mut room = MOST_LINES;
        for file in &mut files {
            let mut own_room = MOST_LINES_OF_A_FILE;
            for Hunk { lines, .. } in &mut file.hunks {
                let kept = lines.len().min(room).min(own_room);
                file.lines_cut += lines.drain(kept..).count();
                (room, own_room) = (room - kept, own_room - kept);
                is_cut |= lines.iter().any(|line| line.chars().nth(LONGEST_LINE).is_some());
                lines.iter_mut().for_each(|line| *line = visible(line));
            }
            file.hunks.retain(|hunk| !hunk.lines.is_empty());
            is_cut |= file.lines_cut > 0;
        }
        Self { id, start, tip, files, is_cut }
    }
}

impl FileDiff {
    /// Marks the hunk nearest to each finding, and puts those hunks first.
    fn flag(&mut self, found: &[Finding]) {
        self.findings = found.iter().filter(|finding| finding.path == self.path).cloned().collect();
        for Finding { line, .. } in &self.findings {
            let distance = |hunk: &&mut Hunk| {
                let length = hunk.lines.iter().filter(|line| !line.starts_with('-')).count();
                line.abs_diff(*line.clamp(&hunk.new_start, &(hunk.new_start + length)))
            };
            if let Some(hunk) = self.hunks.iter_mut().min_by_key(distance) {
                hunk.is_flagged = true;
            }
        }
        self.hunks.sort_by_key(|hunk| !hunk.is_flagged);
        self.path = visible(&self.path);
    }
}

/// Also says whether the patch ends in a note that it was cut.
fn parse(patch: &str) -> (Vec<FileDiff>, bool) {
    let mut files: Vec<FileDiff> = Vec::new();
    for line in patch.lines() {
        if let Some(both) = line.strip_prefix("diff --git ") {
            // The two names are of one length unless a `rename to` line follows.
            let second = both[both.floor_char_boundary(both.len() / 2)..].trim_start();
            let path = unquoted(second).replacen("b/", "", 1);
            files.push(FileDiff { path, ..FileDiff::default() });
        }
        let Some(file) = files.last_mut() else { continue };
        match (line.bytes().next(), file.hunks.last_mut()) {
            (Some(b'['), _) => return (files, true),
            (Some(b'@'), _) => {
                let start = |at| {
                    let range = line.split(' ').nth(at)?.get(1..)?;
                    range.split(',').next()?.parse().ok()
                };
                let (old_start, new_start) = (start(1).unwrap_or(0), start(2).unwrap_or(0));
                let header = visible(line);
                file.hunks.push(Hunk { header, old_start, new_start, ..Hunk::default() });
            }
            (first, Some(hunk)) => {
                file.insertions += usize::from(first == Some(b'+'));
                file.deletions += usize::from(first == Some(b'-'));
                hunk.lines.push(if first.is_some() { line } else { " " }.into());
            }
            (_, None) => {
                if let Some(path) = line.strip_prefix("rename to ") {
                    file.path = unquoted(path);
                }
                file.header.push(visible(line));
            }
        }
    }
    (files, false)
}

/// git quotes an odd name as C does, which JSON reads too unless it holds an octal escape.
fn unquoted(name: &str) -> String {
    let quoted = name.starts_with('"').then(|| serde_json::from_str(name).ok()).flatten();
    quoted.unwrap_or_else(|| name.trim_matches('"').into())
}

/// Spells out what a terminal would obey or hide, since the reader must see all of a change.
fn visible(line: &str) -> String {
    let line = text::clip(line, LONGEST_LINE);
    if text::plain(&line) == line {
        return line;
    }
    let spell = |c: char| match text::plain(&c.to_string()) {
        kept if kept.is_empty() => c.escape_default().to_string(),
        kept => kept,
    };
    line.chars().map(spell).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::outcome::Flag;

    fn diff(patch: &str, flagged: &[(&str, usize)]) -> Diff {
        let finding = |&(path, line): &(&str, usize)| Finding {
            flag: Flag::TestsEdited,
            path: path.into(),
            line,
            message: String::new(),
            hunk: String::new(),
        };
        let findings: Vec<Finding> = flagged.iter().map(finding).collect();
        Diff::new(
            TaskId::new("a").unwrap(),
            (CommitId::new("start"), CommitId::new("tip")),
            patch,
            &findings,
        )
    }

    #[test]
    fn what_is_flagged_comes_first() {
        let patch = "diff --git a/a b/a\n--- a/a\n+++ b/a\n@@ -1 +1 @@\n--- x\n+++ y\n\
                     diff --git a/t b/t\n@@ -1 +1 @@\n-1\n+2\n@@ -40,2 +40 @@ fn t\n x\n-assert\n";
        let Diff { files, is_cut, .. } = diff(patch, &[("t", 41)]);
        let hunks: Vec<_> = files[0].hunks.iter().map(|it| (it.new_start, it.is_flagged)).collect();
        assert_eq!((&*files[0].path, hunks), ("t", vec![(40, true), (1, false)]));
        assert_eq!((files[1].insertions, files[1].deletions, is_cut), (1, 1, false));
    }

    #[test]
    fn odd_names_are_read() {
        for (header, path) in [
            ("a/x b/y b/x b/y", "x b/y"),
            ("a/é b/é", "é"),
            (r#""a/say \"hi\"" "b/say \"hi\"""#, "say \"hi\""),
            ("a/old b/a longer one\nrename from old\nrename to a longer one", "a longer one"),
        ] {
            assert_eq!(diff(&format!("diff --git {header}\n"), &[]).files[0].path, path);
        }
    }

    #[test]
    fn hidden_characters_are_spelt_out() {
        let diff = diff("diff --git a/a b/a\n@@ -0,0 +1 @@\n+\ta\x1b[2K\rb\u{202e}\r\n", &[]);
        assert_eq!(diff.files[0].hunks[0].lines, ["+\ta\\u{1b}[2K\\rb\\u{202e}"]);
    }

    #[test]
    fn a_huge_file_leaves_room_for_the_next() {
        let file = |name: &str, lines: usize| {
            format!("diff --git a/{name} b/{name}\n@@ -0,0 +1 @@\n{}", "+x\n".repeat(lines))
        };
        let Diff { files, is_cut, .. } = diff(&(file("lock", 50_000) + &file("z", 2)), &[]);
        let sizes: Vec<_> =
            files.iter().map(|it| (it.insertions, it.hunks[0].lines.len(), it.lines_cut)).collect();
        assert_eq!((sizes, is_cut), (vec![(50_000, 3000, 47_000), (2, 2, 0)], true));
    }

    proptest::proptest! {
        #![proptest_config(crate::domain::seeded())]

        #[test]
        fn any_text_is_read_without_a_panic(patch in "(diff --git |@@ |[-+ é\"\\\\,1\n]){0,40}") {
            diff(&patch, &[("", 1)]);
        }
    }
}
