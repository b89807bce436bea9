//! The types of payloads and variables.

use std::borrow::Cow;
use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Type {
    Bool,
    Int,
    Uint,
    Double,
    String,
    Bytes,
    Duration,
    Timestamp,
    List(Box<Type>),
    Map(Box<Type>, Box<Type>),
    Record(RecordType),
    /// A type that sessc knows only by name. Any value fits it, and no guard can look inside.
    Opaque(String),
    /// Part of a JSON, XML or form document, which a wire mapping converts where it needs a type.
    Dynamic,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RecordType {
    pub name: String,
    pub fields: Vec<Field>,
}

/// A named part of a payload or of a record.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Field {
    pub name: String,
    #[serde(rename = "type")]
    pub ty: Type,
    pub secret: bool,
}

impl Field {
    /// Whether this field or any part of it is secret.
    pub fn holds_secret(&self) -> bool {
        self.secret || self.ty.holds_secret()
    }

    /// The lowerCamelCase spelling that proto3 JSON accepts beside the declared name.
    pub fn json_name(&self) -> Cow<'_, str> {
        let Some((first, rest)) = self.name.split_once('_') else {
            return Cow::Borrowed(&self.name);
        };
        let mut name = first.to_owned();
        for word in rest.split('_') {
            let mut letters = word.chars();
            name.extend(letters.next().map(|letter| letter.to_ascii_uppercase()));
            name.extend(letters);
        }
        Cow::Owned(name)
    }
}

impl Type {
    /// Whether any record field inside this type is secret.
    pub fn holds_secret(&self) -> bool {
        match self {
            Type::List(item) | Type::Map(_, item) => item.holds_secret(),
            Type::Record(record) => record.fields.iter().any(Field::holds_secret),
            _ => false,
        }
    }
}

/// As a protocol spells it.
impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Type::Bool => "bool",
            Type::Int => "int",
            Type::Uint => "uint",
            Type::Double => "double",
            Type::String => "string",
            Type::Bytes => "bytes",
            Type::Duration => "duration",
            Type::Timestamp => "timestamp",
            Type::List(item) => return write!(f, "list<{item}>"),
            Type::Map(key, item) => return write!(f, "map<{key}, {item}>"),
            Type::Record(RecordType { name, .. }) | Type::Opaque(name) => name,
            Type::Dynamic => "dyn",
        })
    }
}
