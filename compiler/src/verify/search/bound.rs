//! Whether longer queues would let any role do more, by k-multiparty compatibility (Lange and
//! Yoshida).

use std::collections::HashMap;

use super::reach::Backwards;
use super::{Moment, Search, Space};
use crate::verify::{Delivery, Edge, Role, State};

fn is_directed(state: &State) -> bool {
    state.edges.windows(2).all(|two| two[0].peer == two[1].peer)
}

impl<'a> Search<'a> {
    /// Whether each role does in this space all that it can do over queues of any length. The
    /// roles may still get further apart than they do here.
    pub fn covers_each_role(&self, space: &Space<'a>) -> bool {
        let system = self.system;
        if space.is_exact() {
            return true;
        }
        let is_plain =
            system.delivery == Delivery::Ordered && !system.roles.iter().any(Role::has_regions);
        if !space.is_complete() || space.left_out().is_some() || !is_plain || !is_exhaustive(space)
        {
            return false;
        }
        if (system.roles.iter().flat_map(|role| &role.states)).all(is_directed) {
            return true;
        }
        // A reduction can hide a race, though it makes none up.
        is_independent(space)
            && (!space.is_reduced() || {
                let (before, is_affordable) = (
                    self.confirming.get(),
                    self.confirming.get() < self.limits.states,
                );
                let confirm = |full: &Space| {
                    self.confirming.set(before + full.len());
                    (full.is_complete()).then(|| is_exhaustive(full) && is_independent(full))
                };
                is_affordable && self.in_full(space.bound, confirm) == Some(true)
            })
    }
}

/// Each send that the bound blocks gets room. Where [`is_independent`] holds, its role stands still
/// until then.
fn is_exhaustive(space: &Space) -> bool {
    let is_read = Backwards::of_sure_steps(space).reads(None);
    space.moments().all(|(state, moment)| {
        let ready = space.system.defined().flat_map(|role| moment.ready(role));
        let mut blocked = ready.filter(|(_, next)| moment.is_blocked(next));
        blocked.all(|(_, next)| next.edge.queue.is_some_and(|it| is_read.has(state, it)))
    })
}

/// The bound decides nothing for a role that talks to several peers in one state: it blocks all of
/// its sends or none, and no peer can race the one whose message is there.
fn is_independent(space: &Space) -> bool {
    let back = Backwards::of(space);
    let mut found = HashMap::new();
    let mut can_come = |state: usize, rival: &Edge| {
        let sends = space.steps.iter().filter(|step| {
            let edge = space.taken(**step, 0).edge;
            edge.is_send && edge.queue == rival.queue && space.system.accepts(rival, edge.message)
        });
        let search = || back.of_states(sends.map(|step| step.from as usize));
        // Under a symmetry the queue goes by other numbers later.
        space.images() == 1
            && (found
                .entry((rival.queue, rival.message))
                .or_insert_with(search))
            .has(state, 0)
    };
    let mut is_unaffected = |state: usize, moment: Moment, role: usize| {
        let mut ready = moment.ready(role).map(|(_, next)| next);
        let Some(first) = ready.next() else {
            return true;
        };
        if first.edge.is_send {
            return ready.all(|next| moment.is_blocked(next) == moment.is_blocked(first));
        }
        let mut offered = moment.local(role).offers.iter().map(|(_, edge)| *edge);
        ready.all(|next| next.edge.peer == first.edge.peer)
            && offered.all(|edge| edge.peer == first.edge.peer || !can_come(state, edge))
    };
    (space.moments()).all(|(state, moment)| {
        (space.system.defined()).all(|role| is_unaffected(state, moment, role))
    })
}
