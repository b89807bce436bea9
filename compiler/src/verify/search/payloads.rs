//! The payloads with which an edge can be taken: all that matter where they are few, and otherwise
//! a sample.

use std::collections::HashSet;

use sessc_ir::expr::{EvalError, Expr, Relation};
use sessc_ir::monitor::{Edge, Monitor};
use sessc_ir::session::{Offer, Standing};
use sessc_ir::types::{Field, Type};
use sessc_ir::value::{Nanos, Value};

use super::uses::{Uses, inputs_in};

/// The most integers between a field's bounds that are all tried.
const WIDEST_RANGE: i128 = 256;
/// The values of a field that are sampled, among those that its guards allow.
const SAMPLES: usize = 6;
/// The most values that are tried for all the fields of one edge.
const MOST_TRIES: usize = 10_000;
/// An edge with more fields that matter than this is not tried.
const MOST_FIELDS: usize = 200;

pub struct Picker<'a> {
    pub uses: &'a Uses,
    pub hints: &'a [Value],
    pub monitor: &'a Monitor,
    pub standing: &'a Standing,
    pub offer: &'a Offer,
    pub edge: &'a Edge,
    pub message: u32,
    pub fields: &'a [Field],
}

#[derive(Default)]
pub struct Picked {
    pub payloads: Vec<Vec<Value>>,
    /// Some payload with another future may be missing.
    pub is_sample: bool,
    tries: usize,
}

/// What a field's guards say of it, given the fields before it.
#[derive(Default)]
struct Range {
    only: Option<Vec<Value>>,
    least: Option<i128>,
    most: Option<i128>,
}

impl Picker<'_> {
    pub fn pick(&self) -> Picked {
        let updates = self.edge.assignments.iter();
        let stored = inputs_in(updates.flat_map(|it| it.key.iter().chain([&it.value])));
        let guarded = inputs_in(self.edge.guards.iter().map(|guard| &guard.holds));
        let lasts = |index: &usize| {
            stored.contains(index) || self.uses.received.contains(&(self.message, *index))
        };
        let (lasting, mut passing): (Vec<_>, Vec<_>) = (0..self.fields.len()).partition(lasts);
        passing.retain(|index| guarded.contains(index));
        let mut payload: Vec<_> = self.fields.iter().map(|it| Value::zero(&it.ty)).collect();
        for index in lasting.iter().chain(&passing) {
            payload[*index] = Value::Unknown;
        }
        let mut picked = Picked {
            is_sample: lasting.len() + passing.len() > MOST_FIELDS,
            ..Picked::default()
        };
        if !picked.is_sample && self.may_pass(&payload) {
            self.fill(&lasting, &passing, &mut payload, &mut picked);
        }
        picked
    }

    /// Each value of a `lasting` field can have its own future. The `passing` ones only have to
    /// meet the guards, so one choice of them is enough.
    fn fill(
        &self,
        lasting: &[usize],
        passing: &[usize],
        payload: &mut [Value],
        picked: &mut Picked,
    ) {
        let (index, later, passing) = match (lasting, passing) {
            ([index, later @ ..], _) => (*index, later, passing),
            ([], [index, passing @ ..]) => (*index, lasting, passing),
            ([], []) => return picked.payloads.push(payload.to_vec()),
        };
        let (values, is_sample) = self.values(index, payload);
        let (found, was_sample, mut allowed) = (picked.payloads.len(), picked.is_sample, 0);
        picked.is_sample |= is_sample;
        for value in values {
            picked.tries += 1;
            if picked.tries > MOST_TRIES || (is_sample && allowed == SAMPLES) {
                picked.is_sample = true;
                break;
            }
            payload[index] = value;
            if self.may_pass(payload) {
                allowed += 1;
                self.fill(later, passing, payload, picked);
            }
            if lasting.is_empty() && picked.payloads.len() > found {
                picked.is_sample = was_sample;
                break;
            }
        }
        payload[index] = Value::Unknown;
    }

    fn eval(&self, expr: &Expr, payload: &[Value]) -> Result<Value, EvalError> {
        let scope = self.standing.scope(self.monitor, self.offer, payload);
        match expr.eval(&scope.ok_or(EvalError::Unknown)?)? {
            Value::Unknown => Err(EvalError::Unknown),
            value => Ok(value),
        }
    }

    fn may_pass(&self, payload: &[Value]) -> bool {
        self.edge.guards.iter().all(|guard| {
            let truth = self.eval(&guard.holds, payload);
            matches!(truth, Ok(Value::Bool(true)) | Err(EvalError::Unknown))
        })
    }

    fn range(&self, index: usize, payload: &[Value]) -> Range {
        let (own, ty) = (Expr::Input(index as u32), &self.fields[index].ty);
        let mut range = Range::default();
        for guard in &self.edge.guards {
            let (relation, other, is_first) = match &guard.holds {
                Expr::Compare(relation, a, b) if **a == own => (Some(*relation), b, true),
                Expr::Compare(relation, a, b) if **b == own => (Some(*relation), a, false),
                Expr::In(item, whole) if **item == own => (None, whole, true),
                _ => continue,
            };
            let Ok(value) = self.eval(other, payload) else {
                continue;
            };
            let mut only = |values: Vec<Value>| {
                // A double can equal another that behaves differently, as 0.0 does -0.0.
                if *ty != Type::Double && values.iter().all(|value| is_of(value, ty)) {
                    range.only.get_or_insert(values);
                }
            };
            let (is_upper, gap) = match (relation, &value) {
                (Some(Relation::Less), _) => (is_first, 1),
                (Some(Relation::LessOrEqual), _) => (is_first, 0),
                (Some(Relation::Greater), _) => (!is_first, 1),
                (Some(Relation::GreaterOrEqual), _) => (!is_first, 0),
                _ => {
                    match (relation, value) {
                        (Some(Relation::Equal), value) => only(vec![value]),
                        (None, Value::List(items)) => only(items.to_vec()),
                        (None, Value::Map(map)) => {
                            only(map.keys().cloned().map(Value::from).collect())
                        }
                        _ => {}
                    }
                    continue;
                }
            };
            match (whole(&value), is_upper) {
                (Some(n), true) => {
                    range.most = Some(range.most.map_or(n - gap, |m| m.min(n - gap)))
                }
                (Some(n), false) => range.least = range.least.max(Some(n + gap)),
                (None, _) => {}
            }
        }
        range.least = range.least.max((*ty == Type::Uint).then_some(0));
        range
    }

    /// The values to try for one field, and whether they are only a sample.
    fn values(&self, index: usize, payload: &[Value]) -> (Vec<Value>, bool) {
        let ty = &self.fields[index].ty;
        let Range { only, least, most } = self.range(index, payload);
        let compared = self.uses.compared.get(&(self.message, index));
        let compared = compared.filter(|all| all.iter().all(|value| is_of(value, ty)));
        let (values, is_sample) = match (only, ty, compared, least.zip(most)) {
            (Some(only), ..) => (only, false),
            (_, Type::Bool | Type::Opaque(_), ..) => (samples(ty, &[]), false),
            (_, Type::Int | Type::Uint, Some(constants), _) => {
                let numbers = constants
                    .iter()
                    .filter_map(whole)
                    .flat_map(|n| [n, n + 1, n - 1]);
                let numbers = numbers.chain(constants.is_empty().then_some(0));
                (wholes(numbers, ty), false)
            }
            (_, Type::String, Some(constants), _) => {
                let texts = (0..).map(|length| Value::from(&*"a".repeat(length)));
                let other = texts
                    .take(constants.len() + 1)
                    .find(|it| !constants.contains(it));
                (constants.iter().cloned().chain(other).collect(), false)
            }
            (_, Type::Int | Type::Uint, _, Some((least, most))) if most - least < WIDEST_RANGE => {
                (wholes(least..=most, ty), false)
            }
            _ => {
                let ends = wholes(least.into_iter().chain(most), ty);
                let hints = self
                    .hints
                    .iter()
                    .filter(|it| is_of(it, ty))
                    .cloned()
                    .collect();
                (
                    [hints, ends, samples(ty, &self.uses.constants)].concat(),
                    true,
                )
            }
        };
        let mut seen = HashSet::new();
        let distinct = values
            .into_iter()
            .filter(|it| seen.insert(format!("{it:?}")));
        (distinct.collect(), is_sample)
    }
}

