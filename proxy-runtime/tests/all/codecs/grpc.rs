use bytes::Bytes;
use sessc_ir::monitor::{Carriage, Opens};
use sessc_proxy_runtime::codecs::grpc::encode_status_message;
use sessc_proxy_runtime::codecs::{Body, Frame, Frames, GrpcCall};

use super::*;

const PROTO: &str = r#"
syntax = "proto3";
package shop;
service Api {
  rpc Buy(Item) returns (Item);
  rpc Ping(Item) returns (Item) { option idempotency_level = NO_SIDE_EFFECTS; }
  rpc Grant(Item) returns (Item);
  rpc Keep(stream Item) returns (stream Item);
  rpc Watch(Item) returns (stream Item);
}
message Item { string name = 1; int64 id = 2; }"#;

const UNARY: &str = r#"
global protocol P(role C, role S) {
  ping() from C to S;
  buy(name: string) from C to S;
  choice at S { ok(id: int) from S to C; } or { error(reason: string) from S to C; }
}
wire W: grpc "api.proto" {
  session = header["X-Session"];
  retry = header["x-retry"];
  ping = request Api.Ping { session = header["key-bin"] };
  buy = request shop.Api.Buy once;
  ok = reply buy;
  error = reply buy status ABORTED { reason = status.message };
  undo reply buy status RESOURCE_EXHAUSTED;
}
link C, S over W;"#;

const STREAMS: &str = r#"
global protocol P(role C, role S) {
  grant() from C to S;
  granted() from S to C;
  keep() from C to S;
  kept() from S to C;
  event(name: string) from S to C;
  gone() from S to C;
}
wire W: grpc "api.proto" {
  session = body.id;
  grant = request Api.Grant reopens;
  granted = reply grant { session = body.id };
  keep = request Api.Keep if body.name != "skip";
  kept = reply keep;
  gone = reply keep status NOT_FOUND;
  event = reply Api.Watch opens { session = stream + "/" + string(body.id) };
}
link C, S over W;"#;

const KEY: (&str, &str) = ("x-session", "s1");
const NAMED: &[u8] = b"\x0a\x01a";

pub fn frame(flag: u8, message: &[u8]) -> Vec<u8> {
    [&[flag], &(message.len() as u32).to_be_bytes()[..], message].concat()
}

fn send(server: &Server, path: &str, headers: Headers, body: Body) -> Json {
    let head = request_head("POST", path, headers);
    let call = server.codecs.grpc(&head, ORIGIN);
    server.show(call.and_then(|mut call| call.request(&head, body)))
}

fn buy(server: &Server, headers: Headers, body: &[u8]) -> Json {
    send(
        server,
        "/shop.Api/Buy",
        &[headers, &[KEY]].concat(),
        Body::Whole(body),
    )[2]
    .clone()
}

fn open(server: &Server, path: &str) -> (request::Parts, GrpcCall) {
    let head = request_head("POST", path, &[KEY]);
    let call = server.codecs.grpc(&head, ORIGIN).unwrap();
    (head, call)
}

#[test]
fn no_spelling_of_a_path_is_unbound() {
    let (server, body) = (Server::new(UNARY, PROTO), frame(0, NAMED));
    let spellings = [
        "/shop.Api/Buy",
        "/shop.Api/%42uy",
        "/shop.Api%2FBuy",
        "/shop.Api/Buy?x",
        "/shop.api/buy/",
        "//shop.Api/./x/../Buy",
    ];
    for path in spellings {
        let seen = send(&server, path, &[KEY], Body::Whole(&body));
        assert_eq!(seen, json!(["buy", "s1", {"name": "a"}]), "{path}");
    }
    assert_eq!(
        send(&server, "/shop.Api/Buyer", &[KEY], Body::Unread),
        Json::Null
    );
}

#[test]
fn a_compressed_message_is_read_within_the_limit() {
    let server = Server::new(UNARY, PROTO);
    let zlib = read_all(flate2::read::ZlibEncoder::new(NAMED, Default::default()));
    let two_members = [gzip(b"\x0a\x01z"), gzip(NAMED)].concat();
    for (coding, bytes) in [
        ("gzip", gzip(NAMED)),
        ("deflate", zlib),
        ("gzip", two_members),
    ] {
        let seen = buy(&server, &[("grpc-encoding", coding)], &frame(1, &bytes));
        assert_eq!(seen, json!({"name": "a"}));
    }
    let gzipped = [("grpc-encoding", "gzip")];
    assert_eq!(
        buy(&server, &gzipped, &frame(0, NAMED)),
        json!({"name": "a"})
    );
    assert_eq!(
        buy(&server, &gzipped, &frame(1, &gzip(&vec![0; LIMIT + 1]))),
        "unreadable: the body decompresses to more than the limit of 5242880 bytes"
    );
}

