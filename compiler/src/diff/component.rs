//! A program behind a proxy that translates sees its own wire and order, and not its role's. The
//! role's guards and deadlines still bind it.

use std::collections::BTreeSet;

use sessc_ir::monitor::Edge;

use super::pair::{Face, Pair, conditions};
use super::report::{Kind, Subject, Verdict};
use super::role::{self, About, Fault};
use super::suspects::at_clause;
use super::version::{Both, Version};
use super::{Part, Standing, judged, unjudged};
use crate::Checked;
use crate::components::Component;
use crate::solver::Solver;

pub fn subject(
    old: &Component,
    file: &Checked,
    roles: &[Part<'_>],
    solver: Option<&dyn Solver>,
) -> Option<Subject> {
    let name = &old.name.text;
    let Ok(new) = file.component(name) else {
        return old.translates().then(|| unjudged(name, Verdict::Removed));
    };
    (old.translates() || new.translates()).then_some(())?;
    let both = Both { old, new };
    let faces = Both::from_fn(|version| {
        let (monitor, wires) = both[version].own_side();
        Face { monitor, wires }
    });
    let pair = Pair::new(Both::from_fn(|version| &faces[version]));
    let mut faults = role::faults(&pair, Version::Old, solver);
    let role = roles.iter().find(|it| it.name == pair.role);
    if let Some(Standing::Kept(pair, of_role)) = role.map(|it| &it.standing) {
        for fault in (of_role.old.of_clauses().cloned()).chain(on_other_values(pair, both)) {
            if faults.found.iter().all(|it| it.about != fault.about) {
                faults.found.push(fault);
            }
        }
    }
    Some(judged(name, &faults))
}

/// The role's clauses on messages that the other version lacks, or whose fields it gets elsewhere.
fn on_other_values(pair: &Pair<'_>, both: Both<&Component>) -> Vec<Fault> {
    let mapped = Both::from_fn(|version| both[version].computed_fields());
    let changed = mapped.old.symmetric_difference(&mapped.new);
    let changed: BTreeSet<_> = changed.map(|(label, _)| label.as_str()).collect();
    let mut found: Vec<Fault> = Vec::new();
    for taker in Version::BOTH {
        let is_taken = |it: &&Edge| pair.message(it.message).giver(Version::Old) != taker;
        for edge in pair.edges(taker).filter(is_taken) {
            let joint = pair.message(edge.message);
            let doubtful = conditions(edge).find(|it| {
                joint.own[taker.other()].is_none()
                    || (it.kind == Kind::Guard && changed.contains(joint.label))
            });
            let about = Some(About::of(pair, edge.message));
            if let Some(it) = doubtful.filter(|_| found.iter().all(|it| it.about != about)) {
                let places = Both::with(taker, at_clause(it.clause), None);
                found.push(Fault::of_clauses(pair, it.kind, edge.message, places));
            }
        }
    }
    found
}
