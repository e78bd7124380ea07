//! `cq land` and `cq undo`.

use std::process::ExitCode;

use clap::Args;

use super::edit::find_all;
use super::{Context, check};
use crate::commands::land::undo::{self, Undone};
use crate::commands::land::{self, Landing, Selection};
use crate::domain::task::TaskId;
use crate::domain::text;
use crate::error::{Error, Result};

/// Verify finished changes on their base as it is now, and move the base to them
///
/// Each task becomes one commit. One whose branch or settings have changed is checked again first.
/// Your uncommitted work is left alone. Exits 1 if something that you asked for did not land.
#[derive(Args)]
#[command(after_help = "Examples:\n  cq land 3 4\n  cq land --all")]
pub struct Land {
    /// Ids, or unambiguous starts of them
    #[arg(required_unless_present = "all")]
    ids: Vec<String>,
    /// Every task that passed; one that needs review lands only by its id
    #[arg(long, conflicts_with = "ids")]
    all: bool,
    /// Land them though they are flagged `secret`, since you have seen that it is harmless
    #[arg(long, conflicts_with = "all")]
    allow_secret: bool,
}

impl Land {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        let (home, config) = cx.open()?;
        let ids = find_all(&home, &self.ids)?.into_iter().map(|file| file.id).collect();
        let selection = if self.all {
            Selection::All
        } else {
            Selection::Named { ids, allow_secret: self.allow_secret }
        };
        let landing =
            check::interruptible(&home, |context| land::land(context, &config, &selection))?;
        if !cx.json && !landing.is_complete && landing.moved.is_empty() {
            return Err(Error::failed(format!("nothing landed\n{}", landed(&landing))));
        }
        cx.print(&landing, landed)?;
        Ok(ExitCode::from(u8::from(!landing.is_complete)))
    }
}

pub fn landed(landing: &Landing) -> String {
    let mut lines = Vec::new();
    for moved in &landing.moved {
        let (branch, project, to) = (&moved.branch, &moved.project, moved.to.short());
        lines.push(format!("Landed {} on {branch} of {project}, now at {to}", names(&moved.tasks)));
        lines.extend(moved.notes.iter().map(|note| format!("  Note: {note}")));
        lines.push(format!("  To undo: {}", moved.undo));
    }
    lines.extend(landing.already.iter().map(|id| format!("{id} has landed already")));
    for alike in landing.left_out.chunk_by(|a, b| a.message == b.message) {
        let (refused, ids) = (&alike[0], Vec::from_iter(alike.iter().map(|one| one.id.clone())));
        lines.push(format!("Left out {}: {}", names(&ids), refused.message));
        let detail = refused.detail.iter().flat_map(|detail| detail.lines());
        lines.extend(detail.map(|line| format!("    {line}")));
    }
    if lines.is_empty() {
        "Nothing is ready to land.".into()
    } else {
        text::plain(&lines.join("\n"))
    }
}

pub fn names(ids: &[TaskId]) -> String {
    ids.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
}

/// Take a landing back, and put its tasks back in done/
///
/// It moves only the base, and only if that is still where the landing left it and has not been
/// pushed. Otherwise it changes nothing, and says why.
#[derive(Args)]
#[command(after_help = "Examples:\n  cq undo\n  cq undo 3")]
pub struct Undo {
    /// A landing as `cq land` names it, or a task that was in it [default: the latest]
    landing: Option<String>,
}

impl Undo {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        let (home, config) = cx.open()?;
        cx.print(&undo::undo(&home, &config, self.landing.as_deref())?, undone)
    }
}

fn undone(Undone { project, branch, to, tasks, kept, .. }: &Undone) -> String {
    let mut lines = vec![format!("Moved {branch} of {project} back to {}", to.short())];
    lines.extend((!tasks.is_empty()).then(|| format!("  Back in done/: {}", names(tasks))));
    lines
        .extend(kept.iter().map(|name| {
            format!("  Some of its tasks are gone, so its commits are kept as {name}")
        }));
    text::plain(&lines.join("\n"))
}
