//! What must never enter the history of a base or a published branch: secrets and conflict markers.

use std::collections::HashSet;

use super::file::{File, Role};
use super::rules::secrets;
use crate::domain::change::{Content, FileChange};
use crate::domain::settings::Globs;

/// With the first file that it is added to.
#[derive(Debug, Clone, PartialEq)]
pub enum Hazard {
    Secret(String),
    ConflictMarkers(String),
}

/// Files that match `fixtures` may hold conflict markers.
pub fn added_hazard(changes: &[FileChange], fixtures: &Globs) -> Option<Hazard> {
    let markers = added_conflict_markers(changes, &[], fixtures).map(Hazard::ConflictMarkers);
    markers.or_else(|| added_secret(changes).map(Hazard::Secret))
}

/// The first file to which `changes` add a private key or a token.
fn added_secret(changes: &[FileChange]) -> Option<String> {
    let files: Vec<File<'_>> =
        changes.iter().map(|change| File::new(change, Role::Source)).collect();
    let mut marks = Vec::new();
    secrets::added(&files, &mut marks);
    marks.first().map(|mark| mark.file.path.to_owned())
}

/// The first file to which `changes` add conflict markers. Markers that only moved are not added.
///
/// In `conflicted` files, where a merge is known to have left some, one is enough. Elsewhere it
/// takes a pair, and files that match `fixtures` may hold them.
pub fn added_conflict_markers(
    changes: &[FileChange],
    conflicted: &[String],
    fixtures: &Globs,
) -> Option<String> {
    let known: HashSet<&str> = changes.iter().flat_map(|change| markers(&change.old)).collect();
    let has_new = |change: &&FileChange| {
        let kinds: HashSet<&str> = markers(&change.new)
            .filter(|line| !known.contains(line))
            .map(|line| &line[..1])
            .collect();
        if conflicted.contains(&change.path) {
            !kinds.is_empty()
        } else {
            kinds.len() == 2 && !fixtures.matches(&change.path)
        }
    };
    changes.iter().find(has_new).map(|change| change.path.clone())
}

fn markers(content: &Content) -> impl Iterator<Item = &str> {
    let text = match content {
        Content::Text(text) => text.as_str(),
        Content::Absent | Content::Opaque | Content::Link(_) => "",
    };
    // The `conflict-marker-size` attribute can make them longer than seven.
    let is_marker = |line: &&str| {
        ['<', '>'].into_iter().any(|sign| {
            let label = line.trim_start_matches(sign);
            line.len() - label.len() >= 7 && label.starts_with(' ')
        })
    };
    text.lines().filter(is_marker)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markers_count_when_they_are_new_and_are_no_fixture() {
        let (opening, closing) =
            (format!("{} ours\n", "<".repeat(7)), format!("{} b\r\n", ">".repeat(9)));
        let pair = format!("{opening}1\n=======\n2\n{closing}");
        let fixtures = Globs::new(["fixtures/"]).unwrap();
        for (path, old, new, is_found) in [
            ("a", "", pair.as_str(), true),
            ("a", &pair, &format!("more\n{pair}"), false),
            ("a", "", &closing, false),
            ("a", "", "Title\n=======\n", false),
            ("conflicted", "", &closing, true),
            ("fixtures/a", "", &pair, false),
        ] {
            let (old, new) = (Content::Text(old.into()), Content::Text(new.into()));
            let change = [FileChange { path: path.into(), old, new }];
            let found = added_conflict_markers(&change, &["conflicted".into()], &fixtures);
            assert_eq!(found.is_some(), is_found, "{change:?}");
        }
    }
}
