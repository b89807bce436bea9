//! Builds a Thrift struct from values, and encodes a message.

use std::collections::BTreeMap;

use sessc_ir::value::Value;
use sessc_ir::wire::{Read, Shape, ThriftField, ThriftFormat, ThriftKind};

use super::cursor::{
    BINARY_START, COMPACT_FALSE, COMPACT_START, COMPACT_TRUE, COMPACT_VERSION, Header, Tag,
};
use super::read::{absent, tag};
use crate::codecs::protobuf::varint;
use crate::codecs::write::{MISSHAPEN, Unfit, converted, whole};

#[derive(Default)]
pub struct Struct(pub BTreeMap<i16, (Tag, Datum)>);

pub enum Datum {
    /// A `bool` too.
    Integer(i64),
    Double(f64),
    /// A `uuid` too.
    Binary(Vec<u8>),
    Struct(Struct),
    /// A map's keys and values take turns.
    Items([Tag; 2], Vec<Datum>),
}

impl Struct {
    pub fn write(&mut self, read: &Read<ThriftField>, value: &Value) -> Result<(), Unfit> {
        self.set(&read.path, &read.shape, value)
    }

    fn set(
        &mut self,
        path: &[ThriftField],
        shape: &Shape<ThriftField>,
        value: &Value,
    ) -> Result<(), Unfit> {
        let Some((field, rest)) = path.split_first() else {
            let (Shape::Record(reads), Value::Record(values)) = (shape, value) else {
                return Err(MISSHAPEN.into());
            };
            // A record cannot tell a field that is zero from one that is not set.
            let mut given = (reads.iter().zip(values.iter()))
                .filter(|(read, value)| !may_leave_out(read, value));
            return given.try_for_each(|(read, value)| self.write(read, value));
        };
        if *shape == Shape::Presence && *value != Value::Bool(true) {
            return Ok(());
        }
        let kind = &field.kind;
        let (_, held) = (self.0.entry(field.id)).or_insert_with(|| (tag(kind), Datum::zero(kind)));
        match held {
            _ if rest.is_empty() && *shape == Shape::Presence => {}
            Datum::Struct(inner) => inner.set_as(kind, rest, shape, value)?,
            held => *held = Datum::new(kind, shape, value)?,
        }
        Ok(())
    }

    fn set_as(
        &mut self,
        kind: &ThriftKind,
        path: &[ThriftField],
        shape: &Shape<ThriftField>,
        value: &Value,
    ) -> Result<(), Unfit> {
        self.set(path, shape, value)?;
        match *kind == ThriftKind::Union && self.0.len() > 1 {
            true => Err("a union holds only one of its fields".into()),
            false => Ok(()),
        }
    }

    pub fn encode(&self, compact: bool) -> Vec<u8> {
        let mut encoder = Encoder {
            out: Vec::new(),
            compact,
        };
        encoder.fields(self);
        encoder.out
    }
}

fn may_leave_out(read: &Read<ThriftField>, value: &Value) -> bool {
    let has_no_zero = |field: &ThriftField| match &field.kind {
        ThriftKind::Enum(values) => values.iter().all(|(number, _)| *number != 0),
        kind => matches!(kind, ThriftKind::Union | ThriftKind::Uuid),
    };
    (read.path.last())
        .is_some_and(|field| field.optional || has_no_zero(field) && field.default.is_none())
        && absent(None, &read.path, &read.shape).as_ref() == Ok(value)
}

impl Datum {
    pub fn zero(kind: &ThriftKind) -> Datum {
        match kind {
            ThriftKind::Double => Datum::Double(0.0),
            ThriftKind::String | ThriftKind::Binary => Datum::Binary(Vec::new()),
            ThriftKind::Uuid => Datum::Binary(vec![0; 16]),
            ThriftKind::Struct | ThriftKind::Union => Datum::Struct(Struct::default()),
            ThriftKind::List(item) | ThriftKind::Set(item) => {
                Datum::Items([tag(item); 2], Vec::new())
            }
            ThriftKind::Map(key, item) => Datum::Items([tag(key), tag(item)], Vec::new()),
            _ => Datum::Integer(0),
        }
    }

    fn new(kind: &ThriftKind, shape: &Shape<ThriftField>, value: &Value) -> Result<Datum, Unfit> {
        use ThriftKind::*;
        Ok(match (kind, shape, value) {
            (List(held) | Set(held), Shape::List(item), Value::List(items)) => {
                let mut seen = std::collections::BTreeSet::new();
                let mut keys = items.iter().filter_map(Value::as_key);
                if matches!(kind, Set(_)) && !keys.all(|key| seen.insert(key)) {
                    return Err("a set holds no item twice".into());
                }
                let items = items.iter().map(|value| Datum::new(held, item, value));
                Datum::Items([tag(held); 2], items.collect::<Result<_, _>>()?)
            }
            (Map(key, held), Shape::Map(ty, item), Value::Map(entries)) => {
                let key_shape = Shape::Scalar(ty.clone());
                let items = entries.iter().flat_map(|(name, value)| {
                    [
                        Datum::new(key, &key_shape, &name.clone().into()),
                        Datum::new(held, item, value),
                    ]
                });
                Datum::Items([tag(key), tag(held)], items.collect::<Result<_, _>>()?)
            }
            (_, Shape::Scalar(ty), _) => Datum::scalar(kind, &converted(value, ty)?)?,
            _ => {
                let mut fields = self::Struct::default();
                fields.set_as(kind, &[], shape, value)?;
                Datum::Struct(fields)
            }
        })
    }

