//! What becomes of a message: it passes, waits for its turn, or is at fault.

use serde::{Deserialize, Serialize};

use super::checks::Objection;
use super::context::Context;
use super::matching::{Patience, Rejection};
use super::possibility::Candidate;
use super::{
    Arrival, CallId, Ending, Failure, Fault, Finding, Limit, MAX_HELD, Mode, Outcome,
    Possibilities, Session, Verdict, Violation,
};
use crate::Time;
use crate::monitor::{OnViolation, ViolationKind};

/// A message that has arrived and has not been judged. Under `observe` it has gone on already.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pending {
    pub arrival: Arrival,
    arrived: Time,
    /// It is out of order if it is still held after this.
    pub until: Option<Time>,
    /// How its call ended meanwhile.
    ending: Option<Ending>,
}

impl Pending {
    fn observed(&self) -> bool {
        self.arrival.mode == Mode::Observe
    }
}

impl Session {
    pub(super) fn receive(&mut self, cx: &Context, arrival: Arrival, out: &mut Outcome) -> Verdict {
        let mut pending = Pending {
            arrival,
            arrived: cx.now,
            until: None,
            ending: None,
        };
        if let Some(verdict) = self.judge_payload(cx, &pending, out) {
            return verdict;
        }
        if let Some(verdict) = self.judge(cx, &mut pending, self.held.len(), out) {
            return verdict;
        }
        let sender = cx.sender(pending.arrival.message);
        let queued = (self.held.iter()).filter(|held| cx.sender(held.arrival.message) == sender);
        if queued.count() >= MAX_HELD {
            return self.over_limit(cx, &pending, Limit::Held, out);
        }
        let observed = pending.observed();
        // One that has to wait can still be cancelled, unless it has gone on.
        if std::mem::take(&mut pending.arrival.one_way) && observed {
            pending.ending = Some(Ending::Acknowledged);
        }
        self.held.push(pending);
        if observed {
            Verdict::Pass
        } else {
            Verdict::Held
        }
    }

    fn judge_payload(&mut self, cx: &Context, it: &Pending, out: &mut Outcome) -> Option<Verdict> {
        let message = it.arrival.message;
        let cause = match it.arrival.fault.as_ref()? {
            Fault::Unreadable(cause) if it.observed() => {
                (out.findings).push(Finding::Unchecked(message, cause.clone()));
                return None;
            }
            Fault::Invalid(cause) | Fault::Unreadable(cause) => cause,
        };
        let violation =
            Violation::bad_payload(cx.monitor, message, self.possibilities.expected(cx), cause);
        out.findings.push(Finding::Violation(violation.clone()));
        (!it.observed()).then(|| self.refuse(cx, it, Verdict::Refused(violation)))
    }

    /// None if the message must wait. The first `ahead` held messages arrived before it.
    fn judge(
        &mut self,
        cx: &Context,
        it: &mut Pending,
        ahead: usize,
        out: &mut Outcome,
    ) -> Option<Verdict> {
        let sender = cx.sender(it.arrival.message);
        let earlier = self.held.get(..ahead).unwrap_or_default();
        let from_sender = |held: &&Pending| cx.sender(held.arrival.message) == sender;
        let answers_held =
            it.arrival.call.is_some() && earlier.iter().any(|h| h.arrival.call == it.arrival.call);
        let behind_own = earlier
            .iter()
            .filter(from_sender)
            .any(|h| h.until.is_none());
        if answers_held || (behind_own && it.arrival.ordered) {
            return None;
        }
        // A program that got a message early may well act on it early.
        let acts_on_early = it.observed() && earlier.iter().any(Pending::observed);
        let rejection = match self.take(cx, it, false, out) {
            Ok(()) => return Some(Verdict::Pass),
            Err(rejection) => rejection,
        };
        let patience = match rejection.patience {
            _ if sender == cx.monitor.role && acts_on_early => Patience::Unlimited,
            _ if sender == cx.monitor.role => Patience::None,
            Patience::Tolerance if behind_own => Patience::Unlimited,
            Patience::Tolerance if it.arrival.ordered => Patience::None,
            patience => patience,
        };
        it.until = match patience {
            Patience::None => return Some(self.reject(cx, it, &rejection, out)),
            Patience::Tolerance => (it.until).or(Some(cx.now.offset(cx.monitor.tolerance.get()))),
            Patience::Unlimited => None,
        };
        let out_of_time = it.until.is_some_and(|until| cx.now > until);
        out_of_time.then(|| self.reject(cx, it, &rejection, out))
    }