#[test]
fn an_unreadable_call_stays_bound() {
    let (server, good) = (Server::new(UNARY, PROTO), frame(0, NAMED));
    let cases: [(Headers, &[u8], &str); 8] = [
        (
            &[("content-type", "application/grpc+json")],
            &good,
            "content type",
        ),
        (
            &[("content-type", "application/grpc-web")],
            &good,
            "content type",
        ),
        (
            &[("grpc-encoding", "snappy")],
            &frame(1, NAMED),
            "encoding that the proxy",
        ),
        (&[], &frame(1, NAMED), "exactly one grpc-encoding"),
        (&[], &frame(2, NAMED), "unknown flag"),
        (&[], &good.repeat(2), "goes on after"),
        (&[], &good[..6], "ends inside"),
        (&[], b"", "no message"),
    ];
    for (headers, body, cause) in cases {
        let seen = buy(&server, headers, body);
        let is_cause = |text: &str| text.starts_with("unreadable") && text.contains(cause);
        assert!(seen.as_str().is_some_and(is_cause), "{cause}: {seen}");
    }
    assert_eq!(
        send(&server, "/shop.Api/Buy", &[KEY], Body::TooLarge),
        json!([
            "buy",
            "s1",
            "unreadable: the body is larger than the limit of 5242880 bytes"
        ])
    );
    let proto = [("content-type", "application/grpc+proto")];
    assert_eq!(buy(&server, &proto, &good), json!({"name": "a"}));
}

#[test]
fn keys_come_from_metadata() {
    let (server, body) = (Server::new(UNARY, PROTO), frame(0, NAMED));
    assert_eq!(buy(&server, &[KEY], &body), json!({"name": "a"}));
    assert_eq!(
        buy(&server, &[("x-session", "s2")], &body),
        "invalid: `header[\"x-session\"]` is given more than once, and servers differ on which one counts"
    );
    assert_eq!(
        send(&server, "/shop.Api/Buy", &[], Body::Whole(&body))[1],
        Json::Null
    );
    for spelling in ["/w==", "/w"] {
        let seen = send(
            &server,
            "/shop.Api/Ping",
            &[("key-bin", spelling)],
            Body::Unread,
        );
        assert_eq!(seen, json!(["ping", "/w==", {}]));
    }
    let head = request_head("POST", "/shop.Api/Ping", &[("x-retry", "r7")]);
    let mut call = server.codecs.grpc(&head, ORIGIN).unwrap();
    assert!(!call.reads_request() && !call.judges_reply());
    assert_eq!(
        call.request(&head, Body::Unread)
            .unwrap()
            .retry_key
            .unwrap(),
        b"r7"
    );
}

#[test]
fn each_ending_has_its_meaning() {
    let server = Server::new(UNARY, PROTO);
    let end = |path, status, head: Headers, trailers: Option<Headers>| {
        let (_, mut call) = open(&server, path);
        let (trailers, body) = (trailers.map(header_map), frame(0, b"\x10\x07"));
        server.outcome(call.reply(
            &reply_head(status, head),
            Body::Whole(&body),
            trailers.as_ref(),
        ))
    };
    let only = |head: Headers| end("/shop.Api/Buy", 200, head, None);
    let ok: Headers = &[("grpc-status", "0")];
    assert_eq!(
        end("/shop.Api/Buy", 200, &[], Some(ok)),
        json!(["ok", null, {"id": 7}])
    );
    assert_eq!(end("/shop.Api/Ping", 200, &[], Some(ok)), "acknowledged");
    let aborted = [("grpc-status", "10"), ("grpc-message", "caf%C3%A9 100%")];
    assert_eq!(
        only(&aborted),
        json!(["error", null, {"reason": "café 100%"}])
    );
    for code in (1..=17).filter(|code| *code != 10) {
        let definite = [3, 5, 6, 7, 8, 9, 11, 12, 16].contains(&code);
        let wanted = if definite { "definite" } else { "indefinite" };
        assert_eq!(
            only(&[("grpc-status", &code.to_string())]),
            wanted,
            "{code}"
        );
    }
    assert_eq!(
        only(&[aborted[0], ("sessc-refused", "request")]),
        "definite"
    );
    assert_eq!(
        only(&[("grpc-status", "9"), ("sessc-refused", "reply")]),
        "indefinite"
    );
    assert_eq!(only(&[]), "indefinite");
    assert_eq!(end("/shop.Api/Buy", 404, &[], None), "definite");
    assert_eq!(end("/shop.Api/Buy", 502, &[], None), "indefinite");
}

#[test]
fn a_status_message_is_escaped_and_bounded() {
    assert_eq!(encode_status_message("é 5%\r\nx"), "%C3%A9 5%25%0D%0Ax");
    let long = encode_status_message(&"é".repeat(5000));
    assert!(long.len() < 2100 && long.as_bytes().ends_with(b"%A9..."));
}

