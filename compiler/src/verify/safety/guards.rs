//! Proves, for all values, that guards only steer: they never leave a role with nothing to send,
//! and never refuse what a peer may send. It also finds the branches that they may keep shut.

use sessc_ir::types::Type;

use crate::lower::needed_slots;
use crate::verify::assumptions::{COLLECTIONS_FIT, NO_OVERFLOW, may_overflow};
use crate::verify::induction::{self, Induction, Peers};
use crate::verify::{Delivery, Edge, Inquiry, System};

fn is_guarded(edge: &Edge) -> bool {
    !edge.effects.guards.is_empty()
}

/// What it takes besides [`leave_out`] for a system to be as safe as its order.
pub fn assumptions(system: &System) -> Vec<String> {
    let computes = system.edges().any(|Edge { effects, .. }| {
        let values = effects.assignments.iter().map(|it| &it.value);
        (effects.guards.iter().map(|it| &it.holds).chain(values)).any(may_overflow)
    });
    let collects = (system.defined()).any(|role| failing_updates(system, role).any(is_collection));
    let all = [(computes, NO_OVERFLOW), (collects, COLLECTIONS_FIT)];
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

/// The system without its values, if no guard can bring a role to a halt. Each edge that the prover
/// cannot show to be always open [may be shut](Edge::may_be_shut).
pub fn leave_out(inquiry: &Inquiry<'_>) -> Option<System> {
    let (system, prover) = (inquiry.system, induction::prover(inquiry.solver));
    let invariants = system.invariants.iter().filter(|it| it.alone.is_none());
    let known = Induction::of(system, &Vec::from_iter(invariants), Peers::Trusted, &prover);
    // In a global protocol a receiver checks only what the sender has, on the same values.
    let agrees =
        system.is_global && system.delivery == Delivery::Ordered && !system.has_crossed_guards();
    let places = system.defined().flat_map(|role| {
        let (known, states) = (&known, 0..system.roles[role].states.len());
        states.map(move |state| Place {
            system,
            known,
            role,
            state,
        })
    });
    let are_total = (system.defined()).all(|role| failing_updates(system, role).all(is_collection));
    (are_total && places.clone().all(|place| place.never_halts(agrees))).then_some(())?;

    let mut order = system.order_only();
    for place in places {
        let bare = &mut order.roles[place.role].states[place.state].edges;
        for (bare, edge) in bare.iter_mut().zip(place.edges()) {
            bare.may_be_shut = !place.is_always_open(edge);
        }
    }
    Some(order)
}

/// One state of one role, with all that is known there.
struct Place<'k, 'a> {
    system: &'a System,
    known: &'k Induction<'a>,
    role: usize,
    state: usize,
}

impl<'a> Place<'_, 'a> {
    fn edges(&self) -> &'a [Edge] {
        &self.system.roles[self.role].states[self.state].edges
    }

    fn can_pick(&self, among: &[&Edge]) -> bool {
        !among.iter().copied().all(is_guarded) || {
            let mut scene = self.known.scene(self.role, self.state);
            among.iter().for_each(|edge| scene.forbid_any_payload(edge));
            scene.is_impossible()
        }
    }

    /// Whether one of these receives takes whatever a peer sends that fits a guarded one.
    fn can_take(&self, among: &[&'a Edge]) -> bool {
        let guarded = among.iter().filter(|it| is_guarded(it));
        guarded.flat_map(|it| self.system.senders(it)).all(|send| {
            let mut scene = self.known.scene(self.role, self.state);
            let fits = |it: &&Edge| it.queue == send.queue && self.system.accepts(it, send.message);
            scene.forbid_taking(send, among.iter().copied().filter(fits));
            scene.is_impossible()
        })
    }

    fn never_halts(&self, agrees: bool) -> bool {
        let (picked, taken): (Vec<_>, Vec<_>) = self.edges().iter().partition(|it| it.is_picked());
        (picked.is_empty() || self.can_pick(&picked)) && (agrees || self.can_take(&taken))
    }

    /// Given that the role never halts. A receive can also lose its message to another run.
    fn is_always_open(&self, edge: &'a Edge) -> bool {
        let is_alone = self.edges().len() == 1;
        match edge.is_picked() {
            true => is_alone || self.can_pick(&[edge]),
            false => {
                (is_alone && !self.system.roles[self.role].has_regions()) || self.can_take(&[edge])
            }
        }
    }
}
