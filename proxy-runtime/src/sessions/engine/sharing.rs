//! The engine of a replica, whose own table stays empty: each step is taken in the shared store.

use std::io;
use std::sync::Arc;

use sessc_ir::session::{Arrival, CallId, Failure, Verdict};

use super::judging::show_payload;
use super::{Echoes, Engine, Prepared, Shared};
use crate::codecs::Side;
use crate::sessions::call::Decision;
use crate::sessions::shared::{Message, Replica, Report, SharedLocation};
use crate::sessions::{Call, Edition, Judged, Key, OpenError, Sighting, Table};

pub(super) fn start(
    shared: &Arc<Shared>,
    location: &SharedLocation,
    secret: &[u8],
    edition: &Arc<Edition>,
) -> Result<(), OpenError> {
    let engine = Arc::downgrade(shared);
    let report = Box::new(move |report| {
        if let Some(engine) = engine.upgrade() {
            engine.take_in(report);
        }
    });
    let (settings, revision) = (&shared.settings, shared.revision.clone());
    let replica = Replica::start(
        location,
        secret,
        settings,
        edition.clone(),
        revision,
        report,
    )?;
    shared.replica.get_or_init(|| replica);
    Ok(())
}

impl Shared {
    fn take_in(&self, report: Report) {
        let mut state = self.lock();
        state.counters.store_errors += report.store_errors;
        for verdict in &report.verdicts {
            state.counters.count_verdict(verdict);
        }
        for (call, refusal) in report.aborted {
            let _ = state.aborts.unwatch(call).map(|tell| tell.send(refusal));
        }
        state.table.effects = report.effects;
        self.carry_out(&mut state);
    }
}

impl Engine {
    /// Whether the sessions are in a shared store, and some of it cannot be used.
    pub fn store_is_down(&self) -> bool {
        self.replica().is_some_and(|replica| !replica.is_up())
    }

    pub(in crate::sessions) fn replica(&self) -> Option<&Replica> {
        self.0.replica.get()
    }

    pub(super) async fn share_request(&self, replica: &Replica, mut sighting: Sighting) -> Judged {
        let (id, name) = (replica.next_call(), sighting.session.take());
        let key = name.clone().map_or(Key::Unborn(id), Key::Named);
        let mut call = Call {
            abort: (self.edition().aborts).then(|| self.0.lock().aborts.watch(id)),
            engine: self.clone(),
            id,
            key: Some(key.clone()),
            echoes: self.echoes_of(&sighting),
            trace_id: sighting.trace_id,
            when_dropped: Failure::Definite,
        };
        let (edition, prepared) = (
            self.edition().clone(),
            self.prepare(sighting, &Echoes::default()),
        );
        let message = self.message(id, Side::Request, prepared, move |table, arrival| {
            table.request(&edition, name.clone(), arrival)
        });
        let decision;
        (call.key, decision) = replica.judge(key, message).await;
        if call.key.is_none() {
            self.unwatch(id);
        }
        Judged(call, decision)
    }

    /// Once this has begun, the reply ends the call, whether or not anybody waits for the verdict.
    pub(in crate::sessions) async fn share_reply(
        &self,
        replica: &Replica,
        id: CallId,
        key: Key,
        echoes: &Echoes,
        mut sighting: Sighting,
    ) -> (Option<Key>, Decision) {
        self.unwatch(id);
        let (own, name) = (key.clone(), sighting.session.take());
        let born = name.clone().map(Key::Named).filter(|born| *born != key);
        let prepared = self.prepare(sighting, echoes);
        let message = self.message(id, Side::Reply, prepared, move |table, arrival| {
            let (key, verdict) = table.reply(own.clone(), name.clone(), arrival)?;
            Ok((Some(key), verdict))
        });
        replica.judge(key, Message { born, ..message }).await
    }

    fn message(
        &self,
        call: CallId,
        side: Side,
        Prepared {
            mut arrival,
            shown,
            trace_id,
            ..
        }: Prepared,
        step: impl Fn(&mut Table, Arrival) -> io::Result<(Option<Key>, Verdict)> + Send + 'static,
    ) -> Message {
        arrival.call = Some(call);
        let edition = self.edition().clone();
        Message {
            edition: edition.clone(),
            id: arrival.message,
            call,
            trace_id,
            mode: arrival.mode,
            side,
            born: None,
            step: Box::new(move |table| {
                let earlier = table.effects.records.len();
                let judged = table.tracing(call, trace_id, |table| step(table, arrival.clone()));
                let label = edition.ir.monitor.label(arrival.message);
                show_payload(table, earlier, label, &shown);
                judged
            }),
        }
    }
}
