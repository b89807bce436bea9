//! Wires in reverse: makes a request or a reply from a payload.
//!
//! All that is written is read back by the wire's own mappings. So a value cannot be cut short,
//! change the call that carries it or spill into another field without being noticed.

mod document;
mod draft;
mod errors;

use bytes::Bytes;
use http::request;
use sessc_ir::monitor::MessageId;
use sessc_ir::types::Type;
use sessc_ir::value::Value;
use sessc_ir::wire::{Binding, Endpoint, Reply, Writing};

pub(super) use draft::Draft;
pub use errors::*;

use super::exchange::Bound;
use super::{Codecs, GrpcCall, Origin, Outcome};
use crate::sessions::{Fault, Sighting};

/// Why a message cannot be written. It names fields, and never quotes a value.
pub type Unfit = String;

/// A request that is ready to go. Its head has only a path and a query.
pub enum Outgoing {
    Grpc(GrpcCall, request::Parts, Bytes),
    #[cfg(feature = "http")]
    Http(super::HttpCall, request::Parts, Bytes),
    Line(super::LineCall, Vec<u8>),
    #[cfg(feature = "thrift")]
    Thrift(super::ThriftCall, Vec<u8>),
}

/// A gRPC message as it came from the other side, with the fields that no mapping knows.
#[derive(Clone, Debug)]
pub struct Original {
    /// As `/travel.Agent/Search`.
    pub method: String,
    pub message: Bytes,
}

impl Codecs {
    /// Uses the narrowest of the label's bindings that can carry this payload.
    pub fn write_request(
        &self,
        sighting: &Sighting,
        original: Option<&Original>,
    ) -> Result<Outgoing, Unfit> {
        let attempts = self.0.exchanges.iter().filter_map(|bound| {
            let binding = bound.exchange.request.as_ref()?;
            let writing = writing_of(binding, sighting)?;
            Some(self.request_at(&bound.exchange.endpoint, writing, sighting, original))
        });
        first_success(attempts)
    }

    /// Whether this is the wire of a message.
    pub fn carries(&self, message: MessageId) -> bool {
        self.0.exchanges.iter().any(|Bound { exchange, .. }| {
            let replies = exchange.replies.iter().filter_map(Reply::binding);
            (exchange.request.iter().chain(replies)).any(|binding| binding.message == message)
        })
    }

    /// Whether a request or a reply could be written.
    pub fn fits(&self, sighting: &Sighting) -> Result<(), Unfit> {
        let answers = |reply: &Reply| {
            reply
                .binding()
                .is_some_and(|b| b.message == sighting.message)
        };
        let mut bounds = self.0.exchanges.iter().enumerate();
        let Some((index, bound)) = bounds.find(|(_, b)| b.exchange.replies.iter().any(answers))
        else {
            return self.write_request(sighting, None).map(drop);
        };
        // A reply that has no key of its own gets its request's.
        let session = sighting.session.clone().or_else(|| Some("1".into()));
        let sighting = &Sighting {
            session,
            ..sighting.clone()
        };
        match bound.exchange.endpoint {
            Endpoint::Grpc { .. } => self.grpc_at(index).write_reply(sighting, None).map(drop),
            #[cfg(feature = "http")]
            Endpoint::Http { .. } => self.http_at(index).write_reply(sighting).map(drop),
            #[cfg(feature = "thrift")]
            Endpoint::Thrift(_) => (self.thrift_at(index).ok_or(NO_BINDING)?)
                .write_reply(sighting)
                .map(drop),
            _ => (self.line_at(index).ok_or(NO_BINDING)?)
                .write_reply(sighting)
                .map(drop),
        }
    }

    fn request_at(
        &self,
        endpoint: &Endpoint,
        writing: &Writing,
        sighting: &Sighting,
        original: Option<&Original>,
    ) -> Result<Outgoing, Unfit> {
        let draft = self.draft(endpoint, writing, sighting, original)?;
        let (outgoing, read) = match endpoint {
            Endpoint::Grpc { path, .. } => self.grpc_request(path, draft)?,
            #[cfg(feature = "http")]
            Endpoint::Http { method, path } => self.http_request(method, path, draft)?,
            #[cfg(feature = "thrift")]
            Endpoint::Thrift(method) => self.thrift_request(method, draft)?,
            _ => self.line_request(draft)?,
        };
        self.compare(sighting, read, writing)?;
        Ok(outgoing)
    }

    /// `finish` makes a reply's bytes from its draft, and says how they read.
    pub(super) fn write_reply<T>(
        &self,
        exchange: Option<usize>,
        sighting: &Sighting,
        original: Option<&Original>,
        finish: impl Fn(Draft) -> Result<(T, Outcome), Unfit>,
    ) -> Result<T, Unfit> {
        let exchange = &exchange
            .and_then(|index| self.bound(index))
            .ok_or(NO_BINDING)?
            .exchange;
        let attempt = |reply: &Reply, writing| {
            let mut draft = self.draft(&exchange.endpoint, writing, sighting, original)?;
            draft.status = (draft.status).or(reply.statuses.first().map(|range| *range.start()));
            let (written, read) = finish(draft)?;
            let read = match read {
                Outcome::Reply(read) => Some(read),
                _ => None,
            };
            self.compare(sighting, read, writing).map(|()| written)
        };
        let replies = exchange.replies.iter();
        first_success(replies.filter_map(|r| Some(attempt(r, writing_of(r.binding()?, sighting)?))))
    }

