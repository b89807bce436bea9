//! Formulas over unbounded integers, with negation pushed to the leaves.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

pub(super) type Variable = u32;

/// A variable that is missing is zero.
pub(super) type Model = BTreeMap<Variable, i128>;

pub(super) enum Search<T> {
    Found(T),
    Empty,
    GaveUp,
}

/// A constant plus multiples of variables.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Linear {
    pub factors: BTreeMap<Variable, i128>,
    pub constant: i128,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Formula {
    AtMostZero(Linear),
    /// The variable is the product of the two.
    Product(Variable, Linear, Linear),
    All(Vec<Formula>),
    Any(Vec<Formula>),
    /// No values of these variables make it true.
    Never(Range<Variable>, Box<Formula>),
    /// Stands for a condition that has no form here.
    Open,
}

impl Linear {
    /// Leaves room to negate and to round without overflow.
    const LARGEST: i128 = 1 << 100;

    pub fn constant(constant: i128) -> Linear {
        let factors = BTreeMap::new();
        Linear { factors, constant }
    }

    pub fn variable(variable: Variable) -> Linear {
        Linear {
            factors: BTreeMap::from([(variable, 1)]),
            constant: 0,
        }
    }

    pub fn as_constant(&self) -> Option<i128> {
        self.factors.is_empty().then_some(self.constant)
    }

    /// `self + times * other`, unless a number grows too large.
    pub fn plus(&self, times: i128, other: &Linear) -> Option<Linear> {
        let add = |own: i128, other: i128| {
            let sum = own.checked_add(other.checked_mul(times)?)?;
            (sum.checked_abs()? <= Self::LARGEST).then_some(sum)
        };
        let mut factors = self.factors.clone();
        for (variable, factor) in &other.factors {
            match add(factors.remove(variable).unwrap_or(0), *factor)? {
                0 => None,
                sum => factors.insert(*variable, sum),
            };
        }
        let constant = add(self.constant, other.constant)?;
        Some(Linear { factors, constant })
    }

    pub fn times(&self, factor: i128) -> Option<Linear> {
        Linear::default().plus(factor, self)
    }

    pub fn value(&self, model: &Model) -> Option<i128> {
        (self.factors.iter()).try_fold(self.constant, |sum, (variable, factor)| {
            sum.checked_add(factor.checked_mul(model.get(variable).copied().unwrap_or(0))?)
        })
    }
}

impl Formula {
    pub const TRUE: Formula = Formula::All(Vec::new());
    pub const FALSE: Formula = Formula::Any(Vec::new());

    pub fn truth(value: bool) -> Formula {
        if value { Formula::TRUE } else { Formula::FALSE }
    }

    /// `a + gap <= b`.
    fn apart(a: &Linear, gap: i128, b: &Linear) -> Formula {
        let excess = a
            .plus(-1, b)
            .and_then(|excess| excess.plus(gap, &Linear::constant(1)));
        match excess {
            None => Formula::Open,
            Some(excess) if excess.factors.is_empty() => Formula::truth(excess.constant <= 0),
            Some(excess) => Formula::AtMostZero(excess),
        }
    }

    pub fn at_most(a: &Linear, b: &Linear) -> Formula {
        Formula::apart(a, 0, b)
    }

    pub fn below(a: &Linear, b: &Linear) -> Formula {
        Formula::apart(a, 1, b)
    }

    pub fn between(least: i128, value: &Linear, most: i128) -> Formula {
        let (least, most) = (Linear::constant(least), Linear::constant(most));
        Formula::all([
            Formula::at_most(&least, value),
            Formula::at_most(value, &most),
        ])
    }

    /// That `a` equals `b`, or with `wanted` false that it does not.
    pub fn equal(a: &Linear, b: &Linear, wanted: bool) -> Formula {
        match wanted {
            true => Formula::all([Formula::at_most(a, b), Formula::at_most(b, a)]),
            false => Formula::any([Formula::below(a, b), Formula::below(b, a)]),
        }
    }

    pub fn all(parts: impl IntoIterator<Item = Formula>) -> Formula {
        Formula::join(true, parts)
    }

    pub fn any(parts: impl IntoIterator<Item = Formula>) -> Formula {
        Formula::join(false, parts)
    }

    pub fn join(needs_all: bool, parts: impl IntoIterator<Item = Formula>) -> Formula {
        let mut kept = Vec::new();
        for part in parts {
            match (part, needs_all) {
                (Formula::All(inner), true) | (Formula::Any(inner), false) => kept.extend(inner),
                (part, _) if part == Formula::truth(!needs_all) => return part,
                (part, _) => kept.push(part),
            }
        }
        match (kept.len(), needs_all) {
            (1, _) => kept.swap_remove(0),
            (_, true) => Formula::All(kept),
            (_, false) => Formula::Any(kept),
        }
    }

    /// Settles every open condition in the way that makes the whole the most `likely`, or the least.
    pub fn assuming(&self, likely: bool) -> Formula {
        match self {
            Formula::Open => Formula::truth(likely),
            Formula::All(parts) => Formula::all(parts.iter().map(|part| part.assuming(likely))),
            Formula::Any(parts) => Formula::any(parts.iter().map(|part| part.assuming(likely))),
            Formula::Never(bound, body) => {
                Formula::Never(bound.clone(), body.assuming(!likely).into())
            }
            Formula::AtMostZero(_) | Formula::Product(..) => self.clone(),
        }
    }

    pub fn variables(&self) -> BTreeSet<Variable> {
        match self {
            Formula::AtMostZero(linear) => linear.factors.keys().copied().collect(),
            Formula::Product(product, a, b) => {
                (a.factors.keys().chain(b.factors.keys()).chain([product]))
                    .copied()
                    .collect()
            }
            Formula::All(parts) | Formula::Any(parts) => {
                parts.iter().flat_map(Formula::variables).collect()
            }
            Formula::Never(_, body) => body.variables(),
            Formula::Open => BTreeSet::new(),
        }
    }

    pub fn size(&self) -> usize {
        match self {
            Formula::All(parts) | Formula::Any(parts) => {
                1 + parts.iter().map(Formula::size).sum::<usize>()
            }
            Formula::Never(_, body) => 1 + body.size(),
            _ => 1,
        }
    }
}
