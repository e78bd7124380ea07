//! An attempt at a change: baseline, agent, commit, verify, fix, checks.

use std::sync::{Arc, mpsc};

use super::baseline::{Baseline, aims_at_checkout, is_repair};
use super::checks::Assessment;
use super::commit::Work;
use super::{Finish, Run, unless_stopped};
use crate::domain::event::{Change, Step, Verdict};
use crate::domain::provider::Class;
use crate::domain::schedule::Reason;
use crate::domain::settings::Shell;
use crate::domain::{hand_over, prompt, text};
use crate::error::{Error, Result};
use crate::flows::site::{Ran, Surroundings};
use crate::flows::slot::{Name, Slot};
use crate::system::git::{Identity, Repo};
use crate::system::store::files;

/// What a change is made and checked with.
pub struct Bench {
    pub repo: Repo,
    pub who: Identity,
    pub around: Arc<Surroundings>,
    /// The command and the slot that it runs in; `None` for `verify = "none"`.
    pub check: Option<(Shell, Slot)>,
    /// Opened when an agent first needs it.
    pub work: Option<Slot>,
    pub baseline: Option<Baseline>,
    /// The tree that last passed verify in this run, and that run.
    pub green: Option<(String, Ran)>,
}

pub fn run(run: &mut Run<'_>) -> Result<Verdict, Finish> {
    let path = files::expand(run.resolved.repository.as_deref().expect("a change has a project"));
    let repo = Repo::open(&path)?;
    let (who, around) = (run.identity(&repo)?, run.surroundings(Some(&repo))?);
    let check =
        run.resolved.settings.verify.clone().filter(|verify| !verify.is_none()).map(|verify| {
            aims_at_checkout(&verify, &around)?;
            Ok::<_, Error>((verify, Slot::open(&around, &path, Name::Check(run.job.claim.lane))?))
        });
    let mut bench = Bench {
        repo,
        who,
        around,
        check: check.transpose()?,
        work: None,
        baseline: None,
        green: None,
    };
    let change = establish(run, &mut bench)?;
    let verdict = rounds(run, &mut bench, &change);
    if !matches!(verdict, Err(Finish::Broken(_))) {
        run.drop_empty_branch(&bench.repo)?;
    }
    verdict
}

fn rounds(run: &mut Run<'_>, bench: &mut Bench, change: &Change) -> Result<Verdict, Finish> {
    run.open_attempt()?;
    loop {
        if run.journal.attempt.open.is_some() {
            round(run, bench, change)?;
        } else if run.is_done()? {
            match super::checks::assess(run, bench, change)? {
                Assessment::Final(verdict) => return Ok(verdict),
                Assessment::Again(purpose, request) => run.ask(purpose, request)?,
            }
        }
    }
}

/// Finds the commit to start from, checks it, and gives the task its branch.
fn establish(run: &mut Run<'_>, bench: &mut Bench) -> Result<Change, Finish> {
    let Bench { repo, who, check, baseline, .. } = bench;
    let mut measure = |run: &mut Run<'_>, start: &str| {
        check.as_mut().map(|(verify, slot)| run.baseline(slot, verify, start)).transpose()
    };
    if let Some((change, tip)) = run.existing_work(repo)? {
        hold_if_checked_out(repo, &change)?;
        let change = if run.journal.attempt.asked.is_empty() {
            let repair = change
                .parents
                .first()
                .filter(|first| !run.job.after.contains(first) && is_repair(&run.job.home, first));
            let footing = run.footing(repo, who, repair)?;
            run.bring_onto(repo, who, change, &tip, footing)?
        } else {
            change
        };
        *baseline = measure(run, &change.start)?;
        return Ok(change);
    }

    let mut footing = run.footing(repo, who, None)?;
    *baseline = measure(run, &footing.start)?;
    if let Some(Baseline::Red(red)) = baseline.clone().filter(|_| !run.job.is_forced)
        && red.first != *run.id
    {
        let (first, base) = (&red.first, &footing.base);
        if !is_repair(&run.job.home, first) {
            let detail = format!(
                "{base} is red ({}), so only {first} was tried on it; repair it, or `cq run ID` to run a task anyway",
                red.how
            );
            return Err(Finish::hold_all(Reason::RedBase, detail, Some(red.first)));
        }
        let base = base.clone();
        footing = run.footing(repo, who, Some(first))?;
        *baseline = measure(run, &footing.start)?;
        if let Some(Baseline::Red(still)) = baseline {
            let detail = format!("{base} is red even with {first} ({}); repair it", still.how);
            return Err(Finish::hold_all(Reason::RedBase, detail, None));
        }
        run.note(format!("{base} is red, so this is built on {first}, which repairs it"))?;
    }
    Ok(run.branch_from(repo, footing)?)
}

