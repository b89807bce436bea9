//! Reads fields straight from protobuf bytes, with the result that a full parser would give.
//!
//! The last occurrence of a scalar wins, and the occurrences of a message merge as if they were
//! joined. So a message is a list of pieces here, and each field read is one pass over them.

mod fields;
mod scalars;
mod write;

use std::collections::BTreeMap;
use std::sync::Arc;

use sessc_ir::types::Type;
use sessc_ir::value::Value;
use sessc_ir::wire::{ProtoField, ProtoKind, Read, Shape};
use smallvec::{SmallVec, smallvec};

pub use write::{varint, write};

use super::MAX_VALUES;
use crate::sessions::Fault;
use fields::{Fields, Raw, WireType};

type Pieces<'a> = SmallVec<[&'a [u8]; 2]>;

pub fn read(message: &[u8], read: &Read<ProtoField>) -> Result<Value, Fault> {
    Builder { built: 0 }.follow(&[message], &read.path, &read.shape)
}

/// Counts the values that it builds.
struct Builder {
    built: usize,
}

impl Builder {
    fn follow(
        &mut self,
        message: &[&[u8]],
        path: &[ProtoField],
        shape: &Shape<ProtoField>,
    ) -> Result<Value, Fault> {
        match path {
            [] => self.whole(message, &ProtoKind::Message, shape),
            [last] => self.field(message, last, shape),
            [first, rest @ ..] => self.follow(&merged(message, first)?, rest, shape),
        }
    }

    fn field(
        &mut self,
        message: &[&[u8]],
        field: &ProtoField,
        shape: &Shape<ProtoField>,
    ) -> Result<Value, Fault> {
        match shape {
            Shape::Presence => is_present(message, field).map(Value::Bool),
            Shape::List(item) => {
                let mut items = Vec::new();
                each_item(message, field, |raw| {
                    self.spend(1)?;
                    items.push(self.single(raw, &field.kind, item)?);
                    Ok(())
                })?;
                Ok(Value::List(Arc::new(items)))
            }
            Shape::Map(key, value) => self.map(message, field, key, value),
            _ if is_message(&field.kind) => {
                self.whole(&merged(message, field)?, &field.kind, shape)
            }
            _ => match (last(message, field)?, &field.default, shape) {
                (None, Some(default), Shape::Scalar(ty)) => {
                    scalars::convert(default.clone(), &field.kind, ty)
                }
                (raw, ..) => self.single(raw.unwrap_or(Raw::Varint(0)), &field.kind, shape),
            },
        }
    }

    fn single(
        &mut self,
        raw: Raw,
        kind: &ProtoKind,
        shape: &Shape<ProtoField>,
    ) -> Result<Value, Fault> {
        match (raw, shape) {
            (Raw::Delimited(bytes) | Raw::Group(bytes), _) if is_message(kind) => {
                self.whole(&[bytes], kind, shape)
            }
            (_, Shape::Scalar(ty)) => scalars::convert(scalars::decode(kind, raw)?, kind, ty),
            _ => Ok(Value::Unknown),
        }
    }

    /// A message as a record, or as the scalar that a well-known type stands for.
    fn whole(
        &mut self,
        message: &[&[u8]],
        kind: &ProtoKind,
        shape: &Shape<ProtoField>,
    ) -> Result<Value, Fault> {
        match (kind, shape) {
            (_, Shape::Record(reads)) => {
                self.spend(reads.len())?;
                let mut fields: Arc<[Value]> = reads.iter().map(|_| Value::Unknown).collect();
                for (field, read) in Arc::make_mut(&mut fields).iter_mut().zip(reads) {
                    *field = self.follow(message, &read.path, &read.shape)?;
                }
                Ok(Value::Record(fields))
            }
            (ProtoKind::Wrapper(inner), _) => {
                let mut value = Raw::Varint(0);
                scan(message, |number, raw| {
                    if number == 1 && scalars::accepts(inner, raw) {
                        value = raw;
                    }
                    Ok(())
                })?;
                self.single(value, inner, shape)
            }
            (ProtoKind::Duration | ProtoKind::Timestamp, _) => {
                let (mut seconds, mut nanos) = (0, 0);
                scan(message, |number, raw| {
                    match (number, raw) {
                        (1, Raw::Varint(bits)) => seconds = bits as i64,
                        (2, Raw::Varint(bits)) => nanos = bits as i32,
                        _ => {}
                    }
                    Ok(())
                })?;
                match kind {
                    ProtoKind::Duration => scalars::duration(seconds, nanos),
                    _ => scalars::timestamp(seconds, nanos),
                }
            }
            _ => Ok(Value::Unknown),
        }
    }

