//! Values of [`Type::Dynamic`]: maps with string keys, lists, scalars and null.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Key, Value};
use crate::types::{Field, Type};

impl Value {
    /// JSON's `null`. A document holds no records, so the empty one is free to stand for it.
    pub fn null() -> Value {
        Value::Record(Arc::default())
    }

    pub(crate) fn is_null(&self) -> bool {
        matches!(self, Value::Record(fields) if fields.is_empty())
    }

    /// Gives part of a document a type. XML and forms have only text and cannot mark a list, so
    /// text converts to any scalar, and a lone item to a list of one. Null converts to nothing.
    pub fn convert(&self, ty: &Type) -> Option<Value> {
        match (self, ty) {
            (Value::Unknown, _) | (_, Type::Opaque(_)) => Some(Value::Unknown),
            (_, Type::Dynamic)
            | (Value::Bool(_), Type::Bool)
            | (Value::String(_), Type::String)
            | (Value::Bytes(_), Type::Bytes) => Some(self.clone()),
            (Value::Record(_), _) => None,
            (Value::List(_), Type::List(item)) if **item == Type::Dynamic => Some(self.clone()),
            (Value::List(items), Type::List(item)) => {
                let items = items.iter().map(|value| value.convert(item));
                items.collect::<Option<Vec<_>>>().map(Value::from)
            }
            (_, Type::List(item)) => Some(vec![self.convert(item)?].into()),
            (Value::Map(members), Type::Map(key, item)) => {
                let entries = members.iter().map(|(name, value)| {
                    let key = Value::from(name.clone()).convert(key)?.as_key()?;
                    Some((key, value.convert(item)?))
                });
                let entries: BTreeMap<_, _> = entries.collect::<Option<_>>()?;
                (entries.len() == members.len()).then(|| Value::Map(Arc::new(entries)))
            }
            (Value::Map(members), Type::Record(record)) => {
                let fields = record.fields.iter().map(|field| member(members, field));
                fields.collect::<Option<_>>().map(Value::Record)
            }
            (_, Type::Map(..) | Type::Record(_)) => self.is_blank().then(|| Value::zero(ty)),
            (Value::String(text), _) => Value::from_text(text.trim(), ty),
            _ => self.number_as(ty),
        }
    }

    /// Whether this is an XML element with no children, which reads as blank text.
    pub(crate) fn is_blank(&self) -> bool {
        matches!(self, Value::String(text) if text.trim().is_empty())
    }
}

fn member(members: &BTreeMap<Key, Value>, field: &Field) -> Option<Value> {
    let get = |name: &str| members.get(&Key::String(name.into()));
    let alias = field.json_name();
    match (
        get(&field.name),
        get(&alias).filter(|_| alias != field.name),
    ) {
        (None, None) => Some(Value::zero(&field.ty)),
        (Some(value), None) | (None, Some(value)) => value.convert(&field.ty),
        (Some(_), Some(_)) => None,
    }
}
