//! `cq check`.

use std::process::ExitCode;

use clap::Args;

use super::edit::find_all;
use super::{Context, output};
use crate::changes::merge_verifier::MergeContext;
use crate::commands::check::Checker;
use crate::domain::task::State;
use crate::domain::view::report;
use crate::error::Result;
use crate::system::process::{self, Stop};
use crate::system::store::Home;
use crate::views;

/// Run every check again on finished tasks, as they would land now
///
/// No model is called but the judge. A failed task that you have mended can pass this way.
/// `cq land` and the next night do this by themselves. Exits 1 if a task fails.
#[derive(Args)]
#[command(after_help = "Example:\n  cq check 3")]
pub struct Check {
    /// Ids, or unambiguous starts of them
    #[arg(required = true)]
    ids: Vec<String>,
}

impl Check {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        let (home, config) = cx.open()?;
        let files = find_all(&home, &self.ids)?;
        let mut tasks = Vec::new();
        interruptible(&home, |context| {
            let mut checker = Checker::new(context, &config);
            for file in &files {
                let task = views::tasks::one(&home, &config, &checker.check_file(file)?)?;
                if !cx.json {
                    output::result(&output::markdown(&report::task_section(&task)));
                }
                tasks.push(task);
            }
            Ok(())
        })?;
        cx.print_tasks_as_json(&tasks, self.ids.len())?;
        Ok(ExitCode::from(u8::from(tasks.iter().any(|task| task.state == State::Failed))))
    }
}

/// Runs a command that verifies. It shows its progress, and Ctrl-C stops it in good order.
pub fn interruptible<T>(
    home: &Home,
    run: impl FnOnce(&MergeContext<'_>) -> Result<T>,
) -> Result<T> {
    let stop = Stop::default();
    let interrupt = stop.clone();
    process::on_interrupt(move || interrupt.request())?;
    run(&MergeContext { home, stop: &stop, progress: &output::progress })
}
