//! The keys of sessions that were dropped before their end, so that a resumed one raises no alarm.

use std::collections::{HashSet, VecDeque};

use super::digest::shorten;

/// The oldest keys are forgotten beyond this many.
pub const CAPACITY: usize = 1_000_000;

#[derive(Default)]
pub struct Evicted {
    oldest_first: VecDeque<u64>,
    members: HashSet<u64>,
}

pub fn fingerprint(key: &str) -> u64 {
    shorten(blake3::hash(key.as_bytes()))
}

impl Evicted {
    pub fn insert(&mut self, fingerprint: u64) {
        if self.members.insert(fingerprint) {
            self.oldest_first.push_back(fingerprint);
        }
        if self.oldest_first.len() > CAPACITY
            && let Some(oldest) = self.oldest_first.pop_front()
        {
            self.members.remove(&oldest);
        }
    }

    pub fn contains(&self, key: &str) -> bool {
        !self.members.is_empty() && self.members.contains(&fingerprint(key))
    }

    pub fn fingerprints(&self) -> Vec<u64> {
        self.oldest_first.iter().copied().collect()
    }
}
