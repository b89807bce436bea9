//! What a store holds. All of it is encoded by position.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use sessc_ir::Time;
use sessc_ir::session::{Event, Session};

use crate::sessions::EditionId;
use crate::sessions::table::{Attachment, Key, Traces};

#[derive(Debug, Serialize, Deserialize)]
#[allow(
    clippy::large_enum_variant,
    reason = "one at a time is written or read"
)]
pub enum Change<'a> {
    /// How format 1 begins a session. The segment's header has its IR, under the default id.
    Snapshot(Key, Time, Cow<'a, Session>),
    Step(Key, Time, Cow<'a, Event>),
    Attach(Key, Cow<'a, Attachment>),
    Rename(Key, Key),
    Remove(Key),
    /// Fingerprints of keys.
    Evicted(Vec<u64>),
    Ledger(Key, Cow<'a, Attachment>),
    /// An IR as JSON, and the id by which the rest of the segment names it.
    Edition(EditionId, String),
    /// It takes the place of any session with its key.
    Whole(Whole<'a>),
}

/// A session with all that is kept with it: one frame, so that no crash leaves a part.
#[derive(Debug, Serialize, Deserialize)]
pub struct Whole<'a> {
    pub edition: EditionId,
    pub key: Key,
    /// The time of its last activity.
    pub active: Time,
    pub session: Cow<'a, Session>,
    pub attachment: Option<Cow<'a, Attachment>>,
    pub ledger: Option<Cow<'a, Attachment>>,
    #[serde(default)]
    pub traces: Option<Cow<'a, Traces>>,
}
