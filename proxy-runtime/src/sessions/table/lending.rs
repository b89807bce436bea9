//! Sessions that live in a shared store, and are in a table only for a few steps.

use std::sync::Arc;

use sessc_ir::Time;
use sessc_ir::session::{CallId, Event, Phase, Session};

use super::{Key, Table, Traces};
use crate::sessions::{Edition, EditionId};

/// A session as the table gives it back.
pub struct Loan {
    pub edition: EditionId,
    pub session: Session,
    pub active: Time,
    pub traces: Option<Box<Traces>>,
    /// When the table would next have looked at it.
    pub wakeup: Option<Time>,
    pub is_dispensable: bool,
}

impl Table {
    pub fn lend(
        &mut self,
        key: &Key,
        edition: &Arc<Edition>,
        session: Session,
        active: Time,
        traces: Option<Box<Traces>>,
    ) {
        let slot = self.insert(edition, key.clone(), session, active);
        if let Some(tracked) = self.sessions.get_mut(slot) {
            tracked.traces = traces;
        }
        self.schedule(slot);
    }

    /// Its open calls stay open.
    pub fn take_back(&mut self, key: &Key) -> Option<Loan> {
        let slot = self.slot_of(key)?;
        if let Some(early) = self.sessions.get_mut(slot)?.wakeup.take() {
            self.wakeups.remove(&(early, slot));
        }
        self.schedule(slot);
        let timer = self.next_timer(slot);
        let released = self.effects.released.len();
        let tracked = self.take(slot)?;
        self.effects.released.truncate(released);
        let has_calls = tracked.session.open_calls().next().is_some();
        Some(Loan {
            edition: tracked.edition.id,
            active: tracked.active,
            wakeup: if has_calls { timer } else { tracked.wakeup },
            is_dispensable: tracked.dispensable_since.is_some(),
            session: tracked.session.peek().into_owned(),
            traces: tracked.traces,
        })
    }

    pub fn is_evicted(&self, key: &Key) -> bool {
        key.name().is_some_and(|name| self.evicted.contains(name))
    }

    pub fn has_ended(&self, key: &Key) -> bool {
        self.phase_of(key) == Some(Phase::Ended)
    }

    /// Whether its messages are judged, rather than all passed or all refused.
    pub fn is_followed(&self, key: &Key) -> bool {
        self.session(key).is_some_and(|it| it.aborted().is_none())
            && self.phase_of(key) != Some(Phase::Unchecked)
    }

    pub fn interrupt(&mut self, key: &Key, from: Time, to: Time, lost: Vec<CallId>) {
        let Some(slot) = self.slot_of(key) else {
            return;
        };
        let is_orphan = key.name().is_none() && !lost.is_empty();
        self.step_regardless(slot, Event::Interrupted { from, to, lost });
        if is_orphan {
            self.remove(slot);
        }
    }

    /// Like [`Table::give_up`], but also for a session that is not known, whose start may be what
    /// was missed. With no reason, it is on record already.
    pub fn unfollow(&mut self, key: &Key, reason: Option<&str>) {
        if self.session(key).is_some() && !self.is_followed(key) {
            return;
        }
        let edition = self.edition_of(key).unwrap_or(self.editions.current());
        let edition = edition.clone();
        if let Some(reason) = reason {
            self.report(&edition, Some(key), |it| it.unchecked(None, reason.into()));
        }
        let session = self.given_up_under(&edition, key);
        let slot = self.insert(&edition, key.clone(), session, self.now);
        match key {
            Key::Named(_) => self.schedule(slot),
            Key::Unborn(_) => drop(self.remove(slot)),
        }
    }

    /// Drops the sessions that go first when room is short.
    pub fn shed(&mut self) {
        let elsewhere =
            std::mem::replace(&mut self.sessions_elsewhere, self.retention.max_sessions);
        self.make_room();
        self.sessions_elsewhere = elsewhere;
    }

    fn phase_of(&self, key: &Key) -> Option<Phase> {
        self.phase(self.slot_of(key)?)
    }
}
