//! Plays traces through the carried step function, with the adapter's reading of messages and its
//! violations. `corpus.py` says what this reads and prints.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::{Value as Json, json};
use sessc_adapter::{Role, Violation};
use sessc_ir::Time;
use sessc_ir::monitor::{Carriage, OnViolation, Opens};
use sessc_ir::session::{
    Arrival, CallId, Ending, Event, Finding, Identity, Phase, Session, Verdict,
};

/// One session of a trace.
struct Player<'a> {
    role: &'a Role,
    session: Option<Session>,
    now: Time,
    /// The callers of requests that would not have gone on.
    refused: HashMap<CallId, String>,
    records: Vec<Json>,
}

fn digest(text: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    text.hash(&mut hasher);
    hasher.finish()
}

fn record(it: Violation) -> Json {
    json!({
        "event": "violation", "kind": it.kind.name(), "blame": it.blame, "label": it.label,
        "expected": it.expected, "source": it.source,
    })
}

impl Player<'_> {
    fn step(&mut self, event: Event) -> Verdict {
        let monitor = self.role.monitor();
        let Some(session) = &mut self.session else {
            return Verdict::Pass;
        };
        let outcome = session.step(monitor, event, self.now);
        for finding in outcome.findings {
            self.records.push(match &finding {
                Finding::Violation(it) => record(self.role.violation(it)),
                Finding::Unchecked(id, _) => {
                    json!({"event": "unchecked", "label": monitor.label(*id)})
                }
                Finding::OverLimit(id, _) => json!({"event": "limit", "label": monitor.label(*id)}),
            });
            if let Finding::Violation(cause) = finding
                && cause.consequence == OnViolation::Abort
            {
                session.step(monitor, Event::Aborted(cause), self.now);
            }
        }
        outcome.verdict
    }

    fn advance(&mut self, to: Time) {
        while let Some(timer) =
            (self.session.as_ref()).and_then(|it| it.next_timer(self.role.monitor()))
            && timer < to
        {
            self.now = timer.offset(1).max(self.now);
            self.step(Event::Tick);
        }
        self.now = to;
    }

    fn play(&mut self, line: &Json) {
        let call = line["call"].as_u64().map(CallId);
        if let (Some(call), Ok(failure)) = (call, serde_json::from_value(line["failed"].clone())) {
            self.refused.remove(&call);
            self.step(Event::Ended(call, Ending::Failed(failure)));
        }
        let [from, to, label] = ["from", "to", "label"].map(|key| line[key].as_str().unwrap_or(""));
        if ![from, to].contains(&self.role.name()) {
            return;
        }
        let caller = call.and_then(|call| self.refused.remove(&call));
        if caller.is_none_or(|caller| caller == from) && !self.passes(line, [from, to, label], call)
        {
            self.refused
                .extend(call.map(|call| (call, from.to_owned())));
        }
    }

    fn passes(&mut self, line: &Json, [from, to, label]: [&str; 3], call: Option<CallId>) -> bool {
        let (role, monitor) = (self.role, self.role.monitor());
        let phase = self.session.as_ref().map(|it| it.phase(monitor, self.now));
        let fresh = Session::start(monitor, self.now);
        let Some(id) = role.find(from, to, label) else {
            let expected = self.session.as_ref().unwrap_or(&fresh).expected(monitor);
            let stranger = record(role.stranger(from, to, label, &expected));
            self.records
                .extend((phase != Some(Phase::Unchecked)).then_some(stranger));
            return false;
        };
        let payload = line.get("payload").map_or(String::new(), Json::to_string);
        let mut arrival = Arrival {
            call,
            ..role.read(id, &payload)
        };
        let (idempotent, opens) = match monitor.messages[id.index()].carriage {
            Carriage::Request {
                idempotent, opens, ..
            } => (idempotent, opens),
            _ => (false, Opens::NewKey),
        };
        let retry_key = line["retry"].as_str().map(digest);
        if (idempotent || retry_key.is_some()) && arrival.fault.is_none() {
            let payload = digest(format!("{:?}", arrival.payload));
            arrival.identity = Some(Identity { payload, retry_key });
        }
        let is_open = |it: &Session| it.open_calls().any(|open| Some(open) == call);
        if self.session.as_ref().is_some_and(is_open) {
            self.step(Event::Message(arrival));
            return true;
        }
        let joins = match opens {
            Opens::NewKey => phase.is_some(),
            Opens::NewOrEndedKey => matches!(phase, Some(Phase::Open | Phase::Blank)),
            Opens::Never => phase.is_some_and(|phase| phase != Phase::Blank),
        };
        if !joins && opens == Opens::Never {
            self.records
                .push(json!({"event": "unchecked", "label": label}));
            self.session = Some(Session::unchecked(self.now));
        } else if !joins {
            self.session = Some(fresh);
        }
        let verdict = self.step(Event::Message(arrival));
        let passes = !matches!(verdict, Verdict::Refused(_) | Verdict::OverLimit(_));
        (self.session).take_if(|it| !passes && !joins && it.aborted().is_none());
        passes
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    for request in std::io::stdin().lines() {
        let request = request?;
        let (ir, trace) = request.split_once('\t').ok_or("no tab")?;
        let role = Role::new(&std::fs::read_to_string(ir)?)?;
        let (mut players, mut now) = (HashMap::new(), Time(0));
        for line in std::fs::read_to_string(trace)?.lines() {
            let line: Json = serde_json::from_str(line)?;
            now = Time((line["at"].as_f64().ok_or("no time")? * 1e9).round() as i64);
            let Some(name) = line["session"].as_str() else {
                continue;
            };
            let player = players.entry(name.to_owned()).or_insert_with(|| Player {
                role: &role,
                session: None,
                now,
                refused: HashMap::new(),
                records: Vec::new(),
            });
            player.advance(now);
            player.play(&line);
        }
        let mut records = Vec::new();
        for (name, mut player) in players {
            player.advance(now);
            for mut record in player.records {
                record["session"] = name.as_str().into();
                records.push(record);
            }
        }
        println!("{}", Json::from(records));
    }
    Ok(())
}
