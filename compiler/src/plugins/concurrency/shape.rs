//! Each role can tell where a block starts and ends.

use std::collections::HashSet;

use super::{LEFT_BY_ANOTHER, NO_OPENING, UNTOLD, is_repeated};
use crate::Protocol;
use crate::diagnostic::Diagnostic;
use crate::graph::{Graph, RegionId};
use crate::syntax::tree::RegionKind;

pub(super) fn check_openings(graph: &Graph, report: &mut Vec<Diagnostic>) {
    let mut openings = HashSet::new();
    for id in graph
        .region_ids()
        .filter(|region| is_repeated(graph, *region))
    {
        let (region, entry) = (&graph[id], &graph[graph[id].entry]);
        if entry.edges.is_empty() || !entry.forks.is_empty() || !entry.starts.is_empty() {
            report.push(Diagnostic::new(
                NO_OPENING,
                region.span,
                "this block does not open with a message",
            ));
        }
        if region.kind == Some(RegionKind::Anytime) && region.parent != Graph::BODY {
            let error = Diagnostic::new(
                NO_OPENING,
                region.span,
                "`anytime` cannot stand inside another block",
            );
            report.push(error.related(graph[region.parent].span, "it is inside this one"));
        }
        openings.extend(entry.edges.iter().map(|edge| (id, graph[*edge].letter)));
    }
    for edge in &graph.edges {
        let own = graph[edge.source].region;
        let is_first = edge.source == graph[own].entry;
        let mut around = graph.enclosing(own).skip(usize::from(is_first));
        let repeats = around.find(|region| openings.contains(&(*region, edge.letter)));
        let loops_back = is_repeated(graph, own) && edge.target == graph[own].entry;
        let message = match repeats {
            Some(_) => format!(
                "`{}()` starts a run, so it cannot come again inside one",
                graph[edge.letter].label
            ),
            None if loops_back => "after this message the run goes back to its first".to_owned(),
            None => continue,
        };
        let error = Diagnostic::new(NO_OPENING, edge.span, message);
        report.push(error.related(graph[repeats.unwrap_or(own)].span, "a run of this block"));
    }
}

pub(super) fn check_leaving(graph: &Graph, report: &mut Vec<Diagnostic>) {
    for node in &graph.nodes {
        for region in &node.starts {
            let Some(starter) = graph.starter(*region) else {
                continue;
            };
            let Some(edge) = node
                .edges
                .iter()
                .find(|edge| graph.letter(**edge).from != starter)
            else {
                continue;
            };
            let (starter, sender) = (
                graph.role_name(starter),
                graph.role_name(graph.letter(*edge).from),
            );
            let message = format!("{sender} cannot know that {starter} has started its last run");
            report.push(
                Diagnostic::new(LEFT_BY_ANOTHER, graph[*edge].span, message)
                    .related(graph[*region].span, format!("{starter} starts these runs"))
                    .help(format!(
                        "put `done() from {starter} to {sender};` after the block"
                    )),
            );
        }
    }
}

pub(super) fn check_told(protocol: &Protocol, report: &mut Vec<Diagnostic>) {
    let graph = &protocol.graph;
    let followed = graph.nodes.iter().filter(|node| {
        node.region != Graph::BODY || !node.edges.is_empty() || !node.starts.is_empty()
    });
    let awaited: HashSet<RegionId> = followed
        .flat_map(|node| node.forks.iter().copied())
        .collect();
    for (role, name) in protocol.roles() {
        let machine = protocol.machine(role);
        let entries = machine
            .states
            .iter()
            .flat_map(|state| &state.starts)
            .chain(&machine.anytime);
        for entry in entries.copied().collect::<std::collections::BTreeSet<_>>() {
            let state = &machine[entry];
            let Some(starter) = graph
                .starter(state.region)
                .filter(|starter| *starter != role)
            else {
                continue;
            };
            let send = state
                .transitions
                .iter()
                .find(|next| graph[next.letter].from == role);
            let inner = state.forks.iter().chain(&state.starts).next();
            let place = send
                .map(|send| graph[send.edges[0]].span)
                .or(inner.map(|inner| graph[machine[*inner].region].span));
            report.extend(place.map(|place| {
                Diagnostic::new(
                    UNTOLD,
                    place,
                    format!("{name} cannot know that a run has started"),
                )
                .related(
                    graph[state.region].span,
                    format!("{} starts these runs", graph.role_name(starter)),
                )
                .help(format!(
                    "send {name} a message before this, inside the block"
                ))
            }));
        }
        for state in machine
            .states
            .iter()
            .filter(|state| state.is_final && awaited.contains(&state.region))
        {
            let later = state
                .starts
                .iter()
                .flat_map(|entry| &machine[*entry].transitions);
            let receive = state
                .transitions
                .iter()
                .chain(later)
                .find(|next| graph[next.letter].to == role);
            report.extend(receive.map(|receive| {
                Diagnostic::new(
                    UNTOLD,
                    graph[receive.edges[0]].span,
                    format!("{name} cannot know that this branch has ended"),
                )
                .label(format!("{name} cannot know that this will not come"))
                .related(
                    graph[state.region].span,
                    "what follows this waits for the branch",
                )
                .help(format!(
                    "end the branch with a message to {name} on every path"
                ))
            }));
        }
    }
}
