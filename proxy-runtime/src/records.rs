//! What a proxy reports: a JSON object a line.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::Duration;

use serde::Serialize;
use sessc_ir::Time;
use sessc_ir::monitor::{MessageId, Monitor, ViolationKind};
use sessc_ir::session::{CallId, Finding, Limit, Violation};

use crate::TraceId;

/// Records that can wait for a slow reader. Later ones are counted and dropped.
const BACKLOG: usize = 65_536;
const BACKLOG_BYTES: usize = 64 << 20;
const FLUSH_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum RecordEvent {
    Violation,
    Unchecked,
    Incomplete,
    /// A message was refused at a limit, through no fault of its sender.
    Limit,
    /// A peer has ended the session.
    Aborted,
    /// A certificate may not play a role, or not in this session.
    Denied,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Record {
    pub event: RecordEvent,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<ViolationKind>,
    /// None for a message that has no key.
    pub session: Option<Arc<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub blame: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expected: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit: Option<&'static str>,
    pub reason: String,
    /// The role whose proxy this is.
    pub role: String,
    /// In seconds, as in a trace.
    pub at: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trace_id: Option<TraceId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub payload: Option<serde_json::Value>,
    /// The call of the message that the monitor judged. With `receiver`, it is for the live page.
    #[serde(skip)]
    pub call: Option<CallId>,
    #[serde(skip)]
    pub receiver: Option<String>,
}

/// The session and the moment that records are about.
pub(crate) struct Subject<'a> {
    pub monitor: &'a Monitor,
    pub session: Option<&'a Arc<str>>,
    pub at: Time,
    pub trace_id: Option<TraceId>,
}

impl Subject<'_> {
    fn record(&self, event: RecordEvent, message: Option<MessageId>, reason: String) -> Record {
        Record {
            event,
            kind: None,
            session: self.session.cloned(),
            blame: None,
            label: message.map(|message| self.monitor.label(message).into()),
            expected: None,
            source: None,
            limit: None,
            reason,
            role: self.monitor.role_name(self.monitor.role).into(),
            at: crate::trace::seconds(self.at),
            trace_id: self.trace_id,
            payload: None,
            call: None,
            receiver: None,
        }
    }

    fn labels(&self, messages: &[MessageId]) -> Vec<String> {
        let mut seen = std::collections::HashSet::new();
        let labels = messages.iter().map(|message| self.monitor.label(*message));
        (labels.filter(|label| seen.insert(*label)).map(Into::into)).collect()
    }

    pub fn finding(&self, finding: Finding) -> Record {
        match finding {
            Finding::Violation(violation) => self.violation(*violation),
            Finding::Unchecked(message, reason) => self.unchecked(Some(message), reason),
            Finding::OverLimit(message, limit) => self.over_limit(message, &limit),
        }
    }

    pub fn violation(&self, violation: Violation) -> Record {
        let message = Some(violation.message);
        let receiver = self.monitor.message(violation.message).map(|it| it.to);
        Record {
            receiver: receiver.map(|role| self.monitor.role_name(role).into()),
            kind: Some(violation.kind),
            blame: Some(self.monitor.role_name(violation.blame).into()),
            expected: Some(self.labels(&violation.expected)),
            source: Some(violation.source),
            ..self.record(RecordEvent::Violation, message, violation.reason)
        }
    }

    /// A message that the protocol does not have at all, which only a trace can hold.
    pub fn stranger(&self, from: &str, to: &str, label: &str, expected: &[MessageId]) -> Record {
        let reason = format!("`{label}` from {from} to {to} is no message of the protocol");
        let instead = (expected.first()).and_then(|id| self.monitor.message(*id));
        let instead = instead.or(self.monitor.messages.last());
        Record {
            kind: Some(ViolationKind::Order),
            blame: Some(from.into()),
            label: Some(label.into()),
            expected: Some(self.labels(expected)),
            source: instead.map(|message| message.source.clone()),
            ..self.record(RecordEvent::Violation, None, reason)
        }
    }

    pub fn aborted(&self, cause: &Violation) -> Record {
        Record {
            blame: Some(self.monitor.role_name(cause.blame).into()),
            ..self.record(RecordEvent::Aborted, None, cause.reason.clone())
        }
    }

    pub fn unchecked(&self, message: Option<MessageId>, reason: String) -> Record {
        self.record(RecordEvent::Unchecked, message, reason)
    }

    pub fn denied(&self, message: Option<MessageId>, reason: String) -> Record {
        self.record(RecordEvent::Denied, message, reason)
    }

    pub fn over_limit(&self, message: MessageId, limit: &Limit) -> Record {
        Record {
            limit: Some(limit.name()),
            ..self.record(RecordEvent::Limit, Some(message), format!("at {limit}"))
        }
    }

    pub fn incomplete(&self, expected: &[MessageId], reason: &str) -> Record {
        Record {
            expected: Some(self.labels(expected)),
            ..self.record(RecordEvent::Incomplete, None, reason.into())
        }
    }
}

enum Output {
    Line(String),
    Flush(SyncSender<()>),
}

/// Writes records from a thread of its own, so that a slow reader never stalls traffic.
#[derive(Clone)]
pub struct Records {
    queue: SyncSender<Output>,
    tally: Arc<Tally>,
}

#[derive(Default)]
struct Tally {
    lost: AtomicU64,
    queued_bytes: AtomicUsize,
}

impl Records {
    pub fn stdout() -> Records {
        Records::to(io::stdout())
    }

    pub fn to(out: impl Write + Send + 'static) -> Records {
        let (queue, lines) = mpsc::sync_channel(BACKLOG);
        let tally = Arc::<Tally>::default();
        let counter = tally.clone();
        std::thread::spawn(move || drain(&lines, out, &counter));
        Records { queue, tally }
    }

    pub fn write(&self, record: &impl Serialize) {
        match serde_json::to_string(record) {
            Ok(line) => self.write_line(line),
            Err(_) => _ = self.tally.lost.fetch_add(1, Ordering::Relaxed),
        }
    }

    pub(crate) fn write_line(&self, line: String) {
        let (Tally { lost, queued_bytes }, line) = (&*self.tally, line + "\n");
        let size = line.len();
        if queued_bytes.fetch_add(size, Ordering::Relaxed) > BACKLOG_BYTES
            || self.queue.try_send(Output::Line(line)).is_err()
        {
            queued_bytes.fetch_sub(size, Ordering::Relaxed);
            lost.fetch_add(1, Ordering::Relaxed);
        }
    }

    /// Waits a little for the records so far to be written.
    pub fn flush(&self) {
        let (done, wait) = mpsc::sync_channel(1);
        if self.queue.try_send(Output::Flush(done)).is_ok() {
            let _ = wait.recv_timeout(FLUSH_PATIENCE);
        }
    }

    pub fn lost(&self) -> u64 {
        self.tally.lost.load(Ordering::Relaxed)
    }
}

fn drain(lines: &Receiver<Output>, mut out: impl Write, tally: &Tally) {
    for output in lines {
        match output {
            Output::Line(line) => {
                let written = out.write_all(line.as_bytes()).and_then(|()| out.flush());
                tally.queued_bytes.fetch_sub(line.len(), Ordering::Relaxed);
                tally
                    .lost
                    .fetch_add(written.is_err().into(), Ordering::Relaxed);
            }
            Output::Flush(done) => drop(done.send(())),
        }
    }
}
