//! The moves of the game. The mediator picks a move, and the two sides pick its outcome.

use std::collections::HashMap;

use sessc_ir::mediator::{Acknowledgement, Side, Sides};
use sessc_ir::monitor::{MessageId, StateId};

use super::Problem;
use crate::components::party::{Awaits, Sided};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Position {
    pub states: Sides<StateId>,
    /// By buffer, and in each the oldest first.
    pub held: Vec<Sided>,
    /// The call whose acknowledgement a side needs before it goes on.
    pub blocked: Sides<Option<(MessageId, Awaits)>>,
    /// The calls that can take a labelled reply, in order of their ids.
    open: Vec<Sided>,
    /// A bit for each need: its message has been read.
    seen: u64,
    /// A bit for each need: its message has been read and not yet used.
    unused: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Deed {
    Wait { may_end: bool },
    Send(usize, Acknowledgement),
    Drop(Sided),
    Answer(Sided),
}

/// Moves in the order in which a mediator likes them. It passes on what it can at once, and makes
/// up or discards as little as it can.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Liking {
    PassOn,
    DropUnwanted,
    /// Something waits for this insert.
    InsertNow,
    Answer,
    WaitForBoth,
    WaitForOne,
    InsertMissing,
    /// A drop or an insert of a message that both sides have.
    LastResort,
}

pub(super) struct Move {
    pub deed: Deed,
    pub liking: Liking,
    /// Each with the message that was read, if any.
    pub outcomes: Vec<(Option<Sided>, Position, Duties)>,
}

/// A bit for each thing that must happen again and again: the mediator waits, each side moves or
/// may have ended, and each buffer is empty or gives up its oldest message.
pub(super) type Duties = u64;
const WAITS: Duties = 1;
pub(super) const FIXED_DUTIES: usize = 3;

fn moves_duty(side: Side) -> Duties {
    2 << side as usize
}

/// A problem, with the tables that its moves look things up in.
pub(super) struct Rules<'a> {
    pub problem: &'a Problem<'a>,
    pub buffers: usize,
    buffer_of: HashMap<Sided, usize>,
    /// The translation that passes each message on.
    relays: HashMap<Sided, usize>,
    /// The translations that make each message.
    makers: HashMap<Sided, Vec<usize>>,
    /// For each message, the states of its side from which it can still come.
    reach: HashMap<Sided, Vec<bool>>,
    /// By a call and the state after it.
    awaits: HashMap<(Sided, StateId), Awaits>,
}

impl<'a> Rules<'a> {
    pub fn new(problem: &'a Problem<'a>) -> Self {
        let parties = problem.parties;
        let (mut buffers, mut buffer_of, mut awaits) =
            (HashMap::new(), HashMap::new(), HashMap::new());
        for said in parties.all().filter(|it| parties.is_said(*it)) {
            let fresh = buffers.len();
            buffer_of.insert(
                said,
                *buffers.entry((said.0, parties.peer(said))).or_insert(fresh),
            );
            let party = &parties.sides[said.0];
            for next in party
                .machine
                .state_ids()
                .filter_map(|it| party.after(it, said.1))
            {
                awaits
                    .entry((said, next))
                    .or_insert_with(|| party.awaits(said.1, next));
            }
        }
        let (mut relays, mut makers) = (HashMap::new(), HashMap::<_, Vec<_>>::new());
        for (index, it) in problem.translations.all.iter().enumerate() {
            relays.extend(
                it.source
                    .map(|source| (Sided(it.to.other(), source), index)),
            );
            makers
                .entry(Sided(it.to, it.message))
                .or_default()
                .push(index);
        }
        let reach = parties
            .all()
            .map(|it| (it, parties.sides[it.0].can_reach(it.1)));
        Rules {
            problem,
            buffers: buffers.len(),
            buffer_of,
            relays,
            makers,
            reach: reach.collect(),
            awaits,
        }
    }

    pub fn duties(&self) -> usize {
        FIXED_DUTIES + self.buffers
    }

