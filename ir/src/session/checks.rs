//! The bounds, guards and assignments of one edge.

use std::sync::Arc;

use smallvec::SmallVec;

use super::Limit;
use super::context::Context;
use crate::Time;
use crate::expr::{EvalError, Expr, Scope};
use crate::monitor::{
    Assignment, Bound, Clause, Comparison, Edge, Slot, SlotId, SlotKind, ViolationKind,
};
use crate::value::{Key, Value};

/// The slots as one strand sees them.
#[derive(Clone, Copy)]
pub struct Frame<'a> {
    pub declared: &'a [Slot],
    pub shared: &'a [Value],
    pub own: &'a [Value],
}

/// A frame, with the message that is being judged in it.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub frame: Frame<'a>,
    pub payload: &'a [Value],
    pub arrived: Time,
}

impl Scope for View<'_> {
    fn input(&self, index: u32) -> Option<&Value> {
        self.payload.get(index as usize)
    }

    fn slot(&self, slot: SlotId) -> Option<&Value> {
        let frame = &self.frame;
        match frame.declared.get(slot.index())?.shared {
            true => frame.shared.get(slot.index()),
            false => frame.own.get(slot.index()),
        }
    }

    fn now(&self) -> Time {
        self.arrived
    }
}

/// An assignment whose right side has been evaluated.
#[derive(Clone, Debug)]
pub struct Write {
    pub slot: SlotId,
    key: Option<Key>,
    value: Value,
}

pub type Writes = SmallVec<[Write; 2]>;

