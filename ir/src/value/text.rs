//! Scalars as text, spelt as proto3 JSON spells them inside a string.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD, URL_SAFE_NO_PAD};
use chrono::{DateTime, SecondsFormat, Utc};

use super::{Nanos, Value};
use crate::types::Type;

impl Value {
    /// Reads a scalar. Bytes are base64, and a timestamp is RFC 3339.
    pub fn from_text(text: &str, ty: &Type) -> Option<Value> {
        match ty {
            Type::Bool => text.parse().ok().map(Value::Bool),
            Type::Int => whole(text)?.try_into().ok().map(Value::Int),
            Type::Uint => whole(text)?.try_into().ok().map(Value::Uint),
            Type::Double => text.parse().ok().map(Value::Double),
            Type::String | Type::Dynamic => Some(text.into()),
            Type::Bytes => {
                let bare = text.trim_end_matches('=');
                let bytes =
                    (STANDARD_NO_PAD.decode(bare)).or_else(|_| URL_SAFE_NO_PAD.decode(bare));
                Some(Value::Bytes(bytes.ok()?.into()))
            }
            Type::Duration => Value::duration(duration(text)?),
            Type::Timestamp => {
                let at = DateTime::parse_from_rfc3339(text).ok()?;
                let seconds = i128::from(at.timestamp()) * Nanos::PER_SECOND;
                Value::timestamp(seconds + i128::from(at.timestamp_subsec_nanos()))
            }
            Type::Opaque(_) => Some(Value::Unknown),
            Type::List(_) | Type::Map(..) | Type::Record(_) => None,
        }
    }

    /// Writes a scalar so that [`Value::from_text`] reads it back.
    pub fn to_text(&self) -> Option<String> {
        Some(match self {
            Value::Bool(value) => value.to_string(),
            Value::Int(value) => value.to_string(),
            Value::Uint(value) => value.to_string(),
            Value::Double(value) => value.to_string().replace("inf", "Infinity"),
            Value::String(value) => value.to_string(),
            Value::Bytes(value) => STANDARD.encode(value),
            Value::Duration(nanos) => {
                let sign = if nanos.get() < 0 { "-" } else { "" };
                let size = nanos.get().abs();
                let (seconds, part) = (size / Nanos::PER_SECOND, size % Nanos::PER_SECOND);
                let digits = format!("{seconds}.{part:09}");
                let digits = digits.trim_end_matches('0').trim_end_matches('.');
                format!("{sign}{digits}s")
            }
            Value::Timestamp(at) => at.date()?.to_rfc3339_opts(SecondsFormat::AutoSi, true),
            _ => return None,
        })
    }

    /// A number in another numeric type, provided that no integer is rounded or cut.
    pub(crate) fn number_as(&self, ty: &Type) -> Option<Value> {
        let whole = match (self, ty) {
            (Value::Double(_), Type::Double) => return Some(self.clone()),
            (Value::Double(value), _) => exact(*value)?,
            (Value::Int(value), _) => i128::from(*value),
            (Value::Uint(value), _) => i128::from(*value),
            _ => return None,
        };
        match ty {
            Type::Int => whole.try_into().ok().map(Value::Int),
            Type::Uint => whole.try_into().ok().map(Value::Uint),
            Type::Double => Some(Value::Double(whole as f64)),
            _ => None,
        }
    }
}

impl Nanos {
    pub(crate) fn date(self) -> Option<DateTime<Utc>> {
        DateTime::from_timestamp(self.seconds, self.subsecond)
    }
}

/// From 2^53 up, a double may be a rounded integer.
fn exact(value: f64) -> Option<i128> {
    (value.fract() == 0.0 && value.abs() < 9_007_199_254_740_992.0).then_some(value as i128)
}

fn whole(text: &str) -> Option<i128> {
    text.parse().ok().or_else(|| exact(text.parse().ok()?))
}

/// Reads `1.5s`, `-20ms` or `1h30m` as nanoseconds.
fn duration(text: &str) -> Option<i128> {
    let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
    let (sign, mut rest) = match text.strip_prefix('-') {
        Some(rest) => (-1, rest),
        None => (1, text.strip_prefix('+').unwrap_or(text)),
    };
    if rest == "0" {
        return Some(0);
    }
    let mut total: i128 = 0;
    loop {
        let (number, after) = rest.split_at(rest.find(|c| !is_numeric(c))?);
        let (unit, after) = after.split_at(after.find(is_numeric).unwrap_or(after.len()));
        let unit = match unit {
            "ns" => 1,
            "us" | "µs" => 1_000,
            "ms" => 1_000_000,
            "s" => Nanos::PER_SECOND,
            "m" => 60 * Nanos::PER_SECOND,
            "h" => 3_600 * Nanos::PER_SECOND,
            "d" => 86_400 * Nanos::PER_SECOND,
            _ => return None,
        };
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let digits: i128 = [whole, fraction].concat().parse().ok()?;
        let scale = 10_i128.checked_pow(fraction.len().try_into().ok()?)?;
        total = total.checked_add(digits.checked_mul(unit)? / scale)?;
        if after.is_empty() {
            return Some(sign * total);
        }
        rest = after;
    }
}
