//! How a protocol can come to a stop while something is owed.

use sessc_ir::expr::{Expr, Function, Operator, Relation};
use sessc_ir::types::Type;

use super::{Builder, Debt, Key, Schedule, has_clause};
use crate::graph::{EdgeId, Graph, NodeId, RegionId};
use crate::plugins::concurrency::AfterRuns;
use crate::plugins::responses::catalogue::MessageId;
use crate::plugins::responses::program::{Cause, Offer, Place, Stall, is_run};
use crate::plugins::timing::syntax::When;
use crate::verify::assumptions::may_overflow;

/// Whether computing `value` can fail other than by overflow.
fn can_fail(value: &Expr, ty: &Type) -> bool {
    let mut found = false;
    value.walk(&mut |part| {
        found |= match part {
            Expr::Arithmetic(Operator::Add | Operator::Multiply, ..) => false,
            Expr::Arithmetic(Operator::Subtract, ..) => *ty != Type::Double,
            Expr::Call(function, _) => {
                !matches!(function, Function::Size | Function::Min | Function::Max)
            }
            _ => matches!(
                part,
                Expr::Arithmetic(..) | Expr::Index(..) | Expr::Read(..)
            ),
        }
    });
    found
}

impl Builder<'_> {
    fn offer(&mut self, edge: EdgeId) -> Offer {
        let change = &self.source.changes.edges[edge.index()];
        let mut guards = change.guards.clone();
        for (slot, value) in &change.sets {
            let (ty, is_copy) = (
                &self.program.variables[slot.index()].ty,
                matches!(value, Expr::Input(_)),
            );
            if matches!(ty, Type::List(_) | Type::Map(..)) {
                // A variable has a limit of its own, which a field may pass.
                let is_variable = self.source.changes.slots[slot.index()].shared;
                self.reliance.has_collections |= is_variable || !is_copy;
            } else if can_fail(value, ty) {
                guards.push(Expr::Compare(
                    Relation::Equal,
                    value.clone().into(),
                    value.clone().into(),
                ));
            }
        }
        self.reliance.has_sums |= change
            .guards
            .iter()
            .chain(change.sets.values())
            .any(may_overflow);
        self.reliance.has_clocks |= has_clause::<When>(self.graph, edge);
        Offer {
            fields: self.graph[edge].fields.clone(),
            guard: Expr::And(guards),
        }
    }

    pub(super) fn stand(&mut self, key: &Key, id: NodeId, place: &mut Place) {
        let (graph, node) = (self.graph, &self.graph[id]);
        let offers = Vec::from_iter(
            node.edges
                .iter()
                .map(|edge| (self.source.messages[edge.index()], self.offer(*edge))),
        );
        let is_fair = |(message, _): &&(MessageId, Offer)| self.promise.fair.contains(message);
        place.fair = offers.iter().filter(is_fair).cloned().collect();

        let awaits_runs = node
            .edges
            .iter()
            .any(|edge| has_clause::<AfterRuns>(graph, *edge));
        if self.schedule == Schedule::Any
            && (awaits_runs || node.is_final && node.region != Graph::BODY)
        {
            // The runs that a branch or a run has started outlive it, and count too.
            let is_own = |run: &RegionId| {
                let mut around = graph.enclosing(graph[*run].parent);
                is_run(graph, *run) && around.any(|outer| outer == node.region)
            };
            self.must_end.extend(graph.region_ids().filter(is_own));
        }
        let is_waiting = graph.sender(id).is_some()
            && self
                .source
                .at
                .is_some_and(|at| graph.sender(id) != Some(at));
        let awaited = Vec::from_iter(offers.iter().map(|(message, _)| *message));
        let (cause, unless) = match (node.is_final, &self.waits) {
            (true, _) if node.region == Graph::BODY => (Cause::Ends, Vec::new()),
            (true, _) if is_run(graph, node.region) && key.debt != Debt::End(node.region) => {
                (Cause::RunEnds, Vec::new())
            }
            (true, _) => return,
            _ if key.may_expire && graph.enclosing(node.region).all(|it| !is_run(graph, it)) => {
                (Cause::Expires, Vec::new())
            }
            (_, Some(waits)) if is_waiting => {
                if waits.end(&key.due, &awaited, &mut self.reliance) {
                    let is_open =
                        |id: &MessageId| waits.catalogue.is_open(&waits.catalogue[*id].from);
                    let mut guarded = offers.iter().filter(|(_, offer)| !offer.is_unguarded());
                    self.reliance.has_open_guards |= guarded.any(|(id, _)| is_open(id));
                    return;
                }
                self.reliance
                    .fair
                    .extend(place.fair.iter().map(|(message, _)| *message));
                (Cause::Waits(awaited), place.fair.clone())
            }
            _ => (Cause::GuardsFail, offers),
        };
        place.stall = Some(Stall {
            cause,
            span: node
                .choice
                .or(node.edges.first().map(|edge| graph[*edge].span)),
            unless: unless.into_iter().map(|(_, offer)| offer).collect(),
        });
    }
}
