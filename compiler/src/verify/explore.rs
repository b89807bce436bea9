//! Every state that a system can reach over bounded queues, breadth first.

use std::collections::{HashMap, VecDeque};
use std::rc::Rc;

use super::system::{Edge, State, System};

/// A state counts once for each of these numbers that it takes, so that the limit bounds memory.
const WORDS_PER_STATE: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reduction {
    None,
    /// Roles that can move do so in turn. Only for systems in which each state talks to one peer.
    PartialOrder,
}

/// Each role's state, and then the queue and the message of all that is in flight, by queue.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Packed(Rc<[u32]>);

#[derive(Clone, Copy)]
pub struct Step {
    pub from: u32,
    pub to: u32,
    pub role: u32,
    /// A position among the edges of the role's state.
    edge: u32,
}

pub struct Space<'a> {
    pub system: &'a System,
    pub bound: usize,
    pub reduction: Reduction,
    pub is_complete: bool,
    pub steps: Vec<Step>,
    defined: usize,
    states: Vec<Packed>,
    /// The step by which each state was first reached.
    reached_by: Vec<Option<Step>>,
}

/// One state of the whole system.
#[derive(Clone, Copy)]
pub struct Moment<'a> {
    system: &'a System,
    bound: usize,
    roles: &'a [u32],
    flight: &'a [[u32; 2]],
}

impl<'a> Moment<'a> {
    pub fn state(self, role: usize) -> &'a State {
        &self.system.roles[role].states[self.state_number(role)]
    }

    pub fn state_number(self, role: usize) -> usize {
        self.roles[role] as usize
    }

    fn span_of(self, queue: usize) -> std::ops::Range<usize> {
        let before = |limit: usize| self.flight.partition_point(|[q, _]| (*q as usize) < limit);
        before(queue)..before(queue + 1)
    }

    pub fn head(self, queue: usize) -> Option<u32> {
        self.flight[self.span_of(queue)]
            .first()
            .map(|[_, message]| *message)
    }

    pub fn is_full(self, queue: usize) -> bool {
        self.span_of(queue).len() >= self.bound
    }

    pub fn is_enabled(self, edge: &Edge) -> bool {
        edge.queue.is_none_or(|queue| match edge.is_send {
            true => !self.is_full(queue),
            false => self
                .head(queue)
                .is_some_and(|head| self.system.accepts(edge, head)),
        })
    }

    pub fn enabled(self, role: usize) -> impl Iterator<Item = (u32, &'a Edge)> {
        let edges = (0..).zip(&self.state(role).edges);
        edges.filter(move |(_, edge)| self.is_enabled(edge))
    }

    /// The queues on which a send must wait only because of the bound.
    pub fn blocked_queues(self) -> impl Iterator<Item = usize> {
        let edges = (0..self.roles.len()).flat_map(move |role| &self.state(role).edges);
        let sends = edges
            .filter(|edge| edge.is_send)
            .filter_map(|edge| edge.queue);
        sends.filter(move |queue| self.is_full(*queue))
    }

    fn after(self, role: usize, edge: &Edge) -> Packed {
        let mut flight = self.flight.to_vec();
        match edge.queue {
            Some(queue) if edge.is_send => {
                flight.insert(self.span_of(queue).end, [queue as u32, edge.message])
            }
            Some(queue) => drop(flight.remove(self.span_of(queue).start)),
            None => {}
        }
        let mut words = [self.roles, flight.as_flattened()].concat();
        words[role] = edge.to;
        Packed(words.into())
    }

    /// The roles that can move, last first: those that receive lead, and then those with less choice.
    fn agenda(self) -> Vec<usize> {
        let ranked = (0..self.roles.len()).filter_map(|role| {
            let choices = self.enabled(role).count();
            (choices > 0).then(|| (!self.state(role).waits(), choices, role))
        });
        let mut ranked: Vec<_> = ranked.collect();
        ranked.sort_unstable();
        ranked.into_iter().rev().map(|(.., role)| role).collect()
    }
}

impl<'a> Space<'a> {
    pub fn explore(system: &'a System, bound: usize, reduction: Reduction, limit: usize) -> Self {
        let defined = system.defined();
        let start = Packed(vec![0; defined].into());
        let mut space = Space {
            system,
            bound,
            reduction,
            is_complete: false,
            steps: Vec::new(),
            defined,
            states: vec![start.clone()],
            reached_by: vec![None],
        };
        let mut numbers = HashMap::from([(start, 0)]);
        let mut pending = VecDeque::from([(0, Vec::new())]);
        let mut words = 0;
        while let Some((from, mut agenda)) = pending.pop_front() {
            crate::progress::report(crate::progress::Progress::Working);
            if space
                .len()
                .max((words + space.steps.len()) / WORDS_PER_STATE)
                > limit
            {
                return space;
            }
            let packed = space.states[from as usize].clone();
            let moment = space.unpack(&packed);
            // The rest of the agenda is handed down, so that one looping role cannot hide the others.
            if agenda.is_empty() {
                agenda = moment.agenda();
            }
            let moving = match reduction {
                Reduction::None => std::mem::take(&mut agenda),
                Reduction::PartialOrder => agenda.pop().into_iter().collect(),
            };
            for role in moving.into_iter().rev() {
                for (edge, taken) in moment.enabled(role) {
                    let next = moment.after(role, taken);
                    let fresh = space.len() as u32;
                    let to = *numbers.entry(next.clone()).or_insert(fresh);
                    let step = Step {
                        from,
                        to,
                        role: role as u32,
                        edge,
                    };
                    space.steps.push(step);
                    if to == fresh {
                        words += next.0.len();
                        space.states.push(next);
                        space.reached_by.push(Some(step));
                        pending.push_back((to, agenda.clone()));
                    }
                }
            }
        }
        space.is_complete = true;
        space
    }

    fn unpack<'b>(&self, packed: &'b Packed) -> Moment<'b>
    where
        'a: 'b,
    {
        let (roles, flight) = packed.0.split_at(self.defined);
        Moment {
            system: self.system,
            bound: self.bound,
            roles,
            flight: flight.as_chunks().0,
        }
    }

    pub fn len(&self) -> usize {
        self.states.len()
    }

    pub fn moment(&self, state: usize) -> Moment<'_> {
        self.unpack(&self.states[state])
    }

    /// With their numbers, nearest first.
    pub fn moments(&self) -> impl Iterator<Item = (usize, Moment<'_>)> {
        self.states
            .iter()
            .map(|packed| self.unpack(packed))
            .enumerate()
    }

    pub fn edge(&self, step: Step) -> &Edge {
        &self
            .moment(step.from as usize)
            .state(step.role as usize)
            .edges[step.edge as usize]
    }

    pub fn run_to(&self, state: usize) -> Vec<Step> {
        let back = |step: &Step| self.reached_by[step.from as usize];
        let mut run: Vec<_> = std::iter::successors(self.reached_by[state], back).collect();
        run.reverse();
        run
    }
}
