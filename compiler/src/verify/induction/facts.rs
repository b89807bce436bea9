//! What may be known in each of a role's states, besides the invariants.

use std::collections::{HashMap, HashSet};

use sessc_ir::expr::{Expr, Relation};
use sessc_ir::monitor::{SlotId, SlotKind};
use sessc_ir::value::Value;

use super::scene::{promises, substitute};
use crate::graph::RegionId;
use crate::lower::slots_in;
use crate::syntax::tree::RegionKind;
use crate::verify::{Role, System};

/// For one role.
const MOST_CANDIDATES: usize = 100;

pub struct Candidates {
    /// Conditions on the role's slots: its guards and its peers', and the constants that it sets.
    pub all: Vec<Expr>,
    pub reads: Vec<Vec<SlotId>>,
    /// For each state, whether another run or branch can move while a strand waits there.
    is_busy: Vec<bool>,
    /// The shared slots that are set in such states.
    contended: HashSet<SlotId>,
    /// The branches that set each slot.
    branches: HashMap<SlotId, HashSet<RegionId>>,
}

pub fn initial(role: &Role, slot: SlotId) -> Value {
    match &role.slots[slot.index()].kind {
        SlotKind::Value { initial, .. } => initial.clone(),
        SlotKind::Clock { .. } => Value::Unknown,
    }
}

fn conditions(system: &System, role: &Role) -> Vec<Expr> {
    let equals =
        |slot, value| Expr::Compare(Relation::Equal, Expr::Slot(slot).into(), Box::new(value));
    let (mut all, mut constants) = (Vec::new(), Vec::new());
    for edge in role.edges() {
        let updates = || {
            edge.effects
                .assignments
                .iter()
                .filter(|it| it.key.is_none())
        };
        let kept = |part: &Expr| match part {
            Expr::Slot(_) => Some(part.clone()),
            _ => updates()
                .find(|it| it.value == *part)
                .map(|it| Expr::Slot(it.slot)),
        };
        let mut guards: Vec<Expr> = edge
            .effects
            .guards
            .iter()
            .map(|it| it.holds.clone())
            .collect();
        if !edge.is_send && updates().next().is_some() {
            guards.extend(promises(system, edge).concat());
        }
        all.extend(guards.iter().filter_map(|guard| substitute(guard, kept)));
        let set = updates().filter(|it| matches!(it.value, Expr::Const(_)));
        constants.extend(set.map(|it| equals(it.slot, it.value.clone())));
    }
    let first = role
        .variables
        .iter()
        .map(|it| equals(it.slot, Expr::Const(initial(role, it.slot))));
    let mut distinct = Vec::new();
    for condition in all.into_iter().chain(constants).chain(first) {
        if distinct.len() < MOST_CANDIDATES && !distinct.contains(&condition) {
            distinct.push(condition);
        }
    }
    distinct
}

impl Candidates {
    pub fn of(system: &System, role: &Role) -> Candidates {
        let mut is_busy = vec![!role.anytime.is_empty(); role.states.len()];
        let opens = |id: &usize| {
            let state = &role.states[*id];
            !(state.starts.is_empty() && state.forks.is_empty() && state.within.is_empty())
        };
        let mut pending: Vec<usize> = (0..role.states.len()).filter(opens).collect();
        while let Some(id) = pending.pop() {
            if !std::mem::replace(&mut is_busy[id], true) {
                pending.extend(role.states[id].edges.iter().map(|edge| edge.to as usize));
            }
        }
        let (mut contended, mut branches) = (HashSet::new(), HashMap::<_, HashSet<_>>::new());
        for (state, _) in role.states.iter().zip(&is_busy).filter(|(_, busy)| **busy) {
            for slot in state.edges.iter().flat_map(|edge| edge.effects.writes()) {
                if role.slots[slot.index()].shared {
                    contended.insert(slot);
                } else if state.within.first() == Some(&RegionKind::Branch) {
                    branches.entry(slot).or_default().insert(state.region);
                }
            }
        }
        let all = conditions(system, role);
        Candidates {
            reads: all.iter().map(|it| slots_in([it].into_iter())).collect(),
            all,
            is_busy,
            contended,
            branches,
        }
    }

    /// Whether no other run or branch can change what a candidate reads while a strand waits in
    /// this state.
    pub fn survives(&self, candidate: usize, role: &Role, state: usize) -> bool {
        let is_own = |branch: &RegionId| *branch == role.states[state].region;
        let is_safe = |slot: &SlotId| {
            !self.contended.contains(slot)
                && self.branches.get(slot).into_iter().flatten().all(is_own)
        };
        !self.is_busy[state] || self.reads[candidate].iter().all(is_safe)
    }
}
