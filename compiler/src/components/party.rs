//! One side of a mediator: the component as it is, or its role as the network expects it.

use std::collections::{HashMap, HashSet};

use sessc_ir::mediator::{Side, Sides};
use sessc_ir::monitor::{Carriage, Edge, Message, MessageId, Monitor, RoleId, State, StateId};
use sessc_ir::wire::{Endpoint, Format, Wire};

use crate::diagnostic::Diagnostic;
use crate::graph::{Graph, LetterId};
use crate::project::Machine;
use crate::source::Span;
use crate::syntax::tree::Name;
use crate::wires::syntax::Selector;

#[derive(Clone, Debug)]
pub(super) struct Party {
    pub messages: Vec<Message>,
    /// Where each message is first written.
    pub spans: Vec<Span>,
    /// Whether the side sends each message to the mediator, and does not receive it.
    pub is_said: Vec<bool>,
    pub wires: Vec<Wire>,
    /// Why a proxy could not write on those wires.
    pub unwritable: Vec<Diagnostic>,
    /// Its letters are positions in `messages`, and it starts at its first state.
    pub machine: Machine,
}

/// A message of one side.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Sided(pub Side, pub MessageId);

/// Both sides, with the names that diagnostics need.
pub(super) struct Parties<'a> {
    pub sides: Sides<Party>,
    pub component: &'a Name,
    pub roles: &'a [Name],
    pub role: RoleId,
    by_label: HashMap<String, Vec<Sided>>,
}

/// What the sender of a message waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Awaits {
    Nothing,
    Acknowledgement,
    /// A labelled reply, at the point that its own order says.
    Reply,
    Either,
}

impl Party {
    /// `messages` are those of the letters of `graph` that involve `own`, in their order.
    pub fn new(
        side: Side,
        graph: &Graph,
        own: RoleId,
        machine: &Machine,
        messages: Vec<Message>,
    ) -> Self {
        let letters: Vec<LetterId> = (graph.letter_ids())
            .filter(|letter| graph[*letter].involves(own))
            .collect();
        let mut spans = vec![None; letters.len()];
        for edge in &graph.edges {
            if let Ok(index) = letters.binary_search(&edge.letter) {
                spans[index] = Some(spans[index].map_or(edge.span, |first| edge.span.min(first)));
            }
        }
        let mut machine = machine.minimised(|_| (), |_, _| ()).0;
        for state in &mut machine.states {
            state.is_final |= state.transitions.is_empty();
            for next in &mut state.transitions {
                next.letter = LetterId(letters.partition_point(|it| *it < next.letter) as u32);
            }
        }
        let is_said = |letter: &LetterId| (graph[*letter].from == own) == (side == Side::Component);
        Party {
            messages,
            spans: spans.into_iter().map(Option::unwrap_or_default).collect(),
            is_said: letters.iter().map(is_said).collect(),
            wires: Vec::new(),
            unwritable: Vec::new(),
            machine,
        }
    }

    /// Its messages and their order, with no roles filled in.
    pub fn monitor(&self) -> Monitor {
        let edge = |(message, to): (MessageId, StateId)| Edge {
            message,
            to,
            source: self.messages[message.index()].source.clone(),
            ..Edge::default()
        };
        let states = self.machine.state_ids().map(|id| State {
            edges: self.moves(id).map(edge).collect(),
            is_final: self.is_final(id),
            starts: self.machine[id].starts.clone(),
            forks: self.machine[id].forks.clone(),
            ..State::default()
        });
        Monitor {
            messages: self.messages.clone(),
            states: states.collect(),
            initial: self.machine.initial,
            anytime: self.machine.anytime.clone(),
            ..Monitor::default()
        }
    }

    pub fn ids(&self) -> impl Iterator<Item = MessageId> + use<> {
        (0..self.messages.len() as u32).map(MessageId)
    }

    pub fn moves(&self, state: StateId) -> impl Iterator<Item = (MessageId, StateId)> + Clone {
        let transitions = self.machine[state].transitions.iter();
        transitions.map(|next| (MessageId(next.letter.0), next.to))
    }

    pub fn after(&self, state: StateId, message: MessageId) -> Option<StateId> {
        let next = self.machine[state].on(LetterId(message.0));
        next.map(|next| next.to)
    }

