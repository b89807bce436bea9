//! Searches for a run, with values, that never responds. The shortest are tried first.

use std::collections::{BTreeSet, VecDeque};

use sessc_ir::expr::{Expr, Relation};
use sessc_ir::value::Value;

use super::state::State;
use crate::plugins::responses::program::{Cause, MoveId, Program, Said, add_sources, variables_in};
use crate::solver::{Answer, Prover};

/// How many paths to one place are followed, before the trigger and after it.
const MOST_VISITS: usize = 24;

pub struct Witness {
    /// Each message with its payload.
    pub steps: Vec<(Said, Vec<Value>)>,
    /// The position of the trigger among the steps.
    pub trigger: usize,
    pub ending: Ending,
}

pub enum Ending {
    /// The place where it stops.
    Stall(usize),
    /// The steps from this position on can repeat for ever.
    Cycle(usize),
}

struct Search<'a> {
    program: &'a Program,
    prover: &'a Prover<'a>,
    /// Each path is its last move, and the position here of the path before that.
    paths: Vec<(MoveId, Option<usize>)>,
}

/// `counts` says which stalls refute the property, and `accept` has the last word on a run.
pub fn search<T>(
    program: &Program,
    prover: &Prover,
    counts: impl Fn(&Cause) -> bool,
    mut accept: impl FnMut(Witness) -> Option<T>,
) -> Option<T> {
    let paths = Vec::new();
    let mut search = Search {
        program,
        prover,
        paths,
    };
    let mut visits = vec![0; program.places.len()];
    let mut pending = VecDeque::from([(0, None)]);
    while let Some((from, before)) = pending.pop_front().filter(|_| !prover.is_spent()) {
        for (index, way) in program.places[from].moves.iter().enumerate() {
            if visits[way.to] == MOST_VISITS {
                continue;
            }
            search.paths.push(((from, index), before));
            let (id, place) = (search.paths.len() - 1, &program.places[way.to]);
            if way.conditions().next().is_some()
                && search.run(&search.path(id), None, |_| {}).is_none()
            {
                continue;
            }
            visits[way.to] += 1;
            pending.push_back((way.to, Some(id)));
            if !place.owes || place.has_company {
                continue;
            }
            let stall = (place.stall.as_ref()).filter(|stall| {
                counts(&stall.cause) && !stall.unless.iter().any(|offer| offer.is_unguarded())
            });
            let stalled = stall.and_then(|stall| {
                let rule_out = |state: &mut State| {
                    stall
                        .unless
                        .iter()
                        .for_each(|offer| state.rule_out_now(offer))
                };
                search.run(&search.path(id), None, rule_out)
            });
            let cycled = || (visits[way.to] > 1).then(|| search.cycle(&search.path(id), way.to))?;
            if let Some(found) = stalled
                .and_then(&mut accept)
                .or_else(|| cycled().and_then(&mut accept))
            {
                return Some(found);
            }
        }
    }
    None
}

impl Search<'_> {
    fn path(&self, id: usize) -> Vec<MoveId> {
        let back = std::iter::successors(Some(id), |id| self.paths[*id].1);
        let mut path = Vec::from_iter(back.map(|id| self.paths[id].0));
        path.reverse();
        self.prover.spend(path.len());
        path
    }

    /// The path as a cycle from an earlier visit to its last place.
    fn cycle(&self, path: &[MoveId], place: usize) -> Option<Witness> {
        let mut starts = (0..path.len())
            .rev()
            .filter(|index| path[*index].0 == place);
        starts.find_map(|start| {
            let mut said = path[start..]
                .iter()
                .filter_map(|id| self.program[*id].said.as_ref());
            // Time goes on, so a bound on a clock may end the loop.
            said.all(|said| !said.is_timed)
                .then(|| self.run(path, Some(start), |_| {}))?
        })
    }

    /// Values for `path`, after which `finish` adds its requirements. With `cycle`, the moves from
    /// that position on must leave all that they depend on as it was, and be fair.
    fn run(
        &self,
        path: &[MoveId],
        cycle: Option<usize>,
        finish: impl FnOnce(&mut State),
    ) -> Option<Witness> {
        let program = self.program;
        let (stem, round) = path.split_at(cycle.unwrap_or(path.len()));
        let moves = || round.iter().map(|id| &program[*id]);
        let sent = BTreeSet::from_iter(moves().filter_map(|way| Some(way.said.as_ref()?.message)));
        let passed_over = |id: &MoveId| {
            let fair = program.places[id.0].fair.iter();
            fair.filter(|(message, _)| !sent.contains(message))
                .map(|(_, offer)| offer)
        };
        let mut read = BTreeSet::new();
        let guards = round.iter().flat_map(passed_over).map(|offer| &offer.guard);
        (moves().flat_map(|way| way.conditions()).chain(guards))
            .for_each(|it| variables_in(it, &mut read));
        add_sources(&mut read, moves());

        let mut state = State::initial(program);
        let mut symbols = Vec::from_iter(stem.iter().map(|id| state.take(&program[*id])));
        let before = Vec::from_iter(read.iter().map(|id| state.term(&Expr::Slot(*id))));
        for id in round {
            passed_over(id).for_each(|offer| state.rule_out_now(offer));
            symbols.push(state.take(&program[*id]));
        }
        for (id, before) in read.iter().zip(before) {
            let after = state.term(&Expr::Slot(*id));
            if after != before {
                state.require(after.compared(Relation::Equal, &before));
            }
        }
        finish(&mut state);
        let Answer::Satisfiable(values) = state.solve(self.prover) else {
            return None;
        };

        let steps = path.iter().zip(symbols).filter_map(|(id, symbols)| {
            let said = program[*id].said.clone()?;
            let payload =
                (0..)
                    .zip(said.fields.iter())
                    .map(|(index, field)| match symbols.get(&index) {
                        Some(symbol) => values[*symbol as usize].clone(),
                        None => Value::zero(&field.ty),
                    });
            let payload = payload.collect();
            Some((said, payload))
        });
        let messages = |moves: &[MoveId]| {
            moves
                .iter()
                .filter(|id| program[**id].said.is_some())
                .count()
        };
        let idle = path
            .iter()
            .take_while(|id| !program.places[program[**id].to].owes)
            .count();
        Some(Witness {
            steps: steps.collect(),
            trigger: messages(&path[..idle]),
            ending: match cycle {
                Some(_) => Ending::Cycle(messages(stem)),
                None => Ending::Stall(program[*path.last()?].to),
            },
        })
    }
}