fn whole(value: &Value) -> Option<i128> {
    match value {
        Value::Int(n) => Some((*n).into()),
        Value::Uint(n) => Some((*n).into()),
        _ => None,
    }
}

/// Those of `numbers` that the type has.
fn wholes(numbers: impl Iterator<Item = i128>, ty: &Type) -> Vec<Value> {
    let value = |n: i128| match ty {
        Type::Int => n.try_into().ok().map(Value::Int),
        Type::Uint => n.try_into().ok().map(Value::Uint),
        _ => None,
    };
    numbers.filter_map(value).collect()
}

fn is_of(value: &Value, ty: &Type) -> bool {
    match (value, ty) {
        (Value::List(items), Type::List(item)) => items.iter().all(|it| is_of(it, item)),
        (Value::Map(map), Type::Map(key, item)) => {
            (map.iter()).all(|(k, v)| is_of(&k.clone().into(), key) && is_of(v, item))
        }
        (Value::Record(values), Type::Record(record)) => {
            values.len() == record.fields.len()
                && (values.iter().zip(&record.fields)).all(|(it, field)| is_of(it, &field.ty))
        }
        _ => std::mem::discriminant(value) == std::mem::discriminant(&Value::zero(ty)),
    }
}

/// Small values, and then those at and beside the system's constants.
fn samples(ty: &Type, constants: &[Value]) -> Vec<Value> {
    let inner = |ty: &Type| samples(ty, constants).into_iter().take(SAMPLES);
    let mut values = vec![Value::zero(ty)];
    match ty {
        Type::Bool => values.push(Value::Bool(true)),
        Type::Int | Type::Uint => {
            let numbers = || constants.iter().filter_map(whole);
            let beside = numbers().flat_map(|n| [n + 1, n - 1]);
            values.extend(wholes(
                [1, -1, 2].into_iter().chain(numbers()).chain(beside),
                ty,
            ));
        }
        Type::Double => values.extend([1.0, -1.0].map(Value::Double)),
        Type::String => values.extend(["a", "b"].map(Value::from)),
        Type::Bytes => values.push(Value::Bytes([1].into())),
        Type::Duration => values.extend(Nanos::new(Nanos::PER_SECOND).map(Value::Duration)),
        Type::Timestamp => values.extend(Value::timestamp(Nanos::PER_SECOND)),
        Type::List(item) => values.extend(inner(item).map(|it| Value::from(vec![it]))),
        Type::Map(key, item) => {
            let entries = inner(key).filter_map(|it| it.as_key()).zip(inner(item));
            values.extend(entries.map(|entry| Value::Map(std::sync::Arc::new([entry].into()))));
        }
        Type::Record(record) => {
            let each: Vec<Vec<_>> =
                (record.fields.iter().map(|it| inner(&it.ty).collect())).collect();
            let row = |n: usize| {
                Value::Record(each.iter().map(|all| all[n % all.len()].clone()).collect())
            };
            values.extend((1..SAMPLES).map(row));
        }
        Type::Opaque(_) | Type::Dynamic => {}
    }
    values.extend(constants.iter().filter(|it| is_of(it, ty)).cloned());
    values
}
