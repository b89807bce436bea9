//! Lowers `expires after` to one clock and one lifetime, which all runs of a session share.

use sessc_ir::expr::Expr;
use sessc_ir::monitor::{Assignment, Bound, Clause, Comparison, Slot, SlotId, SlotKind};
use sessc_ir::types::Type;
use sessc_ir::value::Value;

use super::codes::UNCLEAR_EXPIRY;
use super::syntax::Expires;
use crate::diagnostic::Diagnostic;
use crate::graph::{EdgeId, Graph};
use crate::plugin::{Analysis, Lowering};
use crate::plugins::refinements::Values;
use crate::source::Span;

pub(super) fn lower(
    protocol: &Analysis<'_>,
    values: &mut Values<'_>,
    lowering: &mut Lowering,
    report: &mut Vec<Diagnostic>,
) {
    let graph = protocol.graph;
    let mut edges = values.flow.edges();
    edges.sort_by_key(|edge| (graph[*edge].span.file, graph[*edge].span.start));
    for edge in edges {
        let clauses = graph[edge].clauses().iter();
        let mut clauses = clauses.filter_map(|clause| Some((clause.get()?, clause.span)));
        let Some((Expires(lifetime), span)) = clauses.next() else {
            continue;
        };
        if let Some((_, again)) = clauses.next() {
            let error = Diagnostic::new(UNCLEAR_EXPIRY, again, "this message expires twice");
            report.push(error.related(span, "first here"));
        }
        report.extend(left_out(graph, edge, span));
        let Some(lifetime) = values.read(edge, lifetime, &Type::Duration, lowering, report) else {
            continue;
        };
        let clause = protocol.sources.clause(span);
        let (clock, slot) = slots(lowering, &clause);
        let letter = graph.letter(edge);
        for role in [letter.from, letter.to] {
            // A receiver that cannot be sure of the lifetime holds nobody to one.
            let value = values.for_role(&lifetime, edge, role);
            let effects = lowering.at(edge, role);
            effects.resets.push(clock);
            effects.assignments.push(Assignment {
                slot,
                key: None,
                value: value.unwrap_or(Expr::Const(Value::Unknown)),
                clause: clause.clone(),
            });
        }
    }
}

/// The clock and the lifetime. Violations name the `clause` that first asks for them.
fn slots(lowering: &mut Lowering, clause: &Clause) -> (SlotId, SlotId) {
    let mut shared = |name: &str, kind| {
        lowering.slot(name, || Slot {
            name: name.to_owned(),
            shared: true,
            kind,
        })
    };
    let clock = SlotKind::Clock {
        restarts_on_retry: true,
    };
    let lifetime = SlotKind::Value {
        ty: Type::Duration,
        initial: Value::Unknown,
        limit: None,
    };
    let clock = shared("the session's age", clock);
    let lifetime = shared("the session's lifetime", lifetime);
    lowering.expiry.get_or_insert_with(|| Bound {
        clock,
        comparison: Comparison::Below,
        limit: Expr::Slot(lifetime),
        clause: clause.clone(),
    });
    (clock, lifetime)
}

/// A role that is not told of the expiry would wait on, and blame the others for their silence.
fn left_out(graph: &Graph, edge: EdgeId, span: Span) -> Option<Diagnostic> {
    let (statement, roles) = (&graph[edge].syntax, &graph[graph[edge].scope].roles);
    let receivers = statement.to.iter().filter_map(|to| roles.get(&to.text));
    let told: Vec<_> = receivers
        .copied()
        .chain([graph.letter(edge).from])
        .collect();
    let role = graph.role_name(graph.role_ids().find(|role| !told.contains(role))?);
    let message = format!("{role} cannot know when the session expires");
    let error = Diagnostic::new(UNCLEAR_EXPIRY, span, message);
    Some(error.help(format!("add {role} to this message's receivers")))
}
