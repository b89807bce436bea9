//! Conversations that began before a change of the protocol, with calls that were unbound then.
//!
//! No session has their keys, so the first message that is seen of one would be out of order.

use std::collections::BTreeSet;
use std::sync::Arc;

use sessc_ir::Ir;
use sessc_ir::monitor::{Edge, MessageId, Monitor, State, StateId};
use sessc_ir::wire::{Exchange, Format, Reply, Source};

use super::{Edition, EditionId};

#[derive(Default)]
pub struct Stragglers {
    /// The editions under which calls may have passed unbound.
    formers: Vec<Arc<Edition>>,
    current: EditionId,
    /// Those that can come next in such a conversation.
    messages: BTreeSet<MessageId>,
}

impl Stragglers {
    /// Those under `current`, where `former` too may have let calls pass.
    pub fn with(&self, former: &Arc<Edition>, current: &Edition) -> Stragglers {
        let mut formers = self.formers.clone();
        formers.retain(|it| it.id != former.id);
        formers.push(former.clone());
        // A mediator cannot join a conversation halfway, checked or not.
        let seen = formers.iter().filter(|_| current.ir.component.is_none());
        let each = seen.map(|former| unseen(&current.ir, &former.ir));
        Stragglers {
            messages: each
                .flat_map(|it| following(&current.ir.monitor, &it))
                .collect(),
            current: current.id,
            formers,
        }
    }

    /// Whether one of them may go on with this message.
    pub fn may_send(&self, edition: &Edition, message: MessageId) -> bool {
        edition.id == self.current && self.messages.contains(&message)
    }
}

/// The messages of `current` that `former` would have let pass unbound.
fn unseen(current: &Ir, former: &Ir) -> BTreeSet<MessageId> {
    let was_seen = |new: &Exchange| {
        let callee = current.monitor.role_name(new.callee);
        (former.wires.iter().flat_map(|wire| &wire.exchanges)).any(|old| {
            former.monitor.role_name(old.callee) == callee
                && old.endpoint == new.endpoint
                && (old.conditions.is_empty() || old.conditions == new.conditions)
        })
    };
    let exchanges = current.wires.iter().flat_map(|wire| {
        // Such a connection stays under the edition of its first line, bound or not.
        let is_lines = matches!(wire.format, Format::Lines(_));
        (wire.exchanges.iter()).filter(move |it| !(is_lines && it.keys_by(&Source::Connection)))
    });
    let bindings = (exchanges.filter(|it| !was_seen(it)))
        .flat_map(|it| (it.request.iter()).chain(it.replies.iter().filter_map(Reply::binding)));
    bindings.map(|binding| binding.message).collect()
}

/// The messages that can come next after one or more `unseen` ones, which have made a difference.
fn following(monitor: &Monitor, unseen: &BTreeSet<MessageId>) -> BTreeSet<MessageId> {
    let edges = |id| monitor.state(id).into_iter().flat_map(|it| &it.edges);
    let opening = with_blocks(monitor, monitor.initial);
    let (mut reached, mut pending) = (BTreeSet::new(), Vec::from_iter(opening.clone()));
    while let Some(from) = pending.pop() {
        for edge in edges(from).filter(|edge| unseen.contains(&edge.message)) {
            if leaves_no_mark(monitor, from, edge) {
                continue;
            }
            let mut next = with_blocks(monitor, edge.to);
            // A step in a block leaves all that stands beside the block where it was.
            if from != monitor.initial && opening.contains(&from) {
                next.extend(&opening);
            }
            pending.extend(next.into_iter().filter(|it| reached.insert(*it)));
        }
    }
    let next = reached.into_iter().flat_map(edges);
    next.map(|edge| edge.message).collect()
}

/// The state, and the first states of all that can run while a strand stands there.
fn with_blocks(monitor: &Monitor, state: StateId) -> BTreeSet<StateId> {
    let (mut all, mut pending) = (BTreeSet::new(), [&[state], &*monitor.anytime].concat());
    while let Some(id) = pending.pop() {
        if let Some(state) = monitor.state(id).filter(|_| all.insert(id)) {
            pending.extend(state.starts.iter().chain(&state.forks));
        }
    }
    all
}

/// Whether it keeps nothing, and either loops or is a whole run.
fn leaves_no_mark(monitor: &Monitor, from: StateId, edge: &Edge) -> bool {
    let starts_run = monitor.anytime.contains(&from)
        || (monitor.states.iter()).any(|state| state.starts.contains(&from));
    let is_end = |it: &State| it.edges.is_empty() && it.starts.is_empty() && it.forks.is_empty();
    edge.assignments.is_empty()
        && edge.resets.is_empty()
        && (edge.to == from || starts_run && monitor.state(edge.to).is_some_and(is_end))
}