    /// Whether the side sends next in this state.
    pub fn speaks(&self, state: StateId) -> bool {
        (self.moves(state).next()).is_some_and(|(message, _)| self.is_said[message.index()])
    }

    pub fn is_final(&self, state: StateId) -> bool {
        self.machine[state].is_final
    }

    pub fn has_regions(&self) -> bool {
        let mut states = self.machine.states.iter();
        !self.machine.anytime.is_empty()
            || states.any(|state| !state.starts.is_empty() || !state.forks.is_empty())
    }

    /// For each state, whether `message` can come there or later.
    pub fn can_reach(&self, message: MessageId) -> Vec<bool> {
        let mut sources = vec![Vec::new(); self.machine.states.len()];
        let mut todo = Vec::new();
        for state in self.machine.state_ids() {
            for (candidate, next) in self.moves(state) {
                sources[next.index()].push(state);
                todo.extend((candidate == message).then_some(state));
            }
        }
        let mut reaches = vec![false; sources.len()];
        while let Some(state) = todo.pop() {
            if !std::mem::replace(&mut reaches[state.index()], true) {
                todo.extend(&sources[state.index()]);
            }
        }
        reaches
    }

    /// The format of the wire on which `message` is a request that gets one reply.
    pub fn call_format(&self, message: MessageId) -> Option<&Format> {
        let carries = |wire: &&Wire| {
            wire.exchanges.iter().any(|exchange| {
                let streams = matches!(
                    exchange.endpoint,
                    Endpoint::Grpc { streams_requests, streams_replies, .. }
                        if streams_requests || streams_replies
                );
                !streams
                    && exchange
                        .request
                        .as_ref()
                        .is_some_and(|it| it.message == message)
            })
        };
        self.wires.iter().find(carries).map(|wire| &wire.format)
    }

    /// The requests that `message` is a reply to.
    pub fn answered_by(&self, message: MessageId) -> &[MessageId] {
        match &self.messages[message.index()].carriage {
            Carriage::Reply { to } => to,
            _ => &[],
        }
    }

    pub fn replies_to(&self, call: MessageId) -> impl Iterator<Item = MessageId> {
        (self.ids()).filter(move |reply| self.answered_by(*reply).contains(&call))
    }

    /// What the side waits for once `call` has taken it to `state`. A call has ended by the time
    /// that the same one is made again.
    pub fn awaits(&self, call: MessageId, state: StateId) -> Awaits {
        if self.call_format(call).is_none() {
            return Awaits::Nothing;
        }
        if self.replies_to(call).next().is_none() {
            return Awaits::Acknowledgement;
        }
        let (mut with_reply, mut without) = (false, false);
        let (mut todo, mut seen) = (vec![state], HashSet::from([state]));
        while let Some(state) = todo.pop() {
            without |= self.is_final(state);
            for (message, next) in self.moves(state) {
                if self.answered_by(message).contains(&call) {
                    with_reply = true;
                } else if message == call {
                    without = true;
                } else if seen.insert(next) {
                    todo.push(next);
                }
            }
        }
        match (with_reply, without) {
            (false, _) => Awaits::Acknowledgement,
            (true, false) => Awaits::Reply,
            (true, true) => Awaits::Either,
        }
    }

    /// What the side waits for at each place where it sends `call`.
    pub fn waits(&self, call: MessageId) -> impl Iterator<Item = Awaits> {
        let targets = (self.machine.state_ids()).filter_map(move |state| self.after(state, call));
        targets.map(move |state| self.awaits(call, state))
    }
}

impl<'a> Parties<'a> {
    pub fn new(sides: Sides<Party>, component: &'a Name, roles: &'a [Name], role: RoleId) -> Self {
        let mut by_label: HashMap<_, Vec<_>> = HashMap::new();
        for side in Side::BOTH {
            for (id, message) in sides[side].ids().zip(&sides[side].messages) {
                by_label
                    .entry(message.label.clone())
                    .or_default()
                    .push(Sided(side, id));
            }
        }
        Parties {
            sides,
            component,
            roles,
            role,
            by_label,
        }
    }

    pub fn all(&self) -> impl Iterator<Item = Sided> {
        (Side::BOTH.into_iter())
            .flat_map(|side| self.sides[side].ids().map(move |id| Sided(side, id)))
    }

