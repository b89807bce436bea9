//! Where a message of a global protocol can be sent ahead of those that are written before it.
//!
//! A role waits only for its own messages. So it does not notice that others are stuck, or go round
//! a loop, unless a chain of messages leads from them to it.

use std::collections::BTreeSet;

use sessc_ir::monitor::RoleId;

use super::regions::{Regions, is_run};
use crate::graph::{EdgeId, Graph, Letter, NodeId, RegionId};
use crate::plugins::responses::catalogue::Side;
use crate::progress::{self, Progress};

/// The roles of which each holds up all the goals ahead, if it stops. `None` if there is no goal ahead.
type Blockers = Option<BTreeSet<RoleId>>;

struct Analysis<'a> {
    graph: &'a Graph,
    regions: &'a Regions,
    goal: &'a dyn Fn(EdgeId) -> Option<Side>,
    /// The regions that have a goal in them, at any depth.
    with_goals: BTreeSet<RegionId>,
    /// By node, once its branches have ended.
    blockers: Vec<Blockers>,
}

/// By node, whether a goal can happen while the role whose turn it is there has not sent. `goal`
/// says of each edge whether its sending is one, or its receipt.
pub fn overtaken(
    graph: &Graph,
    regions: &Regions,
    goal: &dyn Fn(EdgeId) -> Option<Side>,
) -> Vec<bool> {
    let goals = graph.edge_ids().filter(|edge| goal(*edge).is_some());
    let around = goals.flat_map(|edge| graph.enclosing(graph[graph[edge].source].region));
    let mut analysis = Analysis {
        graph,
        regions,
        goal,
        with_goals: around.collect(),
        blockers: vec![None; graph.nodes.len()],
    };
    analysis.settle();
    let each = graph.node_ids().zip(analysis.blockers);
    each.map(|(node, blockers)| {
        (graph.sender(node).zip(blockers)).is_some_and(|(sender, all)| !all.contains(&sender))
    })
    .collect()
}

fn common(all: impl Iterator<Item = Blockers>) -> Blockers {
    all.flatten().reduce(|a, b| &a & &b)
}

impl Analysis<'_> {
    fn settle(&mut self) {
        let graph = self.graph;
        // Those that lead to each node. A node that forks stands for the entries of its branches too.
        let mut sources = vec![Vec::new(); graph.nodes.len()];
        for node in graph.node_ids() {
            let mut next = Vec::from_iter(self.next_nodes(node));
            (self.joins(node)).for_each(|join| sources[join.index()].push(node));
            while let Some(arrival) = next.pop() {
                sources[arrival.index()].push(node);
                next.extend(graph[arrival].forks.iter().map(|it| graph[*it].entry));
            }
        }
        let mut pending = BTreeSet::from_iter(graph.node_ids());
        while let Some(node) = pending.pop_last() {
            progress::report(Progress::Working);
            let edges = graph[node].edges.iter().map(|edge| self.before(*edge));
            let runs = (graph[node].starts.iter()).map(|run| self.on_arrival(graph[*run].entry));
            let joins = (self.joins(node)).map(|it| self.blockers[it.index()].clone());
            let blockers = common(edges.chain(runs).chain(joins));
            if blockers != self.blockers[node.index()] {
                self.blockers[node.index()] = blockers;
                pending.extend(&sources[node.index()]);
            }
        }
    }

    fn next_nodes(&self, node: NodeId) -> impl Iterator<Item = NodeId> {
        let graph = self.graph;
        let targets = graph[node].edges.iter().map(|edge| graph[*edge].target);
        targets.chain(graph[node].starts.iter().map(|run| graph[*run].entry))
    }

    /// Where the protocol goes on if a branch ends at `node`.
    fn joins(&self, node: NodeId) -> impl Iterator<Item = NodeId> {
        let region = self.graph[node].region;
        let ends_branch = self.graph[node].is_final && !is_run(self.graph, region);
        let origins = self.regions.origins[region.index()].iter();
        origins.copied().filter(move |_| ends_branch)
    }

    fn before(&self, edge: EdgeId) -> Blockers {
        let Letter { from, to, .. } = *self.graph.letter(edge);
        let mut later = self.on_arrival(self.graph[edge].target);
        if let Some(roles) = later.as_mut().filter(|roles| roles.contains(&to)) {
            roles.insert(from);
        }
        let own = (self.goal)(edge).map(|side| match side {
            Side::Sent => BTreeSet::from([from]),
            Side::Received => BTreeSet::from([from, to]),
        });
        common([own, later].into_iter())
    }

    fn on_arrival(&self, node: NodeId) -> Blockers {
        let branches = &self.graph[node].forks;
        let each = (branches.iter()).map(|branch| self.on_arrival(self.graph[*branch].entry));
        if branches.is_empty() {
            self.blockers[node.index()].clone()
        } else if branches.iter().any(|it| self.with_goals.contains(it)) {
            common(each)
        } else {
            // Every way to a goal leads through all the branches.
            each.reduce(|a, b| Some(&a? | &b?)).flatten()
        }
    }
}
