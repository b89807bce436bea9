//! Thrift calls, in the binary and the compact protocol.

mod cursor;
mod messages;
mod read;
mod write;

use sessc_ir::wire::{Endpoint, Format, ThriftFormat, ThriftMethod};

pub use cursor::Header;
pub use messages::{Garbled, Message, Messages};
pub(super) use read::read;
pub use write::Struct;

use super::exchange;
use super::grpc::status;
use super::seen::{Content, Seen};
use super::write::{Draft, NO_BINDING, NOWHERE, Outgoing, Unfit};
use super::{Codecs, Origin, Outcome, Side, mark, unmarked};
use crate::sessions::{Failure, Fault, Refusal, Sighting};
use crate::translation::CallError;
use cursor::{Cursor, Tag};
use write::Datum;

/// The kinds of message.
const CALL: u8 = 1;
const REPLY: u8 = 2;
const EXCEPTION: u8 = 3;
const ONEWAY: u8 = 4;

/// The kinds of `TApplicationException` that matter here. A server gives the first and the last
/// before it has run any handler.
const UNKNOWN_METHOD: i64 = 1;
const INTERNAL_ERROR: i64 = 6;
const PROTOCOL_ERROR: i64 = 7;

/// One call, with a label or not.
pub struct ThriftCall {
    codecs: Codecs,
    origin: Origin,
    format: ThriftFormat,
    header: Header,
    method: Option<ThriftMethod>,
    exchange: Option<usize>,
}

impl Codecs {
    pub fn thrift_format(&self) -> Option<ThriftFormat> {
        self.0.formats.iter().find_map(|format| match format {
            Format::Thrift(format) => Some(*format),
            _ => None,
        })
    }

    /// `body` is the call's arguments, or why they could not be had.
    pub fn thrift(
        &self,
        header: Header,
        body: Result<&[u8], Fault>,
        origin: Origin,
    ) -> (ThriftCall, Option<Sighting>) {
        // A multiplexing server passes a name that has no service to its default one.
        let mut parts = header.name.splitn(2, |byte| *byte == b':');
        let (first, second) = (parts.next(), parts.next());
        let (service, name) = (second.and(first), second.or(first));
        let candidates = self.select(|endpoint| {
            matches!(endpoint, Endpoint::Thrift(method) if name == Some(method.name.as_bytes())
                && (service.zip(method.service.as_ref())).is_none_or(|(sent, own)| sent == own.as_bytes()))
        });
        let mut call = ThriftCall {
            codecs: self.clone(),
            origin,
            format: self.thrift_format().unwrap_or_default(),
            header,
            method: candidates
                .first()
                .and_then(|index| self.thrift_method(*index)),
            exchange: None,
        };
        let seen = call.seen(body);
        let chosen = self.choose(&candidates, &seen);
        call.exchange = chosen.as_ref().map(|chosen| chosen.index);
        let sighting = chosen.and_then(|chosen| chosen.sighting(&seen));
        (call, sighting)
    }

    pub(super) fn thrift_request(
        &self,
        method: &ThriftMethod,
        draft: Draft,
    ) -> Result<(Outgoing, Option<Sighting>), Unfit> {
        let format = self.thrift_format().ok_or(NO_BINDING)?;
        let body = draft.thrift.encode(format.compact);
        let (call, read) = self.thrift(call_header(method), Ok(&body), NOWHERE);
        let message = write::message(format, &call.header, &body);
        Ok((Outgoing::Thrift(call, message), read))
    }

    pub(super) fn thrift_at(&self, exchange: usize) -> Option<ThriftCall> {
        let method = self.thrift_method(exchange)?;
        Some(ThriftCall {
            codecs: self.clone(),
            origin: NOWHERE,
            format: self.thrift_format()?,
            header: call_header(&method),
            method: Some(method),
            exchange: Some(exchange),
        })
    }

    fn thrift_method(&self, exchange: usize) -> Option<ThriftMethod> {
        match &self.bound(exchange)?.exchange.endpoint {
            Endpoint::Thrift(method) => Some(method.clone()),
            _ => None,
        }
    }
}

impl Header {
    pub fn is_oneway(&self) -> bool {
        self.kind == ONEWAY
    }

    pub fn is_exception(&self) -> bool {
        self.kind == EXCEPTION
    }
}

impl ThriftCall {
    pub fn format(&self) -> ThriftFormat {
        self.format
    }

    /// Servers go by their IDL, and old clients send a `oneway` call like any other.
    pub fn is_oneway(&self) -> bool {
        (self.method.as_ref()).map_or(self.header.is_oneway(), |method| method.oneway)
    }

    pub fn is_answered_by(&self, reply: &Header) -> bool {
        reply.sequence == self.header.sequence && bare(&reply.name) == bare(&self.header.name)
    }

    pub fn reply(&self, header: &Header, body: Result<&[u8], Fault>) -> Outcome {
        let readable = body.as_deref().unwrap_or_default();
        if header.kind != REPLY {
            return Outcome::Failed(self.read_error(header, readable).failure);
        }
        let status = self.thrown(readable);
        let seen = Seen {
            status,
            ..self.seen(body)
        };
        let bound = self.exchange.and_then(|index| self.codecs.bound(index));
        let replies = bound.into_iter().flat_map(|bound| &bound.exchange.replies);
        // A client takes a reply that lacks its result for an error.
        let returns = self
            .method
            .as_ref()
            .is_some_and(|method| method.returns.is_some());
        let lacks_result = returns && matches!(seen.content, Content::Thrift([0], _));
        match exchange::match_reply(replies, &seen, status == 0 && !lacks_result) {
            Some((outcome, _)) => outcome,
            None if status == 0 && !lacks_result => Outcome::Acknowledged,
            None => Outcome::Failed(Failure::Indefinite),
        }
    }

