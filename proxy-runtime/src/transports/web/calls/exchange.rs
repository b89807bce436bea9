//! What bound calls of every wire do alike: have the request judged, send it, and settle it.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use http::{HeaderMap, Response, request};

use super::Answer;
use super::reading::{self, Length, Watch};
use super::readings::Readings;
use super::refusals::{self, Dialect};
use crate::codecs::{self, Outcome, Side};
use crate::identity::Peer;
use crate::sessions::{Call, Refusal, Sighting};
use crate::transports::web::Client;
use crate::transports::web::body::{Body, Broken};
use crate::transports::web::upstream::Unanswered;
use crate::transports::{Closing, Event, Route, settle};

/// A codec's view of one call.
pub(super) trait Binding: 'static {
    fn length(headers: &HeaderMap) -> Length;
    fn reads_request(&self) -> bool;
    fn request(&mut self, head: &request::Parts, body: codecs::Body) -> Option<Sighting>;
    fn refusal(&self, refusal: &Refusal, side: Side, dialect: Dialect) -> Response<Body>;
}

pub(super) struct Exchange<B> {
    pub route: Arc<Route>,
    pub binding: RefCell<Readings<B>>,
    dialect: Dialect,
    pub sender: Option<Arc<Peer>>,
    /// The request, from when the engine accepts it until its fate is known.
    pub call: Cell<Option<Call>>,
    _closing: Option<Closing>,
}

/// Why a call ends before the upstream's reply reaches the client.
pub(super) enum Halt {
    Refused(Refusal, Side),
    Unanswered(Unanswered),
}

impl From<Unanswered> for Halt {
    fn from(why: Unanswered) -> Halt {
        Halt::Unanswered(why)
    }
}

impl Halt {
    /// For a body that breaks off while it is held.
    pub fn broken(broken: Broken, side: Side) -> Halt {
        Halt::Unanswered(match broken {
            _ if side == Side::Request => Unanswered::Abandoned(broken),
            // The server has begun to answer, so its claim to have done nothing is not believed.
            Broken::Reset(h2::Reason::REFUSED_STREAM) | Broken::Lost => Unanswered::Lost,
            Broken::Reset(reason) => Unanswered::Reset(reason),
        })
    }
}

impl<B: Binding> Exchange<B> {
    /// For the latest call of `client`.
    pub fn new(client: &Client, binding: Readings<B>, head: &request::Parts) -> Rc<Self> {
        Rc::new(Exchange {
            route: Arc::clone(&client.lane.route),
            _closing: binding.editions.closes_with_stream(client.latest.get()),
            binding: RefCell::new(binding),
            dialect: Dialect::of(&head.headers),
            sender: client.visitor.peer.clone(),
            call: Cell::new(None),
        })
    }

    /// Has a request of one message judged, and gives the body to send on.
    pub async fn admit(self: &Rc<Self>, head: &request::Parts, body: Body) -> Result<Body, Halt> {
        let refused = |refusal| Halt::Refused(refusal, Side::Request);
        if !self.binding.borrow().any(B::reads_request) {
            self.judge(head, codecs::Body::Unread)
                .await
                .map_err(refused)?;
            return Ok(body);
        }
        let length = B::length(&head.headers);
        if !self.route.enforces {
            return Ok(Box::pin(Rc::clone(self).observe(head.clone(), body, length)).await);
        }
        let held = reading::hold(&self.route, body, length, Side::Request).await?;
        self.judge(head, held.seen()).await.map_err(refused)?;
        Ok(held.into_body())
    }

    async fn observe(self: Rc<Self>, head: request::Parts, body: Body, length: Length) -> Body {
        let route = Arc::clone(&self.route);
        reading::watch(
            &route,
            body,
            Watch::CopyWhenComplete(length),
            async move |seen, _| {
                let _never_refused = self.judge(&head, seen).await;
                None
            },
        )
        .await
    }

    async fn judge(&self, head: &request::Parts, body: codecs::Body<'_>) -> Result<(), Refusal> {
        let sighting = Readings::sight(&self.binding, |it| it.request(head, body));
        if let Some((route, mut sighting)) = sighting.await {
            sighting.sender.clone_from(&self.sender);
            self.call.set(Some(route.engine.request(sighting).await?));
        }
        Ok(())
    }

    /// Waits for the head of the reply, unless the session is aborted here or by the callee's proxy.
    pub async fn await_reply(
        &self,
        reply: impl Future<Output = Result<Response<Body>, Unanswered>>,
    ) -> Result<Response<Body>, Halt> {
        let Some(mut call) = self.call.take() else {
            return Ok(reply.await?);
        };
        let aborted = call.aborted();
        self.call.set(Some(call));
        let reply = tokio::select! {
            biased;
            reply = reply => reply?,
            refusal = aborted => return Err(Halt::Refused(refusal, Side::Reply)),
        };
        if let Some(abort) = refusals::abort_in(reply.headers(), &self.route) {
            self.call.take().iter().for_each(|call| call.abort(&abort));
        }
        Ok(reply)
    }

    /// Gives the engine the call's outcome, if it knows of the call.
    pub async fn settle(&self, outcome: impl FnOnce(&mut B) -> Outcome) -> Result<(), Refusal> {
        let Some(call) = self.call.take() else {
            return Ok(());
        };
        let outcome = outcome(&mut self.binding.borrow_mut());
        settle(call, outcome).await
    }

    /// The engine hears of a failure before the client does, who may try again at once.
    pub fn halt(&self, halt: Halt) -> Answer {
        let call = self.call.take();
        let refuse =
            |refusal: &Refusal, side| self.binding.borrow().refusal(refusal, side, self.dialect);
        match halt {
            Halt::Refused(refusal, side) => {
                self.route.counters.count(Event::Refusal);
                if refusal.is_silent() {
                    return Ok(self.dialect.empty_success());
                }
                Ok(refusals::with_abort(
                    refuse(&refusal, side),
                    &refusal,
                    self.binding.borrow().route(),
                ))
            }
            Halt::Unanswered(why) => {
                if let Some(call) = call {
                    call.fail(why.failure());
                }
                refusals::unanswered(&self.route, why, self.dialect, |r| refuse(r, Side::Request))
            }
        }
    }
}
