//! Evaluates mappings on one request or reply.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use http::{HeaderMap, Uri};
use percent_encoding::percent_decode;
use sessc_ir::Time;
use sessc_ir::expr::{EvalError, Expr, MISTYPED, Scope};
use sessc_ir::monitor::{SlotId, ViolationKind};
use sessc_ir::types::Type;
use sessc_ir::value::Value;
use sessc_ir::wire::{Input, Mapping, Shape, Source};
use smallvec::SmallVec;

use super::document::{self, Document, Node, Reader};
use super::{Origin, protobuf};
use crate::sessions::{Fault, Refusal};

/// Sessions and retries are remembered by their keys, so a key must be small.
const MAX_KEY: usize = 4096;

/// The names in a path template or a line's pattern, and what each matched.
pub type Captures = Vec<(String, Vec<u8>)>;

/// Everything that a mapping can read. What a format lacks is left empty.
#[derive(Default)]
pub struct Seen<'a> {
    pub origin: Origin,
    pub headers: Option<&'a HeaderMap>,
    pub trailers: Option<&'a HeaderMap>,
    /// Headers follow gRPC's rules for metadata.
    pub metadata: bool,
    /// Present on an HTTP request.
    pub uri: Option<&'a Uri>,
    pub query: OnceCell<Node>,
    pub captures: &'a [(String, Vec<u8>)],
    pub line: &'a [u8],
    pub status: u16,
    pub content: Content<'a>,
    pub violation_message: &'a str,
    pub violation_kind: &'a str,
}

