//! gRPC and HTTP calls to a proxy that translates.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use http::{HeaderMap, HeaderName, request};

use super::Answer;
use super::exchange::Halt;
use super::reading::{self, Held, Length};
use super::refusals::{self, Dialect};
use crate::codecs::grpc::status;
use crate::codecs::write::Original;
use crate::codecs::{self, Origin, Side};
use crate::sessions::Sighting;
use crate::translation::{Parcel, Response};
use crate::transports::Route;
use crate::transports::editions::Editions;
use crate::transports::translating::{self, Passage};
use crate::transports::web::Client;
use crate::transports::web::body::{Body, Broken};
use crate::transports::web::upstream::Unanswered;

/// They go with whatever the call gives rise to. So do those that start with `x-b3-`.
const TRACING: [&str; 9] = [
    "b3",
    "baggage",
    "grpc-trace-bin",
    "traceparent",
    "tracestate",
    "uber-trace-id",
    "x-amzn-trace-id",
    "x-cloud-trace-context",
    "x-request-id",
];

pub(super) async fn answer(
    client: &Client,
    head: request::Parts,
    body: Body,
    origin: Origin,
) -> Answer {
    let (editions, dialect) = (client.lane.editions(), Dialect::of(&head.headers));
    let _closing = editions.closes_with_stream(origin);
    let (route, mut body) = match reader(&editions, &head, body, origin).await {
        Ok(found) => found,
        Err(halt) => return halted(halt, dialect),
    };
    let route = &*route;
    let translation = route.translation.as_ref().ok_or(Broken::Lost)?;
    #[cfg(feature = "grpc")]
    if let Some(mut call) = route.codecs.grpc(&head, origin) {
        let held = match reading::hold(route, body, Length::GrpcPrefix, Side::Request).await {
            Ok(held) => held,
            Err(halt) => return halted(halt, dialect),
        };
        if let Some(sighting) = call.request(&head, held.seen()) {
            let original = call.original(&head.headers, held.seen());
            let (parcel, passage) =
                pack(route, client.visitor.sign(sighting), &head, original, held);
            let response = translation.cross(route, parcel).await;
            return Ok(grpc_response(route, &call, response, &passage, dialect));
        }
        body = held.into_body();
    }
    #[cfg(feature = "http")]
    if let Some(mut call) = route.codecs.http(&head, origin) {
        let held = match reading::hold(route, body, Length::declared(&head.headers), Side::Request)
            .await
        {
            Ok(held) => held,
            Err(halt) => return halted(halt, dialect),
        };
        if let Some(sighting) = call.request(&head, held.seen()) {
            let (parcel, passage) = pack(route, client.visitor.sign(sighting), &head, None, held);
            let response = translation.cross(route, parcel).await;
            return Ok(http_response(route, &call, response, &passage));
        }
        body = held.into_body();
    }
    let outgoing = &translation.outgoing;
    let is_bound_there = outgoing.grpc(&head, origin).is_some();
    #[cfg(feature = "http")]
    let is_bound_there = is_bound_there || outgoing.http(&head, origin).is_some();
    let error = if is_bound_there {
        let text = "the outgoing wire binds this call, so it cannot pass unchecked";
        translating::unbound(route, status::FAILED_PRECONDITION, text)
    } else if outgoing.has_grpc() || outgoing.has_http() {
        return super::pass(client, head, body).await;
    } else {
        translating::untranslatable(route)
    };
    Ok(dialect.turn_away(&error))
}

/// The edition that is to read the call, and its body, which the choice may have had to read.
async fn reader(
    editions: &Editions,
    head: &request::Parts,
    body: Body,
    origin: Origin,
) -> Result<(Rc<Route>, Body), Halt> {
    let length = editions.older.iter().find_map(|it| {
        let length = it.codecs.grpc(head, origin).map(|_| Length::GrpcPrefix);
        #[cfg(feature = "http")]
        let length = length
            .or_else(|| (it.codecs.http(head, origin)).map(|_| Length::declared(&head.headers)));
        length
    });
    let Some(length) = length else {
        return Ok((Rc::clone(&editions.current), body));
    };
    let held = reading::hold(&editions.current, body, length, Side::Request).await?;
    let route = editions
        .reader(|it| {
            let sighting =
                (it.codecs.grpc(head, origin)).and_then(|mut it| it.request(head, held.seen()));
            #[cfg(feature = "http")]
            let sighting =
                sighting.or_else(|| it.codecs.http(head, origin)?.request(head, held.seen()));
            sighting
        })
        .await;
    Ok((route, held.into_body()))
}

/// The body is not kept while the call is open: its payload has been taken.
fn pack(
    route: &Route,
    sighting: Sighting,
    head: &request::Parts,
    request: Option<Original>,
    _body: Held,
) -> (Parcel, Arc<Passage>) {
    let those = |wanted: fn(&HeaderName) -> bool| -> HeaderMap {
        let headers = head.headers.iter().filter(|(name, _)| wanted(name));
        headers
            .map(|(name, value)| (name.clone(), value.clone()))
            .collect()
    };
    let passage = Arc::new(Passage {
        callee: route.callee.clone(),
        credentials: those(|name| name == http::header::AUTHORIZATION),
        request,
        ..Passage::default()
    });
    let mut parcel = Parcel {
        deadline: codecs::grpc::timeout(head).and_then(|left| Instant::now().checked_add(left)),
        headers: those(|name| {
            TRACING.contains(&name.as_str()) || name.as_str().starts_with("x-b3-")
        }),
        ..translating::parcel(sighting)
    };
    parcel.extras.insert(Arc::clone(&passage));
    (parcel, passage)
}

fn halted(halt: Halt, dialect: Dialect) -> Answer {
    match halt {
        Halt::Refused(refusal, side) => Ok(dialect.refuse(&refusal, side)),
        Halt::Unanswered(Unanswered::Abandoned(broken)) => Err(broken),
        Halt::Unanswered(_) => Err(Broken::Lost),
    }
}

#[cfg(feature = "grpc")]
fn grpc_response(
    route: &Route,
    call: &codecs::GrpcCall,
    response: Response,
    passage: &Passage,
    dialect: Dialect,
) -> http::Response<Body> {
    let written = match response {
        Response::Reply(reply) => call.write_reply(&reply, passage.reply.get()),
        Response::Acknowledged | Response::Answer(_) => {
            call.write_acknowledgement(passage.reply.get())
        }
        Response::Refused(refusal, side) => {
            return refusals::with_abort(dialect.refuse(&refusal, side), &refusal, route);
        }
        Response::Failed(error) => Ok(call.write_error(&error)),
    };
    let reply = written.unwrap_or_else(|cause| call.write_error(&translating::bad_reply(&cause)));
    http::Response::from_parts(reply.head, Body::whole(reply.body, reply.trailers))
}

#[cfg(feature = "http")]
fn http_response(
    route: &Route,
    call: &codecs::HttpCall,
    response: Response,
    passage: &Passage,
) -> http::Response<Body> {
    refusals::whole(match response {
        Response::Reply(reply) => (call.write_reply(&reply))
            .unwrap_or_else(|cause| call.write_error(&translating::bad_reply(&cause), None)),
        Response::Acknowledged => codecs::HttpCall::write_answer(None),
        Response::Answer(answer) => codecs::HttpCall::write_answer(Some(&answer)),
        Response::Refused(refusal, side) => {
            return refusals::with_abort(
                refusals::whole(call.refusal(&refusal, side)),
                &refusal,
                route,
            );
        }
        Response::Failed(error) => call.write_error(&error, passage.status.get().copied()),
    })
}
