//! Decides each invariant: by induction if it can, and else by a search.

use std::cell::LazyCell;
use std::collections::BTreeMap;

use sessc_ir::value::Value;

use super::search::{self, Goal};
use crate::diagnostic::list;
use crate::source::Span;
use crate::verify::induction::{self, Induction, Obstacle, Peers};
use crate::verify::{Claim, Inquiry, Invariant, Outcome, Property, System};

/// The system's invariants, and these bounds on its queues.
#[derive(Debug, Default)]
pub(super) struct Claims {
    pub capacities: Vec<(String, Span)>,
}

impl Claim for Claims {
    fn prove(&self, inquiry: &Inquiry<'_>) -> Vec<Property> {
        let mut groups = BTreeMap::from([(None, Vec::new())]);
        for invariant in &inquiry.system.invariants {
            (groups.entry(invariant.alone.as_deref()).or_default()).push(invariant);
        }
        let each = groups.into_iter().flat_map(|(alone, invariants)| {
            let Some(group) = alone else {
                return decide(inquiry, &invariants, &self.capacities);
            };
            let system = &inquiry.system.alone(group);
            let mut properties = decide(&Inquiry { system, ..*inquiry }, &invariants, &[]);
            let names = list(group.iter().map(|role| &system.roles[*role].name), "and");
            for property in &mut properties {
                match &mut property.outcome {
                    Outcome::Proved { method, .. } => *method += &format!(", of {names} alone"),
                    Outcome::Refuted { error, .. } => {
                        *error = error
                            .clone()
                            .note(format!("around {names}, any message may come at any time"));
                    }
                    Outcome::Unknown { .. } => {}
                }
            }
            properties
        });
        each.collect()
    }
}

/// What stood in the way of induction, if it was tried.
#[derive(Default)]
struct Setback {
    words: Option<String>,
    payload: Vec<Value>,
}

fn decide(
    inquiry: &Inquiry<'_>,
    invariants: &[&Invariant],
    capacities: &[(String, Span)],
) -> Vec<Property> {
    let attempts = by_induction(inquiry, invariants);
    let (mut goals, mut hints) = (Vec::new(), Vec::new());
    for (invariant, attempt) in invariants.iter().zip(&attempts) {
        if let Err(setback) = attempt {
            goals.push(Goal::Invariant(invariant));
            hints.extend(setback.payload.clone());
        }
    }
    goals.extend(capacities.iter().map(|(_, span)| Goal::Capacity(*span)));
    let mut searched = search::decide(inquiry, &goals, hints).into_iter();
    let mut properties = Vec::new();
    for (invariant, attempt) in invariants.iter().zip(attempts) {
        let decided = match attempt {
            Ok(outcome) => Some((outcome, 0)),
            Err(setback) => searched.next().map(|(mut outcome, states)| {
                if let (Outcome::Unknown { limit }, Some(words)) = (&mut outcome, setback.words) {
                    *limit += &format!(", and {words}");
                }
                (outcome, states)
            }),
        };
        properties.extend(decided.map(|(outcome, states)| Property {
            kind: "invariant",
            name: invariant.name.clone(),
            span: invariant.span,
            states,
            outcome,
        }));
    }
    let bounds = capacities.iter().zip(searched);
    properties.extend(bounds.map(|((name, span), (outcome, states))| Property {
        kind: "bound",
        name: name.clone(),
        span: *span,
        states,
        outcome,
    }));
    properties
}

fn by_induction(inquiry: &Inquiry<'_>, invariants: &[&Invariant]) -> Vec<Result<Outcome, Setback>> {
    let (system, prover) = (inquiry.system, induction::prover(inquiry.solver));
    if !inquiry.limits.induction || invariants.is_empty() {
        return invariants.iter().map(|_| Err(Setback::default())).collect();
    }
    let proved = |assumption: Option<&str>| Outcome::Proved {
        method: "by induction".into(),
        assumptions: Vec::from_iter(assumption.map(String::from)),
    };
    let wary = Induction::of(system, invariants, Peers::Distrusted, &prover);
    let trusting = LazyCell::new(|| Induction::of(system, invariants, Peers::Trusted, &prover));
    let attempt = |index: usize| match wary.obstacle(index).map(|_| trusting.obstacle(index)) {
        None => Ok(proved(None)),
        Some(None) => Ok(proved(Some("each sender keeps to its guards"))),
        Some(Some(obstacle)) => Err(explain(system, obstacle, prover.missed_solver())),
    };
    (0..invariants.len()).map(attempt).collect()
}

fn explain(system: &System, obstacle: Obstacle<'_>, missed_solver: bool) -> Setback {
    let (edge, payload, what) = match obstacle {
        Obstacle::Start => return Setback::default(),
        Obstacle::Step(edge, payload) => (
            edge,
            payload,
            "can break it from values that no invariant rules out",
        ),
        Obstacle::Undecided(edge) if missed_solver => (
            edge,
            Vec::new(),
            "is beyond the built-in prover, and z3 is not on PATH",
        ),
        Obstacle::Undecided(edge) => (edge, Vec::new(), "is beyond the prover"),
    };
    let words = Some(format!(
        "the step `{}` {what}",
        system.message(edge.message).label
    ));
    Setback { words, payload }
}
