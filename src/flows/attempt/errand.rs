//! Tasks that leave no branch: an `answer` from an agent, or a `script`.

use std::path::Path;

use super::{Finish, Run, Tiding, unless_stopped};
use crate::domain::event::{Event, Status, Step, Verdict};
use crate::domain::outcome::{Flag, Outcome};
use crate::domain::provider::Stream;
use crate::domain::schedule::Reason;
use crate::domain::task::TaskKind;
use crate::domain::{checks, hand_over, prompt, text};
use crate::flows::agent;
use crate::flows::site::{Access, Launch, Site};
use crate::flows::slot::{Name, Slot};
use crate::system::git::Repo;
use crate::system::process::{Ending, Flow, Role};
use crate::system::store::files;

pub fn run(run: &mut Run<'_>) -> Result<Verdict, Finish> {
    let lane = run.job.claim.lane;
    match (&run.resolved.task.keys.dir, &run.resolved.repository) {
        (Some(dir), _) => {
            let found = files::expand(dir).canonicalize().ok().filter(|dir| dir.is_dir());
            let dir = found.ok_or_else(|| {
                Finish::hold_task(Reason::Setup, format!("its `dir`, {dir}, is not a folder"))
            })?;
            at(run, &Site::new(&run.surroundings(None)?, Some(&dir), 0)?)
        }
        (None, Some(path)) => {
            let repo = Repo::open(&files::expand(path))?;
            let footing = run.footing(&repo, &run.identity(&repo)?, None)?;
            let mut slot =
                Slot::open(&run.surroundings(Some(&repo))?, repo.root(), Name::Work(lane))?;
            let log = run.begin_setup()?;
            match slot.prepare(&footing.start, &log)?.map(unless_stopped).transpose()? {
                Some(failed) => Err(run.broken_setup(&failed)),
                None => at(run, &slot.site),
            }
        }
        (None, None) => {
            // A fixed path, since agents find a session by its folder.
            let dir = run.job.home.worktrees().join(format!(".errand-{lane}"));
            files::remove(&dir)?;
            files::create_dir(&dir)?;
            at(run, &Site::new(&run.surroundings(None)?, Some(&dir), 0)?)
        }
    }
}

fn at(run: &mut Run<'_>, site: &Site) -> Result<Verdict, Finish> {
    if run.resolved.task.keys.kind == TaskKind::Script {
        script(run, site)
    } else {
        answer(run, site)
    }
}

fn answer(run: &mut Run<'_>, site: &Site) -> Result<Verdict, Finish> {
    let in_place = if run.resolved.task.keys.dir.is_some() { "yes" } else { "" };
    run.open_attempt()?;
    while run.journal.attempt.open.is_some() || !run.is_done()? {
        let permit = run.permit()?;
        let called = run.send(site, &permit, &|run| {
            run.opening(prompt::ANSWER, &vec![("in_place", in_place)])
        })?;
        run.settle(called, &permit)?;
    }
    Ok(Verdict::new(Outcome::Pass))
}

fn script(run: &mut Run<'_>, site: &Site) -> Result<Verdict, Finish> {
    let (body, settings) = (&run.resolved.task.body, &run.resolved.settings);
    let file = site.scratch().join("script");
    files::replace(&file, format!("{body}\n").as_bytes())?;
    // Run through its interpreter: a file that was just written can be "busy" on another thread.
    let shebang = body.lines().next().and_then(|line| line.strip_prefix("#!")).unwrap_or("/bin/sh");
    let mut words = shebang.split_whitespace().map(String::from);
    let interpreter = words.next().unwrap_or_else(|| "/bin/sh".into());
    let log = run.begin(Step::Script)?;
    let mut launch = Launch {
        program: Path::new(&interpreter),
        args: &words.chain([file.to_string_lossy().into_owned()]).collect::<Vec<_>>(),
        env: site.environment(Role::Command, |_| true),
        stdin: &prompt::inputs(&run.job.inputs),
        timeout: settings.agent_timeout,
        idle_timeout: Some(settings.idle_timeout),
        log: &log,
        grants: Vec::new(),
        access: Access::Write,
    };
    agent::offer_outbox(site, &run.outbox(), &mut launch)?;
    run.has_prompted = true;
    let mut stdout = String::new();
    let ran = site.run(Step::Script, &launch, &mut |stream, line| {
        if stream == Stream::Stdout && stdout.len() <= hand_over::MAX_BYTES {
            stdout.extend([line, "\n"]);
            (run.job.tell)(Tiding::Said(text::one_line(line, 200)));
        }
        Flow::Continue
    })?;
    let ran = unless_stopped(ran)?;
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
