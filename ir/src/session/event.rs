//! What can happen to a session.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Violation;
use crate::Time;
use crate::monitor::{MessageId, RoleId};
use crate::value::Value;

/// Pairs a request with its reply or its failure. Unique among a session's open calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct CallId(pub u64);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Event {
    Message(Arrival),
    /// The call ended without a reply that a label names.
    Ended(CallId, Ending),
    /// The session is over because of this violation, seen here or by a peer.
    Aborted(Box<Violation>),
    /// Only time has passed.
    Tick,
    /// Nothing could reach the session from `down_since` until now.
    Restarted {
        down_since: Time,
    },
    /// Messages may not have reached the session between these moments, and nobody will learn how
    /// the calls in `lost` ended. Its other calls go on.
    Interrupted {
        from: Time,
        to: Time,
        lost: Vec<CallId>,
    },
    /// The role is played by this owner, unless it has one.
    Claimed(RoleId, Owner),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Arrival {
    pub message: MessageId,
    /// One value for each of the message's fields.
    pub payload: Vec<Value>,
    /// The message answers this call if it is open, and opens it otherwise.
    pub call: Option<CallId>,
    /// Present on a request that may be a retry, or be retried.
    pub identity: Option<Identity>,
    pub fault: Option<Fault>,
    /// All of the sender's messages come in order, so this one cannot have overtaken another.
    pub ordered: bool,
    pub mode: Mode,
    /// The number of the run that the message starts or belongs to. With 0, any run may take it.
    pub run: u64,
    /// Who sent it, if they proved that. Unless it is refused, they own their role from then on.
    #[serde(default)]
    pub sender: Option<Owner>,
    /// Nothing can undo it once it has gone on, so its call ends with it, unless it is held.
    #[serde(default)]
    pub one_way: bool,
}

/// The proven name of a program that plays a role in a session.
pub type Owner = Arc<str>;

/// Digests by which a repeated request is recognised, so that its values need not be kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pub payload: u64,
    pub retry_key: Option<u64>,
}

/// Why a payload could not be read. The text names fields and never quotes a value.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Fault {
    /// A value is missing or has the wrong type.
    Invalid(String),
    /// The body cannot be parsed, or is past a limit.
    Unreadable(String),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    /// A message at fault is refused.
    #[default]
    Enforce,
    /// Every message goes on at once.
    Observe,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    Acknowledged,
    Failed(Failure),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Failure {
    /// The request had no effect.
    Definite,
    /// The request may or may not have had its effect.
    Indefinite,
}
