//! Gives a trace the verdicts of an enforcing proxy.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;
use std::io::{self, BufRead, Read, Write};
use std::sync::Arc;
use std::time::Duration;

use sessc_ir::json::{self, Origin};
use sessc_ir::monitor::{Carriage, Message, MessageId, RoleId};
use sessc_ir::session::{Arrival, CallId, EdgeId, Ending, Failure, Fault, Phase, Session, Verdict};
use sessc_ir::{Ir, Time};

use super::call_names::CallNames;
use super::line::{Line, Number, Start, time};
use super::summary::Summary;
use crate::records::Subject;
use crate::sessions::{Digester, Edition, Intake, Key, Retention, Settings, Table};

const MAX_LINE_BYTES: u64 = 256 << 20;

#[derive(Debug)]
pub enum ReplayError {
    Read(io::Error),
    Write(io::Error),
    /// The line, counted from 1, is not a line of a trace for this protocol.
    Line(u64, String),
}

struct Replay {
    ir: Arc<Ir>,
    edition: Arc<Edition>,
    table: Table,
    intake: Intake,
    digester: Digester,
    roles: BTreeMap<String, RoleId>,
    messages: BTreeMap<String, Vec<MessageId>>,
    /// Requests that would not have gone on. The trace may still hold their replies.
    refused: HashMap<(Option<Arc<str>>, CallId), RoleId>,
    /// The sessions of the open calls whose reply may bring a key.
    births: HashMap<CallId, Key>,
    names: CallNames,
    line_number: u64,
    /// A proxy wrote the trace, so it tells how every call ended.
    recorded: bool,
    taken: BTreeSet<EdgeId>,
    summary: Summary,
}

/// Writes the records that an enforcing proxy would, a JSON object a line.
pub fn replay(
    ir: &Ir,
    mut trace: impl BufRead,
    mut out: impl Write,
) -> Result<Summary, ReplayError> {
    let mut replay = Replay::new(Arc::new(ir.clone()));
    let mut bytes = Vec::new();
    for number in 1.. {
        bytes.clear();
        let read = (&mut trace)
            .take(MAX_LINE_BYTES)
            .read_until(b'\n', &mut bytes);
        if read.map_err(ReplayError::Read)? == 0 {
            break;
        }
        replay.line_number = number;
        let played = replay.play_text(&bytes);
        replay.write_records(&mut out).map_err(ReplayError::Write)?;
        played.map_err(|cause| ReplayError::Line(number, cause))?;
    }
    out.flush().map_err(ReplayError::Write)?;
    replay.summary.note_coverage(&ir.monitor, &replay.taken);
    Ok(replay.summary)
}

fn moment(seconds: f64) -> Result<Time, String> {
    time(seconds).ok_or_else(|| "`at` is too large: it counts seconds, up to 9e9".into())
}

fn new_table(edition: &Arc<Edition>) -> Table {
    let mut table = Table::new(edition.clone(), Retention::default());
    table.calls_are_live = false;
    table
}

impl Replay {
    fn new(ir: Arc<Ir>) -> Replay {
        let mut messages: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (id, message) in (0..).map(MessageId).zip(&ir.monitor.messages) {
            messages.entry(message.label.clone()).or_default().push(id);
        }
        let names = ir.monitor.roles.iter().cloned();
        let edition = Edition::new(ir.clone(), &Settings::default());
        Replay {
            table: new_table(&edition),
            edition,
            intake: Intake::new(&ir),
            digester: Digester::new(&[]),
            roles: names.zip((0..).map(RoleId)).collect(),
            messages,
            refused: HashMap::new(),
            births: HashMap::new(),
            names: CallNames::default(),
            line_number: 0,
            recorded: false,
            taken: BTreeSet::new(),
            summary: Summary::default(),
            ir,
        }
    }

