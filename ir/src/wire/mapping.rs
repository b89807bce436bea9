//! Expressions over the parts of a request or a reply.

use serde::{Deserialize, Serialize};

use super::{ProtoField, ThriftField};
use crate::expr::Expr;
use crate::types::Type;

/// An expression in which [`Expr::Input`] is a position in `inputs`.
///
/// One that is just `Input(0)` is a plain field, header or parameter, so it works in reverse too.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Mapping {
    pub inputs: Vec<Input>,
    pub value: Expr,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Input {
    /// As `body.payment.card`, to name it in a violation.
    pub name: String,
    pub source: Source,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Source {
    Protobuf(Read<ProtoField>),
    /// A path that starts in the arguments of a call, or in its result.
    Thrift(Read<ThriftField>),
    /// A body in JSON or XML, or a form.
    Document(Read<String>),
    /// A header or a trailer, named in lower case.
    Header(String, Shape<String>),
    Query(String, Shape<String>),
    /// What a `{name}` matched in a path template or a line's pattern.
    Capture(String, Shape<String>),
    /// The whole path, decoded.
    Path,
    /// The command, or the last line of the reply.
    Line,
    StatusCode,
    StatusMessage,
    Connection,
    Stream,
    /// In a refusal, the sentence that says what was expected.
    ViolationMessage,
    /// In a refusal, `order`, `refinement`, `timing` or `payload`.
    ViolationKind,
}

/// A field inside nested messages or objects, and what to make of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Read<Step> {
    /// Only the last step can be repeated. With no step, this is the enclosing value itself.
    pub path: Vec<Step>,
    pub shape: Shape<Step>,
}

/// The part of a value that a mapping needs. What is absent reads as zero.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Shape<Step> {
    /// Whether the field is there.
    Presence,
    Scalar(Type),
    /// A string, a number or a boolean, as a string. So `17` and `"17"` are one key.
    Text,
    /// A [`Type::Dynamic`] value, and the names that the mapping looks up inside it.
    Dynamic(Vec<String>),
    List(Box<Shape<Step>>),
    /// The type of the keys, and the shape of the values.
    Map(Type, Box<Shape<Step>>),
    Record(Vec<Read<Step>>),
}

impl Mapping {
    pub fn reads_body(&self) -> bool {
        self.inputs.iter().any(|input| input.source.is_in_body())
    }
}

impl Source {
    pub fn is_in_body(&self) -> bool {
        matches!(
            self,
            Source::Protobuf(_) | Source::Thrift(_) | Source::Document(_)
        )
    }
}
