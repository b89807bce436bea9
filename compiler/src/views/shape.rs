//! Finds the loops and the rejoining branches of a machine, so that it can be written as blocks.

use sessc_ir::monitor::StateId;

use crate::project::Machine;

pub(super) struct Shape {
    /// Whether a transition leads back to the state.
    pub is_loop: Vec<bool>,
    /// The first state that every way on passes, before it ends or loops back.
    pub rejoins_at: Vec<Option<StateId>>,
    /// How many transitions lead to the state.
    pub arrivals: Vec<usize>,
}

impl Shape {
    pub fn of(machine: &Machine) -> Self {
        let count = machine.states.len();
        let mut shape = Shape {
            is_loop: vec![false; count],
            rejoins_at: vec![None; count],
            arrivals: vec![0; count],
        };
        let mut is_seen = vec![false; count];
        // Counts up as states are finished, so a state's is above that of any that it rejoins at.
        let mut rank: Vec<Option<usize>> = vec![None; count];
        let mut finished = 0;
        for root in machine.state_ids() {
            if std::mem::replace(&mut is_seen[root.index()], true) {
                continue;
            }
            let mut path = vec![(root, machine[root].transitions.iter())];
            while let Some((state, rest)) = path.last_mut() {
                let Some(to) = rest.next().map(|next| next.to) else {
                    let state = *state;
                    let onward = machine[state]
                        .transitions
                        .iter()
                        .map(|next| rank[next.to.index()].map(|_| next.to));
                    let ways = onward.chain(machine[state].is_final.then_some(None));
                    shape.rejoins_at[state.index()] =
                        ways.reduce(|a, b| shape.meet(a, b, &rank)).flatten();
                    rank[state.index()] = Some(finished);
                    finished += 1;
                    path.pop();
                    continue;
                };
                shape.arrivals[to.index()] += 1;
                match std::mem::replace(&mut is_seen[to.index()], true) {
                    true => shape.is_loop[to.index()] |= rank[to.index()].is_none(),
                    false => path.push((to, machine[to].transitions.iter())),
                }
            }
        }
        shape
    }

    fn meet(
        &self,
        a: Option<StateId>,
        b: Option<StateId>,
        rank: &[Option<usize>],
    ) -> Option<StateId> {
        let (mut a, mut b) = (a?, b?);
        while a != b {
            let later = if rank[a.index()] > rank[b.index()] {
                &mut a
            } else {
                &mut b
            };
            *later = self.rejoins_at[later.index()]?;
        }
        Some(a)
    }
}
