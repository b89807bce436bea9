//! The scanner against a full parser, on bytes that no encoder would write.

use std::sync::Arc;

use fastrand::Rng;
use prost::encoding::encode_varint;
use prost_reflect::{DynamicMessage, FieldDescriptor, Kind, MessageDescriptor, Value as Proto};
use sessc_ir::types::Type;
use sessc_ir::value::Value;
use sessc_proxy_runtime::codecs::Body;

use super::*;

const PROTO3: &str = r#"
syntax = "proto3";
import "google/protobuf/duration.proto";
import "google/protobuf/timestamp.proto";
import "google/protobuf/wrappers.proto";
service Api { rpc Send(All) returns (All); }
enum Colour { RED = 0; GREEN = 1; }
message Leaf { int32 a = 1; string b = 2; repeated sint64 c = 3; }
message Inner { Leaf leaf = 1; oneof pick { Leaf one = 2; uint32 two = 3; } }
message All {
  bool f1 = 1; int32 f2 = 2; int64 f3 = 3; uint32 f4 = 4; uint64 f5 = 5; sint32 f6 = 6;
  sint64 f7 = 7; fixed32 f8 = 8; fixed64 f9 = 9; sfixed32 f10 = 10; sfixed64 f11 = 11;
  float f12 = 12; double f13 = 13; string f14 = 14; bytes f15 = 15; Colour f16 = 16;
  Inner inner = 17; repeated Inner inners = 18; repeated int32 ints = 19;
  repeated fixed32 fixed = 20; repeated string texts = 21; repeated Colour colours = 22;
  map<string, Leaf> leaves = 23; map<sint32, bool> flags = 24;
  oneof choice { string text = 25; Inner nested = 26; int64 number = 27; }
  google.protobuf.Duration span = 28; google.protobuf.Timestamp at = 29;
  google.protobuf.Int32Value boxed = 30; optional int32 maybe = 536870911;
}"#;

const PROTO2: &str = r#"
syntax = "proto2";
service Api { rpc Send(All) returns (All); }
enum Size { SMALL = 3; LARGE = 7; }
message All {
  optional int32 count = 1 [default = -5]; optional string name = 2 [default = "x"];
  optional group Extra = 3 { optional uint64 id = 4 [default = 9]; repeated bool bits = 5; }
  repeated group Row = 6 { optional double cell = 7; }
  optional Size size = 8;
}"#;

fn server(proto: &str, payload: &str, mappings: &str) -> Server {
    let source = format!(
        "global protocol P(role C, role S) {{ m({payload}) from C to S; }}
         wire W: grpc \"api.proto\" {{ session = stream; m = request Api.Send {{ {mappings} }}; }}
         link C, S over W;"
    );
    Server::new(&source, proto)
}

fn sight(server: &Server, message: &[u8]) -> Option<Sighting> {
    let head = request_head("POST", "/Api/Send", &[]);
    let mut call = server.codecs.grpc(&head, ORIGIN).unwrap();
    call.request(&head, Body::Whole(&super::grpc::frame(0, message)))
}

fn payload(server: &Server, message: &[u8]) -> Json {
    server.show(sight(server, message))[2].clone()
}

fn descriptor(proto: &str) -> MessageDescriptor {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("api.proto"), proto).unwrap();
    let mut compiler = protox::Compiler::new([folder.path()]).unwrap();
    let pool = compiler.open_file("api.proto").unwrap().descriptor_pool();
    pool.get_message_by_name("All").unwrap()
}

fn tag(number: u32, wire_type: u64, out: &mut Vec<u8>) {
    encode_varint(u64::from(number) << 3 | wire_type, out);
}

fn delimited(number: u32, bytes: &[u8], out: &mut Vec<u8>) {
    tag(number, 2, out);
    encode_varint(bytes.len() as u64, out);
    out.extend(bytes);
}

/// The wire type and the bits of a number, which are often too many for its type.
fn number(kind: &Kind, rng: &mut Rng) -> (u64, Vec<u8>) {
    let mut varint = Vec::new();
    let bits = match kind {
        Kind::Float => return (5, rng.f32().to_le_bytes().into()),
        Kind::Double => return (1, rng.f64().to_le_bytes().into()),
        Kind::Fixed32 | Kind::Sfixed32 => return (5, rng.u32(..).to_le_bytes().into()),
        Kind::Fixed64 | Kind::Sfixed64 => return (1, rng.u64(..).to_le_bytes().into()),
        // The oracle does not know that proto2's enums are closed.
        Kind::Enum(names) if names.name() == "Size" => [3, 7][rng.usize(..2)],
        _ => rng.u64(..) >> rng.u32(..64),
    };
    encode_varint(bits, &mut varint);
    (0, varint)
}

