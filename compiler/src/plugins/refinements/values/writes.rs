//! Finds every place that gives a value: fields, `var`, `set`, and loop variables.

use std::collections::BTreeSet;

use sessc_ir::expr::Expr;
use sessc_ir::monitor::{Slot, SlotId, SlotKind};
use sessc_ir::types::Type;
use sessc_ir::value::Value;

use super::names::is_collection;
use super::{Reading, Target, Values, Variable, Write};
use crate::diagnostic::Diagnostic;
use crate::expr::{self, Expression};
use crate::flow::{Flow, Point, Reach, Step};
use crate::graph::{EdgeId, MarkId};
use crate::plugin::Lowering;
use crate::plugins::refinements::codes::{BAD_LIMIT, BAD_LOOP_VARIABLES, BAD_SET, BAD_VARIABLE};
use crate::plugins::refinements::syntax::{LoopUpdates, LoopVariables, Set, Sets, Var};
use crate::source::Span;
use crate::syntax::tree::Name;

/// A write whose expressions are checked once all writes, and so all types, are known.
struct Unchecked<'a> {
    write: usize,
    key: Option<(&'a Expression, Type)>,
    value: &'a Expression,
}

impl<'a> Values<'a> {
    pub(super) fn find_writes(&mut self, lowering: &mut Lowering, report: &mut Vec<Diagnostic>) {
        let (graph, points) = (self.flow.graph, self.flow.points());
        for point in &points {
            if let Step::Mark(mark, _) = self.flow.step(*point)
                && let Some(var) = graph[mark].extension.get::<Var>()
            {
                self.declare(*point, var, lowering, report);
            }
        }
        let mut unchecked = Vec::new();
        for point in points {
            let found = match self.flow.step(point) {
                Step::Message(edge) if self.flow.ends_statement(edge) => {
                    self.message_writes(edge, &mut unchecked)
                }
                Step::Mark(mark, _) => self.loop_writes(point, mark, &mut unchecked),
                _ => Vec::new(),
            };
            report.extend(found);
        }
        for Unchecked { write, key, value } in unchecked {
            let Write { point, ty, .. } = &self.writes[write];
            let (point, ty) = (*point, ty.clone());
            let key = key.map(|(key, ty)| self.check(point, key, &ty, lowering, report));
            if let Some(value) = self.check(point, value, &ty, lowering, report) {
                self.writes[write].value = value;
            }
            if let Some(Some(key)) = key {
                self.add_key(write, key);
            }
        }
        self.find_initial_writes();
    }

    fn add_write(
        &mut self,
        point: Point,
        target: Target,
        ty: Type,
        span: Span,
        value: Expr,
    ) -> usize {
        let index = self.writes.len();
        if let Target::Variable(variable) = target {
            self.variables[variable].writes.push(index);
        }
        let witnesses = self.flow.witnesses(point);
        self.writes_at.entry(point).or_default().push(index);
        self.writes.push(Write {
            point,
            target,
            ty,
            span,
            key: None,
            value: Reading {
                point,
                expr: value,
                secret: false,
                reads: Vec::new(),
            },
            is_initial: false,
            knowers: witnesses.iter().map(|(role, _)| *role).collect(),
            witnesses,
            disputed_by: None,
            tangled_with: None,
        });
        index
    }

    /// Writing one key keeps the rest of the map, so it reads the map too.
    fn add_key(&mut self, write: usize, key: Reading) {
        let Write {
            point,
            target: Target::Variable(index),
            ..
        } = self.writes[write]
        else {
            return;
        };
        let sources = self.variable_sources(index, point);
        let Variable { name, slot, .. } = &self.variables[index];
        let (name, variable) = (name.clone(), Some(index));
        let itself = slot.map(|slot| super::Read {
            name,
            slot,
            variable,
            sources,
        });
        let write = &mut self.writes[write];
        write.key = Some(key.expr);
        write.value.secret |= key.secret;
        write
            .value
            .reads
            .extend(key.reads.into_iter().chain(itself));
    }

