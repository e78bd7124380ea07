//! Finding, by bisection, which changes cannot be combined and what each clashes with.
//!
//! Changes are numbered in the order in which they are applied, parents first. Of those that
//! clash, the last is left out.

#[cfg(test)]
mod tests;

use std::collections::HashMap;

use super::night::Clash;

/// If it takes more other changes than this to make one fail, all that are not yet cleared are named.
const MOST_NAMED: usize = 3;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Test {
    /// Whether the changes apply without a conflict.
    Applies,
    /// A verify on the way to a culprit, which may use caches.
    Quick,
    /// The verify that vouches for a set.
    Final,
}

/// Puts the base plus some changes to a test, and says how they fail it.
pub type Probe<'a, E> = dyn FnMut(&[usize], Test) -> Result<Option<String>, E> + 'a;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Bisected {
    /// These passed [`Test::Final`] together.
    pub kept: Vec<usize>,
    pub left_out: Vec<Excluded>,
    /// How the base fails by itself, if that is why nothing is kept.
    pub red_base: Option<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Excluded {
    pub change: usize,
    pub reason: Clash,
    pub with: Vec<usize>,
    pub detail: Option<String>,
    /// Set if it is left out only because this change, which it is built on, is.
    pub parent: Option<usize>,
}

/// `parents` holds the changes that each is built on, and `repairs` the changes that may turn a
/// red base green.
pub fn bisect<E>(
    parents: &[Vec<usize>],
    repairs: &[usize],
    probe: &mut Probe<'_, E>,
) -> Result<Bisected, E> {
    let mut search = Search { parents, probe, repair: None, seen: HashMap::new() };
    let mut culprits = Vec::new();
    loop {
        search.repair = None;
        let (kept, left_out) = search.apply_all(&culprits)?;
        if kept.is_empty() || search.failure(&kept, Test::Final)?.is_none() {
            return Ok(Bisected { kept, left_out, red_base: None });
        }
        let red_base = search.find_repair(repairs.iter().filter(|one| kept.contains(one)))?;
        if red_base.is_some() {
            return Ok(Bisected { kept: Vec::new(), left_out, red_base });
        }
        let mut culprit = search.blame(&kept, Test::Quick)?;
        if culprit.detail.is_none() {
            // Caches hide this failure.
            culprit = search.blame(&kept, Test::Final)?;
        }
        if culprit.with.is_empty() {
            // A broken tool or network would otherwise be blamed on each change in turn.
            let red_base = search.failure(&[], Test::Final)?;
            if red_base.is_some() {
                return Ok(Bisected { kept: Vec::new(), left_out, red_base });
            }
            culprit.with.extend(search.repair.filter(|repair| *repair != culprit.change));
        }
        culprits.push(culprit);
    }
}

struct Search<'a, 'p, E> {
    parents: &'a [Vec<usize>],
    probe: &'a mut Probe<'p, E>,
    /// The repair of a red base, which is part of every set that is tried.
    repair: Option<usize>,
    seen: HashMap<(Vec<usize>, Test), Option<String>>,
}

impl<E> Search<'_, '_, E> {
    fn failure(&mut self, changes: &[usize], test: Test) -> Result<Option<String>, E> {
        let set = self.with_ancestors(changes.iter().chain(&self.repair));
        if test == Test::Applies {
            return (self.probe)(&set, test);
        }
        // Whether a change fails by itself must not depend on what others left in the caches.
        let test = if test == Test::Quick && changes.len() == 1 { Test::Final } else { test };
        let key = (set, test);
        if let Some(known) = self.seen.get(&key) {
            return Ok(known.clone());
        }
        let failure = (self.probe)(&key.0, test)?;
        self.seen.insert(key, failure.clone());
        Ok(failure)
    }

    /// In the order of applying.
    fn with_ancestors<'c>(&self, changes: impl Iterator<Item = &'c usize>) -> Vec<usize> {
        let mut is_in = vec![false; self.parents.len()];
        changes.for_each(|change| is_in[*change] = true);
        for change in (0..is_in.len()).rev() {
            if is_in[change] {
                self.parents[change].iter().for_each(|parent| is_in[*parent] = true);
            }
        }
        (0..is_in.len()).filter(|change| is_in[*change]).collect()
    }

    /// What conflicted only with a culprit gets another chance once that is out.
    fn apply_all(&mut self, culprits: &[Excluded]) -> Result<(Vec<usize>, Vec<Excluded>), E> {
        let (mut kept, mut left_out) = (Vec::new(), Vec::<Excluded>::new());
        let all = Vec::from_iter(0..self.parents.len());
        if culprits.is_empty() && self.failure(&all, Test::Applies)?.is_none() {
            return Ok((all, left_out));
        }
        for (change, parents) in self.parents.iter().enumerate() {
            if let Some(parent) = left_out.iter().find(|out| parents.contains(&out.change)) {
                let cause = parent.parent.unwrap_or(parent.change);
                left_out.push(Excluded {
                    change,
                    detail: None,
                    parent: Some(cause),
                    ..parent.clone()
                });
            } else if let Some(culprit) = culprits.iter().find(|one| one.change == change) {
                left_out.push(culprit.clone());
            } else if let Some(paths) =
                self.failure(&[&kept[..], &[change]].concat(), Test::Applies)?
            {
                let excluded = self.accuse(change, &kept, Test::Applies)?;
                left_out.push(Excluded { detail: Some(paths), ..excluded });
            } else {
                kept.push(change);
            }
        }
        Ok((kept, left_out))
    }

    /// Gives the base's failure if it is red and none of `repairs` mends it.
    fn find_repair<'r>(
        &mut self,
        repairs: impl Iterator<Item = &'r usize>,
    ) -> Result<Option<String>, E> {
        let Some(failure) = self.failure(&[], Test::Quick)? else { return Ok(None) };
        for &repair in repairs {
            if self.failure(&[repair], Test::Quick)?.is_none() {
                self.repair = Some(repair);
                return Ok(None);
            }
        }
        Ok(Some(failure))
    }

    /// The first change that makes `failing` fail. It has no detail if `test` does not bear it out.
    fn blame(&mut self, failing: &[usize], test: Test) -> Result<Excluded, E> {
        let at = self.fewest_failing(failing, 1, &[], test)? - 1;
        self.accuse(failing[at], &failing[..at], test)
    }

    /// Narrows down which of `earlier` it takes for `change` to fail.
    fn accuse(&mut self, change: usize, earlier: &[usize], test: Test) -> Result<Excluded, E> {
        let mut pool = earlier.to_vec();
        let ancestors = self.with_ancestors([change].iter());
        pool.retain(|other| ancestors.binary_search(other).is_err());
        let mut needed = vec![change];
        while let Some(at) = self.fewest_failing(&pool, 0, &needed, test)?.checked_sub(1) {
            needed.push(pool[at]);
            pool.truncate(at);
            if self.failure(&needed, test)?.is_some() {
                break;
            }
            if needed.len() > MOST_NAMED {
                needed.append(&mut pool);
            }
        }
        let detail = self.failure(&needed, test)?;
        let mut with = needed.split_off(1);
        with.sort_unstable();
        let reason = if test == Test::Applies { Clash::Conflict } else { Clash::Verify };
        Ok(Excluded { change, reason, with, detail, parent: None })
    }

    /// How many from the start of `pool`, at least `least`, fail with `besides`, given that all do.
    fn fewest_failing(
        &mut self,
        pool: &[usize],
        least: usize,
        besides: &[usize],
        test: Test,
    ) -> Result<usize, E> {
        let (mut low, mut high) = (least, pool.len());
        while low < high {
            let middle = low.midpoint(high);
            match self.failure(&[&pool[..middle], besides].concat(), test)? {
                Some(_) => high = middle,
                None => low = middle + 1,
            }
        }
        Ok(high)
    }
}
