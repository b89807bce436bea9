//! One role's machine, with the guards, assignments, timers and regions that plugins lower to.
//!
//! A session has one *strand* of control at first, standing at [`Monitor::initial`]. Regions add
//! more: a *run* ([`State::starts`]) has its own copy of the slots that are not shared, and a
//! *branch* ([`State::forks`]) uses those of the strand that forked it. The states of all regions
//! are in one table.

mod validate;

use serde::{Deserialize, Serialize};

use crate::expr::Expr;
use crate::types::{Field, Type};
use crate::value::{Nanos, Value};

macro_rules! index {
    ($($(#[$doc:meta])* $name:ident),*) => {$(
        $(#[$doc])*
        #[derive(
            Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
        )]
        #[serde(transparent)]
        pub struct $name(pub u32);

        impl $name {
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }
    )*};
}

index! {
    /// A position in [`Monitor::roles`].
    RoleId,
    /// A position in [`Monitor::messages`].
    MessageId,
    /// A position in [`Monitor::states`].
    StateId,
    /// A position in [`Monitor::slots`].
    SlotId
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Monitor {
    /// Every role of the protocol.
    pub roles: Vec<String>,
    /// The role that this monitor stands beside.
    pub role: RoleId,
    /// The messages that this role sends or receives, one for each sender, receiver and label.
    pub messages: Vec<Message>,
    pub slots: Vec<Slot>,
    pub states: Vec<State>,
    pub initial: StateId,
    /// First states of the runs that may start at any time, even after the end.
    pub anytime: Vec<StateId>,
    /// Widens both bounds on a peer's message, and limits the wait of one that overtook its own
    /// sender's.
    pub tolerance: Nanos,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Message {
    pub from: RoleId,
    pub to: RoleId,
    pub label: String,
    pub fields: Vec<Field>,
    pub carriage: Carriage,
    #[serde(default)]
    pub on_violation: OnViolation,
    /// Where the message first appears, as `travel.scr:15`.
    pub source: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub skew: Option<Box<Skew>>,
}

/// How the session's expiry bears on one message, where the roles learn of it from copies that are
/// sent at different moments. It applies in each state that has an [`State::expiry`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Skew {
    /// Stands in for the state's, and counts from the copy that passed between the message's ends.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expiry: Option<Bound>,
    /// The session may have expired earlier for the sender, so its silence is no fault.
    pub may_be_earlier: bool,
    /// The session may expire later for the sender, so the message passes after the expiry.
    pub may_be_later: bool,
}

/// What an enforcing proxy does with a message that is at fault.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OnViolation {
    /// Tells the sender, and awaits a corrected message.
    #[default]
    Refuse,
    /// Discards it without telling the sender.
    Drop,
    /// Ends the session, and tells every peer who is to blame.
    Abort,
}

/// What the wire says about a message that bears on its meaning.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Carriage {
    /// No wire binds the message, or it is one of many on a stream.
    #[default]
    Unspecified,
    Request {
        /// Sending it again, unchanged, is a retry.
        idempotent: bool,
        /// It counts as happened unless it fails definitely.
        once: bool,
        opens: Opens,
        /// With no key of its own it starts a session, which its reply gives a key.
        key_in_reply: bool,
    },
    Reply {
        /// The requests that it can answer.
        to: Vec<MessageId>,
    },
}

/// What a request does when no open session has its key.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Opens {
    /// Callers choose keys, so one that was not seen before starts a session.
    #[default]
    NewKey,
    /// As `NewKey`, and the key of an ended session starts a new one too.
    NewOrEndedKey,
    /// The key was born elsewhere, so an unknown one is `unchecked`.
    Never,
}

