//! Keeps the table and its store in step.
//!
//! In each segment of the store, a session begins whole and goes on as events. To
//! compact, the table starts a segment, copies the sessions into it a few at a time, and then
//! drops the older ones.

use std::borrow::Cow;
use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use sessc_ir::session::{Event, Outcome};
use sessc_ir::{Ir, Time};

use super::{Attachment, Effects, Gist, Key, Table, Tracked};
use crate::sessions::store::{Change, OpenError, Store, Whole};
use crate::sessions::{Edition, EditionId, Settings};

/// Sessions copied in one go, during which no message is judged.
const COPY_BATCH: usize = 512;

/// The editions that a store has declared, by the ids that it has for them.
type Declared = HashMap<EditionId, Arc<Edition>>;

impl Tracked {
    fn whole(&self) -> Whole<'_> {
        Whole {
            edition: self.edition.id,
            key: self.key.clone(),
            active: self.active,
            session: self.session.peek(),
            attachment: self.attachment.as_deref().map(Cow::Borrowed),
            ledger: self.ledger.as_deref().map(Cow::Borrowed),
            traces: self.traces.as_deref().map(Cow::Borrowed),
        }
    }
}

impl Table {
    /// Reads back what the store holds, and keeps every later change in it.
    /// Returns the last moment at which the proxy was known to be up.
    pub fn recover(
        &mut self,
        mut store: Store,
        settings: &Settings,
        now: impl Fn() -> Time,
    ) -> Result<Time, OpenError> {
        let mut declared = Declared::new();
        store.read(|change| self.redo(change, &mut declared, settings))?;
        self.drop_unserved_editions();
        let down_since = store.last_alive().unwrap_or(self.now).max(self.now);
        self.restart(down_since, now());
        self.effects = Effects::default();
        let failed = store.failure_to_open();
        self.store = Some(store);
        let written = self.write_first_segment();
        if let Some(store) = &mut self.store {
            (store.finish_start(written, self.sessions.len())).map_err(failed)?;
        }
        Ok(down_since)
    }

    fn write_first_segment(&mut self) -> io::Result<()> {
        let sealed = self.editions.all().any(|it| it.intake.keeps_secrets);
        self.begin_segment(sealed)?;
        while self.copy_some()? {}
        Ok(())
    }

    fn restore(&mut self, whole: Whole, declared: &Declared) -> io::Result<()> {
        let edition = (declared.get(&whole.edition))
            .ok_or_else(|| io::Error::other("a session names an IR that is not there"))?;
        self.now = self.now.max(whole.active);
        let slot = self.insert(edition, whole.key, whole.session.into_owned(), whole.active);
        if let Some(tracked) = self.sessions.get_mut(slot) {
            let boxed = |it: Cow<Attachment>| Box::new(it.into_owned());
            tracked.attachment = whole.attachment.map(boxed);
            tracked.ledger = whole.ledger.map(boxed).or(tracked.ledger.take());
            tracked.traces = whole.traces.map(|traces| traces.into_owned().into());
        }
        Ok(())
    }

    fn redo(
        &mut self,
        change: Change,
        declared: &mut Declared,
        settings: &Settings,
    ) -> io::Result<()> {
        match change {
            Change::Edition(id, json) => {
                let ir = Ir::from_json(&json).map_err(io::Error::other)?;
                let stored = Edition::new(ir.into(), settings);
                let known = self.editions.all().find(|it| it.id == stored.id);
                declared.insert(id, known.cloned().unwrap_or(stored));
            }
            Change::Whole(whole) => self.restore(whole, declared)?,
            Change::Snapshot(key, active, session) => {
                let whole = Whole {
                    edition: EditionId::default(),
                    key,
                    active,
                    session,
                    attachment: None,
                    ledger: None,
                    traces: None,
                };
                self.restore(whole, declared)?;
            }
            Change::Step(key, at, event) => {
                self.now = at;
                if let Some(slot) = self.slot_of(&key) {
                    self.apply(slot, event.into_owned());
                }
            }
            Change::Rename(old, new) => {
                if let Some(slot) = self.slot_of(&old) {
                    self.rename(slot, new);
                }
            }
            Change::Attach(key, attachment) => {
                let slot = self.slot_of(&key);
                if let Some(tracked) = slot.and_then(|slot| self.sessions.get_mut(slot)) {
                    tracked.attachment = Some(attachment.into_owned().into());
                }
            }
            Change::Ledger(key, ledger) => {
                let slot = self.slot_of(&key);
                if let Some(tracked) = slot.and_then(|slot| self.sessions.get_mut(slot)) {
                    tracked.ledger = Some(ledger.into_owned().into());
                }
            }
            Change::Remove(key) => {
                if let Some(slot) = self.slot_of(&key) {
                    self.remove(slot);
                }
            }
            Change::Evicted(keys) => keys.into_iter().for_each(|key| self.evicted.insert(key)),
        }
        self.effects = Effects::default();
        Ok(())
    }

    pub fn store(&mut self) -> Option<&mut Store> {
        self.store.as_mut()
    }

    /// Whether the last message could not be stored.
    pub fn is_failing(&self) -> bool {
        self.failing_since.is_some()
    }

    pub(super) fn note_stored(&mut self, stored: io::Result<()>) -> io::Result<()> {
        self.failing_since = stored
            .is_err()
            .then(|| self.failing_since.unwrap_or(self.now));
        stored
    }

    /// Nobody can meet a deadline while messages are refused for want of a store.
    pub(super) fn excuse_if_failing(&mut self, slot: usize) {
        if let Some(from) = self.failing_since
            && (self.sessions.get(slot)).is_some_and(|it| it.edition.enforces())
        {
            let (to, lost) = (self.now, Vec::new());
            self.step_regardless(slot, Event::Interrupted { from, to, lost });
        }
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

    /// The session takes the place of any that has this key.
    pub(super) fn rename(&mut self, slot: usize, key: Key) {
        if let Some(former) = self.slot_of(&key).filter(|former| *former != slot) {
            self.remove(former);
        }
        self.copy(slot);
        if let Some(tracked) = self.sessions.get_mut(slot) {
            let old = std::mem::replace(&mut tracked.key, key.clone());
            self.index.remove(&old, slot);
            self.index.insert(&key, slot);
            self.tell(slot, Gist::Renamed(old.clone()), &Outcome::default());
            self.log(&Change::Rename(old, key));
        }
    }

    /// Puts the session in the newest segment, unless it is there.
    pub(super) fn copy(&mut self, slot: usize) {
        if let (Some(store), Some(tracked)) = (&mut self.store, self.sessions.get_mut(slot))
            && tracked.segment != store.segment()
        {
            tracked.segment = store.segment();
            store.declare(&tracked.edition);
            store.queue(&Change::Whole(tracked.whole()));
        }
    }

    /// Encrypts all that is stored from now on.
    pub(super) fn seal_store(&mut self) -> io::Result<()> {
        match self.store.as_ref().is_none_or(Store::is_sealed) {
            true => Ok(()),
            false => self.begin_segment(true),
        }
    }

    fn begin_segment(&mut self, sealed: bool) -> io::Result<()> {
        if let Some(store) = &mut self.store {
            store.begin_segment(sealed, &Change::Evicted(self.evicted.fingerprints()))?;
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
        if store.has_gap() || (self.copying.is_none() && store.has_outgrown(self.sessions.len())) {
            self.begin_segment(false)?;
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
