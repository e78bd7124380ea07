//! `cq init`, and what `cq add` says when it registers a repository.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;

use super::{Context, output};
use crate::commands::baseline;
use crate::domain::config::Config;
use crate::domain::settings::Entry;
use crate::domain::{task, text};
use crate::error::{Error, Result};
use crate::queue::projects::{self, Registered};
use crate::system::git::Repo;

use crate::system::store::Home;

/// Register a repository, and detect its base, setup and test command
#[derive(Args)]
#[command(after_help = "Examples:\n  cq init\n  cq init ~/code/shop --verify \"make check\"")]
pub struct Init {
    /// The repository [default: the one you are in]
    path: Option<PathBuf>,
    /// The project's name [default: its folder's]
    #[arg(long)]
    name: Option<String>,
    /// The branch that tasks start from
    #[arg(long, value_name = "BRANCH")]
    base: Option<String>,
    /// The command that readies a fresh checkout
    #[arg(long, value_name = "COMMAND")]
    setup: Option<String>,
    /// The command that must pass, or "none"
    #[arg(long, value_name = "COMMAND")]
    verify: Option<String>,
    /// Any other setting
    #[arg(long, value_name = "KEY=VALUE", value_parser = task::parse_assignment)]
    set: Vec<Entry>,
}

impl Init {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        let home = cx.home()?;
        let dir = self.path.map_or_else(std::env::current_dir, Ok)?;
        let outside = || {
            Error::usage(format!("{} is not in a git repository", dir.display()))
                .hint("run this in your project, or `git init` first")
        };
        let repo = Repo::containing(&dir)?.ok_or_else(outside)?;
        let flags = [("base", self.base), ("setup", self.setup), ("verify", self.verify)];
        let chosen: Vec<Entry> = flags
            .into_iter()
            .filter_map(|(key, value)| Some(Entry::text(key, value?)))
            .chain(self.set)
            .collect();
        let (config, registered) = projects::register(&home, &repo, self.name.as_deref(), &chosen)?;
        cx.print(&registered, describe)?;
        if !cx.json {
            offer_to_try(&home, &config, &registered)?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

pub fn describe(registered: &Registered) -> String {
    let Registered { name, path, tool, base, setup, verify, problem, is_new } = registered;
    let tool = tool.map(|tool| format!(", {tool}")).unwrap_or_default();
    let key = text::shell_word(&format!("projects.{name}.verify"));
    let mut lines = vec![
        format!(
            "{} {name} ({path}{tool})",
            if *is_new { "Registered" } else { "Already registered:" }
        ),
        format!("  base    {}", base.as_deref().unwrap_or("not found")),
        format!("  setup   {}", setup.as_deref().unwrap_or("none")),
        format!(
            "  verify  {}",
            verify.as_deref().unwrap_or("not found, and tasks wait until there is one")
        ),
        format!("Change one with, for example: cq config set {key} \"COMMAND\""),
    ];
    lines
        .extend(problem.as_ref().map(|problem| format!("A night cannot work here yet: {problem}")));
    text::plain(&lines.join("\n"))
}

/// Finding out now that the commands do not work saves a night.
pub fn offer_to_try(home: &Home, config: &Config, registered: &Registered) -> Result<()> {
    let can_try =
        registered.verify.is_some() && registered.problem.is_none() && output::is_interactive();
    if !can_try || !output::confirm("Try them now, in a worktree of their own?")? {
        return Ok(());
    }
    let log = home.logs().join(format!("baseline-{}.log", registered.name));
    output::progress(&format!("Running them; their output goes to {}", log.display()));
    match baseline::run(home, config, &config.projects[&registered.name], &log) {
        Ok(Some(ran)) if !ran.passed() => {
            output::progress(&ran.excerpt(1500).unwrap_or_default());
            let effect = if ran.could_not_run() {
                "tasks will wait"
            } else {
                "only one task a night will try on it"
            };
            output::warn(&format!(
                "on the base, {}; until that is mended, {effect}",
                ran.describe()
            ));
        }
        Ok(Some(_) | None) => output::progress("They pass. The project is ready for `cq night`."),
        Err(error) => output::warn(&error.with_remedy()),
    }
    Ok(())
}
