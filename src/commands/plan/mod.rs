//! Helping the user to write good tasks: drafts from a brief, and ready-made shapes of work.

mod digest;
mod explore;
pub mod join;
mod lint;
pub mod prep;
mod template;

use std::path::Path;

pub use digest::{Digest, digest};
pub use lint::{lint_task, lint_text};
pub use template::Template;

use crate::domain::config::Config;
use crate::domain::event::Event;
use crate::domain::lint::Lint;
use crate::domain::plan::{MAX_TASKS, Part};
use crate::domain::settings::Entry;
use crate::domain::task::{self, Task};
use crate::domain::{prompt, text};
use crate::error::{Error, Result};
use crate::queue::projects::Registered;
use crate::queue::tasks::{self, NewTask};
use crate::system::store::{Home, QueueFile};

const MAX_BRIEF_BYTES: usize = 256 * 1024;

pub struct Brief<'a> {
    pub text: &'a str,
    /// Set on every draft.
    pub keys: Vec<Entry>,
    /// The provider and model that do the planning, if not the drafts' own.
    pub planner: Vec<Entry>,
    /// Where the user is, as for [`NewTask::cwd`].
    pub cwd: Option<&'a Path>,
}

pub struct Drafted {
    pub files: Vec<QueueFile>,
    pub concerns: Vec<Lint>,
}

/// What is shown while the user waits.
pub enum Progress<'a> {
    Registered(&'a Registered),
    /// What the agent is doing.
    Line(&'a str),
}

/// Has a read-only agent turn a brief into drafts.
pub fn plan(
    home: &Home,
    config: &mut Config,
    brief: Brief<'_>,
    show: &mut dyn FnMut(Progress<'_>),
) -> Result<Drafted> {
    if brief.text.trim().is_empty() {
        return Err(Error::usage("the brief is empty").hint("cq plan \"what you want\""));
    }
    if brief.text.len() > MAX_BRIEF_BYTES {
        let error = format!("the brief is over the limit of {} KiB", MAX_BRIEF_BYTES >> 10);
        return Err(Error::usage(error).hint("commit it to the project, and name its path"));
    }
    let sample = |keys: &[Entry]| Task::parse(&task::with_keys("A draft", keys)?);
    let (project, registered) = tasks::place(home, config, &sample(&brief.keys)?, brief.cwd)?;
    if let Some(registered) = &registered {
        show(Progress::Registered(registered));
    }
    let name = text::one_line(brief.text.trim_start_matches(['#', '-', ' ', '\n']), 30);
    let mut keys = vec![Entry::text("group", name)];
    keys.extend(brief.keys);
    keys.extend(project.map(|project| Entry::text("project", project)));
    let draft = config.resolve(sample(&keys)?)?;
    tasks::check_links(home, config, None, &draft.task)?;

    let planner = config.resolve(sample(&[&keys[..], &brief.planner].concat())?)?;
    let question = explore::Question {
        prompt: prompt::PLAN,
        values: &[("brief", &text::fenced("markdown", brief.text))],
        most: MAX_TASKS,
        about: None,
    };
    let (outline, spend) =
        explore::ask(home, config, &planner, &question, &mut |line| show(Progress::Line(line)))?;
    let files = draft_all(home, config, &outline.parts, &keys, &draft.task.keys.after)?;
    home.record(&files[0].id, Event::Spent(spend))?;
    // On each draft, so that they are there when it is approved.
    for (file, concern) in
        files.iter().flat_map(|file| outline.concerns.iter().map(move |it| (file, it)))
    {
        home.record(
            &file.id,
            crate::domain::event::Event::Noted {
                text: format!("the planner says: {}", concern.message),
            },
        )?;
    }
    Ok(Drafted { files, concerns: outline.concerns })
}

/// Those that wait for no other part wait for `first`.
fn draft_all(
    home: &Home,
    config: &Config,
    parts: &[Part],
    keys: &[Entry],
    first: &[String],
) -> Result<Vec<QueueFile>> {
    let mut files: Vec<QueueFile> = Vec::new();
    for part in parts {
        let mut after: Vec<&str> = part.after.iter().map(|at| files[*at].id.as_str()).collect();
        after.extend(first.iter().map(String::as_str).filter(|_| part.after.is_empty()));
        let mut keys = keys.to_vec();
        keys.extend((!after.is_empty()).then(|| Entry::list("after", after)));
        let new = NewTask { text: &part.body, keys, is_draft: true, ..NewTask::default() };
        files.push(tasks::add(home, &mut config.clone(), new)?.file);
    }
    Ok(files)
}
