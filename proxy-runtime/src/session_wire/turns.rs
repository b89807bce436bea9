//! One envelope's turn: a repeat gets its old receipt, and a new message goes to the translator.

use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use sessc_ir::monitor::{Carriage, Message, MessageId, RoleId};
use sessc_ir::session::Violation;
use sessc_ir::value::Value;
use tokio::sync::OwnedRwLockReadGuard;
use tonic::Code;

use super::ledger::Open;
use super::names::Vocabulary;
use super::payload::{self, Original};
use super::receiving::{Arrived, LaneKey, taken_by_another};
use super::refusals::{self, uncertain};
use super::{Face, Wire};
use crate::rpc::messages::{Envelope, Refusal as Refused};
use crate::sessions::{Refusal, Sighting};
use crate::translation::{Admitted, Cause, Parcel, Response, Translator};

/// How long a message that was held keeps those behind it waiting, in case it must be tried again.
/// Any longer, and its receiver may itself be waiting for one of them.
const HEAD_START: Duration = Duration::from_secs(1);
const RETRY: Duration = Duration::from_millis(250);
const MAX_LABEL: usize = 128;

/// While there is one, a proxy that stops would leave a call's fate unknown.
type Exposure = Option<OwnedRwLockReadGuard<()>>;

impl Wire {
    pub(super) async fn take_turn(self: &Arc<Self>, key: &LaneKey, arrived: Arrived) {
        let Some((words, translator)) = self.reader(&key.0) else {
            return;
        };
        let ((session, way), envelope) = (key, &arrived.envelope);
        let sequence = envelope.sequence;
        let message = words.names(way.face).id(self.inward(*way), &envelope.label);
        let message = message.filter(|_| envelope.close.is_none());
        let repeatable = message.is_none_or(|id| translator.can_admit_twice(way.face, id));
        let mut exposure = self.expose(repeatable).await;
        let first = match self.open_turn(key, &arrived, repeatable) {
            Ok(first) => first,
            Err(receipt) => return self.give_final_receipt(key, sequence, receipt.map(|it| *it)),
        };
        if envelope.close.is_some() {
            let onward = self.ways(way.face.other()).find(|it| it.peer == way.peer);
            if let Some(onward) = onward.filter(|_| !words.has_plan) {
                self.post_close(session, onward, None);
            }
            return self.end_turn(key, sequence, None);
        }
        let Some(message) = message else {
            let refused = words.refuse_label(key, self.inward(*way), &envelope.label);
            return self.end_turn(key, sequence, refused);
        };
        let mut parcel = words.parcel(key, message, envelope, first);
        loop {
            let was_held = self.was_held(key, sequence);
            if was_held {
                parcel.deadline = None;
            }
            let turn = (key, sequence, &mut exposure);
            let mut admitted = self.admit(&translator, turn, parcel.clone()).await;
            if self.was_held(key, sequence)
                && let Ok(response) = tokio::time::timeout(HEAD_START, &mut admitted).await
            {
                let refusal = words.refusal(way.face, message, &response);
                if !refusal
                    .as_ref()
                    .is_some_and(|it| it.retryable && !it.indefinite)
                {
                    return self.end_turn(key, sequence, refusal);
                }
                // Its sender has gone on, so it falls to this end to try again.
                self.hold(key, sequence);
                self.note_open(key, sequence, true);
                drop(exposure);
                tokio::time::sleep(RETRY).await;
                exposure = self.expose(repeatable).await;
                self.note_open(key, sequence, repeatable);
                continue;
            }
            let (wire, key) = (self.clone(), key.clone());
            return self.spawn(async move {
                let refusal = words.refusal(key.1.face, message, &admitted.await);
                wire.end_turn(&key, sequence, refusal);
                drop((exposure, arrived));
            });
        }
    }

    /// Never ends once the proxy is stopping. The sender then sends the envelope again.
    async fn expose(&self, repeatable: bool) -> Exposure {
        match repeatable {
            true => None,
            false => Some(self.exposures.clone().read_owned().await),
        }
    }

    /// Gives the sequence of the first attempt. An error is the final receipt of an envelope that is not to be judged.
    fn open_turn(
        &self,
        (session, way): &LaneKey,
        Arrived { envelope, link, .. }: &Arrived,
        repeatable: bool,
    ) -> Result<u64, Option<Box<Refused>>> {
        let sequence = envelope.sequence;
        let digest = self
            .engine
            .digest(&[&envelope.label, &envelope.payload].map(|it| Value::from(&**it)));
        let opened = self.lock().update(session, |ledger| {
            let first = ledger.with(*way, |channel| {
                if !channel.bind(link.binding.clone()) {
                    return Err(Some(taken_by_another().into()));
                }
                match channel.open.iter().find(|open| open.sequence == sequence) {
                    Some(open) if !open.repeatable => {
                        let cause =
                            "the receiver's proxy stopped while its program had the message";
                        let refused = uncertain(Code::Unavailable, cause);
                        channel.note_outcome(sequence, Some(refused.clone()));
                        return Err(Some(refused.into()));
                    }
                    None if sequence <= channel.highest => {
                        return Err(channel.refusal_of(sequence).cloned().map(Box::new));
                    }
                    _ => {}
                }
                channel.note_open(Open {
                    sequence,
                    repeatable,
                });
                Ok(channel.first_attempt(sequence, digest))
            })?;
            self.learn_peers(ledger, &envelope.peers);
            Ok(first)
        });
        let unstored =
            |refusal| Some(refusals::of_refusal(&refusal, &self.first.network.monitor).into());
        opened.map_err(unstored).flatten()
    }

