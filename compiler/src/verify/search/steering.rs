//! The steps that a guard may keep shut, in a system whose values are left out.

use std::collections::HashMap;

use super::Move;
use super::space::{Space, Step};
use crate::verify::Edge;

/// Moves of which one at least is open.
#[derive(PartialEq, Eq, Hash)]
enum Choice {
    /// What a role picks by itself in one of its states.
    Pick { role: usize, state: u32 },
    /// The ways in which one letter can be taken.
    Take { queue: usize, letter: u32 },
}

impl Choice {
    fn of(taken: &Move) -> Choice {
        let (role, state, letter) = (taken.role, taken.state, taken.letter);
        match taken.edge.queue.filter(|_| !taken.edge.is_send) {
            Some(queue) => Choice::Take { queue, letter },
            None => Choice::Pick { role, state },
        }
    }

    fn has(&self, space: &Space, edge: &Edge) -> bool {
        match *self {
            Choice::Pick { .. } => edge.is_picked(),
            Choice::Take { queue, letter } => {
                edge.queue == Some(queue) && space.system.accepts(edge, space.message_of(letter))
            }
        }
    }
}

/// By state and move, where the guards may lead in place of a step that may be shut. None if the
/// space lacks a branch of its choice, which may be the only open one.
pub(super) struct Steering(HashMap<(u32, u32), Option<Vec<u32>>>);

impl Steering {
    pub fn of(space: &Space) -> Steering {
        let mut choices: HashMap<_, Vec<Step>> = HashMap::new();
        if space.system.edges().any(|edge| edge.may_be_shut) {
            for step in &space.steps {
                let key = (step.from, Choice::of(space.taken(*step, 0)));
                choices.entry(key).or_default().push(*step);
            }
        }
        let mut outcomes = HashMap::new();
        for ((from, choice), steps) in choices {
            let is_there = |edge: &Edge| {
                (steps.iter()).any(|step| std::ptr::eq(space.taken(*step, 0).edge, edge))
            };
            for step in &steps {
                let taken = space.taken(*step, 0);
                if taken.edge.may_be_shut {
                    let state = &space.system.roles[taken.role].states[taken.state as usize];
                    let mut branches = state.edges.iter().filter(|it| choice.has(space, it));
                    let ends = || steps.iter().map(|step| step.to).collect();
                    outcomes.insert((from, step.taken), branches.all(is_there).then(ends));
                }
            }
        }
        Steering(outcomes)
    }

    /// Whether the step is open, or else one is that leads to a state that `will_do`.
    pub fn allows(&self, step: &Step, will_do: impl Fn(usize) -> bool) -> bool {
        match self.0.get(&(step.from, step.taken)) {
            None => true,
            Some(None) => false,
            Some(Some(ends)) => ends.iter().all(|end| will_do(*end as usize)),
        }
    }
}
