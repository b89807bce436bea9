//! The variables of a `rec`, as nuscr writes them.

use sessc_ir::types::Type;

use super::writes::{UNKNOWN, Unchecked};
use super::{Invariant, Target, Values};
use crate::diagnostic::Diagnostic;
use crate::expr::Expression;
use crate::flow::{Point, Step};
use crate::graph::MarkId;
use crate::plugin::Lowering;
use crate::plugins::refinements::codes::BAD_LOOP_VARIABLES;
use crate::plugins::refinements::syntax::{LoopUpdates, LoopVariables};

impl<'a> Values<'a> {
    pub(super) fn loop_writes(
        &mut self,
        point: Point,
        id: MarkId,
        unchecked: &mut Vec<Unchecked<'a>>,
    ) -> Vec<Diagnostic> {
        let graph = self.flow.graph;
        let (mark, head) = (&graph[id], &graph[graph[id].loop_head.unwrap_or(id)]);
        let declared = head
            .extension
            .get::<LoopVariables>()
            .map_or(&[][..], |all| &all.0);
        let values: Vec<&Expression> = match mark.extension.get::<LoopUpdates>() {
            Some(updates) => updates.0.iter().collect(),
            None => declared.iter().map(|variable| &variable.initial).collect(),
        };
        if values.len() != declared.len() {
            let (wanted, given) = (declared.len(), values.len());
            let message =
                format!("expected a value for each variable of the loop: {wanted}, not {given}");
            return vec![Diagnostic::new(
                BAD_LOOP_VARIABLES,
                mark.extension.span,
                message,
            )];
        }
        let (mut faults, roles) = (Vec::new(), &graph[head.scope].roles);
        for (variable, value) in declared.iter().zip(values) {
            for role in variable
                .roles
                .iter()
                .filter(|role| !roles.contains_key(&role.text))
            {
                let message = format!("there is no role called `{role}`");
                let error = Diagnostic::new(BAD_LOOP_VARIABLES, role.span, message);
                faults.push(error.suggest(&role.text, roles.keys()));
            }
            match (self.protocol.resolve_type)(&variable.ty, head.scope) {
                Ok(ty) => {
                    let target = Target::Name(variable.name.text.clone());
                    let write = self.add_write(point, target, ty, value.span, UNKNOWN);
                    unchecked.push(Unchecked {
                        write,
                        key: None,
                        value,
                    });
                }
                Err(error) => faults.push(error),
            }
        }
        faults
    }

    pub(super) fn find_invariants(
        &mut self,
        lowering: &mut Lowering,
        report: &mut Vec<Diagnostic>,
    ) {
        let graph = self.flow.graph;
        for point in self.flow.points() {
            let Step::Mark(id, _) = self.flow.step(point) else {
                continue;
            };
            let head = &graph[graph[id].loop_head.unwrap_or(id)].extension;
            let writes: Vec<usize> = self.writes_at(point).collect();
            let Some(LoopVariables(declared)) = head
                .get()
                .filter(|all: &&LoopVariables| all.0.len() == writes.len())
            else {
                continue;
            };
            let all: Vec<_> = declared
                .iter()
                .map(|variable| &variable.name)
                .zip(writes.iter().copied())
                .collect();
            for (variable, write) in declared.iter().zip(writes) {
                let Some((alias, condition)) = &variable.invariant else {
                    continue;
                };
                let given = [&[(alias, write)], &all[..]].concat();
                let holds =
                    self.check_given(&given, point, condition, &Type::Bool, lowering, report);
                let (span, value) = (condition.span, self.writes[write].span);
                self.invariants
                    .extend(holds.map(|holds| Invariant { holds, span, value }));
            }
        }
    }
}