    fn write_records(&mut self, out: &mut impl Write) -> io::Result<()> {
        let effects = &mut self.table.effects;
        self.taken.extend(effects.taken.drain(..));
        effects.released.clear();
        effects.aborted.clear();
        for record in effects.records.drain(..) {
            self.summary.count(&record);
            serde_json::to_writer(&mut *out, &record)?;
            out.write_all(b"\n")?;
        }
        Ok(())
    }

    fn play_text(&mut self, bytes: &[u8]) -> Result<(), String> {
        if bytes.len() as u64 >= MAX_LINE_BYTES {
            return Err(format!("it is longer than {} MiB", MAX_LINE_BYTES >> 20));
        }
        let text = str::from_utf8(bytes).map_err(|_| "it is not UTF-8")?;
        let text = text.trim_start_matches('\u{feff}').trim();
        if text.is_empty() {
            return Ok(());
        }
        if !text.starts_with('{') {
            return Err("it is not a JSON object; a trace has one on each line".into());
        }
        let mut mended = Vec::new();
        let mut line = crate::json::parse(text, &mut mended).map_err(|error| {
            let message = error.to_string();
            let cause = message.split(" at line ").next().unwrap_or_default();
            format!("{cause}, at column {}", error.column())
        })?;
        self.play(&mut line)
    }

    fn play(&mut self, line: &mut Line) -> Result<(), String> {
        let at = moment(line.at.ok_or("it has no `at`")?)?;
        if let Some(start) = &line.start {
            return self.start(start, at);
        }
        if at < self.table.now() && !self.recorded {
            self.summary.first_backwards.get_or_insert(self.line_number);
        }
        self.table.advance(at);
        let name = line.session.take().map(|name| name.0);
        let call = line.call.take().map(|call| match call {
            Number::Plain(number) => CallId(number),
            Number::Text(text) => CallId(self.digester.of_bytes(text.as_bytes())),
        });
        if line.from.is_some() || line.to.is_some() || line.label.is_some() {
            return self.play_message(name, call, line);
        }
        let acknowledged = line.acknowledged.then_some(Ending::Acknowledged);
        if let Some(ending) = line.failed.map(Ending::Failed).or(acknowledged) {
            let call = call.ok_or("it ends a call, and has no `call`")?;
            let name = name.or_else(|| self.names.get(call));
            let own = name.clone().map_or(Key::Unborn(call), Key::Named);
            let was_refused = self.refused.remove(&(name, call)).is_some();
            let key = self.take_open(Some(own.clone()), call, !was_refused);
            self.table.end_call(&key.unwrap_or(own), call, ending);
        } else if let (Some(name), true) = (&name, line.closed) {
            self.table.close(&Key::Named(name.clone()));
        } else if let (Some(name), Some(reason)) = (&name, &line.unchecked) {
            self.table.give_up(&Key::Named(name.clone()), reason);
        } else if let (Some(name), Some(abort)) = (&name, &line.aborted) {
            let cause = abort
                .violation(&self.ir.monitor)
                .ok_or("it blames no role")?;
            self.table.abort_for_peer(&Key::Named(name.clone()), cause);
        } else if line.payload.is_some() {
            return Err("a message needs `from`, `to` and `label`".into());
        }
        Ok(())
    }

    fn start(&mut self, start: &Start, at: Time) -> Result<(), String> {
        if start.session_wire {
            self.intake.use_session_wire(&self.ir);
        }
        let duration = |seconds| Duration::try_from_secs_f64(seconds).map_err(|e| e.to_string());
        match start.down_since {
            Some(down_since) => self.table.restart(moment(down_since)?, at),
            None => self.table = new_table(&self.edition),
        }
        self.recorded = true;
        self.table.calls_are_live = true;
        self.table.retention = Retention {
            idle: duration(start.idle)?,
            remember: duration(start.remember)?,
            max_sessions: start.max_sessions,
        };
        self.table.adopt_until = at.after(duration(start.adopt)?);
        Ok(())
    }

    fn role(&self, name: &str) -> Result<RoleId, String> {
        self.roles.get(name).copied().ok_or_else(|| {
            let (protocol, roles) = (&self.ir.protocol, self.ir.monitor.roles.join(", "));
            format!("{name:?} is no role of {protocol}, which has {roles}")
        })
    }

