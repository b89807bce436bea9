//! Values of every type, in terms of integers.

use std::collections::BTreeMap;
use std::sync::Arc;

use sessc_ir::expr::Relation;
use sessc_ir::types::Type;
use sessc_ir::value::Value;

use super::formula::{Formula, Linear, Model, Variable};

/// The rank of positive infinity among the doubles. The next rank stands for NaN.
const INFINITY: i128 = f64::INFINITY.to_bits() as i128;

/// Longer strings and lists are not built just to be shown.
const LONGEST_SHOWN: usize = 40;

#[derive(Clone, Debug)]
pub(super) enum Term {
    /// Also a boolean, as 0 or 1, and a duration or a timestamp, in nanoseconds.
    Whole(Linear),
    /// May not be negative.
    Unsigned(Linear),
    /// A double's rank: it can be compared, and not computed with.
    Double(Linear),
    /// Strings and bytes are equal if both their sizes and their identities are.
    Text {
        size: Linear,
        identity: Linear,
    },
    /// A list whose items are all known.
    Items(Vec<Term>),
    /// A list or a map of which only the first item, or key, is modelled.
    Collection {
        size: Linear,
        first: Box<Term>,
    },
    Record(Vec<Term>),
    Open,
}

/// Hands out variables, and the identities of constant strings.
#[derive(Default)]
pub(super) struct Terms {
    pub next: Variable,
    texts: BTreeMap<Vec<u8>, i128>,
}

impl Terms {
    pub fn fresh(&mut self) -> Linear {
        self.next += 1;
        Linear::variable(self.next - 1)
    }

    /// Any value of `ty`. What holds of all such values goes into `facts`. With `is_bounded`, that
    /// includes the ends of the 64-bit ranges.
    pub fn any(&mut self, ty: &Type, is_bounded: bool, facts: &mut Vec<Formula>) -> Term {
        let zero = Linear::default();
        let mut natural = |terms: &mut Terms| {
            let value = terms.fresh();
            facts.push(Formula::at_most(&zero, &value));
            value
        };
        let (term, range) = match ty {
            Type::Bool => (Term::Whole(self.fresh()), Some((0, 1))),
            Type::Int => (
                Term::Whole(self.fresh()),
                is_bounded.then_some((i64::MIN.into(), i64::MAX.into())),
            ),
            Type::Uint => (
                Term::Unsigned(natural(self)),
                is_bounded.then_some((0, u64::MAX.into())),
            ),
            Type::Duration | Type::Timestamp => (Term::Whole(self.fresh()), None),
            Type::Double => (Term::Double(self.fresh()), Some((-INFINITY, INFINITY + 1))),
            Type::String | Type::Bytes => {
                let (size, identity) = (natural(self), natural(self));
                // There is only one empty string.
                facts.push(Formula::any([
                    Formula::at_most(&identity, &zero),
                    Formula::below(&zero, &size),
                ]));
                (Term::Text { size, identity }, None)
            }
            Type::List(member) | Type::Map(member, _) => {
                let size = natural(self);
                let first = self.any(member, is_bounded, facts).into();
                (Term::Collection { size, first }, None)
            }
            Type::Record(record) => {
                let fields = record
                    .fields
                    .iter()
                    .map(|f| self.any(&f.ty, is_bounded, facts));
                (Term::Record(fields.collect()), None)
            }
            Type::Opaque(_) | Type::Dynamic => (Term::Open, None),
        };
        if let (
            Term::Whole(value) | Term::Unsigned(value) | Term::Double(value),
            Some((least, most)),
        ) = (&term, range)
        {
            facts.push(Formula::between(least, value, most));
        }
        term
    }

    pub fn constant(&mut self, value: &Value) -> Term {
        let mut text = |bytes: &[u8], size: usize| {
            let unused = self.texts.len() as i128 + 1;
            let identity = if size == 0 {
                0
            } else {
                *self.texts.entry(bytes.to_vec()).or_insert(unused)
            };
            let (size, identity) = (Linear::constant(size as i128), Linear::constant(identity));
            Term::Text { size, identity }
        };
        match value {
            Value::Bool(value) => Term::Whole(Linear::constant((*value).into())),
            Value::Int(value) => Term::Whole(Linear::constant((*value).into())),
            Value::Uint(value) => Term::Unsigned(Linear::constant((*value).into())),
            Value::Duration(nanos) | Value::Timestamp(nanos) => {
                Term::Whole(Linear::constant(nanos.get()))
            }
            Value::Double(value) => Term::Double(Linear::constant(rank(*value))),
            Value::String(value) => text(value.as_bytes(), value.chars().count()),
            Value::Bytes(value) => text(value, value.len()),
            Value::List(items) => {
                Term::Items(items.iter().map(|item| self.constant(item)).collect())
            }
            Value::Map(entries) => Term::Items(
                entries
                    .keys()
                    .map(|key| self.constant(&key.clone().into()))
                    .collect(),
            ),
            Value::Record(fields) => {
                Term::Record(fields.iter().map(|field| self.constant(field)).collect())
            }
            Value::Unknown | Value::Clock { .. } => Term::Open,
        }
    }

