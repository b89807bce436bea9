//! Turns the bytes of a call into the messages of a protocol, and back. Nothing here touches a
//! socket.

mod compression;
mod document;
mod exchange;
pub mod grpc;
#[cfg(feature = "http")]
mod http;
mod lines;
mod paths;
mod protobuf;
mod seen;
#[cfg(feature = "thrift")]
pub mod thrift;
pub mod write;

use std::sync::Arc;

use ::http::{HeaderMap, HeaderName, StatusCode};
use sessc_ir::Ir;
use sessc_ir::monitor::{Message, RoleId};
use sessc_ir::wire::{Endpoint, Format, Source};

pub use grpc::{Frame, Frames, GrpcCall};
#[cfg(feature = "http")]
pub use http::HttpCall;
pub use lines::{LineCall, LinesCodec};
pub use seen::Inputs;
#[cfg(feature = "thrift")]
pub use thrift::ThriftCall;

use crate::sessions::{Failure, Fault, Sighting};
use exchange::{Bound, Candidates};

/// Two bytes can stand for a whole record, so a body's size does not bound the memory it takes.
const MAX_VALUES: usize = 1_000_000;

/// The header by which a proxy marks its own errors, with a [`Side`] as its value.
pub const REFUSED: HeaderName = HeaderName::from_static("sessc-refused");

/// The header on a refusal that has ended its session, with the role to blame as its value.
pub const ABORTED: HeaderName = HeaderName::from_static("sessc-aborted");

/// The bindings of all calls to one callee.
#[derive(Clone)]
pub struct Codecs(Arc<Tables>);

struct Tables {
    formats: Vec<Format>,
    exchanges: Vec<Bound>,
    messages: Vec<Message>,
    max_body: usize,
    /// Headers that have a new value on most calls.
    unique_headers: Vec<HeaderName>,
}

/// Where a call arrived. No two connections have the same number, even across a restart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Origin {
    pub connection: u128,
    pub stream: u64,
}

/// A body as it was sent.
#[derive(Clone, Copy, Debug)]
pub enum Body<'a> {
    /// No mapping reads it.
    Unread,
    Whole(&'a [u8]),
    TooLarge,
}

/// What became of a call.
#[derive(Debug)]
pub enum Outcome {
    Reply(Sighting),
    /// It succeeded, with a reply that has no label.
    Acknowledged,
    Failed(Failure),
}

/// The half of a call that a proxy refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Side {
    Request,
    Reply,
}

impl Origin {
    /// What a mapping reads as `connection`.
    pub fn connection_name(self) -> String {
        format!("{:x}", self.connection)
    }

    /// What a mapping reads as `stream`.
    pub fn stream_name(self) -> String {
        format!("{:x}.{}", self.connection, self.stream)
    }
}

impl Side {
    /// What a refusal of this half means for the call.
    pub(crate) fn failure(self) -> Failure {
        match self {
            Side::Request => Failure::Definite,
            Side::Reply => Failure::Indefinite,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Side::Request => "request",
            Side::Reply => "reply",
        }
    }
}

impl Codecs {
    /// `max_body` bounds a body that a mapping reads, both as it is sent and decompressed.
    pub fn new(ir: &Ir, callee: RoleId, max_body: usize) -> Codecs {
        let mut tables = Tables {
            formats: Vec::new(),
            exchanges: Vec::new(),
            messages: ir.monitor.messages.clone(),
            max_body,
            unique_headers: ["grpc-timeout", "traceparent"]
                .map(HeaderName::from_static)
                .into(),
        };
        for wire in &ir.wires {
            let own = wire.exchanges.iter().filter(|e| e.callee == callee);
            let own: Vec<Bound> = own.map(|e| Bound::new(e, tables.formats.len())).collect();
            if !own.is_empty() {
                tables.formats.push(wire.format.clone());
                tables.exchanges.extend(own);
            }
        }
        for Bound { exchange, .. } in &tables.exchanges {
            let keys = exchange.session.iter().chain(&exchange.retry);
            for input in keys.flat_map(|key| &key.inputs) {
                if let Source::Header(name, _) = &input.source
                    && let Ok(name) = name.parse()
                    && !tables.unique_headers.contains(&name)
                {
                    tables.unique_headers.push(name);
                }
            }
        }
        Codecs(Arc::new(tables))
    }

