//! What each step of the travel customer's monitor costs, from the bytes of its message.
//!
//! A release build prints nanoseconds. A debug build prints allocations, since counting takes time.

use std::alloc::System;
use std::error::Error;
use std::time::Instant;

use hyper::http::{HeaderMap, Request, Response, request};
use mimalloc::MiMalloc;
use prost::Message;
use sessc_ir::monitor::RoleId;
use sessc_ir::session::{Arrival, CallId, Event, Session, Verdict};
use sessc_ir::{Ir, Time};
use sessc_proxy_runtime::codecs::{self, Body, Codecs, GrpcCall, Origin};
use sessc_proxy_runtime::sessions::{Digester, Intake, Sighting};
use stats_alloc::StatsAlloc;
use travel_demo::proto::*;

#[cfg_attr(debug_assertions, global_allocator)]
static COUNTING: &StatsAlloc<System> = &stats_alloc::INSTRUMENTED_SYSTEM;
#[cfg_attr(not(debug_assertions), global_allocator)]
static _PLAIN: MiMalloc = MiMalloc;

/// Sessions that take each step between two readings of the clock.
const BATCH: usize = 128;
const ROUNDS: usize = if cfg!(debug_assertions) { 3 } else { 2001 };

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

struct Call {
    codecs: Codecs,
    head: request::Parts,
    request: Vec<u8>,
    reply: Vec<u8>,
}

struct Judge {
    ir: Ir,
    intake: Intake,
    digester: Digester,
}

fn main() -> Outcome {
    let path = std::env::args().nth(1).ok_or("name the customer's IR")?;
    let ir = Ir::from_json(&std::fs::read_to_string(path)?)?;
    let calls = booking(&ir)?;
    let judge = Judge {
        intake: Intake::new(&ir),
        digester: Digester::new(&[]),
        ir,
    };
    let rounds = (0..ROUNDS).map(|_| judge.round(&calls));
    let rounds = rounds.collect::<Outcome<Vec<_>>>()?;
    let labels = ["search", "results", "select", "providerRef", "book", "ok"];
    for (step, label) in labels.into_iter().enumerate() {
        let mut costs: Vec<f64> = rounds.iter().map(|round| round[step]).collect();
        costs.sort_by(f64::total_cmp);
        println!("{label} {:.1}", costs[ROUNDS / 2]);
    }
    Ok(())
}

impl Judge {
    /// The cost of each step, over a batch of new sessions.
    fn round(&self, calls: &[Call]) -> Outcome<Vec<f64>> {
        let (reply_head, ()) = Response::new(()).into_parts();
        let trailers = HeaderMap::from_iter([("grpc-status".parse()?, "0".parse()?)]);
        let mut sessions = vec![Session::start(&self.ir.monitor, Time(0)); BATCH];
        let mut costs = Vec::new();
        for (id, call) in (1..).map(CallId).zip(calls) {
            let bound = (0..BATCH).map(|_| call.codecs.grpc(&call.head, Origin::default()));
            let mut bound: Vec<GrpcCall> = bound.collect::<Option<_>>().ok_or("it is unbound")?;
            costs.push(self.cost(id, &mut sessions, &mut bound, |bound| {
                bound.request(&call.head, Body::Whole(&call.request))
            })?);
            costs.push(self.cost(id, &mut sessions, &mut bound, |bound| {
                match bound.reply(&reply_head, Body::Whole(&call.reply), Some(&trailers)) {
                    codecs::Outcome::Reply(sighting) => Some(sighting),
                    _ => None,
                }
            })?);
        }
        Ok(costs)
    }

    fn cost(
        &self,
        call: CallId,
        sessions: &mut [Session],
        bound: &mut [GrpcCall],
        scan: impl Fn(&mut GrpcCall) -> Option<Sighting>,
    ) -> Outcome<f64> {
        let (start, allocated) = (Instant::now(), COUNTING.stats().allocations);
        for (session, bound) in sessions.iter_mut().zip(bound) {
            let sighting = scan(bound).ok_or("a message has no label")?;
            let arrival = Arrival {
                message: sighting.message,
                payload: sighting.payload,
                fault: sighting.fault,
                call: Some(call),
                ..Arrival::default()
            };
            let arrival = (self.intake).admit(arrival, None, |it| self.digester.of_values(it));
            let outcome = session.step(&self.ir.monitor, Event::Message(arrival), Time(1));
            if outcome.verdict != Verdict::Pass {
                return Err(format!("{outcome:?}").into());
            }
        }
        let total = match cfg!(debug_assertions) {
            true => (COUNTING.stats().allocations - allocated) as f64,
            false => start.elapsed().as_nanos() as f64,
        };
        Ok(total / BATCH as f64)
    }
}

fn booking(ir: &Ir) -> Outcome<[Call; 3]> {
    let call = |callee: &str, method: &str, request, reply| -> Outcome<Call> {
        let role = ir.monitor.roles.iter().position(|role| role == callee);
        let role = RoleId(role.ok_or("it is not the travel protocol")?.try_into()?);
        let head = Request::post(format!("/travel.{callee}/{method}"))
            .header("content-type", "application/grpc")
            .header("x-session-id", "1234567");
        Ok(Call {
            codecs: Codecs::new(ir, role, 1 << 20),
            head: head.body(())?.into_parts().0,
            request,
            reply,
        })
    };
    let search = SearchRequest {
        origin: "London".into(),
        destination: "Lisbon".into(),
    };
    let flights = [("TP1351", 120), ("BA502", 145)].map(|(number, price)| Flight {
        number: number.into(),
        price,
    });
    let results = SearchReply {
        flights: flights.into(),
    };
    let select = SelectRequest {
        flight: "BA502".into(),
    };
    let reference = SelectReply {
        r#ref: "ref-1".into(),
    };
    let book = BookRequest {
        token: "ref-1".into(),
        payment: Some(Payment {
            card: travel_demo::GOOD_CARD.into(),
        }),
    };
    let ok = BookReply {
        confirmation: "booking-1".into(),
    };
    Ok([
        call("Agent", "Search", framed(search), framed(results))?,
        call("Agent", "Select", framed(select), framed(reference))?,
        call("Provider", "Book", framed(book), framed(ok))?,
    ])
}

fn framed(message: impl Message) -> Vec<u8> {
    let bytes = message.encode_to_vec();
    [&[0][..], &(bytes.len() as u32).to_be_bytes(), &bytes].concat()
}
