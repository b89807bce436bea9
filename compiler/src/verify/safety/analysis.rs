//! The messages that are never read and the roles that never move, in a complete space.

use std::collections::{BTreeSet, HashMap};

use crate::verify::search::{Backwards, Moment, Space};
use crate::verify::{Delivery, Role};

/// Lists only the faults that nothing left out of the space can mend, nearest first.
pub struct Analysis {
    pub unread: Vec<Unread>,
    pub starved: Vec<Starved>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Unread {
    pub state: usize,
    pub queue: usize,
    pub letter: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Starved {
    pub state: usize,
    pub role: usize,
    /// The role's own state that it never leaves.
    pub at: usize,
}

impl Analysis {
    /// `is_covering` says that longer queues would let no role do more.
    pub fn of(space: &Space, is_covering: bool) -> Analysis {
        let back = Backwards::of_sure_steps(space);
        let meets_cut = back.of_states(space.cuts());
        let is_certain = |state: usize| is_covering || !meets_cut.has(state, 0);
        let mut unread = unread(space, &back, is_certain);
        let mut starved = starved(space, &back);
        starved.retain(|it| is_certain(it.state));
        unread.sort_unstable();
        starved.sort_unstable();
        Analysis { unread, starved }
    }

    pub fn has_fault(&self) -> bool {
        !self.unread.is_empty() || !self.starved.is_empty()
    }
}

/// Each letter that is next in some queue in some state.
fn waiting<'s>(space: &'s Space) -> impl Iterator<Item = Unread> + 's {
    space.moments().flat_map(|(state, moment)| {
        moment.busy_queues().flat_map(move |queue| {
            (moment.next_letters(queue)).map(move |letter| Unread {
                state,
                queue,
                letter,
            })
        })
    })
}

fn unread(space: &Space, back: &Backwards, is_certain: impl Fn(usize) -> bool) -> Vec<Unread> {
    let system = space.system;
    // Where order is kept, whatever is read from a queue next is its first message.
    let kind = |it: &Unread| (system.delivery == Delivery::Unordered).then_some(it.letter);
    let mut turns = HashMap::new();
    let mut is_lost = |&Unread { state, queue, .. }: &Unread| {
        let (moment, receiver) = (space.moment(state), system.queues[queue].to);
        let can_turn =
            (turns.entry(queue)).or_insert_with(|| system.roles[receiver].can_turn_to(queue));
        is_certain(state)
            || !moment
                .local(receiver)
                .standing
                .states()
                .any(|it| can_turn[it.index()])
            || is_evidently_unread(space, moment, queue)
    };
    let mut unread = Vec::new();
    for letter in BTreeSet::from_iter(waiting(space).map(|it| kind(&it))) {
        let is_read = back.reads(letter);
        let left =
            waiting(space).filter(|it| kind(it) == letter && !is_read.has(it.state, it.queue));
        unread.extend(left.filter(&mut is_lost));
    }
    unread
}

fn starved(space: &Space, back: &Backwards) -> Vec<Starved> {
    let taken = || {
        back.steps()
            .map(|step| (step.from as usize, space.taken(*step, 0)))
    };
    let moves = back.of_roles(taken().map(|(state, next)| (state, next.role)));
    let strands = |state: usize, role| space.moment(state).local(role).standing.states();
    let mut starved = Vec::new();
    for role in space.system.defined() {
        let written: &Role = &space.system.roles[role];
        if !written.has_regions() {
            let still = (0..space.len()).filter(|state| !moves.has(*state, role));
            let places =
                still.flat_map(|state| strands(state, role).map(move |at| (state, at.index())));
            let due = places.filter(|(_, at)| !written.states[*at].is_final);
            starved.extend(due.map(|(state, at)| Starved { state, role, at }));
            continue;
        }
        // One run or branch can starve while the role goes on with others.
        for at in (0..written.states.len()).filter(|at| !written.states[*at].is_final) {
            let orbit = space.orbit((role, at));
            let goals = orbit.iter().enumerate().flat_map(|(index, &(role, at))| {
                let is_left = move |state: &usize| strands(*state, role).all(|it| it.index() != at);
                let loops = taken().filter(move |(_, it)| {
                    it.role == role && [it.state, it.edge.to] == [at as u32; 2]
                });
                let states = (0..space.len()).filter(is_left);
                (states.chain(loops.map(|(state, _)| state))).map(move |state| (state, index))
            });
            let goes_on = back.of_places(&orbit, goals);
            let own = orbit.partition_point(|other| *other < (role, at));
            let still = (0..space.len()).filter(|state| !goes_on.has(*state, own));
            starved.extend(still.map(|state| Starved { state, role, at }));
        }
    }
    starved
}

/// Whether the receiver has ended or is free to, or each queue that it waits on starts with
/// something else.
pub fn is_evidently_unread(space: &Space, moment: Moment, queue: usize) -> bool {
    let receiver = space.system.queues[queue].to;
    let local = moment.local(receiver);
    let is_barred = |queue| space.system.delivery == Delivery::Ordered && moment.length(queue) > 0;
    let is_stuck = (local.offers.is_empty() || local.awaited.contains(&queue))
        && (local.offers.iter())
            .all(|(_, edge)| !edge.is_send && edge.queue.is_some_and(is_barred))
        && !moment.is_ready(receiver);
    is_stuck || (local.may_end && local.offers.iter().all(|(_, edge)| edge.is_send))
}
