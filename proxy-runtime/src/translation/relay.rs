//! Translation with no plan: each message goes on as it comes, and calls may overlap.

use std::sync::Arc;

use tokio::sync::oneshot;

use super::conversation::{CallerId, Conversation};
use super::faces::Relayed;
use super::memory::{Earlier, Success};
use super::sending::Delivery;
use super::{Face, Inbound, Parcel, Response, Ticket};
use crate::TraceId;
use crate::codecs::Side;
use crate::sessions::Sighting;

impl Conversation {
    pub async fn relay(self: &Arc<Self>, inbound: Inbound) {
        let Inbound {
            face,
            parcel,
            caller,
            answers,
            gone,
        } = inbound;
        let faces = &self.shared.faces;
        let Relayed {
            sighting,
            acknowledges,
        } = match faces.relay(face, parcel.sighting.clone()) {
            Ok(Some(relayed)) => relayed,
            Ok(None) => return self.settle(caller, Response::Acknowledged),
            Err(violation) => {
                let refusal = self.report(face, violation, parcel.sighting.trace_id);
                self.settle_any(answers, Response::Refused(refusal.clone(), Side::Reply));
                return self.settle(caller, Response::refusing(refusal));
            }
        };
        let acknowledges = acknowledges || faces.is_envelope(face, parcel.sighting.message);
        // The receiver would take a retry for a second message, so the proxy answers it.
        let one_way = self.is_one_way(face.other(), &sighting);
        let answers_retries = face == Face::Component
            && faces.can_be_retried(face, &parcel.sighting)
            && (one_way || !faces.can_be_retried(face.other(), &sighting));
        let earlier = answers_retries.then(|| self.recall(face, &parcel.sighting));
        let earlier = earlier.flatten();
        let first = earlier.as_ref().map_or(caller, |earlier| earlier.ticket);
        let reading = self.reading(earlier, &parcel.sighting, &sighting);
        let ticket = if matches!(reading, Reading::New) {
            caller
        } else {
            first
        };
        let starts_run = parcel.run == 0 && faces.starts_run(face, parcel.sighting.message);
        let run = if starts_run { ticket } else { parcel.run };
        let remembered = answers_retries.then_some(ticket);
        self.mark(caller, remembered, run);
        match reading {
            Reading::New | Reading::Resumed => {}
            Reading::Answered(response) => return self.settle(caller, response),
            Reading::Delivered if acknowledges => {
                return self.settle(caller, Response::Acknowledged);
            }
            Reading::Delivered | Reading::Underway => {
                return drop(tokio::spawn(self.clone().await_reply(caller, gone)));
            }
        }
        let mut extras = parcel.extras;
        if answers_retries {
            let _ = self.update(|memory| self.note_request(memory, face, &parcel.sighting, ticket));
            extras.insert(Ticket(ticket));
        }
        let outbound = Parcel {
            sighting,
            run,
            deadline: parcel.deadline,
            headers: parcel.headers,
            extras,
        };
        let awaited_by = (!acknowledges).then_some(caller);
        let delivery = self.send(face.other(), outbound, answers, awaited_by).await;
        let crossing = Crossing {
            face,
            caller,
            acknowledges,
            one_way,
            remembered,
            trace_id: parcel.sighting.trace_id,
        };
        tokio::spawn(self.clone().finish(crossing, delivery, gone));
    }

    /// What a request is, given the remembered one that it equals.
    fn reading(&self, earlier: Option<Earlier>, request: &Sighting, relayed: &Sighting) -> Reading {
        let (Some(earlier), Some(key)) = (earlier, &self.key) else {
            return Reading::New;
        };
        let engine = &self.shared.engine;
        let may_be_new = || request.retry_key.is_none() && engine.expects(key, relayed.message);
        match earlier.response {
            None if self.has_ticket(earlier.ticket) && !may_be_new() => Reading::Underway,
            // The monitor is in doubt exactly if it had not heard how the first attempt ended.
            None if earlier.ticket <= self.shared.first_id => {
                match engine.would_pass(relayed.clone()) {
                    true => Reading::Resumed,
                    false => Reading::Delivered,
                }
            }
            _ if may_be_new() => Reading::New,
            Some(response) => Reading::Answered(response),
            None => Reading::Underway,
        }
    }

