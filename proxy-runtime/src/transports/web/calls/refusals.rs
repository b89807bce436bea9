//! Every error that the proxy itself sends over gRPC or HTTP. A wire's own format for refusals is
//! its codec's business.

use http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Response, StatusCode};

use super::Answer;
use crate::codecs::grpc::status::{UNAVAILABLE, encode_status_message, of_refusal};
use crate::codecs::{ABORTED, REFUSED, Side};
use crate::sessions::{Abort, Refusal};
use crate::translation::CallError;
use crate::transports::web::body::{Body, Broken};
use crate::transports::web::is_grpc;
use crate::transports::web::upstream::Unanswered;
use crate::transports::{Event, Route};

/// The kind of error that a client understands. Others would take gRPC's 200 for a success.
#[derive(Clone, Copy)]
pub(super) enum Dialect {
    Grpc,
    Plain,
}

impl Dialect {
    pub fn of(request: &HeaderMap) -> Dialect {
        if is_grpc(request) {
            Dialect::Grpc
        } else {
            Dialect::Plain
        }
    }

    pub fn empty_success(self) -> Response<Body> {
        let Dialect::Grpc = self else {
            return whole(Response::new(Vec::new()));
        };
        let empty_message = bytes::Bytes::from_static(&[0; 5]);
        let mut response = trailers_only(HeaderMap::new());
        *response.body_mut() = Body::whole(empty_message, Some(status(0, "")));
        response
    }

    /// For a call that is not forwarded, although it breaks no rule of the protocol.
    pub fn turn_away(self, error: &CallError) -> Response<Body> {
        let http_status = StatusCode::from_u16(error.http_status()).unwrap_or(StatusCode::CONFLICT);
        let response = match self {
            Dialect::Grpc => trailers_only(status(error.code, &error.message)),
            Dialect::Plain => plain(http_status, &error.message),
        };
        marked(response, Side::Request)
    }

    pub fn refuse(self, refusal: &Refusal, side: Side) -> Response<Body> {
        match self {
            Dialect::Grpc => trailers_only(trailers(refusal, side)),
            Dialect::Plain => marked(
                plain(of_refusal(refusal, side).1, &refusal.to_string()),
                side,
            ),
        }
    }
}

/// The end of a gRPC call that is refused.
pub(super) fn trailers(refusal: &Refusal, side: Side) -> HeaderMap {
    let mut trailers = status(of_refusal(refusal, side).0, &refusal.to_string());
    trailers.insert(REFUSED, HeaderValue::from_static(side.name()));
    trailers
}

/// The end of a gRPC call whose upstream hung up. It is no refusal: the server may have acted.
pub(crate) fn lost_trailers(route: &Route) -> HeaderMap {
    status(UNAVAILABLE, &lost(route))
}

/// For a request that is not relayed, whatever it is bound to.
pub(crate) fn malformed(route: &Route, status: StatusCode, cause: &str) -> Response<Body> {
    route.counters.count(Event::Refusal);
    marked(plain(status, cause), Side::Request)
}

/// What a client gets when the upstream gave no reply. `refuse` words a refusal of the request.
pub(super) fn unanswered(
    route: &Route,
    why: Unanswered,
    dialect: Dialect,
    refuse: impl FnOnce(&Refusal) -> Response<Body>,
) -> Answer {
    match why {
        Unanswered::Unreachable(cause) => Ok(refuse(&route.unreachable(&cause))),
        Unanswered::Reset(reason) => Err(Broken::Reset(reason)),
        Unanswered::Abandoned(broken) => Err(broken),
        // Clients know what to do when a connection that they reused is closed on them.
        Unanswered::Stale => {
            route.counters.count(Event::UpstreamFailure);
            Err(Broken::Lost)
        }
        Unanswered::Lost => {
            route.counters.count(Event::UpstreamFailure);
            Ok(match dialect {
                Dialect::Grpc => trailers_only(lost_trailers(route)),
                Dialect::Plain => plain(StatusCode::BAD_GATEWAY, &lost(route)),
            })
        }
    }
}

/// Names the role to blame, if the refusal ends its session.
pub(super) fn with_abort(
    mut response: Response<Body>,
    refusal: &Refusal,
    route: &Route,
) -> Response<Body> {
    let blamed = refusal
        .aborted_by()
        .map(|role| route.engine.role_name(role));
    if let Some(Ok(blamed)) = blamed.map(HeaderValue::from_str) {
        response.headers_mut().insert(ABORTED, blamed);
    }
    response
}

/// What the callee's proxy says, if it has ended the session.
pub(super) fn abort_in(headers: &HeaderMap, route: &Route) -> Option<Abort> {
    Some(Abort {
        blame: headers.get(ABORTED)?.to_str().ok()?.into(),
        reason: format!("the proxy of {} has found a violation", route.callee),
    })
}

/// A response that is all at hand.
pub(super) fn whole(response: Response<Vec<u8>>) -> Response<Body> {
    let (mut head, body) = response.into_parts();
    head.headers.insert(CONTENT_LENGTH, body.len().into());
    Response::from_parts(head, Body::whole(body.into(), None))
}

fn lost(route: &Route) -> String {
    format!(
        "the connection to {} failed before the reply was complete",
        route.callee
    )
}

fn status(code: u16, message: &str) -> HeaderMap {
    let mut trailers = HeaderMap::new();
    trailers.insert("grpc-status", code.into());
    trailers.insert("grpc-message", encode_status_message(message));
    trailers
}

fn trailers_only(mut headers: HeaderMap) -> Response<Body> {
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
    let mut response = Response::new(Body::empty());
    *response.headers_mut() = headers;
    response
}

fn plain(status: StatusCode, text: &str) -> Response<Body> {
    let mut response = whole(Response::new(format!("{text}\n").into_bytes()));
    *response.status_mut() = status;
    let headers = response.headers_mut();
    headers.insert(
        CONTENT_TYPE,
        HeaderValue::from_static("text/plain; charset=utf-8"),
    );
    headers.insert(
        "x-content-type-options",
        HeaderValue::from_static("nosniff"),
    );
    response
}

fn marked(mut response: Response<Body>, side: Side) -> Response<Body> {
    response
        .headers_mut()
        .insert(REFUSED, HeaderValue::from_static(side.name()));
    response
}
