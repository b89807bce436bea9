//! Makes a system of local protocols, of projections, or of both.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::Hash;

use sessc_ir::monitor::{RoleId, SlotId, StateId};

use super::outline::Outline;
use super::system::{Delivery, Edge, Message, Queue, Role, State, System};
use crate::Protocol;
use crate::diagnostic::Diagnostic;
use crate::graph::{EdgeId, Graph};
use crate::local::LocalProtocol;
use crate::lower::{RoleEffects, drop_dead_values, may_end, slots_in};
use crate::plugin::{Effects, Lowering};
use crate::project::{Chains, Machine, Subsets, View};
use crate::syntax::tree::Name;

/// What one role of a system does. Roles find each other by name.
#[derive(Clone, Copy, Debug)]
pub enum Part<'a> {
    Local(&'a LocalProtocol),
    Role(&'a Protocol, RoleId),
}

/// Gives each distinct item a number, in the order in which they come.
pub(super) struct Numbering<T> {
    pub items: Vec<T>,
    numbers: HashMap<T, usize>,
}

impl<T: Clone + Eq + Hash> Numbering<T> {
    pub fn new() -> Self {
        Numbering {
            items: Vec::new(),
            numbers: HashMap::new(),
        }
    }

    pub fn number(&mut self, item: T) -> usize {
        *self.numbers.entry(item).or_insert_with_key(|item| {
            self.items.push(item.clone());
            self.items.len() - 1
        })
    }
}

impl<'a> Part<'a> {
    pub fn all_of(protocol: &'a Protocol) -> Vec<Part<'a>> {
        let roles = protocol.graph.role_ids();
        roles.map(|role| Part::Role(protocol, role)).collect()
    }

    /// The local protocols of each name, in the order of the names.
    pub fn groups(locals: &'a [LocalProtocol]) -> impl Iterator<Item = (&'a Name, Vec<Part<'a>>)> {
        let mut groups: BTreeMap<&str, (&Name, Vec<Part>)> = BTreeMap::new();
        for local in locals {
            let group = groups.entry(&local.name.text);
            (group.or_insert((&local.name, Vec::new())).1).push(Part::Local(local));
        }
        groups.into_values()
    }

    pub fn graph(self) -> &'a Graph {
        match self {
            Part::Local(local) => &local.graph,
            Part::Role(protocol, _) => &protocol.graph,
        }
    }

    /// Its position among the roles of its graph.
    pub fn role(self) -> RoleId {
        match self {
            Part::Local(local) => local.role,
            Part::Role(_, role) => role,
        }
    }

    pub fn lowering(self) -> &'a Lowering {
        match self {
            Part::Local(local) => &local.lowering,
            Part::Role(protocol, _) => &protocol.lowering,
        }
    }

    fn machine(self) -> Result<Machine, Diagnostic> {
        match self {
            Part::Local(local) => Ok(local.machine.clone()),
            Part::Role(protocol, role) => {
                let effects = RoleEffects::new(protocol, role);
                let view = View::new(&Chains::new(&protocol.graph), role);
                Ok(Subsets::new(&view, |edge| effects.class(edge))?.machine)
            }
        }
    }

    fn effects(self, edge: EdgeId) -> Effects {
        let effects = self.lowering().effects(edge, self.role());
        let mut effects = effects.cloned().unwrap_or_default();
        effects.drop_repeats();
        if let Part::Role(protocol, _) = self {
            effects.read_merged_payload(protocol, edge);
        }
        effects
    }

    fn message(self, edge: EdgeId) -> Message {
        let written = &self.graph()[edge];
        Message {
            label: self.graph().letter(edge).label.clone(),
            fields: match self {
                Part::Local(_) => written.fields.clone(),
                Part::Role(protocol, _) => protocol.payloads.fields(written.letter).into(),
            },
        }
    }

    /// The slots whose update depends on a branch that the role cannot see, and those that are
    /// computed from them. None of its guards reads one.
    fn unsure_slots(self, machine: &Machine, steps: &[Vec<Effects>]) -> HashSet<SlotId> {
        let mut unsure = HashSet::new();
        for next in machine.states.iter().flat_map(|state| &state.transitions) {
            let updates = |edge: &EdgeId| self.effects(*edge).anonymous().assignments;
            for pair in next.edges.windows(2) {
                let (a, b) = (updates(&pair[0]), updates(&pair[1]));
                let all = a.iter().chain(&b);
                let differing = all.filter(|it| !a.contains(it) || !b.contains(it));
                unsure.extend(differing.map(|it| it.slot));
            }
        }
        let mut known = 0;
        while std::mem::replace(&mut known, unsure.len()) < known {
            for update in steps.iter().flatten().flat_map(|it| &it.assignments) {
                let reads = slots_in(update.key.iter().chain([&update.value]));
                if reads.iter().any(|slot| unsure.contains(slot)) {
                    unsure.insert(update.slot);
                }
            }
        }
        unsure
    }
}