    fn play_message(
        &mut self,
        name: Option<Arc<str>>,
        call: Option<CallId>,
        line: &Line,
    ) -> Result<(), String> {
        let (Some(from), Some(to), Some(label)) = (&line.from, &line.to, &line.label) else {
            return Err("a message needs `from`, `to` and `label`".into());
        };
        let ends = (self.role(from)?, self.role(to)?);
        let ir = self.ir.clone();
        if ends.0 != ir.monitor.role && ends.1 != ir.monitor.role {
            return Ok(());
        }
        self.summary.messages += 1;
        let sought = self.messages.get(&**label).into_iter().flatten();
        let mut sought = sought.filter_map(|id| Some((*id, ir.monitor.message(*id)?)));
        let found = sought.find(|(_, message)| (message.from, message.to) == ends);
        let is_request = found.is_some_and(|(_, m)| matches!(m.carriage, Carriage::Request { .. }));
        let name = self.session_of(name, call, is_request);
        if call.is_some_and(|call| self.answers_refused(&name, call, ends.0)) {
            return Ok(());
        }
        let passed = match found {
            Some((id, message)) => {
                let arrival = self.arrival(id, message, call, line);
                self.judge(name.clone(), message, arrival, line.refused.is_some())
            }
            None => {
                self.report_stranger(name.as_ref(), from, to, label);
                false
            }
        };
        if let (Some(call), false, None) = (call, passed, &line.refused) {
            self.refused.insert((name, call), ends.0);
        }
        Ok(())
    }

    /// A reply belongs to its request's session, so a trace that is written by hand need not repeat it.
    fn session_of(
        &mut self,
        name: Option<Arc<str>>,
        call: Option<CallId>,
        is_request: bool,
    ) -> Option<Arc<str>> {
        let Some(call) = call.filter(|_| !self.recorded) else {
            return name;
        };
        self.names.sweep(|call, name| {
            self.refused.contains_key(&(Some(name.clone()), call))
                || self.table.may_be_open(&Key::Named(name.clone()), call)
        });
        match &name {
            Some(name) => self.names.insert(call, name.clone()),
            None if is_request => self.names.remove(call),
            None => return self.names.get(call),
        }
        name
    }

    /// The session in which `call` is open: the one named, or else the one that awaits its key.
    /// Sessions may number their calls alike, so only a line that `can_end` a call looks further.
    fn take_open(&mut self, named: Option<Key>, call: CallId, can_end: bool) -> Option<Key> {
        let awaiting = self.births.get(&call).filter(|_| can_end).cloned();
        let key = (named.into_iter().chain(awaiting)).find(|key| self.table.is_open(key, call));
        if can_end && (key.is_none() || self.births.get(&call) == key.as_ref()) {
            self.births.remove(&call);
        }
        key
    }

    fn answers_refused(&mut self, name: &Option<Arc<str>>, call: CallId, sender: RoleId) -> bool {
        let caller = self.refused.remove(&(name.clone(), call));
        let caller = caller.or_else(|| self.refused.remove(&(None, call)));
        caller.is_some_and(|caller| caller != sender)
    }