    fn scalar(kind: &ThriftKind, value: &Value) -> Result<Datum, Unfit> {
        use ThriftKind::*;
        Ok(match (kind, value) {
            (Bool, Value::Bool(value)) => Datum::Integer((*value).into()),
            (I8, _) => Datum::Integer(whole::<i8>(value, &[], "i8")?.into()),
            (I16, _) => Datum::Integer(whole::<i16>(value, &[], "i16")?.into()),
            (I32, _) => Datum::Integer(whole::<i32>(value, &[], "i32")?.into()),
            (I64, _) => Datum::Integer(whole(value, &[], "i64")?),
            (Enum(values), _) => {
                let number: i32 = whole(value, values, "i32")?;
                if values.iter().all(|(known, _)| *known != number) {
                    return Err("the enum has no such number".into());
                }
                Datum::Integer(number.into())
            }
            (Double, Value::Double(number)) => Datum::Double(*number),
            (String, Value::String(text)) => Datum::Binary(text.as_bytes().into()),
            (Binary, Value::Bytes(bytes)) => Datum::Binary(bytes.to_vec()),
            (Uuid, Value::String(text)) => {
                let bits = u128::from_str_radix(&text.replace('-', ""), 16)
                    .map_err(|_| "it is no `uuid`")?;
                Datum::Binary(bits.to_be_bytes().into())
            }
            _ => return Err(MISSHAPEN.into()),
        })
    }
}

/// A whole message, in its frame if the wire has frames.
pub fn message(format: ThriftFormat, header: &Header, body: &[u8]) -> Vec<u8> {
    let mut encoder = Encoder {
        out: Vec::new(),
        compact: format.compact,
    };
    if format.compact {
        encoder
            .out
            .extend([COMPACT_START, header.kind << 5 | COMPACT_VERSION]);
        varint(&mut encoder.out, header.sequence.cast_unsigned().into());
        encoder.binary(&header.name);
    } else {
        encoder
            .out
            .extend(BINARY_START.into_iter().chain([header.kind]));
        encoder.binary(&header.name);
        encoder.out.extend(header.sequence.to_be_bytes());
    }
    let frame = ((encoder.out.len() + body.len()) as u32).to_be_bytes();
    [
        if format.framed { &frame[..] } else { &[] },
        &encoder.out,
        body,
    ]
    .concat()
}

struct Encoder {
    out: Vec<u8>,
    compact: bool,
}

impl Encoder {
    fn fields(&mut self, fields: &Struct) {
        let mut previous = 0;
        for (&id, (tag, datum)) in &fields.0 {
            let is_flag = self.compact && *tag == Tag::Bool;
            let number = match datum {
                Datum::Integer(0) if is_flag => COMPACT_FALSE,
                _ => tag.number(self.compact),
            };
            match i32::from(id) - i32::from(std::mem::replace(&mut previous, id)) {
                delta @ 1..16 if self.compact => self.out.push((delta as u8) << 4 | number),
                _ => {
                    self.out.push(number);
                    self.integer(Tag::I16, id.into());
                }
            }
            if !is_flag {
                self.datum(*tag, datum);
            }
        }
        self.out.push(0);
    }

    fn datum(&mut self, tag: Tag, datum: &Datum) {
        match datum {
            Datum::Integer(number) => self.integer(tag, *number),
            Datum::Double(number) if self.compact => self.out.extend(number.to_le_bytes()),
            Datum::Double(number) => self.out.extend(number.to_be_bytes()),
            Datum::Binary(bytes) if tag == Tag::Uuid => self.out.extend(bytes),
            Datum::Binary(bytes) => self.binary(bytes),
            Datum::Struct(fields) => self.fields(fields),
            Datum::Items(tags, items) => {
                self.collection(tag, *tags, items.len());
                (tags.iter().cycle().zip(items)).for_each(|(tag, item)| self.datum(*tag, item));
            }
        }
    }

    fn collection(&mut self, tag: Tag, tags: [Tag; 2], values: usize) {
        let [first, second] = tags.map(|tag| tag.number(self.compact));
        match (tag, self.compact) {
            (Tag::Map, true) => {
                self.size(values / 2);
                self.out.extend((values > 0).then_some(first << 4 | second));
            }
            (Tag::Map, false) => {
                self.out.extend([first, second]);
                self.size(values / 2);
            }
            (_, true) if values < 0xf => self.out.push((values as u8) << 4 | first),
            (_, compact) => {
                self.out.push(if compact { 0xf0 | first } else { first });
                self.size(values);
            }
        }
    }

    fn integer(&mut self, tag: Tag, number: i64) {
        match (tag, self.compact) {
            (Tag::Bool, true) => self.out.push(if number == 0 {
                COMPACT_FALSE
            } else {
                COMPACT_TRUE
            }),
            (Tag::Bool | Tag::I8, _) => self.out.push(number as u8),
            (_, true) => varint(&mut self.out, ((number << 1) ^ (number >> 63)) as u64),
            (Tag::I16, _) => self.out.extend((number as i16).to_be_bytes()),
            (Tag::I32, _) => self.out.extend((number as i32).to_be_bytes()),
            _ => self.out.extend(number.to_be_bytes()),
        }
    }

    fn binary(&mut self, bytes: &[u8]) {
        self.size(bytes.len());
        self.out.extend_from_slice(bytes);
    }

    fn size(&mut self, size: usize) {
        match self.compact {
            true => varint(&mut self.out, size as u64),
            false => self.out.extend((size as u32).to_be_bytes()),
        }
    }
}