    /// The value that `term` has in `model`.
    pub fn value(&self, term: &Term, ty: &Type, model: &Model) -> Option<Value> {
        let count = |size: &Linear| {
            usize::try_from(size.value(model)?)
                .ok()
                .filter(|n| *n <= LONGEST_SHOWN)
        };
        let inner = |term, ty| self.value(term, ty, model).unwrap_or_default();
        Some(match (term, ty) {
            (Term::Whole(n), Type::Bool) => Value::Bool(n.value(model)? != 0),
            (Term::Whole(n), Type::Int) => Value::Int(n.value(model)?.try_into().ok()?),
            (Term::Whole(n), Type::Duration) => Value::duration(n.value(model)?)?,
            (Term::Whole(n), Type::Timestamp) => Value::timestamp(n.value(model)?)?,
            (Term::Unsigned(n), _) => Value::Uint(n.value(model)?.try_into().ok()?),
            (Term::Double(n), _) => {
                let rank = n.value(model)?;
                Value::Double(
                    f64::from_bits(rank.unsigned_abs().try_into().ok()?).copysign(rank as f64),
                )
            }
            (Term::Text { size, identity }, _) => {
                let bytes = self.text(size.value(model)?, identity.value(model)?, ty)?;
                match ty {
                    Type::Bytes => Value::Bytes(bytes.into()),
                    _ => Value::String(String::from_utf8(bytes).ok()?.into()),
                }
            }
            (Term::Items(items), Type::List(item)) => {
                Vec::from_iter(items.iter().map(|term| inner(term, item))).into()
            }
            (Term::Collection { size, first }, Type::List(item)) => {
                vec![inner(first, item); count(size)?].into()
            }
            (Term::Collection { size, .. }, _) if count(size)? == 0 => Value::Map(Arc::default()),
            (Term::Record(terms), Type::Record(record)) => Value::Record(
                terms
                    .iter()
                    .zip(&record.fields)
                    .map(|(term, f)| inner(term, &f.ty))
                    .collect(),
            ),
            _ => return None,
        })
    }

    /// The constant with this size and identity, or else a text that is no constant.
    fn text(&self, size: i128, identity: i128, ty: &Type) -> Option<Vec<u8>> {
        let size_of = |bytes: &[u8]| match ty {
            Type::Bytes => bytes.len() as i128,
            _ => String::from_utf8_lossy(bytes).chars().count() as i128,
        };
        if let Some((known, _)) = self
            .texts
            .iter()
            .find(|(text, id)| **id == identity && size_of(text) == size)
        {
            return Some(known.clone());
        }
        let size = usize::try_from(size)
            .ok()
            .filter(|size| *size <= LONGEST_SHOWN)?;
        let made = (b'a'..=b'z').map(|letter| vec![letter; size]);
        made.filter(|text| !self.texts.contains_key(text))
            .nth(identity.try_into().ok()?)
    }
}

fn rank(value: f64) -> i128 {
    let size = i128::from(value.abs().to_bits());
    match value {
        _ if value.is_nan() => INFINITY + 1,
        _ if value < 0.0 => -size,
        _ => size,
    }
}

/// That `a relation b` is `wanted`.
pub(super) fn relate(relation: Relation, a: &Term, b: &Term, wanted: bool) -> Formula {
    let (a, b, is_strict) = match relation {
        Relation::Equal => return equal(a, b, wanted),
        Relation::Unequal => return equal(a, b, !wanted),
        Relation::Less => (a, b, true),
        Relation::LessOrEqual => (a, b, false),
        Relation::Greater => (b, a, true),
        Relation::GreaterOrEqual => (b, a, false),
    };
    let order = |a, b| match (is_strict, wanted) {
        (true, true) => Formula::below(a, b),
        (false, true) => Formula::at_most(a, b),
        (true, false) => Formula::at_most(b, a),
        (false, false) => Formula::below(b, a),
    };
    match (a, b) {
        (Term::Whole(a) | Term::Unsigned(a), Term::Whole(b) | Term::Unsigned(b)) => order(a, b),
        (Term::Double(a), Term::Double(b)) => unless_nan(order(a, b), a, b, wanted),
        _ => Formula::Open,
    }
}

fn equal(a: &Term, b: &Term, wanted: bool) -> Formula {
    match (a, b) {
        (Term::Whole(a) | Term::Unsigned(a), Term::Whole(b) | Term::Unsigned(b)) => {
            Formula::equal(a, b, wanted)
        }
        (Term::Double(a), Term::Double(b)) => {
            unless_nan(Formula::equal(a, b, wanted), a, b, wanted)
        }
        (
            Term::Text {
                size: a,
                identity: x,
            },
            Term::Text {
                size: b,
                identity: y,
            },
        ) => Formula::join(
            wanted,
            [Formula::equal(a, b, wanted), Formula::equal(x, y, wanted)],
        ),
        (Term::Record(a), Term::Record(b)) => {
            Formula::join(wanted, a.iter().zip(b).map(|(a, b)| equal(a, b, wanted)))
        }
        _ => match (a.size(), b.size()) {
            // Empty collections are equal, and those of different sizes are not.
            (Some(a), Some(b)) => {
                let zero = Linear::default();
                let is_empty = if wanted {
                    Formula::at_most(&a, &zero)
                } else {
                    Formula::below(&zero, &a)
                };
                let contents = Formula::join(!wanted, [is_empty, Formula::Open]);
                Formula::join(wanted, [Formula::equal(&a, &b, wanted), contents])
            }
            _ => Formula::Open,
        },
    }
}

/// Every comparison with NaN is false.
fn unless_nan(ranks: Formula, a: &Linear, b: &Linear, wanted: bool) -> Formula {
    let infinity = Linear::constant(INFINITY);
    let test = |rank| {
        if wanted {
            Formula::at_most(rank, &infinity)
        } else {
            Formula::below(&infinity, rank)
        }
    };
    Formula::join(wanted, [ranks, test(a), test(b)])
}

impl Term {
    pub fn size(&self) -> Option<Linear> {
        match self {
            Term::Text { size, .. } | Term::Collection { size, .. } => Some(size.clone()),
            Term::Items(items) => Some(Linear::constant(items.len() as i128)),
            _ => None,
        }
    }
}
