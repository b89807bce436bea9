//! Lowers `after runs`.

use std::collections::BTreeSet;

use sessc_ir::monitor::RoleId;

use super::{AfterRuns, NOTHING_TO_AWAIT};
use crate::diagnostic::Diagnostic;
use crate::graph::Graph;
use crate::plugin::Lowering;
use crate::syntax::tree::RegionKind;

/// Who has a part in the runs that one region starts.
#[derive(Clone, Default)]
struct Runs {
    starters: BTreeSet<RoleId>,
    roles: BTreeSet<RoleId>,
}

pub(super) fn lower(graph: &Graph, lowering: &mut Lowering, report: &mut Vec<Diagnostic>) {
    let mut started_by = vec![Runs::default(); graph.regions.len()];
    for edge in &graph.edges {
        let around = graph.enclosing(graph[edge.source].region);
        for region in around.filter(|region| graph[*region].kind == Some(RegionKind::Runs)) {
            let runs = &mut started_by[graph[region].parent.index()];
            runs.starters.extend(graph.starter(region));
            runs.roles
                .extend([graph[edge.letter].from, graph[edge.letter].to]);
        }
    }
    for edge in graph.edge_ids() {
        let mut clauses = graph[edge].clauses().iter();
        let Some(clause) = clauses.find(|clause| clause.get::<AfterRuns>().is_some()) else {
            continue;
        };
        let (letter, runs) = (
            graph.letter(edge),
            &started_by[graph[graph[edge].source].region.index()],
        );
        if !runs.starters.contains(&letter.from) {
            let message = format!(
                "{} starts no runs in this block",
                graph.role_name(letter.from)
            );
            report.push(Diagnostic::new(NOTHING_TO_AWAIT, clause.span, message));
            continue;
        }
        lowering.at(edge, letter.from).awaits_runs = true;
        // With a third role or a second starter, the receiver may see a run that the sender's
        // part in is over, or has not begun.
        if runs.starters.len() == 1 && runs.roles.iter().all(|role| letter.involves(*role)) {
            lowering.at(edge, letter.to).awaits_runs = true;
        }
    }
}

/// In a local protocol the role itself waits for its runs, whoever sends the message.
pub(super) fn lower_local(graph: &Graph, role: RoleId, lowering: &mut Lowering) {
    for edge in graph.edge_ids() {
        if (graph[edge].clauses().iter()).any(|clause| clause.get::<AfterRuns>().is_some()) {
            lowering.at(edge, role).awaits_runs = true;
        }
    }
}
