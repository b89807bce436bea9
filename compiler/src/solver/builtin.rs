//! Splits cases, and eliminates variables by the method of Fourier and Motzkin.
//!
//! That is exact for difference constraints, and wherever a variable has a factor of 1. Elsewhere
//! "no values" is still sound, and values are reported only if they have been found.

use std::collections::BTreeMap;
use std::ops::Range;

use super::formula::{Formula, Linear, Model, Search, Variable};

/// Inequalities `factors + constant <= 0`. Of two with equal factors only the tighter is kept.
#[derive(Clone, Default)]
struct System(BTreeMap<BTreeMap<Variable, i128>, i128>);

/// The budget ran out, or a step could not be made exactly.
struct GaveUp;

struct Searcher {
    steps: usize,
    /// Some case was neither solved nor ruled out.
    left_open: bool,
}

/// The result, and how many of the `allowed` steps it took.
pub(super) fn search(formula: &Formula, allowed: usize) -> (Search<Model>, usize) {
    let mut searcher = Searcher {
        steps: allowed,
        left_open: false,
    };
    let found = match searcher.solve(formula) {
        Ok(Some(model)) => Search::Found(model),
        Ok(None) if !searcher.left_open => Search::Empty,
        _ => Search::GaveUp,
    };
    (found, allowed - searcher.steps)
}

/// What is known on one branch of the search, and the choices that are still to be made.
#[derive(Clone, Default)]
struct Case<'f> {
    system: System,
    choices: Vec<&'f [Formula]>,
    /// It has a product, which was left out.
    is_loose: bool,
}

impl<'f> Case<'f> {
    /// Returns false on a plain contradiction.
    fn assume(&mut self, formula: &'f Formula) -> bool {
        match formula {
            Formula::AtMostZero(linear) => return self.system.add(linear.clone()),
            Formula::All(parts) => return parts.iter().all(|part| self.assume(part)),
            Formula::Any(parts) => self.choices.push(parts),
            Formula::Product(..) | Formula::Never(..) | Formula::Open => self.is_loose = true,
        }
        true
    }
}

impl Searcher {
    fn spend(&mut self, steps: usize) -> Result<(), GaveUp> {
        let left = self.steps.checked_sub(steps);
        self.steps = left.unwrap_or(0);
        left.map(drop).ok_or(GaveUp)
    }

    fn solve(&mut self, formula: &Formula) -> Result<Option<Model>, GaveUp> {
        self.spend(formula.size())?;
        let formula = self.without_quantifiers(formula)?;
        let mut first = Case::default();
        let mut pending = Vec::from_iter(first.assume(&formula).then_some(first));
        while let Some(mut case) = pending.pop() {
            let model = match self.model(case.system.clone())? {
                Search::Empty => continue,
                Search::Found(model) => Some(model),
                Search::GaveUp => None,
            };
            // Only a choice that these values do not already meet needs to be made.
            let is_unmet = |parts: &&[Formula]| {
                model
                    .as_ref()
                    .is_none_or(|model| !parts.iter().any(|part| holds(part, model)))
            };
            match case.choices.iter().position(is_unmet) {
                Some(index) => {
                    for part in case.choices.swap_remove(index).iter().rev() {
                        self.spend(case.system.0.len() + case.choices.len())?;
                        let mut next = case.clone();
                        pending.extend(next.assume(part).then_some(next));
                    }
                }
                None if model.is_some() && !case.is_loose => return Ok(model),
                None => self.left_open = true,
            }
        }
        Ok(None)
    }

    fn without_quantifiers(&mut self, formula: &Formula) -> Result<Formula, GaveUp> {
        let mut each = |parts: &[Formula]| -> Result<Vec<Formula>, GaveUp> {
            parts
                .iter()
                .map(|part| self.without_quantifiers(part))
                .collect()
        };
        Ok(match formula {
            Formula::All(parts) => Formula::all(each(parts)?),
            Formula::Any(parts) => Formula::any(each(parts)?),
            Formula::Never(bound, body) => self.never(bound, body)?,
            other => other.clone(),
        })
    }

