//! Proves, for all values, that guards only steer: they never leave a role with nothing to send,
//! and never refuse what a peer may send.

use sessc_ir::types::Type;

use crate::lower::needed_slots;
use crate::solver::Answer;
use crate::verify::assumptions::{COLLECTIONS_FIT, FAIR_GUARDS, NO_OVERFLOW, may_overflow};
use crate::verify::induction::{self, Induction, Peers};
use crate::verify::{Delivery, Edge, Inquiry, System};

fn is_guarded(edge: &Edge) -> bool {
    !edge.effects.guards.is_empty()
}

/// What it takes besides [`never_halt`] for a system to be as safe as its order.
pub fn assumptions(system: &System) -> Vec<String> {
    let mut states = system.roles.iter().flat_map(|role| &role.states);
    let steers = states.any(|state| state.edges.len() > 1 && state.edges.iter().any(is_guarded));
    let computes = system.edges().any(|Edge { effects, .. }| {
        let values = effects.assignments.iter().map(|it| &it.value);
        (effects.guards.iter().map(|it| &it.holds).chain(values)).any(may_overflow)
    });
    let collects = (system.defined()).any(|role| failing_updates(system, role).any(is_collection));
    let all = [
        (steers, FAIR_GUARDS),
        (computes, NO_OVERFLOW),
        (collects, COLLECTIONS_FIT),
    ];
    (all.into_iter()
        .filter(|(is_used, _)| *is_used)
        .map(|(_, it)| it.into()))
    .collect()
}

/// The type of each update that a role makes, and that can stop its message.
fn failing_updates(system: &System, number: usize) -> impl Iterator<Item = &Type> {
    let role = &system.roles[number];
    let effects = || role.edges().map(|edge| &edge.effects);
    let needed = needed_slots(effects(), system.fallible_slots(number));
    (effects().flat_map(|it| &it.assignments))
        .filter(move |it| needed.contains(&it.slot) && role.may_fail(it))
        .filter_map(|it| role.type_of(it.slot))
}

fn is_collection(ty: &Type) -> bool {
    matches!(ty, Type::List(_) | Type::Map(..))
}

pub fn never_halt(inquiry: &Inquiry<'_>) -> bool {
    let (system, prover) = (inquiry.system, induction::prover(inquiry.solver));
    let invariants = system.invariants.iter().filter(|it| it.alone.is_none());
    let known = Induction::of(system, &Vec::from_iter(invariants), Peers::Trusted, &prover);
    // In a global protocol a receiver checks only what the sender has, on the same values.
    let agrees =
        system.is_global && system.delivery == Delivery::Ordered && !system.has_crossed_guards();
    system.defined().all(|number| {
        let role = &system.roles[number];
        failing_updates(system, number).all(is_collection)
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
                    && (agrees || sends.all(is_taken))
            })
    })
}
