//! The meaning of a monitor: [`Session::step`] takes an event and the time, and gives a verdict.
//!
//! It is deterministic, so a session can be stored as the events that led to it.

mod blame;
mod checks;
mod context;
mod deadline;
mod event;
mod matching;
mod messages;
mod position;
mod possibilities;
mod possibility;
mod standing;
mod verdict;

use serde::{Deserialize, Serialize};

use crate::Time;
use crate::monitor::{MessageId, Monitor, RoleId, Slot, SlotKind};
use context::{Context, Outage};
use deadline::{Deadline, Spent};
pub use event::{Arrival, CallId, Ending, Event, Failure, Fault, Identity, Mode, Owner};
use messages::Pending;
use position::{Position, Serial};
use possibilities::Possibilities;
pub use standing::{Offer, Standing};
pub use verdict::{
    EdgeId, Finding, Limit, MAX_HELD, MAX_HISTORY, MAX_OVERLAP, MAX_POSSIBILITIES, Outcome,
    Verdict, Violation,
};

/// Older outages than this many are merged into one.
const OUTAGES: usize = 8;

/// One conversation, as one role sees it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Session {
    /// None at all once the session is unchecked or aborted.
    possibilities: Possibilities,
    /// Messages that await their turn, in order of arrival.
    held: Vec<Pending>,
    accepted: Serial,
    spent: Vec<Spent>,
    outages: Vec<Outage>,
    started: Time,
    /// The refusal that every further message gets.
    aborted: Option<Box<Violation>>,
    #[serde(default)]
    owners: Vec<(RoleId, Owner)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// Every message so far was refused or undone.
    Blank,
    Open,
    /// It could be over, and it could go on.
    MayHaveEnded,
    Ended,
    /// It is no longer followed.
    Unchecked,
}

impl Session {
    pub fn start(monitor: &Monitor, now: Time) -> Session {
        let mut session = Session::unchecked(now);
        session.possibilities = Possibilities::start(&session.context(monitor, now));
        session
    }

    /// A session whose earlier messages were not seen.
    pub fn unchecked(now: Time) -> Session {
        Session {
            possibilities: Possibilities::default(),
            held: Vec::new(),
            accepted: 0,
            spent: Vec::new(),
            outages: Vec::new(),
            started: now,
            aborted: None,
            owners: Vec::new(),
        }
    }

    pub fn step(&mut self, monitor: &Monitor, mut event: Event, now: Time) -> Outcome {
        let mut out = Outcome::default();
        let outage = match event {
            Event::Restarted { down_since } => Some((down_since, now)),
            Event::Interrupted { from, to, .. } => Some((from, to)),
            _ => None,
        };
        if let Some((from, to)) = outage {
            self.note_outage(monitor, from, to);
        }
        let cx = &self.context(monitor, now);
        if outage.is_none() {
            self.pass_time(cx, &mut out);
        }
        let claim = match &mut event {
            Event::Message(arrival) => (arrival.sender.take())
                .and_then(|owner| Some((monitor.message(arrival.message)?.from, owner))),
            _ => None,
        };
        match event {
            Event::Claimed(role, owner) => self.claim(role, owner),
            Event::Message(_) if self.is_unchecked() => out.verdict = self.verdict_unjudged(),
            Event::Aborted(cause) => self.abort(cx, *cause, &mut out),
            Event::Message(arrival) => {
                let call = arrival.call;
                out.verdict = self.receive(cx, arrival, &mut out);
                out.attribute(call);
            }
            Event::Ended(call, ending) => self.end_call(cx, call, ending),
            Event::Restarted { .. } => self.lose_calls(cx, self.open_calls().collect()),
            Event::Interrupted { lost, .. } => self.lose_calls(cx, lost),
            Event::Tick => return out,
        }
        if let Some((role, owner)) = claim
            && matches!(
                out.verdict,
                Verdict::Pass | Verdict::Held | Verdict::Unchecked
            )
        {
            self.claim(role, owner);
        }
        self.release(cx, &mut out);
        out
    }

