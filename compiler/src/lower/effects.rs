//! What the plugins asked of one role, cut down to what its checks depend on.

use std::collections::{HashMap, HashSet};

use sessc_ir::expr::Expr;
use sessc_ir::monitor::{Clause, RoleId, SlotId};

use crate::Protocol;
use crate::graph::EdgeId;
use crate::plugin::{Effects, Lowering};

/// Here `Expr::Input` counts the fields of the merged payload.
pub(crate) struct RoleEffects {
    /// Each with a number that it shares with those that mean the same. Zero means nothing to do.
    by_edge: HashMap<EdgeId, (Effects, usize)>,
    nothing: Effects,
}

impl RoleEffects {
    pub fn new(protocol: &Protocol, role: RoleId) -> Self {
        let mut all: Vec<(EdgeId, Effects)> = protocol
            .lowering
            .of_role(role)
            .map(|(edge, effects)| (edge, effects.clone()))
            .collect();
        let expiry = Effects::of_expiry(&protocol.lowering, role);
        let needed = needed_slots(all.iter().map(|(_, it)| it).chain([&expiry]), Vec::new());
        for (edge, effects) in &mut all {
            effects.retain_writes(|slot| needed.contains(&slot));
            effects.drop_repeats();
            effects.read_merged_payload(protocol, *edge);
        }
        let mut classes = Classes::default();
        let by_edge = all.into_iter().map(|(edge, effects)| {
            let class = classes.of(&effects);
            (edge, (effects, class))
        });
        RoleEffects {
            by_edge: by_edge.collect(),
            nothing: Effects::default(),
        }
    }

    pub fn of(&self, edge: EdgeId) -> &Effects {
        self.by_edge
            .get(&edge)
            .map_or(&self.nothing, |(effects, _)| effects)
    }

    pub fn class(&self, edge: EdgeId) -> usize {
        self.by_edge.get(&edge).map_or(0, |(_, class)| *class)
    }
}

/// Numbers effects by what they mean. Zero means nothing to do.
#[derive(Default)]
pub(crate) struct Classes(HashMap<String, usize>);

impl Classes {
    pub fn of(&mut self, effects: &Effects) -> usize {
        if *effects == Effects::default() {
            return 0;
        }
        // Doubles keep effects from being hashed, so their printed form stands in.
        let (key, fresh) = (format!("{:?}", effects.anonymous()), self.0.len() + 1);
        *self.0.entry(key).or_insert(fresh)
    }
}

/// The slots that a check reads or that are `wanted`, and those that flow into them.
pub(crate) fn needed_slots<'a>(
    all: impl Iterator<Item = &'a Effects>,
    wanted: Vec<SlotId>,
) -> HashSet<SlotId> {
    let mut todo = wanted;
    let mut inputs: HashMap<SlotId, Vec<SlotId>> = HashMap::new();
    for effects in all {
        todo.extend(effects.checked_slots());
        for assignment in &effects.assignments {
            let read = slots_in(assignment.key.iter().chain([&assignment.value]));
            inputs.entry(assignment.slot).or_default().extend(read);
        }
    }
    let mut needed = HashSet::new();
    while let Some(slot) = todo.pop() {
        needed.insert(slot);
        todo.extend(inputs.remove(&slot).into_iter().flatten());
    }
    needed
}

pub(crate) fn slots_in<'a>(expressions: impl Iterator<Item = &'a Expr>) -> Vec<SlotId> {
    let mut slots = Vec::new();
    for expression in expressions {
        expression.walk(&mut |part| {
            if let Expr::Slot(slot) = part {
                slots.push(*slot);
            }
        });
    }
    slots
}

impl Effects {
    /// The session's expiry and then those that `role` keeps for its peers, as checks that belong
    /// to no edge.
    pub(super) fn of_expiry(lowering: &Lowering, role: RoleId) -> Effects {
        let skews = lowering.skews.iter().filter(|((own, _), _)| *own == role);
        let paired = skews.filter_map(|(_, skew)| skew.expiry.as_ref());
        Effects {
            bounds: lowering.expiry.iter().chain(paired).cloned().collect(),
            ..Effects::default()
        }
    }

