//! Every state that a system can reach within one bound, breadth first.
//!
//! The partial-order reduction lets one role move alone where nothing that the others do can change
//! what it may do, and nothing that it does is observed. No role is put off for ever.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::rc::Rc;

use sessc_ir::monitor::SlotId;
use sessc_ir::value::Value;

use super::machines::{Machines, Move, OVERHEAD};
use super::moment::{Moment, next_letters};
use super::reach::Backwards;
use super::symmetry::{Place, Symmetries};
use super::{Limit, Observed};
use crate::progress::{self, Progress};
use crate::verify::{Delivery, Edge, Limits, System};

/// The size at which a space is first inspected.
const FIRST_SIZE: usize = 1024;
/// The most steps in a row for which a role that cannot move alone is passed over.
const PATIENCE: u8 = 32;
/// After so many searches for roles that were put off, the rest of a space is not reduced.
const MOST_REPAIRS: usize = 8;

#[derive(Clone, Copy)]
pub struct Step {
    pub from: u32,
    pub to: u32,
    /// The move, as it is made in `from`.
    pub(super) taken: u32,
    /// The symmetry that turns the result into `to`.
    pub(super) image: u32,
}

struct Node {
    words: Rc<[u32]>,
    /// The step by which it was first reached.
    reached_by: Option<Step>,
    /// The only role that has moved from here.
    alone: Option<u32>,
    /// For how many steps some role has been passed over.
    delay: u8,
    is_expanded: bool,
    /// A move from here is left out, by the bound or by a sample.
    is_cut: bool,
}

pub struct Space<'a> {
    pub system: &'a System,
    pub bound: usize,
    pub steps: Vec<Step>,
    pub(super) machines: Machines<'a>,
    pub(super) symmetries: Symmetries,
    limits: Limits,
    pub(super) observes_stops: bool,
    nodes: Vec<Node>,
    numbers: HashMap<Rc<[u32]>, u32>,
    pending: VecDeque<u32>,
    is_complete: bool,
    repairs: usize,
    bytes: usize,
    sampled: Option<&'a Edge>,
    meets_queue_bound: bool,
    meets_run_bound: bool,
}

impl<'a> Space<'a> {
    pub(super) fn new(
        system: &'a System,
        observed: &Observed<'a>,
        bound: usize,
        limits: Limits,
    ) -> Self {
        let mut machines = Machines::new(system, observed, bound);
        let may_exchange = limits.symmetry && !system.edges().any(|edge| edge.may_be_shut);
        let symmetries = Symmetries::of(system, &mut machines, may_exchange);
        let (steps, nodes, numbers, pending) = Default::default();
        let mut space = Space {
            system,
            bound,
            steps,
            machines,
            symmetries,
            limits,
            observes_stops: observed.stops,
            nodes,
            numbers,
            pending,
            is_complete: false,
            repairs: 0,
            bytes: 0,
            sampled: None,
            meets_queue_bound: false,
            meets_run_bound: false,
        };
        space.add((0..system.roles.len() as u32).collect(), None, 0);
        space
    }

    /// Grows to twice its size, or to its end. It may hold `room` states.
    pub(super) fn double(&mut self, room: usize) -> Result<(), Limit> {
        let goal = FIRST_SIZE.max(2 * self.len());
        while self.len() < goal {
            if self.len() > room {
                return Err(Limit::States(self.limits.states));
            }
            if (self.bytes + self.machines.bytes) >> 20 >= self.limits.mebibytes {
                return Err(Limit::Mebibytes(self.limits.mebibytes));
            }
            let (bound, states) = (self.bound, self.len());
            progress::report(Progress::Searching { bound, states });
            if self.pending.is_empty() {
                self.pending = self.neglected();
            }
            let Some(state) = self.pending.pop_front() else {
                self.is_complete = true;
                break;
            };
            self.prepare(state);
            self.expand(state);
        }
        Ok(())
    }