    fn map(
        &mut self,
        message: &[&[u8]],
        map: &ProtoField,
        key_type: &Type,
        value_shape: &Shape<ProtoField>,
    ) -> Result<Value, Fault> {
        let ProtoKind::Entry(parts) = &map.kind else {
            return Ok(Value::Unknown);
        };
        let [key, value] = &**parts;
        let key_shape = Shape::Scalar(key_type.clone());
        let mut entries = BTreeMap::new();
        each_item(message, map, |raw| {
            let Raw::Delimited(entry) = raw else {
                return Ok(());
            };
            // Some parsers keep an entry that has an unknown part, and others set all of it aside.
            scan(&[entry], |number, raw| {
                let known =
                    (parts.iter()).any(|p| p.number == number && scalars::accepts(&p.kind, raw));
                let differ = "has an entry with an unknown part, and servers differ on those";
                known
                    .then_some(())
                    .ok_or_else(|| Fault::Invalid(differ.into()))
            })?;
            self.spend(1)?;
            if let Some(key) = self.field(&[entry], key, &key_shape)?.as_key() {
                entries.insert(key, self.field(&[entry], value, value_shape)?);
            }
            Ok(())
        })?;
        Ok(Value::Map(Arc::new(entries)))
    }

    fn spend(&mut self, values: usize) -> Result<(), Fault> {
        self.built += values;
        if self.built > MAX_VALUES {
            return Err(Fault::Unreadable(format!(
                "a field holds more than the limit of {MAX_VALUES} values"
            )));
        }
        Ok(())
    }
}

fn is_message(kind: &ProtoKind) -> bool {
    use ProtoKind::*;
    matches!(kind, Message | Group | Duration | Timestamp | Wrapper(_))
}

fn is_present(message: &[&[u8]], field: &ProtoField) -> Result<bool, Fault> {
    if field.repeated {
        let mut any = false;
        each_item(message, field, |_| {
            any = true;
            Ok(())
        })?;
        return Ok(any);
    }
    Ok(match last(message, field)? {
        None => false,
        Some(_) if field.tracks_presence => true,
        Some(Raw::Delimited(bytes) | Raw::Group(bytes)) => !bytes.is_empty(),
        Some(raw) => match scalars::decode(&field.kind, raw)? {
            Value::Double(number) => number.to_bits() != 0,
            value => !matches!(value, Value::Bool(false) | Value::Int(0) | Value::Uint(0)),
        },
    })
}

#[inline]
fn scan<'a>(
    message: &[&'a [u8]],
    mut visit: impl FnMut(u32, Raw<'a>) -> Result<(), Fault>,
) -> Result<(), Fault> {
    for piece in message {
        let mut fields = Fields(piece);
        while let Some((number, raw)) = fields.next_field()? {
            visit(number, raw)?;
        }
    }
    Ok(())
}

/// Visits each occurrence of a field that is not repeated, and `None` whenever it is cleared.
#[inline]
fn each_write<'a>(
    message: &[&'a [u8]],
    field: &ProtoField,
    mut write: impl FnMut(Option<Raw<'a>>),
) -> Result<(), Fault> {
    scan(message, |number, raw| {
        if number == field.number && scalars::accepts(&field.kind, raw) {
            write(Some(raw));
        } else if (field.rivals.iter()).any(|(n, kind)| *n == number && scalars::accepts(kind, raw))
        {
            write(None);
        }
        Ok(())
    })
}

fn last<'a>(message: &[&'a [u8]], field: &ProtoField) -> Result<Option<Raw<'a>>, Fault> {
    let mut last = None;
    each_write(message, field, |raw| last = raw)?;
    Ok(last)
}

fn merged<'a>(message: &[&'a [u8]], field: &ProtoField) -> Result<Pieces<'a>, Fault> {
    let mut pieces: Pieces = smallvec![];
    each_write(message, field, |raw| match raw {
        Some(Raw::Delimited([]) | Raw::Group([])) => {}
        Some(Raw::Delimited(bytes) | Raw::Group(bytes)) => pieces.push(bytes),
        _ => pieces.clear(),
    })?;
    Ok(pieces)
}

/// Visits the items of a repeated field. Numbers may come packed, one by one, or both.
fn each_item<'a>(
    message: &[&'a [u8]],
    field: &ProtoField,
    mut visit: impl FnMut(Raw<'a>) -> Result<(), Fault>,
) -> Result<(), Fault> {
    let wire_type = scalars::wire_type(&field.kind);
    let packs = !matches!(wire_type, WireType::Delimited | WireType::Group);
    let mut offer = |raw| match scalars::accepts(&field.kind, raw) {
        true => visit(raw),
        false => Ok(()),
    };
    scan(message, |number, raw| match raw {
        _ if number != field.number => Ok(()),
        Raw::Delimited(packed) if packs => {
            let mut items = Fields(packed);
            while let Some(item) = items.next_packed(wire_type)? {
                offer(item)?;
            }
            Ok(())
        }
        _ => offer(raw),
    })
}
