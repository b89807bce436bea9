//! Takes a call's request, its reply and its end to their session.

use std::io;
use std::sync::Arc;

use sessc_ir::session::{Arrival, CallId, Ending, Failure, Mode, Verdict};
use tokio::sync::oneshot;

use super::{Echoes, Engine, Prepared, State};
use crate::records::RecordEvent;
use crate::sessions::call::Decision;
use crate::sessions::{Call, Judged, Key, Refusal, Sighting, Table};
use crate::trace::Line;

impl Engine {
    /// Judges a message that answers no call. This is pending while the message is held, and
    /// dropping it then discards the message.
    pub async fn request(&self, sighting: Sighting) -> Result<Call, Refusal> {
        self.submit(sighting).await.turn().await
    }

    /// The same for a message that no reply can undo. Unless it is held, it takes one step.
    pub async fn one_way(&self, sighting: Sighting) -> Result<(), Refusal> {
        let judged = match self.replica() {
            None => {
                (self.deny_role(&sighting)).unwrap_or_else(|| self.judge_request(sighting, true))
            }
            Some(_) => self.submit(sighting).await,
        };
        judged.turn().await.map(Call::acknowledge)
    }

    /// The first half of [`Engine::request`], which waits for nothing but the store.
    pub async fn submit(&self, sighting: Sighting) -> Judged {
        if let Some(denied) = self.deny_role(&sighting) {
            return denied;
        }
        match self.replica() {
            None => self.judge_request(sighting, false),
            Some(replica) => Box::pin(self.share_request(replica, sighting)).await,
        }
    }

    /// Whether [`Engine::request`] would find no fault in the message now, in a known session.
    /// None if a shared store does not say.
    pub async fn would_accept(&self, sighting: Sighting) -> Option<bool> {
        let (Some(replica), Some(name)) = (self.replica(), sighting.session.clone()) else {
            return Some(self.would_pass(sighting));
        };
        let is_enforced = self.mode(sighting.message) == Mode::Enforce;
        let (edition, arrival) = (self.edition().clone(), self.trial(sighting));
        let key = Key::Named(name.clone());
        let question = move |table: &mut Table| table.would_pass(&edition, &key, arrival.clone());
        Box::pin(replica.ask(Key::Named(name), is_enforced, Box::new(question))).await
    }

    /// The same, where the store is not shared.
    pub(crate) fn would_pass(&self, mut sighting: Sighting) -> bool {
        let Some(key) = sighting.session.take().map(Key::Named) else {
            return false;
        };
        let arrival = self.trial(sighting);
        (self.0).transact(|state| state.table.would_pass(self.edition(), &key, arrival))
    }

    fn trial(&self, sighting: Sighting) -> Arrival {
        Arrival {
            mode: Mode::Enforce,
            ..self.prepare(sighting, &Echoes::default()).arrival
        }
    }

    fn judge_request(&self, mut sighting: Sighting, one_way: bool) -> Judged {
        let name = sighting.session.take();
        let (echoes, trace_id) = (self.echoes_of(&sighting), sighting.trace_id);
        let mut prepared = self.prepare(sighting, &Echoes::default());
        prepared.arrival.one_way = one_way;
        self.0.transact(|state| {
            state.last_call += 1;
            let id = CallId(state.last_call);
            let mut key = None;
            let traced = name.as_ref().filter(|_| self.0.traces).cloned();
            let decision = self.judge(state, id, traced, prepared, |table, arrival| {
                let (found, verdict) = table.request(self.edition(), name, arrival)?;
                key = found;
                Ok(verdict)
            });
            if one_way
                && matches!(decision, Decision::Made(Ok(())))
                && let Some(Key::Named(name)) = key.take_if(|key| key.name().is_some())
            {
                state.trace(|at| Line::ended(Some(name), at, id, Ending::Acknowledged));
            }
            let goes_on = !matches!(decision, Decision::Made(Err(_)));
            let call = Call {
                abort: (goes_on && key.is_some() && self.edition().aborts)
                    .then(|| state.aborts.watch(id)),
                engine: self.clone(),
                id,
                key,
                echoes,
                trace_id,
                when_dropped: Failure::Definite,
            };
            Judged(call, decision)
        })
    }

    pub(in crate::sessions) fn judge_reply(
        &self,
        id: CallId,
        key: &mut Option<Key>,
        echoes: &Echoes,
        mut sighting: Sighting,
    ) -> Decision {
        let born = sighting.session.take();
        let prepared = self.prepare(sighting, echoes);
        self.0.transact(|state| {
            state.aborts.unwatch(id);
            let Some(old) = key.take() else {
                state.counters.count_verdict(&Verdict::Unchecked);
                return Decision::Made(Ok(()));
            };
            let traced = born.as_ref().or(old.name()).filter(|_| self.0.traces);
            self.judge(state, id, traced.cloned(), prepared, |table, arrival| {
                let (found, verdict) = table.reply(old, born, arrival)?;
                *key = Some(found);
                Ok(verdict)
            })
        })
    }

    fn judge(
        &self,
        state: &mut State,
        id: CallId,
        name: Option<Arc<str>>,
        Prepared {
            mut arrival,
            shown,
            fault,
            faulty,
            trace_id,
        }: Prepared,
        step: impl FnOnce(&mut Table, Arrival) -> io::Result<Verdict>,
    ) -> Decision {
        arrival.call = Some(id);
        let now = state.table.now();
        let monitor = &self.edition().ir.monitor;
        let label = monitor.label(arrival.message);
        let line = (self.0.traces).then(|| Line {
            faulty,
            ..Line::message(monitor, name, now, &arrival, fault)
        });
        let earlier_records = state.table.effects.records.len();
        let verdict = match state
            .table
            .tracing(id, trace_id, |table| step(table, arrival))
        {
            Ok(verdict) => verdict,
            Err(error) => return Decision::Made(Err(state.store_refusal(&error))),
        };
        if self.0.record_values {
            show_payload(&mut state.table, earlier_records, label, &shown);
        }
        // A replay knows of no owners, and would judge a message that the session never had.
        let mut records = state.table.effects.records.iter().skip(earlier_records);
        let line = line.filter(|_| records.all(|record| record.event != RecordEvent::Denied));
        if let (Some(recorder), Some(line)) = (&mut state.recorder, line) {
            recorder.write(&line.with(shown, &verdict));
        }
        state.counters.count_verdict(&verdict);
        if verdict != Verdict::Held {
            return Decision::Made(Decision::of(verdict));
        }
        let (release, turn) = oneshot::channel();
        state.waiting.insert(id, release);
        Decision::Held(turn)
    }

    pub(in crate::sessions) fn end_call(&self, key: &Key, id: CallId, ending: Ending) {
        if let Some(replica) = self.replica() {
            self.unwatch(id);
            return replica.end_call(key.clone(), id, ending);
        }
        self.0.transact(|state| {
            state.waiting.remove(&id);
            state.aborts.unwatch(id);
            state.trace(|at| Line::ended(key.name().cloned(), at, id, ending));
            state.table.end_call(key, id, ending);
        });
    }
}

/// Adds a message's payload to its violations, which follow the `earlier` records.
pub(super) fn show_payload(
    table: &mut Table,
    earlier: usize,
    label: &str,
    shown: &Option<serde_json::Value>,
) {
    for record in table.effects.records.iter_mut().skip(earlier) {
        if record.event == RecordEvent::Violation && record.label.as_deref() == Some(label) {
            record.payload.clone_from(shown);
        }
    }
}
