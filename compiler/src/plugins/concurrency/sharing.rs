//! No message belongs to two things that can be under way at once.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::{SHARED_MESSAGE, is_inside, is_repeated};
use crate::diagnostic::Diagnostic;
use crate::graph::{EdgeId, Graph, LetterId, NodeId, RegionId};
use crate::syntax::tree::RegionKind;

pub(super) fn check(graph: &Graph, report: &mut Vec<Diagnostic>) {
    // For each region, one edge for each letter in it or in the regions inside it.
    let mut letters: Vec<BTreeMap<LetterId, EdgeId>> = vec![BTreeMap::new(); graph.regions.len()];
    let mut occurrences = vec![Vec::new(); graph.letters.len()];
    for edge in graph.edge_ids() {
        occurrences[graph[edge].letter.index()].push(edge);
        for region in graph.enclosing(region_of(graph, edge)) {
            letters[region.index()]
                .entry(graph[edge].letter)
                .or_insert(edge);
        }
    }
    let mut holders: HashMap<RegionId, Vec<NodeId>> = HashMap::new();
    for node in graph.node_ids() {
        let mut taken = HashMap::new();
        for (letter, edge) in graph[node]
            .forks
            .iter()
            .flat_map(|branch| &letters[branch.index()])
        {
            if let Some(first) = taken.insert(letter, *edge) {
                report.push(shared(
                    graph,
                    *edge,
                    first,
                    "is in two branches that run side by side",
                ));
            }
        }
        inner_regions(graph, node).for_each(|region| holders.entry(region).or_default().push(node));
    }
    for region in graph
        .region_ids()
        .filter(|region| is_repeated(graph, *region))
    {
        let all = letters[region.index()]
            .keys()
            .flat_map(|letter| &occurrences[letter.index()]);
        let is_apart = |edge: &&EdgeId| {
            !graph
                .enclosing(region_of(graph, **edge))
                .any(|other| are_twins(graph, region, other))
        };
        let mut elsewhere = all.filter(is_apart).peekable();
        if elsewhere.peek().is_none() {
            continue;
        }
        let outermost = graph
            .enclosing(region)
            .take_while(|outer| *outer != Graph::BODY)
            .last()
            .unwrap_or(region);
        let later = match graph[outermost].kind {
            Some(RegionKind::Anytime) => graph.node_ids().collect(),
            _ => reachable(graph, holders.get(&outermost).cloned().unwrap_or_default()),
        };
        if let Some(edge) = elsewhere.find(|edge| later.contains(&graph[**edge].source)) {
            let inside = letters[region.index()][&graph[*edge].letter];
            report.push(shared(
                graph,
                *edge,
                inside,
                "may belong to a run that is still under way",
            ));
        }
    }
}

fn region_of(graph: &Graph, edge: EdgeId) -> RegionId {
    graph[graph[edge].source].region
}

fn inner_regions(graph: &Graph, node: NodeId) -> impl Iterator<Item = RegionId> {
    graph[node].forks.iter().chain(&graph[node].starts).copied()
}

/// One block, perhaps called twice in the same way. It does not matter which a run belongs to.
fn are_twins(graph: &Graph, one: RegionId, other: RegionId) -> bool {
    let scope = |region: RegionId| {
        graph[graph[region].entry]
            .edges
            .first()
            .map(|edge| graph[*edge].scope)
    };
    one == other
        || (graph[one].span == graph[other].span
            && scope(one) == scope(other)
            && !is_inside(graph, one, other))
}

fn reachable(graph: &Graph, mut todo: Vec<NodeId>) -> HashSet<NodeId> {
    let mut seen = HashSet::new();
    while let Some(node) = todo.pop() {
        if seen.insert(node) {
            todo.extend(graph[node].edges.iter().map(|edge| graph[*edge].target));
            todo.extend(inner_regions(graph, node).map(|region| graph[region].entry));
        }
    }
    seen
}

fn shared(graph: &Graph, edge: EdgeId, other: EdgeId, fault: &str) -> Diagnostic {
    let letter = graph.letter(edge);
    let (from, to) = (graph.role_name(letter.from), graph.role_name(letter.to));
    Diagnostic::new(
        SHARED_MESSAGE,
        graph[edge].span,
        format!("`{}()` from {from} to {to} {fault}", letter.label),
    )
    .related(
        graph[other].span,
        format!("{to} cannot tell it from this one"),
    )
    .help("give the two messages different labels")
}
