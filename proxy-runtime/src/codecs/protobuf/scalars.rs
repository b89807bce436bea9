//! Turns one field's bits into a value.

use sessc_ir::types::Type;
use sessc_ir::value::{Nanos, Value};
use sessc_ir::wire::ProtoKind;

use super::fields::{Raw, WireType};
use crate::sessions::Fault;

/// Ten thousand years.
const MAX_DURATION_SECONDS: i64 = 315_576_000_000;
/// The years 1 to 9999.
const TIMESTAMP_SECONDS: std::ops::RangeInclusive<i64> = -62_135_596_800..=253_402_300_799;

pub fn wire_type(kind: &ProtoKind) -> WireType {
    use ProtoKind::*;
    match kind {
        Bool | Int32 | Int64 | Uint32 | Uint64 | Sint32 | Sint64 | Enum { .. } => WireType::Varint,
        Fixed64 | Sfixed64 | Double => WireType::Fixed64,
        Fixed32 | Sfixed32 | Float => WireType::Fixed32,
        Group => WireType::Group,
        String | Bytes | Message | Duration | Timestamp | Wrapper(_) | Entry(_) => {
            WireType::Delimited
        }
    }
}

/// Whether a parser stores `raw` in a field of this kind, and not among the unknown fields.
pub fn accepts(kind: &ProtoKind, raw: Raw) -> bool {
    match (kind, raw) {
        (ProtoKind::Enum { values, closed }, Raw::Varint(bits)) if *closed => {
            values.iter().any(|(number, _)| *number == bits as i32)
        }
        _ => wire_type(kind) == raw.wire_type(),
    }
}

/// The field's value in its own type. Bits that the type has no room for are dropped.
pub fn decode(kind: &ProtoKind, raw: Raw) -> Result<Value, Fault> {
    let (bits, bytes): (u64, &[u8]) = match raw {
        Raw::Varint(bits) | Raw::Fixed64(bits) => (bits, &[]),
        Raw::Fixed32(bits) => (bits.into(), &[]),
        Raw::Delimited(bytes) | Raw::Group(bytes) => (0, bytes),
    };
    let unzigzag = |bits: u64| (bits >> 1) as i64 ^ -((bits & 1) as i64);
    use ProtoKind::*;
    Ok(match kind {
        Bool => Value::Bool(bits != 0),
        Int32 | Sfixed32 | Enum { .. } => Value::Int((bits as i32).into()),
        Int64 | Sfixed64 => Value::Int(bits as i64),
        Uint32 | Fixed32 => Value::Uint((bits as u32).into()),
        Uint64 | Fixed64 => Value::Uint(bits),
        Sint32 => Value::Int(unzigzag((bits as u32).into())),
        Sint64 => Value::Int(unzigzag(bits)),
        Float => Value::Double(f32::from_bits(bits as u32).into()),
        Double => Value::Double(f64::from_bits(bits)),
        String => match str::from_utf8(bytes) {
            Ok(text) => Value::String(text.into()),
            Err(_) => return Err(Fault::Invalid("is not UTF-8".into())),
        },
        Bytes => Value::Bytes(bytes.into()),
        Message | Group | Duration | Timestamp | Wrapper(_) | Entry(_) => Value::Unknown,
    })
}

/// Gives a decoded value the type that the protocol asks for.
pub fn convert(value: Value, kind: &ProtoKind, ty: &Type) -> Result<Value, Fault> {
    let out_of_range = |ty: &str| Fault::Invalid(format!("does not fit `{ty}`"));
    Ok(match (value, kind, ty) {
        (Value::Int(number), ProtoKind::Enum { values, .. }, Type::String) => {
            match values.iter().find(|(n, _)| i64::from(*n) == number) {
                Some((_, name)) => Value::String(name.as_str().into()),
                None => Value::String(number.to_string().into()),
            }
        }
        (Value::Int(n), _, Type::Uint) => {
            Value::Uint(n.try_into().map_err(|_| out_of_range("uint"))?)
        }
        (Value::Uint(n), _, Type::Int) => {
            Value::Int(n.try_into().map_err(|_| out_of_range("int"))?)
        }
        (value, ..) => value,
    })
}

pub fn duration(seconds: i64, nanos: i32) -> Result<Value, Fault> {
    let valid = seconds.unsigned_abs() <= MAX_DURATION_SECONDS.unsigned_abs()
        && i128::from(nanos).abs() < Nanos::PER_SECOND
        && seconds.signum() * i64::from(nanos.signum()) >= 0;
    let value = total(seconds, nanos).filter(|_| valid).map(Value::Duration);
    value.ok_or_else(|| Fault::Invalid("is not a valid duration".into()))
}

pub fn timestamp(seconds: i64, nanos: i32) -> Result<Value, Fault> {
    let valid =
        TIMESTAMP_SECONDS.contains(&seconds) && (0..Nanos::PER_SECOND).contains(&nanos.into());
    let value = total(seconds, nanos)
        .filter(|_| valid)
        .map(Value::Timestamp);
    value.ok_or_else(|| Fault::Invalid("is not a valid timestamp".into()))
}

fn total(seconds: i64, nanos: i32) -> Option<Nanos> {
    Nanos::new(i128::from(seconds) * Nanos::PER_SECOND + i128::from(nanos))
}
