//! The order of a workflow's nodes, and the checkout in which each one works.

use std::collections::BTreeSet;

use petgraph::algo::{kosaraju_scc, toposort};
use petgraph::graph::{DiGraph, NodeIndex};
use serde::{Deserialize, Serialize};

use super::node::{Isolation, Node, Profile};
use crate::pstack::fault::{Code, Result, word};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "checkout", rename_all = "lowercase")]
pub enum Placement {
    /// The user's checkout.
    Shared,
    /// The worktree that is cut for the node `of`.
    Worktree { of: String },
}

/// Nodes are known by their positions in the list.
#[derive(Debug, Clone, Default)]
pub struct Graph {
    /// Each node comes after all that it depends on.
    pub order: Vec<usize>,
    pub dependencies: Vec<Vec<usize>>,
    ancestors: Vec<BTreeSet<usize>>,
}

fn require_none(faults: &[String]) -> Result<()> {
    if faults.is_empty() { Ok(()) } else { Err(Code::InvalidWorkflow.with(faults.join("; "))) }
}

impl Graph {
    pub fn of(nodes: &[&Node]) -> Result<Self> {
        let position = |key: &str| nodes.iter().position(|node| node.key == key);
        let (mut graph, mut faults) = (DiGraph::<(), ()>::new(), Vec::new());
        let mut dependencies = vec![Vec::new(); nodes.len()];
        nodes.iter().for_each(|_| _ = graph.add_node(()));
        for (index, Node { key, depends_on, .. }) in nodes.iter().enumerate() {
            if position(key) != Some(index) {
                faults.push(format!("the key {key} is used twice"));
            }
            for name in depends_on {
                match position(name) {
                    None => faults.push(format!("{key} depends on {name}, which is no node")),
                    Some(other) if dependencies[index].contains(&other) => {}
                    Some(other) => {
                        graph.add_edge(NodeIndex::new(other), NodeIndex::new(index), ());
                        dependencies[index].push(other);
                    }
                }
            }
        }
        let order = toposort(&graph, None).unwrap_or_else(|_| {
            let is_cycle = |it: &Vec<NodeIndex>| it.len() > 1 || graph.contains_edge(it[0], it[0]);
            for cycle in kosaraju_scc(&graph).into_iter().filter(is_cycle) {
                let mut keys: Vec<_> =
                    cycle.iter().map(|it| nodes[it.index()].key.as_str()).collect();
                keys.sort_unstable();
                faults.push(format!("there is a cycle through {}", keys.join(", ")));
            }
            Vec::new()
        });
        require_none(&faults)?;
        let mut ancestors = vec![BTreeSet::new(); nodes.len()];
        for index in order.into_iter().map(NodeIndex::index) {
            let with_theirs = |&it: &usize| ancestors[it].iter().copied().chain([it]);
            ancestors[index] = dependencies[index].iter().flat_map(with_theirs).collect();
        }
        // A node has more ancestors than any of them, and equals stay in the author's order.
        let mut order: Vec<_> = (0..nodes.len()).collect();
        order.sort_by_key(|&index| ancestors[index].len());
        Ok(Self { order, dependencies, ancestors })
    }

    pub fn follows(&self, node: usize, other: usize) -> bool {
        self.ancestors[node].contains(&other)
    }

    /// Whether nothing depends on it.
    pub fn is_final(&self, node: usize) -> bool {
        !self.dependencies.iter().any(|dependencies| dependencies.contains(&node))
    }

    fn may_overlap(&self, a: usize, b: usize) -> bool {
        a != b && !self.follows(a, b) && !self.follows(b, a)
    }

    /// The writers before `node` whose work no later one has continued or merged.
    pub fn latest_writers(&self, node: usize, writes: impl Fn(usize) -> bool) -> Vec<usize> {
        let writers: Vec<_> =
            self.ancestors[node].iter().copied().filter(|&it| writes(it)).collect();
        let is_latest = |&it: &usize| !writers.iter().any(|&later| self.follows(later, it));
        writers.iter().copied().filter(is_latest).collect()
    }

    pub fn place(&self, nodes: &[&Node]) -> Result<Vec<Placement>> {
        let writes = |index: usize| nodes[index].profile.writes();
        let rivals =
            |index| (0..nodes.len()).filter(move |&it| writes(it) && self.may_overlap(index, it));
        let (mut places, mut faults) = (vec![Placement::Shared; nodes.len()], Vec::new());
        for &index in &self.order {
            let Node { key, profile, isolation, .. } = nodes[index];
            let mut refuse = |cause: &str| {
                faults.push(format!("{key} ({}) {cause}", word(profile)));
                Placement::Worktree { of: key.clone() }
            };
            let has_rival = writes(index) && rivals(index).next().is_some();
            places[index] = match (profile, isolation, &self.latest_writers(index, writes)[..]) {
                (_, Some(Isolation::Readonly), _) if writes(index) => {
                    refuse("writes, so it cannot be readonly")
                }
                (Profile::Integrator, Some(Isolation::Worktree), _) => refuse("must be shared"),
                (Profile::Integrator, ..) => Placement::Shared,
                (_, _, &[writer]) => places[writer].clone(),
                (Profile::Scout | Profile::Synthesizer | Profile::CommentSicko, _, [_, _, ..]) => {
                    Placement::Shared
                }
                (_, _, [_, _, ..]) => {
                    refuse("follows several writers, so an integrator must come first")
                }
                (_, Some(Isolation::Shared), []) if has_rival => {
                    refuse("may run beside another writer, so it cannot be shared")
                }
                (_, _, []) if has_rival || *isolation == Some(Isolation::Worktree) => {
                    Placement::Worktree { of: key.clone() }
                }
                (_, _, []) => Placement::Shared,
            };
        }
        for index in (0..nodes.len()).filter(|&it| writes(it)) {
            if let Some(rival) = rivals(index).find(|&it| it > index && places[it] == places[index])
            {
                let (a, b) = (&nodes[index].key, &nodes[rival].key);
                faults.push(format!("{a} and {b} would write in the same checkout side by side"));
            }
        }
        require_none(&faults).map(|()| places)
    }
}
