//! The ways in which one possibility can accept a message: as new, as a retry or as a reply.

use smallvec::SmallVec;

use super::journal::is_request_like;
use super::{Attempt, Entry, Fate, Possibility, Standing};
use crate::Time;
use crate::monitor::{Carriage, MessageId};
use crate::session::checks::Writes;
use crate::session::context::Context;
use crate::session::matching::{Query, Rejection};
use crate::session::position::{Moments, Move, Serial, StrandId};
use crate::session::{Arrival, EdgeId, Identity, Limit, MAX_HISTORY, MAX_OVERLAP};

/// A message whose turn has come.
pub struct Candidate<'a> {
    pub arrival: &'a Arrival,
    pub serial: Serial,
    pub arrived: Time,
    /// It goes on whatever its guards say.
    pub forced: bool,
}

pub struct Way(Acceptance);

pub type Ways = SmallVec<[Way; 1]>;

type Found<'a> = Result<(), Rejection<'a>>;

// The large variant is the usual one, and none outlives its step.
#[allow(clippy::large_enum_variant)]
enum Acceptance {
    New(Move, Writes, Option<Attempt>),
    Retry {
        request: Serial,
        owner: StrandId,
    },
    /// A fresh reply has taken the place of an earlier one.
    Replace(Box<Possibility>, EdgeId),
    /// A reply to a parked request.
    Park(Attempt),
    /// A reply that changes nothing.
    Close(Attempt),
}

impl Way {
    pub fn is_retry(&self) -> bool {
        matches!(self.0, Acceptance::Retry { .. })
    }

    pub fn edge(&self) -> Option<EdgeId> {
        match &self.0 {
            Acceptance::New(step, ..) => Some(step.edge),
            Acceptance::Replace(_, edge) => Some(*edge),
            _ => None,
        }
    }
}

impl Candidate<'_> {
    fn entry(&self, cx: &Context, owner: StrandId, answers: Option<Serial>) -> Entry {
        Entry {
            serial: self.serial,
            message: self.arrival.message,
            payload: self.arrival.payload.clone(),
            moments: self.moments(cx),
            owner,
            edge: EdgeId::default(),
            answers,
            // An answer has a retry key only on a wire where it is a message of its own.
            identity: (self.arrival.identity)
                .filter(|it| answers.is_none() || it.retry_key.is_some()),
            fate: Fate::Happened,
            forced: self.forced,
            abandons_run: false,
            parked: false,
        }
    }

    fn moments(&self, cx: &Context) -> Moments {
        Moments {
            arrived: self.arrived,
            delivered: cx.now,
            retried: cx.now,
        }
    }
}

