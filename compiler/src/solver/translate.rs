//! Expressions as formulas. An expression can be true, false or fail, so the first two each have a
//! formula of their own.

use sessc_ir::expr::{Expr, Fold, Function, Operator, Relation};
use sessc_ir::types::Type;
use sessc_ir::value::Value;

use super::Entry;
use super::formula::{Formula, Linear, Model};
use super::terms::{Term, Terms, relate};

/// What an expression can be, and when. It fails if none of the conditions holds.
type Cases = Vec<(Formula, Term)>;

/// Past these, the rest of an expression is left open.
const MOST_CASES: usize = 16;
const LARGEST_CONDITION: usize = 500;
const MOST_VISITS: usize = 20_000;

#[derive(Default)]
pub(super) struct Translator {
    terms: Terms,
    symbols: Vec<(Term, Type)>,
    items: Vec<Term>,
    visits: usize,
}

fn open() -> Cases {
    vec![(Formula::Open, Term::Open)]
}

fn always(term: Term) -> Cases {
    vec![(Formula::TRUE, term)]
}

impl Translator {
    pub fn entry(&mut self, entry: &Entry) -> Formula {
        let mut facts = Vec::new();
        match entry {
            Entry::Symbol(ty, is_bounded) => {
                let term = self.terms.any(ty, *is_bounded, &mut facts);
                self.symbols.push((term, ty.clone()));
            }
            Entry::Definition(ty, value) => {
                let mut cases = self.cases(value);
                let term = if cases.len() == 1 {
                    let (condition, term) = cases.swap_remove(0);
                    facts.push(condition);
                    term
                } else {
                    let term = self.terms.any(ty, false, &mut facts);
                    let is_it = |(when, case): (Formula, Term)| match ty {
                        Type::Bool | Type::Int | Type::Uint | Type::String | Type::Duration => {
                            Formula::all([when, relate(Relation::Equal, &term, &case, true)])
                        }
                        _ => Formula::all([when, Formula::Open]),
                    };
                    facts.push(Formula::any(cases.into_iter().map(is_it)));
                    term
                };
                self.symbols.push((term, ty.clone()));
            }
            Entry::Holds(condition) => return self.is(condition, true),
            Entry::Never(types, condition) => {
                let (first, outer) = (self.terms.next, self.symbols.len());
                for ty in types {
                    let term = self.terms.any(ty, false, &mut facts);
                    self.symbols.push((term, ty.clone()));
                }
                let body = self.is(condition, true);
                self.symbols.truncate(outer);
                // Fields that the condition does not read would only multiply its cases.
                let read = body.variables();
                facts.retain(|fact| !fact.variables().is_disjoint(&read));
                facts.push(body);
                return Formula::Never(first..self.terms.next, Formula::all(facts).into());
            }
        }
        Formula::all(facts)
    }

    pub fn values(&self, model: &Model) -> Vec<Value> {
        let value =
            |(term, ty): &(Term, Type)| self.terms.value(term, ty, model).unwrap_or_default();
        self.symbols.iter().map(value).collect()
    }

    /// That `expr` evaluates to `wanted`.
    fn is(&mut self, expr: &Expr, wanted: bool) -> Formula {
        self.visits += 1;
        if self.visits > MOST_VISITS {
            return Formula::Open;
        }
        let mut each =
            |parts: &[Expr]| Vec::from_iter(parts.iter().map(|part| self.is(part, wanted)));
        match expr {
            Expr::And(parts) => Formula::join(wanted, each(parts)),
            Expr::Or(parts) => Formula::join(!wanted, each(parts)),
            Expr::Not(operand) => self.is(operand, !wanted),
            Expr::Compare(relation, a, b) => {
                let (a, b) = (self.cases(a), self.cases(b));
                self.in_any_pair(&a, &b, |_, a, b| relate(*relation, a, b, wanted))
            }
            Expr::In(item, whole) => {
                let (item, whole) = (self.cases(item), self.cases(whole));
                self.in_any_pair(&item, &whole, |_, item, whole| {
                    quantify(whole, !wanted, |member| {
                        relate(Relation::Equal, item, member, wanted)
                    })
                })
            }
            Expr::Each(fold @ (Fold::All | Fold::Exists), range, body) => {
                let range = self.cases(range);
                self.in_any_pair(&range, &always(Term::Open), |this, range, _| {
                    quantify(range, (*fold == Fold::All) == wanted, |member| {
                        this.items.push(member.clone());
                        let formula = this.is(body, wanted);
                        this.items.pop();
                        formula
                    })
                })
            }
            _ => {
                let (cases, truth) = (
                    self.cases(expr),
                    self.cases(&Expr::Const(Value::Bool(true))),
                );
                self.in_any_pair(&cases, &truth, |_, a, b| {
                    relate(Relation::Equal, a, b, wanted)
                })
            }
        }
    }