/// Why an edge cannot be taken.
#[derive(Clone, Debug)]
pub enum Objection<'a> {
    Late(&'a Clause),
    Early(&'a Clause),
    Expired(&'a Clause),
    /// With the cause, if the clause failed to evaluate.
    False(&'a Clause, ViolationKind, Option<&'static str>),
    OverLimit(Limit),
}

impl Write {
    fn unknown(slot: SlotId) -> Write {
        Write {
            slot,
            key: None,
            value: Value::Unknown,
        }
    }

    pub fn store(self, place: &mut Value) {
        match (self.key, place) {
            (None, place) => *place = self.value,
            (Some(key), Value::Map(map)) => {
                Arc::make_mut(map).insert(key, self.value);
            }
            (Some(_), _) => {}
        }
    }
}

impl View<'_> {
    /// The moment at which a bound begins or ceases to hold, itself included.
    fn threshold(&self, bound: &Bound, slack: i128) -> Result<Time, EvalError> {
        let Some(&Value::Clock { earliest, latest }) = self.slot(bound.clock) else {
            return Err(EvalError::Unknown);
        };
        let limit = match &bound.limit {
            Expr::Const(Value::Duration(limit)) => limit.get(),
            computed => match computed.eval(self)? {
                Value::Duration(limit) => limit.get(),
                _ => return Err(EvalError::Failed("the bound is not a duration")),
            },
        };
        Ok(match bound.comparison {
            Comparison::Below => latest.offset(limit + slack - 1),
            Comparison::AtMost => latest.offset(limit + slack),
            Comparison::AtLeast => earliest.offset(limit - slack),
            Comparison::Above => earliest.offset(limit - slack + 1),
        })
    }

    /// The last moment that an upper bound permits, if it is known and anybody could meet it.
    pub fn last_moment(&self, cx: &Context, bound: &Bound, slack: i128) -> Option<Time> {
        let last = is_upper(bound).then(|| self.threshold(bound, slack).ok())?;
        last.filter(|last| !cx.was_down_at(*last))
    }

    /// The first moment that a lower bound permits, if it is known.
    pub fn first_moment(&self, bound: &Bound, slack: i128) -> Option<Time> {
        (self.threshold(bound, slack).ok()).filter(|_| !is_upper(bound))
    }

    fn check_bound<'a>(
        &self,
        cx: &Context,
        bound: &'a Bound,
        slack: i128,
    ) -> Result<(), Objection<'a>> {
        match self.threshold(bound, slack) {
            Ok(last) if is_upper(bound) && self.arrived > last && !cx.was_down_at(last) => {
                Err(Objection::Late(&bound.clause))
            }
            Ok(first) if !is_upper(bound) && self.arrived < first => {
                Err(Objection::Early(&bound.clause))
            }
            Ok(_) => Ok(()),
            Err(error) => excuse(error, &bound.clause, ViolationKind::Timing),
        }
    }

    /// Checks the edge's bounds and guards, and the expiry of the state that its strand is in.
    pub fn check<'a>(
        &self,
        cx: &Context,
        edge: &'a Edge,
        expiry: Option<&'a Bound>,
    ) -> Result<(), Objection<'a>> {
        let slack = cx.slack(edge.message);
        for bound in &edge.bounds {
            self.check_bound(cx, bound, slack)?;
        }
        for guard in &edge.guards {
            match guard.holds.eval(self) {
                Ok(Value::Bool(true)) => {}
                Ok(_) => return Err(Objection::False(&guard.clause, guard.kind, None)),
                Err(error) => excuse(error, &guard.clause, guard.kind)?,
            }
        }
        // Last, since a guard says more about why the session is over.
        if let Some(expiry) = expiry
            && (self.last_moment(cx, expiry, slack)).is_some_and(|last| self.arrived > last)
        {
            return Err(Objection::Expired(&expiry.clause));
        }
        Ok(())
    }

    /// For a late message that goes on. A deadline that spans several messages is missed only once.
    pub fn stop_missed_clocks(&self, cx: &Context, edge: &Edge) -> Vec<Write> {
        let is_missed = |bound: &&Bound| {
            let last = self.last_moment(cx, bound, cx.slack(edge.message));
            cx.restarts_on_retry(bound.clock) && last.is_some_and(|last| self.arrived > last)
        };
        let missed = edge.bounds.iter().filter(is_missed);
        missed.map(|bound| Write::unknown(bound.clock)).collect()
    }

    /// Evaluates the edge's assignments. When `forced`, one that fails leaves its slot unknown.
    pub fn writes<'a>(&self, edge: &'a Edge, forced: bool) -> Result<Writes, Objection<'a>> {
        let mut writes = Writes::new();
        for assignment in &edge.assignments {
            writes.push(match self.write(assignment) {
                Err(_) if forced => Write::unknown(assignment.slot),
                write => write?,
            });
        }
        Ok(writes)
    }

    fn write<'a>(&self, assignment: &'a Assignment) -> Result<Write, Objection<'a>> {
        let slot = assignment.slot;
        let eval = |expr: &Expr| match expr.eval(self) {
            Ok(value) => Ok(value),
            Err(error) => excuse(error, &assignment.clause, ViolationKind::Refinement)
                .map(|()| Value::Unknown),
        };
        let value = eval(&assignment.value)?;
        let key = match &assignment.key {
            None => None,
            Some(key) => match eval(key)?.as_key() {
                None => return Ok(Write::unknown(slot)),
                key => key,
            },
        };
        let size = match (&key, &value, self.slot(slot)) {
            (Some(key), _, Some(Value::Map(map))) => {
                map.len() + usize::from(!map.contains_key(key))
            }
            (None, Value::List(list), _) => list.len(),
            (None, Value::Map(map), _) => map.len(),
            _ => 0,
        };
        match self.frame.declared.get(slot.index()) {
            Some(Slot {
                name,
                kind: SlotKind::Value {
                    limit: Some(limit), ..
                },
                ..
            }) if size > *limit as usize => Err(Objection::OverLimit(Limit::Collection {
                name: name.clone(),
                limit: *limit,
            })),
            _ => Ok(Write { slot, key, value }),
        }
    }
}

pub fn is_upper(bound: &Bound) -> bool {
    matches!(bound.comparison, Comparison::Below | Comparison::AtMost)
}

/// A clause that needs an unknown value is skipped, and one that fails to evaluate is false.
fn excuse(error: EvalError, clause: &Clause, kind: ViolationKind) -> Result<(), Objection<'_>> {
    match error {
        EvalError::Unknown => Ok(()),
        EvalError::Failed(cause) => Err(Objection::False(clause, kind, Some(cause))),
        EvalError::TooCostly => Err(Objection::OverLimit(Limit::Work(clause.text.clone()))),
    }
}
