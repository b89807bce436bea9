//! Keeps each value only while something may still read it.

use std::collections::{BTreeMap, HashSet};

use sessc_ir::monitor::{Slot, SlotId};

use crate::graph::Graph;
use crate::plugin::Effects;
use crate::project::Machine;
use crate::syntax::tree::RegionKind;

/// A state, and the position of one of its transitions.
type Step = (usize, usize);

#[derive(Default)]
struct Uses {
    readers: Vec<usize>,
    writers: Vec<Step>,
    /// Strands that run side by side use it, so none of them can tell when it is dead.
    is_pinned: bool,
}

/// Removes the writes that nothing reads from `steps`, which has the effects of each transition of
/// each state. Gives the slots to forget on each transition. The `pinned` ones can be read at any
/// moment.
pub(crate) fn drop_dead_values(
    graph: &Graph,
    machine: &Machine,
    slots: &[Slot],
    pinned: &[SlotId],
    steps: &mut [Vec<Effects>],
) -> Vec<Vec<Vec<SlotId>>> {
    let mut arrivals: Vec<Vec<Step>> = vec![Vec::new(); steps.len()];
    let mut parents = vec![Vec::new(); steps.len()];
    for (from, state) in machine.states.iter().enumerate() {
        for (index, next) in state.transitions.iter().enumerate() {
            arrivals[next.to.index()].push((from, index));
        }
        state
            .starts
            .iter()
            .for_each(|entry| parents[entry.index()].push(from));
    }
    let mut forgets: Vec<_> = steps
        .iter()
        .map(|steps| vec![Vec::new(); steps.len()])
        .collect();
    let mut live_slot = vec![None; steps.len()];
    for (slot, uses) in uses(graph, machine, slots, steps)
        .into_iter()
        .filter(|(slot, uses)| !uses.is_pinned && !pinned.contains(slot))
    {
        let (mut todo, mut live) = (uses.readers, Vec::new());
        while let Some(state) = todo.pop() {
            if live_slot[state].replace(slot) != Some(slot) {
                live.push(state);
                let keeping = arrivals[state]
                    .iter()
                    .filter(|(from, index)| !steps[*from][*index].overwrites(slot));
                todo.extend(keeping.map(|(from, _)| from).chain(&parents[state]));
            }
        }
        let dies = |(from, index): Step| {
            live_slot[machine.states[from].transitions[index].to.index()] != Some(slot)
        };
        for (from, index) in uses.writers.into_iter().filter(|step| dies(*step)) {
            steps[from][index].retain_writes(|written| written != slot);
        }
        let leaving = live
            .into_iter()
            .flat_map(|from| (0..steps[from].len()).map(move |index| (from, index)));
        leaving
            .filter(|step| dies(*step))
            .for_each(|(from, index)| forgets[from][index].push(slot));
    }
    forgets
}

fn uses(
    graph: &Graph,
    machine: &Machine,
    slots: &[Slot],
    steps: &[Vec<Effects>],
) -> BTreeMap<SlotId, Uses> {
    let mut all: BTreeMap<SlotId, Uses> = BTreeMap::new();
    for (from, state) in machine.states.iter().enumerate() {
        let kinds: HashSet<RegionKind> = graph
            .enclosing(state.region)
            .filter_map(|region| graph[region].kind)
            .collect();
        let shares_all =
            kinds.contains(&RegionKind::Branch) || kinds.contains(&RegionKind::Anytime);
        for (index, effects) in steps[from].iter().enumerate() {
            let touched = effects.reads().into_iter().map(|slot| (slot, true));
            for (slot, is_read) in touched.chain(effects.writes().map(|slot| (slot, false))) {
                let uses = all.entry(slot).or_default();
                uses.is_pinned |= shares_all || (!kinds.is_empty() && slots[slot.index()].shared);
                match is_read {
                    true => uses.readers.push(from),
                    false => uses.writers.push((from, index)),
                }
            }
        }
    }
    all
}
