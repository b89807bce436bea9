use std::path::Path;

use serde_json::{Value as Json, json};
use sessc_compiler::Compiler;
use sessc_compiler::source::MemoryLoader;
use sessc_ir::json::{Origin, read_fields};
use sessc_ir::monitor::{Carriage, MessageId, Opens};
use sessc_ir::session::{
    Arrival, CallId, Ending, Event, Failure, Finding, Identity, Mode, Phase, Session, Verdict,
    Violation,
};
use sessc_ir::{Ir, Time};

pub const TRAVEL: &str = include_str!("../../../../protocols/travel/travel.scr");

pub fn compile(text: &str, role: &str) -> Ir {
    let proto = include_str!("../../../../protocols/travel/travel.proto");
    let files = MemoryLoader::default()
        .with("travel.scr", text)
        .with("travel.proto", proto);
    let checked = Compiler::new()
        .check(Path::new("travel.scr"), None, &files)
        .unwrap();
    assert!(!checked.has_errors(), "{:#?}", checked.diagnostics);
    let protocol = checked.protocol().unwrap();
    checked.ir(protocol, protocol.role(role).unwrap()).unwrap()
}

/// The body of a protocol among A, B and C, as `role` sees it.
pub fn protocol(body: &str, role: &str) -> Ir {
    let roles = if body.contains(" C") {
        "role A, role B, role C"
    } else {
        "role A, role B"
    };
    let text =
        format!("use timing, refinements, concurrency;\nglobal protocol P({roles}) {{\n{body}\n}}");
    compile(&text, role)
}

pub fn id_of(ir: &Ir, label: &str) -> MessageId {
    let index = ir.monitor.messages.iter().position(|m| m.label == label);
    MessageId(index.unwrap_or_else(|| panic!("no label {label}")) as u32)
}

/// Binds a request and its replies as a wire would. `traits` are words of the wire's syntax.
pub fn bind(mut ir: Ir, request: &str, traits: &str, replies: &[&str]) -> Ir {
    let id = id_of(&ir, request);
    ir.monitor.messages[id.index()].carriage = Carriage::Request {
        idempotent: traits.contains("idempotent"),
        once: traits.contains("once"),
        opens: match traits {
            "joins" => Opens::Never,
            "reopens" | "born reopens" => Opens::NewOrEndedKey,
            _ => Opens::NewKey,
        },
        key_in_reply: traits.contains("born"),
    };
    for reply in replies {
        let reply = id_of(&ir, reply);
        ir.monitor.messages[reply.index()].carriage = Carriage::Reply { to: vec![id] };
    }
    ir
}

#[derive(Clone)]
pub struct Play {
    pub ir: Ir,
    pub session: Session,
    pub mode: Mode,
    pub retry_key: Option<u64>,
    now: Time,
    records: Vec<String>,
    released: Vec<String>,
}

fn describe(ir: &Ir, violation: &Violation) -> String {
    let kind = format!("{:?}", violation.kind).to_lowercase();
    format!("{kind} {}", ir.monitor.role_name(violation.blame))
}

fn name(ir: &Ir, verdict: &Verdict) -> String {
    match verdict {
        Verdict::Refused(violation) => describe(ir, violation),
        Verdict::Denied(_) => "denied".into(),
        Verdict::OverLimit(limit) => format!("limit {}", limit.name()),
        other => format!("{other:?}").to_lowercase(),
    }
}

impl Play {
    pub fn new(ir: Ir) -> Play {
        Play {
            session: Session::start(&ir.monitor, Time(0)),
            ir,
            mode: Mode::Enforce,
            retry_key: None,
            now: Time(0),
            records: Vec::new(),
            released: Vec::new(),
        }
    }

    pub fn travel(role: &str) -> Play {
        Play::new(compile(TRAVEL, role))
    }

    /// The customer, with flights on offer.
    pub fn offered() -> Play {
        let mut play = Play::travel("Customer");
        play.passes(1, "search", json!({"origin": "A", "destination": "B"}));
        play.passes(
            1,
            "results",
            json!({"flights": [{"number": "X1"}, {"number": "X2"}]}),
        );
        play
    }

    pub fn observing(mut self) -> Play {
        self.mode = Mode::Observe;
        self
    }

    pub fn step(&mut self, event: Event) -> String {
        let outcome = self.session.step(&self.ir.monitor, event, self.now);
        self.records
            .extend(outcome.findings.iter().map(|finding| match finding {
                Finding::Violation(violation) => describe(&self.ir, violation),
                Finding::Unchecked(..) => "unchecked".into(),
                Finding::OverLimit(_, limit) => format!("limit {}", limit.name()),
            }));
        let released = outcome.released.iter();
        let released =
            released.map(|(call, verdict)| format!("{} {}", call.0, name(&self.ir, verdict)));
        self.released.extend(released);
        name(&self.ir, &outcome.verdict)
    }

    /// Call 0 stands for none.
    pub fn send(&mut self, call: u64, label: &str, payload: Json) -> String {
        let id = id_of(&self.ir, label);
        let message = &self.ir.monitor.messages[id.index()];
        let retry_key = self.retry_key.take();
        let idempotent = matches!(
            message.carriage,
            Carriage::Request {
                idempotent: true,
                ..
            }
        );
        let digest = payload
            .to_string()
            .bytes()
            .fold(0u64, |h, b| h.wrapping_mul(257) ^ u64::from(b));
        self.step(Event::Message(Arrival {
            message: id,
            payload: read_fields(&payload, &message.fields, Origin::Trace).unwrap(),
            call: (call > 0).then_some(CallId(call)),
            identity: (idempotent || retry_key.is_some()).then_some(Identity {
                payload: digest,
                retry_key,
            }),
            mode: self.mode,
            ..Arrival::default()
        }))
    }

    pub fn bare(&mut self, call: u64, label: &str) -> String {
        self.send(call, label, json!({}))
    }

    #[track_caller]
    pub fn passes(&mut self, call: u64, label: &str, payload: Json) {
        assert_eq!(self.send(call, label, payload), "pass", "{label}");
    }

    /// What the message would get, with the session left as it is.
    pub fn would(&self, label: &str, payload: Json) -> String {
        self.clone().send(9_999_999, label, payload)
    }

    pub fn keyed(&mut self, retry_key: u64) -> &mut Play {
        self.retry_key = Some(retry_key);
        self
    }

    pub fn acknowledge(&mut self, call: u64) {
        self.step(Event::Ended(CallId(call), Ending::Acknowledged));
    }

    pub fn undo(&mut self, call: u64) {
        self.step(Event::Ended(
            CallId(call),
            Ending::Failed(Failure::Definite),
        ));
    }

    pub fn lose(&mut self, call: u64) {
        self.step(Event::Ended(
            CallId(call),
            Ending::Failed(Failure::Indefinite),
        ));
    }

    pub fn at(&mut self, seconds: f64) -> &mut Play {
        self.now = Time((seconds * 1e9).round() as i64);
        self.step(Event::Tick);
        self
    }

    pub fn down_until(&mut self, seconds: f64) {
        let down_since = self.now;
        self.now = Time((seconds * 1e9).round() as i64);
        self.step(Event::Restarted { down_since });
    }

    pub fn records(&mut self) -> Vec<String> {
        std::mem::take(&mut self.records)
    }

    pub fn released(&mut self) -> Vec<String> {
        std::mem::take(&mut self.released)
    }

    pub fn phase(&self) -> Phase {
        self.session.phase(&self.ir.monitor, self.now)
    }
}

pub const NONE: [&str; 0] = [];
