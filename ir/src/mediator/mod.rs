//! What stands between a program and its role where the two differ, and what it means.
//!
//! A mediator has two sides. On the network it follows the role exactly, and to the component it
//! presents the component's own order. Each side numbers its own messages.

mod state;
mod validate;

use serde::{Deserialize, Serialize};

pub use self::state::{Action, Input, MAX_UNREAD, MediatorState, Rejection};
use crate::Ir;
use crate::expr::Expr;
use crate::monitor::{Message, MessageId, Monitor, State, StateId};
use crate::wire::Wire;

/// A program for which the proxy translates.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Component {
    pub name: String,
    /// The messages as the component sends and receives them.
    pub messages: Vec<Message>,
    /// What it speaks, over those messages.
    pub wires: Vec<Wire>,
    pub mediator: Mediator,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Side {
    /// Its messages are [`Component::messages`].
    Component,
    /// Its messages are [`Monitor::messages`].
    Network,
}

/// One of something for each side.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Sides<T> {
    pub component: T,
    pub network: T,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Mediator {
    pub translations: Vec<Translation>,
    /// The fields whose last values are kept. [`Expr::Slot`] is a position here.
    pub kept: Vec<Kept>,
    pub responses: Vec<Response>,
    /// With none, each message goes on as it comes, and only the monitor checks the order.
    pub plan: Option<Plan>,
}

/// One way to make a message for a side.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Translation {
    pub to: Side,
    pub message: MessageId,
    /// The other side's message, whose fields are [`Expr::Input`]. With none, this is an insert.
    pub source: Option<MessageId>,
    /// One for each field of `message`.
    pub payload: Vec<Computed>,
    /// It holds where there is no plan. A plan says this at each send.
    pub acknowledgement: Acknowledgement,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Computed {
    /// As `item.count`, to name it in a violation.
    pub name: String,
    pub value: Expr,
}

/// How the call that brought a message ends, if no labelled reply ends it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Acknowledgement {
    /// There is no call, or a labelled reply or the plan ends it.
    None,
    /// It is acknowledged once the other side has taken the message.
    OnceTaken,
    /// It is acknowledged if the other side acknowledges the message.
    Relayed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Kept {
    pub from: Side,
    pub message: MessageId,
    pub field: u32,
}

/// What the proxy says when it acknowledges a call.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Response {
    pub to: Side,
    pub message: MessageId,
    pub status: Option<u16>,
    /// An HTTP body, or what follows the status on a line.
    pub text: String,
}

/// What to do with each message, on every run. It starts at its first stage.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Plan {
    /// The order that each side keeps. Each starts at its first state.
    pub orders: Sides<Vec<Turn>>,
    /// The most messages that it holds for one peer in one direction.
    pub capacity: u32,
    pub stages: Vec<Stage>,
}

/// A state of one side. At most one of its lists has entries.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Turn {
    /// What the side may send to the mediator.
    pub says: Vec<(MessageId, StateId)>,
    /// What the mediator may send to the side.
    pub hears: Vec<(MessageId, StateId)>,
}

/// `next` is a position in [`Plan::stages`].
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Stage {
    /// Takes one of these messages into its buffer.
    Wait { reads: Vec<Read>, may_end: bool },
    /// Sends by a translation, which takes the oldest message of its source from the buffer.
    Send {
        translation: u32,
        acknowledgement: Acknowledgement,
        next: StateId,
    },
    /// Takes the oldest such message from the buffer, and sends it nowhere.
    Drop {
        from: Side,
        message: MessageId,
        next: StateId,
    },
    /// Acknowledges a call.
    Answer {
        to: Side,
        message: MessageId,
        next: StateId,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Read {
    pub from: Side,
    pub message: MessageId,
    pub next: StateId,
}

impl Side {
    pub const BOTH: [Side; 2] = [Side::Component, Side::Network];

    pub fn other(self) -> Side {
        match self {
            Side::Component => Side::Network,
            Side::Network => Side::Component,
        }
    }
}

impl<T> Sides<T> {
    pub fn from_fn(mut make: impl FnMut(Side) -> T) -> Self {
        Sides {
            component: make(Side::Component),
            network: make(Side::Network),
        }
    }
}

impl<T> std::ops::Index<Side> for Sides<T> {
    type Output = T;

    fn index(&self, side: Side) -> &T {
        match side {
            Side::Component => &self.component,
            Side::Network => &self.network,
        }
    }
}

impl<T> std::ops::IndexMut<Side> for Sides<T> {
    fn index_mut(&mut self, side: Side) -> &mut T {
        match side {
            Side::Component => &mut self.component,
            Side::Network => &mut self.network,
        }
    }
}

impl Mediator {
    /// With none, an acknowledgement is the wire's empty success.
    pub fn response(&self, to: Side, message: MessageId) -> Option<&Response> {
        (self.responses.iter()).find(|response| (response.to, response.message) == (to, message))
    }

    /// The translation that passes this message on.
    pub fn relay(&self, from: Side, message: MessageId) -> Option<&Translation> {
        (self.translations.iter()).find(|it| (it.to.other(), it.source) == (from, Some(message)))
    }
}

impl Stage {
    pub fn successors(&self) -> Vec<StateId> {
        match self {
            Stage::Wait { reads, .. } => reads.iter().map(|read| read.next).collect(),
            Stage::Send { next, .. } | Stage::Drop { next, .. } | Stage::Answer { next, .. } => {
                vec![*next]
            }
        }
    }
}

impl Ir {
    /// The component's messages and wires in place of the network's, for reading and writing its
    /// calls. The monitor of the result allows nothing.
    pub fn component_side(&self) -> Option<Ir> {
        let component = self.component.as_ref()?;
        Some(Ir {
            format: self.format,
            protocol: self.protocol.clone(),
            monitor: Monitor {
                roles: self.monitor.roles.clone(),
                role: self.monitor.role,
                messages: component.messages.clone(),
                states: vec![State::default()],
                ..Monitor::default()
            },
            wires: component.wires.clone(),
            component: None,
            outline: Default::default(),
        })
    }
}
