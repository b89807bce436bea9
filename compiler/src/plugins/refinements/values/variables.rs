//! What `var` declares.

use sessc_ir::expr::Expr;
use sessc_ir::monitor::{Slot, SlotId, SlotKind};
use sessc_ir::types::Type;
use sessc_ir::value::Value;

use super::names::is_collection;
use super::{Target, Values, Variable};
use crate::diagnostic::Diagnostic;
use crate::expr;
use crate::flow::Point;
use crate::plugin::Lowering;
use crate::plugins::refinements::codes::{BAD_LIMIT, BAD_VARIABLE};
use crate::plugins::refinements::syntax::Var;
use crate::syntax::tree::Name;

impl Values<'_> {
    pub(super) fn declare(
        &mut self,
        point: Point,
        var: &Var,
        lowering: &mut Lowering,
        report: &mut Vec<Diagnostic>,
    ) {
        let key = (self.flow.scope(point), var.name.text.clone());
        let index = *self
            .variable_named
            .entry(key)
            .or_insert(self.variables.len());
        if index == self.variables.len() {
            let made = self.variable_slot(point, var, lowering, report);
            let (slot, ty) = made.map_or((None, Type::Bool), |(slot, ty)| (Some(slot), ty));
            let (name, writes) = (var.name.clone(), Vec::new());
            self.variables.push(Variable {
                name,
                slot,
                ty,
                writes,
            });
        }
        let Variable { name, slot, ty, .. } = &self.variables[index];
        if name.span != var.name.span {
            let error = Diagnostic::new(
                BAD_VARIABLE,
                var.name.span,
                format!("`{name}` is declared twice"),
            );
            report.push(error.related(name.span, "first here"));
        } else if let Some(SlotKind::Value { initial, .. }) =
            slot.map(|s| &lowering.slots()[s.index()].kind)
        {
            let initial = Expr::Const(initial.clone());
            self.add_write(
                point,
                Target::Variable(index),
                ty.clone(),
                name.span,
                initial,
            );
        }
    }

    fn variable_slot(
        &mut self,
        point: Point,
        var: &Var,
        lowering: &mut Lowering,
        report: &mut Vec<Diagnostic>,
    ) -> Option<(SlotId, Type)> {
        let (scope, name) = (self.flow.scope(point), &var.name);
        let ty = (self.protocol.resolve_type)(&var.ty, scope)
            .map_err(|e| report.push(e))
            .ok()?;
        if let Some(read) = var.initial.free_names().first() {
            let message = format!("`{name}` must start as a constant");
            report.push(
                Diagnostic::new(BAD_VARIABLE, read.span, message).help("`set` it on a message"),
            );
            return None;
        }
        let initial = self.check(point, &var.initial, &ty, lowering, report)?;
        let initial = expr::constant(&initial.expr)?.map_err(|cause| {
            let message = format!("this always fails: {cause}");
            report.push(Diagnostic::new(
                expr::codes::ALWAYS_FAILS,
                var.initial.span,
                message,
            ));
        });
        let initial = initial.ok()?;
        report.extend(limit_fault(var, &ty, &initial));
        report.extend(self.misplacement(point, name));
        let slot = lowering.slot(&format!("var {name} in {scope:?}"), || Slot {
            name: name.text.clone(),
            shared: true,
            kind: SlotKind::Value {
                limit: var.limit.map(|(limit, _)| limit),
                ty: ty.clone(),
                initial,
            },
        });
        Some((slot, ty))
    }

    /// A `var` that follows a message of its own protocol.
    fn misplacement(&self, point: Point, name: &Name) -> Option<Diagnostic> {
        let (graph, scope) = (self.flow.graph, self.flow.scope(point));
        let earlier = |edge: &&crate::graph::Edge| edge.scope == scope && edge.span < name.span;
        let edge = graph.edges.iter().find(earlier)?;
        let message = format!("`{name}` must be declared at the start of its protocol");
        Some(
            Diagnostic::new(BAD_VARIABLE, name.span, message)
                .related(edge.span, "move it above this"),
        )
    }
}

fn limit_fault(var: &Var, ty: &Type, initial: &Value) -> Option<Diagnostic> {
    let size = match initial {
        Value::List(items) => items.len(),
        Value::Map(entries) => entries.len(),
        _ => 0,
    };
    let name = &var.name;
    match var.limit {
        None if is_collection(ty) => Some(
            Diagnostic::new(
                BAD_LIMIT,
                name.span,
                format!("the collection `{name}` has no limit"),
            )
            .help("say how many items it may hold, before the `;`: `limit 1000`"),
        ),
        Some((_, span)) if !is_collection(ty) => Some(Diagnostic::new(
            BAD_LIMIT,
            span,
            format!("`{ty}` takes no limit"),
        )),
        Some((limit, span)) if size > limit as usize => Some(Diagnostic::new(
            BAD_LIMIT,
            span,
            format!("`{name}` starts with {size} items"),
        )),
        _ => None,
    }
}
