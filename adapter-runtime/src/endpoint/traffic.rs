//! A session's messages on their way out and in.

use std::sync::Arc;

use sessc_ir::monitor::MessageId;
use sessc_ir::session::{Ending, Event, Failure, Phase, Session};
use sessc_ir::value::Value;
use sessc_proxy_runtime::rpc::messages::{Close, Envelope, Kind, Receipt, Refusal};
use tokio::sync::oneshot;
use tonic::Code;

use super::channel::{Kept, receipt};
use super::conversation::{Conversation, Tenure};
use super::links::{Link, Links, Route};
use super::{Context, MAX_NUMBER};
use crate::{Error, Received};

/// Messages of one session that the program has yet to ask for.
const MAX_UNREAD: usize = 10_000;

pub(crate) type Delivery = oneshot::Receiver<Result<(), Error>>;

impl Conversation {
    pub(super) fn send(
        &mut self,
        cx: &Context,
        message: MessageId,
        run: u64,
        payload: String,
    ) -> Result<Delivery, Error> {
        self.failure.clone().map_or(Ok(()), Err)?;
        // The monitor judges the very text that the peer will read.
        let arrival = self.arrival(cx, message, run, &payload);
        let call = arrival.call;
        let verdict = self.step(cx, Event::Message(arrival));
        self.refuse(cx, verdict).map_or(Ok(()), Err)?;
        let peer = cx.role.peer_of(message);
        let envelope = Envelope {
            // The monitor's own number for a run that a proxy started means nothing to peers.
            run: if run <= MAX_NUMBER { run } else { 0 },
            label: cx.role.monitor().label(message).into(),
            payload,
            ..self.envelope(cx, peer)
        };
        let (sender, delivery) = oneshot::channel();
        self.channel(peer).post(Kept {
            envelope,
            call,
            sender: Some(sender),
        });
        Ok(delivery)
    }

    /// Sends what can go. True if some envelope awaits a stream or a receipt.
    pub(super) fn flush(&mut self, cx: &Context, links: &mut Links) -> bool {
        for peer in cx.peers {
            let Some(channel) = self.channels.get_mut(peer).filter(|it| it.has_post()) else {
                continue;
            };
            let address = cx.addresses.get(peer).or(self.peers.get(peer));
            let route = channel.carrier().map(Route::Link);
            match route.unwrap_or_else(|| links.route(peer, address, channel.bound.as_ref())) {
                Route::Link(link) => channel.flush(link, &self.peers),
                Route::Down => {}
                Route::Lost => {
                    let lost = Refusal {
                        reason: format!("{peer} has restarted, and has lost the session"),
                        indefinite: true,
                        ..Refusal::default()
                    };
                    for kept in channel.give_up().into_iter().rev() {
                        self.settle(cx, kept, Some(lost.clone()));
                    }
                }
            }
        }
        self.channels.values().any(|channel| channel.has_post())
    }

    pub(super) fn take_receipt(&mut self, cx: &Context, link: &Link, receipt: Receipt) {
        let channel = self.channel(&link.peer);
        if (channel.bound.as_ref()).is_some_and(|it| it.endpoint == link.endpoint)
            && let Some(kept) = channel.settle(&receipt)
        {
            self.settle(cx, kept, receipt.refusal);
        }
    }

    fn settle(&mut self, cx: &Context, kept: Kept, refusal: Option<Refusal>) {
        let (Some(call), envelope) = (kept.call, kept.envelope) else {
            return;
        };
        let ending = match &refusal {
            None => Ending::Acknowledged,
            Some(refusal) if refusal.indefinite => Ending::Failed(Failure::Indefinite),
            Some(_) => Ending::Failed(Failure::Definite),
        };
        self.step(cx, Event::Ended(call, ending));
        let error = refusal.map(|refusal| Error::from_refusal(refusal, &envelope.label));
        if let Some(Error::Aborted { blame, reason }) = error.clone() {
            self.abort(cx, Close { blame, reason }, Some(&envelope.to));
        }
        match (kept.sender, error) {
            (Some(sender), error) => drop(sender.send(error.map_or(Ok(()), Err))),
            // The message was held, so the program has left the state that it could go back to.
            (None, Some(error)) if !self.is_aborted() => {
                self.failure = Some(error);
                if self.tenure == Tenure::Released {
                    self.release(cx);
                }
            }
            (None, _) => {}
        }
    }

    pub(super) fn take_envelope(&mut self, cx: &Context, link: &Arc<Link>, envelope: Envelope) {
        let answer = |refusal| receipt(&envelope.session, envelope.sequence, refusal);
        let channel = self.channel(&link.peer);
        if !channel.bind(link) {
            return link.send(Kind::Receipt(answer(Some(Refusal {
                reason: format!("another endpoint plays {} in this session", link.peer),
                code: Code::AlreadyExists as u32,
                ..Refusal::default()
            }))));
        }
        if !channel.is_new(link, &envelope) {
            return;
        }
        for role in cx.role.monitor().roles.iter().filter(|_| cx.is_brokered) {
            if let Some(address) = envelope.peers.get(role) {
                (self.peers.entry(role.clone())).or_insert_with(|| address.clone());
            }
        }
        let outcome = match &envelope.close {
            None => match self.take_message(cx, &envelope) {
                Ok(()) => return,
                Err(error) => Some(error.to_refusal()),
            },
            Some(close) if close.blame.is_empty() => {
                self.channel(&link.peer).finished = true;
                None
            }
            Some(close) => {
                self.abort(cx, close.clone(), Some(&link.peer));
                None
            }
        };
        self.channel(&link.peer).answer(answer(outcome));
    }

    /// Unless this fails, the message's verdict brings its receipt.
    fn take_message(&mut self, cx: &Context, envelope: &Envelope) -> Result<(), Error> {
        let Envelope {
            from, to, label, ..
        } = envelope;
        let monitor = cx.role.monitor();
        if let Some(aborted) = self.failure.as_ref().filter(|_| self.is_aborted()) {
            return Err(aborted.clone());
        }
        if self.inbox.len() >= MAX_UNREAD {
            let limit = format!("the limit of {MAX_UNREAD} unread messages");
            return Err(Error::at_limit(limit));
        }
        if self.tenure == Tenure::Unseen && self.session.phase(monitor, cx.now) == Phase::Blank {
            // A refused opening must not start the clocks.
            self.session = Session::start(monitor, cx.now);
        }
        let Some(message) = cx.role.find(from, to, label) else {
            let violation = (cx.role).stranger(from, to, label, &self.session.expected(monitor));
            cx.report(&violation);
            return Err(violation.into());
        };
        if self.tenure == Tenure::Released && self.session.expected(monitor).contains(&message) {
            return Err(Error::failed(format!("{to} has left the session")));
        }
        let arrival = self.arrival(cx, message, envelope.run, &envelope.payload);
        let received = Received {
            message,
            record: Value::Record(arrival.payload.as_slice().into()),
            run: envelope.run,
        };
        (self.arriving).extend(
            arrival
                .call
                .map(|call| (call, (envelope.sequence, received))),
        );
        self.step(cx, Event::Message(arrival));
        Ok(())
    }
}
