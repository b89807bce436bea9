//! Runs machines against each other over bounded queues, in every order.

use std::collections::{BTreeMap, HashSet, VecDeque};

use super::naive::{Automaton, Letter};

const QUEUE_BOUND: usize = 8;

#[derive(Clone)]
pub struct Configuration {
    pub states: Vec<usize>,
    /// By sender and receiver. None is empty.
    pub queues: BTreeMap<(usize, usize), VecDeque<Letter>>,
    /// What each role has sent and received.
    pub events: Vec<Vec<Letter>>,
}

impl Configuration {
    fn after(&self, role: usize, letter: Letter, to: usize) -> Option<Configuration> {
        let mut next = self.clone();
        let queue = next.queues.entry((letter.0, letter.1)).or_default();
        match letter.0 == role {
            true if queue.len() < QUEUE_BOUND => queue.push_back(letter),
            false if queue.front() == Some(&letter) => drop(queue.pop_front()),
            _ => return None,
        }
        next.queues.retain(|_, queue| !queue.is_empty());
        next.states[role] = to;
        next.events[role].push(letter);
        Some(next)
    }

    /// Whether each role is waiting in vain, or is free to stop.
    pub fn can_rest(&self, machines: &[Automaton]) -> bool {
        machines
            .iter()
            .zip(&self.states)
            .enumerate()
            .all(|(role, (machine, state))| {
                machine.moves[*state]
                    .iter()
                    .all(|(letter, to)| match letter.0 == role {
                        true => machine.is_final[*state],
                        false => self.after(role, *letter, *to).is_none(),
                    })
            })
    }
}

/// Every configuration within `depth` events, nearest first.
pub fn explore(machines: &[Automaton], depth: usize) -> impl Iterator<Item = Configuration> {
    let start = Configuration {
        states: vec![0; machines.len()],
        queues: BTreeMap::new(),
        events: vec![Vec::new(); machines.len()],
    };
    let (mut todo, mut seen) = (VecDeque::from([(start, 0)]), HashSet::new());
    std::iter::from_fn(move || {
        let (current, events) = todo.pop_front()?;
        for (role, machine) in machines.iter().enumerate().filter(|_| events < depth) {
            let moves = machine.moves[current.states[role]].iter();
            let next = moves.filter_map(|(letter, to)| current.after(role, *letter, *to));
            todo.extend(
                next.filter(|next| seen.insert(next.events.clone()))
                    .map(|next| (next, events + 1)),
            );
        }
        Some(current)
    })
}
