//! Proves invariants for all values, any number of runs and any order of delivery: each holds at
//! the start, and no step breaks it.
//!
//! A step may rely on its guards, on the invariants, and on facts that hold wherever the role waits
//! in that state. All are assumed at first, and those that some step can break are dropped until
//! the rest support each other. While one run waits any others may run, so no fact about what they
//! can set survives there.

mod entries;
mod facts;
mod scene;

use std::collections::BTreeSet;

use sessc_ir::expr::Expr;
use sessc_ir::value::Value;

use self::facts::{Candidates, initial};
pub use self::scene::Scene;
use self::scene::substitute;
use super::{Edge, Invariant, Role, System};
use crate::expr::constant;
use crate::lower::slots_in;
use crate::progress::{self, Progress};
use crate::solver::{Answer, Prover, Solver};

/// Whether a message is taken to meet its sender's guards.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Peers {
    Trusted,
    Distrusted,
}

/// Why an invariant was dropped.
#[derive(Clone)]
pub enum Obstacle<'a> {
    Start,
    /// With this payload it can break the invariant, from values that may or may not come.
    Step(&'a Edge, Vec<Value>),
    /// The prover could not tell.
    Undecided(&'a Edge),
}

pub struct Induction<'a> {
    system: &'a System,
    prover: &'a Prover<'a>,
    peers: Peers,
    /// The caller's, and then their conjuncts, which may hold where the whole does not.
    goals: Vec<(Invariant, Option<Obstacle<'a>>)>,
    candidates: Vec<Candidates>,
    /// By role and state, the candidates that hold. None until the state is reached.
    facts: Vec<Vec<Option<Vec<usize>>>>,
}

/// With the budget for one system.
pub fn prover(solver: Option<&dyn Solver>) -> Prover<'_> {
    Prover::new(solver, 20_000_000, 200)
}

fn holds_at_first(fact: &Expr, role: &Role) -> bool {
    let closed = substitute(fact, |part| match part {
        Expr::Slot(slot) => Some(Expr::Const(initial(role, *slot))),
        _ => None,
    });
    closed.and_then(|it| constant(&it)) == Some(Ok(Value::Bool(true)))
}

fn conjuncts(whole: &Invariant) -> Vec<Invariant> {
    let Expr::And(parts) = &whole.holds else {
        return Vec::new();
    };
    let part = |part: &Expr| {
        let mut reads = Vec::new();
        let holds = substitute(part, |leaf| {
            let Expr::Input(index) = leaf else {
                return None;
            };
            reads.push(*whole.reads.get(*index as usize)?);
            Some(Expr::Input(reads.len() as u32 - 1))
        })?;
        Some(Invariant {
            holds,
            reads,
            ..whole.clone()
        })
    };
    (parts.iter().filter_map(part).filter(|it| !it.is_of_steps())).collect()
}

impl<'a> Induction<'a> {
    pub fn of(
        system: &'a System,
        invariants: &[&Invariant],
        peers: Peers,
        prover: &'a Prover<'a>,
    ) -> Self {
        let wholes = invariants.iter().copied().cloned();
        let goals = wholes
            .chain(invariants.iter().flat_map(|it| conjuncts(it)))
            .map(|goal| {
                let first = (goal.reads.iter()).map(|it| initial(&system.roles[it.role], it.slot));
                let starts_well =
                    goal.is_of_steps() || goal.holds_of(&Vec::from_iter(first)) == Ok(true);
                (goal, (!starts_well).then_some(Obstacle::Start))
            });
        let roles = || system.roles.iter();
        let mut induction = Induction {
            system,
            prover,
            peers,
            goals: goals.collect(),
            candidates: roles().map(|role| Candidates::of(system, role)).collect(),
            facts: roles().map(|role| vec![None; role.states.len()]).collect(),
        };
        loop {
            system
                .defined()
                .for_each(|role| induction.settle_facts(role));
            if !induction.drop_goals() {
                return induction;
            }
        }
    }

