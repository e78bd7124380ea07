//! A `script` task: the user's own program, run in place of an agent.

use std::path::Path;

use super::lane::{Finish, LaneEvent};
use super::run::Run;
use crate::domain::event::{Event, Status, Step, Verdict};
use crate::domain::outcome::{Flag, Outcome};
use crate::domain::provider::Stream;
use crate::domain::{checks, hand_over, prompt, text};
use crate::system::process::{Ending, Flow, SHELL};
use crate::system::store::files;
use crate::workspace::containment::Runner;
use crate::workspace::run_dir::{Access, Launch, RunDir};

pub fn run(run: &mut Run<'_>, dir: &RunDir) -> Result<Verdict, Finish> {
    let (body, settings) = (&run.resolved.task.body, &run.resolved.settings);
    let file = dir.scratch().join("script");
    files::replace(&file, format!("{body}\n").as_bytes())?;
    // Run through its interpreter: a file that was just written can be "busy" on another thread.
    let shebang = body.lines().next().and_then(|line| line.strip_prefix("#!")).unwrap_or(SHELL);
    let mut words = shebang.split_whitespace().map(String::from);
    let interpreter = words.next().unwrap_or_else(|| SHELL.into());
    let log = run.begin(Step::Script)?;
    let launch = Launch {
        runner: Runner::Script,
        program: Path::new(&interpreter),
        args: &words.chain([file.to_string_lossy().into_owned()]).collect::<Vec<_>>(),
        env: dir.environment(Runner::Script)?,
        stdin: &prompt::inputs(&run.job.inputs),
        timeout: settings.agent_timeout,
        idle_timeout: Some(settings.idle_timeout),
        log: &log,
        outbox: Some(&run.outbox()),
        access: Access::Write,
    };
    run.has_prompted = true;
    let mut stdout = String::new();
    let ran = dir.run(Step::Script, launch, &mut |stream, line| {
        if stream == Stream::Stdout && stdout.len() <= hand_over::MAX_BYTES {
            stdout.extend([line, "\n"]);
            (run.tell)(LaneEvent::Said(text::one_line(line, 200)));
        }
        Flow::Continue
    })?;
    if ran.ending == Ending::Stopped {
        return Err(Finish::Stopped);
    }
    let summary = text::clip(text::plain(&stdout).trim_end(), hand_over::MAX_BYTES);
    run.journal.append(Event::Answered { summary, status: Status::Done })?;
    if ran.passed() {
        return Ok(Verdict::new(Outcome::Pass));
    }
    let flag = if matches!(ran.ending, Ending::TimedOut | Ending::Idle) {
        Flag::Timeout
    } else {
        Flag::Script
    };
    let output =
        Some(checks::excerpt(&ran.output, 2500)).filter(|output| !output.trim().is_empty());
    Ok(Verdict { output, ..Verdict::fail(flag, format!("the {}", ran.describe())) })
}
