//! One of the parts that the sessions are divided into.
//!
//! All keys of a partition have one hash tag, so a cluster keeps them on one node, where a script
//! can change them together. Each has its own clock and roster, and fails on its own.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::fmt::Display;
use std::rc::Rc;
use std::time::{Instant, SystemTime};

use sessc_ir::Time;

use super::PARTITIONS;
use super::clock::StoreClock;
use super::findings::Finding;
use super::lane::Lane;
use super::roster::{ReplicaId, Roster};
use crate::records::Record;
use crate::sessions::EditionId;

/// Sessions with something to tell a store that is down. Beyond it, all sessions are in doubt.
const MAX_LANES: usize = 200_000 / PARTITIONS;
const MAX_FINDINGS: usize = 65_536 / PARTITIONS;

#[derive(Default)]
pub struct Partition {
    pub index: usize,
    prefix: String,
    pub is_up: Cell<bool>,
    /// None until the store has first answered.
    pub store_clock: Cell<Option<StoreClock>>,
    pub latest_roster: RefCell<Rc<Roster>>,
    /// The store counts this replica's writes, so a lower count shows that it has lost some.
    pub counted: Cell<u64>,
    /// When an outage began that the store has not been told of.
    pub trouble_since: Cell<Option<Instant>>,
    /// The store is to be told that steps of any session may be missing.
    pub has_forgotten: Cell<bool>,
    pub sessions: Cell<usize>,
    /// Those of the sessions that may go when room is short.
    pub spare: Cell<usize>,
    /// The IRs that it holds.
    pub editions: RefCell<Vec<EditionId>>,
    pub lanes: RefCell<HashMap<String, Rc<Lane>>>,
    pub findings: RefCell<Vec<Finding>>,
}

impl Partition {
    pub fn new(prefix: &str, protocol: &str, role: &str, index: usize) -> Partition {
        Partition {
            index,
            prefix: format!("{prefix}:{{{protocol}:{role}:{index}}}"),
            ..Partition::default()
        }
    }

    pub fn key(&self, name: impl Display) -> String {
        format!("{}:{name}", self.prefix)
    }

    pub fn count_key(&self, replica: ReplicaId) -> String {
        self.key(format_args!("writes:{}", replica.0))
    }

    pub fn mailbox_key(&self, replica: ReplicaId) -> String {
        self.key(format_args!("mail:{}", replica.0))
    }

    pub fn is_down(&self) -> bool {
        !self.is_up.get()
    }

    pub fn roster(&self) -> Rc<Roster> {
        Rc::clone(&self.latest_roster.borrow())
    }

    /// This host's, for a record, while the store's is unknown.
    pub fn clock(&self) -> StoreClock {
        self.store_clock.get().unwrap_or_else(|| {
            let time = Time(0).after(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default());
            StoreClock::read(None, time, Instant::now(), Instant::now())
        })
    }

    pub fn count(&self, writes: u64) {
        self.counted.set(self.counted.get().max(writes));
    }

    pub fn note_trouble_since(&self, since: Instant) {
        let earliest = self.trouble_since.get().map_or(since, |it| it.min(since));
        self.trouble_since.set(Some(earliest));
    }

    pub fn is_overfull(&self) -> bool {
        self.lanes.borrow().len() > MAX_LANES
    }

    pub fn forget(&self) {
        self.has_forgotten.set(true);
    }

    pub fn close_lane(&self, id: &str) {
        self.lanes.borrow_mut().remove(id);
    }

    pub fn wake_lanes(&self) {
        self.lanes.borrow().values().for_each(|lane| lane.wake());
    }

    pub fn is_idle(&self) -> bool {
        self.lanes.borrow().values().all(|lane| lane.is_idle())
    }

    pub fn oldest_news(&self) -> Option<Instant> {
        let lanes = self.lanes.borrow();
        lanes.values().filter_map(|lane| lane.oldest_news()).min()
    }

    /// Gives what to write instead, if there is no room for it.
    pub fn keep_back(&self, finding: Finding) -> Option<Record> {
        let mut findings = self.findings.borrow_mut();
        if findings.len() >= MAX_FINDINGS {
            return Some(finding.withdrawn());
        }
        findings.push(finding);
        None
    }
}
