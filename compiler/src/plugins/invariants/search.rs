//! Looks through a system's states for one that breaks an invariant or overfills a queue.

use std::collections::HashSet;

use sessc_ir::expr::{self, EvalError, Expr};
use sessc_ir::json::{self, Secrets};
use sessc_ir::monitor::{Bound, Comparison};
use sessc_ir::value::Value;

use super::{BROKEN, OVERFLOW};
use crate::diagnostic::{Diagnostic, list};
use crate::source::Span;
use crate::verify::search::{Observed, Run, Search, Space};
use crate::verify::{Delivery, Edge, Inquiry, Invariant, Limits, Outcome, Read, System};

#[derive(Clone, Copy)]
pub(super) enum Goal<'a> {
    Invariant(&'a Invariant),
    /// The queues whose capacity is written here.
    Capacity(Span),
}

/// Each goal's outcome, and the states that it took.
pub(super) fn decide(
    inquiry: &Inquiry<'_>,
    goals: &[Goal<'_>],
    hints: Vec<Value>,
) -> Vec<(Outcome, usize)> {
    if goals.is_empty() {
        return Vec::new();
    }
    let system = inquiry.system;
    let (mut observed, mut bound) = (Observed::default(), inquiry.limits.bound);
    observed.hints = hints;
    for goal in goals {
        match goal {
            Goal::Invariant(invariant) => observed.invariants.push(invariant),
            Goal::Capacity(_) => {
                let capacities = system.queues.iter().filter_map(|queue| queue.capacity);
                bound = capacities.fold(bound, |bound, (most, _)| bound.max(most + 1));
                observed.capacities = true;
            }
        }
    }
    let search = Search::new(
        system,
        observed,
        Limits {
            bound,
            ..inquiry.limits
        },
    );
    let mut outcomes = vec![None; goals.len()];
    let ended = search.deepen(|space| {
        let covers_each_role = std::cell::LazyCell::new(|| search.covers_each_role(space));
        for (goal, outcome) in goals
            .iter()
            .zip(&mut outcomes)
            .filter(|(_, it)| it.is_none())
        {
            let (refuted, is_of_one_role) = match goal {
                Goal::Invariant(invariant) => {
                    (broken(space, invariant), invariant.roles().len() <= 1)
                }
                Goal::Capacity(span) => (overflow(space, *span), false),
            };
            let is_proved = || space.is_exact() || (is_of_one_role && *covers_each_role);
            let decided = refuted.or_else(|| is_proved().then(|| proved(system)));
            *outcome = decided.map(|it| (it, search.states()));
        }
        outcomes.iter().all(Option::is_some).then_some(())
    });
    let limit = ended.err().map(|it| it.to_string()).unwrap_or_default();
    let unknown = (Outcome::Unknown { limit }, search.states());
    (outcomes.into_iter().map(|it| it.unwrap_or(unknown.clone()))).collect()
}

fn proved(system: &System) -> Outcome {
    let has_order =
        system.delivery == Delivery::Ordered && system.edges().any(|it| it.queue.is_some());
    let order = has_order.then(|| "messages between two roles keep their order".into());
    Outcome::Proved {
        method: "by search".into(),
        assumptions: order.into_iter().chain(system.assumed_runs()).collect(),
    }
}

/// Whether a message that comes at once meets all its clauses.
fn can_be_immediate(edge: &Edge) -> bool {
    let is_deadline = |bound: &Bound| {
        matches!(bound.comparison, Comparison::Below | Comparison::AtMost)
            && matches!(&bound.limit, Expr::Const(Value::Duration(it)) if it.get() > 0)
    };
    let bounds = &edge.effects.bounds;
    edge.unmodelled.is_none() || (!bounds.is_empty() && bounds.iter().all(is_deadline))
}

fn refuted(system: &System, error: Diagnostic, run: &Run, role: usize) -> Outcome {
    match run.moves.iter().find(|it| !can_be_immediate(it.edge)) {
        Some(doubtful) => {
            let label = &system.message(doubtful.edge.message).label;
            let limit = format!(
                "a run breaks it, unless a clause on `{label}` that is not modelled rules it out"
            );
            Outcome::Unknown { limit }
        }
        None => Outcome::Refuted {
            error: error.run(run.describe()),
            trace: Some(run.trace(role)),
        },
    }
}

/// Each state in each of its images, nearest first.
fn images(space: &Space, count: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..count).flat_map(|it| (0..space.images()).map(move |image| (it, image)))
}

