//! The protobuf scanner reads what prost reads, and the two differ only as `docs/grpc.md` says.

pub mod messages;

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};

use fastrand::Rng;
use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};
use prost_reflect::{DynamicMessage, FieldDescriptor, Kind, MessageDescriptor, Value as Proto};
use sessc_ir::monitor::RoleId;
use sessc_ir::types::Type;
use sessc_ir::value::Value;
use sessc_proxy_runtime::codecs::{Body, Codecs, Origin};
use sessc_proxy_runtime::sessions::{Fault, Sighting};

use super::support::{LIMIT, compile, grpc_frame, request_head};
use messages::{PROTO2, PROTO3, random_message};

const PROTOCOL: &str = r#"global protocol P(role C, role S) { m(all: All) from C to S; }
wire W: grpc "api.proto" { session = stream; m = request Api.Send; }
link C, S over W;"#;

pub static SCHEMAS: LazyLock<[Schema; 2]> = LazyLock::new(|| [PROTO3, PROTO2].map(Schema::new));

pub struct Schema {
    pub all: MessageDescriptor,
    ty: Type,
    codecs: Codecs,
}

pub fn seeds() -> Vec<Vec<u8>> {
    let message =
        |seed: usize| random_message(&SCHEMAS[seed % 2].all, &mut Rng::with_seed(seed as u64));
    (0..40).map(message).collect()
}

pub fn check(bytes: &[u8]) -> bool {
    SCHEMAS.iter().filter(|it| it.compare(bytes)).count() > 0
}

impl Schema {
    fn new(proto: &str) -> Schema {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("api.proto"), proto).unwrap();
        let mut compiler = protox::Compiler::new([folder.path()]).unwrap();
        let pool = compiler.open_file("api.proto").unwrap().descriptor_pool();
        let ir = &compile(PROTOCOL, proto)[1];
        Schema {
            all: pool.get_message_by_name("All").unwrap(),
            ty: ir.monitor.messages[0].fields[0].ty.clone(),
            codecs: Codecs::new(ir, RoleId(1), LIMIT),
        }
    }

    fn scan(&self, bytes: &[u8]) -> Sighting {
        let head = request_head("POST", "/Api/Send", "application/grpc");
        let mut call = self.codecs.grpc(&head, Origin::default()).unwrap();
        call.request(&head, Body::Whole(&grpc_frame(bytes)))
            .unwrap()
    }

    /// Compares the two readings, and says whether both sides had one.
    pub fn compare(&self, bytes: &[u8]) -> bool {
        let scanned = self.scan(bytes);
        if has_mistyped_map(&self.all, bytes) {
            return false;
        }
        match (
            DynamicMessage::decode(self.all.clone(), bytes),
            scanned.fault,
        ) {
            (Ok(parsed), None) if !has_unnamed_size(&parsed) => {
                let wanted = expected(&Proto::Message(parsed), &self.ty);
                // As text, so that a NaN equals itself.
                assert_eq!(
                    format!("{:?}", scanned.payload[0]),
                    format!("{wanted:?}"),
                    "{bytes:02x?}"
                );
                return true;
            }
            (Ok(_), None) | (Err(_), Some(_)) => {}
            (Ok(parsed), Some(fault)) => assert!(
                matches!(fault, Fault::Invalid(_))
                    && (has_invalid_time(&parsed) || !is_plain(&self.all, bytes)),
                "only prost reads {bytes:02x?}: {fault:?}"
            ),
            (Err(error), None) => assert!(
                !is_plain(&self.all, bytes) || error.to_string().contains("recursion limit"),
                "only sessc reads {bytes:02x?}: {error}"
            ),
        }
        false
    }
}

/// prost takes a map's number for an entry whatever its wire type, where other parsers skip it.
fn has_mistyped_map(all: &MessageDescriptor, mut bytes: &[u8]) -> bool {
    while let Ok((number, wire_type)) = decode_key(&mut bytes) {
        if all
            .get_field(number)
            .is_some_and(|it| it.is_map() && !takes(&it, wire_type))
        {
            return true;
        }
        if skip_field(wire_type, number, &mut bytes, DecodeContext::default()).is_err() {
            break;
        }
    }
    false
}

/// prost does not know that proto2's enums are closed.
fn has_unnamed_size(all: &DynamicMessage) -> bool {
    let size = all.get_field_by_name("size");
    size.is_some_and(|size| !matches!(*size, Proto::EnumNumber(3 | 7)))
}

