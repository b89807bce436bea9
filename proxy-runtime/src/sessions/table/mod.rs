//! All sessions by key, with their timers. The caller tells the time.

mod attachments;
mod editions;
mod finding;
mod index;
mod ledgers;
mod lending;
mod news;
mod owners;
mod packing;
mod persistence;
mod retention;
mod traces;

use std::collections::{BTreeSet, VecDeque};
use std::io;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sessc_ir::Time;
use sessc_ir::monitor::OnViolation;
use sessc_ir::session::{
    Arrival, CallId, EdgeId, Ending, Event, Failure, Finding, Mode, Outcome, Phase, Session,
    Verdict, Violation,
};
use slab::Slab;

use super::edition::Editions;
use super::evicted::Evicted;
use super::store::{Change, Store};
use super::stragglers::Stragglers;
use super::{Edition, Retention};
use crate::TraceId;
use crate::records::{Record, Subject};
pub use attachments::{Attached, Attachment};
pub use finding::MAX_KEY_BYTES;
use index::Index;
pub use news::{Gist, News};
use packing::Packable;
pub use persistence::Compaction;
pub use traces::Traces;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Key {
    /// As it was sent.
    Named(Arc<str>),
    /// The session of this call, whose reply is to bring the key.
    Unborn(CallId),
}

impl Key {
    pub fn name(&self) -> Option<&Arc<str>> {
        match self {
            Key::Named(name) => Some(name),
            Key::Unborn(_) => None,
        }
    }
}

struct Tracked {
    key: Key,
    edition: Arc<Edition>,
    session: Packable,
    /// It is in `Table::unpacked`.
    awaits_packing: bool,
    /// When its last message came, or its last call ended.
    active: Time,
    /// When it next needs a look.
    due: Time,
    /// Its place in `Table::wakeups`, which may be earlier than `due`.
    wakeup: Option<Time>,
    /// Its place in `Table::dispensable`.
    dispensable_since: Option<Time>,
    /// What a translating proxy keeps with the session.
    attachment: Option<Box<Attachment>>,
    /// What the session wire does.
    ledger: Option<Box<Attachment>>,
    traces: Option<Box<Traces>>,
    /// The store's segment in which its history begins.
    segment: u32,
}

/// What the table's steps have produced, for the caller to take.
#[derive(Default)]
pub struct Effects {
    pub records: Vec<Record>,
    pub released: Vec<(CallId, Verdict)>,
    pub taken: Vec<EdgeId>,
    pub aborted: Vec<Aborted>,
    /// Only with [`Table::tells_news`].
    pub news: Vec<News>,
}

pub struct Aborted {
    pub key: Key,
    pub edition: Arc<Edition>,
    /// The calls that were open, and now wait in vain.
    pub calls: Vec<CallId>,
    pub cause: Violation,
    /// What its messages get from now on.
    pub refusal: Violation,
}

pub struct Table {
    pub editions: Editions,
    pub retention: Retention,
    /// Until then, a key that was not seen before is `unchecked`.
    pub adopt_until: Time,
    /// With the moment until which they may come.
    pub stragglers: Option<(Arc<Stragglers>, Time)>,
    /// A trace need not say when a call succeeded, so there an open call keeps no session alive.
    pub calls_are_live: bool,
    /// Sessions that count against the limit, and are in no table.
    pub sessions_elsewhere: usize,
    pub tells_news: bool,
    pub effects: Effects,
    /// The call whose message is being judged, if it is part of a trace.
    traced_call: Option<(CallId, TraceId)>,
    sessions: Slab<Tracked>,
    index: Index,
    wakeups: BTreeSet<(Time, usize)>,
    /// Ended and unchecked sessions, which go first when room is short.
    dispensable: BTreeSet<(Time, usize)>,
    /// Slots that await packing, oldest first. One may have been emptied or taken over since.
    unpacked: VecDeque<usize>,
    just_ended: Option<usize>,
    evicted: Evicted,

    store: Option<Store>,
    /// The next session to copy into the store's newest segment, while older ones remain.
    copying: Option<usize>,
    /// Since then, the store has taken no message.
    failing_since: Option<Time>,
    now: Time,
}

