//! Where a session stands: its strands of control and the values that they keep.

use serde::{Deserialize, Serialize};
use smallvec::{SmallVec, smallvec};

use super::EdgeId;
use super::checks::{Frame, Write};
use super::context::Context;
use crate::Time;
use crate::monitor::{Edge, MessageId, Slot, SlotId, SlotKind, State, StateId};
use crate::value::Value;

/// Counts a session's messages from 1.
pub type Serial = u64;

/// Named after the message that began the strand, so that taking it again gives the same name.
/// The last part is the number that the message gave its run, or 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct StrandId(Serial, u32, u64);

impl StrandId {
    pub const MAIN: StrandId = StrandId(0, 0, 0);

    /// The number of the run that this strand is, or 0 for the main one.
    pub fn run(self) -> u64 {
        match self {
            StrandId(serial @ 1.., _, 0) => serial | 1 << 63,
            StrandId(.., number) => number,
        }
    }

    pub fn given_number(self) -> u64 {
        self.2
    }

    pub fn began_with(self, serial: Serial) -> bool {
        self.0 == serial
    }

    fn take_next(&mut self) -> StrandId {
        self.1 += 1;
        *self
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Strand {
    pub id: StrandId,
    /// None for the main strand, and for a run that may start at any time.
    parent: Option<StrandId>,
    /// The strand whose slots this one uses: itself, unless it is a branch.
    pub owner: StrandId,
    pub state: StateId,
    slots: Vec<Value>,
}

/// The main strand comes first.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Position {
    strands: SmallVec<[Strand; 1]>,
}

/// An edge that some strand can reach, perhaps by starting runs first.
#[derive(Clone, Debug)]
pub struct Move {
    pub strand: StrandId,
    pub owner: StrandId,
    hops: SmallVec<[Hop; 1]>,
    pub edge: EdgeId,
    /// For the run that it starts.
    number: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Hop {
    Start(StateId),
    StartAnytime(StateId),
    Branch(StateId),
}

/// When a message counts as having happened, for the clocks that it resets.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Moments {
    pub arrived: Time,
    /// When its receiver got it, at the latest.
    pub delivered: Time,
    /// When it was last sent again.
    pub retried: Time,
}

impl Move {
    pub fn starts_run(&self) -> bool {
        !self.hops.is_empty()
    }

    /// Whether a message that names this run can make the move.
    pub fn fits_run(&self, run: u64) -> bool {
        run == 0 || self.starts_run() || self.owner.run() == run
    }

    pub fn numbering(mut self, run: u64) -> Move {
        if self.starts_run() {
            self.number = run;
        }
        self
    }

    pub fn is_anytime(&self) -> bool {
        matches!(self.hops.first(), Some(Hop::StartAnytime(_)))
    }
}

impl Strand {
    fn is_branch(&self) -> bool {
        self.owner != self.id
    }
}

fn has_nothing_to_do(state: &State) -> bool {
    state.is_final && state.edges.is_empty() && state.starts.is_empty()
}

/// Whether every branch that `state` forks could end without any message.
fn fresh_branches_may_end(cx: &Context, state: &State) -> bool {
    let may_end = |branch: &State| branch.is_final && fresh_branches_may_end(cx, branch);
    state.forks.iter().all(|id| may_end(cx.state(*id)))
}

impl Position {
    pub fn start(cx: &Context) -> Position {
        let initial = |kind: &SlotKind| match kind {
            SlotKind::Value { initial, .. } => initial.clone(),
            SlotKind::Clock { .. } => Value::Clock {
                earliest: cx.now,
                latest: cx.now,
            },
        };
        let main = Strand {
            id: StrandId::MAIN,
            parent: None,
            owner: StrandId::MAIN,
            state: cx.monitor.initial,
            slots: cx.monitor.slots.iter().map(|s| initial(&s.kind)).collect(),
        };
        let mut position = Position {
            strands: smallvec![main],
        };
        let mut names = StrandId::MAIN;
        position.fork(cx, StrandId::MAIN, &mut names);
        position
    }

    pub fn is_start(&self, cx: &Context) -> bool {
        let main = self.strands.first();
        main.is_some_and(|main| main.state == cx.monitor.initial) && *self == Position::start(cx)
    }

    pub fn strands(&self) -> &[Strand] {
        &self.strands
    }

    pub fn strand(&self, id: StrandId) -> Option<&Strand> {
        self.strands.iter().find(|strand| strand.id == id)
    }

    fn strand_mut(&mut self, id: StrandId) -> Option<&mut Strand> {
        self.strands.iter_mut().find(|strand| strand.id == id)
    }

    fn children(&self, id: StrandId) -> impl Iterator<Item = &Strand> {
        self.strands.iter().filter(move |s| s.parent == Some(id))
    }

    /// The strands under `parent`, written with no regard to their names or their order.
    pub fn shape(&self, parent: Option<StrandId>) -> String {
        let strands = self.strands.iter().filter(|s| s.parent == parent);
        let shape = |s: &Strand| format!("{}{:?}({})", s.state.0, s.slots, self.shape(Some(s.id)));
        let mut shapes: Vec<String> = strands.map(shape).collect();
        shapes.sort_unstable();
        shapes.concat()
    }

