//! How protobuf's types and a protocol's types fit each other.

use std::collections::BTreeMap;

use prost_reflect::{DescriptorPool, FieldDescriptor, Kind, MessageDescriptor, Syntax};
use sessc_ir::types::{Field, RecordType, Type};
use sessc_ir::value::Value;
use sessc_ir::wire::{ProtoField, ProtoKind, Read, Shape};

use crate::diagnostic::closest;

/// A message's type is cut off at the greatest depth that keeps it within these.
const MAX_DEPTH: usize = 8;
const MAX_FIELDS: usize = 2000;

/// The type that a field has when nothing asks for another.
///
/// An enum reads by name if `by_name` says so of one of its values, and else by number.
pub fn field_type(field: &FieldDescriptor, by_name: &dyn Fn(&str) -> bool) -> Type {
    deepest(by_name, |expansion, depth| expansion.field(field, depth))
}

pub fn message_type(message: &MessageDescriptor, by_name: &dyn Fn(&str) -> bool) -> Type {
    let kind = Kind::Message(message.clone());
    deepest(by_name, |expansion, depth| expansion.item(&kind, depth))
}

/// The type of a scalar field or a list of scalars, with an enum read by name.
pub fn plain_type(field: &FieldDescriptor) -> Option<Type> {
    scalar_type(&proto_kind(&field.kind())).map(|_| field_type(field, &|_| true))
}

/// A message or an enum, by its full name or by an end of it that no other has.
pub fn named(pools: &[DescriptorPool], name: &str) -> Option<Type> {
    let mut kinds = BTreeMap::new();
    for pool in pools {
        kinds.extend(
            pool.all_messages()
                .map(|m| (m.full_name().to_owned(), Kind::Message(m))),
        );
        kinds.extend(
            pool.all_enums()
                .map(|e| (e.full_name().to_owned(), Kind::Enum(e))),
        );
    }
    let suffix = format!(".{name}");
    let mut fitting = kinds.iter().filter(|(full, _)| full.ends_with(&suffix));
    let only = fitting.next().filter(|_| fitting.next().is_none());
    let kind = kinds.get(name).or(only.map(|(_, kind)| kind))?;
    Some(deepest(&|_| false, |expansion, depth| {
        expansion.item(kind, depth)
    }))
}

struct Expansion<'a> {
    by_name: &'a dyn Fn(&str) -> bool,
    fields: usize,
}

fn deepest(by_name: &dyn Fn(&str) -> bool, expand: impl Fn(&mut Expansion, usize) -> Type) -> Type {
    let mut depth = MAX_DEPTH;
    loop {
        let mut expansion = Expansion { by_name, fields: 0 };
        let ty = expand(&mut expansion, depth);
        if expansion.fields <= MAX_FIELDS || depth == 1 {
            return ty;
        }
        depth -= 1;
    }
}

impl Expansion<'_> {
    fn field(&mut self, field: &FieldDescriptor, depth: usize) -> Type {
        match field.kind() {
            Kind::Message(entry) if field.is_map() => Type::Map(
                Box::new(self.field(&entry.map_entry_key_field(), depth)),
                Box::new(self.field(&entry.map_entry_value_field(), depth)),
            ),
            kind if field.is_list() => Type::List(Box::new(self.item(&kind, depth))),
            kind => self.item(&kind, depth),
        }
    }

    fn item(&mut self, kind: &Kind, depth: usize) -> Type {
        match (kind, scalar_type(&proto_kind(kind))) {
            (Kind::Enum(e), _) if e.values().any(|v| (self.by_name)(v.name())) => Type::String,
            (_, Some(ty)) => ty,
            (Kind::Message(message), _) if depth > 0 && self.fields <= MAX_FIELDS => {
                self.fields += message.fields().len();
                let fields = message.fields().map(|field| Field {
                    name: field.name().into(),
                    ty: self.field(&field, depth - 1),
                    secret: is_redacted(&field),
                });
                Type::Record(RecordType {
                    name: message.name().into(),
                    fields: fields.collect(),
                })
            }
            _ => Type::Opaque(kind_name(kind)),
        }
    }
}