/// By the comments in `duration.proto` and `timestamp.proto`.
fn has_invalid_time(all: &DynamicMessage) -> bool {
    let parts = |name| Some(time_parts(all.get_field_by_name(name)?.as_message()?));
    let is_duration = |(seconds, nanos): (i128, i128)| {
        seconds.abs() <= 315_576_000_000 && nanos.abs() < 1_000_000_000 && seconds * nanos >= 0
    };
    let is_timestamp =
        |parts| matches!(parts, (-62_135_596_800..=253_402_300_799, 0..1_000_000_000));
    !(parts("span").is_none_or(is_duration) && parts("at").is_none_or(is_timestamp))
}

fn time_parts(time: &DynamicMessage) -> (i128, i128) {
    let part = |number| time.get_field_by_number(number).unwrap();
    (
        part(1).as_i64().unwrap().into(),
        part(2).as_i32().unwrap().into(),
    )
}

/// False if a field has another wire type than its own, a map's entry has an unknown part, or a
/// value replaces an earlier one. Only then may one side refuse what the other reads.
fn is_plain(message: &MessageDescriptor, mut bytes: &[u8]) -> bool {
    let mut written = BTreeSet::new();
    while let Ok((number, wire_type)) = decode_key(&mut bytes) {
        let mut content = bytes;
        if skip_field(wire_type, number, &mut bytes, DecodeContext::default()).is_err() {
            break;
        }
        content = &content[..content.len() - bytes.len()];
        let Some(field) = message.get_field(number) else {
            match message.is_map_entry() {
                true => return false,
                false => continue,
            }
        };
        let place =
            (field.containing_oneof()).map_or(field.name().to_owned(), |it| it.name().into());
        let replaces = !field.is_list() && !field.is_map() && !written.insert(place);
        if wire_type == WireType::LengthDelimited {
            decode_varint(&mut content).unwrap();
        }
        let is_plain_inside = || (field.kind().as_message()).is_none_or(|it| is_plain(it, content));
        if replaces || !takes(&field, wire_type) || !is_plain_inside() {
            return false;
        }
    }
    true
}

fn takes(field: &FieldDescriptor, wire_type: WireType) -> bool {
    match field.kind() {
        Kind::Message(_) if field.is_group() => wire_type == WireType::StartGroup,
        kind => {
            wire_type == kind.wire_type()
                || field.is_list() && wire_type == WireType::LengthDelimited
        }
    }
}

fn expected(value: &Proto, ty: &Type) -> Value {
    let at = |message| {
        let (seconds, nanos) = time_parts(message);
        sessc_ir::value::Nanos::new(seconds * 1_000_000_000 + nanos).unwrap()
    };
    match (value, ty) {
        (Proto::Bool(value), _) => Value::Bool(*value),
        (Proto::I32(value) | Proto::EnumNumber(value), _) => Value::Int((*value).into()),
        (Proto::I64(value), _) => Value::Int(*value),
        (Proto::U32(value), _) => Value::Uint((*value).into()),
        (Proto::U64(value), _) => Value::Uint(*value),
        (Proto::F32(value), _) => Value::Double((*value).into()),
        (Proto::F64(value), _) => Value::Double(*value),
        (Proto::String(value), _) => value.as_str().into(),
        (Proto::Bytes(value), _) => Value::Bytes(value.as_ref().into()),
        (Proto::List(items), Type::List(item)) => items
            .iter()
            .map(|v| expected(v, item))
            .collect::<Vec<_>>()
            .into(),
        (Proto::Map(entries), Type::Map(key, item)) => {
            let entries = entries.iter().map(|(k, v)| {
                (
                    expected(&k.clone().into(), key).as_key().unwrap(),
                    expected(v, item),
                )
            });
            Value::Map(Arc::new(entries.collect()))
        }
        (Proto::Message(message), Type::Duration) => Value::Duration(at(message)),
        (Proto::Message(message), Type::Timestamp) => Value::Timestamp(at(message)),
        (Proto::Message(message), Type::Record(record)) => {
            let field = |name: &str| message.get_field_by_name(name).unwrap();
            Value::Record(
                record
                    .fields
                    .iter()
                    .map(|f| expected(&field(&f.name), &f.ty))
                    .collect(),
            )
        }
        (Proto::Message(wrapper), _) => expected(&wrapper.get_field_by_number(1).unwrap(), ty),
        other => panic!("{other:?}"),
    }
}