    pub fn message(&self, Sided(side, id): Sided) -> &Message {
        &self.sides[side].messages[id.index()]
    }

    pub fn span(&self, Sided(side, id): Sided) -> Span {
        self.sides[side].spans[id.index()]
    }

    pub fn is_said(&self, Sided(side, id): Sided) -> bool {
        self.sides[side].is_said[id.index()]
    }

    /// The other side's message with the same sender, receiver and label.
    pub fn counterpart(&self, of: Sided) -> Option<Sided> {
        let Message {
            from, to, label, ..
        } = self.message(of);
        let mut namesakes = self.labelled(label).iter().copied();
        namesakes.find(|it| {
            it.0 != of.0 && (self.message(*it).from, self.message(*it).to) == (*from, *to)
        })
    }

    fn labelled(&self, label: &str) -> &[Sided] {
        self.by_label.get(label).map_or(&[], Vec::as_slice)
    }

    /// The messages that fit `selector`, among those that a side sends or those that it receives.
    pub fn selected(&self, selector: &Selector, is_said: bool) -> Vec<Sided> {
        let fits = |it: &Sided| {
            self.is_said(*it) == is_said && selector.fits(self.message(*it), self.roles)
        };
        self.labelled(&selector.label.text)
            .iter()
            .copied()
            .filter(fits)
            .collect()
    }

    pub fn peer(&self, of: Sided) -> RoleId {
        let message = self.message(of);
        if message.from == self.role {
            message.to
        } else {
            message.from
        }
    }

    /// Who sends or receives a message: the component, or the peer.
    pub fn speaker(&self, of: Sided) -> &str {
        match of.0 {
            Side::Component => &self.component.text,
            Side::Network => &self.roles[self.peer(of).index()].text,
        }
    }

    /// Whether the same labels reply to a call on both sides, so that its outcome can be relayed.
    pub fn replies_alike(&self, call: Sided) -> bool {
        let Some(other) = self.counterpart(call) else {
            return false;
        };
        let labels = |Sided(side, id): Sided| -> HashSet<&str> {
            let replies = self.sides[side].replies_to(id);
            replies
                .map(|reply| &*self.message(Sided(side, reply)).label)
                .collect()
        };
        labels(call) == labels(other)
    }

    /// Whether the component keeps its role's order: it may send less, and accept more.
    pub fn are_in_step(&self) -> bool {
        let Sides { component, network } = &self.sides;
        let counterparts = Sides::from_fn(|side| {
            let ids = self.sides[side].ids();
            Vec::from_iter(ids.map(|id| self.counterpart(Sided(side, id)).map(|it| it.1)))
        });
        let (own, role) = (&component.machine, &network.machine);
        let mut todo = vec![(own.initial, role.initial)];
        todo.extend(
            own.anytime
                .iter()
                .copied()
                .zip(role.anytime.iter().copied()),
        );
        let mut seen = HashSet::new();
        while let Some(pair) = todo.pop() {
            if !seen.insert(pair) {
                continue;
            }
            let at = Sides {
                component: pair.0,
                network: pair.1,
            };
            for side in Side::BOTH {
                let (party, other) = (&self.sides[side], &self.sides[side.other()]);
                let said = party
                    .moves(at[side])
                    .filter(|(it, _)| party.is_said[it.index()]);
                for (message, next) in said {
                    let heard = counterparts[side][message.index()];
                    let Some(follows) = heard.and_then(|it| other.after(at[side.other()], it))
                    else {
                        return false;
                    };
                    todo.push(if side == Side::Component {
                        (next, follows)
                    } else {
                        (follows, next)
                    });
                }
            }
            let must_speak = |side: Side| {
                self.sides[side].speaks(at[side]) && !self.sides[side].is_final(at[side])
            };
            let may_rest = component.is_final(at.component) && network.is_final(at.network);
            let (own, role) = (&own[pair.0], &role[pair.1]);
            let regions = [(&own.starts, &role.starts), (&own.forks, &role.forks)];
            if !(may_rest || Side::BOTH.into_iter().any(must_speak))
                || regions.iter().any(|(own, role)| own.len() != role.len())
            {
                return false;
            }
            for (own, role) in regions {
                todo.extend(own.iter().copied().zip(role.iter().copied()));
            }
        }
        own.anytime.len() == role.anytime.len()
    }
}
