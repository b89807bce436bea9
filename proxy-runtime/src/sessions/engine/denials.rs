//! Messages from a certificate that may not send them.

use std::sync::Arc;

use sessc_ir::monitor::MessageId;
use sessc_ir::session::{CallId, Failure, Mode, Owner};

use super::{Echoes, Engine};
use crate::TraceId;
use crate::records::Subject;
use crate::sessions::call::Decision;
use crate::sessions::{Call, Judged, MAX_KEY_BYTES, Refusal, Sighting};

impl Engine {
    /// Who the message's sender is in its role. The error says that it may not play that role.
    pub(super) fn sender_of(&self, sighting: &Sighting) -> Option<Result<Owner, String>> {
        let (peer, monitor) = (sighting.sender.as_ref()?, &self.edition().ir.monitor);
        Some(peer.playing(monitor.role_name(monitor.message(sighting.message)?.from)))
    }

    /// Keeps a message from its session if its sender may not play its role.
    pub(super) fn deny_role(&self, sighting: &Sighting) -> Option<Judged> {
        let cause = self.sender_of(sighting)?.err()?;
        let refusal = self.deny(
            sighting.session.as_ref(),
            Some(sighting.message),
            sighting.trace_id,
            cause,
        );
        let unfollowed = Call {
            engine: self.clone(),
            id: CallId(0),
            trace_id: None,
            key: None,
            echoes: Echoes::default(),
            when_dropped: Failure::Definite,
            abort: None,
        };
        let decision = match self.mode(sighting.message) {
            Mode::Enforce => Err(refusal),
            Mode::Observe => Ok(()),
        };
        Some(Judged(unfollowed, Decision::Made(decision)))
    }

    /// As `Table::claim`. A translator cannot let such a message pass, even under `observe`.
    pub(crate) fn claim(&self, sighting: &Sighting, starts: bool) -> Result<(), Refusal> {
        let (Some(peer), Some(name)) = (&sighting.sender, &sighting.session) else {
            return Ok(());
        };
        let monitor = &self.edition().ir.monitor;
        let claimed = peer
            .playing(monitor.role_name(monitor.role))
            .and_then(|owner| {
                (self.0).transact(|state| {
                    state
                        .table
                        .claim(self.edition(), name.clone(), owner, starts)
                })
            });
        claimed.map_err(|cause| self.deny(Some(name), None, sighting.trace_id, cause))
    }

    /// Puts a denial on record.
    pub(crate) fn deny(
        &self,
        session: Option<&Arc<str>>,
        message: Option<MessageId>,
        trace_id: Option<TraceId>,
        cause: String,
    ) -> Refusal {
        self.0.transact(|state| {
            let subject = Subject {
                trace_id,
                monitor: &self.edition().ir.monitor,
                session: session.filter(|name| name.len() <= MAX_KEY_BYTES),
                at: state.table.now(),
            };
            (state.table.effects.records).push(subject.denied(message, cause.clone()));
            match message.map(|message| self.mode(message)) {
                Some(Mode::Observe) => state.counters.unchecked += 1,
                _ => state.counters.refused += 1,
            }
        });
        Refusal::Denied(cause)
    }
}
