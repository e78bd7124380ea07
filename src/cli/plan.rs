//! `cq plan` and `cq prep`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Args;

use super::{Context, add, editor, init, list, output};
use crate::commands::plan::prep::{self, Rewrite};
use crate::commands::plan::{self, Brief, Digest, Progress};
use crate::domain::config::Config;
use crate::domain::settings::Entry;
use crate::domain::task::{self, TaskId};
use crate::domain::text;
use crate::error::{Error, Result};
use crate::system::store::QueueFile;
use crate::views;

/// Turn a brief into draft tasks, with files, acceptance criteria and an order
///
/// An agent reads the project's base, and can change nothing. No draft runs until you approve it.
#[derive(Args)]
#[command(after_help = "\
Examples:
  cq plan \"Let customers save a cart and share it by a link\"
  cq plan notes.md
  pbpaste | cq plan -")]
pub struct Plan {
    /// What you want, or a file that says it; `-` reads stdin, and nothing opens your editor
    brief: Vec<String>,
    /// Read the brief from a file
    #[arg(long, short, conflicts_with = "brief")]
    file: Option<PathBuf>,
    /// A registered project [default: the repository you are in]
    #[arg(long)]
    project: Option<String>,
    /// A key or setting for every draft
    #[arg(long, value_name = "KEY=VALUE", value_parser = task::parse_assignment)]
    set: Vec<Entry>,
    /// Plan nothing: print the projects, the queue and recent results, as a planner reads them
    #[arg(long, conflicts_with_all = ["brief", "file", "project", "set"])]
    pub digest: bool,
    #[command(flatten)]
    planner: Planner,
}

#[derive(Args)]
struct Planner {
    /// The agent that does the planning
    #[arg(long)]
    provider: Option<String>,
    /// The model that does the planning
    #[arg(long)]
    model: Option<String>,
}

impl Planner {
    /// Another provider does not know the model and effort that the settings name.
    fn entries(self) -> Vec<Entry> {
        let other =
            |name| [("provider", name), ("model", String::new()), ("effort", String::new())];
        let keys = self.provider.into_iter().flat_map(other);
        let keys = keys.chain(self.model.map(|model| ("model", model)));
        keys.map(|(key, value)| Entry::text(key, value)).collect()
    }
}

impl Plan {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        let (home, config) = cx.open()?;
        if self.digest {
            return cx.print(&plan::digest(&home, &config)?, Digest::markdown);
        }
        let (mut keys, planner, cwd) = (self.set, self.planner.entries(), std::env::current_dir()?);
        keys.extend(self.project.map(|project| Entry::text("project", project)));
        let draft = |text: &str| {
            let mut config = config.clone();
            let brief =
                Brief { text, keys: keys.clone(), planner: planner.clone(), cwd: Some(&cwd) };
            plan::plan(&home, &mut config, brief, &mut show).map(|made| (made, config))
        };
        let file = self.file.as_deref().or(named_file(&self.brief));
        let words = if self.brief.is_empty() && file.is_none() && !output::is_interactive() {
            vec!["-".into()]
        } else {
            self.brief.clone()
        };
        let (drafted, config) = match add::given_text(&words, file)? {
            Some(text) => draft(&text)?,
            None => editor::edit(&home, "brief.md", "", draft)?,
        };
        drafted.concerns.iter().for_each(|concern| output::warn(&concern.message));
        for file in &drafted.files {
            for lint in plan::lint_text(&config, &file.text()?)? {
                output::warn(&format!("{}: {}", file.id, lint.message));
            }
        }
        let tasks = drafted.files.iter().map(|file| views::tasks::one(&home, &config, file));
        cx.print(&tasks.collect::<Result<Vec<_>>>()?, |tasks| {
            format!(
                "{}\n\nDrafted {}. `cq review` goes through them, and `cq approve ID` queues one.",
                list::listing(list::tree(tasks)),
                text::count(tasks.len(), "task"),
            )
        })
    }
}

fn show(progress: Progress<'_>) {
    match progress {
        Progress::Registered(project) => output::progress(&init::describe(project)),
        Progress::Line(line) => output::progress(line),
    }
}

/// A lone word that is a file, or is spelt like one, so that a mistyped name costs no call.
fn named_file(words: &[String]) -> Option<&Path> {
    let [word] = words else { return None };
    let is_spelt_so = !word.contains(' ') && (word.ends_with(".md") || word.ends_with(".txt"));
    Some(Path::new(word)).filter(|path| is_spelt_so || path.is_file())
}

/// Have an agent sharpen a rough task, and say what would fail unattended
///
/// The rewrite is shown as a diff, and saved only when you say so. A task that is too large is
/// split: it keeps the last part, and the others become drafts before it.
#[derive(Args)]
#[command(after_help = "Examples:\n  cq prep 3\n  cq prep 3 --apply")]
pub struct Prep {
    /// A task's id, or an unambiguous start of it
    id: String,
    /// Save the rewrite that was last shown, or else a new one
    #[arg(long)]
    apply: bool,
    #[command(flatten)]
    planner: Planner,
}

impl Prep {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        let (home, config) = cx.open()?;
        let file = home.find(&self.id)?;
        let (id, planner) = (&file.id, self.planner.entries());
        let proposal = match prep::last(&home, &file)?.filter(|_| self.apply) {
            Some(shown) => shown,
            None => prep::propose(&home, &config, &file, &planner, &mut output::progress)
                .map_err(|error| with_doubts(&config, &file, error))?,
        };
        let mut rewrite = proposal.describe(&config, id)?;
        if !cx.json {
            let diff = text::plain(&rewrite.diff);
            let line = |line| format!("{}\n", output::diff_style(line).apply_to(line));
            output::result(&diff.lines().map(line).collect::<String>());
            rewrite.doubts.iter().for_each(|lint| output::warn(&lint.message));
        }
        if self.apply || (!cx.json && output::is_interactive() && output::confirm("Apply it?")?) {
            rewrite = proposal.apply(&home, &config, id)?;
        }
        cx.print(&rewrite, conclusion)
    }
}

/// What needs no model is worth telling even when no model answered.
fn with_doubts(config: &Config, file: &QueueFile, error: Error) -> Error {
    let lints = file.text().ok().and_then(|text| plan::lint_text(config, &text).ok());
    lints.iter().flatten().for_each(|lint| output::warn(&lint.message));
    error
}

fn conclusion(Rewrite { id, applied, drafts, .. }: &Rewrite) -> String {
    let drafts: Vec<String> = drafts.iter().map(TaskId::argument).collect();
    match (applied, drafts.join(" ").as_str()) {
        (false, _) => {
            format!("Nothing was changed. `cq prep {} --apply` saves this.", id.argument())
        }
        (true, "") => format!("Rewrote {id}"),
        (true, drafts) => format!("Rewrote {id}. It waits for `cq approve {drafts}`."),
    }
}
