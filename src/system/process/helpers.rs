//! The parts that cq's own program plays for a job: its supervisor, and helpers inside its sandbox.

use std::env;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use super::sandbox::{command_wrapper, self_test};
use super::{order, relay, supervisor};

/// If this process was started to play one of them, does that to its end.
pub fn help_if_asked() -> Option<ExitCode> {
    let mut args = env::args_os();
    let (name, first) = (args.next()?, args.next()?);
    let rest = || args.map(|arg| arg.to_string_lossy().into_owned()).collect::<Vec<_>>();
    let (part, done) = match first.to_str() {
        _ if Path::new(&name).ends_with(command_wrapper::NAME) => {
            ("command wrapper", command_wrapper::run(name.as_ref(), &first))
        }
        Some(order::ARGUMENT) => ("supervisor", supervisor::supervise().map(|()| 0)),
        Some(self_test::PROBE) => ("probe", self_test::probe(&rest()).map(|()| 0)),
        Some(relay::GIT_CREDENTIAL) => ("credential helper", relay::git_credential(&rest())),
        Some(relay::GIT_SSH) => ("ssh relay", relay::git_ssh(rest())),
        Some(_) | None => return None,
    };
    Some(ExitCode::from(done.unwrap_or_else(|error| {
        // This is the job's stderr; if cq has gone, there is nobody to tell.
        writeln!(io::stderr(), "cq's {part} failed: {error}").ok();
        1
    })))
}
