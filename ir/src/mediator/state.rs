//! The meaning of a mediator: messages go in by [`MediatorState::accept`], and actions come out by
//! [`MediatorState::step`], one at a time. A caller that keeps a copy can undo an action.

use serde::{Deserialize, Serialize};

use super::{Acknowledgement, Mediator, Plan, Side, Sides, Stage, Translation, Turn};
use crate::Time;
use crate::expr::{EvalError, Scope};
use crate::monitor::{MessageId, SlotId, StateId};
use crate::value::Value;

/// The most messages of one side that may wait for the mediator to turn to them.
pub const MAX_UNREAD: usize = 64;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Input {
    pub from: Side,
    pub message: MessageId,
    /// One value for each of the message's fields.
    pub payload: Vec<Value>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// Forwards to the network, or delivers to the component.
    Send {
        to: Side,
        message: MessageId,
        payload: Vec<Value>,
        /// The other side's message that this stands for, unless it is inserted.
        source: Option<MessageId>,
        /// An acknowledgement of this message also goes to the oldest open call of `source`.
        settles: bool,
    },
    /// Acknowledges the oldest open call of a message.
    Answer { to: Side, message: MessageId },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Rejection {
    /// The side cannot send this message now. It can send these.
    Order { expected: Vec<MessageId> },
    /// The side is [`MAX_UNREAD`] messages ahead. It may try again.
    Full,
    /// A value does not fit this field on the other side.
    Unfit { field: String, cause: EvalError },
}

/// Where one session stands in a mediator.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct MediatorState {
    stage: StateId,
    /// Counts the unread messages too, so that one out of order is refused as it arrives.
    turns: Sides<StateId>,
    unread: Vec<Input>,
    held: Vec<Input>,
    kept: Vec<Value>,
    /// A call to acknowledge now that its message has been taken.
    owed: Option<(Side, MessageId)>,
}

impl Translation {
    /// The payload that a source's gives, with whatever needs a kept value unknown.
    pub fn payload_from(&self, source: &[Value]) -> Result<Vec<Value>, Rejection> {
        compute(self, source, &[])
    }
}

impl MediatorState {
    /// Takes a message in. A rejection changes nothing.
    pub fn accept(&mut self, mediator: &Mediator, input: Input) -> Result<(), Rejection> {
        let Input { from, message, .. } = input;
        let relay = mediator.relay(from, message);
        let next = match &mediator.plan {
            Some(plan) => (self.turn(plan, from)).and_then(|turn| follow(&turn.says, message)),
            None => relay.map(|_| StateId::default()),
        };
        let next = next.ok_or_else(|| Rejection::Order {
            expected: self.expected(mediator, from),
        })?;
        // The sender hears of a misfit now, while its call is open, and not when the turn comes.
        if let Some(relay) = relay {
            compute(relay, &input.payload, &[])?;
        }
        if self.unread.iter().filter(|it| it.from == from).count() >= MAX_UNREAD {
            return Err(Rejection::Full);
        }
        self.turns[from] = next;
        self.unread.push(input);
        Ok(())
    }

    /// The next thing to do, or `None` until another message has been accepted.
    pub fn step(&mut self, mediator: &Mediator) -> Result<Option<Action>, Rejection> {
        if let Some((to, message)) = self.owed.take() {
            return Ok(Some(Action::Answer { to, message }));
        }
        match &mediator.plan {
            Some(plan) => self.follow_plan(mediator, plan),
            None => self.relay(mediator),
        }
    }

    /// What a side may send next.
    pub fn expected(&self, mediator: &Mediator, from: Side) -> Vec<MessageId> {
        let Some(plan) = &mediator.plan else {
            let relays = mediator.translations.iter().filter(|it| it.to != from);
            return relays.filter_map(|relay| relay.source).collect();
        };
        let says = self.turn(plan, from).into_iter().flat_map(|it| &it.says);
        says.map(|(message, _)| *message).collect()
    }

    /// Whether such a message has been taken in and has yet to go on.
    pub fn holds(&self, from: Side, message: MessageId) -> bool {
        (self.unread.iter().chain(&self.held)).any(|it| (it.from, it.message) == (from, message))
    }

    /// Whether nothing would be lost or left undone if no more came.
    pub fn may_end(&self, mediator: &Mediator) -> bool {
        let at_rest = |plan: &Plan| {
            let stage = plan.stages.get(self.stage.index());
            matches!(stage, Some(Stage::Wait { may_end: true, .. }))
        };
        self.unread.is_empty() && self.owed.is_none() && mediator.plan.as_ref().is_none_or(at_rest)
    }