fn overflow(space: &Space, span: Span) -> Option<Outcome> {
    let system = space.system;
    let bounded = system
        .queues
        .iter()
        .enumerate()
        .filter_map(|(number, queue)| {
            let (most, _) = queue
                .capacity
                .filter(|(most, at)| *at == span && *most < space.bound)?;
            Some((number, most))
        });
    let bounded: Vec<_> = bounded.collect();
    let (mut run, (number, most)) = images(space, space.len()).find_map(|(state, image)| {
        let over =
            (bounded.iter()).find(|(queue, most)| space.length_in(state, image, *queue) > *most)?;
        Some((space.run_to(state, image), *over))
    })?;
    let queue = &system.queues[number];
    run.keep_causes_of(&[queue.from]);
    let [from, to] = [queue.from, queue.to].map(|role| &system.roles[role].name);
    let message = format!(
        "{} messages can be on their way from {from} to {to}",
        most + 1
    );
    let last = run
        .moves
        .iter()
        .rfind(|it| it.edge.is_send && it.edge.queue == Some(number))?;
    let error =
        Diagnostic::new(OVERFLOW, span, message).related(last.edge.span, "this is one too many");
    Some(refuted(system, error, &run, queue.from))
}

fn broken(space: &Space, invariant: &Invariant) -> Option<Outcome> {
    let (system, roles) = (space.system, invariant.roles());
    let mut seen = HashSet::new();
    // `local` gives the place of the role that each read is of.
    let mut fails = |local: &dyn Fn(&Read) -> u32| {
        let locals: Vec<u32> = invariant.reads.iter().map(local).collect();
        seen.insert(locals.clone()).then_some(())?;
        let reads = invariant.reads.iter().zip(locals);
        let values = Vec::from_iter(reads.map(|(read, local)| space.value(local, read.slot)));
        let truth = invariant.holds_of(&values);
        (truth != Ok(true)).then_some((values, truth.err()))
    };
    let (mut run, (values, failure)) = if invariant.is_of_steps() {
        images(space, space.steps.len()).find_map(|(step, image)| {
            let (from, taken) = (
                space.steps[step].from as usize,
                space.taken(space.steps[step], image),
            );
            roles.contains(&taken.role).then_some(())?;
            let found = fails(&|read| match read.role == taken.role && !read.is_old {
                true => taken.to,
                false => space.local_in(from, image, read.role),
            })?;
            let mut run = space.run_to(from, image);
            run.moves.push(taken.clone());
            Some((run, found))
        })?
    } else {
        images(space, space.len()).find_map(|(state, image)| {
            let found = fails(&|read| space.local_in(state, image, read.role))?;
            Some((space.run_to(state, image), found))
        })?
    };
    let message = match failure {
        None => format!("`{}` does not hold", invariant.name),
        Some(cause @ EvalError::Failed(_)) if cause != expr::OVERFLOW => {
            format!("`{}` fails, since {cause}", invariant.name)
        }
        Some(cause) => {
            let limit = format!("it cannot be evaluated in some state, since {cause}");
            return Some(Outcome::Unknown { limit });
        }
    };
    run.keep_causes_of(&roles);
    let error =
        Diagnostic::new(BROKEN, invariant.span, message).label(show(system, invariant, &values));
    Some(match run.moves.last() {
        Some(last) => refuted(
            system,
            error.related(last.edge.span, "after this"),
            &run,
            last.role,
        ),
        None => refuted(
            system,
            error.note("it is false at the start"),
            &run,
            roles.first().copied().unwrap_or(0),
        ),
    })
}

fn show(system: &System, invariant: &Invariant, values: &[Value]) -> String {
    let each = invariant
        .reads
        .iter()
        .zip(values)
        .filter_map(|(read, value)| {
            let role = &system.roles[read.role];
            let name = format!("{}.{}", role.name, role.slots[read.slot.index()].name);
            let value = json::write(value, role.type_of(read.slot)?, Secrets::Reveal);
            Some(format!(
                "{name} {} {value}",
                if read.is_old { "was" } else { "is" }
            ))
        });
    list(each, "and")
}
