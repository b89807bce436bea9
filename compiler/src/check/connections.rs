//! Roles talk only while they are connected.

use std::collections::{BTreeSet, HashSet};

use sessc_ir::monitor::RoleId;

use super::{ENOUGH_ERRORS, NOT_CONNECTED};
use crate::diagnostic::Diagnostic;
use crate::graph::{Disconnect, Edge, Graph, MarkId, RegionId};
use crate::source::Span;
use crate::syntax::tree::{MessageKind, RegionKind};

type Pair = [RoleId; 2];
/// Where a pair's connection is not as it must be, and what is done there.
type Misuse = (Span, &'static str);

fn pair(one: RoleId, other: RoleId) -> Pair {
    [one.min(other), one.max(other)]
}

fn connects(edge: &Edge) -> bool {
    edge.syntax.kind == MessageKind::Connect
}

pub(crate) fn connections(graph: &Graph, is_explicit: bool) -> Vec<Diagnostic> {
    let edges = graph
        .edges
        .iter()
        .filter(|edge| is_explicit || connects(edge));
    let talking = edges.map(|edge| pair(graph[edge.letter].from, graph[edge.letter].to));
    let parting = graph
        .marks
        .iter()
        .filter_map(|mark| mark.extension.get::<Disconnect>());
    let pairs: BTreeSet<Pair> = talking
        .chain(parting.map(|roles| pair(roles.0, roles.1)))
        .collect();
    let errors = pairs.into_iter().filter_map(|roles| {
        let (span, fault) = follow(graph, roles, !is_explicit).err()?;
        let [one, other] = roles.map(|role| graph.role_name(role));
        Some(Diagnostic::new(
            NOT_CONNECTED,
            span,
            format!("on some run, {one} and {other} {fault}"),
        ))
    });
    errors.take(ENOUGH_ERRORS).collect()
}

fn follow(graph: &Graph, roles: Pair, at_first: bool) -> Result<(), Misuse> {
    let pass =
        |marks: &[MarkId], connected: bool| {
            marks.iter().map(|mark| &graph[*mark].extension).try_fold(
                connected,
                |connected, mark| match mark
                    .get::<Disconnect>()
                    .filter(|parted| pair(parted.0, parted.1) == roles)
                {
                    Some(_) if !connected => Err((mark.span, "disconnect here with no connection")),
                    found => Ok(connected && found.is_none()),
                },
            )
        };
    let enter = |region: RegionId, connected| {
        Ok((
            graph[region].entry,
            pass(&graph[region].opening, connected)?,
        ))
    };
    let roots = graph
        .region_ids()
        .filter(|region| matches!(graph[*region].kind, None | Some(RegionKind::Anytime)));
    let mut todo = roots
        .map(|region| enter(region, at_first))
        .collect::<Result<Vec<_>, Misuse>>()?;
    let mut seen = HashSet::new();
    while let Some((node, connected)) = todo.pop() {
        if !seen.insert((node, connected)) {
            continue;
        }
        for region in graph[node].forks.iter().chain(&graph[node].starts) {
            todo.push(enter(*region, connected)?);
        }
        for edge in graph[node].edges.iter().map(|edge| &graph[*edge]) {
            let connected = pass(&edge.before, connected)?;
            let is_theirs = pair(graph[edge.letter].from, graph[edge.letter].to) == roles;
            match (is_theirs, connects(edge), connected) {
                (true, true, true) => return Err((edge.span, "are already connected here")),
                (true, false, false) => return Err((edge.span, "are not connected here")),
                _ => todo.push((edge.target, pass(&edge.after, connected || is_theirs)?)),
            }
        }
    }
    Ok(())
}
