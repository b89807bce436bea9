//! What only a translating proxy asks of the engine.

use std::sync::Arc;

use sessc_ir::monitor::{MessageId, Monitor, OnViolation};
use sessc_ir::session::{Mode, Phase, Session, Verdict, Violation};
use sessc_ir::value::Value;

use super::Engine;
use crate::records::Subject;
use crate::sessions::call::Decision;
use crate::sessions::{Attached, Attachment, Key, Refusal};

impl Engine {
    /// An error if the session has been aborted.
    pub(crate) fn attached(&self, session: &Arc<str>) -> Result<Attached, Refusal> {
        self.0.transact(|state| {
            let known = state.table.session(&Key::Named(session.clone()));
            match known.and_then(Session::aborted) {
                Some(refusal) => Err(Refusal::Violation(refusal.clone().into())),
                None => Ok(state.table.attached(session)),
            }
        })
    }

    pub(crate) fn attach(&self, session: Arc<str>, attachment: Attachment) -> Result<(), Refusal> {
        self.0
            .transact(|state| match state.table.attach(session, attachment) {
                Ok(Verdict::Unchecked) => Err(Refusal::Unavailable(
                    "the proxy cannot keep this session, so it cannot mediate it".into(),
                )),
                Ok(verdict) => Decision::of(verdict),
                Err(error) => Err(state.store_refusal(&error)),
            })
    }

    /// Whether the session has an edge for this message now.
    pub(crate) fn expects(&self, session: &Arc<str>, message: MessageId) -> bool {
        self.0.transact(|state| {
            let known = state.table.session(&Key::Named(session.clone()));
            known.is_none_or(|known| known.expected(&self.0.ir.monitor).contains(&message))
        })
    }

    /// Whether a session has been forgotten, or can have no more messages.
    pub(crate) fn is_over(&self, session: &Arc<str>) -> bool {
        let monitor = &self.0.ir.monitor;
        self.0.transact(|state| {
            let (known, now) = (
                state.table.session(&Key::Named(session.clone())),
                state.table.now(),
            );
            known.is_none_or(|known| {
                known.phase(monitor, now) == Phase::Ended && monitor.anytime.is_empty()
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
    ) {
        self.0.transact(|state| {
            let subject = Subject {
                monitor: names,
                session,
                at: state.table.now(),
            };
            (state.table.effects.records).push(subject.violation(violation.clone()));
            state.counters.refused += 1;
            let aborts = violation.consequence == OnViolation::Abort;
            if let Some(session) =
                session.filter(|_| aborts && self.0.modes.contains(&Mode::Enforce))
            {
                state
                    .table
                    .abort(&Key::Named(session.clone()), violation.clone().into());
            }
        });
    }
}
