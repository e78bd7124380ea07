//! Imports point down, and each outside thing has one owner.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use regex::Regex;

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

/// Lowest first. A layer may use only those before it.
const LAYERS: [&str; 12] = [
    "error",
    "domain",
    "system",
    "queue",
    "workspace",
    "changes",
    "attempt",
    "engine",
    "views",
    "commands",
    "web",
    "cli",
];

/// A source file's module path, and its text without tests or comments.
struct Source {
    module: Vec<String>,
    code: String,
}

fn sources() -> Vec<Source> {
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let source = |file: PathBuf| {
        let name = file.strip_prefix(&src).unwrap().with_extension("");
        let module = name
            .iter()
            .map(|part| part.to_str().unwrap().to_owned())
            .filter(|part| part != "mod")
            .collect();
        let text = read(&file);
        let shipped = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        let code = shipped
            .lines()
            .filter(|line| !line.trim_start().starts_with("//"))
            .collect::<Vec<_>>()
            .join("\n");
        Source { module, code }
    };
    let is_shipped = |source: &Source| {
        !["tests", "simulation", "lib", "main"].contains(&source.module.last().unwrap().as_str())
    };
    files_under(&src, "rs").into_iter().map(source).filter(is_shipped).collect()
}

impl Source {
    /// Every path that starts with `crate::` or `super::`, from the crate's root. Of a group in
    /// braces, each member counts as far as its first name.
    fn uses(&self) -> Vec<Vec<String>> {
        let path = Regex::new(r"\b((?:crate|super)(?:::\w+)*)(?:::\{([^;]*)\};)?").unwrap();
        let mut found = Vec::new();
        for captures in path.captures_iter(&self.code) {
            let mut stem = self.module.clone();
            for part in captures[1].split("::") {
                match part {
                    "crate" => stem.clear(),
                    "super" => drop(stem.pop()),
                    name => stem.push(name.into()),
                }
            }
            let group = captures.get(2).map_or("", |group| group.as_str());
            let first_name = |member: &str| member.trim().split("::").next().unwrap().to_owned();
            found.extend(
                group.split(',').map(|member| [stem.clone(), vec![first_name(member)]].concat()),
            );
        }
        found
    }
}

#[test]
fn imports_point_down() {
    let height = |layer: &String| LAYERS.iter().position(|known| known == layer);
    let mut broken = Vec::new();
    for source in sources() {
        let own = height(&source.module[0]).expect("a new layer needs its place in LAYERS");
        let upward = source.uses().into_iter().filter(|path| height(&path[0]) > Some(own));
        broken.extend(upward.map(|path| format!("{} uses {}", source.module.join("::"), path[0])));
    }
    assert_eq!(broken, [""; 0]);
}

/// A module's own files may use one another. `domain` is left out, since its types name each other.
#[test]
fn the_modules_of_a_layer_form_no_cycle() {
    let mut uses = BTreeMap::<String, BTreeSet<String>>::new();
    for source in
        sources().iter().filter(|source| source.module.len() > 1 && source.module[0] != "domain")
    {
        let own = source.module[..2].join("::");
        let others = source
            .uses()
            .into_iter()
            .filter(|path| path.len() > 1)
            .map(|path| path[..2].join("::"));
        uses.entry(own.clone()).or_default().extend(others.filter(|other| *other != own));
    }
    let reaches = |from: &String, to: &String| {
        let (mut pending, mut seen) = (vec![from], BTreeSet::new());
        while let Some(module) = pending.pop() {
            pending
                .extend(uses.get(module).into_iter().flatten().filter(|used| seen.insert(*used)));
        }
        seen.contains(to)
    };
    let edges = uses.iter().flat_map(|(user, used)| used.iter().map(move |used| (user, used)));
    let on_cycles: Vec<_> = edges.filter(|(user, used)| reaches(used, user)).collect();
    assert_eq!(on_cycles, []);
}

#[test]
fn each_outside_thing_has_one_owner() {
    let owners = [
        ("git2::", "system::git"),
        ("octocrab::", "system::github"),
        ("unsafe ", "system::process"),
        ("println!", "cli"),
    ];
    let mut broken = Vec::new();
    for Source { module, code } in sources() {
        let name = module.join("::");
        let foreign =
            owners.iter().filter(|(_, owner)| !name.starts_with(owner)).map(|(word, _)| *word);
        let impure = ["std::fs", "::now()"].into_iter().filter(|_| module[0] == "domain");
        broken.extend(
            foreign
                .chain(impure)
                .filter(|word| code.contains(word))
                .map(|word| format!("{name} uses {word}")),
        );
    }
    assert_eq!(broken, [""; 0]);
}
