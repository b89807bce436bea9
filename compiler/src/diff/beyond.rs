//! Guards and deadlines beyond a break of order, where the versions cannot be stepped together.
//!
//! The role is broken already, but others may count on those clauses: a receiver that cannot check
//! them, or a component whose proxy makes up for the order. Here values go by their names.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use sessc_ir::expr::Expr;
use sessc_ir::monitor::{Edge, MessageId, SlotId, SlotKind};
use sessc_ir::value::Value;

use super::knowledge::Knowledge;
use super::pair::{Condition, Pair, conditions, of_bound};
use super::product::Product;
use super::report::Kind;
use super::role::Fault;
use super::suspects::at_clause;
use super::version::{Both, Version};
use super::world::World;
use crate::solver::{Answer, Prover};

/// A fault for each clause that may refuse a message in a place that the product does not cover.
pub fn faults(product: &Product<'_>, prover: &Prover<'_>) -> Vec<Fault> {
    let (pair, known) = (product.pair, by_name(product.pair));
    let offers = product.nodes.iter().flat_map(|node| &node.offers);
    let taken = offers.filter(|(_, takers)| !takers.is_empty());
    let covered: HashSet<_> = taken.map(|(edge, _)| std::ptr::from_ref(*edge)).collect();
    let mut by_message: BTreeMap<MessageId, Both<Vec<&Edge>>> = BTreeMap::new();
    for version in Version::BOTH {
        for edge in pair.edges(version) {
            by_message.entry(edge.message).or_default()[version].push(edge);
        }
    }
    let follows = |edge: &Edge, demand: &Condition| {
        let wanted = known.canonical(&demand.holds);
        conditions(edge).any(|it| known.canonical(&it.holds) == wanted) || {
            let mut world = World::anywhere(product, &known);
            world.break_with(edge, Some(&demand.holds));
            prover.solve(&world.problem) == Answer::Unsatisfiable
        }
    };
    let fits = |edge: &Edge, taker: &Edge| conditions(taker).all(|it| follows(edge, &it));
    let mut found = Vec::from_iter(expiry(pair, &known));
    for (message, edges) in by_message {
        let giver = product.giver(message);
        let (given, takers) = (&edges[giver], &edges[giver.other()]);
        let mut loose = given.clone();
        loose.retain(|edge| !covered.contains(&std::ptr::from_ref(*edge)));
        if loose.is_empty() {
            continue;
        }
        // Which place stands for which is unknown, so each needs a match in the other version.
        let stray = (loose.iter()).find(|edge| !takers.iter().any(|taker| fits(edge, taker)));
        let mut seen = HashSet::new();
        for taker in takers {
            let is_lost = || !given.iter().any(|edge| fits(edge, taker));
            let Some(edge) = stray.or_else(|| is_lost().then_some(&loose[0])) else {
                continue;
            };
            for demand in conditions(taker).filter(|it| !follows(edge, it)) {
                let place = at_clause(demand.clause);
                if seen.insert(place.clone()) {
                    let places = Both::with(giver, None, place);
                    found.push(Fault::of_clauses(pair, demand.kind, message, places));
                }
            }
        }
    }
    found
}

fn expiry(pair: &Pair<'_>, known: &Knowledge) -> Option<Fault> {
    let bounds = Both::from_fn(|version| {
        (pair.monitors[version].states.iter()).find_map(|state| state.expiry.as_ref())
    });
    let meanings = Both::from_fn(|it| Some(known.canonical(&of_bound(bounds[it]?).holds)));
    (meanings.old != meanings.new).then(|| {
        let places = Both::from_fn(|version| at_clause(&bounds[version]?.clause));
        let doubt = "the session may expire at another moment";
        Fault::in_doubt(pair, Kind::Deadline, doubt, places)
    })
}

/// Links the slots of one name that start alike, and that the messages of both versions set alike.
fn by_name(pair: &Pair<'_>) -> Knowledge {
    let named = |expr: &Expr| {
        let mut expr = expr.clone();
        expr.rewrite(&mut |part| {
            if let Expr::Slot(slot) = part {
                *part = Expr::Const(Value::String(pair.slots[slot.index()].name.as_str().into()));
            }
        });
        expr
    };
    let mut updates = vec![BTreeSet::new(); pair.slots.len()];
    for edge in Version::BOTH.into_iter().flat_map(|it| pair.edges(it)) {
        let own = &pair.message(edge.message).own;
        let is_in_both = own.old.is_some() && own.new.is_some();
        for it in edge.assignments.iter().filter(|_| is_in_both) {
            let update = (edge.message, it.key.as_ref().map(named), named(&it.value));
            updates[it.slot.index()].insert(format!("{update:?}"));
        }
        // A `within` runs from whatever came last, which is no value that anyone counts on.
        let is_named = |slot: &&SlotId| {
            let restarts_on_retry = false;
            pair.slots[slot.index()].kind == SlotKind::Clock { restarts_on_retry }
        };
        for clock in edge.resets.iter().filter(is_named).filter(|_| is_in_both) {
            updates[clock.index()].insert(format!("{:?}", edge.message));
        }
    }
    let mut alike: BTreeMap<_, Both<Vec<SlotId>>> = BTreeMap::new();
    for ((id, slot), updates) in (0..).map(SlotId).zip(&pair.slots).zip(updates) {
        let version = match id < pair.boundary {
            true => Version::Old,
            false => Version::New,
        };
        let key = (format!("{slot:?}"), updates);
        alike.entry(key).or_default()[version].push(id);
    }
    let mut known = Knowledge::default();
    for Both { old, new } in alike.into_values() {
        for (old, new) in old.into_iter().zip(new) {
            known.links.extend([(old, new), (new, old)]);
        }
    }
    known
}