    /// The moves at a position, the best liked first.
    pub fn moves(&self, at: &Position, capacity: usize) -> Vec<Move> {
        let mut moves = Vec::new();
        if self.stranded(at).is_some() {
            return moves;
        }
        for side in Side::BOTH {
            self.add_sends(at, side, &mut moves);
            if let Some((message, Awaits::Acknowledgement)) = at.blocked[side]
                && self
                    .problem
                    .permissions
                    .answers
                    .contains_key(&Sided(side, message))
            {
                let mut next = at.clone();
                next.blocked[side] = None;
                moves.push(self.act(Deed::Answer(Sided(side, message)), Liking::Answer, next, 0));
            }
        }
        self.add_drops(at, &mut moves);
        self.add_waits(at, capacity, &mut moves);
        moves.sort_by_key(|it| it.liking);
        moves
    }

    /// A held message that can neither be dropped nor ever be passed on.
    pub fn stranded(&self, at: &Position) -> Option<Sided> {
        (at.held.iter().copied()).find(|held| !self.is_wanted(at, *held) && !self.may_drop(*held))
    }

    /// A side that has something to say, which there is no room for.
    pub fn crowded_side(&self, at: &Position, capacity: usize) -> Option<Side> {
        Side::BOTH.into_iter().find(|side| {
            let is_full =
                |message| self.load(at, self.buffer_of[&Sided(*side, message)]) >= capacity;
            let mut moves = self.problem.parties.sides[*side].moves(at.states[*side]);
            self.may_speak(at, *side) && moves.any(|(message, _)| is_full(message))
        })
    }

    pub fn fullest(&self, at: &Position) -> usize {
        (0..self.buffers)
            .map(|buffer| self.load(at, buffer))
            .max()
            .unwrap_or(0)
    }

    fn load(&self, at: &Position, buffer: usize) -> usize {
        at.held
            .iter()
            .filter(|held| self.buffer_of[held] == buffer)
            .count()
    }

    fn may_speak(&self, at: &Position, side: Side) -> bool {
        self.problem.parties.sides[side].speaks(at.states[side]) && at.blocked[side].is_none()
    }

    fn may_drop(&self, message: Sided) -> bool {
        self.problem.permissions.drops.contains_key(&message)
    }

    fn can_come(&self, at: &Position, message: Sided) -> bool {
        self.reach[&message][at.states[message.0].index()]
    }

    /// Whether the other side can still take this message.
    fn is_wanted(&self, at: &Position, held: Sided) -> bool {
        self.relays.get(&held).is_some_and(|index| {
            let relay = &self.problem.translations.all[*index];
            self.can_come(at, Sided(relay.to, relay.message))
        })
    }

    fn is_at_rest(&self, at: &Position, side: Side) -> bool {
        self.problem.parties.sides[side].is_final(at.states[side]) && at.blocked[side].is_none()
    }

    /// The duties that are met by being at a position.
    fn met_at(&self, at: &Position) -> Duties {
        let resting = Side::BOTH
            .into_iter()
            .filter(|side| self.is_at_rest(at, *side));
        let all_buffers = ((1 << self.buffers) - 1) << FIXED_DUTIES;
        let empty =
            (at.held.iter()).fold(all_buffers, |bits, held| bits & !self.buffer_duty(*held));
        resting.fold(empty, |bits, side| bits | moves_duty(side))
    }

    fn buffer_duty(&self, message: Sided) -> Duties {
        1 << (FIXED_DUTIES + self.buffer_of[&message])
    }

    fn act(&self, deed: Deed, liking: Liking, next: Position, met: Duties) -> Move {
        let met = met | self.met_at(&next);
        let outcomes = vec![(None, next, met)];
        Move {
            deed,
            liking,
            outcomes,
        }
    }

    /// The messages before this one in its buffer.
    fn ahead(&self, at: &Position, index: usize) -> impl Iterator<Item = Sided> {
        let buffer = self.buffer_of[&at.held[index]];
        (at.held[..index].iter().copied()).filter(move |other| self.buffer_of[other] == buffer)
    }

    /// Where the oldest `message` is held, if it may pass those before it.
    fn releasable(&self, at: &Position, message: Sided) -> Option<usize> {
        let index = at.held.iter().position(|held| *held == message)?;
        let may_pass = |other| self.problem.permissions.may_swap(message, other);
        self.ahead(at, index).all(may_pass).then_some(index)
    }

    fn take(&self, at: &mut Position, index: usize) -> Duties {
        let is_oldest = self.ahead(at, index).next().is_none();
        let message = at.held.remove(index);
        if is_oldest {
            self.buffer_duty(message)
        } else {
            0
        }
    }

