//! `cq completions` and `cq man`, both made from the commands' own help.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, CommandFactory};
use clap_complete::env::Shells;
use clap_complete::{ArgValueCompleter, CompleteEnv, CompletionCandidate};

use super::{Cli, Context, output};
use crate::domain::task::State;
use crate::error::{Context as _, Error, Result};
use crate::system::store::files;

/// The shell sets this when it calls cq back for candidates.
const VARIABLE: &str = "CQ_COMPLETE";

/// Print a script that completes commands, options and task ids
#[derive(Args)]
#[command(after_help = "\
Examples:
  source <(cq completions bash)       in ~/.bashrc; likewise zsh
  cq completions fish | source        in config.fish")]
pub struct Completions {
    #[arg(value_parser = ["bash", "zsh", "fish", "elvish", "powershell"])]
    shell: String,
}

impl Completions {
    pub fn run(self, _: &Context) -> Result<ExitCode> {
        let mut script = Vec::new();
        let shells = Shells::builtins();
        let shell = shells.completer(&self.shell).ok_or_else(|| Error::usage("unknown shell"))?;
        shell.write_registration(VARIABLE, "cq", "cq", "cq", &mut script)?;
        output::result(&String::from_utf8_lossy(&script));
        Ok(ExitCode::SUCCESS)
    }
}

/// If a shell is asking for candidates, prints them and exits.
pub fn answer_if_asked() {
    let names_tasks = |arg: &clap::Arg| {
        ["after", "inputs", "before", "behind"].contains(&arg.get_id().as_str())
            || (arg.is_positional() && ["id", "ids"].contains(&arg.get_id().as_str()))
    };
    let with_ids = |arg: clap::Arg| {
        if names_tasks(&arg) { arg.add(ArgValueCompleter::new(task_ids)) } else { arg }
    };
    let command = || Cli::command().mut_subcommands(|command| command.mut_args(with_ids));
    CompleteEnv::with_factory(command).var(VARIABLE).complete();
}

/// A completion has nowhere to report an error, so it offers nothing.
fn task_ids(start: &OsStr) -> Vec<CompletionCandidate> {
    let tasks = Context::new(None, false).home().and_then(|home| home.all_tasks());
    let mut tasks: Vec<_> = tasks.unwrap_or_default().into_values().collect();
    tasks.retain(|file| file.id.as_str().starts_with(&*start.to_string_lossy()));
    if tasks.iter().any(|file| file.state != State::Landed) {
        tasks.retain(|file| file.state != State::Landed);
    }
    tasks.sort_by(|a, b| a.id.cmp(&b.id));
    let candidate = |file: crate::system::store::QueueFile| {
        CompletionCandidate::new(file.id.to_string()).help(Some(file.state.word().into()))
    };
    tasks.into_iter().map(candidate).collect()
}

/// Write a man page for each command
#[derive(Args)]
#[command(after_help = "Example:\n  cq man ~/.local/share/man/man1")]
pub struct Man {
    /// The folder to write them to
    dir: PathBuf,
}

impl Man {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        files::create_dir(&self.dir)?;
        clap_mangen::generate_to(Cli::command(), &self.dir).context(|| self.dir.display())?;
        cx.print(&self.dir.to_string_lossy(), |dir| format!("Wrote the man pages to {dir}"))
    }
}
