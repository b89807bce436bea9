//! Random protocols, and their meaning worked out in the plainest way, with none of the compiler.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use proptest::prelude::Rng;
use proptest::test_runner::TestRng;

/// Sender, receiver and label.
pub type Letter = (usize, usize, usize);
pub type Nodes = BTreeSet<usize>;

/// A graph in which node 0 is the start and node 1 the end, and its text.
pub struct Sample {
    pub roles: usize,
    pub edges: Vec<(usize, Option<Letter>, usize)>,
    pub text: String,
    pub has_loop: bool,
    nodes: usize,
    messages_left: usize,
}

/// A deterministic machine that starts in state 0.
#[derive(Debug, Default)]
pub struct Automaton {
    pub moves: Vec<BTreeMap<Letter, usize>>,
    pub is_final: Vec<bool>,
}

pub fn below(rng: &mut TestRng, bound: usize) -> usize {
    rng.next_u32() as usize % bound
}

impl Sample {
    pub fn random(rng: &mut TestRng) -> Sample {
        let roles = 2 + below(rng, 3).max(below(rng, 2));
        let header: Vec<String> = (0..roles).map(|role| format!("role R{role}")).collect();
        let text = format!("global protocol P({}) {{\n", header.join(", "));
        let mut sample = Sample {
            roles,
            edges: Vec::new(),
            text,
            has_loop: false,
            nodes: 2,
            messages_left: 8,
        };
        if let Some(last) = sample.block(rng, 0, None, &[], 0) {
            sample.edges.push((last, None, 1));
        }
        sample.text += "}\n";
        sample
    }

    fn step(&mut self, from: usize, letter: Option<Letter>) -> usize {
        self.edges.push((from, letter, self.nodes));
        self.nodes += 1;
        self.nodes - 1
    }

    fn message(&mut self, rng: &mut TestRng, at: usize, from: usize) -> usize {
        let (to, label) = (
            (from + 1 + below(rng, self.roles - 1)) % self.roles,
            below(rng, 2),
        );
        self.text += &format!("m{label}() from R{from} to R{to};\n");
        self.messages_left = self.messages_left.saturating_sub(1);
        self.step(at, Some((from, to, label)))
    }

    /// Gives the node at which the block ends, unless it always jumps.
    fn block(
        &mut self,
        rng: &mut TestRng,
        mut at: usize,
        first: Option<usize>,
        loops: &[usize],
        depth: usize,
    ) -> Option<usize> {
        if let Some(sender) = first {
            at = self.message(rng, at, sender);
        }
        for _ in 0..below(rng, 3) + usize::from(depth == 0) {
            let role = below(rng, self.roles);
            match below(rng, 8) + depth * 2 {
                _ if self.messages_left == 0 => break,
                0 => {
                    let head = self.step(at, None);
                    self.text += &format!("rec L{head} {{\n");
                    let end = self.block(rng, head, Some(role), &[loops, &[head]].concat(), depth);
                    self.text += "}\n";
                    at = end?;
                }
                1..5 => at = self.choice(rng, at, role, loops, depth)?,
                _ => at = self.message(rng, at, role),
            }
        }
        if loops.is_empty() || below(rng, 3) > 0 {
            return Some(at);
        }
        let head = loops[below(rng, loops.len())];
        self.text += &format!("continue L{head};\n");
        self.edges.push((at, None, head));
        self.has_loop = true;
        None
    }

    fn choice(
        &mut self,
        rng: &mut TestRng,
        at: usize,
        role: usize,
        loops: &[usize],
        depth: usize,
    ) -> Option<usize> {
        self.text += &format!("choice at R{role} {{\n");
        let one = self.block(rng, at, Some(role), loops, depth + 1);
        self.text += "} or {\n";
        let other = self.block(rng, at, Some(role), loops, depth + 1);
        self.text += "}\n";
        let join = self.step(one.or(other)?, None);
        self.edges.extend(other.map(|other| (other, None, join)));
        Some(join)
    }

    /// The subset machine of someone who sees the letters that are `seen`.
    pub fn observed(&self, seen: impl Fn(Letter) -> bool) -> Automaton {
        let close = |mut nodes: Nodes| loop {
            let silent = self
                .edges
                .iter()
                .filter(|(from, letter, _)| nodes.contains(from) && !letter.is_some_and(&seen));
            let more: Nodes = silent.map(|(.., to)| *to).chain(nodes.clone()).collect();
            if more == std::mem::replace(&mut nodes, more.clone()) {
                return nodes;
            }
        };
        let mut subsets = vec![close(Nodes::from([0]))];
        let mut automaton = Automaton::default();
        while let Some(subset) = subsets.get(automaton.moves.len()).cloned() {
            let mut targets: BTreeMap<Letter, Nodes> = BTreeMap::new();
            for (_, letter, to) in self.edges.iter().filter(|(from, ..)| subset.contains(from)) {
                letter
                    .filter(|letter| seen(*letter))
                    .map(|letter| targets.entry(letter).or_default().insert(*to));
            }
            let moves = targets.into_iter().map(|(letter, nodes)| {
                let nodes = close(nodes);
                let known = subsets.iter().position(|other| *other == nodes);
                subsets.extend(known.is_none().then_some(nodes));
                (letter, known.unwrap_or(subsets.len() - 1))
            });
            automaton.moves.push(moves.collect());
            automaton.is_final.push(subset.contains(&1));
        }
        automaton
    }
}

impl Automaton {
    /// Whether one path has each role's events as a prefix of its own, or exactly, up to the end.
    pub fn allows(&self, events: &[Vec<Letter>], to_the_end: bool) -> bool {
        let (mut todo, mut seen) = (vec![(0, vec![0; events.len()])], HashSet::new());
        while let Some((state, done)) = todo.pop() {
            let is_all = done
                .iter()
                .zip(events)
                .all(|(done, events)| *done == events.len());
            if is_all && (!to_the_end || self.is_final[state]) {
                return true;
            }
            for (letter, to) in &self.moves[state] {
                let mut done = done.clone();
                let fits = [letter.0, letter.1].into_iter().all(|role| {
                    match events[role].get(done[role]) {
                        Some(event) => {
                            done[role] += 1;
                            event == letter
                        }
                        None => !to_the_end,
                    }
                });
                todo.extend((fits && seen.insert((*to, done.clone()))).then_some((*to, done)));
            }
        }
        false
    }

    pub fn agrees(&self, start: usize, other: &Automaton, other_start: usize) -> bool {
        let (mut todo, mut seen) = (vec![(start, other_start)], HashSet::new());
        while let Some((a, b)) = todo.pop() {
            if self.is_final[a] != other.is_final[b]
                || !self.moves[a].keys().eq(other.moves[b].keys())
            {
                return false;
            }
            let next = self.moves[a]
                .values()
                .copied()
                .zip(other.moves[b].values().copied());
            todo.extend(next.filter(|pair| seen.insert(*pair)));
        }
        true
    }
}
