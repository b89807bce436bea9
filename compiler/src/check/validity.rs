//! The conditions under which the subset machines implement the protocol. They are those of Li,
//! Stutz, Wies and Zufferey, "Complete Multiparty Session Type Projection with Automata" (2023),
//! with starting a run and ending the session as further ways to send.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use sessc_ir::monitor::{RoleId, StateId};

use crate::diagnostic::Diagnostic;
use crate::graph::{EdgeId, LetterId, RegionId};
use crate::project::{Availability, Subsets, View, ViewNode};

/// Something that a role does of its own accord.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Act {
    Send(LetterId),
    Start(RegionId),
    Stop,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Fault {
    /// The state offers the act, but from some of its nodes the protocol never allows it.
    Blind(Act),
    /// The state offers the act, and also a receive.
    Mixed(Act),
    /// While the state awaits `edge`, a message `early` that it also accepts can arrive first.
    Race { edge: EdgeId, early: LetterId },
}

/// The faults kept for one state. More would have the same cause.
const FAULTS_PER_STATE: usize = 4;

pub(super) fn faults(
    view: &View<'_>,
    subsets: &Subsets,
    availability: &mut Availability<'_>,
) -> Result<HashMap<StateId, Vec<Fault>>, Diagnostic> {
    let mut faults = HashMap::new();
    let mut heads = HashMap::new();
    for id in subsets.machine.state_ids() {
        let members = subsets.members[id.index()]
            .iter()
            .map(|member| &view.nodes[*member]);
        let members: Vec<&ViewNode> = members.collect();
        let mut found = unjustified_acts(view, &members);
        if found.is_empty() {
            found = races(view, subsets, id, availability, &mut heads)?;
        }
        if !found.is_empty() {
            faults.insert(id, found);
        }
    }
    Ok(faults)
}

fn acts(view: &View<'_>, node: &ViewNode) -> BTreeSet<Act> {
    let graph = view.graph;
    let sends = node
        .visible
        .iter()
        .filter(|(edge, _)| graph.letter(*edge).from == view.role);
    let starts = node
        .starts
        .iter()
        .filter(|region| graph.starter(**region) == Some(view.role));
    let sends = sends.map(|(edge, _)| Act::Send(graph[*edge].letter));
    let mut acts: BTreeSet<Act> = sends
        .chain(starts.map(|region| Act::Start(*region)))
        .collect();
    if node.is_final && !acts.is_empty() {
        acts.insert(Act::Stop);
    }
    acts
}

fn unjustified_acts(view: &View<'_>, members: &[&ViewNode]) -> Vec<Fault> {
    let own: Vec<BTreeSet<Act>> = members.iter().map(|member| acts(view, member)).collect();
    let offered: BTreeSet<Act> = own.iter().flatten().copied().collect();
    // Silent edges form no cycle, so every node reaches one that has none. Those must all agree.
    let last = members
        .iter()
        .zip(&own)
        .filter(|(member, own)| member.silent.is_empty() && own.len() < offered.len());
    let missing = last
        .take(FAULTS_PER_STATE)
        .filter_map(|(_, own)| offered.difference(own).next());
    let blind: Vec<Fault> = missing.map(|act| Fault::Blind(*act)).collect();
    let mut visible = members.iter().flat_map(|member| &member.visible);
    match offered.first() {
        Some(act)
            if blind.is_empty()
                && visible.any(|(edge, _)| view.graph.letter(*edge).to == view.role) =>
        {
            vec![Fault::Mixed(*act)]
        }
        _ => blind,
    }
}

/// `heads` remembers what a peer can have sent first, by the view's node and the peer.
fn races(
    view: &View<'_>,
    subsets: &Subsets,
    id: StateId,
    availability: &mut Availability<'_>,
    heads: &mut HashMap<(usize, RoleId), BTreeSet<LetterId>>,
) -> Result<Vec<Fault>, Diagnostic> {
    let (graph, state) = (view.graph, &subsets.machine[id]);
    let senders: BTreeSet<RoleId> = state
        .transitions
        .iter()
        .map(|next| graph[next.letter].from)
        .collect();
    if senders.len() < 2 {
        return Ok(Vec::new());
    }
    // Edges with one target differ only in who sent them, so two senders stand for them all.
    let mut by_target: BTreeMap<usize, Vec<EdgeId>> = BTreeMap::new();
    for (edge, target) in subsets.members[id.index()]
        .iter()
        .flat_map(|member| &view.nodes[*member].visible)
    {
        let edges = by_target.entry(*target).or_default();
        if edges.len() < 2
            && edges
                .iter()
                .all(|other| graph.letter(*other).from != graph.letter(*edge).from)
        {
            edges.push(*edge);
        }
    }
    let mut found = Vec::new();
    for (target, edges) in by_target {
        for peer in &senders {
            let Some(&edge) = edges.iter().find(|edge| graph.letter(**edge).from != *peer) else {
                continue;
            };
            let heads = match heads.entry((target, *peer)) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(entry) => {
                    let found = availability.heads_at(graph[edge].target, *peer, view.role)?;
                    entry.insert(
                        found
                            .heads
                            .iter()
                            .map(|(head, _)| graph[*head].letter)
                            .collect(),
                    )
                }
            };
            let early = heads.iter().find(|letter| state.on(**letter).is_some());
            found.extend(early.map(|early| Fault::Race {
                edge,
                early: *early,
            }));
            if found.len() == FAULTS_PER_STATE {
                return Ok(found);
            }
        }
    }
    Ok(found)
}
