//! Looks for the shortest conversation, with values and times, that shows a suspected break.

use std::collections::{HashMap, VecDeque};

use sessc_ir::expr::{Expr, Operator, Relation};
use sessc_ir::value::Nanos;

use super::product::Product;
use super::report::{Kind, Step};
use super::suspects::{Ending, Suspect};
use super::version::Version;
use super::world::{World, duration};
use crate::progress::{self, Progress};
use crate::solver::{Answer, Prover, Solver};

/// The most conversations that are tried for one suspect.
const MAX_TRIES: usize = 300;
const STEPS: usize = 250_000;
const CALLS: usize = 3;

pub enum Finding {
    Shown(Vec<Step>),
    /// Guards rule out every way to it.
    Impossible,
    /// With the shortest way by labels, and whether guards rule that one out.
    Unsure(Vec<Step>, bool),
}

pub struct Search<'p> {
    product: &'p Product<'p>,
    prover: Prover<'p>,
}

impl<'p> Search<'p> {
    pub fn new(product: &'p Product<'p>, solver: Option<&'p dyn Solver>) -> Self {
        let prover = Prover::new(solver, STEPS, CALLS);
        Search { product, prover }
    }

    pub fn run(&self, suspect: &Suspect<'p>) -> Finding {
        let mut world = World::at_start(self.product);
        for arc in self.product.path_to(suspect.node) {
            self.play(&mut world, arc);
        }
        let (answer, steps) = self.finish(&world, suspect);
        let found = match answer {
            _ if matches!(suspect.ending, Ending::Incomparable) => None,
            Answer::Satisfiable(_) => return Finding::Shown(steps),
            // It was noted only where the message first comes.
            _ if matches!(suspect.ending, Ending::Unreadable(_)) => return Finding::Shown(steps),
            Answer::Unsatisfiable => self.longer(suspect),
            Answer::Unknown => None,
        };
        found.unwrap_or(Finding::Unsure(steps, answer == Answer::Unsatisfiable))
    }

    /// Tries every way to the node, shortest first.
    fn longer(&self, suspect: &Suspect<'p>) -> Option<Finding> {
        let (product, leads) = (self.product, self.leading_to(suspect.node));
        // Runs can overlap, and retries and latency can move clocks, in more ways than are tried.
        let mut is_exhaustive =
            !product.pair.has_clocks() && product.arcs.iter().all(|arc| arc.edges.is_some());
        let mut pending = VecDeque::from([(0, World::at_start(product))]);
        for _ in 0..MAX_TRIES {
            progress::report(Progress::Working);
            let Some((node, world)) = pending.pop_front() else {
                return is_exhaustive.then_some(Finding::Impossible);
            };
            if self.prover.is_spent() {
                break;
            }
            if self.prover.solve(&world.problem) == Answer::Unsatisfiable {
                continue;
            }
            if node == suspect.node {
                match self.finish(&world, suspect) {
                    (Answer::Satisfiable(_), steps) => return Some(Finding::Shown(steps)),
                    (answer, _) => is_exhaustive &= answer == Answer::Unsatisfiable,
                }
            }
            let onward = product.nodes[node]
                .arcs
                .iter()
                .filter(|arc| leads[product.arcs[**arc].to]);
            for arc in onward.take(MAX_TRIES.saturating_sub(pending.len())) {
                let mut next = world.clone();
                self.play(&mut next, *arc);
                pending.push_back((product.arcs[*arc].to, next));
            }
            is_exhaustive &= pending.len() < MAX_TRIES;
        }
        None
    }

    fn leading_to(&self, goal: usize) -> Vec<bool> {
        let mut sources = vec![Vec::new(); self.product.nodes.len()];
        (self.product.arcs.iter()).for_each(|arc| sources[arc.to].push(arc.from));
        let (mut leads, mut pending) = (vec![false; sources.len()], vec![goal]);
        while let Some(node) = pending.pop() {
            if !std::mem::replace(&mut leads[node], true) {
                pending.append(&mut sources[node]);
            }
        }
        leads
    }

