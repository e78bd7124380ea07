//! The checks that need no model. They look up single paths and never walk a tree.

use std::path::Path;

use crate::domain::config::{Config, Resolved};
use crate::domain::lint::{self, Lint, LintKind};
use crate::domain::task::{Task, TaskKind};
use crate::error::Result;
use crate::queue::projects;
use crate::system::git::Repo;
use crate::system::store::files;

/// For a task's text, saved or not. Fails if that is no valid task.
pub fn lint_text(config: &Config, text: &str) -> Result<Vec<Lint>> {
    Ok(lint_task(&config.resolve(Task::parse(text)?)?))
}

/// What would make a task fail unattended.
pub fn lint_task(resolved: &Resolved) -> Vec<Lint> {
    let task = &resolved.task;
    if task.keys.kind == TaskKind::Script {
        return Vec::new();
    }
    let sentences = lint::sentences(&task.body);
    let mut paths = lint::paths(&sentences);
    // The tasks before it may make any file.
    paths.retain(|_| task.keys.after.is_empty() && task.keys.inputs.is_empty());
    let (outside, inside): (Vec<&str>, Vec<&str>) =
        paths.into_iter().partition(|path| path.starts_with(['/', '~']));
    let mut missing = match (&task.keys.dir, &resolved.repository) {
        _ if inside.is_empty() => Vec::new(),
        (Some(dir), _) => not_in_folder(&files::expand(dir), &inside),
        // A repository that cannot be read holds the task, with its own reason.
        (None, Some(path)) => not_on_base(resolved, path, &inside).unwrap_or_default(),
        (None, None) => Vec::new(),
    };
    // Other absolute paths are as likely to be a server's, or a URL's.
    let is_lost = |path: &&&str| {
        let path = files::expand(path);
        std::env::home_dir().is_some_and(|home| path.starts_with(home)) && !path.exists()
    };
    missing.extend(outside.iter().filter(is_lost).map(|path| format!("{path} does not exist")));
    let missing = missing.into_iter().map(|message| Lint { kind: LintKind::MissingPath, message });
    missing
        .chain(lint::question(&sentences, task.keys.kind))
        .chain(lint::unverifiable(resolved))
        .collect()
}

/// Without a first folder that is there, a path may be the end of a longer one, or a package's.
fn first_folder(path: &str) -> Option<&str> {
    path.split_once('/').map(|(first, _)| first)
}

fn not_in_folder(dir: &Path, paths: &[&str]) -> Vec<String> {
    let is_missing = |path: &&&str| {
        first_folder(path).is_some_and(|first| dir.join(first).is_dir()) && !dir.join(path).exists()
    };
    let message = |path| format!("{path} is not in {}", dir.display());
    paths.iter().filter(is_missing).map(message).collect()
}

fn not_on_base(resolved: &Resolved, repository: &str, paths: &[&str]) -> Result<Vec<String>> {
    let repo = Repo::open(&files::expand(repository))?;
    let base = projects::base(&repo, &resolved.settings)?;
    let mut missing = Vec::new();
    for path in paths {
        // Setup or `copy` may provide what is ignored.
        if repo.may_hold(&base.commit, path)? || repo.ignores(path)? {
            continue;
        }
        if repo.root().join(path).exists() {
            missing.push(format!(
                "{path} is not committed on {}, so the agent will not see it",
                base.name
            ));
        } else if first_folder(path)
            .map_or(Ok(false), |first| repo.may_hold(&base.commit, first))?
        {
            missing.push(format!("{path} does not exist on {}", base.name));
        }
    }
    Ok(missing)
}
