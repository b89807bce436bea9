//! Projection: from the global graph to one role's machine, by subset construction.

mod available;
mod chains;
mod early;
mod minimise;
mod subsets;
mod view;

use sessc_ir::monitor::StateId;

pub(crate) use self::available::Availability;
pub(crate) use self::chains::Chains;
pub use self::early::Early;
pub(crate) use self::early::early_messages;
pub(crate) use self::minimise::equivalent_states;
pub(crate) use self::subsets::Subsets;
pub(crate) use self::view::{View, ViewNode};
use crate::graph::{EdgeId, LetterId, RegionId};

/// What one role does, with the states of all the regions that it has a part in.
#[derive(Clone, Debug, Default)]
pub struct Machine {
    pub states: Vec<State>,
    pub initial: StateId,
    /// First states of the runs that may start at any time.
    pub anytime: Vec<StateId>,
}

#[derive(Clone, Debug, Default)]
pub struct State {
    /// In the order of their letters.
    pub transitions: Vec<Transition>,
    pub is_final: bool,
    pub region: RegionId,
    /// First states of the runs that this role may see start while it is here.
    pub starts: Vec<StateId>,
    /// First states of the branches that begin on arrival.
    pub forks: Vec<StateId>,
}

#[derive(Clone, Debug)]
pub struct Transition {
    pub letter: LetterId,
    pub to: StateId,
    /// The global edges that the role cannot tell apart here. Never empty.
    pub edges: Vec<EdgeId>,
}

impl Machine {
    pub fn state_ids(&self) -> impl Iterator<Item = StateId> + Clone + use<> {
        (0..self.states.len() as u32).map(StateId)
    }
}

impl std::ops::Index<StateId> for Machine {
    type Output = State;

    fn index(&self, id: StateId) -> &State {
        &self.states[id.index()]
    }
}

impl State {
    pub fn on(&self, letter: LetterId) -> Option<&Transition> {
        let found = self
            .transitions
            .binary_search_by_key(&letter, |transition| transition.letter);
        found.ok().map(|index| &self.transitions[index])
    }
}
