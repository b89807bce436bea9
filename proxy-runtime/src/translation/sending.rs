//! Puts one message on a face: as a call, or as the reply to one.

use std::pin::Pin;
use std::sync::Arc;

use super::conversation::{CallerId, Conversation};
use super::memory::Success;
use super::{CallError, Cause, Face, Parcel, Response};
use crate::codecs::Side;
use crate::sessions::{Failure, Refusal, Sighting};

/// How a message that is on its way ends. A reply from the network has been judged by then.
pub(super) type Delivery = Pin<Box<dyn Future<Output = Response> + Send>>;

fn at_once(response: Response) -> Delivery {
    Box::pin(std::future::ready(response))
}

impl Conversation {
    pub fn is_one_way(&self, face: Face, sighting: &Sighting) -> bool {
        (self.shared.outlet(face, sighting.message)).is_some_and(|outlet| outlet.is_one_way())
    }

    /// Returns once the message's place in the order is fixed. `answers` is the caller that it is
    /// known to answer, and `awaited_by` the one who waits for its reply.
    pub async fn send(
        self: &Arc<Self>,
        face: Face,
        parcel: Parcel,
        answers: Option<CallerId>,
        awaited_by: Option<CallerId>,
    ) -> Delivery {
        let requests = self.shared.faces.answered_by(face, parcel.sighting.message);
        if !requests.is_empty() {
            let caller = self.find_caller(face, requests, answers, parcel.run);
            return at_once(self.reply(face, parcel, caller).await);
        }
        let caller = answers.filter(|_| self.is_one_way(face, &parcel.sighting));
        let Some(mut caller) = caller.and_then(|caller| self.take_caller(caller)) else {
            return self.call(face, parcel, awaited_by).await;
        };
        if let Err(refused) = self.judge_reply(&mut caller, &parcel.sighting).await {
            self.respond(caller, refused.clone());
            return at_once(refused);
        }
        let mut parcel = Parcel {
            run: caller.run,
            ..parcel
        };
        if let Some(cause) = caller.cause {
            parcel.extras.insert(cause);
        }
        let (talk, delivery) = (self.clone(), self.hand_over(face, parcel));
        Box::pin(async move {
            let response = delivery.await;
            // The request has had its effect, so the loss of its answer leaves its caller in doubt.
            let outcome = response.error().map_or(Response::Acknowledged, |error| {
                Response::Failed(CallError {
                    failure: Failure::Indefinite,
                    refused: Some(Side::Reply),
                    ..error
                })
            });
            talk.respond(caller, outcome);
            response
        })
    }

    async fn reply(&self, face: Face, parcel: Parcel, caller: Option<CallerId>) -> Response {
        let reply = parcel.sighting;
        let mut caller = caller.and_then(|caller| self.take_caller(caller));
        if let Some(waiting) = &mut caller
            && let Err(refused) = self.judge_reply(waiting, &reply).await
        {
            caller
                .into_iter()
                .for_each(|caller| self.respond(caller, refused.clone()));
            return refused;
        }
        // A caller who does not get it may try again.
        match caller.as_ref().map(|caller| caller.ticket) {
            Some(Some(ticket)) => {
                self.remember_outcome(ticket, Success::Reply(reply.message, reply.payload.clone()));
            }
            Some(None) => {}
            None => self.remember_reply(face, &reply, parcel.run),
        }
        if let (Some(key), Some(&cause)) = (&self.key, parcel.extras.get::<Cause>()) {
            let back = (self.shared.outlets.iter()).filter(|(face, ..)| *face == cause.face);
            back.for_each(|(.., outlet)| outlet.note_delivered(key, cause));
        }
        if let Some(caller) = caller {
            self.respond(caller, Response::Reply(reply));
        }
        Response::Acknowledged
    }

    async fn call(
        self: &Arc<Self>,
        face: Face,
        parcel: Parcel,
        awaited_by: Option<CallerId>,
    ) -> Delivery {
        let mut call = None;
        if face == Face::Network {
            match self.shared.engine.request(parcel.sighting.clone()).await {
                Ok(accepted) => call = Some(accepted),
                // A plan must not take a dropped message for a delivered one.
                Err(refusal) if self.shared.faces.has_plan() => {
                    return at_once(Response::Refused(refusal, Side::Request));
                }
                Err(refusal) => return at_once(Response::refusing(refusal)),
            }
        }
        if let Some(caller) = awaited_by.filter(|_| self.is_one_way(face, &parcel.sighting)) {
            call = call.and_then(|call| self.park_forwarded(caller, call));
        }
        let delivery = self.hand_over(face, parcel);
        Box::pin(async move {
            let response = delivery.await;
            match (call, &response, response.error()) {
                (Some(call), Response::Reply(reply), _) => {
                    if let Err(refusal) = call.reply(reply.clone()).await {
                        return Response::Refused(refusal, Side::Reply);
                    }
                }
                (Some(call), _, Some(error)) => call.fail(error.failure),
                (Some(call), _, None) => call.acknowledge(),
                (None, ..) => {}
            }
            response
        })
    }

    /// Calls to one receiver go one after another, since nothing else keeps their order.
    fn hand_over(&self, face: Face, parcel: Parcel) -> Delivery {
        let faces = &self.shared.faces;
        let (_, receiver) = faces.ends(face, parcel.sighting.message);
        let Some(outlet) = self.shared.outlet(face, parcel.sighting.message).cloned() else {
            let receiver = faces.names(face).role_name(receiver);
            let refusal = Refusal::Unavailable(format!("there is no route to {receiver}"));
            return at_once(Response::Refused(refusal, Side::Request));
        };
        if outlet.is_one_way() {
            return outlet.send(parcel);
        }
        let (ahead, turn) = self.queue_for(receiver);
        let mut place = Place {
            ahead,
            turn: Some(turn),
        };
        Box::pin(async move {
            if let Some(ahead) = &mut place.ahead {
                let _ = ahead.await;
            }
            place.ahead = None;
            let response = outlet.send(parcel).await;
            drop(place);
            response
        })
    }
}

/// A place in the line of calls to one receiver.
struct Place {
    ahead: Option<tokio::sync::oneshot::Receiver<()>>,
    turn: Option<tokio::sync::oneshot::Sender<()>>,
}

impl Drop for Place {
    /// A call that is cancelled while it waits must not let the next one jump the line.
    fn drop(&mut self) {
        let runtime = tokio::runtime::Handle::try_current();
        if let (Some(ahead), turn, Ok(runtime)) = (self.ahead.take(), self.turn.take(), runtime) {
            runtime.spawn(async move {
                let _ = ahead.await;
                drop(turn);
            });
        }
    }
}
