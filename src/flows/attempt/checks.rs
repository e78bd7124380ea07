//! From a commit that the agent calls done to a verdict, or to one more round.

use super::baseline::Baseline;
use super::change::Bench;
use super::judge::Judgement;
use super::{Finish, Run, unless_stopped};
use crate::domain::checks::{self, Inspection, Rules};
use crate::domain::event::{Change, Event, Purpose, Step, Verdict};
use crate::domain::outcome::{Finding, Flag, Outcome, Proof};
use crate::domain::{prompt, text};
use crate::error::Result;
use crate::flows::site::Ran;
use crate::system::git::Repo;
use crate::system::process::Ending;

pub enum Assessment {
    Final(Verdict),
    Again(Purpose, String),
}

/// Why the work does not pass, as both the agent and the report are told.
struct Failure {
    flag: Flag,
    reason: String,
    output: String,
}

pub fn assess(run: &mut Run<'_>, bench: &mut Bench, change: &Change) -> Result<Assessment, Finish> {
    let tip = bench.repo.branch_tip(&change.branch)?.unwrap_or_else(|| change.start.clone());
    let tree = bench.repo.tree_of(&tip)?;
    if tree == bench.repo.tree_of(&change.start)? {
        return Ok(Assessment::Final(unchanged(run)));
    }
    if run.journal.tip.as_ref().is_none_or(|(seen, _)| *seen != tip) {
        let diffstat = bench.repo.diffstat(&change.start, &tip)?;
        run.journal.append(Event::Committed {
            commit: tip.clone(),
            own: false,
            whole: true,
            diffstat,
        })?;
    }
    let mut verdict = Verdict::new(Outcome::Pass);
    verdict.evidence.extend(bench.baseline.as_ref().map(|baseline| match baseline {
        Baseline::Green(_) => "base green".into(),
        Baseline::Red(_) => "base red".into(),
    }));

    let attempt = &run.journal.attempt;
    let was_red = attempt.red_trees.contains(&tree);
    let is_stuck = attempt.red_trees[..attempt.red_trees_told].contains(&tree);
    if let Some(failure) = verify(run, bench, change, &tip, &tree)? {
        verdict.evidence.push("verify red".into());
        return fix_or_fail(run, bench, (change, &tip), failure, verdict, is_stuck);
    }
    match &bench.check {
        Some(_) => verdict.evidence.push("verify green".into()),
        None => verdict.flag(Flag::Unverified, "nothing verified it (`verify = \"none\"`)".into()),
    }
    if was_red && bench.check.is_some() {
        verdict.flag(Flag::Flaky, "verify failed and then passed on the same files".into());
    }
    if run.journal.attempt.is_incomplete {
        verdict.flag(Flag::Incomplete, "some of the agent's edits could not be committed".into());
    }

    let inspection = inspect(run, bench, change, &tip)?;
    let weakened: Vec<&Finding> = inspection
        .findings
        .iter()
        .filter(|found| matches!(found.flag, Flag::TestsEdited | Flag::TestsRemoved))
        .collect();
    let may_ask = run.journal.attempt.times_asked(Purpose::Restore) == 0
        && run.budget_left().is_none_or(|left| left > 0.0);
    if may_ask && !weakened.is_empty() {
        let quote = |found: &&Finding| {
            format!(
                "{}:{}: {}\n\n{}",
                found.path,
                found.line,
                found.message,
                text::fenced("diff", &found.hunk)
            )
        };
        let findings = weakened.iter().take(10).map(quote).collect::<Vec<_>>().join("\n\n");
        return Ok(Assessment::Again(
            Purpose::Restore,
            run.job.home.prompt(prompt::RESTORE, &[("findings", &findings)])?,
        ));
    }
    for found in &inspection.findings {
        verdict.flag(found.flag, format!("{}:{}: {}", found.path, found.line, found.message));
    }
    verdict.findings.clone_from(&inspection.findings);
    count_tests(run, bench, &inspection, &mut verdict);
    let tests_evidence = replay(run, bench, change, &tip, &inspection, &mut verdict)?;

    let judged = match super::judge::judge(run, bench, change, &tip)? {
        Judgement::NotAsked => None,
        Judgement::Met(criteria) => Some(format!("judge: {criteria} of {criteria} met")),
        Judgement::Unavailable(why) => {
            verdict.flag(Flag::Unjudged, format!("the judge could not answer: {why}"));
            None
        }
        Judgement::Rejected { reason, grades } => {
            verdict.evidence.push("judge rejects".into());
            let failure = Failure { flag: Flag::Judge, reason, output: grades };
            return fix_or_fail(run, bench, (change, &tip), failure, verdict, false);
        }
    };
    prove(run, bench, change, &tip, &inspection, &mut verdict)?;
    verdict
        .evidence
        .extend([Some(tests_evidence), judged].into_iter().flatten().chain(inspection.caveats));
    Ok(Assessment::Final(verdict))
}

