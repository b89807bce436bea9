//! Roles as machines that share their numbering of roles, queues and messages.
//!
//! A send picks any payload that its guards allow. A receive takes a message that fits it and meets
//! its guards; one that does not stays in its queue. Guards and assignments are one step.

use std::sync::Arc;

use sessc_ir::expr::{EvalError, Expr, Function, Operator};
use sessc_ir::monitor::{Assignment, Slot, SlotId, SlotKind};
use sessc_ir::types::{Field, Type};
use sessc_ir::value::Value;

use super::Claim;
use super::outline::Outline;
use crate::expr::constant;
use crate::graph::{EdgeId, RegionId};
use crate::lower::needed_slots;
use crate::plugin::{Effects, Variable};
use crate::source::Span;
use crate::syntax::tree::{Name, RegionKind};

#[derive(Clone, Debug)]
pub struct System {
    pub name: Name,
    /// Its roles are the projections of one global protocol.
    pub is_global: bool,
    /// The paths through that protocol.
    pub outline: Option<Outline>,
    pub roles: Vec<Role>,
    /// One for each sender and receiver that talk, unless either is open.
    pub queues: Vec<Queue>,
    pub messages: Vec<Message>,
    pub delivery: Delivery,
    /// It is assumed that no role starts a run while it has this many under way.
    pub runs: Option<usize>,
    /// It has yet to be shown that every message is read and no role waits for ever.
    pub needs_safety: bool,
    pub invariants: Vec<Invariant>,
    pub claims: Vec<Arc<dyn Claim>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Delivery {
    /// Messages from one role to another keep their order.
    Ordered,
    /// A receiver may take any message that is on its way.
    Unordered,
}

#[derive(Clone, Debug)]
pub struct Queue {
    pub from: usize,
    pub to: usize,
    /// The most messages that it is claimed to hold, and where that is written. Nothing waits for
    /// room: one more refutes the claim.
    pub capacity: Option<(usize, Span)>,
}

#[derive(Clone, Debug, Default)]
pub struct Role {
    pub name: String,
    /// None at all for an open role. The first is the initial one.
    pub states: Vec<State>,
    /// First states of the runs that may start at any time.
    pub anytime: Vec<u32>,
    pub slots: Vec<Slot>,
    /// Those of which its copy follows every update.
    pub variables: Vec<Variable>,
}

/// As [`sessc_ir::monitor::State`].
#[derive(Clone, Debug, Default)]
pub struct State {
    /// All sends, or all receives.
    pub edges: Vec<Edge>,
    pub is_final: bool,
    pub starts: Vec<u32>,
    pub forks: Vec<u32>,
    pub region: RegionId,
    /// The kind of that region, and of those around it.
    pub within: Vec<RegionKind>,
}

#[derive(Clone, Debug)]
pub struct Edge {
    pub is_send: bool,
    pub peer: usize,
    /// None if the peer is open: it takes anything, and sends anything at any time.
    pub queue: Option<usize>,
    pub message: u32,
    pub to: u32,
    pub span: Span,
    /// The edges of the protocol's graph that it stands for.
    pub origins: Vec<EdgeId>,
    /// `Expr::Input` counts the fields of `message`.
    pub effects: Effects,
    /// Slots that nothing reads again before it is written.
    pub forgets: Vec<SlotId>,
    /// A clause that could stop the message, such as a deadline, which searches let pass.
    pub unmodelled: Option<Span>,
    /// Its guards are left out, and may never let it pass. Some branch of its choice is always open.
    /// A system that has such an edge is searched without symmetry.
    pub may_be_shut: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Message {
    pub label: String,
    pub fields: Arc<[Field]>,
}

/// A condition on variables. It holds at the start and after every step. If it reads old values,
/// it holds of each step of a role that it reads.
#[derive(Clone, Debug)]
pub struct Invariant {
    pub name: String,
    pub span: Span,
    /// `Expr::Input` counts `reads`.
    pub holds: Expr,
    pub reads: Vec<Read>,
    /// It is claimed of these roles with all others open.
    pub alone: Option<Vec<usize>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Read {
    pub role: usize,
    pub slot: SlotId,
    /// The value from before the step.
    pub is_old: bool,
}

impl System {
    /// The roles that are not open.
    pub fn defined(&self) -> impl Iterator<Item = usize> + Clone {
        (0..self.roles.len()).filter(|role| !self.roles[*role].is_open())
    }

