//! HTTP calls.

mod bodies;
mod refusal;
mod templates;
mod write;

use std::borrow::Cow;

use http::header::{CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Response, StatusCode, request, response};
use sessc_ir::wire::{Endpoint, Format, HttpFormat, Mapping};
use smallvec::SmallVec;

use super::document::Document;
use super::exchange::{self, Bound};
use super::seen::{Captures, Content, Seen};
use super::{
    Body, Codecs, Origin, Outcome, REFUSED, Side, compression, http_failure, refused_upstream,
};
use crate::sessions::{Fault, Refusal, Sighting};
use templates::Path;

/// Each coding may cost a whole body's worth of work.
const MAX_CODINGS: usize = 2;

/// A request whose head fits a binding.
pub struct HttpCall {
    codecs: Codecs,
    origin: Origin,
    /// The exchanges that the head allows, and after [`HttpCall::request`] the one that fits.
    candidates: SmallVec<[(usize, Captures); 1]>,
}

impl Codecs {
    /// `None` if no label is bound to this call.
    pub fn http(&self, head: &request::Parts, origin: Origin) -> Option<HttpCall> {
        let routes = self.select(|endpoint| {
            matches!(endpoint, Endpoint::Http { method, .. }
                if method.eq_ignore_ascii_case(head.method.as_str()))
        });
        if routes.is_empty() {
            return None;
        }
        let mut call = HttpCall {
            codecs: self.clone(),
            origin,
            candidates: SmallVec::new(),
        };
        let sent = head.uri.path();
        for reading in [Path::as_sent, Path::normalised] {
            let path = reading(sent);
            for &index in &routes {
                if call.consider(index, &path, head) == Some(true) {
                    return Some(call);
                }
            }
        }
        (!call.candidates.is_empty()).then_some(call)
    }
}

impl HttpCall {
    /// Adds the exchange if the head allows it, and says whether the body cannot rule it out.
    fn consider(&mut self, index: usize, path: &Path, head: &request::Parts) -> Option<bool> {
        let bound = self.codecs.bound(index)?;
        let Endpoint::Http { path: template, .. } = &bound.exchange.endpoint else {
            return None;
        };
        let captures = path.fit(template)?;
        bound
            .allows_head(&self.seen(head, &captures))
            .then_some(())?;
        if self.candidates.iter().all(|(other, _)| *other != index) {
            self.candidates.push((index, captures));
        }
        Some(!bound.exchange.conditions.iter().any(Mapping::reads_body))
    }

    pub fn reads_request(&self) -> bool {
        self.bounds().any(|bound| bound.reads_request)
    }

    /// `None` if the body leaves the call unbound after all.
    pub fn request(&mut self, head: &request::Parts, body: Body) -> Option<Sighting> {
        let mut content = match self.reads_request() {
            true => self.content(&head.headers, body),
            false => Content::Empty,
        };
        let candidates = std::mem::take(&mut self.candidates);
        for &(index, ref captures) in &candidates {
            let seen = Seen {
                content,
                ..self.seen(head, captures)
            };
            if let Some(chosen) = self.codecs.try_exchange(index, &seen) {
                let sighting = chosen.sighting(&seen);
                self.candidates.push((index, Captures::new()));
                return sighting;
            }
            content = seen.content;
        }
        None
    }

    /// Whether a mapping reads the body of this reply.
    pub fn reads_reply(&self, head: &response::Parts) -> bool {
        if refused_upstream(&head.headers).is_some() {
            return false;
        }
        let seen = self.seen_reply(head);
        let succeeded = http_failure(head.status).is_none();
        let mut replies = self.bounds().flat_map(|bound| &bound.exchange.replies);
        replies.any(|reply| {
            exchange::fits_status(&reply.statuses, seen.status, succeeded)
                && exchange::allows_head(&reply.conditions, &seen)
                && reply.mappings().any(Mapping::reads_body)
        })
    }

    /// Whether this reply can have a label, and so can be refused.
    pub fn judges_reply(&self, head: &response::Parts) -> bool {
        let (status, succeeded) = (head.status.as_u16(), http_failure(head.status).is_none());
        let mut replies = self.bounds().flat_map(|bound| &bound.exchange.replies);
        replies.any(|reply| {
            reply.binding().is_some() && exchange::fits_status(&reply.statuses, status, succeeded)
        })
    }

