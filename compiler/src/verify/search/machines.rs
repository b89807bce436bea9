//! Each role's machine with its values written out, as far as a search has come. The IR's step
//! function says what each edge does, once for each place and payload.

use std::collections::HashMap;
use std::ops::Range;

use sessc_ir::expr::Expr;
use sessc_ir::monitor::{self, Monitor, SlotId, StateId};
use sessc_ir::session::{Offer, Standing};
use sessc_ir::value::Value;

use super::Observed;
use super::payloads::{Picked, Picker};
use super::uses::Uses;
use crate::lower::needed_slots;
use crate::verify::{Edge, Role, System};

/// What an entry of a table is taken to cost, besides its own size.
pub const OVERHEAD: usize = 48;

/// One role's state and values.
pub struct Local<'a> {
    pub role: usize,
    pub standing: Standing,
    pub may_end: bool,
    /// The edges that it could take if their guards allowed.
    pub offers: Vec<(Offer, &'a Edge)>,
    /// An edge of which only some payloads are among its moves.
    pub sampled: Option<&'a Edge>,
    /// Its moves that wait for no queue: sends, and receives from open roles.
    pub own: Range<u32>,
    /// The queues that it waits on.
    pub awaited: Vec<usize>,
    is_unfolded: bool,
}

/// An edge, taken from one [`Local`] with one payload.
#[derive(Clone)]
pub struct Move<'a> {
    pub role: usize,
    pub edge: &'a Edge,
    /// The role's state that the edge leaves.
    pub state: u32,
    pub payload: Vec<Value>,
    /// The message as it is in a queue, with only the fields that a receiver reads.
    pub letter: u32,
    pub from: u32,
    pub to: u32,
    /// It starts one run more than the bound allows.
    pub is_past_bound: bool,
    /// Its order among other roles' moves can be observed.
    pub is_visible: bool,
}

pub struct Machines<'a> {
    system: &'a System,
    observed: Observed<'a>,
    pub bound: usize,
    monitors: Vec<Monitor>,
    uses: Uses,
    /// The first ones are where each role starts.
    pub locals: Vec<Local<'a>>,
    pub moves: Vec<Move<'a>>,
    pub letters: Vec<(u32, Vec<Value>)>,
    local_numbers: HashMap<(usize, String), u32>,
    letter_numbers: HashMap<(u32, String), u32>,
    /// The moves by which a local takes a letter from a queue.
    takes: HashMap<(u32, usize, u32), Range<u32>>,
    pub bytes: usize,
}

/// With no clocks, and no slot that neither a guard nor the caller depends on.
fn monitor(role: &Role, observed: Vec<SlotId>) -> Monitor {
    let needed = needed_slots(role.edges().map(|edge| &edge.effects), observed);
    let ids = |states: &[u32]| states.iter().copied().map(StateId).collect();
    let edge = |edge: &Edge| {
        let mut effects = edge.effects.clone();
        effects.retain_writes(|slot| needed.contains(&slot));
        monitor::Edge {
            to: StateId(edge.to),
            awaits_runs: effects.awaits_runs,
            guards: effects.guards,
            assignments: effects.assignments,
            forgets: edge.forgets.clone(),
            ..monitor::Edge::default()
        }
    };
    let states = role.states.iter().map(|state| monitor::State {
        edges: state.edges.iter().map(edge).collect(),
        is_final: state.is_final,
        starts: ids(&state.starts),
        forks: ids(&state.forks),
        ..monitor::State::default()
    });
    Monitor {
        slots: role.slots.clone(),
        states: states.collect(),
        anytime: ids(&role.anytime),
        ..Monitor::default()
    }
}

impl Local<'_> {
    pub fn offers_to_send(&self) -> bool {
        self.offers.iter().any(|(_, edge)| edge.is_send)
    }
}

impl<'a> Machines<'a> {
    pub fn new(system: &'a System, observed: &Observed<'a>, bound: usize) -> Self {
        let monitors = system.roles.iter().enumerate().map(|(number, role)| {
            let reads = observed.invariants.iter().flat_map(|it| &it.reads);
            let own = reads.filter(|read| read.role == number);
            let slots = own.map(|read| read.slot);
            monitor(role, slots.chain(system.fallible_slots(number)).collect())
        });
        let monitors: Vec<_> = monitors.collect();
        let (locals, moves, letters, local_numbers, letter_numbers, takes) = Default::default();
        let mut machines = Machines {
            system,
            observed: observed.clone(),
            bound,
            uses: Uses::of(system, &monitors, &observed.invariants),
            monitors,
            locals,
            moves,
            letters,
            local_numbers,
            letter_numbers,
            takes,
            bytes: 0,
        };
        for role in 0..system.roles.len() {
            machines.local(role, Standing::start(&machines.monitors[role]));
        }
        machines
    }

    pub fn value(&self, local: u32, slot: SlotId) -> Value {
        let Local { role, standing, .. } = &self.locals[local as usize];
        (standing.shared(&self.monitors[*role], slot)).unwrap_or_default()
    }

    /// Empty unless [`Machines::deliver`] has been asked.
    pub fn takes(&self, local: u32, queue: usize, letter: u32) -> Range<u32> {
        (self.takes.get(&(local, queue, letter)).cloned()).unwrap_or_default()
    }

