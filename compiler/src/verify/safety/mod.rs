//! Whether the roles work together: every message can be read, and no role waits for ever.

mod analysis;
mod faults;
mod guards;

use std::cell::LazyCell;
use std::collections::BTreeSet;

use self::analysis::Analysis;
use self::faults::Faults;
use super::search::{Observed, Search, Space};
use super::{Inquiry, Limits, Role, System, UNDECIDED, Verdict, Verification};
use crate::diagnostic::Diagnostic;
use crate::source::Span;

/// So many states are searched for a fault, with some of the values or runs, before the order is
/// proved without them.
const ENOUGH_SAMPLES: usize = 4096;
/// The most guards that one error marks.
const MOST_MARKS: usize = 10;

enum Finding<'a> {
    Safe,
    SafeByOrder(usize, usize),
    Unsafe(Faults<'a>),
}

pub(super) fn decide(inquiry: &Inquiry<'_>, result: &mut Verification) {
    let system = inquiry.system;
    let by_order = LazyCell::new(|| by_order(inquiry));
    let search = new_search(system, inquiry.limits);
    let found = search.deepen(|space| {
        let is_endless = space.left_out().is_some() && search.states() >= ENOUGH_SAMPLES;
        inspect(&search, space).or_else(|| is_endless.then(|| by_order.finding())?)
    });
    let found = found.or_else(|limit| by_order.finding().ok_or(limit));
    (result.bound, result.states) = (search.bound(), search.states());
    let safe = || match system.edges().find_map(|edge| edge.unmodelled) {
        Some(clause) => {
            let message = "the order is safe, but it is unknown whether this clause can block it";
            (
                Verdict::Unknown,
                vec![Diagnostic::new(UNDECIDED, clause, message)],
            )
        }
        None => (Verdict::Safe, Vec::new()),
    };
    let (verdict, errors) = match found {
        Ok(Finding::Safe) => safe(),
        Ok(Finding::Unsafe(Faults { errors, run, role })) => {
            result.trace = Some(run.trace(role));
            (Verdict::Unsafe, errors)
        }
        Ok(Finding::SafeByOrder(bound, states)) => {
            (result.bound, result.states) = (bound, result.states + states);
            result.assumptions = guards::assumptions(system);
            safe()
        }
        Err(limit) => {
            let message = format!("it is unknown whether these roles work together: {limit}");
            let error = Diagnostic::new(UNDECIDED, system.name.span, message);
            (Verdict::Unknown, vec![by_order.explain(error)])
        }
    };
    (result.verdict, result.diagnostics) = (Some(verdict), errors);
    if verdict == Verdict::Safe {
        result.assumptions.extend(system.assumed_runs());
    }
}

fn new_search(system: &System, limits: Limits) -> Search<'_> {
    let observed = Observed {
        stops: true,
        ..Observed::default()
    };
    Search::new(system, observed, limits)
}

/// What can be said of a system with its values left out.
enum ByOrder {
    /// With the bound and the states that prove it.
    Safe(usize, usize),
    /// It is safe unless the guard of one of these messages keeps its branch shut for ever.
    Steered(Vec<Span>),
    Unknown,
}

impl ByOrder {
    fn finding<'a>(&self) -> Option<Finding<'a>> {
        match *self {
            ByOrder::Safe(bound, states) => Some(Finding::SafeByOrder(bound, states)),
            _ => None,
        }
    }

    fn explain(&self, error: Diagnostic) -> Diagnostic {
        let ByOrder::Steered(doubtful) = self else {
            return error;
        };
        let mark = |error: Diagnostic, span: &Span| error.related(*span, "this may stay shut");
        (doubtful.iter().take(MOST_MARKS).fold(error, mark))
            .note("their order is safe, unless a guard keeps a branch shut that a role depends on")
            .help("give the loop a way out that has no guard, or bound the values that its guards read")
    }
}

fn by_order(inquiry: &Inquiry<'_>) -> ByOrder {
    let system = inquiry.system;
    let has_guards = system.edges().any(|edge| !edge.effects.guards.is_empty());
    // Runs that talk only to open roles cannot affect each other, so one at each depth is enough.
    let states = system.roles.iter().flat_map(|role| &role.states);
    let depth = states.map(|state| state.within.len()).max();
    let runs = depth.filter(|depth| *depth > 0 && system.queues.is_empty());
    let is_simpler = has_guards || runs.is_some() || system.is_safe_by_check();
    let order = (is_simpler && inquiry.limits.induction).then(|| guards::leave_out(inquiry));
    let Some(steered) = order.flatten() else {
        return ByOrder::Unknown;
    };
    let doubtful = steered.edges().filter(|edge| edge.may_be_shut);
    let doubtful = BTreeSet::from_iter(doubtful.map(|edge| edge.span));
    let prove = |mut order: System| {
        order.runs = runs.or(order.runs);
        prove_order(&order, inquiry.limits)
    };
    match prove(steered) {
        Some((bound, states)) => ByOrder::Safe(bound, states),
        None if doubtful.is_empty() || prove(system.order_only()).is_none() => ByOrder::Unknown,
        None => ByOrder::Steered(Vec::from_iter(doubtful)),
    }
}

fn prove_order(order: &System, limits: Limits) -> Option<(usize, usize)> {
    let is_checked = order.is_safe_by_check();
    if order.runs.is_none() && order.roles.iter().any(Role::has_runs) && is_checked {
        return Some((0, 0));
    }
    let search = new_search(order, limits);
    let found = search.deepen(|space| inspect(&search, space));
    match found {
        Ok(Finding::Safe) => Some((search.bound(), search.states())),
        Err(_) if is_checked => Some((0, search.states())),
        _ => None,
    }
}

fn inspect<'a>(search: &Search<'a>, space: &Space<'a>) -> Option<Finding<'a>> {
    let is_covering = search.covers_each_role(space);
    let Some(found) = faults_of(space, is_covering) else {
        return is_covering.then_some(Finding::Safe);
    };
    // A reduction can hide the shortest run, so a search without one has the last word.
    let in_full = || {
        search.in_full(space.bound, |full| {
            faults_of(full, is_covering && full.is_complete())
        })
    };
    let shortest = space.is_reduced().then(in_full).flatten();
    Some(Finding::Unsafe(shortest.unwrap_or(found)))
}

fn faults_of<'a>(space: &Space<'a>, is_covering: bool) -> Option<Faults<'a>> {
    let analysis = space
        .is_complete()
        .then(|| Analysis::of(space, is_covering));
    match analysis.filter(Analysis::has_fault) {
        Some(analysis) => faults::all(space, &analysis),
        None => faults::evident(space).or_else(|| faults::abandoned(space)),
    }
}
