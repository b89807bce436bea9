//! Proves that a program cannot stay where a response is owed, for all values.
//!
//! The program is cut at its loops into stretches that have none. Induction finds what holds at each
//! cut. Then no stretch may stall, and no cycle of them may go on for ever.

mod cycles;
mod facts;
mod state;
pub mod witness;

use std::collections::{BTreeMap, BTreeSet};

use self::cycles::Stretch;
use self::facts::Fact;
use self::state::State;
use super::program::{MoveId, Program, Reliance};
use crate::progress::{self, Progress};
use crate::solver::{Answer, Prover};

/// A place is also a cut if more paths than this come to it, or a longer one.
const MOST_PATHS: usize = 32;
const LONGEST_PATH: usize = 100;

/// Why there is no proof.
pub enum Gap {
    /// The place where the program may stop.
    Stall(usize),
    Cycle(Vec<MoveId>),
}

struct Induction<'a> {
    program: &'a Program,
    prover: &'a Prover<'a>,
    is_cut: Vec<bool>,
    /// By cut. One that is missing is never reached.
    facts: BTreeMap<usize, Vec<Fact>>,
}

pub fn prove(program: &Program, prover: &Prover) -> Result<Reliance, Gap> {
    let mut induction = Induction {
        program,
        prover,
        is_cut: cuts(program),
        facts: BTreeMap::from([(0, Vec::new())]),
    };
    induction.settle();
    let mut reliance = Reliance::default();
    let stretches = induction.stretches(&mut reliance)?;
    reliance.fair.extend(cycles::rule_out(program, stretches)?);
    Ok(reliance)
}

fn cuts(program: &Program) -> Vec<bool> {
    let places = &program.places;
    let mut is_cut = vec![false; places.len()];
    let (mut is_seen, mut is_open) = (is_cut.clone(), is_cut.clone());
    let (mut stack, mut finished) = (vec![(0, 0)], Vec::new());
    while let Some((place, index)) = stack.pop() {
        (is_seen[place], is_open[place]) = (true, index < places[place].moves.len());
        let Some(way) = places[place].moves.get(index) else {
            finished.push(place);
            continue;
        };
        stack.push((place, index + 1));
        is_cut[way.to] |= is_open[way.to];
        stack.extend((!is_seen[way.to]).then_some((way.to, 0)));
    }
    // How many paths come to each place from the cuts before it, and the length of the longest.
    let mut ways = vec![(0, 0); places.len()];
    for place in finished.into_iter().rev() {
        let (paths, length) = ways[place];
        is_cut[place] |= place == 0 || paths > MOST_PATHS || length > LONGEST_PATH;
        let (paths, length) = if is_cut[place] {
            (1, 0)
        } else {
            (paths, length)
        };
        for way in &places[place].moves {
            let (more, longest) = &mut ways[way.to];
            (*more, *longest) = (*more + paths, (*longest).max(length + 1));
        }
    }
    is_cut
}

impl<'a> Induction<'a> {
    fn state_at(&self, cut: usize) -> State<'a> {
        match cut {
            0 => State::initial(self.program),
            _ => facts::assuming(self.program, &self.facts[&cut]),
        }
    }

    /// Calls `visit` after each move of each path from `place` to the next cut, with the path so far.
    fn walk(
        &self,
        place: usize,
        state: &State<'a>,
        path: &mut Vec<MoveId>,
        visit: &mut dyn FnMut(&[MoveId], usize, &mut State<'a>),
    ) {
        for (index, way) in self.program.places[place].moves.iter().enumerate() {
            progress::report(Progress::Working);
            let mut state = state.clone();
            state.take(way);
            if way.conditions().next().is_some()
                && state.solve(self.prover) == Answer::Unsatisfiable
            {
                continue;
            }
            path.push((place, index));
            visit(path, way.to, &mut state);
            if !self.is_cut[way.to] {
                self.walk(way.to, &state, path, visit);
            }
            path.pop();
        }
    }

    /// Drops guesses until those at each cut follow from those at the cuts before it.
    fn settle(&mut self) {
        let guesses = facts::guesses(self.program);
        let mut pending = BTreeSet::from([0]);
        while let Some(cut) = pending.pop_first() {
            let mut weaker: BTreeMap<usize, Vec<Fact>> = BTreeMap::new();
            self.walk(
                cut,
                &self.state_at(cut),
                &mut Vec::new(),
                &mut |_, place, state| {
                    if self.is_cut[place] {
                        let before = || self.facts.get(&place).unwrap_or(&guesses).clone();
                        let facts = weaker.entry(place).or_insert_with(before);
                        facts.retain(|fact| fact.holds(state, self.program, self.prover));
                    }
                },
            );
            for (place, facts) in weaker {
                let count = facts.len();
                if self
                    .facts
                    .insert(place, facts)
                    .is_none_or(|before| before.len() > count)
                {
                    pending.insert(place);
                }
            }
        }
    }

    /// The stretches along which something is owed, unless one of them can stall.
    fn stretches(&self, reliance: &mut Reliance) -> Result<Vec<Stretch>, Gap> {
        let (mut stretches, mut stalled) = (Vec::new(), None);
        for cut in self.facts.keys().copied() {
            let start = self.state_at(cut);
            let is_loop = self.program.places[cut].owes;
            self.walk(cut, &start, &mut Vec::new(), &mut |path, place, state| {
                reliance.add(&self.program.places[place].reliance);
                if stalled.is_none() && self.can_stall(place, state) {
                    stalled = Some(place);
                }
                if is_loop && self.is_cut[place] {
                    stretches.push(Stretch::new(self.program, start.clone(), path, self.prover));
                }
            });
            stalled.map_or(Ok(()), |place| Err(Gap::Stall(place)))?;
        }
        Ok(stretches)
    }

    fn can_stall(&self, place: usize, state: &State) -> bool {
        self.program.places[place]
            .stall
            .as_ref()
            .is_some_and(|stall| {
                let rule_out = |state: &mut State| {
                    stall
                        .unless
                        .iter()
                        .for_each(|offer| state.rule_out_now(offer))
                };
                !stall.unless.iter().any(|offer| offer.is_unguarded())
                    && !state.excludes(self.prover, rule_out)
            })
    }
}
