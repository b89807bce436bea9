//! `int(x)`, `string(x)` and the other explicit conversions.

use super::work::Work;
use super::{EvalError, MISTYPED, OVERFLOW, Outcome};
use crate::types::Type;
use crate::value::{Nanos, Value};

const UNREADABLE: EvalError = EvalError::Failed("text cannot be converted");

pub(super) fn to_bool(value: &Value) -> Outcome {
    match value {
        Value::Bool(_) => Ok(value.clone()),
        Value::String(text) => match &**text {
            "true" | "True" | "TRUE" | "t" | "1" => Ok(Value::Bool(true)),
            "false" | "False" | "FALSE" | "f" | "0" => Ok(Value::Bool(false)),
            _ => Err(UNREADABLE),
        },
        _ => Err(MISTYPED),
    }
}

fn to_whole(value: &Value) -> Outcome<i128> {
    match value {
        Value::Int(value) => Ok((*value).into()),
        Value::Uint(value) => Ok((*value).into()),
        // As in CEL, the double at the very bottom of `int`'s range counts as outside it.
        Value::Double(value) if *value > i64::MIN as f64 => Ok(*value as i128),
        Value::Double(_) => Err(OVERFLOW),
        Value::String(text) => text.parse().map_err(|_| UNREADABLE),
        Value::Timestamp(at) => Ok(at.get().div_euclid(Nanos::PER_SECOND)),
        _ => Err(MISTYPED),
    }
}

pub(super) fn to_int(value: &Value) -> Outcome {
    let whole = to_whole(value)?.try_into();
    whole.map(Value::Int).map_err(|_| OVERFLOW)
}

pub(super) fn to_uint(value: &Value) -> Outcome {
    if matches!(value, Value::Double(value) if *value < 0.0) {
        return Err(OVERFLOW);
    }
    let whole = to_whole(value)?.try_into();
    whole.map(Value::Uint).map_err(|_| OVERFLOW)
}

pub(super) fn to_double(value: &Value) -> Outcome {
    match value {
        Value::String(text) => Value::from_text(text, &Type::Double).ok_or(UNREADABLE),
        _ => value.number_as(&Type::Double).ok_or(MISTYPED),
    }
}

pub(super) fn to_string(value: &Value, work: &Work) -> Outcome {
    let text = match value {
        Value::String(_) => return Ok(value.clone()),
        Value::Bytes(bytes) => String::from_utf8(bytes.to_vec()).map_err(|_| UNREADABLE)?,
        _ => value.to_text().ok_or(MISTYPED)?,
    };
    work.build_bytes(text.len())?;
    Ok(Value::String(text.into()))
}

pub(super) fn to_bytes(value: &Value, work: &Work) -> Outcome {
    match value {
        Value::Bytes(_) => Ok(value.clone()),
        Value::String(text) => {
            work.build_bytes(text.len())?;
            Ok(Value::Bytes(text.as_bytes().into()))
        }
        _ => Err(MISTYPED),
    }
}

pub(super) fn to_duration(value: &Value) -> Outcome {
    match value {
        Value::Duration(_) => Ok(value.clone()),
        Value::String(text) => Value::from_text(text, &Type::Duration).ok_or(UNREADABLE),
        _ => Err(MISTYPED),
    }
}

pub(super) fn to_timestamp(value: &Value) -> Outcome {
    match value {
        Value::Timestamp(_) => Ok(value.clone()),
        Value::String(text) => Value::from_text(text, &Type::Timestamp).ok_or(UNREADABLE),
        Value::Int(seconds) => {
            Value::timestamp(i128::from(*seconds) * Nanos::PER_SECOND).ok_or(OVERFLOW)
        }
        _ => Err(MISTYPED),
    }
}
