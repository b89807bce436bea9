//! Where wires plug into a translator.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Instant;

use http::{Extensions, HeaderMap};
use serde::{Deserialize, Serialize};
use sessc_ir::mediator;
use sessc_ir::monitor::{MessageId, RoleId};
use tokio::sync::oneshot;

use super::Face;
use crate::codecs::Side;
use crate::codecs::grpc::status::{self, FAILED_PRECONDITION, UNAVAILABLE};
use crate::sessions::{Abort, Failure, Refusal, Sighting};

/// A message that is not the reply to a call, with what travels beside it.
#[derive(Clone, Debug, Default)]
pub struct Parcel {
    /// Its message is numbered on the face where the parcel is.
    pub sighting: Sighting,
    /// On a one-way wire, the run that the message belongs to. Zero outside any.
    pub run: u64,
    pub deadline: Option<Instant>,
    /// Carried to the other face untouched.
    pub headers: HeaderMap,
    /// Likewise, for what one wire leaves for another.
    pub extras: Extensions,
}

/// Among a parcel's extras, whether they came with another message than the parcel's own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Borrowed(pub bool);

/// Among a parcel's extras. A one-way wire that has the same ticket in its store, from before a
/// restart, does not send the message a second time.
#[derive(Clone, Copy, Debug)]
pub struct Ticket(pub u64);

/// Among a parcel's extras: the envelope of a one-way wire that has had its effect once this
/// parcel is stored.
#[derive(Clone, Copy, Debug)]
pub struct Cause {
    pub face: Face,
    pub peer: RoleId,
    pub sequence: u64,
}

/// How a call ends. On a one-way wire it is the acknowledgement or the refusal.
#[derive(Clone, Debug, PartialEq)]
pub enum Response {
    Reply(Sighting),
    Acknowledged,
    /// An acknowledgement in the words that the component declares.
    Answer(mediator::Response),
    Refused(Refusal, Side),
    Failed(CallError),
}

/// An error that no label names.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CallError {
    pub failure: Failure,
    /// A gRPC status.
    pub code: u16,
    pub message: String,
    /// Set if it is a proxy's refusal.
    pub refused: Option<Side>,
}

/// Says why a message cannot be written on a face, such as a number too large for its field.
pub type Fits = Box<dyn Fn(Face, &Sighting) -> Result<(), String> + Send + Sync>;

/// The way to one receiver.
pub trait Outlet: Send + Sync {
    /// Dropping the future cancels a call.
    fn send(&self, parcel: Parcel) -> Pin<Box<dyn Future<Output = Response> + Send>>;

    /// On a one-way wire, `send` fixes the order at once and never gives a reply.
    fn is_one_way(&self) -> bool;

    /// False for a message that reaches this receiver by another outlet.
    fn carries(&self, _message: MessageId) -> bool {
        true
    }

    /// An envelope that came in on this face is about to reach a caller, as its reply.
    fn note_delivered(&self, _session: &Arc<str>, _cause: Cause) {}

    /// Tells the receiver that the session is over, if the wire has a way to.
    fn close(&self, _session: &str, _abort: Option<&Abort>) {}
}

/// What to tell the caller. Dropping it says that the caller has gone.
pub struct Admitted {
    pub(super) response: oneshot::Receiver<Response>,
    pub(super) _present: Option<oneshot::Sender<()>>,
}

impl CallError {
    /// A retryable error for a call that never left.
    pub(crate) fn not_sent(message: String) -> CallError {
        CallError {
            failure: Failure::Definite,
            code: UNAVAILABLE,
            message,
            refused: Some(Side::Request),
        }
    }
}

impl Admitted {
    pub(super) fn at_once(response: Response) -> Admitted {
        let (respond, receiver) = oneshot::channel();
        let _ = respond.send(response);
        Admitted {
            response: receiver,
            _present: None,
        }
    }
}

impl Future for Admitted {
    type Output = Response;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Response> {
        Pin::new(&mut self.response).poll(context).map(|response| {
            response.unwrap_or_else(|_| Response::lost("the proxy stopped before the call's end"))
        })
    }
}

impl Response {
    pub(super) fn refusing(refusal: Refusal) -> Response {
        match refusal.is_silent() {
            true => Response::Acknowledged,
            false => Response::Refused(refusal, Side::Request),
        }
    }

    pub(super) fn lost(message: &str) -> Response {
        Response::Failed(CallError {
            failure: Failure::Indefinite,
            code: UNAVAILABLE,
            message: message.into(),
            refused: None,
        })
    }

    /// A final error for a call that was not forwarded, and that nobody is blamed for.
    pub(super) fn turned_away(message: String) -> Response {
        Response::Failed(CallError {
            failure: Failure::Definite,
            code: FAILED_PRECONDITION,
            message,
            refused: Some(Side::Request),
        })
    }

    /// None for a success.
    pub(super) fn error(&self) -> Option<CallError> {
        let (refusal, side) = match self {
            Response::Failed(error) => return Some(error.clone()),
            Response::Refused(refusal, side) => (refusal, *side),
            Response::Reply(_) | Response::Acknowledged | Response::Answer(_) => return None,
        };
        Some(CallError {
            failure: side.failure(),
            code: status::of_refusal(refusal, side).0,
            message: refusal.to_string(),
            refused: Some(side),
        })
    }
}
