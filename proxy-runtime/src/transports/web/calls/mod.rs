//! Finds what a request is bound to, and takes it past the engine to the upstream and back.

mod calling;
mod exchange;
#[cfg(feature = "grpc")]
mod grpc;
#[cfg(feature = "grpc")]
mod grpc_stream;
#[cfg(feature = "http")]
mod http_call;
mod reading;
mod readings;
pub(super) mod refusals;
mod translating;

use http::{Method, Request, Response, StatusCode, request};

use super::body::{Body, Broken};
use super::{Client, upstream};
use crate::transports::Event;
use readings::Readings;
use refusals::Dialect;

/// A reply, or the way in which the client's stream or connection is to be cut.
type Answer = Result<Response<Body>, Broken>;

pub(super) async fn answer(client: &Client, request: Request<Body>) -> Answer {
    let route = client.route();
    client.visitor.has_spoken();
    let (head, body) = request.into_parts();
    if head.method == Method::CONNECT {
        let cause = "CONNECT is not relayed, since calls in a tunnel could not be checked";
        return Ok(refusals::malformed(
            route,
            StatusCode::NOT_IMPLEMENTED,
            cause,
        ));
    }
    let origin = client.next_origin();
    if route.translation.is_some() {
        return Box::pin(translating::answer(client, head, body, origin)).await;
    }
    let editions = client.lane.editions();
    // Also over HTTP/1, where some servers take gRPC methods as gRPC-Web or plain POSTs.
    #[cfg(feature = "grpc")]
    if let Some(call) = Readings::of(&editions, |codecs| codecs.grpc(&head, origin)) {
        route.counters.count(Event::BoundCall);
        return match call.is_unary() {
            true => grpc::unary(client, call, head, body).await,
            false => Box::pin(grpc_stream::relay(client, call, head, body)).await,
        };
    }
    #[cfg(feature = "http")]
    if let Some(call) = Readings::of(&editions, |codecs| codecs.http(&head, origin)) {
        route.counters.count(Event::BoundCall);
        return Box::pin(http_call::relay(client, call, head, body)).await;
    }
    pass(client, head, body).await
}

/// Relays a call that has no label.
async fn pass(client: &Client, head: request::Parts, body: Body) -> Answer {
    let route = client.route();
    route.counters.count(Event::UnboundCall);
    let dialect = Dialect::of(&head.headers);
    let sent = Box::pin(upstream::send(client, head, body)).await;
    sent.or_else(|why| {
        refusals::unanswered(route, why, dialect, |refusal| {
            dialect.refuse(refusal, crate::codecs::Side::Request)
        })
    })
}
