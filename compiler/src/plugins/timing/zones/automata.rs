//! Each role's machine as a timed automaton, with the bounds on what it sends.
//!
//! A run has clocks of its own, so it is followed as one way for its roles to go on, apart from
//! the rest. A parallel branch is followed likewise, and what comes after the branches is
//! approximate.

use std::collections::{BTreeMap, BTreeSet};

use sessc_ir::monitor::{Bound, Comparison, RoleId, SlotId, StateId};
use sessc_ir::value::Value;

use super::zone::{Clock, Limit};
use crate::Protocol;
use crate::expr::constant;
use crate::graph::{EdgeId, Graph, LetterId, NodeId};
use crate::project::{Machine, Transition};

pub(super) struct Automata {
    /// By role, and then by state.
    pub states: Vec<Vec<State>>,
    pub initial: Vec<StateId>,
    /// The owner and the slot of each clock after clock 0.
    pub clocks: Vec<(RoleId, SlotId)>,
    /// For each clock, the largest constant that it is compared with.
    pub largest: Vec<i128>,
    /// The clocks that some message must wait for.
    pub waited_for: BTreeSet<Clock>,
}

#[derive(Default)]
pub(super) struct State {
    pub sends: Vec<Move>,
    pub receives: Vec<Move>,
    /// Ranges of `sends`, from each of which the role must send one.
    pub duties: Vec<std::ops::Range<usize>>,
    /// The sends whose deadlines the role may be keeping to, if it has to keep to one. None of
    /// them has a window that lies within another's.
    pub aims: Vec<usize>,
}

pub(super) struct Move {
    pub letter: LetterId,
    pub to: StateId,
    pub edges: Vec<EdgeId>,
    pub window: Vec<Limit>,
    pub resets: Vec<Clock>,
    /// Clocks of which nothing is known afterwards.
    pub frees: Vec<Clock>,
    /// It has a bound that depends on a value, which `window` leaves out.
    pub depends_on_value: bool,
    /// It waits for runs or parallel branches, which are not followed together.
    pub follows_branches: bool,
}

/// The limit of a bound, if it is a constant.
pub(super) fn nanos(bound: &Bound) -> Option<i128> {
    match constant(&bound.limit)? {
        Ok(Value::Duration(nanos)) => Some(nanos.get()),
        _ => None,
    }
}

struct Builder<'a> {
    protocol: &'a Protocol,
    clocks: BTreeMap<(RoleId, SlotId), Clock>,
    /// The clocks that a run or a branch resets.
    nested: BTreeSet<Clock>,
    /// By its target, each copy of a message that has more receivers to go to.
    copies: BTreeMap<NodeId, EdgeId>,
}

impl Automata {
    /// `None` if there are no clocks, or more than `most_clocks`.
    pub fn new(protocol: &Protocol, most_clocks: usize) -> Option<Automata> {
        let graph = &protocol.graph;
        let has_more = |it: &EdgeId| graph[*it].receiver_index + 1 < graph[*it].syntax.to.len();
        let copies = graph.edge_ids().filter(has_more);
        let mut builder = Builder {
            protocol,
            copies: copies.map(|edge| (graph[edge].target, edge)).collect(),
            clocks: BTreeMap::new(),
            nested: BTreeSet::new(),
        };
        let (mut clocks, mut largest, mut waited_for) = (Vec::new(), vec![0], BTreeSet::new());
        for edge in graph.edge_ids() {
            for bound in bounds(protocol, edge) {
                let owner = (graph.letter(edge).from, bound.clock);
                let clock = *builder.clocks.entry(owner).or_insert_with(|| {
                    clocks.push(owner);
                    largest.push(0);
                    clocks.len()
                });
                largest[clock] = largest[clock].max(nanos(bound).unwrap_or(0) + 1);
                if matches!(bound.comparison, Comparison::AtLeast | Comparison::Above) {
                    waited_for.insert(clock);
                }
            }
        }
        if !(1..=most_clocks).contains(&clocks.len()) {
            return None;
        }
        for edge in graph
            .edge_ids()
            .filter(|edge| graph[graph[*edge].source].region != Graph::BODY)
        {
            for role in [graph.letter(edge).from, graph.letter(edge).to] {
                let resets = builder.resets(edge, role);
                builder.nested.extend(resets);
            }
        }
        let states = graph.role_ids().map(|role| {
            let machine = protocol.machine(role);
            machine
                .state_ids()
                .map(|id| builder.state(role, machine, id))
                .collect()
        });
        Some(Automata {
            states: states.collect(),
            initial: graph
                .role_ids()
                .map(|role| protocol.machine(role).initial)
                .collect(),
            clocks,
            largest,
            waited_for,
        })
    }

    pub fn clocks_of(&self, role: RoleId) -> impl Iterator<Item = Clock> {
        (1..)
            .zip(&self.clocks)
            .filter(move |(_, (owner, _))| *owner == role)
            .map(|(clock, _)| clock)
    }
}

/// The bounds that the sender of `edge` keeps to.
pub(super) fn bounds(protocol: &Protocol, edge: EdgeId) -> &[Bound] {
    let effects = protocol
        .lowering
        .effects(edge, protocol.graph.letter(edge).from);
    effects.map_or(&[], |effects| &effects.bounds)
}

