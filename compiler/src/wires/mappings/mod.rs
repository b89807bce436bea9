//! Checks a mapping, and works out exactly what it needs from the wire.

mod documents;
mod names;
mod prune;

use prost_reflect::MessageDescriptor;
use sessc_ir::expr::Expr;
use sessc_ir::types::{Field, Type};
use sessc_ir::value::Value;
use sessc_ir::wire::{Input, Mapping};

use super::codes::{BAD_FIELD, NO_SESSION};
use super::syntax::Kind;
use super::thrift;
use crate::diagnostic::Diagnostic;
use crate::expr::{self, Expression};
use crate::source::Span;
use crate::syntax::tree::Name;
use names::Names;
pub use names::record_inside;

/// Where a mapping stands, which decides what it can read.
#[derive(Clone, Debug)]
pub struct Site {
    pub kind: Kind,
    pub place: Place,
    pub body: Body,
    /// The names in the path template or the line's pattern.
    pub captures: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Request,
    Reply,
    Refusal,
}

#[derive(Clone, Debug)]
pub enum Body {
    /// With the reason, as "a GET has no body".
    None(String),
    Protobuf(MessageDescriptor),
    Thrift(thrift::Part),
    Document,
}

impl Site {
    pub fn without_body(kind: Kind, place: Place, reason: &str) -> Site {
        Site {
            kind,
            place,
            body: Body::None(reason.into()),
            captures: Vec::new(),
        }
    }

    pub fn condition(&self, condition: &Expression) -> Result<Mapping, Diagnostic> {
        self.value(condition, &Type::Bool)
    }

    pub fn value(&self, expression: &Expression, ty: &Type) -> Result<Mapping, Diagnostic> {
        let mut names = Names::new(self, expression, Some(ty));
        let plain = expression.as_path().map(|path| names.exactly(&path, ty));
        let value = match plain.transpose()?.flatten() {
            Some(input) => input,
            None => expr::check(expression, Some(ty), &mut names)?.expr,
        };
        Ok(finish(names.into_inputs(), value, false))
    }

    /// A mapping of any type. What has none of its own is read as text.
    pub fn untyped(&self, expression: &Expression) -> Result<(Mapping, Type), Diagnostic> {
        let mut names = Names::new(self, expression, None);
        let mut typed = expr::check(expression, None, &mut names)?;
        if typed.ty == Type::Dynamic {
            typed = expr::check(expression, Some(&Type::String), &mut names)?;
        }
        Ok((finish(names.into_inputs(), typed.expr, true), typed.ty))
    }

    pub fn key(&self, key: &Expression) -> Result<Mapping, Diagnostic> {
        // Base64 may come padded or not, and both are one key.
        if let Some([root, name]) = key.as_path().as_deref()
            && (self.kind, &*root.text) == (Kind::Grpc, "header")
            && name.text.ends_with("-bin")
        {
            return self.value(key, &Type::Bytes);
        }
        match self.untyped(key)? {
            (mapping, Type::String | Type::Int | Type::Uint | Type::Bytes) => Ok(mapping),
            (_, ty) => {
                let message = format!("a key is a string, an integer or bytes, not `{ty}`");
                Err(Diagnostic::new(NO_SESSION, key.span, message))
            }
        }
    }

    /// The mapping of a field that the binding at `span` does not mention.
    pub fn implied(&self, field: &Field, alone: bool, span: Span) -> Result<Mapping, Diagnostic> {
        if matches!(field.ty, Type::Opaque(_)) {
            let value = Expr::Const(Value::Unknown);
            return Ok(finish(Vec::new(), value, false));
        }
        let name = field.name.as_str();
        let is_whole_body = match (&self.body, &field.ty) {
            (Body::Protobuf(message), Type::Record(record)) => {
                message.get_field_by_name(name).is_none() && message.name() == record.name
            }
            (Body::Thrift(body), ty) => body.is_whole_of(name, ty, alone),
            (Body::Document, _) => alone && name == "_0",
            _ => false,
        };
        let root = match self.kind {
            Kind::Lines => "line",
            _ if self.captures.contains(&field.name) => "path",
            _ => "body",
        };
        let written = |text: &str| Name {
            text: text.into(),
            span,
        };
        let mut kind = expr::Kind::Name(written(root));
        if !is_whole_body {
            kind = expr::Kind::Member(Expression { kind, span }.into(), written(name));
        }
        self.value(&Expression { kind, span }, &field.ty)
            .map_err(|cause| {
                let message = format!("nothing gives `{name}`: {}", cause.message);
                let how = format!("a mapping says where a field comes from: `{{ {name} = … }}`");
                let error = Diagnostic::new(BAD_FIELD, span, message).note(how);
                cause.help.iter().fold(error, Diagnostic::help)
            })
    }
}

/// Narrows each input to what `value` uses, and drops those that are unused or repeated.
fn finish(mut inputs: Vec<Input>, mut value: Expr, is_key: bool) -> Mapping {
    documents::give_types(&mut inputs, &mut value, is_key);
    prune::unused_fields(&mut inputs, &value);
    let mut used: Vec<Input> = Vec::new();
    value.rewrite(&mut |part| {
        if let Expr::Input(index) = part {
            let input = &inputs[*index as usize];
            let position = used.iter().position(|other| other == input);
            *index = position.unwrap_or_else(|| {
                used.push(input.clone());
                used.len() - 1
            }) as u32;
        }
    });
    Mapping {
        inputs: used,
        value,
    }
}