impl Table {
    pub fn new(edition: Arc<Edition>, retention: Retention) -> Table {
        Table {
            editions: Editions::new(edition),
            retention,
            adopt_until: Time(i64::MIN),
            stragglers: None,
            calls_are_live: true,
            sessions_elsewhere: 0,
            tells_news: false,
            traced_call: None,
            effects: Effects::default(),
            sessions: Slab::new(),
            index: Index::default(),
            wakeups: BTreeSet::new(),
            dispensable: BTreeSet::new(),
            unpacked: VecDeque::new(),
            just_ended: None,
            evicted: Evicted::default(),
            store: None,
            copying: None,
            failing_since: None,
            now: Time(i64::MIN),
        }
    }

    pub fn session_count(&self) -> usize {
        self.sessions.len()
    }

    pub fn open_count(&self) -> usize {
        self.sessions.len() - self.dispensable.len()
    }

    pub fn now(&self) -> Time {
        self.now
    }

    pub fn session(&self, key: &Key) -> Option<&Session> {
        let tracked = self.sessions.get(self.slot_of(key)?)?;
        Some(&tracked.session)
    }

    /// Whether a known session would take the message now. It leaves no mark.
    pub fn would_pass(&self, edition: &Edition, key: &Key, arrival: Arrival) -> bool {
        self.session_under(edition, key)
            .cloned()
            .is_some_and(|mut session| {
                let outcome = session.step(&edition.ir.monitor, Event::Message(arrival), self.now);
                outcome.verdict == Verdict::Pass
            })
    }

    pub fn is_open(&self, key: &Key, call: CallId) -> bool {
        (self.session(key)).is_some_and(|session| session.open_calls().any(|open| open == call))
    }

    /// The same, but also true in a session that is not followed, and quick to ask of many.
    pub fn may_be_open(&self, key: &Key, call: CallId) -> bool {
        let tracked = self.slot_of(key).and_then(|slot| self.sessions.get(slot));
        tracked.map(|it| it.session.peek()).is_some_and(|session| {
            session.is_unchecked() || session.open_calls().any(|open| open == call)
        })
    }

    pub fn end_call(&mut self, key: &Key, call: CallId, ending: Ending) {
        let Some(slot) = self.slot_of(key) else {
            return;
        };
        self.step_regardless(slot, Event::Ended(call, ending));
        if key.name().is_none() {
            self.remove(slot);
        } else if ending == Ending::Failed(Failure::Definite) {
            self.remove_if_blank(slot);
        }
    }

    /// Stores the event, and then lets the session take it.
    fn step(&mut self, slot: usize, event: Event) -> io::Result<Verdict> {
        let stored = self.log_step(slot, &event, Store::write_now);
        self.note_stored(stored)?;
        Ok(self.conclude(slot, event))
    }

    /// For an event that cannot be refused. If the store fails, it gets the event later.
    fn step_regardless(&mut self, slot: usize, event: Event) {
        let _ = self.log_step(slot, &event, |store, change| {
            store.queue(change);
            Ok(())
        });
        self.conclude(slot, event);
    }

    /// Takes a stored event, and carries out what follows from it.
    fn conclude(&mut self, slot: usize, event: Event) -> Verdict {
        let gist = self.gist(slot, &event);
        let outcome = self.apply(slot, event);
        self.tell(slot, gist, &outcome);
        self.effects.released.extend(outcome.released);
        self.effects.taken.extend(outcome.taken);
        if !outcome.findings.is_empty()
            && let Some(tracked) = self.sessions.get(slot)
        {
            let (edition, key) = (tracked.edition.clone(), tracked.key.clone());
            // Taken first, since one finding can end the session that the next is about.
            let calls = outcome.finding_calls.into_iter();
            let causes: Vec<_> = calls.map(|it| (it, self.trace_of(&key, it))).collect();
            for (finding, (call, trace_id)) in outcome.findings.into_iter().zip(causes) {
                self.find(&edition, &key, finding, call, trace_id);
            }
        }
        self.keep_traces(slot);
        outcome.verdict
    }

    /// Puts a finding on record, and aborts its session if the protocol says so.
    fn find(
        &mut self,
        edition: &Edition,
        key: &Key,
        finding: Finding,
        call: Option<CallId>,
        trace_id: Option<TraceId>,
    ) {
        let fatal = match &finding {
            Finding::Violation(violation)
                if violation.consequence == OnViolation::Abort
                    && edition.mode(violation.message) == Mode::Enforce =>
            {
                Some(violation.clone())
            }
            _ => None,
        };
        self.report(edition, Some(key), |subject| Record {
            call,
            trace_id,
            ..subject.finding(finding)
        });
        if let Some(cause) = fatal {
            self.abort(key, cause);
        }
    }