fn widest(sends: &[Move]) -> Vec<usize> {
    if sends
        .iter()
        .any(|send| !send.window.iter().any(Limit::is_deadline))
    {
        return Vec::new();
    }
    let covers = |wide: usize, narrow: usize| {
        sends[wide].window.iter().all(|a| {
            let implies = |b: &Limit| (a.left, a.right) == (b.left, b.right) && b.most <= a.most;
            sends[narrow].window.iter().any(implies)
        })
    };
    let mut kept: Vec<usize> = Vec::new();
    for send in 0..sends.len() {
        if !kept.iter().any(|other| covers(*other, send)) {
            kept.retain(|other| !covers(send, *other));
            kept.push(send);
        }
    }
    kept
}

pub(super) fn awaits_runs(protocol: &Protocol, edge: EdgeId) -> bool {
    let effects = protocol
        .lowering
        .effects(edge, protocol.graph.letter(edge).from);
    effects.is_some_and(|effects| effects.awaits_runs)
}

impl Builder<'_> {
    /// A sender is taken not to stall between the copies of a message, so each copy restarts the
    /// clocks of those before it.
    fn resets(&self, edge: EdgeId, role: RoleId) -> BTreeSet<Clock> {
        let graph = &self.protocol.graph;
        let earlier = |copy: &EdgeId| {
            let is_own = graph.letter(*copy).from == role && graph[*copy].receiver_index > 0;
            self.copies
                .get(&graph[*copy].source)
                .copied()
                .filter(|_| is_own)
        };
        let copies = std::iter::successors(Some(edge), earlier);
        let effects = copies.filter_map(|copy| self.protocol.lowering.effects(copy, role));
        let slots = effects.flat_map(|effects| &effects.resets);
        slots
            .filter_map(|slot| self.clocks.get(&(role, *slot)))
            .copied()
            .collect()
    }

    fn state(&self, role: RoleId, machine: &Machine, id: StateId) -> State {
        let mut state = State::default();
        // Each is a state whose transitions can be taken from here, and whether one must be.
        let mut pending = vec![(id, true)];
        if machine[id].region == Graph::BODY {
            pending.extend(machine.anytime.iter().map(|entry| (*entry, false)));
        }
        while let Some((from, is_owed)) = pending.pop() {
            let (source, first) = (&machine[from], state.sends.len());
            let mut may_receive = false;
            for transition in &source.transitions {
                let made = self.transition(role, transition, !source.forks.is_empty());
                let is_send = self.protocol.graph[transition.letter].from == role;
                may_receive |= !is_send;
                (if is_send {
                    &mut state.sends
                } else {
                    &mut state.receives
                })
                .push(made);
            }
            if is_owed && !source.is_final && !may_receive && state.sends.len() > first {
                state.duties.push(first..state.sends.len());
                if from == id && source.forks.is_empty() {
                    state.aims = widest(&state.sends);
                }
            }
            pending.extend(source.starts.iter().map(|entry| (*entry, false)));
            pending.extend(source.forks.iter().map(|entry| (*entry, is_owed)));
        }
        state
    }

    fn transition(&self, role: RoleId, transition: &Transition, follows_branches: bool) -> Move {
        let each: Vec<_> = transition
            .edges
            .iter()
            .map(|edge| self.resets(*edge, role))
            .collect();
        let some: BTreeSet<Clock> = each.iter().flatten().copied().collect();
        let (resets, mut frees): (Vec<_>, Vec<_>) = some
            .iter()
            .partition(|clock| each.iter().all(|all| all.contains(clock)));
        if follows_branches {
            let own = self.clocks.iter().filter(|((owner, _), _)| *owner == role);
            frees.extend(
                own.map(|(_, clock)| clock)
                    .filter(|clock| self.nested.contains(clock)),
            );
        }
        let is_send = self.protocol.graph[transition.letter].from == role;
        let all: Vec<&[Bound]> = transition
            .edges
            .iter()
            .map(|edge| bounds(self.protocol, *edge))
            .collect();
        let limit = |bound: &Bound| {
            let (clock, nanos) = (*self.clocks.get(&(role, bound.clock))?, nanos(bound)?);
            let (left, right, most) = match bound.comparison {
                Comparison::Below => (clock, 0, nanos - 1),
                Comparison::AtMost => (clock, 0, nanos),
                Comparison::AtLeast => (0, clock, -nanos),
                Comparison::Above => (0, clock, -nanos - 1),
            };
            Some(Limit { left, right, most })
        };
        let windows: Vec<Vec<_>> = all
            .iter()
            .filter(|_| is_send)
            .map(|all| all.iter().map(limit).collect())
            .collect();
        let common = windows
            .first()
            .into_iter()
            .flatten()
            .filter(|limit| windows.iter().all(|w| w.contains(limit)));
        let window: Vec<Limit> = common.flatten().copied().collect();
        Move {
            letter: transition.letter,
            to: transition.to,
            edges: transition.edges.clone(),
            depends_on_value: windows.iter().any(|all| all.len() > window.len()),
            window,
            resets,
            frees,
            follows_branches: follows_branches || awaits_runs(self.protocol, transition.edges[0]),
        }
    }
}
