//! The scanner against a full parser, on bytes that no encoder would write.

use fastrand::Rng;
use sessc_proxy_runtime::codecs::Body;

use super::*;
use crate::fuzzing::oracles::protobuf::SCHEMAS;
use crate::fuzzing::oracles::protobuf::messages::{PROTO2, PROTO3, random_message};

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

#[test]
fn reads_what_a_full_parser_reads() {
    for schema in &*SCHEMAS {
        let mut rng = Rng::with_seed(1);
        for _ in 0..1000 {
            let bytes = random_message(&schema.all, &mut rng);
            assert!(schema.compare(&bytes), "{bytes:02x?}");
        }
    }
}

#[test]
fn damaged_bytes_are_refused_or_read_the_same() {
    let [schema, _] = &*SCHEMAS;
    let mut rng = Rng::with_seed(2);
    let compared = (0..2000).filter(|_| {
        let mut bytes = random_message(&schema.all, &mut rng);
        bytes.push(0);
        let position = rng.usize(..bytes.len());
        bytes[position] ^= 1 << rng.u8(..8);
        bytes.pop();
        schema.compare(&bytes)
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
