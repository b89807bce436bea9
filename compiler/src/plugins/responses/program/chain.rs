//! The program of a chain: one message is under way, and another property says what follows it.

use std::sync::Arc;

use sessc_ir::expr::Expr;
use sessc_ir::monitor::SlotId;
use sessc_ir::types::{Field, Type};
use sessc_ir::value::Value;

use super::{Cause, Move, Offer, Place, Places, Program, Reliance, Said, Stall, Variable};
use crate::plugins::responses::catalogue::{Catalogue, MessageId, Side};
use crate::plugins::responses::condition::{Condition, Read};
use crate::plugins::responses::promise::{Events, Promise};

/// `None` is the start.
type Key = Option<(MessageId, Side)>;

struct Builder<'a> {
    catalogue: &'a Catalogue,
    promise: &'a Promise,
    earlier: &'a [Promise],
    /// The first variables, which hold the fields of the message that is under way.
    fields: Vec<(String, Type)>,
    program: Program,
}

/// Gives `None` if the program would be too large.
pub fn build(catalogue: &Catalogue, promise: &Promise, earlier: &[Promise]) -> Option<Program> {
    let mut builder = Builder {
        catalogue,
        promise,
        earlier,
        fields: Vec::new(),
        program: Program::default(),
    };
    builder.declare();
    builder.program.places = Places::starting_at(None).build(|key, places| match key {
        None => builder.start(places),
        Some((message, side)) => builder.place(message, side, places),
    })?;
    builder.program.slice();
    Some(builder.program)
}

