//! What is known of a program's variables after some moves, as a problem for the prover.

use std::collections::BTreeMap;

use sessc_ir::expr::{Expr, Relation};
use sessc_ir::monitor::SlotId;
use sessc_ir::value::Value;

use crate::plugins::responses::program::{Move, Offer, Program};
use crate::solver::{Answer, Problem, Prover};

/// An expression over symbols. `Expr::Slot(n)` is the `n`th, so `Expr::Input` can still be a field.
#[derive(Clone, PartialEq)]
pub struct Term(pub Expr);

#[derive(Clone)]
pub struct State<'p> {
    program: &'p Program,
    problem: Problem,
    /// A variable that is missing can have any value, and gets a symbol when it is first read.
    values: BTreeMap<SlotId, Expr>,
    /// The conjuncts that were required. The prover cannot see inside some, but can recognise them.
    known: Vec<Expr>,
}

fn as_term(symbol: Expr) -> Expr {
    match symbol {
        Expr::Input(index) => Expr::Slot(SlotId(index)),
        other => other,
    }
}

/// A term as the prover reads it.
fn close(mut term: Expr, fields: &[Expr]) -> Expr {
    term.rewrite(&mut |part| match part {
        Expr::Input(index) => *part = fields[*index as usize].clone(),
        Expr::Slot(symbol) => *part = Expr::Input(symbol.0),
        _ => {}
    });
    term
}

pub fn conjuncts(expr: &Expr) -> Vec<&Expr> {
    match expr {
        Expr::And(parts) => parts.iter().flat_map(conjuncts).collect(),
        _ => vec![expr],
    }
}

impl<'p> State<'p> {
    /// Nothing is known.
    pub fn any(program: &'p Program) -> Self {
        State {
            program,
            problem: Problem::default(),
            values: BTreeMap::new(),
            known: Vec::new(),
        }
    }

    pub fn initial(program: &'p Program) -> Self {
        let all = (0..).map(SlotId).zip(&program.variables);
        let given = all.filter(|(_, variable)| variable.initial != Value::Unknown);
        State {
            values: given
                .map(|(id, variable)| (id, Expr::Const(variable.initial.clone())))
                .collect(),
            ..State::any(program)
        }
    }

    /// The present value of an expression.
    pub fn term(&mut self, expr: &Expr) -> Term {
        let mut expr = expr.clone();
        expr.rewrite(&mut |part| {
            if let Expr::Slot(id) = *part {
                let fresh = || as_term(self.problem.symbol(&self.program.variables[id.index()].ty));
                *part = self.values.entry(id).or_insert_with(fresh).clone();
            }
        });
        Term(expr)
    }

    /// Gives one variable the value of another.
    pub fn copy(&mut self, from: SlotId, to: SlotId) {
        let Term(value) = self.term(&Expr::Slot(from));
        self.values.insert(to, value);
    }

    pub fn require(&mut self, Term(term): Term) {
        for part in conjuncts(&term) {
            let mut is_vague = false;
            part.walk(&mut |inner| is_vague |= *inner == Expr::Const(Value::Unknown));
            if !is_vague {
                self.known.push(part.clone());
                if let Expr::Compare(Relation::Equal, a, b) = part {
                    self.known
                        .push(Expr::Compare(Relation::Equal, b.clone(), a.clone()));
                }
            }
        }
        self.problem.require(close(term, &[]));
    }

    /// Requires that a condition is false or fails.
    pub fn deny(&mut self, Term(term): Term) {
        let open = conjuncts(&term)
            .into_iter()
            .filter(|part| !self.known.contains(part));
        let open = Expr::And(open.cloned().collect());
        self.problem.forbid(Vec::new(), |_| close(open, &[]));
    }

    /// Requires that no payload makes `guard`, which is that of `offer` at some moment, true.
    pub fn rule_out(&mut self, offer: &Offer, Term(guard): Term) {
        let types = offer.fields.iter().map(|field| field.ty.clone());
        self.problem
            .forbid(types.collect(), |fields| close(guard, fields));
    }

    pub fn rule_out_now(&mut self, offer: &Offer) {
        let guard = self.term(&offer.guard);
        self.rule_out(offer, guard);
    }

    /// Makes a move, and gives the numbers of the symbols of the fields that it reads.
    pub fn take(&mut self, way: &Move) -> BTreeMap<u32, u32> {
        let fields = way.said.as_ref().map_or(&[][..], |said| &said.fields);
        let mut symbols = BTreeMap::new();
        let mut read = |this: &mut Self, expr: &Expr| {
            let Term(mut term) = this.term(expr);
            term.rewrite(&mut |part| {
                if let Expr::Input(index) = *part {
                    let fresh = || as_term(this.problem.symbol(&fields[index as usize].ty));
                    *part = symbols.entry(index).or_insert_with(fresh).clone();
                }
            });
            Term(term)
        };
        for guard in &way.guards {
            let guard = read(self, guard);
            self.require(guard);
        }
        for denied in &way.denied {
            let denied = read(self, denied);
            self.deny(denied);
        }
        let sets =
            (way.sets.iter()).map(|(id, value)| (*id, value.as_ref().map(|it| read(self, it))));
        for (id, value) in Vec::from_iter(sets) {
            match value {
                None => self.values.remove(&id),
                Some(Term(same @ Expr::Slot(_))) => self.values.insert(id, same),
                Some(Term(Expr::Const(value))) if value != Value::Unknown => {
                    self.values.insert(id, Expr::Const(value))
                }
                Some(Term(value)) => {
                    let ty = &self.program.variables[id.index()].ty;
                    let symbol = self.problem.define(ty, close(value, &[]));
                    self.values.insert(id, as_term(symbol))
                }
            };
        }
        let numbered = symbols
            .into_iter()
            .filter_map(|(index, symbol)| match symbol {
                Expr::Slot(symbol) => Some((index, symbol.0)),
                _ => None,
            });
        numbered.collect()
    }

    pub fn solve(&self, prover: &Prover) -> Answer {
        crate::progress::report(crate::progress::Progress::Working);
        prover.spend(self.known.len());
        prover.solve(&self.problem)
    }

    /// Whether no values are left once `narrow` has added its requirements.
    pub fn excludes(&self, prover: &Prover, narrow: impl FnOnce(&mut Self)) -> bool {
        let mut narrowed = self.clone();
        narrow(&mut narrowed);
        narrowed.solve(prover) == Answer::Unsatisfiable
    }

    pub fn implies(&self, prover: &Prover, term: Term) -> bool {
        self.excludes(prover, |state| state.deny(term))
    }
}

impl Term {
    pub fn compared(&self, relation: Relation, other: &Term) -> Term {
        Term(Expr::Compare(
            relation,
            self.0.clone().into(),
            other.0.clone().into(),
        ))
    }
}

impl Offer {
    pub fn is_unguarded(&self) -> bool {
        conjuncts(&self.guard).is_empty()
    }
}
