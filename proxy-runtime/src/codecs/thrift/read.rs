//! Reads fields straight from the bytes of a Thrift struct.

use std::collections::BTreeMap;
use std::sync::Arc;

use sessc_ir::types::Type;
use sessc_ir::value::{Key, Value};
use sessc_ir::wire::{Read, Shape, ThriftField, ThriftKind};

use super::cursor::{COMPACT_FALSE, COMPACT_TRUE, Cursor, FieldStart, Stop, Tag};
use crate::codecs::MAX_VALUES;
use crate::sessions::Fault;

type Outcome = Result<Value, Fault>;

pub fn read(body: &[u8], compact: bool, read: &Read<ThriftField>) -> Outcome {
    let cursor = Cursor {
        rest: body,
        compact,
    };
    Builder { built: 0 }.follow(cursor, &read.path, &read.shape)
}

pub fn tag(kind: &ThriftKind) -> Tag {
    match kind {
        ThriftKind::Bool => Tag::Bool,
        ThriftKind::I8 => Tag::I8,
        ThriftKind::I16 => Tag::I16,
        ThriftKind::I32 | ThriftKind::Enum(_) => Tag::I32,
        ThriftKind::I64 => Tag::I64,
        ThriftKind::Double => Tag::Double,
        ThriftKind::String | ThriftKind::Binary => Tag::Binary,
        ThriftKind::Uuid => Tag::Uuid,
        ThriftKind::Struct | ThriftKind::Union => Tag::Struct,
        ThriftKind::List(_) => Tag::List,
        ThriftKind::Set(_) => Tag::Set,
        ThriftKind::Map(..) => Tag::Map,
    }
}

impl From<Stop> for Fault {
    fn from(stop: Stop) -> Fault {
        let cause = match stop {
            Stop::Short(_) => "it ends inside a field",
            Stop::Malformed(cause) => cause,
        };
        Fault::Unreadable(format!("the message is not Thrift: {cause}"))
    }
}

/// Visits each field of the struct at `cursor`, with a cursor at its value.
pub fn each_field<'a>(
    mut cursor: Cursor<'a>,
    mut visit: impl FnMut(i16, Tag, Cursor<'a>),
) -> Result<(), Stop> {
    let mut previous = 0;
    while let Some(FieldStart { id, tag, flag }) = cursor.field(previous)? {
        previous = id;
        match flag {
            Some(true) => visit(
                id,
                tag,
                Cursor {
                    rest: &[COMPACT_TRUE],
                    ..cursor
                },
            ),
            Some(false) => visit(
                id,
                tag,
                Cursor {
                    rest: &[COMPACT_FALSE],
                    ..cursor
                },
            ),
            None => {
                visit(id, tag, cursor);
                cursor.skip(tag)?;
            }
        }
    }
    Ok(())
}

/// Counts the values that it builds.
struct Builder {
    built: usize,
}

impl Builder {
    fn follow(
        &mut self,
        mut cursor: Cursor,
        path: &[ThriftField],
        shape: &Shape<ThriftField>,
    ) -> Outcome {
        let Some((field, rest)) = path.split_first() else {
            return self.value(&mut cursor, &ThriftKind::Struct, shape);
        };
        // A field of another type is one that parsers skip.
        let (mut found, mut count) = (None, 0);
        each_field(cursor, |id, sent, value| {
            if id == field.id && sent == tag(&field.kind) {
                (found, count) = (Some(value), count + 1);
            }
        })?;
        match (found, rest) {
            _ if count > 1 => Err(invalid(
                "is given more than once, and servers differ on which one counts",
            )),
            (None, _) => absent(None, path, shape),
            (Some(mut value), []) => self.value(&mut value, &field.kind, shape),
            (Some(inner), _) => self.follow(inner, rest, shape),
        }
    }

    /// Leaves the cursor after the value.
    fn value(
        &mut self,
        cursor: &mut Cursor,
        kind: &ThriftKind,
        shape: &Shape<ThriftField>,
    ) -> Outcome {
        self.built += 1;
        if self.built > MAX_VALUES {
            return Err(Fault::Unreadable(format!(
                "a field holds more than the limit of {MAX_VALUES} values"
            )));
        }
        let mut size_with = |tags: [Tag; 2]| match cursor.collection(tag(kind))? {
            (size, sent) if size == 0 || sent == tags => Ok(size),
            _ => Err(invalid("holds values of another type than its schema says")),
        };
        let value = match (kind, shape) {
            (ThriftKind::List(kind) | ThriftKind::Set(kind), Shape::List(item)) => {
                let items = (0..size_with([tag(kind); 2])?).map(|_| self.value(cursor, kind, item));
                return items.collect::<Result<Vec<_>, _>>().map(Value::from);
            }
            (ThriftKind::Map(key, kind), Shape::Map(ty, item)) => {
                let (mut entries, key_shape) = (BTreeMap::new(), Shape::Scalar(ty.clone()));
                for _ in 0..size_with([tag(key), tag(kind)])? {
                    let name = self.value(cursor, key, &key_shape)?.as_key();
                    entries.extend(name.zip(Some(self.value(cursor, kind, item)?)));
                }
                return Ok(Value::Map(Arc::new(entries)));
            }
            (_, Shape::Scalar(ty)) if !matches!(ty, Type::Opaque(_)) => {
                return convert(scalar(cursor, kind)?, kind, ty);
            }
            (_, Shape::Record(reads)) => {
                let fields = reads.iter().map(|read| match read.path.is_empty() {
                    true => Ok(Value::Unknown),
                    false => self.follow(*cursor, &read.path, &read.shape),
                });
                Value::Record(fields.collect::<Result<_, _>>()?)
            }
            (_, Shape::Presence) => Value::Bool(true),
            _ => Value::Unknown,
        };
        cursor.skip(tag(kind))?;
        Ok(value)
    }
}

