//! Plays a run to the monitors of all roles. That gives each message the first time at which it may
//! be sent, and confirms that the protocol allows the run.

use sessc_ir::Time;
use sessc_ir::json::{self, Secrets};
use sessc_ir::monitor::{Clause, MessageId, Monitor};
use sessc_ir::session::{Arrival, Event, Session, Verdict};
use sessc_ir::value::Value;

use super::promise::Promise;
use super::proof::witness::Witness;
use super::verdicts::Promises;
use crate::Protocol;
use crate::verify::{Sent, Trace};

/// Times are rounded up to this, so that they survive being written as seconds.
const MILLISECOND: i64 = 1_000_000;

struct Player {
    monitor: Monitor,
    session: Option<Session>,
}

pub fn trace(
    all: &Promises,
    protocol: &Protocol,
    promise: &Promise,
    witness: &Witness,
) -> Option<Trace> {
    // The run breaks the property, so the checks that enforce it have no say.
    let own = (promise.syntax.deadline).map(|(_, span)| all.text.location(span));
    let is_other = |clause: &Clause| own.as_ref() != Some(&clause.source);
    let mut players = Vec::new();
    for (role, _) in protocol.roles() {
        // Where payloads clash there is no monitor, and no replay either.
        players.extend(protocol.monitor(role, &all.text).ok().map(|mut monitor| {
            for edge in monitor.states.iter_mut().flat_map(|state| &mut state.edges) {
                edge.guards.retain(|guard| is_other(&guard.clause));
                edge.bounds.retain(|bound| is_other(&bound.clause));
            }
            Player {
                monitor,
                session: None,
            }
        }));
    }
    let (mut now, mut messages) = (Time::default(), Vec::new());
    for (said, payload) in &witness.steps {
        let message = &all.catalogue[said.message];
        let position = |monitor: &Monitor| {
            let names = |it: &sessc_ir::monitor::Message| {
                it.label == message.label
                    && monitor.role_name(it.from) == message.from
                    && monitor.role_name(it.to) == message.to
            };
            monitor
                .messages
                .iter()
                .position(names)
                .map(|index| MessageId(index as u32))
        };
        let ends = Vec::from_iter(
            players
                .iter_mut()
                .filter_map(|player| Some((position(&player.monitor)?, player))),
        );
        for (id, Player { monitor, session }) in &ends {
            let earliest = session.as_ref().and_then(|it| it.earliest(monitor, *id, 0));
            let Time(nanos) = earliest.unwrap_or(now).max(now);
            now = Time(nanos.checked_add(MILLISECOND - 1)? / MILLISECOND * MILLISECOND);
        }
        let known = Vec::from_iter(
            said.fields
                .iter()
                .zip(payload)
                .filter(|(_, value)| **value != Value::Unknown),
        );
        for (id, Player { monitor, session }) in ends {
            let payload = monitor.message(id)?.fields.iter().map(|field| {
                let given = known.iter().find(|(own, _)| own.name == field.name);
                given.map_or_else(|| Value::zero(&field.ty), |(_, value)| Value::clone(value))
            });
            let arrival = Arrival {
                message: id,
                payload: payload.collect(),
                ordered: true,
                ..Arrival::default()
            };
            let session = session.get_or_insert_with(|| Session::start(monitor, now));
            let outcome = session.step(monitor, Event::Message(arrival), now);
            (outcome.verdict == Verdict::Pass && outcome.findings.is_empty()).then_some(())?;
        }
        let fields = known.iter().map(|(field, value)| {
            (
                field.name.clone(),
                json::write(value, &field.ty, Secrets::Reveal),
            )
        });
        messages.push(Sent {
            from: message.from.clone(),
            to: message.to.clone(),
            label: message.label.clone(),
            payload: fields.collect(),
            at: now.0 as f64 / 1e9,
        });
    }
    let trigger = &all.catalogue[witness.steps[witness.trigger].0.message];
    let role = promise.at.as_ref().unwrap_or(&trigger.from).clone();
    Some(Trace { role, messages })
}
