//! Checks the graph of `do` calls.

use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};

use super::{Definition, DefinitionId, NOT_A_TAIL_CALL};
use crate::diagnostic::Diagnostic;
use crate::source::Span;

pub(super) struct Call {
    pub caller: DefinitionId,
    pub callee: DefinitionId,
    pub is_tail: bool,
    pub span: Span,
}

/// Refuses recursion that needs a stack, and marks the callers of unsound protocols as unsound.
pub(super) fn check(
    definitions: &mut [Definition<'_>],
    calls: &[Call],
    report: &mut Vec<Diagnostic>,
) {
    let mut graph = DiGraph::<(), ()>::new();
    let nodes: Vec<NodeIndex> = definitions.iter().map(|_| graph.add_node(())).collect();
    graph.extend_with_edges(
        calls
            .iter()
            .map(|call| (nodes[call.caller], nodes[call.callee])),
    );
    let callees_first = kosaraju_scc(&graph);
    let mut group_of = vec![0; definitions.len()];
    for (index, group) in callees_first.iter().enumerate() {
        group.iter().for_each(|node| group_of[node.index()] = index);
    }
    for call in calls {
        if !call.is_tail && group_of[call.caller] == group_of[call.callee] {
            let caller = &mut definitions[call.caller];
            caller.is_sound = false;
            let message = format!(
                "this call leads back to `{}`, which has more to do after it",
                caller.syntax.name
            );
            let error = Diagnostic::new(NOT_A_TAIL_CALL, call.span, message);
            report.push(error.help("make the call the last statement on its path"));
        }
    }
    for group in &callees_first {
        let mut needed = group
            .iter()
            .flat_map(|node| graph.neighbors(*node).chain([*node]));
        let is_sound = needed.all(|node| definitions[node.index()].is_sound);
        group
            .iter()
            .for_each(|node| definitions[node.index()].is_sound = is_sound);
    }
}
