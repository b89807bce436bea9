//! One role's monitor, in the words of the session wire.

use std::collections::{HashMap, HashSet};

use sessc_ir::Ir;
use sessc_ir::monitor::{Carriage, MessageId, Monitor, RoleId, ViolationKind};
use sessc_ir::session::{self, Arrival};
use sessc_ir::types::{Field, RecordType, Type};
use sessc_ir::value::Value;
use sessc_proxy_runtime::session_wire::payload;

use crate::{Error, Kind, Violation};

/// A role's IR, with its messages found by name.
pub struct Role {
    pub(crate) ir: Ir,
    ids: HashMap<(String, String, String), MessageId>,
    /// Each message's, with opaque values kept.
    fields: Vec<Vec<Field>>,
}

impl Role {
    pub fn new(ir: &str) -> Result<Role, Error> {
        let ir = Ir::from_json(ir).map_err(Error::failed)?;
        let (monitor, mut ids, mut fields) = (&ir.monitor, HashMap::new(), Vec::new());
        for (id, message) in (0..).map(MessageId).zip(&monitor.messages) {
            let name = |role| monitor.role_name(role).to_owned();
            ids.insert(
                (name(message.from), name(message.to), message.label.clone()),
                id,
            );
            fields.push(keeping_opaque(&message.fields));
        }
        Ok(Role { ir, ids, fields })
    }

    /// On the session wire every message stands alone, and has a receipt of its own. What a
    /// protocol's other wires say of requests and replies does not hold there.
    pub(crate) fn on_session_wire(mut self) -> Role {
        for message in &mut self.ir.monitor.messages {
            message.carriage = Carriage::Unspecified;
        }
        self
    }

    pub fn monitor(&self) -> &Monitor {
        &self.ir.monitor
    }

    pub fn name(&self) -> &str {
        self.monitor().role_name(self.monitor().role)
    }

    /// The roles that this one exchanges messages with.
    pub(crate) fn peers(&self) -> Vec<String> {
        let monitor = self.monitor();
        let is_peer = |role: &RoleId| {
            let mut messages = monitor.messages.iter();
            *role != monitor.role && messages.any(|it| it.from == *role || it.to == *role)
        };
        let peers = (0..monitor.roles.len() as u32).map(RoleId).filter(is_peer);
        peers.map(|role| monitor.role_name(role).into()).collect()
    }

    /// The role at the far end of a message.
    pub(crate) fn peer_of(&self, id: MessageId) -> &str {
        let monitor = self.monitor();
        monitor.message(id).map_or("", |it| {
            monitor.role_name(if it.from == monitor.role {
                it.to
            } else {
                it.from
            })
        })
    }

    /// Whether the message may start a run at any time.
    pub(crate) fn is_anytime(&self, id: MessageId) -> bool {
        let monitor = self.monitor();
        let firsts = monitor.anytime.iter().filter_map(|it| monitor.state(*it));
        firsts.flat_map(|it| &it.edges).any(|it| it.message == id)
    }

    pub fn find(&self, from: &str, to: &str, label: &str) -> Option<MessageId> {
        (self.ids.get(&(from.into(), to.into(), label.into()))).copied()
    }

    fn fields(&self, id: MessageId) -> &[Field] {
        self.fields.get(id.index()).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn write(&self, id: MessageId, record: &Value) -> String {
        let values = match record {
            Value::Record(values) => &values[..],
            _ => &[],
        };
        payload::write(values, self.fields(id))
    }

    /// A message whose payload is this JSON.
    pub fn read(&self, message: MessageId, text: &str) -> Arrival {
        let (payload, fault) = match payload::read(text, self.fields(message)) {
            Ok(values) => (values, None),
            Err(fault) => (Vec::new(), Some(fault)),
        };
        Arrival {
            message,
            payload,
            fault,
            ..Arrival::default()
        }
    }

    pub fn violation(&self, found: &session::Violation) -> Violation {
        Violation {
            kind: match found.kind {
                ViolationKind::Order => Kind::Order,
                ViolationKind::Refinement => Kind::Refinement,
                ViolationKind::Timing => Kind::Timing,
                ViolationKind::Payload => Kind::Payload,
            },
            blame: self.monitor().role_name(found.blame).into(),
            label: self.monitor().label(found.message).into(),
            expected: self.labels(&found.expected),
            source: found.source.clone(),
            reason: found.reason.clone(),
        }
    }

    /// The violation of a message that the protocol does not have at all.
    pub fn stranger(&self, from: &str, to: &str, label: &str, expected: &[MessageId]) -> Violation {
        let monitor = self.monitor();
        let instead = expected.first().and_then(|id| monitor.message(*id));
        let instead = instead.or(monitor.messages.last());
        // A refusal is kept, and a peer's label can be of any length.
        let label: String = label.chars().take(1024).collect();
        Violation {
            kind: Kind::Order,
            blame: from.into(),
            expected: self.labels(expected),
            source: instead.map(|it| it.source.clone()).unwrap_or_default(),
            reason: format!("`{label}` from {from} to {to} is no message of the protocol"),
            label,
        }
    }

    fn labels(&self, messages: &[MessageId]) -> Vec<String> {
        let mut seen = HashSet::new();
        let labels = messages.iter().map(|id| self.monitor().label(*id));
        (labels.filter(|label| seen.insert(*label)).map(Into::into)).collect()
    }
}

/// The same fields, with each opaque type as a document, so that the program gets its value.
fn keeping_opaque(fields: &[Field]) -> Vec<Field> {
    fn keeping(ty: &Type) -> Type {
        match ty {
            Type::Opaque(_) => Type::Dynamic,
            Type::List(item) => Type::List(keeping(item).into()),
            Type::Map(key, item) => Type::Map(key.clone(), keeping(item).into()),
            Type::Record(record) => Type::Record(RecordType {
                name: record.name.clone(),
                fields: keeping_opaque(&record.fields),
            }),
            plain => plain.clone(),
        }
    }
    let field = |field: &Field| Field {
        ty: keeping(&field.ty),
        ..field.clone()
    };
    fields.iter().map(field).collect()
}