    fn add_drops(&self, at: &Position, moves: &mut Vec<Move>) {
        for (index, held) in at.held.iter().enumerate() {
            if self.may_drop(*held) && !at.held[..index].contains(held) {
                let mut next = at.clone();
                let met = self.take(&mut next, index);
                let liking = match self.is_wanted(at, *held) {
                    true => Liking::LastResort,
                    false => Liking::DropUnwanted,
                };
                moves.push(self.act(Deed::Drop(*held), liking, next, met));
            }
        }
    }

    /// The translations that make a message which `side` takes in `state`, each with its next state.
    fn makers_at(&self, side: Side, state: StateId) -> impl Iterator<Item = (usize, StateId)> {
        let party = &self.problem.parties.sides[side];
        let is_choice = party.moves(state).nth(1).is_some() || party.is_final(state);
        let all = party.moves(state).flat_map(move |(message, next)| {
            let makers = self.makers.get(&Sided(side, message)).into_iter().flatten();
            makers.map(move |index| (*index, next))
        });
        all.filter(
            move |(index, _)| match self.problem.translations.inserts[*index] {
                Some((_, is_default)) => is_default || self.problem.inserts_choose || !is_choice,
                None => true,
            },
        )
    }

    fn add_sends(&self, at: &Position, side: Side, moves: &mut Vec<Move>) {
        for (index, state) in self.makers_at(side, at.states[side]) {
            moves.extend(self.send(at, index, state));
        }
    }

    fn send(&self, at: &Position, index: usize, state: StateId) -> Option<Move> {
        let translation = &self.problem.translations.all[index];
        let made = Sided(translation.to, translation.message);
        let mut next = at.clone();
        next.states[made.0] = state;
        self.reach_receiver(&mut next, made)?;
        self.use_values(&mut next, index)?;
        let mut met = moves_duty(made.0);
        let mut acknowledgement = Acknowledgement::None;
        let Some(source) = translation.source.map(|id| Sided(made.0.other(), id)) else {
            let liking = self.liking_of_insert(at, &next, made);
            return Some(self.act(Deed::Send(index, acknowledgement), liking, next, met));
        };
        met |= self.take(&mut next, self.releasable(at, source)?);
        // A blocked side has said nothing since, so its call is the newest of its kind.
        if let Some((call, awaits)) = next.blocked[source.0]
            && call == source.1
            && !next.held.contains(&source)
        {
            next.blocked[source.0] = None;
            acknowledgement = match awaits {
                Awaits::Either => Acknowledgement::Relayed,
                _ => Acknowledgement::OnceTaken,
            };
        }
        Some(self.act(
            Deed::Send(index, acknowledgement),
            Liking::PassOn,
            next,
            met,
        ))
    }

    /// A reply needs an open call, and a blocked receiver takes nothing but that call's reply.
    fn reach_receiver(&self, at: &mut Position, made: Sided) -> Option<()> {
        let (parties, side) = (self.problem.parties, made.0);
        let calls = parties.sides[side].answered_by(made.1);
        if !calls.is_empty() {
            let index =
                (at.open.iter()).position(|open| open.0 == side && calls.contains(&open.1))?;
            let call = at.open.remove(index);
            at.blocked[side].take_if(|(blocking, _)| *blocking == call.1);
        }
        let is_busy = |(call, _)| {
            side == Side::Component || parties.peer(Sided(side, call)) == parties.peer(made)
        };
        (!at.blocked[side].is_some_and(is_busy)).then_some(())
    }

    fn use_values(&self, at: &mut Position, translation: usize) -> Option<()> {
        for (bit, need) in self.problem.translations.needs.iter().enumerate() {
            if need.translation == translation {
                let may_reuse = self.takes_latest(bit) || !self.can_come(at, need.message);
                ((if may_reuse { at.seen } else { at.unused }) >> bit & 1 == 1).then_some(())?;
                at.unused &= !(1 << bit);
            }
        }
        Some(())
    }

    fn takes_latest(&self, need: usize) -> bool {
        self.problem.all_take_latest || self.problem.translations.needs[need].takes_latest
    }

