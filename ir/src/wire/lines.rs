//! What is particular to a `lines` wire.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use super::Mapping;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LinesFormat {
    /// The server speaks first.
    pub greets: bool,
    /// Holds of a reply's line that more lines follow.
    pub continued: Option<Mapping>,
    /// The error line.
    pub refusal: Mapping,
    /// The error line that tells the client to try again later.
    pub busy: Mapping,
    /// What a proxy that translates says for a success with no label, if not the default.
    pub acknowledgement: Option<String>,
    pub switches: Vec<Switch>,
    /// Commands that something other than lines follows, with no wait for their reply.
    pub last_readable: Vec<LinePattern>,
}

/// What a line starts with. Case does not matter, and neither do extra blanks.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct LinePattern(pub Vec<Piece>);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Piece {
    /// A run of letters and digits, or one other character.
    Literal(String),
    Blank,
    Capture(String),
}

/// A command after which the connection carries something other than commands and replies.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Switch {
    pub command: LinePattern,
    /// The replies that bring it about. With none, any success does.
    pub statuses: Vec<RangeInclusive<u16>>,
    pub next: Next,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Next {
    /// The client sends one line, which the server answers.
    BodyLine,
    /// The client sends lines up to this one, and the server answers them once.
    BodyUntil(String),
    /// The reply goes on up to this line.
    ReplyUntil(String),
    /// The rest of the connection cannot be read.
    Unchecked,
}
