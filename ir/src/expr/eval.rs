//! Walks a tree, borrowing what it reads.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use smallvec::SmallVec;

use super::compare::{contains, decide, relate};
use super::work::Work;
use super::{EvalError, Expr, Fold, MISTYPED, Outcome, Scope, arithmetic};
use crate::types::Type;
use crate::value::{Key, Value};

const ABSENT: EvalError = EvalError::Failed("there is no such key or index");

impl Expr {
    pub fn eval(&self, scope: &impl Scope) -> Result<Value, EvalError> {
        Evaluator::new(scope).value(self, None).map(Cow::into_owned)
    }

    /// Evaluates a condition.
    pub fn holds(&self, scope: &impl Scope) -> Result<bool, EvalError> {
        Evaluator::new(scope).truth(self, None)
    }
}

struct Evaluator<'s, S> {
    scope: &'s S,
    work: Work,
}

/// The current items of the enclosing comprehensions, innermost first.
type Items<'a> = Option<&'a Item<'a>>;

struct Item<'a> {
    value: &'a Value,
    outer: Items<'a>,
}

impl<'s, S: Scope> Evaluator<'s, S> {
    fn new(scope: &'s S) -> Self {
        let work = Work::new();
        Evaluator { scope, work }
    }

    #[inline(always)]
    fn leaf<'a>(&'a self, expr: &'a Expr, items: Items<'a>) -> Option<&'a Value> {
        match expr {
            Expr::Const(value) => Some(value),
            Expr::Input(index) => self.scope.input(*index),
            Expr::Slot(slot) => self.scope.slot(*slot),
            Expr::Item(depth) => Some((0..*depth).try_fold(items?, |item, _| item.outer)?.value),
            _ => None,
        }
    }

    /// The value of a leaf, or of a field of one. Most operands are, and this is much the cheapest
    /// way to get them.
    #[inline(always)]
    fn place<'a>(&'a self, expr: &'a Expr, items: Items<'a>) -> Option<&'a Value> {
        let value = match expr {
            Expr::Field(record, index) => match self.leaf(record, items)? {
                Value::Record(fields) => fields.get(*index as usize),
                _ => None,
            },
            _ => self.leaf(expr, items),
        };
        value.filter(|value| !matches!(value, Value::Unknown))
    }

    /// Never gives [`Value::Unknown`] itself, though a collection may hold one.
    #[inline]
    fn value<'a>(&'a self, expr: &'a Expr, items: Items<'a>) -> Outcome<Cow<'a, Value>> {
        match self.place(expr, items) {
            Some(value) => Ok(Cow::Borrowed(value)),
            None => self.derive(expr, items),
        }
    }

    fn derive<'a>(&'a self, expr: &'a Expr, items: Items<'a>) -> Outcome<Cow<'a, Value>> {
        self.work.spend(1)?;
        let value = match expr {
            Expr::Const(_) | Expr::Input(_) | Expr::Slot(_) | Expr::Item(_) => {
                return Err(self
                    .leaf(expr, items)
                    .map_or(ABSENT, |_| EvalError::Unknown));
            }
            Expr::Field(record, index) => part(self.value(record, items)?, |whole| match whole {
                Value::Record(fields) => fields.get(*index as usize).ok_or(MISTYPED),
                _ => Err(MISTYPED),
            })?,
            Expr::Index(collection, key) => {
                let (collection, key) = (self.value(collection, items)?, self.value(key, items)?);
                if let Value::String(text) = &*key {
                    self.work.read_bytes(text.len())?;
                }
                part(collection, |whole| index(whole, &key))?
            }
            Expr::If(condition, yes, no) => {
                let holds = self.truth(condition, items)?;
                self.value(if holds { yes } else { no }, items)?
            }
            _ => Cow::Owned(self.compute(expr, items)?),
        };
        match *value {
            Value::Unknown => Err(EvalError::Unknown),
            _ => Ok(value),
        }
    }

    #[inline]
    fn truth(&self, expr: &Expr, items: Items) -> Outcome<bool> {
        self.work.spend(1)?;
        if let Expr::Compare(relation, left, right) = expr
            && let Some(left) = self.place(left, items)
            && let Some(right) = self.place(right, items)
        {
            return relate(*relation, left, right, &self.work);
        }
        self.test(expr, items)
    }

    fn test(&self, expr: &Expr, items: Items) -> Outcome<bool> {
        match expr {
            Expr::Not(operand) => Ok(!self.truth(operand, items)?),
            Expr::And(all) => decide(false, all.iter().map(|a| self.truth(a, items))),
            Expr::Or(any) => decide(true, any.iter().map(|a| self.truth(a, items))),
            Expr::Compare(relation, left, right) => {
                let (left, right) = (self.value(left, items)?, self.value(right, items)?);
                relate(*relation, &left, &right, &self.work)
            }
            Expr::In(item, collection) => {
                let (item, collection) = (self.value(item, items)?, self.value(collection, items)?);
                contains(&collection, &item, &self.work)
            }
            Expr::Matches(text, pattern) => match &*self.value(text, items)? {
                Value::String(text) => pattern.matches(text, &self.work),
                _ => Err(MISTYPED),
            },
            Expr::Present(document, path) => {
                let document = self.value(document, items)?;
                match follow(&document, path) {
                    Err(EvalError::Failed(_)) => Ok(false),
                    found => Ok(found?.is_some_and(|value| !value.is_null())),
                }
            }
            Expr::Each(fold @ (Fold::All | Fold::Exists | Fold::ExistsOne), range, body) => {
                let holds_of = |value: &Value| {
                    self.truth(
                        body,
                        Some(&Item {
                            value,
                            outer: items,
                        }),
                    )
                };
                match &*self.value(range, items)? {
                    Value::List(list) => quantify(*fold, list.iter().map(holds_of)),
                    other => quantify(*fold, members(other)?.map(|key| holds_of(&key))),
                }
            }
            _ => match *self.value(expr, items)? {
                Value::Bool(value) => Ok(value),
                _ => Err(MISTYPED),
            },
        }
    }

    /// The expressions that make a new value.
    fn compute(&self, expr: &Expr, items: Items) -> Outcome {
        match expr {
            Expr::Now => Value::timestamp(self.scope.now().0.into()).ok_or(MISTYPED),
            Expr::Arithmetic(operator, left, right) => {
                let (left, right) = (self.value(left, items)?, self.value(right, items)?);
                arithmetic::apply(*operator, &left, &right, &self.work)
            }
            Expr::Call(function, arguments) => {
                let values = arguments.iter().map(|argument| self.value(argument, items));
                let values: SmallVec<[_; 3]> = values.collect::<Outcome<_>>()?;
                let values: SmallVec<[&Value; 3]> = values.iter().map(|value| &**value).collect();
                function.call(&values, &self.work)
            }
            Expr::List(parts) => Ok(self.parts(parts, items)?.into()),
            Expr::Record(parts) => Ok(Value::Record(self.parts(parts, items)?.into())),
            Expr::Map(entries) => {
                let mut map = BTreeMap::new();
                for (key, value) in entries {
                    let key = self.value(key, items)?.as_key().ok_or(MISTYPED)?;
                    if map.insert(key, self.stored(value, items)?).is_some() {
                        return Err(EvalError::Failed("a map has the same key twice"));
                    }
                }
                Ok(Value::Map(Arc::new(map)))
            }
            Expr::Each(fold @ (Fold::Map | Fold::Filter), range, body) => {
                let mut results = Vec::new();
                for value in members(&*self.value(range, items)?)? {
                    let (value, outer) = (&*value, items);
                    let item = Item { value, outer };
                    if *fold == Fold::Map {
                        results.push(self.stored(body, Some(&item))?);
                    } else if self.truth(body, Some(&item))? {
                        self.work.build_items(1)?;
                        results.push(value.clone());
                    }
                }
                Ok(results.into())
            }
            Expr::Read(document, path, ty) => self.read(&*self.value(document, items)?, path, ty),
            _ => self.truth(expr, items).map(Value::Bool),
        }
    }

    fn parts(&self, parts: &[Expr], items: Items) -> Outcome<Vec<Value>> {
        parts.iter().map(|part| self.stored(part, items)).collect()
    }

    /// A value for a collection to hold. One that is unknown leaves the rest usable.
    fn stored(&self, expr: &Expr, items: Items) -> Outcome {
        self.work.build_items(1)?;
        match self.value(expr, items) {
            Err(EvalError::Unknown) => Ok(Value::Unknown),
            other => other.map(Cow::into_owned),
        }
    }

    fn read(&self, document: &Value, path: &[Arc<str>], ty: &Type) -> Outcome {
        let Some(found) = follow(document, path)? else {
            return match ty {
                Type::Dynamic => Err(ABSENT),
                _ => Ok(Value::zero(ty)),
            };
        };
        let shared = matches!(ty, Type::List(item) if **item == Type::Dynamic);
        if !shared && *ty != Type::Dynamic {
            self.work.build_copy(found)?;
        }
        found.convert(ty).ok_or(MISTYPED)
    }
}

