//! An index of the graph's unbranched stretches. With it, projecting a role costs its own messages
//! and the graph's junctions, however long the stretches that it has no part in.

use std::collections::BTreeSet;

use sessc_ir::monitor::RoleId;

use crate::graph::{EdgeId, Graph, NodeId, RegionId};

pub(crate) struct Chains<'g> {
    pub graph: &'g Graph,
    /// The nodes that are not inside a chain.
    pub junctions: Vec<NodeId>,
    pub is_junction: Vec<bool>,
    /// For each edge, the junction at which its chain ends.
    ends: Vec<NodeId>,
    /// For each edge, its chain's first edge and how far along it lies.
    places: Vec<(EdgeId, u32)>,
    /// Each role's edges, in the order of `places`.
    by_role: Vec<Vec<EdgeId>>,
    /// The regions in which, or inside which, each role has a message.
    regions: Vec<BTreeSet<RegionId>>,
}

impl<'g> Chains<'g> {
    pub fn new(graph: &'g Graph) -> Self {
        let mut arrivals = vec![0_u32; graph.nodes.len()];
        graph
            .edges
            .iter()
            .for_each(|edge| arrivals[edge.target.index()] += 1);
        graph
            .regions
            .iter()
            .for_each(|region| arrivals[region.entry.index()] += 2);
        let is_junction = graph.nodes.iter().zip(arrivals).map(|(node, arrivals)| {
            let has_regions = !node.forks.is_empty() || !node.starts.is_empty();
            arrivals != 1 || node.edges.len() != 1 || node.is_final || has_regions
        });
        let is_junction: Vec<bool> = is_junction.collect();
        let junctions: Vec<NodeId> = graph
            .node_ids()
            .filter(|node| is_junction[node.index()])
            .collect();

        let mut ends = vec![NodeId(0); graph.edges.len()];
        let mut places = vec![(EdgeId(0), 0); graph.edges.len()];
        let mut by_role = vec![Vec::new(); graph.roles.len()];
        let mut regions = vec![BTreeSet::from([Graph::BODY]); graph.roles.len()];
        for first in graph
            .edge_ids()
            .filter(|edge| is_junction[graph[*edge].source.index()])
        {
            let onward = |edge: &EdgeId| {
                let target = graph[*edge].target;
                (!is_junction[target.index()]).then(|| graph[target].edges[0])
            };
            let chain: Vec<EdgeId> = std::iter::successors(Some(first), onward).collect();
            let end = graph[chain[chain.len() - 1]].target;
            for (position, edge) in chain.into_iter().enumerate() {
                (ends[edge.index()], places[edge.index()]) = (end, (first, position as u32));
                for role in [graph.letter(edge).from, graph.letter(edge).to] {
                    by_role[role.index()].push(edge);
                    let mut around = graph.enclosing(graph[end].region);
                    around.all(|region| regions[role.index()].insert(region));
                }
            }
        }
        Chains {
            graph,
            junctions,
            is_junction,
            ends,
            places,
            by_role,
            regions,
        }
    }

    pub fn edges_of(&self, role: RoleId) -> &[EdgeId] {
        &self.by_role[role.index()]
    }

    pub fn regions_of(&self, role: RoleId) -> &BTreeSet<RegionId> {
        &self.regions[role.index()]
    }

    /// The first node after `edge` that is a junction, or at which `role` has a message.
    pub fn next_stop(&self, edge: EdgeId, role: RoleId) -> NodeId {
        let place = self.places[edge.index()];
        let own = self.edges_of(role);
        let later = own.get(own.partition_point(|own| self.places[own.index()] <= place));
        match later.filter(|later| self.places[later.index()].0 == place.0) {
            Some(later) => self.graph[*later].source,
            None => self.ends[edge.index()],
        }
    }
}