    /// An insert that nothing waits for is put off, since it may start a peer's clock.
    fn liking_of_insert(&self, at: &Position, next: &Position, made: Sided) -> Liking {
        let (parties, side) = (self.problem.parties, made.0);
        if parties
            .counterpart(made)
            .is_some_and(|source| self.can_come(at, source) || at.held.contains(&source))
        {
            return Liking::LastResort;
        }
        if next.open.len() < at.open.len() || next.unused != at.unused {
            return Liking::InsertNow;
        }
        let (mut todo, mut seen) = (vec![next.states[side]], vec![at.states[side]]);
        while let Some(state) = todo.pop() {
            if seen.contains(&state) {
                continue;
            }
            seen.push(state);
            for (index, after) in self.makers_at(side, state) {
                match self.problem.translations.all[index].source {
                    None => todo.push(after),
                    Some(id) if self.releasable(at, Sided(side.other(), id)).is_some() => {
                        return Liking::InsertNow;
                    }
                    Some(_) => {}
                }
            }
        }
        Liking::InsertMissing
    }

    /// A side that may have ended gives no sign of it. So the mediator can wait only for a side
    /// that must speak, unless nothing would be left undone.
    fn add_waits(&self, at: &Position, capacity: usize, moves: &mut Vec<Move>) {
        let reads = Sides::from_fn(|side| self.reads(at, side, capacity));
        let must_speak = |side: &Side| !self.is_at_rest(at, *side);
        let mut wait = |sides: &[Side], liking, may_end| {
            let outcomes = sides.iter().flat_map(|side| reads[*side].iter().flatten());
            let (deed, outcomes) = (Deed::Wait { may_end }, outcomes.cloned().collect());
            moves.push(Move {
                deed,
                liking,
                outcomes,
            });
        };
        let is_heard = |side: &Side| reads[*side].is_some();
        if at.held.is_empty() && !Side::BOTH.iter().any(must_speak) {
            if Side::BOTH
                .iter()
                .all(|side| is_heard(side) || !self.may_speak(at, *side))
            {
                wait(&Side::BOTH, Liking::WaitForBoth, true);
            }
            return;
        }
        if Side::BOTH.iter().all(is_heard) && Side::BOTH.iter().any(must_speak) {
            wait(&Side::BOTH, Liking::WaitForBoth, false);
        }
        for side in Side::BOTH.into_iter().filter(is_heard).filter(must_speak) {
            wait(&[side], Liking::WaitForOne, false);
        }
    }

    /// What a side may say next, if the mediator can take all of it.
    fn reads(
        &self,
        at: &Position,
        side: Side,
        capacity: usize,
    ) -> Option<Vec<(Option<Sided>, Position, Duties)>> {
        self.may_speak(at, side).then_some(())?;
        let (party, state) = (&self.problem.parties.sides[side], at.states[side]);
        let could_go_on = party.is_final(state)
            || party
                .moves(state)
                .any(|(it, _)| !self.may_drop(Sided(side, it)));
        let read = |(message, state)| {
            let said = Sided(side, message);
            let next = self.read(at, said, state, capacity)?;
            // A side that keeps choosing what may be dropped holds the session up by itself.
            let met = match could_go_on && self.may_drop(said) {
                true => Duties::MAX,
                false => WAITS | moves_duty(side) | self.met_at(&next),
            };
            Some((Some(said), next, met))
        };
        party.moves(state).map(read).collect()
    }

    fn read(
        &self,
        at: &Position,
        said: Sided,
        state: StateId,
        capacity: usize,
    ) -> Option<Position> {
        let buffer = self.buffer_of[&said];
        (self.load(at, buffer) < capacity).then_some(())?;
        let mut next = at.clone();
        next.states[said.0] = state;
        let end = next
            .held
            .partition_point(|held| self.buffer_of[held] <= buffer);
        next.held.insert(end, said);
        for (bit, need) in self.problem.translations.needs.iter().enumerate() {
            if need.message == said {
                (next.unused >> bit & 1 == 0).then_some(())?;
                next.seen |= 1 << bit;
                next.unused |= u64::from(!self.takes_latest(bit)) << bit;
            }
        }
        let awaits = self.awaits[&(said, state)];
        next.open.retain(|open| *open != said);
        if matches!(awaits, Awaits::Reply | Awaits::Either) {
            next.open
                .insert(next.open.partition_point(|open| *open < said), said);
        }
        if matches!(awaits, Awaits::Acknowledgement | Awaits::Either) {
            next.blocked[said.0] = Some((said.1, awaits));
        }
        Some(next)
    }
}
