//! The contents of maps and lists, which the prover cannot see.
//!
//! Each key that a step looks up gets symbols: whether it is there, and its value. An `all` that is
//! assumed is applied to those keys, and one that is to be proved is asked of one more.

use std::collections::HashMap;

use sessc_ir::expr::{Expr, Fold, Function, Operator, Relation};
use sessc_ir::types::Type;
use sessc_ir::value::Value;

use crate::solver::Problem;

/// Past these, a key is left open.
const MOST_LOOKUPS: usize = 24;

#[derive(Clone, Default)]
pub struct Entries {
    /// By symbol.
    collections: HashMap<u32, (Type, Origin)>,
    lookups: Vec<Lookup>,
    /// A collection, and what holds of each of its items or keys.
    rules: Vec<(Expr, Expr)>,
}

#[derive(Clone)]
pub enum Origin {
    Given,
    /// A map, and the key and the value that were put into it.
    Stored(Expr, Expr, Expr),
    Computed(Expr),
}

#[derive(Clone)]
struct Lookup {
    collection: Expr,
    key: Expr,
    is_there: Expr,
    /// For a map.
    value: Option<Expr>,
}

/// Whether its values are the same exactly if they are equal. Doubles are not.
fn is_plain(ty: &Type) -> bool {
    match ty {
        Type::Record(record) => record.fields.iter().all(|field| is_plain(&field.ty)),
        _ => matches!(ty, Type::Bool | Type::Int | Type::Uint | Type::String),
    }
}

fn member_type(ty: &Type) -> Option<&Type> {
    match ty {
        Type::List(member) | Type::Map(member, _) => Some(&**member).filter(|it| is_plain(it)),
        _ => None,
    }
}

/// Whether it has a value, and always the same.
fn is_fixed(key: &Expr) -> bool {
    match key {
        Expr::Field(record, _) => is_fixed(record),
        _ => matches!(key, Expr::Input(_) | Expr::Const(_)),
    }
}

fn equal(a: &Expr, b: &Expr) -> Expr {
    Expr::Compare(Relation::Equal, a.clone().into(), b.clone().into())
}

fn implies(a: Expr, b: Expr) -> Expr {
    Expr::Or(vec![Expr::Not(a.into()), b])
}

fn choose(test: Expr, yes: Expr, no: Expr) -> Expr {
    Expr::If(test.into(), yes.into(), no.into())
}

fn number(n: i64) -> Expr {
    Expr::Const(Value::Int(n))
}

fn failure() -> Expr {
    Expr::Arithmetic(Operator::Divide, number(1).into(), number(0).into())
}

fn size(collection: &Expr) -> Expr {
    match collection {
        Expr::Arithmetic(Operator::Add, a, b) => {
            Expr::Arithmetic(Operator::Add, size(a).into(), size(b).into())
        }
        _ => Expr::Call(Function::Size, vec![collection.clone()]),
    }
}

/// The body of a comprehension for one item, unless there is another comprehension in it.
fn applied(body: &Expr, item: &Expr) -> Option<Expr> {
    let (mut body, mut is_flat) = (body.clone(), true);
    body.rewrite(&mut |part| match part {
        Expr::Each(..) => is_flat = false,
        Expr::Item(_) => *part = item.clone(),
        _ => {}
    });
    is_flat.then_some(body)
}

impl Entries {
    pub fn can_follow(ty: &Type) -> bool {
        member_type(ty).is_some()
    }

    /// A new symbol of any type. Only a collection can have an origin.
    pub fn symbol(&mut self, problem: &mut Problem, ty: &Type, origin: Origin) -> Expr {
        let symbol = problem.unbounded_symbol(ty);
        let at_most = |whole| Expr::Compare(Relation::LessOrEqual, size(&symbol).into(), whole);
        let sized = match &origin {
            Origin::Given | Origin::Stored(..) => None,
            Origin::Computed(Expr::Each(_, whole, _)) => Some(at_most(size(whole).into())),
            Origin::Computed(Expr::Call(Function::Without, operands)) => {
                operands.first().map(|map| at_most(size(map).into()))
            }
            Origin::Computed(value) => Some(equal(&size(&symbol), &size(value))),
        };
        sized.into_iter().for_each(|it| problem.require(it));
        if let (Expr::Input(index), true) = (&symbol, Entries::can_follow(ty)) {
            self.collections.insert(*index, (ty.clone(), origin));
        }
        symbol
    }

    fn known(&self, collection: &Expr) -> Option<(Type, Origin)> {
        match collection {
            Expr::Input(index) => self.collections.get(index).cloned(),
            _ => None,
        }
    }

    fn look_up(&mut self, problem: &mut Problem, collection: &Expr, key: &Expr) -> Option<Lookup> {
        let (ty, _) = self.known(collection)?;
        let others = (self.lookups.iter()).filter(|it| it.collection == *collection);
        if let Some(same) = others.clone().find(|it| it.key == *key) {
            return Some(same.clone());
        }
        (self.lookups.len() < MOST_LOOKUPS).then_some(())?;
        let value_type = match &ty {
            Type::Map(_, value) => Some(&**value),
            _ => None,
        };
        let lookup = Lookup {
            collection: collection.clone(),
            key: key.clone(),
            is_there: problem.unbounded_symbol(&Type::Bool),
            value: value_type.map(|ty| problem.unbounded_symbol(ty)),
        };
        for other in others {
            let values = (lookup.value.iter().zip(&other.value))
                .filter(|_| value_type.is_some_and(is_plain));
            let pairs = values.chain([(&lookup.is_there, &other.is_there)]);
            let alike = Expr::And(pairs.map(|(a, b)| equal(a, b)).collect());
            problem.require(implies(equal(key, &other.key), alike));
        }
        self.lookups.push(lookup.clone());
        Some(lookup)
    }