    fn is_fork(&self, arc: usize) -> bool {
        let (product, arc) = (self.product, &self.product.arcs[arc]);
        let entry = product.nodes[arc.to].states.old;
        arc.edges.is_none() && product.state(arc.from, Version::Old).forks.contains(&entry)
    }

    fn play(&self, world: &mut World<'p>, index: usize) {
        let arc = &self.product.arcs[index];
        if !self.is_fork(index) {
            self.finish_branches(world, arc.from);
        }
        arc.edges.into_iter().for_each(|edges| world.take(edges));
    }

    /// Plays each branch of a `par` at this node to its nearest end.
    fn finish_branches(&self, world: &mut World<'p>, node: usize) {
        let product = self.product;
        let may_end = |node| {
            Version::BOTH
                .iter()
                .all(|it| product.state(node, *it).is_final)
        };
        for fork in product.nodes[node]
            .arcs
            .iter()
            .filter(|arc| self.is_fork(**arc))
        {
            let entry = product.arcs[*fork].to;
            let (mut reached_by, mut pending) = (HashMap::new(), VecDeque::from([entry]));
            while let Some(node) = pending.pop_front_if(|node| !may_end(*node)) {
                for index in &product.nodes[node].arcs {
                    let arc = &product.arcs[*index];
                    if arc.edges.is_some() && arc.to != entry && !reached_by.contains_key(&arc.to) {
                        reached_by.insert(arc.to, *index);
                        pending.push_back(arc.to);
                    }
                }
            }
            let Some(end) = pending.pop_front() else {
                continue;
            };
            let back = |arc: &&usize| reached_by.get(&product.arcs[**arc].from);
            let path = Vec::from_iter(std::iter::successors(reached_by.get(&end), back));
            path.into_iter()
                .rev()
                .for_each(|arc| self.play(world, *arc));
            self.finish_branches(world, end);
        }
    }

    fn finish(&self, before: &World<'p>, suspect: &Suspect<'p>) -> (Answer, Vec<Step>) {
        let attempt = |demand: Option<&Expr>| {
            let mut world = before.clone();
            match (&suspect.ending, suspect.message) {
                (Ending::Sent(edge, _) | Ending::Unreadable(edge), _) => {
                    let mut own = Version::BOTH
                        .iter()
                        .flat_map(|it| &self.product.state(suspect.node, *it).edges);
                    if own.any(|it| std::ptr::eq(it, *edge)) {
                        self.finish_branches(&mut world, suspect.node);
                    }
                    world.break_with(edge, demand);
                }
                (Ending::Early, Some(message)) => _ = world.message(message, false),
                _ => {}
            }
            let answer = self.prover.solve(&world.problem);
            let steps = match &answer {
                Answer::Satisfiable(values) => world.conversation(Some(values)),
                _ => world.conversation(None),
            };
            (answer, steps)
        };
        let Ending::Sent(_, Some(demand)) = &suspect.ending else {
            return attempt(None);
        };
        let plain = self
            .with_margin(demand)
            .filter(|_| suspect.kind == Kind::Deadline);
        let shown = plain.map(|it| attempt(Some(&it)));
        let shown = shown.filter(|(answer, _)| matches!(answer, Answer::Satisfiable(_)));
        shown.unwrap_or_else(|| attempt(Some(demand)))
    }

    /// A bound that is missed by a round second more than any proxy tolerates.
    fn with_margin(&self, bound: &Expr) -> Option<Expr> {
        let Expr::Compare(relation, clock, limit) = bound else {
            return None;
        };
        let monitors = &self.product.pair.monitors;
        let margin = monitors.old.tolerance.max(monitors.new.tolerance).get() + Nanos::PER_SECOND;
        let (relation, operator) = match relation {
            Relation::Less | Relation::LessOrEqual => (Relation::Less, Operator::Add),
            _ => (Relation::Greater, Operator::Subtract),
        };
        let limit = Expr::Arithmetic(operator, limit.clone(), duration(margin).into());
        Some(Expr::Compare(relation, clock.clone(), limit.into()))
    }
}