#[test]
fn each_message_of_a_stream_finds_its_session() {
    let server = Server::new(STREAMS, PROTO);
    let (head, mut call) = open(&server, "/shop.Api/Keep");
    let mut keep = |message: &[u8]| {
        let seen = call.request(&head, Body::Whole(&frame(0, message)));
        (server.show(seen), call.is_shared())
    };
    assert_eq!(keep(b"\x10\x01"), (json!(["keep", "1", {}]), false));
    assert_eq!(keep(b""), (json!(["keep", "1", {}]), false));
    assert_eq!(keep(b"\x0a\x04skip\x10\x09"), (Json::Null, false));
    assert_eq!(keep(b"\x10\x02"), (json!(["keep", "2", {}]), true));
    let head = reply_head(200, &[]);
    let kept = call.streamed_reply(&head, Body::Whole(&frame(0, b"\x10\x01")));
    assert_eq!(server.show(kept), json!(["kept", "1", {}]));
    let mut end = |code| {
        let trailers = header_map(&[("grpc-status", code)]);
        server.outcome(call.reply(&head, Body::Unread, Some(&trailers)))
    };
    assert_eq!(end("0"), "acknowledged");
    assert_eq!(end("5"), json!(["gone", "1", {}]));
}

#[test]
fn a_stream_needs_no_label_on_its_request() {
    let server = Server::new(STREAMS, PROTO);
    let (head, mut call) = open(&server, "/shop.Api/Watch");
    assert_eq!(call.request(&head, Body::Whole(&frame(0, b""))), None);
    let event = call.streamed_reply(&reply_head(200, &[]), Body::Whole(&frame(0, NAMED)));
    assert_eq!(
        server.show(event),
        json!(["event", "c0.3/0", {"name": "a"}])
    );
}

#[test]
fn the_monitor_learns_how_each_message_is_carried() {
    let carriage = |source, label| {
        let messages = Server::new(source, PROTO).ir.monitor.messages;
        let labels: Vec<String> = messages.iter().map(|m| m.label.clone()).collect();
        match &messages.iter().find(|m| m.label == label).unwrap().carriage {
            Carriage::Request {
                idempotent,
                once,
                opens,
                key_in_reply,
            } => Ok((*idempotent, *once, *opens, *key_in_reply)),
            Carriage::Reply { to } => Err(labels[to[0].index()].clone()),
            Carriage::Unspecified => panic!("{label}"),
        }
    };
    assert_eq!(
        carriage(UNARY, "ping"),
        Ok((true, false, Opens::NewKey, false))
    );
    assert_eq!(
        carriage(UNARY, "buy"),
        Ok((false, true, Opens::NewKey, false))
    );
    assert_eq!(carriage(UNARY, "error"), Err("buy".into()));
    assert_eq!(
        carriage(STREAMS, "grant"),
        Ok((false, false, Opens::NewOrEndedKey, true))
    );
    assert_eq!(
        carriage(STREAMS, "keep"),
        Ok((false, false, Opens::Never, false))
    );
    assert_eq!(
        carriage(STREAMS, "kept"),
        Ok((false, false, Opens::Never, false))
    );
    assert_eq!(
        carriage(STREAMS, "event"),
        Ok((false, false, Opens::NewKey, false))
    );
}

#[test]
fn two_senders_share_a_method() {
    let source = r#"
        global protocol P(role A, role B, role S) { bid() from A to S; bid() from B to S; }
        wire W: grpc "api.proto" {
          session = header["x-session"];
          bid from B = request Api.Buy;
          bid from A = request Api.Buy if header["x-from"] == "a";
        }
        link A, S over W;
        link S, B over W;"#;
    let server = Server::new(source, PROTO);
    let sender = |headers: Headers| {
        let head = request_head("POST", "/shop.Api/Buy", headers);
        let seen = server
            .codecs
            .grpc(&head, ORIGIN)
            .unwrap()
            .request(&head, Body::Unread);
        let monitor = &server.ir.monitor;
        monitor.role_name(monitor.message(seen.unwrap().message).unwrap().from)
    };
    assert_eq!(sender(&[("x-from", "a")]), "A");
    assert_eq!(sender(&[]), "B");
}

#[test]
fn frames_are_the_same_however_the_bytes_arrive() {
    let messages = [
        frame(0, b""),
        frame(0, b"abc"),
        frame(0, &[7; 11]),
        frame(1, &[8; 10]),
    ];
    let stream = [messages.concat(), vec![0, 0]].concat();
    for size in 1..=stream.len() {
        let mut frames = Frames::new(10);
        let mut found: Vec<(bool, Vec<u8>)> = Vec::new();
        for chunk in stream.chunks(size) {
            frames.push(Bytes::copy_from_slice(chunk));
            while let Some(frame) = frames.next_frame() {
                match frame {
                    Frame::Message(bytes) => found.push((true, bytes.into())),
                    Frame::TooLarge(bytes) => found.push((false, bytes.into())),
                    Frame::Overflow(bytes) => found.last_mut().unwrap().1.extend(bytes),
                }
            }
        }
        let wanted: Vec<_> = [true, true, false, true]
            .into_iter()
            .zip(messages.clone())
            .collect();
        assert_eq!(
            (found, frames.rest()),
            (wanted, Bytes::from_static(&[0, 0])),
            "{size}"
        );
    }
}
