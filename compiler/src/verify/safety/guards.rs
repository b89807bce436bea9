//! Proves, for all values, that guards only steer: they never leave a role with nothing to send,
//! and never refuse what a peer may send.

use sessc_ir::expr::{Expr, Function, Operator};
use sessc_ir::monitor::{Assignment, SlotKind};
use sessc_ir::types::Type;
use sessc_ir::value::Value;

use crate::lower::needed_slots;
use crate::solver::Answer;
use crate::verify::induction::{self, Induction, Peers};
use crate::verify::{Edge, Inquiry, Role, System};

fn is_guarded(edge: &Edge) -> bool {
    !edge.effects.guards.is_empty()
}

/// What it takes besides [`never_halt`] for a system to be as safe as its order.
pub fn assumptions(system: &System) -> Vec<String> {
    let mut states = system.roles.iter().flat_map(|role| &role.states);
    let steers = states.any(|state| state.edges.len() > 1 && state.edges.iter().any(is_guarded));
    let mut computes = false;
    for Edge { effects, .. } in system.edges() {
        let values = effects.assignments.iter().map(|it| &it.value);
        for expr in effects.guards.iter().map(|it| &it.holds).chain(values) {
            expr.walk(&mut |part| computes |= matches!(part, Expr::Arithmetic(..)));
        }
    }
    let fairness = "no guard keeps a branch shut for ever while its choice keeps coming";
    let all = [(steers, fairness), (computes, "no arithmetic overflows")];
    (all.into_iter()
        .filter(|(is_used, _)| *is_used)
        .map(|(_, it)| it.into()))
    .collect()
}

/// Other than by a sum that overflows.
fn may_fail(role: &Role, update: &Assignment) -> bool {
    let SlotKind::Value { ty, limit, .. } = &role.slots[update.slot.index()].kind else {
        return false;
    };
    let mut may_fail = limit.is_some();
    update.value.walk(&mut |part| {
        may_fail |= match part {
            Expr::Arithmetic(Operator::Divide | Operator::Remainder, _, divisor) => {
                !matches!(**divisor, Expr::Const(Value::Int(1..) | Value::Uint(1..)))
            }
            Expr::Arithmetic(Operator::Subtract, ..) => *ty != Type::Int,
            Expr::Call(function, _) => !matches!(
                function,
                Function::Size | Function::Min | Function::Max | Function::Negate
            ),
            Expr::Index(..) => true,
            _ => false,
        }
    });
    may_fail
}

pub fn never_halt(inquiry: &Inquiry<'_>) -> bool {
    let (system, prover) = (inquiry.system, induction::prover(inquiry.solver));
    let invariants = system.invariants.iter().filter(|it| it.alone.is_none());
    let known = Induction::of(system, &Vec::from_iter(invariants), Peers::Trusted, &prover);
    system.defined().all(|number| {
        let role = &system.roles[number];
        let needed = needed_slots(role.edges().map(|edge| &edge.effects), Vec::new());
        let mut updates = role.edges().flat_map(|edge| &edge.effects.assignments);
        let is_total = !updates.any(|it| needed.contains(&it.slot) && may_fail(role, it));
        is_total
            && (0..role.states.len()).all(|state| {
                let edges = &role.states[state].edges;
                let (picked, taken): (Vec<_>, Vec<_>) = edges
                    .iter()
                    .partition(|it| it.is_send || it.queue.is_none());
                let can_pick = picked.is_empty() || !picked.iter().copied().all(is_guarded) || {
                    let mut scene = known.scene(number, state);
                    picked
                        .iter()
                        .for_each(|edge| scene.forbid_any_payload(edge));
                    scene.is_impossible()
                };
                let can_open = |edge: &Edge| {
                    let mut scene = known.scene(number, state);
                    scene.take(edge);
                    scene.solve() != Answer::Unsatisfiable
                };
                let mut sends =
                    (taken.iter().filter(|it| is_guarded(it))).flat_map(|it| system.senders(it));
                let is_taken = |send: &Edge| {
                    let mut scene = known.scene(number, state);
                    let fitting = (taken.iter())
                        .filter(|it| it.queue == send.queue && system.accepts(it, send.message));
                    scene.forbid_taking(send, fitting.copied());
                    scene.is_impossible()
                };
                can_pick
                    && edges.iter().filter(|it| is_guarded(it)).all(can_open)
                    && sends.all(is_taken)
            })
    })
}
