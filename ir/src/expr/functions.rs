//! The functions that an expression can call.

use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::sync::Arc;

use chrono::{Datelike, Timelike};
use serde::{Deserialize, Serialize};

use super::compare::{decide, order};
use super::work::Work;
use super::{EvalError, MISTYPED, OVERFLOW, Operator, Outcome, arithmetic, conversions, strings};
use crate::value::{Nanos, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Function {
    Negate,
    /// Of a string, in code points.
    Size,
    /// Whether a value differs from its type's zero: `has` on a record's field.
    IsSet,
    Min,
    Max,
    /// Adds a list's items to a second argument.
    Sum,
    /// A list of what can be map keys, with only the first of equal items.
    Distinct,
    /// A map less one key, which it need not have.
    Without,
    ToBool,
    ToInt,
    ToUint,
    ToDouble,
    ToString,
    ToBytes,
    ToDuration,
    ToTimestamp,
    Contains,
    StartsWith,
    EndsWith,
    LowerAscii,
    UpperAscii,
    Trim,
    Replace,
    Split,
    Join,
    Substring,
    CharAt,
    IndexOf,
    LastIndexOf,
    Get(TimePart),
}

/// A part of a timestamp in UTC, or a whole duration in one unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TimePart {
    FullYear,
    /// From 0.
    Month,
    /// The day of the month, from 1.
    Date,
    /// From 0.
    DayOfMonth,
    /// From 0, which is Sunday.
    DayOfWeek,
    /// From 0.
    DayOfYear,
    Hours,
    Minutes,
    Seconds,
    Milliseconds,
}

impl Function {
    pub(super) fn call(self, arguments: &[&Value], work: &Work) -> Outcome {
        for argument in arguments {
            match argument {
                Value::String(text) => work.read_bytes(text.len())?,
                Value::Bytes(bytes) => work.read_bytes(bytes.len())?,
                _ => {}
            }
        }
        match (self, arguments) {
            (Function::Negate, [value]) => arithmetic::negate(value),
            (Function::Size, [value]) => size(value),
            (Function::IsSet, [value]) => is_set(value).map(Value::Bool),
            (Function::Min | Function::Max, [a, b]) => {
                let ordering = order(a, b, work)?.ok_or(OVERFLOW)?;
                let first = (ordering == Ordering::Less) == (self == Function::Min);
                Ok(Value::clone(if first { a } else { b }))
            }
            (Function::Sum, [Value::List(items), zero]) => {
                work.spend(items.len())?;
                items.iter().try_fold(Value::clone(zero), |total, item| {
                    arithmetic::apply(Operator::Add, &total, item, work)
                })
            }
            (Function::Distinct, [Value::List(items)]) => distinct(items, work),
            (Function::Without, [Value::Map(entries), key]) => {
                work.build_items(entries.len())?;
                let mut rest = entries.clone();
                Arc::make_mut(&mut rest).remove(&key.as_key().ok_or(MISTYPED)?);
                Ok(Value::Map(rest))
            }
            (Function::ToBool, [value]) => conversions::to_bool(value),
            (Function::ToInt, [value]) => conversions::to_int(value),
            (Function::ToUint, [value]) => conversions::to_uint(value),
            (Function::ToDouble, [value]) => conversions::to_double(value),
            (Function::ToString, [value]) => conversions::to_string(value, work),
            (Function::ToBytes, [value]) => conversions::to_bytes(value, work),
            (Function::ToDuration, [value]) => conversions::to_duration(value),
            (Function::ToTimestamp, [value]) => conversions::to_timestamp(value),
            (Function::Get(part), [value]) => part.of(value).map(Value::Int).ok_or(MISTYPED),
            (Function::Join, [Value::List(items)]) => strings::join(items, "", work),
            (Function::Join, [Value::List(items), Value::String(separator)]) => {
                strings::join(items, separator, work)
            }
            (_, [Value::String(text), rest @ ..]) => strings::call(self, text, rest, work),
            _ => Err(MISTYPED),
        }
    }
}

fn size(value: &Value) -> Outcome {
    let size = match value {
        Value::String(text) => text.chars().count(),
        Value::Bytes(bytes) => bytes.len(),
        Value::List(items) => items.len(),
        Value::Map(entries) => entries.len(),
        _ => return Err(MISTYPED),
    };
    Ok(Value::Int(size as i64))
}

fn distinct(items: &[Value], work: &Work) -> Outcome {
    work.build_items(items.len())?;
    let (mut seen, mut firsts) = (BTreeSet::new(), Vec::new());
    for item in items {
        match item {
            Value::Unknown => return Err(EvalError::Unknown),
            Value::String(text) => work.read_bytes(text.len())?,
            _ => {}
        }
        if seen.insert(item.as_key().ok_or(MISTYPED)?) {
            firsts.push(item.clone());
        }
    }
    Ok(Value::List(firsts.into()))
}

fn is_set(value: &Value) -> Outcome<bool> {
    Ok(match value {
        Value::Unknown => return Err(EvalError::Unknown),
        Value::Bool(value) => *value,
        Value::Int(value) => *value != 0,
        Value::Uint(value) => *value != 0,
        Value::Double(value) => value.to_bits() != 0,
        Value::String(text) => !text.is_empty(),
        Value::Bytes(bytes) => !bytes.is_empty(),
        Value::Duration(nanos) | Value::Timestamp(nanos) => nanos.get() != 0,
        Value::List(items) => !items.is_empty(),
        Value::Map(entries) => !entries.is_empty(),
        Value::Record(fields) => decide(true, fields.iter().map(is_set))?,
        Value::Clock { .. } => return Err(MISTYPED),
    })
}

impl TimePart {
    fn of(self, value: &Value) -> Option<i64> {
        match value {
            Value::Timestamp(at) => self.of_timestamp(*at),
            Value::Duration(span) => {
                let unit = match self {
                    TimePart::Hours => 3_600 * Nanos::PER_SECOND,
                    TimePart::Minutes => 60 * Nanos::PER_SECOND,
                    TimePart::Seconds => Nanos::PER_SECOND,
                    TimePart::Milliseconds => 1_000_000,
                    _ => return None,
                };
                (span.get() / unit).try_into().ok()
            }
            _ => None,
        }
    }

    fn of_timestamp(self, at: Nanos) -> Option<i64> {
        let date = at.date()?;
        Some(i64::from(match self {
            TimePart::FullYear => date.year().try_into().ok()?,
            TimePart::Month => date.month0(),
            TimePart::Date => date.day(),
            TimePart::DayOfMonth => date.day0(),
            TimePart::DayOfWeek => date.weekday().num_days_from_sunday(),
            TimePart::DayOfYear => date.ordinal0(),
            TimePart::Hours => date.hour(),
            TimePart::Minutes => date.minute(),
            TimePart::Seconds => date.second(),
            TimePart::Milliseconds => date.timestamp_subsec_millis(),
        }))
    }
}