    fn local(&mut self, role: usize, standing: Standing) -> u32 {
        let key = (role, standing.shape());
        if let Some(known) = self.local_numbers.get(&key) {
            return *known;
        }
        let (monitor, written) = (&self.monitors[role], &self.system.roles[role]);
        let offers = standing.offers(monitor).into_iter().map(|offer| {
            let id = offer.edge();
            (
                offer,
                &written.states[id.state.index()].edges[id.index as usize],
            )
        });
        let offers: Vec<_> = offers.collect();
        let receives = offers.iter().filter(|(_, edge)| !edge.is_send);
        let mut awaited: Vec<usize> = receives.filter_map(|(_, edge)| edge.queue).collect();
        awaited.sort_unstable();
        awaited.dedup();
        let values = standing.states().count() * monitor.slots.len() * size_of::<Value>();
        self.bytes += 2 * size_of::<Local>() + OVERHEAD + values + 4 * key.1.len();
        self.bytes += size_of_val(&offers[..]);
        self.locals.push(Local {
            role,
            may_end: written.is_open() || standing.may_end(monitor),
            standing,
            offers,
            sampled: None,
            own: 0..0,
            awaited,
            is_unfolded: false,
        });
        self.local_numbers.insert(key, self.locals.len() as u32 - 1);
        self.locals.len() as u32 - 1
    }

    fn letter(&mut self, message: u32, payload: &[Value]) -> u32 {
        let read = |(index, value): (usize, &Value)| {
            let is_read = self.uses.received.contains(&(message, index));
            if is_read {
                value.clone()
            } else {
                Value::Unknown
            }
        };
        let payload: Vec<Value> = payload.iter().enumerate().map(read).collect();
        let entry = self.letter_numbers.entry((message, format!("{payload:?}")));
        *entry.or_insert_with_key(|(_, text)| {
            self.bytes += 2 * OVERHEAD + 4 * text.len();
            self.letters.push((message, payload));
            self.letters.len() as u32 - 1
        })
    }

    /// Adds the move by one of a local's offers, unless its guards refuse the payload.
    fn add(&mut self, from: u32, offer: usize, payload: Vec<Value>, letter: Option<u32>) {
        let local = &self.locals[from as usize];
        let (role, (offer, edge)) = (local.role, &local.offers[offer]);
        let Some(next) = local.standing.take(&self.monitors[role], offer, &payload) else {
            return;
        };
        let (edge, state) = (*edge, offer.edge().state.0);
        let is_past_bound = next.runs() > self.bound;
        let to = self.local(role, next);
        let letter = letter.unwrap_or_else(|| self.letter(edge.message, &payload));
        let mut shared = (self.observed.invariants.iter()).filter(|it| it.roles().len() > 1);
        let is_noticed = shared.any(|invariant| {
            let mut own = invariant.reads.iter().filter(|read| read.role == role);
            own.any(|it| {
                invariant.is_of_steps() || self.value(from, it.slot) != self.value(to, it.slot)
            })
        });
        let capacity = edge.queue.and_then(|it| self.system.queues[it].capacity);
        let makes_room = self.observed.capacities && !edge.is_send && capacity.is_some();
        self.bytes += 2 * size_of::<Move>() + size_of_val(&payload[..]);
        self.moves.push(Move {
            role,
            edge,
            state,
            payload,
            letter,
            from,
            to,
            is_past_bound,
            is_visible: is_noticed || makes_room,
        });
    }

    /// Finds a local's own moves.
    pub fn unfold(&mut self, id: u32) {
        if std::mem::replace(&mut self.locals[id as usize].is_unfolded, true) {
            return;
        }
        let first = self.moves.len() as u32;
        for index in 0..self.locals[id as usize].offers.len() {
            let local = &self.locals[id as usize];
            let (monitor, (offer, edge)) = (&self.monitors[local.role], &local.offers[index]);
            let (edge, at) = (*edge, offer.edge());
            let kept = &monitor.states[at.state.index()].edges[at.index as usize];
            // The search tries one moment only.
            let mut reads_time = false;
            (kept.expressions())
                .for_each(|it| it.walk(&mut |part| reads_time |= *part == Expr::Now));
            let is_assumed_away = offer.starts_run()
                && (self.system.runs).is_some_and(|most| local.standing.runs() >= most);
            let is_own = edge.is_picked() && !is_assumed_away;
            let picker = Picker {
                uses: &self.uses,
                hints: &self.observed.hints,
                monitor,
                standing: &local.standing,
                offer,
                edge: kept,
                message: edge.message,
                fields: &self.system.message(edge.message).fields,
            };
            let picked = if is_own {
                picker.pick()
            } else {
                Picked::default()
            };
            if picked.is_sample || reads_time {
                self.locals[id as usize].sampled = Some(edge);
            }
            (picked.payloads.into_iter()).for_each(|payload| self.add(id, index, payload, None));
        }
        self.locals[id as usize].own = first..self.moves.len() as u32;
    }

    /// Finds the moves by which a local takes a letter from a queue.
    pub fn deliver(&mut self, id: u32, queue: usize, letter: u32) {
        if self.takes.contains_key(&(id, queue, letter)) {
            return;
        }
        let (first, system) = (self.moves.len() as u32, self.system);
        for index in 0..self.locals[id as usize].offers.len() {
            let (edge, (sent, values)) = (
                self.locals[id as usize].offers[index].1,
                &self.letters[letter as usize],
            );
            if edge.queue == Some(queue)
                && let Some(sources) = system.message(edge.message).sources(system.message(*sent))
            {
                let payload = sources.iter().map(|it| values[*it].clone()).collect();
                self.add(id, index, payload, Some(letter));
            }
        }
        self.bytes += OVERHEAD;
        (self.takes).insert((id, queue, letter), first..self.moves.len() as u32);
    }
}
