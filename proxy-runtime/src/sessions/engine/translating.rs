//! What only a translating proxy asks of the engine.

use std::io;
use std::sync::Arc;

use sessc_ir::monitor::{MessageId, Monitor, OnViolation};
use sessc_ir::session::{Phase, Session, Verdict, Violation};
use sessc_ir::value::Value;

use super::{Engine, State};
use crate::TraceId;
use crate::records::Subject;
use crate::sessions::call::Decision;
use crate::sessions::{Attached, Attachment, Key, Refusal, Table};

impl Engine {
    /// An error if the session has been aborted.
    pub(crate) fn attached(&self, session: &Arc<str>) -> Result<Attached, Refusal> {
        self.0.transact(|state| {
            let known = state.table.session(&Key::Named(session.clone()));
            match known.and_then(Session::aborted) {
                Some(refusal) => Err(Refusal::Violation(refusal.clone().into())),
                None => Ok(state.table.attached(self.edition(), session)),
            }
        })
    }

    pub(crate) fn attach(&self, session: Arc<str>, attachment: Attachment) -> Result<(), Refusal> {
        self.keep(|table| table.attach(self.edition(), session, attachment))
    }

    pub(crate) fn ledger(&self, session: &Arc<str>) -> Option<Vec<u8>> {
        (self.0).transact(|state| Some(state.table.ledger(session)?.bytes.clone()))
    }

    pub(crate) fn keep_ledger(&self, session: Arc<str>, ledger: Attachment) -> Result<(), Refusal> {
        self.keep(|table| table.keep_ledger(session, ledger))
    }

    pub(crate) fn sessions_with_ledgers(&self) -> Vec<Arc<str>> {
        let state = self.0.lock();
        let names = state.table.with_ledgers().map(|(name, ..)| name.clone());
        names.collect()
    }

    fn keep(&self, store: impl FnOnce(&mut Table) -> io::Result<Verdict>) -> Result<(), Refusal> {
        self.0.transact(|state| {
            if state.stopped {
                return Err(Refusal::stopping());
            }
            match store(&mut state.table) {
                Ok(Verdict::Unchecked) => Err(Refusal::Unavailable(
                    "the proxy cannot keep this session, so it cannot carry it".into(),
                )),
                Ok(verdict) => Decision::of(verdict),
                Err(error) => Err(state.store_refusal(&error)),
            }
        })
    }

    /// The messages that the session has an edge for, or that it would start with.
    pub(crate) fn expected(&self, session: &Arc<str>) -> Vec<MessageId> {
        let monitor = &self.edition().ir.monitor;
        self.0.transact(|state| {
            match state
                .table
                .session_under(self.edition(), &Key::Named(session.clone()))
            {
                Some(known) => known.expected(monitor),
                None => Session::start(monitor, state.table.now()).expected(monitor),
            }
        })
    }

    /// Whether the session has an edge for this message now.
    pub(crate) fn expects(&self, session: &Arc<str>, message: MessageId) -> bool {
        self.0.transact(|state| {
            let known = state
                .table
                .session_under(self.edition(), &Key::Named(session.clone()));
            known.is_none_or(|known| {
                known
                    .expected(&self.edition().ir.monitor)
                    .contains(&message)
            })
        })
    }

    /// Whether a session has been forgotten, or can have no more messages.
    pub(crate) fn is_over(&self, session: &Arc<str>) -> bool {
        let key = Key::Named(session.clone());
        self.0.transact(|State { table, .. }| {
            let known = table.session(&key).zip(table.edition_of(&key));
            known.is_none_or(|(known, edition)| {
                let monitor = &edition.ir.monitor;
                known.phase(monitor, table.now()) == Phase::Ended && monitor.anytime.is_empty()
            })
        })
    }

    pub(crate) fn digest(&self, payload: &[Value]) -> u64 {
        self.0.digester.of_values(payload)
    }

    /// Records a violation that the monitor did not see. `names` has the messages that it numbers.
    pub(crate) fn report(
        &self,
        session: Option<&Arc<str>>,
        names: &Monitor,
        violation: &Violation,
        trace_id: Option<TraceId>,
    ) {
        self.0.transact(|state| {
            let subject = Subject {
                monitor: names,
                session,
                at: state.table.now(),
                trace_id,
            };
            (state.table.effects.records).push(subject.violation(violation.clone()));
            state.counters.refused += 1;
            let aborts = violation.consequence == OnViolation::Abort;
            if let Some(session) = session.filter(|_| aborts && self.edition().enforces()) {
                state.table.abort_from_the_start(
                    self.edition(),
                    session.clone(),
                    violation.clone().into(),
                );
            }
        });
    }
}
