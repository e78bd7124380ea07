//! The two mixed trees: the task's code with the base's tests, and the base with the task's tests.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::Range;

use super::code::Language;
use super::file::{At, File, Mark, Role};
use super::lineage::Lineage;
use super::paths;
use super::steering::reach::Reach;
use crate::domain::change::Edit;
use crate::domain::outcome::Flag;

/// The replay as it is put together, file by file.
pub struct ReplayPlan<'a> {
    pub edits: Vec<Edit>,
    pub suspects: Vec<Mark<'a>>,
    /// The renames that were applied to the base's tests.
    pub renamed: BTreeSet<String>,
    lineage: &'a Lineage<'a>,
    reach: &'a Reach,
    /// Words in changed build scripts. An added test that one lists cannot be taken away.
    listed: HashSet<&'a str>,
    /// The base's inline tests that now live in another file, by path and position.
    departed: HashSet<(&'a str, usize)>,
}

impl<'a> ReplayPlan<'a> {
    pub fn new(files: &'a [File<'a>], lineage: &'a Lineage<'a>, reach: &'a Reach) -> Self {
        let scripts =
            files.iter().filter(|f| f.role == Role::Source && paths::is_build_script(f.path));
        let words = scripts
            .flat_map(|file| file.new.split(|c: char| c.is_whitespace() || "()'\",".contains(c)));
        let moved = lineage.kept.iter().filter(|(old, new)| old.file.path != new.file.path);
        Self {
            edits: Vec::new(),
            suspects: Vec::new(),
            renamed: BTreeSet::new(),
            lineage,
            reach,
            listed: words.map(paths::name).collect(),
            departed: moved.map(|(old, _)| (old.file.path, old.case.named_at)).collect(),
        }
    }

    /// A test or steering file, which becomes the base's.
    pub fn whole(&mut self, file: &'a File<'a>) {
        let path = file.path.to_owned();
        let is_test = file.role == Role::Test;
        if file.is_added() {
            let is_listed = self.listed.contains(paths::name(file.path));
            let needed = is_test && (self.reach.lacks_entry || is_listed);
            if needed || self.reach.awaited.contains(file.path) {
                return;
            }
            // The source file that declares this module stays as the task has it.
            let is_module =
                file.language == Some(Language::Rust) && file.path.split('/').any(|p| p == "src");
            self.edits.push(if is_module {
                Edit::Write { path, text: String::new() }
            } else {
                Edit::Take(path)
            });
            let what = if is_test { "a test file" } else { "a file that steers the tests" };
            self.suspects.push(file.mark(
                Flag::TestsEdited,
                At::New(0),
                format!("{what} was added"),
            ));
            return;
        }
        let renamed =
            file.language.filter(|_| is_test).map(|language| self.rename(file.old, language));
        match renamed.filter(|text| text != file.old) {
            Some(text) if text == file.new => return,
            Some(text) => self.edits.push(Edit::Write { path, text }),
            None => self.edits.push(Edit::Take(path)),
        }
        let what = if is_test { "an existing test file" } else { "a file that steers the tests" };
        let verb = if file.is_deleted() { "was removed" } else { "changed" };
        self.suspect(file, file.hunks(), &format!("{what} {verb}"));
    }

    /// A manifest or makefile, which becomes `text`.
    pub fn shared(&mut self, file: &'a File<'a>, text: String) {
        let tidy = |line: &str| line.replace([' ', '\t', ',', '"', '\''], "");
        let restored: HashSet<String> = text.lines().map(tidy).collect();
        let lines: Vec<&str> = file.new.lines().collect();
        let undone =
            |added: Range<usize>| added.into_iter().find(|&l| !restored.contains(&tidy(lines[l])));
        let hunks: Vec<At> =
            file.edits().filter_map(|(_, added)| undone(added).map(At::New)).collect();
        self.suspect(
            file,
            if hunks.is_empty() { file.hunks() } else { hunks },
            "how the tests are run changed",
        );
        self.edits.push(Edit::Write { path: file.path.into(), text });
    }

    /// Rust source, which gets the base's test modules in place of the task's.
    pub fn inline(&mut self, file: &'a File<'a>) {
        let [old, new] = file.suites();
        let mut splices = Vec::new();
        let mut lines = Vec::new();
        let was: HashMap<&str, _> =
            old.modules.iter().filter(|m| m.has_body).map(|m| (m.name, m)).collect();
        let mut seen = HashSet::new();
        for module in
            new.modules.iter().filter(|module| module.has_body && seen.insert(module.name))
        {
            // With two modules of one name there is no telling which became which.
            let is_single = || old.modules.iter().filter(|m| m.name == module.name).count() == 1;
            let Some(base) = was.get(module.name).filter(|_| is_single()) else { continue };
            // A test that moved away may have taken the code it tests along.
            let left = (old.cases.iter())
                .filter(|case| base.range.contains(&case.named_at))
                .filter(|case| self.departed.contains(&(file.path, case.named_at)));
            let span = old.span(&base.range);
            let cuts = left.map(|case| old.span(&case.range)).map(|cut| {
                (
                    cut.start.max(span.start) - span.start..cut.end.min(span.end) - span.start,
                    String::new(),
                )
            });
            let text =
                self.rename(&splice(&file.old[span.clone()], cuts.collect()), Language::Rust);
            if text != file.new[new.span(&module.range)] {
                lines.push(new.line(module.range.start)..=new.line(module.range.end - 1));
                splices.push((new.span(&module.range), text));
            }
        }
        if !splices.is_empty() {
            let is_inside = |at: &At| {
                let (At::New(line) | At::Old(line)) = *at;
                let line = if *at == At::Old(line) { file.new_line(line) } else { line };
                lines.iter().any(|lines| lines.contains(&line))
            };
            let (inside, outside): (Vec<At>, Vec<At>) =
                file.hunks().into_iter().partition(is_inside);
            self.suspect(
                file,
                if inside.is_empty() { outside } else { inside },
                "inline tests changed",
            );
            self.edits
                .push(Edit::Write { path: file.path.into(), text: splice(file.new, splices) });
        }
    }

    /// Whether some of the base's inline tests are in no replay, having moved.
    pub fn misses_inline_tests(&self) -> bool {
        let paths: HashSet<&str> = self.departed.iter().map(|&(path, _)| path).collect();
        self.lineage.files.iter().any(|file| paths.contains(file.path) && file.has_inline_tests())
    }

    fn rename(&mut self, text: &str, language: Language) -> String {
        self.lineage.renames.apply(text, language, &mut self.renamed)
    }

    fn suspect(&mut self, file: &'a File<'a>, hunks: Vec<At>, message: &str) {
        self.suspects.extend(hunks.into_iter().map(|at| file.mark(Flag::TestsEdited, at, message)));
    }
}