    fn checked_slots(&self) -> Vec<SlotId> {
        let limits = self.bounds.iter().map(|bound| &bound.limit);
        let mut slots = slots_in(limits.chain(self.guards.iter().map(|guard| &guard.holds)));
        slots.extend(self.bounds.iter().map(|bound| bound.clock));
        slots
    }

    /// Setting one entry of a map keeps the others, so it reads the map.
    pub(crate) fn reads(&self) -> Vec<SlotId> {
        let mut slots = self.checked_slots();
        for assignment in &self.assignments {
            slots.extend(slots_in(assignment.key.iter().chain([&assignment.value])));
            slots.extend(assignment.key.is_some().then_some(assignment.slot));
        }
        slots
    }

    pub(crate) fn writes(&self) -> impl Iterator<Item = SlotId> {
        self.assignments
            .iter()
            .map(|assignment| assignment.slot)
            .chain(self.resets.iter().copied())
    }

    pub(crate) fn overwrites(&self, slot: SlotId) -> bool {
        self.resets.contains(&slot)
            || self
                .assignments
                .iter()
                .any(|a| a.slot == slot && a.key.is_none())
    }

    pub(crate) fn retain_writes(&mut self, keep: impl Fn(SlotId) -> bool) {
        self.assignments.retain(|assignment| keep(assignment.slot));
        self.resets.retain(|slot| keep(*slot));
    }

    /// The same effects, without where they were written.
    pub(crate) fn anonymous(&self) -> Effects {
        let mut copy = self.clone();
        let clauses = (copy.bounds.iter_mut().map(|bound| &mut bound.clause))
            .chain(copy.guards.iter_mut().map(|guard| &mut guard.clause))
            .chain(
                copy.assignments
                    .iter_mut()
                    .map(|assignment| &mut assignment.clause),
            );
        clauses.for_each(|clause| *clause = Clause::default());
        copy
    }

    /// Two plugins may ask for the same update.
    pub(crate) fn drop_repeats(&mut self) {
        self.resets.sort_unstable();
        self.resets.dedup();
        self.assignments.sort_by_key(|assignment| assignment.slot);
        self.assignments
            .dedup_by(|a, b| (a.slot, &a.key, &a.value) == (b.slot, &b.key, &b.value));
    }

    /// Has `Expr::Input` count the fields of the merged payload, and not those of `edge`.
    pub(crate) fn read_merged_payload(&mut self, protocol: &Protocol, edge: EdgeId) {
        let edge = &protocol.graph[edge];
        self.rewrite(&mut |part| {
            if let Expr::Input(index) = part
                && let Some(field) = edge.fields.get(*index as usize)
            {
                *index = protocol.payloads.position(edge.letter, &field.name) as u32;
            }
        });
    }

    fn rewrite(&mut self, change: &mut impl FnMut(&mut Expr)) {
        let assigned = self
            .assignments
            .iter_mut()
            .flat_map(|a| a.key.iter_mut().chain([&mut a.value]));
        let limits = self.bounds.iter_mut().map(|bound| &mut bound.limit);
        let guards = self.guards.iter_mut().map(|guard| &mut guard.holds);
        limits
            .chain(guards)
            .chain(assigned)
            .for_each(|expression| expression.rewrite(change));
    }

    pub(super) fn rename_slots(&mut self, rename: impl Fn(SlotId) -> SlotId) {
        self.rewrite(&mut |part| {
            if let Expr::Slot(slot) = part {
                *slot = rename(*slot);
            }
        });
        let clocks = self
            .bounds
            .iter_mut()
            .map(|bound| &mut bound.clock)
            .chain(&mut self.resets);
        let assigned = self
            .assignments
            .iter_mut()
            .map(|assignment| &mut assignment.slot);
        clocks
            .chain(assigned)
            .for_each(|slot| *slot = rename(*slot));
    }
}
