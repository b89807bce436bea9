//! The latest messages of all sessions, in memory of a fixed size.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use sessc_ir::Time;
use sessc_ir::monitor::{MessageId, ViolationKind};
use sessc_ir::session::CallId;

use super::Fate;
use crate::sessions::{Edition, Key};

const CAPACITY: usize = 32_768;
const CHAINS: usize = 16_384;
/// Bounds a search, since the engine's lock is held meanwhile.
const MAX_WALK: usize = 1024;
/// Room for a UUID with a prefix.
const NAME_BYTES: usize = 54;

/// Stands for a session's key. Peers cannot choose keys that collide.
pub type SessionId = u64;

#[derive(Clone)]
pub struct Step {
    pub at: Time,
    pub edition: Arc<Edition>,
    pub message: MessageId,
    pub call: Option<CallId>,
    /// The session had nothing before it.
    pub opens: bool,
    pub fate: Fate,
    /// It had to wait for its turn.
    pub waited: bool,
    pub fault: Option<ViolationKind>,
}

/// The start of a session's key.
#[derive(Clone, Copy)]
struct Name {
    bytes: [u8; NAME_BYTES],
    length: u8,
    is_cut: bool,
}

pub struct Entry {
    pub session: SessionId,
    pub step: Step,
    name: Option<Name>,
    /// The number of the entry before it in its chain.
    previous: u64,
}

/// Entries are numbered from 1 as they come. Those of one session are all in one chain.
pub struct Ring {
    entries: Vec<Entry>,
    /// The number of each chain's newest entry.
    chains: Vec<u64>,
    newest: u64,
    hasher: RandomState,
}

impl Ring {
    pub fn new() -> Ring {
        Ring {
            entries: Vec::with_capacity(CAPACITY),
            chains: vec![0; CHAINS],
            newest: 0,
            hasher: RandomState::new(),
        }
    }

    pub fn id(&self, key: &Key) -> SessionId {
        self.hasher.hash_one(key)
    }

    pub fn push(&mut self, key: &Key, step: Step) {
        let session = self.id(key);
        let Some(chain) = self.chains.get_mut(session as usize % CHAINS) else {
            return;
        };
        self.newest += 1;
        let entry = Entry {
            session,
            step,
            name: key.name().map(|name| Name::new(name)),
            previous: std::mem::replace(chain, self.newest),
        };
        match self.entries.get_mut(place(self.newest)) {
            Some(oldest) => *oldest = entry,
            None => self.entries.push(entry),
        }
    }

    pub fn newest_first(&self) -> impl Iterator<Item = &Entry> {
        let numbers = (1..=self.newest).rev().take(MAX_WALK);
        numbers.map_while(|number| self.get(number))
    }

    /// Newest first.
    pub fn of(&self, session: SessionId) -> impl Iterator<Item = &Entry> {
        self.numbered(session).map(|(_, entry)| entry)
    }

    /// The latest message of a call.
    pub fn step_of(&mut self, key: &Key, call: CallId) -> Option<&mut Step> {
        let (number, _) = (self.numbered(self.id(key))).find(|it| it.1.step.call == Some(call))?;
        Some(&mut self.entries.get_mut(place(number))?.step)
    }

    fn numbered(&self, session: SessionId) -> impl Iterator<Item = (u64, &Entry)> {
        let numbered = |number: u64| Some((number, self.get(number)?));
        let newest = self.chains.get(session as usize % CHAINS).copied();
        std::iter::successors(newest.and_then(numbered), move |it| numbered(it.1.previous))
            .take(MAX_WALK)
            .filter(move |(_, entry)| entry.session == session)
    }

    fn get(&self, number: u64) -> Option<&Entry> {
        let is_kept = number > 0 && self.newest - number < CAPACITY as u64;
        self.entries.get(is_kept.then(|| place(number))?)
    }
}

fn place(number: u64) -> usize {
    ((number - 1) % CAPACITY as u64) as usize
}

impl Name {
    fn new(key: &str) -> Name {
        let length = key.floor_char_boundary(NAME_BYTES);
        let mut bytes = [0; NAME_BYTES];
        if let (Some(room), Some(start)) = (bytes.get_mut(..length), key.as_bytes().get(..length)) {
            room.copy_from_slice(start);
        }
        Name {
            bytes,
            length: length as u8,
            is_cut: length < key.len(),
        }
    }
}

impl Entry {
    /// None while the session awaits its key.
    pub fn name(&self) -> Option<String> {
        let name = self.name.as_ref()?;
        let start = String::from_utf8_lossy(name.bytes.get(..name.length.into())?);
        Some(start.into_owned() + if name.is_cut { "…" } else { "" })
    }
}

#[cfg(test)]
mod tests {
    use std::sync::LazyLock;

    use sessc_ir::Ir;

    use super::*;

    static EDITION: LazyLock<Arc<Edition>> = LazyLock::new(|| {
        let ir = Ir {
            format: sessc_ir::FORMAT_VERSION,
            protocol: String::new(),
            monitor: Default::default(),
            wires: Vec::new(),
            component: None,
            outline: Default::default(),
        };
        Edition::new(ir.into(), &Default::default())
    });

    fn step(number: u64) -> Step {
        Step {
            edition: EDITION.clone(),
            at: Time(0),
            message: MessageId(0),
            call: Some(CallId(number)),
            opens: false,
            fate: Fate::Passed,
            waited: false,
            fault: None,
        }
    }

    #[test]
    fn a_session_keeps_its_own_latest_steps_while_the_ring_turns() {
        let mut ring = Ring::new();
        let key = |number: u64| Key::Named(format!("s{}", number % 5000).into());
        let all = 3 * CAPACITY as u64 + 17;
        (0..all).for_each(|number| ring.push(&key(number), step(number)));
        assert_eq!(ring.entries.capacity(), CAPACITY);
        assert!(size_of::<Entry>() * CAPACITY + 8 * CHAINS < 4 << 20);
        for session in 0..5000 {
            let kept = ring.of(ring.id(&key(session)));
            let kept: Vec<_> = kept.filter_map(|it| Some(it.step.call?.0)).collect();
            let oldest = all - CAPACITY as u64;
            let expected = (session..all).step_by(5000).filter(|n| *n >= oldest);
            assert!(kept.into_iter().rev().eq(expected), "session {session}");
        }
    }

    #[test]
    fn a_long_key_is_cut_between_characters() {
        let mut ring = Ring::new();
        ring.push(&Key::Named(format!("a{}", "é".repeat(99)).into()), step(1));
        let name = ring.newest_first().next().and_then(Entry::name);
        assert_eq!(name, Some(format!("a{}…", "é".repeat(26))));
    }
}
