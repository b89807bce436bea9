//! How a gRPC call ends.

use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use crate::codecs::Side;
use crate::sessions::{Failure, Refusal};

pub const OK: u16 = 0;
pub const UNKNOWN: u16 = 2;
pub const INVALID_ARGUMENT: u16 = 3;
pub const DEADLINE_EXCEEDED: u16 = 4;
pub const NOT_FOUND: u16 = 5;
pub const ALREADY_EXISTS: u16 = 6;
pub const PERMISSION_DENIED: u16 = 7;
pub const RESOURCE_EXHAUSTED: u16 = 8;
pub const FAILED_PRECONDITION: u16 = 9;
pub const ABORTED: u16 = 10;
pub const OUT_OF_RANGE: u16 = 11;
pub const UNIMPLEMENTED: u16 = 12;
pub const INTERNAL: u16 = 13;
pub const UNAVAILABLE: u16 = 14;
pub const DATA_LOSS: u16 = 15;
pub const UNAUTHENTICATED: u16 = 16;

static HEADER: HeaderName = HeaderName::from_static("grpc-status");

/// Clients commonly refuse more than 8 KiB of trailers, and would then show no reason at all.
const MAX_MESSAGE: usize = 2048;
const ESCAPED: &AsciiSet = &CONTROLS.add(b'%');

/// The call's status, unless it has none or several.
pub fn code(trailers: &HeaderMap) -> Option<u16> {
    let mut values = trailers.get_all(&HEADER).iter();
    let first = values.next()?;
    let agreed = values.all(|other| other == first).then_some(first)?;
    agreed.to_str().ok()?.parse().ok()
}

pub fn failure(code: u16) -> Failure {
    match code {
        INVALID_ARGUMENT | NOT_FOUND | ALREADY_EXISTS | PERMISSION_DENIED | FAILED_PRECONDITION
        | OUT_OF_RANGE | UNIMPLEMENTED | UNAUTHENTICATED => Failure::Definite,
        _ => Failure::Indefinite,
    }
}

/// The gRPC and the HTTP status of a proxy's refusal, wherever it is given.
pub fn of_refusal(refusal: &Refusal, side: Side) -> (u16, StatusCode) {
    let (code, http) = match refusal {
        Refusal::Violation(_) if side == Side::Reply => (INTERNAL, StatusCode::BAD_GATEWAY),
        Refusal::Violation(_) => (FAILED_PRECONDITION, StatusCode::CONFLICT),
        Refusal::Denied(_) => (PERMISSION_DENIED, StatusCode::FORBIDDEN),
        Refusal::Limit(_) => (RESOURCE_EXHAUSTED, StatusCode::SERVICE_UNAVAILABLE),
        Refusal::Unavailable(_) => (UNAVAILABLE, StatusCode::SERVICE_UNAVAILABLE),
    };
    match side {
        Side::Request => (code, http),
        Side::Reply => (code, StatusCode::BAD_GATEWAY),
    }
}

/// For a reply that has no status, as one from a plain HTTP proxy on the way.
pub fn failure_without_code(status: StatusCode) -> Failure {
    crate::codecs::http_failure(status).unwrap_or(Failure::Indefinite)
}

/// Text as the value of `grpc-message`, cut at a character if it is long.
pub fn encode_status_message(text: &str) -> HeaderValue {
    let mut encoded = String::new();
    for character in text.trim().chars() {
        if encoded.len() >= MAX_MESSAGE {
            encoded.push_str("...");
            break;
        }
        encoded.extend(utf8_percent_encode(
            character.encode_utf8(&mut [0; 4]),
            ESCAPED,
        ));
    }
    HeaderValue::try_from(encoded).unwrap_or(HeaderValue::from_static(""))
}
