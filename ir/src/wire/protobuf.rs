//! As much of a protobuf descriptor as it takes to read or write one field.

use serde::{Deserialize, Serialize};

use crate::value::Value;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ProtoField {
    pub name: String,
    pub number: u32,
    pub kind: ProtoKind,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub repeated: bool,
    /// A zero that was sent differs from an absent field.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub tracks_presence: bool,
    /// As in proto2, where a message without it cannot be parsed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub required: bool,
    /// The other members of its `oneof`. Each clears this field.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rivals: Vec<(u32, ProtoKind)>,
    /// What it reads as when absent, if not zero. An enum's is its number.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub default: Option<Value>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum ProtoKind {
    Bool,
    Int32,
    Int64,
    Uint32,
    Uint64,
    Sint32,
    Sint64,
    Fixed32,
    Fixed64,
    Sfixed32,
    Sfixed64,
    Float,
    Double,
    String,
    Bytes,
    Enum {
        values: Vec<(i32, String)>,
        /// As in proto2, where a number that has no name leaves the field as it was.
        closed: bool,
    },
    Message,
    Group,
    Duration,
    Timestamp,
    /// One of `google.protobuf.Int64Value` and its kin.
    Wrapper(Box<ProtoKind>),
    /// An entry of a map: its key and its value.
    Entry(Box<[ProtoField; 2]>),
}