    /// Ends a session because a peer has, which is put on record since no violation here shows it.
    pub fn abort_for_peer(&mut self, key: &Key, cause: Box<Violation>) {
        if self.session(key).is_some_and(|it| it.aborted().is_none())
            && let Some(edition) = self.edition_of(key).cloned()
        {
            self.report(&edition, Some(key), |subject| subject.aborted(&cause));
            self.abort(key, cause);
        }
    }

    pub fn abort(&mut self, key: &Key, cause: Box<Violation>) {
        let session = self
            .session(key)
            .filter(|session| session.aborted().is_none());
        let (Some(session), Some(slot)) = (session, self.slot_of(key)) else {
            return;
        };
        let calls = session.open_calls().collect();
        self.step_regardless(slot, Event::Aborted(cause.clone()));
        if let Some(refusal) = self.session(key).and_then(Session::aborted).cloned()
            && let Some(edition) = self.edition_of(key).cloned()
        {
            let key = key.clone();
            self.effects.aborted.push(Aborted {
                key,
                edition,
                calls,
                cause: *cause,
                refusal,
            });
        }
    }

    fn apply(&mut self, slot: usize, event: Event) -> Outcome {
        let Some(tracked) = self.sessions.get_mut(slot) else {
            return Outcome::default();
        };
        if matches!(event, Event::Message(_) | Event::Ended(..)) {
            tracked.active = self.now;
        }
        let monitor = &tracked.edition.ir.monitor;
        let outcome = (tracked.session).change(|session| session.step(monitor, event, self.now));
        self.schedule(slot);
        outcome
    }

    fn report(
        &mut self,
        edition: &Edition,
        key: Option<&Key>,
        record: impl FnOnce(&Subject) -> Record,
    ) {
        let own = self.traced_call.map(|(_, trace)| trace);
        let trace_id = own.or_else(|| self.trace_of(key?, None));
        self.effects.records.push(record(&Subject {
            trace_id,
            monitor: &edition.ir.monitor,
            session: key.and_then(Key::name),
            at: self.now,
        }));
    }

    fn phase(&self, slot: usize) -> Option<Phase> {
        let tracked = self.sessions.get(slot)?;
        let phase = tracked.session.phase(&tracked.edition.ir.monitor, self.now);
        Some(match (phase, &tracked.attachment) {
            (Phase::Blank, Some(attachment)) if attachment.at_rest => Phase::MayHaveEnded,
            (Phase::Blank, Some(_)) => Phase::Open,
            _ => phase,
        })
    }

    /// Takes the place of any session with this key. In the store it does so when it is copied.
    fn insert(
        &mut self,
        edition: &Arc<Edition>,
        key: Key,
        session: Session,
        active: Time,
    ) -> usize {
        self.editions.enter(edition);
        let replaced = self.slot_of(&key);
        let replaced = replaced.and_then(|slot| self.take(slot));
        let slot = self.sessions.insert(Tracked {
            key: key.clone(),
            edition: edition.clone(),
            session: session.into(),
            awaits_packing: false,
            active,
            due: active,
            wakeup: None,
            dispensable_since: None,
            attachment: None,
            traces: None,
            ledger: replaced.and_then(|tracked| tracked.ledger),
            segment: 0,
        });
        self.index.insert(&key, slot);
        self.pack_later(slot);
        slot
    }

    fn remove(&mut self, slot: usize) -> Option<Tracked> {
        let tracked = self.take(slot)?;
        self.log(&Change::Remove(tracked.key.clone()));
        Some(tracked)
    }

    fn take(&mut self, slot: usize) -> Option<Tracked> {
        let tracked = self.sessions.try_remove(slot)?;
        self.editions.leave(tracked.edition.id);
        self.index.remove(&tracked.key, slot);
        if let Some(wakeup) = tracked.wakeup {
            self.wakeups.remove(&(wakeup, slot));
        }
        if let Some(since) = tracked.dispensable_since {
            self.dispensable.remove(&(since, slot));
        }
        let waiting = tracked.session.open_calls();
        (self.effects.released).extend(waiting.map(|call| (call, Verdict::Unchecked)));
        Some(tracked)
    }

    fn remove_if_blank(&mut self, slot: usize) {
        if self.standing(slot) == Some(Phase::Blank) {
            self.remove(slot);
        }
    }
}