    fn declare(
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

    fn message_writes(
        &mut self,
        id: EdgeId,
        unchecked: &mut Vec<Unchecked<'a>>,
    ) -> Vec<Diagnostic> {
        let (edge, point) = (&self.flow.graph[id], self.flow.message(id));
        let written = (edge.syntax.as_ref()).and_then(|message| message.signature.fields.as_ref());
        for (index, field) in edge.fields.iter().enumerate() {
            let span = written
                .and_then(|all| all.get(index))
                .map_or(edge.span, |field| field.span);
            let (target, value) = (Target::Name(field.name.clone()), Expr::Input(index as u32));
            let write = self.add_write(point, target, field.ty.clone(), span, value);
            self.writes[write].value.secret = field.secret;
        }
        let clauses = edge
            .clauses()
            .iter()
            .filter_map(|clause| clause.get::<Sets>());
        let sets: Vec<&Set> = clauses.flat_map(|sets| &sets.0).collect();
        let checked =
            (sets.iter().enumerate()).map(|(at, set)| self.set(point, set, &sets[..at], unchecked));
        checked.filter_map(Result::err).collect()
    }

    fn set(
        &mut self,
        point: Point,
        set: &'a Set,
        earlier: &[&Set],
        unchecked: &mut Vec<Unchecked<'a>>,
    ) -> Result<(), Diagnostic> {
        let name = &set.name;
        let refuse = |message: String| Diagnostic::new(BAD_SET, name.span, message);
        let Some(index) = self.variable(point, name) else {
            let error = refuse(format!("there is no variable called `{name}`")).help(format!(
                "declare it at the start of the protocol, as in `var {name}: int = 0;`"
            ));
            return Err(error.suggest(&name.text, self.variables.iter().map(|v| &v.name.text)));
        };
        let clashes = |other: &&&Set| {
            other.name.text == name.text && (other.key.is_none() || set.key.is_none())
        };
        if let Some(other) = earlier.iter().find(clashes) {
            let error = refuse(format!("this message sets `{name}` twice"));
            return Err(error.related(other.name.span, "first here"));
        }
        let (key, ty) = match (&set.key, &self.variables[index]) {
            (_, Variable { slot: None, .. }) => return Ok(()),
            (None, Variable { ty, .. }) => (None, ty.clone()),
            (
                Some(key),
                Variable {
                    ty: Type::Map(ty, item),
                    ..
                },
            ) => (Some((key, Type::clone(ty))), Type::clone(item)),
            (Some(_), Variable { ty, .. }) => {
                return Err(refuse(format!(
                    "`{name}` is `{ty}`, and only a map can be set by key"
                )));
            }
        };
        let (span, value) = (name.span.to(set.value.span), &set.value);
        let write = self.add_write(point, Target::Variable(index), ty, span, UNKNOWN);
        unchecked.push(Unchecked { write, key, value });
        Ok(())
    }

    fn loop_writes(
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
            let message = format!("the loop declares {wanted} variable(s), and this gives {given}");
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

    /// A constant that is the first value of its target becomes its slot's initial value, which
    /// every role knows with no message.
    fn find_initial_writes(&mut self) {
        let everyone: BTreeSet<_> = self.flow.graph.role_ids().collect();
        for index in 0..self.writes.len() {
            let write = &self.writes[index];
            let (Step::Mark(..), Expr::Const(value)) =
                (self.flow.step(write.point), &write.value.expr)
            else {
                continue;
            };
            let changes = |other: usize| {
                let other = &self.writes[other];
                other.target == write.target
                    && (other.value.expr != write.value.expr || other.key.is_some())
            };
            let sets = |_: &Flow, at| {
                self.writes_at
                    .get(&at)
                    .is_some_and(|all| all.iter().any(|w| changes(*w)))
            };
            let key = format!("change of {:?} from {value:?}", write.target);
            if !self
                .flow
                .sources(&key, write.point, Reach::Session, &sets)
                .points
                .is_empty()
            {
                continue;
            }
            let is_initial = match &write.target {
                Target::Variable(_) => true,
                Target::Name(name) => {
                    self.initials
                        .entry(name.clone())
                        .or_insert_with(|| value.clone())
                        == value
                }
            };
            if is_initial {
                self.writes[index].is_initial = true;
                self.writes[index].knowers = everyone.clone();
            }
        }
    }
}

/// Stands for an expression that is not checked yet, or is at fault.
const UNKNOWN: Expr = Expr::Const(Value::Unknown);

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
