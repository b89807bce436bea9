//! Decides a protocol's properties in the order of the file, each with the help of earlier ones.

use std::collections::BTreeSet;
use std::fmt;

use sessc_ir::expr::Expr;

use super::catalogue::{Catalogue, MessageId};
use super::delivery::Delivery;
use super::program::strands::{self, Schedule, Source};
use super::program::{Cause, MOST_PLACES, Program, Reliance, chain};
use super::promise::Promise;
use super::proof::{self, Gap};
use super::{deadline, export, refutation};
use crate::Protocol;
use crate::diagnostic::list;
use crate::project::Machine;
use crate::solver::Prover;
use crate::source::SourceMap;
use crate::verify::assumptions::{COLLECTIONS_FIT, NO_OVERFLOW, may_overflow};
use crate::verify::{self, Claim, Inquiry, LeadsTo, Outcome, Property, Verdict};

/// The budget of one proof, and of one search for a counterexample, in the prover's steps and in
/// calls of the solver.
const STEPS: usize = 5_000_000;
const CALLS: usize = 100;

pub struct Promises {
    pub promises: Vec<Promise>,
    pub catalogue: Catalogue,
    pub sources: Vec<Source>,
    /// One for each source, if they are local protocols.
    pub machines: Vec<Machine>,
    pub protocol: Option<Protocol>,
    pub text: SourceMap,
}

impl fmt::Debug for Promises {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list()
            .entries(self.promises.iter().map(|it| &it.syntax.name.text))
            .finish()
    }
}

impl Claim for Promises {
    fn responses(&self) -> Vec<LeadsTo> {
        let claimed = self.promises.iter().filter(|it| !it.syntax.is_assumed);
        claimed
            .map(|it| export::leads_to(it, &self.catalogue))
            .collect()
    }

    fn prove(&self, inquiry: &Inquiry<'_>) -> Vec<Property> {
        let mut decided: Vec<Property> = Vec::new();
        for promise in &self.promises {
            let name = &promise.syntax.name;
            let (outcome, states) = match promise.syntax.is_assumed {
                true => (proved(String::new(), vec![format!("`{name}` holds")]), 0),
                false => self.decide(promise, &decided, inquiry),
            };
            decided.push(Property {
                kind: "response",
                name: name.text.clone(),
                span: name.span,
                states,
                outcome,
            });
        }
        let all = decided.into_iter().zip(&self.promises);
        all.filter(|(_, promise)| !promise.syntax.is_assumed)
            .map(|(property, _)| property)
            .collect()
    }
}

fn proved(method: String, assumptions: Vec<String>) -> Outcome {
    Outcome::Proved {
        method,
        assumptions,
    }
}

impl Promises {
    /// Also gives the size of the program.
    fn decide(
        &self,
        promise: &Promise,
        earlier: &[Property],
        inquiry: &Inquiry,
    ) -> (Outcome, usize) {
        let source = Source::of(&self.sources, promise.at.as_deref());
        let source = source.filter(|_| !promise.is_chain(&self.catalogue));
        let build = |schedule| match source {
            Some(source) => {
                strands::build(source, &self.catalogue, promise, &self.promises, schedule)
            }
            None => chain::build(&self.catalogue, promise, &self.promises),
        };
        let Some(program) = build(Schedule::Any) else {
            let limit = format!("the proof would need more than {MOST_PLACES} states");
            return (Outcome::Unknown { limit }, 0);
        };
        let prover = Prover::new(inquiry.solver, STEPS, CALLS);
        let outcome = match proof::prove(&program, &prover) {
            Ok(reliance) => {
                let assumptions = self.assumptions(promise, &reliance, earlier, inquiry);
                let method = self.method(promise, &reliance);
                assumptions.map_or_else(
                    |limit| Outcome::Unknown { limit },
                    |all| proved(method, all),
                )
            }
            Err(gap) => {
                let searcher = Prover::new(inquiry.solver, STEPS, CALLS);
                let in_turn = source.and_then(|_| build(Schedule::InTurn));
                let refuted = in_turn
                    .and_then(|program| refutation::find(self, promise, &program, &searcher));
                refuted.unwrap_or_else(|| Outcome::Unknown {
                    limit: self.explain(promise, &program, &gap, &prover),
                })
            }
        };
        (outcome, program.places.len())
    }

