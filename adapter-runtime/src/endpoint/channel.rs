//! A session's envelopes to and from one peer: numbered, kept until their receipt, and never
//! delivered twice.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use sessc_ir::session::CallId;
use sessc_proxy_runtime::rpc::messages::{Envelope, Kind, Receipt, Refusal};
use tokio::sync::oneshot;

use super::links::{Binding, Link};
use crate::Error;

/// The most envelopes that may be sent and lack a final receipt, and the refusals to remember.
const WINDOW: usize = 64;

#[derive(Default)]
pub(super) struct Channel {
    /// The endpoint that the first envelope went to or came from.
    pub bound: Option<Binding>,
    /// The peer has played its role to the end.
    pub finished: bool,
    last_sent: u64,
    kept: VecDeque<Kept>,
    /// The stream that the first `in_flight` of them are on.
    carrier: Option<Arc<Link>>,
    in_flight: usize,
    highest: u64,
    /// The stream that last brought an envelope.
    inbound: Option<Arc<Link>>,
    /// The receipts that are no acknowledgement.
    fates: BTreeMap<u64, Receipt>,
}

pub(super) struct Kept {
    pub envelope: Envelope,
    /// None for a close.
    pub call: Option<CallId>,
    /// None once the program has gone on.
    pub sender: Option<oneshot::Sender<Result<(), Error>>>,
}

impl Channel {
    pub fn post(&mut self, mut kept: Kept) {
        self.last_sent += 1;
        kept.envelope.sequence = self.last_sent;
        self.kept.push_back(kept);
    }

    /// False if the session is bound to another endpoint.
    pub fn bind(&mut self, link: &Link) -> bool {
        let binding = self.bound.get_or_insert_with(|| Binding {
            endpoint: link.endpoint.clone(),
            dialled: link.address.is_some(),
        });
        binding.endpoint == link.endpoint
    }

    pub fn has_post(&self) -> bool {
        !self.kept.is_empty()
    }

    pub fn is_in_flight(&self) -> bool {
        self.in_flight > 0 && self.carrier().is_some()
    }

    /// Envelopes stay on their stream until it ends.
    pub fn carrier(&self) -> Option<Arc<Link>> {
        self.carrier.clone().filter(|link| !link.has_ended())
    }

    pub fn flush(&mut self, link: Arc<Link>, peers: &BTreeMap<String, String>) {
        if self.carrier().is_none() {
            self.in_flight = 0;
        }
        for kept in self.kept.iter().take(WINDOW).skip(self.in_flight) {
            link.send(Kind::Envelope(Envelope {
                peers: peers.clone(),
                ..kept.envelope.clone()
            }));
        }
        self.in_flight = self.kept.len().min(WINDOW);
        self.bind(&link);
        self.carrier = Some(link);
    }

    /// The envelope whose fate is now final.
    pub fn settle(&mut self, receipt: &Receipt) -> Option<Kept> {
        let mut sent = self.kept.iter_mut().take(self.in_flight).enumerate();
        let (index, kept) = sent.find(|(_, it)| it.envelope.sequence == receipt.sequence)?;
        if receipt.held && receipt.refusal.is_none() {
            // Waiting for the message's turn could deadlock.
            let _ = kept.sender.take()?.send(Ok(()));
            return None;
        }
        self.in_flight -= 1;
        self.kept.remove(index)
    }

    pub fn give_up(&mut self) -> VecDeque<Kept> {
        self.in_flight = 0;
        std::mem::take(&mut self.kept)
    }

    /// False for a repeat, which gets the receipt that it had.
    pub fn is_new(&mut self, link: &Arc<Link>, envelope: &Envelope) -> bool {
        self.inbound = Some(link.clone());
        if envelope.sequence > self.highest {
            self.highest = envelope.sequence;
            return true;
        }
        let fate = self.fates.get(&envelope.sequence).cloned();
        let acknowledged = || receipt(&envelope.session, envelope.sequence, None);
        link.send(Kind::Receipt(fate.unwrap_or_else(acknowledged)));
        false
    }

    pub fn answer(&mut self, receipt: Receipt) {
        self.fates.remove(&receipt.sequence);
        if receipt.held || receipt.refusal.is_some() {
            self.fates.insert(receipt.sequence, receipt.clone());
        }
        let mut refusals = self.fates.values().rev().filter(|it| !it.held);
        if let Some(oldest) = refusals.nth(WINDOW).map(|it| it.sequence) {
            self.fates.remove(&oldest);
        }
        if let Some(link) = &self.inbound {
            link.send(Kind::Receipt(receipt));
        }
    }
}

/// A final one.
pub(super) fn receipt(session: &str, sequence: u64, refusal: Option<Refusal>) -> Receipt {
    Receipt {
        session: session.to_owned(),
        sequence,
        held: false,
        refusal,
    }
}
