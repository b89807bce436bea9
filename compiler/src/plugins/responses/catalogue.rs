//! The messages of one global protocol, or of local ones together, under one numbering.

use std::collections::HashMap;
use std::sync::Arc;

use sessc_ir::monitor::RoleId;
use sessc_ir::types::Field;

use crate::graph::{EdgeId, Graph};
use crate::source::Span;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MessageId(usize);

/// The two events of a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Side {
    Sent,
    Received,
}

pub struct Message {
    pub from: String,
    pub to: String,
    pub label: String,
    pub span: Span,
    /// The different payloads that are written for it, by side.
    payloads: [Vec<Arc<[Field]>>; 2],
}

#[derive(Default)]
pub struct Catalogue {
    messages: Vec<Message>,
    numbers: HashMap<[String; 3], MessageId>,
    pub roles: Vec<String>,
    /// The roles that have a local protocol. There are none in a global one.
    pub defined: Vec<String>,
}

fn key(graph: &Graph, edge: EdgeId) -> [String; 3] {
    let letter = graph.letter(edge);
    let [from, to] = [letter.from, letter.to].map(|role| graph.role_name(role).to_owned());
    [from, to, letter.label.clone()]
}

/// The fields that every one of `payloads` has. One is secret if it is in any.
pub fn common_fields<'a>(payloads: impl IntoIterator<Item = &'a [Field]>) -> Vec<Field> {
    let mut payloads = payloads.into_iter();
    let mut common = payloads.next().unwrap_or_default().to_vec();
    for payload in payloads {
        common.retain_mut(|own| {
            let same = (payload.iter()).find(|other| other.name == own.name && other.ty == own.ty);
            own.secret |= same.is_some_and(|other| other.secret);
            same.is_some()
        });
    }
    common
}

impl Catalogue {
    /// Adds a global protocol, or the local one of the role `at`.
    pub fn add(&mut self, graph: &Graph, at: Option<RoleId>) {
        self.roles
            .extend(graph.roles.iter().map(|role| role.text.clone()));
        self.defined
            .extend(at.map(|role| graph.role_name(role).to_owned()));
        for edge in graph.edge_ids() {
            let id = *self
                .numbers
                .entry(key(graph, edge))
                .or_insert_with_key(|key| {
                    let [from, to, label] = key.clone();
                    self.messages.push(Message {
                        from,
                        to,
                        label,
                        span: graph[edge].span,
                        payloads: Default::default(),
                    });
                    MessageId(self.messages.len() - 1)
                });
            let is_received = at == Some(graph.letter(edge).to);
            let payloads = &mut self.messages[id.0].payloads[usize::from(is_received)];
            if !payloads.contains(&graph[edge].fields) {
                payloads.push(graph[edge].fields.clone());
            }
        }
    }

    pub fn is_global(&self) -> bool {
        self.defined.is_empty()
    }

    pub fn is_open(&self, role: &str) -> bool {
        !self.is_global() && self.defined.iter().all(|defined| defined != role)
    }

    pub fn all(&self) -> impl Iterator<Item = (MessageId, &Message)> {
        (0..).map(MessageId).zip(&self.messages)
    }

    /// The message of each edge of a graph that was added.
    pub fn of_edges(&self, graph: &Graph) -> Vec<MessageId> {
        let each = graph.edge_ids();
        each.map(|edge| self.numbers[&key(graph, edge)]).collect()
    }
}

impl std::ops::Index<MessageId> for Catalogue {
    type Output = Message;

    fn index(&self, id: MessageId) -> &Message {
        &self.messages[id.0]
    }
}

impl Message {
    /// The fields that it always has, by the names of one end, or of the other if that one is open.
    pub fn fields(&self, side: Side) -> Vec<Field> {
        let [sent, received] = &self.payloads;
        let is_received = sent.is_empty() || side == Side::Received && !received.is_empty();
        let payloads = if is_received { received } else { sent };
        common_fields(payloads.iter().map(|fields| &**fields))
    }

    /// What the sender calls the field that the receiver calls `name`, if that is always the same.
    pub fn sent_as<'a>(&'a self, name: &'a str) -> Option<&'a str> {
        let [sent, received] = &self.payloads;
        let pairs = sent
            .iter()
            .flat_map(|s| received.iter().map(move |r| (s, r)));
        let mut names = pairs.map(|(sent, received)| {
            let position = received.iter().position(|field| field.name == name)?;
            let source = crate::verify::payload_sources(received, sent)?[position];
            Some(sent[source].name.as_str())
        });
        let first = names.next().unwrap_or(Some(name))?;
        names.all(|other| other == Some(first)).then_some(first)
    }

    pub fn describe(&self) -> String {
        format!("`{}` from {} to {}", self.label, self.from, self.to)
    }
}