    pub fn reply(&self, head: &response::Parts, body: Body) -> Outcome {
        if let Some(failure) = refused_upstream(&head.headers) {
            return Outcome::Failed(failure);
        }
        let mut seen = self.seen_reply(head);
        if !matches!(body, Body::Unread) {
            seen.content = self.content(&head.headers, body);
        }
        let failure = http_failure(head.status);
        let replies = self.bounds().flat_map(|bound| &bound.exchange.replies);
        match exchange::match_reply(replies, &seen, failure.is_none()) {
            Some((outcome, _)) => outcome,
            None => failure.map_or(Outcome::Acknowledged, Outcome::Failed),
        }
    }

    /// The answer to the caller, in the wire's error format.
    pub fn refusal(&self, refusal: &Refusal, side: Side) -> Response<Vec<u8>> {
        let status = match (side, refusal) {
            (Side::Request, Refusal::Violation(_)) if let Some(format) = self.format() => {
                format.refusal_status
            }
            _ => super::grpc::status::of_refusal(refusal, side).1.as_u16(),
        };
        let message = refusal.to_string();
        let mut response = self.error(&Seen {
            status,
            ..Seen::of_refusal(refusal, &message)
        });
        (response.headers_mut()).insert(REFUSED, HeaderValue::from_static(side.name()));
        response
    }

    fn error(&self, seen: &Seen) -> Response<Vec<u8>> {
        let mut response = Response::new(Vec::new());
        *response.status_mut() =
            StatusCode::from_u16(seen.status).unwrap_or(StatusCode::BAD_GATEWAY);
        if let Some(format) = self.format() {
            let (content_type, body) = refusal::write(&format.refusal_body, seen);
            let headers = response.headers_mut();
            headers.insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
            headers.insert(CONTENT_LENGTH, body.len().into());
            *response.body_mut() = body.into_bytes();
        }
        response
    }

    fn format(&self) -> Option<&HttpFormat> {
        match self.codecs.0.formats.get(self.bounds().next()?.wire)? {
            Format::Http(format) => Some(format),
            _ => None,
        }
    }

    fn seen<'a>(&self, head: &'a request::Parts, captures: &'a Captures) -> Seen<'a> {
        Seen {
            origin: self.origin,
            headers: Some(&head.headers),
            uri: Some(&head.uri),
            captures,
            ..Seen::default()
        }
    }

    fn seen_reply<'a>(&self, head: &'a response::Parts) -> Seen<'a> {
        Seen {
            origin: self.origin,
            headers: Some(&head.headers),
            status: head.status.as_u16(),
            ..Seen::default()
        }
    }

    fn content<'a>(&self, headers: &HeaderMap, body: Body) -> Content<'a> {
        parse(headers, body, self.codecs.max_body())
            .map_or_else(Content::Unreadable, Content::Document)
    }

    fn bounds(&self) -> impl Iterator<Item = &Bound> {
        (self.candidates.iter()).filter_map(|(index, _)| self.codecs.bound(*index))
    }
}

fn parse(headers: &HeaderMap, body: Body, limit: usize) -> Result<Document, Fault> {
    let mut bytes = Cow::Borrowed(body.within(limit, limit)?);
    let lists = headers.get_all(CONTENT_ENCODING).iter();
    let codings: Vec<&[u8]> = (lists.flat_map(|list| list.as_bytes().split(|byte| *byte == b',')))
        .map(<[u8]>::trim_ascii)
        .filter(|coding| !coding.is_empty() && !coding.eq_ignore_ascii_case(b"identity"))
        .collect();
    if codings.len() > MAX_CODINGS {
        return Err(Fault::Unreadable(format!(
            "the body is encoded more than {MAX_CODINGS} times"
        )));
    }
    for coding in codings.into_iter().rev() {
        if !bytes.is_empty() {
            bytes = compression::decompress(coding, &bytes, limit)?.into();
        }
    }
    let mut types = headers.get_all(CONTENT_TYPE).iter();
    let content_type = types.next();
    if types.any(|other| Some(other) != content_type) {
        return Err(Fault::Unreadable("the body has two content types".into()));
    }
    Document::parse(&bytes, content_type.map_or(&[], HeaderValue::as_bytes))
}
