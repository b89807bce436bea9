//! Lowers one role's machine to the IR's monitor.

mod depth;
mod effects;
mod expiry;
mod liveness;
mod messages;

use std::collections::HashMap;

use sessc_ir::monitor::{Edge, MessageId, Monitor, RoleId, SlotId, State};

pub(crate) use self::depth::loadable;
pub(crate) use self::effects::{Classes, RoleEffects, needed_slots, slots_in};
pub(crate) use self::liveness::drop_dead_values;
pub(crate) use self::messages::Payloads;
use crate::Protocol;
use crate::diagnostic::Diagnostic;
use crate::graph::{EdgeId, Graph, LetterId};
use crate::plugin::Effects;
use crate::project::{Chains, Machine, Subsets, View, early_messages};
use crate::source::SourceMap;

crate::codes! {
    PAYLOADS_CLASH = "E0210", "one message has payloads that do not fit together",
"On the wire a message is known by its sender, receiver and label, so a proxy reads it one way
wherever it occurs. Its occurrences may name different fields, but a field of one name, or one
position if it has no name, has one type. Give the messages different labels.";

    PAYLOADS_DIFFER = "W0211", "one message has payloads that do not fit together",
"The protocol can be checked and projected, since those go by labels. It cannot be compiled or
run for the two roles of this message: see E0210.";
}

pub(crate) fn monitor(
    protocol: &Protocol,
    role: RoleId,
    sources: &SourceMap,
) -> Result<Monitor, Vec<Diagnostic>> {
    let graph = &protocol.graph;
    let is_own = |letter: LetterId| graph[letter].involves(role);
    let mut messages = protocol.payloads.messages(graph, is_own)?;
    let own_letters = graph.letter_ids().filter(|letter| is_own(*letter));
    let message_ids: HashMap<_, _> = own_letters.zip((0..).map(MessageId)).collect();

    // Edges with different effects lead to different states, and the runtime follows all that pass.
    let effects = RoleEffects::new(protocol, role);
    let chains = Chains::new(graph);
    let view = View::new(&chains, role);
    let subsets = Subsets::new(&view, |edge| effects.class(edge)).map_err(|error| vec![error])?;
    let machine = &subsets.machine;
    let early = early_messages(&chains, machine, role).map_err(|error| vec![error])?;

    let first_edge = |state, index: usize| -> EdgeId { machine[state].transitions[index].edges[0] };
    let (minimal, kept) = machine.minimised(
        |state| &early[state.index()],
        |state, index| {
            (
                graph[first_edge(state, index)].span,
                effects.class(first_edge(state, index)),
            )
        },
    );
    let mut steps: Vec<Vec<Effects>> = (minimal.states.iter())
        .map(|state| {
            state
                .transitions
                .iter()
                .map(|next| effects.of(next.edges[0]).clone())
                .collect()
        })
        .collect();
    let all_slots = protocol.lowering.slots();
    let mut expiry = Effects::of_expiry(&protocol.lowering, role);
    let forgets =
        liveness::drop_dead_values(graph, &minimal, all_slots, &expiry.reads(), &mut steps);
    let used = used_slots(&steps);
    let renumber = |slot: SlotId| SlotId(used.partition_point(|other| *other < slot) as u32);
    let expiring = (expiry.bounds.first())
        .map(|bound| expiry::expiring_states(graph, &minimal, &steps, bound.clock));
    expiry.rename_slots(renumber);
    for message in &mut messages {
        message.skew = expiry::skew(&protocol.lowering, role, message, renumber).map(Box::new);
    }

    let states = minimal
        .state_ids()
        .zip(steps)
        .zip(forgets)
        .map(|((id, steps), forgets)| {
            let state = &minimal[id];
            let edges = state.transitions.iter().zip(steps).zip(forgets).map(
                |((next, mut step), forgets)| {
                    step.rename_slots(renumber);
                    Edge {
                        message: message_ids[&next.letter],
                        to: next.to,
                        source: sources.location(graph[next.edges[0]].span),
                        awaits_runs: step.awaits_runs,
                        bounds: step.bounds,
                        guards: step.guards,
                        assignments: step.assignments,
                        resets: step.resets,
                        forgets: forgets
                            .into_iter()
                            .filter(|slot| used.binary_search(slot).is_ok())
                            .map(renumber)
                            .collect(),
                    }
                },
            );
            let tables = &early[kept[id.index()].index()];
            State {
                edges: edges.collect(),
                is_final: may_end(&minimal, id),
                starts: state.starts.clone(),
                forks: state.forks.clone(),
                waiting: tables
                    .waiting
                    .iter()
                    .map(|letter| message_ids[letter])
                    .collect(),
                overtaking: tables
                    .overtaking
                    .iter()
                    .map(|letter| message_ids[letter])
                    .collect(),
                expiry: (expiring.as_ref())
                    .filter(|states| states[id.index()])
                    .and_then(|_| expiry.bounds.first().cloned()),
            }
        });
    Ok(Monitor {
        roles: graph.roles.iter().map(|role| role.text.clone()).collect(),
        role,
        messages,
        states: states.collect(),
        slots: used
            .iter()
            .map(|slot| all_slots[slot.index()].clone())
            .collect(),
        initial: minimal.initial,
        anytime: minimal.anytime.clone(),
        tolerance: protocol.lowering.tolerance(),
    })
}

/// A role that has nothing more to do is finished, even if the others go on for ever.
pub(crate) fn may_end(machine: &Machine, id: sessc_ir::monitor::StateId) -> bool {
    let state = &machine[id];
    state.is_final || (state.region == Graph::BODY && state.transitions.is_empty())
}

fn used_slots(steps: &[Vec<Effects>]) -> Vec<SlotId> {
    let mut used: Vec<SlotId> = steps
        .iter()
        .flatten()
        .flat_map(|step| step.writes().chain(step.reads()))
        .collect();
    used.sort_unstable();
    used.dedup();
    used
}
