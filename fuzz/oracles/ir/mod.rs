//! Whatever loads as an IR is saved and loaded again unchanged, and can be run: its sessions step
//! and survive the store, its mediator comes to rest, and its codecs read and write.

mod mutation;
mod wires;

use std::sync::Arc;

use fastrand::Rng;
use sessc_ir::mediator::{Input, MediatorState, Side};
use sessc_ir::monitor::{Message, MessageId, Monitor};
use sessc_ir::session::{Arrival, CallId, Ending, Event, Failure, Identity, Mode, Session};
use sessc_ir::types::Type;
use sessc_ir::value::Value;
use sessc_ir::{Ir, Time};

use super::support::{Sources, compile, halves, lower, read};
use super::{documents, frames, language};
#[allow(unused_imports, reason = "only the target mutates")]
pub use mutation::mutate;

const EVENTS: usize = 24;

pub fn seeds() -> Vec<Vec<u8>> {
    let mut irs = compile(documents::PROTOCOL, "");
    irs.extend(compile(frames::PROTOCOL, frames::SCHEMA));
    irs.extend(compile(
        wires::TRANSLATED,
        super::protobuf::messages::PROTO3,
    ));
    for input in language::protocols() {
        let (protocol, schema) = halves(&input);
        irs.extend(lower(&Sources { protocol, schema }.check()).pop());
    }
    let mut seeds: Vec<_> = irs
        .iter()
        .map(|ir| serde_json::to_vec(ir).unwrap())
        .collect();
    seeds.push(read("tests/formats/samples/1/ir.json").into());
    seeds
}

pub fn check(input: &[u8]) -> bool {
    let Ok(Ok(ir)) = str::from_utf8(input).map(Ir::from_json) else {
        return false;
    };
    let saved = serde_json::to_string(&ir).unwrap();
    let loaded = Ir::from_json(&saved).unwrap();
    // A NaN differs from itself.
    assert!(loaded == ir || format!("{loaded:?}") == format!("{ir:?}"));
    let rng = &mut Rng::with_seed(input.len() as u64);
    converse(&ir.monitor, rng);
    mediate(&ir, rng);
    for side in ir.component_side().iter().chain([&ir]) {
        wires::exercise(side, rng);
    }
    true
}

fn converse(monitor: &Monitor, rng: &mut Rng) {
    let mut now = Time(0);
    let mut session = Session::start(monitor, now);
    for number in 0..EVENTS {
        let event = event(monitor, &session, CallId(number as u64), now, rng);
        now = match session.next_timer(monitor).filter(|_| rng.u8(..8) == 0) {
            Some(timer) => now.max(timer.offset(1)),
            None => now.offset(1_000_000),
        };
        let stored =
            (number % 8 == 7).then(|| (rmp_serde::to_vec(&session).unwrap(), event.clone()));
        let outcome = (
            session.step(monitor, event, now),
            session.phase(monitor, now),
        );
        if let Some((stored, event)) = stored {
            let mut restored: Session = rmp_serde::from_slice(&stored).unwrap();
            assert_eq!(
                (
                    restored.step(monitor, event, now),
                    restored.phase(monitor, now)
                ),
                outcome
            );
        }
    }
}

/// Mostly a message that is due.
fn event(
    monitor: &Monitor,
    session: &Session,
    new_call: CallId,
    now: Time,
    rng: &mut Rng,
) -> Event {
    let open = rng.choice(Vec::from_iter(session.open_calls()));
    let any = rng
        .choice(0..monitor.messages.len())
        .map(|id| MessageId(id as u32));
    let due = rng
        .choice(session.expected(monitor))
        .filter(|_| rng.u8(..8) > 0);
    match (rng.u8(..16), open, due.or(any)) {
        (0, Some(call), _) => Event::Ended(call, Ending::Acknowledged),
        (1, Some(call), _) => Event::Ended(call, Ending::Failed(Failure::Definite)),
        (2, Some(call), _) => Event::Ended(call, Ending::Failed(Failure::Indefinite)),
        (3, ..) => Event::Restarted { down_since: now },
        (4, ..) | (.., None) => Event::Tick,
        (.., Some(message)) => Event::Message(Arrival {
            message,
            payload: payload(&monitor.messages[message.index()], rng),
            call: [None, open, Some(new_call)][rng.usize(..3)],
            identity: rng.bool().then(|| Identity {
                payload: 0,
                retry_key: rng.bool().then_some(0),
            }),
            mode: if rng.u8(..4) == 0 {
                Mode::Observe
            } else {
                Mode::Enforce
            },
            ..Arrival::default()
        }),
    }
}

fn mediate(ir: &Ir, rng: &mut Rng) {
    let Some(component) = &ir.component else {
        return;
    };
    let (mediator, mut state) = (&component.mediator, MediatorState::default());
    for from in Side::BOTH.into_iter().cycle().take(EVENTS) {
        let Some(message) = rng.choice(state.expected(mediator, from)) else {
            continue;
        };
        let messages = match from {
            Side::Component => &component.messages,
            Side::Network => &ir.monitor.messages,
        };
        let payload = payload(&messages[message.index()], rng);
        let _may_not_fit = state.accept(
            mediator,
            Input {
                from,
                message,
                payload,
            },
        );
        let rests = (0..100_000).any(|_| !matches!(state.step(mediator), Ok(Some(_))));
        assert!(rests, "the mediator acts for ever");
    }
}

fn payload(message: &Message, rng: &mut Rng) -> Vec<Value> {
    message.fields.iter().map(|it| value(&it.ty, rng)).collect()
}

fn value(ty: &Type, rng: &mut Rng) -> Value {
    match ty {
        Type::List(item) => vec![value(item, rng)].into(),
        Type::Map(key, item) => {
            let entry = value(key, rng).as_key().zip(Some(value(item, rng)));
            Value::Map(Arc::new(entry.into_iter().collect()))
        }
        Type::Record(record) => {
            Value::Record(record.fields.iter().map(|it| value(&it.ty, rng)).collect())
        }
        _ => {
            let texts = ["1", "1", "true", "-9223372036854775808", "5s", "é \r\n"];
            Value::from_text(texts[rng.usize(..texts.len())], ty).unwrap_or_else(|| Value::zero(ty))
        }
    }
}
