//! Timers, and the end of a session's stay in memory.

use sessc_ir::Time;
use sessc_ir::session::{Event, Phase};

use super::{Key, Table, Tracked};
use crate::sessions::evicted::fingerprint;
use crate::sessions::store::Change;

impl Table {
    /// Lets time pass. Call it before anything else that happens at `now`.
    pub fn advance(&mut self, now: Time) {
        self.pack_just_ended();
        while let Some(&(wakeup, slot)) = self.wakeups.first()
            && wakeup < now
        {
            self.wakeups.pop_first();
            self.now = self.now.max(wakeup.offset(1));
            self.wake(slot);
        }
        self.now = self.now.max(now);
    }

    /// [`Self::advance`] has nothing to do until after this.
    pub fn next_wakeup(&self) -> Option<Time> {
        self.wakeups.first().map(|(wakeup, _)| *wakeup)
    }

    /// Nothing could reach any session from `down_since` until `now`.
    pub fn restart(&mut self, down_since: Time, now: Time) {
        self.now = self.now.max(now);
        let slots: Vec<_> = self.sessions.iter().map(|(slot, _)| slot).collect();
        for slot in slots {
            self.step_regardless(slot, Event::Restarted { down_since });
            if (self.sessions.get(slot)).is_some_and(|tracked| tracked.key.name().is_none()) {
                self.remove(slot);
            }
        }
    }

    /// Ends a session whose key cannot come again, such as that of a closed connection.
    pub fn close(&mut self, key: &Key) {
        if let Some(slot) = self.slot_of(key) {
            self.report_if_incomplete(slot, "the connection closed before the session's end");
            self.remove(slot);
        }
    }

    /// Stops following a session, as when its messages can no longer be read.
    pub fn give_up(&mut self, key: &Key, reason: &str) {
        let phase = self.slot_of(key).and_then(|slot| self.phase(slot));
        if phase == Some(Phase::Unchecked) {
            return;
        }
        let edition = self
            .edition_of(key)
            .unwrap_or(self.editions.current())
            .clone();
        self.report(&edition, Some(key), |subject| {
            subject.unchecked(None, reason.into())
        });
        // One that has had no message yet will have none, so there is nothing to keep.
        if let Some(rest) = self.session(key).map(|it| it.given_up(self.now)) {
            let slot = self.insert(&edition, key.clone(), rest, self.now);
            self.step_regardless(slot, Event::Tick);
        }
    }

    fn wake(&mut self, slot: usize) {
        let Some(tracked) = self.sessions.get_mut(slot) else {
            return;
        };
        tracked.wakeup = Some(tracked.due).filter(|due| *due >= self.now);
        if let Some(later) = tracked.wakeup {
            self.wakeups.insert((later, slot));
            return;
        }
        if let Some(timer) = self.next_timer(slot) {
            return match timer < self.now {
                true => {
                    self.excuse_if_failing(slot);
                    self.step_regardless(slot, Event::Tick);
                }
                false => self.schedule(slot),
            };
        }
        let (Some(tracked), Some(phase)) = (self.sessions.get(slot), self.standing(slot)) else {
            return;
        };
        let expiry = tracked.session.expiry(&tracked.edition.ir.monitor);
        if self.awaits_call(tracked) {
            // The end of the call schedules it again.
            self.pack_later(slot);
        } else if self.leaves_at(tracked, phase, expiry) >= self.now {
            self.schedule(slot);
        } else if matches!(phase, Phase::Ended | Phase::Blank) {
            self.remove(slot);
        } else {
            self.report_if_incomplete(slot, "the session went idle before its end");
            self.evict(slot);
        }
    }

    fn awaits_call(&self, tracked: &Tracked) -> bool {
        self.calls_are_live && tracked.session.open_calls().next().is_some()
    }

    fn leaves_at(&self, tracked: &Tracked, phase: Phase, expiry: Option<Time>) -> Time {
        let active = tracked.active;
        match (phase, expiry) {
            (_, Some(expiry)) => expiry.max(active).after(self.retention.remember),
            (Phase::Ended | Phase::Unchecked, _) => active.after(self.retention.remember),
            _ => active.after(self.retention.idle),
        }
    }

    pub(super) fn schedule(&mut self, slot: usize) {
        let (Some(tracked), Some(phase)) = (self.sessions.get(slot), self.standing(slot)) else {
            return;
        };
        let due = self.next_timer(slot).unwrap_or_else(|| {
            match tracked.session.expiry(&tracked.edition.ir.monitor) {
                Some(expiry) if expiry >= self.now => expiry,
                expiry => self.leaves_at(tracked, phase, expiry),
            }
        });
        let dispensable =
            matches!(phase, Phase::Ended | Phase::Unchecked) && !self.awaits_call(tracked);
        let Some(tracked) = self.sessions.get_mut(slot) else {
            return;
        };
        tracked.due = due;
        if tracked.wakeup.is_none_or(|wakeup| due < wakeup) {
            if let Some(later) = tracked.wakeup.replace(due) {
                self.wakeups.remove(&(later, slot));
            }
            self.wakeups.insert((due, slot));
        }
        if dispensable && tracked.dispensable_since.is_none() {
            tracked.dispensable_since = Some(self.now);
            self.dispensable.insert((self.now, slot));
            self.just_ended = Some(slot);
        } else if let Some(since) = tracked.dispensable_since.take_if(|_| !dispensable) {
            self.dispensable.remove(&(since, slot));
        }
        self.pack_later(slot);
    }

    /// Whether there is room for one more session, once the dispensable ones have gone.
    pub(super) fn make_room(&mut self) -> bool {
        while self.sessions.len() + self.sessions_elsewhere >= self.retention.max_sessions {
            let Some((_, slot)) = self.dispensable.pop_first() else {
                return false;
            };
            if self.standing(slot) == Some(Phase::Ended) {
                self.remove(slot);
            } else {
                self.evict(slot);
            }
        }
        true
    }

    fn report_if_incomplete(&mut self, slot: usize, reason: &str) {
        if let (Some(tracked), Some(Phase::Open)) = (self.sessions.get(slot), self.standing(slot)) {
            let (edition, key) = (tracked.edition.clone(), tracked.key.clone());
            let expected = tracked.session.expected(&edition.ir.monitor);
            self.report(&edition, Some(&key), |s| s.incomplete(&expected, reason));
        }
    }

    /// Drops a session that may yet go on.
    pub(super) fn evict(&mut self, slot: usize) -> Option<Key> {
        // Marked first, so that no crash leaves the key neither kept nor marked.
        let key = self.sessions.get(slot)?.key.clone();
        self.mark_evicted(&key);
        self.remove(slot);
        Some(key)
    }

    pub fn mark_evicted(&mut self, key: &Key) {
        if let Some(name) = key.name() {
            self.evicted.insert(fingerprint(name));
            self.log(&Change::Evicted(vec![fingerprint(name)]));
        }
    }
}
