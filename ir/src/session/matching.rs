//! Finds the moves that a message can make from one position, or the reason why it has none.

use super::checks::{Objection, View, Writes};
use super::context::Context;
use super::deadline::Spent;
use super::position::{Move, Position, StrandId};
use super::{Limit, MAX_OVERLAP};
use crate::Time;
use crate::monitor::{Carriage, MessageId};
use crate::value::Value;

pub struct Query<'a> {
    pub message: MessageId,
    pub payload: &'a [Value],
    pub arrived: Time,
    /// As [`super::position::Moments::retried`]. It is the time that an assignment reads.
    pub retried: Time,
    /// Only this run may take the message, as when it answers that run's request.
    pub owner: Option<StrandId>,
    /// As [`super::Arrival::run`].
    pub run: u64,
    /// The message goes on whatever its guards say.
    pub forced: bool,
    /// It has been reported, and went on all the same.
    pub is_at_fault: bool,
}

/// How long a peer's message that is not yet due may be held.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Patience {
    #[default]
    None,
    /// It may have overtaken a message of its own sender.
    Tolerance,
    /// It has overtaken another peer's.
    Unlimited,
}

/// Why a message cannot be taken, gathered over all possibilities.
#[derive(Clone, Debug, Default)]
pub struct Rejection<'a> {
    /// None where no edge carries the message.
    pub objection: Option<Objection<'a>>,
    /// The deadline that a late message has missed.
    pub missed: Option<Spent>,
    pub patience: Patience,
}

impl<'a> Rejection<'a> {
    pub fn over_limit(limit: Limit) -> Rejection<'a> {
        Rejection {
            objection: Some(Objection::OverLimit(limit)),
            ..Rejection::default()
        }
    }

    /// Keeps the first objection, unless a limit stopped an edge that might have let it pass.
    pub fn merge(&mut self, other: Rejection<'a>) {
        self.patience = self.patience.max(other.patience);
        if self.objection.is_none() || matches!(other.objection, Some(Objection::OverLimit(_))) {
            self.objection = other.objection;
            self.missed = other.missed;
        }
    }
}

impl Position {
    /// Hands over each move that the message can make, and fails if there is none.
    pub fn moves<'a>(
        &self,
        cx: &Context<'a>,
        query: &Query,
        mut found: impl FnMut(Move, Writes),
    ) -> Result<(), Rejection<'a>> {
        let mut last_found = None;
        let mut rejection = Rejection::default();
        let mut objecting = Vec::new();
        // A call that began in time may be answered after the expiry.
        let is_reply = matches!(cx.carriage(query.message), Carriage::Reply { .. });
        let lasts = is_reply || cx.skew(query.message).is_some_and(|it| it.may_be_later);
        self.each_move(cx, Some(query.message), &mut |strand, step, edge, free| {
            if query.owner.is_some_and(|owner| owner != step.owner) {
                return;
            }
            if !step.fits_run(query.run) {
                return;
            }
            if !free {
                rejection.patience = Patience::Unlimited;
                return;
            }
            if last_found
                .is_some_and(|(edge, last)| edge == step.edge && self.are_twins(cx, last, strand))
            {
                return;
            }
            let view = View {
                frame: self.frame(cx, strand),
                payload: query.payload,
                arrived: query.arrived,
            };
            let expiry = cx.expiry(strand.state, query.message);
            let checked = if step.starts_run() && self.strands().len() >= MAX_OVERLAP {
                Err(Objection::OverLimit(Limit::Overlap))
            } else if query.forced {
                Ok(())
            } else {
                view.check(cx, edge, expiry.filter(|_| !step.is_anytime() && !lasts))
            };
            let arrived = query.retried;
            match checked.and_then(|()| View { arrived, ..view }.writes(edge, query.forced)) {
                Ok(mut writes) => {
                    if query.is_at_fault {
                        writes.extend(view.stop_missed_clocks(cx, edge));
                    }
                    last_found = Some((step.edge, step.strand));
                    found(step.numbering(query.run), writes);
                }
                Err(objection) => {
                    objecting.push(strand.id);
                    rejection.merge(Rejection {
                        missed: match objection {
                            Objection::Late(_) => self.deadline_of(cx, strand).map(|d| d.name()),
                            _ => None,
                        },
                        objection: Some(objection),
                        patience: Patience::None,
                    });
                }
            }
        });
        if last_found.is_some() {
            return Ok(());
        }
        rejection.patience = rejection.patience.max(self.patience(cx, query, &objecting));
        Err(rejection)
    }

    /// A strand that has an edge for the message has judged it, and waits for nothing.
    fn patience(&self, cx: &Context, query: &Query, objecting: &[StrandId]) -> Patience {
        let mut objecting = objecting.iter().peekable();
        let strands = self.strands().iter().filter(|strand| {
            let judged = objecting.peek() == Some(&&strand.id);
            while objecting.next_if_eq(&&strand.id).is_some() {}
            !judged
        });
        let asked = strands.filter(|s| query.owner.is_none_or(|owner| owner == s.owner));
        let each = asked.map(|strand| cx.state(strand.state)).map(|state| {
            if state.waiting.contains(&query.message) {
                Patience::Unlimited
            } else if state.overtaking.contains(&query.message) {
                Patience::Tolerance
            } else {
                Patience::None
            }
        });
        each.max().unwrap_or_default()
    }

    /// Adds the messages that have an edge here.
    pub fn collect_expected(&self, cx: &Context, expected: &mut Vec<MessageId>) {
        self.each_move(cx, None, &mut |_, _, edge, free| {
            if free {
                expected.push(edge.message);
            }
        });
    }
}