    async fn finish(
        self: Arc<Self>,
        crossing: Crossing,
        delivery: Delivery,
        mut gone: oneshot::Receiver<()>,
    ) {
        let Crossing {
            face,
            caller,
            acknowledges,
            one_way,
            remembered,
            trace_id,
        } = crossing;
        // What a one-way wire has taken cannot be called back.
        let response = tokio::select! {
            response = delivery => response,
            _ = &mut gone, if !one_way => Response::lost("the caller has gone"),
        };
        let acknowledged = match response {
            Response::Reply(reply) => {
                let reply = Sighting { trace_id, ..reply };
                self.relay_reply(face.other(), reply, caller).await;
                acknowledges
            }
            Response::Acknowledged | Response::Answer(_) => acknowledges,
            failed => return self.settle(caller, failed),
        };
        if acknowledged && self.has_caller(caller) {
            remembered.inspect(|ticket| self.remember_outcome(*ticket, Success::Acknowledged));
            self.settle(caller, Response::Acknowledged);
        }
        self.await_reply(caller, gone).await;
    }

    async fn relay_reply(self: &Arc<Self>, from: Face, reply: Sighting, caller: CallerId) {
        let trace_id = reply.trace_id;
        let sighting = match self.shared.faces.relay(from, reply) {
            Ok(Some(relayed)) => relayed.sighting,
            Ok(None) => return self.settle(caller, Response::Acknowledged),
            Err(violation) => {
                let refusal = self.report(from, violation, trace_id);
                return self.settle(caller, Response::Refused(refusal, Side::Reply));
            }
        };
        let is_reply = !(self
            .shared
            .faces
            .answered_by(from.other(), sighting.message))
        .is_empty();
        let parcel = Parcel {
            sighting: Sighting {
                // A reply has no key of its own, and a call needs one.
                session: sighting
                    .session
                    .clone()
                    .or(self.key.clone().filter(|_| !is_reply)),
                ..sighting
            },
            ..Parcel::default()
        };
        if !is_reply && !self.is_one_way(from.other(), &parcel.sighting) {
            // It becomes a call back, which the caller may not take while its own is open.
            self.settle(caller, Response::Acknowledged);
        }
        let delivery = self.send(from.other(), parcel, Some(caller), None).await;
        match delivery.await {
            Response::Reply(next) => Box::pin(self.relay_reply(from.other(), next, caller)).await,
            response if response.error().is_some() => self.settle(caller, response),
            _ => {}
        }
    }

    /// Keeps the conversation until the caller has its reply, which may come as a call of its own.
    pub async fn await_reply(self: Arc<Self>, caller: CallerId, gone: oneshot::Receiver<()>) {
        if self.has_caller(caller) {
            let _ = gone.await;
            // Its request has been delivered, whatever becomes of the reply. Its retries wait on.
            self.mark(caller, None, 0);
            self.settle(caller, Response::Acknowledged);
        }
    }
}

/// A call whose message is on its way to the other face.
struct Crossing {
    face: Face,
    caller: CallerId,
    acknowledges: bool,
    one_way: bool,
    /// Its ticket, if the proxy answers its retries.
    remembered: Option<u64>,
    trace_id: Option<TraceId>,
}

enum Reading {
    New,
    /// A retry of a request that has had this response.
    Answered(Response),
    /// A retry of one that is still on its way.
    Underway,
    /// A retry of one that a restart of the proxy cut short.
    Resumed,
    /// Likewise, but it had arrived.
    Delivered,
}