    /// Whether a reply with this status would be taken for one that has a label.
    pub(super) fn labels_status(&self, exchange: Option<usize>, status: u16) -> bool {
        let bound = exchange.and_then(|index| self.bound(index));
        let mut replies = bound.into_iter().flat_map(|bound| &bound.exchange.replies);
        replies.any(|reply| reply.statuses.iter().any(|range| range.contains(&status)))
    }

    fn draft<'w>(
        &self,
        endpoint: &Endpoint,
        writing: &'w Writing,
        sighting: &Sighting,
        original: Option<&Original>,
    ) -> Result<Draft<'w>, Unfit> {
        let message = self
            .0
            .messages
            .get(sighting.message.index())
            .ok_or(NO_BINDING)?;
        let mut draft = Draft::new(writing, matches!(endpoint, Endpoint::Grpc { .. }));
        if let (Endpoint::Grpc { path, .. }, Some(original)) = (endpoint, original)
            && *path == original.method
        {
            draft.protobuf = original.message.to_vec();
        }
        draft.fill(sighting, &message.fields)?;
        Ok(draft)
    }

    fn compare(
        &self,
        meant: &Sighting,
        read: Option<Sighting>,
        writing: &Writing,
    ) -> Result<(), Unfit> {
        let message = self
            .0
            .messages
            .get(meant.message.index())
            .ok_or(NO_BINDING)?;
        let label = &message.label;
        let read = (read.filter(|read| read.message == meant.message))
            .ok_or_else(|| format!("with these values, `{label}` would not fit its binding"))?;
        if let Some(Fault::Invalid(cause) | Fault::Unreadable(cause)) = read.fault {
            return Err(format!("`{label}` cannot be written: {cause}"));
        }
        let mut fields = message
            .fields
            .iter()
            .zip(meant.payload.iter().zip(&read.payload));
        let changed = match fields.find(|(_, (meant, read))| !arrives(meant, read)) {
            Some((field, _)) => format!("`{}`", field.name),
            None if writing.names_session && read.session != meant.session => {
                "the session key".into()
            }
            None => return Ok(()),
        };
        Err(format!("{changed} would not arrive as it was sent"))
    }
}

pub(super) const NO_BINDING: &str = "the wire has no binding that can carry this message here";

/// Requests that are only read back come from no connection.
pub const NOWHERE: Origin = Origin {
    connection: 0,
    stream: 0,
};

fn writing_of<'a>(binding: &'a Binding, sighting: &Sighting) -> Option<&'a Writing> {
    (binding.writing.as_ref()).filter(|_| binding.message == sighting.message)
}

fn first_success<T>(attempts: impl Iterator<Item = Result<T, Unfit>>) -> Result<T, Unfit> {
    let mut first = None;
    for attempt in attempts {
        match attempt {
            Ok(written) => return Ok(written),
            Err(cause) => _ = first.get_or_insert(cause),
        }
    }
    Err(first.unwrap_or_else(|| NO_BINDING.into()))
}

/// Equality, except that a `float` holds the nearest value that it has.
fn arrives(meant: &Value, read: &Value) -> bool {
    let all = |a: &[Value], b: &[Value]| {
        a.len() == b.len() && a.iter().zip(b).all(|(a, b)| arrives(a, b))
    };
    match (meant, read) {
        (Value::Double(a), Value::Double(b)) => {
            let narrow = *a as f32;
            a == b || a.is_nan() && b.is_nan() || narrow.is_finite() && narrow == *b as f32
        }
        (Value::List(a), Value::List(b)) => all(a, b),
        (Value::Record(a), Value::Record(b)) => all(a, b),
        (Value::Map(a), Value::Map(b)) => {
            a.keys().eq(b.keys()) && a.values().zip(b.values()).all(|(a, b)| arrives(a, b))
        }
        _ => meant == read,
    }
}

/// A scalar in the type of the place that takes it.
pub(super) fn converted(value: &Value, ty: &Type) -> Result<Value, Unfit> {
    let outcome = match (value, ty) {
        (Value::Bytes(_), Type::Bytes) | (Value::String(_), Type::String) => Some(value.clone()),
        _ => value.to_text().and_then(|text| Value::from_text(&text, ty)),
    };
    outcome.ok_or_else(|| format!("it is no `{ty}`"))
}

/// An integer, or an enum's name, in an integer type that the schema calls `name`.
pub(super) fn whole<T: TryFrom<i128>>(
    value: &Value,
    names: &[(i32, String)],
    name: &str,
) -> Result<T, Unfit> {
    let number: i128 = match value {
        Value::Int(number) => (*number).into(),
        Value::Uint(number) => (*number).into(),
        Value::String(text) => match names.iter().find(|(_, name)| **name == **text) {
            Some((number, _)) => (*number).into(),
            None => text.parse().map_err(|_| "the enum has no such name")?,
        },
        _ => return Err("it is no integer".into()),
    };
    (number.try_into()).map_err(|_| format!("it is out of the range of `{name}`"))
}

/// Only a damaged IR gives a value that has another shape than its place.
pub(super) const MISSHAPEN: &str = "it has the wrong type";
