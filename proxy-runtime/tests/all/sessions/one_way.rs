//! A one-way message takes one step, which must come to the same as a request and its acknowledgement.

use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use sessc_ir::session::{Arrival, CallId, Event, Mode, Session};
use sessc_ir::value::Value;
use sessc_ir::{Ir, Time};
use sessc_proxy_runtime::sessions::{Call, Engine, Failure, Settings, Sighting, StateLocation};

use super::engine::{Proxy, at_once};
use super::play::{bind, id_of, protocol};

const LABELS: [&str; 5] = ["add", "clear", "note", "total", "done"];

type Told<'a> = Pin<Box<dyn Future<Output = bool> + 'a>>;

fn in_memory() -> Settings {
    Settings {
        state: StateLocation::Memory,
        ..Settings::default()
    }
}

fn tell(engine: &Engine, sighting: Sighting, in_one_step: bool) -> Told<'_> {
    Box::pin(async move {
        match in_one_step {
            true => engine.one_way(sighting).await.is_ok(),
            false => (engine.request(sighting).await.map(Call::acknowledge)).is_ok(),
        }
    })
}

/// The verdict of each message, with the turn in which it came.
fn verdicts(ir: &Ir, seed: u64, in_one_step: bool) -> Vec<(usize, bool)> {
    let proxy = Proxy::open(ir, in_memory()).unwrap();
    let mut random = fastrand::Rng::with_seed(seed);
    let (mut verdicts, mut waiting) = (Vec::new(), Vec::new());
    for turn in 0..40 {
        let label = LABELS[random.usize(..LABELS.len())];
        let sighting = Sighting {
            payload: vec![Value::Int(random.i64(0..3))],
            ..of(ir, label)
        };
        if label == "add" && random.u8(..3) == 0 {
            let call = at_once(proxy.engine.request(sighting));
            let failed = call.map(|call| call.fail(Failure::Indefinite));
            verdicts.push((turn, failed.is_ok()));
        } else {
            waiting.push(tell(&proxy.engine, sighting, in_one_step));
        }
        let mut cx = Context::from_waker(Waker::noop());
        waiting.retain_mut(|told| match told.as_mut().poll(&mut cx) {
            Poll::Ready(passed) => {
                verdicts.push((turn, passed));
                false
            }
            Poll::Pending => random.u8(..8) > 0,
        });
    }
    verdicts
}

#[test]
fn it_gets_the_same_verdicts_among_repeats_doubts_and_held_messages() {
    let ir = protocol(
        "var sum: int = 0;
        rec Next {
          choice at B {
            add(n: int) from B to A set sum = sum + n;
          } or {
            total(n: int) from B to A where n == sum;
          } or {
            clear(n: int) from B to A set sum = 0;
            pass(n: int) from A to C;
            done(n: int) from A to B;
            note(n: int) from C to B;
          }
          continue Next;
        }",
        "B",
    );
    let ir = bind(ir, "add", "idempotent", &[]);
    let mut seen = [0, 0];
    for seed in 0..100 {
        let expected = verdicts(&ir, seed, false);
        assert_eq!(verdicts(&ir, seed, true), expected, "seed {seed}");
        (expected.iter()).for_each(|(_, passed)| seen[usize::from(*passed)] += 1);
    }
    assert!(seen.iter().all(|count| *count > 300), "{seen:?}");
}

fn two_peers() -> Ir {
    let body = "first(n: int) from A to B; second(n: int) from C to B;";
    protocol(body, "B")
}

fn of(ir: &Ir, label: &str) -> Sighting {
    Sighting {
        message: id_of(ir, label),
        session: Some("s".into()),
        payload: vec![Value::Int(0)],
        ..Sighting::default()
    }
}

#[test]
fn one_that_is_cancelled_just_after_its_release_is_undone() {
    let ir = two_peers();
    let proxy = Proxy::open(&ir, in_memory()).unwrap();
    let mut held = tell(&proxy.engine, of(&ir, "second"), true);
    let polled = held.as_mut().poll(&mut Context::from_waker(Waker::noop()));
    assert!(polled.is_pending());
    assert!(at_once(tell(&proxy.engine, of(&ir, "first"), true)));
    drop(held);
    assert!(at_once(tell(&proxy.engine, of(&ir, "second"), true)));
}

#[test]
fn one_that_went_on_early_leaves_no_call_open() {
    let ir = two_peers();
    let mut session = Session::start(&ir.monitor, Time(0));
    let early = Arrival {
        message: id_of(&ir, "second"),
        call: Some(CallId(1)),
        mode: Mode::Observe,
        one_way: true,
        ..Arrival::default()
    };
    session.step(&ir.monitor, Event::Message(early), Time(0));
    assert!(session.holds(CallId(1)));
    assert_eq!(session.open_calls().count(), 0);
}
