//! The values that messages carry and sessions keep.

mod dynamic;
mod stored;
mod text;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::Time;
use crate::types::Type;

/// Cloning is cheap: collections are shared, and copied on their first write.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Value {
    /// Withheld, unreadable, opaque or no longer needed. A conjunct that needs it is skipped.
    #[default]
    Unknown,
    Bool(bool),
    Int(i64),
    Uint(u64),
    Double(#[serde(with = "stored::double")] f64),
    String(Arc<str>),
    Bytes(Arc<[u8]>),
    Duration(Nanos),
    /// Counted from the Unix epoch.
    Timestamp(Nanos),
    List(Arc<Vec<Value>>),
    Map(#[serde(with = "stored::entries")] Arc<BTreeMap<Key, Value>>),
    /// The fields in the order of the record's type.
    Record(Arc<[Value]>),
    /// When a clock was last reset. The two moments differ if the message was held or sent again.
    Clock {
        earliest: Time,
        latest: Time,
    },
}

/// The values that can index a map.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Key {
    Bool(bool),
    Int(i64),
    Uint(u64),
    String(Arc<str>),
}

/// A signed count of nanoseconds, wide enough for protobuf's years 1 to 9999.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Nanos {
    seconds: i64,
    subsecond: u32,
}

impl Nanos {
    pub const PER_SECOND: i128 = 1_000_000_000;

    pub fn new(nanos: i128) -> Option<Nanos> {
        Some(Nanos {
            seconds: nanos.div_euclid(Self::PER_SECOND).try_into().ok()?,
            subsecond: nanos.rem_euclid(Self::PER_SECOND) as u32,
        })
    }

    pub fn get(self) -> i128 {
        i128::from(self.seconds) * Self::PER_SECOND + i128::from(self.subsecond)
    }
}

impl Value {
    /// A duration, if it lies within protobuf's 10,000 years either way.
    pub fn duration(nanos: i128) -> Option<Value> {
        let fits = (nanos / Nanos::PER_SECOND).abs() <= 315_576_000_000;
        Nanos::new(nanos).filter(|_| fits).map(Value::Duration)
    }

    /// A timestamp, if it lies in the years 1 to 9999.
    pub fn timestamp(nanos: i128) -> Option<Value> {
        let fits = |at: &Nanos| (-62_135_596_800..=253_402_300_799).contains(&at.seconds);
        Nanos::new(nanos).filter(fits).map(Value::Timestamp)
    }

    /// What an absent proto3 field of this type reads as.
    pub fn zero(ty: &Type) -> Value {
        match ty {
            Type::Bool => Value::Bool(false),
            Type::Int => Value::Int(0),
            Type::Uint => Value::Uint(0),
            Type::Double => Value::Double(0.0),
            Type::String => Value::String(Arc::default()),
            Type::Bytes => Value::Bytes(Arc::default()),
            Type::Duration => Value::Duration(Nanos::default()),
            Type::Timestamp => Value::Timestamp(Nanos::default()),
            Type::List(_) => Value::List(Arc::default()),
            Type::Map(..) | Type::Dynamic => Value::Map(Arc::default()),
            Type::Record(record) => {
                Value::Record(record.fields.iter().map(|f| Value::zero(&f.ty)).collect())
            }
            Type::Opaque(_) => Value::Unknown,
        }
    }

    pub fn as_key(&self) -> Option<Key> {
        match self {
            Value::Bool(value) => Some(Key::Bool(*value)),
            Value::Int(value) => Some(Key::Int(*value)),
            Value::Uint(value) => Some(Key::Uint(*value)),
            Value::String(value) => Some(Key::String(value.clone())),
            _ => None,
        }
    }
}

impl From<Key> for Value {
    fn from(key: Key) -> Value {
        match key {
            Key::Bool(value) => Value::Bool(value),
            Key::Int(value) => Value::Int(value),
            Key::Uint(value) => Value::Uint(value),
            Key::String(value) => Value::String(value),
        }
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Value {
        Value::String(text.into())
    }
}

impl From<Vec<Value>> for Value {
    fn from(items: Vec<Value>) -> Value {
        Value::List(Arc::new(items))
    }
}
