//! `cq doctor`.

use std::process::ExitCode;

use clap::Args;

use super::{Context, output};
use crate::commands::doctor::{self, BugReport, Depth, DoctorFinding, Level};
use crate::domain::text;
use crate::error::Result;
use crate::system::process;

/// Try all that a night depends on, and name the remedy for each problem
#[derive(Args)]
#[command(after_help = "Examples:\n  cq doctor\n  cq doctor --report > bug.md")]
pub struct Doctor {
    /// Do not run each project's setup and verify
    #[arg(long)]
    quick: bool,
    /// Print a bug report, with no paths, names, commands or task text in it
    #[arg(long)]
    report: bool,
}

impl Doctor {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        let home = cx.home()?;
        process::adopt_search_path(&home.search_path(None)?);
        let depth = if self.quick { Depth::Quick } else { Depth::Full };
        let findings = doctor::examine(&home, depth, &mut |finding| {
            if !cx.json && !self.report {
                output::result(&line(finding));
            }
        });
        if self.report {
            return cx.print(&doctor::bug_report(&home, &findings), BugReport::markdown);
        }
        let problems = findings.iter().filter(|finding| finding.level == Level::Problem).count();
        cx.print(&findings, |_| match problems {
            0 => "\nNo problem found.".into(),
            _ => format!("\n{} to mend.", text::count(problems, "problem")),
        })?;
        Ok(ExitCode::from(u8::from(problems > 0)))
    }
}

fn line(DoctorFinding { level, area, detail, .. }: &DoctorFinding) -> String {
    let colour = match level {
        Level::Ok => console::Style::new().green(),
        Level::Note => console::Style::new().yellow(),
        Level::Problem => console::Style::new().red(),
    };
    format!("{}  {area:8}  {detail}", colour.apply_to(format!("{level:7}")))
}
