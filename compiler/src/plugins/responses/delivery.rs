//! That a hand-written role reads a message in the end.
//!
//! In a safe system it always can. It then does, unless it loops without turning to that sender, or
//! waits for another while the other roles keep each other busy.

use std::collections::BTreeSet;

use petgraph::algo::toposort;
use petgraph::graph::DiGraph;

use super::catalogue::{Message, MessageId};
use super::program::strands::Source;
use super::program::waits::hears;
use super::verdicts::Promises;
use crate::graph::Graph;
use crate::project::{Machine, State, Transition};

pub struct Delivery<'a> {
    promises: &'a Promises,
    id: MessageId,
    message: &'a Message,
}

#[derive(Clone, Copy)]
struct Role<'a> {
    name: &'a str,
    source: &'a Source,
    machine: &'a Machine,
}

impl<'a> Role<'a> {
    fn message(self, transition: &Transition) -> MessageId {
        self.source.messages[transition.edges[0].index()]
    }

    /// The transitions of a state, and those by which a run can start there.
    fn ways(self, state: &'a State) -> impl Iterator<Item = &'a Transition> {
        let anytime = self
            .machine
            .anytime
            .iter()
            .filter(|_| state.region == Graph::BODY);
        let runs = state
            .starts
            .iter()
            .chain(anytime)
            .map(|run| &self.machine[*run]);
        [state]
            .into_iter()
            .chain(runs)
            .flat_map(|state| &state.transitions)
    }

    /// Whether it can go on for ever by the transitions that `allows` picks.
    fn can_loop(self, allows: impl Fn(&'a State, &Transition) -> bool) -> bool {
        let mut steps = Vec::new();
        for (id, state) in self.machine.state_ids().zip(&self.machine.states) {
            for (index, way) in self
                .ways(state)
                .enumerate()
                .filter(|(_, way)| allows(state, way))
            {
                let is_own = index < state.transitions.len();
                steps.push((id.0, if is_own { way.to.0 } else { id.0 }));
            }
        }
        toposort(&DiGraph::<(), ()>::from_edges(steps), None).is_err()
    }
}

impl<'a> Delivery<'a> {
    pub fn new(promises: &'a Promises, id: MessageId) -> Self {
        let message = &promises.catalogue[id];
        Delivery {
            promises,
            id,
            message,
        }
    }

    fn roles(&self) -> impl Iterator<Item = Role<'a>> {
        let Promises {
            catalogue,
            sources,
            machines,
            ..
        } = self.promises;
        let all = catalogue.defined.iter().zip(sources).zip(machines);
        all.map(|((name, source), machine)| Role {
            name,
            source,
            machine,
        })
    }

    /// What it takes for granted, or else why it may not happen.
    pub fn assumptions(&self) -> Result<Vec<String>, String> {
        let (catalogue, Message { from, to, .. }) = (&self.promises.catalogue, self.message);
        let Some(role) = self.roles().find(|role| role.name == to) else {
            return Ok(Vec::new());
        };
        let doubt = |cause: &str| {
            let message = self.message.describe();
            format!("{message} may never be read, since {to} {cause}; `fair` can assume that it is")
        };
        let sender = |way: &Transition| &catalogue[role.message(way)].from;
        let awaited = |state: &'a State| {
            let received = role.ways(state).filter(|way| sender(way) != to);
            Vec::from_iter(received.map(|way| role.message(way)))
        };
        let states = &role.machine.states;
        let starts = states
            .iter()
            .flat_map(|state| &state.starts)
            .chain(&role.machine.anytime);
        let openings = BTreeSet::from_iter(starts.copied());
        let mut inner = role
            .machine
            .state_ids()
            .filter(|id| role.machine[*id].region != Graph::BODY && !openings.contains(id));
        let reads_inside = inner.any(|id| {
            role.machine[id]
                .transitions
                .iter()
                .any(|way| sender(way) == from)
        });
        if reads_inside || states.iter().any(|state| !state.forks.is_empty()) {
            return Err(doubt("does several things at once"));
        }
        // Safety says nothing of what an open role sends, so the receiver itself must come to it.
        let is_open = catalogue.is_open(from);
        let hears = |state| match is_open {
            true => awaited(state).contains(&self.id),
            false => hears(catalogue, to, &awaited(state), from),
        };
        let is_deaf = |state: &'a State| state.region == Graph::BODY && !hears(state);
        if is_open && states.iter().any(|state| state.is_final && is_deaf(state)) {
            return Err(doubt("can end without it"));
        }
        let mut edges = role.source.messages.iter().zip(&role.source.changes.edges);
        if is_open && edges.any(|(id, change)| *id == self.id && !change.guards.is_empty()) {
            return Err(doubt("has a guard on it"));
        }
        if role.can_loop(|state, _| is_deaf(state)) {
            return Err(doubt(&format!("can loop without turning to {from}")));
        }
        let mut assumed = Vec::new();
        let has_rivals = |state| !is_deaf(state) && role.ways(state).any(|way| sender(way) != from);
        if states
            .iter()
            .any(|state| state.region == Graph::BODY && has_rivals(state))
        {
            assumed.push(format!("{to} does not pass over {from} for ever"));
        }
        if states
            .iter()
            .any(|state| is_deaf(state) && !awaited(state).is_empty())
        {
            if self.others_can_loop() {
                return Err(doubt("can wait for another role while the others loop"));
            }
            if catalogue
                .all()
                .any(|(_, message)| catalogue.is_open(&message.from))
            {
                assumed.push("each open role sends what is awaited from it".to_owned());
            }
        }
        Ok(assumed)
    }

    /// Whether some roles can go on for ever while the receiver sends nothing.
    fn others_can_loop(&self) -> bool {
        let catalogue = &self.promises.catalogue;
        let mut idle = BTreeSet::from([self.message.to.as_str()]);
        loop {
            let is_fed = |role: Role, way: &Transition| {
                !idle.contains(catalogue[role.message(way)].from.as_str())
            };
            let busy = self.roles().filter(|role| !idle.contains(role.name));
            let stopping =
                Vec::from_iter(busy.filter(|role| !role.can_loop(|_, way| is_fed(*role, way))));
            if stopping.is_empty() {
                return idle.len() < catalogue.defined.len();
            }
            idle.extend(stopping.iter().map(|role| role.name));
        }
    }
}
