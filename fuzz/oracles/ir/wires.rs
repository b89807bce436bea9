//! Gives an IR's codecs a call at each of their endpoints.

use fastrand::Rng;
use sessc_ir::Ir;
use sessc_ir::monitor::MessageId;
use sessc_ir::wire::{Endpoint, Piece, Segment};
use sessc_proxy_runtime::codecs::thrift::Header;
use sessc_proxy_runtime::codecs::{Body, Codecs, Origin, Side};
use sessc_proxy_runtime::sessions::{Refusal, Sighting};

use super::super::support::{LIMIT, grpc_frame, request_head};

/// Its component's IR writes both protobuf and JSON.
pub const TRANSLATED: &str = r#"global protocol P(role C, role S) {
  m(f2: int, inner: Inner, flags: map<int, bool>, span: duration, boxed: int) from C to S;
  k(texts: list<string>, f16: string) from S to C;
}
wire W: grpc "api.proto" { session = header["s"]; m = request Api.Send; k = reply m; }
wire Own: http { session = path.s; m = request POST "/own/{s}"; k = reply m; }
link C, S over W;
component X plays C { speaks Own; }"#;

const DOCUMENTS: [&[u8]; 3] = [
    br#"{"id": 1, "a": {"b": [1]}}"#,
    b"<a><b>1</b></a>",
    b"a[b]=1",
];
const PROTOBUF: &[u8] = b"\x0a\x02\x08\x01\x10\x01\x1a\x00";
const THRIFT: &[u8] = b"\x0c\0\x01\x08\0\x01\0\0\0\x01\0\0";

pub fn exercise(ir: &Ir, rng: &mut Rng) {
    for callee in ir.callees() {
        let codecs = Codecs::new(ir, callee, LIMIT);
        for exchange in ir.wires.iter().flat_map(|wire| &wire.exchanges) {
            call(&codecs, &exchange.endpoint, rng);
        }
        for (id, message) in (0..).zip(&ir.monitor.messages) {
            let _may_not_fit = codecs.fits(&Sighting {
                message: MessageId(id),
                session: Some("1".into()),
                payload: super::payload(message, rng),
                ..Sighting::default()
            });
        }
    }
}

/// A request, its reply and its refusal. `None` if it is not bound.
fn call(codecs: &Codecs, endpoint: &Endpoint, rng: &mut Rng) -> Option<()> {
    let (origin, refusal) = (Origin::default(), Refusal::Unavailable("é".into()));
    let reply = http::Response::builder()
        .header("grpc-status", "0")
        .body(());
    let (reply, ()) = reply.unwrap().into_parts();
    match endpoint {
        Endpoint::Grpc { path, .. } => {
            let (head, body) = (
                request_head("POST", path, "application/grpc"),
                grpc_frame(PROTOBUF),
            );
            let mut call = codecs.grpc(&head, origin)?;
            call.request(&head, Body::Whole(&body));
            call.streamed_reply(&reply, Body::Whole(&body));
            call.reply(&reply, Body::Whole(&body), None);
        }
        Endpoint::Http { method, path } => {
            let segments = path.iter().map(|segment| match segment {
                Segment::Literal(text) => format!("/{text}"),
                Segment::One { prefix, suffix, .. } => format!("/{prefix}1{suffix}"),
                Segment::Rest(_) => "/a/b".into(),
            });
            let head = request_head(method, &String::from_iter(segments), "");
            let body = Body::Whole(rng.choice(DOCUMENTS)?);
            let mut call = codecs.http(&head, origin)?;
            call.request(&head, body);
            call.reply(&reply, body);
            assert!(call.refusal(&refusal, Side::Request).status().as_u16() >= 400);
        }
        Endpoint::Thrift(method) => {
            let header = |kind| Header {
                name: method.name.clone().into(),
                kind,
                sequence: 0,
            };
            let (call, _) = codecs.thrift(header(1), Ok(THRIFT), origin);
            call.reply(&header(2), Ok(THRIFT));
            call.refuse(&refusal, Side::Request);
            call.write_acknowledgement();
        }
        Endpoint::Greeting => _ = codecs.lines(origin)?.greeting()?.reply(b"220 a b\r\n"),
        Endpoint::Command(pattern) | Endpoint::CommandBody(pattern) => {
            let pieces = pattern.0.iter().map(|piece| match piece {
                Piece::Literal(text) => text,
                Piece::Blank => " ",
                Piece::Capture(_) => "1",
            });
            let codec = codecs.lines(origin)?;
            let (call, _) = codec.command(String::from_iter(pieces).as_bytes(), false);
            call.reply(b"250 a\r\n");
            call.body(b"a\r\n");
            let error = codec.refusal(&refusal, Side::Request);
            assert_eq!(
                error.iter().position(|byte| *byte == b'\n'),
                Some(error.len() - 1)
            );
        }
    }
    Some(())
}
