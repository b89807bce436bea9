//! What the wire keeps with a session, in the session's store.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use sessc_ir::session::Owner;

use super::{State, WINDOW, Way};
use crate::identity::are_rivals;
use crate::rpc::messages::{Close, Refusal as Refused};
use crate::sessions::{Attachment, Refusal};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Ledger {
    /// What the channels' role numbers meant, since a ledger outlasts an edit to the protocol.
    roles: Vec<String>,
    pub channels: Vec<(Way, Channel)>,
    /// The addresses that a broker gave, by role.
    pub peers: BTreeMap<String, String>,
}

/// Both directions of a session's talk with one peer, on one face.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Channel {
    pub binding: Option<Binding>,
    /// The other end has something to lose: it has acknowledged an envelope, or we have.
    pub used: bool,
    /// The other end knows that the session is aborted, or is being told.
    pub closed: bool,

    pub last_sent: u64,
    /// The envelopes that lack a final receipt, in order.
    pub outbox: Vec<Letter>,
    /// Of the last letter that was acknowledged, if it had one.
    pub delivered_ticket: Option<u64>,

    pub highest: u64,
    /// The envelopes that have had their turn and no outcome.
    pub open: Vec<Open>,
    refusals: VecDeque<(u64, Refused)>,
    latest: Option<Attempt>,
}

/// The last message that has had its turn.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Attempt {
    sequence: u64,
    digest: u64,
    /// The sequence of the first attempt at it.
    first: u64,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Binding {
    pub endpoint: String,
    /// It was found at the peer's address, so another endpoint there has taken its place.
    pub dialled: bool,
    /// Anybody can name an endpoint, so under mutual TLS it counts only with its owner.
    #[serde(default)]
    pub owner: Option<Owner>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Letter {
    pub sequence: u64,
    pub content: Content,
    pub ticket: Option<u64>,
    /// If no caller awaits its receipt, its sender believes that it has gone through.
    pub vouched: bool,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) enum Content {
    Message {
        label: String,
        run: u64,
        payload: String,
    },
    Close(Close),
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Open {
    pub sequence: u64,
    /// After a crash it can be taken from the top, and no program will see it twice.
    pub repeatable: bool,
}

impl Ledger {
    pub fn find(&self, way: Way) -> Option<&Channel> {
        let found = self.channels.iter().find(|(other, _)| *other == way);
        found.map(|(_, channel)| channel)
    }

    /// Changes the channel, which is made if need be.
    pub fn with<T>(&mut self, way: Way, change: impl FnOnce(&mut Channel) -> T) -> T {
        if let Some((_, channel)) = self.channels.iter_mut().find(|(other, _)| *other == way) {
            return change(channel);
        }
        let mut channel = Channel::default();
        let result = change(&mut channel);
        if channel != Channel::default() {
            self.channels.push((way, channel));
        }
        result
    }
}

impl Binding {
    pub fn is_same(&self, other: &Binding) -> bool {
        self.endpoint == other.endpoint && !are_rivals(&self.owner, &other.owner)
    }
}

impl Channel {
    /// False if the session belongs to another endpoint.
    pub fn bind(&mut self, binding: Binding) -> bool {
        let is_free = !self.used && self.open.is_empty() && self.outbox.is_empty();
        match &mut self.binding {
            Some(bound) if bound.is_same(&binding) => {
                bound.owner = bound.owner.take().or(binding.owner);
                return true;
            }

            Some(_) if !is_free => return false,
            _ => {}
        }
        self.binding = Some(binding);
        self.highest = 0;
        self.refusals.clear();
        true
    }

    pub fn refusal_of(&self, sequence: u64) -> Option<&Refused> {
        let found = self.refusals.iter().find(|(other, _)| *other == sequence);
        found.map(|(_, refusal)| refusal)
    }

    /// The sequence under which a message first came. One that repeats the last, whose fate its
    /// sender was told is unknown, is a retry of it.
    pub fn first_attempt(&mut self, sequence: u64, digest: u64) -> u64 {
        let is_in_doubt = |sequence| self.refusal_of(sequence).is_some_and(|it| it.indefinite);
        let earlier = (self.latest).filter(|it| it.digest == digest);
        let earlier = earlier.filter(|it| it.sequence == sequence || is_in_doubt(it.sequence));
        let first = earlier.map_or(sequence, |it| it.first);
        self.latest = Some(Attempt {
            sequence,
            digest,
            first,
        });
        first
    }

    pub fn note_open(&mut self, open: Open) {
        self.highest = self.highest.max(open.sequence);
        self.open.retain(|other| other.sequence != open.sequence);
        if self.open.len() >= 2 * WINDOW {
            self.open.remove(0);
        }
        self.open.push(open);
    }

    pub fn note_outcome(&mut self, sequence: u64, refusal: Option<Refused>) {
        self.open.retain(|open| open.sequence != sequence);
        let Some(refusal) = refusal else {
            self.used = true;
            return;
        };
        if self.refusals.len() >= WINDOW {
            self.refusals.pop_front();
        }
        self.refusals.push_back((sequence, refusal));
    }
}

impl Letter {
    pub fn size(&self) -> usize {
        match &self.content {
            Content::Message { payload, .. } => payload.len(),
            Content::Close(_) => 0,
        }
    }
}

/// These are on the locked state, so that no two changes to a ledger overlap.
impl State {
    pub fn ledger(&self, session: &Arc<str>) -> Ledger {
        let stored = self.engine.ledger(session);
        let stored = stored.and_then(|bytes| rmp_serde::from_slice::<Ledger>(&bytes).ok());
        (stored.filter(|ledger| ledger.roles == self.roles)).unwrap_or_else(|| Ledger {
            roles: self.roles.clone(),
            ..Ledger::default()
        })
    }

    /// Stores the change before it returns.
    pub fn update<T>(
        &mut self,
        session: &Arc<str>,
        change: impl FnOnce(&mut Ledger) -> T,
    ) -> Result<T, Refusal> {
        let before = self.ledger(session);
        let mut ledger = before.clone();
        let result = change(&mut ledger);
        if ledger != before {
            let mut channels = ledger.channels.iter();
            let attachment = Attachment {
                at_rest: channels.all(|(_, it)| it.outbox.is_empty() && it.open.is_empty()),
                bytes: rmp_serde::to_vec(&ledger).unwrap_or_default(),
            };
            self.engine.keep_ledger(session.clone(), attachment)?;
        }
        Ok(result)
    }
}
