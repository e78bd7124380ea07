//! Running every check on one change: verify, the diff rules, replay, the judge and proof.

use std::cell::Cell;

use super::lane::Finish;
use super::run::{Examined, Run, Workspace};
use super::{baseline, judge};
use crate::domain::change::{Edit, FileChange};
use crate::domain::checks::{self, Inspection, Rules};
use crate::domain::event::{Event, Step};
use crate::domain::object_id::CommitId;
use crate::domain::outcome::Flag;
use crate::domain::receipt::Receipt;
use crate::domain::schedule::Reason;
use crate::domain::verdict::{CheckSettings, Evidence, Past, ProofRun, Replay, Rounds, Subject};
use crate::domain::{prompt, text};
use crate::error::Result;
use crate::queue::projects;
use crate::system::git::{AddedSecret, NewCommit, Repo};
use crate::workspace::commit::{MadeIn, NewWork, TaskBranch};
use crate::workspace::verifier::Caches;

/// `None` if the change is empty. In an attempt, a verify that reformats moves `examined.tip`.
pub fn gather(
    run: &mut Run<'_>,
    workspace: &mut Workspace,
    examined: &mut Examined,
    rounds: Rounds,
) -> Result<Option<Evidence>, Finish> {
    let settings = &run.resolved.settings;
    let mut changes = workspace.repo.changes(&examined.start, &examined.tip)?;
    if changes.is_empty() {
        return Ok(None);
    }
    let conflicted = run.journal.change.as_ref().map_or(&[][..], |change| &change.conflicts);
    let mut evidence = Evidence {
        rounds,
        past: past(run, &workspace.repo, examined)?,
        base: workspace.baseline.as_ref().map(|baseline| baseline.receipt.clone()),
        conflict_markers: checks::added_conflict_markers(
            &changes,
            conflicted,
            &settings.may_change_tests,
        ),
        may_change_tests: !settings.may_change_tests.is_empty(),
        ..Evidence::default()
    };
    if evidence.is_decisive() {
        return Ok(Some(evidence));
    }

    let committed = examined.tip.clone();
    verify(run, workspace, examined, &mut evidence)?;
    if examined.tip != committed {
        changes = workspace.repo.changes(&examined.start, &examined.tip)?;
    }
    if changes.is_empty() || evidence.is_decisive() {
        return Ok(Some(evidence).filter(|_| !changes.is_empty()));
    }

    evidence.inspection = inspect(run, workspace, examined, &changes)?;
    if evidence.is_decisive() {
        return Ok(Some(evidence));
    }

    let Examined { start, tip } = &*examined;
    evidence.replay = match verify_mix(
        run,
        workspace,
        Step::Replay,
        (tip, start),
        &evidence.inspection.replay,
    )? {
        Mixed::Unchanged => Replay::NotNeeded,
        Mixed::SameAsOther => Replay::SameAsBase,
        Mixed::Ran(receipt) => Replay::Ran(receipt),
    };
    evidence.judge = judge::judge(run, workspace, examined, evidence.verify.as_ref())?;
    evidence.rounds.is_budget_spent = run.is_budget_spent();
    if evidence.is_decisive() || !evidence.is_base_green() || evidence.inspection.proof.is_empty() {
        return Ok(Some(evidence));
    }

    evidence.proof =
        match verify_mix(run, workspace, Step::Proof, (start, tip), &evidence.inspection.proof)? {
            Mixed::Unchanged | Mixed::SameAsOther => ProofRun::AlreadyPassed,
            Mixed::Ran(receipt) => ProofRun::Ran(receipt),
        };
    Ok(Some(evidence))
}

/// What a verdict on `evidence` is about. `on_branch` is the change as the task's branch has it.
pub fn subject(
    run: &Run<'_>,
    repo: &Repo,
    on_branch: &Examined,
    evidence: Evidence,
) -> Result<Subject> {
    Ok(Subject {
        commit: on_branch.tip.clone(),
        tree: repo.tree_of(&on_branch.tip)?,
        start_tree: repo.tree_of(&on_branch.start)?,
        base: projects::base_name(repo, &run.resolved.settings)?,
        settings: CheckSettings::of(run.resolved),
        is_base_red: evidence.base.is_some_and(|base| !base.passed()),
        receipt: evidence.verify,
    })
}