    pub fn frame<'a>(&'a self, cx: &Context<'a>, strand: &'a Strand) -> Frame<'a> {
        let slots_of = |id| self.strand(id).map_or(&[][..], |s| &s.slots);
        Frame {
            declared: &cx.monitor.slots,
            shared: slots_of(StrandId::MAIN),
            own: if strand.is_branch() {
                slots_of(strand.owner)
            } else {
                &strand.slots
            },
        }
    }

    pub fn branches_may_end(&self, cx: &Context, strand: &Strand) -> bool {
        cx.state(strand.state).forks.is_empty()
            || (self.children(strand.id)).all(|c| !c.is_branch() || self.strand_may_end(cx, c))
    }

    fn strand_may_end(&self, cx: &Context, strand: &Strand) -> bool {
        cx.state(strand.state).is_final && self.branches_may_end(cx, strand)
    }

    fn runs_may_end(&self, cx: &Context, id: StrandId) -> bool {
        (self.children(id)).all(|c| self.strand_may_end(cx, c) && self.runs_may_end(cx, c.id))
    }

    /// Whether the conversation could be over.
    pub fn may_end(&self, cx: &Context) -> bool {
        let main = self.strands.first();
        main.is_some_and(|main| cx.state(main.state).is_final)
            && self.runs_may_end(cx, StrandId::MAIN)
    }

    /// Whether nothing is left but the runs that may start at any time.
    pub fn has_ended(&self, cx: &Context) -> bool {
        let main = self.strands.first();
        main.is_some_and(|main| has_nothing_to_do(cx.state(main.state)))
            && self.children(StrandId::MAIN).next().is_none()
    }

    /// Visits each move with `wanted`, or every move. The flag is false for one that must wait for
    /// branches or runs to finish.
    pub fn each_move<'a>(
        &self,
        cx: &Context<'a>,
        wanted: Option<MessageId>,
        visit: &mut impl FnMut(&Strand, Move, &'a Edge, bool),
    ) {
        for strand in &self.strands {
            let mut offer = |hops: &[Hop], edge: EdgeId, found: &'a Edge, free: bool| {
                let anytime = matches!(hops.first(), Some(Hop::StartAnytime(_)));
                let awaiting = hops.is_empty() && found.awaits_runs;
                let free = free
                    && (anytime || self.branches_may_end(cx, strand))
                    && (!awaiting || self.runs_may_end(cx, strand.id));
                let step = Move {
                    strand: strand.id,
                    owner: strand.owner,
                    hops: SmallVec::from_slice(hops),
                    edge,
                    number: 0,
                };
                visit(strand, step, found, free);
            };
            let mut hops = SmallVec::new();
            edges_from(cx, strand.state, wanted, &mut hops, true, &mut offer);
            if strand.id == StrandId::MAIN {
                for first in &cx.monitor.anytime {
                    let mut hops = smallvec![Hop::StartAnytime(*first)];
                    edges_from(cx, *first, wanted, &mut hops, true, &mut offer);
                }
            }
        }
    }

    /// Whether a message would do the same in either run, so that only one need be tried.
    pub fn are_twins(&self, cx: &Context, one: StrandId, other: &Strand) -> bool {
        self.strand(one).is_some_and(|one| {
            !one.is_branch()
                && cx.state(one.state).forks.is_empty()
                && (one.state, one.parent) == (other.state, other.parent)
                && one.slots == other.slots
        })
    }

    /// Takes the move, and returns the owner of the strand that took its edge.
    pub fn take(
        &mut self,
        cx: &Context,
        step: &Move,
        writes: impl IntoIterator<Item = Write>,
        serial: Serial,
        moments: Moments,
    ) -> StrandId {
        let mut names = StrandId(serial, 0, step.number);
        let mut id = step.strand;
        for hop in &step.hops {
            id = self.hop(cx, id, *hop, &mut names);
        }
        let (Some(edge), Some(owner)) = (cx.edge(step.edge), self.strand(id).map(|s| s.owner))
        else {
            return step.owner;
        };
        self.join(cx, id);
        for write in writes {
            if let Some(place) = self.slot_mut(cx, owner, write.slot) {
                write.store(place);
            }
        }
        for clock in &edge.resets {
            let latest = match cx.restarts_on_retry(*clock) {
                true => moments.retried,
                false => moments.delivered,
            };
            if let Some(place) = self.slot_mut(cx, owner, *clock) {
                let earliest = moments.arrived;
                *place = Value::Clock { earliest, latest };
            }
        }
        for slot in &edge.forgets {
            if let Some(place) = self.slot_mut(cx, owner, *slot) {
                *place = Value::Unknown;
            }
        }
        if let Some(strand) = self.strand_mut(id) {
            strand.state = edge.to;
        }
        self.fork(cx, id, &mut names);
        self.retire_if_done(cx, id);
        owner
    }

    fn slot_mut(&mut self, cx: &Context, owner: StrandId, slot: SlotId) -> Option<&mut Value> {
        let shared = cx.monitor.slots.get(slot.index())?.shared;
        let holder = if shared { StrandId::MAIN } else { owner };
        self.strand_mut(holder)?.slots.get_mut(slot.index())
    }

    fn hop(&mut self, cx: &Context, from: StrandId, hop: Hop, names: &mut StrandId) -> StrandId {
        let (state, parent) = match hop {
            Hop::Branch(state) => {
                let mut branches = self.children(from);
                return branches.find(|b| b.state == state).map_or(from, |b| b.id);
            }
            Hop::Start(state) => {
                self.join(cx, from);
                (state, Some(from))
            }
            Hop::StartAnytime(state) => (state, None),
        };
        let inherited = self.strand(from).map_or(&[][..], |s| self.frame(cx, s).own);
        let copy = |(value, slot): (&Value, &Slot)| match slot.shared {
            true => Value::Unknown,
            false => value.clone(),
        };
        let slots = inherited.iter().zip(&cx.monitor.slots).map(copy).collect();
        let id = names.take_next();
        self.strands.push(Strand {
            id,
            parent,
            owner: id,
            state,
            slots,
        });
        self.fork(cx, id, names);
        id
    }

    fn fork(&mut self, cx: &Context, id: StrandId, names: &mut StrandId) {
        let Some((state, owner)) = self.strand(id).map(|s| (s.state, s.owner)) else {
            return;
        };
        for first in &cx.state(state).forks {
            let state = cx.state(*first);
            if has_nothing_to_do(state) && state.forks.is_empty() {
                continue;
            }
            let branch = names.take_next();
            self.strands.push(Strand {
                id: branch,
                parent: Some(id),
                owner,
                state: *first,
                slots: Vec::new(),
            });
            self.fork(cx, branch, names);
        }
    }

    /// Ends the strand's branches.
    fn join(&mut self, cx: &Context, id: StrandId) {
        if (self.strand(id)).is_none_or(|strand| cx.state(strand.state).forks.is_empty()) {
            return;
        }
        let branches = self.children(id).filter(|child| child.is_branch());
        for branch in branches.map(|branch| branch.id).collect::<Vec<_>>() {
            self.remove(cx, branch);
        }
    }

    /// Ends a run or a branch. The runs that it started live on under its parent.
    pub fn remove(&mut self, cx: &Context, id: StrandId) {
        let Some(parent) = self.strand(id).map(|strand| strand.parent) else {
            return;
        };
        if id == StrandId::MAIN {
            return;
        }
        self.join(cx, id);
        self.strands.retain(|strand| strand.id != id);
        for child in self.strands.iter_mut().filter(|s| s.parent == Some(id)) {
            child.parent = parent;
        }
    }

    fn retire_if_done(&mut self, cx: &Context, id: StrandId) {
        let Some(strand) = self.strand(id).filter(|_| id != StrandId::MAIN) else {
            return;
        };
        if has_nothing_to_do(cx.state(strand.state)) && !self.children(id).any(Strand::is_branch) {
            let forker = strand.parent.filter(|_| strand.is_branch());
            self.remove(cx, id);
            if let Some(forker) = forker {
                self.retire_if_done(cx, forker);
            }
        }
    }

    /// Whether `run` has nothing left to do but take the reply to `request`.
    pub fn only_awaits_reply(&self, cx: &Context, run: StrandId, request: MessageId) -> bool {
        let finishes = |edge: &Edge| {
            let next = cx.state(edge.to);
            cx.answers(edge.message, request) && has_nothing_to_do(next) && next.forks.is_empty()
        };
        let run = self.strand(run).filter(|run| run.id != StrandId::MAIN);
        run.map(|run| cx.state(run.state)).is_some_and(|state| {
            state.forks.is_empty() && state.starts.is_empty() && state.edges.iter().all(finishes)
        })
    }
}

/// Offers the edges of `id`, and those of the runs and branches that could begin there.
fn edges_from<'a>(
    cx: &Context<'a>,
    id: StateId,
    wanted: Option<MessageId>,
    hops: &mut SmallVec<[Hop; 2]>,
    free: bool,
    offer: &mut impl FnMut(&[Hop], EdgeId, &'a Edge, bool),
) {
    let state = cx.state(id);
    // The branches of a strand that exists already are strands themselves.
    let fresh = !hops.is_empty();
    if fresh {
        for first in &state.forks {
            hops.push(Hop::Branch(*first));
            edges_from(cx, *first, wanted, hops, free, offer);
            hops.pop();
        }
    }
    let free = free && (!fresh || fresh_branches_may_end(cx, state));
    for (index, edge) in (0..).zip(&state.edges) {
        if wanted.is_none_or(|message| message == edge.message) {
            offer(hops, EdgeId { state: id, index }, edge, free);
        }
    }
    for first in &state.starts {
        hops.push(Hop::Start(*first));
        edges_from(cx, *first, wanted, hops, free, offer);
        hops.pop();
    }
}
