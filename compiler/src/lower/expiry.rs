//! Finds the states in which a session can expire, and what that means for each message.

use sessc_ir::monitor::{Message, RoleId, Skew, SlotId, StateId};

use crate::graph::Graph;
use crate::plugin::{Effects, Lowering};
use crate::project::Machine;
use crate::syntax::tree::RegionKind;

/// By state: whether it is outside all runs, has something left to do, and can follow a reset of
/// `clock`. `steps` has the effects of each transition of each state.
pub(super) fn expiring_states(
    graph: &Graph,
    machine: &Machine,
    steps: &[Vec<Effects>],
    clock: SlotId,
) -> Vec<bool> {
    let mut todo: Vec<StateId> = Vec::new();
    for (state, steps) in machine.states.iter().zip(steps) {
        let resetting = state.transitions.iter().zip(steps);
        let resetting = resetting.filter(|(_, step)| step.resets.contains(&clock));
        // From inside a block, a reset reaches the session wherever it stands.
        todo.extend(resetting.map(|(next, _)| match state.region {
            Graph::BODY => next.to,
            _ => machine.initial,
        }));
    }
    let mut reached = vec![false; machine.states.len()];
    while let Some(id) = todo.pop() {
        if !std::mem::replace(&mut reached[id.index()], true) {
            todo.extend(machine[id].transitions.iter().map(|next| next.to));
            todo.extend(&machine[id].forks);
        }
    }
    let each = machine.states.iter().zip(reached).map(|(state, reached)| {
        let mut kinds = graph.enclosing(state.region).filter_map(|r| graph[r].kind);
        let is_over =
            state.transitions.is_empty() && state.starts.is_empty() && state.forks.is_empty();
        reached && !is_over && kinds.all(|kind| kind == RegionKind::Branch)
    });
    each.collect()
}

/// For one of the messages of `role`, with the slots of its monitor.
pub(super) fn skew(
    lowering: &Lowering,
    role: RoleId,
    message: &Message,
    renumber: impl Fn(SlotId) -> SlotId + Copy,
) -> Option<Skew> {
    let is_own = message.from == role;
    let peer = if is_own { message.to } else { message.from };
    let skew = lowering.skews.get(&(role, peer))?;
    let mut paired = Effects {
        bounds: Vec::from_iter(skew.expiry.clone()),
        ..Effects::default()
    };
    paired.rename_slots(renumber);
    let skew = Skew {
        expiry: paired.bounds.pop(),
        may_be_earlier: skew.may_be_earlier && !is_own,
        may_be_later: skew.may_be_later && !is_own,
    };
    (skew != Skew::default()).then_some(skew)
}
