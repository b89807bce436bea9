//! Strands share queues, so one strand's early message can hold up another's.
//!
//! A held-up queue waits for the queues of whatever comes before its first message. A deadlock
//! needs a cycle of such waits that is not all in one strand. The check finds every such cycle,
//! and some that no run can bring about.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use petgraph::algo::kosaraju_scc;
use petgraph::graph::DiGraph;
use sessc_ir::monitor::RoleId;

use super::{BLOCKING, is_inside, is_repeated};
use crate::Protocol;
use crate::diagnostic::Diagnostic;
use crate::graph::{EdgeId, Graph, LetterId, NodeId, RegionId};
use crate::progress::{self, Progress};

type Queue = (RoleId, RoleId);

fn queue(graph: &Graph, edge: EdgeId) -> Queue {
    (graph.letter(edge).from, graph.letter(edge).to)
}

fn in_run(graph: &Graph, region: RegionId) -> bool {
    graph
        .enclosing(region)
        .any(|outer| is_repeated(graph, outer))
}

pub(super) fn check(protocol: &Protocol) -> Result<(), Diagnostic> {
    let graph = &protocol.graph;
    let holdups = holdups(protocol)?;
    if holdups.len() < 2 {
        return Ok(());
    }
    let history = History::new(graph);
    let mut waits = DiGraph::<(), ()>::new();
    let nodes: BTreeMap<Queue, _> = holdups
        .keys()
        .map(|queue| (*queue, waits.add_node(())))
        .collect();
    for (held, edges) in &holdups {
        let awaited = history.queues_before(edges.iter().map(|edge| graph[*edge].source).collect());
        waits.extend_with_edges(
            awaited
                .iter()
                .filter_map(|queue| Some((nodes[held], *nodes.get(queue)?))),
        );
    }
    let holdups: Vec<&BTreeSet<EdgeId>> = holdups.values().collect();
    for cycle in kosaraju_scc(&waits)
        .into_iter()
        .filter(|cycle| cycle.len() > 1)
    {
        let edges: BTreeSet<EdgeId> = cycle
            .iter()
            .flat_map(|node| holdups[node.index()])
            .copied()
            .collect();
        let region = |edge: &EdgeId| graph[graph[*edge].source].region;
        let mut pairs = edges
            .iter()
            .flat_map(|one| edges.iter().map(move |other| (one, other)));
        let found = pairs.find(|(one, other)| {
            queue(graph, **one) != queue(graph, **other)
                && (region(one) != region(other) || in_run(graph, region(one)))
        });
        if let Some((one, other)) = found {
            let name = |edge: &EdgeId| format!("`{}()`", graph.letter(*edge).label);
            let message = format!(
                "{} and {} can both come early, and each hold up what the other waits for",
                name(one),
                name(other)
            );
            let holds = |edge: &EdgeId| {
                format!(
                    "this can hold up the queue from {}",
                    graph.role_name(graph.letter(*edge).from)
                )
            };
            return Err(Diagnostic::new(BLOCKING, graph[*one].span, message)
                .label(holds(one))
                .related(graph[*other].span, holds(other)));
        }
    }
    Ok(())
}

/// The messages that can wait at the front of each queue with another strand's behind them.
fn holdups(protocol: &Protocol) -> Result<BTreeMap<Queue, BTreeSet<EdgeId>>, Diagnostic> {
    let graph = &protocol.graph;
    let mut occurrences: HashMap<LetterId, Vec<EdgeId>> = HashMap::new();
    let mut users: HashMap<Queue, BTreeSet<RegionId>> = HashMap::new();
    for edge in graph.edge_ids() {
        occurrences
            .entry(graph[edge].letter)
            .or_default()
            .push(edge);
        users
            .entry(queue(graph, edge))
            .or_default()
            .insert(graph[graph[edge].source].region);
    }
    let shared = users
        .iter()
        .filter(|(_, regions)| regions.last() != Some(&Graph::BODY));
    let receivers: BTreeSet<RoleId> = shared.map(|((_, to), _)| *to).collect();
    let mut holdups: BTreeMap<Queue, BTreeSet<EdgeId>> = BTreeMap::new();
    for role in receivers {
        let states = protocol
            .machine(role)
            .states
            .iter()
            .zip(protocol.early_messages(role)?);
        // A role that is due to send is held up by nobody.
        let waiting = states.filter(|(state, _)| {
            state
                .transitions
                .iter()
                .any(|next| graph[next.letter].to == role)
        });
        let early: HashSet<(RegionId, LetterId)> = waiting
            .flat_map(|(state, early)| {
                early
                    .waiting
                    .into_iter()
                    .map(|letter| (state.region, letter))
            })
            .collect();
        for (at, letter) in early {
            for edge in &occurrences[&letter] {
                let own = graph[graph[*edge].source].region;
                if users[&queue(graph, *edge)]
                    .iter()
                    .any(|other| can_be_held_up(graph, *other, own, at))
                {
                    holdups
                        .entry(queue(graph, *edge))
                        .or_default()
                        .insert(*edge);
                }
            }
        }
    }
    Ok(holdups)
}

/// Whether `other` may need a message that is behind one of `own`, which waits for a strand in `at`.
fn can_be_held_up(graph: &Graph, other: RegionId, own: RegionId, at: RegionId) -> bool {
    if other == own {
        return in_run(graph, at);
    }
    let are_side_by_side = !is_inside(graph, own, other) && !is_inside(graph, other, own);
    are_side_by_side || in_run(graph, other) || in_run(graph, at)
}

/// The graph backwards, through the starts and ends of regions.
struct History<'g> {
    graph: &'g Graph,
    earlier: Vec<Vec<(NodeId, Option<EdgeId>)>>,
}

impl<'g> History<'g> {
    fn new(graph: &'g Graph) -> Self {
        let mut earlier = vec![Vec::new(); graph.nodes.len()];
        let mut ends = vec![Vec::new(); graph.regions.len()];
        for node in graph.node_ids().filter(|node| graph[*node].is_final) {
            ends[graph[node].region.index()].push((node, None));
        }
        for edge in graph.edge_ids() {
            earlier[graph[edge].target.index()].push((graph[edge].source, Some(edge)));
        }
        let arrivals = earlier.clone();
        for node in graph.node_ids() {
            for branch in &graph[node].forks {
                earlier[graph[*branch].entry.index()].extend(&arrivals[node.index()]);
                earlier[node.index()].extend(&ends[branch.index()]);
            }
            for run in &graph[node].starts {
                earlier[graph[*run].entry.index()].push((node, None));
            }
        }
        History { graph, earlier }
    }

    fn queues_before(&self, mut todo: Vec<NodeId>) -> BTreeSet<Queue> {
        let (mut queues, mut seen) = (BTreeSet::new(), HashSet::new());
        while let Some(node) = todo.pop() {
            progress::report(Progress::Working);
            for (from, edge) in &self.earlier[node.index()] {
                queues.extend(edge.map(|edge| queue(self.graph, edge)));
                todo.extend(seen.insert(*from).then_some(*from));
            }
        }
        queues
    }
}
