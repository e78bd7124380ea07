//! `cq gc`.

use std::process::ExitCode;

use clap::Args;

use super::{Context, output};
use crate::commands::gc::{self, GcMode};
use crate::domain::text;
use crate::error::Result;

/// Remove old history, spent branches and idle slots; never unlanded work or artifacts
///
/// This also runs after each night. Asked for by name, it drops discarded tasks at once.
#[derive(Args)]
#[command(after_help = "Example:\n  cq gc --dry-run")]
pub struct Gc {
    /// Show what would be removed, and remove nothing
    #[arg(long, short = 'n')]
    dry_run: bool,
}

impl Gc {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        let (home, config) = cx.open()?;
        let collected =
            gc::collect(&home, &config, if self.dry_run { GcMode::DryRun } else { GcMode::Asked })?;
        collected.problems.iter().for_each(|problem| output::warn(problem));
        cx.print(&collected, |collected| {
            if collected.removed.is_empty() {
                return "Nothing to remove.".into();
            }
            let rows = collected
                .removed
                .iter()
                .map(|one| [one.kind.to_string(), one.why.clone(), one.name.clone()]);
            let verb = if self.dry_run { "Would remove" } else { "Removed" };
            let count = text::count(collected.removed.len(), "thing");
            format!("{}\n\n{verb} {count}.", output::table(["KIND", "WHY", "NAME"], rows))
        })
    }
}
