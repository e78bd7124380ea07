//! The decision itself. Lasting reasons to wait are given before passing ones.

use std::collections::HashSet;

use super::{Candidate, Claim, Decision, Link, Needs, Reason, Snapshot, Waiting, graph};
use crate::domain::Time;
use crate::domain::event::Route;
use crate::domain::task::{State, TaskId};

pub fn decide(snapshot: &Snapshot<'_>, now: Time) -> Decision {
    let linked = snapshot.queue.iter().filter_map(|candidate| {
        let needs = candidate.needs.as_ref().ok()?;
        let parents: Vec<&TaskId> =
            needs.after.iter().chain(&needs.inputs).filter_map(Link::id).collect();
        (!parents.is_empty()).then_some((&candidate.id, parents))
    });
    let cycles = graph::cycles(&linked.collect::<Vec<_>>());
    let wanted_lanes: HashSet<(Option<&String>, usize)> = snapshot
        .queue
        .iter()
        .filter_map(|candidate| candidate.needs.as_ref().ok())
        .filter_map(|needs| Some((needs.project.as_ref(), needs.lane?)))
        .collect();

    let admission = snapshot.admission;
    let (forced, rest): (Vec<&Candidate>, Vec<_>) =
        snapshot.queue.iter().partition(|candidate| admission.forced.contains(&candidate.id));
    let mut claims = snapshot.running.to_vec();
    let mut decision = Decision::default();
    for Candidate { id, needs } in forced.into_iter().chain(rest) {
        let claim = needs.as_ref().map_err(Clone::clone).and_then(|needs| {
            if let Some(cycle) = cycles.get(id) {
                return Err(Waiting::new(Reason::Dependency, format!("waits on a cycle: {cycle}")));
            }
            let route = clear(snapshot, id, needs, now)?;
            claim(snapshot, &claims, &wanted_lanes, id, needs, route)
        });
        match claim {
            Ok(claim) => claims.push(claim),
            Err(waiting) => {
                let is_ours = admission.all || admission.forced.contains(id);
                let end = waiting.until.filter(|end| is_ours && admission.is_open(*end));
                if end.is_some_and(|end| {
                    decision.wake.as_ref().is_none_or(|wake| Some(end) < wake.until)
                }) {
                    decision.wake = Some(waiting.clone());
                }
                decision.waits.push((id.clone(), waiting));
            }
        }
    }
    decision.starts = claims.split_off(snapshot.running.len());
    decision
}

/// Everything but a free lane; gives the provider that would take the task.
fn clear(
    snapshot: &Snapshot<'_>,
    id: &TaskId,
    needs: &Needs,
    now: Time,
) -> Result<Option<Route>, Waiting> {
    let Snapshot { admission, conditions, config, .. } = *snapshot;
    let is_forced = admission.forced.contains(id);
    let wait = |reason, detail: String| Err(Waiting::new(reason, detail));

    if !needs.enabled && !is_forced {
        return wait(
            Reason::Paused,
            format!("it is disabled; `cq edit {} --set enabled=true`", id.argument()),
        );
    }
    if let Some(halt) = snapshot.halt.filter(|halt| !(is_forced && halt.reason == Reason::Paused)) {
        return Err(halt.clone());
    }
    if let Some(detail) = unmet_link(needs) {
        return wait(Reason::Dependency, detail);
    }
    for hold in [&needs.own_hold_key, &needs.shared_hold_key]
        .into_iter()
        .filter_map(|key| conditions.holds.get(key))
    {
        if hold.repair.as_ref().is_none_or(|repair| repair != id && !is_forced) {
            return Err(hold.waiting.clone());
        }
    }
    if let Some(waiting) = admission.over_budget(config).filter(|_| needs.route.is_some()) {
        return Err(waiting);
    }
    let failures = needs.project.as_ref().and_then(|project| admission.failures.get(project));
    if let Some(failures) =
        failures.filter(|count| !is_forced && (1..=**count).contains(&config.night.max_failures))
    {
        return wait(
            Reason::Budget,
            format!("{failures} of the project's tasks failed in a row (`night.max_failures`)"),
        );
    }
    if let Some(at) = needs.at.filter(|at| *at > now && !is_forced) {
        return Err(Waiting::new(Reason::Time, "it is set to start later").until(at));
    }
    if let Some(dir) = &needs.dirty {
        return wait(Reason::Dirty, format!("{dir} has uncommitted changes"));
    }

    let open = |wanted| first_open(snapshot, wanted, is_forced, needs.has_allow_list, now);
    let route = needs.route.as_ref().map(open).transpose()?;
    let judge =
        needs.awaits.as_ref().and_then(|judge| self::route(snapshot, judge, true, now).err());
    if let Some(waiting) = judge.filter(|waiting| waiting.reason == Reason::Limit) {
        return Err(waiting);
    }

    let is_timed = admission.timed && needs.at.is_some();
    if !is_timed && !admission.all && !is_forced {
        return Err(Waiting {
            until: admission.next_night,
            ..Waiting::new(Reason::Night, "it waits for the night")
        });
    }
    if !is_timed && !admission.is_open(now) {
        let detail = "the night's time ran out (`night.max_hours`, `night.until`)";
        return Err(Waiting { until: admission.next_night, ..Waiting::new(Reason::Night, detail) });
    }
    Ok(route)
}