    fn note_open(&self, (session, way): &LaneKey, sequence: u64, repeatable: bool) {
        let open = Open {
            sequence,
            repeatable,
        };
        let _ = (self.lock()).update(session, |it| it.with(*way, |it| it.note_open(open)));
    }

    fn end_turn(&self, key: &LaneKey, sequence: u64, refusal: Option<Refused>) {
        let _ = self.lock().update(&key.0, |ledger| {
            ledger.with(key.1, |it| it.note_outcome(sequence, refusal.clone()));
        });
        self.give_final_receipt(key, sequence, refusal);
    }

    /// The translator keeps a message waiting only if the monitor holds it.
    async fn admit(
        &self,
        translator: &Translator,
        (key, sequence, exposure): (&LaneKey, u64, &mut Exposure),
        parcel: Parcel,
    ) -> Admitted {
        let mut admitting = pin!(translator.admit(key.1.face, parcel));
        if let Some(admitted) = admitting.as_mut().now_or_never() {
            return admitted;
        }
        self.hold(key, sequence);
        if exposure.take().is_none() {
            return admitting.await;
        }
        self.note_open(key, sequence, true);
        let admitted = admitting.await;
        self.note_open(key, sequence, false);
        *exposure = self.exposures.clone().try_read_owned().ok();
        admitted
    }
}

impl Vocabulary {
    fn parcel(
        &self,
        (session, way): &LaneKey,
        message: MessageId,
        envelope: &Envelope,
        first: u64,
    ) -> Parcel {
        let fields = self.names(way.face).fields(message);
        let (payload, fault) = match payload::read(&envelope.payload, fields) {
            Ok(values) => (values, None),
            Err(fault) => (vec![Value::Unknown; fields.len()], Some(fault)),
        };
        // By this the monitor and the mediator know an envelope that comes again after a crash.
        let retry_key = (way.face == Face::Network || self.has_plan).then(|| {
            let carriage = self
                .names(way.face)
                .monitor
                .message(message)
                .map(|it| &it.carriage);
            let once = matches!(carriage, Some(Carriage::Request { once: true, .. }));
            let attempt = if once { envelope.sequence } else { first };
            let name = format!("{session}\n{}\n{attempt}", envelope.from);
            blake3::hash(name.as_bytes())
                .to_hex()
                .bytes()
                .take(32)
                .collect()
        });
        let timeout = Duration::from_millis(envelope.timeout_ms.into());
        let mut parcel = Parcel {
            sighting: Sighting {
                message,
                session: Some(session.clone()),
                retry_key,
                payload,
                fault,
                trace_id: None,
                sender: None,
            },
            run: envelope.run,
            deadline: (!timeout.is_zero()).then(|| Instant::now() + timeout),
            ..Parcel::default()
        };
        if self.component.is_none() {
            parcel.extras.insert(Original(envelope.payload.clone()));
        }
        // A plan may make several messages of one, and keeps its own account of them.
        if !self.has_plan {
            parcel.extras.insert(Cause {
                face: way.face,
                peer: way.peer,
                sequence: envelope.sequence,
            });
        }
        parcel
    }

    fn refusal(&self, face: Face, message: MessageId, response: &Response) -> Option<Refused> {
        // A violation is numbered on the face where it was found.
        let face = match response {
            Response::Refused(Refusal::Violation(it), _) if it.message != message => face.other(),
            _ => face,
        };
        refusals::of_response(response, &self.names(face).monitor)
    }

    fn refuse_label(
        &self,
        (session, way): &LaneKey,
        (from, to): (RoleId, RoleId),
        label: &str,
    ) -> Option<Refused> {
        let mut names = self.names(way.face).monitor.clone();
        let unknown = MessageId(names.messages.len() as u32);
        let expected = match (way.face, &self.component) {
            (Face::Component, Some(_)) => Vec::new(),
            _ => self.engine.expected(session),
        };
        let like = expected.first().and_then(|id| names.message(*id));
        names.messages.push(Message {
            from,
            to,
            label: label.chars().take(MAX_LABEL).collect(),
            ..like.or(names.messages.first()).cloned().unwrap_or_default()
        });
        let violation = Violation::out_of_order(&names, unknown, expected);
        self.engine.report(Some(session), &names, &violation, None);
        let refusal = Refusal::Violation(violation);
        (!refusal.is_silent()).then(|| refusals::of_refusal(&refusal, &names))
    }
}
