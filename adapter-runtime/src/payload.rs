//! Native values, to and from the monitor's.

use std::collections::BTreeMap;
use std::sync::Arc;

use chrono::{DateTime, TimeDelta, Utc};
use serde_json::Value as Json;
use sessc_ir::json::{self, Origin, Secrets};
use sessc_ir::types::Type;
use sessc_ir::value::{Nanos, Value};

/// A type that a message can carry.
pub trait Payload: Default {
    /// A value that is out of the protocol's range gives one that the monitor refuses.
    fn into_value(self) -> Value;

    /// None if the value has another type, which the monitor has ruled out.
    fn from_value(value: &Value) -> Option<Self>;
}

/// Reads the fields of a record in their order.
pub struct Fields<'a>(std::slice::Iter<'a, Value>);

impl<'a> Fields<'a> {
    pub fn of(record: &'a Value) -> Option<Fields<'a>> {
        match record {
            Value::Record(values) => Some(Fields(values.iter())),
            _ => None,
        }
    }

    pub fn read<T: Payload>(&mut self) -> Option<T> {
        T::from_value(self.0.next()?)
    }
}

/// Implements [`Payload`] for a struct, and a `Debug` that hides the fields marked `secret`.
#[macro_export]
macro_rules! record {
    ($name:ident { $($field:ident $(: $secret:ident)?),* }) => {
        impl $crate::Payload for $name {
            fn into_value(self) -> $crate::Value {
                $crate::Value::Record([$($crate::Payload::into_value(self.$field)),*].into())
            }

            fn from_value(value: &$crate::Value) -> Option<Self> {
                let _fields = &mut $crate::Fields::of(value)?;
                Some(Self { $($field: _fields.read()?),* })
            }
        }

        impl ::std::fmt::Debug for $name {
            fn fmt(&self, f: &mut ::std::fmt::Formatter<'_>) -> ::std::fmt::Result {
                f.debug_struct(stringify!($name))
                    $(.field(stringify!($field), $crate::record!(@show self.$field $(, $secret)?)))*
                    .finish()
            }
        }
    };
    (@show $value:expr) => { &$value };
    (@show $value:expr, secret) => { &format_args!("<secret>") };
}

macro_rules! scalars {
    ($($native:ty: $variant:ident, $read:expr;)*) => {$(
        impl Payload for $native {
            fn into_value(self) -> Value {
                Value::$variant(self.into())
            }

            fn from_value(value: &Value) -> Option<Self> {
                match value {
                    Value::$variant(value) => Some($read(value)),
                    _ => None,
                }
            }
        }
    )*};
}

scalars! {
    bool: Bool, Clone::clone;
    i64: Int, Clone::clone;
    u64: Uint, Clone::clone;
    f64: Double, Clone::clone;
    String: String, str::to_owned;
    Vec<u8>: Bytes, <[u8]>::to_vec;
}

fn nanos(seconds: i64, subsecond: impl Into<i128>) -> i128 {
    i128::from(seconds) * Nanos::PER_SECOND + subsecond.into()
}

fn split(nanos: Nanos) -> Option<(i64, u32)> {
    let seconds = nanos.get().div_euclid(Nanos::PER_SECOND);
    let subsecond = nanos.get().rem_euclid(Nanos::PER_SECOND);
    Some((seconds.try_into().ok()?, subsecond.try_into().ok()?))
}

impl Payload for TimeDelta {
    fn into_value(self) -> Value {
        Value::duration(nanos(self.num_seconds(), self.subsec_nanos())).unwrap_or_default()
    }

    fn from_value(value: &Value) -> Option<Self> {
        let Value::Duration(length) = value else {
            return None;
        };
        split(*length).and_then(|(seconds, subsecond)| TimeDelta::new(seconds, subsecond))
    }
}

impl Payload for DateTime<Utc> {
    fn into_value(self) -> Value {
        Value::timestamp(nanos(self.timestamp(), self.timestamp_subsec_nanos())).unwrap_or_default()
    }

    fn from_value(value: &Value) -> Option<Self> {
        let Value::Timestamp(moment) = value else {
            return None;
        };
        split(*moment).and_then(|(seconds, subsecond)| DateTime::from_timestamp(seconds, subsecond))
    }
}

impl<T: Payload> Payload for Vec<T> {
    fn into_value(self) -> Value {
        Value::from(Vec::from_iter(self.into_iter().map(T::into_value)))
    }

    fn from_value(value: &Value) -> Option<Self> {
        match value {
            Value::List(items) => items.iter().map(T::from_value).collect(),
            _ => None,
        }
    }
}

impl<K: Payload + Ord, T: Payload> Payload for BTreeMap<K, T> {
    fn into_value(self) -> Value {
        let entry = |(key, item): (K, T)| Some((key.into_value().as_key()?, item.into_value()));
        Value::Map(Arc::new(self.into_iter().filter_map(entry).collect()))
    }

    fn from_value(value: &Value) -> Option<Self> {
        let Value::Map(entries) = value else {
            return None;
        };
        (entries.iter())
            .map(|(key, item)| K::from_value(&key.clone().into()).zip(T::from_value(item)))
            .collect()
    }
}

/// For a type that the protocol knows only by name.
impl Payload for Json {
    fn into_value(self) -> Value {
        json::read(&self, &Type::Dynamic, Origin::Body).unwrap_or_default()
    }

    fn from_value(value: &Value) -> Option<Self> {
        Some(json::write(value, &Type::Dynamic, Secrets::Reveal))
    }
}
