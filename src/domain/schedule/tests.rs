//! Whole nights on random task graphs, with failures and limits, checked at every decision.

use std::collections::BTreeMap;
use std::time::Duration;

use proptest::prelude::*;

use super::*;

#[derive(Debug, Clone)]
struct Planned {
    project: usize,
    provider: usize,
    after: Vec<usize>,
    lock: Option<usize>,
    minutes: u64,
    fails: bool,
    /// Its first run meets a limit of this many minutes.
    limit: Option<u64>,
}

fn planned() -> impl Strategy<Value = Planned> {
    let after = prop::collection::vec(0..14_usize, 0..3);
    let rarely = |strategy| prop::option::weighted(0.2, strategy);
    (
        0..3_usize,
        0..2_usize,
        after,
        rarely(0..2_u64),
        1..30_u64,
        prop::bool::weighted(0.15),
        rarely(1..90_u64),
    )
        .prop_map(|(project, provider, after, lock, minutes, fails, limit)| Planned {
            project,
            provider,
            after,
            lock: lock.map(|lock| lock as usize),
            minutes,
            fails,
            limit,
        })
}

fn id(index: usize) -> TaskId {
    TaskId::new(&index.to_string()).unwrap()
}

const PROVIDERS: [&str; 2] = ["claude", "codex"];

struct Night {
    tasks: Vec<Planned>,
    states: Vec<State>,
    lanes: Vec<Option<usize>>,
    running: Vec<(Claim, usize, Time)>,
    conditions: Conditions,
    config: Config,
    now: Time,
}

impl Night {
    fn candidate(&self, index: usize) -> Candidate {
        let task = &self.tasks[index];
        let link = |parent: &usize| match self.states.get(*parent) {
            Some(state) => Link::Found { id: id(*parent), state: *state, outcome: None },
            None => Link::Missing("unknown".into()),
        };
        let needs = Needs {
            project: Some(task.project.to_string()),
            parallel: task.project + 1,
            route: Some(Route { provider: PROVIDERS[task.provider].into(), model: None }),
            enabled: true,
            after: task.after.iter().map(link).collect(),
            locks: task.lock.iter().map(ToString::to_string).collect(),
            lane: self.lanes[index],
            ..Needs::default()
        };
        Candidate { id: id(index), needs: Ok(needs) }
    }

    /// The rules, stated apart from the code under test.
    fn may_start(&self, index: usize) -> bool {
        let task = &self.tasks[index];
        let others = || self.running.iter().map(|(claim, other, _)| (claim, &self.tasks[*other]));
        let limit = self
            .conditions
            .accounts
            .get(PROVIDERS[task.provider])
            .and_then(|account| account.limits.get(""));
        task.after.iter().all(|parent| self.states.get(*parent) == Some(&State::Done))
            && limit.is_none_or(|until| *until <= self.now)
            && self.running.len() < self.config.night.jobs.get()
            && others().filter(|(_, other)| other.project == task.project).count() <= task.project
            && others().all(|(_, other)| task.lock.is_none() || other.lock != task.lock)
            && others().all(|(claim, other)| {
                other.project != task.project || Some(claim.lane) != self.lanes[index]
            })
    }

    /// Decides and starts, and gives the next time that anything happens.
    fn turn(&mut self) -> Option<Time> {
        let todo = |night: &Self| {
            (0..night.tasks.len())
                .filter(|index| night.states[*index] == State::Todo)
                .collect::<Vec<_>>()
        };
        let queue: Vec<Candidate> =
            todo(self).into_iter().map(|index| self.candidate(index)).collect();
        let running: Vec<Claim> = self.running.iter().map(|(claim, ..)| claim.clone()).collect();
        let (conditions, config, unready) = (&self.conditions, &self.config, &BTreeMap::new());
        let snapshot = Snapshot {
            queue: &queue,
            running: &running,
            conditions,
            admission: &Admission::unbounded(),
            config,
            unready,
            halt: None,
        };
        let decision = decide(&snapshot, self.now);
        assert_eq!(decision.starts.len() + decision.waits.len(), queue.len());
        for claim in decision.starts {
            let index: usize = claim.id.as_str().parse().unwrap();
            assert!(self.may_start(index), "{index} broke a rule");
            assert!(self.running.iter().all(|(other, ..)| (&other.project, other.lane) != (&claim.project, claim.lane)));
            assert!(
                claim.lane <= self.tasks[index].project + 1
                    && self.lanes[index].is_none_or(|lane| lane == claim.lane)
            );
            self.states[index] = State::Doing;
            self.running.push((
                claim,
                index,
                self.now + Duration::from_mins(self.tasks[index].minutes),
            ));
        }
        assert_eq!(
            todo(self).into_iter().find(|index| self.may_start(*index)),
            None,
            "it was left idle"
        );
        self.running
            .iter()
            .map(|(.., end)| *end)
            .chain(decision.wake.and_then(|wake| wake.until))
            .min()
    }

    fn finish_due(&mut self) {
        let now = self.now;
        for (claim, index, _) in self.running.extract_if(.., |(.., end)| *end <= now) {
            let task = &mut self.tasks[index];
            self.states[index] = match task.limit.take() {
                Some(minutes) => {
                    let account = self
                        .conditions
                        .accounts
                        .entry(PROVIDERS[task.provider].into())
                        .or_default();
                    account.limits.insert(String::new(), now + Duration::from_mins(minutes));
                    self.lanes[index] = Some(claim.lane);
                    State::Todo
                }
                None if task.fails => State::Failed,
                None => State::Done,
            };
        }
    }
}

proptest! {
    #![proptest_config(crate::domain::seeded())]

    #[test]
    fn no_rule_is_broken_and_nothing_runnable_is_left_idle(tasks in prop::collection::vec(planned(), 1..14), jobs in 1..5) {
        let mut night = Night {
            states: vec![State::Todo; tasks.len()],
            lanes: vec![None; tasks.len()],
            tasks,
            running: Vec::new(),
            conditions: Conditions::default(),
            config: Config::parse(&format!("[providers.codex]\n[night]\njobs = {jobs}")).unwrap(),
            now: Time::default(),
        };
        while let Some(next) = night.turn() {
            night.now = next;
            night.finish_due();
        }
        for (task, _) in night.tasks.iter().zip(&night.states).filter(|(_, state)| **state == State::Todo) {
            prop_assert!(task.after.iter().any(|parent| night.states.get(*parent) != Some(&State::Done)));
        }
    }
}

#[test]
fn a_long_chain_behind_a_cycle_names_the_cycle() {
    let ids: Vec<TaskId> = (0..20_000).map(id).collect();
    let edges: Vec<_> = (0..ids.len())
        .rev()
        .map(|at| (&ids[at], vec![&ids[at.checked_sub(1).unwrap_or(1)]]))
        .collect();
    assert_eq!(&*graph::cycles(&edges)[&ids[19_999]], "1 → 0 → 1");
}
