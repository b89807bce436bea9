//! One state of the whole system.

use std::ops::Range;

use super::machines::{Local, Move};
use super::space::Space;
use crate::verify::Delivery;

#[derive(Clone, Copy)]
pub struct Moment<'s, 'a> {
    space: &'s Space<'a>,
    /// Each role's [`Local`].
    pub locals: &'s [u32],
    /// The queue and the letter of all that is on its way, by queue.
    pub(super) flight: &'s [[u32; 2]],
}

/// Where one queue's messages are in `flight`.
fn span_of(flight: &[[u32; 2]], queue: usize) -> Range<usize> {
    let before = |limit: usize| flight.partition_point(|[q, _]| (*q as usize) < limit);
    before(queue)..before(queue + 1)
}

/// The distinct letters that can be the next from a queue.
pub(super) fn next_letters(
    flight: &[[u32; 2]],
    queue: usize,
    delivery: Delivery,
) -> impl Iterator<Item = u32> {
    let alike = flight[span_of(flight, queue)].chunk_by(|a, b| a == b);
    alike.map(|same| same[0][1]).take(match delivery {
        Delivery::Ordered => 1,
        Delivery::Unordered => usize::MAX,
    })
}

impl<'s, 'a> Moment<'s, 'a> {
    pub(super) fn unpack(space: &'s Space<'a>, words: &'s [u32]) -> Self {
        let (locals, flight) = words.split_at(space.system.roles.len());
        Moment {
            space,
            locals,
            flight: flight.as_chunks().0,
        }
    }

    pub fn local(self, role: usize) -> &'s Local<'a> {
        &self.space.machines.locals[self.locals[role] as usize]
    }

    pub fn length(self, queue: usize) -> usize {
        span_of(self.flight, queue).len()
    }

    /// The queues that hold something.
    pub fn busy_queues(self) -> impl Iterator<Item = usize> {
        let queues = self.flight.chunk_by(|a, b| a[0] == b[0]);
        queues.map(|queue| queue[0][0] as usize)
    }

    pub fn next_letters(self, queue: usize) -> impl Iterator<Item = u32> {
        next_letters(self.flight, queue, self.space.system.delivery)
    }

    /// All that is on its way in a queue.
    pub fn letters(self, queue: usize) -> impl Iterator<Item = u32> {
        self.flight[span_of(self.flight, queue)]
            .iter()
            .map(|it| it[1])
    }

    /// The moves that a role could make if there were no bound, with their numbers.
    pub fn ready(self, role: usize) -> impl Iterator<Item = (u32, &'s Move<'a>)> {
        let (machines, local) = (&self.space.machines, self.local(role));
        let takes = local.awaited.iter().flat_map(move |queue| {
            let letters = self.next_letters(*queue);
            letters.flat_map(move |letter| machines.takes(self.locals[role], *queue, letter))
        });
        (local.own.clone().chain(takes)).map(|id| (id, &machines.moves[id as usize]))
    }

    /// Whether only the bound keeps a move that is ready from being made.
    pub fn is_blocked(self, next: &Move) -> bool {
        let is_full = |queue| self.length(queue) >= self.space.bound;
        next.is_past_bound || (next.edge.is_send && next.edge.queue.is_some_and(is_full))
    }

    /// Whether a role can do anything, or could with other payloads or a higher bound.
    pub fn is_ready(self, role: usize) -> bool {
        self.local(role).sampled.is_some() || self.ready(role).next().is_some()
    }

    pub(super) fn after(self, next: &Move) -> Vec<u32> {
        let mut flight = self.flight.to_vec();
        if let Some(queue) = next.edge.queue {
            let (span, entry) = (span_of(self.flight, queue), [queue as u32, next.letter]);
            let place = match (self.space.system.delivery, next.edge.is_send) {
                (Delivery::Ordered, true) => span.end,
                (Delivery::Ordered, false) => span.start,
                (Delivery::Unordered, _) => flight.partition_point(|other| *other < entry),
            };
            match next.edge.is_send {
                true => flight.insert(place, entry),
                false => drop(flight.remove(place)),
            }
        }
        let mut words = [self.locals, flight.as_flattened()].concat();
        words[next.role] = next.to;
        words
    }
}