    fn method(&self, promise: &Promise, reliance: &Reliance) -> String {
        let lemmas = reliance
            .lemmas
            .iter()
            .map(|index| format!("`{}`", self.promises[*index].syntax.name));
        let mut method = match &promise.at {
            _ if promise.is_chain(&self.catalogue) => {
                format!("by chaining {}", list(lemmas, "and"))
            }
            _ if self.catalogue.is_global() => "from the protocol".to_owned(),
            at => {
                let machine = format!("{}'s machine", at.as_deref().unwrap_or_default());
                format!("from {}", list([machine].into_iter().chain(lemmas), "and"))
            }
        };
        if promise.syntax.deadline.is_some() {
            let roles = list(deadline::enforcers(promise, &self.catalogue), "and");
            method += &format!(", with its deadline left to the proxy of {roles}");
        }
        method
    }

    /// What a proof assumes, or else why it does not stand.
    fn assumptions(
        &self,
        promise: &Promise,
        reliance: &Reliance,
        earlier: &[Property],
        inquiry: &Inquiry,
    ) -> Result<Vec<String>, String> {
        let catalogue = &self.catalogue;
        let mut assumed = Vec::new();
        for Property { name, outcome, .. } in reliance.lemmas.iter().map(|index| &earlier[*index]) {
            match outcome {
                Outcome::Proved { assumptions, .. } => assumed.extend(assumptions.iter().cloned()),
                Outcome::Refuted { .. } => {
                    return Err(format!("it rests on `{name}`, which is refuted"));
                }
                Outcome::Unknown { .. } => {
                    return Err(format!("it rests on `{name}`, which is not proved"));
                }
            }
        }
        let is_unordered = inquiry.system.delivery == verify::Delivery::Unordered;
        if is_unordered && catalogue.is_global() {
            return Err(
                "a proof from a global protocol needs its messages to keep their order".into(),
            );
        }
        let is_queued = |id: &&MessageId| catalogue.defined.contains(&catalogue[**id].to);
        let deliveries = Vec::from_iter(reliance.deliveries.iter().filter(is_queued));
        let needs_safety = reliance.needs_safety || !deliveries.is_empty();
        match inquiry.safety {
            Some(Verdict::Unsafe) if needs_safety || catalogue.is_global() => {
                Err("the system is unsafe")
            }
            Some(Verdict::Unknown) if needs_safety => Err("the system is not known to be safe"),
            _ => Ok(()),
        }
        .map_err(|cause| format!("{cause}, so a message on the way may never be read"))?;
        let is_read =
            |id: &MessageId| format!("each {} is read in the end", catalogue[*id].describe());
        let global = self.sources.first().filter(|_| catalogue.is_global());
        if let Some(source) = global.filter(|it| it.has_early_messages()) {
            assumed.extend(reliance.deliveries.iter().map(is_read));
            let held = "no message waits for ever behind an early one of another run or branch";
            assumed.extend((source.graph.regions.len() > 1).then(|| held.to_owned()));
        }
        for id in deliveries {
            match promise.fair.contains(id) {
                true => assumed.push(is_read(id)),
                false => assumed.extend(Delivery::new(self, *id).assumptions()?),
            }
        }
        let inherited = inquiry.safety_assumptions.iter();
        assumed.extend(inherited.filter(|_| needs_safety).cloned());
        let may_be_refused = catalogue.is_global()
            && inquiry.safety != Some(Verdict::Safe)
            && inquiry.system.has_crossed_guards();
        let has_sums = promise
            .conditions()
            .any(|it| may_overflow(&it.bind(|_| Expr::Now)));
        let fair = reliance.fair.iter().map(|id| catalogue[*id].describe());
        assumed.extend(fair.map(|message| format!("{message} is not put off for ever")));
        let unmodelled = [
            (
                reliance.has_clocks,
                "each message on the way is sent within its `when`",
            ),
            (reliance.has_collections, COLLECTIONS_FIT),
            (
                reliance.has_open_guards,
                "what an open role sends passes the guards on it",
            ),
            (
                is_unordered && needs_safety,
                "no message is overtaken for ever",
            ),
            (
                may_be_refused,
                "no message is refused for having crossed one that changes what its guard reads",
            ),
            (reliance.has_sums || has_sums, NO_OVERFLOW),
        ];
        assumed.extend(
            unmodelled
                .iter()
                .filter(|(applies, _)| *applies)
                .map(|(_, text)| text.to_string()),
        );
        let mut seen = BTreeSet::new();
        assumed.retain(|text| seen.insert(text.clone()));
        Ok(assumed)
    }

