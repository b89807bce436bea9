//! `at most 5 per 1m`: no stretch of a minute holds more than five such messages of one session.

use sessc_compiler::diagnostic::{Code, Diagnostic};
use sessc_compiler::expr::duration;
use sessc_compiler::graph::EdgeId;
use sessc_compiler::nom::Parser;
use sessc_compiler::plugin::{Analysis, Lowering, Mention, Place, Plugin, Syntax};
use sessc_compiler::syntax::toolkit::{Input, Parsed, fail, keyword, number};
use sessc_compiler::syntax::tree::{Block, Extension};
use sessc_ir::expr::{Expr, Fold, Function, Operator, Relation};
use sessc_ir::monitor::{Assignment, Clause, Guard, Slot, SlotKind, ViolationKind};
use sessc_ir::types::Type;
use sessc_ir::value::{Nanos, Value};

const MAX_COUNT: u32 = 1000;

sessc_compiler::codes! {
    BAD_RATE = "E9001", "a rate limit is out of range",
"In `at most N per D`, N is from 1 to 1000, since a proxy keeps the time of that many messages, and D
is longer than zero.";
}

pub struct RateLimit;

#[derive(Debug)]
struct Rate {
    count: u32,
    window: Nanos,
}

impl Plugin for RateLimit {
    fn name(&self) -> &'static str {
        "rate_limit"
    }

    fn codes(&self) -> Vec<&'static Code> {
        CODES.to_vec()
    }

    fn keywords(&self) -> &'static [(Place, &'static str)] {
        &[(Place::Clause, "at")]
    }

    fn parse<'a>(
        &self,
        _: Place,
        _: &'static str,
        input: Input<'a>,
        _: &dyn Fn(Input<'a>) -> Parsed<'a, Block>,
    ) -> Parsed<'a, Syntax> {
        let mut clause = (
            keyword("at"),
            keyword("most"),
            number,
            keyword("per"),
            duration,
        );
        let (rest, (_, _, (count, start), _, (window, end))) = clause.parse(input)?;
        match u32::try_from(count) {
            Ok(count @ 1..=MAX_COUNT) if window.get() > 0 => {
                Ok((rest, Syntax::new(Rate { count, window })))
            }
            _ => {
                let message = format!("a rate is 1 to {MAX_COUNT} messages in more than no time");
                fail(Diagnostic::new(BAD_RATE, start.to(end), message))
            }
        }
    }

    fn mentions<'s>(&self, syntax: &'s Extension) -> Option<Vec<Mention<'s>>> {
        syntax.get::<Rate>().map(|_| Vec::new())
    }

    fn lower(&self, protocol: &Analysis<'_>, lowering: &mut Lowering, _: &mut Vec<Diagnostic>) {
        for edge in protocol.graph.edge_ids() {
            for clause in protocol.graph[edge].clauses() {
                if let Some(rate) = clause.get::<Rate>() {
                    rate.lower(
                        protocol,
                        edge,
                        protocol.sources.clause(clause.span),
                        lowering,
                    );
                }
            }
        }
    }
}

impl Rate {
    fn lower(
        &self,
        protocol: &Analysis<'_>,
        edge: EdgeId,
        clause: Clause,
        lowering: &mut Lowering,
    ) {
        // One key, so one count, for all the places where this message has this limit.
        let letter = protocol.graph.letter(edge);
        let slot = lowering.slot(&format!("rate_limit {letter:?} {self:?}"), || Slot {
            name: format!("times of {}", letter.label),
            shared: true,
            kind: SlotKind::Value {
                ty: Type::List(Box::new(Type::Timestamp)),
                initial: Value::List(Default::default()),
                limit: Some(self.count),
            },
        });

        // The network can bunch up messages that were sent in good time.
        let seen_window =
            Nanos::new(self.window.get() - lowering.tolerance().get()).unwrap_or_default();
        for (role, window) in [(letter.from, self.window), (letter.to, seen_window)] {
            let recent = younger_than(window, Expr::Slot(slot));
            let size = Expr::Call(Function::Size, vec![recent.clone()]);
            let has_room = less(size, Value::Int(self.count.into()));
            let now = Expr::List(vec![Expr::Now]);
            let added = Expr::Arithmetic(Operator::Add, recent.clone().into(), now.into());

            let effects = lowering.at(edge, role);
            effects.guards.push(Guard {
                holds: has_room.clone(),
                kind: ViolationKind::Timing,
                clause: clause.clone(),
            });
            // Under `observe` this runs even after the guard has failed, and must not overfill.
            effects.assignments.push(Assignment {
                slot,
                key: None,
                value: Expr::If(has_room.into(), added.into(), recent.into()),
                clause: clause.clone(),
            });
        }
    }
}

/// `times.filter(time, now - time < age)`
fn younger_than(age: Nanos, times: Expr) -> Expr {
    let own_age = Expr::Arithmetic(Operator::Subtract, Expr::Now.into(), Expr::Item(0).into());
    Expr::Each(
        Fold::Filter,
        times.into(),
        less(own_age, Value::Duration(age)).into(),
    )
}

fn less(left: Expr, right: Value) -> Expr {
    Expr::Compare(Relation::Less, left.into(), Expr::Const(right).into())
}
