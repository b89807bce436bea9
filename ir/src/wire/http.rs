//! What is particular to an `http` wire.

use serde::{Deserialize, Serialize};

use super::Mapping;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HttpFormat {
    /// Requests are signed over their Host, so it must arrive as it was sent.
    pub signs_host: bool,
    pub refusal_status: u16,
    pub refusal_body: RefusalBody,
}

/// One part of a path template, between slashes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Segment {
    Literal(String),
    /// `*`, `{id}` or `{id}.json`.
    One {
        prefix: String,
        name: Option<String>,
        suffix: String,
    },
    /// `**` or `{key=**}`: all remaining segments, if any.
    Rest(Option<String>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum RefusalBody {
    Text(Mapping),
    Json(Template),
    Xml { root: String, content: Template },
}

/// A document whose leaves are computed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Template {
    Value(Mapping),
    List(Vec<Template>),
    Fields(Vec<(String, Template)>),
}