impl Possibility {
    /// Adds to `ways`, and fails if there are none.
    pub fn ways<'a>(&self, cx: &Context<'a>, it: &Candidate, ways: &mut Ways) -> Found<'a> {
        let Arrival { message, call, .. } = *it.arrival;
        let is_reply_to = |attempt: &&Attempt| {
            call.is_some()
                && attempt.call == call
                && cx.sender(attempt.message) != cx.sender(message)
        };
        if let Some(attempt) = self.attempts.iter().find(is_reply_to) {
            return self.reply_ways(cx, it, *attempt, ways);
        }
        // A trace that is written by hand may number a retry, its reply, or neither.
        let may_be_reply_to = |attempt: &&Attempt| {
            cx.answers(message, attempt.message)
                && (attempt.call.is_none() || call.is_none() && self.is_answered(attempt.request))
        };
        if let Some(attempt) = self.attempts.iter().find(may_be_reply_to) {
            let as_reply = self.reply_ways(cx, it, *attempt, ways);
            return either(as_reply, self.new_ways(cx, it, None, ways));
        }
        if self.journal.len() >= MAX_HISTORY {
            return Err(Rejection::over_limit(Limit::History));
        }
        if self.attempts.len() >= MAX_OVERLAP {
            return Err(Rejection::over_limit(Limit::Overlap));
        }
        let retry = |(request, owner)| Way(Acceptance::Retry { request, owner });
        let Some(identity) = it.arrival.identity else {
            return self.new_ways(cx, it, None, ways);
        };
        if let Some(earlier) = self.with_same_key(message, identity) {
            ways.push(retry(earlier));
            return Ok(());
        }
        // With no key to tell, a repeat that the protocol also allows as new may be either.
        match self.last_if_equal(cx, message, identity) {
            Some(earlier) => {
                ways.push(retry(earlier));
                self.new_ways(cx, it, None, ways).or(Ok(()))
            }
            None => self.new_ways(cx, it, None, ways),
        }
    }

    fn is_answered(&self, request: Serial) -> bool {
        (self.journal.iter()).any(|entry| entry.answers == Some(request))
            || self.was_answered_long_ago(request)
    }

    fn was_answered_long_ago(&self, request: Serial) -> bool {
        (self.remembered.iter()).any(|r| r.serial == request && r.answered)
    }

    fn with_same_key(&self, message: MessageId, identity: Identity) -> Option<(Serial, StrandId)> {
        identity.retry_key?;
        let recent = (self.journal.iter().rev())
            .find(|entry| entry.message == message && entry.identity == Some(identity));
        recent.map(|entry| (entry.serial, entry.owner)).or_else(|| {
            let mut older = self.remembered.iter().rev();
            let found = older.find(|r| r.message == message && r.identity == identity);
            found.map(|request| (request.serial, request.owner))
        })
    }

    /// The caller's last request to this callee, if an idempotent `message` repeats it.
    fn last_if_equal(
        &self,
        cx: &Context,
        message: MessageId,
        identity: Identity,
    ) -> Option<(Serial, StrandId)> {
        let Carriage::Request {
            idempotent: true, ..
        } = cx.carriage(message)
        else {
            return None;
        };
        let recent = self.journal.iter().rev();
        let recent = recent.map(|e| (e.message, e.identity, e.serial, e.owner));
        let older = self.remembered.iter().rev().filter(|r| r.last);
        let older = older.map(|r| (r.message, Some(r.identity), r.serial, r.owner));
        let (last, its_identity, serial, owner) =
            (recent.chain(older)).find(|(other, ..)| is_request_like(cx, *other, message))?;
        (last == message && its_identity?.payload == identity.payload).then_some((serial, owner))
    }

    fn new_ways<'a>(
        &self,
        cx: &Context<'a>,
        it: &Candidate,
        answering: Option<Attempt>,
        ways: &mut Ways,
    ) -> Found<'a> {
        let query = Query {
            message: it.arrival.message,
            payload: &it.arrival.payload,
            arrived: it.arrived,
            retried: cx.now,
            owner: answering.map(|attempt| attempt.owner),
            run: it.arrival.run,
            forced: it.forced,
            is_at_fault: it.forced,
        };
        self.position.moves(cx, &query, |step, writes| {
            ways.push(Way(Acceptance::New(step, writes, answering)));
        })
    }

    fn reply_ways<'a>(
        &self,
        cx: &Context<'a>,
        it: &Candidate,
        attempt: Attempt,
        ways: &mut Ways,
    ) -> Found<'a> {
        let request = attempt.request;
        let close = || Way(Acceptance::Close(attempt));
        if matches!(attempt.standing, Standing::Refuting { .. }) {
            return Err(Rejection::default());
        }
        if attempt.standing == Standing::Void || self.was_answered_long_ago(request) {
            ways.push(close());
            return Ok(());
        }
        if self.entry(request).is_some_and(|entry| entry.parked) {
            ways.push(Way(Acceptance::Park(attempt)));
            return Ok(());
        }
        let since_request = self.journal.iter().enumerate().rev();
        let mut since_request = since_request.take_while(|(_, entry)| entry.serial != request);
        let Some((index, _)) = since_request.find(|(_, e)| e.answers == Some(request)) else {
            return self.new_ways(cx, it, Some(attempt), ways);
        };
        let mut replaced = self.clone();
        replaced.close(attempt.call, request);
        if let Some(earlier) = replaced.journal.get_mut(index) {
            let first = std::mem::replace(earlier, it.entry(cx, attempt.owner, Some(request)));
            if self.has_met_older_deadline(cx, &first, request) {
                earlier.moments.arrived = first.moments.arrived;
            }
        }
        let orphans = replaced.rebuild(cx, |entry| entry.serial != it.serial)?;
        // The caller has acted on the earlier reply in a way that this one would not allow.
        if !orphans.is_empty() {
            ways.push(close());
            return Ok(());
        }
        let edge = replaced.journal.get(index).map(|entry| entry.edge);
        let replace = Acceptance::Replace(Box::new(replaced), edge.unwrap_or_default());
        ways.push(Way(replace));
        ways.extend(attempt.overlapped.then(close));
        Ok(())
    }

    /// Whether `reply` had a deadline that began before its request. A retry does not restart that,
    /// and need not meet it again.
    fn has_met_older_deadline(&self, cx: &Context, reply: &Entry, request: Serial) -> bool {
        let asked = self.entry(request).and_then(|entry| cx.edge(entry.edge));
        let is_restarted = |clock| asked.is_some_and(|edge| edge.resets.contains(clock));
        let mut bounds = cx.edge(reply.edge).into_iter().flat_map(|it| &it.bounds);
        bounds.any(|bound| cx.restarts_on_retry(bound.clock) && !is_restarted(&bound.clock))
    }

    pub fn accept(&mut self, cx: &Context, it: &Candidate, way: Way) {
        match way.0 {
            Acceptance::New(step, writes, answering) => {
                self.take(cx, it, &step, writes, answering);
            }
            Acceptance::Retry { request, owner } => self.retry(cx, it, request, owner),
            Acceptance::Replace(replaced, _) => *self = *replaced,
            Acceptance::Park(attempt) => {
                self.answer(attempt);
                let mut entry = it.entry(cx, attempt.owner, Some(attempt.request));
                entry.parked = true;
                self.journal.push_back(entry);
            }
            Acceptance::Close(attempt) => self.answer(attempt),
        }
    }

    /// Sets this possibility aside for a request that it does not allow. False if the message
    /// opens no call, and so refutes it at once.
    pub fn lie_dormant(&mut self, cx: &Context, it: &Candidate) -> bool {
        let Arrival { message, call, .. } = *it.arrival;
        if it.arrival.one_way
            || call.is_none_or(|call| self.request_of(call).is_some())
            || matches!(cx.carriage(message), Carriage::Reply { .. })
        {
            return false;
        }
        let resends = self.journal.iter().any(|entry| {
            self.is_in_doubt(entry)
                && entry.message == message
                && entry.payload == it.arrival.payload
        });
        self.attempts.push(Attempt {
            call,
            request: it.serial,
            message,
            owner: StrandId::MAIN,
            overlapped: false,
            standing: Standing::Refuting { resends },
        });
        true
    }

    fn answer(&mut self, attempt: Attempt) {
        self.close(attempt.call, attempt.request);
        self.confirm(attempt.request);
    }

    fn take(
        &mut self,
        cx: &Context,
        it: &Candidate,
        step: &Move,
        writes: Writes,
        answering: Option<Attempt>,
    ) {
        let message = it.arrival.message;
        let is_reply =
            answering.is_some() || matches!(cx.carriage(message), Carriage::Reply { .. });
        let opens = it.arrival.call.filter(|_| !is_reply && !it.arrival.one_way);
        if opens.is_some() || it.arrival.identity.is_some() {
            self.open_journal();
        }
        let owner = (self.position).take(cx, step, writes, it.serial, it.moments(cx));
        let answers = match answering {
            Some(attempt) => {
                self.answer(attempt);
                Some(attempt.request)
            }
            None if is_reply => {
                let request = self.request_answered_by(cx, message, owner);
                // Left open, the call would pass for a retry, and take a second reply.
                let is_its_call = |a: &&Attempt| Some(a.request) == request && a.call.is_some();
                if let Some(attempt) = self.attempts.iter().find(is_its_call) {
                    self.answer(*attempt);
                }
                request
            }
            None => None,
        };
        let mut entry = it.entry(cx, owner, answers);
        entry.edge = step.edge;
        if opens.is_some() {
            entry.fate = Fate::Open;
            self.attempt(it, it.serial, owner);
        }
        if self.base.is_some() {
            self.journal.push_back(entry);
            self.unpark(cx);
        } else {
            self.remember(cx, &entry);
        }
    }

    /// The request that a reply with no call answers: the run's latest that it can.
    fn request_answered_by(
        &self,
        cx: &Context,
        reply: MessageId,
        owner: StrandId,
    ) -> Option<Serial> {
        let mut own = self.journal.iter().rev().filter(|e| e.owner == owner);
        let related = |e: &&Entry| e.message == reply || cx.answers(reply, e.message);
        let latest = own.find(related).filter(|entry| entry.message != reply);
        latest.map(|entry| entry.serial)
    }

    fn attempt(&mut self, it: &Candidate, request: Serial, owner: StrandId) {
        let call = it.arrival.call;
        let mut overlapped = false;
        if request != it.serial {
            self.close(None, request);
            for other in self.attempts.iter_mut().filter(|a| a.request == request) {
                other.overlapped = true;
                overlapped = true;
            }
        }
        self.attempts.push(Attempt {
            call,
            request,
            message: it.arrival.message,
            owner,
            overlapped,
            standing: Standing::Taken,
        });
    }

    fn retry(&mut self, cx: &Context, it: &Candidate, request: Serial, owner: StrandId) {
        self.attempt(it, request, owner);
        let Some(entry) = self.entry_mut(request) else {
            return;
        };
        entry.moments.retried = cx.now;
        if entry.fate != Fate::Happened {
            // This may be the first attempt to reach the callee.
            entry.moments.delivered = cx.now;
        }
        if it.arrival.call.is_none() {
            entry.fate = Fate::Happened;
        }
        self.revive_run(owner);
        let before = self.clone();
        // A revived run may stand in the way of a message that waited for all runs.
        if !self.rebuild_leniently(cx).is_empty() {
            *self = before;
            if let Some(last) = self.journal.iter_mut().rfind(|e| e.owner == owner) {
                last.abandons_run = true;
            }
            if let Some(attempt) = self.attempts.last_mut() {
                attempt.standing = Standing::Void;
            }
        }
    }
}

fn either<'a>(first: Found<'a>, second: Found<'a>) -> Found<'a> {
    let (Err(mut rejection), Err(other)) = (first, second) else {
        return Ok(());
    };
    rejection.merge(other);
    Err(rejection)
}
