//! The positions that can be reached with one size of buffer, and who wins each.
//!
//! It is a generalised Büchi game: the mediator wins a play if it never runs out of moves, and
//! meets each duty again and again.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::ops::Range;

use super::rules::{Deed, Duties, Liking, Position, Rules};
use crate::components::party::Sided;
use crate::progress::{self, Progress};

/// On average, at the limit. It bounds the work where choices are wide.
const EDGES_PER_POSITION: usize = 20;

pub(super) struct Game {
    pub capacity: usize,
    /// The first is where a session starts.
    pub positions: Vec<Position>,
    pub moves: Vec<Move>,
    /// Each position's range of `moves`, the best liked first.
    pub moves_at: Vec<Range<usize>>,
    /// For each position, the moves that can lead there, with the duties met on the way.
    arrivals: Vec<Vec<(usize, Duties)>>,
    /// For a position that the mediator loses, how many were found to be lost before it.
    pub lost_at: Vec<Option<usize>>,
    /// For each move, whether no outcome is lost.
    is_safe: Vec<bool>,
    losses: usize,
}

pub(super) struct Move {
    from: usize,
    pub deed: Deed,
    pub liking: Liking,
    pub outcomes: Vec<Outcome>,
}

pub(super) struct Outcome {
    pub read: Option<Sided>,
    pub to: usize,
    pub met: Duties,
}

impl Game {
    /// Gives nothing if there are more than `limit` positions, or too many moves between them.
    pub fn solve(rules: &Rules<'_>, capacity: usize, limit: usize) -> Option<Game> {
        let mut game = Game::explore(rules, capacity, limit)?;
        let mut safe_moves: Vec<usize> = game.moves_at.iter().map(Range::len).collect();
        let stuck = (0..safe_moves.len())
            .filter(|at| safe_moves[*at] == 0)
            .collect();
        game.lose(stuck, &mut safe_moves);
        loop {
            let before = game.losses;
            for duty in 0..rules.duties() {
                let choices = game.ways_to_meet(duty);
                let failing = (0..choices.len()).filter(|at| choices[*at].is_none());
                game.lose(failing.collect(), &mut safe_moves);
            }
            if game.losses == before || !game.is_won() {
                return Some(game);
            }
        }
    }

    pub fn is_won(&self) -> bool {
        self.lost_at[0].is_none()
    }

    fn explore(rules: &Rules<'_>, capacity: usize, limit: usize) -> Option<Game> {
        let mut positions = vec![Position::default()];
        let mut ids = HashMap::from([(Position::default(), 0)]);
        let (mut moves, mut moves_at, mut arrivals) = (Vec::new(), Vec::new(), vec![Vec::new()]);
        let mut edges = 0;
        while let Some(position) = positions.get(moves_at.len()) {
            progress::report(Progress::Working);
            let (from, first) = (moves_at.len(), moves.len());
            for found in rules.moves(position, capacity) {
                edges += found.outcomes.len();
                let outcomes = found.outcomes.into_iter().map(|(read, next, met)| {
                    let to = *ids.entry(next).or_insert_with_key(|next| {
                        positions.push(next.clone());
                        arrivals.push(Vec::new());
                        positions.len() - 1
                    });
                    arrivals[to].push((moves.len(), met));
                    Outcome { read, to, met }
                });
                let (deed, liking, outcomes) = (found.deed, found.liking, outcomes.collect());
                moves.push(Move {
                    from,
                    deed,
                    liking,
                    outcomes,
                });
            }
            moves_at.push(first..moves.len());
            if positions.len() > limit || edges > EDGES_PER_POSITION * limit {
                return None;
            }
        }
        Some(Game {
            capacity,
            lost_at: vec![None; positions.len()],
            is_safe: vec![true; moves.len()],
            positions,
            moves,
            moves_at,
            arrivals,
            losses: 0,
        })
    }

    /// Marks positions as lost, and then those whose every move can lead to a lost one.
    fn lose(&mut self, mut todo: std::collections::VecDeque<usize>, safe_moves: &mut [usize]) {
        while let Some(at) = todo.pop_front() {
            if self.lost_at[at].is_some() {
                continue;
            }
            self.lost_at[at] = Some(self.losses);
            self.losses += 1;
            for (arriving, _) in &self.arrivals[at] {
                if std::mem::replace(&mut self.is_safe[*arriving], false) {
                    let from = self.moves[*arriving].from;
                    safe_moves[from] -= 1;
                    todo.extend((safe_moves[from] == 0).then_some(from));
                }
            }
        }
    }

    /// For each position, a safe move by which the mediator comes nearer to meeting a duty. It is
    /// the best liked one, except where always taking that would never get there.
    pub fn ways_to_meet(&self, duty: usize) -> Vec<Option<usize>> {
        let misses = |met: Duties| met >> duty & 1 == 0;
        let mut unsettled: Vec<usize> = (self.moves.iter())
            .map(|it| {
                it.outcomes
                    .iter()
                    .filter(|outcome| misses(outcome.met))
                    .count()
            })
            .collect();
        let entry = |index: usize| {
            let from = self.moves[index].from;
            let better = (self.moves_at[from].start..index).filter(|other| self.is_safe[*other]);
            let is_usable = self.is_safe[index] && self.lost_at[from].is_none();
            is_usable.then(|| Reverse((better.count(), index)))
        };
        let mut ready: BinaryHeap<_> = (0..self.moves.len())
            .filter(|index| unsettled[*index] == 0)
            .filter_map(entry)
            .collect();
        let mut choices = vec![None; self.positions.len()];
        while let Some(Reverse((_, index))) = ready.pop() {
            let at = self.moves[index].from;
            if choices[at].is_some() {
                continue;
            }
            choices[at] = Some(index);
            for (arriving, _) in self.arrivals[at].iter().filter(|(_, met)| misses(*met)) {
                unsettled[*arriving] -= 1;
                if unsettled[*arriving] == 0 {
                    ready.extend(entry(*arriving));
                }
            }
        }
        choices
    }
}