    /// `key in collection`, for a collection that is sure to evaluate.
    fn has(&mut self, problem: &mut Problem, collection: &Expr, key: &Expr) -> Expr {
        let found = match (self.known(collection), collection) {
            (Some((_, Origin::Given)), _) => {
                self.look_up(problem, collection, key).map(|it| it.is_there)
            }
            (Some((_, Origin::Stored(map, stored, _))), _) => {
                let before = self.has(problem, &map, key);
                Some(Expr::Or(vec![equal(key, &stored), before]))
            }
            (Some((_, Origin::Computed(value))), _) => Some(self.has(problem, &value, key)),
            (_, Expr::Arithmetic(Operator::Add, a, b)) => {
                Some(Expr::Or([a, b].map(|it| self.has(problem, it, key)).into()))
            }
            (_, Expr::Call(Function::Without, operands)) if let [map, gone] = &operands[..] => {
                let stays = Expr::Not(equal(key, gone).into());
                Some(Expr::And(vec![self.has(problem, map, key), stays]))
            }
            (_, Expr::Each(Fold::Filter, whole, body)) => applied(body, key).map(|test| {
                Expr::And(vec![
                    self.has(problem, whole, key),
                    self.lower(problem, test),
                ])
            }),
            _ => None,
        };
        found.unwrap_or_else(|| Expr::In(key.clone().into(), collection.clone().into()))
    }

    /// `map[key]`, for a map that is sure to evaluate.
    fn at(&mut self, problem: &mut Problem, map: &Expr, key: &Expr) -> Expr {
        let found = match (self.known(map), map) {
            (Some((Type::List(_), _)), _) => None,
            (Some((_, Origin::Given)), _) => (self.look_up(problem, map, key))
                .and_then(|it| Some(choose(it.is_there, it.value?, failure()))),
            (Some((_, Origin::Stored(map, stored, value))), _) => {
                let before = self.at(problem, &map, key);
                Some(choose(equal(key, &stored), value, before))
            }
            (Some((_, Origin::Computed(value))), _) => Some(self.at(problem, &value, key)),
            (_, Expr::Call(Function::Without, operands)) if let [map, gone] = &operands[..] => {
                let before = self.at(problem, map, key);
                Some(choose(equal(key, gone), failure(), before))
            }
            _ => None,
        };
        found.unwrap_or_else(|| Expr::Index(map.clone().into(), key.clone().into()))
    }

    /// The same expression, with symbols for what it looks up.
    pub fn lower(&mut self, problem: &mut Problem, mut expr: Expr) -> Expr {
        expr.rewrite(&mut |part| match &*part {
            Expr::In(key, whole) if is_fixed(key) && self.known(whole).is_some() => {
                *part = self.has(problem, whole, key);
            }
            Expr::Index(map, key) if is_fixed(key) && self.known(map).is_some() => {
                *part = self.at(problem, map, key);
            }
            Expr::Call(Function::Size, operands)
                if let [map] = &operands[..]
                    && let Some((_, Origin::Stored(before, key, _))) = self.known(map) =>
            {
                let more = choose(self.has(problem, &before, &key), number(0), number(1));
                *part = Expr::Arithmetic(Operator::Add, size(&before).into(), more.into());
            }
            _ => {}
        });
        expr
    }

    pub fn require(&mut self, problem: &mut Problem, condition: Expr) {
        match condition {
            Expr::And(parts) => (parts.into_iter()).for_each(|it| self.require(problem, it)),
            condition => {
                if let Expr::Each(Fold::All, whole, body) = &condition {
                    self.rules.push((Expr::clone(whole), Expr::clone(body)));
                }
                let condition = self.lower(problem, condition);
                problem.require(condition);
            }
        }
    }

    /// With a new symbol for the item of each `all` among its conjuncts.
    fn of_any_item(&mut self, problem: &mut Problem, goal: Expr) -> Expr {
        let single = match &goal {
            Expr::And(parts) => {
                let parts = parts.iter().map(|it| self.of_any_item(problem, it.clone()));
                Some(Expr::And(parts.collect()))
            }
            Expr::Each(Fold::All, whole, body) => self.known(whole).and_then(|(ty, _)| {
                let item = problem.unbounded_symbol(member_type(&ty)?);
                let holds = applied(body, &item)?;
                Some(implies(Expr::In(item.into(), whole.clone()), holds))
            }),
            _ => None,
        };
        single.unwrap_or(goal)
    }

    /// Requires that `goal` is not true. It must be the last requirement.
    pub fn forbid(&mut self, problem: &mut Problem, goal: Expr) {
        let goal = self.of_any_item(problem, goal);
        let goal = self.lower(problem, goal);
        problem.forbid(Vec::new(), |_| goal);
        // Applying a rule can look up more.
        let (rules, mut done) = (std::mem::take(&mut self.rules), 0);
        while let Some(lookup) = self.lookups.get(done).cloned() {
            let own = rules.iter().filter(|(it, _)| *it == lookup.collection);
            for holds in own.filter_map(|(_, body)| applied(body, &lookup.key)) {
                let holds = self.lower(problem, holds);
                problem.require(implies(lookup.is_there.clone(), holds));
            }
            done += 1;
        }
    }
}