    fn turn<'p>(&self, plan: &'p Plan, side: Side) -> Option<&'p Turn> {
        plan.orders[side].get(self.turns[side].index())
    }

    fn relay(&mut self, mediator: &Mediator) -> Result<Option<Action>, Rejection> {
        let first = self.unread.first();
        let Some((input, relay)) = first.zip(first.and_then(|i| mediator.relay(i.from, i.message)))
        else {
            return Ok(None);
        };
        let payload = compute(relay, &input.payload, &[])?;
        self.unread.remove(0);
        Ok(Some(self.send(relay, relay.acknowledgement, payload)))
    }

    fn follow_plan(
        &mut self,
        mediator: &Mediator,
        plan: &Plan,
    ) -> Result<Option<Action>, Rejection> {
        while let Some(stage) = plan.stages.get(self.stage.index()) {
            match *stage {
                Stage::Wait { ref reads, .. } => {
                    let readable = self.unread.iter().enumerate().find_map(|(index, input)| {
                        let mut same_side = reads.iter().filter(|read| read.from == input.from);
                        Some((
                            index,
                            same_side.find(|it| it.message == input.message)?.next,
                        ))
                    });
                    let Some((index, next)) = readable else { break };
                    let input = self.unread.remove(index);
                    self.keep(mediator, &input);
                    self.held.push(input);
                    self.stage = next;
                }
                Stage::Drop {
                    from,
                    message,
                    next,
                } => {
                    if let Some(index) = self.oldest(from, message) {
                        self.held.remove(index);
                    }
                    self.stage = next;
                }
                Stage::Answer { to, message, next } => {
                    self.stage = next;
                    return Ok(Some(Action::Answer { to, message }));
                }
                Stage::Send {
                    translation,
                    acknowledgement,
                    next,
                } => {
                    let Some(translation) = mediator.translations.get(translation as usize) else {
                        break;
                    };
                    let payload = self.release(plan, translation)?;
                    self.stage = next;
                    return Ok(Some(self.send(translation, acknowledgement, payload)));
                }
            }
        }
        Ok(None)
    }

    fn oldest(&self, from: Side, message: MessageId) -> Option<usize> {
        (self.held.iter()).position(|held| (held.from, held.message) == (from, message))
    }

    fn keep(&mut self, mediator: &Mediator, input: &Input) {
        self.kept.resize(mediator.kept.len(), Value::Unknown);
        for (kept, value) in mediator.kept.iter().zip(&mut self.kept) {
            if (kept.from, kept.message) == (input.from, input.message) {
                *value = (input.payload.get(kept.field as usize).cloned()).unwrap_or_default();
            }
        }
    }

    fn release(&mut self, plan: &Plan, translation: &Translation) -> Result<Vec<Value>, Rejection> {
        let to = translation.to;
        let index = (translation.source).and_then(|source| self.oldest(to.other(), source));
        let source = index.and_then(|index| self.held.get(index));
        let inputs = source.map_or(&[][..], |source| &source.payload);
        let payload = compute(translation, inputs, &self.kept)?;
        if let Some(index) = index {
            self.held.remove(index);
        }
        if let Some(next) =
            (self.turn(plan, to)).and_then(|it| follow(&it.hears, translation.message))
        {
            self.turns[to] = next;
        }
        Ok(payload)
    }

    fn send(
        &mut self,
        translation: &Translation,
        acknowledgement: Acknowledgement,
        payload: Vec<Value>,
    ) -> Action {
        let &Translation {
            to,
            message,
            source,
            ..
        } = translation;
        if acknowledgement == Acknowledgement::OnceTaken {
            self.owed = source.map(|source| (to.other(), source));
        }
        Action::Send {
            to,
            message,
            payload,
            source,
            settles: acknowledgement == Acknowledgement::Relayed,
        }
    }
}

fn follow(moves: &[(MessageId, StateId)], message: MessageId) -> Option<StateId> {
    let found = moves.iter().find(|(candidate, _)| *candidate == message);
    found.map(|(_, next)| *next)
}

struct Values<'a> {
    inputs: &'a [Value],
    kept: &'a [Value],
}

impl Scope for Values<'_> {
    fn input(&self, index: u32) -> Option<&Value> {
        self.inputs.get(index as usize)
    }

    fn slot(&self, slot: SlotId) -> Option<&Value> {
        self.kept.get(slot.index()).or(Some(&Value::Unknown))
    }

    fn now(&self) -> Time {
        Time::default()
    }
}

fn compute(
    translation: &Translation,
    inputs: &[Value],
    kept: &[Value],
) -> Result<Vec<Value>, Rejection> {
    let values = Values { inputs, kept };
    let fields = translation.payload.iter();
    fields
        .map(|field| match field.value.eval(&values) {
            Ok(value) => Ok(value),
            Err(EvalError::Unknown) => Ok(Value::Unknown),
            Err(cause) => Err(Rejection::Unfit {
                field: field.name.clone(),
                cause,
            }),
        })
        .collect()
}
