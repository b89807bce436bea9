//! Whether the roles work together: every message can be read, and no role waits for ever.

mod analysis;
mod faults;
mod guards;

use std::cell::LazyCell;

use self::analysis::Analysis;
use self::faults::Faults;
use super::search::{Observed, Search, Space};
use super::{Delivery, Inquiry, Limits, Role, System, UNDECIDED, Verdict, Verification};
use crate::diagnostic::Diagnostic;

/// So many states are searched for a fault, with some of the values or runs, before the order is
/// proved without them.
const ENOUGH_SAMPLES: usize = 4096;

enum Finding<'a> {
    Safe,
    SafeByOrder,
    Unsafe(Faults<'a>),
}

pub(super) fn decide(inquiry: &Inquiry<'_>, result: &mut Verification) {
    let system = inquiry.system;
    let by_order = LazyCell::new(|| by_order(inquiry));
    let search = new_search(system, inquiry.limits);
    let found = search.deepen(|space| {
        let is_endless = space.left_out().is_some() && search.states() >= ENOUGH_SAMPLES;
        inspect(&search, space)
            .or_else(|| (is_endless && by_order.is_some()).then_some(Finding::SafeByOrder))
    });
    (result.bound, result.states) = (search.bound(), search.states());
    let unknown = |span, message: String| {
        (
            Verdict::Unknown,
            vec![Diagnostic::new(UNDECIDED, span, message)],
        )
    };
    let safe = || match system.edges().find_map(|edge| edge.unmodelled) {
        Some(clause) => unknown(
            clause,
            "the order is safe, but it is unknown whether this clause can block it".into(),
        ),
        None => (Verdict::Safe, Vec::new()),
    };
    let (verdict, errors) = match found {
        Ok(Finding::Safe) => safe(),
        Ok(Finding::Unsafe(Faults { errors, run, role })) => {
            result.trace = Some(run.trace(role));
            (Verdict::Unsafe, errors)
        }
        Err(limit) if by_order.is_none() => unknown(
            system.name.span,
            format!("it is unknown whether these roles work together: {limit}"),
        ),
        Ok(Finding::SafeByOrder) | Err(_) => {
            let (bound, states) = by_order.unwrap_or_default();
            (result.bound, result.states) = (bound, result.states + states);
            result.assumptions = guards::assumptions(system);
            safe()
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

/// The bound and the states that prove a system safe with its values left out, if no guard can
/// bring a role to a halt.
fn by_order(inquiry: &Inquiry<'_>) -> Option<(usize, usize)> {
    let mut order = inquiry.system.order_only();
    let has_guards = (inquiry.system.edges()).any(|edge| !edge.effects.guards.is_empty());
    // Runs that talk only to open roles cannot affect each other, so one at each depth is enough.
    let states = order.roles.iter().flat_map(|role| &role.states);
    let depth = states.map(|state| state.within.len()).max();
    let runs = depth.filter(|depth| *depth > 0 && order.queues.is_empty());
    let is_checked = order.can_always_end && order.delivery == Delivery::Ordered;
    let is_simpler = has_guards || runs.is_some() || is_checked;
    (is_simpler && inquiry.limits.induction && guards::never_halt(inquiry)).then_some(())?;
    order.runs = runs.or(order.runs);
    if is_checked && order.runs.is_none() && order.roles.iter().any(Role::has_runs) {
        return Some((0, 0));
    }
    let search = new_search(&order, inquiry.limits);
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