fn random_field(field: &FieldDescriptor, rng: &mut Rng, out: &mut Vec<u8>) {
    match field.kind() {
        Kind::Message(inner) if field.is_group() => {
            tag(field.number(), 3, out);
            out.extend(random_message(&inner, rng));
            tag(field.number(), 4, out);
        }
        Kind::Message(inner) => delimited(field.number(), &random_message(&inner, rng), out),
        Kind::String | Kind::Bytes => {
            delimited(
                field.number(),
                ["", "a", "é"][rng.usize(..3)].as_bytes(),
                out,
            );
        }
        _ if ["seconds", "nanos"].contains(&field.name()) => {
            tag(field.number(), 0, out);
            encode_varint(rng.u64(..1_000_000_000), out);
        }
        kind if field.is_list() && rng.bool() => {
            let items = (0..rng.usize(..4)).flat_map(|_| number(&kind, rng).1);
            delimited(field.number(), &items.collect::<Vec<_>>(), out);
        }
        kind => {
            let (wire_type, bits) = number(&kind, rng);
            tag(field.number(), wire_type, out);
            out.extend(bits);
        }
    }
}

fn random_message(message: &MessageDescriptor, rng: &mut Rng) -> Vec<u8> {
    let fields: Vec<_> = message.fields().collect();
    let mut out = Vec::new();
    for _ in 0..rng.usize(..=2 * fields.len()) {
        random_field(&fields[rng.usize(..fields.len())], rng, &mut out);
        if !message.is_map_entry() && rng.u8(..8) == 0 {
            // An unknown group that holds what looks like a known field.
            tag(99, 3, &mut out);
            random_field(&fields[0], rng, &mut out);
            tag(99, 4, &mut out);
        }
    }
    out
}

