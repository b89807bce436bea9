//! Logic, equality and order, where an operand may have failed or be unknown.

use std::cmp::Ordering;

use super::work::Work;
use super::{EvalError, MISTYPED, Outcome, Relation};
use crate::value::Value;

/// `decisive` if any result is, wherever it stands. Otherwise an unknown outranks a failure, since
/// the unknown could have been decisive.
#[inline]
pub(super) fn decide(
    decisive: bool,
    results: impl Iterator<Item = Outcome<bool>>,
) -> Outcome<bool> {
    let mut outcome = Ok(!decisive);
    for result in results {
        match result {
            Ok(value) if value == decisive => return result,
            Ok(_) => {}
            Err(EvalError::TooCostly) => return result,
            Err(_) if outcome == Err(EvalError::Unknown) => {}
            Err(_) => outcome = result,
        }
    }
    outcome
}

#[inline]
pub(super) fn relate(relation: Relation, a: &Value, b: &Value, work: &Work) -> Outcome<bool> {
    let test = match relation {
        Relation::Equal => return equal(a, b, work),
        Relation::Unequal => return Ok(!equal(a, b, work)?),
        Relation::Less => Ordering::is_lt,
        Relation::LessOrEqual => Ordering::is_le,
        Relation::Greater => Ordering::is_gt,
        Relation::GreaterOrEqual => Ordering::is_ge,
    };
    Ok(order(a, b, work)?.is_some_and(test))
}

pub(super) fn contains(collection: &Value, item: &Value, work: &Work) -> Outcome<bool> {
    match collection {
        Value::List(items) => decide(true, items.iter().map(|other| equal(item, other, work))),
        Value::Map(entries) => {
            if let Value::String(text) = item {
                work.read_bytes(text.len())?;
            }
            Ok(entries.contains_key(&item.as_key().ok_or(MISTYPED)?))
        }
        _ => Err(MISTYPED),
    }
}

#[inline]
fn equal(a: &Value, b: &Value, work: &Work) -> Outcome<bool> {
    match (a, b) {
        (Value::String(a), Value::String(b)) => {
            work.spend(1 + a.len().min(b.len()) / 64)?;
            Ok(a == b)
        }
        _ => equal_in_general(a, b, work),
    }
}

fn equal_in_general(a: &Value, b: &Value, work: &Work) -> Outcome<bool> {
    work.spend(1)?;
    match (a, b) {
        (Value::Unknown, _) | (_, Value::Unknown) => Err(EvalError::Unknown),
        (Value::List(a), Value::List(b)) => all_equal(a, b, work),
        (Value::Record(a), Value::Record(b)) => all_equal(a, b, work),
        (Value::Map(a), Value::Map(b)) if a.len() == b.len() => {
            let pairs = a.iter().zip(b.iter());
            let same = pairs.map(|((k, a), (l, b))| {
                Ok(equal(&k.clone().into(), &l.clone().into(), work)? && equal(a, b, work)?)
            });
            decide(false, same)
        }
        _ => match order(a, b, work) {
            Err(EvalError::Failed(_)) => Ok(false),
            ordering => Ok(ordering? == Some(Ordering::Equal)),
        },
    }
}

fn all_equal(a: &[Value], b: &[Value], work: &Work) -> Outcome<bool> {
    Ok(a.len() == b.len() && decide(false, a.iter().zip(b).map(|(a, b)| equal(a, b, work)))?)
}

/// `None` if either is NaN. Numbers of different types compare exactly.
pub(super) fn order(a: &Value, b: &Value, work: &Work) -> Outcome<Option<Ordering>> {
    let bytes = |a: &[u8], b: &[u8]| {
        work.read_bytes(a.len().min(b.len()))?;
        Ok(Some(a.cmp(b)))
    };
    Ok(match (a, b) {
        (Value::Int(a), Value::Int(b)) => Some(a.cmp(b)),
        (Value::Bool(a), Value::Bool(b)) => Some(a.cmp(b)),
        (Value::String(a), Value::String(b)) => bytes(a.as_bytes(), b.as_bytes())?,
        (Value::Bytes(a), Value::Bytes(b)) => bytes(a, b)?,
        (Value::Duration(a), Value::Duration(b)) | (Value::Timestamp(a), Value::Timestamp(b)) => {
            Some(a.cmp(b))
        }
        (Value::Double(a), Value::Double(b)) => a.partial_cmp(b),
        (_, Value::Double(b)) => order_mixed(integer(a)?, *b),
        (Value::Double(a), _) => order_mixed(integer(b)?, *a).map(Ordering::reverse),
        _ => Some(integer(a)?.cmp(&integer(b)?)),
    })
}

fn integer(value: &Value) -> Outcome<i128> {
    match value {
        Value::Int(value) => Ok((*value).into()),
        Value::Uint(value) => Ok((*value).into()),
        Value::Unknown => Err(EvalError::Unknown),
        _ => Err(MISTYPED),
    }
}

fn order_mixed(integer: i128, double: f64) -> Option<Ordering> {
    match (integer as f64).partial_cmp(&double)? {
        Ordering::Equal => Some(integer.cmp(&(double as i128))),
        unequal => Some(unequal),
    }
}
