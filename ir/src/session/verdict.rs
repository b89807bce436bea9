//! What a step decides.

use std::fmt;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::CallId;
use crate::monitor::{MessageId, OnViolation, RoleId, StateId, ViolationKind};

/// Runs and branches that one session can have at once, and likewise its open calls.
pub const MAX_OVERLAP: usize = 10_000;
/// Possibilities that one session keeps.
pub const MAX_POSSIBILITIES: usize = 128;
/// Messages from one sender that can be held for one session.
pub const MAX_HELD: usize = 64;
/// Messages that can follow a call which is still open, and so may have to be undone.
pub const MAX_HISTORY: usize = 32_768;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Outcome {
    /// The fate of the event's own message. Other events always pass.
    pub verdict: Verdict,
    /// Messages that were held, and have now been judged.
    pub released: Vec<(CallId, Verdict)>,
    pub findings: Vec<Finding>,
    /// For each finding, the call of the message that it is about. Silence has none.
    pub finding_calls: Vec<Option<CallId>>,
    /// For each finding of silence, the number of the run that was silent.
    pub silent_runs: Vec<u64>,
    /// The edges that were taken.
    pub taken: SmallVec<[EdgeId; 1]>,
}

impl Outcome {
    /// Says whose the latest findings are.
    pub(super) fn attribute(&mut self, call: Option<CallId>) {
        self.finding_calls.resize(self.findings.len(), call);
    }
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct EdgeId {
    pub state: StateId,
    /// A position among the state's edges.
    pub index: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Verdict {
    #[default]
    Pass,
    /// Goes on without having been judged.
    Unchecked,
    /// Must wait until a later step releases it.
    Held,
    Refused(Box<Violation>),
    /// Refused through no fault of its sender, who may try again.
    OverLimit(Limit),
    /// Refused unjudged, since its sender is not who may send it.
    Denied(String),
}

/// Something to put on record.
#[derive(Clone, Debug, PartialEq)]
pub enum Finding {
    Violation(Box<Violation>),
    /// A message went on unjudged, for the reason given.
    Unchecked(MessageId, String),
    OverLimit(MessageId, Limit),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Violation {
    pub kind: ViolationKind,
    pub blame: RoleId,
    /// The message at fault, or the one that never came.
    pub message: MessageId,
    /// The messages that the session had an edge for.
    pub expected: Vec<MessageId>,
    /// As `travel.scr:15`.
    pub source: String,
    /// A sentence that names fields and clauses, and no values.
    pub reason: String,
    /// What an enforcing proxy does about it.
    pub consequence: OnViolation,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Limit {
    Overlap,
    Possibilities,
    Held,
    /// Messages that one peer has yet to acknowledge on the session wire.
    Outbox,
    History,
    Collection {
        name: String,
        limit: u32,
    },
    /// Evaluating this clause takes too much work.
    Work(String),
    /// Sessions in one proxy.
    Sessions(usize),
}

impl Limit {
    /// All that [`Limit::name`] gives.
    pub const NAMES: [&str; 8] = [
        "overlap",
        "possibilities",
        "held",
        "outbox",
        "history",
        "collection",
        "work",
        "sessions",
    ];

    pub fn name(&self) -> &'static str {
        match self {
            Limit::Overlap => "overlap",
            Limit::Possibilities => "possibilities",
            Limit::Held => "held",
            Limit::Outbox => "outbox",
            Limit::History => "history",
            Limit::Collection { .. } => "collection",
            Limit::Work(_) => "work",
            Limit::Sessions(_) => "sessions",
        }
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Limit::Overlap => write!(f, "the limit of {MAX_OVERLAP} overlapping runs or calls"),
            Limit::Possibilities => write!(f, "the limit of {MAX_POSSIBILITIES} possibilities"),
            Limit::Held => write!(f, "the limit of {MAX_HELD} held messages from one sender"),
            Limit::Outbox => write!(
                f,
                "the limit on messages that one peer has not acknowledged"
            ),
            Limit::History => write!(f, "the limit of {MAX_HISTORY} messages after an open call"),
            Limit::Collection { name, limit } => {
                write!(f, "the limit of {limit} items in `{name}`")
            }
            Limit::Work(clause) => write!(f, "the limit on the work of evaluating `{clause}`"),
            Limit::Sessions(limit) => write!(f, "the limit of {limit} sessions"),
        }
    }
}