/// Whether the field has `[debug_redact = true]`, which is protobuf's word for a secret.
pub fn is_redacted(field: &FieldDescriptor) -> bool {
    let options = field.options();
    let flag = options.get_field_by_name("debug_redact");
    flag.is_some_and(|flag| flag.as_bool() == Some(true))
}

/// The message that a path can go on into.
pub fn inner_message(field: &FieldDescriptor) -> Option<MessageDescriptor> {
    let is_plain = !field.is_list() && !field.is_map();
    let is_record = scalar_type(&proto_kind(&field.kind())).is_none();
    (field.kind().as_message().cloned()).filter(|_| is_plain && is_record)
}

/// How to read `field` as `ty`, or why it cannot be.
pub fn field_shape(field: &FieldDescriptor, ty: &Type) -> Result<Shape<ProtoField>, String> {
    match (field.kind(), ty) {
        (_, Type::Opaque(_)) => Ok(Shape::Scalar(ty.clone())),
        (Kind::Message(entry), Type::Map(key, value)) if field.is_map() => {
            field_shape(&entry.map_entry_key_field(), key)?;
            let value = field_shape(&entry.map_entry_value_field(), value)?;
            Ok(Shape::Map((**key).clone(), Box::new(value)))
        }
        (kind, Type::List(item)) if field.is_list() => {
            Ok(Shape::List(Box::new(item_shape(&kind, item, field)?)))
        }
        _ if field.is_list() || field.is_map() => Err(mismatch(field, ty)),
        (kind, _) => item_shape(&kind, ty, field),
    }
}

fn item_shape(kind: &Kind, ty: &Type, of: &FieldDescriptor) -> Result<Shape<ProtoField>, String> {
    match (kind, scalar_type(&proto_kind(kind)), ty) {
        (Kind::Message(message), None, Type::Record(record)) => record_shape(message, record),
        (_, _, Type::Opaque(_))
        | (Kind::Enum(_), _, Type::String)
        | (_, Some(Type::Int | Type::Uint), Type::Int | Type::Uint) => {
            Ok(Shape::Scalar(ty.clone()))
        }
        (_, Some(own), _) if own == *ty => Ok(Shape::Scalar(own)),
        _ => Err(mismatch(of, ty)),
    }
}

pub fn record_shape(
    message: &MessageDescriptor,
    record: &RecordType,
) -> Result<Shape<ProtoField>, String> {
    let read = |wanted: &Field| {
        let Some(field) = message.get_field_by_name(&wanted.name) else {
            let names = message.fields().map(|field| field.name().to_owned());
            let hint = closest(&wanted.name, names).map(|name| format!(", only `{name}`"));
            let (message, name) = (message.full_name(), &wanted.name);
            return Err(format!(
                "`{message}` has no field `{name}`{}",
                hint.unwrap_or_default()
            ));
        };
        let shape = field_shape(&field, &wanted.ty)?;
        let path = vec![proto_field(&field)];
        Ok(Read { path, shape })
    };
    record
        .fields
        .iter()
        .map(read)
        .collect::<Result<_, _>>()
        .map(Shape::Record)
}

fn mismatch(field: &FieldDescriptor, ty: &Type) -> String {
    let declared = match field.kind() {
        _ if field.is_map() => "map".into(),
        kind if field.is_list() => format!("repeated {}", kind_name(&kind)),
        kind => kind_name(&kind),
    };
    format!(
        "`{}` is `{declared}`, which does not fit `{ty}`",
        field.full_name()
    )
}

fn kind_name(kind: &Kind) -> String {
    format!("{kind:?}")
}

pub fn proto_field(field: &FieldDescriptor) -> ProtoField {
    let oneof = field.containing_oneof();
    let members = oneof.iter().flat_map(|oneof| oneof.fields());
    let rivals = members.filter(|member| member != field);
    ProtoField {
        name: field.name().into(),
        number: field.number(),
        kind: field_kind(field),
        repeated: field.is_list() || field.is_map(),
        tracks_presence: field.supports_presence(),
        required: field.is_required(),
        rivals: rivals.map(|r| (r.number(), field_kind(&r))).collect(),
        default: default(field),
    }
}

