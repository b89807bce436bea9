//! Messages, slots and time as symbols of a problem for the solver.

use std::collections::HashMap;

use sessc_ir::expr::{Expr, Operator, Relation};
use sessc_ir::json::{Secrets, write};
use sessc_ir::monitor::{Edge, MessageId, SlotId, SlotKind};
use sessc_ir::types::Type;
use sessc_ir::value::{Nanos, Value};

use super::knowledge::Knowledge;
use super::pair::conditions;
use super::product::Product;
use super::report::Step;
use super::version::{Both, Version};
use crate::solver::Problem;

const UNKNOWN: Expr = Expr::Const(Value::Unknown);

#[derive(Clone)]
pub struct World<'a> {
    pub problem: Problem,
    product: &'a Product<'a>,
    /// What holds of the slots at first. With none, they are as a session starts.
    knowledge: Option<&'a Knowledge>,
    /// A value, or the time at which a clock was reset.
    slots: HashMap<SlotId, Expr>,
    sent: Vec<Sent>,
    now: Expr,
}

#[derive(Clone)]
struct Sent {
    message: MessageId,
    fields: Vec<Expr>,
    /// What a guard reads as the time of day.
    date: Option<Expr>,
    at: Expr,
}

/// A message that was sent, by its position in the conversation.
#[derive(Clone, Copy)]
pub struct Turn(usize);

fn at_most(a: &Expr, b: &Expr) -> Expr {
    Expr::Compare(Relation::LessOrEqual, a.clone().into(), b.clone().into())
}

pub fn duration(nanos: i128) -> Expr {
    Expr::Const(Value::duration(nanos).unwrap_or_default())
}

impl<'a> World<'a> {
    pub fn at_start(product: &'a Product<'a>) -> Self {
        World {
            problem: Problem::default(),
            product,
            knowledge: None,
            slots: HashMap::new(),
            sent: Vec::new(),
            now: duration(0),
        }
    }

    /// At any moment of which `knowledge` holds.
    pub fn anywhere(product: &'a Product<'a>, knowledge: &'a Knowledge) -> Self {
        let mut world = World::at_start(product);
        world.knowledge = Some(knowledge);
        world.now = world.problem.symbol(&Type::Duration);
        for fact in &knowledge.facts {
            let fact = world.translate(fact, None);
            world.problem.require(fact);
        }
        world
    }

    fn slot(&mut self, slot: SlotId) -> Expr {
        let slot = self.knowledge.map_or(slot, |known| known.leader(slot));
        if let Some(known) = self.slots.get(&slot) {
            return known.clone();
        }
        let value = match (&self.product.pair.slots[slot.index()].kind, self.knowledge) {
            (SlotKind::Value { initial, .. }, None) => Expr::Const(initial.clone()),
            (SlotKind::Clock { .. }, None) => duration(0),
            (SlotKind::Value { ty, .. }, Some(_)) => self.problem.symbol(ty),
            (SlotKind::Clock { .. }, Some(known)) => {
                let reset = self.problem.symbol(&Type::Duration);
                self.problem.require(at_most(&reset, &self.now));
                for (less, more) in &known.links {
                    let time = |it: &SlotId| match known.leader(*it) {
                        leader if leader == slot => Some(&reset),
                        leader => self.slots.get(&leader),
                    };
                    if let (Some(less), Some(more)) = (time(less), time(more))
                        && (*less == reset) != (*more == reset)
                    {
                        self.problem.require(at_most(more, less));
                    }
                }
                reset
            }
        };
        self.slots.insert(slot, value.clone());
        value
    }

    /// Adds a message with any payload: at any later time if it `is_timed`, and otherwise at once.
    pub fn message(&mut self, message: MessageId, is_timed: bool) -> Turn {
        let pair = self.product.pair;
        let (joint, giver) = (pair.message(message), self.product.giver(message));
        // On a wire, a sender may always have filled a place that its protocol did not read.
        let is_bound = !joint.carriers[giver].is_empty();
        let fields = joint.fields.iter().map(|it| match it.positions[giver] {
            None if !is_bound => Expr::Const(Value::zero(&it.field.ty)),
            _ => self.problem.symbol(&it.field.ty),
        });
        let fields = fields.collect();
        // A session's clocks start with its first message.
        if !self.sent.is_empty() && is_timed {
            let later = self.problem.symbol(&Type::Duration);
            self.problem.require(at_most(&self.now, &later));
            self.now = later;
        }
        self.sent.push(Sent {
            message,
            fields,
            date: None,
            at: self.now.clone(),
        });
        Turn(self.sent.len() - 1)
    }

