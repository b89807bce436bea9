//! How messages look on the wire: which calls carry them, and where their values are.

mod http;
mod lines;
mod mapping;
mod protobuf;
mod thrift;
mod validate;
mod writing;

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

pub use http::{HttpFormat, RefusalBody, Segment, Template};
pub use lines::{LinePattern, LinesFormat, Next, Piece, Switch};
pub use mapping::{Input, Mapping, Read, Shape, Source};
pub use protobuf::{ProtoField, ProtoKind};
pub use thrift::{ThriftField, ThriftFormat, ThriftKind, ThriftMethod};
pub use writing::{DocumentFormat, Write, Writing};

use crate::Ir;
use crate::monitor::{Message, MessageId, RoleId};

/// The part of a `wire` declaration that concerns one role.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Wire {
    pub name: String,
    pub format: Format,
    /// A field that cannot be read is a fault only if a check needs it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub lenient: bool,
    /// A call belongs to the first exchange that it fits.
    pub exchanges: Vec<Exchange>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    Grpc,
    Http(HttpFormat),
    Lines(LinesFormat),
    Thrift(ThriftFormat),
}

/// One kind of request, with the replies that it can get.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Exchange {
    pub callee: RoleId,
    pub endpoint: Endpoint,
    /// The conjuncts of the request's `if`.
    pub conditions: Vec<Mapping>,
    /// Absent where the key is born in the reply.
    pub session: Option<Mapping>,
    pub retry: Option<Mapping>,
    /// Absent where only what the callee sends has a label.
    pub request: Option<Binding>,
    /// A reply is the first of these that it fits.
    pub replies: Vec<Reply>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Endpoint {
    Grpc {
        /// As `/travel.Agent/Search`.
        path: String,
        streams_requests: bool,
        streams_replies: bool,
    },
    Http {
        method: String,
        path: Vec<Segment>,
    },
    Thrift(ThriftMethod),
    /// The opening of a connection, which the server's greeting answers.
    Greeting,
    Command(LinePattern),
    /// The text that follows such a command, by a [`Switch`].
    CommandBody(LinePattern),
}

/// A message, and where each of its fields comes from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Binding {
    pub message: MessageId,
    pub payload: Vec<Mapping>,
    /// Present where a proxy that translates sends the message.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub writing: Option<Writing>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Reply {
    /// With none, any success fits. On `thrift`, a status is the id of a declared exception.
    pub statuses: Vec<RangeInclusive<u16>>,
    /// On `lines`, what the reply's last line looks like.
    pub pattern: Option<LinePattern>,
    pub conditions: Vec<Mapping>,
    /// Present where the key is born in this reply, or each reply on a stream has its own.
    pub session: Option<Mapping>,
    pub meaning: Meaning,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Meaning {
    Message(Binding),
    /// The request had no effect.
    Undo,
}

impl Exchange {
    /// Whether its session key is made from this source.
    pub fn keys_by(&self, source: &Source) -> bool {
        let mut inputs = self.session.iter().flat_map(|key| &key.inputs);
        inputs.any(|input| input.source == *source)
    }

    /// Every mapping that is evaluated on the request.
    pub fn request_mappings(&self) -> impl Iterator<Item = &Mapping> {
        let payload = self.request.iter().flat_map(|binding| &binding.payload);
        (self.conditions.iter())
            .chain(&self.session)
            .chain(&self.retry)
            .chain(payload)
    }
}

impl Reply {
    pub fn binding(&self) -> Option<&Binding> {
        match &self.meaning {
            Meaning::Message(binding) => Some(binding),
            Meaning::Undo => None,
        }
    }

    pub fn mappings(&self) -> impl Iterator<Item = &Mapping> {
        let payload = self.binding().into_iter().flat_map(|b| &b.payload);
        self.conditions.iter().chain(&self.session).chain(payload)
    }
}

impl Ir {
    /// The roles that receive the calls which this proxy checks, in the protocol's order.
    pub fn callees(&self) -> Vec<RoleId> {
        let spoken = self.component.iter().flat_map(|component| &component.wires);
        let exchanges = self
            .wires
            .iter()
            .chain(spoken)
            .flat_map(|wire| &wire.exchanges);
        let mut callees: Vec<RoleId> = exchanges.map(|exchange| exchange.callee).collect();
        callees.sort_unstable();
        callees.dedup();
        callees
    }

    /// The roles with which this one exchanges messages that no wire binds, and so over the
    /// session wire.
    pub fn unlinked_peers(&self) -> Vec<RoleId> {
        let exchanges = self.wires.iter().flat_map(|wire| &wire.exchanges);
        let bindings = exchanges.flat_map(|exchange| {
            let replies = exchange.replies.iter().filter_map(Reply::binding);
            exchange.request.iter().chain(replies)
        });
        let bound = bindings.filter_map(|binding| self.monitor.message(binding.message));
        let peer = |message: &Message| match message.from == self.monitor.role {
            true => message.to,
            false => message.from,
        };
        let linked: BTreeSet<_> = bound.map(peer).collect();
        let all: BTreeSet<_> = self.monitor.messages.iter().map(peer).collect();
        all.difference(&linked).copied().collect()
    }
}
