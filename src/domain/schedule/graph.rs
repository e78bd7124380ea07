//! Cycles among tasks that wait for one another.

use std::collections::HashMap;
use std::rc::Rc;

use crate::domain::task::TaskId;

/// For every task that is on a cycle, or waits for one that is, that cycle as `a → b → a`.
/// Takes time linear in the graph, without recursion.
pub fn cycles<'a>(edges: &[(&'a TaskId, Vec<&'a TaskId>)]) -> HashMap<&'a TaskId, Rc<str>> {
    let index: HashMap<&TaskId, usize> =
        edges.iter().enumerate().map(|(at, (id, _))| (*id, at)).collect();
    let parents: Vec<Vec<usize>> = edges
        .iter()
        .map(|(_, ids)| ids.iter().filter_map(|id| index.get(id).copied()).collect())
        .collect();

    // Peel off every task whose parents can all finish. Each one left has a parent that is left.
    let mut children = vec![Vec::new(); edges.len()];
    for (child, parents) in parents.iter().enumerate() {
        parents.iter().for_each(|parent| children[*parent].push(child));
    }
    let mut waits_for: Vec<usize> = parents.iter().map(Vec::len).collect();
    let mut free: Vec<usize> = (0..edges.len()).filter(|at| waits_for[*at] == 0).collect();
    while let Some(parent) = free.pop() {
        for &child in &children[parent] {
            waits_for[child] -= 1;
            free.extend((waits_for[child] == 0).then_some(child));
        }
    }

    let mut found: HashMap<&TaskId, Rc<str>> = HashMap::new();
    for first in (0..edges.len()).filter(|at| waits_for[*at] > 0) {
        let (mut path, mut place_in_path, mut at) = (Vec::new(), HashMap::new(), first);
        let cycle = loop {
            if let Some(known) = found.get(edges[at].0) {
                break Rc::clone(known);
            }
            if let Some(&start) = place_in_path.get(&at) {
                let members: &[&TaskId] = &path[start..];
                let mut names: Vec<String> =
                    members.iter().take(8).map(ToString::to_string).collect();
                names.extend((members.len() > 8).then(|| "…".into()));
                break format!("{} → {}", names.join(" → "), edges[at].0).into();
            }
            place_in_path.insert(at, path.len());
            path.push(edges[at].0);
            at = *parents[at]
                .iter()
                .find(|parent| waits_for[**parent] > 0)
                .expect("it was not peeled off");
        };
        found.extend(path.into_iter().map(|id| (id, Rc::clone(&cycle))));
    }
    found
}