    pub fn owner(&self, role: RoleId) -> Option<&Owner> {
        let claimed = self.owners.iter().find(|(claimed, _)| *claimed == role);
        claimed.map(|(_, owner)| owner)
    }

    /// This session, no longer followed. Its roles keep their owners.
    pub fn given_up(&self, now: Time) -> Session {
        Session {
            owners: self.owners.clone(),
            ..Session::unchecked(now)
        }
    }

    fn claim(&mut self, role: RoleId, owner: Owner) {
        if self.owner(role).is_none() {
            self.owners.push((role, owner));
        }
    }

    /// The session needs an [`Event::Tick`] once the time is later than this.
    pub fn next_timer(&self, monitor: &Monitor) -> Option<Time> {
        let cx = &self.context(monitor, self.started);
        let silence = self.possibilities.deadline(cx, &self.spent);
        let held = self.held.iter().filter_map(|held| held.until);
        held.chain(silence.map(|deadline| deadline.at)).min()
    }

    /// The moment after which the session has ended by expiry, if nothing happens first.
    pub fn expiry(&self, monitor: &Monitor) -> Option<Time> {
        let cx = &self.context(monitor, self.started);
        let mut each = self.positions().map(|position| position.expiry(cx));
        each.try_fold(None, |latest, expiry| Some(latest.max(Some(expiry?))))?
    }

    pub fn phase(&self, monitor: &Monitor, now: Time) -> Phase {
        let cx = &self.context(monitor, now);
        let expired = |position: &Position| position.expiry(cx).is_some_and(|last| now > last);
        if self.aborted.is_some() {
            Phase::Ended
        } else if self.is_unchecked() {
            Phase::Unchecked
        } else if !self.held.is_empty() {
            Phase::Open
        } else if self.is_blank(monitor) {
            Phase::Blank
        } else if self.positions().all(|p| p.has_ended(cx) || expired(p))
            && !self.possibilities.has_doubts()
        {
            Phase::Ended
        } else if self.positions().any(|p| p.may_end(cx) || expired(p)) {
            Phase::MayHaveEnded
        } else {
            Phase::Open
        }
    }

    pub fn aborted(&self) -> Option<&Violation> {
        self.aborted.as_deref()
    }

    /// The calls that have begun and not ended, oldest first.
    pub fn open_calls(&self) -> impl Iterator<Item = CallId> {
        let judged = self.possibilities.iter().take(1);
        let judged = judged.flat_map(|possibility| possibility.open_calls());
        judged.chain(self.held_calls())
    }

    /// Whether it has yet to take or hold a message.
    pub fn is_new(&self) -> bool {
        self.accepted == 0 && self.held.is_empty()
    }

    /// Whether a message of the call has yet to be judged.
    pub fn holds(&self, call: CallId) -> bool {
        self.held.iter().any(|held| held.arrival.call == Some(call))
    }

    /// The request of an open call.
    pub fn request_of(&self, call: CallId) -> Option<MessageId> {
        self.possibilities.iter().find_map(|p| p.request_of(call))
    }

    /// Whether this session began with a retry of a request that `earlier` remembers.
    pub fn retries(&self, earlier: &Session) -> bool {
        let first = self
            .possibilities
            .iter()
            .find_map(|p| p.identities().next());
        let mut known = earlier.possibilities.iter().flat_map(|p| p.identities());
        first.is_some_and(|first| known.any(|request| request == first))
    }

    /// The number of the run that took an open call's request, or 0 outside runs. A run that was
    /// given no number has one above 2^63.
    pub fn run_of(&self, call: CallId) -> u64 {
        let owner = self.possibilities.iter().find_map(|it| it.caller(call));
        owner.map_or(0, |owner| owner.run())
    }

    /// The first moment at which the message is not too early, if it has an edge.
    pub fn earliest(&self, monitor: &Monitor, message: MessageId, run: u64) -> Option<Time> {
        let cx = &self.context(monitor, self.started);
        let each = self.positions().map(|it| it.earliest(cx, message, run));
        each.flatten().min()
    }

