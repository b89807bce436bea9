//! Searches backwards from a goal for a run that comes to it.
//!
//! A path is dropped as soon as its guards contradict the goal, whatever came before. If all are
//! dropped, no run comes to the goal. If one reaches the start, its values are a counterexample.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap, HashSet};

use sessc_ir::expr::Expr;
use sessc_ir::json::{self, Secrets};
use sessc_ir::types::Type;
use sessc_ir::value::Value;

use super::history::{Encoded, Goal, History};
use crate::flow::{Point, Step};
use crate::graph::Graph;
use crate::solver::{Answer, Prover};

const MOST_PATHS: usize = 64;

pub(super) enum Finding {
    Never,
    Reached(Witness),
    Unsure,
}

pub(super) struct Witness {
    /// The messages that bear on the goal, with their values.
    pub steps: Vec<String>,
    /// What the goal reads, as `n = 3`.
    pub values: Vec<String>,
}

/// What can come directly before a point, leaving out the steps that do not matter.
#[derive(Default)]
struct Earlier {
    steps: Vec<Point>,
    start: bool,
    /// Something that is not one step after another: parallel branches, or any moment at all.
    tangle: bool,
}

impl History<'_> {
    /// Looks at only the steps that can bear on the goal's values. That is enough for a proof.
    pub fn search(&self, goal: &Goal, prover: &Prover) -> Finding {
        let slots = self.encode(&[], false, goal).last.into_keys();
        let groups: BTreeSet<u32> = slots.map(|slot| self.groups.find(slot.0)).collect();
        self.search_among(Some(&groups), goal, prover)
    }

    /// As [`History::search`], but a run counts only if the other guards on its way hold too.
    pub fn refute(&self, goal: &Goal, prover: &Prover) -> Finding {
        match self.search(goal, prover) {
            Finding::Reached(_) => self.search_among(None, goal, prover),
            other => other,
        }
    }

    fn search_among(
        &self,
        groups: Option<&BTreeSet<u32>>,
        goal: &Goal,
        prover: &Prover,
    ) -> Finding {
        let mut overlapping =
            (self.overlapping.iter()).filter(|g| groups.is_none_or(|all| all.contains(g)));
        let overlaps = overlapping.clone().next().is_some();
        // Other runs can change a variable between two steps, so a path proves nothing about it.
        let is_volatile = overlapping.any(|group| self.shared.contains(group));
        let mut is_sure = true;
        let mut paths = BinaryHeap::from([Reverse((0, Vec::new()))]);
        for _ in 0..MOST_PATHS {
            let Some(Reverse((_, path))) = paths.pop().filter(|_| !prover.is_spent()) else {
                return if is_sure && !prover.is_spent() {
                    Finding::Never
                } else {
                    Finding::Unsure
                };
            };
            let encoded = self.encode(&path, false, goal);
            match (prover.solve(&encoded.problem), encoded.needs_more) {
                (Answer::Unsatisfiable, _) => continue,
                (Answer::Satisfiable(values), false) => {
                    return self.witness(&path, &encoded, &values);
                }
                (Answer::Unknown, false) => return Finding::Unsure,
                (_, true) => {}
            }
            let earlier = self.earlier(
                path.first().copied().unwrap_or(goal.point()),
                groups,
                overlaps,
                prover,
            );
            is_sure &= !earlier.tangle && !is_volatile;
            if earlier.start {
                let encoded = self.encode(&path, true, goal);
                match prover.solve(&encoded.problem) {
                    Answer::Satisfiable(values) => return self.witness(&path, &encoded, &values),
                    Answer::Unknown => is_sure = false,
                    Answer::Unsatisfiable => {}
                }
            }
            for step in earlier.steps {
                paths.push(Reverse((
                    self.rank.get(&step).copied().unwrap_or(0),
                    [&[step], &path[..]].concat(),
                )));
            }
        }
        Finding::Unsure
    }

    fn earlier(
        &self,
        point: Point,
        groups: Option<&BTreeSet<u32>>,
        overlaps: bool,
        prover: &Prover,
    ) -> Earlier {
        let (flow, mut earlier) = (self.flow, Earlier::default());
        let matters = |point: &Point| {
            let slot = self.facts.get(point).and_then(|facts| facts.slots.first());
            slot.is_some_and(|slot| {
                groups.is_none_or(|all| all.contains(&self.groups.find(slot.0)))
            })
        };
        let (mut pending, mut seen) = (vec![point], HashSet::new());
        while let Some(point) = pending.pop() {
            match flow.step(point) {
                Step::Stand(node) if overlaps && !flow.graph[node].forks.is_empty() => {
                    earlier.tangle = true
                }
                Step::Start if flow.region(point) == Graph::BODY => earlier.start = true,
                Step::Start if flow.before(point).is_empty() => earlier.tangle = true,
                _ => {
                    for before in flow
                        .before(point)
                        .iter()
                        .filter(|before| seen.insert(**before))
                    {
                        match matters(before) {
                            true => earlier.steps.push(*before),
                            false => pending.push(*before),
                        }
                    }
                }
            }
        }
        prover.spend(seen.len());
        earlier
    }

    fn witness(&self, path: &[Point], encoded: &Encoded, values: &[Value]) -> Finding {
        let show = |name: &str, ty: &Type, symbol: &Expr| {
            let Expr::Input(index) = symbol else {
                return None;
            };
            let value = values
                .get(*index as usize)
                .filter(|value| **value != Value::Unknown)?;
            Some(match (value, value.to_text()) {
                (Value::Double(_) | Value::Duration(_), Some(text)) => format!("{name} = {text}"),
                _ => format!("{name} = {}", json::write(value, ty, Secrets::Reveal)),
            })
        };
        let graph = self.flow.graph;
        let steps = path
            .iter()
            .zip(&encoded.fields)
            .filter_map(|(point, symbols)| {
                let Step::Message(edge) = self.flow.step(*point) else {
                    return None;
                };
                let fields = symbols.iter().filter_map(|(index, symbol)| {
                    let field = &graph[edge].fields[*index as usize];
                    show(&field.name, &field.ty, symbol)
                });
                let (letter, fields) = (graph.letter(edge), Vec::from_iter(fields).join(", "));
                let (from, to) = (graph.role_name(letter.from), graph.role_name(letter.to));
                Some(format!("{from} sends `{}({fields})` to {to}", letter.label))
            });
        let last = (encoded.last.iter()).filter_map(|(slot, symbol)| {
            show(
                &self.slots[slot.index()].name,
                self.declared(*slot).0,
                symbol,
            )
        });
        Finding::Reached(Witness {
            steps: steps.collect(),
            values: last.collect(),
        })
    }
}
