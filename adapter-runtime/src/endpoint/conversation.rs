//! One session: its monitor, the messages that await the program, and how it ends.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;

use sessc_ir::Time;
use sessc_ir::monitor::{MessageId, OnViolation};
use sessc_ir::session::{Arrival, CallId, Ending, Event, Finding, Phase, Session, Verdict};
use sessc_proxy_runtime::rpc::messages::{Close, Envelope};
use tokio::sync::Notify;

use super::Context;
use super::channel::{Channel, Kept, receipt};
use crate::{Error, Received, Violation, Wanted};

pub(crate) struct Conversation {
    pub(super) id: Arc<str>,
    pub(super) session: Session,
    pub(super) tenure: Tenure,
    /// By role.
    pub(super) channels: BTreeMap<String, Channel>,
    /// The addresses that a broker gave, by role.
    pub(super) peers: BTreeMap<String, String>,
    /// Peers' messages that await their verdict, with their sequence numbers.
    pub(super) arriving: HashMap<CallId, (u64, Received)>,
    pub(super) inbox: VecDeque<Received>,
    /// Peers' missed deadlines that the program has yet to hear of, by run and message.
    silences: Vec<(u64, MessageId, Violation)>,
    /// The last of those that it has heard of.
    let_down: Option<Violation>,
    /// What every further operation fails with.
    pub(super) failure: Option<Error>,
    last_call: u64,
    pub(super) last_event: Time,
    pub(super) alarm: Option<Time>,
    pub(super) changed: Arc<Notify>,
}

/// Whether the program has the session.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Tenure {
    /// A peer began it, and none of its messages has passed.
    Unseen,
    /// It waits to be accepted.
    Offered,
    Held,
    Released,
}

impl Conversation {
    pub(super) fn new(cx: &Context, id: Arc<str>) -> Conversation {
        Conversation {
            id,
            session: Session::start(cx.role.monitor(), cx.now),
            tenure: Tenure::Unseen,
            channels: BTreeMap::new(),
            peers: BTreeMap::new(),
            arriving: HashMap::new(),
            inbox: VecDeque::new(),
            silences: Vec::new(),
            let_down: None,
            failure: None,
            last_call: 0,
            last_event: cx.now,
            alarm: None,
            changed: Arc::default(),
        }
    }

    pub(super) fn channel(&mut self, peer: &str) -> &mut Channel {
        self.channels.entry(peer.to_owned()).or_default()
    }

    /// Each message is a call of its own, so that its receipt can undo it.
    pub(super) fn arrival(&mut self, cx: &Context, id: MessageId, run: u64, text: &str) -> Arrival {
        self.last_call += 1;
        Arrival {
            call: Some(CallId(self.last_call)),
            ordered: true,
            run,
            ..cx.role.read(id, text)
        }
    }

    /// Lets time pass. Every other step comes after this, at the same moment.
    pub(super) fn tick(&mut self, cx: &Context) {
        let outcome = self.session.step(cx.role.monitor(), Event::Tick, cx.now);
        for (finding, run) in outcome.findings.into_iter().zip(outcome.silent_runs) {
            if let Finding::Violation(found) = finding {
                let violation = cx.role.violation(&found);
                cx.report(&violation);
                if violation.blame != cx.role.name() {
                    self.silences.push((run, found.message, violation));
                }
                self.refuse(cx, Verdict::Refused(found));
            }
        }
    }

    /// Takes a step, and deals with the peers' messages that it decides.
    pub(super) fn step(&mut self, cx: &Context, event: Event) -> Verdict {
        let call = match &event {
            Event::Message(arrival) => arrival.call,
            _ => None,
        };
        let mut passed = VecDeque::new();
        let mut outcome = self.session.step(cx.role.monitor(), event, cx.now);
        let verdict = outcome.verdict.clone();
        (outcome.released).splice(..0, call.map(|call| (call, verdict.clone())));
        loop {
            for finding in &outcome.findings {
                if let Finding::Violation(found) = finding {
                    cx.report(&cx.role.violation(found));
                }
            }
            for (call, verdict) in outcome.released {
                passed.extend(self.decide(cx, call, verdict).then_some(call));
            }
            let Some(call) = passed.pop_front() else {
                return verdict;
            };
            let ended = Event::Ended(call, Ending::Acknowledged);
            outcome = self.session.step(cx.role.monitor(), ended, cx.now);
        }
    }

    /// Gives a peer's message its receipt. True if the program is to have it.
    fn decide(&mut self, cx: &Context, call: CallId, verdict: Verdict) -> bool {
        let Some((sequence, mut received)) = self.arriving.remove(&call) else {
            return false;
        };
        let peer = cx.role.peer_of(received.message);
        let mut receipt = receipt(&self.id, sequence, None);
        let passes = matches!(verdict, Verdict::Pass | Verdict::Unchecked);
        match verdict {
            Verdict::Pass | Verdict::Unchecked => {
                received.run = self.session.run_of(call);
                self.inbox.push_back(received);
            }
            Verdict::Held => {
                receipt.held = true;
                self.arriving.insert(call, (sequence, received));
            }
            Verdict::Refused(found) if found.consequence == OnViolation::Drop => {}
            refused => receipt.refusal = self.refuse(cx, refused).map(|it| it.to_refusal()),
        }
        self.channel(peer).answer(receipt);
        passes
    }