    pub fn open_roles(&self) -> Vec<String> {
        let open = self.roles.iter().filter(|role| role.is_open());
        open.map(|role| role.name.clone()).collect()
    }

    pub fn edges(&self) -> impl Iterator<Item = &Edge> {
        self.roles.iter().flat_map(Role::edges)
    }

    pub fn message(&self, id: u32) -> &Message {
        &self.messages[id as usize]
    }

    /// Whether the label and the payload's types let `receive` take the message `sent`.
    pub fn accepts(&self, receive: &Edge, sent: u32) -> bool {
        receive.message == sent || self.message(receive.message).fits(self.message(sent))
    }

    /// The sends whose message `receive` can take.
    pub fn senders<'a>(&'a self, receive: &'a Edge) -> impl Iterator<Item = &'a Edge> {
        self.roles[receive.peer].edges().filter(move |send| {
            send.is_send && send.queue == receive.queue && self.accepts(receive, send.message)
        })
    }

    /// Whether a receiver's guard reads a variable that another run or branch can change while the
    /// message is on its way, other than by a message of the same sender.
    pub fn has_crossed_guards(&self) -> bool {
        let mut roles = self.roles.iter().filter(|role| role.has_regions());
        roles.any(|role| {
            (0..self.roles.len()).any(|sender| {
                let is_from_sender = |edge: &&Edge| !edge.is_send && edge.peer == sender;
                let (own, others): (Vec<_>, Vec<_>) = role.edges().partition(is_from_sender);
                let checked = needed_slots(own.iter().map(|edge| &edge.effects), Vec::new());
                let mut changed = others.iter().flat_map(|edge| &edge.effects.assignments);
                changed.any(|it| role.slots[it.slot.index()].shared && checked.contains(&it.slot))
            })
        })
    }

    /// The numbers that a role keeps for an invariant, and whose update can fail and so stop a
    /// message. Every search follows them, so that all agree on which messages can be sent.
    pub(super) fn fallible_slots(&self, number: usize) -> Vec<SlotId> {
        let role = &self.roles[number];
        let reads = self.invariants.iter().flat_map(|it| &it.reads);
        let own = reads.filter(|it| it.role == number).map(|it| it.slot);
        let kept = needed_slots(role.edges().map(|edge| &edge.effects), own.collect());
        let is_number = |slot| matches!(role.type_of(slot), Some(Type::Int | Type::Uint));
        let updates = role.edges().flat_map(|edge| &edge.effects.assignments);
        updates
            .filter(|it| kept.contains(&it.slot) && is_number(it.slot) && role.may_fail(it))
            .map(|it| it.slot)
            .collect()
    }

    /// The same system with every role outside `group` open. Roles keep their numbers.
    pub fn alone(&self, group: &[usize]) -> System {
        let mut system = self.clone();
        for (number, role) in system.roles.iter_mut().enumerate() {
            if !group.contains(&number) {
                let name = std::mem::take(&mut role.name);
                *role = Role {
                    name,
                    ..Role::default()
                };
            }
            let edges = role.states.iter_mut().flat_map(|state| &mut state.edges);
            let outward = edges.filter(|edge| !group.contains(&edge.peer));
            outward.for_each(|edge| edge.queue = None);
        }
        system
    }

    /// The same system with no guards and no values.
    pub fn order_only(&self) -> System {
        let mut system = self.clone();
        let states = system.roles.iter_mut().flat_map(|role| &mut role.states);
        for edge in states.flat_map(|state| &mut state.edges) {
            edge.effects.guards.clear();
            edge.effects.assignments.clear();
        }
        system
    }
}

impl Edge {
    /// Whether its role picks the message as the sender, or an open role does.
    pub fn is_picked(&self) -> bool {
        self.is_send || self.queue.is_none()
    }
}

impl Role {
    pub fn is_open(&self) -> bool {
        self.states.is_empty()
    }

