//! Finds every place that gives a value: fields, `var`, `set`, and loop variables.

use std::collections::BTreeSet;

use sessc_ir::expr::Expr;
use sessc_ir::types::Type;
use sessc_ir::value::Value;

use super::{Reading, Target, Values, Variable, Write};
use crate::diagnostic::Diagnostic;
use crate::expr::Expression;
use crate::flow::{Flow, Point, Reach, Step};
use crate::graph::EdgeId;
use crate::plugin::Lowering;
use crate::plugins::refinements::codes::BAD_SET;
use crate::plugins::refinements::syntax::{Set, Sets, Var};
use crate::source::Span;

/// A write whose expressions are checked once all writes, and so all types, are known.
pub(super) struct Unchecked<'a> {
    pub write: usize,
    pub key: Option<(&'a Expression, Type)>,
    pub value: &'a Expression,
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
        self.find_invariants(lowering, report);
    }

    pub(super) fn add_write(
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

    fn message_writes(
        &mut self,
        id: EdgeId,
        unchecked: &mut Vec<Unchecked<'a>>,
    ) -> Vec<Diagnostic> {
        let (edge, point) = (&self.flow.graph[id], self.flow.message(id));
        let written = edge.syntax.signature.fields.as_ref();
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
pub(super) const UNKNOWN: Expr = Expr::Const(Value::Unknown);