    /// Has the machines find each move that is ready in a state.
    fn prepare(&mut self, state: u32) {
        let words = &self.nodes[state as usize].words;
        let (locals, flight) = words.split_at(self.system.roles.len());
        for local in locals {
            self.machines.unfold(*local);
            for index in 0..self.machines.locals[*local as usize].awaited.len() {
                let queue = self.machines.locals[*local as usize].awaited[index];
                for letter in next_letters(flight.as_chunks().0, queue, self.system.delivery) {
                    self.machines.deliver(*local, queue, letter);
                }
            }
        }
    }

    fn add(&mut self, words: Rc<[u32]>, reached_by: Option<Step>, delay: u8) {
        // The analyses keep some bits for each queue and role.
        let tables = (self.system.queues.len() + self.system.roles.len()) / 4;
        self.bytes += size_of_val(&words[..]) + 2 * (size_of::<Node>() + OVERHEAD) + tables;
        self.pending.push_back(self.len() as u32);
        self.numbers.insert(words.clone(), self.len() as u32);
        self.nodes.push(Node {
            words,
            reached_by,
            alone: None,
            delay,
            is_expanded: false,
            is_cut: false,
        });
    }

    fn can_move_alone(&self, moment: Moment, role: usize) -> bool {
        let local = moment.local(role);
        let is_settled =
            |queue: &usize| self.system.delivery == Delivery::Ordered && moment.length(*queue) > 0;
        let may_stop = self.observes_stops && local.may_end && local.offers_to_send();
        local.awaited.iter().all(is_settled)
            && !may_stop
            && moment.ready(role).next().is_some()
            && (moment.ready(role)).all(|(_, next)| !next.is_visible && !moment.is_blocked(next))
    }

    /// The role that moves alone, and whether one that cannot is passed over. Those that receive
    /// lead, which keeps queues short, and the others take turns, which keeps loops in step.
    fn leader(&self, state: u32) -> Option<(usize, bool)> {
        let (node, moment) = (&self.nodes[state as usize], self.moment(state as usize));
        if !self.limits.reduce
            || node.is_expanded
            || node.delay >= PATIENCE
            || self.repairs > MOST_REPAIRS
        {
            return None;
        }
        let last = (node.reached_by).map(|step| self.taken(step, step.image as usize).role);
        let ready = self.system.defined().filter(|role| moment.is_ready(*role));
        let (able, others): (Vec<_>, Vec<_>) =
            ready.partition(|it| self.can_move_alone(moment, *it));
        let rank = |role: &usize| {
            (
                moment.local(*role).awaited.is_empty(),
                Some(*role) <= last,
                *role,
            )
        };
        Some((able.into_iter().min_by_key(rank)?, !others.is_empty()))
    }

    /// A second time, it adds the moves of the roles that were left out.
    fn expand(&mut self, from: u32) {
        let (leader, node) = (self.leader(from), &self.nodes[from as usize]);
        let delay = leader
            .filter(|(_, passes)| *passes)
            .map_or(0, |_| node.delay + 1);
        let moving = self.system.defined().filter(|role| match leader {
            Some((leader, _)) => *role == leader,
            None => node.alone != Some(*role as u32),
        });
        let moment = self.moment(from as usize);
        let (mut results, mut sampled, mut queues, mut runs) = (Vec::new(), None, false, false);
        for role in moving {
            sampled = sampled.or(moment.local(role).sampled);
            for (taken, next) in moment.ready(role) {
                match moment.is_blocked(next) {
                    true if next.is_past_bound => runs = true,
                    true => queues = true,
                    false => results.push((taken, self.symmetries.least(moment.after(next)))),
                }
            }
        }
        self.sampled = self.sampled.or(sampled);
        self.meets_queue_bound |= queues;
        self.meets_run_bound |= runs;
        let node = &mut self.nodes[from as usize];
        node.is_cut |= sampled.is_some() || queues || runs;
        (node.is_expanded, node.alone) = (true, leader.map(|(role, _)| role as u32));
        for (taken, (words, image)) in results {
            let known = self.numbers.get(&words[..]).copied();
            let to = known.unwrap_or(self.len() as u32);
            let step = Step {
                from,
                to,
                taken,
                image,
            };
            // Once in a list that doubles, and once more for the analyses.
            self.bytes += 3 * size_of::<Step>();
            self.steps.push(step);
            if known.is_none() {
                self.add(words.into(), Some(step), delay);
            }
        }
    }