impl Builder<'_> {
    fn declare(&mut self) {
        for (_, message) in self.catalogue.all() {
            for field in [Side::Sent, Side::Received]
                .into_iter()
                .flat_map(|side| message.fields(side))
            {
                if self.variable(&field.name, &field.ty).is_none() {
                    self.fields.push((field.name, field.ty));
                }
            }
        }
        let variables = self.fields.iter().map(|(_, ty)| Variable {
            ty: ty.clone(),
            initial: Value::Unknown,
            remembers: None,
        });
        self.program.variables = variables.collect();
        self.program.remember_trigger(self.promise);
        let value = |read: &Read| {
            self.program
                .remembered(read)
                .unwrap_or_else(|| self.under_way(read))
        };
        self.program.variants = self
            .promise
            .variants
            .iter()
            .map(|it| it.bind(value))
            .collect();
    }

    fn variable(&self, name: &str, ty: &Type) -> Option<SlotId> {
        let position = self
            .fields
            .iter()
            .position(|(own, own_ty)| own == name && own_ty == ty);
        position.map(|index| SlotId(index as u32))
    }

    /// A field of the message that is under way. A chain knows nothing of a role's variables.
    fn under_way(&self, read: &Read) -> Expr {
        let variable = self
            .variable(&read.name, &read.ty)
            .filter(|_| read.slot.is_none());
        variable.map_or(Expr::Const(Value::Unknown), Expr::Slot)
    }

    /// A move to a new message, whose fields replace those of the one before.
    fn saying(
        &self,
        message: MessageId,
        side: Side,
        places: &mut Places<Key>,
    ) -> (Move, Arc<[Field]>) {
        let fields: Arc<[Field]> = self.catalogue[message].fields(side).into();
        let sets = (0..).zip(&self.fields).map(|(id, (name, ty))| {
            let position = fields
                .iter()
                .position(|field| field.name == *name && field.ty == *ty);
            (SlotId(id), position.map(|index| Expr::Input(index as u32)))
        });
        let way = Move {
            to: places.number(Some((message, side))),
            sets: sets.collect(),
            said: Some(Said {
                message,
                fields: fields.clone(),
                span: self.catalogue[message].span,
                is_timed: false,
            }),
            ..Move::default()
        };
        (way, fields)
    }

    fn start(&self, places: &mut Places<Key>) -> Place {
        let Events {
            messages,
            condition,
        } = &self.promise.trigger;
        let moves = messages.iter().map(|(message, side)| {
            let (mut way, fields) = self.saying(*message, *side, places);
            way.guards.extend(
                condition
                    .iter()
                    .map(|it| it.bind(|read| read.field_in(&fields))),
            );
            let memory = self.program.memory();
            way.sets
                .extend(memory.map(|(id, read)| (id, Some(read.field_in(&fields)))));
            way
        });
        Place {
            moves: moves.collect(),
            ..Place::default()
        }
    }

    /// Whether a message is one of the goal's responses. If it depends, `way` goes on where it is not.
    fn answers(
        &self,
        message: MessageId,
        side: Side,
        way: &mut Move,
        value: impl Fn(&Read) -> Expr,
    ) -> bool {
        let responses = self.promise.responses_of(message);
        for response in responses.filter(|response| response.messages[&message] == side) {
            let Some(condition) = &response.condition else {
                return true;
            };
            way.denied.push(
                condition.bind(|read| self.program.remembered(read).unwrap_or_else(|| value(read))),
            );
        }
        false
    }

    fn place(&self, message: MessageId, side: Side, places: &mut Places<Key>) -> Place {
        let (mut moves, mut tried) = (Vec::new(), Vec::new());
        let (mut is_covered, mut reliance) = (false, Reliance::default());
        // The first property whose `if` holds is the one that is used.
        for index in &self.promise.by {
            let lemma = &self.earlier[*index];
            if is_covered || lemma.trigger.messages.get(&message) != Some(&side) {
                continue;
            }
            reliance.lemmas.insert(*index);
            let applies =
                (lemma.trigger.condition.as_ref()).map(|it| it.bind(|read| self.under_way(read)));
            for response in &lemma.responses {
                for (next, side) in &response.messages {
                    let way = self.following(*next, *side, response.condition.as_ref(), places);
                    moves.extend(way.map(|mut way| {
                        way.guards.extend(applies.clone());
                        way.denied.extend(tried.iter().cloned());
                        way
                    }));
                }
            }
            is_covered = applies.is_none();
            tried.extend(applies);
        }
        if !is_covered && side == Side::Sent {
            moves.extend(self.delivering(message, &tried, places));
            reliance.deliveries.insert(message);
            is_covered = true;
        }
        let unless = tried.into_iter().map(|guard| Offer {
            fields: Arc::default(),
            guard,
        });
        Place {
            owes: true,
            reliance,
            moves,
            stall: (!is_covered).then(|| Stall {
                cause: Cause::NoLemma(message),
                span: None,
                unless: unless.collect(),
            }),
            ..Place::default()
        }
    }

    /// A response of another property, unless it is sure to be one of the goal's.
    fn following(
        &self,
        message: MessageId,
        side: Side,
        relation: Option<&Condition>,
        places: &mut Places<Key>,
    ) -> Option<Move> {
        let fields = self.catalogue[message].fields(side);
        let mut answer = Move::default();
        if self.answers(message, side, &mut answer, |read| read.field_in(&fields)) {
            return None;
        }
        let (mut way, _) = self.saying(message, side, places);
        let value = |read: &Read| match read.is_old {
            true => self.under_way(read),
            false => read.field_in(&fields),
        };
        way.guards.extend(relation.map(|it| it.bind(value)));
        way.denied = answer.denied;
        Some(way)
    }

    fn delivering(&self, id: MessageId, tried: &[Expr], places: &mut Places<Key>) -> Option<Move> {
        let message = &self.catalogue[id];
        let (sent, received) = (message.fields(Side::Sent), message.fields(Side::Received));
        let source = |name: &str, ty: &Type| {
            received
                .iter()
                .find(|field| field.name == name && field.ty == *ty)?;
            let name = message.sent_as(name)?;
            sent.iter()
                .find(|field| field.name == name && field.ty == *ty)?;
            self.variable(name, ty).map(Expr::Slot)
        };
        let sets = (0..)
            .zip(&self.fields)
            .map(|(index, (name, ty))| (SlotId(index), source(name, ty)));
        let mut way = Move {
            sets: sets.collect(),
            denied: tried.to_vec(),
            ..Move::default()
        };
        let value = |read: &Read| {
            let known = source(&read.name, &read.ty).filter(|_| read.slot.is_none());
            known.unwrap_or(Expr::Const(Value::Unknown))
        };
        if self.answers(id, Side::Received, &mut way, value) {
            return None;
        }
        way.to = places.number(Some((id, Side::Received)));
        Some(way)
    }
}