struct Builder<'a> {
    defined: usize,
    names: Numbering<&'a str>,
    queues: Numbering<(usize, usize)>,
    messages: Numbering<Message>,
}

impl<'a> Builder<'a> {
    fn role(&mut self, number: usize, part: Part<'a>) -> Result<Role, Diagnostic> {
        let (graph, lowering, machine) = (part.graph(), part.lowering(), part.machine()?);
        let effects = machine.states.iter().map(|state| {
            let transitions = state.transitions.iter();
            Vec::from_iter(transitions.map(|next| part.effects(next.edges[0])))
        });
        let mut steps: Vec<_> = effects.collect();
        let unsure = part.unsure_slots(&machine, &steps);
        (steps.iter_mut().flatten()).for_each(|it| it.retain_writes(|s| !unsure.contains(&s)));
        let mut variables = lowering.variables.clone();
        variables.retain(|it| it.keepers.contains(&part.role()) && !unsure.contains(&it.slot));
        let pinned: Vec<SlotId> = variables.iter().map(|it| it.slot).collect();
        let forgets = drop_dead_values(graph, &machine, lowering.slots(), &pinned, &mut steps);

        let numbers = |ids: &[StateId]| ids.iter().map(|id| id.0).collect();
        let states = machine.state_ids().zip(steps).zip(forgets);
        let states = states.map(|((id, steps), forgets)| {
            let state = &machine[id];
            let edges = state.transitions.iter().zip(steps).zip(forgets);
            let edges = edges.map(|((next, effects), forgets)| {
                let (letter, span) = (&graph[next.letter], graph[next.edges[0]].span);
                let is_send = letter.from == part.role();
                let peer = self.names.number(graph.role_name(letter.peer(part.role())));
                let ends = if is_send {
                    (number, peer)
                } else {
                    (peer, number)
                };
                let skipped = next.edges.iter().find_map(|it| lowering.skipped.get(it));
                let timed = (!effects.bounds.is_empty()).then_some(span);
                Edge {
                    is_send,
                    peer,
                    queue: (peer < self.defined).then(|| self.queues.number(ends)),
                    message: self.messages.number(part.message(next.edges[0])) as u32,
                    to: next.to.0,
                    span,
                    origins: next.edges.clone(),
                    unmodelled: skipped.copied().or(timed),
                    may_be_shut: false,
                    effects,
                    forgets,
                }
            });
            let around = graph.enclosing(state.region);
            State {
                edges: edges.collect(),
                is_final: may_end(&machine, id),
                starts: numbers(&state.starts),
                forks: numbers(&state.forks),
                region: state.region,
                within: around.filter_map(|region| graph[region].kind).collect(),
            }
        });
        Ok(Role {
            name: graph.role_name(part.role()).into(),
            states: states.collect(),
            anytime: numbers(&machine.anytime),
            slots: lowering.slots().to_vec(),
            variables,
        })
    }
}

impl System {
    /// Each part is for another role, and gives it its number. The roles with no part are open.
    pub fn new(name: &Name, parts: &[Part<'_>]) -> Result<System, Diagnostic> {
        let mut builder = Builder {
            defined: parts.len(),
            names: Numbering::new(),
            queues: Numbering::new(),
            messages: Numbering::new(),
        };
        for part in parts {
            builder.names.number(part.graph().role_name(part.role()));
        }
        let roles = (parts.iter().enumerate()).map(|(number, part)| builder.role(number, *part));
        let mut roles = roles.collect::<Result<Vec<_>, _>>()?;
        let open = builder.names.items.iter().skip(parts.len());
        roles.extend(open.map(|name| Role {
            name: (*name).into(),
            ..Role::default()
        }));
        let queues = builder.queues.items.into_iter().map(|(from, to)| Queue {
            from,
            to,
            capacity: None,
        });
        let is_global = (parts.iter())
            .all(|part| matches!(part, Part::Role(protocol, _) if protocol.name == *name));
        Ok(System {
            name: name.clone(),
            is_global,
            outline: (parts.first().filter(|_| is_global)).map(|it| Outline::of(it.graph())),
            roles,
            queues: queues.collect(),
            messages: builder.messages.items,
            delivery: Delivery::Ordered,
            runs: None,
            needs_safety: !is_global,
            invariants: Vec::new(),
            claims: Vec::new(),
        })
    }

    /// With nothing that a plugin would specify.
    pub fn of_protocol(protocol: &Protocol) -> Result<System, Diagnostic> {
        System::new(&protocol.name, &Part::all_of(protocol))
    }
}
