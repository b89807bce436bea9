//! Writes fields into a protobuf message, and leaves the rest of it as it is.

use sessc_ir::value::{Nanos, Value};
use sessc_ir::wire::{ProtoField, ProtoKind, Read, Shape};

use super::fields::{Fields, Raw, WireType};
use super::{Builder, is_message, scalars};
use crate::codecs::write::{MISSHAPEN, Unfit, converted, whole};

const UNREADABLE: &str = "the message that it came in is not protobuf";

pub fn write(message: &mut Vec<u8>, read: &Read<ProtoField>, value: &Value) -> Result<(), Unfit> {
    // A zero that a mapping names is meant. One inside a record may only have been absent.
    let is_meant =
        (read.path.last()).is_some_and(|last| last.tracks_presence && last.rivals.is_empty());
    set(message, &read.path, &read.shape, value, is_meant)
}

fn set(
    message: &mut Vec<u8>,
    path: &[ProtoField],
    shape: &Shape<ProtoField>,
    value: &Value,
    is_meant: bool,
) -> Result<(), Unfit> {
    let Some((field, rest)) = path.split_first() else {
        let (Shape::Record(reads), Value::Record(values)) = (shape, value) else {
            return Err(MISSHAPEN.into());
        };
        let mut fields = reads.iter().zip(values.iter());
        return fields
            .try_for_each(|(read, value)| set(message, &read.path, &read.shape, value, false));
    };
    let value = &match shape {
        Shape::Scalar(ty) => converted(value, ty)?,
        _ => value.clone(),
    };
    let reads_as = |shape| Builder { built: 0 }.follow(&[message], path, shape).ok();
    let may_be_absent = !is_meant && path.iter().all(|step| !step.required);
    if reads_as(shape).as_ref() == Some(value)
        && (may_be_absent || reads_as(&Shape::Presence) == Some(Value::Bool(true)))
    {
        return Ok(());
    }
    let mut inner = take(message, field.number)?;
    match (shape, value) {
        _ if !rest.is_empty() || matches!(shape, Shape::Record(_)) => {
            set(&mut inner, rest, shape, value, is_meant)?;
            enclose(message, field.number, &field.kind, &inner);
        }
        (Shape::Presence, Value::Bool(false)) => {}
        (Shape::Presence, _) if is_message(&field.kind) => {
            enclose(message, field.number, &field.kind, &[])
        }
        (Shape::Presence, _) => {
            tag(message, field.number, scalars::wire_type(&field.kind));
            message.extend_from_slice(match scalars::wire_type(&field.kind) {
                WireType::Fixed64 => &[0; 8],
                WireType::Fixed32 => &[0; 4],
                _ => &[0],
            });
        }
        // Every parser takes numbers one by one as well as packed.
        (Shape::List(shape), Value::List(items)) => {
            (items.iter())
                .try_for_each(|value| item(message, field.number, &field.kind, shape, value))?;
        }
        (Shape::Map(ty, shape), Value::Map(entries)) => {
            let ProtoKind::Entry(parts) = &field.kind else {
                return Err(MISSHAPEN.into());
            };
            let ([key, held], key_shape) = (&**parts, Shape::Scalar(ty.clone()));
            for (name, value) in entries.iter() {
                let mut entry = Vec::new();
                item(
                    &mut entry,
                    key.number,
                    &key.kind,
                    &key_shape,
                    &name.clone().into(),
                )?;
                item(&mut entry, held.number, &held.kind, shape, value)?;
                enclose(message, field.number, &field.kind, &entry);
            }
        }
        _ => item(message, field.number, &field.kind, shape, value)?,
    }
    Ok(())
}

/// Removes a field, and gives its contents if it is a message.
fn take(message: &mut Vec<u8>, number: u32) -> Result<Vec<u8>, Unfit> {
    let (mut contents, mut found) = (Vec::new(), Vec::new());
    let mut fields = Fields(message);
    loop {
        let start = message.len() - fields.0.len();
        match fields.next_field().map_err(|_| UNREADABLE)? {
            None => break,
            Some((other, _)) if other != number => continue,
            Some((_, Raw::Delimited(bytes) | Raw::Group(bytes))) => {
                contents.extend_from_slice(bytes)
            }
            Some(_) => {}
        }
        found.push(start..message.len() - fields.0.len());
    }
    let mut kept = found.first().map_or(message.len(), |first| first.start);
    let next_starts = found
        .iter()
        .skip(1)
        .map(|next| next.start)
        .chain([message.len()]);
    for (removed, next) in found.iter().zip(next_starts) {
        message.copy_within(removed.end..next, kept);
        kept += next - removed.end;
    }
    message.truncate(kept);
    Ok(contents)
}

