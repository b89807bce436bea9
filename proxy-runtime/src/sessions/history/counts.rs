//! Counts for each edge and each message of the current edition.

use std::collections::BTreeMap;
use std::sync::Arc;

use sessc_ir::session::EdgeId;

use super::{Fate, Step};
use crate::records::Record;
use crate::sessions::Edition;

#[derive(Clone)]
pub struct Counts {
    pub edition: Arc<Edition>,
    /// For each state, how often each of its edges was taken.
    pub edges: Vec<Vec<u64>>,
    /// For each message.
    pub verdicts: Vec<Verdicts>,
    /// Violations by the role to blame and the label.
    pub blame: BTreeMap<(String, String), u64>,
}

#[derive(Clone, Copy, Default)]
pub struct Verdicts {
    pub passed: u64,
    pub unchecked: u64,
    pub refused: u64,
}

impl Counts {
    pub(super) fn new(edition: Arc<Edition>) -> Counts {
        let monitor = &edition.ir.monitor;
        let states = monitor.states.iter();
        let blame = (monitor.messages.iter())
            .map(|it| ((monitor.role_name(it.from).into(), it.label.clone()), 0));
        Counts {
            edges: states.map(|state| vec![0; state.edges.len()]).collect(),
            verdicts: vec![Verdicts::default(); monitor.messages.len()],
            blame: blame.collect(),
            edition,
        }
    }

    /// Starts again from nothing if the protocol's meaning has changed.
    pub(super) fn follow(&mut self, current: &Arc<Edition>) {
        if self.edition.id != current.id {
            *self = Counts::new(current.clone());
        } else if !Arc::ptr_eq(&self.edition, current) {
            self.edition = current.clone();
        }
    }

    pub(super) fn count_edges(&mut self, edition: &Edition, taken: &[EdgeId]) {
        for EdgeId { state, index } in taken.iter().filter(|_| edition.id == self.edition.id) {
            let counts = self.edges.get_mut(state.index());
            if let Some(count) = counts.and_then(|counts| counts.get_mut(*index as usize)) {
                *count += 1;
            }
        }
    }

    pub(super) fn count_verdict(&mut self, step: &Step) {
        let verdicts = self.verdicts.get_mut(step.message.index());
        let Some(verdicts) = verdicts.filter(|_| step.edition.id == self.edition.id) else {
            return;
        };
        match step.fate {
            Fate::Passed => verdicts.passed += 1,
            Fate::Unchecked => verdicts.unchecked += 1,
            Fate::Refused | Fate::OverLimit => verdicts.refused += 1,
            Fate::Held | Fate::Undone | Fate::InDoubt | Fate::Missing => {}
        }
    }

    /// On the session wire a peer can make labels up, and those get no count of their own.
    pub(super) fn count_violation(&mut self, record: &Record) {
        let culprit = record.blame.clone().zip(record.label.clone());
        if let Some(count) = culprit.and_then(|culprit| self.blame.get_mut(&culprit)) {
            *count += 1;
        }
    }
}
