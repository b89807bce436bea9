//! Unary gRPC calls.

use std::rc::Rc;
use std::sync::Arc;

use http::{HeaderMap, HeaderValue, Response, request, response};

use super::Answer;
use super::exchange::{Binding, Exchange, Halt};
use super::reading::{self, Held, Length, Watch};
use super::readings::Readings;
use super::refusals::{self, Dialect};
use crate::codecs::{self, GrpcCall, Side};
use crate::sessions::{Refusal, Sighting};
use crate::transports::Event;
use crate::transports::web::body::Body;
use crate::transports::web::{Client, upstream};

impl Binding for GrpcCall {
    fn length(_: &HeaderMap) -> Length {
        Length::GrpcPrefix
    }

    fn reads_request(&self) -> bool {
        GrpcCall::reads_request(self)
    }

    fn request(&mut self, head: &request::Parts, body: codecs::Body) -> Option<Sighting> {
        GrpcCall::request(self, head, body)
    }

    fn refusal(&self, refusal: &Refusal, side: Side, dialect: Dialect) -> Response<Body> {
        dialect.refuse(refusal, side)
    }
}

pub(super) async fn unary(
    client: &Client,
    call: Readings<GrpcCall>,
    head: request::Parts,
    body: Body,
) -> Answer {
    let exchange = Exchange::new(client, call, &head);
    let relayed = async {
        let body = exchange.admit(&head, body).await?;
        let reply = upstream::send(client, head, body);
        let (head, body) = exchange.await_reply(reply).await?.into_parts();
        let body = if exchange.route.enforces && exchange.binding.borrow().judges_reply() {
            hold_reply(&exchange, &head, body).await?
        } else {
            watch_reply(&exchange, &head, body).await
        };
        Ok(Response::from_parts(head, body))
    };
    relayed.await.or_else(|halt| exchange.halt(halt))
}

/// Which label a reply has depends on its status, so even its head waits for the trailers.
async fn hold_reply(
    exchange: &Rc<Exchange<GrpcCall>>,
    head: &response::Parts,
    body: Body,
) -> Result<Body, Halt> {
    let held = reading::hold(&exchange.route, body, Length::GrpcPrefix, Side::Reply).await?;
    let succeeded;
    let trailers = match &held {
        Held::Whole(_, trailers) => trailers.as_ref(),
        Held::TooLarge(_) if !exchange.binding.borrow().reads_reply() => {
            return Ok(watch_reply(exchange, head, held.into_body()).await);
        }
        // The status is out of reach, but only a success has a message.
        Held::TooLarge(_) => {
            let mut trailers = HeaderMap::new();
            trailers.insert("grpc-status", HeaderValue::from_static("0"));
            succeeded = trailers;
            Some(&succeeded)
        }
    };
    let settled = exchange
        .settle(|call| call.reply(head, held.seen(), trailers))
        .await;
    settled.map_err(|refusal| Halt::Refused(refusal, Side::Reply))?;
    Ok(held.into_body())
}

async fn watch_reply(
    exchange: &Rc<Exchange<GrpcCall>>,
    head: &response::Parts,
    body: Body,
) -> Body {
    let watch = match exchange.binding.borrow().reads_reply() {
        true => Watch::CopyAtEnd(Length::GrpcPrefix),
        false => Watch::End,
    };
    let (route, exchange, head) = (
        Arc::clone(&exchange.route),
        Rc::clone(exchange),
        head.clone(),
    );
    Box::pin(reading::watch(
        &route,
        body,
        watch,
        async move |seen, trailers| {
            let refusal = exchange
                .settle(|call| call.reply(&head, seen, trailers))
                .await
                .err()?;
            exchange.route.counters.count(Event::Refusal);
            Some(refusals::trailers(&refusal, Side::Reply))
        },
    ))
    .await
}
