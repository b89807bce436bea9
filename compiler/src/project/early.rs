//! For each state, the peers' messages that may arrive before their turn.

use std::collections::BTreeSet;

use sessc_ir::monitor::{RoleId, StateId};

use super::{Availability, Chains, Machine};
use crate::diagnostic::Diagnostic;
use crate::graph::{EdgeId, Graph, LetterId, TOO_LARGE};

const MAX_ENTRIES: usize = 2_000_000;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Early {
    /// May be first in their sender's queue, though the state cannot take them.
    pub waiting: BTreeSet<LetterId>,
    /// May be further back in that queue.
    pub overtaking: BTreeSet<LetterId>,
}

pub(crate) fn early_messages(
    chains: &Chains<'_>,
    machine: &Machine,
    role: RoleId,
) -> Result<Vec<Early>, Diagnostic> {
    let graph = chains.graph;
    let letters = chains.edges_of(role).iter().map(|edge| graph.letter(*edge));
    let peers: BTreeSet<RoleId> = letters
        .filter(|letter| letter.to == role)
        .map(|letter| letter.from)
        .collect();
    let mut availability = Availability::new(chains);
    let mut tables = Vec::new();
    let mut entries = 0;
    for state in &machine.states {
        // Until one of these edges, others' messages block nobody, so the search can start here.
        let edges: Vec<EdgeId> = state
            .transitions
            .iter()
            .flat_map(|next| &next.edges)
            .copied()
            .collect();
        let mut early = Early::default();
        for peer in &peers {
            let found = availability.queue_from(&edges, *peer, role)?;
            early
                .waiting
                .extend(found.heads.iter().map(|(edge, _)| graph[*edge].letter));
            early
                .overtaking
                .extend(found.behind.iter().map(|edge| graph[*edge].letter));
        }
        early.waiting.retain(|letter| state.on(*letter).is_none());
        entries += early.waiting.len() + early.overtaking.len();
        if entries > MAX_ENTRIES {
            let role = &graph.roles[role.index()];
            let message = format!(
                "the table of messages that can reach {role} early has more than {MAX_ENTRIES} entries"
            );
            return Err(Diagnostic::new(TOO_LARGE, role.span, message));
        }
        tables.push(early);
    }
    // A run that has not started is no strand yet, so the state that can start it speaks for it.
    for id in machine.state_ids() {
        let anytime = machine
            .anytime
            .iter()
            .filter(|_| machine[id].region == Graph::BODY);
        let runs: Vec<StateId> = machine[id].starts.iter().chain(anytime).copied().collect();
        for entry in &runs {
            let inner = tables[entry.index()].clone();
            tables[id.index()].waiting.extend(inner.waiting);
            tables[id.index()].overtaking.extend(inner.overtaking);
        }
        let is_taken = |letter| {
            runs.iter()
                .chain([&id])
                .any(|state| machine[*state].on(letter).is_some())
        };
        tables[id.index()]
            .waiting
            .retain(|letter| !is_taken(*letter));
    }
    Ok(tables)
}
