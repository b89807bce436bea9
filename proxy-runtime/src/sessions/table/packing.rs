//! Keeps the sessions that are not in use as bytes, which take a fraction of the room.

use std::borrow::Cow;
use std::cell::OnceCell;

use std::ops::Deref;

use sessc_ir::Time;
use sessc_ir::session::Session;

use super::Table;

/// This many sessions that are in use stay unpacked.
const UNPACKED: usize = 4096;
/// A larger session stays unpacked, so that no message costs time in proportion to its session.
const MAX_PACKED_BYTES: usize = 2048;

/// A session that unpacks itself when it is used.
pub(super) struct Packable {
    whole: OnceCell<Box<Session>>,
    /// Empty once `whole` may differ.
    packed: Box<[u8]>,
}

impl Table {
    /// Before its turn, while its memory is still in the cache for the next session to use.
    pub(super) fn pack_just_ended(&mut self) {
        if let Some(tracked) = self
            .just_ended
            .take()
            .and_then(|slot| self.sessions.get_mut(slot))
        {
            tracked.session.pack();
        }
    }

    /// Queues a session that is in use for packing, and packs the one whose turn has come.
    pub(super) fn pack_later(&mut self, slot: usize) {
        let Some(tracked) = self.sessions.get_mut(slot) else {
            return;
        };
        if std::mem::replace(&mut tracked.awaits_packing, true) {
            return;
        }
        self.unpacked.push_back(slot);
        if self.unpacked.len() > UNPACKED
            && let Some(oldest) = self.unpacked.pop_front()
            && let Some(tracked) = self.sessions.get_mut(oldest)
        {
            tracked.awaits_packing = false;
            tracked.session.pack();
        }
    }
}

impl Packable {
    fn pack(&mut self) {
        if self.packed.is_empty() {
            match postcard::to_slice(&**self, &mut [0; MAX_PACKED_BYTES]) {
                Ok(bytes) => self.packed = (&*bytes).into(),
                Err(_) => return,
            }
        }
        self.whole.take();
    }

    pub fn change<T>(&mut self, change: impl FnOnce(&mut Session) -> T) -> T {
        let mut whole = self.whole.take().unwrap_or_else(|| self.unpack().into());
        self.packed = Box::default();
        let result = change(&mut whole);
        self.whole = whole.into();
        result
    }

    /// For a look at many sessions, which must not leave them all unpacked.
    pub fn peek(&self) -> Cow<'_, Session> {
        match self.whole.get() {
            Some(session) => Cow::Borrowed(session),
            None => Cow::Owned(self.unpack()),
        }
    }

    fn unpack(&self) -> Session {
        // These bytes never leave the process, so they always decode.
        postcard::from_bytes(&self.packed).unwrap_or_else(|_| Session::unchecked(Time::default()))
    }
}

impl From<Session> for Packable {
    fn from(session: Session) -> Packable {
        Packable {
            whole: Box::new(session).into(),
            packed: Box::default(),
        }
    }
}

impl Deref for Packable {
    type Target = Session;

    fn deref(&self) -> &Session {
        self.whole.get_or_init(|| Box::new(self.unpack()))
    }
}
