//! Invariants over variables, and what a system assumes and claims of its queues.

mod names;
mod prove;
mod search;
mod specify;
pub mod syntax;

use crate::diagnostic::{Code, Diagnostic};
use crate::plugin::{Analysis, Lowering, Mention, Place, Plugin, Subject, Syntax};
use crate::syntax::toolkit::{Input, Parsed};
use crate::syntax::tree::{Block, Extension};
use crate::verify::System;

crate::codes! {
    BROKEN = "E1201", "an invariant does not hold",
"After the run that is shown, the invariant is false. It must hold at the start and after each step.

While one run of a `many` waits, any others may run, so what a guard saw before the wait need not be
true after it. Check and update on one message: `where amount <= balance set balance = balance - amount`.

An invariant inside `alone` must hold whatever the other roles send, and in any order.";

    OVERFLOW = "E1202", "a queue can hold more than its bound",
"In the run that is shown, a sender gets further ahead of its receiver than `queue` or `queues`
allows. Nothing makes a sender wait for room. Have it wait for an answer, or raise the bound.";

    NOT_KEPT = "E1203", "an invariant reads a variable that its role does not keep",
"Each role has its own copy of a variable, which it updates on the messages that it sends and
receives. An invariant can read the copy of a role that takes part in every `set` of the variable,
and knows all that those read. Inside `alone`, it can read only the roles that are named there.";

    BAD_SYSTEM = "E1204", "a system is described wrongly",
"`system NAME { … }` is about the global protocol of that name, or the local protocols of that name.
It names their roles and queues, and gives each setting once. Bounds start at 1.

In a protocol's body an `invariant` comes before the first message, since it holds at all times.";
}

pub struct Invariants;

impl Plugin for Invariants {
    fn name(&self) -> &'static str {
        "invariants"
    }

    fn codes(&self) -> Vec<&'static Code> {
        CODES.to_vec()
    }

    fn keywords(&self) -> &'static [(Place, &'static str)] {
        &[
            (Place::Statement, "invariant"),
            (Place::Declaration, "system"),
        ]
    }

    fn parse<'a>(
        &self,
        place: Place,
        _: &'static str,
        input: Input<'a>,
        _: &dyn Fn(Input<'a>) -> Parsed<'a, Block>,
    ) -> Parsed<'a, Syntax> {
        syntax::parse(place, input)
    }

    fn mentions<'s>(&self, syntax: &'s Extension) -> Option<Vec<Mention<'s>>> {
        syntax::mentions(syntax)
    }

    /// No proxy checks an invariant.
    fn lower(&self, _: &Analysis<'_>, _: &mut Lowering, _: &mut Vec<Diagnostic>) {}

    fn states_properties(&self) -> bool {
        true
    }

    fn specify(&self, subject: &Subject<'_>, system: &mut System, report: &mut Vec<Diagnostic>) {
        specify::specify(subject, system, report);
    }
}