    fn arrival(
        &self,
        id: MessageId,
        message: &Message,
        call: Option<CallId>,
        line: &Line,
    ) -> Arrival {
        let absent = serde_json::Value::Object(serde_json::Map::new());
        let payload = line.payload.as_ref().unwrap_or(&absent);
        let read = |fields| json::read_fields(payload, fields, Origin::Trace);
        let mut misfits = Vec::new();
        let (payload, wrong) = match read(&message.fields) {
            Ok(values) => (values, None),
            Err(first) => {
                let each = message
                    .fields
                    .chunks(1)
                    .map(|field| read(field).ok()?.pop());
                let each = each.inspect(|value| misfits.push(value.is_none()));
                (
                    each.map(Option::unwrap_or_default).collect(),
                    Some(first.to_string()),
                )
            }
        };
        let invalid = line.invalid.clone().or(wrong).map(Fault::Invalid);
        let fault = line.unreadable.clone().map(Fault::Unreadable).or(invalid);
        let is_faulty = |index: usize| {
            let field = message.fields.get(index);
            misfits.get(index) == Some(&true)
                || field.is_some_and(|field| line.faulty.contains(&field.name))
        };
        let fault = fault.filter(|_| !self.intake.excuses(id, is_faulty));
        let arrival = Arrival {
            message: id,
            payload,
            call,
            fault,
            ..Arrival::default()
        };
        let digester = &self.digester;
        let retry_key = (line.retry.as_ref()).map(|key| digester.of_bytes(key.0.as_bytes()));
        (self.intake).admit(arrival, retry_key, |values| match &line.digest {
            Some(digest) => digester.of_bytes(digest.as_bytes()),
            None => digester.of_values(values),
        })
    }

    /// Whether the message would have gone on. One that the recording proxy `refused` never did,
    /// so it leaves no mark even if it passes now, as when its guard needs a withheld secret.
    fn judge(
        &mut self,
        name: Option<Arc<str>>,
        message: &Message,
        arrival: Arrival,
        refused: bool,
    ) -> bool {
        let call = arrival.call;
        let own_key = name.clone().map(Key::Named);
        let can_answer = !matches!(message.carriage, Carriage::Request { .. });
        let answered = call.and_then(|call| self.take_open(own_key.clone(), call, can_answer));
        if let (Some(call), Some(key)) = (call, answered) {
            if refused && self.table.would_pass(&self.edition, &key, arrival.clone()) {
                (self.table).end_call(&key, call, Ending::Failed(Failure::Indefinite));
                return true;
            }
            // With no store, the table cannot fail.
            let _ = self.table.reply(key, name, arrival);
            return true;
        }
        match (&message.carriage, &own_key) {
            // Its session ended while the call was open.
            (Carriage::Reply { .. }, _) if self.recorded => return true,
            (_, Some(key)) if !self.recorded => self.assume_success(key),
            _ => {}
        }
        let Ok((key, verdict)) = self.table.request(&self.edition, name, arrival) else {
            return false;
        };
        let passed = !matches!(verdict, Verdict::Refused(_) | Verdict::OverLimit(_));
        if let (Some(key), Some(call), true) = (key, call, passed) {
            if refused {
                (self.table).end_call(&key, call, Ending::Failed(Failure::Definite));
            } else if let Carriage::Request {
                key_in_reply: true, ..
            } = message.carriage
            {
                self.births.insert(call, key);
            }
        }
        passed
    }

    /// A trace need not say that a call succeeded, so such calls must not add up to a limit.
    fn assume_success(&mut self, key: &Key) {
        while let Some(call) = self.table.session(key).and_then(Session::call_at_limit) {
            self.table.end_call(key, call, Ending::Acknowledged);
        }
    }

    /// Reports a message that the role's machine has nowhere.
    fn report_stranger(&mut self, name: Option<&Arc<str>>, from: &str, to: &str, label: &str) {
        let (monitor, at) = (&self.ir.monitor, self.table.now());
        let session = name.and_then(|name| self.table.session(&Key::Named(name.clone())));
        let expected = match session {
            Some(session) if session.phase(monitor, at) == Phase::Unchecked => return,
            Some(session) => session.expected(monitor),
            None => Session::start(monitor, at).expected(monitor),
        };
        let subject = Subject {
            trace_id: None,
            monitor,
            session: name,
            at,
        };
        let record = subject.stranger(from, to, label, &expected);
        self.table.effects.records.push(record);
    }
}

impl fmt::Display for ReplayError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            ReplayError::Read(error) => write!(f, "cannot read the trace: {error}"),
            ReplayError::Write(error) => write!(f, "cannot write the records: {error}"),
            ReplayError::Line(number, cause) => write!(f, "line {number}: {cause}"),
        }
    }
}

impl std::error::Error for ReplayError {}
