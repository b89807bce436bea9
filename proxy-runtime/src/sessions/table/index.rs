//! Finds a session's slot by its key, in eight bytes a session.

use std::hash::{BuildHasher, RandomState};

use hashbrown::HashTable;

use super::{Key, Table};

#[derive(Default)]
pub(super) struct Index {
    entries: HashTable<Entry>,
    /// Peers choose the keys, and must not be able to make them collide.
    hasher: RandomState,
}

/// With the hash at hand, growing reads no key: with a million, that would stall all traffic.
#[derive(Clone, Copy, PartialEq)]
struct Entry {
    hash: u32,
    slot: u32,
}

impl Entry {
    /// The table reads both ends of a hash.
    fn wide_hash(&self) -> u64 {
        u64::from(self.hash) << 32 | u64::from(self.hash)
    }
}

impl Index {
    /// No session may have the key yet.
    pub fn insert(&mut self, key: &Key, slot: usize) {
        let entry = self.entry(key, slot);
        (self.entries).insert_unique(entry.wide_hash(), entry, Entry::wide_hash);
    }

    pub fn remove(&mut self, key: &Key, slot: usize) {
        let entry = self.entry(key, slot);
        if let Ok(found) = (self.entries).find_entry(entry.wide_hash(), |it| *it == entry) {
            found.remove();
        }
    }

    fn entry(&self, key: &Key, slot: usize) -> Entry {
        Entry {
            hash: self.hasher.hash_one(key) as u32,
            // More sessions than that would take terabytes.
            slot: slot as u32,
        }
    }
}

impl Table {
    pub(super) fn slot_of(&self, key: &Key) -> Option<usize> {
        let sought = self.index.entry(key, 0);
        let has_key = |it: &Entry| {
            it.hash == sought.hash
                && (self.sessions.get(it.slot as usize)).is_some_and(|it| it.key == *key)
        };
        let found = self.index.entries.find(sought.wide_hash(), has_key)?;
        Some(found.slot as usize)
    }
}
