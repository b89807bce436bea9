//! Turns a decoded message into an event that holds only what its checks read.

use sessc_ir::Ir;
use sessc_ir::expr::Expr;
use sessc_ir::monitor::{Carriage, Message, MessageId};
use sessc_ir::session::{Arrival, Identity};
use sessc_ir::value::Value;
use sessc_ir::wire::Format;

#[derive(Default)]
struct Profile {
    /// For each field, whether any check reads it.
    read: Vec<bool>,
    idempotent: bool,
    ordered: bool,
}

pub struct Intake {
    profiles: Vec<Profile>,
    /// Some check reads a secret, so sessions may keep one.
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
        let keeps_secrets = messages.iter().zip(&profiles).any(|(message, profile)| {
            let mut fields = message.fields.iter().zip(&profile.read);
            fields.any(|(field, read)| *read && field.holds_secret())
        });
        Intake {
            profiles,
            keeps_secrets,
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
