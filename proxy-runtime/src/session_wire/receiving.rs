//! Takes envelopes off a stream into lanes, one for each session and sender, and gives receipts.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use tonic::{Code, Status};

use super::ledger::Binding;
use super::links::Link;
use super::refusals::{self, failure};
use super::{WINDOW, Way, Wire};
use crate::identity::{are_rivals, intrusion};
use crate::rpc::messages::{Close, Envelope, MAX_SESSION_BYTES, Receipt, Refusal as Refused};
use crate::sessions::Abort;
use crate::transports::{Event, Share};

const MAX_SEQUENCE: u64 = 1 << 53;

pub(super) type LaneKey = (Arc<str>, Way);

/// The envelopes of one sender in one session that lack a final receipt.
pub(super) struct Lane {
    sender: Binding,
    /// Those that await their turn. None while no task is at work on the lane.
    queue: Option<VecDeque<Arrived>>,
    pending: HashMap<u64, Pending>,
    /// The message whose turn it is waits for another role's.
    holding: bool,
}

pub(super) struct Arrived {
    pub envelope: Envelope,
    pub link: Arc<Link>,
    _memory: Share,
}

#[derive(Default)]
struct Pending {
    /// The streams that have brought it.
    links: Vec<Arc<Link>>,
    held: bool,
}

impl Pending {
    fn tell(&self, session: &str, sequence: u64, refusal: Option<Refused>) {
        for link in &self.links {
            link.receipt(Receipt {
                session: session.into(),
                sequence,
                held: self.held,
                refusal: refusal.clone(),
            });
        }
    }
}

pub(super) fn taken_by_another() -> Refused {
    failure(
        Code::AlreadyExists,
        "another program has a session with this key",
    )
}

impl Wire {
    /// An error ends the stream.
    pub(super) fn receive(
        self: &Arc<Self>,
        link: &Arc<Link>,
        envelope: Envelope,
    ) -> Result<(), Status> {
        self.validate(link.way, &envelope)
            .map_err(Status::invalid_argument)?;
        let (session, sequence) = (Arc::<str>::from(&*envelope.session), envelope.sequence);
        let at_once = |refusal| {
            link.receipt(Receipt {
                session: session.to_string(),
                sequence,
                held: false,
                refusal,
            });
            Ok(())
        };
        if let Some(refusal) = self.deny(&session, link) {
            return at_once(Some(refusal));
        }
        if let Some(close) = envelope.close.as_ref().filter(|it| !it.blame.is_empty()) {
            return at_once(self.take_abort(&session, link, &envelope, close));
        }
        let mut memory = self.budget.share();
        if !memory.resize(prost::Message::encoded_len(&envelope)) {
            self.counters.count(Event::BufferLimit);
            return Err(Status::resource_exhausted("--max-buffered is used up"));
        }

        let (state, key) = (&mut *self.lock(), (session.clone(), link.way));
        let lane = state.lanes.entry(key.clone()).or_insert_with(|| Lane {
            sender: link.binding.clone(),
            queue: None,
            pending: HashMap::new(),
            holding: false,
        });
        if !lane.sender.is_same(&link.binding) {
            return at_once(Some(taken_by_another()));
        }
        let is_new = !lane.pending.contains_key(&sequence);
        if is_new && lane.pending.len() >= WINDOW {
            self.counters.count(Event::QueueLimit);
            let fault = format!("more than {WINDOW} envelopes of one session lack a final receipt");
            return Err(Status::invalid_argument(fault));
        }
        let pending = lane.pending.entry(sequence).or_default();
        (pending.links).retain(|other| !other.has_ended() && !Arc::ptr_eq(other, link));
        pending.links.push(link.clone());
        pending.held |= is_new && lane.holding;
        if pending.held {
            pending.tell(&session, sequence, None);
        }
        if is_new {
            if lane.queue.is_none() {
                self.spawn(self.clone().work(key));
            }
            lane.queue.get_or_insert_default().push_back(Arrived {
                envelope,
                link: link.clone(),
                _memory: memory,
            });
        }
        Ok(())
    }