    fn in_any_pair(
        &mut self,
        a: &Cases,
        b: &Cases,
        mut test: impl FnMut(&mut Self, &Term, &Term) -> Formula,
    ) -> Formula {
        let pairs = a.iter().flat_map(|a| b.iter().map(move |b| (a, b)));
        let formula = Formula::any(
            pairs.map(|((p, a), (q, b))| Formula::all([p.clone(), q.clone(), test(self, a, b)])),
        );
        if formula.size() > 20 * LARGEST_CONDITION {
            Formula::Open
        } else {
            formula
        }
    }

    /// Applies `operation` to each combination of the operands' cases.
    fn combine(
        &mut self,
        operands: &[&Expr],
        operation: impl Fn(&mut Terms, &[Term]) -> Option<Cases>,
    ) -> Cases {
        let mut rows = vec![(Formula::TRUE, Vec::new())];
        for operand in operands {
            let cases = self.cases(operand);
            if rows.len() * cases.len() > MOST_CASES {
                return open();
            }
            let pairs = rows
                .iter()
                .flat_map(|row| cases.iter().map(move |case| (row, case)));
            let longer = pairs.map(|((p, terms), (q, term))| {
                (
                    Formula::all([p.clone(), q.clone()]),
                    [terms, std::slice::from_ref(term)].concat(),
                )
            });
            rows = longer.collect();
        }
        let results = rows.into_iter().flat_map(|(p, terms)| {
            let cases = operation(&mut self.terms, &terms).unwrap_or_else(open);
            cases
                .into_iter()
                .map(move |(q, term)| (Formula::all([p.clone(), q]), term))
        });
        results
            .filter(|(when, _)| *when != Formula::FALSE)
            .collect()
    }

    fn cases(&mut self, expr: &Expr) -> Cases {
        let cases = match expr {
            Expr::Const(value) => always(self.terms.constant(value)),
            Expr::Input(index) => self
                .symbols
                .get(*index as usize)
                .map_or_else(open, |(t, _)| always(t.clone())),
            Expr::Item(depth) => self
                .items
                .iter()
                .rev()
                .nth(*depth as usize)
                .cloned()
                .map_or_else(open, always),
            Expr::If(condition, yes, no) => {
                let mut cases = Vec::new();
                for (wanted, result) in [(true, yes), (false, no)] {
                    let when = self.is(condition, wanted);
                    let results = self.cases(result).into_iter();
                    cases.extend(results.map(|(p, term)| (Formula::all([when.clone(), p]), term)));
                }
                cases
            }
            Expr::Not(_)
            | Expr::And(_)
            | Expr::Or(_)
            | Expr::Compare(..)
            | Expr::In(..)
            | Expr::Each(Fold::All | Fold::Exists, ..) => {
                let case = |value| {
                    (
                        self.is(expr, value),
                        Term::Whole(Linear::constant(value.into())),
                    )
                };
                [true, false].map(case).into()
            }
            Expr::Field(record, index) => self.combine(&[record], |_, terms| match terms {
                [Term::Record(fields)] => fields.get(*index as usize).cloned().map(always),
                _ => None,
            }),
            Expr::List(parts) if parts.len() <= MOST_CASES => self
                .combine(&Vec::from_iter(parts), |_, items| {
                    Some(always(Term::Items(items.to_vec())))
                }),
            Expr::Record(parts) => self.combine(&Vec::from_iter(parts), |_, fields| {
                Some(always(Term::Record(fields.to_vec())))
            }),
            Expr::Arithmetic(operator, a, b) => {
                self.combine(&[a, b], |terms, operands| match operands {
                    [Term::Whole(a), Term::Whole(b)] => {
                        let cases = arithmetic(terms, *operator, a, b)?.into_iter();
                        Some(
                            cases
                                .map(|(when, result)| (when, Term::Whole(result)))
                                .collect(),
                        )
                    }
                    [Term::Unsigned(a), Term::Unsigned(b)] => {
                        let cases = arithmetic(terms, *operator, a, b)?.into_iter();
                        Some(cases.map(|(when, result)| unsigned(when, result)).collect())
                    }
                    _ => None,
                })
            }
            Expr::Call(function, arguments) => self
                .combine(&Vec::from_iter(arguments), |_, arguments| {
                    call(*function, arguments)
                }),
            _ => open(),
        };
        let is_too_large = |(when, _): &(Formula, Term)| when.size() > LARGEST_CONDITION;
        if cases.len() > MOST_CASES || cases.iter().any(is_too_large) {
            open()
        } else {
            cases
        }
    }
}

