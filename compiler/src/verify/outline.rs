//! Whether a global protocol can always come to its end.

use std::collections::HashSet;

use super::{Delivery, System};
use crate::graph::{EdgeId, Graph};

/// A protocol's graph without its messages.
#[derive(Clone, Debug)]
pub struct Outline {
    /// For each node, how many edges leave it. None if it is final.
    branches: Vec<Option<usize>>,
    /// For each node, the edges that lead to it, and their sources.
    into: Vec<Vec<(EdgeId, usize)>>,
}

impl Outline {
    pub fn of(graph: &Graph) -> Outline {
        let mut into = vec![Vec::new(); graph.nodes.len()];
        for id in graph.edge_ids() {
            into[graph[id].target.index()].push((id, graph[id].source.index()));
        }
        let branches =
            (graph.nodes.iter()).map(|node| (!node.is_final).then_some(node.edges.len()));
        let branches = branches.collect();
        Outline { branches, into }
    }

    /// A node leads to the end if an edge that is sure to be open does, or if all of its edges do.
    fn can_always_end(&self, may_be_shut: &HashSet<EdgeId>) -> bool {
        let mut left = self.branches.clone();
        let mut pending = Vec::from_iter((0..left.len()).filter(|node| left[*node].is_none()));
        while let Some(node) = pending.pop() {
            for (edge, source) in &self.into[node] {
                if let Some(count) = left[*source] {
                    left[*source] = (count > 1 && may_be_shut.contains(edge)).then(|| count - 1);
                    pending.extend(left[*source].is_none().then_some(*source));
                }
            }
        }
        left.iter().all(Option::is_none)
    }
}

impl System {
    /// Whether checking its global protocol has shown that its order is safe, with any number of
    /// runs. That takes ordered delivery, and a protocol that can always come to its end.
    pub(super) fn is_safe_by_check(&self) -> bool {
        let doubtful = self.edges().filter(|edge| edge.is_send && edge.may_be_shut);
        let doubtful = doubtful.flat_map(|edge| &edge.origins).copied().collect();
        self.delivery == Delivery::Ordered
            && (self.outline.as_ref()).is_some_and(|it| it.can_always_end(&doubtful))
    }
}