fn scalar(cursor: &mut Cursor, kind: &ThriftKind) -> Outcome {
    Ok(match kind {
        ThriftKind::Bool => match (cursor.integer(Tag::Bool)?, cursor.compact) {
            (1, _) => Value::Bool(true),
            (0, _) | (2, true) => Value::Bool(false),
            _ => return Err(invalid("is neither true nor false")),
        },
        ThriftKind::Double => Value::Double(cursor.double()?),
        ThriftKind::Binary => Value::Bytes(cursor.binary()?.into()),
        ThriftKind::String => {
            (str::from_utf8(cursor.binary()?).map_err(|_| invalid("is not UTF-8"))?).into()
        }
        ThriftKind::Uuid => {
            let mut text = format!("{:032x}", u128::from_be_bytes(cursor.array()?));
            [20, 16, 12, 8]
                .into_iter()
                .for_each(|at| text.insert(at, '-'));
            text.as_str().into()
        }
        _ => Value::Int(cursor.integer(tag(kind))?),
    })
}

/// What lies at `path` in a struct that lacks the path's first field. `outer` is that struct's own default.
pub fn absent(outer: Option<&Value>, path: &[ThriftField], shape: &Shape<ThriftField>) -> Outcome {
    let Some((field, rest)) = path.split_first() else {
        return Ok(Value::Unknown);
    };
    let given = match outer {
        Some(Value::Map(members)) => members.get(&Key::Int(field.id.into())),
        _ => None,
    };
    match (given.or(field.default.as_ref()), rest) {
        (default, []) => from_default(default, &field.kind, shape),
        (default, _) => absent(default, rest, shape),
    }
}

fn from_default(default: Option<&Value>, kind: &ThriftKind, shape: &Shape<ThriftField>) -> Outcome {
    Ok(match (shape, kind, default) {
        (Shape::Presence, ..) => Value::Bool(false),
        (Shape::Record(reads), ..) => {
            let fields = reads
                .iter()
                .map(|read| absent(default, &read.path, &read.shape));
            Value::Record(fields.collect::<Result<_, _>>()?)
        }
        (
            Shape::List(item),
            ThriftKind::List(kind) | ThriftKind::Set(kind),
            Some(Value::List(items)),
        ) => {
            let items = items
                .iter()
                .map(|value| from_default(Some(value), kind, item));
            items.collect::<Result<Vec<_>, _>>()?.into()
        }
        (Shape::Map(ty, item), ThriftKind::Map(key, kind), Some(Value::Map(given))) => {
            let mut entries = BTreeMap::new();
            for (name, value) in given.iter() {
                let name = convert(name.clone().into(), key, ty)?.as_key();
                entries.extend(name.zip(Some(from_default(Some(value), kind, item)?)));
            }
            Value::Map(Arc::new(entries))
        }
        (Shape::List(_), ..) => Value::List(Arc::default()),
        (Shape::Map(..), ..) => Value::Map(Arc::default()),
        (Shape::Scalar(ty), _, Some(value)) => convert(value.clone(), kind, ty)?,
        (Shape::Scalar(ty), ThriftKind::Enum(_), None) => convert(Value::Int(0), kind, ty)?,
        (Shape::Scalar(ty), ..) => Value::zero(ty),
        _ => Value::Unknown,
    })
}

fn convert(value: Value, kind: &ThriftKind, ty: &Type) -> Outcome {
    Ok(match (value, kind, ty) {
        (.., Type::Opaque(_)) => Value::Unknown,
        (Value::Int(number), ThriftKind::Enum(values), Type::String) => {
            let named = values.iter().find(|(other, _)| i64::from(*other) == number);
            named.map_or_else(
                || number.to_string().as_str().into(),
                |(_, name)| name.as_str().into(),
            )
        }
        (Value::Int(number), _, Type::Uint) => Value::Uint(
            number
                .try_into()
                .map_err(|_| invalid("does not fit `uint`"))?,
        ),
        (value, ..) => value,
    })
}

fn invalid(what: &str) -> Fault {
    Fault::Invalid(what.into())
}