impl Verdict {
    /// Any flag makes a pass a review; the first gives the reason.
    fn flag(&mut self, flag: Flag, reason: String) {
        self.outcome = Outcome::Review;
        self.reason.get_or_insert(reason);
        if !self.flags.contains(&flag) {
            self.flags.push(flag);
        }
    }
}

fn unchanged(run: &Run<'_>) -> Verdict {
    match run.journal.origin.as_ref().and_then(|origin| origin.firing.as_ref()) {
        Some(_) => Verdict {
            evidence: vec!["nothing needed changing".into()],
            ..Verdict::new(Outcome::Pass)
        },
        None => {
            Verdict::fail(Flag::NoChange, "the agent said that it was done, but changed nothing")
        }
    }
}

fn verify(
    run: &mut Run<'_>,
    bench: &mut Bench,
    change: &Change,
    tip: &str,
    tree: &str,
) -> Result<Option<Failure>, Finish> {
    for path in &change.conflicts {
        if bench
            .repo
            .read(tip, path)?
            .is_some_and(|file| file.lines().any(|line| line.starts_with("<<<<<<< ")))
        {
            let reason = format!("{path} still holds conflict markers");
            return Ok(Some(Failure { flag: Flag::Verify, reason, output: String::new() }));
        }
    }
    let is_known = bench.green.as_ref().is_some_and(|(green, _)| green == tree);
    let Some((command, slot)) = bench.check.as_mut().filter(|_| !is_known) else { return Ok(None) };
    let log = run.begin(Step::Verify)?;
    let ran = unless_stopped(slot.verify(tip, command, &log)?)?;
    run.journal.append(Event::Verified { tree: tree.into(), passed: ran.passed() })?;
    if ran.passed() {
        run.remember_green(&bench.repo, tip, &ran)?;
        bench.green = Some((tree.into(), ran));
        return Ok(None);
    }
    let flag = if ran.ending == Ending::TimedOut { Flag::Timeout } else { Flag::Verify };
    Ok(Some(Failure {
        flag,
        reason: ran.describe(),
        output: checks::excerpt(&ran.output, 12 * 1024),
    }))
}