fn field_kind(field: &FieldDescriptor) -> ProtoKind {
    match field.kind() {
        _ if field.is_group() => ProtoKind::Group,
        Kind::Message(entry) if field.is_map() => {
            let parts = [entry.map_entry_key_field(), entry.map_entry_value_field()];
            ProtoKind::Entry(Box::new(parts.map(|part| proto_field(&part))))
        }
        kind => proto_kind(&kind),
    }
}

fn proto_kind(kind: &Kind) -> ProtoKind {
    match kind {
        Kind::Double => ProtoKind::Double,
        Kind::Float => ProtoKind::Float,
        Kind::Int32 => ProtoKind::Int32,
        Kind::Int64 => ProtoKind::Int64,
        Kind::Uint32 => ProtoKind::Uint32,
        Kind::Uint64 => ProtoKind::Uint64,
        Kind::Sint32 => ProtoKind::Sint32,
        Kind::Sint64 => ProtoKind::Sint64,
        Kind::Fixed32 => ProtoKind::Fixed32,
        Kind::Fixed64 => ProtoKind::Fixed64,
        Kind::Sfixed32 => ProtoKind::Sfixed32,
        Kind::Sfixed64 => ProtoKind::Sfixed64,
        Kind::Bool => ProtoKind::Bool,
        Kind::String => ProtoKind::String,
        Kind::Bytes => ProtoKind::Bytes,
        Kind::Enum(names) => {
            // Of several names for a number, the first one declared is its own.
            let values = names.enum_descriptor_proto().value.iter();
            ProtoKind::Enum {
                values: values.map(|v| (v.number(), v.name().into())).collect(),
                closed: names.parent_file().syntax() == Syntax::Proto2,
            }
        }
        Kind::Message(message) => match message.full_name().strip_prefix("google.protobuf.") {
            Some("Duration") => ProtoKind::Duration,
            Some("Timestamp") => ProtoKind::Timestamp,
            Some(name) if name.ends_with("Value") => match message.get_field_by_name("value") {
                Some(value) if value.kind().as_message().is_none() => {
                    ProtoKind::Wrapper(Box::new(proto_kind(&value.kind())))
                }
                _ => ProtoKind::Message,
            },
            _ => ProtoKind::Message,
        },
    }
}

fn scalar_type(kind: &ProtoKind) -> Option<Type> {
    use ProtoKind::*;
    Some(match kind {
        Bool => Type::Bool,
        Int32 | Int64 | Sint32 | Sint64 | Sfixed32 | Sfixed64 | Enum { .. } => Type::Int,
        Uint32 | Uint64 | Fixed32 | Fixed64 => Type::Uint,
        Float | Double => Type::Double,
        String => Type::String,
        Bytes => Type::Bytes,
        Duration => Type::Duration,
        Timestamp => Type::Timestamp,
        Wrapper(inner) => return scalar_type(inner),
        Message | Group | Entry(_) => return None,
    })
}

/// proto2's `[default = …]`, or the first value of a proto2 enum.
fn default(field: &FieldDescriptor) -> Option<Value> {
    use prost_reflect::Value as Proto;
    let declared = field.field_descriptor_proto().default_value.is_some();
    Some(match Proto::default_value_for_field(field) {
        Proto::EnumNumber(number) if number != 0 => Value::Int(number.into()),
        _ if !declared => return None,
        Proto::Bool(value) => Value::Bool(value),
        Proto::I32(value) => Value::Int(value.into()),
        Proto::I64(value) => Value::Int(value),
        Proto::U32(value) => Value::Uint(value.into()),
        Proto::U64(value) => Value::Uint(value),
        Proto::F32(value) => Value::Double(value.into()),
        Proto::F64(value) => Value::Double(value),
        Proto::String(value) => value.as_str().into(),
        Proto::Bytes(value) => Value::Bytes(value.as_ref().into()),
        _ => return None,
    })
}
