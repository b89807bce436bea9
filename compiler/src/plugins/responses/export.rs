//! A property as other tools are given it.

use sessc_ir::expr::Expr;
use sessc_ir::types::Field;
use sessc_ir::value::Value;

use super::catalogue::{Catalogue, MessageId, Side};
use super::condition::Read;
use super::promise::{Events, Promise};
use crate::verify::{LeadsTo, Route, Sighting};

pub fn leads_to(promise: &Promise, catalogue: &Catalogue) -> LeadsTo {
    let responses = promise.responses.iter();
    LeadsTo {
        name: promise.syntax.name.text.clone(),
        span: promise.syntax.name.span,
        triggers: sightings(&promise.trigger, catalogue),
        responses: responses.flat_map(|it| sightings(it, catalogue)).collect(),
        fair: promise
            .fair
            .iter()
            .map(|id| route(*id, catalogue))
            .collect(),
    }
}

fn route(id: MessageId, catalogue: &Catalogue) -> Route {
    let message = &catalogue[id];
    Route {
        from: message.from.clone(),
        to: message.to.clone(),
        label: message.label.clone(),
    }
}

fn sightings(events: &Events, catalogue: &Catalogue) -> Vec<Sighting> {
    let mut reads = Vec::new();
    let value = |read: &Read| {
        if read.slot.is_some() {
            return Expr::Const(Value::Unknown);
        }
        let (name, ty) = (read.name.clone(), read.ty.clone());
        reads.push((
            Field {
                name,
                ty,
                secret: false,
            },
            read.is_old,
        ));
        Expr::Input(reads.len() as u32 - 1)
    };
    let condition = events.condition.as_ref().map(|it| it.bind(value));
    let sightings = events.messages.iter().map(|(id, side)| Sighting {
        route: route(*id, catalogue),
        is_send: *side == Side::Sent,
        condition: condition.clone().unwrap_or(Expr::And(Vec::new())),
        reads: reads.clone(),
    });
    sightings.collect()
}
