//! `cq allow`.

use std::process::ExitCode;

use clap::{ArgGroup, Args};

use super::Context;
use crate::commands::allow::{self, Grants, Whose};
use crate::error::Result;

/// Let a project's or a task's runs at something that the sandbox refuses
///
/// It adds to the settings in force, and keeps what they already allow. `cq config` shows them.
#[derive(Args)]
#[command(
    group(ArgGroup::new("what").required(true).multiple(true)),
    after_help = "\
Examples:
  cq allow --service localhost:5432 --env DATABASE_URL     in the project's repository
  cq allow --project shop --read ~/fixtures
  cq allow --task 12 --service docker"
)]
pub struct Allow {
    /// The project [default: the one that you are in]
    #[arg(long, short, value_name = "NAME")]
    project: Option<String>,
    /// Only this task
    #[arg(long, value_name = "ID", conflicts_with = "project")]
    task: Option<String>,
    /// Add a file or folder to `readable`
    #[arg(long, value_name = "PATH", group = "what")]
    read: Vec<String>,
    /// Add a file or folder to `writable`
    #[arg(long, value_name = "PATH", group = "what")]
    write: Vec<String>,
    /// Add to `services`: a host and port, a socket's path, docker, ssh-agent, dbus or tmux
    #[arg(long, value_name = "SERVICE", group = "what")]
    service: Vec<String>,
    /// Add a host to `network`, where that is set
    #[arg(long, value_name = "HOST", group = "what")]
    host: Vec<String>,
    /// Give back one of your variables, through `env`; its value is not stored
    #[arg(long, value_name = "NAME", group = "what")]
    env: Vec<String>,
    /// Give the agent and verify your logins for private packages, as setup has them
    #[arg(long, group = "what")]
    package_logins: bool,
}

impl Allow {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        let (home, cwd) = (cx.home()?, std::env::current_dir()?);
        let whose = match (&self.task, &self.project) {
            (Some(id), _) => Whose::Task(id),
            (None, Some(name)) => Whose::Project(name),
            (None, None) => Whose::ProjectAt(&cwd),
        };
        let Self { read, write, service, host, env, package_logins, .. } = &self;
        let grants = Grants {
            read,
            write,
            services: service,
            hosts: host,
            variables: env,
            package_logins: *package_logins,
        };
        let allowed = allow::allow(&home, &whose, &grants, &cwd)?;
        allowed.warnings.iter().for_each(|warning| super::output::warn(warning));
        cx.print(&allowed, |allowed| {
            let line = |(key, value)| format!("{}: {key} = {value}\n", allowed.whose);
            allowed.settings.iter().map(line).collect()
        })
    }
}
