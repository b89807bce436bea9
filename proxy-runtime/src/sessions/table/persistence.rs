//! Keeps the table and its store in step.
//!
//! In each segment of the store, a session begins with a snapshot and goes on as events. To
//! compact, the table starts a segment, copies the sessions into it a few at a time, and then
//! drops the older ones.

use std::borrow::Cow;
use std::io;

use sessc_ir::Time;
use sessc_ir::session::{Event, Session};

use super::{Effects, Key, Table};
use crate::sessions::store::{Change, OpenError, Origin, Store};

/// Sessions copied in one go, during which no message is judged.
const COPY_BATCH: usize = 512;

impl Table {
    /// Reads back what the store holds, and keeps every later change in it.
    /// Returns the last moment at which the proxy was known to be up.
    pub fn recover(&mut self, mut store: Store, now: impl Fn() -> Time) -> Result<Time, OpenError> {
        store.read(|origin, change| self.redo(origin, change))?;
        let down_since = store.last_alive().unwrap_or(self.now).max(self.now);
        self.restart(down_since, now());
        self.effects = Effects::default();
        let failed = store.failure_to_open();
        self.store = Some(store);
        self.begin_segment().map_err(&failed)?;
        while self.copy_some().map_err(&failed)? {}
        let store = self.store.as_mut();
        (store.map_or(Ok(()), |store| store.finish_compaction().run())).map_err(failed)?;
        Ok(down_since)
    }

    fn redo(&mut self, origin: Origin, change: Change) {
        match change {
            // Another machine's states mean nothing in this one.
            Change::Snapshot(key, ..) | Change::Rename(_, key) if origin == Origin::OtherIr => {
                self.insert(key, Session::unchecked(self.now), self.now);
            }
            Change::Snapshot(key, active, session) => {
                self.now = self.now.max(active);
                self.insert(key, session.into_owned(), active);
            }
            Change::Step(key, at, event) => {
                self.now = at;
                if let Some(&slot) = self.by_key.get(&key) {
                    self.apply(slot, event.into_owned());
                }
            }
            Change::Rename(old, new) => {
                if let Some(&slot) = self.by_key.get(&old) {
                    self.rename(slot, new);
                }
            }
            Change::Attach(key, attachment) => {
                let slot = self.by_key.get(&key).filter(|_| origin == Origin::ThisIr);
                if let Some(tracked) = slot.and_then(|slot| self.sessions.get_mut(*slot)) {
                    tracked.attachment = Some(attachment.into_owned());
                }
            }
            // Whatever the machine, its peers still await their envelopes and receipts.
            Change::Ledger(key, ledger) => {
                let slot = self.by_key.get(&key);
                if let Some(tracked) = slot.and_then(|slot| self.sessions.get_mut(*slot)) {
                    tracked.ledger = Some(ledger.into_owned());
                }
            }
            Change::Remove(key) => {
                if let Some(&slot) = self.by_key.get(&key) {
                    self.remove(slot);
                }
            }
            Change::Evicted(keys) => keys.into_iter().for_each(|key| self.evicted.insert(key)),
        }
        self.effects = Effects::default();
    }

    pub fn store(&mut self) -> Option<&mut Store> {
        self.store.as_mut()
    }

    pub(super) fn log(&mut self, change: &Change) {
        if let Some(store) = &mut self.store {
            store.queue(change);
        }
    }

    pub(super) fn log_step(
        &mut self,
        slot: usize,
        event: &Event,
        write: impl FnOnce(&mut Store, &Change) -> io::Result<()>,
    ) -> io::Result<()> {
        self.copy(slot);
        let (Some(store), Some(tracked)) = (&mut self.store, self.sessions.get(slot)) else {
            return Ok(());
        };
        let step = Change::Step(tracked.key.clone(), self.now, Cow::Borrowed(event));
        write(store, &step)
    }

    pub(super) fn rename(&mut self, slot: usize, key: Key) {
        self.copy(slot);
        if let Some(tracked) = self.sessions.get_mut(slot) {
            let old = std::mem::replace(&mut tracked.key, key.clone());
            self.by_key.remove(&old);
            self.by_key.insert(key.clone(), slot);
            self.log(&Change::Rename(old, key));
        }
    }

    /// Puts the session in the newest segment, unless it is there.
    pub(super) fn copy(&mut self, slot: usize) {
        if let (Some(store), Some(tracked)) = (&mut self.store, self.sessions.get_mut(slot))
            && tracked.segment != store.segment()
        {
            tracked.segment = store.segment();
            let (key, session) = (tracked.key.clone(), Cow::Borrowed(&tracked.session));
            store.queue(&Change::Snapshot(key, tracked.active, session));
            if let Some(ledger) = &tracked.ledger {
                store.queue(&Change::Ledger(tracked.key.clone(), Cow::Borrowed(ledger)));
            }
            if let Some(attachment) = &tracked.attachment {
                store.queue(&Change::Attach(
                    tracked.key.clone(),
                    Cow::Borrowed(attachment),
                ));
            }
        }
    }

    fn begin_segment(&mut self) -> io::Result<()> {
        if let Some(store) = &mut self.store {
            store.begin_segment()?;
            store.queue(&Change::Evicted(self.evicted.fingerprints()));
            self.copying = Some(0);
        }
        Ok(())
    }

    /// Whether there are more to copy.
    fn copy_some(&mut self) -> io::Result<bool> {
        let Some(first) = self.copying else {
            return Ok(false);
        };
        let end = first + COPY_BATCH;
        (first..end).for_each(|slot| self.copy(slot));
        self.store.as_mut().map_or(Ok(()), Store::write_queued)?;
        self.copying = (end < self.sessions.capacity()).then_some(end);
        Ok(self.copying.is_some())
    }

    /// Does a little of the store's compaction, if it needs one.
    pub fn compact_some(&mut self) -> io::Result<Compaction> {
        let Some(store) = &self.store else {
            return Ok(Compaction::NotNeeded);
        };
        if store.has_gap() || (self.copying.is_none() && store.has_outgrown()) {
            self.begin_segment()?;
        }
        if self.copying.is_none() {
            return Ok(Compaction::NotNeeded);
        }
        Ok(match self.copy_some()? {
            true => Compaction::Copying,
            false => Compaction::Copied,
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compaction {
    NotNeeded,
    Copying,
    /// The older segments can go.
    Copied,
}