/// That `test` holds of all members, or of some. This is exact for up to one member of a
/// collection that is not written out.
fn quantify(whole: &Term, of_all: bool, mut test: impl FnMut(&Term) -> Formula) -> Formula {
    let (zero, one) = (Linear::constant(0), Linear::constant(1));
    match whole {
        Term::Items(items) => Formula::join(of_all, items.iter().map(test)),
        Term::Collection { size, first } if of_all => {
            let rest = Formula::any([Formula::at_most(size, &one), Formula::Open]);
            Formula::any([
                Formula::at_most(size, &zero),
                Formula::all([test(first), rest]),
            ])
        }
        Term::Collection { size, first } => {
            let rest = Formula::all([Formula::below(&one, size), Formula::Open]);
            Formula::all([
                Formula::below(&zero, size),
                Formula::any([test(first), rest]),
            ])
        }
        _ => Formula::Open,
    }
}

fn unsigned(when: Formula, value: Linear) -> (Formula, Term) {
    let fits = Formula::at_most(&Linear::default(), &value);
    (Formula::all([when, fits]), Term::Unsigned(value))
}

fn arithmetic(
    terms: &mut Terms,
    operator: Operator,
    a: &Linear,
    b: &Linear,
) -> Option<Vec<(Formula, Linear)>> {
    let result = match (operator, a.as_constant(), b.as_constant()) {
        (Operator::Add, ..) => a.plus(1, b)?,
        (Operator::Subtract, ..) => a.plus(-1, b)?,
        (Operator::Multiply, Some(factor), _) => b.times(factor)?,
        (Operator::Multiply, _, Some(factor)) => a.times(factor)?,
        (Operator::Multiply, ..) => {
            let definition = Formula::Product(terms.next, a.clone(), b.clone());
            return Some(vec![(definition, terms.fresh())]);
        }
        (_, _, None) => return None,
        (_, _, Some(0)) => return Some(Vec::new()),
        (_, _, Some(divisor)) => {
            // The quotient is rounded towards zero, so the remainder has the sign of `a`.
            let (quotient, zero, most) = (terms.fresh(), Linear::default(), divisor.abs() - 1);
            let remainder = a.plus(-divisor, &quotient)?;
            let when = Formula::any([
                Formula::all([
                    Formula::at_most(&zero, a),
                    Formula::between(0, &remainder, most),
                ]),
                Formula::all([
                    Formula::below(a, &zero),
                    Formula::between(-most, &remainder, 0),
                ]),
            ]);
            let result = if operator == Operator::Divide {
                quotient
            } else {
                remainder
            };
            return Some(vec![(when, result)]);
        }
    };
    Some(vec![(Formula::TRUE, result)])
}

fn call(function: Function, arguments: &[Term]) -> Option<Cases> {
    Some(match (function, arguments) {
        (Function::Size, [whole]) => always(Term::Whole(whole.size()?)),
        (Function::Negate, [Term::Whole(value)]) => always(Term::Whole(value.times(-1)?)),
        (Function::ToInt, [Term::Unsigned(value)]) => always(Term::Whole(value.clone())),
        (Function::ToUint, [Term::Whole(value)]) => vec![unsigned(Formula::TRUE, value.clone())],
        (Function::Min | Function::Max, [a @ (Term::Whole(_) | Term::Unsigned(_)), b]) => {
            let is_min = function == Function::Min;
            let case = |wanted, term: &Term| (relate(Relation::Less, a, b, wanted), term.clone());
            vec![case(is_min, a), case(!is_min, b)]
        }
        _ => return None,
    })
}
