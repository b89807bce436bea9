//! Lists, maps and records that are written out.

use sessc_ir::expr::Expr;
use sessc_ir::types::Type;
use sessc_ir::value::Value;

use super::operators::is_empty_collection;
use super::paths::field_index;
use super::{Checked, Checker, list_of};
use crate::diagnostic::Diagnostic;
use crate::expr::Expression;
use crate::expr::codes::{MISMATCH, UNKNOWN_FIELD, UNKNOWN_NAME};
use crate::source::Span;
use crate::syntax::tree::Name;

pub(super) fn type_of(literal: &Value) -> Type {
    match literal {
        Value::Bool(_) => Type::Bool,
        Value::Int(_) => Type::Int,
        Value::Uint(_) => Type::Uint,
        Value::Double(_) => Type::Double,
        Value::String(_) => Type::String,
        Value::Bytes(_) => Type::Bytes,
        Value::Duration(_) => Type::Duration,
        Value::Timestamp(_) => Type::Timestamp,
        _ => Type::Dynamic,
    }
}

impl Checker<'_> {
    /// Checks expressions that must share a type: the hinted one if they fit it, else their own.
    fn alike(
        &mut self,
        parts: &[&Expression],
        hint: Option<&Type>,
        span: Span,
    ) -> Checked<(Vec<Expr>, Type)> {
        let mut terms = Vec::new();
        for part in parts {
            let is_open = hint.is_none() && is_empty_collection(part);
            terms.push(if is_open {
                None
            } else {
                Some(self.infer(part, hint)?)
            });
        }
        // A dynamic value and a whole constant both adapt, so any other part has the first say.
        let rank = |ty: &&Type| match ty {
            Type::Dynamic => 2,
            Type::Int => 1,
            _ => 0,
        };
        let adapts = |ty: &&Type| {
            let fits = |own: &Type| own == *ty || rank(&own) > 0 && rank(&own) > rank(ty);
            let mut terms = terms.iter().flatten();
            terms.all(|t| fits(&t.ty) && (t.ty != Type::Int || super::is_number(ty)))
        };
        let own = terms.iter().flatten().map(|term| &term.ty).min_by_key(rank);
        let Some(ty) = hint.filter(adapts).or(own).cloned() else {
            let message = "nothing says what this empty collection holds";
            return Err(Diagnostic::new(MISMATCH, span, message));
        };
        let mut exprs = Vec::new();
        for (part, term) in parts.iter().zip(terms) {
            exprs.push(match term {
                Some(term) => term.into_type(&ty)?.expr,
                None => self.expect(part, &ty)?.expr,
            });
        }
        Ok((exprs, ty))
    }

    pub(super) fn list(
        &mut self,
        items: &[Expression],
        hint: Option<&Type>,
        span: Span,
    ) -> Checked<(Expr, Type)> {
        let hint = match hint {
            Some(Type::List(item)) => Some(&**item),
            _ => None,
        };
        let (items, ty) = self.alike(&Vec::from_iter(items), hint, span)?;
        Ok((Expr::List(items), list_of(ty)))
    }

    pub(super) fn map(
        &mut self,
        entries: &[(Expression, Expression)],
        hint: Option<&Type>,
        span: Span,
    ) -> Checked<(Expr, Type)> {
        let (key_hint, item_hint) = match hint {
            Some(Type::Map(key, item)) => (Some(&**key), Some(&**item)),
            _ => (None, None),
        };
        let (keys, items): (Vec<_>, Vec<_>) = entries.iter().map(|(k, v)| (k, v)).unzip();
        let (keys, key) = self.alike(&keys, key_hint, span)?;
        let (items, item) = self.alike(&items, item_hint, span)?;
        if !matches!(key, Type::Bool | Type::Int | Type::Uint | Type::String) {
            let message = format!("a key is a `bool`, `int`, `uint` or `string`, not `{key}`");
            return Err(Diagnostic::new(MISMATCH, span, message));
        }
        let entries = keys.into_iter().zip(items).collect();
        Ok((Expr::Map(entries), Type::Map(key.into(), item.into())))
    }

    pub(super) fn record(
        &mut self,
        name: &Name,
        given: &[(Name, Expression)],
    ) -> Checked<(Expr, Type)> {
        let Some(record) = self.environment.record(name) else {
            let message = format!("there is no record type called `{name}`");
            return Err(Diagnostic::new(UNKNOWN_NAME, name.span, message));
        };
        let mut values = vec![None; record.fields.len()];
        for (field, value) in given {
            let index = field_index(&record, field)?;
            let value = self.expect(value, &record.fields[index].ty)?;
            if values[index].replace(value.expr).is_some() {
                let message = format!("`{field}` is given twice");
                return Err(Diagnostic::new(UNKNOWN_FIELD, field.span, message));
            }
        }
        let fields = (values.into_iter().zip(&record.fields))
            .map(|(value, field)| value.unwrap_or_else(|| Expr::Const(Value::zero(&field.ty))));
        Ok((Expr::Record(fields.collect()), Type::Record(record)))
    }
}
