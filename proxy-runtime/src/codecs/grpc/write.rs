//! Unary gRPC calls, written from payloads.

use std::time::Duration;

use bytes::Bytes;
use http::header::{CONTENT_TYPE, TE};
use http::{HeaderMap, HeaderValue, Request, Response, request, response};
use percent_encoding::percent_decode;
use sessc_ir::wire::Endpoint;
use smallvec::smallvec;

use super::{GrpcCall, encode_status_message, frames, status};
use crate::codecs::write::{self, Draft, NOWHERE, Original, Outgoing, Unfit};
use crate::codecs::{Body, Codecs, REFUSED, refused_side};
use crate::sessions::{Failure, Sighting};
use crate::translation::CallError;

const GRPC: HeaderValue = HeaderValue::from_static("application/grpc");
const TIMEOUT: &str = "grpc-timeout";
/// The units of `grpc-timeout`, in nanoseconds.
const UNITS: [(char, u64); 6] = [
    ('n', 1),
    ('u', 1_000),
    ('m', 1_000_000),
    ('S', 1_000_000_000),
    ('M', 60_000_000_000),
    ('H', 3_600_000_000_000),
];
const MAX_TIMEOUT: u64 = 99_999_999;

/// A reply's head, its framed message, and its trailers unless the head ends the call.
pub struct GrpcReply {
    pub head: response::Parts,
    pub body: Bytes,
    pub trailers: Option<HeaderMap>,
}

impl Codecs {
    pub(in crate::codecs) fn grpc_request(
        &self,
        path: &str,
        draft: Draft,
    ) -> Result<(Outgoing, Option<Sighting>), Unfit> {
        let request = Request::post(path)
            .body(())
            .map_err(|_| write::NO_BINDING)?;
        let (mut head, ()) = request.into_parts();
        head.headers = draft.headers;
        head.headers.insert(CONTENT_TYPE, GRPC);
        head.headers
            .insert(TE, HeaderValue::from_static("trailers"));
        let body = framed(&draft.protobuf)?;
        let mut call = self.grpc(&head, NOWHERE).ok_or(write::NO_BINDING)?;
        let read = call.request(&head, Body::Whole(&body));
        Ok((Outgoing::Grpc(call, head, body), read))
    }

    pub(in crate::codecs) fn grpc_at(&self, exchange: usize) -> GrpcCall {
        GrpcCall {
            trace_id: None,
            codecs: self.clone(),
            origin: NOWHERE,
            candidates: smallvec![exchange],
            streams_requests: false,
            streams_replies: false,
            session: None,
            shared: false,
        }
    }
}

impl GrpcCall {
    /// The message of this call's request or reply, for the same method on another wire.
    pub fn original(&self, headers: &HeaderMap, body: Body) -> Option<Original> {
        let Endpoint::Grpc { path, .. } = &self.bounds().next()?.exchange.endpoint else {
            return None;
        };
        let message = frames::unframe(headers, body, self.codecs.max_body()).ok()?;
        Some(Original {
            method: path.clone(),
            message: message.into_owned().into(),
        })
    }

    pub fn write_reply(
        &self,
        sighting: &Sighting,
        original: Option<&Original>,
    ) -> Result<GrpcReply, Unfit> {
        let exchange = self.candidates.first().copied();
        self.codecs
            .write_reply(exchange, sighting, original, |draft| {
                let reply = match draft.status.unwrap_or(status::OK) {
                    status::OK => GrpcReply::success(draft.headers, &draft.protobuf)?,
                    code => GrpcReply::error(draft.headers, code, &draft.status_message),
                };
                let mut call = self.codecs.grpc_at(exchange.unwrap_or_default());
                let read = call.reply(
                    &reply.head,
                    Body::Whole(&reply.body),
                    reply.trailers.as_ref(),
                );
                Ok((reply, read))
            })
    }