    /// Projects each case of `body` onto the free variables, and denies it.
    fn never(&mut self, bound: &Range<Variable>, body: &Formula) -> Result<Formula, GaveUp> {
        let mut first = Case::default();
        let mut pending = Vec::from_iter(first.assume(body).then_some(first));
        let mut denials = Vec::new();
        'cases: while let Some(mut case) = pending.pop() {
            if let Some(parts) = case.choices.pop() {
                for part in parts {
                    self.spend(1 + case.system.0.len() + case.choices.len())?;
                    let mut next = case.clone();
                    pending.extend(next.assume(part).then_some(next));
                }
                continue;
            }
            while let Some(variable) = case.system.cheapest(|variable| bound.contains(&variable)) {
                match self.eliminate(&mut case.system, variable)? {
                    None => continue 'cases,
                    Some(bounds) => case.is_loose |= !is_exact(&bounds, variable),
                }
            }
            if case.is_loose {
                return Err(GaveUp);
            }
            let zero = Linear::default();
            denials.push(Formula::any(
                case.system.rows().map(|row| Formula::below(&zero, &row)),
            ));
        }
        Ok(Formula::all(denials))
    }

    /// Replaces the rows that bound `variable` by what follows from them, and returns those rows.
    /// `None` is a contradiction.
    fn eliminate(
        &mut self,
        system: &mut System,
        variable: Variable,
    ) -> Result<Option<Vec<Linear>>, GaveUp> {
        self.spend(system.0.len())?;
        let taken = system
            .0
            .extract_if(.., |factors, _| factors.contains_key(&variable));
        let rows: Vec<Linear> = taken
            .map(|(factors, constant)| Linear { factors, constant })
            .collect();
        for upper in rows.iter().filter(|row| row.factors[&variable] > 0) {
            for lower in rows.iter().filter(|row| row.factors[&variable] < 0) {
                self.spend(upper.factors.len() + lower.factors.len())?;
                let scaled = upper.times(-lower.factors[&variable]).ok_or(GaveUp)?;
                if !system.add(scaled.plus(upper.factors[&variable], lower).ok_or(GaveUp)?) {
                    return Ok(None);
                }
            }
        }
        Ok(Some(rows))
    }

    /// Values as near to zero as they come.
    fn model(&mut self, mut system: System) -> Result<Search<Model>, GaveUp> {
        self.spend(1)?;
        let mut eliminated = Vec::new();
        while let Some(variable) = system.cheapest(|_| true) {
            match self.eliminate(&mut system, variable)? {
                Some(rows) => eliminated.push((variable, rows)),
                None => return Ok(Search::Empty),
            }
        }
        let mut model = Model::new();
        for (variable, rows) in eliminated.into_iter().rev() {
            let (mut least, mut most) = (i128::MIN, i128::MAX);
            for row in rows {
                let (factor, rest) = (row.factors[&variable], row.value(&model).ok_or(GaveUp)?);
                match factor > 0 {
                    true => most = most.min((-rest).div_euclid(factor)),
                    false => least = least.max(-(-rest).div_euclid(-factor)),
                }
            }
            if least > most {
                return Ok(Search::GaveUp);
            }
            model.insert(variable, 0.clamp(least, most));
        }
        Ok(Search::Found(model))
    }
}

impl System {
    /// Returns false if the row can never hold.
    fn add(
        &mut self,
        Linear {
            mut factors,
            constant,
        }: Linear,
    ) -> bool {
        let divisor = factors.values().fold(0, |a, b| gcd(a, b.abs()));
        if divisor == 0 {
            return constant <= 0;
        }
        factors.values_mut().for_each(|factor| *factor /= divisor);
        let constant = -(-constant).div_euclid(divisor);
        let kept = self.0.entry(factors).or_insert(constant);
        *kept = constant.max(*kept);
        true
    }

    fn rows(self) -> impl Iterator<Item = Linear> {
        (self.0.into_iter()).map(|(factors, constant)| Linear { factors, constant })
    }

    /// Of the variables that are `wanted`, the one to eliminate next: exactly if possible, and
    /// making the fewest rows.
    fn cheapest(&self, wanted: impl Fn(Variable) -> bool) -> Option<Variable> {
        let mut sides: BTreeMap<Variable, [(usize, bool); 2]> = BTreeMap::new();
        for (variable, factor) in self.0.keys().flatten().filter(|(v, _)| wanted(**v)) {
            let (rows, scaled) = &mut sides.entry(*variable).or_default()[usize::from(*factor > 0)];
            *rows += 1;
            *scaled |= factor.abs() > 1;
        }
        let cheapest = sides
            .into_iter()
            .rev()
            .min_by_key(|(_, [a, b])| (a.1 && b.1, a.0 * b.0));
        cheapest.map(|(variable, _)| variable)
    }
}

/// Whether some integer lies between these bounds whenever some fraction does.
fn is_exact(bounds: &[Linear], variable: Variable) -> bool {
    let factors = || bounds.iter().map(|row| row.factors[&variable]);
    factors().all(|factor| factor <= 1) || factors().all(|factor| factor >= -1)
}

fn holds(formula: &Formula, model: &Model) -> bool {
    match formula {
        Formula::AtMostZero(linear) => linear.value(model).is_some_and(|value| value <= 0),
        Formula::All(parts) => parts.iter().all(|part| holds(part, model)),
        Formula::Any(parts) => parts.iter().any(|part| holds(part, model)),
        Formula::Product(..) | Formula::Never(..) | Formula::Open => false,
    }
}

fn gcd(a: i128, b: i128) -> i128 {
    if b == 0 { a } else { gcd(b, a % b) }
}
