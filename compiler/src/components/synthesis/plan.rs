//! Turns a won game into the plan that a proxy follows.

use std::collections::{HashMap, HashSet};

use sessc_ir::mediator::{Plan, Read, Sides, Stage, Turn};
use sessc_ir::monitor::StateId;

use super::game::Game;
use super::rules::{Deed, Liking, Rules};
use crate::components::party::{Party, Sided};
use crate::project::equivalent_states;

pub(in crate::components) struct Solution {
    pub plan: Plan,
    pub sent: HashSet<usize>,
    pub dropped: HashSet<Sided>,
    /// For want of room, it drops or inserts a message that both sides have.
    pub is_cramped: bool,
}

/// The mediator works towards each duty in turn, so a stage is a position and a duty.
pub(super) fn solution(rules: &Rules<'_>, game: &Game) -> Solution {
    let duties = rules.duties();
    let choices: Vec<_> = (0..duties).map(|duty| game.ways_to_meet(duty)).collect();
    let mut pairs = vec![(0, 0)];
    let mut ids = HashMap::from([((0, 0), StateId(0))]);
    let (mut stages, mut sent, mut dropped) = (Vec::new(), HashSet::new(), HashSet::new());
    let (mut capacity, mut is_cramped) = (0, false);
    while let Some(&(at, duty)) = pairs.get(stages.len()) {
        let chosen = &game.moves[choices[duty][at].unwrap_or(game.moves_at[at].start)];
        let position = &game.positions[at];
        capacity = capacity.max(rules.fullest(position));
        is_cramped |= chosen.liking == Liking::LastResort
            && rules.crowded_side(position, game.capacity).is_some();
        let successors = chosen.outcomes.iter().map(|outcome| {
            let mut due = (0..duties).map(|later| (duty + later) % duties);
            let next = (
                outcome.to,
                due.find(|duty| outcome.met >> duty & 1 == 0).unwrap_or(0),
            );
            *ids.entry(next).or_insert_with(|| {
                pairs.push(next);
                StateId(pairs.len() as u32 - 1)
            })
        });
        let successors: Vec<StateId> = successors.collect();
        let next = successors.first().copied().unwrap_or_default();
        stages.push(match chosen.deed {
            Deed::Wait { may_end } => {
                let said = chosen.outcomes.iter().filter_map(|outcome| outcome.read);
                let read = |(Sided(from, message), next)| Read {
                    from,
                    message,
                    next,
                };
                let reads = said.zip(successors).map(read).collect();
                Stage::Wait { reads, may_end }
            }
            Deed::Send(index, acknowledgement) => {
                sent.insert(index);
                let translation = index as u32;
                Stage::Send {
                    translation,
                    acknowledgement,
                    next,
                }
            }
            Deed::Drop(held @ Sided(from, message)) => {
                dropped.insert(held);
                Stage::Drop {
                    from,
                    message,
                    next,
                }
            }
            Deed::Answer(Sided(to, message)) => Stage::Answer { to, message, next },
        });
    }
    let plan = Plan {
        orders: Sides::from_fn(|side| order(&rules.problem.parties.sides[side])),
        capacity: capacity as u32,
        stages: minimised(&stages),
    };
    Solution {
        plan,
        sent,
        dropped,
        is_cramped,
    }
}

fn order(party: &Party) -> Vec<Turn> {
    let turn = |state| {
        let (says, hears) = (party.moves(state)).partition(|(it, _)| party.is_said[it.index()]);
        Turn { says, hears }
    };
    party.machine.state_ids().map(turn).collect()
}

fn minimised(stages: &[Stage]) -> Vec<Stage> {
    let moves = stages.iter().enumerate().flat_map(|(from, stage)| {
        let successors = stage.successors().into_iter().enumerate();
        successors.map(move |(index, to)| (from, index, to.index()))
    });
    let kinds = stages.iter().map(|stage| renamed(stage, |_| StateId(0)));
    let classes = equivalent_states(kinds, &moves.collect::<Vec<_>>());
    let mut kept = Vec::new();
    for (stage, class) in stages.iter().zip(&classes) {
        if *class == kept.len() {
            kept.push(renamed(stage, |id| StateId(classes[id.index()] as u32)));
        }
    }
    kept
}

fn renamed(stage: &Stage, rename: impl Fn(StateId) -> StateId) -> Stage {
    let mut stage = stage.clone();
    match &mut stage {
        Stage::Wait { reads, .. } => reads.iter_mut().for_each(|it| it.next = rename(it.next)),
        Stage::Send { next, .. } | Stage::Drop { next, .. } | Stage::Answer { next, .. } => {
            *next = rename(*next);
        }
    }
    stage
}
