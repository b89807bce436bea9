//! Merges the states of a machine that behave alike, in O(m log n) time.

use std::collections::HashMap;
use std::hash::Hash;

use sessc_ir::monitor::StateId;

use super::{Machine, State, Transition};

/// Sets that are split by marking some of their items.
struct Partition {
    items: Vec<usize>,
    positions: Vec<usize>,
    set_of: Vec<usize>,
    /// Each set's range of `items`. Its marked ones come first.
    ranges: Vec<std::ops::Range<usize>>,
    marked: Vec<usize>,
    touched: Vec<usize>,
}

impl Partition {
    fn by_key<K: Hash + Eq>(keys: impl Iterator<Item = K>) -> Self {
        let set_of = numbered(keys);
        let mut items: Vec<usize> = (0..set_of.len()).collect();
        items.sort_by_key(|item| set_of[*item]);
        let mut positions = vec![0; items.len()];
        items
            .iter()
            .enumerate()
            .for_each(|(position, item)| positions[*item] = position);
        let sets = items.chunk_by(|a, b| set_of[*a] == set_of[*b]);
        let ranges: Vec<_> = sets
            .map(|set| positions[set[0]]..positions[set[0]] + set.len())
            .collect();
        Partition {
            items,
            positions,
            set_of,
            marked: vec![0; ranges.len()],
            ranges,
            touched: Vec::new(),
        }
    }

    fn set(&self, set: usize) -> &[usize] {
        &self.items[self.ranges[set].clone()]
    }

    fn mark(&mut self, item: usize) {
        let set = self.set_of[item];
        let (from, to) = (
            self.positions[item],
            self.ranges[set].start + self.marked[set],
        );
        if from >= to {
            self.items.swap(from, to);
            (self.positions[self.items[from]], self.positions[item]) = (from, to);
            self.touched.extend((self.marked[set] == 0).then_some(set));
            self.marked[set] += 1;
        }
    }

    /// Separates marked from unmarked items. The smaller part becomes a new set.
    fn split(&mut self) {
        while let Some(set) = self.touched.pop() {
            let range = self.ranges[set].clone();
            let middle = range.start + std::mem::take(&mut self.marked[set]);
            let mut parts = [range.start..middle, middle..range.end];
            parts.sort_by_key(ExactSizeIterator::len);
            let [smaller, larger] = parts;
            if !smaller.is_empty() {
                for item in &self.items[smaller.clone()] {
                    self.set_of[*item] = self.ranges.len();
                }
                self.ranges[set] = larger;
                self.ranges.push(smaller);
                self.marked.push(0);
            }
        }
    }
}

/// Gives equal keys one number, counting up in the order of their first appearance.
fn numbered<K: Hash + Eq>(keys: impl Iterator<Item = K>) -> Vec<usize> {
    let mut numbers = HashMap::new();
    let number = |key| {
        let fresh = numbers.len();
        *numbers.entry(key).or_insert(fresh)
    };
    keys.map(number).collect()
}

/// Numbers states so that two have one number exactly when they behave alike, counting up in the
/// order of first appearance. `kinds` has one item for each state, and a state's `moves`, written
/// `(from, label, to)`, have different labels.
pub(crate) fn equivalent_states<K: Hash + Eq, L: Hash + Eq>(
    kinds: impl Iterator<Item = K>,
    moves: &[(usize, L, usize)],
) -> Vec<usize> {
    let mut states = Partition::by_key(kinds);
    let mut bundles = Partition::by_key(moves.iter().map(|(_, label, _)| label));
    let mut arriving = vec![Vec::new(); states.items.len()];
    moves
        .iter()
        .enumerate()
        .for_each(|(index, (.., to))| arriving[*to].push(index));
    // Hopcroft's refinement, in Valmari and Lehtinen's form for partial machines.
    let (mut next_states, mut next_bundle) = (1, 0);
    while next_bundle < bundles.ranges.len() {
        bundles
            .set(next_bundle)
            .iter()
            .for_each(|index| states.mark(moves[*index].0));
        states.split();
        next_bundle += 1;
        while next_states < states.ranges.len() {
            let into = states
                .set(next_states)
                .iter()
                .flat_map(|state| &arriving[*state]);
            into.for_each(|index| bundles.mark(*index));
            bundles.split();
            next_states += 1;
        }
    }
    numbered(states.set_of.into_iter())
}

#[derive(PartialEq, Eq, Hash)]
enum Link<L> {
    Transition(L),
    Start(usize),
    Fork(usize),
}

impl Machine {
    /// The smallest machine that behaves alike, where `kind` and `label` say what can be observed.
    /// Also gives, for each of its states, the first of the states that it stands for.
    pub fn minimised<K: Hash + Eq, L: Hash + Eq>(
        &self,
        kind: impl Fn(StateId) -> K,
        label: impl Fn(StateId, usize) -> L,
    ) -> (Machine, Vec<StateId>) {
        let mut moves = Vec::new();
        for id in self.state_ids() {
            let state = &self[id];
            let transitions = state.transitions.iter().enumerate();
            let links = (transitions
                .map(|(index, next)| (Link::Transition((next.letter, label(id, index))), next.to)))
            .chain(
                state
                    .starts
                    .iter()
                    .enumerate()
                    .map(|(index, to)| (Link::Start(index), *to)),
            )
            .chain(
                state
                    .forks
                    .iter()
                    .enumerate()
                    .map(|(index, to)| (Link::Fork(index), *to)),
            );
            moves.extend(links.map(|(link, to)| (id.index(), link, to.index())));
        }
        let kinds = self
            .state_ids()
            .map(|id| (self[id].is_final, self[id].region, kind(id)));
        let classes = equivalent_states(kinds, &moves);
        let rename = |id: &StateId| StateId(classes[id.index()] as u32);
        let mut kept = Vec::new();
        for id in self.state_ids() {
            kept.extend((classes[id.index()] == kept.len()).then_some(id));
        }
        let states = kept.iter().map(|id| State {
            transitions: (self[*id].transitions.iter())
                .map(|next| Transition {
                    to: rename(&next.to),
                    ..next.clone()
                })
                .collect(),
            starts: self[*id].starts.iter().map(rename).collect(),
            forks: self[*id].forks.iter().map(rename).collect(),
            ..self[*id]
        });
        let machine = Machine {
            states: states.collect(),
            initial: rename(&self.initial),
            anytime: self.anytime.iter().map(rename).collect(),
        };
        (machine, kept)
    }
}
