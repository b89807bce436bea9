//! Turns writes into the assignments of the roles that know their results.

use std::collections::HashMap;

use sessc_ir::expr::Expr;
use sessc_ir::monitor::{Assignment, RoleId, SlotId, SlotKind};
use sessc_ir::value::Value;

use super::{Keeper, Target, Values, Write};
use crate::diagnostic::Diagnostic;
use crate::expr::MAX_DEPTH;
use crate::expr::codes::TOO_DEEP;
use crate::flow::{Point, Step};
use crate::graph::EdgeId;
use crate::plugin::Lowering;
use crate::source::Span;

/// Folding loop variables into one another can double an expression each time.
const MAX_PARTS: usize = 10_000;

impl Values<'_> {
    /// Adds the assignments that keep what was read. Call it after the last [`Values::read`].
    pub fn finish(&self, lowering: &mut Lowering, report: &mut Vec<Diagnostic>) {
        let mut assigned: HashMap<(EdgeId, RoleId), Vec<Assignment>> = HashMap::new();
        for (index, write) in self.in_order() {
            for slot in self.slots_of(index) {
                if write.is_initial {
                    set_initial(lowering, slot, &write.value.expr);
                    continue;
                }
                for (role, edge) in write
                    .witnesses
                    .iter()
                    .filter(|(r, _)| write.knowers.contains(r))
                {
                    let mut early = |expr| {
                        let folded = self.before_edge(expr, write.point, *role, *edge);
                        folded.unwrap_or_else(|| {
                            report.push(too_large(write.span));
                            Expr::Const(Value::Unknown)
                        })
                    };
                    let assignments = assigned.entry((*edge, *role)).or_default();
                    assignments.retain(|earlier| earlier.slot != slot || write.key.is_some());
                    assignments.push(Assignment {
                        slot,
                        key: write.key.as_ref().map(&mut early),
                        value: early(&write.value.expr),
                        clause: self.protocol.sources.clause(write.span),
                    });
                }
            }
        }
        for ((edge, role), assignments) in assigned {
            lowering.at(edge, role).assignments.extend(assignments);
        }
    }

    /// What each point gives to a slot, whoever knows it. A map with a new key is left unknown.
    pub fn updates(&self) -> impl Iterator<Item = (Point, SlotId, Expr)> {
        self.in_order().flat_map(|(index, write)| {
            let value = match write.key {
                Some(_) => Expr::Const(Value::Unknown),
                None => write.value.expr.clone(),
            };
            // A variable keeps its value where a run passes its declaration again.
            let is_idle = write.is_initial && matches!(write.target, Target::Variable(_));
            let slots = self.slots_of(index).into_iter().filter(move |_| !is_idle);
            slots.map(move |slot| (write.point, slot, value.clone()))
        })
    }

    /// The writes, each after those on the way to it.
    fn in_order(&self) -> impl Iterator<Item = (usize, &Write)> {
        let indices = self
            .flow
            .points()
            .into_iter()
            .flat_map(|point| self.writes_at(point));
        indices.map(|index| (index, &self.writes[index]))
    }

    fn slots_of(&self, index: usize) -> Vec<SlotId> {
        let (write, graph) = (&self.writes[index], self.flow.graph);
        let name = match &write.target {
            Target::Variable(variable) => return Vec::from_iter(self.variables[*variable].slot),
            Target::Name(name) => name,
        };
        let protocol = &graph[self.flow.scope(write.point)].protocol;
        let keeps = |keeper: &&Keeper| match self.flow.step(write.point) {
            Step::Message(edge) => {
                keeper.letters.contains(&graph[edge].letter)
                    && keeper.ty == write.ty
                    && keeper.protocol.as_ref().is_none_or(|own| own == protocol)
                    && !self
                        .flow
                        .are_parallel(keeper.branch, self.flow.region(write.point))
            }
            _ => keeper.marks.contains(&index),
        };
        let keepers = self.keepers.get(name).into_iter().flatten();
        keepers.filter(keeps).map(|keeper| keeper.slot).collect()
    }

    /// An edge's assignments are simultaneous, but a role may do several steps on one edge: the
    /// message, and marks before or after it. This rewrites what `role` evaluates at `point` in
    /// terms of the slots as they were before `edge`.
    pub(super) fn before_edge(
        &self,
        expr: &Expr,
        point: Point,
        role: RoleId,
        edge: EdgeId,
    ) -> Option<Expr> {
        let (mut expr, mut at) = (expr.clone(), point);
        let start = self.flow.stand(self.flow.graph[edge].source);
        while let [earlier] = *self.flow.before(at)
            && earlier != start
        {
            at = earlier;
            let done_here = |w: &usize| self.writes[*w].witnesses.contains(&(role, edge));
            let writes = self.writes_at(at).filter(done_here);
            let values: HashMap<SlotId, &Expr> = writes
                .flat_map(|w| {
                    self.slots_of(w)
                        .into_iter()
                        .map(move |slot| (slot, &self.writes[w].value.expr))
                })
                .collect();
            expr.rewrite(&mut |part| {
                if let Expr::Slot(slot) = part
                    && let Some(value) = values.get(slot)
                {
                    *part = Expr::clone(value);
                }
            });
            let mut parts = 0;
            expr.walk(&mut |_| parts += 1);
            if !values.is_empty() && (parts > MAX_PARTS || expr.depth() > MAX_DEPTH) {
                return None;
            }
        }
        Some(expr)
    }
}

pub(super) fn too_large(span: Span) -> Diagnostic {
    let message = "this is too large with the loop variables that it reads written out";
    Diagnostic::new(TOO_DEEP, span, message).help("put a message between the loops")
}

fn set_initial(lowering: &mut Lowering, slot: SlotId, value: &Expr) {
    if let (SlotKind::Value { initial, .. }, Expr::Const(value)) =
        (&mut lowering.slots_mut()[slot.index()].kind, value)
    {
        *initial = value.clone();
    }
}