    pub fn edges(&self) -> impl Iterator<Item = &Edge> {
        self.states.iter().flat_map(|state| &state.edges)
    }

    /// Whether it can be in several states at once.
    pub fn has_regions(&self) -> bool {
        self.states.iter().any(|state| !state.within.is_empty())
    }

    pub fn has_runs(&self) -> bool {
        !self.anytime.is_empty() || self.states.iter().any(|state| !state.starts.is_empty())
    }

    /// None for a clock.
    pub fn type_of(&self, slot: SlotId) -> Option<&Type> {
        match &self.slots[slot.index()].kind {
            SlotKind::Value { ty, .. } => Some(ty),
            SlotKind::Clock { .. } => None,
        }
    }

    /// Whether an update can fail, other than by a sum that overflows.
    pub(super) fn may_fail(&self, update: &Assignment) -> bool {
        let SlotKind::Value { ty, limit, .. } = &self.slots[update.slot.index()].kind else {
            return false;
        };
        let mut may_fail = limit.is_some();
        update.value.walk(&mut |part| {
            may_fail |= match part {
                Expr::Arithmetic(Operator::Divide | Operator::Remainder, _, divisor) => {
                    !matches!(**divisor, Expr::Const(Value::Int(1..) | Value::Uint(1..)))
                }
                Expr::Arithmetic(Operator::Subtract, ..) => *ty != Type::Int,
                Expr::Call(function, _) => !matches!(
                    function,
                    Function::Size | Function::Min | Function::Max | Function::Negate
                ),
                Expr::Index(..) => true,
                _ => false,
            }
        });
        may_fail
    }

    /// For each state, whether the role can come from there to read the queue, whatever others do.
    pub(super) fn can_turn_to(&self, queue: usize) -> Vec<bool> {
        let mut sources = vec![Vec::new(); self.states.len()];
        let mut pending = Vec::new();
        for (id, state) in self.states.iter().enumerate() {
            let inner = state.starts.iter().chain(&state.forks).chain(&self.anytime);
            for to in state.edges.iter().map(|edge| &edge.to).chain(inner) {
                sources[*to as usize].push(id);
            }
            let reads = state.edges.iter().any(|edge| edge.queue == Some(queue));
            pending.extend(reads.then_some(id));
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
}

impl Message {
    pub fn fits(&self, sent: &Message) -> bool {
        self.label == sent.label && payload_fits(&self.fields, &sent.fields)
    }

    /// For each of a receiver's fields, its position in the message `sent`.
    pub fn sources(&self, sent: &Message) -> Option<Vec<usize>> {
        sources(&self.fields, &sent.fields).filter(|_| self.label == sent.label)
    }
}

/// Whether a receiver finds each of its fields with the same type, by name or else by position.
pub fn payload_fits(received: &[Field], sent: &[Field]) -> bool {
    sources(received, sent).is_some()
}

pub(crate) fn sources(received: &[Field], sent: &[Field]) -> Option<Vec<usize>> {
    let named = |own: &Field| (sent.iter()).position(|f| f.name == own.name && f.ty == own.ty);
    let by_name: Option<Vec<usize>> = received.iter().map(named).collect();
    let are_alike = || (received.iter().map(|f| &f.ty)).eq(sent.iter().map(|f| &f.ty));
    by_name.or_else(|| are_alike().then(|| (0..sent.len()).collect()))
}

impl Invariant {
    /// The roles that it reads, in order.
    pub fn roles(&self) -> Vec<usize> {
        let mut roles: Vec<usize> = self.reads.iter().map(|read| read.role).collect();
        roles.sort_unstable();
        roles.dedup();
        roles
    }

    /// Whether it holds with these values for its `reads`.
    pub fn holds_of(&self, values: &[Value]) -> Result<bool, EvalError> {
        let mut closed = self.holds.clone();
        closed.rewrite(&mut |part| {
            if let Expr::Input(index) = part {
                *part = Expr::Const(values.get(*index as usize).cloned().unwrap_or_default());
            }
        });
        Ok(constant(&closed).ok_or(EvalError::Unknown)?? == Value::Bool(true))
    }

    pub fn is_of_steps(&self) -> bool {
        self.reads.iter().any(|read| read.is_old)
    }
}