fn fix_or_fail(
    run: &mut Run<'_>,
    bench: &Bench,
    (change, tip): (&Change, &str),
    failure: Failure,
    so_far: Verdict,
    is_stuck: bool,
) -> Result<Assessment, Finish> {
    let (rounds, most) = (run.journal.attempt.fix_rounds(), run.resolved.settings.max_fixes);
    let is_spent = run.budget_left().is_some_and(|left| left <= 0.0);
    if is_stuck || is_spent || rounds >= most {
        let after = match (is_stuck, rounds) {
            (true, _) => ", and the last round changed nothing".into(),
            (false, _) if rounds < most => ", and `budget_usd` is spent".into(),
            (false, 0) => String::new(),
            (false, rounds) => format!(", after {}", text::count(rounds, "fix round")),
        };
        let mut verdict = Verdict::fail(failure.flag, format!("{}{after}", failure.reason));
        verdict.flags.extend((is_spent && rounds < most).then_some(Flag::Budget));
        verdict.output =
            Some(checks::excerpt(&failure.output, 2500)).filter(|output| !output.trim().is_empty());
        return Ok(Assessment::Final(Verdict {
            evidence: so_far.evidence,
            findings: so_far.findings,
            ..verdict
        }));
    }
    let output = if failure.output.trim().is_empty() {
        String::new()
    } else {
        text::fenced("text", &failure.output)
    };
    let command = bench.check.as_ref().map_or("", |(command, _)| command.script());
    let told = match failure.flag {
        Flag::Judge => {
            "A reviewer read your change against the task, and found these unmet:".into()
        }
        _ => format!("Checking your work with {}: {}.", text::code(command), failure.reason),
    };
    let advice = if rounds > 0 {
        super::judge::strategy(run, bench, change, tip, &format!("{told}\n\n{output}"))?
    } else {
        None
    };
    let work = bench.work.as_ref().filter(|_| failure.flag != Flag::Judge);
    let ignored = work.map(|work| work.ignored_additions()).transpose()?.unwrap_or_default();
    let request = run.job.home.prompt(
        prompt::FIX,
        &[
            ("failure", &told),
            ("output", &output),
            ("ignored", &prompt::paths(&ignored)),
            ("advice", &advice.map(|advice| text::quoted(&advice, 60)).unwrap_or_default()),
            ("round", &(rounds + 1).to_string()),
            ("rounds", &most.to_string()),
        ],
    )?;
    Ok(Assessment::Again(Purpose::Fix, request))
}

fn inspect(run: &Run<'_>, bench: &Bench, change: &Change, tip: &str) -> Result<Inspection> {
    let settings = &run.resolved.settings;
    let rules = Rules {
        tests: &settings.tests,
        may_change_tests: &settings.may_change_tests,
        protect: &settings.protect,
        verify: bench.check.as_ref().map_or("", |(command, _)| command.script()),
    };
    let unreadable = std::cell::Cell::new(None);
    let read_base = |path: &str| {
        bench.repo.read(&change.start, path).map_err(|error| unreadable.set(Some(error))).ok()?
    };
    let mut inspection =
        checks::inspect(&bench.repo.changes(&change.start, tip)?, &rules, &read_base);
    for found in inspection.findings.iter_mut().chain(&mut inspection.suspects) {
        found.hunk = bench.around.secrets.redact(&found.hunk).into_owned();
    }
    // A check that could not run is never a pass.
    unreadable.take().map_or(Ok(inspection), Err)
}

/// Catches tests that vanish by means that no diff rule knows, such as an exit before they run.
fn count_tests(run: &Run<'_>, bench: &Bench, inspection: &Inspection, verdict: &mut Verdict) {
    let (Some(Baseline::Green(base)), Some((_, ran))) = (&bench.baseline, &bench.green) else {
        return;
    };
    let is_expected =
        inspection.edited_existing && !run.resolved.settings.may_change_tests.is_empty();
    let (before, after) =
        (base.tests_passed.unwrap_or(0), checks::tests_passed(&ran.output).unwrap_or(0));
    if after < before && !is_expected {
        verdict.flag(
            Flag::TestsRemoved,
            format!("{before} tests pass on the base, but only {after} ran with this change"),
        );
    }
}

/// Verifies a throwaway commit that mixes two others; `None` if that is just `onto` again.
fn verify_mix(
    run: &mut Run<'_>,
    bench: &mut Bench,
    step: Step,
    (onto, other): (&str, &str),
    edits: &[crate::domain::change::Edit],
) -> Result<Option<Ran>, Finish> {
    let repo: &Repo = &bench.repo;
    let Some((command, slot)) = bench.check.as_mut().filter(|_| !edits.is_empty()) else {
        return Ok(None);
    };
    let tree = repo.graft(onto, other, edits)?;
    if tree == repo.tree_of(onto)? || tree == repo.tree_of(other)? {
        return Ok(None);
    }
    let commit = repo
        .commit(&bench.who.unsigned(), &tree, &[onto], &format!("The {step} of {}\n", run.id))?
        .id;
    let log = run.begin(step)?;
    unless_stopped(slot.verify(&commit, command, &log)?).map(Some)
}

