//! Wires in reverse: the exact bytes that a payload becomes.

use std::path::Path;

use prost_reflect::{DescriptorPool, DynamicMessage};
use serde_json::{Value as Json, json};
use sessc_compiler::Compiler;
use sessc_compiler::source::MemoryLoader;
use sessc_ir::Ir;
use sessc_ir::json::{self, read_fields};
use sessc_ir::monitor::{MessageId, RoleId};
use sessc_proxy_runtime::codecs::write::{Original, Outgoing};
use sessc_proxy_runtime::codecs::{Body, Codecs, Outcome};
use sessc_proxy_runtime::sessions::{Failure, Sighting};
use sessc_proxy_runtime::translation::CallError;

use super::{LIMIT, ORIGIN};

const PROTO: &str = r#"syntax = "proto3";
import "google/protobuf/duration.proto";
import "google/protobuf/timestamp.proto";
import "google/protobuf/wrappers.proto";
service Api { rpc Put(All) returns (All); }
enum Colour { RED = 0; BLUE = 2; }
message Inner { int32 a = 1; string b = 2; }
message All {
  int32 i32 = 1; sint32 s32 = 2; sfixed32 sf32 = 3; uint32 u32 = 4; fixed32 f32 = 5;
  int64 i64 = 6; sint64 s64 = 7; sfixed64 sf64 = 8; uint64 u64 = 9; fixed64 f64 = 10;
  float ratio = 11; Colour colour = 12; Inner inner = 13; repeated sint32 numbers = 14;
  map<int32, Inner> by_id = 15; google.protobuf.Duration wait = 16; google.protobuf.Timestamp at = 17;
  google.protobuf.Int32Value boxed = 18; optional int32 limit = 19;
  oneof way { string card = 20; int32 points = 21; }
}"#;

pub const THRIFT: &str = "
union Way { 1: string card, 2: i16 points }
struct Inner { 1: i8 a = 3, 2: optional string b }
service Api {
  void put(1: Way way, 2: set<i32> ids, 3: uuid tag, 4: Inner inner = {'b': 'x'}, 5: list<list<bool>> rows, 6: bool on)
}";

/// The wire on which a client's proxy writes `put`.
pub struct Writer {
    ir: Ir,
    pub codecs: Codecs,
}