fn past(run: &Run<'_>, repo: &Repo, examined: &Examined) -> Result<Past> {
    let is_this_change = |earlier: &Option<(CommitId, CommitId)>| match earlier {
        Some((start, tip)) if repo.has_commit(start) && repo.has_commit(tip) => {
            repo.is_same_change([(start, tip), (&examined.start, &examined.tip)])
        }
        Some(_) | None => Ok(false),
    };
    // Only a recheck has a verdict, and passing once more shows nothing new of a flaky change.
    let was_flaky = run.journal.verdict.as_ref().is_some_and(|it| it.flags.contains(&Flag::Flaky));
    Ok(Past {
        has_failed_verify: was_flaky && is_this_change(&run.journal.ended_on)?,
        is_incomplete: is_this_change(&run.journal.incomplete_on)?,
        was_blocked: is_this_change(&run.journal.blocked_on)?,
    })
}

fn verify(
    run: &mut Run<'_>,
    workspace: &mut Workspace,
    examined: &mut Examined,
    evidence: &mut Evidence,
) -> Result<(), Finish> {
    let Some(verifier) = &mut workspace.verifier else { return Ok(()) };
    let tree = workspace.repo.tree_of(&examined.tip)?;
    let receipt = match workspace.last_pass.take().filter(|last| last.tree == tree) {
        Some(last) => last,
        None => verifier.run(&examined.tip, Caches::Keep, &run.begin(Step::Verify)?)?,
    };
    let receipt = match !receipt.rewritten.is_empty() && run.journal.is_open() {
        true => join_rewrite(run, workspace, examined, receipt, evidence.past)?,
        false => receipt,
    };
    evidence.past.has_failed_verify |= has_failed_before(run, &receipt);
    evidence.verify = Some(receipt.clone());
    // The base is looked at again before the first fix round, and before the task fails.
    let is_base_in_doubt = !workspace.is_baseline_fresh || evidence.next_round().is_none();
    if !receipt.passed()
        && is_base_in_doubt
        && baseline::has_turned_red(run, workspace, &examined.start)?
    {
        evidence.base = workspace.baseline.as_ref().map(|baseline| baseline.receipt.clone());
        if !run.job.is_forced {
            let base = run.journal.change.as_ref().map_or("the base", |change| &change.base);
            let how = evidence.base.as_ref().map_or("", Receipt::describe);
            let logs = text::code(&format!("cq logs {}", run.id.argument()));
            let detail = format!(
                "{base} was green, but now fails by itself ({how}), so a tool may have changed; see {logs}"
            );
            return Err(Finish::hold_all(Reason::RedBase, detail, None));
        }
    }
    run.journal.append(Event::Verified { tree: receipt.tree.clone(), passed: receipt.passed() })?;
    workspace.last_pass = Some(receipt).filter(Receipt::passed);
    Ok(())
}

fn has_failed_before(run: &Run<'_>, receipt: &Receipt) -> bool {
    let history = &*run.journal;
    let last_verdict = history.verdict.as_ref().or(history.attempt.previous.as_ref());
    let last =
        last_verdict.and_then(|verdict| verdict.about.as_ref()).filter(|about| !about.is_base_red);
    let is_repeat = |last: &Receipt| last.repeats(receipt) && !last.passed();
    last.and_then(|about| about.receipt.as_ref()).is_some_and(is_repeat)
        || (history.is_open() && history.attempt.red_trees.contains(&receipt.tree))
}

