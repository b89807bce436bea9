//! What a translating proxy keeps with a session, which the table stores and does not read.

use std::borrow::Cow;
use std::io;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sessc_ir::session::{Phase, Verdict, Violation};

use super::{Key, Table, Tracked};
use crate::sessions::Edition;
use crate::sessions::store::Change;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Attachment {
    pub bytes: Vec<u8>,
    /// Nothing would be lost if no more came.
    pub at_rest: bool,
}

pub enum Attached {
    Nothing,
    Kept(Vec<u8>),
    /// The session was not followed from its start, so what belongs here is unknown.
    Lost,
}

impl Table {
    pub fn attached(&self, edition: &Edition, name: &Arc<str>) -> Attached {
        let slot = self.slot_of(&Key::Named(name.clone()));
        let tracked = slot.and_then(|slot| self.sessions.get(slot));
        match (
            tracked.and_then(|tracked| tracked.attachment.as_ref()),
            slot,
        ) {
            (_, Some(slot)) if self.is_foreign(slot, edition) => Attached::Lost,
            (Some(attachment), _) => Attached::Kept(attachment.bytes.clone()),
            (None, Some(slot)) if self.phase(slot) == Some(Phase::Unchecked) => Attached::Lost,
            (None, None) if self.evicted.contains(name) => Attached::Lost,
            (None, _) => Attached::Nothing,
        }
    }

    /// Starts the session if need be, since a mediator may hold messages before it sends any.
    pub fn attach(
        &mut self,
        edition: &Arc<Edition>,
        name: Arc<str>,
        attachment: Attachment,
    ) -> io::Result<Verdict> {
        let key = Key::Named(name.clone());
        if self
            .edition_of(&key)
            .is_some_and(|own| own.id != edition.id)
        {
            return Ok(Verdict::Unchecked);
        }
        let change = Change::Attach(key, Cow::Borrowed(&attachment));
        self.keep(edition, name, &change, |tracked| {
            tracked.attachment = Some(attachment.clone().into());
        })
    }

    /// Aborts a session even if none of its messages has reached the monitor.
    pub fn abort_from_the_start(
        &mut self,
        edition: &Arc<Edition>,
        name: Arc<str>,
        cause: Box<Violation>,
    ) {
        let key = Key::Named(name);
        if (self.find_or_open(edition, &key)).is_ok_and(|slot| !self.is_foreign(slot, edition)) {
            self.abort(&key, cause);
        }
    }

    /// Stores a change to what is kept with a session, and then lets `make` make it.
    pub(super) fn keep(
        &mut self,
        edition: &Arc<Edition>,
        name: Arc<str>,
        change: &Change,
        make: impl FnOnce(&mut Tracked),
    ) -> io::Result<Verdict> {
        let slot = match self.find_or_open(edition, &Key::Named(name)) {
            Ok(slot) => slot,
            Err(verdict) => return Ok(verdict),
        };
        self.copy(slot);
        let stored = (self.store.as_mut()).map_or(Ok(()), |store| store.write_now(change));
        let stored = self.note_stored(stored);
        if let (Ok(()), Some(tracked)) = (&stored, self.sessions.get_mut(slot)) {
            make(tracked);
            tracked.active = self.now;
        }
        self.schedule(slot);
        stored.map(|()| Verdict::Pass)
    }
}