/// cq cannot move a branch that the user has checked out, so no round may begin.
fn hold_if_checked_out(repo: &Repo, change: &Change) -> Result<(), Finish> {
    let Some(checkout) = repo.checked_out_at(&change.branch)? else { return Ok(()) };
    let detail =
        format!("its branch is checked out in {}; switch away from it there", checkout.display());
    Err(Finish::hold_task(Reason::Lock, detail))
}

/// One call to the agent, while the check slot gets ready beside it.
fn round(run: &mut Run<'_>, bench: &mut Bench, change: &Change) -> Result<(), Finish> {
    let Bench { repo, who, around, check, work, baseline, .. } = bench;
    let permit = run.permit()?;
    let tip = repo.branch_tip(&change.branch)?.unwrap_or_else(|| change.start.clone());
    if work.is_some() {
        hold_if_checked_out(repo, change)?;
        // If the user has committed since the last round, the slot's files would undo that.
        work.take_if(|slot| slot.committed_as.as_ref() != Some(&tip));
    }
    let warm_log = run.log(Step::Prepare);
    std::thread::scope(|scope| {
        let (allow_setup, may_set_up) = mpsc::channel::<()>();
        if let Some((_, check)) = check {
            let (tip, log) = (&tip, &warm_log);
            // An error here comes back when verify does the same for itself.
            scope.spawn(move || {
                check.warm(tip).ok()?;
                if check.is_cold() && may_set_up.recv().is_ok() {
                    check.prepare(tip, log).ok()?;
                    check.stop_services();
                }
                Some(())
            });
        }
        let slot = match work {
            Some(slot) => slot,
            None => work.insert(open_work_slot(run, around, repo, change, &tip)?),
        };
        // Two setups at once could fight over the port of a server that they start.
        if !slot.has_services() {
            allow_setup.send(()).ok();
        }
        drop(allow_setup);

        let occupant = slot.occupy(run.id, &change.branch, &run.log(Step::Setup))?;
        let called = run
            .send(&slot.site, &permit, &|run| opening(run, repo, change, &tip, baseline.as_ref()));
        slot.stop_services();
        let reply = called
            .as_ref()
            .ok()
            .map(|called| &called.reply)
            .filter(|reply| reply.class == Class::Done);
        let summary = reply
            .and_then(|reply| run.journal.attempt.summary_with(&hand_over::read(&reply.text).0));
        let tip = Work { repo, who, slot: &slot.tree, occupant: &occupant }
            .commit(&mut run.journal, summary.as_deref())?;
        slot.vacate(&tip)?;
        run.settle(called?, &permit)
    })
}

fn open_work_slot(
    run: &mut Run<'_>,
    around: &Arc<Surroundings>,
    repo: &Repo,
    change: &Change,
    tip: &str,
) -> Result<Slot, Finish> {
    let mut slot = Slot::open(around, repo.root(), Name::Work(run.job.claim.lane))?;
    let log = run.begin_setup()?;
    match slot.prepare(tip, &log)?.map(unless_stopped).transpose()? {
        Some(failed) if tip == change.start => Err(run.broken_setup(&failed)),
        // The work so far may be what broke it, and only the agent can mend that.
        Some(_) | None => Ok(slot),
    }
}

fn opening(
    run: &Run<'_>,
    repo: &Repo,
    change: &Change,
    tip: &str,
    baseline: Option<&Baseline>,
) -> Result<String> {
    let settings = &run.resolved.settings;
    let verify = settings.verify.as_ref().filter(|verify| !verify.is_none()).map(|verify| {
        match verify.script() {
            script if script.contains('\n') || script.len() > 300 => {
                format!("this script:\n\n{}\n\n", text::fenced("sh", script))
            }
            script => text::code(script),
        }
    });
    let red_base = match baseline {
        Some(Baseline::Red(red)) => {
            format!("On the base, {}.\n\n{}", red.how, text::fenced("text", &red.output))
        }
        Some(Baseline::Green(_)) | None => String::new(),
    };
    let so_far = (tip != change.start).then(|| repo.patch(&change.start, tip)).transpose()?;
    let so_far = so_far.map(|patch| text::fenced("diff", &text::abridge(&patch, 24 * 1024)));
    let hand_over = run.journal.attempt.summary.as_deref().filter(|_| so_far.is_some());
    let hand_over = hand_over.map(|summary| text::fenced("text", &text::abridge(summary, 4096)));
    run.opening(
        prompt::BUILD,
        &vec![
            ("verify", &verify.unwrap_or_default()),
            ("red_base", &red_base),
            ("protect", &prompt::paths(settings.protect.patterns())),
            ("so_far", &so_far.unwrap_or_default()),
            ("hand_over", &hand_over.unwrap_or_default()),
        ],
    )
}
