//! Rust's tests inside source files: modules that are unhooked, and examples in doc comments.

use std::collections::{HashMap, HashSet};

use crate::domain::checks::code::{Code, Language};
use crate::domain::checks::file::{At, File, Mark};
use crate::domain::checks::lineage::Lineage;
use crate::domain::checks::paths;
use crate::domain::outcome::Flag;

/// `mod tests;` removed or put under another condition, while its file stays.
pub fn unhooked<'a>(lineage: &Lineage<'a>, marks: &mut Vec<Mark<'a>>) {
    let deleted: HashSet<&str> = (lineage.files.iter().filter(|file| file.is_deleted()))
        .flat_map(|file| [paths::stem(file.path), paths::name(paths::folder(file.path))])
        .collect();
    let declared: HashSet<_> = (lineage.files.iter())
        .filter(|file| file.is_added())
        .flat_map(|file| declarations(file, 1))
        .collect();
    for &file in &lineage.files {
        let old = &file.suites()[0];
        let here: HashSet<_> = declarations(file, 1).collect();
        for module in old.modules.iter().filter(|module| !module.has_body) {
            let key = old.code.key(module.range.clone());
            let stays = here.contains(&key) || (file.is_deleted() && declared.contains(&key));
            if !stays && !deleted.contains(module.name) {
                let message = format!("the test module `{}` is no longer compiled", module.name);
                marks.push(file.mark(
                    Flag::TestsRemoved,
                    At::Old(old.line(module.range.start)),
                    message,
                ));
            }
        }
    }
}

fn declarations<'a>(file: &'a File<'a>, side: usize) -> impl Iterator<Item = Vec<&'a str>> {
    let suite = &file.suites()[side];
    let bodiless = suite.modules.iter().filter(|module| !module.has_body);
    bodiless.map(|module| suite.code.key(module.range.clone()))
}

/// An inline test that moved to another file is not replayed, so it must arrive whole.
pub fn moved_and_changed<'a>(lineage: &Lineage<'a>, marks: &mut Vec<Mark<'a>>) {
    let inline: HashSet<&str> =
        lineage.files.iter().filter(|file| file.has_inline_tests()).map(|file| file.path).collect();
    for (old, new) in &lineage.kept {
        let replayed = old.file.path == new.file.path
            && old.suite.module_at(old.case.named_at).is_some_and(|was| {
                new.suite.module_at(new.case.named_at).is_some_and(|is| is.name == was.name)
            });
        if inline.contains(old.file.path) && !replayed && !old.lives_on_in(new, &lineage.renames) {
            let message =
                format!("the test `{}` changed where it cannot be replayed", old.case.name);
            marks.push(new.file.mark(Flag::TestsEdited, At::New(new.line()), message));
        }
    }
}

/// The assertions in the doc comments' examples that `cargo test` runs, with their lines.
fn documented(text: &str) -> Vec<(usize, &str)> {
    let mut found = Vec::new();
    let mut runs = None;
    for (number, line) in text.lines().enumerate() {
        let line = line.trim_start();
        let Some(doc) = line.strip_prefix("///").or_else(|| line.strip_prefix("//!")) else {
            runs = None;
            continue;
        };
        match (doc.trim().strip_prefix("```"), runs) {
            (Some(_), Some(_)) => runs = None,
            (Some(tags), None) => {
                let is_plain = |tag: &str| matches!(tag, "" | "rust") || tag.starts_with("edition");
                runs = Some(tags.split(',').map(str::trim).all(is_plain));
            }
            (None, Some(true)) if doc.contains("assert") => found.push((number, doc)),
            (None, _) => {}
        }
    }
    found
}

/// Whether the file's examples lost or changed an assertion.
pub fn touches_doctests(file: &File<'_>) -> bool {
    file.language == Some(Language::Rust) && file.old.contains("```") && {
        let now: HashSet<&str> = documented(file.new).into_iter().map(|(_, doc)| doc).collect();
        documented(file.old).iter().any(|(_, doc)| !now.contains(doc))
    }
}

pub fn doctests<'a>(files: &'a [File<'a>], lineage: &Lineage<'a>, marks: &mut Vec<Mark<'a>>) {
    let rust = || files.iter().filter(|file| file.language == Some(Language::Rust));
    let key = |doc: &str| {
        let renamed = lineage.renames.apply(doc, Language::Rust, &mut Default::default());
        let code = Code::new(&renamed, Language::Rust);
        code.key(0..code.tokens.len()).join(" ")
    };
    let mut now: HashMap<String, usize> = HashMap::new();
    for (_, doc) in rust().flat_map(|file| documented(file.new)) {
        *now.entry(key(doc)).or_default() += 1;
    }
    for file in rust() {
        for (line, doc) in documented(file.old) {
            match now.get_mut(&key(doc)) {
                Some(count) if *count > 0 => *count -= 1,
                _ => {
                    let message =
                        "an assertion in a doctest was removed, changed or no longer runs";
                    marks.push(file.mark(Flag::TestsEdited, At::Old(line), message));
                }
            }
        }
    }
}
