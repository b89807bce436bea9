//! Sends that a role cannot tell apart must mean the same to it.

use std::collections::{BTreeSet, HashMap, HashSet};

use sessc_ir::monitor::{RoleId, SlotId};

use super::CLAUSES_DIFFER;
use crate::Protocol;
use crate::diagnostic::Diagnostic;
use crate::graph::{EdgeId, NodeId};
use crate::lower::RoleEffects;
use crate::plugin::Effects;

pub(crate) fn merged_sends(protocol: &Protocol, role: RoleId) -> Vec<Diagnostic> {
    let graph = &protocol.graph;
    let transitions = protocol
        .machine(role)
        .states
        .iter()
        .flat_map(|state| &state.transitions);
    let mut merged = transitions
        .filter(|next| next.edges.len() > 1 && graph[next.letter].from == role)
        .peekable();
    if merged.peek().is_none() || protocol.lowering.of_role(role).next().is_none() {
        return Vec::new();
    }
    let effects = RoleEffects::new(protocol, role);
    let mut comparison = Comparison {
        protocol,
        effects: &effects,
        is_read: HashMap::new(),
    };
    let mut seen = HashSet::new();
    let conflicts = merged.filter_map(|next| comparison.conflict(&next.edges));
    let conflicts = conflicts.filter(|(_, other, _)| seen.insert(graph[*other].span));
    let errors = conflicts.map(|(first, other, what)| {
        let (role, label) = (graph.role_name(role), &graph.letter(first).label);
        Diagnostic::new(
            CLAUSES_DIFFER,
            graph[other].span,
            format!("{role} cannot know which clauses of `{label}()` apply"),
        )
        .label(what)
        .related(
            graph[first].span,
            format!("{role} cannot tell it from this one"),
        )
        .help("give the two messages different labels, or the same clauses")
    });
    errors.collect()
}

struct Comparison<'a> {
    protocol: &'a Protocol,
    effects: &'a RoleEffects,
    is_read: HashMap<(SlotId, NodeId), bool>,
}

impl Comparison<'_> {
    fn conflict(&mut self, edges: &[EdgeId]) -> Option<(EdgeId, EdgeId, String)> {
        let meanings: Vec<Effects> = edges
            .iter()
            .map(|edge| self.effects.of(*edge).anonymous())
            .collect();
        let same = |a: &Effects, b: &Effects| {
            a.awaits_runs == b.awaits_runs
                && same_items(&a.guards, &b.guards)
                && same_items(&a.bounds, &b.bounds)
        };
        if let Some(other) = meanings
            .iter()
            .position(|meaning| !same(meaning, &meanings[0]))
        {
            return Some((edges[0], edges[other], "its checks differ".to_owned()));
        }
        let written: BTreeSet<SlotId> = meanings.iter().flat_map(Effects::writes).collect();
        for slot in written {
            let update = |index: usize| {
                let Effects {
                    assignments,
                    resets,
                    ..
                } = &meanings[index];
                (
                    resets.contains(&slot),
                    Vec::from_iter(assignments.iter().filter(|a| a.slot == slot)),
                )
            };
            if (1..edges.len()).all(|index| update(index) == update(0)) {
                continue;
            }
            let mut live = (0..edges.len())
                .filter(|index| self.is_read(slot, self.protocol.graph[edges[*index]].target));
            if let Some(first) = live.next()
                && let Some(other) = live.find(|index| update(*index) != update(first))
            {
                let name = &self.protocol.lowering.slots()[slot.index()].name;
                return Some((
                    edges[first],
                    edges[other],
                    format!("what it does to `{name}` differs"),
                ));
            }
        }
        None
    }

    /// Whether the role can read `slot` from `start` on, before it overwrites it.
    fn is_read(&mut self, slot: SlotId, start: NodeId) -> bool {
        let graph = &self.protocol.graph;
        // Other strands may read it at any time.
        if graph.regions.len() > 1 {
            return true;
        }
        *self.is_read.entry((slot, start)).or_insert_with(|| {
            let (mut todo, mut seen) = (vec![start], HashSet::from([start]));
            while let Some(node) = todo.pop() {
                for edge in &graph[node].edges {
                    let effects = self.effects.of(*edge);
                    if effects.reads().contains(&slot) {
                        return true;
                    }
                    if !effects.overwrites(slot) && seen.insert(graph[*edge].target) {
                        todo.push(graph[*edge].target);
                    }
                }
            }
            false
        })
    }
}

fn same_items<T: PartialEq>(a: &[T], b: &[T]) -> bool {
    a.iter().all(|item| b.contains(item)) && b.iter().all(|item| a.contains(item))
}
