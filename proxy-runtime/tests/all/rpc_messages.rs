//! The hand-written messages against the published `.proto` files.

use prost::Message;
use prost_reflect::{DescriptorPool, DynamicMessage, Kind, MapKey, MessageDescriptor, Value};
use sessc_proxy_runtime::rpc::messages::{
    Close, Envelope, Frame, Hello, JOIN, JoinRequest, LINK, Lease, Party, REGISTER, Receipt,
    Refusal, Session, WITHDRAW, Withdrawn,
};

fn published() -> DescriptorPool {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../proto");
    let files = protox::compile(
        ["sessc/v1/session.proto", "sessc/v1/broker.proto"],
        [folder],
    );
    DescriptorPool::from_file_descriptor_set(files.unwrap()).unwrap()
}

fn sample(kind: Kind) -> Value {
    match kind {
        Kind::String => Value::String("marked".into()),
        Kind::Bool => Value::Bool(true),
        Kind::Uint32 => Value::U32(u32::MAX),
        Kind::Uint64 => Value::U64(u64::MAX),
        Kind::Message(inner) => Value::Message(DynamicMessage::new(inner)),
        other => panic!("no sample of {other:?}"),
    }
}

/// Each published field must arrive under its own name and leave unchanged, and there is no other.
fn check<M: Message + Default + std::fmt::Debug>(published: &MessageDescriptor) {
    let shown = |message: &M| format!("{message:#?}");
    let blank = shown(&M::default());
    for field in published.fields() {
        let value = if field.is_map() {
            Value::Map([(MapKey::String("key".into()), sample(Kind::String))].into())
        } else if field.is_list() {
            Value::List(vec![sample(field.kind()); 2])
        } else {
            sample(field.kind())
        };
        let mut dynamic = DynamicMessage::new(published.clone());
        dynamic.set_field(&field, value);
        let bytes = dynamic.encode_to_vec();
        let ours = M::decode(&bytes[..]).unwrap();
        assert_eq!(ours.encode_to_vec(), bytes, "{}", field.full_name());

        let text = shown(&ours);
        let (changed, _) = (text.lines().zip(blank.lines()).find(|(a, b)| a != b)).unwrap();
        let oneof = field.containing_oneof();
        let name = oneof.as_ref().map_or(field.name(), |oneof| oneof.name());
        assert!(changed.trim().starts_with(&format!("{name}:")), "{text}");
    }
    let plain = published
        .fields()
        .filter(|it| it.containing_oneof().is_none());
    let members = blank.lines().filter(|line| line.contains(':')).count();
    assert_eq!(members, plain.count() + published.oneofs().count());
}

#[test]
fn the_messages_are_the_published_ones() {
    let pool = published();
    let messages = pool.all_messages().filter(|it| !it.is_map_entry());
    for message in messages {
        match message.name() {
            "Frame" => check::<Frame>(&message),
            "Hello" => check::<Hello>(&message),
            "Envelope" => check::<Envelope>(&message),
            "Close" => check::<Close>(&message),
            "Receipt" => check::<Receipt>(&message),
            "Refusal" => check::<Refusal>(&message),
            "Party" => check::<Party>(&message),
            "Lease" => check::<Lease>(&message),
            "Withdrawn" => check::<Withdrawn>(&message),
            "JoinRequest" => check::<JoinRequest>(&message),
            "Session" => check::<Session>(&message),
            other => panic!("{other} has no Rust message"),
        }
    }
    let mut paths = Vec::new();
    for service in pool.services() {
        let name = service.full_name();
        paths.extend(service.methods().map(|it| format!("/{name}/{}", it.name())));
    }
    assert_eq!(paths, [LINK, REGISTER, WITHDRAW, JOIN]);
}
