//! What the transports of a translating proxy share. Each has its own listener and its own way to
//! call: see their `translating` modules.

mod outlet;
#[cfg(any(feature = "lines", feature = "thrift"))]
mod sockets;

use std::sync::{Arc, OnceLock};

use http::{HeaderMap, StatusCode};

pub(crate) use outlet::{Job, WireOutlet};
#[cfg(any(feature = "lines", feature = "thrift"))]
pub(super) use sockets::Sockets;

use super::{Event, Route};
use crate::codecs::grpc::status;
use crate::codecs::write::Original;
use crate::codecs::{Codecs, Outcome, Side};
use crate::sessions::{Failure, Sighting};
use crate::translation::{Borrowed, CallError, Face, Parcel, Response, Translator, Translators};

/// What makes a route one that translates.
#[derive(Clone)]
pub(crate) struct Translation {
    pub translator: Translator,
    /// Those of all editions.
    pub translators: Arc<Translators>,
    /// Where the listener is. The upstream is on the other face.
    pub face: Face,
    /// The upstream's wire.
    pub outgoing: Codecs,
}

/// What goes from a listener to an upstream and back beside the payload, if the callee is the same.
#[derive(Default)]
pub(super) struct Passage {
    pub callee: String,
    pub credentials: HeaderMap,
    pub request: Option<Original>,
    pub reply: OnceLock<Original>,
    /// That of an HTTP error.
    pub status: OnceLock<StatusCode>,
}

impl Translation {
    /// Takes a request to the other face. A reply comes back with its session.
    pub(super) async fn cross(&self, route: &Route, parcel: Parcel) -> Response {
        route.counters.count(Event::BoundCall);
        let session = parcel.sighting.session.clone();
        match self.translator.admit(self.face, parcel).await.await {
            Response::Reply(reply) => Response::Reply(Sighting {
                session: reply.session.or(session),
                ..reply
            }),
            Response::Refused(refusal, _) if refusal.is_silent() => Response::Acknowledged,
            refused @ Response::Refused(..) => {
                route.counters.count(Event::Refusal);
                refused
            }
            response => response,
        }
    }
}

impl Passage {
    fn of(parcel: &Parcel, route: &Route) -> Arc<Passage> {
        let passage = parcel.extras.get::<Arc<Passage>>();
        match passage.filter(|passage| passage.callee == route.callee) {
            Some(passage) if parcel.extras.get() == Some(&Borrowed(true)) => Arc::new(Passage {
                credentials: passage.credentials.clone(),
                ..Passage::default()
            }),
            passage => passage.cloned().unwrap_or_default(),
        }
    }
}

pub(super) fn parcel(sighting: Sighting) -> Parcel {
    Parcel {
        sighting,
        ..Parcel::default()
    }
}

/// `explain` reads the error, if the outcome is one.
pub(super) fn response(outcome: Outcome, explain: impl FnOnce(Failure) -> CallError) -> Response {
    match outcome {
        Outcome::Reply(reply) => Response::Reply(reply),
        Outcome::Acknowledged => Response::Acknowledged,
        Outcome::Failed(failure) => Response::Failed(explain(failure)),
    }
}

/// For a call that has no label, and that the upstream's wire could not take as it is.
pub(super) fn untranslatable(route: &Route) -> CallError {
    let text = format!(
        "this call has no binding, and {} speaks another wire",
        route.callee
    );
    unbound(route, status::UNIMPLEMENTED, &text)
}

/// The refusal of a call that has no label.
pub(super) fn unbound(route: &Route, code: u16, text: &str) -> CallError {
    route.counters.count(Event::UnboundCall);
    route.counters.count(Event::Refusal);
    CallError::new(
        Failure::Definite,
        code,
        text.as_bytes(),
        Some(Side::Request),
    )
}

/// For a reply that cannot be read, or that the caller's wire cannot hold.
pub(super) fn bad_reply(cause: &str) -> CallError {
    CallError::new(
        Failure::Indefinite,
        status::INTERNAL,
        cause.as_bytes(),
        Some(Side::Reply),
    )
}

pub(super) fn unreachable(route: &Route, cause: &std::io::Error) -> Response {
    Response::Refused(route.unreachable(cause), Side::Request)
}

pub(super) fn lost(route: &Route) -> Response {
    route.counters.count(Event::UpstreamFailure);
    let text = format!(
        "the connection to {} failed before the reply was complete",
        route.callee
    );
    Response::Failed(CallError::new(
        Failure::Indefinite,
        status::UNAVAILABLE,
        text.as_bytes(),
        None,
    ))
}
