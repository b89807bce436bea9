//! One role's two monitors, renumbered so that they share their messages, fields and slots.

use std::collections::HashSet;

use sessc_ir::expr::{Expr, Relation};
use sessc_ir::monitor::{
    Bound, Clause, Comparison, Edge, MessageId, Monitor, Slot, SlotId, SlotKind, State, StateId,
};
use sessc_ir::value::Value;
use sessc_ir::wire::Wire;

use super::layout::{Layouts, Scope};
use super::messages::{Joint, join};
use super::report::Kind;
use super::version::{Both, Version};

/// What a program may say and hear, and how that looks on the wire.
pub struct Face {
    pub monitor: Monitor,
    pub wires: Vec<Wire>,
}

impl Face {
    pub fn role(&self) -> &str {
        self.monitor.role_name(self.monitor.role)
    }
}

pub struct Pair<'a> {
    pub role: &'a str,
    /// Their ids are positions in `messages`, in a message's `fields`, and in `slots`.
    pub monitors: Both<Monitor>,
    pub messages: Vec<Joint<'a>>,
    /// Those of OLD, and then those of NEW.
    pub slots: Vec<Slot>,
    /// The first slot of NEW.
    pub boundary: SlotId,
    /// Slots that one strand can change while another depends on them.
    pub volatile: HashSet<SlotId>,
    pub clocks: Both<Vec<SlotId>>,
}

/// A guard or a bound. In it, a clock's slot stands for the time that the clock shows.
#[derive(Clone)]
pub struct Condition<'a> {
    pub holds: Expr,
    pub kind: Kind,
    pub clause: &'a Clause,
}

/// The kinds of block that a state is in.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Around {
    run: bool,
    branch: bool,
    anytime: bool,
}

pub fn conditions(edge: &Edge) -> impl Iterator<Item = Condition<'_>> {
    let guards = edge.guards.iter().map(|guard| Condition {
        holds: guard.holds.clone(),
        kind: Kind::Guard,
        clause: &guard.clause,
    });
    edge.bounds.iter().map(of_bound).chain(guards)
}

pub fn of_bound(bound: &Bound) -> Condition<'_> {
    let relation = match bound.comparison {
        Comparison::Below => Relation::Less,
        Comparison::AtMost => Relation::LessOrEqual,
        Comparison::AtLeast => Relation::GreaterOrEqual,
        Comparison::Above => Relation::Greater,
    };
    let (clock, limit) = (Expr::Slot(bound.clock), bound.limit.clone());
    Condition {
        holds: Expr::Compare(relation, clock.into(), limit.into()),
        kind: Kind::Deadline,
        clause: &bound.clause,
    }
}

pub fn written(edge: &Edge) -> impl Iterator<Item = SlotId> {
    let assigned = edge.assignments.iter().map(|it| it.slot);
    assigned.chain(edge.resets.iter().copied())
}

pub fn slots_in(expr: &Expr) -> Vec<SlotId> {
    crate::lower::slots_in([expr].into_iter())
}

impl<'a> Pair<'a> {
    pub fn new(faces: Both<&'a Face>) -> Self {
        let mut layouts = Layouts::default();
        let (messages, places) = join(faces, &mut layouts);
        let mut slots = Vec::new();
        let monitors = Both::from_fn(|version| {
            let renumbering = Renumbering {
                version,
                first_slot: slots.len() as u32,
                layouts: &layouts,
                messages: &messages,
                places: &places[version],
            };
            let monitor = renumbering.apply(&faces[version].monitor);
            slots.extend(monitor.slots.iter().cloned());
            monitor
        });
        Pair {
            role: faces.old.role(),
            boundary: SlotId(monitors.old.slots.len() as u32),
            volatile: (Version::BOTH.iter())
                .flat_map(|version| volatile_slots(&monitors[*version], &slots))
                .collect(),
            clocks: Both::from_fn(|version| {
                let first = if version == Version::Old {
                    0
                } else {
                    monitors.old.slots.len() as u32
                };
                let own = (first..).map(SlotId).zip(&monitors[version].slots);
                own.filter(|(_, it)| matches!(it.kind, SlotKind::Clock { .. }))
                    .map(|(id, _)| id)
                    .collect()
            }),
            monitors,
            messages,
            slots,
        }
    }

    pub fn state(&self, version: Version, id: StateId) -> &State {
        &self.monitors[version].states[id.index()]
    }

    pub fn message(&self, id: MessageId) -> &Joint<'a> {
        &self.messages[id.index()]
    }

    pub fn has_clocks(&self) -> bool {
        !self.clocks.old.is_empty() || !self.clocks.new.is_empty()
    }

    pub fn is_clock(&self, slot: SlotId) -> bool {
        matches!(self.slots[slot.index()].kind, SlotKind::Clock { .. })
    }

    /// Whether the strand that stands at `from` can come to the message.
    pub fn can_follow(&self, version: Version, from: StateId, message: MessageId) -> bool {
        let (mut seen, mut pending) = (HashSet::new(), vec![from]);
        while let Some(id) = pending.pop() {
            for edge in &self.state(version, id).edges {
                if edge.message == message {
                    return true;
                }
                pending.extend(seen.insert(edge.to).then_some(edge.to));
            }
        }
        false
    }

    pub fn edges(&self, version: Version) -> impl Iterator<Item = &Edge> {
        (self.monitors[version].states.iter()).flat_map(|state| &state.edges)
    }
}