    /// The oldest open call, if open calls are about to bring the session to a limit.
    pub fn call_at_limit(&self) -> Option<CallId> {
        let mut crowded = self.possibilities.iter().filter(|p| p.is_crowded());
        crowded.find_map(|possibility| possibility.open_calls().next())
    }

    /// The messages that the session has an edge for.
    pub fn expected(&self, monitor: &Monitor) -> Vec<MessageId> {
        (self.possibilities).expected(&self.context(monitor, self.started))
    }

    fn context<'a>(&self, monitor: &'a Monitor, now: Time) -> Context<'a> {
        Context {
            monitor,
            outages: self.outages.clone(),
            now,
        }
    }

    fn positions(&self) -> impl Iterator<Item = &Position> {
        self.possibilities.iter().map(|p| &p.position)
    }

    /// Whether it is no longer followed, or was aborted.
    pub fn is_unchecked(&self) -> bool {
        self.positions().next().is_none()
    }

    fn is_blank(&self, monitor: &Monitor) -> bool {
        let cx = &self.context(monitor, self.started);
        self.possibilities.iter().all(|p| p.is_blank(cx))
    }

    fn pass_time(&mut self, cx: &Context, out: &mut Outcome) {
        while let Some(deadline) = self.possibilities.deadline(cx, &self.spent)
            && cx.now > deadline.at
        {
            if self.possibilities.has_doubts() {
                // Had a call in doubt not happened, there might be more time.
                self.possibilities.decide_doubts(cx);
            } else {
                self.report_silence(cx, &deadline, out);
            }
        }
        if (self.held.iter()).any(|held| held.until.is_some_and(|until| cx.now > until)) {
            self.release(cx, out);
        }
    }

    fn report_silence(&mut self, cx: &Context, deadline: &Deadline, out: &mut Outcome) {
        out.findings.push(if self.possibilities.pruned {
            Finding::OverLimit(deadline.message, Limit::Possibilities)
        } else {
            let expected = self.possibilities.expected(cx);
            Finding::Violation(Violation::silence(cx.monitor, deadline, expected))
        });
        out.attribute(None);
        let silent = self.positions().find_map(|it| it.strand(deadline.strand));
        (out.silent_runs).push(silent.map_or(0, |strand| strand.owner.run()));
        let missed = self.positions();
        let missed = missed.filter_map(|position| position.next_deadline(cx, &self.spent));
        let missed = missed.map(|deadline| deadline.name()).collect();
        self.spend(missed);
    }

    fn spend(&mut self, deadlines: Vec<Spent>) {
        self.spent.extend(deadlines);
        if self.spent.len() > 2 * MAX_OVERLAP {
            self.spent.drain(..MAX_OVERLAP);
        }
    }

    fn note_outage(&mut self, monitor: &Monitor, from: Time, to: Time) {
        let is_clock = |slot: &Slot| matches!(slot.kind, SlotKind::Clock { .. });
        if !monitor.slots.iter().any(is_clock) {
            return;
        }
        self.outages.push(Outage { from, to });
        if self.outages.len() > OUTAGES {
            let oldest = self.outages.remove(0);
            if let Some(next) = self.outages.first_mut() {
                next.from = oldest.from;
            }
        }
    }

    fn lose_calls(&mut self, cx: &Context, lost: Vec<CallId>) {
        // The replies that these runs await were lost with the proxy, through nobody's fault.
        let mut excused = Vec::new();
        for possibility in self.possibilities.iter() {
            let position = &possibility.position;
            let callers: Vec<_> = possibility.callers(&lost).collect();
            let waiting = (position.strands().iter()).filter(|s| callers.contains(&s.owner));
            let deadlines = waiting.filter_map(|strand| position.deadline_of(cx, strand));
            excused.extend(deadlines.map(|deadline| deadline.name()));
        }
        self.spend(excused);
        for call in lost {
            self.end_call(cx, call, Ending::Failed(Failure::Indefinite));
        }
    }
}
