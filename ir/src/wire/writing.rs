//! A binding in reverse: how a proxy that translates makes a request or a reply from a payload.

use serde::{Deserialize, Serialize};

use super::{Input, LinePattern};
use crate::expr::Expr;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Writing {
    /// In order. A later one replaces what an earlier one put in the same place.
    pub writes: Vec<Write>,
    /// On `lines`, the pattern in the letter case that it was written in.
    pub pattern: Option<LinePattern>,
    pub document: DocumentFormat,
    /// The message has a place of its own for the session key.
    pub names_session: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Write {
    pub place: Input,
    /// Its inputs are the payload's fields, then the session key, then the retry key.
    pub value: Expr,
}

/// How the body of an HTTP message is written.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DocumentFormat {
    #[default]
    Json,
    Form,
    /// With the name of the root element.
    Xml(String),
}
