//! Thrift's messages and gRPC's are the same however their bytes arrive, and a Thrift call that is
//! read can be written. A store that was cut anywhere gives the frames before the cut.
//!
//! An input's first byte chooses the reader.

use std::sync::LazyLock;

use serde_json::json;
use sessc_ir::Ir;
use sessc_ir::json::{self, read_fields};
use sessc_ir::monitor::RoleId;
use sessc_ir::wire::ThriftFormat;
use sessc_proxy_runtime::codecs::thrift::{Message, Messages};
use sessc_proxy_runtime::codecs::write::Outgoing;
use sessc_proxy_runtime::codecs::{Codecs, Frame, Frames, Origin};
use sessc_proxy_runtime::readers::{read_frame, write_frame};
use sessc_proxy_runtime::sessions::Sighting;

use super::support::{chunks, compile, grpc_frame};

pub const SCHEMA: &str = "enum Size { SMALL = 1 }
union Way { 1: string card, 2: i16 points }
struct Item { 1: i8 a = 3, 2: optional double b, 3: binary c, 4: Size size }
service Api {
  void put(1: Way way, 2: set<i32> ids, 3: uuid tag, 4: map<i64, Item> items, 30: list<list<bool>> rows, 6: bool on)
}";
pub const PROTOCOL: &str = r#"global protocol P(role C, role S) {
  put(way: Way, ids: list<int>, tag: string, items: map<int, Item>, rows: list<list<bool>>, on: bool) from C to S;
}
wire W: thrift "api.thrift" binary { put = request Api.put; }
wire Own: http { session = query["s"]; put = request POST "/own"; }
link C, S over W;
component X plays C { speaks Own; }"#;

const LIMIT: usize = 300;
const GRPC: u8 = 4;
const STORE: u8 = 5;

static THRIFT: LazyLock<[(Ir, Codecs); 4]> = LazyLock::new(|| {
    ["binary", "binary framed", "compact", "compact framed"].map(|style| {
        let ir = compile(&PROTOCOL.replace("binary", style), SCHEMA)
            .pop()
            .unwrap();
        let codecs = Codecs::new(&ir, RoleId(1), LIMIT);
        (ir, codecs)
    })
});

pub fn seeds() -> Vec<Vec<u8>> {
    let payload = json!({
        "way": {"points": -2}, "ids": [1, 300], "tag": "00112233-4455-6677-8899-aabbccddeeff",
        "items": {"7": {"b": 0.5, "c": "YQ==", "size": 1}}, "rows": [[true, false], []], "on": true,
    });
    let calls = THRIFT.iter().map(|(ir, codecs)| {
        let fields = &ir.monitor.messages[0].fields;
        let payload = read_fields(&payload, fields, json::Origin::Body).unwrap();
        write_thrift(
            codecs,
            &Sighting {
                payload,
                ..Sighting::default()
            },
        )
        .unwrap()
    });
    let mut stored = Vec::new();
    write_frame(&mut stored, b"step").unwrap();
    let streams = (0..).zip(calls.chain([grpc_frame(b"call"), stored]));
    streams
        .map(|(reader, message)| [vec![reader], message.repeat(2)].concat())
        .collect()
}

pub fn check(input: &[u8]) -> bool {
    match input {
        [GRPC, stream @ ..] => grpc(stream),
        [STORE, stream @ ..] => store(stream),
        [style, stream @ ..] => thrift(&THRIFT[usize::from(style % 4)].1, stream),
        [] => false,
    }
}

fn thrift(codecs: &Codecs, stream: &[u8]) -> bool {
    let format = codecs.thrift_format().unwrap();
    let (messages, is_garbled) = split_thrift(format, LIMIT, [stream]);
    let parts = |all: &[Message]| {
        Vec::from_iter(
            all.iter()
                .map(|it| (it.header.clone(), it.bytes.clone(), it.body.clone())),
        )
    };
    for most in [1, 9] {
        let (others, is_too) = split_thrift(format, LIMIT, chunks(stream, most));
        assert_eq!((parts(&others), is_too), (parts(&messages), is_garbled));
    }
    assert!(stream.starts_with(&Vec::from_iter(
        messages.iter().flat_map(|it| it.bytes.clone())
    )));
    let rewritten = messages
        .into_iter()
        .filter_map(|Message { header, body, .. }| {
            let (call, sighting) = codecs.thrift(header.clone(), Ok(&body), Origin::default());
            call.reply(&header, Ok(&body));
            write_thrift(codecs, &sighting.filter(|it| it.fault.is_none())?)
        });
    let read_back = |written: &Vec<u8>| {
        let (messages, _) = split_thrift(format, written.len(), [&written[..]]);
        assert_eq!(messages[0].bytes, written);
    };
    rewritten.inspect(read_back).count() > 0
}

fn write_thrift(codecs: &Codecs, sighting: &Sighting) -> Option<Vec<u8>> {
    match codecs.write_request(sighting, None) {
        Ok(Outgoing::Thrift(_, message)) => Some(message),
        _ => None,
    }
}

/// The messages, and whether what follows them is garbled.
fn split_thrift<'a>(
    format: ThriftFormat,
    limit: usize,
    chunks: impl IntoIterator<Item = &'a [u8]>,
) -> (Vec<Message>, bool) {
    let (mut reader, mut messages) = (Messages::new(format, limit), Vec::new());
    for chunk in chunks {
        reader.buffer.extend_from_slice(chunk);
        while let Some(next) = reader.next_message().transpose() {
            match next {
                Ok(message) => messages.push(message),
                Err(_) => return (messages, true),
            }
        }
    }
    (messages, false)
}

fn grpc(stream: &[u8]) -> bool {
    let [whole, bytewise, uneven] = [4096, 1, 9].map(|most| {
        let (mut frames, mut joined, mut messages) = (Frames::new(16), Vec::new(), Vec::new());
        for chunk in chunks(stream, most) {
            frames.push(chunk.to_vec().into());
            while let Some(frame) = frames.next_frame() {
                let (Frame::Message(bytes) | Frame::TooLarge(bytes) | Frame::Overflow(bytes)) =
                    &frame;
                joined.extend_from_slice(bytes);
                messages.extend(Some(frame).filter(|it| !matches!(it, Frame::Overflow(_))));
            }
        }
        assert_eq!([joined, frames.rest().into()].concat(), stream);
        messages
    });
    assert_eq!([&bytewise, &uneven], [&whole; 2]);
    !whole.is_empty()
}

fn store(stream: &[u8]) -> bool {
    let read = |mut bytes: &[u8]| {
        std::iter::from_fn(|| read_frame(&mut bytes).transpose()).collect::<Result<Vec<_>, _>>()
    };
    let Ok(frames) = read(stream) else {
        return false;
    };
    let (mut written, mut ends) = (Vec::new(), Vec::new());
    for frame in &frames {
        write_frame(&mut written, frame).unwrap();
        ends.push(written.len());
    }
    assert!(stream.starts_with(&written));
    for cut in 0..written.len() {
        let whole = ends.partition_point(|end| *end <= cut);
        assert_eq!(read(&written[..cut]).unwrap(), frames[..whole]);
    }
    !frames.is_empty()
}
