//! A run from the start of a system, in words and as a trace.

use std::collections::{HashMap, VecDeque};

use serde_json::Value as Json;
use sessc_ir::json::{self, Secrets};
use sessc_ir::types::Field;
use sessc_ir::value::Value;

use super::machines::Move;
use super::space::Space;
use crate::verify::{Sent, System, Trace};

pub struct Run<'a> {
    system: &'a System,
    pub moves: Vec<Move<'a>>,
}

impl<'a> Space<'a> {
    /// A run to an image of a state.
    pub fn run_to(&self, mut state: usize, mut image: usize) -> Run<'a> {
        let mut moves = Vec::new();
        while let Some(step) = self.reached_by(state) {
            (state, image) = (
                step.from as usize,
                self.symmetries.compose(step.image as usize, image),
            );
            moves.push(self.taken(step, image).clone());
        }
        moves.reverse();
        Run {
            system: self.system,
            moves,
        }
    }
}

impl Run<'_> {
    /// For each move, the one that sent its message: itself, unless it takes from a queue.
    fn origins(&self) -> Vec<usize> {
        let mut flight: HashMap<_, VecDeque<usize>> = HashMap::new();
        let origins = self.moves.iter().enumerate().map(|(at, next)| {
            let alike = flight.entry((next.edge.queue, next.letter)).or_default();
            match (next.edge.queue, next.edge.is_send) {
                (Some(_), true) => alike.push_back(at),
                (Some(_), false) => return alike.pop_front().unwrap_or(at),
                (None, _) => {}
            }
            at
        });
        origins.collect()
    }

    /// Leaves out the moves on which those of `roles` do not depend.
    pub fn keep_causes_of(&mut self, roles: &[usize]) {
        let mut needed_until = vec![None; self.system.roles.len()];
        roles
            .iter()
            .for_each(|role| needed_until[*role] = Some(usize::MAX));
        for (at, origin) in self.origins().into_iter().enumerate().rev() {
            if needed_until[self.moves[at].role] >= Some(at) {
                let sender = &mut needed_until[self.moves[origin].role];
                *sender = Some(origin).max(*sender);
            }
        }
        let mut places = 0..;
        (self.moves).retain(|next| needed_until[next.role] >= places.next());
    }

    /// The fields of a move's message that have a value.
    fn fields<'r>(&'r self, next: &'r Move) -> impl Iterator<Item = (&'r Field, Json)> {
        let fields = self.system.message(next.edge.message).fields.iter();
        let known = fields
            .zip(&next.payload)
            .filter(|(_, value)| **value != Value::Unknown);
        known.map(|(field, value)| (field, json::write(value, &field.ty, Secrets::Reveal)))
    }

    /// A line for each move. A payload is shown where it is picked, if anything depends on it.
    pub fn describe(&self) -> Vec<String> {
        let roles = &self.system.roles;
        let has_values = (self.system.edges())
            .any(|it| !it.effects.guards.is_empty() || !it.effects.assignments.is_empty());
        let words = |next: &Move| {
            let (role, peer) = (&roles[next.role].name, &roles[next.edge.peer].name);
            let mut message = self.system.message(next.edge.message).label.clone();
            let fields = self
                .fields(next)
                .map(|(field, value)| format!("{}: {value}", field.name));
            let fields = Vec::from_iter(fields).join(", ");
            if has_values && !fields.is_empty() && next.edge.is_picked() {
                message = format!("{message}({fields})");
            }
            match next.edge.is_send {
                true => format!("{role} sends `{message}` to {peer}"),
                false => format!("{role} receives `{message}` from {peer}"),
            }
        };
        self.moves.iter().map(words).collect()
    }

    /// The messages in an order that each role sees, if there is one.
    fn common_order(&self, origins: &[usize]) -> Option<Vec<usize>> {
        let mut seen_by = vec![VecDeque::new(); self.system.roles.len()];
        let mut takers = HashMap::new();
        for (next, origin) in self.moves.iter().zip(origins) {
            seen_by[next.role].push_back(*origin);
            takers.insert(*origin, next.role);
        }
        let mut order = Vec::new();
        loop {
            let ends = |origin: usize| [self.moves[origin].role, takers[&origin]];
            let fronts = seen_by.iter().filter_map(|all| all.front().copied());
            let due = fronts.filter(|it| {
                ends(*it)
                    .iter()
                    .all(|end| seen_by[*end].front() == Some(it))
            });
            // A message that nobody takes in the run comes as late as it can.
            let Some(origin) = due.min_by_key(|it| (ends(*it)[0] == ends(*it)[1], *it)) else {
                return seen_by.iter().all(VecDeque::is_empty).then_some(order);
            };
            for end in ends(origin) {
                seen_by[end].pop_front_if(|front| *front == origin);
            }
            order.push(origin);
        }
    }

    /// The messages as `role` sees them, and as the others do too unless some cross on their way.
    pub fn trace(&self, role: usize) -> Trace {
        let origins = self.origins();
        let queued = || self.moves.iter().filter(|it| it.edge.queue.is_some());
        let sent = queued().filter(|it| it.edge.is_send && it.edge.peer == role);
        let taken = queued().filter(|it| !it.edge.is_send && it.role == role);
        // What is still on its way to the role has no place among what it sees.
        let has_seen_all = sent.count() == taken.count();
        let common = self.common_order(&origins).filter(|_| has_seen_all);
        let order = common.unwrap_or_else(|| {
            let is_seen = |(at, next): &(usize, &Move)| {
                next.role == role || (origins[*at] == *at && next.edge.peer != role)
            };
            (self
                .moves
                .iter()
                .enumerate()
                .filter(is_seen)
                .map(|(at, _)| origins[at]))
            .collect()
        });
        let name = |role: usize| self.system.roles[role].name.clone();
        let sent = order.into_iter().map(|origin| {
            let next = &self.moves[origin];
            let (from, to) = match next.edge.is_send {
                true => (next.role, next.edge.peer),
                false => (next.edge.peer, next.role),
            };
            let fields = self
                .fields(next)
                .map(|(field, value)| (field.name.clone(), value));
            Sent {
                from: name(from),
                to: name(to),
                label: self.system.message(next.edge.message).label.clone(),
                payload: Json::Object(fields.collect()),
                at: 0.0,
            }
        });
        Trace {
            role: name(role),
            messages: sent.collect(),
        }
    }
}
