//! `cq import` and `cq export`.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{ArgGroup, Args};

use super::{Context, output};
use crate::commands::import::{self, Imported, Target};
use crate::domain::text;
use crate::error::Result;

/// Make drafts of a checklist, GitHub issues, a .claudeq bundle or another tool's folder
#[derive(Args)]
#[command(
    group(ArgGroup::new("source").required(true).multiple(true)),
    after_help = "\
Examples:
  cq import TODO.md               each open `- [ ]` item
  cq import --issue 12,14         the pull request will close the issue
  cq import --label overnight
  cq import sweep.claudeq
  cq import ~/tasks               a folder of claude-utils or auto-claude"
)]
pub struct Import {
    /// A file or folder, or - for standard input
    #[arg(group = "source", conflicts_with_all = ["issue", "label"])]
    path: Option<PathBuf>,
    /// Issues of the project's GitHub repository
    #[arg(long, group = "source", value_name = "NUMBER", value_delimiter = ',', value_parser = number)]
    issue: Vec<u64>,
    /// Its open issues with this label; repeat it for those with several
    #[arg(long, group = "source", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    label: Vec<String>,
    /// For tasks that name none [default: the repository that you are in]
    #[arg(long)]
    project: Option<String>,
}

fn number(typed: &str) -> Result<u64, std::num::ParseIntError> {
    typed.trim().trim_start_matches('#').parse()
}

impl Import {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        let ((home, config), cwd) = (cx.open()?, std::env::current_dir()?);
        let target = Target { project: self.project.as_deref(), cwd: Some(&cwd) };
        let imported = match &self.path {
            Some(path) if path.as_os_str() == "-" => {
                import::from_reader(&home, &config, "standard input", std::io::stdin(), target)
            }
            Some(path) => import::from_path(&home, &config, path, target),
            None => import::from_issues(&home, &config, &self.issue, &self.label, target),
        }?;
        imported.registered.iter().for_each(|new| output::progress(&super::init::describe(new)));
        imported.notes.iter().for_each(|note| output::warn(note));
        cx.print(&imported, summary)
    }
}

fn summary(Imported { tasks, already, .. }: &Imported) -> String {
    let before = match already.len() {
        0 => String::new(),
        n => format!("; {n} had been imported before"),
    };
    if tasks.is_empty() {
        return format!("Nothing new{before}.");
    }
    let rows = tasks.iter().map(|task| {
        [task.id.to_string(), task.project.clone().unwrap_or_default(), task.title.clone()]
    });
    format!(
        "{}\n\n{}{before}. Nothing runs until `cq review` or `cq approve ID`.",
        output::table(["ID", "PROJECT", "TITLE"], rows),
        text::count(tasks.len(), "draft"),
    )
}

/// Write a task as a .claudeq bundle, to share it
#[derive(Args)]
#[command(after_help = "Example:\n  cq export 3 --out sweep.claudeq")]
pub struct Export {
    /// A task's id, or an unambiguous start of it
    id: String,
    /// The file to write, or a folder to put it in
    #[arg(long, value_name = "PATH", default_value = ".")]
    out: PathBuf,
}

impl Export {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        let (home, config) = cx.open()?;
        let file = home.find(&self.id)?;
        let exported = import::export(&home, &config, &file)?;
        let path = exported.save(&self.out)?.to_string_lossy().into_owned();
        exported.notes.iter().for_each(|note| output::warn(note));
        let result = serde_json::json!({"id": file.id, "path": path, "notes": exported.notes});
        cx.print(&result, |_| text::plain(&path))
    }
}
