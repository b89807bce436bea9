//! Calls on an `http` wire.

use std::rc::Rc;

use http::{HeaderMap, Response, request, response};

use super::Answer;
use super::exchange::{Binding, Exchange, Halt};
use super::reading::{self, Length, Watch};
use super::readings::Readings;
use super::refusals::{self, Dialect};
use crate::codecs::{self, HttpCall, Side};
use crate::sessions::{Refusal, Sighting};
use crate::transports::web::body::Body;
use crate::transports::web::{Client, upstream};

impl Binding for HttpCall {
    fn length(headers: &HeaderMap) -> Length {
        Length::declared(headers)
    }

    fn reads_request(&self) -> bool {
        HttpCall::reads_request(self)
    }

    fn request(&mut self, head: &request::Parts, body: codecs::Body) -> Option<Sighting> {
        HttpCall::request(self, head, body)
    }

    fn refusal(&self, refusal: &Refusal, side: Side, _: Dialect) -> Response<Body> {
        refusals::whole(HttpCall::refusal(self, refusal, side))
    }
}

pub(super) async fn relay(
    client: &Client,
    call: Readings<HttpCall>,
    head: request::Parts,
    body: Body,
) -> Answer {
    let exchange = Exchange::new(client, call, &head);
    let relayed = async {
        let body = exchange.admit(&head, body).await?;
        let reply = upstream::send(client, head, body);
        let (head, body) = exchange.await_reply(reply).await?.into_parts();
        let body = judge_reply(&exchange, &head, body).await?;
        Ok(Response::from_parts(head, body))
    };
    relayed.await.or_else(|halt| exchange.halt(halt))
}

async fn judge_reply(
    exchange: &Rc<Exchange<HttpCall>>,
    head: &response::Parts,
    body: Body,
) -> Result<Body, Halt> {
    let refused = |refusal| Halt::Refused(refusal, Side::Reply);
    if !exchange.binding.borrow().reads_reply(head) {
        let settled = exchange.settle(|call| call.reply(head, codecs::Body::Unread));
        return settled.await.map(|()| body).map_err(refused);
    }
    let route = &exchange.route;
    // The reply to a HEAD declares a length that it does not have.
    let length = match body.is_empty() {
        true => Length::Declared(None),
        false => HttpCall::length(&head.headers),
    };
    // A server may trickle a slow reply to keep its client waiting, so hold only what can be refused.
    if !route.enforces || !exchange.binding.borrow().judges_reply(head) {
        let (exchange, head) = (Rc::clone(exchange), head.clone());
        let watch = Watch::CopyWhenComplete(length);
        return Ok(reading::watch(route, body, watch, async move |seen, _| {
            let _never_refused = exchange.settle(|call| call.reply(&head, seen)).await;
            None
        })
        .await);
    }
    let held = reading::hold(route, body, length, Side::Reply).await?;
    (exchange.settle(|call| call.reply(head, held.seen())).await).map_err(refused)?;
    Ok(held.into_body())
}