    /// The states in which a role is ready, and after which the reduction never lets it move.
    fn neglected(&mut self) -> VecDeque<u32> {
        if self.nodes.iter().all(|node| node.alone.is_none()) {
            return VecDeque::new();
        }
        self.repairs += 1;
        let turns = self.nodes.iter().enumerate().flat_map(|(state, node)| {
            let moving = move |role: &usize| node.alone.is_none_or(|it| it as usize == *role);
            self.system
                .defined()
                .filter(moving)
                .map(move |role| (state, role))
        });
        let gets_turn = Backwards::of(self).of_roles(turns);
        let neglected = self.moments().filter(|(state, moment)| {
            (self.system.defined())
                .any(|role| !gets_turn.has(*state, role) && moment.is_ready(role))
        });
        neglected.map(|(state, _)| state as u32).collect()
    }

    #[expect(clippy::len_without_is_empty, reason = "it always has its first state")]
    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    pub fn is_complete(&self) -> bool {
        self.is_complete
    }

    /// Whether some states or orders of steps may have been left to stand for others.
    pub fn is_reduced(&self) -> bool {
        self.images() > 1 || self.nodes.iter().any(|node| node.alone.is_some())
    }

    /// Whether it has all that the system can do with any payloads, runs and queues.
    pub fn is_exact(&self) -> bool {
        self.is_complete && self.sampled.is_none() && !self.meets_bound()
    }

    pub fn meets_bound(&self) -> bool {
        self.meets_queue_bound || self.meets_run_bound
    }

    /// The payloads or the runs that it lacks, for which no argument can make up.
    pub fn left_out(&self) -> Option<Limit> {
        let label = |edge: &Edge| self.system.message(edge.message).label.clone();
        let runs = self.meets_run_bound.then_some(Limit::Runs(self.bound));
        self.sampled.map(label).map(Limit::Values).or(runs)
    }

    /// The states from which a move is left out, by the bound or by a sample.
    pub fn cuts(&self) -> impl Iterator<Item = usize> {
        (0..self.len()).filter(|state| self.nodes[*state].is_cut)
    }

    pub fn moment(&self, state: usize) -> Moment<'_, 'a> {
        Moment::unpack(self, &self.nodes[state].words)
    }

    /// The states whose moves are known, with their numbers, nearest first.
    pub fn moments(&self) -> impl Iterator<Item = (usize, Moment<'_, 'a>)> {
        let known = (0..self.len()).filter(|state| self.nodes[*state].is_expanded);
        known.map(|state| (state, self.moment(state)))
    }

    /// How many states each one stands for, with interchangeable roles exchanged. Image 0 is the
    /// state itself.
    pub fn images(&self) -> usize {
        self.symmetries.len()
    }

    /// A role's [`super::Local`] in an image of a state.
    pub fn local_in(&self, state: usize, image: usize, role: usize) -> u32 {
        self.symmetries[image].local_at(&self.nodes[state].words, role)
    }

    /// A place of a role with runs or branches and all its images, in order.
    pub fn orbit(&self, place: Place) -> Vec<Place> {
        let images = self.symmetries.iter().map(|it| it.source_of(place));
        BTreeSet::from_iter(images).into_iter().collect()
    }

    /// The length of a queue in an image of a state.
    pub fn length_in(&self, state: usize, image: usize, queue: usize) -> usize {
        self.moment(state)
            .length(self.symmetries[image].queue_sources[queue])
    }

    /// A step's move in an image of the state that it leaves.
    pub fn taken(&self, step: Step, image: usize) -> &Move<'a> {
        &self.machines.moves[self.symmetries[image].of_move(step.taken) as usize]
    }

    /// The value of a variable that is observed.
    pub fn value(&self, local: u32, slot: SlotId) -> Value {
        self.machines.value(local, slot)
    }

    /// The message of a letter.
    pub fn message_of(&self, letter: u32) -> u32 {
        self.machines.letters[letter as usize].0
    }

    pub(super) fn reached_by(&self, state: usize) -> Option<Step> {
        self.nodes[state].reached_by
    }
}
