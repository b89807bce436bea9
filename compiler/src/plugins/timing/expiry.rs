//! Lowers `expires after` to one clock and one lifetime, which all runs of a session share.
//!
//! The copies of a message may leave any time apart. So a role that announces the expiry to several
//! keeps another clock and lifetime for each peer, and two receivers note which was told first.

use std::collections::BTreeSet;

use sessc_ir::expr::Expr;
use sessc_ir::monitor::{Assignment, Bound, Clause, Comparison, RoleId, Slot, SlotId, SlotKind};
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
    let expires =
        |edge: EdgeId| (graph[edge].clauses().iter()).any(|it| it.get::<Expires>().is_some());
    let later_copies = (edges.iter()).filter(|it| graph[**it].receiver_index > 0 && expires(**it));
    let announcers = BTreeSet::from_iter(later_copies.map(|it| graph.letter(*it).from));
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
        let (clause, letter) = (protocol.sources.clause(span), graph.letter(edge));
        let general = bound(lowering, "", &clause);
        lowering.expiry.get_or_insert_with(|| general.0.clone());
        let (sender, receiver) = (letter.from, letter.to);
        let mut kept = vec![(receiver, general.clone())];
        kept.extend(
            values
                .flow
                .ends_statement(edge)
                .then_some((sender, general)),
        );
        let peers = graph.role_ids().filter(|peer| *peer != receiver);
        let pairs = peers.map(|peer| (receiver, peer));
        for (role, peer) in pairs.chain([(sender, receiver)]) {
            if announcers.contains(&role) {
                let paired = bound(
                    lowering,
                    &format!(" with {}", graph.role_name(peer)),
                    &clause,
                );
                let skew = lowering.skews.entry((role, peer)).or_default();
                skew.expiry.get_or_insert_with(|| paired.0.clone());
                kept.push((role, paired));
            }
        }
        for earlier in receivers(graph, edge).take(graph[edge].receiver_index) {
            let skews = &mut lowering.skews;
            skews.entry((receiver, earlier)).or_default().may_be_earlier = true;
            skews.entry((earlier, receiver)).or_default().may_be_later = true;
        }
        for (role, (Bound { clock, .. }, slot)) in kept {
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

/// An expiry, and the slot of its lifetime. Violations name the `clause` that first asks for it.
fn bound(lowering: &mut Lowering, suffix: &str, clause: &Clause) -> (Bound, SlotId) {
    let mut shared = |what: &str, kind| {
        let name = format!("the session's {what}{suffix}");
        lowering.slot(&name, || Slot {
            name: name.clone(),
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
    let (clock, lifetime) = (shared("age", clock), shared("lifetime", lifetime));
    let first = lowering.expiry.as_ref().map_or(clause, |it| &it.clause);
    let bound = Bound {
        clock,
        comparison: Comparison::Below,
        limit: Expr::Slot(lifetime),
        clause: first.clone(),
    };
    (bound, lifetime)
}

/// Of the whole statement, in the order of their copies.
fn receivers(graph: &Graph, edge: EdgeId) -> impl Iterator<Item = RoleId> {
    let (statement, roles) = (&graph[edge].syntax, &graph[graph[edge].scope].roles);
    (statement.to.iter()).filter_map(|to| roles.get(&to.text).copied())
}

/// A role that is not told of the expiry would wait on, and blame the others for their silence.
fn left_out(graph: &Graph, edge: EdgeId, span: Span) -> Option<Diagnostic> {
    let told = Vec::from_iter(receivers(graph, edge).chain([graph.letter(edge).from]));
    let role = graph.role_name(graph.role_ids().find(|role| !told.contains(role))?);
    let message = format!("{role} cannot know when the session expires");
    let error = Diagnostic::new(UNCLEAR_EXPIRY, span, message);
    Some(error.help(format!("add {role} to this message's receivers")))
}
