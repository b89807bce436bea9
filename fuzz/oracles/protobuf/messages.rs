//! Schemas with every kind of field, and messages of them that no encoder would write.

use fastrand::Rng;
use prost::encoding::encode_varint;
use prost_reflect::{FieldDescriptor, Kind, MessageDescriptor};

pub const PROTO3: &str = r#"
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

pub const PROTO2: &str = r#"
syntax = "proto2";
service Api { rpc Send(All) returns (All); }
enum Size { SMALL = 3; LARGE = 7; }
message All {
  optional int32 count = 1 [default = -5]; optional string name = 2 [default = "x"];
  optional group Extra = 3 { optional uint64 id = 4 [default = 9]; repeated bool bits = 5; }
  repeated group Row = 6 { optional double cell = 7; }
  optional Size size = 8;
}"#;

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

pub fn random_message(message: &MessageDescriptor, rng: &mut Rng) -> Vec<u8> {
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
