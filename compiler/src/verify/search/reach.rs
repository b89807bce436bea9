//! What can still happen from each state of a space.

use super::space::{Space, Step};
use super::steering::Steering;
use super::symmetry::{Place, Symmetry};
use crate::progress::{self, Progress};

/// The steps of a space, by the state that they lead to. What a role, a place or a queue can come
/// to never depends on a branch that [may be shut](crate::verify::Edge::may_be_shut).
pub struct Backwards<'s, 'a> {
    steering: Steering,
    space: &'s Space<'a>,
    into: Vec<Vec<Step>>,
}

/// A yes or no for each state and each of some things, such as roles or queues.
pub struct Table {
    width: usize,
    bits: Vec<u64>,
}

impl Table {
    pub fn has(&self, state: usize, thing: usize) -> bool {
        let bit = state * self.width + thing;
        self.bits[bit / 64] >> (bit % 64) & 1 == 1
    }

    /// Whether it is new.
    fn insert(&mut self, state: usize, thing: usize) -> bool {
        let (bit, is_new) = (state * self.width + thing, !self.has(state, thing));
        self.bits[bit / 64] |= 1 << (bit % 64);
        is_new
    }
}

impl<'s, 'a> Backwards<'s, 'a> {
    pub fn of(space: &'s Space<'a>) -> Self {
        Backwards::of_steps(space, space.steps.iter())
    }

    /// Where stops are observed, it leaves out what a role sends when it is free to stop instead.
    pub fn of_sure_steps(space: &'s Space<'a>) -> Self {
        let steps = space.steps.iter().filter(|step| {
            let taken = space.taken(**step, 0);
            let may_stop = space.machines.locals[taken.from as usize].may_end;
            !(space.observes_stops && may_stop && taken.edge.is_send)
        });
        Backwards::of_steps(space, steps)
    }

    fn of_steps(space: &'s Space<'a>, steps: impl Iterator<Item = &'s Step>) -> Self {
        let mut into = vec![Vec::new(); space.len()];
        steps.for_each(|step| into[step.to as usize].push(*step));
        Backwards {
            steering: Steering::of(space),
            space,
            into,
        }
    }

    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        (self.into.iter().flatten()).filter(|step| self.steering.allows(step, |_| true))
    }

    /// A step may end in an image of its result, where a role or a queue goes by another number.
    /// `source` gives the number from before.
    fn reach(
        &self,
        width: usize,
        goals: impl Iterator<Item = (usize, usize)>,
        steering: Option<&Steering>,
        source: impl Fn(&Symmetry, usize) -> usize,
    ) -> Table {
        let bits = vec![0; (self.space.len() * width).div_ceil(64)];
        let (mut table, mut pending) = (Table { width, bits }, Vec::new());
        for (state, thing) in goals {
            pending.extend(table.insert(state, thing).then_some((state, thing)));
            while let Some((state, thing)) = pending.pop() {
                for step in &self.into[state] {
                    if steering.is_some_and(|it| !it.allows(step, |end| table.has(end, thing))) {
                        continue;
                    }
                    let thing = source(&self.space.symmetries[step.image as usize], thing);
                    let from = step.from as usize;
                    pending.extend(table.insert(from, thing).then_some((from, thing)));
                }
            }
        }
        progress::report(Progress::Working);
        table
    }

    /// Whether each state can lead to one of `goals` by any branches, as thing 0.
    pub fn of_states(&self, goals: impl Iterator<Item = usize>) -> Table {
        self.reach(1, goals.map(|state| (state, 0)), None, |_, only| only)
    }

    /// Whether each state leads to one that is among the `goals` of each role.
    pub fn of_roles(&self, goals: impl Iterator<Item = (usize, usize)>) -> Table {
        let width = self.space.system.roles.len();
        self.reach(width, goals, Some(&self.steering), |it, role| {
            it.role_sources[role]
        })
    }

    /// Whether each state leads to one that is among the `goals` of each of the places of an orbit.
    pub fn of_places(&self, orbit: &[Place], goals: impl Iterator<Item = (usize, usize)>) -> Table {
        self.reach(orbit.len(), goals, Some(&self.steering), |it, index| {
            orbit.partition_point(|other| *other < it.source_of(orbit[index]))
        })
    }

    /// Whether each queue can be read after each state: any letter, or the one that is given.
    pub fn reads(&self, letter: Option<u32>) -> Table {
        let reads = self.steps().filter_map(|step| {
            let taken = self.space.taken(*step, 0);
            let is_wanted = !taken.edge.is_send && letter.is_none_or(|it| it == taken.letter);
            Some((step.from as usize, taken.edge.queue.filter(|_| is_wanted)?))
        });
        let width = self.space.system.queues.len();
        self.reach(width, reads, Some(&self.steering), |it, queue| {
            it.queue_sources[queue]
        })
    }
}