/// The edges of a state, with those of the blocks that can begin in it.
pub fn openers(monitor: &Monitor, id: StateId) -> Vec<&Edge> {
    let state = &monitor.states[id.index()];
    let inner = state.starts.iter().chain(&state.forks);
    let inner = inner.flat_map(|entry| openers(monitor, *entry));
    state.edges.iter().chain(inner).collect()
}

struct Renumbering<'a> {
    version: Version,
    first_slot: u32,
    layouts: &'a Layouts,
    messages: &'a [Joint<'a>],
    places: &'a [MessageId],
}

impl Renumbering<'_> {
    fn apply(&self, original: &Monitor) -> Monitor {
        let (version, mut monitor) = (self.version, original.clone());
        let all_edges = original.states.iter().flat_map(|state| &state.edges);
        let changing: HashSet<_> = all_edges.flat_map(written).collect();
        let mut types = Vec::new();
        for slot in &mut monitor.slots {
            types.push(None);
            if let SlotKind::Value { ty, initial, .. } = &mut slot.kind {
                // A record that is written out has its own version's layout.
                if self.layouts.has_changed(version, ty) && !is_empty(initial) {
                    *initial = Value::Record(vec![Value::Int(version as i64)].into());
                }
                let widened = self.layouts.widen(version, ty);
                types.pop();
                types.push(Some(std::mem::replace(ty, widened)));
            }
        }
        let moved = |slot: SlotId| SlotId(slot.0 + self.first_slot);
        let rewrite = |expr: &mut Expr, message: Option<&Joint>, kept: Option<SlotId>| {
            let inputs = message.map_or(&[][..], |it| it.declared(version));
            let kept = kept.and_then(|slot| types[slot.index()].as_ref());
            let scope = Scope {
                inputs,
                slots: &types,
            };
            self.layouts.renumber(version, expr, &scope, kept);
            expr.rewrite(&mut |part| match part {
                Expr::Input(index) => {
                    let place = message.and_then(|it| it.place_of(version, *index as usize));
                    *index = place.map_or(*index, |place| place as u32);
                }
                Expr::Slot(slot) => match &original.slots[slot.index()].kind {
                    SlotKind::Value { initial, ty, .. }
                        if !changing.contains(slot) && !self.layouts.has_changed(version, ty) =>
                    {
                        *part = Expr::Const(initial.clone())
                    }
                    _ => *slot = moved(*slot),
                },
                _ => {}
            });
        };
        for state in &mut monitor.states {
            for message in state.waiting.iter_mut().chain(&mut state.overtaking) {
                *message = self.places[message.index()];
            }
            if let Some(bound) = &mut state.expiry {
                bound.clock = moved(bound.clock);
                rewrite(&mut bound.limit, None, None);
            }
            for edge in &mut state.edges {
                edge.message = self.places[edge.message.index()];
                let message = Some(&self.messages[edge.message.index()]);
                for bound in &mut edge.bounds {
                    bound.clock = moved(bound.clock);
                    rewrite(&mut bound.limit, message, None);
                }
                for guard in &mut edge.guards {
                    rewrite(&mut guard.holds, message, None);
                }
                for assignment in &mut edge.assignments {
                    (assignment.key.iter_mut()).for_each(|key| rewrite(key, message, None));
                    rewrite(&mut assignment.value, message, Some(assignment.slot));
                    assignment.slot = moved(assignment.slot);
                }
                for slot in edge.resets.iter_mut().chain(&mut edge.forgets) {
                    *slot = moved(*slot);
                }
            }
        }
        monitor
    }
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::List(items) => items.is_empty(),
        Value::Map(entries) => entries.is_empty(),
        other => *other == Value::Unknown,
    }
}

fn volatile_slots(monitor: &Monitor, slots: &[Slot]) -> HashSet<SlotId> {
    let (body, mut seen) = (Around::default(), HashSet::new());
    let anytime = Around {
        anytime: true,
        ..body
    };
    let mut pending = Vec::from_iter(monitor.anytime.iter().map(|entry| (*entry, anytime)));
    pending.push((monitor.initial, body));
    let (mut volatile, mut read_anytime, mut set_in_body) =
        (HashSet::new(), Vec::new(), HashSet::new());
    while let Some((id, around)) = pending.pop() {
        if !seen.insert((id, around)) {
            continue;
        }
        let state = &monitor.states[id.index()];
        pending.extend(state.starts.iter().map(|it| {
            (
                *it,
                Around {
                    run: true,
                    ..around
                },
            )
        }));
        pending.extend(state.forks.iter().map(|it| {
            (
                *it,
                Around {
                    branch: true,
                    ..around
                },
            )
        }));
        for edge in &state.edges {
            pending.push((edge.to, around));
            let mut read = crate::lower::slots_in(edge.expressions());
            read.extend(edge.bounds.iter().map(|bound| bound.clock));
            let is_exposed = |slot: &SlotId| around != body && slots[slot.index()].shared;
            volatile.extend(read.iter().copied().filter(is_exposed));
            volatile.extend(written(edge).filter(|slot| around.branch || is_exposed(slot)));
            match around.anytime {
                true => read_anytime.extend(read),
                false => set_in_body.extend(written(edge)),
            }
        }
    }
    volatile.extend(
        read_anytime
            .into_iter()
            .filter(|it| set_in_body.contains(it)),
    );
    volatile
}
