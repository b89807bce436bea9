//! Keeps the sessions that are not in use as bytes, which take a fraction of the room.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::collections::VecDeque;
use std::ops::{Deref, DerefMut};

use sessc_ir::Time;
use sessc_ir::session::Session;

/// The sessions that were stepped last stay unpacked.
const UNPACKED: usize = 4096;
/// A larger session stays unpacked, so that no message costs time in proportion to its session.
const MAX_PACKED_BYTES: usize = 2048;

/// A session that unpacks itself when it is used.
pub(super) struct Packable {
    whole: OnceCell<Box<Session>>,
    /// Empty once `whole` may differ.
    packed: Box<[u8]>,
}

/// The slots of unpacked sessions, oldest first. One may have been emptied or taken over since.
#[derive(Default)]
pub(super) struct Unpacked(VecDeque<usize>);

impl Unpacked {
    /// Gives the slot whose turn it is to be packed.
    pub fn push(&mut self, slot: usize) -> Option<usize> {
        self.0.push_back(slot);
        (self.0.len() > UNPACKED).then(|| self.0.pop_front())?
    }
}

impl Packable {
    pub fn pack(&mut self) {
        if self.packed.is_empty() {
            match postcard::to_slice(&**self, &mut [0; MAX_PACKED_BYTES]) {
                Ok(bytes) => self.packed = (&*bytes).into(),
                Err(_) => return,
            }
        }
        self.whole.take();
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
