//! HTTP calls, written from payloads.

use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue, Request, Response, StatusCode, response};
use serde_json::Value as Json;
use sessc_ir::mediator::Response as Answer;
use sessc_ir::wire::Segment;
use smallvec::smallvec;

use super::{HttpCall, bodies};
use crate::codecs::seen::{Captures, Seen};
use crate::codecs::write::{self, Draft, NOWHERE, Outgoing, Unfit};
use crate::codecs::{Body, Codecs, REFUSED, http_failure, paths, refused_side};
use crate::sessions::{Failure, Sighting};
use crate::translation::CallError;

impl Codecs {
    pub(in crate::codecs) fn http_request(
        &self,
        method: &str,
        template: &[Segment],
        mut draft: Draft,
    ) -> Result<(Outgoing, Option<Sighting>), Unfit> {
        let parameters = draft.query.iter().map(|(name, value)| match value {
            Some(value) => format!("{}={}", paths::escape(name), paths::escape(value)),
            None => paths::escape(name),
        });
        let query = parameters.collect::<Vec<_>>().join("&");
        let target = path(template, &draft)? + if query.is_empty() { "" } else { "?" } + &query;
        let request = Request::builder().method(method).uri(target).body(());
        let (mut head, ()) =
            (request.map_err(|_| "the path and the query are too long")?).into_parts();
        let body = body(&mut draft, matches!(method, "POST" | "PUT" | "PATCH"))?;
        head.headers = draft.headers;
        let mut call = self.http(&head, NOWHERE).ok_or(write::NO_BINDING)?;
        let read = call.request(&head, Body::Whole(&body));
        Ok((Outgoing::Http(call, head, body.into()), read))
    }

    pub(in crate::codecs) fn http_at(&self, exchange: usize) -> HttpCall {
        HttpCall {
            codecs: self.clone(),
            origin: NOWHERE,
            candidates: smallvec![(exchange, Captures::new())],
        }
    }
}

impl HttpCall {
    pub fn write_reply(&self, sighting: &Sighting) -> Result<Response<Vec<u8>>, Unfit> {
        self.codecs
            .write_reply(self.exchange(), sighting, None, |mut draft| {
                let status = StatusCode::from_u16(draft.status.unwrap_or(200)).ok();
                let status = (status.filter(|s| !s.is_informational()))
                    .ok_or("the status is no final one")?;
                let body = body(&mut draft, true)?;
                let (head, body) = respond(status, draft.headers, body).into_parts();
                let read = self.reply(&head, Body::Whole(&body));
                Ok((Response::from_parts(head, body), read))
            })
    }

    /// A success with no label, or what a component declares in its place.
    pub fn write_answer(answer: Option<&Answer>) -> Response<Vec<u8>> {
        let status = answer.and_then(|answer| StatusCode::from_u16(answer.status?).ok());
        let text = answer.map_or("{}", |answer| &answer.text);
        let content_type = match serde_json::from_str::<Json>(text) {
            Ok(_) => "application/json",
            Err(_) if text.starts_with('<') => "application/xml",
            Err(_) => "text/plain; charset=utf-8",
        };
        let headers =
            HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static(content_type))]);
        respond(status.unwrap_or(StatusCode::OK), headers, text.into())
    }

    /// In the format of the wire's refusals. `own` is the status, if the error came over HTTP.
    pub fn write_error(&self, error: &CallError, own: Option<StatusCode>) -> Response<Vec<u8>> {
        let is_labelled = |status| self.codecs.labels_status(self.exchange(), status);
        let own = own.filter(|own| own.is_client_error() || own.is_server_error());
        let status = match own.map_or(error.http_status(), u16::from) {
            status if is_labelled(status) => write::plain_status(error.failure),
            status => status,
        };
        let seen = Seen {
            status,
            violation_message: &error.message,
            violation_kind: "upstream",
            ..Seen::default()
        };
        let mut response = self.error(&seen);
        if error.refused.is_some()
            || http_failure(response.status()) != Some(error.failure)
            || is_labelled(status)
        {
            (response.headers_mut()).insert(REFUSED, HeaderValue::from_static(error.side().name()));
        }
        response
    }

    /// What a reply that is a `failure` says.
    pub fn read_error(failure: Failure, head: &response::Parts, body: Body) -> CallError {
        let text = match body {
            Body::Whole(bytes) if str::from_utf8(bytes).is_ok() => bytes,
            _ => &[],
        };
        CallError::of_http(failure, head.status, text, refused_side(&head.headers))
    }

    fn exchange(&self) -> Option<usize> {
        self.candidates.first().map(|(index, _)| *index)
    }
}

fn respond(status: StatusCode, headers: HeaderMap, body: Vec<u8>) -> Response<Vec<u8>> {
    let has_body = !matches!(status, StatusCode::NO_CONTENT | StatusCode::NOT_MODIFIED);
    let mut response = Response::new(if has_body { body } else { Vec::new() });
    *response.status_mut() = status;
    *response.headers_mut() = headers;
    response
}

/// `is_usual` says that there is a body even if nothing goes in it.
fn body(draft: &mut Draft, is_usual: bool) -> Result<Vec<u8>, Unfit> {
    let empty = || is_usual.then(|| Json::Object(Default::default()));
    let Some(document) = draft
        .document
        .take()
        .filter(|root| !root.is_null())
        .or_else(empty)
    else {
        return Ok(Vec::new());
    };
    let (content_type, bytes) = bodies::encode(&document, &draft.writing.document)?;
    (draft.headers.entry(CONTENT_TYPE)).or_insert(HeaderValue::from_static(content_type));
    Ok(bytes)
}

fn path(template: &[Segment], draft: &Draft) -> Result<String, Unfit> {
    let mut path = String::new();
    // Many servers decode a path and resolve its dots before they route it, escaped or not.
    let mut add = |text: &str, place: &str| {
        if text.split('\\').any(|part| matches!(part, "." | "..")) || text.contains('/') {
            return Err(format!(
                "a value does not fit `{place}`: it would lead to another path"
            ));
        }
        path.extend(["/", &paths::escape(text)]);
        Ok(())
    };
    if let Some(whole) = &draft.whole {
        (whole.split('/').skip(1)).try_for_each(|segment| add(segment, "path"))?;
    }
    for segment in template.iter().filter(|_| draft.whole.is_none()) {
        match segment {
            Segment::Literal(text) => add(text, "path")?,
            Segment::One {
                prefix,
                name,
                suffix,
            } => {
                let name = name.as_deref().unwrap_or_default();
                let (value, place) = (
                    String::from_utf8_lossy(draft.capture(name)),
                    format!("path.{name}"),
                );
                if value.is_empty() {
                    return Err(format!("a value does not fit `{place}`: it is empty"));
                }
                add(&format!("{prefix}{value}{suffix}"), &place)?;
            }
            Segment::Rest(name) => {
                let name = name.as_deref().unwrap_or_default();
                let (value, place) = (
                    String::from_utf8_lossy(draft.capture(name)),
                    format!("path.{name}"),
                );
                let mut segments = value.split('/').filter(|_| !value.is_empty());
                segments.try_for_each(|segment| add(segment, &place))?;
            }
        }
    }
    Ok(if path.is_empty() { "/".into() } else { path })
}
