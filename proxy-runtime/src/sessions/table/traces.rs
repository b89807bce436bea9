//! Remembers trace ids for the records that come later than their call.

use serde::{Deserialize, Serialize};
use sessc_ir::session::CallId;

use super::{Key, Table};
use crate::TraceId;

/// Only a session that has had a traced call has these.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Traces {
    /// For a record that is about no message, such as that of a missed deadline.
    latest: TraceId,
    held: Vec<(CallId, TraceId)>,
}

impl Table {
    /// Lets `judge` judge a message of `call`, whose records then have the trace.
    pub fn tracing<T>(
        &mut self,
        call: CallId,
        trace: Option<TraceId>,
        judge: impl FnOnce(&mut Table) -> T,
    ) -> T {
        self.traced_call = trace.map(|trace| (call, trace));
        let judged = judge(self);
        self.traced_call = None;
        judged
    }

    /// The trace of a record about the message of `call`, or with none about the whole session.
    pub(super) fn trace_of(&self, key: &Key, call: Option<CallId>) -> Option<TraceId> {
        if let Some((own, trace)) = self.traced_call
            && call == Some(own)
        {
            return Some(trace);
        }
        let traces = self.sessions.get(self.slot_of(key)?)?.traces.as_ref()?;
        match call {
            None => Some(traces.latest),
            Some(call) => (traces.held.iter()).find_map(|it| (it.0 == call).then_some(it.1)),
        }
    }

    /// After a step, and the records of it.
    pub(super) fn keep_traces(&mut self, slot: usize) {
        let Some(tracked) = self.sessions.get_mut(slot) else {
            return;
        };
        let session = &tracked.session;
        if let Some(traces) = &mut tracked.traces {
            traces.held.retain(|(call, _)| session.holds(*call));
        }
        if let Some((call, latest)) = self.traced_call {
            let held = Vec::new();
            let traces = (tracked.traces).get_or_insert_with(|| Box::new(Traces { latest, held }));
            traces.latest = latest;
            if session.holds(call) {
                traces.held.push((call, latest));
            }
        }
    }
}