/// Commits what verify has rewritten, as a formatter does, and gives the receipt for that commit.
/// If verify would rewrite that too, as it does a time stamp, the commit stays as it is.
fn join_rewrite(
    run: &mut Run<'_>,
    workspace: &mut Workspace,
    examined: &mut Examined,
    first: Receipt,
    past: Past,
) -> Result<Receipt, Finish> {
    let Workspace { repo, who, verifier, .. } = workspace;
    let verifier = verifier.as_mut().expect("it has just run");
    let tree = verifier.tree_as_rewritten(&examined.tip, &first)?;
    let message = &format!("The reformatted work of {}\n", run.id);
    let draft = NewCommit { tree: &tree, parents: &[&examined.tip], message, written_as: None };
    let draft = repo.draft_commit(&who.unsigned(), &draft)?.id;
    let second = verifier.run(&draft, Caches::Keep, &run.begin(Step::Verify)?)?;
    let branch = &run.journal.change.as_ref().expect("the task has a branch").branch;
    let is_free = repo.checked_out_at(branch)?.is_none()
        && repo.branch_tip(branch)?.as_ref() == Some(&examined.tip);
    if !second.rewritten.is_empty() || !is_free {
        return Ok(first);
    }
    let mut work = NewWork::of(tree, &examined.tip, MadeIn::Elsewhere);
    work.snapshot.remarks.incomplete = past.is_incomplete;
    let note = format!(
        "verify rewrote {}, and that is part of the commit",
        prompt::paths(&first.rewritten)
    );
    work.snapshot.remarks.notes.push(note);
    examined.tip = TaskBranch { repo, who, id: run.id, journal: &mut run.journal }.commit(work)?;
    Ok(second)
}

fn inspect(
    run: &Run<'_>,
    workspace: &Workspace,
    Examined { start, tip }: &Examined,
    changes: &[FileChange],
) -> Result<Inspection> {
    let settings = &run.resolved.settings;
    let rules = Rules {
        tests: &settings.tests,
        may_change_tests: &settings.may_change_tests,
        protect: &settings.protect,
        verify: settings.verify_command().map_or("", |command| command.text()),
    };
    let unreadable = Cell::new(None);
    let read_base = |path: &str| {
        workspace.repo.read(start, path).map_err(|error| unreadable.set(Some(error))).ok()?
    };
    let mut inspection = checks::inspect(changes, &rules, &read_base);
    for secrets in [&workspace.env.secrets, &workspace.repo.flagged_lines(&run.journal)?] {
        for AddedSecret { path, line } in workspace.repo.added_secrets(start, tip, secrets)? {
            inspection.add_known_secret(path, line);
        }
        for found in inspection.findings.iter_mut().chain(&mut inspection.suspects) {
            found.hunk = secrets.redact(&found.hunk).into_owned();
        }
    }
    // A check that could not run is never a pass.
    unreadable.take().map_or(Ok(inspection), Err)
}

enum Mixed {
    Unchanged,
    SameAsOther,
    Ran(Receipt),
}

/// Verifies a throwaway commit that is `onto` with `edits` from `other`, unless that is just one of the two.
fn verify_mix(
    run: &mut Run<'_>,
    workspace: &mut Workspace,
    step: Step,
    (onto, other): (&CommitId, &CommitId),
    edits: &[Edit],
) -> Result<Mixed, Finish> {
    let Workspace { repo, who, verifier, .. } = workspace;
    let Some(verifier) = verifier.as_mut().filter(|_| !edits.is_empty()) else {
        return Ok(Mixed::Unchanged);
    };
    let tree = repo.mix_trees(onto, other, edits)?;
    if tree == repo.tree_of(onto)? {
        return Ok(Mixed::Unchanged);
    } else if tree == repo.tree_of(other)? {
        return Ok(Mixed::SameAsOther);
    }
    let message = &format!("The {step} of {}\n", run.id);
    let mix = NewCommit { tree: &tree, parents: &[onto], message, written_as: None };
    let commit = repo.draft_commit(&who.unsigned(), &mix)?.id;
    Ok(Mixed::Ran(verifier.run(&commit, Caches::Keep, &run.begin(step)?)?))
}