/// Adds one occurrence of a field.
fn item(
    out: &mut Vec<u8>,
    number: u32,
    kind: &ProtoKind,
    shape: &Shape<ProtoField>,
    value: &Value,
) -> Result<(), Unfit> {
    use ProtoKind::*;
    let mut inner = Vec::new();
    match (kind, value) {
        (Message | Group, _) => set(&mut inner, &[], shape, value, false)?,
        (Wrapper(kind), _) => item(&mut inner, 1, kind, shape, value)?,
        (Duration, Value::Duration(nanos)) | (Timestamp, Value::Timestamp(nanos)) => {
            let (total, second) = (nanos.get(), Nanos::PER_SECOND);
            let parts = match kind {
                Duration => [total / second, total % second],
                _ => [total.div_euclid(second), total.rem_euclid(second)],
            };
            for (number, part) in (1..).zip(parts) {
                tag(&mut inner, number, WireType::Varint);
                varint(&mut inner, part as i64 as u64);
            }
        }
        (String, Value::String(text)) => inner.extend_from_slice(text.as_bytes()),
        (Bytes, Value::Bytes(bytes)) => inner.extend_from_slice(bytes),
        _ => {
            let (bits, wire_type) = (bits(kind, value)?, scalars::wire_type(kind));
            tag(out, number, wire_type);
            match wire_type {
                WireType::Fixed64 => out.extend(bits.to_le_bytes()),
                WireType::Fixed32 => out.extend((bits as u32).to_le_bytes()),
                _ => varint(out, bits),
            }
            return Ok(());
        }
    }
    enclose(out, number, kind, &inner);
    Ok(())
}

fn bits(kind: &ProtoKind, value: &Value) -> Result<u64, Unfit> {
    use ProtoKind::*;
    let int32 = |names| whole::<i32>(value, names, "int32").map(i64::from);
    let int64 = || whole::<i64>(value, &[], "int64");
    let zigzag = |number: i64| ((number << 1) ^ (number >> 63)) as u64;
    Ok(match (kind, value) {
        (Bool, Value::Bool(value)) => (*value).into(),
        (Int32 | Sfixed32, _) => int32(&[])? as u64,
        (Int64 | Sfixed64, _) => int64()? as u64,
        (Sint32, _) => zigzag(int32(&[])?),
        (Sint64, _) => zigzag(int64()?),
        (Uint32 | Fixed32, _) => whole::<u32>(value, &[], "uint32")?.into(),
        (Uint64 | Fixed64, _) => whole(value, &[], "uint64")?,
        (Enum { values, .. }, _) => match int32(values)? as u64 {
            bits if scalars::accepts(kind, Raw::Varint(bits)) => bits,
            _ => return Err("the enum has no such number".into()),
        },
        (Double, Value::Double(number)) => number.to_bits(),
        (Float, Value::Double(number)) if (*number as f32).is_finite() || !number.is_finite() => {
            (*number as f32).to_bits().into()
        }
        (Float, _) => return Err("it is out of the range of `float`".into()),
        _ => return Err(MISSHAPEN.into()),
    })
}

fn enclose(out: &mut Vec<u8>, number: u32, kind: &ProtoKind, contents: &[u8]) {
    const END_OF_GROUP: u64 = 4;
    tag(out, number, scalars::wire_type(kind));
    if *kind == ProtoKind::Group {
        out.extend_from_slice(contents);
        return varint(out, u64::from(number) << 3 | END_OF_GROUP);
    }
    varint(out, contents.len() as u64);
    out.extend_from_slice(contents);
}

fn tag(out: &mut Vec<u8>, number: u32, wire_type: WireType) {
    let code = match wire_type {
        WireType::Varint => 0,
        WireType::Fixed64 => 1,
        WireType::Delimited => 2,
        WireType::Group => 3,
        WireType::Fixed32 => 5,
    };
    varint(out, u64::from(number) << 3 | code);
}

pub fn varint(out: &mut Vec<u8>, mut bits: u64) {
    while bits >= 0x80 {
        out.push(bits as u8 | 0x80);
        bits >>= 7;
    }
    out.push(bits as u8);
}
