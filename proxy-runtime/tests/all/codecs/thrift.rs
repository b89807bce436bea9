//! Thrift's bytes, sound and not. The end-to-end tests compare them with Apache's library.

use serde_json::json;
use sessc_ir::wire::ThriftFormat;
use sessc_proxy_runtime::codecs::thrift::{Message, Messages};
use sessc_proxy_runtime::codecs::write::Outgoing;
use sessc_proxy_runtime::sessions::Fault;

use super::writing::Writer;
use super::{LIMIT, ORIGIN};

const FIELDS: &str =
    "way: Way, ids: list<int>, tag: string, inner: Inner, rows: list<list<bool>>, on: bool";
const STYLES: [&str; 4] = ["binary", "binary framed", "compact", "compact framed"];
const TAG: &str = "00112233-4455-6677-8899-aabbccddeeff";
const PUT: &[u8] = b"\x80\x01\0\x01\0\0\0\x03put\0\0\0\0";

fn wire(fields: &str, style: &str) -> Writer {
    Writer::new(
        fields,
        &format!("thrift \"api.thrift\" {style} {{ put = request Api.put; }}"),
    )
}

fn sample(writer: &Writer) -> (ThriftFormat, Vec<u8>) {
    let payload = json!({"way": {"points": -2}, "ids": [1, 300], "tag": TAG, "rows": [[true, false], []], "on": true});
    match writer.write(payload).unwrap() {
        Outgoing::Thrift(call, message) => (call.format(), message),
        _ => panic!("not Thrift"),
    }
}

pub fn only_message(format: ThriftFormat, bytes: &[u8]) -> Message {
    let mut messages = Messages::new(format, LIMIT);
    messages.buffer.extend(bytes);
    let message = messages.next_message().unwrap().unwrap();
    assert!(messages.buffer.is_empty());
    message
}

#[test]
fn messages_are_split_however_their_bytes_arrive() {
    let mut random = fastrand::Rng::with_seed(1);
    for style in STYLES {
        let (format, message) = sample(&wire(FIELDS, style));
        let (stream, mut found) = (message.repeat(50), Vec::new());
        let (mut messages, mut rest) = (Messages::new(format, message.len()), &stream[..]);
        while !rest.is_empty() {
            let most = random.choice([1, 7, 300]).unwrap();
            messages.buffer.extend(
                rest.split_off(..random.usize(1..=most).min(rest.len()))
                    .unwrap(),
            );
            found.extend(std::iter::from_fn(|| messages.next_message().unwrap()).map(|m| m.bytes));
        }
        assert_eq!(found, vec![message; 50], "{style}");
    }
}

#[test]
fn a_damaged_message_is_read_or_refused() {
    let mut random = fastrand::Rng::with_seed(2);
    for style in STYLES {
        let writer = wire(FIELDS, style);
        let ((format, sound), mut endings) = (sample(&writer), [0; 3]);
        for _ in 0..3000 {
            let mut messages = Messages::new(format, 1000);
            messages.buffer.extend(&sound);
            for _ in 0..random.usize(1..4) {
                messages.buffer[random.usize(..sound.len())] = random.u8(..) >> random.u8(..8);
            }
            let read = messages.next_message().ok().flatten();
            let read = read.and_then(|m| writer.codecs.thrift(m.header, Ok(&m.body), ORIGIN).1);
            endings[read.map_or(0, |sighting| 1 + usize::from(sighting.fault.is_some()))] += 1;
        }
        assert!(
            endings.iter().all(|count| *count > 0),
            "{style}: {endings:?}"
        );
    }
}

#[test]
fn depth_and_sizes_are_bounded_before_the_bytes_come() {
    let cases: [(&[u8], &str); 4] = [
        (
            &b"\x0c\0\x01".repeat(64),
            "nested deeper than the limit of 64",
        ),
        (b"\x0b\0\x01\x7f\xff\xff\xff", "larger than the limit"),
        (b"\x0f\0\x01\x08\xff\xff\xff\xff", "a size is negative"),
        (b"\x05\0\x01", "no known type"),
    ];
    for (body, cause) in cases {
        let mut messages = Messages::new(ThriftFormat::default(), LIMIT);
        messages.buffer.extend([PUT, body].concat());
        let garbled = messages.next_message().err().unwrap();
        assert!(garbled.cause.contains(cause), "{garbled:?}");
    }
}

#[test]
fn a_frame_holds_exactly_one_message() {
    let format = ThriftFormat {
        compact: false,
        framed: true,
    };
    for (length, cause) in [
        (PUT.len() + 2, "goes on after it"),
        (PUT.len(), "ends inside it"),
    ] {
        let mut messages = Messages::new(format, LIMIT);
        messages
            .buffer
            .extend([&(length as u32).to_be_bytes(), PUT, b"\0\0"].concat());
        assert!(messages.next_message().err().unwrap().cause.contains(cause));
    }
}

#[test]
fn fields_read_as_a_server_would_read_them() {
    let writer = wire("ids: list<int>, inner: Inner, on: bool", "");
    let read = |body: &[u8]| {
        let message = only_message(ThriftFormat::default(), &[PUT, body, b"\0"].concat());
        let sighting = writer
            .codecs
            .thrift(message.header, Ok(&message.body), ORIGIN)
            .1
            .unwrap();
        sighting.fault.map_or(Ok(sighting.payload), Err)
    };
    let payload = |json| Ok(writer.sighting(json).payload);
    let invalid = |cause: &str| Err(Fault::Invalid(cause.into()));
    let defaults = || payload(json!({"inner": {"a": 3, "b": "x"}}));
    assert_eq!(read(b""), defaults());
    assert_eq!(read(b"\x03\0\x06\x01"), defaults());
    assert_eq!(read(b"\x0c\0\x04\0"), payload(json!({"inner": {"a": 3}})));
    assert_eq!(
        read(b"\x02\0\x06\x02"),
        invalid("`body.on` is neither true nor false")
    );
    assert_eq!(
        read(b"\x02\0\x06\x01\x02\0\x06\0"),
        invalid("`body.on` is given more than once, and servers differ on which one counts")
    );
    assert_eq!(
        read(b"\x0e\0\x02\x03\0\0\0\x01\x07"),
        invalid("`body.ids` holds values of another type than its schema says")
    );
}

#[test]
fn unions_sets_and_uuids_take_only_what_they_can_hold() {
    let writer = wire(FIELDS, "compact");
    for (mut payload, cause) in [
        (
            json!({"way": {"card": "c", "points": 1}}),
            "a union holds only one of its fields",
        ),
        (
            json!({"way": {"points": 40000}}),
            "out of the range of `i16`",
        ),
        (json!({"ids": [1, 1]}), "a set holds no item twice"),
        (json!({"tag": "seven"}), "it is no `uuid`"),
        (json!({"tag": "7"}), "`tag` would not arrive as it was sent"),
    ] {
        payload
            .as_object_mut()
            .unwrap()
            .entry("tag")
            .or_insert(TAG.into());
        let text = writer.text(payload);
        assert!(text.contains(cause), "{text}");
    }
}
