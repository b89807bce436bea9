//! Violations that are not yet certain.
//!
//! A message under `observe` does not wait for a slow store, so a session may be judged without
//! one that another replica has let through. Its violations are therefore kept back until every
//! replica has stored what came before them.

use sessc_ir::Time;

use super::roster::{ReplicaId, Roster};
use crate::records::{Record, RecordEvent};
use crate::sessions::Key;

#[derive(Clone)]
pub struct Finding {
    pub key: Key,
    pub record: Record,
    pub at: Time,
    /// The other replicas that had calls open in the session.
    pub callers: Vec<ReplicaId>,
}

impl Finding {
    pub fn is_in_doubt(&self, roster: &Roster, overtaken: &[(Time, Time)]) -> bool {
        roster.forgot >= self.at
            || (self.callers.iter()).any(|id| roster.has_died_before(*id, self.at))
            || (overtaken.iter()).any(|(from, to)| (from..=to).contains(&&self.at))
    }

    /// The record that takes the violation's place.
    pub fn withdrawn(self) -> Record {
        Record {
            event: RecordEvent::Unchecked,
            kind: None,
            blame: None,
            expected: None,
            source: None,
            payload: None,
            reason: "another replica may have seen messages that would explain this one".into(),
            ..self.record
        }
    }
}
