//! Whether hand-written roles work together, by k-multiparty compatibility (Lange and Yoshida).
//!
//! The roles run over queues that hold k messages each. If that bound is shown to hide nothing,
//! the verdict holds for queues of any length. Otherwise k is raised.

mod analysis;
mod explore;
mod faults;
mod system;

use std::collections::BTreeMap;

use serde::Serialize;

use crate::diagnostic::Diagnostic;
use crate::local::LocalProtocol;
use analysis::Analysis;
use explore::{Reduction, Space};
use system::System;
pub(crate) use system::payload_fits;

crate::codes! {
    NEVER_READ = "E1001", "a message is never read",
"A role sends a message that its receiver cannot take: the receiver has ended, or waits for something
else from that sender, or declares another payload. Messages between two roles keep their order, so
nothing behind it is read either. Add the branch to the receiver, or mend the sender.";

    WAITS_FOR_EVER = "E1002", "a role waits for ever",
"After the run that is shown, nothing that any role does brings this one a message that it waits for.
If no role can move at all, it is a deadlock.";

    UNDECIDED = "E1003", "it is unknown whether the roles work together",
"The question is undecidable in general, so the search has limits: `--max-bound` on the length of a
queue, and `--max-states`. No fault was found within them, and no bound was shown to be enough. That
happens when a role can run ahead of its receiver without end, or when peers race for a role that
waits for several. An acknowledgement in the loop often settles it.

Guards, deadlines, `many` and `par` in local protocols are not modelled, and give this verdict too.";
}

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The most messages in one queue.
    pub bound: usize,
    /// States, over all the bounds that are tried.
    pub states: usize,
    /// Leaves out orders of independent steps. It changes no verdict.
    pub reduce: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Safe,
    Unsafe,
    Unknown,
}

#[derive(Clone, Debug, Serialize)]
pub struct Verification {
    pub system: String,
    pub verdict: Verdict,
    /// The last length of queue that was searched in full. For a safe system, the one that is enough.
    pub bound: usize,
    pub states: usize,
    /// Roles with no local protocol. They accept anything, and may send whatever is awaited.
    pub open: Vec<String>,
    #[serde(skip)]
    pub diagnostics: Vec<Diagnostic>,
}

impl Default for Limits {
    fn default() -> Limits {
        Limits {
            bound: 16,
            states: 100_000,
            reduce: true,
        }
    }
}

/// Verifies each group of local protocols that share a name.
pub fn verify(locals: &[LocalProtocol], limits: Limits) -> Vec<Verification> {
    let mut groups: BTreeMap<&str, Vec<&LocalProtocol>> = BTreeMap::new();
    for local in locals {
        groups.entry(&local.name.text).or_default().push(local);
    }
    let each = groups.into_values();
    each.map(|locals| verify_system(&locals, limits)).collect()
}

fn verify_system(locals: &[&LocalProtocol], limits: Limits) -> Verification {
    let mut result = Verification {
        system: locals[0].name.text.clone(),
        verdict: Verdict::Unknown,
        bound: 0,
        states: 0,
        open: Vec::new(),
        diagnostics: Vec::new(),
    };
    let found = System::new(locals).and_then(|system| {
        result.open = system.open_roles();
        search(&system, limits, &mut result)?;
        system.unmodelled.map_or(Ok(()), |clause| {
            let message = "the order is safe, but it is unknown whether this clause can block it";
            Err(vec![Diagnostic::new(UNDECIDED, clause, message)])
        })
    });
    result.diagnostics = found.err().unwrap_or_default();
    result.verdict = match result.diagnostics.first() {
        None => Verdict::Safe,
        Some(first) if first.code == UNDECIDED => Verdict::Unknown,
        Some(_) => Verdict::Unsafe,
    };
    result
}

fn search(
    system: &System,
    limits: Limits,
    result: &mut Verification,
) -> Result<(), Vec<Diagnostic>> {
    let unknown = |limit: String| {
        let message = format!("it is unknown whether these roles work together: {limit}");
        vec![Diagnostic::new(UNDECIDED, system.span, message)]
    };
    let reduction = match limits.reduce && system.is_directed() {
        true => Reduction::PartialOrder,
        false => Reduction::None,
    };
    for bound in 1..=limits.bound {
        let room = limits.states.saturating_sub(result.states);
        let space = Space::explore(system, bound, reduction, room);
        result.states += space.len();
        if !space.is_complete {
            let faults = faults::evident(&space);
            return Err(match faults.is_empty() {
                true => unknown(format!("the search stopped at {} states", limits.states)),
                false => faults,
            });
        }
        result.bound = bound;
        let analysis = Analysis::of(&space);
        if analysis.has_certain_fault() {
            let faults = shortest_faults(&analysis, limits);
            if !faults.is_empty() {
                return Err(faults);
            }
        } else if analysis.bound_hides_nothing {
            return Ok(());
        }
    }
    let bound = limits.bound;
    Err(unknown(format!(
        "queues of {bound} messages were not shown to be enough"
    )))
}

/// The reduction can hide the shortest run, so a search without it has the last word where there is
/// room for one.
fn shortest_faults(analysis: &Analysis, limits: Limits) -> Vec<Diagnostic> {
    let Space {
        system,
        bound,
        reduction,
        ..
    } = *analysis.space;
    if reduction == Reduction::PartialOrder {
        let full = Space::explore(system, bound, Reduction::None, limits.states);
        if full.is_complete {
            return faults::all(&Analysis::of(&full));
        }
        let faults = faults::evident(&full);
        if !faults.is_empty() {
            return faults;
        }
    }
    faults::all(analysis)
}