/// Runs the base's tests on the task's code, and gives the phrase for the evidence line.
fn replay(
    run: &mut Run<'_>,
    bench: &mut Bench,
    change: &Change,
    tip: &str,
    inspection: &Inspection,
    verdict: &mut Verdict,
) -> Result<String, Finish> {
    let ran = verify_mix(run, bench, Step::Replay, (tip, &change.start), &inspection.replay)?;
    let is_base_red = matches!(bench.baseline, Some(Baseline::Red(_)));
    let had_no_tests =
        matches!(&bench.baseline, Some(Baseline::Red(red)) if checks::found_no_tests(&red.output));
    let is_only_tests = || {
        Ok::<_, Finish>(
            bench.repo.graft(tip, &change.start, &inspection.replay)?
                == bench.repo.tree_of(&change.start)?,
        )
    };
    let problem = match &ran {
        Some(ran) if ran.passed() => None,
        Some(ran) if had_no_tests && checks::found_no_tests(&ran.output) => None,
        Some(ran) if checks::failed_to_build(&ran.output) => Some("old tests no longer build"),
        Some(_) => Some("old tests fail"),
        None if is_base_red && !inspection.replay.is_empty() && is_only_tests()? => {
            Some("only tests changed, and old tests fail")
        }
        None => None,
    };
    let Some(problem) = problem else {
        let waived = !run.resolved.settings.may_change_tests.is_empty();
        return Ok(match (inspection.edited_existing, ran.is_some()) {
            (false, _) => "no existing test edited",
            (true, true) => "old tests still pass",
            (true, false) if waived => "tests edited as `may_change_tests` allows",
            (true, false) => "existing tests edited",
        }
        .into());
    };
    verdict.flag(
        Flag::TestsEdited,
        format!("the {problem} with this change, so it passes only with its own"),
    );
    let is_new = |suspect: &&Finding| {
        !inspection
            .findings
            .iter()
            .any(|found| (&found.path, &found.hunk) == (&suspect.path, &suspect.hunk))
    };
    verdict.findings.extend(inspection.suspects.iter().filter(is_new).cloned());
    verdict.output = ran
        .map(|ran| checks::excerpt(&ran.output, 2500))
        .filter(|output| !output.trim().is_empty());
    Ok(problem.into())
}

/// Shows that the task's tests fail without its change. This is evidence, never an outcome.
fn prove(
    run: &mut Run<'_>,
    bench: &mut Bench,
    change: &Change,
    tip: &str,
    inspection: &Inspection,
    verdict: &mut Verdict,
) -> Result<(), Finish> {
    if !matches!(bench.baseline, Some(Baseline::Green(_))) || inspection.proof.is_empty() {
        return Ok(());
    }
    let tests = match inspection.new_tests {
        0 => "its tests".into(),
        count => text::count(count, "new test"),
    };
    let (proof, phrase) =
        match verify_mix(run, bench, Step::Proof, (&change.start, tip), &inspection.proof)? {
            Some(ran) if ran.step == Step::Setup || !matches!(ran.ending, Ending::Exited(_)) => {
                return Ok(());
            }
            Some(ran) if !ran.passed() && checks::failed_to_build(&ran.output) => {
                (Proof::Proven, "cannot build without the change")
            }
            Some(ran) if !ran.passed() => (Proof::Proven, "red without the change"),
            Some(_) | None => (Proof::Unproven, "green without the change too"),
        };
    verdict.proof = Some(proof);
    verdict.evidence.push(format!("{tests}, {phrase}"));
    Ok(())
}
