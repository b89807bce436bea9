//! A loop with no way out passes any deadline on a clock that it never resets. Zones cannot show
//! that, since they let the loop go round for ever in no time.

use std::collections::{BTreeSet, HashMap};

use petgraph::algo::{kosaraju_scc, toposort};
use petgraph::graph::DiGraph;
use sessc_ir::monitor::{Comparison, RoleId, SlotId};

use super::automata::bounds;
use crate::Protocol;
use crate::graph::{EdgeId, NodeId};

/// For each such loop and clock, the first message with a deadline, and the clock.
pub(super) fn doomed(protocol: &Protocol) -> Vec<(EdgeId, SlotId)> {
    let graph = &protocol.graph;
    let ends = |edge: EdgeId| (graph[edge].source.0, graph[edge].target.0);
    let deadlines = |edge: EdgeId| {
        let all = bounds(protocol, edge).iter();
        all.filter(|bound| matches!(bound.comparison, Comparison::Below | Comparison::AtMost))
            .map(move |bound| (graph.letter(edge).from, bound.clock))
    };
    let resets = |edge: &EdgeId, (role, clock): (RoleId, SlotId)| {
        (protocol.lowering.effects(*edge, role))
            .is_some_and(|effects| effects.resets.contains(&clock))
    };
    let mut doomed = Vec::new();
    for component in kosaraju_scc(&DiGraph::<(), ()>::from_edges(graph.edge_ids().map(ends))) {
        let nodes: HashMap<NodeId, u32> = component
            .iter()
            .map(|node| NodeId(node.index() as u32))
            .zip(0..)
            .collect();
        let edges: BTreeSet<EdgeId> = nodes
            .keys()
            .flat_map(|node| &graph[*node].edges)
            .copied()
            .collect();
        let can_leave = nodes
            .keys()
            .any(|node| graph[*node].is_final || !graph[*node].forks.is_empty())
            || edges
                .iter()
                .any(|edge| !nodes.contains_key(&graph[*edge].target));
        if can_leave {
            continue;
        }
        for clock in BTreeSet::from_iter(edges.iter().flat_map(|edge| deadlines(*edge))) {
            if edges.iter().any(|edge| resets(edge, clock)) {
                continue;
            }
            let (bound, free): (Vec<_>, Vec<_>) = edges
                .iter()
                .partition(|edge| deadlines(**edge).any(|c| c == clock));
            let inside = |edge: EdgeId| (nodes[&graph[edge].source], nodes[&graph[edge].target]);
            let free = DiGraph::<(), ()>::from_edges(free.into_iter().map(inside));
            doomed.extend(toposort(&free, None).is_ok().then(|| (bound[0], clock.1)));
        }
    }
    doomed
}