impl Writer {
    pub fn new(fields: &str, wire: &str) -> Writer {
        let source = format!(
            "type Card {{ number: string, cvc: int }}
            global protocol P(role C, role S) {{ put({fields}) from C to S; }}
            wire W: {wire}
            wire Own: http {{ session = query[\"s\"]; put = request POST \"/own\"; }}
            link C, S over W;
            component X plays C {{ speaks Own; }}"
        );
        let files = (MemoryLoader::default().with("test.scr", source))
            .with("api.proto", PROTO)
            .with("api.thrift", THRIFT);
        let checked = Compiler::new()
            .check(Path::new("test.scr"), None, &files)
            .unwrap();
        assert!(!checked.has_errors(), "{:#?}", checked.diagnostics);
        let ir = checked.component_ir(&checked.components[0]).unwrap();
        let ir = Ir::from_json(&ir.to_json().unwrap()).unwrap();
        let codecs = Codecs::new(&ir, RoleId(1), LIMIT);
        Writer { ir, codecs }
    }

    pub fn sighting(&self, payload: Json) -> Sighting {
        let fields = &self.ir.monitor.messages[0].fields;
        Sighting {
            message: MessageId(0),
            session: Some("17".into()),
            retry_key: Some(b"r 1".to_vec()),
            trace_id: None,
            payload: read_fields(&payload, fields, json::Origin::Body).unwrap(),
            fault: None,
            sender: None,
        }
    }

    pub fn write(&self, payload: Json) -> Result<Outgoing, String> {
        self.codecs.write_request(&self.sighting(payload), None)
    }

    /// The request as text, or why there is none.
    pub fn text(&self, payload: Json) -> String {
        match self.write(payload) {
            Ok(Outgoing::Http(_, head, body)) => {
                let headers = head.headers.iter();
                let headers: String = headers
                    .map(|(name, value)| format!(" {name}={value:?}"))
                    .collect();
                format!(
                    "{} {}{headers} {}",
                    head.method,
                    head.uri,
                    String::from_utf8_lossy(&body)
                )
            }
            Ok(Outgoing::Line(_, line)) => String::from_utf8(line).unwrap(),
            Ok(Outgoing::Grpc(_, _, body)) => all(&body[5..]).to_string(),
            Ok(Outgoing::Thrift(_, message)) => message.escape_ascii().to_string(),
            Err(cause) => cause,
        }
    }
}

fn http(fields: &str, request: &str) -> Writer {
    Writer::new(
        fields,
        &format!("http {{ session = stream; put = request {request}; }}"),
    )
}

fn grpc(fields: &str, clauses: &str) -> Writer {
    Writer::new(
        fields,
        &format!("grpc \"api.proto\" {{ session = stream; put = request Api.Put {clauses}; }}"),
    )
}

/// As an independent parser reads it.
fn all(bytes: &[u8]) -> DynamicMessage {
    static POOL: std::sync::LazyLock<DescriptorPool> = std::sync::LazyLock::new(|| {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("api.proto"), PROTO).unwrap();
        let files = protox::compile(["api.proto"], [folder.path()]).unwrap();
        DescriptorPool::from_file_descriptor_set(files).unwrap()
    });
    DynamicMessage::decode(POOL.get_message_by_name("All").unwrap(), bytes).unwrap()
}

#[test]
fn values_keys_and_conditions_go_to_their_places() {
    let writer = Writer::new(
        "key: string, card: Card, tags: list<string>, euros: int",
        r#"http {
          session = int(body.order.id);
          retry = header["idempotency-key"];
          write { header["x-api"] = 2 };
          put = request PUT "/b/{bucket}/{key=**}" if "uploads" in query && header["x-who"] == "alice" {
            card = Card { number: body.order.pan, cvc: header["x-cvc"] },
            tags = query["tag"],
            euros = body.cents / 100
          } write { path.bucket = "a b", body.order.note = "for " + session };
        }"#,
    );
    let payload = json!({"key": "x/ü?", "card": {"number": "42", "cvc": 7}, "tags": ["a&b", "c"], "euros": 3});
    assert_eq!(
        writer.text(payload),
        r#"PUT /b/a%20b/x/%C3%BC%3F?uploads&tag=a%26b&tag=c x-who="alice" x-cvc="7" idempotency-key="r 1" x-api="2" content-type="application/json" {"cents":300,"order":{"id":17,"note":"for 17","pan":"42"}}"#
    );
}

#[test]
fn a_body_can_be_a_form_or_xml() {
    let fields = "card: Card, tags: list<string>";
    let payload = || json!({"card": {"number": "<4&2>", "cvc": 7}, "tags": ["a", "b"]});
    assert_eq!(
        http(fields, "POST \"/\" write form").text(payload()),
        r#"POST / content-type="application/x-www-form-urlencoded" card%5Bcvc%5D=7&card%5Bnumber%5D=%3C4%262%3E&tags=a&tags=b"#
    );
    let xml = http(fields, "POST \"/\" write xml Pay").text(payload());
    assert!(xml.ends_with("<Pay><card><cvc>7</cvc><number>&lt;4&amp;2&gt;</number></card><tags>a</tags><tags>b</tags></Pay>"), "{xml}");
}

#[test]
fn what_would_not_arrive_is_refused_by_name() {
    let cases = [
        (
            "n: int",
            "POST \"/\" { n = body.n * 100 }",
            json!({"n": 7}),
            "`n` would not arrive as it was sent",
        ),
        (
            "n: int",
            "POST \"/\" if body.n > 0",
            json!({"n": 0}),
            "with these values, `put` would not fit its binding",
        ),
        (
            "s: string",
            "GET \"/\" { s = header[\"h\"] }",
            json!({"s": " a"}),
            "`s` would not arrive as it was sent",
        ),
        (
            "s: string",
            "GET \"/\" { s = header[\"h\"] }",
            json!({"s": "a\nb"}),
            "`s` does not fit `header[\"h\"]`: it has a control character",
        ),
        (
            "s: string",
            "GET \"/a/{s}\"",
            json!({"s": ""}),
            "a value does not fit `path.s`: it is empty",
        ),
        (
            "s: string",
            "GET \"/a/{s=**}\"",
            json!({"s": "b/../.."}),
            "a value does not fit `path.s`: it would lead to another path",
        ),
        (
            "s: string",
            "POST \"/\" { s = string(int(body.n)) } write { body.n = int(s) }",
            json!({"s": "007"}),
            "`s` would not arrive as it was sent",
        ),
    ];
    for (fields, request, payload, cause) in cases {
        assert_eq!(http(fields, request).text(payload), cause, "{request}");
    }
}

#[test]
fn a_label_goes_by_the_narrowest_binding_that_can_carry_it() {
    let writer = Writer::new(
        "n: int",
        r#"lines { put = request "small {n}" if int(line.n) < 10; put = request "Large {n}"; }"#,
    );
    assert_eq!(writer.text(json!({"n": 9})), "small 9\r\n");
    assert_eq!(writer.text(json!({"n": 10})), "Large 10\r\n");
}

#[test]
fn each_integer_type_takes_exactly_its_range() {
    let ranges: [(&[&str], &str, i128, i128); 4] = [
        (
            &["i32", "s32", "sf32"],
            "int",
            i32::MIN.into(),
            i32::MAX.into(),
        ),
        (&["u32", "f32"], "int", 0, u32::MAX.into()),
        (
            &["i64", "s64", "sf64"],
            "int",
            i64::MIN.into(),
            i64::MAX.into(),
        ),
        (&["u64", "f64"], "uint", 0, u64::MAX.into()),
    ];
    let mut random = fastrand::Rng::with_seed(5);
    for (names, ty, least, most) in ranges {
        for name in names {
            let writer = grpc(&format!("{name}: {ty}"), "");
            let text = |number: i128| writer.text(json!({*name: number.to_string()}));
            for number in (0..50)
                .map(|_| random.i128(least..=most))
                .chain([most])
                .chain((least < 0).then_some(least))
            {
                assert_eq!(text(number), format!("{name}:{number}"));
            }
            for number in [least - 1, most + 1]
                .into_iter()
                .filter(|_| name.ends_with("32"))
            {
                assert!(text(number).contains("out of the range"), "{name} {number}");
            }
        }
    }
}

#[test]
fn protobuf_is_written_as_a_parser_reads_it() {
    let cases = [
        (
            "wait: duration",
            json!({"wait": "-1.5s"}),
            "wait{seconds:-1,nanos:-500000000}",
        ),
        (
            "at: timestamp",
            json!({"at": "1969-12-31T23:59:59.25Z"}),
            "at{seconds:-1,nanos:250000000}",
        ),
        ("boxed: int, limit: int", json!({}), "boxed{},limit:0"),
        ("ratio: double", json!({"ratio": 0.1}), "ratio:0.1"),
        (
            "ratio: double",
            json!({"ratio": 1e39}),
            "`ratio` does not fit `body.ratio`: it is out of the range of `float`",
        ),
        ("colour: string", json!({"colour": "BLUE"}), "colour:BLUE"),
        (
            "numbers: list<int>",
            json!({"numbers": [0, -1]}),
            "numbers:[0,-1]",
        ),
        (
            "by_id: map<int, Inner>",
            json!({"by_id": {"0": {"b": "x"}}}),
            "by_id:[{key:0,value{b:\"x\"}}]",
        ),
        (
            "card: string, points: int",
            json!({"card": "c"}),
            "card:\"c\"",
        ),
        (
            "card: string, points: int",
            json!({"card": "c", "points": 1}),
            "`card` would not arrive as it was sent",
        ),
    ];
    for (fields, payload, expected) in cases {
        assert_eq!(grpc(fields, "").text(payload), expected, "{fields}");
    }
}

#[test]
fn the_rest_of_an_original_message_stays() {
    let writer = grpc("a: int, numbers: list<int>", "{ a = body.inner.a }");
    // `inner` comes in two pieces, one with an unknown field, around `i32` and packed `numbers`.
    let message = b"\x6a\x02\x08\x01\x08\x05\x72\x02\x02\x04\x6a\x05\x12\x01b\x78\x09";
    for (method, expected) in [
        (
            "/Api/Put",
            &b"\x08\x05\x6a\x07\x12\x01b\x78\x09\x08\x02\x70\x06"[..],
        ),
        ("/Api/Other", b"\x6a\x02\x08\x02\x70\x06"),
    ] {
        let original = Original {
            method: method.into(),
            message: message[..].into(),
        };
        let sighting = writer.sighting(json!({"a": 2, "numbers": [3]}));
        let Ok(Outgoing::Grpc(_, _, body)) =
            writer.codecs.write_request(&sighting, Some(&original))
        else {
            panic!("not written");
        };
        assert_eq!(&body[5..], expected);
    }
}

#[test]
fn an_error_stays_as_definite_as_it_was_on_every_wire() {
    let wires = [
        r#"http { session = stream; put = request POST "/"; undo reply status 500, 502; }"#,
        r#"grpc "api.proto" { session = stream; put = request Api.Put; undo reply status INTERNAL, ABORTED; }"#,
        r#"lines { put = request "PUT"; }"#,
        r#"thrift "api.thrift" { put = request Api.put; }"#,
    ];
    for writer in wires.map(|wire| Writer::new("", wire)) {
        for (code, failure) in
            (1..=16).flat_map(|code| [(code, Failure::Definite), (code, Failure::Indefinite)])
        {
            let error = CallError::new(failure, code, b"no\r\n250 OK", None);
            let outcome = match writer.write(json!({})).unwrap() {
                Outgoing::Http(call, ..) => {
                    let (head, body) = call.write_error(&error, None).into_parts();
                    call.reply(&head, Body::Whole(&body))
                }
                Outgoing::Grpc(mut call, ..) => {
                    call.reply(&call.write_error(&error).head, Body::Unread, None)
                }
                Outgoing::Line(call, _) => {
                    call.reply(&writer.codecs.lines(ORIGIN).unwrap().write_error(&error))
                        .0
                }
                Outgoing::Thrift(call, _) => {
                    let reply =
                        super::thrift::only_message(call.format(), &call.write_error(&error));
                    call.reply(&reply.header, Ok(&reply.body))
                }
            };
            assert!(
                matches!(outcome, Outcome::Failed(read) if read == failure),
                "{error:?} {outcome:?}"
            );
        }
    }
}
