//! Two roles that both know a variable can still hold different values of it, because messages in
//! opposite directions cross on the network. A receiver must not judge the sender by such a value.
//!
//! A role that starts runs is the exception. It knows that their replies are due, and can wait for
//! them, so its guards must hold on arrival too. That is what stops two overlapping withdrawals
//! which each saw enough in the account.

use sessc_ir::expr::{Expr, Operator, Relation};
use sessc_ir::monitor::{RoleId, SlotId};
use sessc_ir::types::Type;
use sessc_ir::value::Value;

use super::{Read, Reading, Target, Values, Write};
use crate::diagnostic::Diagnostic;
use crate::flow::{Point, Step};
use crate::graph::EdgeId;
use crate::plugins::refinements::codes::RACE;

/// How a write changes a variable.
#[derive(Clone, Copy, PartialEq)]
enum Change {
    /// Adds an amount that cannot be negative.
    Rise,
    Fall,
    /// Adds an amount of either sign.
    Shift,
    /// Adds a key to a map or items to a list.
    Growth,
    Other,
}

impl Values<'_> {
    pub(super) fn spread_disputes(&mut self) {
        if self.flow.graph.regions.len() == 1 {
            return;
        }
        for index in 0..self.writes.len() {
            let write = &self.writes[index];
            let Target::Variable(variable) = write.target else {
                continue;
            };
            if write.is_initial {
                continue;
            }
            let tangles = |other: &usize| {
                let other = &self.writes[*other];
                self.crosses(other, write.point) && !(self.is_sum(write) && self.is_sum(other))
            };
            self.writes[index].tangled_with = self.variables[variable]
                .writes
                .iter()
                .copied()
                .find(tangles);
        }
        self.settle(|values, index| {
            let write = &values.writes[index];
            let disputed_by = write.disputed_by.or_else(|| {
                write
                    .value
                    .reads
                    .iter()
                    .find_map(|read| match read.variable {
                        Some(own) if write.target == Target::Variable(own) => {
                            values.inherited(read)
                        }
                        _ => values.dispute(read, write.point),
                    })
            });
            std::mem::replace(&mut values.writes[index].disputed_by, disputed_by) != disputed_by
        });
    }

    fn sender_at(&self, point: Point) -> Option<RoleId> {
        let edge = self.flow.edge(point)?;
        Some(self.flow.graph.letter(edge).from)
    }

    /// Whether `write` comes from another sender than the message at `point`, and can cross it.
    fn crosses(&self, write: &Write, point: Point) -> bool {
        matches!(self.flow.step(write.point), Step::Message(_))
            && self.sender_at(write.point) != self.sender_at(point)
            && self.overlap.may_cross(&self.flow, write.point, point)
    }

    fn inherited(&self, read: &Read) -> Option<usize> {
        read.sources
            .iter()
            .find_map(|write| self.writes[*write].disputed_by)
    }

    /// A write that can make `read` differ between the two ends of the message at `point`.
    fn dispute(&self, read: &Read, point: Point) -> Option<usize> {
        let sender = self.sender_at(point)?;
        let is_foreign = |write: &Write| !self.flow.is_started_by(write.point, sender);
        let direct = read.sources.iter().copied().find(|index| {
            let write = &self.writes[*index];
            let unsettles = self.crosses(write, point) || write.tangled_with.is_some();
            read.variable.is_some() && unsettles && is_foreign(write)
        });
        direct.or_else(|| self.inherited(read))
    }

    /// The value over which the two ends can disagree about `reading`, and the write to blame.
    pub(super) fn race<'r>(&self, reading: &'r Reading) -> Option<(&'r Read, usize)> {
        let mut disputes = (reading.reads.iter())
            .filter_map(|read| Some((read, self.dispute(read, reading.point)?)));
        disputes.find(|(read, _)| self.inherited(read).is_some() || !self.only_eases(read, reading))
    }

    /// Says so if the receiver of `edge` knows the values of `reading`, and yet cannot check it.
    pub fn explain_race(&self, reading: &Reading, edge: EdgeId) -> Option<Diagnostic> {
        let (graph, letter) = (self.flow.graph, self.flow.graph.letter(edge));
        let (read, write) = self
            .race(reading)
            .filter(|_| self.knows(letter.to, reading))?;
        let (name, from, to) = (
            &read.name,
            graph.role_name(letter.from),
            graph.role_name(letter.to),
        );
        let message = format!("only {from} checks this, since {to} may hold another `{name}`");
        let warning = Diagnostic::new(RACE, name.span, message);
        Some(warning.related(
            self.writes[write].span,
            "this can cross another message on its way",
        ))
    }

    /// Whether writes that the sender has yet to see can only make `reading` hold the more.
    fn only_eases(&self, read: &Read, reading: &Reading) -> bool {
        let is_it = |expr: &Expr, other: &Expr| {
            *expr == Expr::Slot(read.slot) && !mentions(other, read.slot)
        };
        let wanted = match &reading.expr {
            Expr::In(item, whole) if is_it(whole, item) => Change::Growth,
            Expr::Compare(relation, a, b) => {
                let (small, large) = match relation {
                    Relation::Less | Relation::LessOrEqual => (a, b),
                    Relation::Greater | Relation::GreaterOrEqual => (b, a),
                    Relation::Equal | Relation::Unequal => return false,
                };
                match (is_it(large, small), is_it(small, large)) {
                    (true, _) => Change::Rise,
                    (_, true) => Change::Fall,
                    _ => return false,
                }
            }
            _ => return false,
        };
        let mut writes = read.sources.iter().map(|write| &self.writes[*write]);
        writes.all(|write| {
            let is_contested = write.tangled_with.is_some() || self.crosses(write, reading.point);
            !is_contested || self.change(write) == wanted
        })
    }

    fn is_sum(&self, write: &Write) -> bool {
        matches!(
            self.change(write),
            Change::Rise | Change::Fall | Change::Shift
        )
    }

    fn change(&self, write: &Write) -> Change {
        let slot = match write.target {
            Target::Variable(variable) => self.variables[variable].slot,
            Target::Name(_) => None,
        };
        if write.key.is_some() {
            return Change::Growth;
        }
        let (Some(slot), Expr::Arithmetic(operator, old, amount)) = (slot, &write.value.expr)
        else {
            return Change::Other;
        };
        if **old != Expr::Slot(slot) || mentions(amount, slot) {
            return Change::Other;
        }
        let is_positive =
            write.ty == Type::Uint || matches!(**amount, Expr::Const(Value::Int(0..)));
        match (operator, &write.ty) {
            (Operator::Add, Type::List(_)) => Change::Growth,
            (Operator::Add, _) if is_positive => Change::Rise,
            (Operator::Subtract, _) if is_positive => Change::Fall,
            (Operator::Add | Operator::Subtract, Type::Int | Type::Duration) => Change::Shift,
            _ => Change::Other,
        }
    }
}

fn mentions(expr: &Expr, slot: SlotId) -> bool {
    let mut found = false;
    expr.walk(&mut |part| found |= *part == Expr::Slot(slot));
    found
}
