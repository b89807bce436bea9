//! What can go wrong, and its form on the session wire.

use std::fmt;

use sessc_proxy_runtime::rpc::messages::Refusal;
use tonic::Code;

/// Which rule a message or a silence broke.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// The protocol has no such message at this point.
    Order,
    /// A `where` does not hold.
    Refinement,
    /// It is too early or too late.
    Timing,
    /// A value is missing, has the wrong type or is too large.
    Payload,
}

/// A breach of the protocol. It names fields and clauses, and no values.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    pub kind: Kind,
    /// The role at fault.
    pub blame: String,
    /// The message at fault, or the one that never came.
    pub label: String,
    /// The labels that the session could have taken.
    pub expected: Vec<String>,
    /// The failing clause's line, as `travel.scr:15`.
    pub source: String,
    /// A sentence for people.
    pub reason: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Error {
    /// A message was refused, here or by its receiver, or a peer has missed a deadline.
    Violation(Box<Violation>),
    /// The session is over for every role.
    Aborted { blame: String, reason: String },
    /// The peers that could send the awaited message have finished, or the session has expired.
    Ended,
    /// A failure that is nobody's violation.
    Failed {
        reason: String,
        /// The same message may pass if it is sent again.
        retryable: bool,
        /// The message may have had its effect.
        indefinite: bool,
    },
}

/// A send that failed, with the state that it was made from, so that another can follow.
pub struct SendError<State> {
    pub state: State,
    pub error: Error,
}

impl Kind {
    /// As in a proxy's records.
    pub fn name(self) -> &'static str {
        match self {
            Kind::Order => "order",
            Kind::Refinement => "refinement",
            Kind::Timing => "timing",
            Kind::Payload => "payload",
        }
    }

    fn named(name: &str) -> Option<Kind> {
        let all = [Kind::Order, Kind::Refinement, Kind::Timing, Kind::Payload];
        all.into_iter().find(|kind| kind.name() == name)
    }
}

impl Error {
    pub fn violation(&self) -> Option<&Violation> {
        match self {
            Error::Violation(violation) => Some(violation),
            _ => None,
        }
    }

    pub(crate) fn failed(reason: impl fmt::Display) -> Error {
        Error::Failed {
            reason: reason.to_string(),
            retryable: false,
            indefinite: false,
        }
    }

    pub(crate) fn at_limit(limit: impl fmt::Display) -> Error {
        Error::Failed {
            reason: format!("the message is past {limit}"),
            retryable: true,
            indefinite: false,
        }
    }

    pub(crate) fn closed() -> Error {
        Error::failed("the endpoint is closed")
    }

    pub(crate) fn from_refusal(refusal: Refusal, label: &str) -> Error {
        let Refusal { blame, reason, .. } = refusal;
        match Kind::named(&refusal.kind) {
            _ if refusal.aborted => Error::Aborted { blame, reason },
            Some(kind) => Error::from(Violation {
                kind,
                blame,
                label: label.to_owned(),
                expected: refusal.expected,
                source: refusal.source,
                reason,
            }),
            None => Error::Failed {
                reason,
                retryable: refusal.retryable,
                indefinite: refusal.indefinite,
            },
        }
    }

    pub(crate) fn to_refusal(&self) -> Refusal {
        let mut refusal = Refusal {
            reason: self.to_string(),
            ..Refusal::default()
        };
        match self {
            Error::Violation(violation) => {
                refusal.kind = violation.kind.name().to_owned();
                refusal.blame.clone_from(&violation.blame);
                refusal.expected.clone_from(&violation.expected);
                refusal.source.clone_from(&violation.source);
                refusal.reason.clone_from(&violation.reason);
            }
            Error::Aborted { blame, reason } => {
                refusal.kind = Kind::Order.name().to_owned();
                refusal.blame.clone_from(blame);
                refusal.reason.clone_from(reason);
                refusal.aborted = true;
            }
            Error::Failed {
                retryable: true, ..
            } => {
                refusal.retryable = true;
                refusal.code = Code::ResourceExhausted as u32;
            }
            _ => refusal.code = Code::FailedPrecondition as u32,
        }
        refusal
    }
}

impl From<Violation> for Error {
    fn from(violation: Violation) -> Error {
        Error::Violation(violation.into())
    }
}

impl<State> From<SendError<State>> for Error {
    fn from(failed: SendError<State>) -> Error {
        failed.error
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.reason, self.source)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Error::Violation(violation) => violation.fmt(f),
            Error::Aborted { blame, reason } => {
                write!(
                    f,
                    "the session was aborted, and {blame} is to blame: {reason}"
                )
            }
            Error::Ended => f.write_str("the session has ended, so the message will not come"),
            Error::Failed { reason, .. } => f.write_str(reason),
        }
    }
}

impl<State> fmt::Display for SendError<State> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}

impl<State> fmt::Debug for SendError<State> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("SendError").field(&self.error).finish()
    }
}

impl std::error::Error for Violation {}
impl std::error::Error for Error {}
impl<State> std::error::Error for SendError<State> {}
