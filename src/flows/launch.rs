//! Getting work under way without staying to watch it.

use std::process::Command;
use std::time::{Duration, Instant};

use super::control::{self, Request};
use crate::domain::text;
use crate::error::{Error, ErrorKind, Result};
use crate::system::process;
use crate::system::store::{Home, files};

const PATIENCE: Duration = Duration::from_secs(20);
const GLANCE: Duration = Duration::from_millis(20);

/// Returns once an engine has the request: the one that holds the home, or else a new one.
pub fn start(home: &Home, request: &Request) -> Result<()> {
    let _alone = home.lock_for_editing("launch")?;
    let began = Instant::now();
    if home.engine()?.is_some() {
        let posted = control::post(home, request)?;
        while posted.exists() && home.engine()?.is_some() && began.elapsed() < PATIENCE {
            std::thread::sleep(GLANCE);
        }
        if !posted.exists() {
            return Ok(());
        }
        files::remove(&posted)?;
        if home.engine()?.is_some() {
            return Err(Error::new(ErrorKind::Busy, "the running night is taking no more work")
                .hint("try again when it has ended"));
        }
    }
    let mut command = Command::new(process::own_program()?);
    command.current_dir(home.root()).arg("--home").arg(home.root());
    match request {
        Request::Night { .. } => command.arg("night"),
        Request::Run { id } => command.args(["run", "--", id.as_str()]),
    };
    let log = home.logs().join("launched.log");
    let engine = process::detach(&mut command, &log)?;
    // An engine drops the requests that it finds as it starts, so the next must wait for this.
    while !engine.is_finished() && control::live(home)?.and(home.engine()?).is_none() {
        if began.elapsed() > PATIENCE {
            return Ok(());
        }
        std::thread::sleep(GLANCE);
    }
    // A night that ends at once with 0 or 1 has done its work.
    if !engine.is_finished() || matches!(engine.join(), Ok(Some(0 | 1))) {
        return Ok(());
    }
    let said = files::read_text(&log)?.unwrap_or_default();
    Err(Error::usage(format!("nothing started: {}", text::one_line(&said, 400))))
}
