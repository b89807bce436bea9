//! The graph as one role sees it: others' messages are silent, and what silence cannot separate is
//! one node.

use std::collections::HashMap;

use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};
use sessc_ir::monitor::RoleId;

use super::Chains;
use crate::graph::{EdgeId, Graph, NodeId, RegionId};

pub(crate) struct View<'g> {
    pub graph: &'g Graph,
    pub role: RoleId,
    /// The silent edges among these form no cycle.
    pub nodes: Vec<ViewNode>,
    /// The first node of each region that the role has a part in, the body first.
    pub entries: Vec<(RegionId, usize)>,
}

#[derive(Default)]
pub(crate) struct ViewNode {
    /// The role's own edges, each with the node that it leads to.
    pub visible: Vec<(EdgeId, usize)>,
    pub silent: Vec<usize>,
    /// The region has ended, or the role itself may end it.
    pub is_final: bool,
    pub starts: Vec<RegionId>,
    /// Branches that the role has a part in, and the node after them. Such a node has nothing else.
    pub gate: Option<(Vec<RegionId>, usize)>,
    /// A node of the graph on a cycle that the role has no part in.
    pub silent_cycle: Option<NodeId>,
}

impl<'g> View<'g> {
    pub fn new(chains: &Chains<'g>, role: RoleId) -> Self {
        let graph = chains.graph;
        let inner = chains.edges_of(role).iter().map(|edge| graph[*edge].source);
        let inner = inner.filter(|node| !chains.is_junction[node.index()]);
        let mut origins: Vec<NodeId> = chains.junctions.iter().copied().chain(inner).collect();
        let positions: HashMap<NodeId, usize> = origins.iter().copied().zip(0..).collect();
        let regions = chains.regions_of(role);
        let own = |all: &[RegionId]| -> Vec<RegionId> {
            all.iter()
                .copied()
                .filter(|region| regions.contains(region))
                .collect()
        };

        let mut nodes = Vec::new();
        nodes.resize_with(origins.len(), ViewNode::default);
        for position in 0..positions.len() {
            let id = origins[position];
            let mut add = |nodes: &mut Vec<ViewNode>, node| {
                nodes.push(node);
                origins.push(id);
                nodes.len() - 1
            };
            let mut node = ViewNode {
                starts: own(&graph[id].starts),
                ..ViewNode::default()
            };
            for edge in &graph[id].edges {
                let target = positions[&chains.next_stop(*edge, role)];
                match graph.letter(*edge).involves(role) {
                    true => node.visible.push((*edge, target)),
                    false => node.silent.push(target),
                }
            }
            node.is_final = graph[id].is_final;
            // To the others, a sender's decision to stop is one more silent step.
            if node.is_final && graph.sender(id).is_some_and(|sender| sender != role) {
                node.is_final = false;
                node.silent.push(add(
                    &mut nodes,
                    ViewNode {
                        is_final: true,
                        ..ViewNode::default()
                    },
                ));
            }
            let forks = own(&graph[id].forks);
            if !forks.is_empty() {
                node = ViewNode {
                    gate: Some((forks, add(&mut nodes, node))),
                    ..ViewNode::default()
                };
            }
            nodes[position] = node;
        }

        let (nodes, renamed) = contract(nodes, &origins);
        let entry = |region: &RegionId| (*region, renamed[positions[&graph[*region].entry]]);
        View {
            graph,
            role,
            nodes,
            entries: regions.iter().map(entry).collect(),
        }
    }
}

/// Makes one node of each silent cycle, and drops the nodes that only lead silently to one other.
/// Gives the new nodes, and the new position of each old one.
fn contract(mut old: Vec<ViewNode>, origins: &[NodeId]) -> (Vec<ViewNode>, Vec<usize>) {
    let mut silence = DiGraph::<(), ()>::with_capacity(old.len(), old.len());
    let ids: Vec<NodeIndex> = old.iter().map(|_| silence.add_node(())).collect();
    for (from, node) in old.iter().enumerate() {
        silence.extend_with_edges(node.silent.iter().map(|to| (ids[from], ids[*to])));
    }
    let mut nodes: Vec<ViewNode> = Vec::new();
    let mut renamed = vec![0; old.len()];
    // A component comes after those that it leads to.
    for component in kosaraju_scc(&silence) {
        let position = nodes.len();
        component
            .iter()
            .for_each(|member| renamed[member.index()] = position);
        let mut merged = ViewNode::default();
        for member in &component {
            let node = std::mem::take(&mut old[member.index()]);
            merged.visible.extend(node.visible);
            merged.starts.extend(node.starts);
            merged.is_final |= node.is_final;
            merged.gate = merged.gate.or(node.gate);
            merged
                .silent
                .extend(node.silent.iter().map(|to| renamed[*to]));
        }
        merged.silent.sort_unstable();
        merged.silent.dedup();
        if merged.silent.pop_if(|last| *last == position).is_some() {
            merged.silent_cycle = component.iter().map(|member| origins[member.index()]).min();
        }
        let is_bare = merged.visible.is_empty() && merged.starts.is_empty() && !merged.is_final;
        match merged.silent[..] {
            [only] if is_bare && merged.silent_cycle.is_none() => {
                renamed[component[0].index()] = only
            }
            _ => nodes.push(merged),
        }
    }
    for node in &mut nodes {
        let targets = node.visible.iter_mut().map(|(_, to)| to);
        for to in targets.chain(node.gate.as_mut().map(|(_, past)| past)) {
            *to = renamed[*to];
        }
    }
    (nodes, renamed)
}
