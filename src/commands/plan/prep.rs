//! Rewriting one rough task. Proposing changes nothing, and applying saves just what was shown.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::explore::{self, Question};
use crate::domain::config::{Config, Resolved};
use crate::domain::event::Event;
use crate::domain::lint::Lint;
use crate::domain::plan::{MAX_TASKS, Outline, Part};
use crate::domain::settings::Entry;
use crate::domain::task::{self, State, Task, TaskId, TaskKind};
use crate::domain::{prompt, text};
use crate::error::{Error, Result};
use crate::queue::tasks;
use crate::system::store::cache;
use crate::system::store::{Home, QueueFile, files};

/// A rewrite of `original`. The last part keeps the task's id, so that whatever waits for the
/// task still waits for all of it; any others become drafts before it.
#[derive(Serialize, Deserialize)]
pub struct ProposedRewrite {
    original: String,
    outline: Outline,
}

#[derive(Debug, Serialize)]
pub struct Rewrite {
    pub id: TaskId,
    /// What would fail unattended.
    pub doubts: Vec<Lint>,
    /// Unified, from the task's text to its new one, and then each task that is split off.
    pub diff: String,
    pub applied: bool,
    /// What the tasks that were split off are called, once it is applied.
    pub drafts: Vec<TaskId>,
}

fn kept_at(home: &Home, id: &TaskId) -> PathBuf {
    home.task_logs(id).join("prep.json")
}

/// The last proposal, unless the task has been edited since.
pub fn last(home: &Home, file: &QueueFile) -> Result<Option<ProposedRewrite>> {
    let (kept, text) = (cache::read::<ProposedRewrite>(&kept_at(home, &file.id))?, file.text()?);
    Ok(kept.filter(|kept| kept.original == text && !kept.outline.parts.is_empty()))
}

/// `planner` is the provider and model to ask, if not the task's own.
pub fn propose(
    home: &Home,
    config: &Config,
    file: &QueueFile,
    planner: &[Entry],
    show: &mut dyn FnMut(&str),
) -> Result<ProposedRewrite> {
    tasks::refuse_running(file, "its text is fixed")?;
    let original = file.text()?;
    let mut resolved = config.resolve(Task::parse(&original)?)?;
    if resolved.task.keys.kind == TaskKind::Script {
        return Err(Error::usage(format!("{} is a script, which no agent reads", file.id)));
    }
    let doubts = super::lint_task(&resolved);
    let doubts: String = doubts.iter().map(|lint| format!("- {}\n", lint.message)).collect();
    resolved.task.overrides.extend(planner.iter().cloned());
    let resolved = config.resolve(resolved.task)?;

    let (keys, history) = (&resolved.task.keys, home.history(&file.id)?);
    let may_split = matches!(file.state, State::Todo | State::Draft)
        && (keys.kind, keys.cron.is_some(), history.attempts) == (TaskKind::Change, false, 0);
    let failure = history.verdict.as_ref().filter(|_| file.state == State::Failed);
    let failure = failure.map(|_| prompt::inputs(&[history.as_input(&file.id)]));
    let question = Question {
        prompt: prompt::PREP,
        values: &[
            ("task", &text::fenced("markdown", &resolved.task.body)),
            ("doubts", doubts.trim_end()),
            ("failure", &failure.unwrap_or_default()),
            ("after", &keys.after.join(", ")),
            ("is_question", if keys.kind == TaskKind::Answer { "yes" } else { "" }),
        ],
        most: if may_split { MAX_TASKS } else { 1 },
        about: Some(&file.id),
    };
    let (outline, spend) = explore::ask(home, config, &resolved, &question, show)?;
    // A lane that has started it since is the journal's only writer.
    tasks::refuse_running(&home.find(file.id.as_str())?, "its text is fixed")?;
    home.record(&file.id, Event::Spent(spend))?;
    let proposal = ProposedRewrite { original, outline };
    cache::write(&kept_at(home, &file.id), &proposal).map(|()| proposal)
}

impl ProposedRewrite {
    fn parts(&self) -> (&Part, &[Part]) {
        self.outline.parts.split_last().expect("an outline is never empty")
    }

    /// The task's new text, with every key that it had, its sections' too.
    fn text(&self, drafts: &[TaskId]) -> Result<String> {
        let text = task::with_body(&self.original, &self.parts().0.body)?;
        let (old, new) = (Task::parse(&self.original)?, Task::parse(&text)?);
        let mut keys = old.overrides;
        keys.retain(|key| new.overrides.iter().all(|kept| kept.name() != key.name()));
        let mut after = old.keys.after;
        after.extend(drafts.iter().map(|id| id.as_str().to_owned()));
        keys.extend((after != new.keys.after).then(|| Entry::list("after", after)));
        Ok(task::with_keys(&text, &keys)?)
    }

    pub fn describe(&self, config: &Config, id: &TaskId) -> Result<Rewrite> {
        let diff = |old: &str, new: &str, names: (&str, &str)| {
            similar::TextDiff::from_lines(old, new)
                .unified_diff()
                .header(names.0, names.1)
                .to_string()
        };
        let name = format!("{id}.md");
        let mut diffs = diff(&self.original, &self.text(&[])?, (&name, &name));
        for part in self.parts().1 {
            diffs += &diff("", &part.body, ("/dev/null", "a new draft, to run first"));
        }
        let mut doubts = super::lint_text(config, &self.original)?;
        doubts.extend(self.outline.concerns.iter().cloned());
        Ok(Rewrite { id: id.clone(), doubts, diff: diffs, applied: false, drafts: Vec::new() })
    }

    /// The old text is kept among the task's logs.
    pub fn apply(&self, home: &Home, config: &Config, id: &TaskId) -> Result<Rewrite> {
        let file = home.find(id.as_str())?;
        tasks::refuse_running(&file, "its text is fixed")?;
        if file.text()? != self.original {
            return Err(Error::usage(format!("{id} has been edited since it was read"))
                .hint(format!("cq prep {}", id.argument())));
        }
        let rewrite = self.describe(config, id)?;
        let (_, old) = tasks::check(home, config, Some(id), &self.original)?;
        let keys = shared_keys(&config.resolve(old.clone())?);
        let drafts = super::draft_all(home, config, self.parts().1, &keys, &old.keys.after)?;
        let drafts: Vec<TaskId> = drafts.into_iter().map(|file| file.id).collect();
        let before = format!("before-prep-{}.md", &text::digest([&self.original])[..6]);
        files::save(&home.task_logs(id).join(before), self.original.as_bytes())?;
        tasks::rewrite(home, config, &file, &self.text(&drafts)?)?;
        files::remove(&kept_at(home, id))?;
        Ok(Rewrite { applied: true, drafts, ..rewrite })
    }
}

/// What the parts of a task share with it. Its own `verify` can pass only once all are done.
fn shared_keys(Resolved { task, .. }: &Resolved) -> Vec<Entry> {
    let mut keys = task.overrides.clone();
    keys.retain(|key| key.name() != "verify");
    keys.extend(task.keys.group.iter().map(|group| Entry::text("group", group)));
    keys.extend((!task.keys.inputs.is_empty()).then(|| Entry::list("inputs", &task.keys.inputs)));
    keys
}
