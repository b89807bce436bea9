//! What is particular to a `thrift` wire.

use serde::{Deserialize, Serialize};

use crate::value::Value;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ThriftFormat {
    /// The compact protocol, and not the binary one.
    pub compact: bool,
    /// Each message has its length before it.
    pub framed: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ThriftMethod {
    /// The name that a multiplexing server knows the service by.
    pub service: Option<String>,
    pub name: String,
    pub oneway: bool,
    /// Absent for `void`.
    pub returns: Option<ThriftKind>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ThriftField {
    pub name: String,
    pub id: i16,
    pub kind: ThriftKind,
    /// Declared `optional`, or a member of a union, so it is left out rather than sent as zero.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub optional: bool,
    /// Declared `required`, so its receiver cannot parse a message without it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub required: bool,
    /// What it reads as when absent, if not zero. An enum's is its number, and a struct's is a
    /// map from the ids of its fields.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub default: Option<Value>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ThriftKind {
    Bool,
    I8,
    I16,
    I32,
    I64,
    Double,
    String,
    Binary,
    Uuid,
    Enum(Vec<(i32, String)>),
    /// An exception too.
    Struct,
    Union,
    List(Box<ThriftKind>),
    Set(Box<ThriftKind>),
    Map(Box<ThriftKind>, Box<ThriftKind>),
}
