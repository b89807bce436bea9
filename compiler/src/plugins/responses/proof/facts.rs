//! Guesses at what holds each time a loop comes round. Those that induction cannot keep are dropped.

use std::collections::{BTreeSet, HashMap};

use sessc_ir::expr::{Expr, Relation};
use sessc_ir::monitor::SlotId;
use sessc_ir::types::Type;
use sessc_ir::value::Value;

use super::state::{State, conjuncts};
use crate::plugins::responses::program::Program;
use crate::solver::Prover;

const MOST_GUESSES: usize = 200;

#[derive(Clone, PartialEq)]
pub enum Fact {
    /// The second variable is a copy of the first. That can be known of values of any type.
    Copy(SlotId, SlotId),
    Holds(Expr),
}

fn compare(relation: Relation, a: SlotId, b: Expr) -> Fact {
    Fact::Holds(Expr::Compare(relation, Expr::Slot(a).into(), b.into()))
}

pub fn guesses(program: &Program) -> Vec<Fact> {
    let mut facts = Vec::new();
    let mut guess = |fact: Fact| {
        if facts.len() < MOST_GUESSES && !facts.contains(&fact) {
            facts.push(fact);
        }
    };
    let sets = || program.moves().flat_map(|way| &way.sets);
    let used = BTreeSet::from_iter(sets().map(|(id, _)| *id));
    let variable = |id: SlotId| &program.variables[id.index()];
    let bounds = [Relation::LessOrEqual, Relation::GreaterOrEqual];
    for old in used.iter().filter(|id| variable(**id).remembers.is_some()) {
        let ty = &variable(*old).ty;
        let others = used.iter().filter(|id| variable(**id).remembers.is_none());
        for other in others.filter(|id| variable(**id).ty == *ty) {
            guess(Fact::Copy(*old, *other));
            for relation in bounds
                .into_iter()
                .filter(|_| matches!(ty, Type::Int | Type::Uint))
            {
                guess(compare(relation, *other, Expr::Slot(*old)));
            }
        }
    }
    let never_set = (0..).map(SlotId).zip(&program.variables);
    let initials = never_set.map(|(id, variable)| (id, &variable.initial));
    let assigned = sets().filter_map(|(id, value)| match value {
        Some(Expr::Const(value)) => Some((*id, value)),
        _ => None,
    });
    let zero = Value::Int(0);
    let zeros = (used.iter().filter(|id| variable(**id).ty == Type::Int)).map(|id| (*id, &zero));
    for (id, value) in initials.chain(zeros).chain(assigned) {
        let relations: &[Relation] = match value {
            Value::Int(_) | Value::Uint(_) => &bounds,
            Value::Bool(_) | Value::String(_) | Value::Duration(_) => &[Relation::Equal],
            _ => &[],
        };
        for relation in relations {
            guess(compare(*relation, id, Expr::Const(value.clone())));
        }
    }
    // A guard goes on holding of the variables that keep the message's fields.
    for way in program.moves() {
        for is_old in [false, true] {
            let keepers = way.sets.iter().filter_map(|(id, value)| match value {
                Some(Expr::Input(index)) if variable(*id).remembers.is_some() == is_old => {
                    Some((*index, *id))
                }
                _ => None,
            });
            let keepers: HashMap<u32, SlotId> = keepers.collect();
            for guard in way.guards.iter().flat_map(conjuncts) {
                let (mut guard, mut is_kept) = (guard.clone(), true);
                guard.rewrite(&mut |part| match part {
                    Expr::Input(index) if let Some(id) = keepers.get(index) => {
                        *part = Expr::Slot(*id)
                    }
                    Expr::Input(_) => is_kept = false,
                    _ => {}
                });
                if is_kept {
                    weakened(&guard)
                        .into_iter()
                        .chain([guard])
                        .map(Fact::Holds)
                        .for_each(&mut guess);
                }
            }
        }
    }
    facts
}

/// A loop that goes on while `n < most` leaves `n <= most`.
fn weakened(guard: &Expr) -> Option<Expr> {
    let Expr::Compare(relation, a, b) = guard else {
        return None;
    };
    let relation = match relation {
        Relation::Less => Relation::LessOrEqual,
        Relation::Greater => Relation::GreaterOrEqual,
        _ => return None,
    };
    Some(Expr::Compare(relation, a.clone(), b.clone()))
}

/// The state of which only `facts` are known.
pub fn assuming<'p>(program: &'p Program, facts: &[Fact]) -> State<'p> {
    let mut state = State::any(program);
    for fact in facts {
        if let Fact::Copy(from, to) = fact {
            state.copy(*from, *to);
        }
    }
    for fact in facts {
        if let Fact::Holds(condition) = fact {
            let term = state.term(condition);
            state.require(term);
        }
    }
    state
}

impl Fact {
    pub fn holds(&self, state: &mut State, program: &Program, prover: &Prover) -> bool {
        let term = match self {
            Fact::Holds(condition) => state.term(condition),
            Fact::Copy(from, to) => {
                let [a, b] = [from, to].map(|id| state.term(&Expr::Slot(*id)));
                // Doubles can be equal, as the two zeros are, and not be the same.
                let ty = &program.variables[from.index()].ty;
                if a == b
                    || !matches!(
                        ty,
                        Type::Bool | Type::Int | Type::Uint | Type::String | Type::Bytes
                    )
                {
                    return a == b;
                }
                a.compared(Relation::Equal, &b)
            }
        };
        state.implies(prover, term)
    }
}
