//! The gRPC and HTTP calls that a translating proxy makes.

use std::time::Instant;

use bytes::Bytes;
use http::header::{CONTENT_LENGTH, HOST};
use http::{HeaderMap, HeaderValue, Method, Uri, Version, request};

use super::exchange::Halt;
use super::reading::{self, Held, Length};
use super::refusals;
use crate::codecs::grpc::status::UNAVAILABLE;
use crate::codecs::{self, Side};
use crate::sessions::Failure;
use crate::translation::{CallError, Parcel, Response};
use crate::transports::translating::{self, Passage};
use crate::transports::web::body::Body;
use crate::transports::web::upstream::Unanswered;
use crate::transports::{Lane, Route};

const MAX_IDLE: usize = 32;

impl Lane {
    #[cfg(feature = "grpc")]
    pub(in crate::transports) async fn call_grpc(
        &self,
        mut call: codecs::GrpcCall,
        mut head: request::Parts,
        body: Bytes,
        parcel: &Parcel,
        passage: &Passage,
    ) -> Response {
        let route = &*self.route;
        carry_over(&mut head, parcel, passage);
        let scheme = if route.upstream.https().is_some() {
            "https"
        } else {
            "http"
        };
        let uri = Uri::builder()
            .scheme(scheme)
            .authority(host(route))
            .path_and_query(head.uri.path());
        (head.uri, head.version) = (uri.build().unwrap_or(head.uri), Version::HTTP_2);
        let called = async {
            let (head, body) = self
                .pool
                .send(route, head, Body::whole(body, None))
                .await?
                .into_parts();
            heed_abort(route, parcel, &head.headers);
            let held = reading::hold(route, body, Length::GrpcPrefix, Side::Reply).await?;
            let trailers = match &held {
                Held::Whole(_, trailers) => trailers.clone(),
                // The status is out of reach, but only a success has a message.
                Held::TooLarge(_) => Some(
                    [(
                        http::HeaderName::from_static("grpc-status"),
                        HeaderValue::from(0),
                    )]
                    .into_iter()
                    .collect(),
                ),
            };
            if passage.request.is_some()
                && let Some(original) = call.original(&head.headers, held.seen())
            {
                let _ = passage.reply.set(original);
            }
            let outcome = call.reply(&head, held.seen(), trailers.as_ref());
            Ok(translating::response(outcome, |failure| {
                codecs::GrpcCall::read_error(failure, &head, trailers.as_ref())
            }))
        };
        called.await.unwrap_or_else(|halt| halted(route, halt))
    }

    #[cfg(feature = "http")]
    pub(in crate::transports) async fn call_http(
        &self,
        call: codecs::HttpCall,
        mut head: request::Parts,
        body: Bytes,
        parcel: &Parcel,
        passage: &Passage,
    ) -> Response {
        let route = &*self.route;
        carry_over(&mut head, parcel, passage);
        if let Ok(host) = HeaderValue::try_from(host(route)) {
            head.headers.entry(HOST).or_insert(host);
        }
        if !body.is_empty() || head.method == Method::POST {
            head.headers.insert(CONTENT_LENGTH, body.len().into());
        }
        let connection = self.idle.borrow_mut().pop().unwrap_or_default();
        let called = async {
            let (head, body) = connection
                .send(route, head, Body::whole(body, None))
                .await?
                .into_parts();
            heed_abort(route, parcel, &head.headers);
            // The reply to a HEAD declares a length that it does not have.
            let length = if body.is_empty() {
                Length::Declared(None)
            } else {
                Length::declared(&head.headers)
            };
            let held = reading::hold(route, body, length, Side::Reply).await?;
            if matches!(held, Held::Whole(..)) && self.idle.borrow().len() < MAX_IDLE {
                self.idle.borrow_mut().push(connection);
            }
            let seen = if call.reads_reply(&head) {
                held.seen()
            } else {
                codecs::Body::Unread
            };
            Ok(translating::response(call.reply(&head, seen), |failure| {
                let _ = passage.status.set(head.status);
                codecs::HttpCall::read_error(failure, &head, held.seen())
            }))
        };
        called.await.unwrap_or_else(|halt| halted(route, halt))
    }
}

/// A header that the wire writes is never replaced.
fn carry_over(head: &mut request::Parts, parcel: &Parcel, passage: &Passage) {
    let carried = parcel.headers.iter().chain(&passage.credentials);
    let carried: Vec<_> = carried
        .filter(|(name, _)| !head.headers.contains_key(*name))
        .collect();
    for (name, value) in carried {
        head.headers.append(name, value.clone());
    }
    if let Some(deadline) = parcel.deadline {
        codecs::grpc::set_timeout(head, deadline.saturating_duration_since(Instant::now()));
    }
}

fn heed_abort(route: &Route, parcel: &Parcel, reply: &HeaderMap) {
    if let (Some(abort), Some(session)) =
        (refusals::abort_in(reply, route), &parcel.sighting.session)
    {
        route.engine.abort(session.clone(), &abort);
    }
}

fn host(route: &Route) -> String {
    let fixed = route.upstream.address().map(|it| it.address.to_string());
    (route.upstream.https().map(ToString::to_string).or(fixed)).unwrap_or_default()
}

fn halted(route: &Route, halt: Halt) -> Response {
    match halt {
        Halt::Refused(refusal, side) => Response::Refused(refusal, side),
        Halt::Unanswered(Unanswered::Unreachable(cause)) => translating::unreachable(route, &cause),
        Halt::Unanswered(why) if why.failure() == Failure::Definite => {
            let text = format!("{} refused the stream", route.callee);
            Response::Failed(CallError::new(
                Failure::Definite,
                UNAVAILABLE,
                text.as_bytes(),
                None,
            ))
        }
        Halt::Unanswered(_) => translating::lost(route),
    }
}
