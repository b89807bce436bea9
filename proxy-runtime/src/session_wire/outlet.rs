//! Puts the translator's messages into their sessions' outboxes.

use std::pin::Pin;
use std::sync::Arc;

use sessc_ir::monitor::{MessageId, RoleId};
use sessc_ir::session::Limit;
use tokio::sync::oneshot;
use tonic::Code;

use super::ledger::{Channel, Content, Letter};
use super::names::{Names, Vocabulary};
use super::payload::{self, Original};
use super::posting::Waiter;
use super::refusals::{self, failure, uncertain};
use super::{Face, Way, Wire, clock_sequence};
use crate::rpc::messages::{Close, MAX_SESSION_BYTES, Refusal as Refused};
use crate::sessions::{Abort, Refusal};
use crate::translation::{Cause, Outlet, Parcel, Response, Ticket};

/// Past either, a further message to that peer in that session gets a retryable refusal.
const MAX_OUTBOX_LETTERS: usize = 256;
const MAX_OUTBOX_BYTES: usize = 16 << 20;

/// The way to one receiver on one face.
pub(super) struct FaceOutlet {
    pub wire: Arc<Wire>,
    pub words: Arc<Vocabulary>,
    pub face: Face,
    pub receiver: RoleId,
}

impl Outlet for FaceOutlet {
    fn send(&self, parcel: Parcel) -> Pin<Box<dyn Future<Output = Response> + Send>> {
        let (words, face, message) = (self.words.clone(), self.face, parcel.sighting.message);
        let posted = self.wire.post_message(face, words.names(face), parcel);
        Box::pin(async move {
            let stopped = |_| Some(uncertain(Code::Unavailable, "the proxy is stopping"));
            let refused = match posted {
                Ok(receipt) => receipt.await.unwrap_or_else(stopped),
                Err(refused) => Some(*refused),
            };
            refused.map_or(Response::Acknowledged, |refused| {
                refusals::response(&refused, message, &words.names(face).monitor)
            })
        })
    }

    fn is_one_way(&self) -> bool {
        true
    }

    fn carries(&self, message: MessageId) -> bool {
        self.words.names(self.face).peer_of(message).is_some()
    }

    fn close(&self, session: &str, abort: Option<&Abort>) {
        let wire = &self.wire;
        for way in (wire.ways(self.face)).filter(|way| wire.outward(*way).1 == self.receiver) {
            wire.post_close(&session.into(), way, abort);
        }
    }

    fn note_delivered(&self, session: &Arc<str>, cause: Cause) {
        let note = |channel: &mut Channel| channel.note_outcome(cause.sequence, None);
        let _ = (self.wire.lock()).update(session, |ledger| ledger.with(Way::of(cause), note));
    }
}

impl Channel {
    fn push(&mut self, content: Content, ticket: Option<u64>, vouched: bool) -> u64 {
        let sequence = (self.last_sent + 1).max(clock_sequence());
        self.last_sent = sequence;
        self.outbox.push(Letter {
            sequence,
            content,
            ticket,
            vouched,
        });
        sequence
    }

    fn is_full(&self) -> bool {
        self.outbox.len() >= MAX_OUTBOX_LETTERS
            || self.outbox.iter().map(Letter::size).sum::<usize>() >= MAX_OUTBOX_BYTES
    }
}

impl Wire {
    /// The result ends with the first receipt.
    fn post_message(
        self: &Arc<Self>,
        face: Face,
        names: &Names,
        mut parcel: Parcel,
    ) -> Result<oneshot::Receiver<Option<Refused>>, Box<Refused>> {
        let sighting = &parcel.sighting;
        let message = sighting.message;
        let key = sighting.session.clone();
        let key = key.filter(|key| (1..=MAX_SESSION_BYTES).contains(&key.len()));
        let (Some(session), Some(peer)) = (key, names.peer_of(message)) else {
            let cause = format!("the session wire needs a key of 1 to {MAX_SESSION_BYTES} bytes");
            return Err(failure(Code::FailedPrecondition, &cause).into());
        };
        let payload = match parcel.extras.remove() {
            Some(Original(text)) => text,
            None => payload::write(&sighting.payload, names.fields(message)),
        };
        if payload.len() > payload::MAX_BYTES {
            return Err(failure(Code::OutOfRange, &payload::too_large()).into());
        }
        let content = Content::Message {
            label: names.monitor.label(message).into(),
            run: parcel.run,
            payload,
        };
        let ticket = parcel.extras.get().map(|Ticket(ticket)| *ticket);
        let cause = parcel.extras.get::<Cause>().copied();
        let way = Way { face, peer };
        // A reply cannot be asked for again, and the peer's window bounds those.
        let is_reply = cause.is_some_and(|cause| Way::of(cause) == way);

        let mut state = self.lock();
        let posted = state.update(&session, |ledger| {
            let sequence = ledger.with(way, |channel| {
                let same = |letter: &&Letter| ticket.is_some() && letter.ticket == ticket;
                match channel.outbox.iter().find(same) {
                    Some(letter) => Ok(Some(letter.sequence)),
                    None if ticket.is_some() && channel.delivered_ticket == ticket => Ok(None),
                    None if channel.is_full() && !is_reply => Err(Refusal::Limit(Limit::Outbox)),
                    None => Ok(Some(channel.push(content, ticket, cause.is_some()))),
                }
            })?;
            // In the same write, so that after a crash the cause is not taken a second time.
            if let Some(cause) = cause {
                ledger.with(Way::of(cause), |it| it.note_outcome(cause.sequence, None));
            }
            Ok(sequence)
        });
        let posted = posted.flatten();
        let posted = posted.map_err(|refusal| refusals::of_refusal(&refusal, &names.monitor))?;
        let (tell, receipt) = oneshot::channel();
        match posted {
            Some(sequence) => {
                let waiter = Waiter::new(tell, parcel.deadline);
                let post = self.wake_post(&mut state, &session, way);
                post.waiters.insert(sequence, waiter);
            }
            None => drop(tell.send(None)),
        }
        Ok(receipt)
    }

    /// An abort takes the place of all that has not been acknowledged.
    pub(super) fn post_close(
        self: &Arc<Self>,
        session: &Arc<str>,
        way: Way,
        abort: Option<&Abort>,
    ) {
        let close = abort.map_or_else(Close::default, |abort| Close {
            blame: abort.blame.clone(),
            reason: refusals::cut(&abort.reason),
        });
        let mut state = self.lock();
        let ledger = state.ledger(session);
        let is_bound = ledger.find(way).is_some_and(|it| it.binding.is_some());
        let is_reachable = is_bound
            || self.address(&state, &ledger, way).is_some()
            || self.volunteer(&state, &ledger, way).is_some();
        let _ = state.update(session, |ledger| {
            ledger.with(way, |channel| {
                if abort.is_some() && !channel.closed {
                    channel.outbox.clear();
                }
                if is_reachable && !channel.closed {
                    channel.push(Content::Close(close.clone()), None, false);
                }
                channel.closed |= abort.is_some();
            });
        });
        let post = self.wake_post(&mut state, session, way);
        if abort.is_some() {
            for waiter in std::mem::take(&mut post.waiters).into_values() {
                waiter.tell(Some(refusals::of_abort(&close)));
            }
        }
    }
}