    fn take<'a>(
        &mut self,
        cx: &Context<'a>,
        it: &Pending,
        forced: bool,
        out: &mut Outcome,
    ) -> Result<(), Rejection<'a>> {
        let candidate = Candidate {
            arrival: &it.arrival,
            serial: self.accepted + 1,
            arrived: it.arrived,
            forced,
        };
        out.taken.extend(self.possibilities.judge(cx, &candidate)?);
        self.accepted += 1;
        if let Some(call) = it.arrival.call {
            // As a retry, even a one-way message is an attempt that has to end.
            let is_done = it.arrival.one_way && self.request_of(call).is_some();
            if let Some(ending) = it.ending.or(is_done.then_some(Ending::Acknowledged)) {
                self.end_judged_call(cx, call, ending);
            }
        }
        Ok(())
    }

    fn reject(
        &mut self,
        cx: &Context,
        it: &Pending,
        rejection: &Rejection,
        out: &mut Outcome,
    ) -> Verdict {
        let objection = rejection.objection.as_ref();
        if let Some(Objection::OverLimit(limit)) = objection {
            return self.over_limit(cx, it, limit.clone(), out);
        }
        let expected = self.possibilities.expected(cx);
        let violation = Violation::rejected(cx.monitor, it.arrival.message, expected, objection);
        let reported = it.arrival.fault.is_some()
            || (rejection.missed).is_some_and(|deadline| self.spent.contains(&deadline));
        if !reported {
            out.findings.push(Finding::Violation(violation.clone()));
        }
        if it.observed() {
            self.carry_on_after(cx, it, &violation, out)
        } else {
            self.refuse(cx, it, Verdict::Refused(violation))
        }
    }

    /// Follows a message that went on in spite of its fault, as far as the machine can.
    fn carry_on_after(
        &mut self,
        cx: &Context,
        it: &Pending,
        violation: &Violation,
        out: &mut Outcome,
    ) -> Verdict {
        if violation.kind == ViolationKind::Order || self.take(cx, it, true, out).is_err() {
            self.stop_checking(out);
        }
        Verdict::Pass
    }

    fn over_limit(
        &mut self,
        cx: &Context,
        it: &Pending,
        limit: Limit,
        out: &mut Outcome,
    ) -> Verdict {
        let message = it.arrival.message;
        if it.observed() {
            let reason = format!("the session has reached {limit}");
            out.findings.push(Finding::Unchecked(message, reason));
            self.stop_checking(out);
            return Verdict::Unchecked;
        }
        (out.findings).push(Finding::OverLimit(message, limit.clone()));
        self.refuse(cx, it, Verdict::OverLimit(limit))
    }

    /// A caller who is denied its reply cannot know whether its request had an effect.
    fn refuse(&mut self, cx: &Context, it: &Pending, verdict: Verdict) -> Verdict {
        if let Some(call) = it.arrival.call {
            let first = self.possibilities.iter().next();
            let request = first.and_then(|possibility| possibility.request_of(call));
            if request.is_some_and(|request| cx.sender(request) != cx.sender(it.arrival.message)) {
                self.end_judged_call(cx, call, Ending::Failed(Failure::Indefinite));
            }
        }
        verdict
    }

    pub(super) fn abort(&mut self, cx: &Context, cause: Violation, out: &mut Outcome) {
        let blamed = cx.monitor.role_name(cause.blame);
        self.aborted.get_or_insert_with(|| {
            Box::new(Violation {
                reason: format!(
                    "the session was aborted, and {blamed} is to blame: {}",
                    cause.reason
                ),
                expected: Vec::new(),
                consequence: OnViolation::Abort,
                ..cause
            })
        });
        self.stop_checking(out);
    }

    pub(super) fn verdict_unjudged(&self) -> Verdict {
        self.aborted
            .clone()
            .map_or(Verdict::Unchecked, Verdict::Refused)
    }

    fn stop_checking(&mut self, out: &mut Outcome) {
        let verdict = self.verdict_unjudged();
        let waiting = self.held.drain(..).filter(|held| !held.observed());
        let calls = waiting.filter_map(|held| held.arrival.call);
        (out.released).extend(calls.map(|call| (call, verdict.clone())));
        self.possibilities = Possibilities::default();
        self.spent.clear();
    }

    /// Judges each held message whose turn has come, or whose time is up.
    pub(super) fn release(&mut self, cx: &Context, out: &mut Outcome) {
        let mut index = 0;
        while index < self.held.len() {
            let mut pending = self.held.remove(index);
            let Some(verdict) = self.judge(cx, &mut pending, index, out) else {
                self.held.insert(index, pending);
                index += 1;
                continue;
            };
            out.attribute(pending.arrival.call);
            if let Some(call) = pending.arrival.call.filter(|_| !pending.observed()) {
                if verdict != Verdict::Pass {
                    // A trace may hold the reply to a request that would not have gone on.
                    self.held.retain(|held| held.arrival.call != Some(call));
                }
                out.released.push((call, verdict));
            }
            index = 0;
        }
    }

    pub(super) fn end_call(&mut self, cx: &Context, call: CallId, ending: Ending) {
        let of_call = |held: &Pending| held.arrival.call == Some(call);
        let Some(held) = self.held.iter_mut().rfind(|held| of_call(held)) else {
            return self.end_judged_call(cx, call, ending);
        };
        let may_have_effect = match ending {
            Ending::Acknowledged => true,
            Ending::Failed(Failure::Indefinite) => held.observed(),
            Ending::Failed(Failure::Definite) => false,
        };
        if may_have_effect {
            held.ending = Some(ending);
        } else {
            self.held.retain(|held| !of_call(held));
            self.end_judged_call(cx, call, ending);
        }
    }

    fn end_judged_call(&mut self, cx: &Context, call: CallId, ending: Ending) {
        (self.possibilities).end_call(cx, call, ending, self.accepted + 1);
    }

    /// The calls of held messages that have not ended.
    pub(super) fn held_calls(&self) -> impl Iterator<Item = CallId> {
        let open = self.held.iter().filter(|held| held.ending.is_none());
        open.filter_map(|held| held.arrival.call)
    }
}
