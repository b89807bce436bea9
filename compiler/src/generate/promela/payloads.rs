//! The payloads that a role may send, or get from an open role. Each becomes a step of its own, so
//! that a message which no payload allows is blocked, as it is in the system.

use std::collections::{BTreeMap, BTreeSet};

use sessc_ir::expr::{Expr, Relation};
use sessc_ir::types::{Field, Type};
use sessc_ir::value::Value;

use super::values::{Values, inputs};
use crate::expr::constant;

/// The most payloads that are written out for one message.
pub const MOST_PAYLOADS: usize = 1024;
/// A field with no bounds is tried with each value near the system's constants, if they lie this close.
const WIDEST_SAMPLE: i64 = 16;

pub struct Payloads {
    /// Each gives the fields that matter their values, which read no field.
    pub each: Vec<BTreeMap<u32, Expr>>,
    /// Fields of which only some values are tried, with those values in words.
    pub sampled: Vec<(u32, String)>,
}

pub fn substituted(expr: &Expr, payload: &BTreeMap<u32, Expr>) -> Expr {
    let mut expr = expr.clone();
    expr.rewrite(&mut |part| {
        if let Expr::Input(index) = part
            && let Some(value) = payload.get(index)
        {
            *part = value.clone();
        }
    });
    expr
}

/// Each guard as "a field, a relation, something else", both ways round.
fn comparisons<'e>(guards: &[&'e Expr]) -> Vec<(u32, Relation, &'e Expr)> {
    let mut found = Vec::new();
    for guard in guards {
        let Expr::Compare(relation, a, b) = guard else {
            continue;
        };
        let mirrored = match relation {
            Relation::Less => Relation::Greater,
            Relation::LessOrEqual => Relation::GreaterOrEqual,
            Relation::Greater => Relation::Less,
            Relation::GreaterOrEqual => Relation::LessOrEqual,
            same => *same,
        };
        for (field, relation, other) in [(a, *relation, b), (b, mirrored, a)] {
            if let Expr::Input(index) = **field {
                found.push((index, relation, &**other));
            }
        }
    }
    found
}

fn whole(value: &Value) -> Option<i64> {
    match value {
        Value::Int(n) => Some(*n),
        Value::Uint(n) => (*n).try_into().ok(),
        _ => None,
    }
}

/// The values to try for a field, and whether they are all that its guards allow.
fn domain(index: u32, ty: &Type, guards: &[&Expr], values: &Values) -> (Vec<Value>, bool) {
    for guard in guards {
        if let Expr::In(item, list) = guard
            && let (Expr::Input(own), Expr::Const(Value::List(items))) = (&**item, &**list)
            && *own == index
        {
            return (items.to_vec(), true);
        }
    }
    match ty {
        Type::Bool => return ([false, true].map(Value::Bool).into(), true),
        Type::String => {
            return (
                values.texts.keys().cloned().map(Value::String).collect(),
                false,
            );
        }
        _ => {}
    }
    let (mut least, mut most) = ((*ty == Type::Uint).then_some(0), None::<i64>);
    for (_, relation, other) in comparisons(guards)
        .into_iter()
        .filter(|(own, ..)| *own == index)
    {
        let Expr::Const(value) = other else { continue };
        let Some(n) = whole(value) else { continue };
        let at_most = |n: i64| Some(most.map_or(n, |most| most.min(n)));
        match relation {
            Relation::Less => most = at_most(n - 1),
            Relation::LessOrEqual => most = at_most(n),
            Relation::Greater => least = least.max(Some(n + 1)),
            Relation::GreaterOrEqual => least = least.max(Some(n)),
            Relation::Equal | Relation::Unequal => {}
        }
    }
    let typed = |n: i64| {
        if *ty == Type::Uint {
            Value::Uint(n as u64)
        } else {
            Value::Int(n)
        }
    };
    if let Some((least, most)) = least
        .zip(most)
        .filter(|(least, most)| most - least < MOST_PAYLOADS as i64)
    {
        return ((least..=most).map(typed).collect(), true);
    }
    let mut near = BTreeSet::from_iter(values.numbers.iter().flat_map(|n| [n - 1, *n, n + 1]));
    if let Some((first, last)) = near
        .first()
        .zip(near.last())
        .filter(|(first, last)| *last - *first <= WIDEST_SAMPLE)
    {
        near = (*first..=*last).collect();
    }
    // A field that is bounded on one side has room for a few values on the other.
    near.extend(least.into_iter().flat_map(|n| n..=n + 2));
    near.extend(most.into_iter().flat_map(|n| n - 2..=n));
    let allowed = least.unwrap_or(-i64::from(i32::MAX))..=most.unwrap_or(i32::MAX.into());
    (
        near.into_iter()
            .filter(|n| allowed.contains(n))
            .map(typed)
            .collect(),
        false,
    )
}

/// Gives `None` if there are too many.
pub fn payloads(
    fields: &[Field],
    needed: &BTreeSet<u32>,
    guards: &[&Expr],
    values: &Values,
) -> Option<Payloads> {
    // A field that must equal something else is computed, and not chosen.
    let mut pinned: BTreeMap<u32, Expr> = BTreeMap::new();
    for (index, relation, other) in comparisons(guards) {
        let reads = inputs(other);
        let is_free = !reads.contains(&index)
            && pinned.iter().all(|(known, value)| {
                *known != index && !reads.contains(known) && !inputs(value).contains(&index)
            });
        if relation == Relation::Equal && is_free {
            pinned.insert(index, other.clone());
        }
    }
    let (mut each, mut sampled) = (vec![BTreeMap::new()], Vec::new());
    for index in needed
        .iter()
        .copied()
        .filter(|index| !pinned.contains_key(index))
    {
        let (domain, is_whole) = domain(index, &fields[index as usize].ty, guards, values);
        if !is_whole {
            let shown = domain.iter().map(|value| match value {
                Value::String(text) => format!("{text:?}"),
                other => other.to_text().unwrap_or_default(),
            });
            sampled.push((index, Vec::from_iter(shown).join(", ")));
        }
        let longer = each.iter().flat_map(|payload| {
            domain.iter().map(|value| {
                let mut payload = BTreeMap::clone(payload);
                payload.insert(index, Expr::Const(value.clone()));
                payload
            })
        });
        let is_possible = |payload: &BTreeMap<u32, Expr>| {
            let mut decided = guards
                .iter()
                .filter_map(|guard| constant(&substituted(guard, payload)));
            decided.all(|result| result == Ok(Value::Bool(true)))
        };
        each = longer.filter(is_possible).take(MOST_PAYLOADS + 1).collect();
        (each.len() <= MOST_PAYLOADS).then_some(())?;
    }
    for payload in &mut each {
        let computed = Vec::from_iter(
            pinned
                .iter()
                .map(|(index, value)| (*index, substituted(value, payload))),
        );
        payload.extend(computed);
    }
    Some(Payloads { each, sampled })
}
