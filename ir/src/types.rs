//! The types of payloads and variables.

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
}

impl Type {
    fn holds_secret(&self) -> bool {
        match self {
            Type::List(item) | Type::Map(_, item) => item.holds_secret(),
            Type::Record(record) => record.fields.iter().any(Field::holds_secret),
            _ => false,
        }
    }
}