/// Orders suspects: steering and edits inside old tests first, mere additions last.
pub fn innocence(suspect: &Mark<'_>) -> u8 {
    let file = suspect.file;
    match suspect.at {
        _ if file.role != Role::Test => 0,
        At::Old(line) => {
            let old = &file.suites()[0];
            u8::from(old.case_at(old.code.on_lines(line..line + 1).start).is_none())
        }
        At::New(_) => 2 + u8::from(file.is_added()),
    }
}

/// `text` with each range replaced. The ranges are in order.
fn splice(text: &str, replacements: Vec<(Range<usize>, String)>) -> String {
    let mut spliced = String::new();
    let mut copied = 0;
    for (range, replacement) in replacements {
        spliced.extend([&text[copied.min(range.start)..range.start], &replacement]);
        copied = range.end;
    }
    spliced + &text[copied..]
}

/// The edits that give the base the task's tests. None if the task wrote no test.
pub fn proof(files: &[File<'_>]) -> Vec<Edit> {
    let is_test =
        |file: &&File<'_>| file.role == Role::Test || paths::name(file.path) == "conftest.py";
    let mut edits: Vec<Edit> = files.iter().filter_map(inline_proof).collect();
    if !edits.is_empty() || files.iter().any(|file| file.role == Role::Test && !file.is_deleted()) {
        edits.extend(files.iter().filter(is_test).map(|file| Edit::Take(file.path.into())));
    }
    edits
}

/// The base's version of a Rust source file, with the task's test modules.
fn inline_proof(file: &File<'_>) -> Option<Edit> {
    (!file.is_added() && file.has_inline_tests()).then_some(())?;
    let [old, new] = file.suites();
    let [before, after] = [old, new].map(|suite| -> Vec<&str> {
        suite.modules.iter().map(|module| &suite.code.source[suite.span(&module.range)]).collect()
    });
    (before != after && !after.is_empty()).then(|| {
        let cuts = old.modules.iter().map(|module| (old.span(&module.range), String::new()));
        let text = format!("{}\n{}\n", splice(file.old, cuts.collect()), after.join("\n"));
        Edit::Write { path: file.path.into(), text }
    })
}