    /// A success with no label: the other side's own message if it is of this method, or an empty one.
    pub fn write_acknowledgement(&self, original: Option<&Original>) -> Result<GrpcReply, Unfit> {
        let is_own = |original: &&Original| {
            (self.bounds()).any(|b| matches!(&b.exchange.endpoint, Endpoint::Grpc { path, .. } if *path == original.method))
        };
        GrpcReply::success(
            HeaderMap::new(),
            original.filter(is_own).map_or(&[], |o| &o.message),
        )
    }

    pub fn write_error(&self, error: &CallError) -> GrpcReply {
        let is_labelled = |code| {
            self.codecs
                .labels_status(self.candidates.first().copied(), code)
        };
        let misleads = |code| {
            error.failure == Failure::Indefinite && status::failure(code) == Failure::Definite
        };
        let code = match error.code {
            code if code == status::OK || is_labelled(code) || misleads(code) => {
                write::plain_code(error.failure)
            }
            code => code,
        };
        let mut headers = HeaderMap::new();
        if error.refused.is_some() || status::failure(code) != error.failure || is_labelled(code) {
            headers.insert(REFUSED, HeaderValue::from_static(error.side().name()));
        }
        GrpcReply::error(headers, code, &error.message)
    }

    /// What a reply that is a `failure` says.
    pub fn read_error(
        failure: Failure,
        head: &response::Parts,
        trailers: Option<&HeaderMap>,
    ) -> CallError {
        let ending = trailers.unwrap_or(&head.headers);
        let refused = refused_side(ending).or(refused_side(&head.headers));
        let text = ending
            .get("grpc-message")
            .map_or(&[][..], HeaderValue::as_bytes);
        match status::code(ending) {
            Some(code) => CallError::new(
                failure,
                code,
                &Vec::from_iter(percent_decode(text)),
                refused,
            ),
            None => CallError::of_http(failure, head.status, b"no gRPC status", refused),
        }
    }
}

impl GrpcReply {
    fn success(headers: HeaderMap, message: &[u8]) -> Result<GrpcReply, Unfit> {
        let mut trailers = HeaderMap::new();
        trailers.insert("grpc-status", status::OK.into());
        Ok(GrpcReply {
            head: head(headers),
            body: framed(message)?,
            trailers: Some(trailers),
        })
    }

    fn error(mut headers: HeaderMap, code: u16, message: &str) -> GrpcReply {
        headers.insert("grpc-status", code.into());
        headers.insert("grpc-message", encode_status_message(message));
        GrpcReply {
            head: head(headers),
            body: Bytes::new(),
            trailers: None,
        }
    }
}

/// How long the caller will wait.
pub fn timeout(head: &request::Parts) -> Option<Duration> {
    let text = head.headers.get(TIMEOUT)?.to_str().ok()?;
    UNITS.iter().find_map(|(letter, unit)| {
        let count: u64 = text.strip_suffix(*letter)?.parse().ok()?;
        Some(Duration::from_nanos(count.checked_mul(*unit)?))
    })
}

pub fn set_timeout(head: &mut request::Parts, left: Duration) {
    let mut counts = UNITS
        .iter()
        .map(|(letter, unit)| (left.as_nanos().div_ceil((*unit).into()), letter));
    if let Some((count, letter)) = counts.find(|(count, _)| *count <= MAX_TIMEOUT.into())
        && let Ok(value) = HeaderValue::try_from(format!("{count}{letter}"))
    {
        head.headers.insert(TIMEOUT, value);
    }
}

fn head(headers: HeaderMap) -> response::Parts {
    let (mut head, ()) = Response::new(()).into_parts();
    head.headers = headers;
    head.headers.insert(CONTENT_TYPE, GRPC);
    head
}

fn framed(message: &[u8]) -> Result<Bytes, Unfit> {
    let length =
        u32::try_from(message.len()).map_err(|_| "the message is larger than gRPC allows")?;
    Ok([&[0], &length.to_be_bytes()[..], message].concat().into())
}
