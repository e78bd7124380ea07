//! Finding, by bisection, which changes cannot be combined and what each clashes with.
//!
//! Changes are numbered in the order in which they are applied, parents first. Of those that
//! clash, the last is left out.

#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashMap};

use super::night::Clash;

/// Past this many accomplices, all the changes not yet cleared are named.
const MOST_ACCOMPLICES: usize = 3;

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
pub struct Sifted {
    /// These passed [`Test::Final`] together.
    pub kept: Vec<usize>,
    pub left_out: Vec<Outcast>,
    /// How the base fails by itself, if that is why nothing is kept.
    pub red_base: Option<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Outcast {
    pub change: usize,
    pub reason: Clash,
    pub with: Vec<usize>,
    pub detail: Option<String>,
    /// Set if it is left out only because this change, which it is built on, is.
    pub parent: Option<usize>,
}

/// `ancestors` holds all that each change is built on, and `repairs` the changes that may turn a
/// red base green.
pub fn sift<E>(
    ancestors: &[Vec<usize>],
    repairs: &[usize],
    probe: &mut Probe<'_, E>,
) -> Result<Sifted, E> {
    let mut search = Search { ancestors, probe, floor: Vec::new(), seen: HashMap::new() };
    let mut culprits = Vec::new();
    loop {
        search.floor.clear();
        let (kept, left_out) = search.apply_all(&culprits)?;
        if kept.is_empty() || search.failure(&kept, Test::Final)?.is_none() {
            return Ok(Sifted { kept, left_out, red_base: None });
        }
        let red_base = search.find_floor(repairs.iter().filter(|one| kept.contains(one)))?;
        if red_base.is_some() {
            return Ok(Sifted { kept: Vec::new(), left_out, red_base });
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
                return Ok(Sifted { kept: Vec::new(), left_out, red_base });
            }
            culprit.with = search.floor.clone();
            culprit.with.retain(|repair| *repair != culprit.change);
        }
        culprits.push(culprit);
    }
}

struct Search<'a, 'p, E> {
    ancestors: &'a [Vec<usize>],
    probe: &'a mut Probe<'p, E>,
    /// The repair of a red base, which is part of every set that is tried.
    floor: Vec<usize>,
    seen: HashMap<(Vec<usize>, Test), Option<String>>,
}

impl<E> Search<'_, '_, E> {
    fn failure(&mut self, changes: &[usize], test: Test) -> Result<Option<String>, E> {
        let mut set = BTreeSet::new();
        for &change in changes.iter().chain(&self.floor) {
            set.insert(change);
            set.extend(&self.ancestors[change]);
        }
        // Whether a change fails by itself must not depend on what others left in the caches.
        let test = if test == Test::Quick && changes.len() == 1 { Test::Final } else { test };
        let key = (Vec::from_iter(set), test);
        if let Some(known) = self.seen.get(&key) {
            return Ok(known.clone());
        }
        let failure = (self.probe)(&key.0, test)?;
        self.seen.insert(key, failure.clone());
        Ok(failure)
    }

    /// What conflicted only with a culprit gets another chance once that is out.
    fn apply_all(&mut self, culprits: &[Outcast]) -> Result<(Vec<usize>, Vec<Outcast>), E> {
        let (mut kept, mut left_out) = (Vec::new(), Vec::<Outcast>::new());
        for (change, ancestors) in self.ancestors.iter().enumerate() {
            if let Some(parent) = left_out.iter().find(|out| ancestors.contains(&out.change)) {
                let child = Outcast { change, detail: None, ..parent.clone() };
                left_out.push(Outcast { parent: Some(parent.change), ..child });
            } else if let Some(culprit) = culprits.iter().find(|one| one.change == change) {
                left_out.push(culprit.clone());
            } else if let Some(paths) =
                self.failure(&[&kept[..], &[change]].concat(), Test::Applies)?
            {
                let outcast = self.accuse(change, &kept, Test::Applies)?;
                left_out.push(Outcast { detail: Some(paths), ..outcast });
            } else {
                kept.push(change);
            }
        }
        Ok((kept, left_out))
    }

    /// Gives the base's failure if it is red and none of `repairs` mends it.
    fn find_floor<'r>(
        &mut self,
        repairs: impl Iterator<Item = &'r usize>,
    ) -> Result<Option<String>, E> {
        let Some(failure) = self.failure(&[], Test::Quick)? else { return Ok(None) };
        for &repair in repairs {
            if self.failure(&[repair], Test::Quick)?.is_none() {
                self.floor.push(repair);
                return Ok(None);
            }
        }
        Ok(Some(failure))
    }

    /// The first change that makes `failing` fail. It has no detail if `test` does not bear it out.
    fn blame(&mut self, failing: &[usize], test: Test) -> Result<Outcast, E> {
        let at = self.fewest_failing(failing, 1, &[], test)? - 1;
        self.accuse(failing[at], &failing[..at], test)
    }

    /// Narrows down which of `earlier` it takes for `change` to fail.
    fn accuse(&mut self, change: usize, earlier: &[usize], test: Test) -> Result<Outcast, E> {
        let mut pool = earlier.to_vec();
        pool.retain(|other| !self.ancestors[change].contains(other));
        let mut needed = vec![change];
        while let Some(at) = self.fewest_failing(&pool, 0, &needed, test)?.checked_sub(1) {
            needed.push(pool[at]);
            pool.truncate(at);
            if self.failure(&needed, test)?.is_some() {
                break;
            }
            if needed.len() > MOST_ACCOMPLICES {
                needed.append(&mut pool);
            }
        }
        let detail = self.failure(&needed, test)?;
        let mut with = needed.split_off(1);
        with.sort_unstable();
        let reason = if test == Test::Applies { Clash::Conflict } else { Clash::Verify };
        Ok(Outcast { change, reason, with, detail, parent: None })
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