    /// None if the invariant at this position is proved.
    pub fn obstacle(&self, invariant: usize) -> Option<Obstacle<'a>> {
        self.goals[invariant].1.clone()
    }

    /// All that is known of a role in one of its states.
    pub fn scene(&self, role: usize, state: usize) -> Scene<'a> {
        progress::report(Progress::Working);
        let mut scene = Scene::new(self.system, self.prover, self.peers, role);
        for fact in self.facts[role][state].iter().flatten() {
            scene.assume_fact(&self.candidates[role].all[*fact]);
        }
        for (goal, obstacle) in &self.goals {
            if obstacle.is_none() && !goal.is_of_steps() {
                scene.assume_invariant(goal);
            }
        }
        scene
    }

    /// Keeps those of a state's facts that are `true_here`, and says whether that changed them.
    fn arrive(
        &mut self,
        role: usize,
        state: usize,
        true_here: impl Fn(&Self, usize) -> bool,
    ) -> bool {
        let (candidates, known) = (&self.candidates[role], &self.facts[role][state]);
        let mut kept = known
            .clone()
            .unwrap_or_else(|| (0..candidates.all.len()).collect());
        kept.retain(|it| {
            candidates.survives(*it, &self.system.roles[role], state) && true_here(self, *it)
        });
        let has_changed = known.as_ref() != Some(&kept);
        self.facts[role][state] = Some(kept);
        has_changed
    }

    fn is_fact(&self, role: usize, state: usize, candidate: usize) -> bool {
        (self.facts[role][state].as_ref()).is_some_and(|facts| facts.contains(&candidate))
    }

    fn settle_facts(&mut self, number: usize) {
        let role = &self.system.roles[number];
        self.arrive(number, 0, |this, candidate| {
            holds_at_first(&this.candidates[number].all[candidate], role)
        });
        for first in &role.anytime {
            self.arrive(number, *first as usize, |_, _| false);
        }
        let reached = (0..role.states.len()).filter(|state| self.facts[number][*state].is_some());
        let mut pending: BTreeSet<usize> = reached.collect();
        while let Some(from) = pending.pop_first() {
            let state = &role.states[from];
            for first in state
                .starts
                .iter()
                .chain(&state.forks)
                .map(|it| *it as usize)
            {
                let is_new = self.arrive(number, first, |this, it| this.is_fact(number, from, it));
                pending.extend(is_new.then_some(first));
            }
            for edge in &state.edges {
                let mut scene = self.scene(number, from);
                scene.take(edge);
                let guarded = slots_in(edge.effects.guards.iter().map(|guard| &guard.holds));
                let is_new = self.arrive(number, edge.to as usize, |this, candidate| {
                    let Candidates { all, reads, .. } = &this.candidates[number];
                    let is_set = edge
                        .effects
                        .writes()
                        .any(|it| reads[candidate].contains(&it));
                    let is_touched =
                        is_set || guarded.iter().any(|it| reads[candidate].contains(it));
                    (!is_set && this.is_fact(number, from, candidate))
                        || (is_touched
                            && scene.clone().break_fact(&all[candidate]) == Answer::Unsatisfiable)
                });
                pending.extend(is_new.then_some(edge.to as usize));
            }
        }
    }

    fn find_obstacle(&self, goal: &Invariant) -> Option<Obstacle<'a>> {
        goal.roles().into_iter().find_map(|role| {
            let states = self.system.roles[role].states.iter().enumerate();
            let mut edges =
                states.flat_map(|(from, state)| state.edges.iter().map(move |it| (from, it)));
            edges.find_map(|(from, edge)| {
                let is_read = |slot| {
                    goal.reads
                        .iter()
                        .any(|it| (it.role, it.slot) == (role, slot))
                };
                (goal.is_of_steps() || edge.effects.writes().any(is_read)).then_some(())?;
                let mut scene = self.scene(role, from);
                scene.take(edge);
                match scene.break_invariant(goal) {
                    Answer::Unsatisfiable => None,
                    Answer::Satisfiable(payload) => Some(Obstacle::Step(edge, payload)),
                    Answer::Unknown => Some(Obstacle::Undecided(edge)),
                }
            })
        })
    }

    /// Says whether it dropped any.
    fn drop_goals(&mut self) -> bool {
        let mut has_dropped = false;
        for index in 0..self.goals.len() {
            if self.goals[index].1.is_none() {
                self.goals[index].1 = self.find_obstacle(&self.goals[index].0);
                has_dropped |= self.goals[index].1.is_some();
            }
        }
        has_dropped
    }
}
