//! Local protocols as machines that share their numbering of roles, queues and messages.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;

use sessc_ir::types::Field;

use super::UNDECIDED;
use crate::diagnostic::Diagnostic;
use crate::graph::Graph;
use crate::local::LocalProtocol;
use crate::source::Span;

pub struct System {
    pub span: Span,
    pub roles: Vec<Role>,
    /// Sender and receiver, for each pair of defined roles that talk.
    pub queues: Vec<(usize, usize)>,
    pub messages: Vec<Message>,
    /// A clause that could stop a message, which the search lets pass.
    pub unmodelled: Option<Span>,
}

pub struct Role {
    pub name: String,
    /// None at all for an open role. The first is the initial one.
    pub states: Vec<State>,
}

#[derive(Default)]
pub struct State {
    /// All sends, or all receives.
    pub edges: Vec<Edge>,
    pub is_final: bool,
}

pub struct Edge {
    pub is_send: bool,
    pub peer: usize,
    /// None if the peer is open, so that the edge can always be taken.
    pub queue: Option<usize>,
    pub message: u32,
    pub to: u32,
    pub span: Span,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Message {
    pub label: String,
    pub fields: Arc<[Field]>,
}

struct Numbering<T> {
    items: Vec<T>,
    numbers: HashMap<T, usize>,
}

impl<T: Clone + Eq + Hash> Numbering<T> {
    fn new() -> Self {
        Numbering {
            items: Vec::new(),
            numbers: HashMap::new(),
        }
    }

    fn number(&mut self, item: T) -> usize {
        *self.numbers.entry(item).or_insert_with_key(|item| {
            self.items.push(item.clone());
            self.items.len() - 1
        })
    }
}

impl Role {
    /// For each state, whether the role can come from there to read the queue, whatever others do.
    pub fn can_turn_to(&self, queue: usize) -> Vec<bool> {
        let mut sources = vec![Vec::new(); self.states.len()];
        let mut pending = Vec::new();
        for (id, state) in self.states.iter().enumerate() {
            for edge in &state.edges {
                sources[edge.to as usize].push(id);
                pending.extend((edge.queue == Some(queue)).then_some(id));
            }
        }
        let mut can = vec![false; self.states.len()];
        while let Some(id) = pending.pop() {
            if !std::mem::replace(&mut can[id], true) {
                pending.append(&mut sources[id]);
            }
        }
        can
    }
}

impl State {
    pub fn waits(&self) -> bool {
        self.edges.first().is_some_and(|edge| !edge.is_send)
    }

    pub fn is_directed(&self) -> bool {
        self.edges.windows(2).all(|two| two[0].peer == two[1].peer)
    }
}

/// The receiver finds each of its fields, by name or else by position.
pub fn payload_fits(received: &[Field], sent: &[Field]) -> bool {
    let is_sent = |own: &Field| sent.iter().any(|f| f.name == own.name && f.ty == own.ty);
    received.iter().all(is_sent) || (received.iter().map(|f| &f.ty)).eq(sent.iter().map(|f| &f.ty))
}

impl Message {
    fn fits(&self, sent: &Message) -> bool {
        self.label == sent.label && payload_fits(&self.fields, &sent.fields)
    }
}

impl System {
    pub fn new(locals: &[&LocalProtocol]) -> Result<System, Vec<Diagnostic>> {
        let mut names = Numbering::new();
        for local in locals {
            names.number(local.graph.role_name(local.role));
            if let Some(region) = local.graph.regions.get(1) {
                let message = "overlapping blocks cannot be verified";
                return Err(vec![Diagnostic::new(UNDECIDED, region.span, message)]);
            }
        }
        let (mut queues, mut messages) = (Numbering::new(), Numbering::new());
        let mut machines = Vec::new();
        for (role, local) in locals.iter().enumerate() {
            let LocalProtocol { graph, machine, .. } = local;
            // The initial state changes places with the first.
            let place = |id: u32| match id {
                0 => machine.initial.0,
                id if id == machine.initial.0 => 0,
                id => id,
            };
            let mut states = Vec::new();
            for state in machine
                .state_ids()
                .map(|id| &machine.states[place(id.0) as usize])
            {
                let edges = state.transitions.iter().map(|transition| {
                    let (letter, written) =
                        (&graph[transition.letter], &graph[transition.edges[0]]);
                    let is_send = letter.from == local.role;
                    let peer = names.number(graph.role_name(if is_send {
                        letter.to
                    } else {
                        letter.from
                    }));
                    let ends = if is_send { (role, peer) } else { (peer, role) };
                    let message = Message {
                        label: letter.label.clone(),
                        fields: written.fields.clone(),
                    };
                    Edge {
                        is_send,
                        peer,
                        queue: (peer < locals.len()).then(|| queues.number(ends)),
                        message: messages.number(message) as u32,
                        to: place(transition.to.0),
                        span: written.span,
                    }
                });
                states.push(State {
                    edges: edges.collect(),
                    is_final: state.is_final,
                });
            }
            machines.push(states);
        }
        machines.resize_with(names.items.len(), Vec::new);
        let roles = names.items.into_iter().zip(machines);
        Ok(System {
            span: locals[0].name.span,
            roles: roles
                .map(|(name, states)| Role {
                    name: name.into(),
                    states,
                })
                .collect(),
            queues: queues.items,
            messages: messages.items,
            unmodelled: locals.iter().find_map(|local| first_clause(&local.graph)),
        })
    }

    /// The defined roles are numbered below this.
    pub fn defined(&self) -> usize {
        self.roles.partition_point(|role| !role.states.is_empty())
    }

    pub fn open_roles(&self) -> Vec<String> {
        let open = self.roles[self.defined()..].iter();
        open.map(|role| role.name.clone()).collect()
    }

    /// Whether each state talks to one peer.
    pub fn is_directed(&self) -> bool {
        let mut states = self.roles.iter().flat_map(|role| &role.states);
        states.all(State::is_directed)
    }

    pub fn accepts(&self, receive: &Edge, sent: u32) -> bool {
        let message = |id: u32| &self.messages[id as usize];
        receive.message == sent || message(receive.message).fits(message(sent))
    }
}

fn first_clause(graph: &Graph) -> Option<Span> {
    let constrained = graph.edges.iter().find(|edge| {
        let mut fields = edge.syntax.signature.fields.iter().flatten();
        !edge.clauses().is_empty() || fields.any(|field| field.refinement.is_some())
    });
    constrained.map(|edge| edge.span)
}
