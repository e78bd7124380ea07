use proptest::collection::vec;

use super::*;

/// Bisects changes that fail wherever `fails` says, and counts the verify runs.
fn run(
    ancestors: &[Vec<usize>],
    repairs: &[usize],
    fails: impl Fn(&[usize], Test) -> bool,
) -> (Bisected, usize) {
    let mut runs = 0;
    let found = bisect(ancestors, repairs, &mut |set, test| {
        runs += usize::from(test != Test::Applies);
        Ok::<_, ()>(fails(set, test).then(|| format!("{set:?}")))
    });
    (found.unwrap(), runs)
}

fn has(set: &[usize], all: &[usize]) -> bool {
    all.iter().all(|change| set.contains(change))
}

fn named(found: &Bisected) -> Vec<(usize, Clash, &[usize], Option<usize>)> {
    found.left_out.iter().map(|out| (out.change, out.reason, &out.with[..], out.parent)).collect()
}

#[test]
fn any_clashing_pair_of_sixteen_is_named_in_twelve_runs() {
    for later in 0..16 {
        for earlier in 0..later {
            let (found, runs) = run(&vec![vec![]; 16], &[], |set, test| {
                test != Test::Applies && has(set, &[earlier, later])
            });
            assert_eq!(named(&found), [(later, Clash::Verify, &[earlier][..], None)]);
            assert_eq!(found.kept.len(), 15);
            assert!(runs <= 12, "{earlier} and {later} took {runs} runs");
        }
    }
}

#[test]
fn changes_that_agree_take_one_run() {
    let (found, runs) = run(&vec![vec![]; 5], &[], |_, _| false);
    assert_eq!((found.kept, runs), (vec![0, 1, 2, 3, 4], 1));
}

#[test]
fn a_child_is_left_out_with_its_parent() {
    let (found, _) = run(&[vec![], vec![], vec![1], vec![]], &[], |set, _| has(set, &[0, 1]));
    assert_eq!(found.kept, [0, 3]);
    assert_eq!(
        named(&found),
        [(1, Clash::Conflict, &[0][..], None), (2, Clash::Conflict, &[0][..], Some(1))]
    );
}

#[test]
fn what_conflicts_only_with_a_culprit_is_kept() {
    let (found, _) = run(&vec![vec![]; 3], &[], |set, test| {
        has(set, if test == Test::Applies { &[1, 2] } else { &[0, 1] })
    });
    assert_eq!(found.kept, [0, 2]);
}

#[test]
fn a_failure_that_caches_hide_is_traced_without_them() {
    let (found, _) = run(&vec![vec![]; 6], &[], |set, test| test == Test::Final && has(set, &[2]));
    assert_eq!(named(&found), [(2, Clash::Verify, &[][..], None)]);
}

#[test]
fn a_red_base_is_blamed_unless_a_change_repairs_it() {
    let fails =
        |set: &[usize], test| test != Test::Applies && (!has(set, &[1]) || has(set, &[2, 3]));
    let (repaired, _) = run(&vec![vec![]; 5], &[1], fails);
    assert_eq!(named(&repaired), [(3, Clash::Verify, &[2][..], None)]);
    assert_eq!(repaired.kept, [0, 1, 2, 4]);

    let (red, runs) = run(&vec![vec![]; 5], &[], |_, test| test != Test::Applies);
    assert_eq!((red, runs), (Bisected { red_base: Some("[]".into()), ..Bisected::default() }, 2));
}

#[test]
fn a_broken_tool_is_blamed_on_no_change() {
    // The base is remembered as green.
    let (found, _) = run(&vec![vec![]; 5], &[], |set, test| {
        test == Test::Final || (test == Test::Quick && !set.is_empty())
    });
    assert_eq!(found, Bisected { red_base: Some("[]".into()), ..Bisected::default() });
}

proptest::proptest! {
    #![proptest_config(crate::domain::seeded())]

    #[test]
    fn what_is_kept_passes_and_what_is_named_fails(
        parents in vec(0..40_usize, 12),
        conflicts in vec(vec(0..12_usize, 1..3), 0..3),
        clashes in vec(vec(0..12_usize, 1..6), 0..4),
    ) {
        let mut ancestors: Vec<Vec<usize>> = Vec::new();
        for parent in parents {
            let line = ancestors.get(parent).map(|above| [&above[..], &[parent]].concat());
            ancestors.push(line.unwrap_or_default());
        }
        let fails = |set: &[usize], test| {
            let groups = if test == Test::Applies { &conflicts } else { &clashes };
            groups.iter().any(|group| has(set, group))
        };
        let (found, _) = run(&ancestors, &[], fails);

        let Bisected { kept, left_out, red_base } = &found;
        assert_eq!((kept.len() + left_out.len(), red_base), (12, &None));
        assert!(!fails(kept, Test::Applies) && !fails(kept, Test::Final));
        assert!(kept.iter().all(|change| has(kept, &ancestors[*change])));
        for out in left_out.iter().filter(|out| out.parent.is_none()) {
            let mut named = [&out.with[..], &[out.change]].concat();
            named.extend(named.clone().iter().flat_map(|change| &ancestors[*change]));
            let test = if out.reason == Clash::Conflict { Test::Applies } else { Test::Final };
            assert!(fails(&named, test), "{out:?}");
        }
    }
}
