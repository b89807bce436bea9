//! Puts values in their places, before the wire's format makes bytes of them.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use http::{HeaderMap, HeaderName, HeaderValue};
use serde_json::Value as Json;
use sessc_ir::expr::{EvalError, Expr};
use sessc_ir::types::{Field, Type};
use sessc_ir::value::Value;
use sessc_ir::wire::{Shape, Source, Write, Writing};

use super::{MISSHAPEN, Unfit, converted, document, whole};
use crate::codecs::protobuf;
use crate::codecs::seen::{Captures, Inputs};
use crate::sessions::Sighting;

pub struct Draft<'w> {
    pub writing: &'w Writing,
    /// Headers follow gRPC's rules for metadata.
    metadata: bool,
    pub status: Option<u16>,
    pub status_message: String,
    pub headers: HeaderMap,
    /// A parameter that only needs to be there has no value.
    pub query: Vec<(String, Option<String>)>,
    pub captures: Captures,
    /// The whole path, or the whole line.
    pub whole: Option<String>,
    pub document: Option<Json>,
    pub protobuf: Vec<u8>,
    #[cfg(feature = "thrift")]
    pub thrift: crate::codecs::thrift::Struct,
}

impl<'w> Draft<'w> {
    pub fn new(writing: &'w Writing, metadata: bool) -> Draft<'w> {
        Draft {
            writing,
            metadata,
            status: None,
            status_message: String::new(),
            headers: HeaderMap::new(),
            query: Vec::new(),
            captures: Captures::new(),
            whole: None,
            document: None,
            protobuf: Vec::new(),
            #[cfg(feature = "thrift")]
            thrift: Default::default(),
        }
    }

    pub fn fill(&mut self, sighting: &Sighting, fields: &[Field]) -> Result<(), Unfit> {
        let session = sighting.session.clone().map(Value::String);
        let retry =
            (sighting.retry_key.as_deref()).map(|key| String::from_utf8_lossy(key).as_ref().into());
        let keys = [session, retry].map(Option::unwrap_or_default);
        let inputs = Inputs(sighting.payload.iter().cloned().chain(keys).collect());
        for write in &self.writing.writes {
            let outcome = match write.value.eval(&inputs) {
                Ok(Value::Unknown) | Err(EvalError::Unknown) => match origin(write) {
                    Some(retry) if retry > fields.len() => Ok(()),
                    _ => Err("it is not known".into()),
                },
                Ok(value) => self.put(&write.place.source, &value),
                Err(error) => Err(error.to_string()),
            };
            outcome.map_err(|cause| {
                let what = match origin(write).map(|index| (fields.get(index), index)) {
                    Some((Some(field), _)) => format!("`{}`", field.name),
                    Some((None, index)) if index == fields.len() => "the session key".into(),
                    Some(_) => "the retry key".into(),
                    None => "a constant".into(),
                };
                format!("{what} does not fit `{}`: {cause}", write.place.name)
            })?;
        }
        Ok(())
    }

    /// What the name in a path template or a line's pattern stands for.
    pub fn capture(&self, name: &str) -> &[u8] {
        let named = self.captures.iter().find(|(other, _)| other == name);
        named.map_or(&[], |(_, text)| text)
    }

    fn put(&mut self, place: &Source, value: &Value) -> Result<(), Unfit> {
        match place {
            Source::Protobuf(read) => protobuf::write(&mut self.protobuf, read, value)?,
            #[cfg(feature = "thrift")]
            Source::Thrift(read) => self.thrift.write(read, value)?,
            Source::Document(read) => {
                document::put(self.document.get_or_insert_default(), read, value)?
            }
            Source::Header(name, shape) => self.header(name, shape, value)?,
            Source::Query(name, shape) => {
                self.query.retain(|(other, _)| other != name);
                let values = texts(value, shape)?.into_iter();
                let has_value = *shape != Shape::Presence;
                (self.query).extend(values.map(|text| (name.clone(), has_value.then_some(text))));
            }
            Source::Capture(name, shape) => {
                self.captures.retain(|(other, _)| other != name);
                self.captures
                    .push((name.clone(), texts(value, shape)?.concat().into_bytes()));
            }
            Source::Path | Source::Line => self.whole = value.to_text(),
            Source::StatusCode => self.status = Some(whole(value, &[], "status")?),
            Source::StatusMessage => self.status_message = value.to_text().unwrap_or_default(),
            _ => return Err("a proxy cannot choose that".into()),
        }
        Ok(())
    }

    fn header(&mut self, name: &str, shape: &Shape<String>, value: &Value) -> Result<(), Unfit> {
        let is_binary = self.metadata && name.ends_with("-bin");
        let name = HeaderName::try_from(name).map_err(|_| "no header has that name")?;
        self.headers.remove(&name);
        for mut text in texts(value, shape)? {
            if is_binary && *shape == Shape::Scalar(Type::String) {
                text = STANDARD_NO_PAD.encode(text);
            } else if self.metadata && !text.bytes().all(|byte| (b' '..=b'~').contains(&byte)) {
                return Err("gRPC metadata holds only printable ASCII".into());
            }
            let value = HeaderValue::from_bytes(text.as_bytes())
                .map_err(|_| "it has a control character")?;
            (self.headers.try_append(&name, value)).map_err(|_| "it has too many items")?;
        }
        Ok(())
    }
}

/// The first input that a write reads.
fn origin(write: &Write) -> Option<usize> {
    let mut first = None;
    write.value.walk(&mut |part| {
        if let Expr::Input(index) = part {
            first.get_or_insert(*index as usize);
        }
    });
    first
}

/// The values of a header or a parameter.
fn texts(value: &Value, shape: &Shape<String>) -> Result<Vec<String>, Unfit> {
    Ok(match (shape, value) {
        (Shape::Presence, value) => Vec::from_iter((*value == Value::Bool(true)).then(String::new)),
        (Shape::List(item), Value::List(items)) => {
            let each = items.iter().map(|value| texts(value, item));
            each.collect::<Result<Vec<_>, _>>()?.concat()
        }
        (Shape::Scalar(ty), _) => vec![converted(value, ty)?.to_text().ok_or(MISSHAPEN)?],
        _ => vec![value.to_text().ok_or(MISSHAPEN)?],
    })
}
