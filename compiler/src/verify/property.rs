//! What all properties share: how one is asked for, and the three answers that it can get.

use std::any::Any;
use std::fmt::Debug;

use serde::Serialize;
use serde_json::{Value as Json, json};

use super::{Limits, PROPERTY_UNDECIDED, System, Verdict};
use crate::diagnostic::Diagnostic;
use crate::solver::Solver;
use crate::source::Span;

/// What a plugin has stated of a system, and can decide.
pub trait Claim: Any + Debug + Send + Sync {
    fn prove(&self, inquiry: &Inquiry<'_>) -> Vec<Property>;

    /// The response properties among what it claims, for an exported model.
    fn responses(&self) -> Vec<super::LeadsTo> {
        Vec::new()
    }
}

#[derive(Clone, Copy)]
pub struct Inquiry<'a> {
    pub system: &'a System,
    /// Whether every message is read and no role waits for ever. None if that was not asked, since
    /// checking a global protocol has proved its order.
    pub safety: Option<Verdict>,
    pub safety_assumptions: &'a [String],
    pub limits: Limits,
    pub solver: Option<&'a dyn Solver>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Property {
    /// As `invariant`.
    pub kind: &'static str,
    /// Its name, or else its text.
    #[serde(rename = "property")]
    pub name: String,
    #[serde(skip)]
    pub span: Span,
    /// How many were searched to decide it.
    pub states: usize,
    #[serde(flatten)]
    pub outcome: Outcome,
}

#[derive(Clone, Debug, Serialize)]
#[serde(tag = "verdict", rename_all = "snake_case")]
pub enum Outcome {
    /// For all values, any number of runs and queues of any length, but for what is assumed.
    Proved {
        /// Follows "proved", as `by induction`.
        method: String,
        /// Each follows "assuming that".
        assumptions: Vec<String>,
    },
    Refuted {
        #[serde(skip)]
        error: Diagnostic,
        #[serde(skip_serializing_if = "Option::is_none")]
        trace: Option<Trace>,
    },
    Unknown {
        /// The limit that was met, as a clause.
        limit: String,
    },
}

/// The messages of a run.
#[derive(Clone, Debug, Serialize)]
pub struct Trace {
    /// A role that sees them in this order.
    pub role: String,
    pub messages: Vec<Sent>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Sent {
    pub from: String,
    pub to: String,
    pub label: String,
    pub payload: Json,
    /// In seconds.
    pub at: f64,
}

impl Property {
    /// Why it is not proved, unless it is.
    pub fn error(&self) -> Option<Diagnostic> {
        match &self.outcome {
            Outcome::Proved { .. } => None,
            Outcome::Refuted { error, .. } => Some(error.clone()),
            Outcome::Unknown { limit } => {
                let message = format!("it is unknown whether this holds: {limit}");
                Some(Diagnostic::new(PROPERTY_UNDECIDED, self.span, message))
            }
        }
    }
}

impl Trace {
    /// As `sessc replay` reads it.
    pub fn to_lines(&self) -> String {
        let line = |sent: &Sent| {
            let mut line = json!(sent);
            line["session"] = "run".into();
            format!("{line}\n")
        };
        self.messages.iter().map(line).collect()
    }
}