fn unmet_link(needs: &Needs) -> Option<String> {
    let stuck = needs.after.iter().find_map(|link| match link {
        Link::Missing(why) => Some(format!("`after`: {why}")),
        Link::Found { id, state: State::Failed, outcome } => {
            let outcome = outcome.map_or("failed", |outcome| outcome.word());
            Some(format!("it needs {id}, which ended as {outcome}; `cq retry {}`", id.argument()))
        }
        Link::Found { .. } => None,
    });
    stuck.or_else(|| {
        needs.after.iter().chain(&needs.inputs).find_map(|link| match link {
            Link::Found { id, state: State::Draft, .. } => {
                Some(format!("it needs {id}, which is a draft; `cq approve {}`", id.argument()))
            }
            Link::Found { id, state: State::Recurring, .. } => {
                Some(format!("it needs {id}, which recurs and never ends"))
            }
            Link::Found { id, state: State::Todo | State::Doing, .. } => {
                Some(format!("it waits for {id}"))
            }
            Link::Found { state: State::Done | State::Failed | State::Landed, .. }
            | Link::Missing(_) => None,
        })
    })
}

/// The first provider with an open gate along the `fallback` chain, which only limits follow.
pub fn route(
    snapshot: &Snapshot<'_>,
    wanted: &Route,
    may_use_reserve: bool,
    now: Time,
) -> Result<Route, Waiting> {
    first_open(snapshot, wanted, may_use_reserve, false, now)
}

fn first_open(
    snapshot: &Snapshot<'_>,
    wanted: &Route,
    may_use_reserve: bool,
    keeps_kind: bool,
    now: Time,
) -> Result<Route, Waiting> {
    let mut next = Some(wanted.clone());
    let mut soonest: Option<Waiting> = None;
    while let Some(route) = next {
        let name = &route.provider;
        let Some(provider) = snapshot.config.providers.get(name) else { break };
        let account = snapshot.conditions.accounts.get(name);
        let model = route.model.as_deref().or(provider.model.as_deref());
        let closed = match snapshot.unready.get(name) {
            Some(why) => Some(Waiting::new(Reason::Provider, why)),
            None if may_use_reserve => account.and_then(|account| account.gate(name, model, now)),
            None => account.and_then(|account| {
                account.start_gate(name, provider, model, snapshot.admission.stop, now)
            }),
        };
        let Some(closed) = closed else { return Ok(route) };
        let falls_through =
            matches!(closed.reason, Reason::Limit | Reason::Reserve) || soonest.is_some();
        let is_sooner = |known: &Waiting| {
            closed.until.is_some_and(|end| known.until.is_none_or(|other| end < other))
        };
        if soonest.as_ref().is_none_or(is_sooner) {
            soonest = Some(closed);
        }
        next = provider.fallback.as_ref().filter(|_| falls_through).and_then(|name| {
            let substitute = snapshot.config.providers.get(name)?;
            // A model's name means nothing to another harness, but holds on another account.
            let is_alike = provider.shares_terms_with(substitute);
            let kept = route.model.clone().filter(|_| is_alike && substitute.model.is_none());
            let model = provider.fallback_model.clone().or(kept);
            (is_alike || !keeps_kind).then(|| Route { provider: name.clone(), model })
        });
    }
    Err(soonest.unwrap_or_else(|| {
        Waiting::new(Reason::Provider, format!("unknown provider `{}`", wanted.provider))
    }))
}

fn claim(
    snapshot: &Snapshot<'_>,
    claims: &[Claim],
    wanted_lanes: &HashSet<(Option<&String>, usize)>,
    id: &TaskId,
    needs: &Needs,
    route: Option<Route>,
) -> Result<Claim, Waiting> {
    let no_lane = |detail: String| Err(Waiting::new(Reason::Lane, detail));
    if claims.iter().any(|claim| claim.id == *id) {
        return no_lane("its last run is still stopping".into());
    }
    for claim in claims {
        if let Some(lock) = claim.locks.iter().find(|lock| needs.locks.contains(lock)) {
            return Err(Waiting::new(
                Reason::Lock,
                format!("{} holds the lock `{lock}`", claim.id),
            ));
        }
    }
    let busy: Vec<usize> = claims
        .iter()
        .filter(|claim| claim.project == needs.project)
        .map(|claim| claim.lane)
        .collect();
    if let Some(project) = needs.project.as_ref().filter(|_| busy.len() >= needs.parallel) {
        return no_lane(format!("{project} runs {} at a time (`parallel`)", needs.parallel));
    }
    let jobs = snapshot.config.night.jobs.get();
    if claims.len() >= jobs {
        return no_lane(format!("{jobs} run at a time (`night.jobs`)"));
    }
    if let Some(Route { provider, .. }) = &route {
        let is_on_trial =
            snapshot.conditions.accounts.get(provider).is_some_and(super::Account::is_on_trial);
        if is_on_trial
            && claims
                .iter()
                .filter_map(|claim| claim.route.as_ref())
                .any(|other| other.provider == *provider)
        {
            return Err(Waiting::new(
                Reason::Provider,
                format!("{provider} is being tried by one task alone"),
            ));
        }
    }
    let lane = match needs.lane {
        Some(lane) if busy.contains(&lane) => {
            return no_lane("it resumes in its own slot, which is busy".into());
        }
        Some(lane) => lane,
        None => (1..=needs.parallel.max(busy.len() + 1))
            .filter(|lane| !busy.contains(lane))
            .min_by_key(|lane| wanted_lanes.contains(&(needs.project.as_ref(), *lane)))
            .expect("there are more lanes than busy ones"),
    };
    Ok(Claim {
        id: id.clone(),
        project: needs.project.clone(),
        lane,
        route,
        locks: needs.locks.clone(),
    })
}

impl Link {
    pub fn id(&self) -> Option<&TaskId> {
        match self {
            Self::Found { id, .. } => Some(id),
            Self::Missing(_) => None,
        }
    }
}
