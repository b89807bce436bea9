//! The wire's refusals, to and from the translator's responses.

use sessc_ir::monitor::{MessageId, Monitor, OnViolation, ViolationKind};
use sessc_ir::session::Violation;
use tonic::Code;

use super::names::find_message;
use crate::codecs::Side;
use crate::codecs::grpc::status;
use crate::rpc::messages::{Close, Refusal as Refused};
use crate::sessions::{Failure, Refusal};
use crate::translation::{CallError, Response};

/// Texts are cut to this many characters, since refusals are stored.
const MAX_TEXT: usize = 1024;

const KINDS: [(ViolationKind, &str); 4] = [
    (ViolationKind::Order, "order"),
    (ViolationKind::Refinement, "refinement"),
    (ViolationKind::Timing, "timing"),
    (ViolationKind::Payload, "payload"),
];

pub(super) fn cut(text: &str) -> String {
    text.chars().take(MAX_TEXT).collect()
}

/// A failure that is no violation, of a message that has had no effect.
pub(super) fn failure(code: Code, reason: &str) -> Refused {
    Refused {
        reason: cut(reason),
        retryable: matches!(
            code,
            Code::Unavailable | Code::ResourceExhausted | Code::DeadlineExceeded
        ),
        code: code as u32,
        ..Refused::default()
    }
}

pub(super) fn uncertain(code: Code, reason: &str) -> Refused {
    Refused {
        indefinite: true,
        ..failure(code, reason)
    }
}

/// `names` has the messages that a violation numbers.
pub(super) fn of_refusal(refusal: &Refusal, names: &Monitor) -> Refused {
    let Refusal::Violation(violation) = refusal else {
        let (code, _) = status::of_refusal(refusal, Side::Request);
        return failure(Code::from(i32::from(code)), &refusal.to_string());
    };
    let kind = KINDS.iter().find(|(kind, _)| *kind == violation.kind);
    let expected = violation.expected.iter();
    Refused {
        kind: kind.map_or("", |(_, name)| name).into(),
        blame: names.role_name(violation.blame).into(),
        expected: expected.map(|id| names.label(*id).to_owned()).collect(),
        reason: cut(&violation.reason),
        source: violation.source.clone(),
        aborted: violation.consequence == OnViolation::Abort,
        ..Refused::default()
    }
}

/// None for a success.
pub(super) fn of_response(response: &Response, names: &Monitor) -> Option<Refused> {
    match response {
        Response::Reply(_) | Response::Acknowledged | Response::Answer(_) => None,
        Response::Refused(refusal, side) => Some(Refused {
            indefinite: *side == Side::Reply,
            ..of_refusal(refusal, names)
        }),
        Response::Failed(error) => Some(Refused {
            indefinite: error.failure == Failure::Indefinite,
            ..failure(Code::from(i32::from(error.code)), &error.message)
        }),
    }
}

/// What the refusal of `message` means to its sender.
pub(super) fn response(refused: &Refused, message: MessageId, names: &Monitor) -> Response {
    let (side, failure) = match refused.indefinite {
        true => (Side::Reply, Failure::Indefinite),
        false => (Side::Request, Failure::Definite),
    };
    let kind = KINDS.iter().find(|(_, name)| *name == refused.kind);
    if let (Some((kind, _)), Some(blame)) = (kind, names.role_named(&refused.blame)) {
        let expected = refused.expected.iter();
        let expected = expected.filter_map(|label| find_message(names, |it| it.label == *label));
        let violation = Violation {
            kind: *kind,
            blame,
            message,
            expected: expected.collect(),
            source: cut(&refused.source),
            reason: cut(&refused.reason),
            consequence: match refused.aborted {
                true => OnViolation::Abort,
                false => OnViolation::Refuse,
            },
        };
        return Response::Refused(Refusal::Violation(violation.into()), side);
    }
    let code = match (refused.code, refused.retryable) {
        (code @ 1..=16, _) => code as u16,
        (_, true) => Code::Unavailable as u16,
        (_, false) => Code::Unknown as u16,
    };
    Response::Failed(CallError {
        failure,
        code,
        message: cut(&refused.reason),
        refused: (!refused.indefinite).then_some(side),
    })
}

pub(super) fn of_abort(Close { blame, reason }: &Close) -> Refused {
    Refused {
        kind: "order".into(),
        blame: blame.clone(),
        reason: format!("the session was aborted, and {blame} is to blame: {reason}"),
        source: "the session wire".into(),
        aborted: true,
        ..Refused::default()
    }
}
