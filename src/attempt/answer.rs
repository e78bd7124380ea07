//! Tasks that leave no branch: where they run, and the `answer` that an agent gives.

use super::lane::Finish;
use super::run::Run;
use super::{baseline, start};
use crate::domain::event::Verdict;
use crate::domain::outcome::Outcome;
use crate::domain::prompt;
use crate::domain::schedule::Reason;
use crate::system::git::Repo;
use crate::system::store::files;
use crate::system::store::slots::SlotName;
use crate::workspace::run_dir::RunDir;
use crate::workspace::slot::Slot;
use crate::workspace::verifier;

/// Does `work` in the task's `dir`, or else in a checkout of its project, or else in an empty folder.
pub fn run(
    run: &mut Run<'_>,
    work: fn(&mut Run<'_>, &RunDir) -> Result<Verdict, Finish>,
) -> Result<Verdict, Finish> {
    let lane = run.job.claim.lane;
    let folder = match (&run.resolved.task.keys.dir, &run.resolved.repository) {
        (Some(dir), _) => {
            let found = files::expand(dir).canonicalize().ok().filter(|dir| dir.is_dir());
            found.ok_or_else(|| {
                Finish::hold_task(Reason::Setup, format!("its `dir`, {dir}, is not a folder"))
            })?
        }
        (None, Some(path)) => {
            let repo = Repo::open(&files::expand(path))?;
            let stack = start::stack(run, &repo, &run.identity(&repo)?, None)?;
            let mut slot =
                Slot::open(&run.run_env(Some(&repo))?, repo.root(), SlotName::Work(lane))?;
            return match verifier::set_up(&mut slot, &stack.start, &run.begin_setup()?)? {
                Some(failed) => Err(baseline::broken_setup(run, &failed)),
                None => work(run, &slot.dir),
            };
        }
        (None, None) => {
            // A fixed path, since agents find a session by its folder. Stored sessions have this name.
            let folder = run.job.home.worktrees().join(format!(".errand-{lane}"));
            files::remove(&folder)?;
            files::create_dir(&folder)?;
            folder
        }
    };
    work(run, &RunDir::new(&run.run_env(None)?, Some(&folder))?)
}

pub fn ask(run: &mut Run<'_>, dir: &RunDir) -> Result<Verdict, Finish> {
    let in_place = if run.resolved.task.keys.dir.is_some() { "yes" } else { "" };
    run.open_attempt()?;
    while run.journal.attempt.open.is_some() || !run.is_done()? {
        let permit = run.permit()?;
        let called = run.send(dir, &permit, &|run| {
            run.opening(prompt::ANSWER, &vec![("in_place", in_place)])
        })?;
        run.accept_reply(called, &permit)?;
    }
    Ok(Verdict::new(Outcome::Pass))
}
