//! Decides whether any values make a set of expressions true.
//!
//! Expressions become formulas of integer arithmetic. What has no such form, such as a pattern, is
//! left open, and an answer is given only if it holds whichever way that turns out. Integers are
//! taken as unbounded where they are computed: an overflow makes a real guard false, so "no values"
//! is always sound.

mod builtin;
mod formula;
mod smtlib;
mod terms;
mod translate;

use std::cell::Cell;

use sessc_ir::expr::Expr;
use sessc_ir::types::Type;
use sessc_ir::value::Value;

use self::formula::{Formula, Model, Search};
use self::translate::Translator;
use crate::progress::{self, Progress};

/// An SMT solver such as z3, for what the built-in procedure cannot decide.
pub trait Solver: Send + Sync {
    /// What the solver prints for an SMT-LIB 2 script, or `None` if it cannot be run.
    fn run(&self, script: &str) -> Option<String>;
}

#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    /// A value for each symbol. One that cannot be shown is [`Value::Unknown`].
    Satisfiable(Vec<Value>),
    Unsatisfiable,
    Unknown,
}

/// In a problem's expressions, `Expr::Input(n)` is its `n`th symbol.
#[derive(Clone, Debug, Default)]
pub struct Problem {
    entries: Vec<Entry>,
    symbols: u32,
}

#[derive(Clone, Debug)]
enum Entry {
    /// With whether it keeps to the 64-bit ranges.
    Symbol(Type, bool),
    Definition(Type, Expr),
    Holds(Expr),
    Never(Vec<Type>, Expr),
}

impl Problem {
    /// A symbol that can have any value of its type.
    pub fn symbol(&mut self, ty: &Type) -> Expr {
        self.add_symbol(Entry::Symbol(ty.clone(), true))
    }

    /// As [`Problem::symbol`], with integers of any size. z3 gives up on products of bounded ones.
    pub fn unbounded_symbol(&mut self, ty: &Type) -> Expr {
        self.add_symbol(Entry::Symbol(ty.clone(), false))
    }

    /// A symbol for the result of `value`, which must evaluate.
    pub fn define(&mut self, ty: &Type, value: Expr) -> Expr {
        self.add_symbol(Entry::Definition(ty.clone(), value))
    }

    fn add_symbol(&mut self, entry: Entry) -> Expr {
        self.entries.push(entry);
        self.symbols += 1;
        Expr::Input(self.symbols - 1)
    }

    pub fn require(&mut self, condition: Expr) {
        self.entries.push(Entry::Holds(condition));
    }

    /// Requires that no values of `types` make a condition true. `condition` is given a symbol for
    /// each, which is good in that condition only.
    pub fn forbid(&mut self, types: Vec<Type>, condition: impl FnOnce(&[Expr]) -> Expr) {
        let bound: Vec<Expr> = (self.symbols..)
            .take(types.len())
            .map(Expr::Input)
            .collect();
        self.entries.push(Entry::Never(types, condition(&bound)));
    }
}

/// Answers problems within a budget, so that no protocol takes long to check.
pub struct Prover<'a> {
    solver: Option<&'a dyn Solver>,
    steps: Cell<usize>,
    calls: Cell<usize>,
    missed_solver: Cell<bool>,
}

impl<'a> Prover<'a> {
    /// `steps` of the built-in procedure and `calls` of the solver are shared by all problems.
    pub fn new(solver: Option<&'a dyn Solver>, steps: usize, calls: usize) -> Self {
        let (steps, calls) = (Cell::new(steps), Cell::new(calls));
        Prover {
            solver,
            steps,
            calls,
            missed_solver: Cell::new(false),
        }
    }

    /// Whether there was a question for an outside solver, and none answered.
    pub fn missed_solver(&self) -> bool {
        self.missed_solver.get()
    }

    pub fn is_spent(&self) -> bool {
        self.steps.get() == 0
    }

    /// Counts the caller's own work against the budget.
    pub fn spend(&self, steps: usize) {
        self.steps.set(self.steps.get().saturating_sub(steps));
    }

    pub fn solve(&self, problem: &Problem) -> Answer {
        progress::report(Progress::Working);
        if self.is_spent() {
            return Answer::Unknown;
        }
        let mut translator = Translator::default();
        let formula = Formula::all(
            problem
                .entries
                .iter()
                .map(|entry| translator.entry(entry))
                .collect::<Vec<_>>(),
        );
        let (loosest, strictest) = (formula.assuming(true), formula.assuming(false));
        let found = match self.search(&loosest) {
            Search::Empty => return Answer::Unsatisfiable,
            found if loosest == strictest => found,
            _ => self.search(&strictest),
        };
        match found {
            Search::Found(model) => Answer::Satisfiable(translator.values(&model)),
            Search::Empty | Search::GaveUp => Answer::Unknown,
        }
    }

    fn search(&self, formula: &Formula) -> Search<Model> {
        const MOST_FOR_ONE: usize = 100_000;
        let allowed = self.steps.get().min(MOST_FOR_ONE);
        let (found, used) = builtin::search(formula, allowed);
        self.spend(used);
        let (Search::GaveUp, Some(calls)) = (&found, self.calls.get().checked_sub(1)) else {
            return found;
        };
        self.calls.set(calls);
        let asked = self
            .solver
            .and_then(|solver| smtlib::search(formula, solver));
        self.missed_solver.set(asked.is_none());
        asked.unwrap_or(found)
    }
}