    fn translate(&mut self, expr: &Expr, turn: Option<Turn>) -> Expr {
        let mut expr = expr.clone();
        expr.rewrite(&mut |part| {
            let sent = turn.map(|Turn(index)| &mut self.sent[index]);
            *part = match (&*part, sent) {
                (Expr::Input(index), Some(sent)) => sent.fields[*index as usize].clone(),
                (Expr::Now, Some(sent)) => {
                    let fresh = || self.problem.symbol(&Type::Timestamp);
                    sent.date.get_or_insert_with(fresh).clone()
                }
                (Expr::Slot(slot), _) if self.product.pair.is_clock(*slot) => {
                    let reset = self.slot(*slot);
                    Expr::Arithmetic(Operator::Subtract, self.now.clone().into(), reset.into())
                }
                (Expr::Slot(slot), _) => self.slot(*slot),
                _ => return,
            }
        });
        expr
    }

    fn require(&mut self, condition: &Expr, turn: Turn) {
        let condition = self.translate(condition, Some(turn));
        self.problem.require(condition);
    }

    /// Requires that a condition is false, or fails.
    fn forbid(&mut self, condition: &Expr, turn: Turn) {
        let condition = self.translate(condition, Some(turn));
        self.problem.forbid(Vec::new(), |_| condition);
    }

    /// Adds a message that its giver allows, and that breaks the taker's `demand`.
    pub fn break_with(&mut self, edge: &Edge, demand: Option<&Expr>) {
        let turn = self.message(edge.message, self.product.pair.has_clocks());
        conditions(edge).for_each(|it| self.require(&it.holds, turn));
        demand.into_iter().for_each(|it| self.forbid(it, turn));
    }

    /// Adds a message that both versions pass.
    pub fn take(&mut self, edges: Both<&Edge>) {
        let is_timed = |edge: &Edge| !edge.bounds.is_empty() || !edge.resets.is_empty();
        let turn = self.message(
            edges.old.message,
            is_timed(edges.old) || is_timed(edges.new),
        );
        let mut updates = Vec::new();
        for edge in Version::BOTH.map(|version| edges[version]) {
            conditions(edge).for_each(|it| self.require(&it.holds, turn));
            updates.extend(edge.resets.iter().map(|it| (*it, self.now.clone())));
            for assignment in &edge.assignments {
                let kind = &self.product.pair.slots[assignment.slot.index()].kind;
                let value = match (
                    kind,
                    &assignment.key,
                    self.translate(&assignment.value, Some(turn)),
                ) {
                    (_, None, leaf @ (Expr::Input(_) | Expr::Const(_))) => leaf,
                    (SlotKind::Value { ty, .. }, None, value) => self.problem.define(ty, value),
                    _ => UNKNOWN,
                };
                updates.push((assignment.slot, value));
            }
        }
        self.slots.extend(updates);
    }

    /// The messages so far, with the values that a solution gives to the symbols, if there is one.
    pub fn conversation(&self, solution: Option<&[Value]>) -> Vec<Step> {
        let value = |expr: &Expr| match expr {
            Expr::Input(index) => solution?.get(*index as usize).cloned(),
            Expr::Const(value) => solution.map(|_| value.clone()),
            _ => None,
        };
        let step = |sent: &Sent| {
            let joint = self.product.pair.message(sent.message);
            let fields = joint
                .fields
                .iter()
                .zip(&sent.fields)
                .filter_map(|(it, expr)| {
                    let known = value(expr).filter(|value| *value != Value::Unknown)?;
                    Some((
                        it.field.name.clone(),
                        write(&known, &it.field.ty, Secrets::Reveal),
                    ))
                });
            let at = match value(&sent.at) {
                Some(Value::Duration(nanos)) => nanos.get() as f64 / Nanos::PER_SECOND as f64,
                _ => 0.0,
            };
            Step {
                at,
                from: joint.from.to_owned(),
                to: joint.to.to_owned(),
                label: joint.label.to_owned(),
                payload: fields.collect(),
            }
        };
        self.sent.iter().map(step).collect()
    }
}
