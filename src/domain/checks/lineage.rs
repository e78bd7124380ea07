//! Which of the task's tests each of the base's became, through renames and moves.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;

use super::file::File;
use super::renames::Renames;
use super::suite::{Case, Suite};

/// One version of one test.
#[derive(Clone, Copy)]
pub struct Test<'a> {
    pub file: &'a File<'a>,
    pub suite: &'a Suite<'a>,
    pub case: &'a Case<'a>,
}

pub struct Lineage<'a> {
    /// The changed files that hold tests.
    pub files: Vec<&'a File<'a>>,
    pub renames: Renames<'a>,
    /// The base's version and the task's.
    pub kept: Vec<(Test<'a>, Test<'a>)>,
    pub gone: Vec<Test<'a>>,
    pub fresh: Vec<Test<'a>>,
}

impl<'a> Test<'a> {
    pub fn line(&self) -> usize {
        self.suite.line(self.case.named_at)
    }

    /// Whether every name and literal of this test's body is still in that of `other`.
    pub fn lives_on_in(&self, other: &Self, renames: &Renames<'_>) -> bool {
        let terms: HashSet<&str> = other.suite.code.terms(other.case.body()).collect();
        self.suite.code.terms(self.case.body()).all(|term| renames.is_among(term, &terms))
    }
}

impl<'a> Lineage<'a> {
    pub fn new(files: Vec<&'a File<'a>>, renames: Renames<'a>) -> Self {
        let [gone, fresh] = [0, 1].map(|side| {
            let tests = files.iter().flat_map(|&file| {
                let suite = &file.suites()[side];
                suite.cases.iter().map(move |case| Test { file, suite, case })
            });
            tests.collect()
        });
        let mut lineage = Self { files, renames, kept: Vec::new(), gone, fresh };
        let body = |test: &Test<'a>| test.suite.code.key(test.case.body());
        let place = |test: &Test<'a>| (test.file.path, test.case.scope, test.case.name);
        let any = |_: &Test<'a>, _: &Test<'a>, _: &Renames<'a>| true;
        lineage.pair(|test, _| (place(test), body(test)), any);
        lineage.pair(|test, _| place(test), any);
        lineage.pair(|test, _| body(test), any);
        lineage.pair(|test, _| test.case.name, any);
        // Renamed where it stands, and perhaps extended.
        let position = |test: &Test<'a>, is_old: bool| {
            (test.file.path, if is_old { test.file.new_line(test.line()) } else { test.line() })
        };
        lineage.pair(position, Test::lives_on_in);
        lineage
    }

    /// Pairs unmatched tests that have the same key. A test that no longer runs matches nothing.
    fn pair<K: Hash + Eq>(
        &mut self,
        key: impl Fn(&Test<'a>, bool) -> K,
        accept: impl Fn(&Test<'a>, &Test<'a>, &Renames<'a>) -> bool,
    ) {
        let mut waiting: HashMap<K, Vec<usize>> = HashMap::new();
        for (at, test) in self.fresh.iter().enumerate().rev() {
            waiting.entry(key(test, false)).or_default().push(at);
        }
        let mut taken = vec![false; self.fresh.len()];
        self.gone.retain(|old| {
            let fits = |at: &mut usize| {
                let new = &self.fresh[*at];
                (new.case.collected || !old.case.collected) && accept(old, new, &self.renames)
            };
            let found = waiting.get_mut(&key(old, true)).and_then(|queue| queue.pop_if(fits));
            if let Some(at) = found {
                taken[at] = true;
                self.kept.push((*old, self.fresh[at]));
            }
            found.is_none()
        });
        let mut taken = taken.into_iter();
        self.fresh.retain(|_| taken.next() == Some(false));
    }
}
