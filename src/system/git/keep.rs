//! The untracked paths that a reset spares and a snapshot leaves out.

use std::collections::BTreeSet;
use std::path::Path;

use git2::Oid;

use super::Repo;
use super::program::lossy;
use super::trees::FOLDER;
use crate::domain::settings::Globs;
use crate::error::{Error, Result};

/// Source folders have these names too, so they are caches only at the top or beside a build file.
const AMBIGUOUS: [&str; 2] = ["target", "build"];
pub(super) const BUILD_FILES: [&str; 6] =
    ["Cargo.toml", "pom.xml", "build.gradle", "build.gradle.kts", "build.sbt", "CMakeLists.txt"];

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Keep {
    /// In the style of gitignore. A folder that holds tracked files is source, whatever its name.
    pub patterns: Vec<String>,
    /// Literal, from the root, as [`super::Worktree::untracked`] gives them.
    pub paths: Vec<String>,
}

impl Keep {
    fn globs(&self) -> Result<Globs> {
        Globs::new(&self.patterns).map_err(|cause| Error::usage(format!("`cache` {cause}")))
    }

    /// With each ambiguous name spelt out for the top, and for each of these folders.
    pub(super) fn beside<'a>(&self, builds: impl Iterator<Item = &'a Path>) -> Self {
        let folders: BTreeSet<&Path> = builds.chain([Path::new("")]).collect();
        let spelt = |pattern: &String| match pattern.trim_end_matches('/') {
            name if AMBIGUOUS.contains(&name) => {
                folders.iter().map(|it| literal(&it.join(name).to_string_lossy())).collect()
            }
            _ => vec![pattern.clone()],
        };
        Self { patterns: self.patterns.iter().flat_map(spelt).collect(), paths: self.paths.clone() }
    }

    /// Exclude rules for `git clean -x`, of which the last match wins.
    pub(super) fn rules(&self, tracked_folders: &[&Path]) -> Result<Vec<String>> {
        let globs = self.globs()?;
        let folders = tracked_folders.iter().map(|folder| folder.to_string_lossy());
        let sources =
            folders.filter(|it| globs.matches(it)).map(|it| format!("!{}/", literal(&it)));
        let patterns = self.patterns.iter().map(|it| match it.strip_prefix("./") {
            Some(rest) if rest.trim_end_matches('/').contains('/') => rest.to_owned(),
            Some(rest) => format!("/{rest}"),
            None => it.clone(),
        });
        Ok(patterns.chain(sources).chain(self.paths.iter().map(|path| literal(path))).collect())
    }
}

/// A gitignore rule for just this path.
fn literal(path: &str) -> String {
    let mut rule = String::from("/");
    for character in path.chars() {
        match character {
            '*' | '?' | '[' | '\\' | ' ' => rule.extend(['\\', character]),
            char::REPLACEMENT_CHARACTER => rule.push('*'),
            _ => rule.push(character),
        }
    }
    rule
}

/// Decides which untracked paths stay out of the tree.
pub(super) struct Spared<'a> {
    repo: &'a Repo,
    tree: Oid,
    dir: &'a Path,
    keep: &'a Keep,
    globs: Globs,
    paths: BTreeSet<&'a Path>,
}

impl<'a> Spared<'a> {
    pub fn new(repo: &'a Repo, tree: Oid, dir: &'a Path, keep: &'a Keep) -> Result<Self> {
        Ok(Self {
            repo,
            tree,
            dir,
            keep,
            globs: keep.globs()?,
            paths: keep.paths.iter().map(Path::new).collect(),
        })
    }

    pub fn covers(&self, path: &[u8]) -> Result<bool> {
        let path = lossy(path);
        let path = path.trim_end_matches('/');
        if Path::new(path).ancestors().any(|part| self.paths.contains(part)) {
            return Ok(true);
        }
        if !self.globs.matches(path) {
            return Ok(false);
        }
        let is_ambiguous = |folder: &&Path| AMBIGUOUS.iter().any(|name| folder.ends_with(name));
        let has_build_file = |folder: &&Path| {
            BUILD_FILES.iter().any(|name| self.dir.join(folder).join(name).exists())
        };
        let mut above =
            Path::new(path).ancestors().filter(is_ambiguous).filter_map(Path::parent).peekable();
        if above.peek().is_some_and(|folder| *folder != Path::new(""))
            && !self.keep.beside(above.filter(has_build_file)).globs()?.matches(path)
        {
            return Ok(false);
        }
        // A new file in a tracked `src/target/` is source, but `src/target/.venv` is not.
        for (at, _) in path.rmatch_indices('/') {
            let (folder, rest) = (&path[..at], &path[at + 1..]);
            if self.repo.entry(self.tree, folder.as_bytes())?.is_some_and(|it| it.mode == FOLDER) {
                return Ok(!self.globs.matches(folder) || self.globs.matches(rest));
            }
        }
        Ok(true)
    }
}