    /// What a verdict means to the sender, after ending the session if the protocol says so.
    pub(super) fn refuse(&mut self, cx: &Context, verdict: Verdict) -> Option<Error> {
        match verdict {
            Verdict::Refused(found) if found.consequence == OnViolation::Abort => {
                let Violation { blame, reason, .. } = cx.role.violation(&found);
                self.abort(cx, Close { blame, reason }, None);
                self.failure.clone()
            }
            Verdict::Refused(found) => Some(cx.role.violation(&found).into()),
            Verdict::OverLimit(limit) => Some(Error::at_limit(limit)),
            Verdict::Denied(cause) => Some(Error::failed(cause)),
            _ => None,
        }
    }

    /// Ends the session, and tells every peer but the one that the news came `from`.
    pub(super) fn abort(&mut self, cx: &Context, close: Close, from: Option<&str>) {
        if self.is_aborted() {
            return;
        }
        let Close { blame, reason } = close.clone();
        let error = Error::Aborted { blame, reason };
        self.session = Session::unchecked(cx.now);
        for (_, (sequence, received)) in std::mem::take(&mut self.arriving) {
            let receipt = receipt(&self.id, sequence, Some(error.to_refusal()));
            (self.channel(cx.role.peer_of(received.message))).answer(receipt);
        }
        for peer in cx.peers {
            let unsent = self.channel(peer).give_up();
            for sender in unsent.into_iter().filter_map(|kept| kept.sender) {
                let _ = sender.send(Err(error.clone()));
            }
            if from != Some(peer) {
                self.close(cx, peer, close.clone());
            }
        }
        self.failure = Some(error);
    }

    pub(super) fn is_aborted(&self) -> bool {
        matches!(self.failure, Some(Error::Aborted { .. }))
    }

    pub(super) fn envelope(&self, cx: &Context, peer: &str) -> Envelope {
        Envelope {
            session: self.id.to_string(),
            from: cx.role.name().into(),
            to: peer.into(),
            ..Envelope::default()
        }
    }

    fn close(&mut self, cx: &Context, peer: &str, close: Close) {
        let mut envelope = self.envelope(cx, peer);
        envelope.close = Some(close);
        self.channel(peer).post(Kept {
            envelope,
            call: None,
            sender: None,
        });
    }

    /// The program has dropped the session's last state.
    pub(super) fn release(&mut self, cx: &Context) {
        self.tenure = Tenure::Released;
        self.inbox.clear();
        let phase = self.session.phase(cx.role.monitor(), cx.now);
        if self.failure.is_none() && phase != Phase::Open {
            for peer in cx.peers {
                if self.channel(peer).bound.is_some() {
                    self.close(cx, peer, Close::default());
                }
            }
            return;
        }
        let (blame, reason) = match self.let_down.take() {
            Some(silence) => (silence.blame, silence.reason),
            None => (cx.role.name().into(), "it left before its end".into()),
        };
        self.abort(cx, Close { blame, reason }, None);
    }

    /// The place in the inbox of the next wanted message, or why none will come.
    pub(crate) fn find(
        &self,
        cx: &Context,
        wanted: &[Wanted],
        run: u64,
    ) -> Option<Result<usize, Error>> {
        // It was acknowledged, so it counts even if the session has failed since.
        let mut inbox = self.inbox.iter();
        if let Some(index) = inbox.position(|it| is_wanted(wanted, run, it.message, it.run)) {
            return Some(Ok(index));
        }
        let mut silences = self.silences.iter();
        if let Some((.., silence)) = silences.find(|it| is_wanted(wanted, run, it.1, it.0)) {
            return Some(Err(silence.clone().into()));
        }
        if let Some(failure) = &self.failure {
            return Some(Err(failure.clone()));
        }
        let will_not_come = |wanted: &Wanted| {
            let channel = self.channels.get(cx.role.peer_of(wanted.message()));
            channel.is_some_and(|channel| channel.finished)
                && (self.arriving.values()).all(|(_, held)| held.message != wanted.message())
        };
        let expired = (self.session.expiry(cx.role.monitor())).is_some_and(|last| cx.now > last);
        // Runs may finish after the expiry, and those of `anytime` may even start.
        let ends_here = run == 0 && !wanted.iter().any(|it| cx.role.is_anytime(it.message()));
        ((expired && ends_here) || wanted.iter().all(will_not_come)).then_some(Err(Error::Ended))
    }

    pub(crate) fn take(
        &mut self,
        cx: &Context,
        wanted: &[Wanted],
        run: u64,
    ) -> Option<Result<Received, Error>> {
        match self.find(cx, wanted, run)? {
            Ok(index) => self.inbox.remove(index).map(Ok),
            Err(error) => {
                let is_told = |it: &mut (u64, MessageId, _)| is_wanted(wanted, run, it.1, it.0);
                let told = self.silences.extract_if(.., is_told).last();
                self.let_down = told.map(|it| it.2).or(self.let_down.take());
                Some(Err(error))
            }
        }
    }
}

fn is_wanted(wanted: &[Wanted], run: u64, message: MessageId, its_run: u64) -> bool {
    wanted
        .iter()
        .any(|it| it.message() == message && (its_run == run || matches!(it, Wanted::Opener(_))))
}
