//! gRPC calls, unary and streaming.

mod frames;
pub mod status;
mod write;

use std::sync::Arc;

use http::{HeaderMap, request, response};
use sessc_ir::wire::{Endpoint, Mapping};

pub use frames::{Frame, Frames, framed_length};
pub use status::encode_status_message;
pub use write::{GrpcReply, set_timeout, timeout};

use super::exchange::{self, Bound, Candidates};
use super::seen::{Content, Seen};
use super::{Body, Codecs, Origin, Outcome, paths, refused_upstream};
use crate::TraceId;
use crate::sessions::Sighting;

/// A call to a method that the wire binds.
pub struct GrpcCall {
    codecs: Codecs,
    origin: Origin,
    /// The exchanges that the call's head allows. A single request narrows them to its own.
    candidates: Candidates,
    streams_requests: bool,
    streams_replies: bool,
    /// On a stream, the session of the latest message that named one.
    session: Option<Arc<str>>,
    shared: bool,
    /// For a stream's replies, which are messages of their own.
    trace_id: Option<TraceId>,
}

impl Codecs {
    /// `None` if no label is bound to this call.
    pub fn grpc(&self, head: &request::Parts, origin: Origin) -> Option<GrpcCall> {
        let sent = head.uri.path();
        let mut candidates = self.methods(|path| path == sent);
        if candidates.is_empty() {
            let normal = paths::normalise(sent);
            candidates = self.methods(|path| path.as_bytes().eq_ignore_ascii_case(&normal));
        }
        let seen = Seen::of_grpc(&head.headers, origin);
        candidates.retain(|index| self.bound(*index).is_some_and(|b| b.allows_head(&seen)));
        let first = self.bound(*candidates.first()?)?;
        let Endpoint::Grpc {
            streams_requests,
            streams_replies,
            ..
        } = first.exchange.endpoint
        else {
            return None;
        };
        // A server may speak first, and its messages then need the key that the head gave.
        let streams = streams_requests || streams_replies;
        let session = (first.exchange.session.as_ref())
            .filter(|key| streams && !key.reads_body())
            .and_then(|key| seen.key(key).ok()?);
        Some(GrpcCall {
            codecs: self.clone(),
            origin,
            candidates,
            streams_requests,
            streams_replies,
            session,
            shared: false,
            trace_id: streams.then(|| TraceId::of(&head.headers)).flatten(),
        })
    }

    fn methods(&self, fits: impl Fn(&str) -> bool) -> Candidates {
        self.select(|endpoint| matches!(endpoint, Endpoint::Grpc { path, .. } if fits(path)))
    }
}

impl GrpcCall {
    pub fn is_unary(&self) -> bool {
        !self.streams_requests && !self.streams_replies
    }

    pub fn streams_requests(&self) -> bool {
        self.streams_requests
    }

    pub fn streams_replies(&self) -> bool {
        self.streams_replies
    }

    /// Whether messages of more than one session have been on this stream.
    pub fn is_shared(&self) -> bool {
        self.shared
    }

    pub fn reads_request(&self) -> bool {
        self.bounds().any(|bound| bound.reads_request)
    }

    pub fn reads_reply(&self) -> bool {
        self.bounds().any(|bound| bound.reads_reply)
    }

    /// Whether a reply can have a label, and so can be refused.
    pub fn judges_reply(&self) -> bool {
        let mut replies = self.bounds().flat_map(|bound| &bound.exchange.replies);
        replies.any(|reply| reply.binding().is_some())
    }

    /// The request, or one message of a stream of them. `None` if it has no label.
    pub fn request(&mut self, head: &request::Parts, body: Body) -> Option<Sighting> {
        let mut seen = Seen::of_grpc(&head.headers, self.origin);
        if self.reads_request() {
            seen.content = self.content(&head.headers, body);
        }
        let chosen = self.codecs.choose(&self.candidates, &seen);
        if !self.streams_requests {
            let index = chosen.as_ref().map(|chosen| chosen.index);
            self.candidates.retain(|other| Some(*other) == index);
        }
        let chosen = chosen?;
        let key = chosen.bound.exchange.session.as_ref();
        if self.is_unary() {
            return chosen.sighting(&seen);
        }
        let sighting = chosen.sighting(&seen);
        let named = match &sighting {
            Some(sighting) => sighting.session.clone(),
            None => key.and_then(|key| seen.key(key).ok()?),
        };
        let may_be_zero = matches!(named.as_deref(), None | Some("0"));
        let keyless = may_be_zero && key.is_none_or(|key| seen.is_zero(key));
        let session = self.join(named, keyless);
        sighting.map(|sighting| Sighting {
            session,
            ..sighting
        })
    }

    /// One message from the server on a call that is not unary. `None` if it has no label.
    pub fn streamed_reply(&mut self, head: &response::Parts, body: Body) -> Option<Sighting> {
        let mut seen = Seen::of_grpc(&head.headers, self.origin);
        if self.reads_reply() {
            seen.content = self.content(&head.headers, body);
        }
        match self.match_reply(&seen, true)? {
            Outcome::Reply(sighting) => Some(sighting),
            _ => None,
        }
    }

    /// The end of the call. `trailers` is `None` if the head was also the end.
    pub fn reply(
        &mut self,
        head: &response::Parts,
        body: Body,
        trailers: Option<&HeaderMap>,
    ) -> Outcome {
        let ending = trailers.unwrap_or(&head.headers);
        if let Some(failure) = refused_upstream(ending).or(refused_upstream(&head.headers)) {
            return Outcome::Failed(failure);
        }
        let Some(code) = status::code(ending) else {
            return Outcome::Failed(status::failure_without_code(head.status));
        };
        let succeeded = code == status::OK;
        if succeeded && !self.is_unary() {
            return Outcome::Acknowledged;
        }
        let mut seen = Seen::of_grpc(&head.headers, self.origin);
        seen.trailers = trailers;
        seen.status = code;
        if succeeded && self.reads_reply() {
            seen.content = self.content(&head.headers, body);
        }
        self.match_reply(&seen, succeeded)
            .unwrap_or(match succeeded {
                true => Outcome::Acknowledged,
                false => Outcome::Failed(status::failure(code)),
            })
    }

    fn match_reply(&mut self, seen: &Seen, succeeded: bool) -> Option<Outcome> {
        let replies = self.bounds().flat_map(|bound| &bound.exchange.replies);
        let (outcome, key) = exchange::match_reply(replies, seen, succeeded)?;
        let keyless = key.is_none_or(|key: &Mapping| !self.is_unary() && seen.is_zero(key));
        Some(match outcome {
            Outcome::Reply(mut sighting) if !self.is_unary() => {
                sighting.session = self.join(sighting.session, keyless);
                sighting.trace_id = self.trace_id;
                Outcome::Reply(sighting)
            }
            outcome => outcome,
        })
    }

    /// The session of a stream's message. One whose key is left at zero joins the one before it.
    fn join(&mut self, named: Option<Arc<str>>, keyless: bool) -> Option<Arc<str>> {
        if keyless && self.session.is_some() {
            return self.session.clone();
        }
        if named.is_some() {
            self.shared |= self.session.is_some() && self.session != named;
            self.session.clone_from(&named);
        }
        named
    }

    fn content<'a>(&self, headers: &HeaderMap, body: Body<'a>) -> Content<'a> {
        frames::unframe(headers, body, self.codecs.max_body())
            .map_or_else(Content::Unreadable, Content::Protobuf)
    }

    fn bounds(&self) -> impl Iterator<Item = &Bound> {
        (self.candidates.iter()).filter_map(|index| self.codecs.bound(*index))
    }
}