#[inline]
fn quantify(fold: Fold, mut results: impl Iterator<Item = Outcome<bool>>) -> Outcome<bool> {
    match fold {
        Fold::ExistsOne => {
            Ok(results.try_fold(0, |count, holds| Ok(count + u64::from(holds?)))? == 1)
        }
        _ => decide(fold == Fold::Exists, results),
    }
}

/// A part of `whole`, borrowed if `whole` is.
fn part<'a>(
    whole: Cow<'a, Value>,
    select: impl for<'v> FnOnce(&'v Value) -> Outcome<&'v Value>,
) -> Outcome<Cow<'a, Value>> {
    match whole {
        Cow::Borrowed(whole) => select(whole).map(Cow::Borrowed),
        Cow::Owned(whole) => select(&whole).cloned().map(Cow::Owned),
    }
}

fn index<'v>(collection: &'v Value, key: &Value) -> Outcome<&'v Value> {
    let found = match (collection, key) {
        (Value::List(items), Value::Int(at)) => {
            usize::try_from(*at).ok().and_then(|i| items.get(i))
        }
        (Value::Map(entries), _) => entries.get(&key.as_key().ok_or(MISTYPED)?),
        _ => return Err(MISTYPED),
    };
    found.ok_or(ABSENT)
}

/// A list's items, or a map's keys.
fn members(collection: &Value) -> Outcome<impl Iterator<Item = Cow<'_, Value>>> {
    let (items, keys) = match collection {
        Value::List(items) => (items.as_slice(), Default::default()),
        Value::Map(entries) => ([].as_slice(), entries.keys()),
        _ => return Err(MISTYPED),
    };
    let keys = keys.map(|key| Cow::Owned(key.clone().into()));
    Ok(items.iter().map(Cow::Borrowed).chain(keys))
}

fn follow<'v>(mut value: &'v Value, path: &[Arc<str>]) -> Outcome<Option<&'v Value>> {
    for name in path {
        value = match value {
            Value::Map(members) => match members.get(&Key::String(name.clone())) {
                Some(member) => member,
                None => return Ok(None),
            },
            Value::Unknown => return Err(EvalError::Unknown),
            _ if value.is_blank() => return Ok(None),
            _ => return Err(MISTYPED),
        };
    }
    Ok(Some(value))
}
