//! The runs and branches of a role with `many`, `par` or `anytime`. Each has a variable that holds
//! its state's number plus one, or zero while it is not under way.

use std::collections::{BTreeMap, BTreeSet};

use super::expression::{all, any};
use crate::verify::Role;

pub const MOST_STRANDS: usize = 100;

pub struct Strand {
    /// The strand whose copy of the slots it uses. A run has its own.
    pub frame: usize,
    pub is_run: bool,
    pub states: BTreeSet<u32>,
    /// By first state: the branch, or each of the runs that can be under way at once.
    pub children: BTreeMap<u32, Vec<usize>>,
}

/// How many runs of one block can be under way at once.
#[derive(Clone, Copy)]
pub struct Pools {
    pub own: usize,
    /// Of a block that [`is_joined`].
    pub joined: usize,
}

/// Whether another role of the system can start the runs that begin at `entry`. That role keeps to
/// `runs <= N;`, but may be done with more of them than this one.
pub fn is_joined(role: &Role, entry: u32) -> bool {
    let mut edges = role.states[entry as usize].edges.iter();
    edges.any(|edge| !edge.is_send && edge.queue.is_some())
}

/// The first is the protocol's body.
pub struct Strands<'a> {
    role: &'a Role,
    pub all: Vec<Strand>,
}

pub fn variable(strand: usize) -> String {
    format!("strand{strand}")
}

pub fn is_at(strand: usize, state: u32) -> String {
    format!("({} == {})", variable(strand), state + 1)
}

pub fn is_idle(strand: usize) -> String {
    format!("({} == 0)", variable(strand))
}

impl<'a> Strands<'a> {
    /// Gives `None` if there would be too many.
    pub fn new(role: &'a Role, runs: Pools) -> Option<Self> {
        let mut strands = Strands {
            role,
            all: Vec::new(),
        };
        strands.add(0, None, runs)?;
        Some(strands)
    }

    fn add(&mut self, entry: u32, frame: Option<usize>, runs: Pools) -> Option<usize> {
        let (id, role) = (self.all.len(), self.role);
        (id < MOST_STRANDS).then_some(())?;
        let is_run = id > 0 && frame.is_none();
        // A run's first message is taken where the run is started.
        let first = role.states[entry as usize].edges.iter().map(|edge| edge.to);
        let mut pending = if is_run { first.collect() } else { vec![entry] };
        let mut states = BTreeSet::new();
        while let Some(state) = pending.pop() {
            if states.insert(state) {
                pending.extend(role.states[state as usize].edges.iter().map(|edge| edge.to));
            }
        }
        let own = || states.iter().map(|state| &role.states[*state as usize]);
        let branches = BTreeSet::from_iter(own().flat_map(|state| &state.forks).copied());
        let anytime = role.anytime.iter().filter(|_| id == 0);
        let openings = BTreeSet::from_iter(
            own()
                .flat_map(|state| &state.starts)
                .chain(anytime)
                .copied(),
        );
        let frame = frame.unwrap_or(id);
        let children = BTreeMap::new();
        self.all.push(Strand {
            frame,
            is_run,
            states,
            children,
        });
        for branch in branches {
            let child = self.add(branch, Some(frame), runs)?;
            self.all[id].children.insert(branch, vec![child]);
        }
        for opening in openings {
            let size = match is_joined(role, opening) {
                true => runs.joined,
                false => runs.own,
            };
            let pool = (0..size)
                .map(|_| self.add(opening, None, runs))
                .collect::<Option<_>>()?;
            self.all[id].children.insert(opening, pool);
        }
        Some(id)
    }

    /// Whether the role's place can be a label of its process, and so needs no variable.
    pub fn is_single(&self) -> bool {
        self.all.len() == 1
    }

    fn branches(&self, strand: usize, state: u32) -> impl Iterator<Item = (u32, usize)> {
        let forks = self.role.states[state as usize].forks.iter();
        forks.map(move |entry| (*entry, self.all[strand].children[entry][0]))
    }

    pub fn runs(&self) -> impl Iterator<Item = usize> {
        (0..self.all.len()).filter(|strand| self.all[*strand].is_run)
    }

    pub fn runs_of(&self, strand: usize) -> impl Iterator<Item = usize> {
        let children = self.all[strand].children.values().flatten().copied();
        children.filter(|child| self.all[*child].is_run)
    }

    /// That a strand stands at a state, and the branches that it forked there may end.
    pub fn is_ready(&self, strand: usize, state: u32) -> String {
        if self.is_single() {
            return all([]);
        }
        let branches = self
            .branches(strand, state)
            .map(|(_, branch)| self.may_end(branch));
        all([is_at(strand, state)].into_iter().chain(branches))
    }

    pub fn may_end(&self, strand: usize) -> String {
        let finals = (self.all[strand].states.iter())
            .filter(|state| self.role.states[**state as usize].is_final);
        any([is_idle(strand)]
            .into_iter()
            .chain(finals.map(|state| self.is_ready(strand, *state))))
    }

    /// Whether a run that comes to `state` has nothing more to do.
    pub fn is_over(&self, strand: usize, state: u32) -> bool {
        let state = &self.role.states[state as usize];
        self.all[strand].is_run
            && state.is_final
            && state.edges.is_empty()
            && state.starts.is_empty()
            && state.forks.is_empty()
    }

    /// The statements that bring a strand to a state, or with `None` end it.
    pub fn moving(&self, strand: usize, to: Option<u32>) -> Vec<String> {
        if self.is_single() {
            return Vec::new();
        }
        let to = to.filter(|state| !self.is_over(strand, *state));
        let mut statements = vec![format!(
            "{} = {}",
            variable(strand),
            to.map_or(0, |state| state + 1)
        )];
        let forked = BTreeMap::from_iter(
            to.into_iter()
                .flat_map(|state| self.branches(strand, state)),
        );
        for (entry, children) in &self.all[strand].children {
            for branch in children.iter().filter(|child| !self.all[**child].is_run) {
                statements
                    .extend(self.moving(*branch, forked.contains_key(entry).then_some(*entry)));
            }
        }
        statements
    }
}