#[derive(Default)]
pub enum Content<'a> {
    #[default]
    Empty,
    Protobuf(Cow<'a, [u8]>),
    /// A struct, and whether it is in the compact protocol.
    Thrift(&'a [u8], bool),
    Document(Document),
    Unreadable(Fault),
}

pub struct Inputs(pub SmallVec<[Value; 4]>);

impl Scope for Inputs {
    fn input(&self, index: u32) -> Option<&Value> {
        self.0.get(index as usize)
    }

    fn slot(&self, _: SlotId) -> Option<&Value> {
        None
    }

    fn now(&self) -> Time {
        Time::default()
    }
}

impl<'a> Seen<'a> {
    pub fn of_grpc(headers: &'a HeaderMap, origin: Origin) -> Seen<'a> {
        Seen {
            origin,
            headers: Some(headers),
            metadata: true,
            ..Seen::default()
        }
    }

    pub fn of_refusal(refusal: &Refusal, message: &'a str) -> Seen<'a> {
        let violation_kind = match refusal {
            Refusal::Violation(violation) => match violation.kind {
                ViolationKind::Order => "order",
                ViolationKind::Refinement => "refinement",
                ViolationKind::Timing => "timing",
                ViolationKind::Payload => "payload",
            },
            Refusal::Denied(_) => "denied",
            _ => "unavailable",
        };
        Seen {
            violation_message: message,
            violation_kind,
            ..Seen::default()
        }
    }

    pub fn value(&self, mapping: &Mapping) -> Result<Value, Fault> {
        self.evaluate(mapping)?.or_else(|error| match error {
            EvalError::Unknown => Ok(Value::Unknown),
            error => Err(Fault::Invalid(failure(mapping, error))),
        })
    }

    /// A session key or a retry key. An empty one is none.
    pub fn key(&self, mapping: &Mapping) -> Result<Option<Arc<str>>, Fault> {
        let key: Arc<str> = match self.value(mapping)? {
            Value::String(text) => text,
            Value::Int(number) => number.to_string().into(),
            Value::Uint(number) => number.to_string().into(),
            Value::Bytes(bytes) => STANDARD.encode(bytes).into(),
            _ => return Ok(None),
        };
        if key.len() > MAX_KEY {
            return Err(Fault::Invalid(format!(
                "a key is longer than the limit of {MAX_KEY} bytes"
            )));
        }
        Ok((!key.is_empty()).then_some(key))
    }

    pub fn is_zero(&self, mapping: &Mapping) -> bool {
        self.value(mapping).is_ok_and(|value| match value {
            Value::String(text) => text.is_empty(),
            Value::Bytes(bytes) => bytes.is_empty(),
            value => matches!(value, Value::Int(0) | Value::Uint(0)),
        })
    }

    /// A condition that fails to evaluate is false. A fault matters only if none is false.
    pub fn all_hold<'m>(
        &self,
        conditions: impl IntoIterator<Item = &'m Mapping>,
    ) -> Result<bool, Fault> {
        let mut outcome = Ok(true);
        for condition in conditions {
            match self.evaluate(condition) {
                Ok(Ok(Value::Bool(true))) => {}
                Ok(_) => return Ok(false),
                Err(fault) => outcome = outcome.and(Err(fault)),
            }
        }
        outcome
    }

    /// What cannot be read is unknown, and is a fault only if the result depends on it.
    fn evaluate(&self, mapping: &Mapping) -> Result<Result<Value, EvalError>, Fault> {
        let mut fault = None;
        let result = match (&mapping.value, mapping.inputs.as_slice()) {
            (Expr::Input(0), [input]) => Ok(self.read(input, &mut fault)),
            (value, inputs) => {
                let inputs = inputs.iter().map(|input| self.read(input, &mut fault));
                value.eval(&Inputs(inputs.collect()))
            }
        };
        match fault {
            _ if result == Err(EvalError::TooCostly) => {
                Err(Fault::Unreadable(failure(mapping, EvalError::TooCostly)))
            }
            Some(fault) if result.as_ref().map_or(true, has_unknown) => Err(fault),
            _ if result == Err(MISTYPED) => Err(Fault::Invalid(failure(mapping, MISTYPED))),
            _ => Ok(result),
        }
    }

    fn read(&self, input: &Input, first_fault: &mut Option<Fault>) -> Value {
        let mut reader = Reader::new(self.uri.is_some());
        let outcome = self.source(&input.source, &mut reader);
        let (value, fault) = match outcome {
            Ok(value) => (value, reader.into_fault()),
            Err(fault) => (Value::Unknown, Some(fault)),
        };
        if first_fault.is_none() {
            *first_fault = fault.map(|fault| match fault {
                Fault::Invalid(what) => Fault::Invalid(format!("`{}` {what}", input.name)),
                unreadable => unreadable,
            });
        }
        value
    }

    fn source(&self, source: &Source, reader: &mut Reader) -> Result<Value, Fault> {
        let text = |text: &str| Value::String(text.into());
        let lossy = |bytes: &[u8]| text(&String::from_utf8_lossy(bytes));
        Ok(match (source, &self.content) {
            (_, Content::Unreadable(fault)) if source.is_in_body() => {
                return Err(fault.clone());
            }
            (Source::Protobuf(read), Content::Protobuf(bytes)) => protobuf::read(bytes, read)?,
            (Source::Protobuf(read), _) => protobuf::read(&[], read)?,
            #[cfg(feature = "thrift")]
            (Source::Thrift(read), Content::Thrift(bytes, compact)) => {
                super::thrift::read(bytes, *compact, read)?
            }
            (Source::Thrift(_), _) => Value::Unknown,
            (Source::Document(read), Content::Document(document)) => document.read(read, reader)?,
            (Source::Document(read), _) => document::absent(&read.shape),
            (Source::Header(name, shape), _) => self.header(name, shape, reader)?,
            (Source::Query(name, shape), _) => {
                let query = self.uri.and_then(Uri::query).unwrap_or_default();
                let query = self.query.get_or_init(|| document::query(query));
                reader.follow(query, std::slice::from_ref(name), shape)
            }
            (Source::Capture(name, shape), _) => {
                let named = self.captures.iter().filter(|(other, _)| other == name);
                reader.texts(named.map(|(_, text)| text.as_slice()), shape)
            }
            (Source::Path, _) => {
                let path = self.uri.map_or("", Uri::path);
                text(&percent_decode(path.as_bytes()).decode_utf8_lossy())
            }
            (Source::Line, _) => lossy(self.line),
            (Source::StatusCode, _) => Value::Int(self.status.into()),
            (Source::StatusMessage, _) => {
                let sent = self.trailers.or(self.headers);
                let sent = sent.and_then(|headers| headers.get("grpc-message"));
                let sent = sent.map_or(&[][..], |value| value.as_bytes());
                text(&percent_decode(sent).decode_utf8_lossy())
            }
            (Source::Connection, _) => text(&self.origin.connection_name()),
            (Source::Stream, _) => text(&self.origin.stream_name()),
            (Source::ViolationMessage, _) => text(self.violation_message),
            (Source::ViolationKind, _) => text(self.violation_kind),
        })
    }

    fn header(
        &self,
        name: &str,
        shape: &Shape<String>,
        reader: &mut Reader,
    ) -> Result<Value, Fault> {
        let mut values = SmallVec::<[&[u8]; 2]>::new();
        for map in self.headers.into_iter().chain(self.trailers) {
            for value in map.get_all(name) {
                values.push(value.as_bytes().trim_ascii());
            }
        }
        if !self.metadata {
            return Ok(reader.texts(values, shape));
        }
        // Metadata is never joined with commas, so equal values read the same on every server.
        if !matches!(shape, Shape::List(_)) {
            values.dedup();
        }
        // Text that is wanted as bytes is read as base64 anyway.
        if !name.ends_with("-bin") || *shape != Shape::Scalar(Type::String) {
            return Ok(reader.texts(values, shape));
        }
        let decoded = values.iter().map(|value| {
            let unpadded = value.strip_suffix(b"==").or(value.strip_suffix(b"="));
            STANDARD_NO_PAD.decode(unpadded.unwrap_or(value))
        });
        let decoded: Vec<Vec<u8>> = (decoded.collect::<Result<_, _>>())
            .map_err(|_| Fault::Invalid("is not base64".into()))?;
        Ok(reader.texts(decoded.iter().map(Vec::as_slice), shape))
    }
}

fn failure(mapping: &Mapping, error: EvalError) -> String {
    let names: Vec<&str> = mapping.inputs.iter().map(|input| &*input.name).collect();
    format!("the mapping of `{}` fails: {error}", names.join("`, `"))
}

fn has_unknown(value: &Value) -> bool {
    match value {
        Value::Unknown => true,
        Value::List(items) => items.iter().any(has_unknown),
        Value::Map(entries) => entries.values().any(has_unknown),
        Value::Record(fields) => fields.iter().any(has_unknown),
        _ => false,
    }
}