    /// What a reply that is a failure says.
    pub fn read_error(&self, header: &Header, body: &[u8]) -> CallError {
        if header.kind == REPLY {
            let text = match self.thrown(body) {
                0 => "the reply has no result".into(),
                id => format!(
                    "the server threw the exception that has the id {}",
                    id.cast_signed()
                ),
            };
            return CallError::new(Failure::Indefinite, status::UNKNOWN, text.as_bytes(), None);
        }
        let (mut text, mut kind) = (&[][..], 0);
        let _partly_read =
            read::each_field(self.cursor(body), |id, tag, mut value| match (id, tag) {
                (1, Tag::Binary) => text = value.binary().unwrap_or_default(),
                (2, Tag::I32) => kind = value.integer(tag).unwrap_or_default(),
                _ => {}
            });
        let (text, refused) = unmarked(text);
        let (failure, code) = match (refused, kind) {
            (Some(Side::Request), PROTOCOL_ERROR) => {
                (Failure::Definite, status::FAILED_PRECONDITION)
            }
            (Some(Side::Request) | None, UNKNOWN_METHOD) => {
                (Failure::Definite, status::UNIMPLEMENTED)
            }
            (Some(Side::Request), _) => (Failure::Definite, status::UNAVAILABLE),
            (None, PROTOCOL_ERROR) => (Failure::Definite, status::INVALID_ARGUMENT),
            _ => (Failure::Indefinite, status::INTERNAL),
        };
        CallError::new(failure, code, text, refused)
    }

    /// A `TApplicationException` that says what was expected.
    pub fn refuse(&self, refusal: &Refusal, side: Side) -> Vec<u8> {
        let kind = match (refusal, side) {
            (refusal, Side::Request) if refusal.is_final() => PROTOCOL_ERROR,
            _ => INTERNAL_ERROR,
        };
        self.exception(kind, &format!("{refusal} {}", mark(side)))
    }

    pub fn write_error(&self, error: &CallError) -> Vec<u8> {
        let is_definite = error.failure == Failure::Definite;
        let kind = match error.code {
            status::UNIMPLEMENTED if is_definite => UNKNOWN_METHOD,
            _ if is_definite && error.http_status() < 500 => PROTOCOL_ERROR,
            _ => INTERNAL_ERROR,
        };
        match error.refused.is_some() || is_definite && kind == INTERNAL_ERROR {
            true => self.exception(kind, &format!("{} {}", error.message, mark(error.side()))),
            false => self.exception(kind, &error.message),
        }
    }

    pub fn write_reply(&self, sighting: &Sighting) -> Result<Vec<u8>, Unfit> {
        self.codecs
            .write_reply(self.exchange, sighting, None, |draft| {
                let body = self.result(draft.thrift, draft.status.unwrap_or(0));
                let header = self.answering(REPLY);
                Ok((
                    write::message(self.format, &header, &body),
                    self.reply(&header, Ok(&body)),
                ))
            })
    }

    /// A success with no label: zero, if the method returns something.
    pub fn write_acknowledgement(&self) -> Vec<u8> {
        write::message(
            self.format,
            &self.answering(REPLY),
            &self.result(Struct::default(), 0),
        )
    }

    /// Makes sure that the result has the field which `status` names.
    fn result(&self, mut result: Struct, status: u16) -> Vec<u8> {
        let kind = match status {
            0 => self
                .method
                .as_ref()
                .and_then(|method| method.returns.as_ref()),
            _ => Some(&sessc_ir::wire::ThriftKind::Struct),
        };
        if let Some(kind) = kind {
            (result.0.entry(status.cast_signed()))
                .or_insert_with(|| (read::tag(kind), Datum::zero(kind)));
        }
        result.encode(self.format.compact)
    }

    fn exception(&self, kind: i64, text: &str) -> Vec<u8> {
        let fields = [
            (1, (Tag::Binary, Datum::Binary(text.into()))),
            (2, (Tag::I32, Datum::Integer(kind))),
        ];
        let body = Struct(fields.into()).encode(self.format.compact);
        write::message(self.format, &self.answering(EXCEPTION), &body)
    }

    fn answering(&self, kind: u8) -> Header {
        Header {
            name: bare(&self.header.name).to_vec(),
            kind,
            sequence: self.header.sequence,
        }
    }

    /// The id of the exception in a result, or 0. Clients look for a value first.
    fn thrown(&self, body: &[u8]) -> u16 {
        let mut least = None;
        let _partly_read = read::each_field(self.cursor(body), |id, _, _| {
            least = Some(id.cast_unsigned().min(least.unwrap_or(u16::MAX)));
        });
        least.unwrap_or(0)
    }

    fn cursor<'a>(&self, rest: &'a [u8]) -> Cursor<'a> {
        Cursor {
            rest,
            compact: self.format.compact,
        }
    }

    fn seen<'a>(&self, body: Result<&'a [u8], Fault>) -> Seen<'a> {
        Seen {
            origin: self.origin,
            content: body.map_or_else(Content::Unreadable, |body| {
                Content::Thrift(body, self.format.compact)
            }),
            ..Seen::default()
        }
    }
}

fn call_header(method: &ThriftMethod) -> Header {
    let service = method.service.iter().flat_map(|service| [service, ":"]);
    Header {
        name: service.chain([&*method.name]).collect::<String>().into(),
        kind: if method.oneway { ONEWAY } else { CALL },
        sequence: 0,
    }
}

/// A method's name without its service, as replies have it.
fn bare(name: &[u8]) -> &[u8] {
    name.splitn(2, |byte| *byte == b':').last().unwrap_or(name)
}