fn expected(value: &Proto, ty: &Type) -> Value {
    let nanos = |message: &DynamicMessage| {
        let part = |number| message.get_field_by_number(number).unwrap();
        i128::from(part(1).as_i64().unwrap()) * 1_000_000_000
            + i128::from(part(2).as_i32().unwrap())
    };
    let at = |message| sessc_ir::value::Nanos::new(nanos(message)).unwrap();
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

/// Compares the two readings, and says whether both sides had one.
fn agrees(server: &Server, all: &MessageDescriptor, bytes: &[u8]) -> bool {
    let sighting = sight(server, bytes).unwrap();
    let (Ok(parsed), None) = (DynamicMessage::decode(all.clone(), bytes), &sighting.fault) else {
        return false;
    };
    let wanted = expected(
        &Proto::Message(parsed),
        &server.ir.monitor.messages[0].fields[0].ty,
    );
    // As text, so that a NaN equals itself.
    assert_eq!(
        format!("{:?}", sighting.payload[0]),
        format!("{wanted:?}"),
        "{bytes:02x?}"
    );
    true
}

#[test]
fn reads_what_a_full_parser_reads() {
    for proto in [PROTO3, PROTO2] {
        let (server, all) = (server(proto, "all: All", ""), descriptor(proto));
        let mut rng = Rng::with_seed(1);
        for _ in 0..1000 {
            let bytes = random_message(&all, &mut rng);
            assert!(agrees(&server, &all, &bytes), "{bytes:02x?}");
        }
    }
}

#[test]
fn damaged_bytes_are_refused_or_read_the_same() {
    let (server, all) = (server(PROTO3, "all: All", ""), descriptor(PROTO3));
    let mut rng = Rng::with_seed(2);
    let compared = (0..2000).filter(|_| {
        let mut bytes = random_message(&all, &mut rng);
        bytes.push(0);
        let position = rng.usize(..bytes.len());
        bytes[position] ^= 1 << rng.u8(..8);
        bytes.pop();
        agrees(&server, &all, &bytes)
    });
    assert!((200..1900).contains(&compared.count()));
}

#[test]
fn a_path_sees_merged_and_cleared_messages() {
    let server = server(
        PROTO3,
        "a: int, b: string, set: bool",
        "a = body.nested.leaf.a, b = body.nested.leaf.b, set = has(body.nested)",
    );
    let (a, b) = (
        b"\xd2\x01\x04\x0a\x02\x08\x07".as_slice(),
        b"\xd2\x01\x05\x0a\x03\x12\x01x".as_slice(),
    );
    let rival = b"\xd8\x01\x00".as_slice();
    assert_eq!(
        payload(&server, &[a, b].concat()),
        json!({"a": 7, "b": "x", "set": true})
    );
    assert_eq!(
        payload(&server, &[a, rival, b].concat()),
        json!({"a": 0, "b": "x", "set": true})
    );
    assert_eq!(
        payload(&server, &[a, b, rival].concat()),
        json!({"a": 0, "b": "", "set": false})
    );
}

#[test]
fn a_zero_is_present_only_where_presence_is_tracked() {
    let server = server(
        PROTO3,
        "plain: bool, maybe: bool",
        "plain = has(body.f2), maybe = has(body.maybe)",
    );
    let zeros = b"\x10\x00\xf8\xff\xff\xff\x0f\x00";
    assert_eq!(
        payload(&server, zeros),
        json!({"plain": false, "maybe": true})
    );
    assert_eq!(
        payload(&server, b"\x10\x01"),
        json!({"plain": true, "maybe": false})
    );
}

#[test]
fn an_enum_reads_by_name_and_a_closed_one_ignores_strangers() {
    let open = server(
        PROTO3,
        "f16: string, green: bool",
        "green = body.colours.exists(c, c == \"GREEN\")",
    );
    assert_eq!(
        payload(&open, b"\x80\x01\x01\xb0\x01\x01"),
        json!({"f16": "GREEN", "green": true})
    );
    assert_eq!(
        payload(&open, b"\x80\x01\x09"),
        json!({"f16": "9", "green": false})
    );
    let closed = server(PROTO2, "size: string", "");
    assert_eq!(payload(&closed, b""), json!({"size": "SMALL"}));
    assert_eq!(
        payload(&closed, b"\x40\x07\x40\x01"),
        json!({"size": "LARGE"})
    );
}

#[test]
fn a_comprehension_reads_only_the_fields_that_it_uses() {
    let mapping = "a = body.inners.filter(i, i.one.a != 0)[0].one.a, n = size(body.inners)";
    let server = server(PROTO3, "a: int, n: int", mapping);
    // The first item's `leaf.b` is not UTF-8, which would be a fault if it were read.
    let bytes = b"\x92\x01\x05\x0a\x03\x12\x01\xff\x92\x01\x04\x12\x02\x08\x05";
    assert_eq!(payload(&server, bytes), json!({"a": 5, "n": 2}));
}

#[test]
fn what_cannot_be_read_names_its_cause() {
    let server = server(
        PROTO3,
        "f14: string, f5: int, span: duration, flags: map<int, bool>, inners: list<Inner>",
        "",
    );
    let nested = [[0x9b, 0x06].repeat(101), [0x9c, 0x06].repeat(101)].concat();
    let many = b"\x92\x01\x00".repeat(200_000);
    let cases: [(&[u8], &str); 9] = [
        (b"\x72\x01\xff", "invalid: `body.f14` is not UTF-8"),
        (
            b"\x28\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01",
            "invalid: `body.f5` does not fit `int`",
        ),
        (
            b"\xe2\x01\x06\x10\x80\x94\xeb\xdc\x03",
            "invalid: `body.span` is not a valid duration",
        ),
        (
            b"\xc2\x01\x02\x18\x01",
            "invalid: `body.flags` has an entry with an unknown part",
        ),
        (
            b"\x72\x05a",
            "unreadable: the message is not protobuf: it ends inside a field",
        ),
        (
            b"\x00\x00",
            "unreadable: the message is not protobuf: a field's number",
        ),
        (
            b"\x9c\x06",
            "unreadable: the message is not protobuf: a group ends",
        ),
        (
            &nested,
            "unreadable: the message is not protobuf: groups are nested",
        ),
        (&many, "unreadable: a field holds more than the limit"),
    ];
    for (bytes, cause) in cases {
        let found = payload(&server, bytes);
        assert!(
            found.as_str().is_some_and(|text| text.starts_with(cause)),
            "{cause}: {found}"
        );
    }
    // Parsers keep a known number with another wire type among the unknown fields.
    assert_eq!(payload(&server, b"\x72\x01a\x70\x01")["f14"], "a");
}