    /// Keeps values that seldom come twice out of HPACK's table, which is searched through all the
    /// values of a name.
    pub fn exempt_from_indexing(&self, headers: &mut HeaderMap) {
        for name in &self.0.unique_headers {
            if let Some(value) = headers.get_mut(name) {
                value.set_sensitive(true);
            }
        }
    }

    pub fn has_grpc(&self) -> bool {
        self.0.formats.contains(&Format::Grpc)
    }

    pub fn has_http(&self) -> bool {
        (self.0.formats.iter()).any(|format| matches!(format, Format::Http(_)))
    }

    pub fn has_lines(&self) -> bool {
        (self.0.formats.iter()).any(|format| matches!(format, Format::Lines(_)))
    }

    pub fn has_thrift(&self) -> bool {
        (self.0.formats.iter()).any(|format| matches!(format, Format::Thrift(_)))
    }

    /// Whether no call is bound.
    pub fn is_empty(&self) -> bool {
        self.0.exchanges.is_empty()
    }

    /// Whether requests are signed over their Host, which must then be left alone.
    pub fn signs_host(&self) -> bool {
        (self.0.formats.iter())
            .any(|format| matches!(format, Format::Http(http) if http.signs_host))
    }

    /// Whether some session key is made from this source.
    pub fn keys_by(&self, source: &Source) -> bool {
        (self.0.exchanges.iter()).any(|bound| bound.exchange.keys_by(source))
    }

    pub fn max_body(&self) -> usize {
        self.0.max_body
    }

    fn bound(&self, index: usize) -> Option<&Bound> {
        self.0.exchanges.get(index)
    }

    fn select(&self, fits: impl Fn(&Endpoint) -> bool) -> Candidates {
        let all = self.0.exchanges.iter().enumerate();
        all.filter_map(|(index, bound)| fits(&bound.exchange.endpoint).then_some(index))
            .collect()
    }
}

impl<'a> Body<'a> {
    /// The bytes, if there are at most `room`. `limit` is the figure that the user knows.
    fn within(self, room: usize, limit: usize) -> Result<&'a [u8], Fault> {
        match self {
            Body::Unread => Ok(&[]),
            Body::Whole(bytes) if bytes.len() <= room => Ok(bytes),
            _ => Err(Fault::Unreadable(format!(
                "the body is larger than the limit of {limit} bytes"
            ))),
        }
    }
}

/// What another proxy's refusal means here. It matches no label, so all proxies agree.
fn refused_upstream(headers: &HeaderMap) -> Option<Failure> {
    refused_side(headers).map(Side::failure)
}

fn refused_side(headers: &HeaderMap) -> Option<Side> {
    (headers.get(REFUSED)).map(|side| match side == Side::Request.name() {
        true => Side::Request,
        false => Side::Reply,
    })
}

/// Where there are no headers, a refusal says what it is at the end of its text.
fn mark(side: Side) -> String {
    format!("({REFUSED}: {})", side.name())
}

fn unmarked(text: &[u8]) -> (&[u8], Option<Side>) {
    let mut sides = [Side::Request, Side::Reply].into_iter();
    (sides.find_map(|side| Some((text.strip_suffix(mark(side).as_bytes())?, Some(side)))))
        .unwrap_or((text, None))
}

/// `None` for a success, which includes the redirects that do not ask to send the request again.
fn http_failure(status: StatusCode) -> Option<Failure> {
    match status.as_u16() {
        307 | 308 | 400..500 => Some(Failure::Definite),
        ..400 => None,
        _ => Some(Failure::Indefinite),
    }
}