    /// Comes before the lane, which an intruder could otherwise keep from the session's owner.
    fn deny(&self, session: &Arc<str>, link: &Link) -> Option<Refused> {
        let sender = link.binding.owner.as_ref()?;
        let ledger = self.lock().ledger(session);
        let bound = ledger.find(link.way)?.binding.as_ref()?;
        are_rivals(&bound.owner, &link.binding.owner).then(|| {
            let cause = intrusion(sender, self.role_names(self.inward(link.way)).0);
            let refusal = self.engine.deny(Some(session), None, None, cause);
            refusals::of_refusal(&refusal, &self.first.network.monitor)
        })
    }

    fn validate(&self, way: Way, envelope: &Envelope) -> Result<(), String> {
        let blame = envelope.close.as_ref().map_or("", |close| &close.blame);
        if self.role_names(self.inward(way)) != (&envelope.from, &envelope.to) {
            Err("`from` and `to` must be as in the hello".into())
        } else if !(1..=MAX_SESSION_BYTES).contains(&envelope.session.len()) {
            Err(format!("`session` needs 1 to {MAX_SESSION_BYTES} bytes"))
        } else if !(1..MAX_SEQUENCE).contains(&envelope.sequence) || envelope.run >= MAX_SEQUENCE {
            Err("`sequence` must be at least 1, and it and `run` below 2^53".into())
        } else if !blame.is_empty() && self.first.network.monitor.role_named(blame).is_none() {
            Err("`blame` is no role of the protocol".into())
        } else {
            Ok(())
        }
    }

    /// The ledger starts the session if need be, so that a message which the abort has overtaken
    /// is refused too.
    fn take_abort(
        self: &Arc<Self>,
        session: &Arc<str>,
        link: &Link,
        envelope: &Envelope,
        close: &Close,
    ) -> Option<Refused> {
        let noted = self.lock().update(session, |ledger| {
            let is_bound = ledger.with(link.way, |channel| channel.bind(link.binding.clone()));
            if is_bound {
                self.learn_peers(ledger, &envelope.peers);
                ledger.with(link.way, |channel| {
                    channel.closed = true;
                    channel.outbox.clear();
                });
            }
            is_bound
        });
        if matches!(noted, Ok(false)) {
            return Some(taken_by_another());
        }
        let abort = Abort {
            blame: close.blame.clone(),
            reason: refusals::cut(&close.reason),
        };
        self.engine.abort(session.clone(), &abort);
        // An engine that only observes ends no session, yet the others must still hear of it.
        for way in self.ways(link.way.face.other()).chain([link.way]) {
            self.post_close(session, way, Some(&abort));
        }
        None
    }

    async fn work(self: Arc<Self>, key: LaneKey) {
        while let Some(arrived) = self.next_in_lane(&key) {
            self.take_turn(&key, arrived).await;
        }
    }

    fn next_in_lane(&self, key: &LaneKey) -> Option<Arrived> {
        let lanes = &mut self.lock().lanes;
        let lane = lanes.get_mut(key)?;
        lane.holding = false;
        let next = lane.queue.as_mut().and_then(VecDeque::pop_front);
        lane.queue.take_if(|_| next.is_none());
        if lane.pending.is_empty() {
            lanes.remove(key);
        }
        next
    }

    /// Tells the sender to go on, for this envelope and all behind it.
    pub(super) fn hold(&self, key: &LaneKey, first: u64) {
        let mut state = self.lock();
        let Some(lane) = state.lanes.get_mut(key) else {
            return;
        };
        lane.holding = true;
        let behind = lane.queue.iter().flatten().map(|it| it.envelope.sequence);
        for sequence in [first].into_iter().chain(behind) {
            if let Some(pending) = lane.pending.get_mut(&sequence).filter(|it| !it.held) {
                pending.held = true;
                pending.tell(&key.0, sequence, None);
            }
        }
    }

    pub(super) fn was_held(&self, key: &LaneKey, sequence: u64) -> bool {
        let state = self.lock();
        let lane = state.lanes.get(key);
        lane.is_some_and(|lane| lane.pending.get(&sequence).is_some_and(|it| it.held))
    }

    pub(super) fn give_final_receipt(
        &self,
        key: &LaneKey,
        sequence: u64,
        refusal: Option<Refused>,
    ) {
        let lanes = &mut self.lock().lanes;
        let Some(lane) = lanes.get_mut(key) else {
            return;
        };
        if let Some(mut pending) = lane.pending.remove(&sequence) {
            pending.held = false;
            pending.tell(&key.0, sequence, refusal);
        }
        if lane.pending.is_empty() && lane.queue.is_none() {
            lanes.remove(key);
        }
    }
}
