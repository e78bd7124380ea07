//! Imports point down, and each outside thing has one owner.

use std::path::{Path, PathBuf};

use crate::world::read;

pub fn files_under(dir: &Path, extension: &str) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    let below =
        |path: PathBuf| if path.is_dir() { files_under(&path, extension) } else { vec![path] };
    entries
        .flat_map(below)
        .filter(|path| path.extension().is_some_and(|found| found == extension))
        .collect()
}

#[test]
fn each_layer_keeps_to_itself() {
    let rules: [(&str, &[&str]); 10] = [
        ("crate::cli", &["cli/"]),
        ("crate::web", &["cli/", "web/"]),
        ("crate::flows", &["cli/", "web/", "flows/"]),
        ("crate::system", &["cli/", "web/", "flows/", "system/"]),
        ("std::fs", &["cli/", "web/", "flows/", "system/"]),
        ("::now()", &["cli/", "web/", "flows/", "system/"]),
        ("git2::", &["system/git/"]),
        ("octocrab::", &["system/github/"]),
        ("unsafe ", &["system/process/"]),
        ("println!", &["cli/"]),
    ];
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut broken = Vec::new();
    for file in files_under(&src, "rs") {
        let (name, text) = (file.strip_prefix(&src).unwrap().to_str().unwrap(), read(&file));
        let shipped = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        let is_test = name.ends_with("tests.rs") || name.ends_with("simulation.rs");
        for (word, owners) in rules.iter().filter(|(word, _)| !is_test && shipped.contains(word)) {
            broken.extend(
                (!owners.iter().any(|owner| name.starts_with(owner)))
                    .then(|| format!("{name} uses {word}")),
            );
        }
    }
    assert_eq!(broken, [""; 0]);
}