    pub fn labels(
        &self,
        messages: impl IntoIterator<Item = MessageId>,
        conjunction: &str,
    ) -> String {
        const MOST_SHOWN: usize = 8;
        let mut labels = Vec::from_iter(
            messages
                .into_iter()
                .map(|id| format!("`{}`", self.catalogue[id].label)),
        );
        if labels.len() > MOST_SHOWN {
            let more = labels.split_off(MOST_SHOWN - 1).len();
            labels.push(format!("{more} more"));
        }
        list(labels, conjunction)
    }

    fn explain(&self, promise: &Promise, program: &Program, gap: &Gap, prover: &Prover) -> String {
        if prover.is_spent() {
            return format!("the prover stopped after {STEPS} steps");
        }
        let mut reason = match gap {
            Gap::Cycle(moves) => {
                let said = Vec::from_iter(moves.iter().filter_map(|id| program[*id].said.as_ref()));
                let at = said
                    .first()
                    .map(|first| format!(" at {}", self.text.location(first.span)));
                let (labels, at) = (
                    self.labels(said.iter().map(|it| it.message), "and"),
                    at.unwrap_or_default(),
                );
                let remedy = if promise.is_chain(&self.catalogue) {
                    ""
                } else {
                    " or a `fair` way out"
                };
                format!("the loop through {labels}{at} needs a `variant` that falls{remedy}")
            }
            Gap::Stall(place) => self.explain_stall(promise, program, *place),
        };
        let place = match gap {
            Gap::Cycle(moves) => moves.first().map(|(place, _)| place),
            Gap::Stall(place) => Some(place),
        };
        if place.is_some_and(|it| program.places[*it].is_overtaken) {
            let trigger = &promise.syntax.trigger.label;
            reason += &format!(", since `{trigger}` can be sent without waiting for that");
        }
        match prover.missed_solver() {
            true => format!("{reason}; z3 may be able to decide this, if it is installed"),
            false => reason,
        }
    }

    fn explain_stall(&self, promise: &Promise, program: &Program, place: usize) -> String {
        let Some(stall) = &program.places[place].stall else {
            return String::new();
        };
        let mut arrivals = program.moves().filter(|way| way.to == place);
        let last = arrivals
            .find_map(|way| way.said.as_ref())
            .map(|said| format!(" after {}", self.text.location(said.span)));
        let here = stall
            .span
            .map(|span| format!(" at {}", self.text.location(span)));
        let at = here.or(last).unwrap_or_default();
        let role = promise.at.as_deref().unwrap_or("the protocol");
        match &stall.cause {
            Cause::Ends => format!(
                "{role} may end{at}, with no response that is sure to follow the trigger and to fit it"
            ),
            Cause::RunEnds => format!("a run may end{at} with no response of its own"),
            Cause::Expires => format!("the session may expire{at}"),
            Cause::GuardsFail => format!("no message is proved to be possible{at}"),
            Cause::Waits(awaited) => {
                let labels = self.labels(awaited.iter().copied(), "or");
                format!(
                    "{role} waits for {labels}{at}, and neither `by` nor `fair` says that it comes"
                )
            }
            Cause::NoLemma(id) => {
                let message = self.catalogue[*id].describe();
                format!(
                    "no property after `by` says what follows {message}, and it is not sure to be a response"
                )
            }
        }
    }
}
