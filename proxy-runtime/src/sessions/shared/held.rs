//! The messages of one session that this replica holds until their turn.

use std::collections::HashMap;

use sessc_ir::session::{CallId, Ending, Failure};

use super::job::Task;
use super::unavailable;
use crate::codecs::Side;
use crate::sessions::call::Release;

#[derive(Default)]
pub struct Held(HashMap<CallId, (Side, Release)>);

impl Held {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn insert(&mut self, call: CallId, side: Side, release: Release) {
        self.0.insert(call, (side, release));
    }

    pub fn remove(&mut self, call: CallId) -> Option<Release> {
        self.0.remove(&call).map(|(_, release)| release)
    }

    /// Gives what the session must be told of those that nobody waits for any more.
    pub fn drop_cancelled(&mut self) -> impl Iterator<Item = Task> {
        let cancelled = self.0.extract_if(|_, (_, release)| release.is_closed());
        cancelled.map(|(call, _)| Task::End(call, Ending::Failed(Failure::Indefinite), None))
    }

    /// The session no longer has the others: this replica was taken for dead, or the store has
    /// lost them.
    pub fn keep_only(&mut self, open: &[CallId]) {
        for (_, (_, release)) in self.0.extract_if(|call, _| !open.contains(call)) {
            let _ = release.send(Err(unavailable()));
        }
    }

    /// For want of the store, which may have released any of them meanwhile.
    pub fn refuse_all(&mut self) -> impl Iterator<Item = Task> {
        self.0.drain().filter_map(|(call, (side, release))| {
            let _ = release.send(Err(unavailable()));
            Task::refused(call, side, true)
        })
    }
}
