//! Errors that no label names, on their way from one wire to another. gRPC's codes are the common
//! language, and whether the failure was definite goes with them.

use http::StatusCode;

use crate::codecs::Side;
use crate::codecs::grpc::status::*;
use crate::sessions::Failure;
use crate::translation::CallError;

/// Each code with its HTTP status. In either direction, the first that fits counts.
const HTTP_STATUSES: [(u16, u16); 19] = [
    (INVALID_ARGUMENT, 400),
    (INVALID_ARGUMENT, 422),
    (UNAUTHENTICATED, 401),
    (PERMISSION_DENIED, 403),
    (NOT_FOUND, 404),
    (NOT_FOUND, 410),
    (UNIMPLEMENTED, 405),
    (FAILED_PRECONDITION, 409),
    (ALREADY_EXISTS, 409),
    (OUT_OF_RANGE, 416),
    (RESOURCE_EXHAUSTED, 429),
    (INTERNAL, 500),
    (UNKNOWN, 500),
    (DATA_LOSS, 500),
    (UNAVAILABLE, 503),
    (UNAVAILABLE, 502),
    (RESOURCE_EXHAUSTED, 503),
    (ABORTED, 503),
    (DEADLINE_EXCEEDED, 504),
];

/// An error's text is for people, and a page of HTML helps nobody.
const MAX_MESSAGE: usize = 1024;

impl CallError {
    pub fn new(failure: Failure, code: u16, text: &[u8], refused: Option<Side>) -> CallError {
        let message = String::from_utf8_lossy(text.get(..MAX_MESSAGE).unwrap_or(text));
        CallError {
            failure,
            code,
            message: message.trim().into(),
            refused,
        }
    }

    pub fn of_http(
        failure: Failure,
        status: StatusCode,
        text: &[u8],
        refused: Option<Side>,
    ) -> CallError {
        let listed = HTTP_STATUSES.iter().find(|(_, http)| status == *http);
        let code = listed.map_or(plain_code(failure), |(code, _)| *code);
        let text = [
            format!("HTTP {status}").as_bytes(),
            if text.is_empty() { b"" } else { b": " },
            text,
        ]
        .concat();
        CallError::new(failure, code, &text, refused)
    }

    /// Of two statuses for its code, the one that says rightly whether it was definite.
    pub fn http_status(&self) -> u16 {
        // A proxy's own limit is not the client's doing, as 429 would say.
        if (self.code, self.refused) == (RESOURCE_EXHAUSTED, Some(Side::Request)) {
            return StatusCode::SERVICE_UNAVAILABLE.as_u16();
        }
        let is_definite = self.failure == Failure::Definite;
        let listed = HTTP_STATUSES.iter().filter(|(code, _)| *code == self.code);
        let fitting = listed
            .clone()
            .find(|(_, http)| (*http < 500) == is_definite);
        (fitting.or(listed.take(1).find(|_| is_definite)))
            .map_or(plain_status(self.failure), |(_, http)| *http)
    }

    /// The mark that makes a proxy read this as the failure that it is, whatever its status.
    pub fn side(&self) -> Side {
        match self.failure {
            Failure::Definite => Side::Request,
            Failure::Indefinite => Side::Reply,
        }
    }
}

pub fn plain_code(failure: Failure) -> u16 {
    match failure {
        Failure::Definite => FAILED_PRECONDITION,
        Failure::Indefinite => INTERNAL,
    }
}

pub fn plain_status(failure: Failure) -> u16 {
    match failure {
        Failure::Definite => 409,
        Failure::Indefinite => 502,
    }
}