/// A place where a session keeps a value.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Slot {
    pub name: String,
    /// All runs see one slot. Otherwise each run starts with a copy of its own.
    pub shared: bool,
    pub kind: SlotKind,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum SlotKind {
    Value {
        #[serde(rename = "type")]
        ty: Type,
        /// [`Value::Unknown`] for a payload value that a message has yet to bring.
        initial: Value,
        /// The most items that a list or a map may hold. Required for those.
        limit: Option<u32>,
    },
    /// Starts with the session.
    Clock {
        /// A retry of the request that reset this clock resets it again.
        restarts_on_retry: bool,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct State {
    /// Several edges may carry one message. Each whose guard holds is then a possibility.
    pub edges: Vec<Edge>,
    /// The strand may end here. A run that reaches a final state with nothing more to do is gone.
    #[serde(rename = "final")]
    pub is_final: bool,
    /// First states of the runs that may start while the strand stands here. Taking an edge of
    /// such a state starts a run, and the strand stays where it is.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub starts: Vec<StateId>,
    /// First states of the branches that begin when the strand arrives. It can take an edge, start
    /// a run or end only once all of them may end.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub forks: Vec<StateId>,
    /// Peers' messages that cannot be taken here, yet may be first in their sender's queue.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub waiting: Vec<MessageId>,
    /// Peers' messages that may be further back in their sender's queue.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub overtaking: Vec<MessageId>,
    /// An upper bound. Once it has passed, the session has ended and silence is no fault.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expiry: Option<Bound>,
}

/// Taking an edge checks `bounds` and `guards`, then applies `assignments`, `resets` and `forgets`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Edge {
    pub message: MessageId,
    pub to: StateId,
    /// The message's line, as `travel.scr:15`.
    pub source: String,
    /// Every run that this strand started must be able to end first.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub awaits_runs: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub bounds: Vec<Bound>,
    /// Conjuncts. One that fails to evaluate is false, and one that needs an unknown is skipped.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub guards: Vec<Guard>,
    /// Simultaneous: each reads the slots as they were before the message.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub assignments: Vec<Assignment>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub resets: Vec<SlotId>,
    /// Slots that nothing reads again before it is written.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub forgets: Vec<SlotId>,
}

/// Where a check was written, for the record of its violation.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Clause {
    /// As `travel.scr:15`.
    pub source: String,
    /// As `token == ref`.
    pub text: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Guard {
    pub holds: Expr,
    /// What a violation of this guard is reported as.
    pub kind: ViolationKind,
    pub clause: Clause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ViolationKind {
    Order,
    Refinement,
    Timing,
    Payload,
}

/// `clock COMPARISON limit`, exact as written: the step function adds the tolerance.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Bound {
    pub clock: SlotId,
    pub comparison: Comparison,
    /// A duration. One that reads the message itself is checked, but sets no deadline.
    pub limit: Expr,
    pub clause: Clause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Comparison {
    Below,
    AtMost,
    AtLeast,
    Above,
}

/// `slot = value`, or `slot[key] = value` for a map.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Assignment {
    pub slot: SlotId,
    pub key: Option<Expr>,
    pub value: Expr,
    pub clause: Clause,
}

impl Monitor {
    pub fn state(&self, id: StateId) -> Option<&State> {
        self.states.get(id.index())
    }

    pub fn message(&self, id: MessageId) -> Option<&Message> {
        self.messages.get(id.index())
    }

    pub fn role_name(&self, id: RoleId) -> &str {
        self.roles.get(id.index()).map_or("", String::as_str)
    }

    pub fn role_named(&self, name: &str) -> Option<RoleId> {
        let position = self.roles.iter().position(|role| role == name);
        position.map(|index| RoleId(index as u32))
    }

    pub fn label(&self, id: MessageId) -> &str {
        self.message(id).map_or("", |message| &message.label)
    }
}

impl Edge {
    /// Where each of its bounds and guards was written.
    pub fn clauses(&self) -> impl Iterator<Item = &Clause> {
        let bounds = self.bounds.iter().map(|bound| &bound.clause);
        bounds.chain(self.guards.iter().map(|guard| &guard.clause))
    }

    /// Every expression that taking this edge evaluates.
    pub fn expressions(&self) -> impl Iterator<Item = &Expr> {
        let limits = self.bounds.iter().map(|bound| &bound.limit);
        let guards = self.guards.iter().map(|guard| &guard.holds);
        let assigned = (self.assignments.iter()).flat_map(|a| a.key.iter().chain([&a.value]));
        limits.chain(guards).chain(assigned)
    }
}
