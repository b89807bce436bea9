//! Turns a decoded message into an event that holds only what its checks read.

use sessc_ir::Ir;
use sessc_ir::expr::Expr;
use sessc_ir::monitor::{Carriage, Message, MessageId};
use sessc_ir::session::{Arrival, Identity};
use sessc_ir::types::Field;
use sessc_ir::value::Value;
use sessc_ir::wire::{Format, Reply, Wire};

#[derive(Default)]
struct Profile {
    /// For each field, whether any check reads it.
    read: Vec<bool>,
    idempotent: bool,
    ordered: bool,
    /// A field that no check reads may be unreadable.
    lenient: bool,
}

impl Profile {
    fn excuses(&self, is_faulty: impl Fn(usize) -> bool) -> bool {
        let faulty = || (self.read.iter().enumerate()).filter(|(index, _)| is_faulty(*index));
        self.lenient && faulty().next().is_some() && faulty().all(|(_, read)| !read)
    }
}

/// Each binding's message, and whether it is lenient. One that an `if` picks never is, since the
/// fault may be that the `if` could not be decided.
fn leniency(wire: &Wire) -> impl Iterator<Item = (MessageId, bool)> {
    wire.exchanges.iter().flat_map(|exchange| {
        let request = exchange.request.as_ref();
        let request =
            request.map(|it| (it.message, wire.lenient && exchange.conditions.is_empty()));
        let lenient = wire.lenient && exchange.replies.iter().all(|r| r.conditions.is_empty());
        let replies = exchange.replies.iter().filter_map(Reply::binding);
        request
            .into_iter()
            .chain(replies.map(move |it| (it.message, lenient)))
    })
}

pub struct Intake {
    profiles: Vec<Profile>,
    /// Some check reads a secret, or a reply that may repeat one, so sessions may keep one.
    pub keeps_secrets: bool,
}

impl Intake {
    pub fn new(ir: &Ir) -> Intake {
        let messages = &ir.monitor.messages;
        let profile = |message: &Message| Profile {
            read: vec![false; message.fields.len()],
            idempotent: matches!(
                message.carriage,
                Carriage::Request {
                    idempotent: true,
                    ..
                }
            ),
            ordered: false,
            lenient: false,
        };
        let mut profiles: Vec<_> = messages.iter().map(profile).collect();
        for edge in ir.monitor.states.iter().flat_map(|state| &state.edges) {
            let Some(profile) = profiles.get_mut(edge.message.index()) else {
                continue;
            };
            for expr in edge.expressions() {
                expr.walk(&mut |part| {
                    if let Expr::Input(field) = part
                        && let Some(read) = profile.read.get_mut(*field as usize)
                    {
                        *read = true;
                    }
                });
            }
        }
        let on_lines = (ir.wires.iter()).filter(|wire| matches!(wire.format, Format::Lines(_)));
        let exchanges = on_lines.flat_map(|wire| &wire.exchanges);
        for binding in exchanges.filter_map(|exchange| exchange.request.as_ref()) {
            if let Some(profile) = profiles.get_mut(binding.message.index()) {
                profile.ordered = true;
            }
        }
        let mut bindings: Vec<_> = ir.wires.iter().flat_map(leniency).collect();
        // A message with several bindings is lenient only if all are.
        bindings.sort_by_key(|(_, lenient)| !lenient);
        for (message, lenient) in bindings {
            if let Some(profile) = profiles.get_mut(message.index()) {
                profile.lenient = lenient;
            }
        }
        let has_secret = |id: &MessageId| {
            let message = ir.monitor.message(*id);
            message.is_some_and(|message| message.fields.iter().any(Field::holds_secret))
        };
        let keeps_secrets = messages.iter().zip(&profiles).any(|(message, profile)| {
            let may_echo =
                matches!(&message.carriage, Carriage::Reply { to } if to.iter().any(has_secret));
            let mut fields = message.fields.iter().zip(&profile.read);
            fields.any(|(field, read)| *read && (may_echo || field.holds_secret()))
        });
        // A mediator holds whole payloads.
        let mediates_secrets = ir.component.as_ref().is_some_and(|component| {
            let both_sides = component.messages.iter().chain(messages);
            both_sides
                .flat_map(|message| &message.fields)
                .any(Field::holds_secret)
        });
        Intake {
            profiles,
            keeps_secrets: keeps_secrets || mediates_secrets,
        }
    }

    /// Whether the message's wire is lenient about these fields, which could not be read.
    pub fn excuses(&self, message: MessageId, is_faulty: impl Fn(usize) -> bool) -> bool {
        (self.profile(message)).is_some_and(|profile| profile.excuses(is_faulty))
    }

    /// That wire keeps each sender's order, and stores payloads until they are acknowledged.
    pub fn use_session_wire(&mut self, ir: &Ir) {
        let peers = ir.unlinked_peers();
        for (message, profile) in ir.monitor.messages.iter().zip(&mut self.profiles) {
            if peers.contains(&message.from) || peers.contains(&message.to) {
                profile.ordered = true;
                self.keeps_secrets |= message.fields.iter().any(Field::holds_secret);
            }
        }
    }

    /// Completes an arrival that has its whole payload. `digest` is asked for only if the message
    /// can be retried.
    pub fn admit(
        &self,
        mut arrival: Arrival,
        retry_key: Option<u64>,
        digest: impl FnOnce(&[Value]) -> u64,
    ) -> Arrival {
        let Some(profile) = self.profile(arrival.message) else {
            return arrival;
        };
        let is_unknown = |index| matches!(arrival.payload.get(index), Some(Value::Unknown));
        (arrival.fault).take_if(|_| profile.excuses(is_unknown));
        if (profile.idempotent || retry_key.is_some()) && arrival.fault.is_none() {
            let payload = digest(&arrival.payload);
            arrival.identity = Some(Identity { payload, retry_key });
        }
        arrival.ordered = profile.ordered;
        let needed = profile.read.iter().rposition(|read| *read);
        (arrival.payload).resize(needed.map_or(0, |last| last + 1), Value::Unknown);
        for (value, _) in (arrival.payload.iter_mut().zip(&profile.read)).filter(|(_, r)| !**r) {
            *value = Value::Unknown;
        }
        arrival
    }

    fn profile(&self, message: MessageId) -> Option<&Profile> {
        self.profiles.get(message.index())
    }
}
